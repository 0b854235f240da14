"""The mode of a posterior, by quasi-Newton steps that start from a Gauss-Newton Hessian."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fempde.arrays import Array
from fempde.bayes.gaussian import Quadratic

type Misfit = Callable[[Array], tuple[float, Array]]


def descend(
    misfit: Misfit,
    start: Quadratic,
    mean: Array,
    variance: Array,
    covariance: Callable[[Array], Array],
    *,
    most_steps: int = 12,
    enough: float = 1e-3,
    reach: Array | float = np.inf,
) -> Quadratic:
    """`start`, moved towards the minimum of the misfit plus the prior. Its Hessian is kept.

    This is L-BFGS with `covariance` as its first inverse Hessian, which SciPy's cannot take.
    It stops when the squared distance left, in posterior sd, is under `enough`.
    No step moves a coordinate by more than `reach`.
    """

    def with_prior(x: Array, value: float, by_misfit: Array) -> tuple[float, Array]:
        pull = (x - mean) / variance
        return value + float(pull @ (x - mean)) / 2, by_misfit + pull

    here, history = start, list[tuple[Array, Array]]()
    height, gradient = with_prior(here.point, here.value, here.gradient)
    for _ in range(most_steps):
        step = -_inverse_hessian(gradient, history, covariance)
        if -gradient @ step < enough:
            break
        step /= max(1, np.max(np.abs(step) / reach))
        for _ in range(8):
            point = here.point + step
            value, by_misfit = misfit(point)
            lower, ahead = with_prior(point, value, by_misfit)
            expected = gradient @ step
            if lower <= height + 0.05 * expected:
                break
            step *= np.clip(expected / (2 * (expected + height - lower)), 0.1, 0.5)
        else:
            break
        if step @ (ahead - gradient) > 0:
            history.append((step, ahead - gradient))
        here, height, gradient = (
            replace(here, point=point, value=value, gradient=by_misfit),
            lower,
            ahead,
        )
    return here


def _inverse_hessian(
    vector: Array, history: list[tuple[Array, Array]], first: Callable[[Array], Array]
) -> Array:
    if not history:
        return first(vector)
    step, change = history[-1]
    along = step @ vector / (step @ change)
    inner = _inverse_hessian(vector - along * change, history[:-1], first)
    return inner + (along - change @ inner / (step @ change)) * step
