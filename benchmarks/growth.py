"""Every command and feature on a usual input, and on one ten times larger.

./run python benchmarks/growth.py             the table of docs/speed.md
./run python benchmarks/growth.py fit spde    the rows whose names start so

A command is timed whole. Its Python call is timed by the result's own `seconds`, which leaves out
the imports and the files. Those are by the clock, so the machine must be quiet.
"""

import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

import baseline
import cases
import numpy as np
from speed import succeeding

import fempde

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import apparatus
from spde.paths import spectral_path

PLATE = """
    equation = {{ initial = "sin(2*x + y)", boundary = "sin(2*x + y)*cos(4*t)", horizon = 1 }}
    truth = {{ D = 0.08, absorption = "0.7 + 0.4*x*y" }}
    design = {{ sensors = {sensors}, times = {times}, noise = 0.03 }}
    domain = {{ {domain} }}
"""
BAR = """
    design = {{ sensors = [0.1, 0.3, 0.5, 0.7, 0.9], times = {times}, noise = 0.02 }}
    domain = {{ box = [[0, 1]] }}
"""
FIELD = """
    domain = {{ box = [0, 1] }}
    equation = {{ diffusivity = 0.02, sigma = 0.4, horizon = {horizon}, {more} }}
"""
MEASURE = "measure = { delta = 0.06, locations = 6 }\n"
CUBIC = 'reaction = "8*(u - u^3)", initial = 0'


def plate(sensors=7, times=30, domain="box = [[0, 1.5], [0, 1]]"):
    return PLATE.format(sensors=sensors, times=times, domain=domain)


def meshed(folder, k):
    size = 0.025 / k**0.5
    script = (
        f'SetFactory("OpenCASCADE");\nDisk(1) = {{0, 0, 0, 1, 0.6}};\nMesh.MeshSizeMax = {size};'
    )
    (folder / "part.geo").write_text(script)
    return plate(domain='mesh = "part.geo", degree = 2')


def drawn(folder, text, name="data", seed=0):
    """The problem file, with the readings that it simulates."""
    (folder / "truth.toml").write_text(text)
    succeeding("simulate", "truth.toml", "--seed", seed, "--out", "drawn", "--force", folder=folder)
    shutil.copy(folder / "drawn" / "data.csv", folder / f"{name}.csv")
    return f'data = {{ file = "{name}.csv" }}\n{text}'


def layers(k):
    return f"""{BAR.format(times=100 * k)}
        unknowns = {{ D_coat = [0.01, 1], v = [-1, 1] }}
        truth = {{ D = 0.1, D_coat = 0.04, v = 0.1, absorption = 0.3 }}
        prior = {{ absorption = "constant" }}
        [equation]
        diffusivity = "where(x < 0.6, D, D_coat)"
        velocity = ["v"]
        initial = 0
        boundary = {{ left = "3*sin(2*t)^2" }}
        horizon = 5
    """


def driven(k):
    wave = '{ left = "3*sin(1.3*t) + sin(3.1*t)", right = "cos(0.7*t) - 1" }'
    return f"""{BAR.format(times=400 * k).replace("[[0, 1]]", "[[0.1, 0.9]]")}
        equation = {{ initial = "data", boundary = "data", horizon = {40 * k} }}
        truth = {{ D = 0.1, absorption = 0.2, initial = 0, boundary = {wave} }}
    """


def runs(folder, k):
    """Two or twenty. The first is problem.toml."""
    problem = fempde.Problem(fempde.Domain.box([0, 1]), initial="2 + cos(pi*x)", horizon=3)
    design = fempde.Design.grid(6, 30, noise=0.02)
    for r in range(2 * k):
        readings = fempde.simulate(problem, design, D=0.06, absorption=0.3, seed=r)
        readings.to_frame().to_csv(folder / f"{r}.csv", index=False)
        (folder / f"run{r}.toml").write_text(
            f'data = {{ file = "{r}.csv" }}\ndomain = {{ box = [0, 1] }}\n'
            'equation = { initial = "2 + cos(pi*x)" }\nprior = { absorption = "constant" }'
        )
    return (folder / "run0.toml").rename(folder / "problem.toml").read_text()


def cell(folder, k):
    pixels = round(48 * k**0.5)
    mask, before, after = apparatus.bleach(pixels, 20 / pixels, 0.25, 14, 1.2, immobile=0.2)
    frames = np.concatenate([np.repeat(before[None], 4, axis=0), after])
    np.save(folder / "stack.npy", 50 + np.random.default_rng(0).poisson(400 * frames))
    np.save(folder / "mask.npy", mask)
    keys = f"pixel_size = {20 / pixels}, frame_interval = 0.25, prebleach = 4, dark = 50"
    return f'data = {{ file = "stack.npy", mask = "mask.npy", {keys} }}'


