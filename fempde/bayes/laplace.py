"""What makes the Laplace approximation usable: its mean, and a check of its shape."""

import numpy as np

from fempde.arrays import Array
from fempde.bayes.descent import descend
from fempde.bayes.gaussian import Gaussian, Likelihood, Quadratic
from fempde.parallel import Groups

PAIRS = 12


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

    start = Quadratic(mode.point, *averaged(mode.point), mode.gram)
    if not np.isfinite(start.value):
        return mode, used
    return descend(averaged, start, mean, variance, law.solve, most_steps=5, enough=0.02), used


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
