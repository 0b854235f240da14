"""One Newton step with coefficients that the model lacks, and the evidence for them."""

from dataclasses import dataclass, replace

import numpy as np

from fempde.arrays import Array, Indices
from fempde.bayes.priors import Levels
from fempde.bayes.scales import Combinations, Scaled, integrate, scaled_blocks
from fempde.inference.estimate import MapEstimate
from fempde.model.instrument import KEYS

SEEM_IDEAL = 0.05  # the probability that the sensors have no errors at all


@dataclass(frozen=True, eq=False)
class Setting:
    """The posterior that one run's alternatives are weighed against.

    Only that run's errors can imitate an alternative, so the other runs' scales stay at their root
    mean squares. Integrating those too would cost in proportion to the runs, for every trial.
    """

    estimate: MapEstimate
    blocks: list[Scaled]
    kept: Indices  # their coordinates, and then the targets'
    covariance: Array  # of those
    base: Combinations
    seems_ideal: bool  # of this run's sensors

    @staticmethod
    def of(estimate: MapEstimate, run: int) -> Setting:
        model, (names, every) = estimate.model, estimate.scales
        blocks, _ = scaled_blocks(model.prior, estimate.hyper)
        own = {model.key(run, name) for name in model.runs[run].prior.blocks}
        for name, square in zip(names, every.weights @ every.scales**2):
            if name not in own:
                blocks[name] = replace(blocks[name], levels=Levels(np.sqrt([square]), np.ones(1)))
        names = sorted(names, key=own.__contains__)
        kept = np.r_[*(model.prior.places[name] for name in names), model.watched]
        root, ordered = estimate.law.root[kept], [blocks[name] for name in names]
        mean, covariance = estimate.linear.law.mean[kept], root @ root.T
        base = every if own.issuperset(names) else integrate(mean, covariance, ordered)
        return Setting(estimate, ordered, kept, covariance, base, sensors_seem_ideal(names, base))


@dataclass(frozen=True, eq=False)
class Step:
    """The posterior of new coefficients, the blocks that have levels and the targets, in turn."""

    setting: Setting
    mean: Array
    covariance: Array
    log_evidence: float  # less that without the new coefficients
    sd: Array  # of their prior
    strengths: Array  # of the information on them, in units of that prior, along these axes
    axes: Array
    scores: Array
    pull: Array

    @staticmethod
    def of(setting: Setting, cross: Array, own: Array, gradient: Array, sd: Array) -> Step:
        """From the Hessian's new blocks and the misfit's new gradient."""
        estimate, kept = setting.estimate, setting.kept
        law, follow = estimate.law, estimate.law.solve(cross)
        strengths, axes = np.linalg.eigh((own - cross.T @ follow) * np.outer(sd, sd))
        strengths = np.maximum(strengths, 0)
        scores = -(sd * (gradient + (law.mean - estimate.x) @ cross)) @ axes
        root = np.vstack([np.eye(len(sd)), -follow[kept]]) @ (sd[:, None] * axes)
        mean = np.r_[0 * sd, law.mean[kept]] + root @ (scores / (1 + strengths))
        covariance = root / (1 + strengths) @ root.T
        covariance[len(sd) :, len(sd) :] += setting.covariance
        evidence = (scores**2 / (1 + strengths) - np.log1p(strengths)).sum() / 2
        parts = float(evidence), sd, strengths, axes, scores, follow[estimate.model.watched[0]]
        return Step(setting, mean, covariance, *parts)

    @property
    def informed(self) -> float:
        return float(self.strengths[-1] / (1 + self.strengths[-1]))

    def coefficients(self, factor: float) -> Array:
        """Their mean, with their prior's sd times this."""
        return self.sd * (self.axes @ (self.scores / (factor**-2 + self.strengths)))

    def weighed(self, slab: Scaled) -> tuple[float, tuple[float, float], float]:
        """The log Bayes factor, the shift and the error that it brings, and its likely scale."""
        setting, estimate, base = self.setting, self.setting.estimate, self.setting.base
        own, count = np.arange(len(slab.sd)), len(estimate.sd)
        targets = len(self.mean) - count + np.arange(count)

        def over(order: Indices, blocks: list[Scaled]) -> Combinations:
            return integrate(self.mean[order], self.covariance[np.ix_(order, order)], blocks)

        given = over(np.r_[own, targets], [slab])
        factor = self.log_evidence + given.log_evidence
        before = estimate.law.mean[estimate.model.watched], estimate.sd**2
        # Sensors that seem ideal cannot be hiding it, and then their scales can stay as they are.
        if setting.blocks and (factor > 0 or not setting.seems_ideal):
            given = over(np.r_[len(own) : targets[0], own, targets], [*setting.blocks, slab])
            factor = self.log_evidence + given.log_evidence - base.log_evidence
            before = base.mean, base.variance
        shifts = (given.mean - before[0]) / np.sqrt(base.variance)
        errors = shifts**2 + np.maximum(given.variance - before[1], 0) / base.variance
        likely = float(np.exp(given.weights @ np.log(given.scales[:, -1])))
        return factor, (largest(shifts), float(errors.max())), likely


def sensors_seem_ideal(names: list[str], found: Combinations) -> bool:
    """Whether they may well have no gains, lags or shifts to speak of."""
    scales = found.scales[:, [name.startswith(tuple(KEYS)) for name in names]]
    return bool(found.weights @ np.all(scales == scales.min(axis=0), axis=1) >= SEEM_IDEAL)


def largest(shifts: Array) -> float:
    return float(shifts[np.abs(shifts).argmax()])
