"""What makes the Laplace approximation usable: its mean, and a check of its shape."""

from dataclasses import replace

import numpy as np

from fempde.arrays import Array
from fempde.bayes.descent import descend
from fempde.bayes.gaussian import Gaussian, Likelihood, Quadratic
from fempde.runtime.ranks import Groups

PAIRS = 12
GREATEST_EXCESS = 10.0  # of the misfit over its quadratic model, on average over the draws


def recentre(
    likelihood: Likelihood,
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
        values, slopes = zip(*groups.map(likelihood.misfit, x + offsets))
        return float(np.mean(values)), np.mean(slopes, axis=0)

    # The correction is of first order. Far from a Gaussian, only draws nearer in can be believed.
    for _ in range(6):
        start = Quadratic(mode.point, *averaged(mode.point), mode.gram)
        excess = start.value - np.mean([mode(mode.point + offset)[0] for offset in offsets])
        if excess < GREATEST_EXCESS:
            found = descend(averaged, start, mean, variance, law.solve, most_steps=5, enough=0.02)
            return replace(found, value=likelihood.misfit(found.point)[0]), used + 1
        offsets = offsets * np.clip((GREATEST_EXCESS / 2 / excess) ** 0.25, 0.1, 0.7)
    return mode, used


def profile_heights(
    likelihood: Likelihood, mode: Quadratic, mean: Array, variance: Array
) -> list[float]:
    """sqrt(2 rise) of the profile of the first coordinate at 2 sd either side: 2 for a parabola."""
    law = Gaussian.posterior(mode, mean, variance)
    column = law.first_column
    along = column / np.sqrt(column[0])

    def height(at: Quadratic) -> float:
        return at.value + np.sum((at.point - mean) ** 2 / variance) / 2

    def with_first_held(gradient: Array) -> Array:
        return law.solve(gradient) - along * (along @ gradient)

    rises = []
    for point in (mode.point - 2 * along, mode.point + 2 * along):
        side = Quadratic(point, *likelihood.misfit(point), mode.gram)
        if np.isfinite(side.value):
            side = descend(likelihood.misfit, side, mean, variance, with_first_held, enough=0.05)
        rises.append(float(np.sqrt(2 * max(height(side) - height(mode), 0))))
    return rises
