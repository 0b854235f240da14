"""The MAP estimate for one plan, found in turn with the hyperparameters and the noise."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from fempde.arrays import Array
from fempde.bayes.descent import Misfit, descend
from fempde.bayes.evidence import learn
from fempde.bayes.gaussian import Quadratic
from fempde.inference.estimate import Jacobian, MapEstimate
from fempde.inference.residuals import noise_sd, reshaped_noise
from fempde.model.likelihood import Pause
from fempde.model.model import Model
from fempde.model.noise import Noise
from fempde.pde.solvers import SolverFailure

MOST_JACOBIANS = 25
STEPS_PER_JACOBIAN = 4
CHORD_STEPS = 10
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
    outgrown: Callable[[MapEstimate], bool] | None = None,
) -> MapEstimate:
    """Alternate between the mode and what is learned, with as few Jacobians as will do.

    A model that is too small settles slowly, as f and the sensors chase its error. So one that is
    `outgrown` is given up after its first Jacobian.
    """
    damp, damp_times = Damper(len(hyper)), [Damper(1) for _ in noises]
    like, visited, relax = None, [], Relaxation()
    long = any(run.plan.pieces for run in model.runs)
    still = 0.4 if long else 0.15  # in sd. A long record's ends are estimated anew at each point
    for left in reversed(range(MOST_JACOBIANS)):
        anchor = MapEstimate.at(
            model, x, hyper, noises, jacobians=jacobians, like=like, pause=pause
        )
        now, anchor, jacobians = anchor, anchor.linear if jacobians else anchor, None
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
        serves = same and _near(now, 1)
        done = (serves and alike) or (len(visited) >= 6 and wander < still)
        if serves and (done or not left):
            return replace(now, settled=bool(done or wander < 0.5))
        if len(visited) == 1 and outgrown and outgrown(now):
            return replace(now, settled=False)
        if long and not done:
            step = x - anchor.x
            x = anchor.x + relax(step / np.sqrt(now.law.variance)) * step
        del anchor, before, now  # an image's Jacobian is too large to hold twice
        if done:
            break
    last = MapEstimate.at(model, x, hyper, noises, like=like, pause=pause)
    return replace(descended(last, pause) if long else last, settled=bool(done or wander < 0.5))


class Relaxation:
    """The share of each step to take, by Aitken's rule.

    A long record's likelihood lacks the curvature that its ends would add if they moved too. In a
    wrong model that is enough for whole steps to overshoot for ever.
    """

    def __init__(self) -> None:
        self._last, self._share = np.zeros(1), 1.0

    def __call__(self, step: Array) -> float:
        last, change, self._last = self._last, step - self._last, step
        share = self._share * -np.sum(last * change) / (change @ change + 1e-300)
        self._share = float(np.clip(share, 0.25, 1)) if share > 0 else 1.0
        return self._share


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
    found = estimate.moved(moved)
    if found.law.distance(found.law.mean - found.x) > SMALL_STEP:
        further = along_valley(found, found.law.mean, misfit=misfit)
        found = min(found, estimate.moved(further), key=lambda each: height(each, each.quadratic))
    return found


def along_valley(
    estimate: MapEstimate, x: Array, held: int | None = None, misfit: Misfit | None = None
) -> Quadratic:
    """From x down to the floor of a thin, curved valley, perhaps with one coordinate held.

    Steps along the true gradient only creep there. Steps with the Jacobians' own score undo what
    curvature has added to the residual, and leave the place along the valley alone.
    """
    law, mean, longest = estimate.law, estimate.model.prior.mean, reach(estimate.model, estimate.x)
    x = estimate.x + (x - estimate.x) / max(1, np.max(np.abs(x - estimate.x) / longest))
    column, last = None if held is None else law.columns(np.array([held]))[:, 0], np.inf
    with suppress(SolverFailure):
        for _ in range(CHORD_STEPS):
            pull = estimate.score(estimate.residuals_at(x)) + (x - mean) / estimate.variance
            step = law.solve(pull)
            step = step if column is None else step - column * step[held] / column[held]
            if not SMALL_STEP / 10 < (length := law.distance(step)) < 4 * last:
                break
            x, last = x - step / max(1, np.max(np.abs(step) / longest)), length
    return Quadratic(x, *(misfit or estimate.likelihood.misfit)(x), estimate.quadratic.hessian)


def height(estimate: MapEstimate, at: Quadratic) -> float:
    """Minus the log posterior at the point of a quadratic model."""
    offset = at.point - estimate.model.prior.mean
    return at.value + float(offset @ (offset / estimate.variance)) / 2


def valley_heights(estimate: MapEstimate, k: int) -> Array:
    """sqrt(2 rise) of the valley's floor at 2 sd either side of a target: 2 for a parabola."""
    index, along = estimate.model.watched[k], estimate.columns[:, k] / estimate.sd[k]
    sides = [along_valley(estimate, estimate.x + side * along, index) for side in (-2, 2)]
    rises = [height(estimate, side) - height(estimate, estimate.quadratic) for side in sides]
    return np.sqrt(2 * np.maximum(rises, 0))


def reach(model: Model, x: Array) -> Array:
    """How far one step may take each coordinate."""
    longest = np.full(len(x), np.inf)
    for target in model.targets:
        longest[target.index] = LONGEST_STEP / max(target.number.elasticity(x[target.index]), 1.5)
    return longest


def _near(estimate: MapEstimate, slack: float) -> bool:
    """Whether the Jacobians still serve: as well as at a typical draw, or to a few %."""
    model, first = estimate.model, estimate.tangent_point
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
