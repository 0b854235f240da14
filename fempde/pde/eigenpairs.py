"""The lowest eigenpairs of the Laplacian on a space that is whole on this rank."""

from itertools import product

import numpy as np
import scipy.sparse as sp

from fempde.arrays import Array
from fempde.domain.topology import components
from fempde.pde.space import Space

DOFS_PER_MODE = 6  # quadratic elements or splines then give every eigenvalue to about 1%
FINE = 3 * DOFS_PER_MODE  # dofs for each mode, from which a mesh is far finer than the modes need
TOLERANCE = 1e-8
# Splines that are cut off by the boundary can be nearly dependent. This share of the diagonal keeps
# the mass matrix definite, and ten times as much stiffness sends those directions to the top.
REGULARISATION = 1e-11


def lowest_pairs(space: Space, count: int) -> tuple[Array, Array]:
    """The eigenvalues, and the vectors by (mode, dof), orthonormal in the mass matrix.

    On a fine mesh they are the Ritz pairs in a few splines, so that the mesh's own matrix is never
    factorised and the cost is linear in its size.
    """
    scale = space.mesh.diameter**2, space.mass.sum()  # so that the problem has no units
    stiffness = space.pattern.matrix(space.stiffness() * (scale[0] / scale[1]))
    mass = space.pattern.matrix(space.mass / scale[1])
    if space.size < FINE * count or space.degree > 1:
        values, vectors = _krylov_schur(stiffness, mass, count)
    else:
        basis = _splines(space, DOFS_PER_MODE * count)
        stiffness, mass = (basis.T.tocsr() @ (each @ basis) for each in (stiffness, mass))
        stiffness += sp.diags_array(10 * REGULARISATION * stiffness.diagonal())
        mass += sp.diags_array(REGULARISATION * mass.diagonal())
        values, vectors = _krylov_schur(stiffness, mass, count)
        vectors = (basis @ vectors.T).T
    return values / scale[0], vectors / np.sqrt(scale[1])


def _krylov_schur(stiffness: sp.csr_array, mass: sp.csr_array, count: int) -> tuple[Array, Array]:
    """SLEPc, with shift and invert. Every rank finds the same vectors."""
    from petsc4py import PETSc
    from slepc4py import SLEPc

    def converted(matrix: sp.csr_array) -> PETSc.Mat:
        matrix = matrix.sorted_indices()
        pattern = (each.astype(PETSc.IntType) for each in (matrix.indptr, matrix.indices))
        made = PETSc.Mat().createAIJ(
            matrix.shape, csr=(*pattern, matrix.data), comm=PETSc.COMM_SELF
        )
        made.setOption(PETSc.Mat.Option.SYMMETRIC, True)
        return made

    operators = converted(stiffness), converted(mass)
    vector = operators[0].createVecRight()
    vector.array[:] = np.random.default_rng(0).standard_normal(vector.size)
    solver = SLEPc.EPS().create(PETSc.COMM_SELF)
    solver.setOperators(*operators)
    solver.setProblemType(SLEPc.EPS.ProblemType.GHEP)
    solver.setDimensions(count, min(2 * count + 20, vector.size))
    solver.setTolerances(TOLERANCE)
    solver.setInitialSpace(vector)
    solver.setTarget(-10)  # about as far below zero as the second eigenvalue is above
    solver.setWhichEigenpairs(SLEPc.EPS.Which.TARGET_MAGNITUDE)
    solver.setPurify(False)
    solver.getST().setType("sinvert")
    factorisation = solver.getST().getKSP().pc
    factorisation.setType("cholesky")
    factorisation.setFactorSolverType("cholmod")
    solver.solve()
    values, vectors = np.empty(count), np.empty((count, vector.size))
    for index in range(count):
        values[index], vectors[index] = solver.getEigenpair(index, vector).real, vector.array
    for each in (solver, vector, *operators):
        each.destroy()
    return values, vectors


def _splines(space: Space, boxes: int) -> sp.csr_array:
    """Quadratic B-splines at the nodes, on a grid of which the mesh meets about `boxes` boxes.

    Each is cut into its connected parts, so that none reaches across a slit or a gap.
    """
    x = space.nodes - space.mesh.bounds[:, 0]
    width = space.mesh.diameter / boxes ** (1 / space.mesh.dimension)
    for _ in range(6):
        places = (x / width).astype(int)
        met = len(np.unique(np.ravel_multi_index(tuple(places.T), places.max(axis=0) + 1)))
        width *= (met / boxes) ** (1 / space.mesh.dimension)
    places, s = np.divmod(x / width + 1e-6, 1)  # the nudge keeps a grid's nodes off the knots
    pieces = np.array([(1 - s) ** 2 / 2, 0.5 + s * (1 - s), s**2 / 2])
    edges = np.column_stack([space.pattern.rows, space.pattern.columns.astype(np.int32)])
    edges, places, parts = edges[edges[:, 0] < edges[:, 1]], places.astype(int), []
    # Of the splines whose indices have the same remainders by 3, each node lies in exactly one.
    for remainders in product(range(3), repeat=x.shape[1]):
        offsets = (remainders - places) % 3
        values = np.take_along_axis(pieces, offsets[None], axis=0)[0].prod(axis=1)
        spline = np.ravel_multi_index(tuple((places + offsets).T), places.max(axis=0) + 3)
        columns = components(len(x), edges[spline[edges[:, 0]] == spline[edges[:, 1]]])
        parts.append(sp.csr_array((values, columns, np.arange(len(x) + 1))))
    return sp.hstack(parts, format="csr")
