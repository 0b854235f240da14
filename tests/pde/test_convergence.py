"""The error in space, against spectral solutions and closed forms."""

import numpy as np
import oracles
import pytest
from numpy import cos, exp, pi, sin
from oracles import lattice, midpoints, order, rms
from scipy.linalg import eigh_tridiagonal
from scipy.special import j0, jn_zeros

from fempde import Domain, Problem

TIMES = np.array([0.1, 0.4, 1.0])
POINTS = np.random.default_rng(0).random((600, 2))
X = midpoints(401)


def box_error(cells, degree):
    def exact(x, t):
        return 2 + cos(4 * x[0] + 2 * t) * exp(x[1])

    def source(x, t):
        rate = -2 * sin(4 * x[0] + 2 * t) * exp(x[1])
        return rate + 0.05 * 15 * (exact(x, t) - 2) + (1 + x[0] * x[1]) * exact(x, t)

    domain = Domain.box([[0, 1]] * 2, cells=cells, degree=degree)
    problem = Problem(domain, initial=lambda x: exact(x, 0), boundary=exact, source=source)
    u = problem.solve(theta=0.1, absorption="1 + x*y")
    return rms(u(POINTS, TIMES) - exact(POINTS.T, TIMES[:, None]))


def disk_error(cells, degree):
    zero, radius, angle = jn_zeros(0, 2)[1], 0.99 * np.sqrt(POINTS[:, 0]), 2 * pi * POINTS[:, 1]
    domain = Domain.shape("disk", cells=cells, degree=degree)
    problem = Problem(domain, initial=lambda x: j0(zero * np.hypot(x[0], x[1])), boundary=0)
    u = problem.solve(theta=0.1, absorption=0.5)
    exact = np.outer(exp(-(0.5 + 0.05 * zero**2) * TIMES), j0(zero * radius))
    return rms(u((radius * [cos(angle), sin(angle)]).T, TIMES) - exact)


def torus_error(cells, degree):
    domain = Domain.box([[0, 1]] * 2, periodic=True, cells=cells, degree=degree)
    u = Problem(domain, initial=oracles.torus_u0).solve(theta=0.1, absorption=oracles.torus_f)
    exact = oracles.on_torus(0.1, oracles.torus_f, oracles.torus_u0, POINTS, TIMES)
    return rms(u(POINTS, TIMES) - exact)


@pytest.mark.parametrize("error", [box_error, disk_error, torus_error])
@pytest.mark.parametrize(("degree", "cap"), [(1, 1e-2), (2, 3e-4), (3, 1e-5)])
def test_the_error_falls_at_one_order_above_the_degree(error, degree, cap):
    errors = [error(cells, degree) for cells in (12, 24)]
    assert order([2, 1], errors) > degree + 0.8
    assert errors[-1] < cap


def box_problem_error(dimension, f, u0, sensors, frames, nodes, **pins):
    axis, times = midpoints(sensors), np.arange(1, frames + 1) / frames
    domain = Domain.box([[0, 1]] * dimension, **pins)
    u = Problem(domain, initial=u0, boundary=oracles.RAMP, horizon=1).solve(theta=0.1, absorption=f)
    exact = oracles.on_box(0.1, f, u0, axis, dimension, times, nodes)
    return rms(u(lattice(axis, dimension), times) - exact)


def test_the_square_is_within_5e_5_with_degree_3_and_16_cells():
    fields = oracles.square_f, oracles.square_u0
    assert box_problem_error(2, *fields, 20, 50, 30, cells=16, degree=3) < 5e-5


@pytest.mark.slow
def test_the_cube_is_within_2e_4():
    fields = oracles.cube_f, oracles.cube_u0
    assert box_problem_error(3, *fields, 8, 25, 16, cells=8, degree=4) < 2e-4


def test_solve_refines_an_unpinned_mesh_until_u_is_right():
    assert box_problem_error(1, oracles.rod_f, oracles.rod_u0, 50, 50, 60) < 3e-6


def rod_errors(exact, absorption, times=TIMES, sides=(20, 40, 80), **inputs):
    problems = (Problem(Domain.box([0, 1], cells=cells, degree=2), **inputs) for cells in sides)
    return [rms(p.solve(theta=0.1, absorption=absorption)(X, times) - exact) for p in problems]


@pytest.mark.parametrize(("jump", "least_order", "cap"), [(0.3, 2.8, 1e-5), (0.3137, 0.8, 2e-3)])
def test_a_discontinuous_initial_state_converges(jump, least_order, cap):
    """A jump inside a cell is seen only at quadrature points, which costs the order."""
    exact = oracles.sine_series(lambda k: 2 * (1 - cos(k * pi * jump)) / (k * pi), 0.1, 1, X, TIMES)
    sides = 10 * 2 ** np.arange(1, 6)
    errors = rod_errors(exact, 1, sides=sides, initial=f"x < {jump}", boundary=0)
    assert order(1 / sides, errors) > least_order
    assert errors[-1] < cap


