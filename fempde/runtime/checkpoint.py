"""A checkpoint: one .npz file with a JSON outline of the state and the arrays that it names."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from fempde.errors import InputError
from fempde.runtime.files import atomic

FORMAT = 1

type State = dict[str, Any]


def write_checkpoint(path: Path, inputs: dict[str, str], state: State) -> None:
    """Replaces the file in one step, so that a kill or a full disk leaves the last one whole."""
    arrays: list[np.ndarray] = []
    outline = {"format": FORMAT, "inputs": inputs, "state": _flatten(state, arrays)}
    text = np.frombuffer(json.dumps(outline).encode(), np.uint8)
    try:
        with atomic(path) as temporary, temporary.open("wb") as file:
            np.savez(file, *arrays, outline=text, allow_pickle=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def read_checkpoint(path: Path, inputs: dict[str, str]) -> State:
    """The state exactly as it was written, provided that it came from the same inputs."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            outline = json.loads(archive["outline"].tobytes())
            found, before = outline["format"], outline["inputs"]
            state = _rebuild(outline["state"], archive) if found == FORMAT else None
    except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile):
        raise InputError(
            f"{path} is damaged, or is not a checkpoint. Delete it to start again."
        ) from None
    if state is None:
        raise InputError(
            f"{path} has format {found}, and this version of fempde reads format {FORMAT}. "
            "Delete it to start again."
        )
    if changed := differences(before, inputs):
        raise InputError(
            f"{path} comes from other inputs: {changed} changed. Delete it to start again."
        )
    return state


def differences(before: dict[str, str], now: dict[str, str]) -> str:
    """The inputs whose digests differ, as a phrase: "the readings and the seed"."""
    names = [name for name in now | before if before.get(name) != now.get(name)]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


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
