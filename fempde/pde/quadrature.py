"""Quadrature over cells, facets and time, with positive weights."""

from dataclasses import dataclass
from functools import lru_cache

import basix
import numpy as np
from scipy.special import roots_legendre

from fempde.arrays import Array, Indices
from fempde.domain.mesh import Mesh

TIME_NODES = 24
SIMPLEX = {
    1: basix.CellType.interval,
    2: basix.CellType.triangle,
    3: basix.CellType.tetrahedron,
}


@dataclass(frozen=True, eq=False)
class Quadrature:
    """One reference rule, mapped into some cells of a mesh."""

    reference: Array  # (q, dimension)
    points: Array  # (cells * q, coordinates)
    weights: Array  # (cells, q)


@lru_cache(maxsize=64)
def reference_rule(dimension: int, degree: int) -> tuple[Array, Array]:
    """Points and weights on the reference simplex that are exact to `degree`."""
    if dimension == 0:
        return np.zeros((1, 0)), np.ones(1)
    if dimension == 1:  # basix takes a twentieth of a second for the highest degrees
        nodes, weights = roots_legendre(degree // 2 + 1)
        return (nodes[:, None] + 1) / 2, weights / 2
    # basix's default rules have negative weights, which would make M_f indefinite for a sharp f.
    tabulated = degree <= 15
    rule = basix.QuadratureType.xiao_gimbutas if tabulated else basix.QuadratureType.gauss_jacobi
    points, weights = basix.make_quadrature(SIMPLEX[dimension], degree, rule=rule)
    return points, weights


def over_cells(mesh: Mesh, cells: Indices, degree: int) -> Quadrature:
    reference, weights = reference_rule(mesh.dimension, degree)
    x, jacobian = mesh.map(reference, cells)
    return Quadrature(reference, x.reshape(-1, x.shape[-1]), weights * _volume(jacobian))


def over_facet(mesh: Mesh, cells: Indices, facet: int, degree: int) -> Quadrature:
    """The rule on the local facet of this number in each of the cells."""
    simplex = SIMPLEX[mesh.dimension]
    corners = basix.geometry(simplex)[basix.topology(simplex)[mesh.dimension - 1][facet]]
    edges = corners[1:] - corners[0]
    on_facet, weights = reference_rule(mesh.dimension - 1, degree)
    reference = corners[0] + on_facet @ edges
    x, jacobian = mesh.map(reference, cells)
    return Quadrature(reference, x.reshape(-1, x.shape[-1]), weights * _volume(jacobian @ edges.T))


def over_time(span: float, quick: float = np.inf, pieces: int = 1) -> tuple[Array, Array]:
    """Gauss nodes and weights on equal pieces of (0, span), in sqrt(t) on the first.

    When u changes on a time scale `quick` far below a piece, that stretch gets a rule of its own.
    """
    s, weights = np.polynomial.legendre.leggauss(TIME_NODES)
    s, ends = (s + 1) / 2, np.linspace(0, span, pieces + 1)
    if ends[1] > 100 * quick:
        ends = np.insert(ends, 1, 30 * quick)
    power = np.where(ends[:-1] < span / pieces, 2, 1)[:, None]
    lengths = np.diff(ends)[:, None]
    slopes = power * s ** (power - 1)
    return (ends[:-1, None] + lengths * s**power).ravel(), (lengths * slopes * weights / 2).ravel()


def _volume(jacobian: Array) -> Array:
    """sqrt(det(J^T J)), which serves curves and surfaces too."""
    return np.sqrt(np.linalg.det(jacobian.mT @ jacobian))
