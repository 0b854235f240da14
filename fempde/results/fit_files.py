"""What a fit writes: its keys of summary.json, posterior.nc, fields for ParaView, predictions."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fempde.bayes.estimate import Estimate
from fempde.results.netcdf import Group, layout_group, observations_group, write_groups
from fempde.results.paraview import write_fields
from fempde.runtime.files import write_table

if TYPE_CHECKING:
    from fempde.results.fit import FitResult

_NUMBERS = (
    *("method", "ess", "rhat", "gradients", "acceptance", "failures"),
    *("unknowns", "degree", "cells", "modes", "mesh_bias", "identifiable"),
)
_FIELDS = ("absorption_mean", "absorption_sd", "absorption_lower", "absorption_upper")


def facts(result: FitResult) -> dict[str, Any]:
    absorption: dict[str, Any] = {"kind": "known"}
    if result.absorption is not None and result.varying:
        mean = result.absorption.summaries[0]
        extent = [mean.min(), mean.max()]
        absorption = {"kind": "field", "varies": result.absorption.varies, "range": extent}
    elif result.absorption is not None:
        absorption = {"kind": "constant", **_described(result.absorption.constant)}
    return {
        "theta": _described(result.theta),
        "D": _described(result.D),
        "absorption": absorption,
        "readings": len(result.observations),
        "sensors": len(result.observations.sensors),
        "n": result.observations.n,
        **_record(result),
    }


def _described(estimate: Estimate) -> dict[str, Any]:
    return {"mean": estimate.mean, "sd": estimate.sd, "interval": estimate.interval()}


def _record(result: FitResult) -> dict[str, Any]:
    return {name: getattr(result, name) for name in _NUMBERS} | {
        "noise": asdict(result.noise),
        "budget": result.budget and asdict(result.budget),
    }


def write(result: FitResult, folder: Path) -> None:
    theta = result.draws["theta"]
    posterior = {name: ("chain draw", draws) for name, draws in result.draws.items()} | {
        "D": ("chain draw", theta / 2),
        "chain": ("chain", np.arange(theta.shape[0])),
        "draw": ("draw", np.arange(theta.shape[1])),
    }
    fit = {
        "theta": ("sample", result.theta.samples.ravel()),
        "fitted": ("reading", result.fitted),
        "offsets": ("sensor", result.offsets),
    }
    groups = {
        "posterior": Group(posterior),
        "fit": Group(fit, _record(result) | {"theta_shape": result.theta.samples.shape}),
        "readings": observations_group(result.observations),
        "run": Group(record=result.summary()),
    }
    if (absorption := result.absorption) is None:
        (folder / "absorption.vtu").unlink(missing_ok=True)
    else:
        layout, direction = result.drawing.layout, result.least_favourable_direction
        posterior["coefficients"] = ("chain draw mode", absorption.coefficients)
        groups["mesh"] = layout_group(layout)
        groups["absorption"] = Group(
            {"basis": ("mode dof", absorption.basis), "direction": ("dof", direction)},
            {"link": asdict(absorption.link), "varies": absorption.varies},
        )
        fields = dict(zip(_FIELDS, absorption.summaries))
        if direction is not None:
            fields["least_favourable_direction"] = direction
        write_fields(folder / "absorption.vtu", layout, fields)
    if result.predicted is None:
        (folder / "prediction.csv").unlink(missing_ok=True)
    else:
        table, prediction = result.predicted
        write_table(folder / "prediction.csv", table.columns | asdict(prediction))
    write_groups(folder / "posterior.nc", groups)
