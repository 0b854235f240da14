"""Time and memory on as many ranks as mpirun gives. Run each with -n 1, 2 and 4.

./run mpirun -n 2 python benchmarks/scaling.py fit [UNKNOWNS [MODES]]   a Laplace fit on one 3D mesh
./run mpirun -n 2 python benchmarks/scaling.py sampling                 chains side by side
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import resource
import sys
import time

import cases
import numpy as np
from mpi4py import MPI

import fempde

WORLD = MPI.COMM_WORLD
DEGREE = 2
WAVES, LOSS = (1, 2), 0.8  # u0 is the sum of sin(k pi x) sin(pi y) sin(pi z), and f is constant


def sampling():
    truth = {"theta": cases.THETA, "absorption": cases.ABSORPTION[2]}
    readings = fempde.simulate(cases.problem(2), cases.design(2), **truth, comm=MPI.COMM_SELF)
    clock = {}

    def note(stage, done, total):
        clock.setdefault(stage, time.perf_counter())

    fempde.fit(cases.problem(2), readings, ess=50)  # imports and caches
    result = fempde.fit(cases.problem(2), readings, ess=4000, job=fempde.Job(progress=note))
    took = clock.get("Checking the fit", 0) - clock.get("Warming up", 0)
    return f"{result.gradients:,} gradients of sampling in {took:.2f} s"


def cube_readings():
    """From the closed form, so that no other mesh adds to the peak of memory."""
    times, axis = np.linspace(0.1, 1, 10), (np.arange(5) + 0.5) / 5
    points = np.stack(np.meshgrid(axis, axis, axis), axis=-1).reshape(-1, 3)
    x, y, z = np.pi * points.T
    values = cases.NOISE * np.random.default_rng(0).standard_normal((len(times), len(points)))
    for k in WAVES:
        rate = cases.THETA / 2 * np.pi**2 * (k**2 + 2) + LOSS
        values += np.outer(np.exp(-rate * times), np.sin(k * x) * np.sin(y) * np.sin(z))
    return fempde.Observations.from_arrays(times, points, values, noise=cases.NOISE)


def fit(unknowns="300000", modes="4"):
    """The whole of `fempde.fit`, from an unmeshed domain to the result.

    Each mode of f costs one more solution in every Jacobian, and each solution scales alike.
    """
    cells = round((float(unknowns) ** (1 / 3) - 1) / DEGREE)
    domain = fempde.Domain.box([[0, 1]] * 3, cells=cells, degree=DEGREE)
    initial = " + ".join(f"sin({k}*pi*x)*sin(pi*y)*sin(pi*z)" for k in WAVES)
    problem = fempde.Problem(domain, initial=initial, boundary=0, horizon=1)
    readings, prior = cube_readings(), fempde.Prior(modes=int(modes))
    job = fempde.Job(WORLD, ranks_per_chain=WORLD.size)
    began, cpu = time.perf_counter(), time.process_time()
    result = fempde.fit(problem, readings, prior=prior, method="laplace", job=job)
    took, cpu = time.perf_counter() - began, WORLD.allreduce(time.process_time() - cpu, MPI.MAX)
    return (
        f"{(DEGREE * cells + 1) ** 3:,} unknowns, theta = {result.theta.mean:.5f} "
        f"± {result.theta.sd:.5f} in {took:.1f} s ({cpu:.1f} CPU s on the busiest rank)"
    )


def peak_memory():
    return WORLD.allreduce(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, MPI.MAX) / 1e6


if __name__ == "__main__":
    line = {"fit": fit, "sampling": sampling}[sys.argv[1]](*sys.argv[2:])
    peak = peak_memory()
    if WORLD.rank == 0:
        print(f"{WORLD.size} rank(s): {line}; {peak:.2f} GB on the largest rank")
