"""The solvers of a mesh on several ranks, in CPU seconds on the slowest rank.

./run mpirun -n 2 python benchmarks/solvers.py DIMENSION CELLS

The work is about that of a gradient: one factorisation, and 30 solves for three loads each.
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import sys
import time

import numpy as np
from mpi4py import MPI
from petsc4py import PETSc

from fempde import Domain
from fempde.pde.krylov import Krylov
from fempde.pde.space import Space
from fempde.pde.substructures import Substructures

WORLD = MPI.COMM_WORLD
SOLVES, TIMED_SOLVES = 30, 3
STEP = 2e-3  # tau D on the unit box
SET_UPS = {
    "Schur complement": None,
    "MUMPS": {},
    "CG, Jacobi": {"pc_type": "jacobi"},
    "CG, block Jacobi": {"pc_type": "bjacobi", "sub_pc_type": "icc"},
    "CG, GAMG": {"pc_type": "gamg"},
}


def seconds(solver, entries, loads):
    solver.factorise(entries)(loads[:1])  # analyses the pattern
    began = time.process_time()
    solve = solver.factorise(entries)
    factorised = time.process_time()
    for _ in range(TIMED_SOLVES):
        solve(loads)
    return factorised - began + (time.process_time() - factorised) * SOLVES / TIMED_SOLVES


if __name__ == "__main__":
    dimension, cells = map(int, sys.argv[1:])
    space = Space(Domain.box([[0, 1]] * dimension).mesh(cells), 2, WORLD)
    entries, fixed = space.mass + STEP * space.stiffness(), space.on_facets(space.mesh.exterior)
    loads = np.random.default_rng(0).random((3, space.size)) * ~fixed
    for name, options in SET_UPS.items():
        for key, value in (options or {}).items():
            PETSc.Options()[key] = value
        own = options is None
        solver = Substructures(space, fixed) if own else Krylov(space, fixed, iterative=False)
        took = WORLD.allreduce(seconds(solver, entries, loads), MPI.MAX)
        if WORLD.rank == 0:
            print(f"{space.unknowns:,} unknowns, {WORLD.size} ranks, {name}: {took:.2f} s")
