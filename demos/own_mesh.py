"""The forward, tangent and adjoint solvers, used directly on a dolfinx mesh of your own.

    ./run python demos/own_mesh.py
    ./run mpirun -n 2 python demos/own_mesh.py

With no flux through the walls, a constant f and u0 = 2 + cos(pi x), the solution is
u = exp(-f t) (2 + exp(-theta pi^2 t/2) cos(pi x)), so each solver can be held to a formula.
"""

import numpy as np
from dolfinx import fem, mesh
from mpi4py import MPI

import fempde

theta, f = 0.1, 0.7

plate = mesh.create_rectangle(MPI.COMM_WORLD, [[0, 0], [2, 1]], [24, 12])
initial = fem.Function(fem.functionspace(plate, ("Lagrange", 3)))
initial.interpolate(lambda x: 2 + np.cos(np.pi * x[0]))
problem = fempde.Problem(fempde.Domain.from_dolfinx(plate, degree=3), initial=initial, horizon=1)

generator = np.random.default_rng(0)
points, times = generator.uniform([0, 0], [2, 1], (50, 2)), np.linspace(0.1, 1, 10)
t, x = times[:, None], points[:, 0]
wave = np.exp(-(f + theta * np.pi**2 / 2) * t) * np.cos(np.pi * x)

# Forward: u by (time, point), at any times, with no time step to choose.
solution = problem.solve(theta=theta, absorption=f)
forward_error = abs(solution(points, times) - (2 * np.exp(-f * t) + wave)).max()

# Tangent: the derivative of u along a change in theta, in f, or in both.
by_theta = solution.tangent(1.0, 0.0)(points, times)
tangent_error = abs(by_theta + np.pi**2 * t / 2 * wave).max()

# Adjoint: the derivatives of Sum r_i u(x_i, t_i) in theta and all of f, from one pass backwards.
residual = generator.normal(size=by_theta.shape)
gradient = solution.adjoint(fempde.Observations.from_arrays(times, points, residual))
change = 0.3, "sin(3*x) + y^2"
along_change = np.sum(residual * solution.tangent(*change)(points, times))
adjoint_error = abs(gradient.dot(*change) / along_change - 1)

# The gradient in f is a dolfinx Function.
steepest = plate.comm.allreduce(abs(gradient.absorption.x.array).max(initial=0), MPI.MAX)

if plate.comm.rank == 0:
    print(f"forward, against the formula: {forward_error:.1e}")
    print(f"tangent, against the formula: {tangent_error:.1e}")
    print(f"adjoint, against the tangent: {adjoint_error:.1e}")
    print(f"gradient in theta: {gradient.theta:.6f}")
    print(f"largest gradient in f: {steepest:.6f}")
