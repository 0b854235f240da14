"""Functions, expressions and boundary conditions of dolfinx, as functions of position.

Every rank gets the whole of each, so that evaluating it never has to communicate.
"""

from collections.abc import Callable
from typing import Any

import basix
import basix.ufl
import dolfinx
import numpy as np
import ufl
from dolfinx import fem

from fempde.arrays import Array, Indices
from fempde.domain.gather import gather
from fempde.errors import InputError
from fempde.pde.jit import own_compiler

# An expression is held as a polynomial on each cell, of the highest degree that is affordable.
HIGHEST_DEGREE = {1: 16, 2: 10, 3: 6}
LOWEST_DEGREE, MOST_VALUES = 3, 2_000_000
NEWTON_STEPS = 20

type Sampler = Callable[[Array], Array]
"""Takes x of shape (3, n) to n values."""


def sampler(given: Any, name: str) -> Sampler:
    """For a Function, an Expression, or a UFL expression, on cells of any kind."""
    expression = given.ufl_expression if isinstance(given, fem.Expression) else given
    if expression.ufl_shape or ufl.algorithms.extract_arguments(expression):
        raise InputError(f"{name} must be a scalar, with no test or trial function in it")
    domains = ufl.domain.extract_domains(expression)
    if len(domains) != 1 or domains[0].ufl_cargo() is None:
        raise InputError(f"{name} must be an expression on one dolfinx mesh")
    mesh = dolfinx.mesh.Mesh(domains[0].ufl_cargo(), domains[0])
    real, dimension, cell = mesh.geometry.x.dtype, mesh.topology.dim, mesh.basix_cell()
    if isinstance(expression, fem.Function):
        degree = expression.ufl_element().embedded_superdegree
    else:
        across = (MOST_VALUES / mesh.topology.index_map(dimension).size_global) ** (1 / dimension)
        degree = int(np.clip(across, LOWEST_DEGREE, HIGHEST_DEGREE[dimension]))
    # Its points lie inside the cells, so a jump between two cells stays there.
    element = basix.ufl.element("DG", cell, degree, basix.LagrangeVariant.legendre, dtype=real)
    held = fem.Function(fem.functionspace(mesh, element), dtype=real)
    if not isinstance(expression, fem.Function):
        with own_compiler():
            points = held.function_space.element.interpolation_points
            expression = fem.Expression(expression, points, mesh.comm, dtype=real)
    held.interpolate(expression)
    exact = basix.ufl.element("DG", cell, degree, basix.LagrangeVariant.legendre).basix_element
    return _piecewise(mesh, exact, held.x.array[held.function_space.dofmap.list])


def dirichlet(condition: fem.DirichletBC, name: str) -> tuple[Sampler, Sampler]:
    """Its values, and a function that is 1 all over the facets that it holds, and on no others."""
    space: Any = condition.function_space  # the C++ object, which has no UFL mesh
    mesh, dofs = dolfinx.mesh.Mesh(space.mesh, None), space.dofmap.map()
    element, dimension = space.element.basix_element, mesh.topology.dim
    if len(space.element.value_shape) or len(space.component()) or element.discontinuous:
        raise InputError(f"{name}: a DirichletBC must be on a scalar Lagrange space")
    values, held = np.zeros((2, dofs.max(initial=-1) + 1), mesh.geometry.x.dtype)
    condition.set(values)
    indices, owned = condition.dof_indices()
    held[indices] = 1
    mesh.topology.create_connectivity(dimension - 1, dimension)
    outer = dolfinx.mesh.exterior_facet_indices(mesh.topology)
    on_boundary = dolfinx.cpp.fem.locate_dofs_topological(space, dimension - 1, outer)
    if mesh.comm.allreduce(len(np.setdiff1d(indices[:owned], on_boundary))):
        raise InputError(f"{name}: the DirichletBC holds dofs that are not on the boundary")
    exact = basix.create_element(
        element.family, element.cell_type, element.degree, element.lagrange_variant
    )
    return _piecewise(mesh, exact, values[dofs]), _piecewise(mesh, exact, held[dofs])


def _piecewise(mesh: Any, element: Any, coefficients: Array) -> Sampler:
    """From the coefficients in the element's basis, by (cell of this rank, dof)."""
    geometry, owned = mesh.geometry, mesh.topology.index_map(mesh.topology.dim).size_local
    nodes, coefficients = (
        np.concatenate(mesh.comm.allgather(part[:owned]), dtype=float)
        for part in (geometry.x[geometry.dofmaps[0], : geometry.dim], coefficients)
    )
    simplices = gather(mesh, None, None)
    each = len(simplices.cells) // len(nodes)  # those of a cell follow one another
    variant = basix.LagrangeVariant(geometry.cmaps[0].variant)
    shape = basix.create_element(
        basix.ElementFamily.P, element.cell_type, geometry.cmaps[0].degree, variant
    )

    def values(x: Array) -> Array:
        cells, reference = simplices.locate(x.T[:, : geometry.dim], strict=False)
        if each > 1:
            nearest, _ = simplices.map_each(cells, reference)
            reference = _pulled_back(shape, nodes, cells // each, nearest)
        table = element.tabulate(0, np.ascontiguousarray(reference))[0, ..., 0]
        return np.einsum("ni,ni->n", table, coefficients[cells // each])

    def in_parts(x: Array) -> Array:
        parts = np.array_split(x, 1 + x.shape[1] * element.dim // MOST_VALUES, axis=1)
        return np.concatenate([values(part) for part in parts]) if x.size else np.zeros(0)

    return in_parts


def _pulled_back(shape: Any, nodes: Array, cells: Indices, points: Array) -> Array:
    """The reference coordinates of a point in each of the cells, by Newton's method."""
    offsets, target = nodes[cells] - nodes[cells, :1], points - nodes[cells, 0]
    reference = np.tile(basix.geometry(shape.cell_type).mean(axis=0), (len(cells), 1))
    for _ in range(NEWTON_STEPS):
        mapped = np.einsum("dnk,nkg->ndg", shape.tabulate(1, reference)[..., 0], offsets)
        slopes, miss = mapped[:, 1:], (target - mapped[:, 0])[..., None]
        step = np.linalg.solve(slopes @ slopes.mT, slopes @ miss)[..., 0]
        reference = np.clip(reference + step, -0.01, 1.01)
        if np.abs(step).max() < 1e-7:  # so the next would be lost in rounding
            break
    return reference
