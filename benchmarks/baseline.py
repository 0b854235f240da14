"""The yardstick: one gradient of the square problem, as a competent dolfinx user would write it.

Crank-Nicolson with 100 steps on 32 x 32 cells of degree 2, log f of degree 1, one assembly and one
factorisation for each parameter value, and the discrete adjoint. Its time is one B.
"""

import basix
import numpy as np
import scipy.sparse as sp
import ufl
from dolfinx import fem, mesh
from dolfinx.fem import petsc
from mpi4py import MPI
from petsc4py import PETSc

CELLS, STEPS, FRAMES, SENSORS, NOISE = 32, 100, 50, 20, 0.02
SAME = PETSc.Mat.Structure.SAME_NONZERO_PATTERN


class CrankNicolson:
    def __init__(self):
        grid = mesh.create_unit_square(MPI.COMM_SELF, CELLS, CELLS)
        self.space = fem.functionspace(grid, ("Lagrange", 2))
        self.log_f = fem.Function(fem.functionspace(grid, ("Lagrange", 1)))
        u, v = ufl.TrialFunction(self.space), ufl.TestFunction(self.space)
        dx = ufl.Measure("dx", metadata={"quadrature_degree": 4})
        self.absorption_form = fem.form(ufl.exp(self.log_f) * u * v * dx)
        self.mass = _assembled(u * v * dx)
        self.stiffness = _assembled(ufl.inner(ufl.grad(u), ufl.grad(v)) * dx)
        self.implicit, self.explicit = self.mass.copy(), self.mass.copy()
        self.stiffness_csr = _csr(self.stiffness)
        self.factor = PETSc.PC().create(MPI.COMM_SELF)
        self.factor.setType("cholesky")
        self.factor.setFactorOrdering("amd")

        x, y, _ = self.space.tabulate_dof_coordinates().T
        self.edge = np.flatnonzero(np.minimum(x * (1 - x), y * (1 - y)) < 1e-12).astype(np.int32)
        self.g = 1 + 0.5 * np.outer(np.sin(np.pi * np.linspace(0, 1, STEPS + 1)), x[self.edge])
        self.states, self.adjoints = np.zeros((2, STEPS + 1, len(x)))
        bump = (np.sin(np.pi * x) * np.sin(np.pi * y)) ** 2
        self.states[0] = 1 + 2 * bump * (1 + 0.5 * np.cos(3 * np.pi * x))
        self.load = np.zeros(len(x))
        self.load_vector = _vector(self.load)
        self.state_vectors = [_vector(row) for row in self.states]
        self.adjoint_vectors = [_vector(row) for row in self.adjoints]
        self.sensors = _sensor_matrix(self.space)
        self.sensors_transposed = self.sensors.T.tocsr()

        points, weights = basix.make_quadrature(basix.CellType.triangle, 4)
        self.weights = weights / CELLS**2
        self.basis, self.hats = (
            _table(each, points) for each in (self.space, self.log_f.function_space)
        )

    def predict(self, theta, log_f):
        self.log_f.x.array[:] = log_f
        self.implicit.zeroEntries()
        petsc.assemble_matrix(self.implicit, self.absorption_form)
        self.implicit.assemble()
        self.implicit.axpy(theta / 2, self.stiffness, SAME)
        self.implicit.scale(0.5 / STEPS)
        self.mass.copy(self.explicit, SAME)
        self.explicit.axpy(-1, self.implicit, SAME)
        self.implicit.axpy(1, self.mass, SAME)
        coupling = _csr(self.implicit)[self.edge]
        touched = np.unique(coupling.indices)
        lifts = self.g @ coupling[:, touched]
        self.implicit.zeroRowsColumns(self.edge)
        self.factor.setOperators(self.implicit)
        self.factor.setUp()
        for step in range(1, STEPS + 1):
            self.explicit.mult(self.state_vectors[step - 1], self.load_vector)
            self.load[touched] -= lifts[step]
            self.load[self.edge] = self.g[step]
            self.factor.apply(self.load_vector, self.state_vectors[step])
        return np.array([self.sensors @ u for u in self.states[:: STEPS // FRAMES][1:]])

    def gradient(self, theta, log_f, readings):
        """The misfit, and its derivatives in theta and in log f."""
        residual = (self.predict(theta, log_f) - readings) / NOISE
        self.load[:] = 0
        for step in range(STEPS, 0, -1):
            frame, between = divmod(step, STEPS // FRAMES)
            if not between:
                self.load -= self.sensors_transposed @ residual[frame - 1] / NOISE
            self.load[self.edge] = 0
            self.factor.apply(self.load_vector, self.adjoint_vectors[step])
            self.explicit.mult(self.adjoint_vectors[step], self.load_vector)

        u = np.ascontiguousarray((self.states[1:] + self.states[:-1]).T)
        p = np.ascontiguousarray(self.adjoints[1:].T)
        by_theta = np.vdot(p, self.stiffness_csr @ u) / (4 * STEPS)
        batches = np.array_split(self.space.dofmap.list, 32)
        pairs = np.concatenate([u[dofs] @ p[dofs].mT for dofs in batches])
        products = np.einsum("qi,qj->ijq", self.basis, self.basis).reshape(-1, len(self.weights))
        corners = self.log_f.function_space.dofmap.list
        at_points = pairs.reshape(len(pairs), -1) @ products * np.exp(log_f[corners] @ self.hats.T)
        by_log_f = np.bincount(corners.ravel(), (at_points * self.weights @ self.hats).ravel())
        return np.vdot(residual, residual) / 2, by_theta, by_log_f / (2 * STEPS)


def one_gradient():
    """A call whose time is one B."""
    solver = CrankNicolson()
    log_f, readings = np.zeros_like(solver.log_f.x.array), np.ones((FRAMES, SENSORS**2))
    return lambda: solver.gradient(0.1, log_f, readings)


def _assembled(form):
    matrix = petsc.assemble_matrix(fem.form(form))
    matrix.assemble()
    return matrix


def _csr(matrix):
    starts, columns, entries = matrix.getValuesCSR()
    return sp.csr_array((entries, columns, starts))


def _vector(array):
    return PETSc.Vec().createWithArray(array, comm=MPI.COMM_SELF)


def _table(space, points):
    return space.element.basix_element.tabulate(0, points)[0, ..., 0]


def _sensor_matrix(space):
    side = (np.arange(SENSORS) + 0.5) / SENSORS
    sensors = np.stack(np.meshgrid(side, side, indexing="ij"), axis=-1).reshape(-1, 1, 2)
    corners = space.mesh.geometry.x[space.mesh.geometry.dofmaps[0], :2]
    inverse = np.linalg.inv(corners[:, 1:] - corners[:, :1])
    local = np.einsum("scg,cga->sca", sensors - corners[:, 0], inverse)
    cells = np.minimum(local.min(axis=-1), 1 - local.sum(axis=-1)).argmax(axis=1)
    rows = np.arange(len(cells))
    table, dofs = _table(space, local[rows, cells]), space.dofmap.list[cells]
    shape = len(cells), space.dofmap.index_map.size_local
    return sp.csr_array((table.ravel(), (np.repeat(rows, dofs.shape[1]), dofs.ravel())), shape)
