"""The result of a fit, from its MAP estimate and its draws."""

from dataclasses import replace
from typing import Any

import numpy as np

from fempde.arrays import Array
from fempde.bayes.estimate import Estimate
from fempde.inference.budget import error_budget, shares_of_variance
from fempde.inference.checks import checks
from fempde.inference.draws import Draws
from fempde.inference.estimate import MapEstimate
from fempde.inference.fitted import fitted_absorption, fitted_instrument
from fempde.inference.identifiability import identifiability
from fempde.inference.pointwise import pointwise_likelihood
from fempde.inference.pooling import Scatter
from fempde.inference.stage import Stage
from fempde.results.findings import Challenge, Uncertainty
from fempde.results.fit import FitResult
from fempde.results.prediction import Predictor
from fempde.runtime.ranks import generator

# Doubts that explain all the rest come before the causes, and mere symptoms after them.
CAUSE = 1
RANKS = {"wild readings": 0, "constant f": 0, "prior": 0, "noise": 2, "drift": 2, "room": 2}
NOTABLE_WIDENING = 0.09  # of a target's variance
WIDENED = {
    "boundary": "The estimate leans on how the boundary is taken to vary between the sensors. That "
    "has widened the interval: more sensors near the boundary would narrow it.",
    "timing": "The boundary jumps between two readings. Not knowing just when has widened the "
    "interval: readings closer in time would narrow it.",
    "disagreement": "Parts of the readings disagree on the estimate by more than their noise "
    "allows. The interval has been widened to match their scatter.",
}


def conclude(
    estimate: MapEstimate, stage: Stage, draws: Draws, seed: int, **given: Any
) -> FitResult:
    """What belongs to one run, such as f and the readings, is the first's."""
    run, targets = estimate.runs[0], estimate.model.targets
    assert stage.bias is not None
    biases = (stage.bias + draws.bias) * estimate.sd / np.sqrt(estimate.scales[1].variance)
    bias = float(biases[np.abs(biases).argmax()])
    parameters, chains = _parameters(estimate, draws, seed)
    unidentified = identifiability(estimate, draws.coordinates)
    challenges = (*stage.challenges, *checks(estimate, stage, bias))
    doubts, notes = _remarks(estimate, stage, draws, challenges, unidentified)
    absorption, direction, hypers = fitted_absorption(estimate, draws)
    own = draws.x[..., estimate.model.indices[0]]
    if "D" in chains:
        chains = {"theta": 2 * chains.pop("D"), **chains}
    return FitResult(
        method=given["settings"]["method"],
        parameters=parameters,
        absorption=absorption,
        draws=chains | hypers,
        ess=draws.diagnostics.ess if draws.diagnostics else None,
        rhat=draws.diagnostics.rhat if draws.diagnostics else None,
        gradients=draws.gradients,
        acceptance=draws.acceptance,
        failures=draws.failures,
        unknowns=run.space.unknowns,
        degree=run.space.degree,
        cells=len(run.space.mesh.cells),
        modes=0 if absorption is None else len(absorption.basis),
        mesh_bias=bias,
        identifiable=not unidentified,
        budget=error_budget(estimate),
        uncertainty=_uncertainty(estimate, stage, draws, parameters, biases) if targets else None,
        challenges=challenges,
        log_evidence=estimate.log_evidence,
        least_favourable_direction=direction,
        diffusivities=_diffusivities(estimate),
        observations=run.experiment.readings,
        **fitted_instrument(estimate),
        predictor=Predictor.of(estimate.likelihood.parts[0], own.reshape(-1, own.shape[-1])),
        pointwise=pointwise_likelihood(estimate, draws.x, generator(seed, 5)),
        statistics=draws.statistics,
        doubts=doubts,
        notes=notes,
        seed=seed,
        **given,
    )


def pooled(result: FitResult, runs: list[FitResult], scattered: dict[str, Scatter]) -> FitResult:
    """A result for several runs, with each one's own, and widened where they scatter."""
    parameters, draws, notes = dict(result.parameters), dict(result.draws), list(result.notes)
    for name, scatter in scattered.items():
        parameters[name] = shared = scatter.pooled()
        key, unit = ("theta", 2) if name == "D" else (name, 1)
        shape = next(iter(draws.values())).shape
        draws[key] = unit * generator(result.seed or 0, 4).choice(shared.samples, shape)
        notes.append(
            f"The runs' own values of {name} scatter by {scatter.between_sd:.2g}, more than their "
            "intervals allow. The shared interval has been widened, and is for their mean."
        )
    uncertainty, between = result.uncertainty, 0.0
    if (
        uncertainty is not None
        and (name := uncertainty.target.partition(" of run ")[0]) in scattered
    ):
        within = float(
            np.sum(
                1
                / np.array([each.parameters[name].sd for each in runs if name in each.parameters])
                ** 2
            )
            ** -0.5
        )
        sources = {
            "within runs": within,
            "between runs": max(parameters[name].sd ** 2 - within**2, 0) ** 0.5,
        }
        uncertainty, between = Uncertainty(name, sources, {}), scattered[name].between_sd
    return replace(
        result,
        parameters=dict(sorted(parameters.items(), key=lambda each: each[0] != "D")),
        draws=draws,
        notes=tuple(notes),
        runs=tuple(replace(each, pointwise=None) for each in runs),
        between_runs_sd=between,
        uncertainty=uncertainty,
        budget=None if "D" in scattered else result.budget,
    )


