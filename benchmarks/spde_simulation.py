"""CPU time a step of simulating and measuring, against a plain dolfinx loop.

Both take Crank-Nicolson steps with elements of degree 1 on the unit interval or square, and read
two numbers at each of four locations. Run it on one core:

    OMP_NUM_THREADS=1 ./run python benchmarks/spde_simulation.py
"""

import time

import numpy as np
import ufl
from dolfinx import fem, mesh
from dolfinx.fem import petsc
from mpi4py import MPI
from petsc4py import PETSc

from fempde.domain.domain import Domain
from fempde.spde import Design, HeatEquation, Probes, Scheme, Simulator

THETA = 0.1
CASES = [(1, 999, 2000), (1, 99_999, 50), (2, 31, 1000), (2, 315, 20)]  # dimension, cells, steps
ROUNDS = 5


def plain_loop(dimension: int, cells: int, dt: float, probes: Probes):
    """What one would write first, with the matrix factorised and the kernels assembled once."""
    comm = MPI.COMM_SELF
    make = mesh.create_unit_interval if dimension == 1 else mesh.create_unit_square
    grid = make(comm, *[cells] * dimension)
    space = fem.functionspace(grid, ("Lagrange", 1))
    u, v = ufl.TrialFunction(space), ufl.TestFunction(space)
    state, noise = fem.Function(space), fem.Function(fem.functionspace(grid, ("DG", 1)))
    grid.topology.create_connectivity(dimension - 1, dimension)
    edge = mesh.exterior_facet_indices(grid.topology)
    zero = fem.dirichletbc(0.0, fem.locate_dofs_topological(space, dimension - 1, edge), space)
    half = fem.Constant(grid, THETA * dt / 2)
    left = fem.form((u * v + half * ufl.dot(ufl.grad(u), ufl.grad(v))) * ufl.dx)
    right = fem.form(((state + noise) * v - half * ufl.dot(ufl.grad(state), ufl.grad(v))) * ufl.dx)
    matrix = petsc.assemble_matrix(left, bcs=[zero])
    matrix.assemble()
    solver = PETSc.KSP().create(comm)
    solver.setOperators(matrix)
    solver.setType("preonly")
    solver.pc.setType("lu")
    load = matrix.createVecLeft()
    # White noise projected on a cell has the inverse of the cell's mass matrix as covariance.
    corners, count = dimension + 1, len(noise.x.array) // (dimension + 1)
    cell_mass = (np.eye(corners) + 1) / (corners * (corners + 1) * count)
    root = np.linalg.cholesky(dt * np.linalg.inv(cell_mass)).T
    nodes, volume = space.tabulate_dof_coordinates()[:, :dimension], float(cells) ** -dimension
    rules = (probes.values, probes.laplacians)
    rows = volume * np.array([rule(k, nodes, volume) for rule in rules for k in range(len(probes))])

    def run(generator: np.random.Generator, steps: int) -> np.ndarray:
        series = np.empty((steps, len(rows)))
        for step in range(steps):
            noise.x.array[:] = (generator.standard_normal((count, corners)) @ root).ravel()
            load.set(0)
            petsc.assemble_vector(load, right)
            petsc.set_bc(load, [zero])
            solver.solve(load, state.x.petsc_vec)
            series[step] = rows @ state.x.array
        return series

    return run


def seconds(work, *arguments) -> float:
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def compare(dimension: int, cells: int, steps: int) -> None:
    generator = np.random.default_rng(0)
    # Twenty cells to a kernel's radius where they fit, and the step that fempde would choose.
    design = Design(min(20 / cells, 0.2), 4)
    dt = 0.001 * design.delta**2 / THETA
    domain = Domain.box([[0, 1]] * dimension, cells=cells, degree=1)

    def simulator(count: int, scheme: Scheme, fields: bool) -> Simulator:
        equation = HeatEquation(domain, THETA, horizon=count * dt, initial=0.0)
        return Simulator(equation, design, scheme, fields=fields)

    stepping = simulator(5 * steps, Scheme(dt, implicitness=0.5), True)
    plain = plain_loop(dimension, cells, dt, stepping.probes)
    # The rounds alternate, so that both see the same load on the machine. The first compiles.
    rounds = [
        (seconds(plain, generator, steps) / steps, seconds(stepping.run, generator) / (5 * steps))
        for _ in range(ROUNDS)
    ]
    slow, fast = np.min(rounds, axis=0)
    reduced = min(
        seconds(lambda: simulator(20_000, Scheme(dt), False).run(generator)) / 20_000
        for _ in range(2)
    )
    print(
        f"{dimension}D {stepping.space.size:>9,} {1e6 * slow:10.1f} {1e6 * fast:10.1f}"
        f" {slow / fast:6.1f} {1e6 * reduced:10.1f} {slow / reduced:6.0f}"
    )


if __name__ == "__main__":
    print("Microseconds a step. The reduced route includes its set-up, over 20,000 steps.")
    print(
        f"{'unknowns':>12} {'plain':>10} {'stepping':>10} {'ratio':>6} {'reduced':>10} {'ratio':>6}"
    )
    for case in CASES:
        compare(*case)
