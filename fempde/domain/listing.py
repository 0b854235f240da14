"""A mesh as a file lists it, before it is checked and made of simplices."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fempde.arrays import Array, Indices
from fempde.domain.simplex import lagrange

type Groups = dict[int, list[Indices]]  # for each tag, the corners of its members, in blocks
_UNSET = 2**63  # legacy FEniCS gives untagged entities the largest unsigned number


@dataclass(frozen=True, eq=False)
class Block:
    """Cells of one kind. `reference` places each column of `nodes` in basix's reference cell."""

    kind: str
    order: int
    nodes: Indices
    reference: Array
    numbers: Indices  # what the file calls each cell

    @property
    def dimension(self) -> int:
        return self.reference.shape[1]

    def columns_at(self, reference: Array) -> Indices:
        """The columns of `nodes` that lie nearest to these reference points."""
        return np.linalg.norm(reference[:, None] - self.reference, axis=2).argmin(axis=1)

    @property
    def corners(self) -> Indices:
        """The vertices of each cell, in basix's order."""
        return self.nodes[:, self.columns_at(lagrange(self.kind, 1).points)]


@dataclass(frozen=True, eq=False)
class Listing:
    points: Array
    blocks: list[Block]  # of the highest dimension only
    groups: Groups = field(default_factory=dict)  # of facets
    regions: Groups = field(default_factory=dict)  # of cells
    names: dict[tuple[int, int], str] = field(default_factory=dict)  # by dimension and tag
    copies: Indices | None = None  # pairs of points that periodicity makes one
    motions: list[Array] = field(default_factory=list)  # (3, 4): x -> A x + b across each seam
    files: tuple[Path, ...] = ()


def groups_by_tag(tagged: Iterable[tuple[Indices, np.ndarray]]) -> Groups:
    """Sort blocks of facets or cells, each with its tags, into one list of blocks a tag."""
    groups = defaultdict(list)
    for corners, tags in tagged:
        for tag in np.unique(tags[np.abs(tags) < _UNSET]):
            groups[int(tag)].append(corners[tags.ravel() == tag].astype(np.int64))
    return dict(groups)
