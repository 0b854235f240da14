"""Opening input files, and the limits on their size."""

import bz2
import gzip
import lzma
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fempde.errors import InputError
from fempde.inputs.messages import suggestion

MAX_READINGS = 50_000_000
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def require_file(path: Path) -> None:
    """Refuses what is not a regular file, and offers a neighbour with a similar name."""
    try:
        if path.is_file():
            return
        neighbours = [other.name for other in path.parent.glob("*")]
    except OSError as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}.") from None
    if path.exists():
        raise InputError(f"{path} is {'a folder' if path.is_dir() else 'not a regular file'}.")
    hint = suggestion(path.name, neighbours)
    raise InputError(f"{path} does not exist." + (f" {hint}" if hint.endswith("?") else ""))


def read_text(path: Path, *, megabytes: int) -> str:
    """The text of a file, which may be compressed, with any line ending turned into a newline."""
    from charset_normalizer import from_bytes

    require_file(path)
    too_large = InputError(f"{path.name} is larger than the limit of {megabytes:,} MB.")
    if path.stat().st_size > megabytes * 10**6:
        raise too_large
    content = bytearray()
    with decoding(path, "text"), _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
        while block := file.read(2**24):
            content += block
            if len(content) > megabytes * 10**6:
                raise too_large
    # Beside prose a table looks like a mess, so that must neither rule UTF-8 out nor outrank it.
    matches = from_bytes(content, cp_isolation=_ENCODINGS, threshold=10, preemptive_behaviour=False)
    match = min(matches, key=lambda each: each.encoding == "cp1252", default=None)
    text = "\0" if match is None else str(match)
    if "\0" in text:
        raise InputError(
            f"{path.name} is a binary file, and not text in UTF-8, UTF-16 or Windows-1252."
        )
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def decoding(path: Path, kind: str) -> Iterator[None]:
    """Turns whatever a library raises for a damaged file, which is all kinds, into a message."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"{path.name} cannot be read as {kind}: {cause}") from None


def require_few_enough(count: int, what: str, source: str) -> None:
    if count > MAX_READINGS:
        raise InputError(f"{source}: {count:,} {what} are more than the limit of {MAX_READINGS:,}.")
