"""A fit's keys of summary.json."""

from dataclasses import asdict
from typing import Any

from fempde.bayes.estimate import Estimate
from fempde.results.fit_values import FitValues

NUMBERS = (
    *("method", "ess", "rhat", "gradients", "acceptance", "failures"),
    *("unknowns", "degree", "cells", "modes", "mesh_bias", "identifiable"),
    *("log_evidence", "between_runs_sd"),
)
MOST_LISTED = 200  # sensors or frames. posterior.nc has them all


def facts(result: FitValues) -> dict[str, Any]:
    runs = [
        {"source": each.observations.source, "trusted": each.trusted, "doubts": each.doubts}
        | _findings(each)
        for each in result.runs
    ]
    return _findings(result) | record(result) | {"runs": runs}


def record(result: FitValues) -> dict[str, Any]:
    """The fields that are plain values."""
    return {name: getattr(result, name) for name in NUMBERS} | {
        "noise": asdict(result.noise),
        "budget": result.budget and asdict(result.budget),
        "uncertainty": result.uncertainty and asdict(result.uncertainty),
        "challenges": [asdict(each) for each in result.challenges],
    }


def _findings(result: FitValues) -> dict[str, Any]:
    parameters = {name: _described(each) for name, each in result.parameters.items()}
    readings, gains = result.observations, result.frame_gains
    few = len(readings.sensors) <= MOST_LISTED
    return {
        "theta": _described(result.theta) if "D" in parameters else None,
        "D": parameters.get("D"),
        "parameters": parameters,
        "immobile": parameters.get("immobile"),
        "absorption": _absorption(result),
        "units": asdict(readings.units),
        "readings": len(readings),
        "sensors": len(readings.sensors),
        "n": readings.n,
        "noise": asdict(result.noise),
        "instrument": {
            name: asdict(each) | ({} if few else {"mean": None, "sd": None})
            for name, each in result.instrument.items()
        },
        "frame_gains": gains if gains is not None and len(gains) <= MOST_LISTED else None,
        "log_evidence": result.log_evidence,
    }


def _absorption(result: FitValues) -> dict[str, Any]:
    if result.absorption is None:
        return {"kind": "known"}
    if not result.varying:
        return {"kind": "constant", **_described(result.absorption.constant)}
    mean = result.absorption.summaries[0]
    return {"kind": "field", "varies": result.absorption.varies, "range": [mean.min(), mean.max()]}


def _described(estimate: Estimate) -> dict[str, Any]:
    return {"mean": estimate.mean, "sd": estimate.sd, "interval": estimate.interval()}
