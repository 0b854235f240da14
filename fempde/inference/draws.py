"""Draws from the posterior: by the sampler, or from the Laplace approximation."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from fempde.arrays import Array
from fempde.bayes.descent import descend
from fempde.bayes.diagnostics import GREATEST_RHAT, Diagnostics
from fempde.bayes.gaussian import Likelihood, Marginal, Potential, Quadratic, remainder
from fempde.bayes.guide import Guide
from fempde.bayes.laplace import profile_heights, recentre, straightened
from fempde.bayes.mixture import Mixture
from fempde.bayes.sampler import Sampler
from fempde.bayes.transport import Transported
from fempde.inference.curves import Curves
from fempde.inference.estimate import MapEstimate
from fempde.inference.freeing import boundary_bias, roughness_bias
from fempde.inference.identifiability import identifiability
from fempde.inference.optimiser import valley_heights
from fempde.inference.surrogate import Surrogate, checked_surrogate, worth_reducing
from fempde.inference.widening import widening
from fempde.runtime.ranks import generator

QUANTILES = 4000
MOST_GUIDED = 800  # coordinates; with more, a guide's dense products cost as much as a small solve
CALIBRATING_PAIRS = 8
PARABOLA = (1.5, 2.7)  # what a diffusivity's profile may reach where a parabola reaches 2
ON_THE_FLOOR = 2.2  # a greater height may only mean that the profile was not reached
FARTHEST_MEAN = 3.0  # from the mode, in sd


@dataclass(frozen=True, eq=False)
class Draws:
    x: Array  # (chain, draw, coordinate)
    hypers: Array  # (chain, draw, hyperparameter)
    coordinates: list[Array]  # of each target: those draws, or its exact quantiles
    gradients: int
    doubts: tuple[str, ...]
    bias: Array  # of a surrogate for the full model, in sd of each target
    widening: dict[str, Array]  # further variances of their coordinates, by cause
    roughness: Array  # the bias in their coordinates from the priors on f and on a boundary
    diagnostics: Diagnostics | None = None
    acceptance: float | None = None
    failures: int = 0
    statistics: dict[str, Array] = field(default_factory=dict)  # ArviZ's sample_stats


class Drawer:
    """The posterior about a MAP estimate, in the coordinates y in which it is nearest to normal."""

    def __init__(self, estimate: MapEstimate, saved: dict[str, Any] | None, *, many: bool) -> None:
        """`many` says that enough gradients are to come to repay a surrogate."""
        self.estimate, self.model, self._saved = estimate, estimate.model, saved
        self._curves = Curves.of(estimate, saved["responses"] if saved else None)
        self._roughness = saved["roughness"] if saved else boundary_bias(estimate)
        self.widening = saved["widening"] if saved else widening(estimate, self._roughness)
        self._guide: Quadratic | None = None  # the guide's
        self._full = estimate.likelihood.condensed(estimate.x) if many else estimate.likelihood
        self._aim_at(self._full)
        self._surrogate: Surrogate | None = None
        self._bias = saved["bias"] if saved else 0 * estimate.sd
        if saved and saved["correction"] is not None:
            self._surrogate = Surrogate.about(estimate, Quadratic(**saved["correction"]))
        elif not saved and worth_reducing(estimate, many=many):
            self._surrogate, self._bias, self.estimate = checked_surrogate(estimate, self.position)
        self._aim_at(self._surrogate or self._full)

    def mixture(self, seed: int) -> tuple[Mixture, int]:
        """About the posterior's mean. Also counts the gradients used."""
        quadratic, gradients = self._recentred(seed)
        fixed = self.model.prior, self.estimate.hyper, self.model.watched, self.likelihood.linear
        return Mixture.about(quadratic, *fixed), gradients

    def approximate(self, draws: int, chains: int, seed: int) -> Draws:
        """The Laplace approximation. Each side of a target is stretched to meet its profile."""
        (mixture, gradients), each = self.mixture(seed), -(-draws // chains)
        nodes, y = mixture.draw(chains * each, generator(seed, 2))
        x, estimate = self.position(y.reshape(chains, each, -1)), self.estimate
        misfit = straightened(self.likelihood, estimate.quadratic, estimate.variance)
        coordinates, doubts, top = [], [], estimate.quadratic
        if confined := self._curves.loose:
            start = Quadratic(top.point, *misfit(top.point), top.hessian)
            top = descend(
                misfit, start, self.model.prior.mean, estimate.variance, estimate.law.solve
            )
        more = self.position(mixture.draw(QUANTILES, generator(seed, 6))[1]) if confined else None
        for k, target in enumerate(self.model.targets):
            index, prior = target.index, (self.model.prior.mean, estimate.variance)
            if more is None:
                quantiles = mixture.quantiles(index, QUANTILES)
                quantiles += x[..., index].mean() - y[:, index].mean()
                heights = valley_heights(estimate, k).tolist()
            else:  # the valley is straight only in y
                quantiles, heights = more[:, index], [2.0 if index in confined else np.inf] * 2
            if max(heights) > ON_THE_FLOOR:
                slower = profile_heights(misfit, top, *prior, index)
                heights = np.minimum(heights, slower).tolist()
            centre, stretch = np.median(quantiles), np.clip(2 / np.maximum(heights, 0.1), 0.5, 2)
            for own in (quantiles, x[..., index]):
                own[:] = centre + (own - centre) * np.where(own < centre, *stretch)
            coordinates.append(quantiles)
            if any(target.name in run.experiment.diffusivities for run in estimate.runs):
                moved = abs(centre - estimate.scales[1].mean[k]) / quantiles.std()
                doubts += _not_normal(target.name, heights, moved)
        hypers = mixture.nodes.hypers[nodes].reshape(chains, each, len(estimate.hyper))
        errors = self._bias, self.widening, self._roughness
        return Draws(x, hypers, coordinates, gradients, tuple(doubts), *errors)

    def sampler(self, chains: int, seed: int) -> Sampler:
        model = self.model
        if self._saved is not None:
            self._guide = (plain := self._saved["guide"]) and Quadratic(**plain)
            fixed = self.likelihood, model.prior, model.groups
            return Sampler.from_plain(*fixed, self._saved, self._guiding())
        quadratic, gradients = self._recentred(seed)
        if self._curves.loose:
            self._guide = quadratic
        elif len(quadratic.point) ** 2 <= max(MOST_GUIDED**2, 10 * _solved_for(self.estimate)):
            self._guide, stiffer = self._calibrated(seed)
            quadratic, gradients = quadratic.plus(0.0, stiffer), gradients + 2 * CALIBRATING_PAIRS
        about = quadratic, self.estimate.hyper, model.watched
        sampler = Sampler(self.likelihood, model.prior, model.groups, *about, self._guiding())
        sampler.tuning.patient = not identifiability(self.estimate)
        sampler.start(chains, seed)
        sampler.chains[0].gradients += gradients
        return sampler

    def to_plain(self, sampler: Sampler) -> dict[str, Any]:
        surrogate = self._surrogate
        own = {
            "responses": self._curves.responses,
            "correction": surrogate and vars(surrogate.full),
            "guide": self._guide and vars(self._guide),
            "bias": self._bias,
            "widening": self.widening,
            "roughness": self._roughness,
        }
        return own | sampler.to_plain()

    def sample(self, sampler: Sampler, ess: float, pause: Callable[[Sampler], None]) -> Draws:
        found = sampler.run(ess, pause, self.position)
        x = self.position(sampler.draws)
        return Draws(
            x,
            sampler.hypers,
            [x[..., target.index] for target in self.model.targets],
            sum(chain.gradients for chain in sampler.chains),
            () if found.reach(ess) else (_not_converged(found, ess, x.shape[1]),),
            self._bias,
            self.widening,
            self._roughness,
            found,
            float(sampler.acceptance.mean()),
            sum(chain.failures for chain in sampler.chains),
            sampler.statistics,
        )

    def position(self, y: Array) -> Array:
        """x, for y along the last axis."""
        return self.likelihood.position(y) if isinstance(self.likelihood, Transported) else y

    def _aim_at(self, likelihood: Likelihood) -> None:
        maps, prior = self._curves.maps, (self.model.prior.mean, self.estimate.variance)
        self.likelihood = Transported(likelihood, maps, *prior) if maps else likelihood

    def _calibrated(self, seed: int) -> tuple[Quadratic, Array]:
        """A guide's quadratic, with the true misfit's mean gradient over some draws and its
        curvature along each target's valley. Also what that adds to the Hessian's diagonal.
        """
        estimate, exact = self.estimate, self._surrogate or self._full
        guide = Guide(estimate.quadratic, [*self._curves.bends.values()])
        marginal = Marginal.of(exact.linear, estimate.variance)
        noise = generator(seed, 3).standard_normal((CALIBRATING_PAIRS, len(estimate.x)))
        steps = np.vstack([noise, -noise]) @ estimate.law.root.T

        def miss(x: Array) -> Array:
            value, gradient = remainder(exact.misfit, guide.misfit, x, marginal)
            return gradient if np.isfinite(value) else np.zeros_like(x)

        misses = np.array(self.model.groups.map(miss, self.position(estimate.x + steps)))
        stiffer, watched = np.zeros(len(estimate.x)), self.model.watched
        slopes = (misses - misses.mean(axis=0)) @ estimate.columns / estimate.sd
        stiffer[watched] = _curvatures(steps[:, watched] / estimate.sd, slopes) / estimate.sd**2
        return guide.quadratic.plus(misses.mean(axis=0), stiffer), stiffer

    def _guiding(self) -> Potential | None:
        """The guide's misfit, of y. With loose numbers the maps have taken its bends out."""
        if self._guide is None or self._curves.loose:
            return self._guide
        misfit = Guide(self._guide, [*self._curves.bends.values()]).misfit
        if isinstance(self.likelihood, Transported):
            return partial(self.likelihood.pulled_back, misfit)
        return misfit

    def _recentred(self, seed: int) -> tuple[Quadratic, int]:
        at, variance = self.estimate.quadratic, self.estimate.variance
        misfit, rng = straightened(self.likelihood, at, variance), generator(seed, 1)
        moved, used = recentre(misfit, at, self.model.prior.mean, variance, rng, self.model.groups)
        found = self.estimate.translated(moved)
        exact = self._surrogate or self._full
        self._roughness = self._roughness + roughness_bias(self.estimate, found, exact.misfit, seed)
        return found, used


def _solved_for(estimate: MapEstimate) -> int:
    """How many numbers one solution has. Each costs over a hundred products."""
    shapes = (part.anchor.evaluation.trajectory.vectors.shape for part in estimate.likelihood.parts)
    return sum(s[0] * s[1] * run.space.unknowns for s, run in zip(shapes, estimate.runs))


def _curvatures(steps: Array, slopes: Array) -> Array:
    """Of each column, by least squares and in units of a normal law's. Zero unless clearly more."""
    squares = np.square(steps).sum(axis=0)
    fitted = (steps * slopes).sum(axis=0) / squares
    errors = np.sqrt(np.square(slopes - fitted * steps).sum(axis=0) / squares / (len(steps) / 2))
    return fitted * (fitted > 0.1 + 2 * errors)


def _not_normal(name: str, heights: list[float], moved: float) -> list[str]:
    if moved > FARTHEST_MEAN:
        cause = f"the mean of {name} is {moved:.2g} sd from its mode"
    elif not all(PARABOLA[0] < height < PARABOLA[1] for height in heights):
        cause = (
            f"where the posterior of {name} should be 2 sd from its peak, it is {heights[0]:.2g} "
            f"and {heights[1]:.2g}"
        )
    else:
        return []
    return [f"The Laplace approximation fails its check: {cause}. Use the sampler."]


def _not_converged(found: Diagnostics, ess: float, draws: int) -> str:
    state = (
        "a chain is stuck"
        if found.stuck
        else f"the effective sample size is {found.ess:.0f} of the {ess:.0f} asked for, and "
        f"R-hat is {found.rhat:.3f} where it should be under {GREATEST_RHAT}"
    )
    return (
        f"The chains did not converge: after {draws:,} draws each, {state}. "
        "The posterior is far from normal. More readings, or a narrower prior, would help."
    )
