"""The equation on a finite element space: matrices, solvers, eigenfunctions, the propagator."""
