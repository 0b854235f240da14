import numpy as np
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def facet_corners():
    """The coordinates (facets, corners, gdim) of rows of (cell, local facet), by basix's table."""
    import basix

    def corners(mesh, facets):
        kind = basix.CellType[("interval", "triangle", "tetrahedron")[mesh.dimension - 1]]
        local = np.array(basix.topology(kind)[mesh.dimension - 1])
        return mesh.points[mesh.cells[facets[:, :1], local[facets[:, 1]]]]

    return corners


@pytest.fixture
def exterior_measure(facet_corners):
    """Length or area of the straight exterior facets. Cells that do not fit would add to it."""

    def measure(mesh, facets=None):
        corners = facet_corners(mesh, mesh.exterior if facets is None else facets)
        edges = corners[:, 1:] - corners[:, :1]
        return np.sqrt(np.linalg.det(edges @ edges.swapaxes(1, 2))).sum() / (mesh.dimension - 1)

    return measure
