"""Make the environment of environment.yml and install the checkout into it, without conda.

Called by ./run as `make_environment.py PREFIX STAMP`. It needs only Python 3 and pip.
"""

import asyncio
import fcntl
import importlib
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Neither an editable package nor conda's pure ones come compiled, and Python may be told not to
# keep what it compiles. That would cost every command two seconds, so all of it is imported once.
COMPILE = """
import importlib, pkgutil, sys
sys.dont_write_bytecode = False
import fempde, charset_normalizer, h5py, jinja2, meshio, pandas, threadpoolctl
for module in pkgutil.walk_packages(fempde.__path__, "fempde."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
"""


async def install_packages(prefix: Path) -> list[str]:
    """Those of conda-forge. Returns those that the last entry leaves to pip."""
    import rattler
    import yaml

    wanted = yaml.safe_load((ROOT / "environment.yml").read_text())
    *packages, last = wanted["dependencies"]
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(wanted["channels"], packages, virtual_packages=machine)
    await rattler.install(records, target_prefix=prefix, show_progress=sys.stderr.isatty())
    return last["pip"]


def pip_install(python: str, *arguments: str) -> None:
    quiet = ["--quiet", "--quiet", "--disable-pip-version-check"]
    subprocess.run([python, "-m", "pip", "install", *quiet, *arguments], check=True)


def main(prefix: Path, stamp: str) -> None:
    record = prefix / ".made-from"
    # Under mpirun every rank arrives here at once: one works and the others wait.
    # NFS grants an exclusive lock only on a file that is open for writing.
    with prefix.with_name(f"{prefix.name}.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        made_from = record.read_text() if record.exists() else ""
        if made_from == stamp:
            return
        if made_from.partition("\n")[0] != stamp.partition("\n")[0]:
            shutil.rmtree(prefix, ignore_errors=True)
        print(f"Setting up {prefix} (a 600 MB download the first time) ...")
        with tempfile.TemporaryDirectory() as installer:
            pip_install(sys.executable, "--target", installer, "py-rattler", "pyyaml")
            sys.path.insert(0, installer)
            importlib.invalidate_caches()
            others = asyncio.run(install_packages(prefix))
        python = str(prefix / "bin" / "python")
        pip_install(python, *others)
        pip_install(python, "--no-deps", "--no-build-isolation", "--editable", str(ROOT))
        subprocess.run([python, "-c", COMPILE], check=False)
        record.write_text(stamp)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
