"""What a fit writes and reads: posterior.nc, fields for ParaView, and predictions."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from fempde.bayes.estimate import Estimate
from fempde.bayes.links import stored_link
from fempde.results import fit_summary
from fempde.results.absorption import AbsorptionPosterior
from fempde.results.findings import (
    Challenge,
    ErrorBudget,
    NoiseEstimate,
    PointwiseLikelihood,
    SensorErrors,
    Uncertainty,
)
from fempde.results.fit_values import FitValues
from fempde.results.netcdf import (
    Group,
    layout_group,
    observations_group,
    read_observations,
    read_space,
    write_groups,
)
from fempde.results.paraview import write_fields
from fempde.results.stored_predictor import StoredPredictor, predictor_group
from fempde.runtime.files import write_table

type Record = dict[str, Any]

_FIELDS = ("absorption_mean", "absorption_sd", "absorption_lower", "absorption_upper")
_ARRAYS = {
    "fitted": "reading",
    "offsets": "sensor",
    "frame_gains": "time",
    "noise_profile": "reading",
}
_TAKEN = ("chain", "draw", "mode", "coefficients")  # an unknown so called gains an underscore


def write(result: FitValues, folder: Path) -> None:
    groups = _groups(result) | _for_arviz(result) | {"run": Group(record=result.summary())}
    for number, run in enumerate(result.runs, 1):
        groups |= {f"run_{number}_{title}": each for title, each in _groups(run).items()}
    if result.absorption is not None:
        fields = dict(zip(_FIELDS, result.absorption.summaries))
        if result.least_favourable_direction is not None:
            fields["least_favourable_direction"] = result.least_favourable_direction
        write_fields(folder / "absorption.vtu", result.drawing.layout, fields)
    if result.predicted is not None:
        table, prediction = result.predicted
        write_table(folder / "prediction.csv", table.columns | asdict(prediction))
    write_groups(folder / "posterior.nc", groups)


def _groups(result: FitValues) -> dict[str, Group]:
    posterior = {_variable(name): ("chain draw", draws) for name, draws in result.draws.items()}
    if "D" in result.parameters:
        posterior["D"] = "chain draw", result.draws["theta"] / 2
    groups = {"readings": observations_group(result.observations)}
    if (absorption := result.absorption) is not None:
        posterior["coefficients"] = "chain draw mode", absorption.coefficients
        direction = result.least_favourable_direction
        groups["mesh"] = layout_group(result.drawing.layout)
        groups["absorption"] = Group(
            {"basis": ("mode dof", absorption.basis), "direction": ("dof", direction)},
            {"link": asdict(absorption.link), "varies": absorption.varies},
        )
    if result.predictor is not None:
        groups["predictor"] = predictor_group(result.predictor)
    arrays = {name: (axes, getattr(result, name)) for name, axes in _ARRAYS.items()}
    for k, each in enumerate(result.parameters.values()):
        arrays[f"parameter_{k}"] = f"sample_{k}", each.samples.ravel()
    for name, errors in result.instrument.items():
        axes = "sensor coordinate" if errors.mean.ndim > 1 else "sensor"
        arrays |= {f"{name}_mean": (axes, errors.mean), f"{name}_sd": (axes, errors.sd)}
    record = fit_summary.record(result) | {
        "parameters": {name: each.samples.shape for name, each in result.parameters.items()},
        "draws": list(result.draws),
        "diffusivities": result.diffusivities,
        "instrument": {name: (e.scale, e.learned) for name, e in result.instrument.items()},
        "doubts": result.doubts,
        "notes": result.notes,
        "runs": len(result.runs),
    }
    return {"posterior": Group(posterior | _axes(result)), "fit": Group(arrays, record), **groups}


def _for_arviz(result: FitValues) -> dict[str, Group]:
    values = np.concatenate([each.observations.values for each in result.runs or [result]])
    groups = {"observed_data": Group({"u": ("reading", values)})}
    if result.statistics:
        arrays = {name: ("chain draw", each) for name, each in result.statistics.items()}
        groups["sample_stats"] = Group(arrays | _axes(result))
    if (pointwise := result.pointwise) is not None:
        arrays = {
            "u": ("chain draw block", pointwise.values),
            "block": ("block", np.arange(pointwise.values.shape[-1])),
        }
        groups["log_likelihood"] = Group(arrays | _axes(result))
        groups["constant_data"] = Group({"in_block": ("reading", pointwise.block.astype(np.int16))})
    return groups


def _axes(result: FitValues) -> dict[str, tuple[str, Any]]:
    return {axis: (axis, np.arange(size)) for axis, size in zip(("chain", "draw"), result.shape)}


def _variable(name: str) -> str:
    return f"{name}_" if name.rstrip("_") in _TAKEN else name


def read(groups: dict[str, Record], prefix: str = "") -> Record:
    """The fields of a result, but for its runs: each of those is read with its own prefix."""
    fit, posterior = groups[f"{prefix}fit"], groups[f"{prefix}posterior"]
    if "theta_shape" in fit:
        fit = _from_format_1(fit, posterior)
    absorption = direction = None
    if stored := groups.get(f"{prefix}absorption"):
        space, dofs = read_space(groups[f"{prefix}mesh"])
        link, basis = stored_link(stored["link"]), stored["basis"].take(dofs, axis=1)
        coefficients = posterior["coefficients"]
        absorption = AbsorptionPosterior(space, basis, coefficients, link, stored["varies"])
        direction = stored["direction"][dofs] if "direction" in stored else None
    readings, predictor = (
        read_observations(groups[f"{prefix}readings"]),
        groups.get(f"{prefix}predictor"),
    )
    pointwise = None
    if blocks := groups.get(f"{prefix}log_likelihood"):
        pointwise = PointwiseLikelihood(
            blocks["u"], groups["constant_data"]["in_block"].astype(int)
        )
    statistics = groups.get(f"{prefix}sample_stats", {})
    return {
        **{name: fit.get(name) for name in (*fit_summary.NUMBERS, *_ARRAYS)},
        "parameters": {
            name: Estimate(fit[f"parameter_{k}"].reshape(shape))
            for k, (name, shape) in enumerate(fit["parameters"].items())
        },
        "draws": {name: posterior[_variable(name)] for name in fit["draws"]},
        "absorption": absorption,
        "least_favourable_direction": direction,
        "observations": readings,
        "predictor": StoredPredictor(predictor, readings) if predictor else None,
        "pointwise": pointwise,
        "statistics": {name: each for name, each in statistics.items() if name not in _TAKEN},
        "noise": NoiseEstimate(**fit["noise"]),
        "budget": fit["budget"] and ErrorBudget(**fit["budget"]),
        "uncertainty": fit["uncertainty"] and Uncertainty(**fit["uncertainty"]),
        "challenges": tuple(Challenge(**each) for each in fit["challenges"]),
        "instrument": {
            name: SensorErrors(scale, learned, fit[f"{name}_mean"], fit.get(f"{name}_sd"))
            for name, (scale, learned) in fit["instrument"].items()
        },
        **{name: tuple(fit[name]) for name in ("diffusivities", "doubts", "notes") if name in fit},
    }


def _from_format_1(fit: Record, posterior: Record) -> Record:
    """theta was the only number, and there was one run."""
    return fit | {
        "parameters": {"D": fit["theta_shape"]},
        "parameter_0": fit["theta"] / 2,
        "draws": [name for name in posterior if name not in ("D", *_TAKEN)],
        "uncertainty": None,
        "challenges": [],
        "instrument": {},
    }
