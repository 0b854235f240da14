import json
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from output import made_up

from fempde.errors import InputError
from fempde.inputs.observations import Observations
from fempde.results.base import Result
from fempde.results.mesh import MeshResult
from fempde.results.simulate import SimulateResult
from fempde.results.stored import load

SAMPLE = Path(__file__).with_name("format_1")


@pytest.fixture(autouse=True)
def without_reports(monkeypatch):
    monkeypatch.setattr(Result, "has_report", False)


@pytest.mark.parametrize(("name", "degree"), [("ring", 4), ("torus", 3), ("tube", 3), ("cube", 4)])
def test_a_fit_comes_back_whole_however_its_dofs_were_numbered(tmp_path, name, degree):
    mesh = made_up.MESHES[name]()
    saved = made_up.fit(mesh, degree, doubts=("A doubt.",), notes=("A note.",))
    saved.save(tmp_path)
    with h5py.File(tmp_path / "posterior.nc", "r+") as file:
        order = np.random.default_rng(0).permutation(saved.unknowns)
        file["mesh/dofs"][...] = np.argsort(order)[file["mesh/dofs"][...]]
        for array in (file["absorption/basis"], file["absorption/direction"]):
            array[...] = array[...][..., order]
    loaded = load(tmp_path)
    points = saved.observations.sensors
    assert loaded.absorption.draws(points) == pytest.approx(saved.absorption.draws(points))
    assert np.array_equal(loaded.least_favourable_direction, saved.least_favourable_direction)
    assert loaded.absorption.space.mesh.boundaries.keys() == mesh.boundaries.keys()
    assert loaded.observations.to_frame().equals(saved.observations.to_frame())
    assert np.array_equal(loaded.draws["length"], saved.draws["length"])
    for field in ("doubts", "notes", "settings", "seed", "noise", "budget", "ess", "rhat"):
        assert getattr(loaded, field) == getattr(saved, field)
    assert repr(loaded) == repr(saved)


@pytest.mark.parametrize("engine", ["h5netcdf", "netcdf4"])
def test_arviz_opens_the_posterior(tmp_path, engine):
    import arviz

    saved = made_up.fit(made_up.box(2, 2))
    tree = arviz.from_netcdf(saved.save(tmp_path) / "posterior.nc", engine=engine)
    assert tree.posterior["coefficients"].dims == ("chain", "draw", "mode")
    assert tree.posterior["theta"].dims == ("chain", "draw")
    assert np.array_equal(2 * tree.posterior["D"], saved.draws["theta"])
    assert 300 < arviz.ess(tree)["theta"] < 500  # of 400 independent draws


def test_the_sample_of_format_1_still_loads():
    """A fit of readings simulated on the ring at theta = 0.1 and f = 1 + sin(2 pi x)/2."""
    result, summary = load(SAMPLE), json.loads((SAMPLE / "summary.json").read_text())
    assert summary["format"] == 1
    assert result.theta.interval() == pytest.approx(summary["theta"]["interval"])
    assert abs(result.theta.mean - 0.1) < 3 * result.theta.sd < 0.02
    x = np.linspace(0, 1, 9)
    f = result.absorption.draws(x[:, None]).mean(axis=0)
    assert f == pytest.approx(1 + np.sin(2 * np.pi * x) / 2, abs=0.1)
    with pytest.raises(InputError, match="cannot predict"):
        result.predict([0.5], [1.0])


def test_information_comes_back_on_a_periodic_space(tmp_path):
    saved = made_up.information(made_up.box(2, 4, periodic=True), 3)
    loaded = load(saved.save(tmp_path))
    assert loaded.summary() == saved.summary()
    direction = loaded.least_favourable_direction
    assert len(direction.x.array) == 12**2
    expected = made_up.waves(direction.function_space.tabulate_dof_coordinates()[:, :2], 3)[2]
    assert direction.x.array == pytest.approx(expected)


def test_a_study_comes_back_with_its_blanks(tmp_path):
    saved = made_up.study()
    loaded = load(saved.save(tmp_path))
    assert (loaded.rows, loaded.replicates) == (saved.rows, saved.replicates)


def test_simulated_readings_read_back(tmp_path):
    readings = made_up.fit(made_up.box(2, 2)).observations
    SimulateResult(seconds=0, observations=readings).save(tmp_path)
    assert Observations.read(tmp_path / "data.csv").values == pytest.approx(readings.values, 1e-15)


def test_other_commands_come_back_as_their_summary(tmp_path):
    saved = MeshResult(made_up.box(2, 4, periodic=[True, False]), "strip")
    summary = load(saved.save(tmp_path)).summary()
    assert [summary[key] for key in ("dimension", "cells", "vertices")] == [2, 32, 20]
    assert summary["boundaries"] == {"bottom": 4, "top": 4}
    assert str(load(tmp_path)) == str(saved)


def test_what_cannot_be_loaded_is_refused_with_the_cause(tmp_path):
    with pytest.raises(InputError, match="no finished result"):
        load(tmp_path)
    made_up.fit(made_up.box(1, 3)).save(tmp_path)
    (tmp_path / "posterior.nc").write_bytes(b"cut short")
    with pytest.raises(InputError, match="damaged"):
        load(tmp_path)
    (tmp_path / "summary.json").write_text('{"format": 3, "version": "9.0"}')
    with pytest.raises(InputError, match=r"format 3, from fempde 9\.0.*upgrade"):
        load(tmp_path)


def test_a_save_that_fails_leaves_the_last_result_whole(tmp_path):
    result = made_up.fit(made_up.box(1, 3))
    before = {path: path.read_bytes() for path in result.save(tmp_path).iterdir()}
    with pytest.raises(ValueError):
        replace(result, fitted=np.zeros((2, 2))).save(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_named_unknowns_and_several_runs_come_back_whole(tmp_path):
    runs = made_up.named(1, doubts=("Only this one.",)), made_up.fit(made_up.box(1, 3))
    saved = made_up.named(runs=runs, between_runs_sd=1e-8)
    loaded = load(saved.save(tmp_path))
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert loaded.summary() == summary
    assert summary["theta"] is summary["D"] is summary["runs"][0]["D"] is None
    assert summary["runs"][1]["D"]["mean"] == pytest.approx(0.05, rel=1e-3)
    assert summary["parameters"]["D_deep"]["sd"] == pytest.approx(1e-8, rel=0.15)
    assert "µm²/s" in summary["headline"]
    assert summary["overview"]["immobile fraction"].startswith("none seen")
    for back, was in zip((loaded, *loaded.runs), (saved, *runs), strict=True):
        assert back.draws.keys() == was.draws.keys()
        assert all(np.array_equal(back.draws[name], each) for name, each in was.draws.items())
        assert np.array_equal(back.residuals, was.residuals)
        for field in ("doubts", "challenges", "uncertainty", "log_evidence"):
            assert getattr(back, field) == getattr(was, field)
    with pytest.raises(InputError, match=r"no unknown is called D.*D_top, D_deep"):
        _ = loaded.theta


def test_a_mesh_keeps_its_regions_and_its_tolerance(tmp_path):
    regions = {"glue": np.array([3]), "copper": np.array([0, 1, 2])}
    mesh = replace(made_up.box(1, 4), regions=regions, tolerance=0.01)
    back = load(made_up.fit(mesh).save(tmp_path)).absorption.space.mesh
    assert {name: list(each) for name, each in back.regions.items()} == {
        "glue": [3],
        "copper": [0, 1, 2],
    }
    assert back.tolerance == 0.01
