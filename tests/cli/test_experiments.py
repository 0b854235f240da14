"""The problem files of the pages on experiments, on the readings that `init` writes."""

import json
import re
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fempde
from fempde.inputs.problem_file import read_problem_file
from fempde.workflows import from_file
from fempde.workflows.runs import experiments_of

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language="toml"):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / f"{page}.md").read_text(), re.DOTALL)


def angstrom(rng, D=3e-5, loss=1e-3):
    """A periodic wave in a rod without end."""
    t, x = np.arange(0, 1500, 3.0)[:, None], np.array([0, 0.05])
    wave = np.exp(2j * np.pi * t / 200 - x * np.sqrt((loss + 2j * np.pi / 200) / D)).real
    u = 21 + 10 * np.exp(-x * np.sqrt(loss / D)) + 4 * wave + 0.02 * rng.normal(size=wave.shape)
    pd.DataFrame({"Time": t[:, 0], "T1": u[:, 0], "T2": u[:, 1]}).to_csv("readings.csv")
    return {"D": D}


def recovery_curve(rng, D=0.5, depth=0.7, radius=1.5):
    """The mean over a disk of a Gaussian that spreads in the plane."""
    t = np.arange(100) / 10
    u = 1 - depth / 2 * -np.expm1(-2 * radius**2 / (radius**2 + 8 * D * t))
    pd.DataFrame({"Time": t, "Mean": u + 0.003 * rng.normal(size=len(t))}).to_csv("curve.csv")
    return {"D": D, "depth": depth}


CASES = pytest.mark.parametrize(
    "page, block, start, shape",
    [
        ("rod", 0, "rod", (8, 300)),
        ("rod", 1, angstrom, (2, 500)),
        ("flash", 0, "flash", (1, 1000)),
        ("soil", 0, "soil", (5, 192)),
        ("soil", 1, "layers", (7, 144)),
        ("bleach", 0, "bleach", (520, 20)),
        ("bleach", 1, recovery_curve, (1, 100)),
    ],
)


def prepare(command, page, block, start):
    """Writes the page's problem file beside readings for it, and returns their truth."""
    Path("page.toml").write_text(blocks(page)[block])
    if callable(start):
        return start(np.random.default_rng(0))
    assert command(f"init {start} --out .").returncode == 0
    stated = tomllib.loads(Path("problem.toml").read_text())
    return {k: v for k, v in stated["truth"].items() if k in ("D", *stated.get("unknowns", ()))}


@CASES
def test_the_problem_file_fits_its_instruments_files(command, page, block, start, shape):
    prepare(command, page, block, start)
    file = read_problem_file("page.toml")
    problem = from_file.problem_of(file, from_file.domain_for(file))
    (experiment,) = experiments_of(problem, from_file.readings_of(file), from_file.prior_of(file))
    experiment.located(problem.domain.mesh())
    assert (len(experiment.raw.sensors), len(experiment.raw.times)) == shape
    if start == "bleach":
        exec(blocks(page, "python")[0], names := {"fempde": fempde})
        assert (names["readings"].values == experiment.raw.values).all()
        assert (names["problem"].domain.bounds == problem.domain.bounds).all()


@pytest.mark.slow
@CASES
def test_the_problem_file_finds_the_truth(command, page, block, start, shape):
    truth = prepare(command, page, block, start)
    done = command("fit page.toml --method laplace --json")
    assert done.returncode == 0, done.stdout + done.stderr
    for name, value in truth.items():
        found = json.loads(done.stdout)["parameters"][name]
        assert abs(found["mean"] - value) < 3 * found["sd"] < 0.2 * value


def test_a_radius_is_read_only_with_a_geometry(command):
    Path("r.csv").write_text("t,r (cm),z (cm),u\n1,0.5,2,7\n2,0.25,1,8\n")
    text = '[data]\nfile = "r.csv"\n[equation]\ninitial = 1\n[domain]\nbox = [[0, 1], [0, 3]]\n'
    Path("p.toml").write_text(text)
    done = command("fit p.toml")
    assert done.returncode == 2
    assert re.search(r"r.csv.*'r \(cm\)' is a radius.*geometry", done.stderr)
    Path("p.toml").write_text(text + 'geometry = "cylinder"')
    assert read_problem_file("p.toml").readings().sensors.tolist() == [[0.25, 1], [0.5, 2]]