def test_an_initial_state_that_disagrees_with_the_boundary_converges():
    exact = oracles.sine_series(lambda k: 4 * (k % 2) / (k * pi), 0.1, 1, X, TIMES)
    exact += 3 * oracles.after_step(0.1, 1, X, TIMES)
    errors = rod_errors(exact, 1, initial=1, boundary={"left": 3, "right": 0})
    assert order([4, 2, 1], errors) > 2.8
    assert errors[-1] < 1e-5


def test_a_step_in_the_boundary_values_converges():
    times = np.array([0.2, 0.4, 0.6, 1.0])
    exact = oracles.after_step(0.1, 1, X, times - 0.37)
    errors = rod_errors(exact, 1, times, initial=0, boundary={"left": "t > 0.37", "right": 0})
    assert order([4, 2, 1], errors) > 2.8
    assert errors[-1] < 1e-5


@pytest.mark.parametrize("step", [0.37, 0.5])
def test_a_step_can_be_read_at_its_own_time_and_just_after(step):
    times = step + np.array([-1e-3, 0, 1e-4, 1e-2, 0.5])
    domain = Domain.box([0, 1], cells=400, degree=3)
    problem = Problem(domain, initial=0, boundary={"left": f"t > {step}", "right": 0})
    x = np.r_[0, X]
    u = problem.solve(theta=0.1, absorption=1)(x, times)
    assert np.abs(u[:2]).max() < 1e-6
    assert np.abs(u[2:] - oracles.after_step(0.1, 1, x, times[2:] - step)).max() < 1e-3
    assert np.abs(u[3:] - oracles.after_step(0.1, 1, x, times[3:] - step)).max() < 1e-6


def test_an_absorption_that_jumps_to_1000_converges():
    count = 401 * 50  # finite volumes, with a face at the jump
    x, coupling = midpoints(count), 0.05 * count**2
    diagonal = 2 * coupling + 1000 * (x > 0.5)
    diagonal[[0, -1]] -= coupling
    rates, modes = eigh_tridiagonal(
        diagonal, np.full(count - 1, -coupling), select="i", select_range=(0, 11)
    )
    exact = [np.interp(X, x, row) for row in modes.sum(0) * exp(-np.outer(TIMES, rates)) @ modes.T]
    errors = rod_errors(exact, "1000*(x > 0.5)", sides=(80, 160, 320), initial=1)
    assert order([4, 2, 1], errors) > 2.5
    assert errors[-1] < 1e-5


def test_a_sharp_absorption_inside_coarse_cells_keeps_u_bounded():
    problem = Problem(Domain.box([[0, 1]] * 2, cells=5, degree=3), initial=1)
    u = problem.solve(theta=0.1, absorption="1000*((x - 0.5)^2 + (y - 0.5)^2 < 0.07)")
    assert np.abs(u(POINTS, TIMES)).max() < 1.1


@pytest.fixture(scope="module")
def on_torus():
    domain = Domain.box([[0, 1]] * 2, periodic=True, cells=16, degree=4)
    return Problem(domain, initial=oracles.torus_u0).solve(theta=0.1, absorption=oracles.torus_f)


def test_feynman_kac_paths_agree_with_the_torus_solution(on_torus):
    rng, paths, steps, end = np.random.default_rng(0), 20_000, 50, 0.5
    for start in ([0.1, 0.95], [0.6, 0.3]):
        moves = np.sqrt(0.1 * end / steps) * rng.standard_normal((2, steps + 1, paths))
        moves[:, 0] = np.array(start)[:, None]
        walk = moves.cumsum(axis=1)
        absorbed = np.trapezoid(oracles.torus_f(walk), dx=end / steps, axis=0)
        values = oracles.torus_u0(walk[:, -1]) * exp(-absorbed)
        assert oracles.errors_off(values[None], on_torus([start], [end]).item()) < 4


def test_the_absorption_can_be_read_back_from_u(on_torus):
    points = lattice(np.arange(16) / 16, 2)
    before, u, after = on_torus(points, [0.299, 0.3, 0.301]).reshape(3, 16, 16)
    squares = (2 * pi * np.fft.fftfreq(16, 1 / 16)) ** 2
    laplacian = -np.fft.ifft2(np.add.outer(squares, squares) * np.fft.fft2(u)).real
    f = (0.05 * laplacian - (after - before) / 0.002) / u
    assert np.abs(f.ravel() - oracles.torus_f(points.T)).max() < 1e-3
