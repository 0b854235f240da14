"""Eigenfunctions of the Laplacian, periodic or with no flux, scaled to a mean square of one.

They are functions of position that belong to the domain, not to the mesh of a solver, so the
parameters of a fit keep their meaning when its mesh changes. The first is the constant.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

import numpy as np

from fempde.arrays import Array, Indices
from fempde.domain.domain import Domain
from fempde.domain.mesh import Mesh
from fempde.pde.eigenpairs import DOFS_PER_MODE, FINE, lowest_pairs
from fempde.pde.space import Space
from fempde.pde.sparse import Pattern

FLAT = 1e-8  # of the largest eigenvalue; a mode below it is constant on each piece of the mesh
TIE = 1e-9  # eigenvalues of a box that differ by less than this share are one cluster
COARSEST = 6  # cells across the first mesh that is tried


class Modes(Protocol):
    @property
    def eigenvalues(self) -> Array: ...

    def __call__(self, points: Array) -> Array:
        """The values, by (mode, point)."""

    def carry(self, coefficients: Array, old: Modes) -> Array:
        """The coefficients of the field that has these coefficients in fewer modes."""


@lru_cache(maxsize=16)
def laplace_modes(domain: Domain, count: int) -> Modes:
    """At least `count` modes. The cut falls between clusters, inside which a basis is arbitrary."""
    if count == 1:
        return BoxModes.of(domain.bounds, (False,) * len(domain.bounds), 1)
    if domain.is_box:
        return BoxModes.of(domain.bounds, domain.periodic, count)
    return MeshModes.of(domain, count)


@dataclass(frozen=True, eq=False)
class BoxModes:
    """Products of cosines, and of sines too along a periodic axis."""

    eigenvalues: Array
    corner: Array
    wavenumbers: tuple[Array, ...]  # along each axis
    phases: tuple[Array, ...]
    factors: Indices  # (axis, mode)

    @staticmethod
    def of(bounds: Array, periodic: tuple[bool, ...], count: int) -> BoxModes:
        j = np.arange(count + 2)
        lengths = np.maximum(np.ptp(bounds, axis=1), 1e-9 * np.ptp(bounds, axis=1).max())
        wavenumbers, phases, sums = [], [], np.zeros(1)
        factors = np.zeros((0, 1), dtype=int)
        for length, wraps in zip(lengths, periodic):
            wavenumbers.append(np.pi / length * (j + j % 2 if wraps else j))
            phases.append(np.pi / 2 * (j % 2) * wraps)
            every = np.add.outer(sums, wavenumbers[-1] ** 2).ravel()
            lowest = np.flatnonzero(every <= np.partition(every, count - 1)[count - 1] * (1 + TIE))
            # Rounded, so that the order within a cluster is the same in any units.
            keys = np.round(every[lowest] * (lengths.max() / np.pi) ** 2, 6)
            lowest = lowest[np.argsort(keys, kind="stable")]
            sums = every[lowest]
            factors = np.vstack([factors[:, lowest // len(j)], lowest % len(j)])
        size = 1 if count == 1 else len(sums)
        return BoxModes(
            sums[:size], bounds[:, 0], tuple(wavenumbers), tuple(phases), factors[:, :size]
        )

    def __call__(self, points: Array) -> Array:
        def along(axis: int) -> Array:
            used = self.factors[axis].max() + 1
            k, phase = self.wavenumbers[axis][:used, None], self.phases[axis][:used, None]
            waves = np.cos(k * (points[:, axis] - self.corner[axis]) - phase)
            return np.where(k > 0, np.sqrt(2), 1) * waves

        values = along(0)[self.factors[0]]
        for axis in range(1, len(self.corner)):
            waves = along(axis)
            for row, factor in zip(values, self.factors[axis]):  # no second table of this size
                row *= waves[factor]
        return values

    def carry(self, coefficients: Array, old: Modes) -> Array:
        return np.r_[coefficients, np.zeros(len(self.eigenvalues))][: len(self.eigenvalues)]


@dataclass(frozen=True, eq=False)
class MeshModes:
    """Finite element eigenfunctions, which every rank computes alike."""

    eigenvalues: Array
    space: Space
    vectors: Array  # (mode, dof)

    @staticmethod
    def of(domain: Domain, count: int) -> MeshModes:
        wanted = count + 4 + count // 16  # with some to spare, among which to find a gap
        space = _space_for(domain, wanted)
        eigenvalues, vectors = lowest_pairs(space, wanted)
        cut = count + int(np.argmax(np.diff(eigenvalues[count - 1 :])))
        eigenvalues, vectors = np.maximum(eigenvalues[:cut], 0), vectors[:cut]
        # A mesh in several pieces has several flat modes: turn them so that the first is constant.
        flat = eigenvalues < FLAT * eigenvalues[-1]
        means = vectors[flat] @ space.pattern.multiply(space.mass, np.ones(space.size))
        turn, _ = np.linalg.qr(np.column_stack([means, np.eye(len(means))]))
        vectors[flat] = turn.T @ vectors[flat]
        vectors *= np.sqrt(space.mass.sum())
        vectors[0], eigenvalues[flat] = 1, 0
        return MeshModes(eigenvalues, space, vectors)

    def __call__(self, points: Array) -> Array:
        at_points = self.space.evaluation(*self.space.mesh.locate(points, strict=False))
        return Pattern.of(at_points).multiply(at_points.data, self.vectors)

    def carry(self, coefficients: Array, old: Modes) -> Array:
        space = self.space
        load = space.pattern.multiply(space.mass, coefficients @ old(space.nodes))
        return self.vectors @ load / space.mass.sum()


@lru_cache(maxsize=1)
def _linear_space(mesh: Mesh) -> Space:
    return Space(mesh, 1)


def _space_for(domain: Domain, count: int) -> Space:
    needed, dimension = DOFS_PER_MODE * count, domain.dimension
    cells = COARSEST
    mesh = domain.mesh(cells)
    if mesh.vertex_count >= FINE * count:
        return _linear_space(mesh)
    while True:
        for degree in (2, 3):
            if len(mesh.cells) * degree**dimension < needed:
                continue
            space = Space(mesh, degree)
            if space.size >= needed:
                return space
        cells = round(1.4 * cells)
        mesh = mesh.refined() if domain.meshed else domain.mesh(cells)
