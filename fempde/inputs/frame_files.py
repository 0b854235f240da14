"""Frames that are saved one to a file: which files they are, and in what order."""

import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path

from fempde.errors import InputError

TIFFS = (".tif", ".tiff")
PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".pgm")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


def is_frames(path: Path) -> bool:
    """Whether the path is a folder, or a pattern such as frames/*.png."""
    return path.is_dir() or (bool({"*", "?"} & set(path.name)) and not path.exists())


def matching_files(path: Path) -> list[Path]:
    """The images in a folder, or those that fit a pattern, with frame 2 before frame 10."""
    folder, pattern = (path, "*") if path.is_dir() else (path.parent, path.name)
    found = [
        file
        for file in folder.glob("[!.]*")
        if file.suffix.lower() in (*TIFFS, *PICTURES, ".npy")
        and fnmatchcase(file.name, pattern)
        and file.is_file()
    ]
    return sorted(found, key=lambda file: (_numbers(file), file.name))


def frame_files(path: Path, others: Collection[Path] = ()) -> list[Path]:
    """The same, without `others` such as the mask. It refuses to find none."""
    files = [file for file in matching_files(path) if file.resolve() not in others]
    if not files:
        cause = "is a folder without" if path.is_dir() else "matches no"
        raise InputError(f"{path} {cause} TIFF, PNG or JPEG frames.")
    return files


def require_one_series(files: list[Path], source: str) -> None:
    """Refuses names that differ in more than their numbers, for then their order is unknown."""
    kinds = {_NUMBER.sub("*", file.stem) + file.suffix.lower(): file for file in files}
    if len(kinds) > 1:
        one, other, *_ = kinds.values()
        raise InputError(
            f"{source} has both {one.name} and {other.name}, which are not one numbered series. "
            f'Choose the frames with a pattern, as in "{one.parent.name}/{next(iter(kinds))}".'
        )


def uneven_numbering(files: list[Path]) -> str | None:
    """Why the files' numbers do not show evenly spaced frames, if they do not."""
    varying = (field for field in zip(*map(_numbers, files)) if len(set(field)) > 1)
    steps = [round(b - a, 9) for a, b in pairwise(next(varying, ()))]
    usual = min(filter(None, steps), default=0)
    for step, (before, after) in zip(steps, pairwise(files)):
        if step != usual:
            return f"the frames are not evenly numbered: {after.name} follows {before.name}"
    return None


def _numbers(file: Path) -> list[float]:
    return [float(number) for number in _NUMBER.findall(file.stem)]
