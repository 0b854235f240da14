"""The reaction's posterior from one path, and its contraction as the noise shrinks."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fempde.errors import InputError
from fempde.inputs.observations import Observations
from fempde.runtime.job import Job
from fempde.runtime.ranks import generator
from fempde.spde.checks import require_positive
from fempde.spde.equation import HeatEquation, Scheme
from fempde.spde.reaction import ReactionPosterior, reaction_posterior
from fempde.spde.recorded import recorded_reaction_posterior
from fempde.spde.simulation import Simulator
from fempde.spde.wavelets import WaveletPrior
from fempde.workflows.spde.common import replicated
from fempde.workflows.spde.reaction_result import ReactionResult


def recorded_reaction(
    observations: Observations,
    equation: HeatEquation,
    prior: WaveletPrior | None = None,
    scheme: Scheme | None = None,
    *,
    seed: int = 0,
) -> ReactionResult:
    """From a whole path. A reaction in `equation` is only drawn, as the truth."""
    began = time.perf_counter()
    posterior = recorded_reaction_posterior(observations, equation, prior or WaveletPrior(), scheme)
    return ReactionResult(
        posterior=posterior,
        truth=None if equation.reaction is None else equation.f,
        doubts=_doubts(posterior),
        notes=observations.notes,
        seed=seed,
        seconds=time.perf_counter() - began,
    )


def simulated_reaction(
    equation: HeatEquation,
    prior: WaveletPrior | None = None,
    scheme: Scheme | None = None,
    *,
    sigmas: Sequence[float] = (),
    replicates: int = 1,
    seed: int = 0,
    job: Job | None = None,
) -> ReactionResult:
    """From a simulated path. With more `replicates`, also the errors at each of `sigmas`.

    Each of those has the diffusivity sigma^4, under which X stays of order one. Errors are taken
    over the middle half of the prior's range.
    """
    began, job, prior = time.perf_counter(), job or Job(), prior or WaveletPrior()
    scheme = scheme or Scheme()
    if equation.domain.dimension != 1:
        raise InputError("the reaction can be inferred in 1D only: beyond it X is no function.")
    if scheme.exact:
        raise InputError("the reaction's likelihood needs a path made by steps, not an exact one.")
    if sigmas and replicates == 1:
        raise InputError("a study over sigma needs at least 2 replicates.")
    for sigma in sigmas:
        require_positive(sigma=sigma)
    scheme = replace(scheme, exact=False)
    if equation.initial is None:
        equation = replace(equation, initial=0.0)
    with job:
        job.report("Simulating")
        simulator = Simulator(equation, scheme=scheme)
        posterior = reaction_posterior(simulator, generator(seed, 0), prior)
    scaled = [replace(equation, sigma=sigma, diffusivity=sigma**4) for sigma in sigmas]
    records = []
    for index, each in enumerate((scaled or [equation]) if replicates != 1 else []):
        work = partial(_replicate, Simulator(each, scheme=scheme), prior)
        records += replicated(work, replicates, job, f"sigma = {each.sigma:g}", seed, index + 1)
    return ReactionResult(
        posterior=posterior,
        truth=equation.f,
        replicates=tuple(records),
        resolution=simulator.facts(),
        doubts=_doubts(posterior),
        seed=seed,
        seconds=time.perf_counter() - began,
    )


def _replicate(
    simulator: Simulator, prior: WaveletPrior, random: np.random.Generator
) -> dict[str, float]:
    posterior, truth = reaction_posterior(simulator, random, prior), simulator.equation.f
    quarter = len(prior.knots) // 4
    u = prior.knots[quarter:-quarter]
    low, high = posterior.band(u)
    return {
        "sigma": simulator.equation.sigma,
        "error": float(np.sqrt(np.trapezoid((posterior.mean(u) - truth(u)) ** 2, u))),
        "distance": posterior.distance(posterior.mean, truth),
        "coverage": float(np.mean((low <= truth(u)) & (truth(u) <= high))),
        "squared_size": posterior.distance(truth) ** 2,
    }


def _doubts(posterior: ReactionPosterior) -> tuple[str, ...]:
    prior, doubts = posterior.prior, []
    if posterior.outside > 0.05:
        doubts.append(
            f"X spends {posterior.outside:.0%} of its time outside the prior's range, where the "
            "reaction is taken as zero. Widen the range."
        )
    # Under the prior this is at most chi-squared, whatever the data.
    size = np.sum((posterior.coefficients / prior.sd) ** 2)
    if size > len(prior.sd) + 6 * np.sqrt(2 * len(prior.sd)):
        doubts.append(
            "The reaction is larger or rougher than the prior allows, so the bands may miss it. "
            "Raise the amplitude, or lower the smoothness."
        )
    return tuple(doubts)
