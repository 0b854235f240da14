"""The problems that speed is measured on."""

import time
from pathlib import Path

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


def problem(dimension):
    domain = fempde.Domain.box([[0, 1]] * dimension)
    return fempde.Problem(domain, initial=INITIAL[dimension], boundary=BOUNDARY, horizon=1)


def design(dimension, frames=None):
    times = np.linspace(1 / FRAMES[dimension], 1, frames or FRAMES[dimension])
    return fempde.Design.grid(SENSORS[dimension], times, noise=NOISE)


def write_problem(folder: Path, name, dimension, domain):
    """A problem file with simulated readings beside it."""
    truth = {"theta": THETA, "absorption": ABSORPTION[dimension]}
    readings = fempde.simulate(problem(dimension), design(dimension), **truth)
    readings.to_frame().to_csv(folder / f"{name}.csv", index=False)
    path = folder / f"{name}.toml"
    path.write_text(
        f'[domain]\n{domain}\n[equation]\ninitial = "{INITIAL[dimension]}"\n'
        f'boundary = "{BOUNDARY}"\n[data]\nfile = "{name}.csv"\nnoise = {NOISE}\n'
    )
    return path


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
    """The median wall time, after one call that warms up."""
    work()
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return float(np.median(times))
