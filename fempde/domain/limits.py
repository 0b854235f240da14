"""The largest meshes that fempde accepts."""

from math import factorial

from fempde.errors import InputError

MOST_CELLS = 4_000_000
MOST_UNKNOWNS = 2_000_000
MOST_LISTED = 10 * MOST_CELLS  # a file lists the nodes of curved cells, and facets too


def check_size(count: float, what: str, most: int = MOST_CELLS, noun: str = "cells") -> None:
    """Refuse a mesh before its arrays are made."""
    if count > most:
        written = f"{int(count):,}" if count < 1e15 else "countless"
        raise InputError(f"{what}: {written} {noun} are more than the limit of {most:,}")


def check_unknowns(cells: float, dimension: int, degree: int, what: str) -> None:
    """Refuse elements of this degree on so many cells."""
    unknowns = cells * degree**dimension / factorial(dimension)
    check_size(unknowns, f"{what}, at degree {degree}", MOST_UNKNOWNS, "unknowns")
