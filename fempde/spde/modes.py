"""Paths of a linear equation without error in time: each eigenmode is an autoregression.

A small mesh keeps all its modes. A large one keeps those of the rational Krylov space of the
kernels, which give the measurements the same law, at a cost that no longer grows with the mesh.
"""

import numpy as np
import scipy.sparse as sp
from scipy import linalg, special

from fempde.arrays import Array
from fempde.spde.discretisation import Discretisation
from fempde.spde.loops import autoregress
from fempde.spde.probes import Probes

MOST_MODES = 4000
MOST_ENTRIES = 1.5e8  # of the basis of a Krylov space


class Modes:
    """c' = exp(-r dt) c + sigma sqrt((1 - exp(-2 r dt)) / (2 r)) z, plus the constant source.

    `basis` holds M-orthonormal rows that span the modes; None stands for the whole space.
    """

    def __init__(
        self, system: Discretisation, dt: float, rows: sp.csr_array | None, basis: Array | None
    ) -> None:
        assert system.equation.affine is not None
        source, growth = system.equation.affine
        if basis is None:
            free = np.flatnonzero(system.free)
            pencil = (each[free][:, free].toarray() for each in (system.stiffness, system.mass))
            rates, vectors = linalg.eigh(*pencil)
            self._vectors = np.zeros((len(free), system.space.size))
            self._vectors[:, free] = vectors.T
        else:
            rates, vectors = linalg.eigh(basis @ (system.stiffness @ basis.T))
            self._vectors = vectors.T @ basis
        self.size, sigma = len(rates), system.equation.sigma
        self._start = self._vectors @ (system.mass @ system.initial)
        self._start_sd = np.zeros(self.size)
        if system.equation.starts_stationary:
            decaying = (
                rates > 1e-14 * self.size * rates[-1] if not system.fixed.any() else rates > 0
            )
            self._start_sd[decaying] = sigma / np.sqrt(2 * rates[decaying])
        self.rates = rates - growth
        loads = self._vectors @ system.mass.sum(axis=1)
        self._kept = np.exp(-self.rates * dt)
        self._drift = source * loads * dt * special.exprel(-self.rates * dt)
        self._sd = sigma * np.sqrt(dt * special.exprel(-2 * self.rates * dt))
        self.readout = np.empty((self.size, 0)) if rows is None else (rows @ self._vectors.T).T

    def start(self, generator: np.random.Generator) -> Array:
        return self._start + self._start_sd * generator.standard_normal(self.size)

    def advance(self, generator: np.random.Generator, path: Array) -> None:
        autoregress(generator, self._kept, self._drift, self._sd, path)

    def read(self, states: Array) -> Array:
        return states @ self.readout

    def fields(self, states: Array) -> Array:
        return states @ self._vectors


class KrylovSpace:
    """The span of the measured functions, and of (M + t A)^-1 M applied to them again and again.

    The times t run from below the kernel's fastest up to the horizon.
    """

    def __init__(self, system: Discretisation, probes: Probes, rows: sp.csr_array) -> None:
        self._system = system
        equation, law = system.equation, probes.kernel.law
        crossing = probes.delta**2 / np.mean(equation.diffusivity_at(probes.centres))
        shortest = crossing / (3 * law.kappa)
        count = max(int(np.log(equation.horizon / shortest) / np.log(8)) + 1, 3)
        # A Laplacian's slow modes carry little, so it takes fewer solves to follow them.
        slow = 1 if probes.kernel.is_laplacian else 3
        times = shortest * 8.0 ** np.arange(count)
        self._solves = [(time, 4 if time < crossing else slow) for time in times]
        # Under a constant diffusivity the rows of Lap K are one product with A away.
        constant = np.ptp(equation.diffusivity_at(system.space.nodes)) == 0
        means = [system.initial, np.full(system.space.size, equation.f(np.zeros(1))[0])]
        extra = [sp.csr_array((system.mass @ mean * system.free)[None]) for mean in means]
        loads = [rows[: len(probes)] if constant else rows, *(row for row in extra if row.nnz)]
        self._loads = sp.vstack(loads, format="csr")
        self._constant = constant
        self.size = self._loads.shape[0] * (1 + constant + sum(n for _, n in self._solves))

    @property
    def affordable(self) -> bool:
        return self.size <= MOST_MODES and self.size * self._system.space.size <= MOST_ENTRIES

    def basis(self) -> Array:
        system = self._system
        basis, filled = np.empty((self.size, system.space.size)), 0

        def extend(block: Array) -> Array:
            nonlocal filled
            block = _orthonormal(block, basis[:filled], system.mass)
            basis[filled : filled + len(block)] = block
            filled += len(block)
            return block

        solve = system.factorise(0)
        block = extend(solve(self._loads.toarray()))
        if self._constant:
            block = extend(solve(block @ system.stiffness))
        for time, repeats in self._solves:
            solve = system.factorise(time)
            for _ in range(repeats):
                block = extend(solve(block @ system.mass)) if len(block) else block
        return basis[:filled]


def _orthonormal(block: Array, earlier: Array, mass: sp.csr_array) -> Array:
    """What the rows of `block` add to `earlier`. One pass would leave rounding errors."""
    for _ in range(2):
        weighted = block @ mass
        norms = np.sqrt(np.einsum("ij,ij->i", block, weighted))[:, None]
        block = (block - (weighted @ earlier.T) @ earlier) / norms
        levels, vectors = np.linalg.eigh(block @ mass @ block.T)
        block = (vectors[:, levels > 1e-14] / np.sqrt(levels[levels > 1e-14])).T @ block
    return block
