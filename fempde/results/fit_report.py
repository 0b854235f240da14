"""The body of a fit's report: its sections, captions and tables."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fempde.inputs.messages import counted
from fempde.report.digits import plus_minus, shown
from fempde.report.labels import titled, with_unit
from fempde.report.report import Section, Table
from fempde.results import fit_words
from fempde.results.assumptions import challenge_tables
from fempde.results.drawing import DIRECTION
from fempde.results.fit_values import FitValues

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SOURCES = {
    "noise": "noise in the readings",
    "f": "not knowing f",
    "all but f": "noise, with f known",
    "inputs": "initial and boundary inputs",
    "gains": "sensors' gains",
    "lags": "sensors' lags",
    "positions": "sensors' positions",
    "the equation": "departures from the equation",
    "boundary": "the boundary between the sensors",
    "timing": "timing of a jump",
    "disagreement": "disagreement within the readings",
    "mesh": "bias from the mesh",
}
_MEAN = "Where D may vary by place or by direction, D is its mean over the domain and the axes."
_IMMOBILE = (
    "The immobile fraction may come out below zero. Its prior reaches there, so that a sample "
    "with none is not at the prior's edge, and gets an interval that holds zero."
)


def source(name: str) -> str:
    """A source of error, for a reader."""
    return _SOURCES.get(name, name)


def sections(result: FitValues, figures: dict[str, Figure]) -> list[Section]:
    captions = _captions(result)

    def pick(*names: str) -> dict[str, Figure]:
        return {captions[name]: figures[name] for name in names if name in figures}

    numbers = pick("theta", *(f"parameter_{name}" for name in result.inferred))
    runs = range(2, len(result.runs) + 1)
    first = " of run 1" if result.runs else ""
    title = "The diffusivity" if list(result.inferred) == ["D"] else "The unknowns"
    budget = _budget(result) if "budget" in figures else []
    every = [
        Section(title, _meaning(result), numbers | pick("runs", "budget"), _runs(result)),
        Section("The uncertainty budget", _causes(result), tables=budget),
        Section(
            "Data against fit" + ", in run 1" * bool(result.runs),
            _data(result),
            pick("recovery", "readings", "residuals", "residual_map", "frames"),
        ),
        Section("The other runs", "", pick(*(f"run_{k}" for k in runs))),
        Section(
            f"The absorption{first}",
            _variation(result),
            pick("absorption", "true_absorption", "absorption_sd", "direction"),
        ),
        Section(f"The instrument{first}", "", pick("gains", "lags", "positions", "frame_gains")),
        Section(
            "What was checked",
            "Each assumption was tried against an alternative. The shift is how far that "
            "alternative moves the estimate, in sd.",
            tables=challenge_tables(result.challenges),
        ),
        Section("Diagnostics", figures=pick("trace"), tables=_diagnostics(result)),
    ]
    return [section for section in every if section.figures or section.tables]


def _captions(result: FitValues) -> dict[str, str]:
    manner = result.drawing.manner if result.varying else ""
    theory = ", against the normal law that the theory predicts"
    each = "The posterior of {} and its 95% interval{}."
    own = "Each sensor's fitted {}, with its 95% interval where the sensors are few."
    return {
        **{
            f"parameter_{name}": each.format(fit_words.spelled(name, "the "), "")
            for name in result.inferred
        },
        **{f"run_{k}": f"Run {k}, fitted alone." for k in range(1, len(result.runs) + 1)},
        "theta": each.format("D", theory * bool(result.budget and result.identifiable)),
        "runs": "Each run fitted alone, and all together, with 95% intervals.",
        "budget": "What each source adds to the sd. They add in quadrature.",
        "direction": DIRECTION.format(manner),
        "absorption": f"The posterior mean of f{manner}."
        if result.varying
        else "The posterior of f, which was taken as constant.",
        "true_absorption": "The true f, on the same scale. The fit did not use it.",
        "absorption_sd": "The posterior sd of f: where the readings pin it down, and where not.",
        "readings": "Readings (dots) against the fit (lines). Of many, only some are shown.",
        "recovery": "The recovery curve: means over the pixels that change most and over the rest, "
        "corrected for the frames' gains. Dots are data, and lines the fit.",
        "frames": "Frames as fitted: the data, the model, and the residual in sd of the noise.",
        "residuals": "Residuals over time. Under a good fit they scatter evenly about zero.",
        "residual_map": "Residuals by place. A smooth pattern would show what the model lacks.",
        "gains": own.format("error in gain"),
        "lags": own.format("lag"),
        "positions": own.format("shift from its stated position"),
        "frame_gains": "Each frame's fitted gain: the lamp's flicker, and bleaching by imaging.",
        "trace": "The chains, which should overlap and show no drift.",
    }


def _meaning(result: FitValues) -> str:
    immobile = any(name.partition(" of run ")[0] == "immobile" for name in result.inferred)
    return " ".join([_MEAN] * ("D" in result.inferred) + [_IMMOBILE] * immobile)


def _runs(result: FitValues) -> list[Table]:
    if not result.runs:
        return []
    names = list(dict.fromkeys(name for run in result.runs for name in run.inferred))

    def row(label: str, fit: FitValues) -> list[Any]:
        found = (fit.parameters.get(name) for name in names)
        return [label, *(plus_minus(e.mean, e.sd) if e else "" for e in found), fit.trusted]

    rows = [row(f"{k}: {run.observations.source}", run) for k, run in enumerate(result.runs, 1)]
    header = ["Run", *(titled(fit_words.spelled(n), result.unit(n)) for n in names), "Trusted"]
    return [Table([*rows, row("Together", result)], header)]


def _budget(result: FitValues) -> list[Table]:
    budget = result.uncertainty_budget
    assert budget is not None
    name, target = fit_words.spelled(budget.target), result.parameters[budget.target]
    signed = target.interval()[0] <= 0 <= target.interval()[1]

    def row(label: str, size: float, share: str = "") -> list[str]:
        relative = "" if signed else f"{shown(100 * size / abs(target.mean), 2)}%"
        return [label[0].upper() + label[1:], shown(size, 2), relative, share]

    ranked = sorted(budget.sources.items(), key=lambda each: -each[1])
    sources = {source(key): sd for key, sd in ranked if key != "mesh"}
    rows = [row(label, sd, f"{(sd / target.sd) ** 2:.0%}") for label, sd in sources.items()]
    rows += [
        row("Combined standard uncertainty", target.sd, "100%"),
        row("Expanded: half the 95% interval", float(np.ptp(target.interval())) / 2),
    ]
    if "mesh" in budget.sources:
        rows.append(row("Bias from the mesh, not included", budget.sources["mesh"]))
    header = ["Source", titled(f"u({name})", result.unit(budget.target)), "Relative", "Of variance"]
    untested = [
        (what[0].upper() + what[1:], f"1% here is {_percent(factor)} in {name}")
        for what, factor in budget.sensitivities.items()
    ]
    tables = [
        Table(rows, header),
        Table(untested, ["What the readings cannot test", "Sensitivity"]),
    ]
    return [table for table in tables if table.rows]


def _percent(size: float) -> str:
    return f"{shown(size, 2)}%" if abs(size) >= 0.01 else "under 0.01%"


def _causes(result: FitValues) -> str:
    budget = result.budget
    if not (budget and result.absorption and result.identifiable and budget.absorption_known > 0):
        return ""
    factor = budget.absorption_unknown / budget.absorption_known
    widening = f"makes the interval {shown(factor, 2)} times as wide as it would be with f known"
    text = f"Not knowing f {widening if factor > 1.05 else 'hardly widens the interval'}."
    if budget.prior_share >= 0.01:
        text += f" Of the variance, {budget.prior_share:.0%} is kept in check only by the prior."
    return text


def _data(result: FitValues) -> str:
    readings = result.observations
    white = f"white noise with n = {shown(readings.n)}, drawn as " if readings.n else ""
    return (
        f"From {readings.source}: {white}{counted(len(readings), 'reading')}, at "
        f"{counted(len(readings.sensors), 'place')} and {counted(len(readings.times), 'time')}. "
        f"The root mean square residual is {np.sqrt(np.mean(result.residuals**2)):.2f} noise sd."
    )


def _variation(result: FitValues) -> str:
    if result.absorption is None or not result.varying:
        return ""
    if result.absorption.varies:
        return "The readings show that f varies from place to place."
    return "The readings do not show that f varies: a constant would fit them about as well."


def _diagnostics(result: FitValues) -> list[Table]:
    noise, labels = result.noise, result.labels

    def size(value: float, unit: str) -> str | None:
        return with_unit(shown(value), unit) if value else None

    sampling: dict[str, Any] = {"Method": "HMC" if result.method == "hmc" else "Laplace"}
    if result.method == "hmc":
        sampling |= {
            "Chains": result.shape[0],
            "Draws a chain": result.shape[1],
            "Effective samples": result.ess,
            "R-hat": result.rhat and f"{result.rhat:.4f}",
            "Proposals accepted": result.acceptance and f"{result.acceptance:.0%}",
            "Gradients": result.gradients,
            "Solver failures": result.failures,
        }
    sampling["Log evidence"] = None if result.log_evidence is None else f"{result.log_evidence:.1f}"
    for name, draws in result.draws.items():
        if name != "theta" and name not in result.parameters:
            sampling[f"Learned {name} of the prior"] = float(np.median(draws))
    model = {
        "Cells": result.cells,
        "Degree": result.degree,
        "Unknowns": result.unknowns,
        "Modes of f": result.modes or None,
        "Bias from the mesh, in sd": result.mesh_bias,
        "Identifiable": result.identifiable,
    }
    instrument: dict[str, Any] = {
        **{name.capitalize(): text for name, text in fit_words.noise(result).items()},
        "Its correlation time": size(noise.correlation_time, labels.time),
        "It grows with the signal": noise.grows_with_signal or None,
        "Spikes that count for little": noise.discounted or None,
        "Sd of the shared error": size(noise.shared_sd, labels.value),
        "Correlation time of the shared error": size(noise.shared_correlation_time, labels.time),
        "Sd of the sensors' offsets": size(noise.offset_sd, labels.value),
    }
    for name, errors in result.instrument.items():
        factor, unit = result.sensor_unit(name)
        text = with_unit(shown(factor * errors.scale, 2), unit)
        origin = "learned" if errors.learned else "stated"
        instrument[f"Sd of the sensors' {name}"] = f"{text}, {origin}" if errors.scale else None
        if errors.mean.size == 1 and errors.sd is not None:  # a lone sensor has no figure
            own = plus_minus(factor * errors.mean.item(), factor * errors.sd.item())
            instrument[f"The sensor's error in {name[:-1]}"] = with_unit(own, unit)
    return [
        Table([row for row in rows.items() if row[1] is not None])
        for rows in (sampling, model, instrument)
    ]
