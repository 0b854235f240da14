"""The reaction's posterior from one path, and its contraction as the noise shrinks."""

import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fempde.errors import InputError
from fempde.inputs.observations import Observations
from fempde.runtime.job import Job
from fempde.runtime.ranks import generator
from fempde.spde.checks import require_count, require_positive
from fempde.spde.equation import HeatEquation, Scheme
from fempde.spde.reaction import ReactionPosterior, reaction_posterior
from fempde.spde.recorded import recorded_reaction_posterior
from fempde.spde.simulation import Simulator
from fempde.spde.wavelets import WaveletPrior
from fempde.workflows.spde.common import MOST_REPLICATES, replicated
from fempde.workflows.spde.reaction_result import ReactionResult

MOST_OUTSIDE = 0.05  # the share of the path that may lie beyond the prior's range
TOO_LARGE = 6.0  # standard deviations by which the posterior mean's norm may pass the prior's


def recorded_reaction(
    observations: Observations,
    equation: HeatEquation | None = None,
    prior: WaveletPrior | None = None,
    scheme: Scheme | None = None,
    *,
    learn: Collection[str] | None = None,
    seed: int = 0,
) -> ReactionResult:
    """The reaction's posterior from readings of a path in 1D, with its checks.

    Args:
        observations: readings on a regular grid, at equally spaced times, with no gaps.
        equation: its diffusivity is used, and its reaction is drawn as the truth. By default D is
            fitted with f.
        prior: of f.
        scheme: its implicitness, if it is known, makes the equations a little more exact.
        learn: which of the prior's "range", "amplitude" and "smoothness" to take from the
            readings. By default all if no prior is given, and otherwise none.
        seed: of the draws behind the simultaneous band.
    """
    began = time.perf_counter()
    posterior = recorded_reaction_posterior(observations, equation, prior, scheme, learn=learn)
    return ReactionResult(
        posterior=posterior,
        truth=None if equation is None or equation.reaction is None else equation.f,
        doubts=posterior.doubts,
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
    """The reaction's posterior from a simulated path, with D and sigma known.

    Args:
        equation: what to simulate, in 1D.
        prior: of f.
        scheme: how to simulate. It must take steps.
        sigmas: noise levels at which to replicate. Each has the diffusivity sigma^4, under which X
            stays of order one.
        replicates: paths at each level. More than one add the errors over the middle half of the
            prior's range.
        seed: of the random numbers.
        job: the ranks that share the replicates, and where progress goes.
    """
    require_count(1, MOST_REPLICATES, replicates=replicates)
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
    if posterior.outside > MOST_OUTSIDE:
        doubts.append(
            f"X spends {posterior.outside:.0%} of its time outside the prior's range, where the "
            "reaction is taken as zero. Widen the range."
        )
    # Under the prior this is at most chi-squared, whatever the data.
    size = np.sum((posterior.coefficients / prior.sd) ** 2)
    if size > len(prior.sd) + TOO_LARGE * np.sqrt(2 * len(prior.sd)):
        doubts.append(
            "The reaction is larger or rougher than the prior allows, so the bands may miss it. "
            "Raise the amplitude, or lower the smoothness."
        )
    return tuple(doubts)
