"""Solutions and statistics that share no code with fempde: no finite elements, no propagator."""

from functools import reduce
from pathlib import Path

import numpy as np
import pytest
from numpy import cos, exp, pi, sin
from scipy.interpolate import BarycentricInterpolator
from scipy.linalg import eigh

SHARED = Path(__file__).resolve().parents[2] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the reference files are absent")

RAMP = "1 + 0.5*x*sin(pi*t)"  # the boundary values of `on_box`


def square_f(x):
    return 0.5 + 2 * exp(-((x[0] - 0.65) ** 2 + (x[1] - 0.6) ** 2) / 0.045)


def square_u0(x):
    return 1 + 2 * (sin(pi * x[0]) * sin(pi * x[1])) ** 2 * (1 + 0.5 * cos(3 * pi * x[0]))


def cube_f(x):
    return 0.5 + 2 * exp(-((x[0] - 0.65) ** 2 + (x[1] - 0.6) ** 2 + (x[2] - 0.4) ** 2) / 0.125)


def cube_u0(x):
    return 1 + 2 * (sin(pi * x[0]) * sin(pi * x[1]) * sin(pi * x[2])) ** 2


def ring_f(x):
    return 1 + 0.6 * sin(2 * pi * x[0]) + 0.2 * cos(4 * pi * x[0])


def ring_u0(x):
    return 2 + cos(2 * pi * x[0]) + 0.5 * sin(4 * pi * x[0])


def torus_f(x):
    return 1 + 0.5 * sin(2 * pi * x[0]) * cos(2 * pi * x[1]) + 0.2 * cos(2 * pi * (x[0] + x[1]))


def torus_u0(x):
    return 2 + cos(2 * pi * x[0]) + 0.5 * sin(2 * pi * (x[0] + 2 * x[1]))


def rod_f(x):
    return 0.5 + 2 * exp(-((x[0] - 0.65) ** 2) / 0.045)


def rod_u0(x):
    return 1 + 2 * sin(pi * x[0]) ** 2 * (1 + 0.5 * cos(3 * pi * x[0]))


def midpoints(count):
    return (np.arange(count) + 0.5) / count


def lattice(axis, dimension):
    """The tensor grid, one point a row, with the last coordinate running fastest."""
    return np.stack(np.meshgrid(*[axis] * dimension, indexing="ij"), -1).reshape(-1, dimension)


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def order(sizes, errors):
    """The slope of log error against log size."""
    return float(np.polyfit(np.log(sizes), np.log(errors), 1)[0])


def _sum_over_axes(matrix, dimension):
    one = np.eye(len(matrix))
    axes = range(dimension)
    return sum(reduce(np.kron, [matrix if a == b else one for b in axes]) for a in axes)


def on_box(theta, f, u0, axis, dimension, times, degree):
    """u by (time, point of `lattice`) on the unit box under g = RAMP, by Lobatto collocation."""
    legendre = np.polynomial.Legendre.basis(degree, domain=[0, 1])
    nodes = np.r_[0, np.sort(legendre.deriv().roots().real), 1]
    root = 1 / np.abs(legendre(nodes))  # of the quadrature weights, but for a factor
    basis = BarycentricInterpolator(nodes, np.eye(degree + 1))
    slopes = root[:, None] * basis.derivative(nodes) / root
    x = lattice(nodes[1:-1], dimension).T
    laplacian = _sum_over_axes((slopes.T @ slopes)[1:-1, 1:-1], dimension)
    rates, modes = eigh(theta / 2 * laplacian + np.diag(f(x)))
    root = reduce(np.kron, [root[1:-1]] * dimension)

    # u - g vanishes on the boundary, and has the source -(f g + dg/dt).
    start, steady, by_sine, by_cosine = (
        root * np.array([u0(x) - 1, f(x), f(x) * x[0] / 2, pi * x[0] / 2]) @ modes
    )
    t = np.asarray(times)[:, None]
    wave = (exp(1j * pi * t) - exp(-rates * t)) / (rates + 1j * pi)
    inside = start * exp(-rates * t) + steady * np.expm1(-rates * t) / rates
    inside = (inside - by_sine * wave.imag - by_cosine * wave.real) @ modes.T / root
    spread = reduce(np.kron, [basis(axis)[:, 1:-1]] * dimension)
    return inside @ spread.T + 1 + lattice(axis, dimension)[:, 0] * sin(pi * t) / 2


def on_torus(theta, f, u0, points, times, count=21):
    """u by (time, point) on the unit torus, by Fourier collocation at an odd `count` a side."""
    dimension, k = points.shape[1], np.arange(count) - count // 2
    nodes = np.arange(count) / count
    apart = 2 * pi * np.subtract.outer(nodes, nodes)[..., None] * k
    laplacian = _sum_over_axes((cos(apart) * (2 * pi * k) ** 2).mean(axis=-1), dimension)
    x = lattice(nodes, dimension)
    rates, modes = eigh(theta / 2 * laplacian + np.diag(f(x.T)))
    values = (u0(x.T) @ modes * exp(-np.outer(times, rates))) @ modes.T
    cardinal = cos(2 * pi * (points.T[..., None] - nodes)[..., None] * k).mean(axis=-1)
    rows = reduce(lambda a, b: (a[:, :, None] * b[:, None]).reshape(len(a), -1), cardinal)
    return values @ rows.T


def sine_series(coefficients, theta, f, x, times):
    """Sum_k coefficients(k) sin(k pi x) exp(-(f + theta (k pi)^2/2) t), by (time, point)."""
    k = np.arange(1, 4000)
    decay = exp(-np.outer(times, f + theta / 2 * (k * pi) ** 2))
    return (coefficients(k) * decay) @ sin(pi * np.outer(k, x))


def after_step(theta, f, x, times):
    """u on (0, 1), at rest until u(0) is raised to 1 at t = 0. u(1) stays 0."""
    kappa, times = np.sqrt(2 * f / theta), np.asarray(times)
    steady = np.sinh(kappa * (1 - x)) / np.sinh(kappa)
    rest = sine_series(lambda k: 2 * k * pi / ((k * pi) ** 2 + kappa**2), theta, f, x, abs(times))
    return (steady - rest) * (times > 0)[:, None]


def errors_off(draws, expected):
    """How many Monte Carlo standard errors the mean of (chain, draw) lies from `expected`.

    The standard error comes from the means of 40 batches, so it allows for autocorrelation.
    """
    batches = [part.mean() for chain in draws for part in np.array_split(chain, 40 // len(draws))]
    return float(abs(np.mean(draws) - expected) * np.sqrt(len(batches)) / np.std(batches, ddof=1))


def taylor_order(function, slope, steps=(1e-2, 5e-3, 2.5e-3)):
    """The order of function(h) - function(0) - h slope: 2 if `slope` is the derivative."""
    centre = function(0.0)
    return order(steps, [np.linalg.norm(function(h) - centre - h * slope) for h in steps])
