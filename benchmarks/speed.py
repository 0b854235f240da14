"""The table of docs/speed.md, in units of the baseline's gradient, timed in the same run.

./run python benchmarks/speed.py               all of it, in about five minutes
./run python benchmarks/speed.py square ring   or some rows, by the names in the first column
./run python benchmarks/speed.py soil.toml     or a Laplace fit of any problem file

Times are CPU seconds, so that other work on the machine disturbs them less.
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import compileall
import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from subprocess import DEVNULL

import baseline
import cases
import numpy as np
from mpi4py import MPI

import fempde
from fempde.model.experiment import Experiment
from fempde.model.run import Run
from fempde.workflows.simulate import noiseless


@dataclass(frozen=True)
class Row:
    """A whole command on one of the problem files, with the most that it may cost, in B."""

    label: str
    must: int | None = None
    aim: int | None = None
    command: str = "fit"


ROWS = {
    "square": Row("The square, 1,000 effective samples", 130, 85),
    "cube": Row("The cube", 450, 300),
    "fine": Row("The square on a user's mesh of 30,000 triangles", 600, 400),
    "ring": Row("The ring at n = 1e6, with f near zero on half", 130, 85),
    "circling": Row("`information` with a circling source", 120, 80, "information"),
    "flash": Row("A flash with unknown D, energy and transfer, and f = 0", 200),
    "flash-field": Row("The same with f an unknown field", 200),
    "flash-known": Row("A known flash seen by one sensor, with f an unknown field", 1000),
    "thin": Row("A thin box", 1000),
    "rod": Row("A rod with six sensors, and its start and ends inferred"),
    "disk": Row("The README's example"),
    "cell": Row("A 256 x 256 x 200 stack of a masked cell", 900, 500),
    "sheet": Row("The same of a sheet, with its boundary inferred", 900, 500),
    "small-spot": Row("The same with a spot half as wide"),
}
DOUBTED = 3  # the status of an answer that is not trusted


def command(*words, folder):
    """The CPU seconds of a whole fempde command, and how it ended."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run(["fempde", *map(str, words)], cwd=folder, capture_output=True, text=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, done


def succeeding(*words, folder):
    took, done = command(*words, folder=folder)
    if done.returncode not in (0, DOUBTED):
        raise SystemExit(f"`fempde {words[0]}` failed:\n{done.stderr}")
    return took


def whole(name, folder, unit):
    row = ROWS[name]
    (folder / "problem.toml").write_text(cases.FILES[name])
    (folder / "fine.geo").write_text(cases.FINE_SQUARE)
    # Untimed. It makes the readings, and fills the caches of compiled code.
    (folder / "truth.toml").write_text(cases.FILES["square" if name == "fine" else name])
    succeeding("simulate", "truth.toml", "--out", "drawn", folder=folder)
    shutil.copy(folder / "drawn" / "data.csv", folder)
    before = unit()
    took = succeeding(row.command, "problem.toml", "--out", "out", folder=folder)
    figure = f"{2 * took / (before + unit()):,.0f} B"
    summary = json.loads((folder / "out" / "summary.json").read_text())
    if row.command == "fit":
        figure += f", {summary['gradients']:,} solutions"
    yield row.label, figure + ", doubted" * (not summary["trusted"])


def fitted(label, problem, folder, unit, *options):
    """One row with the peak of memory, which only a parent of that one command can tell."""
    words = "fempde", "fit", problem, "--out", "out", *options
    before, child = unit(), subprocess.Popen(words, cwd=folder, stdout=DEVNULL, stderr=DEVNULL)
    _, status, used = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode not in (0, DOUBTED):
        raise SystemExit(f"`fempde fit {problem}` failed")
    figure = f"{2 * sum(used[:2]) / (before + unit()):,.0f} B, {used.ru_maxrss / 1e6:.2f} GB"
    yield label, figure + ", doubted" * (child.returncode == DOUBTED)


def stack(name, folder, unit):
    with ProcessPoolExecutor(1) as apart:  # a command's peak of memory starts at its parent's
        apart.submit(cases.write_stack, name, folder).result()
    yield from fitted(ROWS[name].label, "problem.toml", folder, unit)


def given(path, folder, unit):
    yield from fitted("By Laplace", Path(path).resolve(), folder, unit, "--method", "laplace")


def anew(likelihood, x):
    """A gradient at a point whose solution has not been kept."""
    return likelihood.misfit(x + 1e-9 * np.random.default_rng().random())


def solver_share(model, likelihood, x, repeats):
    """The share of a gradient that CHOLMOD spends factorising and solving."""
    solver, spent = model.system._solver, [0.0]
    factorise = solver.factorise

    def clocked(work):
        def timed(*arguments):
            began = time.perf_counter()
            result = work(*arguments)
            spent[0] += time.perf_counter() - began
            return result

        return timed

    solver.factorise = lambda entries: clocked(clocked(factorise)(entries))
    began = time.perf_counter()
    for _ in range(repeats):
        anew(likelihood, x)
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
    predicted = forward(np.zeros(0)).shown(forward.histories(experiment.times))
    return np.sqrt(np.mean((predicted.T.ravel() - exact.values) ** 2))


def gradient(folder, unit):
    model, likelihood, x = cases.likelihood(2, 2, 32)
    took = cases.seconds(lambda: anew(likelihood, x), 60)
    error = error_at_truth(model)
    yield f"A gradient at degree 2, 32 cells (error {error:.1e})", f"{took / unit():.3f} B"
    _, many, _ = cases.likelihood(2, 2, 32, frames=5000)
    pairs = [
        [cases.seconds(partial(anew, each, x), 9) for each in (many, likelihood)] for _ in range(9)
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


def study(folder, unit):
    succeeding("init", "coverage", "--out", "ring", folder=folder)
    words = "--replicates", 200, "--n", 1e6, "--method", "laplace"
    took = succeeding("study", "coverage", "problem.toml", *words, folder=folder / "ring")
    yield "A Laplace study of the ring, 200 replicates", f"{took / unit():,.0f} B"


def main(names):
    parts = {name: partial(stack if name in cases.STACKS else whole, name) for name in ROWS}
    parts |= {name: partial(given, name) for name in names if name.endswith(".toml")}
    parts |= {part.__name__: part for part in (study, gradient, start)}
    if unknown := set(names) - set(parts):
        raise SystemExit(f"no row is called {unknown.pop()}. The rows: {' '.join(parts)}")
    compileall.compile_dir(Path(fempde.__file__).parent, quiet=2)  # as an installation does
    yardstick = baseline.one_gradient()

    def unit():  # timed beside each figure, since a machine's speed drifts
        return cases.seconds(yardstick, 9)

    print("| Name | Work | Measured | Must | Aim |\n|---|---|---|---|---|")
    print(f"| | One B | {1000 * unit():.1f} ms | | |")
    for name in names or parts:
        row = ROWS.get(name, Row(""))
        with tempfile.TemporaryDirectory() as folder:
            for label, figure in parts[name](Path(folder), unit):
                limits = f"{row.must or ''} | {row.aim or ''}"
                print(f"| {name} | {label} | {figure} | {limits} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
