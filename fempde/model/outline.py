"""A mask gives a cell's wall only to within a pixel, which matters to a spot beside it."""

from collections.abc import Callable

import numpy as np

from fempde.arrays import Array, Indices
from fempde.bayes.priors import Block
from fempde.domain.mesh import Mesh
from fempde.model.effects import Anchor, Effect


def outline(walls: Callable[[Mesh], Indices], pixel: float) -> Effect:
    """The wall moves out, which adds a thin layer that stores, loses and conducts along it."""

    def columns(anchor: Anchor) -> Array:
        from scipy.spatial import KDTree

        system, mesh = anchor.system, anchor.system.space.mesh
        facets, d = walls(mesh), mesh.dimension
        kept = np.arange(d + 1) != facets[:, 1:]
        corners = mesh.points[mesh.cells[facets[:, 0], : d + 1][kept].reshape(-1, d)]
        edges = corners[:, 1:] - corners[:, :1]
        along = np.linalg.pinv(edges) @ edges
        # No facet has a form for conduction, so that is spread over the cells beside the wall.
        depth = max(pixel, float(np.median(np.linalg.norm(edges, axis=-1))) / 2)
        distances, nearest = KDTree(corners.mean(axis=1)).query(system.space.interior.points)
        layer = (
            anchor.diffusivity * np.exp(-((distances / depth) ** 2)) * 2 / np.sqrt(np.pi) / depth
        )
        mass, unit = system.entries_of("transfer", facets=facets), np.eye(d)
        operator = system.mean(anchor.evaluation.absorption) * mass
        for i, j in np.ndindex(d, d):
            tensor = (np.outer(unit[i], unit[j]) + np.outer(unit[j], unit[i])) / 2
            operator += system.entries_of(
                "diffusion", layer * along[nearest, i, j], constant=tensor
            )
        trajectory = anchor.evaluation.trajectory
        return anchor.of_vectors(trajectory.tangent_along(operator[None], mass[None]))

    return Effect("outline", Block.fixed(np.zeros(1), pixel / 2), columns, standing=True)
