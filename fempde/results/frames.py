"""The frames of a solution, brought to one rank one at a time and kept on disk."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

import numpy as np

from fempde.arrays import Array
from fempde.report.layout import Layout

if TYPE_CHECKING:
    from fempde.pde.space import Space


class Frames:
    """Fields of `layout`, in a nameless file in `scratch`. Only rank 0 of the space has them.

    Every rank of the space makes this, from its own part of each field.
    """

    def __init__(self, space: Space, parts: Iterable[Array], scratch: Path | None = None) -> None:
        comm, numbering = space.comm, space.index_map
        dofs = numbering.local_to_global(space.dofs.ravel().astype(np.int32))
        shares = comm.gather((space.cells, dofs.reshape(space.dofs.shape)))
        self.unknowns, self._count = space.unknowns, 0
        if shares:
            cells, rows = (np.concatenate(each) for each in zip(*shares))
            self.layout = Layout(space.mesh, space.element, rows[np.argsort(cells)])
            self._file = TemporaryFile(dir=scratch)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        for part in parts:
            # The ranks own consecutive runs of the global numbers.
            if owned := comm.gather(part[: numbering.size_local]):
                self._file.write(np.concatenate(owned, dtype=float).data)
                self._count += 1

    def __getitem__(self, step: int) -> Array:
        size = 8 * self.unknowns
        self._file.seek(size * range(self._count)[step])
        return np.frombuffer(self._file.read(size))

    def __iter__(self) -> Iterator[Array]:
        return (self[step] for step in range(self._count))
