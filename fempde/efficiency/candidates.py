"""The places where a sensor could go, and layouts that are spread evenly over them."""

from itertools import product

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from fempde.arrays import Array, Indices
from fempde.domain.domain import Domain
from fempde.domain.mesh import Mesh
from fempde.domain.periodic import periods
from fempde.domain.simplex import facet_vertices
from fempde.pde.equation import part_named

CANDIDATES = {0: 2, 1: 200, 2: 1024, 3: 1728}  # about so many, by the dimension of where they lie
SAMPLES = 40_000  # from which those of a mesh or a boundary are thinned
DIGITS = 5  # of the domain's least extent, so that a place can be typed
LLOYD_STEPS = 30


def candidates(domain: Domain, boundary: str | int | None = None, share: float = 1.0) -> Array:
    """Points all over the domain or one of its boundaries: this share of the usual number."""
    mesh = domain.mesh()
    count = max(round(share * CANDIDATES[mesh.dimension - (boundary is not None)]), 2)
    if boundary is not None:
        facets = part_named(str(boundary), mesh.boundaries, "boundary")
        corners = facet_vertices(mesh.dimension)[facets[:, 1]]
        points = _thinned(_samples(mesh, facets[:, 0], corners), count)
    elif domain.is_box:
        sides = _sides(np.ptp(domain.bounds, axis=1), count)
        axes = [
            np.linspace(low, high, side + (not wraps), endpoint=not wraps)
            for (low, high), side, wraps in zip(domain.bounds, sides + sides % 2, domain.periodic)
        ]
        points = np.array(list(product(*axes)))
    else:
        cells = np.arange(len(mesh.cells))
        corners = np.tile(np.arange(mesh.dimension + 1), (len(cells), 1))
        points = _thinned(_samples(mesh, cells, corners), count)
    return np.unique(rounded(points, domain), axis=0)


def regular_grid(domain: Domain, count: int, among: Array | None) -> Array:
    """The midpoints of equal cells of a box, or else the centres of clusters of the candidates."""
    side = round(count ** (1 / domain.dimension))
    if among is None and domain.is_box and side**domain.dimension == count:
        axes = [low + (high - low) * (np.arange(side) + 0.5) / side for low, high in domain.bounds]
        return rounded(np.array(list(product(*axes))), domain)
    points = candidates(domain) if among is None else among
    chosen, gaps = [], np.linalg.norm(points - points.mean(axis=0), axis=1)
    for k in range(count):  # each as far as can be from those before
        chosen.append(int(gaps.argmax()))
        own = np.linalg.norm(points - points[chosen[-1]], axis=1)
        gaps = np.minimum(gaps, own) if k else own
    centres = points[chosen]
    for _ in range(LLOYD_STEPS):
        home = KDTree(centres).query(points)[1]
        for k in np.unique(home):
            centres[k] = points[home == k].mean(axis=0)
    for k, centre in enumerate(centres):
        gaps = np.linalg.norm(points - centre, axis=1)
        gaps[chosen[:k]] = np.inf
        chosen[k] = int(gaps.argmin())
    return points[sorted(chosen)]


def distances(domain: Domain, points: Array) -> Array:
    """Between each two of the points, across periodic seams too."""
    basis, found = periods(domain.mesh()), np.full((len(points),) * 2, np.inf)
    for turns in product((0, 1, -1), repeat=len(basis)):
        np.minimum(found, cdist(points, points + np.dot(turns, basis)), out=found)
    return found


def rounded(points: Array, domain: Domain) -> Array:
    least = np.sort(np.ptp(domain.bounds, axis=1))[-domain.dimension]
    return np.round(points, DIGITS - int(np.floor(np.log10(least)))) + 0.0


def _sides(lengths: Array, count: int) -> Indices:
    """Cells along each axis, as near to cubes as a few across the thinnest allow."""
    sides, left = np.zeros(len(lengths), int), float(count)
    for k, axis in enumerate(order := np.argsort(lengths)):
        step = (np.prod(lengths[order[k:]]) / left) ** (1 / (len(order) - k))
        sides[axis] = max(round(lengths[axis] / step), 4)
        left /= sides[axis]
    return sides


def _samples(mesh: Mesh, cells: Indices, corners: Indices) -> Array:
    """Points between these local corners of these cells: half by size, half by count."""
    rng, reference = np.random.default_rng(0), np.eye(mesh.dimension + 1)[:, 1:]
    ends = mesh.points[np.take_along_axis(mesh.vertices[cells], corners, axis=1)]
    edges = ends[:, 1:] - ends[:, :1]
    sizes = np.sqrt(np.abs(np.linalg.det(edges @ edges.mT)))
    which = rng.choice(len(cells), SAMPLES, p=(sizes / sizes.sum() + 1 / len(cells)) / 2)
    shares = rng.dirichlet(np.ones(corners.shape[1]), SAMPLES)
    return mesh.map_each(cells[which], np.vecmat(shares, reference[corners[which]]))[0]


def _thinned(points: Array, count: int) -> Array:
    """One for each cube that holds any, on the finest lattice that leaves about `count`."""
    corner, extent = points.min(axis=0), np.ptp(points, axis=0).max() or 1.0
    step = extent / count
    while True:
        cubes = ((points - corner) / step).astype(np.int64)
        _, home = np.unique(cubes @ (count + 1) ** np.arange(cubes.shape[1]), return_inverse=True)
        if home.max() < 1.2 * count:
            break
        step *= max(1.1, (home.max() / count) ** (1 / 3))
    order = np.argsort(np.linalg.norm((points - corner) / step - cubes - 0.5, axis=1))
    return points[order[np.unique(home[order], return_index=True)[1]]]
