"""An installation that cannot be written, and the lists of what it needs."""

import fcntl
import importlib.util
import os
import re
import tomllib
from pathlib import Path

import pytest
from cli.launch import launch

from fempde.runtime.caches import provide_caches

ROOT = Path(__file__).parents[2]
SCRIPT = """
import fempde, matplotlib, numba
from dolfinx import jit

numba.njit(cache=True)(lambda: 1)
print(matplotlib.get_cachedir(), jit.get_options()["cache_dir"])
"""


@pytest.mark.slow
def test_the_libraries_find_caches_without_a_home_or_a_writable_package(tmp_path):
    Path("script.py").write_text(SCRIPT)
    Path("__pycache__").touch()  # a file in a folder's place stops even root
    bare = {"HOME": os.devnull, "TMPDIR": str(tmp_path), "PATH": os.environ["PATH"]}
    done = launch("script.py", env=bare)
    assert (done.returncode, done.stderr) == (0, "")
    assert [Path(each).parents[1] for each in done.stdout.split()] == [tmp_path] * 2


def test_a_temporary_cache_that_others_can_write_is_not_used(tmp_path, monkeypatch):
    planted = tmp_path / f"fempde-cache-{os.getuid()}"
    planted.mkdir()
    planted.chmod(0o777)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    monkeypatch.setenv("MPLCONFIGDIR", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    provide_caches()
    assert Path(os.environ["XDG_CACHE_HOME"]).stat().st_mode & 0o777 == 0o700


def test_the_environment_is_locked_as_nfs_requires(tmp_path, monkeypatch):
    spec = importlib.util.spec_from_file_location("tool", ROOT / "tools" / "make_environment.py")
    spec.loader.exec_module(tool := importlib.util.module_from_spec(spec))
    # NFS turns flock into this lock, which fails on a file that is open only for reading.
    monkeypatch.setattr(fcntl, "flock", fcntl.lockf)
    monkeypatch.setattr(tool, "pip_install", pytest.fail)
    (tmp_path / ".env").mkdir()
    (tmp_path / ".env" / ".made-from").write_text("stamp")
    tool.main(tmp_path / ".env", "stamp")
    assert (tmp_path / ".env.lock").exists()


def test_pip_and_conda_are_given_the_same_bounds():
    text = (ROOT / "environment.yml").read_text()
    text = text.replace("python-gmsh", "gmsh")
    bounded = {"".join(each) for each in re.findall(r"- (\S+) (>=\S+)", text)}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert bounded == set(project["dependencies"])
