"""The table of docs/speed.md, in units of the baseline's gradient, timed in the same run.

./run python benchmarks/speed.py            all of it, in about five minutes
./run python benchmarks/speed.py gradient   or some of: gradient start square cube fine study
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import json
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import baseline
import cases
import numpy as np
from mpi4py import MPI

import fempde
from fempde.model.experiment import Experiment
from fempde.model.run import Run
from fempde.workflows.simulate import noiseless


def command(*words, folder=None):
    """The wall time of a whole fempde command, and its exit status."""
    began = time.perf_counter()
    done = subprocess.run(["fempde", *map(str, words)], cwd=folder, capture_output=True)
    return time.perf_counter() - began, done.returncode


def fit(path, *options, repeats=1):
    out = path.parent / "out"
    runs = [command("fit", path, "--out", out, "--force", *options) for _ in range(repeats)]
    if any(status for _, status in runs):
        raise SystemExit(f"the fit of {path.name} ended with status {runs[-1][1]}")
    return min(seconds for seconds, _ in runs), json.loads((out / "summary.json").read_text())


def solver_share(model, likelihood, x, repeats):
    """The share of a gradient that CHOLMOD spends factorising and solving."""
    solver, spent = model.system._solver, [0.0]
    factorise = solver.factorise

    def clocked(work):
        def timed(argument):
            began = time.perf_counter()
            result = work(argument)
            spent[0] += time.perf_counter() - began
            return result

        return timed

    solver.factorise = lambda entries: clocked(clocked(factorise)(entries))
    began = time.perf_counter()
    for _ in range(repeats):
        likelihood.misfit(x)
    return spent[0] / (time.perf_counter() - began)


def error_at_truth(model):
    """Of this discretisation, in the root mean square at the readings."""
    truth, experiment = cases.ABSORPTION[2], model.experiment
    numbers = experiment.problem.numbers(cases.THETA)
    exact = noiseless(experiment.problem, cases.design(2), numbers, truth, MPI.COMM_SELF)
    known = fempde.Prior(theta=cases.THETA, absorption=truth)
    stated = Experiment(experiment.problem, experiment.raw, known)
    laws = {"D": cases.THETA / 2}
    forward = Run(stated, laws, replace(model.plan, modes=0), model.groups).forward
    predicted = forward.histories(experiment.times) @ forward(np.zeros(0)).amplitudes
    return np.sqrt(np.mean((predicted.T.ravel() - exact.values) ** 2))


def gradient(folder, unit):
    model, likelihood, x = cases.likelihood(2, 2, 32)
    took = cases.seconds(lambda: likelihood.misfit(x), 60)
    error = error_at_truth(model)
    yield f"A gradient at degree 2, 32 cells (error {error:.1e})", f"{took / unit():.3f} B"
    _, many, _ = cases.likelihood(2, 2, 32, frames=5000)
    pairs = [
        [cases.seconds(lambda each=each: each.misfit(x), 9) for each in (many, likelihood)]
        for _ in range(9)
    ]
    yield "A gradient with 5,000 frames, against 50", f"{np.median([a / b for a, b in pairs]):.2f}x"
    for cells, repeats in ((32, 60), (128, 5)):
        model, likelihood, x = cases.likelihood(2, 2, cells)
        likelihood.misfit(x)
        share = solver_share(model, likelihood, x, repeats)
        yield f"Factorisation and solves at {model.space.unknowns:,} unknowns", f"{share:.0%}"


def start(folder, unit):
    (folder / "bad.toml").write_text("[domain]\nbox = [[0, 1]]\n[equation]\ninital = 1\n")
    for label, words in (
        ("`fempde --help`", ["--help"]),
        ("Refusing a bad file", ["fit", "bad.toml"]),
    ):
        yield label, f"{min(command(*words, folder=folder)[0] for _ in range(5)):.2f} s"


def square(folder, unit):
    path = cases.write_problem(folder, "square", 2, "box = [[0, 1], [0, 1]]")
    took, _ = fit(path, "--method", "laplace", repeats=3)
    yield "`fit` of the square, `--method laplace`", f"{took / unit():,.0f} B"
    took, summary = fit(path, repeats=2)
    yield "`fit` of the square, 1,000 effective samples", f"{took / unit():,.0f} B"
    yield "Gradients per effective sample", f"{summary['gradients'] / summary['ess']:.2f}"


def cube(folder, unit):
    took, _ = fit(cases.write_problem(folder, "cube", 3, "box = [[0, 1], [0, 1], [0, 1]]"))
    yield "`fit` of the cube", f"{took / unit():,.0f} B"


def fine(folder, unit):
    (folder / "fine.geo").write_text(cases.FINE_SQUARE)
    took, _ = fit(cases.write_problem(folder, "fine", 2, 'mesh = "fine.geo"'))
    yield "`fit` of the square on 30,000 triangles", f"{took / unit():,.0f} B"


def study(folder, unit):
    command("init", "coverage", "--out", folder / "ring")
    words = "--replicates", 200, "--n", 1e6, "--method", "laplace"
    took, status = command("study", "coverage", "problem.toml", *words, folder=folder / "ring")
    if status:
        raise SystemExit(f"the study ended with status {status}")
    yield "A Laplace study of the ring, 200 replicates", f"{took / unit():,.0f} B"


def main(names):
    parts = {part.__name__: part for part in (gradient, start, square, cube, fine, study)}
    yardstick = baseline.one_gradient()

    def unit():  # timed beside each figure, since a machine's speed drifts
        return cases.seconds(yardstick)

    print(f"| Work | Measured |\n|---|---|\n| One B | {1000 * unit():.1f} ms |")
    with tempfile.TemporaryDirectory() as folder:
        for name in names or parts:
            for label, figure in parts[name](Path(folder), unit):
                print(f"| {label} | {figure} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
