"""A tree of bounding boxes that many points descend together."""

import numpy as np

from fempde.arrays import Array, Indices


class BoxTree:
    """Finds the few items that can be the nearest to a point, however uneven their sizes.

    Each item has a box from `lower` to `upper`, and an `anchor`, which is a point of the item.
    """

    def __init__(self, lower: Array, upper: Array, anchors: Array) -> None:
        count = len(anchors)
        depth = (count - 1).bit_length()
        # Repeating a few items fills the tree, so that node i has the children 2i and 2i + 1.
        items = np.arange(2**depth) * count // 2**depth
        for level in range(depth):
            groups = items.reshape(2**level, -1)
            places = anchors.T[:, groups]
            along = places[np.ptp(places, axis=2).argmax(axis=0), np.arange(len(groups))]
            halves = np.argpartition(along, groups.shape[1] // 2, axis=1)
            items = np.take_along_axis(groups, halves, axis=1).ravel()
        self._items = items
        self._levels = []
        lower, upper = lower[items], upper[items]
        for level in range(depth):
            self._levels.append((lower, upper, anchors[items[2**level // 2 :: 2**level]]))
            lower, upper = np.minimum(lower[::2], lower[1::2]), np.maximum(upper[::2], upper[1::2])

    def candidates(self, points: Array, reach: Array) -> tuple[Indices, Indices]:
        """Pairs (point, item), among them each point's nearest item if that is within `reach`."""
        bound = reach**2
        point, node = np.arange(len(points)), np.zeros(len(points), dtype=int)
        for lower, upper, anchors in reversed(self._levels):
            point, node = np.repeat(point, 2), (2 * node[:, None] + [0, 1]).ravel()
            x = points.take(point, axis=0)
            to_anchor = x - anchors.take(node, axis=0)
            np.minimum.at(bound, point, np.einsum("ng,ng->n", to_anchor, to_anchor))
            to_box = x - np.clip(x, lower.take(node, axis=0), upper.take(node, axis=0))
            near = np.einsum("ng,ng->n", to_box, to_box) <= bound[point]
            point, node = point[near], node[near]
        return point, self._items[node]