def filmed(folder, k):
    rng, steps = np.random.default_rng(0), 800 * k
    path = spectral_path(rng, 0.02, 0.4, 150, 1e-3, steps, reaction=lambda u: 8 * (u - u**3))
    t, x = np.meshgrid(1e-3 * np.arange(steps + 1), np.arange(1, 150) / 150, indexing="ij")
    table = np.c_[t.ravel(), x.ravel(), path.ravel()]
    np.savetxt(folder / "path.csv", table, "%.8g", ",", header="t,x,value", comments="")
    return f'data = {{ file = "path.csv" }}\n{MEASURE}'


# By name: what grows, the problem file for a folder and a scale k, and the command's further words.
ROWS = {
    "mesh": ("7,000 triangles", meshed, None),
    "solve": ("7,000 triangles", meshed, None),
    "simulate": ("25,000 readings", lambda _, k: plate(10, 250 * k), None),
    "information": ("49 sensors", lambda _, k: plate(round(7 * k**0.5)), None),
    "design": ("4 sensors", lambda _, k: plate(), lambda k: ["--sensors", 4 * k]),
    "study coverage": (
        "5 replicates",
        lambda _, k: layers(1),
        lambda k: ["--replicates", 5 * k, "--method", "laplace"],
    ),
    "fit, a plate": ("30 frames", lambda at, k: drawn(at, plate(times=30 * k)), None),
    "fit, layers and a flow": ("100 frames", lambda at, k: drawn(at, layers(k)), None),
    "fit, inferred ends": ("400 frames", lambda at, k: drawn(at, driven(k)), None),
    "fit, several runs": ("2 runs", runs, lambda k: [f"run{r}.toml" for r in range(1, 2 * k)]),
    "fit, a masked cell": ("48 x 48 pixels", cell, None),
    "spde simulate": ("A horizon of 1", lambda _, k: FIELD.format(horizon=k, more=CUBIC), None),
    "spde diffusivity, simulated": (
        "A horizon of 1",
        lambda _, k: FIELD.format(horizon=k, more="boundary = 0") + MEASURE,
        None,
    ),
    "spde diffusivity, recorded": ("800 frames", filmed, None),
    "spde reaction, simulated": (
        "A horizon of 1",
        lambda _, k: FIELD.format(horizon=k, more=CUBIC),
        None,
    ),
    "spde reaction, recorded": ("800 frames", filmed, None),
    "spde meinhardt": (
        "5 replicates",
        lambda _, k: "meinhardt = { noise_levels = [0.03, 0.06] }",
        lambda k: ["--replicates", 5 * k],
    ),
    "spde information": ("1D, then 3D", None, lambda k: ["--dimension", min(k, 3)]),
}


def command(name, k):
    """The seconds of the whole command, and of its call."""
    _, text, more = ROWS[name]
    with tempfile.TemporaryDirectory() as temporary:
        folder, words = Path(temporary), name.partition(",")[0].split()
        if text:
            (folder / "problem.toml").write_text(text(folder, k))
            words.append("problem.toml")
        took = succeeding(*words, *(more(k) if more else ()), "--out", "out", folder=folder)
        return took, json.loads((folder / "out" / "summary.json").read_text())["seconds"]


def calls(k):
    """The seconds of what only Python offers, for 30 k frames."""
    box = fempde.Domain.box([[0, 1.5], [0, 1]])
    problem = fempde.Problem(box, initial="2 + sin(2*x + y)", horizon=1)
    design = fempde.Design.grid(7, 30 * k, noise=0.03)
    readings = fempde.simulate(problem, design, D=0.08, absorption="0.7 + 0.4*x*y")
    result = fempde.fit(problem, readings, method="laplace")

    def gradients():
        posterior = fempde.Posterior(problem, readings)
        return [posterior.log_density_and_gradient(posterior.start + 1e-3 * i) for i in range(100)]

    with tempfile.TemporaryDirectory() as folder:
        for name, work in {
            "`Posterior`, and 100 gradients": gradients,
            "`save`": lambda: result.save(folder),
            "`load`, and `predict` at the readings": lambda: fempde.load(folder).predict(
                readings.sensors, readings.times
            ),
        }.items():
            began = time.process_time()
            work()
            yield name, time.process_time() - began


def main(prefixes):
    unit = cases.seconds(baseline.one_gradient(), 9)
    print(f"One B is {1000 * unit:.0f} ms.\n")
    print("| Work | Usual input | Command | Ten times | Call | Ten times |\n" + "|---" * 6 + "|")
    for name in (each for each in ROWS if each.startswith(tuple(prefixes or [""]))):
        seconds = np.transpose([command(name, k) for k in (1, 10)]).ravel()
        figures = " | ".join(f"{each / unit:,.0f}" for each in seconds)
        print(f"| {name} | {ROWS[name][0]} | {figures} |", flush=True)
    if not prefixes or "python" in prefixes:
        for (name, small), (_, large) in zip(list(calls(1)), calls(10)):
            print(f"| {name} | 30 frames | | | {small / unit:,.0f} | {large / unit:,.0f} |")


if __name__ == "__main__":
    main(sys.argv[1:])
