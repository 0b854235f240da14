"""What makes the Laplace approximation usable: its mean, and a check of its shape."""

from dataclasses import replace

import numpy as np

from fempde.arrays import Array
from fempde.bayes.descent import Misfit, descend
from fempde.bayes.gaussian import Gaussian, Likelihood, Marginal, Quadratic, remainder
from fempde.runtime.ranks import Groups

PAIRS = 12
UNFINISHED = 1.0  # a squared distance, in sd, that a descent may leave
GREATEST_EXCESS = 10.0  # of the misfit over its quadratic model, on average over the draws


def straightened(likelihood: Likelihood, mode: Quadratic, variance: Array) -> Misfit:
    """A misfit with the same marginal posterior for all but the linear coordinates.

    Those follow the quadratic model, so the others need not bend to make room for them.
    """
    marginal = Marginal.of(likelihood.linear, variance)
    if marginal is None:
        return likelihood.misfit

    def misfit(x: Array) -> tuple[float, Array]:
        (value, gradient), model = remainder(likelihood.misfit, mode, x, marginal), mode(x)
        return value + model[0], gradient + model[1]

    return misfit


def recentre(
    misfit: Misfit,
    mode: Quadratic,
    mean: Array,
    variance: Array,
    rng: np.random.Generator,
    groups: Groups,
) -> tuple[Quadratic, int]:
    """Move the Gaussian from the mode to the posterior's mean. Also counts the gradients used.

    It minimises the misfit averaged over pairs of opposite draws. To first order that adds the
    log-determinant that integrating out the other coordinates gives, which a joint mode lacks.
    """
    law = Gaussian.posterior(mode, mean, variance)
    half = rng.standard_normal((PAIRS, len(mean))) @ law.root.T
    offsets, used = np.vstack([half, -half]), 0

    def averaged(x: Array) -> tuple[float, Array]:
        nonlocal used
        used += len(offsets)
        values, gradients = zip(*groups.map(misfit, x + offsets))
        return float(np.mean(values)), np.mean(gradients, axis=0)

    # The correction is of first order. Far from a Gaussian, only draws nearer in can be believed.
    for _ in range(6):
        start = Quadratic(mode.point, *averaged(mode.point), mode.hessian)
        excess = start.value - float(np.mean([mode(mode.point + each)[0] for each in offsets]))
        if excess < GREATEST_EXCESS:
            found = descend(averaged, start, mean, variance, law.solve, most_steps=5, enough=0.02)
            left = law.about(found, mean, variance).mean - found.point
            if law.distance(left) < UNFINISHED:
                return replace(found, value=misfit(found.point)[0]), used + 1
            excess = 16 * GREATEST_EXCESS
        offsets = offsets * np.clip((GREATEST_EXCESS / 2 / excess) ** 0.25, 0.1, 0.7)
    return mode, used


def profile_heights(
    misfit: Misfit, mode: Quadratic, mean: Array, variance: Array, index: int
) -> list[float]:
    """sqrt(2 rise) of the profile of one coordinate at 2 sd either side: 2 for a parabola."""
    law = Gaussian.posterior(mode, mean, variance)
    column = law.columns(np.array([index]))[:, 0]
    along = column / np.sqrt(column[index])

    def height(at: Quadratic) -> float:
        return at.value + np.sum((at.point - mean) ** 2 / variance) / 2

    def with_it_held(gradient: Array) -> Array:
        return law.solve(gradient) - along * (along @ gradient)

    rises = []
    for point in (mode.point - 2 * along, mode.point + 2 * along):
        side = Quadratic(point, *misfit(point), mode.hessian)
        if np.isfinite(side.value):
            side = descend(misfit, side, mean, variance, with_it_held, most_steps=25, enough=0.05)
        rises.append(float(np.sqrt(2 * max(height(side) - height(mode), 0))))
    return rises
