"""Paths by steps: M (U' - U) + dt A (s U' + (1 - s) U) = dt M f(U) + sigma sqrt(dt) L z."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, eigsh
from sksparse import cholmod

from fempde.arrays import Array, Indices
from fempde.errors import InputError
from fempde.pde.sparse import Pattern
from fempde.spde.discretisation import Discretisation
from fempde.spde.loops import Rows, fill_normal, rows_of, take_steps

NEGLIGIBLE_FILL = 1e-9  # relative to the diagonal
LARGEST_COMPILED_3D = 20_000  # unknowns; beyond it the factor is dense enough for BLAS to win


class Stepper:
    """Advances the dofs. `rows` are the measurements to take of them."""

    def __init__(
        self,
        system: Discretisation,
        dt: float,
        implicitness: float,
        rows: sp.csr_array | None = None,
    ) -> None:
        self.system, self.dt, self.implicitness = system, dt, implicitness
        self.size = system.space.size
        if implicitness < 0.5:
            self._require_stable()
        self.implicit = system.mass + implicitness * dt * system.stiffness
        self.explicit = self.implicit - dt * system.stiffness
        self.noise = system.equation.sigma * np.sqrt(dt) * system.noise
        self._rows = None if rows is None else (Pattern.of(rows), rows.data)
        dimension = system.space.mesh.dimension
        self._compiled = dimension < 3 or self.size <= LARGEST_COMPILED_3D
        if self._compiled:
            # In 1D the default order makes a chain, in which each row waits for the one before.
            factor = _factorise(self.implicit, "metis" if dimension == 1 else "default")
            self._arrays = rows_of(self.explicit), rows_of(self.noise), *factor
        else:
            self._solve = system.factorise(implicitness * dt)

    def start(self, generator: np.random.Generator) -> Array:
        """A stationary start has the covariance sigma^2 A^-1 / 2, and no constant mode."""
        system = self.system
        if not system.equation.starts_stationary:
            return system.initial
        state, factor = np.empty(self.size), self._stationary_factor
        state[factor.perm] = factor.solve(generator.standard_normal(self.size), system="Lt")
        if not system.fixed.any():
            state -= np.average(state, weights=system.mass.sum(axis=0))
        return state * system.free * system.equation.sigma / np.sqrt(2)

    def advance(self, generator: np.random.Generator, path: Array) -> None:
        """Fills the rows of `path` that follow the first."""
        normals = np.empty((len(path) - 1, self.noise.shape[1]))
        fill_normal(generator, normals)
        equation = self.system.equation
        if equation.affine == (0, 0):
            self.step(path[:-1], normals, None, path[1:])
            return
        with np.errstate(all="ignore"):
            for n in range(len(normals)):
                rates = equation.f(path[n : n + 1])
                self.step(path[n : n + 1], normals[n : n + 1], rates, path[n + 1 : n + 2])

    def step(self, before: Array, normals: Array, rates: Array | None, after: Array) -> None:
        """One step from each row of `before`, in turn, where the reaction has these rates."""
        loads: Array = np.empty((len(before), 0))
        if rates is not None:
            loads = self.system.space.pattern.multiply(self._forcing, rates)
        if self._compiled:
            take_steps(*self._arrays, before, normals, loads, after)
            return
        for k, normal in enumerate(normals):
            load = self.explicit @ before[k] + self.noise @ normal
            after[k] = self._solve((load if rates is None else load + loads[k])[None])[0]

    def read(self, states: Array) -> Array:
        if self._rows is None:
            return np.empty((len(states), 0))
        return self._rows[0].multiply(self._rows[1], states)

    def fields(self, states: Array) -> Array:
        return states

    @cached_property
    def _forcing(self) -> Array:
        return self.dt * self.system.mass.data * self.system.free[self.system.space.pattern.rows]

    @cached_property
    def _stationary_factor(self) -> cholmod.CholeskyFactor:
        mass, stiffness = self.system.mass, self.system.stiffness
        # A shift far below the least positive eigenvalue makes A definite.
        shift = 1e-14 * self.system.free.all() * (stiffness.diagonal() / mass.diagonal()).max()
        held = sp.diags_array(self.system.fixed * stiffness.diagonal().max())
        factor = cholmod.cho_factor((stiffness + shift * mass + held).tocsc(), lower=True)
        factor.change_factor("LL")
        return factor

    def _require_stable(self) -> None:
        system, solve = self.system, self.system.factorise(0)
        inverse = LinearOperator(system.mass.shape, lambda load: solve(load[None])[0], dtype=float)
        start = np.cos(np.arange(self.size) ** 2.0) * system.free
        fastest = eigsh(system.stiffness, 1, system.mass, Minv=inverse, v0=start, tol=1e-3)[0][0]
        longest = 0.99 * 2 / (fastest * (1 - 2 * self.implicitness))
        if self.dt > longest:
            raise InputError(
                f"implicitness = {self.implicitness:g} is unstable with dt = {self.dt:.3g} on this "
                f"mesh. Give dt below {longest:.3g}, or an implicitness of at least 0.5."
            )


def _factorise(matrix: sp.csr_array, order: str) -> tuple[Rows, Array, Indices, Array]:
    """The arrays that `take_steps` solves with. A short step leaves most of the fill negligible."""
    factor = cholmod.cho_factor(matrix.tocsc(), lower=True, order=order)
    lower = sp.csc_array(factor.get_factor("LL"))
    diagonal = lower.diagonal()
    upper = sp.csr_array(sp.tril(lower, -1).T)
    upper.data[np.abs(upper.data) < NEGLIGIBLE_FILL * diagonal[upper.indices]] = 0
    places = np.argsort(factor.perm).astype(np.uint32)
    return (
        rows_of(sp.diags_array(1 / diagonal) @ upper),
        diagonal**-2,
        places,
        np.empty(len(places)),
    )
