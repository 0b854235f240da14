"""Forms compiled by FFCx, in a cache that neither a kill nor another process can spoil."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import ffcx
import numpy as np
import ufl
from dolfinx.fem.forms import CompiledForm
from ffcx.codegeneration.jit import compile_forms
from ffcx.naming import compute_signature

_FLAGS = ["-O2", "-g0", "-ftree-vectorize", "-fvect-cost-model=cheap"]


def compiled(forms: list[ufl.Form]) -> list[CompiledForm]:
    """The forms, from one run of the compiler or from the cache. No rank waits for another.

    FFCx takes a half-written entry of its cache for another process at work, and waits in vain.
    So each process compiles in a folder of its own, which enters the cache whole, by a rename.
    """
    options = ffcx.get_options({"scalar_type": np.float64})

    def load(folder: Path) -> list[CompiledForm]:
        made, module, code = compile_forms(forms, options, folder, cffi_extra_compile_args=_FLAGS)
        return [CompiledForm(*pair, module, code, np.float64) for pair in zip(forms, made)]

    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "fempde", "forms")
    entry = cache / compute_signature(forms, f"{sys.version}{options}{_FLAGS}")
    if os.access(entry, os.R_OK):
        return load(entry)
    with suppress(OSError):
        cache.mkdir(parents=True, exist_ok=True)
    home = cache if os.access(cache, os.W_OK) else None
    with tempfile.TemporaryDirectory(dir=home, ignore_cleanup_errors=True) as scratch:
        with own_compiler():
            found = load(Path(scratch, "forms"))
        with suppress(OSError):  # another process was first, or there is no cache
            Path(scratch, "forms").rename(entry)
    return found


@contextmanager
def own_compiler() -> Iterator[None]:
    """The C compiler is sought on PATH, which lacks it if the environment is not activated."""
    path = os.environ.get("PATH", os.defpath)
    os.environ["PATH"] = f"{Path(sys.prefix, 'bin')}{os.pathsep}{path}"
    try:
        yield
    finally:
        os.environ["PATH"] = path
