"""A reaction as local measurements see it: a loss -c X_k, and a nonlinear remainder.

The remainder's variance over that of the linear drift is called the nonlinearity. Series are by
(time, location), and `forces` is <f(X), K_k>.
"""

import numpy as np

from fempde.arrays import Array

# The estimators' relative bias over the nonlinearity. On bistable and sinusoidal reactions, stated
# or not, it lay between -0.55 and 0.65.
BIAS_SHARE = 0.5
PREDICTABLE = 0.5  # the share of a remainder that shows in the increment after next, on those paths
POWERS = 5  # of a bounded function of u, which stand for a reaction that is not stated
BATCH = 8  # frames; sums over so many are as good as independent


def equivalent_loss(values: Array, forces: Array) -> float:
    """The c for which -c X_k best predicts `forces`."""
    centred = values - values.mean(axis=0)
    return float(-np.vdot(centred, forces) / (np.vdot(centred, centred) or 1)) + 0.0


def nonlinearity(values: Array, laplacians: Array, forces: Array, dt: float) -> float:
    """Of a stated reaction."""
    if (series := _centred([laplacians, values, forces])) is None:
        return 0.0
    linear, rates = series[:2], np.diff(values[1:], axis=0) / dt
    # The instrument is the frame before, which noise and exposure do not tie to the increment.
    matrix = _products(linear[:, :-2], linear[:, 1:-1] + linear[:, 2:]) / 2
    coefficients = np.linalg.lstsq(matrix, np.tensordot(linear[:, :-2], rates))[0]
    remainder = forces.std() * _remainders(linear, series[2:])
    return float(remainder.var() / np.tensordot(coefficients, linear, 1).var())


def fitted_nonlinearity(values: Array, laplacians: Array, features: Array) -> float:
    """From what `features` predict of the increment after next, less what they would by chance."""
    if (series := _centred([laplacians, values, *features])) is None:
        return 0.0
    steps = (len(values) - 2) // BATCH * BATCH
    series, changes = series[:, :steps], np.diff(values[1 : steps + 2], axis=0)
    linear, remainders = series[:2], _remainders(series[:2], series[2:])
    unexplained = _remainders(linear, changes[None])[0]
    scores = (
        (remainders * unexplained).reshape(len(features), -1, BATCH, values.shape[1]).sum(axis=2)
    )
    total, inverse = scores.sum(axis=(1, 2)), np.linalg.pinv(_products(remainders, remainders))
    predicted = total @ inverse @ total - np.vdot(inverse, _products(scores, scores))
    return float(max(predicted, 0) / PREDICTABLE / np.sum((changes - unexplained) ** 2))


def _centred(series: list[Array]) -> Array | None:
    """Without each location's mean, and of unit size. None if they cannot bear a regression."""
    stacked = np.array(series)
    sizes = stacked.std(axis=(1, 2), keepdims=True)
    if stacked.shape[1] < 4 * BATCH or not 0 < sizes.min() <= sizes.max() < np.inf:
        return None
    return (stacked - stacked.mean(axis=1, keepdims=True)) / sizes


def _remainders(linear: Array, others: Array) -> Array:
    """What least squares on the `linear` series leaves of the `others`."""
    coefficients = np.linalg.lstsq(_products(linear, linear), _products(linear, others))[0]
    return others - np.tensordot(coefficients.T, linear, 1)


def _products(left: Array, right: Array) -> Array:
    return np.tensordot(left, right, ((1, 2), (1, 2)))
