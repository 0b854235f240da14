"""Opening input files, and the limits on their size."""

from pathlib import Path

from fempde.errors import InputError
from fempde.inputs.messages import suggestion

MAX_READINGS = 50_000_000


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
    """The text of a UTF-8 file, with any kind of line ending turned into a newline."""
    require_file(path)
    if path.stat().st_size > megabytes * 10**6:
        raise InputError(f"{path.name} is larger than the limit of {megabytes:,} MB.")
    fix = 'Save it as UTF-8 (in a spreadsheet, "CSV UTF-8").'
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path.name}, line {line}: this is not UTF-8 text. {fix}") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path.name}, line {line}: a zero byte, so this is not text. {fix}")
    return text


def require_few_enough(count: int, what: str, source: str) -> None:
    if count > MAX_READINGS:
        raise InputError(f"{source}: {count:,} {what} are more than the limit of {MAX_READINGS:,}.")
