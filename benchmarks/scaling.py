"""Time and memory on as many ranks as mpirun gives. Run each with -n 1 and with -n 2.

./run mpirun -n 2 python benchmarks/scaling.py sampling   chains side by side, on the square
./run mpirun -n 2 python benchmarks/scaling.py 2d         one gradient, a million unknowns
./run mpirun -n 2 python benchmarks/scaling.py 3d         one gradient, 300,000 unknowns
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import resource
import sys
import time

import cases
from mpi4py import MPI

import fempde
from fempde.runtime.ranks import Groups

WORLD = MPI.COMM_WORLD
MESHES = {"2d": (2, 2, 500), "3d": (3, 2, 33)}  # dimension, degree, cells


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


def gradient(name):
    began = time.perf_counter()
    model, likelihood, x = cases.likelihood(*MESHES[name], groups=Groups.split(WORLD, WORLD.size))
    set_up = time.perf_counter() - began
    took = cases.seconds(lambda: likelihood.misfit(x), 2)
    return f"{model.space.unknowns:,} unknowns: set-up {set_up:.0f} s, a gradient {took:.2f} s"


if __name__ == "__main__":
    line = sampling() if sys.argv[1] == "sampling" else gradient(sys.argv[1])
    memory = WORLD.allreduce(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss) / 1e6
    if WORLD.rank == 0:
        print(f"{WORLD.size} rank(s): {line}; {memory:.2f} GB in all")
