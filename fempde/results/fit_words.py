"""What a fit says first: its headline and its overview."""

import numpy as np

from fempde.bayes.estimate import Estimate
from fempde.inputs.messages import counted
from fempde.report.digits import plus_minus, shown, to_precision
from fempde.report.labels import with_unit
from fempde.results.fit_values import FitValues

_METHODS = {"hmc": "Hamiltonian Monte Carlo", "laplace": "Laplace approximation"}
_MOST_IN_HEADLINE = 3  # unknowns


def headline(result: FitValues) -> str:
    verdict = "and every check passed" if result.trusted else "but it is not to be trusted"
    unit, inferred = result.unit("D"), result.inferred
    across = f" over {len(result.runs)} runs" if result.runs else ""
    if "D" in inferred:
        D, theta = result.D, result.theta
        ends = with_unit(interval(D), unit)
        if not result.identifiable:
            what = "the diffusivity: its" if len(inferred) == 1 else "every unknown: the"
            return (
                f"These readings do not determine {what} 95% interval is {ends} for D, or "
                f"{interval(theta)} for theta, and is not to be trusted."
            )
        return (
            f"The diffusivity{across} is D = {with_unit(to_precision(D.mean, D.sd), unit)}, with a "
            f"95% interval of {ends} (theta = {plus_minus(theta.mean, theta.sd)}), {verdict}."
        )
    if not result.identifiable:
        return (
            f"These readings do not determine all of {', '.join(inferred)}: do not trust the fit."
        )
    values = [
        f"{spelled(name)} = {with_unit(plus_minus(each.mean, each.sd), result.unit(name))}"
        for name, each in inferred.items()
    ]
    if len(values) > _MOST_IN_HEADLINE:
        values[_MOST_IN_HEADLINE:] = [f"{len(values) - _MOST_IN_HEADLINE} more"]
    found = f"the absorption f is {_absorption(result)}"
    if values:
        found = f"the readings{across} give {', '.join(values)}"
    if "D" not in result.parameters:
        return f"T{found[1:]}, {verdict}."
    fixed = with_unit(shown(result.D.mean, 6), unit)
    return f"With D fixed at {fixed} (theta = {shown(result.theta.mean, 6)}), {found}, {verdict}."


def overview(result: FitValues) -> dict[str, str]:
    lines = {}
    for name, each in result.parameters.items():
        if name in result.inferred or each.sd == 0:
            is_share = name.partition(" of run ")[0] == "immobile"
            lines[spelled(name)] = _share(each) if is_share else estimate(each, result.unit(name))
        if name == "D":
            lines["theta = 2D"] = estimate(result.theta, result.unit(name))
    if result.runs:
        spread = f"scatter by {shown(result.between_runs_sd, 2)}"
        lines["runs"] = f"{len(result.runs)}, which {spread if result.between_runs_sd else 'agree'}"
        if not result.identifiable or not all(run.identifiable for run in result.runs):
            lines["runs"] = str(len(result.runs))
    method = _METHODS[result.method]
    if result.ess is not None:
        rhat = "" if result.rhat is None else f", R-hat {result.rhat:.3f}"
        method = f"{result.ess:,.0f} effective samples{rhat}"
    first = " of run 1" if result.runs else ""
    own = {"absorption f": _absorption(result), **noise(result)}
    mesh = f"{counted(result.unknowns, 'unknown')}, bias {shown(result.mesh_bias, 2)} sd"
    general = {name + first: text for name, text in own.items()}
    general |= {"posterior": method, "mesh": mesh}
    # An unknown may be called "mesh".
    return lines | {f"the {name}" if name in lines else name: t for name, t in general.items()}


def spelled(name: str, article: str = "") -> str:
    """A parameter's name, for a reader."""
    first, of, run = name.partition(" of run ")
    return f"{article}immobile fraction{of}{run}" if first == "immobile" else name


def noise(result: FitValues) -> dict[str, str]:
    if n := result.observations.n:  # the sd of its readings only reflects their quadrature
        return {"white noise": f"n = {shown(n)}"}
    origin = "learned" if result.noise.learned else "stated"
    return {"noise sd": f"{with_unit(shown(result.noise.sd), result.labels.value)}, {origin}"}


def interval(estimate: Estimate) -> str:
    if 0 < estimate.interval()[0] < estimate.sd:  # at the precision of the sd it would be 0
        return " to ".join(shown(end, 2) for end in estimate.interval())
    return " to ".join(to_precision(end, estimate.sd, estimate.mean) for end in estimate.interval())


def estimate(estimate: Estimate, unit: str = "") -> str:
    if estimate.sd == 0:
        return f"{with_unit(shown(estimate.mean, 6), unit)}, fixed"
    return f"{with_unit(plus_minus(estimate.mean, estimate.sd), unit)} (95%: {interval(estimate)})"


def _share(immobile: Estimate) -> str:
    """Its prior reaches below zero, so that having none is not at the prior's edge."""
    low, high = immobile.interval()
    text = estimate(immobile.scaled(100), "%")
    if high < 0:
        return f"none: {text}, as the recovery overshoots"
    return f"none seen: {text}" if low <= 0 else text


def _absorption(result: FitValues) -> str:
    if result.absorption is None:
        return "known"
    if not result.varying:
        return estimate(result.absorption.constant, result.labels.rate)
    low, high = map(shown, np.quantile(result.absorption.summaries[0], [0, 1]))
    return with_unit(f"between {low} and {high}", result.labels.rate)
