"""Each command against a closed form, and its refusals."""

import json
from pathlib import Path

import arviz
import numpy as np
import pandas as pd
import pytest
from cli import ring
from cli.launch import FEMPDE, launch

import fempde
from fempde.cli.options import seconds
from fempde.results import prediction

BOX = "box = [[0, 1]]\nperiodic = true"


def test_mesh_describes_the_domain_of_a_problem(command):
    ring.write(("periodic = true", "periodic = true\ncells = 10"))
    summary = json.loads(command("mesh ring.toml --json").stdout)
    assert (summary["dimension"], summary["cells"], summary["vertices"]) == (1, 10, 10)
    assert summary["measure"] == pytest.approx(1)
    assert Path("ring-mesh/mesh.png").read_bytes().startswith(b"\x89PNG")


def test_solve_gives_u_at_the_rows_of_a_table_in_their_order(command):
    ring.write(("horizon = 1.0", ""))
    assert command("solve ring.toml --at readings.csv").returncode == 0
    asked, solved = pd.read_csv("readings.csv"), pd.read_csv("ring-solve/solution.csv")
    assert solved[["t", "x"]].equals(asked[["t", "x"]])
    np.testing.assert_allclose(solved.u, ring.exact(asked.t, asked.x), atol=1e-5)


def test_simulate_adds_the_noise_of_the_design(command):
    ring.write()
    command("simulate ring.toml")
    drawn = pd.read_csv("ring-simulate/data.csv")
    errors = (drawn.u - ring.exact(drawn.t, drawn.x)) / ring.NOISE
    assert abs(np.mean(errors**2) - 1) < 3 * np.sqrt(2 / len(drawn))


def test_fit_finds_theta_and_extends_its_chains(command):
    ring.write(ring.CONSTANT_F)
    done = command("fit ring.toml --ess 400 --json")
    assert done.returncode == 0
    theta = json.loads(done.stdout)["theta"]
    assert abs(theta["mean"] - ring.THETA) < 3 * theta["sd"] < 0.1 * ring.THETA
    first = arviz.from_netcdf("ring-fit/posterior.nc").posterior["theta"].values

    assert json.loads(done.stdout)["settings"]["command"] == "fempde fit ring.toml --ess 400 --json"
    assert json.loads(command("fit ring.toml --ess 1200 --json").stdout)["ess"] >= 1200
    longer = fempde.load("ring-fit").draws["theta"]
    assert longer.shape[1] > first.shape[1]
    np.testing.assert_array_equal(longer[:, : first.shape[1]], first)


@pytest.mark.parametrize(
    "options", [pytest.param("--ess 200", marks=pytest.mark.slow), "--method laplace"]
)
def test_a_finished_fit_predicts_at_the_rows_of_each_table_that_it_is_given(command, options):
    ring.write()
    theta = json.loads(command(f"fit ring.toml {options} --json").stdout)["theta"]
    for rows in 40, 3:
        t, x = np.random.default_rng(rows).uniform(size=(2, rows)) * [[1.5], [1]]
        pd.DataFrame({"x": x, "t": t}).to_csv("at.csv", index=False)
        done = command(f"fit ring.toml {options} --at at.csv --json")
        assert json.loads(done.stdout)["theta"] == theta
        u = pd.read_csv("ring-fit/prediction.csv")
        assert list(u) == ["t", "x", "mean", "sd", "lower", "upper"]
        np.testing.assert_allclose(u[["t", "x"]].T, [t, x])
        assert (abs(u["mean"] - ring.exact(t, x)) < 4 * u.sd).all()
        assert (u.sd < ring.NOISE / 2).all()
        np.testing.assert_allclose(u.upper - u.lower, 2 * 1.96 * u.sd, rtol=0.2)
    assert "Finished before" in command(f"fit ring.toml {options} --at at.csv").stderr
    assert "is an input" in command(f"fit ring.toml {options} --at ring-fit/prediction.csv").stderr


@pytest.mark.parametrize(
    ("row", "cause"), [("0.5,1.5", "outside the domain"), ("-1,0.5", "before the start")]
)
def test_a_row_that_cannot_be_predicted_is_refused_before_the_fit(command, row, cause):
    ring.write(("periodic = true", ""))
    Path("at.csv").write_text(f"t,x\n0.5,0.5\n{row}\n")
    done = command("fit ring.toml --at at.csv")
    assert done.returncode == 2
    assert done.stderr.startswith("Error: at.csv, row 3")
    assert cause in done.stderr


