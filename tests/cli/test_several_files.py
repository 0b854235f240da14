"""`fit` with a problem file for each run, as far as the call of the workflow."""

from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from cli import ring

from fempde.errors import InputError
from fempde.results.base import Result

BOTH = "fit a/ring.toml b/ring.toml"
NO_TRUTH = (ring.TEXT[ring.TEXT.index("[truth]") :], "")


def write(folder, *edits):
    Path(folder).mkdir(exist_ok=True)
    with chdir(folder):
        ring.write(*edits)


@pytest.fixture
def calls(monkeypatch):
    made = []

    def fit(runs, **options):
        made.append((runs, options))
        return Result(seconds=0)

    monkeypatch.setattr("fempde.workflows.fit.fit", fit)
    return made


def test_each_file_is_a_run_and_a_change_names_its_file(command, calls):
    write("a", NO_TRUTH, ("[data]", "[sampler]\nchains = 3\n[data]"))
    write("b", NO_TRUTH, ("[data]", "[prior]\nf_min = 0.5\n[data]"), ("n = 1.0", "n = 2.0"))
    assert command(BOTH).returncode == 0
    ((runs, options),) = calls
    assert [problem.horizon for problem, _ in runs] == [1, 2]
    assert ([prior.f_min for prior in options["prior"]], options["chains"]) == ([0, 0.5], 3)
    assert "Finished before" in command(f"{BOTH} --out a+b-fit").stderr

    write("b", NO_TRUTH, ("n = 1.0", "n = 2.0"))
    with Path("b/readings.csv").open("a") as table:
        table.write("0.5,0.123,1\n")
    assert "b/readings.csv and [prior] of b/ring.toml changed" in command(BOTH).stderr


@pytest.mark.parametrize(
    "edit",
    [
        ("horizon", "horizn"),
        ("[[0, 1]]", "[[0, 1e60]]"),
        ("[data]", '[data]\ncolumns = { u = "absent" }'),
        ("[truth]", "[prior]\nn = 5\n[truth]"),
        ("horizon", "boundary = { top = 1 }\nhorizon"),
        ("[[0, 1]]\nperiodic = true", "[[0, 0.5]]"),
        ("horizon = 1.0", "horizon = 0.5"),
        ("horizon", "start = 0.3\nhorizon"),
        ('initial = "', 'initial = "log(x - 0.5) + '),
        ("[truth]", "[prior]\nalpha = 0.2\n[truth]"),
    ],
)
def test_a_fault_in_the_second_file_names_it(command, edit):
    write("a")
    write("b", edit)
    with Path("b/readings.csv").open("a") as table:
        table.write("0.5,0.123,1\n")
    assert command(BOTH).stderr.startswith("Error: b/ring.toml")


def test_a_copy_that_still_names_the_same_readings_is_refused(command):
    write("a")
    Path("a/copy.toml").write_text(Path("a/ring.toml").read_text())
    done = command("fit a/ring.toml a/copy.toml")
    assert "Error: a/copy.toml: it has the same readings as run 1" in done.stderr


def test_a_negative_diffusivity_is_bad_input(command):
    write(".", ("horizon", 'diffusivity = "D*(x - 0.5)"\nhorizon'))
    done = command("fit ring.toml")
    assert done.returncode == 2 and "is not positive everywhere" in done.stderr


def test_a_file_given_twice_is_refused(command):
    write("a")
    assert "given twice" in command("fit a/ring.toml a/../a/ring.toml").stderr


def test_simulated_runs_have_independent_noise_and_a_refusal_names_its_run(command, monkeypatch):
    def fit(runs, **options):
        (_, first), (_, second) = runs
        spread = np.mean((first.values - second.values) ** 2) / (2 * ring.NOISE**2)
        assert abs(spread - 1) < 4 * np.sqrt(2 / len(first))
        raise InputError("run 2: a fault")

    monkeypatch.setattr("fempde.workflows.fit.fit", fit)
    write("a")
    write("b")
    assert command(f"{BOTH} --simulated").stderr.endswith("Error: b/ring.toml: a fault\n")
