"""What a fit says: its headline, its overview and the text of its report."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fempde.bayes.estimate import Estimate
from fempde.inputs.messages import counted
from fempde.report.digits import plus_minus, shown, to_precision
from fempde.report.report import Section, Table
from fempde.results.drawing import DIRECTION

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fempde.results.fit import FitResult

_METHODS = {"hmc": "Hamiltonian Monte Carlo", "laplace": "Laplace approximation"}


def headline(result: FitResult) -> str:
    D, theta = result.D, result.theta
    verdict = "and every check passed" if result.trusted else "but it is not to be trusted"
    if theta.sd == 0:
        return (
            f"With D fixed at {shown(D.mean, 6)} (theta = {shown(theta.mean, 6)}), "
            f"the absorption f is {_absorption(result)}, {verdict}."
        )
    if not result.identifiable:
        return (
            "These readings do not determine the diffusivity: its 95% interval is "
            f"{_interval(D)} for D, or {_interval(theta)} for theta, and is not to be trusted."
        )
    return (
        f"The diffusivity is D = {to_precision(D.mean, D.sd)}, with a 95% interval of "
        f"{_interval(D)} (theta = {plus_minus(theta.mean, theta.sd)}), {verdict}."
    )


def overview(result: FitResult) -> dict[str, str]:
    method = _METHODS[result.method]
    if result.ess is not None:
        rhat = "" if result.rhat is None else f", R-hat {result.rhat:.3f}"
        method = f"{result.ess:,.0f} effective samples{rhat}"
    return {
        "D": _estimate(result.D),
        "theta = 2D": _estimate(result.theta),
        "absorption f": _absorption(result),
        **_noise(result),
        "posterior": method,
        "mesh": f"{counted(result.unknowns, 'unknown')}, bias {shown(result.mesh_bias, 2)} sd",
    }


def errors(result: FitResult) -> dict[str, float]:
    """The sources of error in theta. All but the last are standard deviations."""
    assert result.budget is not None
    sizes = {"noise alone": result.budget.absorption_known}
    if result.absorption is not None:
        sizes["noise and not knowing f"] = result.budget.absorption_unknown
    mesh = abs(result.mesh_bias) * result.theta.sd
    return sizes | {"posterior sd": result.theta.sd, "bias from the mesh": mesh}


def sections(result: FitResult, figures: dict[str, Figure]) -> list[Section]:
    manner = result.drawing.manner if result.varying else ""
    captions = {
        "theta": "The posterior and its 95% interval"
        + (
            ", against the normal law that the theory predicts."
            if result.budget and result.identifiable
            else "."
        ),
        "budget": "What sets the error. Noise and f are judged in the linearised model.",
        "direction": DIRECTION.format(manner),
        "absorption": f"The posterior mean of f{manner}."
        if result.varying
        else "The posterior of f, which was taken as constant.",
        "true_absorption": "The true f, on the same scale. The fit did not use it.",
        "absorption_sd": "The posterior sd of f: where the readings pin it down, and where not.",
        "readings": "Readings (dots) against the fit (lines). Of many, only some are shown.",
        "residuals": "Residuals over time. Under a good fit they scatter evenly about zero.",
        "residual_map": "Residuals by place. A smooth pattern would show what the model lacks.",
        "trace": "The chains, which should overlap and show no drift.",
    }

    def pick(*names: str) -> dict[str, Figure]:
        return {captions[name]: figures[name] for name in names if name in figures}

    readings = result.observations
    white = f"white noise with n = {shown(readings.n)}, drawn as " if readings.n else ""
    data = (
        f"From {readings.source}: {white}{counted(len(readings), 'reading')}, at "
        f"{counted(len(readings.sensors), 'place')} and {counted(len(readings.times), 'time')}. "
        f"The root mean square residual is {np.sqrt(np.mean(result.residuals**2)):.2f} noise sd."
    )
    pictured = [
        Section("The diffusivity", _causes(result), pick("theta", "budget", "direction")),
        Section(
            "The absorption",
            _variation(result),
            pick("absorption", "true_absorption", "absorption_sd"),
        ),
        Section("Data against fit", data, pick("readings", "residuals", "residual_map")),
    ]
    diagnostics = Section("Diagnostics", figures=pick("trace"), tables=_diagnostics(result))
    return [*(section for section in pictured if section.figures), diagnostics]


def _noise(result: FitResult) -> dict[str, str]:
    if n := result.observations.n:  # the sd of its readings only reflects their quadrature
        return {"white noise": f"n = {shown(n)}"}
    origin = "learned" if result.noise.learned else "stated"
    return {"noise sd": f"{shown(result.noise.sd)}, {origin}"}


def _interval(estimate: Estimate) -> str:
    if 0 < estimate.interval()[0] < estimate.sd:  # at the precision of the sd it would be 0
        return " to ".join(shown(end, 2) for end in estimate.interval())
    return " to ".join(to_precision(end, estimate.sd, estimate.mean) for end in estimate.interval())


def _estimate(estimate: Estimate) -> str:
    if estimate.sd == 0:
        return f"{shown(estimate.mean, 6)}, fixed"
    return f"{plus_minus(estimate.mean, estimate.sd)} (95%: {_interval(estimate)})"


def _absorption(result: FitResult) -> str:
    if result.absorption is None:
        return "known"
    if not result.varying:
        return _estimate(result.absorption.constant)
    mean = result.absorption.summaries[0]
    return f"between {shown(mean.min())} and {shown(mean.max())}"


def _causes(result: FitResult) -> str:
    budget = result.budget
    if not (budget and result.absorption and result.identifiable and budget.absorption_known > 0):
        return ""
    factor = budget.absorption_unknown / budget.absorption_known
    widening = f"makes the interval {shown(factor, 2)} times as wide as noise alone would"
    text = f"Not knowing f {widening if factor > 1.05 else 'hardly widens the interval'}."
    if budget.prior_share >= 0.01:
        text += f" Of the variance, {budget.prior_share:.0%} is kept in check only by the prior."
    return text


def _variation(result: FitResult) -> str:
    if result.absorption is None or not result.varying:
        return ""
    if result.absorption.varies:
        return "The readings show that f varies from place to place."
    return "The readings do not show that f varies: a constant would fit them about as well."


def _diagnostics(result: FitResult) -> list[Table]:
    noise = result.noise
    sampling: dict[str, Any] = {"Method": "HMC" if result.method == "hmc" else "Laplace"}
    if result.method == "hmc":
        sampling |= {
            "Chains": len(result.draws["theta"]),
            "Draws a chain": result.draws["theta"].shape[1],
            "Effective samples": result.ess,
            "R-hat": result.rhat and f"{result.rhat:.4f}",
            "Proposals accepted": result.acceptance and f"{result.acceptance:.0%}",
            "Gradients": result.gradients,
            "Solver failures": result.failures,
        }
    for name, draws in result.draws.items():
        if name != "theta":
            sampling[f"Learned {name} of the prior"] = float(np.median(draws))
    model = {
        "Cells": result.cells,
        "Degree": result.degree,
        "Unknowns": result.unknowns,
        "Modes of f": result.modes or None,
        "Bias from the mesh, in sd": result.mesh_bias,
        "Identifiable": result.identifiable,
        **{name.capitalize(): text for name, text in _noise(result).items()},
        "Its correlation time": noise.correlation_time or None,
        "Sd of the sensors' offsets": noise.offset_sd or None,
    }
    return [
        Table([row for row in rows.items() if row[1] is not None]) for rows in (sampling, model)
    ]