def test_a_grid_of_predictions_is_its_pairs_whatever_the_batches(monkeypatch):
    ring.write()
    problem = fempde.Problem(fempde.Domain.box([0, 1], periodic=True), initial="2 + cos(2*pi*x)")
    readings = fempde.Observations.read("readings.csv", noise=ring.NOISE)
    result = fempde.fit(problem, readings, method="laplace", ess=20)
    x, t = np.r_[0.7, 0.7, 0.9:0.1:12j], np.r_[0, 0.002, 1.2:0.1:12j]
    pairs = result.predict_at(x, t)
    monkeypatch.setattr(prediction, "VALUES_AT_ONCE", 100)
    grid = result.predict(x, t)
    np.testing.assert_allclose(grid.mean, ring.exact(t[:, None], x), atol=ring.NOISE)
    np.testing.assert_allclose(np.diag(grid.upper), pairs.upper, rtol=1e-10)


def test_a_fit_in_white_noise_states_n(command):
    ring.write((ring.TEXT[ring.TEXT.index("[design]") :], "[design]\nn = 1e6"))
    shown = command("fit ring.toml --simulated --method laplace").stdout
    assert "n = 1e6" in shown
    assert "noise sd" not in shown


def test_a_result_in_doubt_is_written_and_exits_with_3(command):
    ring.write(('"2 + cos(2*pi*x)"', "2.0"))
    for _ in "first", "shown again":
        done = command("information ring.toml --json")
        assert done.returncode == 3
        assert not json.loads(done.stdout)["identifiable"]


def test_information_matches_the_closed_form(command):
    ring.write()
    summary = json.loads(command("information ring.toml --json").stdout)
    assert summary["ordinary"] == pytest.approx(1.73260990, rel=1e-4)
    assert summary["efficient"] == pytest.approx(0.14201624, rel=1e-3)


@pytest.mark.parametrize(
    ("line", "edit", "cause"),
    [
        ("fit ring.toml", ("horizon", "horizn"), "Did you mean 'horizon'?"),
        ("fit ring.toml", ('file = "readings', 'file = "reading'), "reading.csv does not exist"),
        ("fit ring.toml", ("[[0, 1]]\nperiodic = true", "[[0, 0.5]]"), "readings.csv, row"),
        ("solve ring.toml", ("theta = 0.1", "theta = -1"), "must be positive"),
        ("solve ring.toml", ("[[0, 1]]", "[[0, 1e60]]"), "ring.toml: the box"),
        ("solve ring.toml", ("horizon", "boundary = { top = 1 }\nhorizon"), "ring.toml: "),
        ("simulate ring.toml", ('"2 + cos(2*pi*x)"', '"data"'), "give initial in [truth]"),
        ("simulate ring.toml", (ring.TEXT[ring.TEXT.index("[design]") :], ""), "a [design]"),
        ("mesh ring.toml", (BOX, 'mesh = "readings.csv"\ncells = 4'), "cells applies to a box"),
        ("solve ring.toml --at absent.csv", ("", ""), "absent.csv does not exist"),
        ("fit ring.toml --ranks-per-chain 2", ("", ""), "cannot be made from 1 rank"),
        ("fit ring.toml --max-time soon", ("", ""), "'soon' is not a time"),
        ("fit ring.toml --seed -1", ("", ""), "--seed"),
        ("study coverage ring.toml --replicates 2 --n nan", ("", ""), "--n must be a positive"),
        ("mesh readings.csv", ("", ""), "readings.csv"),
        ("fit readings.csv", ("", ""), "is not a problem file"),
        ("spde simulate ring.toml --snapshots 100000000", ("", ""), "--snapshots"),
        ("fit ring.toml", ("[truth]", "[sampler]\nchains = 4097\n[truth]"), "4096"),
        ("fit ring.toml --no-such-option", ("", ""), "--no-such-option"),
        ("demo dsk", ("", ""), "Did you mean 'disk'?"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(command, line, edit, cause):
    ring.write(edit)
    done = command(line)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.count("Error: ") == 1
    assert cause in done.stderr


@pytest.mark.parametrize(
    ("arguments", "absent"), [("--help", "numpy"), ("fit ring.toml", "mpi4py")]
)
def test_help_and_refusals_come_before_the_slow_imports(arguments, absent):
    ring.write(("horizon", "horizn"))
    imports = launch("-X", "importtime", *FEMPDE, *arguments.split()).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "typer" in loaded
    assert not loaded & {absent, "dolfinx", "numba", "scipy", "pandas", "rich"}


def test_a_time_limit_may_have_a_unit():
    assert {seconds(text) for text in ["5400", "5400s", "90m", "1.5h", "01:30:00"]} == {5400}


def test_every_public_name_can_be_imported():
    for name in fempde.__all__:
        assert getattr(fempde, name).__name__.endswith(name)
    assert not hasattr(fempde, "absent")
