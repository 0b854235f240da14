"""Reads the $Periodic section of a .msh file.

gmsh's own reader drops the seams whose facets were not saved, and moves nodes to fit the others,
at times by a whole cell.
"""

import io
from dataclasses import dataclass

import numpy as np

from fempde.arrays import Array, Indices


@dataclass(frozen=True, eq=False)
class Seam:
    dimension: int
    copy: int  # the tag of the entity that repeats the master
    master: int
    pairs: Indices  # the tags of nodes that are one
    affine: Array  # the 16 entries of the map between them, or none


def read_seams(section: bytes, version: str, binary: bool) -> list[Seam]:
    """`section` is what follows the line $Periodic. A damaged one raises ValueError."""
    if binary and version == "4.1":
        return _binary_seams(io.BytesIO(section))
    words = section.partition(b"$EndPeriodic")[0].split()[::-1]

    def take(count: int) -> list[bytes]:
        if not 0 <= count <= len(words):
            raise ValueError("it ends too soon")
        return [words.pop() for _ in range(count)]

    seams = []
    for _ in range(int(*take(1))):
        dimension, copy, master = map(int, take(3))
        if version == "4.1":
            affine = take(int(*take(1)))
        else:
            affine = take(17)[1:] if words[-1:] == [b"Affine"] else []
        pairs = np.array(take(2 * int(*take(1))), dtype=np.uint64)
        seams.append(
            Seam(dimension, copy, master, pairs.reshape(-1, 2), np.array(affine, dtype=float))
        )
    return seams


def _binary_seams(file: io.BytesIO) -> list[Seam]:
    def take(kind: type, count: int) -> np.ndarray:
        return np.frombuffer(file.read(count * np.dtype(kind).itemsize), kind, count)

    seams = []
    for _ in range(take(np.uint64, 1).item()):
        dimension, copy, master = take(np.int32, 3).tolist()
        affine = take(np.float64, take(np.uint64, 1).item())
        pairs = take(np.uint64, 2 * take(np.uint64, 1).item())
        seams.append(Seam(dimension, copy, master, pairs.reshape(-1, 2), affine))
    return seams
