"""A model linearised near its MAP estimate, with its hyperparameters and its noise."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from fempde.arrays import Array, Mask
from fempde.bayes.gaussian import Gaussian, Quadratic
from fempde.bayes.scales import Combinations, integrate_prior
from fempde.model.likelihood import Frozen, Pause, RunLikelihood
from fempde.model.model import JointLikelihood, Model
from fempde.model.noise import Noise
from fempde.model.run import Run

LOOSENING = 100.0


@dataclass(frozen=True, eq=False)
class Jacobian:
    """Of one run, for noise of sd one."""

    source: RunLikelihood  # at its point, and perhaps on a coarser mesh than it now serves
    rows: Array  # (coordinate, row), or with `sums` those of a smaller model
    gram: Array
    sums: sp.csr_array | None = None  # by (coordinate, one of `rows`); they are too large to copy

    @staticmethod
    def of(
        source: RunLikelihood, variance: Array, hiding: dict[str, Array], pause: Pause
    ) -> Jacobian:
        """`variance` is the prior's. Unless it is given, the source gets its `hiding` from here."""
        run, rows = source.run, source.jacobian(source.point, pause)
        found = Jacobian(source, rows, rows @ rows.T)
        places = {each.name: run.prior.places[each.name] for each in run.effects if each.hides}
        if not (places and len(run.inputs)):
            return found
        every = np.r_[*places.values()]
        if hiding:
            changes = np.vstack([hiding[name] for name in places])
        else:
            changes = found.hiding(found.gram[:, every], variance).T
            ends = np.cumsum([place.stop - place.start for place in places.values()])
            hiding = dict(zip(places, np.split(changes, ends[:-1])))
        rows[every] -= changes @ rows[run.inputs]
        found.gram[every] = rows[every] @ rows.T
        found.gram[:, every] = found.gram[every].T
        return replace(found, source=replace(source, hiding=hiding))

    def times(self, others: Array | sp.csr_array) -> Array:
        """Each coordinate's products with these rows, by (coordinate, ...)."""
        products = (others @ self.rows.T).T
        return products if self.sums is None else self.sums @ products

    def folded(self, directions: Array) -> Array:
        """From directions in the coordinates, along the last axis, to multiples of `rows`."""
        return directions if self.sums is None else directions @ self.sums

    def hiding(self, cross: Array, variance: Array) -> Array:
        """The changes of the inferred inputs that best imitate some columns, by (input, column).

        `cross` has the products of the columns with `rows`. D and f take their share too. The
        priors are loosened, and only keep out what the readings cannot see.
        """
        run, sd = self.source.run, self.source.noise.sd
        own, nothing = slice(run.split), np.zeros(run.split)
        at = Quadratic(nothing, 0, nothing, self.gram[own, own])
        law = Gaussian.posterior(at, nothing, LOOSENING * variance[own] / sd**2)
        return law.solve(cross[own])[run.inputs]


