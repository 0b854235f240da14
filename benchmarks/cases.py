"""The problems that speed is measured on."""

import sys
import time
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import apparatus
import numpy as np

import fempde
from fempde.model.experiment import Experiment
from fempde.model.likelihood import RunLikelihood
from fempde.model.model import JointLikelihood, Model
from fempde.model.noise import Noise
from fempde.model.plan import Plan
from fempde.model.priors import laws_of
from fempde.model.run import Run
from fempde.pde.resolution import Level
from fempde.runtime.ranks import Groups

THETA, NOISE = 0.1, 0.02
BOUNDARY = "1 + 0.5*x*sin(pi*t)"
INITIAL = {
    2: "1 + 2*sin(pi*x)^2*sin(pi*y)^2*(1 + 0.5*cos(3*pi*x))",
    3: "1 + 2*(sin(pi*x)*sin(pi*y)*sin(pi*z))^2",
}
ABSORPTION = {
    2: "0.5 + 2*exp(-((x - 0.65)^2 + (y - 0.6)^2)/0.045)",
    3: "0.5 + 2*exp(-((x - 0.65)^2 + (y - 0.6)^2 + (z - 0.4)^2)/0.125)",
}
SENSORS, FRAMES = {2: 20, 3: 8}, {2: 50, 3: 25}  # a side, and in all
FINE_SQUARE = """SetFactory("OpenCASCADE");
Rectangle(1) = {0, 0, 0, 1, 1};
Mesh.MeshSizeMin = 0.0088;
Mesh.MeshSizeMax = 0.0088;
"""


def _box(dimension, domain=None):
    return f"""
        domain = {{ {domain or f"box = {[[0, 1]] * dimension}"} }}
        equation = {{ initial = "{INITIAL[dimension]}", boundary = "{BOUNDARY}", horizon = 1 }}
        truth = {{ theta = {THETA}, absorption = "{ABSORPTION[dimension]}" }}
        design = {{ sensors = {SENSORS[dimension]}, times = {FRAMES[dimension]}, noise = {NOISE} }}
        data = {{ file = "data.csv", noise = {NOISE} }}
    """


def _flash(absorption, loss):
    return f"""
        domain = {{ box = [[0, 2]] }}
        unknowns = {{ energy = [1e2, 1e6], h = [0, 10] }}
        prior = {{ absorption = {absorption} }}
        truth = {{ D = 4, energy = 9200, h = 0.4, absorption = {loss} }}
        design = {{ sensors = [2.0], times = 1000, noise = 0.01 }}
        data = {{ file = "data.csv", noise = 0.01 }}
        [equation]
        initial = 0
        horizon = 1
        boundary.left = {{ flux = "energy*(t < 5e-4)", transfer = "h" }}
        boundary.right = {{ transfer = "h" }}
    """


