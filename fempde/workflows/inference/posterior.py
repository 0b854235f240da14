"""Draws from the posterior: by the sampler, or from the Laplace approximation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fempde.arrays import Array
from fempde.bayes.diagnostics import GREATEST_RHAT, Diagnostics
from fempde.bayes.evidence import learn
from fempde.bayes.gaussian import Quadratic
from fempde.bayes.laplace import profile_heights, recentre
from fempde.bayes.mixture import Mixture
from fempde.bayes.sampler import Sampler
from fempde.parallel import generator
from fempde.workflows.inference.mode import Mode

QUANTILES = 4000
PARABOLA = (1.6, 2.5)  # what the profile may reach where a parabola reaches 2


@dataclass(frozen=True, eq=False)
class Draws:
    x: Array  # (chain, draw, coordinate)
    hypers: Array  # (chain, draw, hyperparameter of F)
    first: Array  # the first coordinate: those draws, or its exact quantiles
    gradients: int
    doubts: tuple[str, ...]
    diagnostics: Diagnostics | None = None
    acceptance: float | None = None
    failures: int = 0


def approximate(mode: Mode, draws: int, chains: int, seed: int) -> Draws:
    """The Laplace approximation about the posterior's mean, over the hyperparameters of F."""
    prior, doubts = mode.model.prior, []
    quadratic, hyper, gradients = _recentred(mode, seed)
    mixture = Mixture.about(quadratic, prior, hyper)
    each = -(-draws // chains)
    nodes, x = mixture.draw(chains * each, generator(seed, 2))
    if mode.model.free_theta:
        heights = profile_heights(mode.likelihood, mode.quadratic, prior.mean, mode.variance)
        if not all(PARABOLA[0] < height < PARABOLA[1] for height in heights):
            doubts.append(
                "The Laplace approximation fails its check: where the posterior of theta should be "
                f"2 sd from its peak, it is {heights[0]:.2g} and {heights[1]:.2g}. Use the sampler."
            )
    shape = chains, each, -1
    hypers = mixture.hypers[nodes].reshape(chains, each, mixture.hypers.shape[1])
    return Draws(
        x.reshape(shape), hypers, mixture.first_quantiles(QUANTILES), gradients, (*doubts,)
    )


def start_sampler(mode: Mode, chains: int, seed: int) -> Sampler:
    quadratic, hyper, gradients = _recentred(mode, seed)
    sampler = Sampler(mode.likelihood, mode.model.prior, mode.model.groups, quadratic, hyper)
    sampler.start(chains, seed)
    sampler.chains[0].gradients += gradients
    return sampler


def resume_sampler(mode: Mode, plain: dict[str, Any]) -> Sampler:
    return Sampler.from_plain(mode.likelihood, mode.model.prior, mode.model.groups, plain)


def sample(sampler: Sampler, ess: float, pause: Callable[[Sampler], None]) -> Draws:
    found, doubts = sampler.run(ess, pause), []
    x, failures = sampler.draws, sum(chain.failures for chain in sampler.chains)
    if not found.reach(ess):
        state = (
            "a chain is stuck"
            if found.stuck
            else f"the effective sample size is {found.ess:.0f} of the {ess:.0f} asked for, and "
            f"R-hat is {found.rhat:.3f} where it should be under {GREATEST_RHAT}"
        )
        doubts.append(
            f"The chains did not converge: after {x.shape[1]:,} draws each, {state}. "
            "The posterior is far from normal. More readings, or a narrower prior, would help."
        )
    gradients = sum(chain.gradients for chain in sampler.chains)
    acceptance = float(sampler.acceptance.mean())
    return Draws(x, sampler.hypers, x[..., 0], gradients, (*doubts,), found, acceptance, failures)


def _recentred(mode: Mode, seed: int) -> tuple[Quadratic, Array, int]:
    prior, rng = mode.model.prior, generator(seed, 1)
    quadratic, gradients = recentre(
        mode.likelihood, mode.quadratic, prior.mean, mode.variance, rng, mode.model.groups
    )
    return quadratic, learn(quadratic, prior, mode.hyper, 3)[0], gradients
