"""The filter form of the information: what a measurement's own past says about its drift."""

from dataclasses import dataclass

import numpy as np

from fempde.arrays import Array
from fempde.spde.checks import require_count, require_positive
from fempde.spde.kernel import Kernel


@dataclass(frozen=True, eq=False)
class WienerHopfFilter:
    """Given its past, Y has the drift Int_0^inf g(s) dY(t - s), at sigma = delta = 1.

    g is `values[i]` from `lags[i]` to the next lag, and the last value from there on.
    `derivative` is dg/dtheta, and `information` is I = theta Var(Int dg/dtheta dY).
    """

    lags: Array
    values: Array
    derivative: Array
    information: float

    def __call__(self, lags: Array) -> Array:
        return self.values[np.searchsorted(self.lags, lags, side="right") - 1]


def wiener_hopf_filter(kernel: Kernel, theta: float = 1.0, cells: int = 700) -> WienerHopfFilter:
    """Solves g(s) - Int_0^inf c(|s - s'|) g(s') ds' = -c(s), c(s) = E[r exp(-r s)] / 2.

    Here r = theta lam. The method is Galerkin's, with g constant on graded cells of lags.

    Args:
        kernel: gives the law of lam.
        theta: the diffusivity.
        cells: of lags.
    """
    require_positive(theta=theta)
    require_count(10, 4000, cells=cells)
    law = kernel.law
    lags = np.r_[0, np.geomspace(1e-3 / law.kappa, 1e7 / law.moment(1), cells - 1)] / theta
    # An imaginary step in theta gives the derivatives without cancellation.
    nudge = 1e-20
    matrix, target = _galerkin(theta * (1 + 1j * nudge) * law.rates, law.weights, lags)
    sd = np.sqrt(np.diag(matrix.real))
    matrix, target = matrix / np.outer(sd, sd), target / sd
    values = np.linalg.solve(matrix.real, target.real)
    residual = (target.imag - matrix.imag @ values) / (nudge * theta)
    derivative = np.linalg.solve(matrix.real, residual)
    information = float(theta * derivative @ residual)
    return WienerHopfFilter(lags, values / sd, derivative / sd, information)


def _galerkin(rates: np.ndarray, weights: Array, lags: Array) -> tuple[np.ndarray, np.ndarray]:
    """The covariances of Y's increments over the cells, with each other and with the drift.

    The last cell is endless, so its increment is the level of Y at the last lag.
    """
    losses = np.vstack([-np.expm1(-np.outer(np.diff(lags), rates)), np.ones(len(rates))])
    variances = weights / (2 * rates)
    matrix = np.diag(2 * losses @ variances)
    matrix[-1, -1] /= 2
    carried = np.zeros_like(losses)  # row i: what links cell i to the cell that is now reached
    for cell, loss in enumerate(losses):
        matrix[cell, :cell] = matrix[:cell, cell] = -carried[:cell] @ loss
        carried[:cell] *= 1 - loss
        carried[cell] = variances * loss
    return matrix, -(losses * np.exp(-np.outer(lags, rates))) @ weights / 2