# Problem files. Each is fitted to what `fempde simulate` draws from it.
FILES = {
    "square": _box(2),
    "cube": _box(3),
    "fine": _box(2, 'mesh = "fine.geo"'),
    "ring": """
        domain = { box = [[0, 1]], periodic = true }
        equation = { initial = "3 + 2*sin(2*pi*x) + cos(6*pi*x)", horizon = 1 }
        truth = { theta = 0.07, absorption = "0.005 + 3*max(cos(2*pi*(x - 0.1)), 0)^3" }
        design = { n = 1e6 }
        data = { file = "data.csv" }
    """,
    "circling": """
        domain = { box = [[0, 1], [0, 1]] }
        truth = { theta = 0.1, absorption = "1 + x*y" }
        design = { sensors = 10, times = 20, noise = 0.02 }
        [equation]
        initial = 1
        boundary = 1
        horizon = 1
        source = "10*exp(-((x - 0.5 - 0.25*cos(2*pi*t))^2 + (y - 0.5 - 0.25*sin(2*pi*t))^2)/0.02)"
    """,
    "flash": _flash(0, 0),
    "flash-field": _flash('"field"', 0.25),
    "flash-known": """
        domain = { box = [[0, 2]] }
        equation = { initial = 0, horizon = 1, boundary.left.flux = "9200*(t < 5e-4)" }
        truth = { D = 4, absorption = 0.25 }
        design = { sensors = [2.0], times = 1000, noise = 0.01 }
        data = { file = "data.csv", noise = 0.01 }
    """,
    "thin": """
        domain = { box = [[0, 1], [0, 0.1], [0, 0.1]] }
        equation = { initial = "2 + cos(2*pi*x) + cos(pi*x)", horizon = 1 }
        truth = { D = 0.05, absorption = 1 }
        design = { sensors = 4, times = 10, noise = 0.01 }
        data = { file = "data.csv", noise = 0.01 }
    """,
    "rod": """
        domain = { box = [[0.02, 0.27]] }
        equation = { initial = "data", boundary = "data", ambient = 20, horizon = 2400 }
        design = { sensors = [0.02, 0.07, 0.12, 0.17, 0.22, 0.27], times = 300, noise = 0.03 }
        data = { file = "data.csv" }
        [truth]
        D = 1.1e-4
        absorption = 1e-3
        initial = 20
        boundary.left = "20 + 12*(1 - exp(-t/600)) + 4*sin(2*pi*t/240)*(1 - exp(-t/100))"
        boundary.right = "20 + 4*(1 - exp(-t/1200))"
    """,
    "disk": """
        domain = { shape = "disk" }
        equation = { initial = "2 - x^2 - y^2", boundary = "1 + x*sin(3*t)", horizon = 1 }
        truth = { theta = 0.2, absorption = "1 + x^2" }
        design = { sensors = 8, times = 20, noise = 0.02 }
        data = { file = "data.csv", noise = 0.02 }
    """,
}
STACKS = {
    "cell": apparatus.bleach,
    "sheet": partial(apparatus.spot, sd=0.08),
    "small-spot": partial(apparatus.spot, sd=0.04),
}


def write_stack(name, folder):
    """Raw counts of 256 x 256 x 200 and five frames before the bleach, with their problem file."""
    mask, before, after = STACKS[name](256, 0.1, 0.03, 200, 1.5, immobile=0.1)
    counts = 100 + np.random.default_rng(0).poisson(300 * np.array([*5 * [before], *after]))
    np.save(folder / "stack.npy", counts.astype(np.uint16))
    np.save(folder / "mask.npy", mask)
    keys = "pixel_size = 0.1, frame_interval = 0.03, prebleach = 5, dark = 100"
    keys += ', mask = "mask.npy"' * (not mask.all())
    (folder / "problem.toml").write_text(f'data = {{ file = "stack.npy", {keys} }}')


def problem(dimension):
    domain = fempde.Domain.box([[0, 1]] * dimension)
    return fempde.Problem(domain, initial=INITIAL[dimension], boundary=BOUNDARY, horizon=1)


def design(dimension, frames=None):
    times = np.linspace(1 / FRAMES[dimension], 1, frames or FRAMES[dimension])
    return fempde.Design.grid(SENSORS[dimension], times, noise=NOISE)


def likelihood(dimension, degree, cells, *, frames=None, digits=3.25, modes=128, groups=None):
    """The likelihood of a fit on this mesh, and the point nearest to the truth."""
    whole = problem(dimension)
    blank = design(dimension, frames).blank(whole.domain, 0, 1)
    plan = Plan(Level(degree, cells), digits, modes, 0, 0, 0, rate=1.0)
    experiment = Experiment(whole, blank)
    run = Run(experiment, laws_of([experiment]), plan, groups or Groups.split())
    x = run.prior.mean.copy()
    x[run.places["numbers"]] = run.numbers["D"].coordinate(THETA / 2)
    return run, JointLikelihood(Model([run]), [RunLikelihood.at(run, x, Noise(NOISE))]), x


def seconds(work, repeats=15):
    """The median CPU time, after one call that warms up."""
    work()
    times = []
    for _ in range(repeats):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return float(np.median(times))
