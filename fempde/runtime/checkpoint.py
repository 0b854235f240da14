"""A checkpoint: one .npz file with a JSON outline of the state and the arrays that it names."""

import json
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fempde import __version__
from fempde.errors import InputError
from fempde.runtime.files import atomic, keep_copy, require_writable
from fempde.runtime.fingerprint import differences
from fempde.runtime.lock import exclusive

FORMAT = 2  # format 1 has the same state, other digests, and the version among the inputs
VERSION_IN_FORMAT_1 = "the version of fempde"

type State = dict[str, Any]


class Digests(dict[str, str]):
    """The digests of some inputs, with the means to compute those that format 1 gave them."""

    def __init__(self, now: dict[str, str], in_format_1: Callable[[], dict[str, str]]) -> None:
        super().__init__(now)
        self.in_format_1 = in_format_1


class Checkpoint:
    """The file of one job. Only the lead rank reads or writes it."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self._inputs: Mapping[str, str] = {}
        self._restored_version: str | None = None

    @property
    def holds_work(self) -> bool:
        return self.path.exists()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keeps other runs away from the file."""
        require_writable(self.path.parent)
        with exclusive(self.path, f"{self.path} is in use by another run. Wait for it to end."):
            yield

    def read(self, inputs: Mapping[str, str]) -> State | None:
        """The state exactly as it was written, provided that it came from the same inputs."""
        self._inputs = inputs
        require_writable(self.path.parent)
        if not self.holds_work:
            return None
        found, version, before, state = self._load()
        if changed := self._changed(before, found):
            raise InputError(
                f"{self.path} comes from other inputs: {changed} changed. Delete it to start again."
            )
        self._restored_version = version
        return state or None

    def write(self, state: State) -> None:
        """Replaces the file in one step, so that a kill or a full disk leaves the last whole."""
        arrays: list[np.ndarray] = []
        outline = {
            "format": FORMAT,
            "version": __version__,
            "inputs": self._inputs,
            "state": _flatten(state, arrays),
        }
        text = np.frombuffer(json.dumps(outline).encode(), np.uint8)
        try:
            with atomic(self.path) as temporary, temporary.open("wb") as file:
                np.savez(file, *arrays, outline=text, allow_pickle=False)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.path)) from None
        self._restored_version = None

    def set_aside(self) -> Path:
        """Copies the file that was read to a name with its version, such as fit-0.1.0.npz."""
        if self._restored_version is None:
            raise RuntimeError("set_aside must follow a restore that found work, before any pause")
        version = re.sub(r"[^\w.+]", "_", self._restored_version)
        return keep_copy(self.path, self.path.with_stem(f"{self.path.stem}-{version}"))

    def _changed(self, before: dict[str, str], found_format: int) -> str:
        now = self._inputs
        if found_format == 1 and isinstance(now, Digests):
            now = now.in_format_1()
        return differences(before, now)

    def _load(self) -> tuple[int, str, dict[str, str], State]:
        """The format, the version of fempde, the inputs and the state."""
        try:
            with self.path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
                outline = json.loads(archive["outline"].tobytes())
                if (found := outline["format"]) <= FORMAT:
                    inputs = outline["inputs"]
                    version = inputs.pop(VERSION_IN_FORMAT_1) if found == 1 else outline["version"]
                    return found, version, inputs, _rebuild(outline["state"], archive)
        except OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile:
            raise InputError(
                f"{self.path} is damaged, or is not a checkpoint. Delete it to start again."
            ) from None
        raise InputError(
            f"{self.path} has format {found}, and this version of fempde reads formats up to "
            f"{FORMAT}. Upgrade fempde."
        )


def _flatten(value: Any, arrays: list[np.ndarray]) -> Any:
    """JSON for a value. Whatever JSON would alter becomes an object with one key, its kind."""
    match value:
        case np.ndarray() | np.generic():
            arrays.append(np.asarray(value))
            return {"array" if isinstance(value, np.ndarray) else "scalar": len(arrays) - 1}
        case dict():
            return {"dict": [_flatten(list(item), arrays) for item in value.items()]}
        case tuple():
            return {"tuple": _flatten(list(value), arrays)}
        case list():
            return [_flatten(item, arrays) for item in value]
    return value


def _rebuild(outline: Any, archive: Any) -> Any:
    match outline:
        case {"array": index}:
            return archive[f"arr_{index}"]
        case {"scalar": index}:
            return archive[f"arr_{index}"][()]
        case {"dict": items}:
            return dict(_rebuild(items, archive))
        case {"tuple": items}:
            return tuple(_rebuild(items, archive))
        case list():
            return [_rebuild(item, archive) for item in outline]
    return outline
