"""The posterior that `fit` samples, as a log density for a sampler of one's own."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from fempde.arrays import Array
from fempde.bayes.hamiltonian import SplitHamiltonian
from fempde.errors import InputError
from fempde.inference.conclusion import label
from fempde.inference.draws import Drawer
from fempde.inference.fitting import find
from fempde.model.prior import Prior
from fempde.model.problem import Problem
from fempde.runtime.job import Job, one_blas_thread
from fempde.runtime.ranks import Comm
from fempde.workflows.runs import Readings, Runs, experiments_of


class Posterior:
    """Finds the mode, the mesh and the instrument as `fit` does, and stops before sampling.

    Its coordinates z are whitened by the Laplace approximation, so the density is near a standard
    normal one and a sampler needs no mass matrix. The first coordinate picks the scales of the
    priors from a discrete set. The density has small steps in it, which a Metropolis test allows
    for.

    Args:
        problem: The equation, or a list of (problem, readings), as for `fit`.
        observations: The readings of one run.
        prior: What is known beforehand.
        comm: The ranks that share the search. Each gets the whole posterior.

    Attributes:
        start: A point near the posterior's mean.
    """

    def __init__(
        self,
        problem: Problem | Runs,
        observations: Readings | None = None,
        *,
        prior: Prior | Sequence[Prior] | None = None,
        comm: Comm | None = None,
    ) -> None:
        with Job(comm) as job:
            self._estimate = find(experiments_of(problem, observations, prior), job, {}, 0).estimate
            self._drawer = Drawer(self._estimate, None, many=True)
            self._kernel = SplitHamiltonian(
                self._drawer.likelihood.misfit, self._drawer.mixture(0)[0]
            )
        self._further = np.sqrt(sum(self._drawer.widening.values(), 0 * self._estimate.sd))
        self._own = slice(1, 1 + len(self._estimate.x))
        self._edges = np.cumsum(self._kernel.mixture.weights)[:-1]
        self.start: Array = np.zeros(self._own.stop + np.count_nonzero(self._further))

    def log_density_and_gradient(self, z: ArrayLike) -> tuple[float, Array]:
        """At the coordinates z, up to a constant. The value is -inf where the solver fails."""
        z, node = self._checked(z)
        state, gradient = self._kernel.state(node, z[self._own]), -z
        gradient[self._own] += state.force
        return -state.remainder - float(z @ z) / 2, gradient

    def hessian(self, z: ArrayLike) -> Array:
        """The Gauss-Newton Hessian of minus the log density at z."""
        (z, node), mixture = self._checked(z), self._kernel.mixture
        y = mixture.position(node, z[self._own])
        root = mixture.position(node, np.eye(len(y))) - mixture.means[node]
        hessian = np.eye(len(z))
        with one_blas_thread():
            change = self._drawer.likelihood.hessian(y) - mixture.quadratic.hessian
        hessian[self._own, self._own] += root @ change @ root.T
        return hessian

    def unpack(self, z: ArrayLike) -> dict[str, Any]:
        """The unknowns at z, by name: D and theta, the other numbers, and the first run's
        `absorption` as a dolfinx Function if it is inferred.
        """
        (z, node), estimate = self._checked(z), self._estimate
        x = self._drawer.position(self._kernel.mixture.position(node, z[self._own]))
        widened = np.flatnonzero(self._further)
        x[estimate.model.watched[widened]] += self._further[widened] * z[self._own.stop :]
        run = estimate.runs[0]
        found: dict[str, Any] = {k: law for k, law in run.laws.items() if isinstance(law, float)}
        for k, target in enumerate(estimate.model.targets):
            found[label(estimate, k)] = float(target.number(x[target.index]))
        if "D" in found:
            found.setdefault("theta", 2 * found["D"])
        if run.plan.modes:
            own = x[estimate.model.indices[0][run.places["absorption"]]]
            F = own @ run.with_freed(run.table(run.plan.modes))
            found.setdefault("absorption", run.space.function(run.reported_link(F), "absorption"))
        return found

    def _checked(self, z: ArrayLike) -> tuple[Array, int]:
        z = np.asarray(z, dtype=float)
        if z.shape != self.start.shape:
            raise InputError(f"z must have the shape of `start`, {self.start.shape}, not {z.shape}")
        return z, int(np.searchsorted(self._edges, ndtr(z[0])))
