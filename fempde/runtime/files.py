"""Writing files so that a reader, a kill or a full disk never meets half of one."""

import filecmp
import itertools
import json
import math
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fempde.errors import InputError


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


def require_writable(folder: Path) -> None:
    """Makes the folder if need be, and tries it before hours of work depend on it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as trial:
            trial.write(b"trial")
    except OSError as error:
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(f"The folder {folder} cannot be written: {cause}.") from None


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """An empty folder inside `folder`, for files that replace others only when all are whole."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-results-", dir=folder) as name:
        yield Path(name)


def files_under(folder: Path) -> list[str]:
    """Their names, relative to the folder."""
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def move_in(staged: Path, folder: Path, *, voucher: str) -> None:
    """Moves every staged file to the folder. While they are a mixture, `voucher` is absent."""
    (folder / voucher).unlink(missing_ok=True)
    for name in sorted(files_under(staged), key=lambda name: name == voucher):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (staged / name).replace(folder / name)


def keep_copy(path: Path, wanted: Path) -> Path:
    """A copy of `path` at `wanted`, or at a numbered name if another file has that one."""
    numbered = (wanted.with_stem(f"{wanted.stem}-{number}") for number in itertools.count(2))
    copy = next(
        each
        for each in itertools.chain([wanted], numbered)
        if not os.path.lexists(each) or (each.is_file() and filecmp.cmp(path, each, shallow=False))
    )
    if not copy.exists():
        with atomic(copy) as temporary:
            shutil.copyfile(path, temporary)
    return copy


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
