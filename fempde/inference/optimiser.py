"""The MAP estimate for one plan, found in turn with the hyperparameters and the noise."""

from dataclasses import replace

import numpy as np

from fempde.arrays import Array
from fempde.bayes.descent import descend
from fempde.bayes.evidence import learn
from fempde.inference.estimate import Jacobian, MapEstimate
from fempde.inference.residuals import noise_sd, reshaped_noise
from fempde.model.likelihood import Pause
from fempde.model.model import Model
from fempde.model.noise import Noise

MOST_JACOBIANS = 25
STEPS_PER_JACOBIAN = 4
LONGEST_STEP = 1.5  # in the log of a positive number: far off, the misfit is flat
SMALL_STEP = 0.1  # a squared distance in posterior sd that changes nothing that matters
SAME_NOISE = 0.025  # in the log of its sd
SAME_JACOBIAN = 0.02  # the relative change of an input up to which a Jacobian serves
SAME_F = 0.1  # and the same for F, as a root mean square


def optimise(
    model: Model,
    x: Array,
    hyper: Array,
    noises: list[Noise],
    jacobians: list[Jacobian] | None = None,
    pause: Pause = lambda: None,
) -> MapEstimate:
    """Alternate between the mode and what is learned, with as few Jacobians as will do."""
    damp, damp_times = Damper(len(hyper)), [Damper(1) for _ in noises]
    like, visited = None, []
    for _ in range(MOST_JACOBIANS):
        anchor = MapEstimate.at(
            model, x, hyper, noises, jacobians=jacobians, like=like, pause=pause
        )
        now, jacobians = anchor, None
        for _ in range(STEPS_PER_JACOBIAN):
            # Learning needs a gradient and a Hessian from one point, so it stays at the anchor.
            learned, _ = learn(anchor.quadratic, model.prior, now.hyper, 6)
            before, now = now, descended(replace(now, hyper=damp(now.hyper, learned)), pause)
            sds = [noise_sd(now, r) for r in range(len(noises))]
            change = np.abs(np.log(np.divide(sds, [noise.sd for noise in now.noises]))).max()
            alike = change < SAME_NOISE and now.law.distance(now.x - before.x) < SMALL_STEP
            if change > SAME_NOISE / 10:
                now, anchor = now.with_sds(sds), anchor.with_sds(sds)
            if alike or not _near(now, 4):
                break
        hyper, like = now.hyper, now.likelihood
        x, noises = now.x, [reshaped_noise(now, r, each) for r, each in enumerate(damp_times)]
        same = all(new is old for new, old in zip(noises, now.noises))
        # What is learned may circle for ever among choices that the targets cannot tell apart.
        visited.append(x[model.watched])
        wander = (np.ptp(visited[-4:], axis=0) / now.sd).max()
        if done := (same and alike and _near(now, 1)) or (len(visited) >= 8 and wander < 0.1):
            break
    if not (same and _near(now, 1)):
        now = MapEstimate.at(model, x, hyper, noises, like=like, pause=pause)
    return replace(now, settled=bool(done or wander < 0.5))


class Damper:
    """Ends the cycles of a fixed-point iteration: a value that turns back goes at most half way."""

    def __init__(self, size: int) -> None:
        self._last, self._limit = np.zeros(size), np.full(size, np.inf)

    def __call__(self, old: Array, new: Array) -> Array:
        turned = (new - old) * self._last < 0
        self._limit = np.where(turned, np.abs(self._last) / 2 + 0.01, 1.5 * self._limit)
        step = np.clip(new - old, -self._limit, self._limit)
        self._last = np.where(step != 0, step, self._last)
        return old + step


def descended(estimate: MapEstimate, pause: Pause = lambda: None) -> MapEstimate:
    def misfit(x: Array) -> tuple[float, Array]:
        pause()
        return estimate.likelihood.misfit(x)

    prior = estimate.model.prior.mean, estimate.variance
    steps = reach(estimate.model, estimate.x)
    moved = descend(misfit, estimate.quadratic, *prior, estimate.law.solve, reach=steps)
    return estimate.moved(moved)


def reach(model: Model, x: Array) -> Array:
    """How far one step may take each coordinate."""
    longest = np.full(len(x), np.inf)
    for target in model.targets:
        longest[target.index] = LONGEST_STEP / max(target.number.elasticity(x[target.index]), 1.5)
    return longest


def _near(estimate: MapEstimate, slack: float) -> bool:
    """Whether the Jacobians still serve: as well as at a typical draw, or to a few %."""
    model, first = estimate.model, estimate.x.copy()
    for own, jacobian in zip(model.indices, estimate.jacobians):
        first[own] = jacobian.source.point
    step = estimate.x - first
    if estimate.law.distance(step) < slack**2 * max(1, float(estimate.informed.sum()) / 4):
        return True
    changes = [
        abs(step[each.index]) * max(each.number.elasticity(first[each.index]), 1) / SAME_JACOBIAN
        for each in model.targets
    ]
    for run, own in zip(model.runs, model.indices):
        changes.append(np.linalg.norm(step[own[run.places["absorption"]]]) / SAME_F)
        for place in (own[run.places["initial"]], own[run.places["boundary"]]):
            size = np.linalg.norm(estimate.x[place][1:]) + 1e-300
            changes.append(np.linalg.norm(step[place]) / (SAME_JACOBIAN * size))
        moved = run.effect_values(step[own])
        gains = np.abs(sum(effect.gain(moved[effect.name]) for effect in run.effects))
        changes.append(np.max(gains) / SAME_JACOBIAN)
    return bool(max(changes) < slack)