@dataclass(frozen=True, eq=False)
class MapEstimate:
    likelihood: JointLikelihood
    jacobians: list[Jacobian]
    quadratic: Quadratic
    hyper: Array
    settled: bool = True

    @staticmethod
    def at(
        model: Model,
        x: Array,
        hyper: Array,
        noises: list[Noise],
        *,
        jacobians: list[Jacobian] | None = None,
        like: JointLikelihood | None = None,
        frozen: list[Frozen] | None = None,
        pause: Pause = lambda: None,
    ) -> MapEstimate:
        """The effects' columns are frozen where the Jacobians are taken.

        That is at x, unless `jacobians` from a point nearby are given, or `frozen` says where.
        """
        variance, parts, given, jacobians = model.prior.variance(hyper), [], jacobians, []
        if given:
            frozen = [each.source.frozen for each in given]
        for r, (run, own) in enumerate(zip(model.runs, model.indices)):
            point, hiding = frozen[r] if frozen else (x[own], {})
            similar = like.parts[r] if like else None
            similar = given[r].source if given and run.plan.pieces else similar
            part = RunLikelihood.at(run, point, noises[r], similar)
            jacobians.append(given[r] if given else Jacobian.of(part, variance[own], hiding, pause))
            parts.append(part.with_columns_of(given[r].source) if given else jacobians[r].source)
        likelihood = JointLikelihood(model, parts)
        hessian = likelihood.summed([each.gram for each in jacobians])
        return MapEstimate(
            likelihood, jacobians, Quadratic(x, *likelihood.misfit(x), hessian), hyper
        )

    def moved(self, quadratic: Quadratic) -> MapEstimate:
        """With another quadratic model that has the same Hessian, whose factor is kept."""
        other = replace(self, quadratic=quadratic)
        law = vars(other)["law"] = self.law.about(quadratic, self.model.prior.mean, self.variance)
        vars(law).update({key: vars(self.law)[key] for key in vars(self.law).keys() & {"root"}})
        return other

    @property
    def model(self) -> Model:
        return self.likelihood.model

    @property
    def runs(self) -> list[Run]:
        return self.model.runs

    @property
    def x(self) -> Array:
        return self.quadratic.point

    @property
    def noises(self) -> list[Noise]:
        return [part.noise for part in self.likelihood.parts]

    @cached_property
    def tangent_point(self) -> Array:
        """Where the Jacobians were taken."""
        point = self.x.copy()
        for own, jacobian in zip(self.model.indices, self.jacobians):
            point[own] = jacobian.source.point
        return point

    def own(self, run: int) -> Array:
        """That run's coordinates."""
        return self.x[self.model.indices[run]]

    @cached_property
    def variance(self) -> Array:
        """The prior's."""
        return self.model.prior.variance(self.hyper)

    @cached_property
    def law(self) -> Gaussian:
        return Gaussian.posterior(self.quadratic, self.model.prior.mean, self.variance)

    @cached_property
    def columns(self) -> Array:
        """The covariance of every coordinate with the targets, by (coordinate, target)."""
        return self.law.columns(self.model.watched)

    @property
    def sd(self) -> Array:
        """Of the targets' coordinates, with every scale plugged in."""
        return np.sqrt(np.diagonal(self.columns[self.model.watched]))

    @cached_property
    def scales(self) -> tuple[list[str], Combinations]:
        """The blocks whose scales are integrated out, and the targets' posterior over those."""
        return integrate_prior(self.linear.law, self.model.prior, self.hyper, self.model.watched)

    @property
    def informed(self) -> Array:
        """The share of each coordinate that the data decide."""
        return 1 - self.law.variance / self.variance

    def fitted_numbers(self, run: int) -> float:
        return float(self.informed[self.model.indices[run]].sum())

    @property
    def log_evidence(self) -> float:
        """The log marginal likelihood of the readings, at the learned noise and hyperparameters."""
        normalisers = sum(part.log_normaliser for part in self.likelihood.parts)
        return self.linear.law.log_evidence + self.scales[1].log_evidence + normalisers

    @cached_property
    def residuals(self) -> list[Array]:
        """Each run's, in the rows of its Jacobian."""
        return self.residuals_at(self.x)

    def residuals_at(self, x: Array) -> list[Array]:
        found = []
        for part, jacobian, own in zip(self.likelihood.parts, self.jacobians, self.model.indices):
            source, shown = jacobian.source, part.coefficients(x[own])
            if source.run.basis is not part.run.basis:
                shown = source.run.basis.vectors.T @ (part.run.basis.vectors @ shown)
            found.append(source.statistic.predict(shown[None])[0] - source.statistic.values)
        return found

    def score(self, residuals: list[Array]) -> Array:
        """J^T r, which is the misfit's gradient as far as the Jacobians still hold."""
        gradient = np.zeros(len(self.x))
        for r, own in enumerate(self.model.indices):
            gradient[own] += self.jacobians[r].times(residuals[r]) / self.noises[r].sd ** 2
        return gradient

    @cached_property
    def linear(self) -> MapEstimate:
        """With `score` for its gradient, so that it is exactly a linear model's.

        Any evidence must come from this. The true gradient has parts along directions that an aged
        Jacobian does not see, and a wide prior on those would seem to gain without end.
        """
        return self.moved(replace(self.quadratic, gradient=self.score(self.residuals)))

    def translated(self, to: Quadratic) -> Quadratic:
        """The linear model, moved to about the posterior mean and the height that `to` has."""
        at, prior = self.linear.quadratic, (self.model.prior.mean, self.variance)
        mean = self.law.about(to, *prior).mean
        step = mean - self.linear.law.mean
        at, watched = replace(at, point=at.point + step), self.model.watched
        # The priors hold the mean back. A tilt takes the targets on, along their valleys.
        short, tilt = (mean - self.law.about(at, *prior).mean)[watched], np.zeros(len(mean))
        tilt[watched] = np.linalg.solve(self.columns[watched], short)
        at = replace(at, gradient=at.gradient - tilt)
        return replace(at, value=at.value + to.value - at(to.point)[0])

    def with_sds(self, sds: list[float]) -> MapEstimate:
        """With these sizes of the runs' noise."""
        old = self.likelihood
        new = replace(old, parts=[part.with_sd(sd) for part, sd in zip(old.parts, sds)])
        if len(sds) == 1:
            at, factor = self.quadratic, (old.parts[0].noise.sd / sds[0]) ** 2
            value, gradient = factor * at.value, factor * at.gradient
        else:
            value, gradient = new.misfit(self.x)
        hessian = new.summed([each.gram for each in self.jacobians])
        return replace(self, likelihood=new, quadratic=Quadratic(self.x, value, gradient, hessian))

    def without(self, held: Mask, values: Array | None = None) -> Gaussian:
        """The posterior with these coordinates held, by default at the prior's mean."""
        mean = self.model.prior.mean
        rest = self.quadratic.holding(held, mean if values is None else values)
        return Gaussian.posterior(rest, mean[~held], self.variance[~held])

    def holding(self, held: Mask) -> tuple[Array, Array, float]:
        """What holding these at the prior's mean does: to the targets' means in their sd, to their
        sd as a factor, and to the log evidence.
        """
        root, cross = self.law.root[held], self.columns[held]
        sd = np.sqrt(self.variance[held])
        lower = np.linalg.cholesky(
            (root / sd[:, None]) @ (root / sd[:, None]).T + 1e-14 * np.eye(len(sd))
        )
        offset = (self.linear.law.mean - self.model.prior.mean)[held]
        white = np.linalg.solve(lower, np.column_stack([offset, cross]) / sd[:, None])
        left = np.maximum(1 - np.square(white[:, 1:]).sum(axis=0) / self.sd**2, 0)
        evidence = -white[:, 0] @ white[:, 0] / 2 - np.log(np.diagonal(lower)).sum()
        return -white[:, 0] @ white[:, 1:] / self.sd, np.sqrt(left), float(evidence)
