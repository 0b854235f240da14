"""Functions and expressions of dolfinx and UFL, as functions of position."""

from collections.abc import Callable
from typing import Any

import numpy as np
from dolfinx import fem

from fempde.arrays import Array
from fempde.domain.domain import Domain
from fempde.errors import InputError


def sampler(function: Any, name: str) -> Callable[[Array], Array]:
    """Every rank gets the whole function, so that evaluating it never has to communicate."""
    space = function.function_space
    if space.value_shape:
        raise InputError(f"{name} must be a scalar Function")
    mesh = Domain.from_dolfinx(space.mesh).mesh()
    partitioned, rows = mesh.to_dolfinx(space.mesh.comm)
    if partitioned is not space.mesh:
        function = _onto_simplices(function, partitioned)
        space = function.function_space
    element = space.element.basix_element
    by_cell = np.empty((len(mesh.cells), element.dim))
    own = function.x.array[space.dofmap.list[: len(rows)]]
    for cells, values in space.mesh.comm.allgather((rows, own)):
        by_cell[cells] = values

    def rule(x: Array) -> Array:
        cells, reference = mesh.locate(x.T[:, : mesh.points.shape[1]], strict=False)
        return np.einsum("ni,ni->n", element.tabulate(0, reference)[0, ..., 0], by_cell[cells])

    return rule


def _onto_simplices(function: fem.Function, simplices: Any) -> fem.Function:
    source = function.function_space
    degree = source.element.basix_element.degree * simplices.topology.dim
    target = fem.Function(fem.functionspace(simplices, ("DG", degree)))
    cells = np.arange(len(target.function_space.dofmap.list), dtype=np.int32)
    padding = 1e-9 * np.ptp(source.mesh.geometry.x, axis=0).max()
    found = fem.create_interpolation_data(target.function_space, source, cells, padding)
    target.interpolate_nonmatching(function, cells, found)
    return target
