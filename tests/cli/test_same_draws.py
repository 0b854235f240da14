"""One seed gives the same draws, whatever the ranks and however the run is broken off."""

import os
import signal
import time
from contextlib import chdir, suppress
from pathlib import Path

import numpy as np
import pytest
import xarray
from cli import ring
from cli.launch import FEMPDE, finish, launch, start, wait_for_stage

SHORT = ("fit", "ring.toml", "--out=out", "--ess=200")
LONG = ("fit", "ring.toml", "--out=out", "--ess=20000")  # long enough for several checkpoints
TWO_CHAINS = ("[truth]", "[sampler]\nchains = 2\n[truth]")


def draws():
    with xarray.open_dataset("out/posterior.nc", group="posterior", engine="h5netcdf") as posterior:
        return posterior.load().drop_attrs()


def fit(arguments, **options):
    done = launch(*FEMPDE, *arguments, **options)
    assert done.returncode == 0, done.stderr
    return draws()


def unbroken(folder, arguments):
    with chdir(folder):
        ring.write(TWO_CHAINS)
        began = time.monotonic()
        return fit(arguments), time.monotonic() - began


@pytest.fixture(scope="module")
def short(tmp_path_factory):
    return unbroken(tmp_path_factory.mktemp("short"), SHORT)[0]


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    return unbroken(tmp_path_factory.mktemp("long"), LONG)


@pytest.fixture(autouse=True)
def problem(in_an_empty_folder):
    ring.write(TWO_CHAINS)


@pytest.mark.slow
def test_a_fit_does_not_load_xarray():
    done = launch("-X", "importtime", *FEMPDE, *SHORT)
    assert done.returncode == 0
    assert "xarray" not in done.stderr


def test_chains_differ_from_each_other(short):
    assert not np.intersect1d(*short["theta"].values).size


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [2, pytest.param(3, id="more ranks than chains")])
def test_the_number_of_ranks_changes_no_draw(short, ranks):
    assert fit(SHORT, ranks=ranks).equals(short)


def test_a_fit_stopped_by_the_time_limit_resumes_on_other_ranks(short, command):
    assert launch(*FEMPDE, *SHORT, "--max-time=0").returncode == 4
    assert not Path("out/summary.json").exists()
    assert "the seed changed" in command(" ".join([*SHORT, "--seed=1"])).stderr
    assert fit(SHORT, ranks=2).equals(short)


@pytest.mark.slow
def test_meshes_spread_over_two_ranks_each_give_the_same_posterior(short):
    spread = fit((*SHORT, "--ranks-per-chain=2"), ranks=4)["theta"]
    assert abs(spread.mean() - short["theta"].mean()) < 3 * short["theta"].std() * np.sqrt(2 / 200)


def test_a_study_stopped_and_then_added_to_equals_one_made_at_once(command):
    study = "study coverage ring.toml --method laplace"
    assert command(f"{study} --replicates 5 --out parts --max-time 0").returncode == 4
    assert command(f"{study} --replicates 6 --out parts").returncode == 0
    assert command(f"{study} --replicates 6 --out whole").returncode == 0
    assert Path("parts/replicates.csv").read_text() == Path("whole/replicates.csv").read_text()


@pytest.mark.slow
def test_a_fit_stopped_by_sigterm_resumes(long):
    process = start(*FEMPDE, *LONG, ranks=2)
    wait_for_stage(process, "Sampling")
    process.terminate()
    assert finish(process).returncode == 4
    assert fit(LONG, ranks=2).equals(long[0])


def family(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [pid, *(each for child in children for each in family(int(child)))]


def kill(process):
    """Kills every rank at once, as a scheduler does."""
    with suppress(FileNotFoundError):
        for pid in reversed(family(process.pid)):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
    finish(process)


def kill_when(process, happened):
    while process.poll() is None and not happened():
        time.sleep(1e-4)
    process.kill()
    assert finish(process).returncode == -signal.SIGKILL


@pytest.mark.slow
@pytest.mark.parametrize("eighth", range(8))
def test_a_fit_killed_at_a_random_moment_resumes(long, eighth):
    expected, seconds = long
    process = start(*FEMPDE, *LONG, ranks=1 + eighth % 2)
    time.sleep(seconds * (eighth + np.random.default_rng().random()) / 8 / (1 + eighth % 2))
    kill(process)
    assert fit(LONG).equals(expected)


@pytest.mark.slow
def test_a_fit_killed_during_compilation_resumes(long):
    cache = Path("numba").resolve()
    cold = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    kill_when(start(*FEMPDE, *LONG, env=cold), lambda: any(cache.rglob("*.nbi*")))
    at_the_kill = len(list(cache.rglob("*.nbc")))
    assert fit(LONG, env=cold).equals(long[0])
    assert len(list(cache.rglob("*.nbc"))) > at_the_kill


@pytest.mark.slow
def test_a_fit_killed_during_a_checkpoint_resumes(long):
    def writing_over_a_checkpoint():
        return Path("out/checkpoint.npz").exists() and any(Path("out").glob(".partial-*.npz"))

    while not writing_over_a_checkpoint():  # the write may end before the signal arrives
        kill_when(start(*FEMPDE, *LONG), writing_over_a_checkpoint)
    assert fit(LONG).equals(long[0])
    assert not any(Path("out").glob(".partial-*"))
