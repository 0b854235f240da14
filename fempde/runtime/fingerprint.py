"""The fingerprint of an input, by which work that was done on other inputs is refused.

Stored folders and checkpoints hold these digests, so the rules here are part of their format.
"""

import dataclasses
import hashlib
import inspect
from collections.abc import Callable, Iterator, Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from fempde.errors import InputError

type Essence = Callable[[Any], Any]


def fingerprint(value: Any, essence: Essence = lambda value: value) -> str:
    """A digest of numbers, text, arrays, and any nest of sequences, mappings and objects.

    An object counts by its `stated` fields, so giving its class a new optional field changes no
    digest. `essence` sees every value first, and may put what matters of it in its place.
    """
    digest = hashlib.sha256()
    for part in _parts(essence(value), essence):
        digest.update(len(part).to_bytes(8, "little"))
        digest.update(part)
    return digest.hexdigest()


def _parts(value: Any, essence: Essence) -> Iterator[bytes]:
    match value:
        case None | bool() | np.bool_():
            yield str(value).encode()
        case str():
            yield b"text"
            yield value.encode(errors="surrogatepass")
        case Real():  # 1 and 1.0 are the same, and a seed keeps all its digits
            whole = isinstance(value, Integral) or float(value).is_integer()
            yield repr(int(value) if whole else float(value)).encode()  # type: ignore[call-overload]
        case np.ndarray() if value.dtype.kind in "biuf":
            yield f"array {value.shape}".encode()
            yield value.astype("<f8", copy=False).tobytes()
        case list() | tuple() | np.ndarray():
            yield b"sequence"
            yield from (fingerprint(item, essence).encode() for item in value)
        case set() | frozenset():
            yield b"set"
            yield from sorted(fingerprint(item, essence).encode() for item in value)
        case Mapping():
            yield b"mapping"
            yield from (fingerprint(item, essence).encode() for item in value.items())
        case _ if _has_fields(value):
            yield from _parts(stated(value), essence)
        case _:
            yield repr(value).encode()


def stated(value: Any, *, without: tuple[str, ...] = ()) -> dict[str, Any]:
    """The public fields of a dataclass, a pydantic model or a plain object, sorted by name.

    Those at their defaults are left out, and so are those named in `without`.
    """
    defaults: dict[str, Any]
    if dataclasses.is_dataclass(value):
        defaults = {
            each.name: each.default_factory() if callable(each.default_factory) else each.default
            for each in dataclasses.fields(value)
            if each.compare
        }
    elif fields := getattr(type(value), "model_fields", None):
        defaults = {
            name: each.get_default(call_default_factory=True) for name, each in fields.items()
        }
    else:
        arguments = inspect.signature(type(value)).parameters
        defaults = {
            name: arguments[name].default if name in arguments else None for name in vars(value)
        }
    return {
        name: getattr(value, name)
        for name, default in sorted(defaults.items())
        if not (name.startswith("_") or name in without or _same(getattr(value, name), default))
    }


def _has_fields(value: Any) -> bool:
    plain = hasattr(value, "__dict__") and type(value).__repr__ is object.__repr__
    return plain or dataclasses.is_dataclass(value) or hasattr(type(value), "model_fields")


def _same(value: Any, default: Any) -> bool:
    if default is None and isinstance(value, Mapping):  # an argument left out, kept as {}
        return not value
    if isinstance(value, np.ndarray) or isinstance(default, np.ndarray):
        return isinstance(default, np.ndarray) and np.array_equal(value, default)
    return (type(value) is type(default) or isinstance(value, Real)) and bool(value == default)


def file_hash(path: Path) -> str:
    """The SHA-256 of a file's content."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def differences(before: Mapping[str, str], now: Mapping[str, str]) -> str:
    """The inputs whose digests differ, as a phrase: "the readings and the seed"."""
    names = [name for name in {**now, **before} if before.get(name) != now.get(name)]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
