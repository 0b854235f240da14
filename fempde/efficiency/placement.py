"""Where sensors should go, from one Jacobian over all the candidates.

A layout that suits ideal sensors under the plain prior on f is a trap: it leans on that prior,
which a fit frees, and it sits on steep slopes, where a fit that learns the positions loses most. So
layouts are proposed with more and less caution, and each is scored as a fit would treat it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fempde.arrays import Array, Mask
from fempde.bayes.gaussian import Gaussian, Quadratic
from fempde.bayes.priors import Block, BlockPrior
from fempde.efficiency.exchange import choose
from fempde.efficiency.forecast import shared_series, typical_sd
from fempde.inference.estimate import MapEstimate
from fempde.inference.freeing import FREEDOM
from fempde.model.experiment import Experiment
from fempde.model.instrument import instrument
from fempde.model.likelihood import RunLikelihood

CAUTIONS = (
    0.0,
    0.03,
    0.1,
    0.3,
    1.0,
)  # shares of the sd that a fit allows the errors that it learns
# A prior is taken as no wider than this many of the survey's posterior sd. That changes no layout,
# and keeps the updates well conditioned.
WIDEST = 300.0
FAINT = 30.0  # a shape in time that all the candidates together see less of than this is dropped


@dataclass(frozen=True, eq=False)
class Survey:
    """Arrays are by (candidate, row, coordinate), for noise of sd one."""

    rows: Array  # for a standard normal prior
    errors: dict[str, Array]  # for each kind of a sensor's own errors, in their own units
    target: int
    absorption: Mask  # the coordinates of f, if a fit frees its least favourable direction
    room: Array  # each one's prior sd over the length at which that direction is cut short

    @staticmethod
    def of(estimate: MapEstimate, name: str, louder: float, few: MapEstimate) -> Survey:
        """From a fit of all the candidates, with noise that was this many times too loud.

        They may show f to be flatter than a few sensors can, so its prior is kept at least as wide
        as in the fit of a `few`.
        """
        (run,), x = estimate.runs, estimate.x
        experiment, noise = run.experiment, replace(estimate.noises[0], sensor_scales={})
        part, count = RunLikelihood.at(run, x, noise), len(experiment.readings.sensors)

        def by_candidate(rows: Array) -> Array:
            return rows.reshape(len(rows), -1, count).T * (louder / noise.sd)

        own = np.arange(len(x)) < run.split
        own[run.prior.places.get("absorption freed", slice(0))] = False
        hyper, (other,) = estimate.hyper.copy(), few.runs
        if len(learned := hyper[run.prior.hyper_places.get("absorption", slice(0))]):
            learned[:] = few.hyper[other.prior.hyper_places["absorption"]]
            learned[0] += np.log(run.plan.sharpness / other.plan.sharpness)
        variance = np.maximum(estimate.variance, run.prior.variance(hyper))
        sd = np.sqrt(np.minimum(variance, WIDEST**2 * estimate.law.variance))[own]
        rows = by_candidate(part.jacobian(x)[own]) * sd
        if experiment.design and experiment.design.shared_sd:
            shared = shared_series(experiment, run.basis.vectors)[..., None] * np.ones(count)
            rows = np.concatenate([rows, by_candidate(part.plain.predict(shared))], axis=-1)
        strengths, axes = np.linalg.eigh(np.tensordot(rows, rows, ((0, 2), (0, 2))))
        axes = axes[:, strengths >= min(FAINT, 1e-4 * strengths[-1])].T
        errors = {
            each.name: axes @ by_candidate(part.plain.predict(each.columns(part.anchor)))
            for each in (*run.effects, *run.in_noise)
            if each.per_sensor
        }
        (target,) = [each.index for each in estimate.model.targets if each.name == name]
        freed = np.zeros(rows.shape[-1], bool)
        if experiment.prior.form == "field" and not experiment.prior.is_stated:
            freed[: len(sd)] = run.prior.mask(["absorption"])[own]
        room = np.pad(sd, (0, len(freed) - len(sd))) / (run.plan.sharpness / 2)
        return Survey(axes @ rows, errors, target, freed, room)

    @property
    def sensitivity(self) -> Array:
        """What each candidate alone sees of the target, with all else known, as a share."""
        sizes = np.linalg.norm(self.rows[..., self.target], axis=1)
        return sizes / (sizes.max() or 1)

    def best(
        self, count: int, clashes: Mask, planned: Callable[[list[int]], Experiment]
    ) -> list[int]:
        """`planned` makes the experiment of some candidates."""
        priors = self._priors(planned(list(range(len(self.rows)))))
        layouts = {
            tuple(choose(self._cautious(priors, caution), self.target, count, clashes, self._freed))
            for caution in CAUTIONS
        }
        most = max(map(len, layouts))
        fullest = [list(each) for each in sorted(layouts) if len(each) == most]
        return min(fullest, key=lambda each: np.prod(self.sds(each, planned(each))))

    def sds(self, chosen: list[int], experiment: Experiment) -> tuple[float, float]:
        """Of the target's coordinate, with the errors as stated, and with the others learned."""
        priors, own = self._priors(experiment), np.eye(len(chosen))
        main = self.rows[chosen].reshape(-1, self.rows.shape[-1])

        def sd(priors: dict[str, Block]) -> float:
            errors = [
                np.einsum("srk,st->srkt", self.errors[name][chosen], own).reshape(len(main), -1)
                for name in priors
            ]

            def posterior(first: Array) -> tuple[Gaussian, BlockPrior, Array]:
                rows = np.hstack([first, *errors])
                prior = BlockPrior({"": Block.fixed(np.zeros(first.shape[1]), 1.0)} | priors)
                at, hyper = Quadratic(prior.mean, 0, prior.mean, rows.T @ rows), prior.whole.guess
                return Gaussian.posterior(at, prior.mean, prior.variance(hyper)), prior, hyper

            column = posterior(main)[0].columns(np.array([self.target]))[: main.shape[1], 0]
            freed = main @ self._freed(column)
            wider = posterior(np.column_stack([main, freed]))
            return float(typical_sd(*wider, np.array([self.target]))[0])

        stated = {name: each for name, each in priors.items() if each.levels is None}
        return sd(stated), sd(priors)

    def _freed(self, covariances: Array) -> Array:
        """The least favourable direction, as long as a fit makes it."""
        direction = covariances * self.absorption
        squares = direction**2
        sizes = np.maximum(squares.sum(axis=-1) / FREEDOM**2, squares @ self.room**2)
        return direction / np.sqrt(sizes + 1e-300)[..., None]

    def _priors(self, experiment: Experiment) -> dict[str, Block]:
        effects = instrument(experiment, shared=False)
        return {e.name: e.prior for e in effects if e.standing and e.name in self.errors}

    def _cautious(self, priors: dict[str, Block], caution: float) -> Array:
        """The rows, with each sensor's own errors integrated out."""
        covariance = np.eye(self.rows.shape[1]) + np.zeros((len(self.rows), 1, 1))
        for name, prior in priors.items():
            if (levels := prior.levels) is None:
                variance = np.exp(prior.log_variance(prior.guess)[0])
            else:
                variance = caution**2 * levels.probabilities @ levels.scales**2
            covariance += variance * self.errors[name] @ self.errors[name].mT
        whitening = np.linalg.inv(np.linalg.cholesky(covariance))
        return whitening @ self.rows
