"""A lock that keeps a second run out of a folder, and that no kill leaves held."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fempde.errors import InputError


@contextmanager
def exclusive(path: Path, refusal: str) -> Iterator[None]:
    """Holds the lock of `path`, in a file beside it, or raises InputError(refusal) at once."""
    lock = path.with_name(f".{path.name}.lock")
    while True:
        with lock.open("a") as file:  # NFS locks only a file that is open for writing
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(refusal) from None
            except OSError:  # a file system without locks, such as Lustre mounted without flock
                pass
            if not _still_named(file.fileno(), lock):
                continue  # its last holder removed it just now
            try:
                yield
            finally:
                with suppress(OSError):
                    lock.unlink()
            return


def _still_named(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False
