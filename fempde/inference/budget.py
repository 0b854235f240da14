"""What each source of error adds to the sd of a target, as a metrologist would list it."""

import numpy as np
from scipy.linalg import solve_triangular

from fempde.bayes.gaussian import Gaussian
from fempde.inference.estimate import MapEstimate
from fempde.inference.identifiability import prior_share, sd_with_f_known
from fempde.results.findings import ErrorBudget

# The sources in the order in which they are let go, by how their blocks' names start.
SOURCES = {
    "other unknowns": ("number ", "immobile"),
    "f": ("absorption",),
    "inputs": ("initial", "boundary ", "size of ", "ambient"),
    "offsets and drifts": ("offsets", "drifts"),
    "shared errors": ("shared errors", "frame gains"),
    "gains": ("gains", "larger gains", "lighting"),
    "lags": ("lags", "larger lags"),
    "positions": ("positions", "larger positions", "outline"),
    "the equation": ("",),
}


def error_budget(estimate: MapEstimate) -> ErrorBudget | None:
    """For theta, with and without f."""
    for k, target in enumerate(estimate.model.targets):
        if target.name == "D":
            unit = 2 * target.number.derivative(estimate.x[target.index])
            sd = float(np.sqrt(estimate.scales[1].variance[k]))
            known = sd * sd_with_f_known(estimate, k) / estimate.sd[k]
            return ErrorBudget(unit * known, unit * sd, prior_share(estimate, k))
    return None


def shares_of_variance(estimate: MapEstimate, k: int) -> dict[str, float]:
    """Of target k in the linearised model. With every other unknown held, what is left is the
    noise's. The sources are then let go in turn, each scale at its posterior root mean square.
    """
    prior, index, hyper = estimate.model.prior, estimate.model.watched[k], estimate.hyper.copy()
    names, found = estimate.scales
    for name, scales in zip(names, found.scales.T):
        hyper[prior.hyper_places[name]] = np.log(found.weights @ scales**2) / 2
    source = np.empty(len(prior.mean), int)
    for name, place in prior.places.items():
        source[place] = 1 + [name.startswith(starts) for starts in SOURCES.values()].index(True)
    source[index] = 0
    order = np.argsort(source, kind="stable")
    at = estimate.quadratic.reordered(order), prior.mean[order], prior.variance(hyper)[order]
    first_row = solve_triangular(Gaussian.posterior(*at).cholesky, 1.0 * (order == index), trans=1)
    variances = np.bincount(source[order], first_row**2, len(SOURCES) + 1) / (first_row @ first_row)
    used = np.bincount(source, minlength=len(variances)) > 0
    return {n: float(v) for n, v, use in zip(["noise", *SOURCES], variances, used) if use}
