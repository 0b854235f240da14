"""Writing files so that a reader, a kill or a full disk never meets half of one."""

import json
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


@contextmanager
def atomic(path: str | Path) -> Iterator[Path]:
    """A temporary path with the same suffix, which replaces `path` if the block succeeds."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield temporary
        _flush(temporary, os.O_RDWR)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
    with suppress(OSError):  # some network file systems cannot flush a folder
        _flush(path.parent, os.O_RDONLY)


def _flush(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_bytes(path: str | Path, content: bytes | memoryview) -> None:
    with atomic(path) as temporary:
        temporary.write_bytes(content)


def write_text(path: str | Path, text: str) -> None:
    # A file name that is not UTF-8 reaches here as lone surrogates.
    write_bytes(path, text.encode("utf-8", errors="replace"))


def plain(value: Any) -> Any:
    """`value` in the types of strict JSON. NaN and the infinities become None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)


def write_json(path: str | Path, value: Any) -> None:
    write_text(path, json.dumps(plain(value), indent=2, allow_nan=False) + "\n")


def write_table(path: str | Path, columns: Mapping[str, ArrayLike]) -> None:
    """A CSV file whose numbers read back exactly, and whose text no spreadsheet will evaluate."""
    import pandas as pd

    frame = pd.DataFrame({_inert(name): column for name, column in columns.items()})
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        frame[name] = frame[name].map(_inert)
    with atomic(path) as temporary:
        frame.to_csv(temporary, index=False, lineterminator="\n", errors="replace")


def _inert(cell: Any) -> Any:
    formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if formula else cell