def label(estimate: MapEstimate, k: int) -> str:
    """Of target k among the parameters."""
    target = estimate.model.targets[k]
    shared = target.run is None or len(estimate.runs) == 1
    return target.name if shared else f"{target.name} of run {(target.run or 0) + 1}"


def _diffusivities(estimate: MapEstimate) -> tuple[str, ...]:
    """A formula for D may hold other numbers too, so the name decides."""
    names = (name for run in estimate.runs for name in run.experiment.diffusivities)
    return tuple(name for name in dict.fromkeys(names) if name.startswith("D"))


def _parameters(
    estimate: MapEstimate, draws: Draws, seed: int
) -> tuple[dict[str, Estimate], dict[str, Array]]:
    """Each number's posterior, and its draws by (chain, draw)."""
    rng, shape = generator(seed, 3), draws.x.shape[:2]
    further = np.sqrt(sum(draws.widening.values(), 0 * estimate.sd))
    laws = estimate.runs[0].laws
    chains = {name: np.full(shape, law) for name, law in laws.items() if isinstance(law, float)}
    parameters = {name: Estimate(values) for name, values in chains.items()}
    for k, target in enumerate(estimate.model.targets):
        z, own = draws.x[..., target.index], draws.coordinates[k]
        bias = draws.roughness[k]
        z, own = z - bias + further[k] * rng.standard_normal(shape), own - bias
        own = z if own.shape == shape else own + further[k] * rng.standard_normal(own.shape)
        chains[label(estimate, k)] = target.number(z)
        parameters[label(estimate, k)] = Estimate(target.number(own))
    return parameters, chains


def _remarks(
    estimate: MapEstimate,
    stage: Stage,
    draws: Draws,
    challenges: tuple[Challenge, ...],
    unidentified: list[str],
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The doubts and the notes."""

    def said(each: Challenge) -> str:
        return f"Run {each.run}: " * (each.run is not None) + (each.sentence or "")

    doubted = {each: RANKS.get(each.name, CAUSE) for each in challenges if each.outcome == "doubt"}
    ordered = sorted(doubted, key=doubted.__getitem__)
    first = [each for each in ordered if doubted[each] < CAUSE]
    causes = [each for each in ordered if doubted[each] == CAUSE]
    # A symptom is named only if nothing explains it.
    # Readings that seem wild may be a symptom too, so the likeliest cause stands beside them.
    causes = causes[: all(each.name == "wild readings" for each in first)] if first else causes
    doubts = [*map(said, first), *unidentified, *map(said, causes)]
    doubts = doubts or [*map(said, ordered), *draws.doubts]
    if not (doubts or stage.settled) and any(run.plan.pieces for run in estimate.runs):
        doubts.append(  # the ends are frozen where the search stopped, so no sampler can help
            "The search for the posterior's mode did not settle. State the sensors' errors in "
            "[data], or fit a part of the record."
        )
    if not (doubts or stage.settled or draws.diagnostics):
        doubts.append("The search for the posterior's mode did not settle. Use the sampler.")
    notes = [said(each) for each in challenges if each.sentence and each.outcome != "doubt"]
    for experiment in (run.experiment for run in estimate.runs):
        notes += [*experiment.readings.notes, *experiment.domain.mesh().notes]
        if experiment.means is not None and not experiment.has_regions:
            bins, sensors = experiment.means.shape
            notes.append(
                f"The {sensors:,} sensors were averaged into {bins:,} bins, as was the model."
            )
    variance = estimate.scales[1].variance
    notes += [
        WIDENED[cause]
        for cause, further in draws.widening.items()
        if (further / variance).max() > NOTABLE_WIDENING
    ]
    return tuple(doubts), tuple(dict.fromkeys(notes))


def _uncertainty(
    estimate: MapEstimate,
    stage: Stage,
    draws: Draws,
    parameters: dict[str, Estimate],
    biases: Array,
) -> Uncertainty:
    targets = estimate.model.targets
    k = min(range(len(targets)), key=lambda k: targets[k].name != "D")
    own = float(np.var(draws.coordinates[k]))
    variances = {name: own * share for name, share in shares_of_variance(estimate, k).items()}
    variances |= {cause: each[k] for cause, each in draws.widening.items() if each[k]}
    sd = parameters[label(estimate, k)].sd
    sources = {name: sd * (v / sum(variances.values())) ** 0.5 for name, v in variances.items()}
    sensitivities = dict(stage.sensitivities)
    if targets[k].name in estimate.runs[0].experiment.diffusivities:
        sensitivities["all lengths"] = 2.0  # by its dimensions
    return Uncertainty(
        label(estimate, k), sources | {"mesh": float(abs(biases[k]) * sd)}, sensitivities
    )
