"""A place for the caches of numba, FFCx and matplotlib, where the home folder has none."""

import atexit
import os
import shutil
from contextlib import suppress
from pathlib import Path


def provide_caches() -> None:
    """Points the libraries at a temporary folder if need be. They read this as they load."""
    try:
        home = Path.home()
    except RuntimeError:  # a user with no entry in /etc/passwd, as in a container
        os.environ["HOME"] = str(home := _private_folder())
    cache = Path(os.environ.get("XDG_CACHE_HOME") or home / ".cache")
    if not all(_writable(cache / name) for name in ("numba", "fenics", "matplotlib")):
        os.environ["XDG_CACHE_HOME"] = spare = str(_private_folder())
        config = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")
        if not os.access(config, os.X_OK):  # dolfinx fails on one that it may not look into
            os.environ["XDG_CONFIG_HOME"] = spare
        if not _writable(Path(os.environ.get("MPLCONFIGDIR") or config / "matplotlib")):
            os.environ["MPLCONFIGDIR"] = f"{spare}/matplotlib"


def _writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)


def _private_folder() -> Path:
    """The same one for every run if that is safe: whoever can write a cache can run code."""
    import tempfile

    folder = Path(tempfile.gettempdir(), f"fempde-cache-{os.getuid()}")
    with suppress(OSError):
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
        if found.st_uid == os.getuid() and not found.st_mode & 0o077:
            return folder
    folder = Path(tempfile.mkdtemp(prefix="fempde-cache-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
