"""The best places for sensors."""

import json
import re
import tomllib
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

import fempde
from fempde import Design, Domain, InputError, Problem
from fempde.cli.main import execute
from fempde.efficiency.candidates import candidates, regular_grid
from fempde.efficiency.exchange import choose

SPOT = Problem(Domain.box([0, 1]), initial="5*exp(-(x - 0.33)^2/0.004)", horizon=1)
TRUTH = {"theta": 0.004, "absorption": "1 + 0.5*sin(3*x)"}


@pytest.mark.parametrize("freedom", [0, 10])
def test_no_exchange_improves_on_the_chosen_rows_by_dense_algebra(freedom):
    rows = np.random.default_rng(0).standard_normal((12, 2, 9)) * np.geomspace(30, 0.3, 9)

    def freeing(covariances):
        others = covariances * (np.arange(9) > 0)
        return freedom * others / np.linalg.norm(others, axis=-1, keepdims=True)

    def variance(some):
        hessian = np.tensordot(rows[list(some)], rows[list(some)], ((0, 1), (0, 1)))
        d = freeing(np.linalg.inv(hessian + np.eye(9))[0])
        return np.linalg.inv(hessian + np.linalg.inv(np.eye(9) + np.outer(d, d)))[0, 0]

    chosen = choose(rows, 0, 3, np.eye(12, dtype=bool), freeing)
    near = [each for each in combinations(range(12), 3) if len({*each} & {*chosen}) == 2]
    assert variance(chosen) <= min(map(variance, near))


@pytest.mark.slow
def test_a_layout_halves_the_sd_of_a_grid_as_information_confirms():
    found = fempde.design(SPOT, 6, 40, noise=0.02, spacing=0.03, **TRUTH)
    designs = Design.grid(found.sensors, 40, noise=0.02), Design.grid(6, 40, noise=0.02)
    own, grid = (fempde.information(SPOT, each, **TRUTH).predicted_sd for each in designs)
    assert (found.predicted_sd, found.grid_sd) == pytest.approx((own, grid), rel=0.01)
    assert own < grid / 2
    assert np.diff(found.sensors[:, 0]).min() > 0.03 - 1e-9


def test_a_lone_sensor_goes_where_the_closed_form_is_most_sensitive():
    problem = Problem(Domain.box([0, 1]), initial="sin(pi*x)", boundary=0, horizon=1)
    given = {"noise": 0.01, "D": 0.1, "prior": fempde.Prior(absorption=0)}
    found = fempde.design(problem, 1, 10, candidates=[0.1, 0.45, 0.7], **given)
    t = np.arange(1, 11) / 10
    score = np.pi**2 * t * np.exp(-0.1 * np.pi**2 * t) * np.sin(0.45 * np.pi)
    assert found.sensors.tolist() == [[0.45]]
    assert found.predicted_sd == pytest.approx(0.02 / np.linalg.norm(score), rel=0.01)


def test_candidates_and_their_grid_lie_where_they_should():
    top = candidates(Domain.box([[0, 2], [0, 1]]), "top")
    assert (top[:, 1] == 1).all()
    assert np.diff(top[:, 0]).max() < 0.03
    four = regular_grid(Domain.box([[0, 2], [0, 1]]), 4, top)
    assert four[:, 0] == pytest.approx([0.25, 0.75, 1.25, 1.75], abs=0.03)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"boundary": "lft"}, 'Did you mean "left"'),
        ({"boundary": "left"}, "there are 1"),
        ({"candidates": [0.1, 0.2, 3]}, "candidate 3.* outside"),
        ({"target": "d"}, "Did you mean 'D'"),
        ({"spacing": -1}, "spacing must be"),
        ({"spacing": 0.6}, "only 2 of 3 sensors"),
    ],
)
def test_an_impossible_request_is_refused_with_its_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        fempde.design(SPOT, 3, 10, noise=0.02, **TRUTH, **options)


@pytest.mark.slow
def test_the_command_writes_a_line_that_can_be_pasted_back(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    demo = (Path(__file__).parents[2] / "demos" / "design.toml").read_text()
    Path("a.toml").write_text(text := demo.replace("sensors = 3 ", ""))
    assert execute(["simulate", "a.toml"]) == 2
    assert execute(["design", "a.toml", "--sensors", "9"]) == 0
    placed, line = fempde.load("a-design").summary(), Path("a-design/sensors.toml").read_text()
    assert tomllib.loads(line)["sensors"] == placed["sensors"]
    assert placed["predicted_sd"] < placed["grid_sd"] / 2
    Path("b.toml").write_text(text + line)
    assert execute(["information", "b.toml"]) == 0
    judged = json.loads(Path("b-information/summary.json").read_text())
    assert judged["predicted_sd"] == pytest.approx(placed["predicted_sd"])


@pytest.mark.slow
def test_the_examples_of_the_theory_run_and_agree():
    page, names = (Path(__file__).parents[2] / "docs" / "theory.md").read_text(), {}
    for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(block, names)
    assert names["judged"].predicted_sd == pytest.approx(names["placed"].predicted_sd)
    assert names["checked"].rows[0]["sd_over_efficient"] == pytest.approx(1, abs=0.25)
    assert abs(names["result"].D.mean - 0.002) < 4 * names["result"].D.sd
