"""The error in time alone: against the same finite elements, integrated by their eigenvectors."""

import numpy as np
import pytest
from scipy.linalg import eigh

from fempde import Domain, Problem

CELLS = 40
NODES = np.linspace(0, 1, CELLS + 1)
ZIGZAG = np.r_[0, 1 + np.random.default_rng(0).random(CELLS - 1), 0]


def exact(theta, f, times, frequency=None):
    """Degree 1 on (0, 1) from ZIGZAG, with u(1) = 0 and u(0) = sin(frequency t) or 0."""
    near = np.eye(CELLS + 1, k=1) + np.eye(CELLS + 1, k=-1)
    mass = (4 * np.eye(CELLS + 1) + near) / (6 * CELLS)
    operator = theta / 2 * (2 * np.eye(CELLS + 1) - near) * CELLS + f * mass
    rates, modes = eigh(operator[1:-1, 1:-1], mass[1:-1, 1:-1])
    decay = np.exp(-np.outer(times, rates))
    amplitudes = modes.T @ mass[1:-1] @ ZIGZAG * decay
    if frequency:
        load = -(operator[1:-1, 0] + 1j * frequency * mass[1:-1, 0]) @ modes
        wave = np.exp(1j * frequency * times)[:, None]
        amplitudes += (load * (wave - decay) / (rates + 1j * frequency)).imag
    return amplitudes @ modes.T


def worst_error(theta, f, times, frequency=None, **options):
    """The greatest over the times, each relative to the size of u at that time."""
    problem = Problem(
        Domain.box([0, 1], cells=CELLS, degree=1),
        initial=lambda x: np.interp(x[0], NODES, ZIGZAG),
        boundary={"left": f"sin({frequency}*t)" if frequency else 0, "right": 0},
    )
    u = problem.solve(theta=theta, absorption=f, **options)(NODES[1:-1], times)
    right = exact(theta, f, np.asarray(times), frequency)
    return (np.abs(u - right).max(axis=1) / np.abs(right).max(axis=1)).max()


@pytest.mark.parametrize("frequency", [None, 3, 60])
@pytest.mark.parametrize(("theta", "f"), [(1e-5, 0), (0.1, 1), (1, 3)])
def test_the_error_is_under_1e_6_from_the_start_to_the_horizon(theta, f, frequency):
    assert worst_error(theta, f, np.r_[0, np.geomspace(1e-7, 1, 30)], frequency) < 1e-6


@pytest.mark.parametrize("times", [[0.0], [1e-7], [0.7], [1, 0, 0.5, 1, 1e-3]])
def test_times_may_be_single_repeated_or_out_of_order(times):
    assert worst_error(0.1, 1, times, 3) < 1e-6


@pytest.mark.parametrize(("theta", "f"), [(0.1, 4), (0.1, 30), (0.1, 300), (4, 0), (20, 0)])
def test_the_error_stays_relative_when_u_decays_by_many_orders(theta, f):
    assert worst_error(theta, f, np.linspace(0.01, 1, 20)) < 1e-6


@pytest.mark.parametrize("tolerance", [1e-3, 1e-6])
def test_a_looser_tolerance_is_still_kept(tolerance):
    assert worst_error(0.01, 0, np.linspace(0.02, 1, 50), 3, tolerance=tolerance) < 3 * tolerance


@pytest.mark.parametrize("width", [1e-2, 1e-3])
def test_a_short_pulse_of_the_source_is_not_missed(width):
    pulse = f"(t > 0.6137)*(t < {0.6137 + width})/{width}"
    problem = Problem(Domain.box([0, 1], cells=2, degree=1), initial=0, source=pulse)
    u = problem.solve(theta=0.1, absorption=2)([0.3], [1.0]).item()
    assert u == pytest.approx(np.exp(-2 * 0.3863) * np.expm1(2 * width) / (2 * width), rel=1e-6)


def test_a_pulse_finer_than_any_scan_is_found_by_its_numbers():
    problem = Problem(Domain.box([[0, 1], [0, 1]]), initial=0, source="(0.3 < t < 0.300001)/1e-6")
    u = problem.solve(theta=0.1, absorption=0)([0.5, 0.5], [1.0])
    assert u.item() == pytest.approx(1, rel=1e-3)


def test_time_may_count_from_1970():
    solutions = [
        Problem(Domain.box([0, 1]), initial=1, boundary=f"1 + sin((t - {t0})/10)", start=t0)
        .solve(theta=0.01, absorption=0)([0.3], [t0 + 100])
        .item()
        for t0 in (0, 1.7e9)
    ]
    assert solutions[1] == pytest.approx(solutions[0], rel=1e-5)
