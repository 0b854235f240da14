"""The tables of docs/records.md. Times are CPU seconds over the baseline's, in the same run.

./run python benchmarks/records.py                 every case
./run python benchmarks/records.py month year      or some
./run python benchmarks/records.py coverage 200    a week of soil, so many times
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import long_records
import numpy as np

CASES = {
    "month": (lambda rng: long_records.soil(rng, 30), "hmc"),
    "year": (lambda rng: long_records.soil(rng, 365), "hmc"),
    "log": (lambda rng: long_records.log(rng, stated=True), "laplace"),
    "log-with-gaps": (lambda rng: long_records.log(rng, stated=True, missing=1e-3), "laplace"),
    "log-with-inferred-ends": (lambda rng: long_records.log(rng, missing=1e-3), "laplace"),
    "film": (lambda rng: long_records.film(rng, 11, 21, 100), "laplace"),
    "crop": (lambda rng: long_records.film(rng, 384, 384, 8, noise=0.05), "laplace"),
}
FAULTS = [{}, {"rough": True}, {"missing": 0.05, "gains": 0.005}, {"shared": 0.03}]


def one_b():
    import baseline

    gradient, seconds = baseline.one_gradient(), []
    for _ in range(10):
        began = time.process_time()
        gradient()
        seconds.append(time.process_time() - began)
    return float(np.median(seconds))


def alone(name, unit):
    """One case in this process: from its imports to its report, less the simulation."""
    make, method = CASES[name]
    began = time.process_time()
    case = make(np.random.default_rng(1))
    simulating = time.process_time() - began
    result = case.fit(method)
    with tempfile.TemporaryDirectory() as folder:
        result.save(Path(folder) / "out")
    seconds, found = time.process_time() - simulating, result.parameters["D"]
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"{name}: {seconds / unit:.0f} B, {memory:.2f} GB, sd {found.sd / found.mean:.3%}, error "
        f"{(found.mean - case.truth['D']) / found.sd:+.1f} sd, {len(result.doubts)} doubts"
    )


def coverage(replicates):
    """The kinds of record take turns."""
    errors, doubts = [], 0
    for seed in range(replicates):
        faults = FAULTS[seed % len(FAULTS)]
        result = long_records.soil(np.random.default_rng(seed), 7, **faults).fit()
        found = result.parameters["D"]
        errors.append((found.mean - long_records.SOIL) / found.sd)
        doubts += bool(result.doubts)
        print(
            f"{seed + 1}: {faults} sd {found.sd / found.mean:.2%}, error {errors[-1]:+.2f} sd. So "
            f"far {np.sum(np.abs(errors) < 1.96)} cover and {doubts} are doubted, with errors of "
            f"{np.mean(errors):+.2f} +- {np.std(errors):.2f} sd",
            flush=True,
        )


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["alone", name, unit]:
            alone(name, float(unit))
        case ["coverage", replicates]:
            coverage(int(replicates))
        case names:
            unit = one_b()
            print(f"B = {1e3 * unit:.0f} ms", flush=True)
            for name in names or CASES:
                subprocess.run([sys.executable, __file__, "alone", name, str(unit)], check=True)
