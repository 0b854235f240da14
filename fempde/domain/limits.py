"""The largest mesh that fempde accepts."""

from fempde.errors import InputError

MOST_CELLS = 20_000_000


def check_size(cells: float, what: str) -> None:
    """Refuse a mesh before its arrays are made."""
    if cells > MOST_CELLS:
        count = f"{int(cells):,}" if cells < 1e15 else "countless"
        raise InputError(f"{what}: {count} cells are more than the limit of {MOST_CELLS:,}")
