"""The record that a folder keeps of its work: from which inputs, and which files it wrote."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from fempde.errors import InputError
from fempde.runtime.checkpoint import VERSION_IN_FORMAT_1
from fempde.runtime.files import write_json
from fempde.runtime.fingerprint import file_hash

FORMAT = 2
HEAD_BYTES = 16  # enough to tell the remains of a file from another file of the same name
_HDF5 = b"\x89HDF\r\n\x1a\n"


class Written(NamedTuple):
    """A file as fempde wrote it. Format 1 kept only its name and its hash."""

    name: str
    sha256: str
    size: int | None = None
    head: str | None = None

    @staticmethod
    def of(folder: Path, name: str) -> Written:
        path = folder / name
        return Written(name, file_hash(path), path.stat().st_size, _head(path).hex())

    def condition(self, folder: Path) -> Literal["whole", "damaged", "edited", "gone"]:
        """Damaged means cut short or zeroed, as a full disk or a crash leaves a file."""
        path = folder / self.name
        if not (path.resolve().is_relative_to(folder.resolve()) and path.is_file()):
            return "gone"
        if file_hash(path) == self.sha256:
            return "whole"
        head = _head(path)
        if self.size is None or self.head is None:
            cut = _HDF5.startswith(head[: len(_HDF5)])
        else:
            cut = path.stat().st_size < self.size and self.head.startswith(head.hex())
        return "damaged" if cut or not any(head) else "edited"


@dataclass
class Record:
    inputs: dict[str, str] = field(default_factory=dict)
    goal: str = ""
    written: list[Written] = field(default_factory=list)
    text: str | None = None  # the short summary, once the run has finished
    format: int = FORMAT

    @staticmethod
    def read(path: Path) -> Record:
        """The record in the file, or an empty one if there is none to read."""
        try:
            stored = {"format": 1} | json.loads(path.read_text())
            if stored["format"] <= FORMAT:
                stored["inputs"].pop(VERSION_IN_FORMAT_1, None)
                return Record(
                    **stored | {"written": [Written(*each) for each in stored["written"]]}
                )
        except OSError, ValueError, TypeError, KeyError, AttributeError:
            return Record()
        raise InputError(
            f"{path.parent} was written by a later version of fempde. "
            "Upgrade fempde, or give another --out."
        )

    def write(self, path: Path) -> None:
        write_json(path, asdict(self))


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)
