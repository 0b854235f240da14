"""Real experiments by finite volumes and series, which share nothing with fempde.

Arrays are by (time, place).
"""

import numpy as np
from scipy.linalg import expm
from scipy.optimize import brentq
from scipy.signal import lfilter
from scipy.special import j0, j1, jn_zeros


def rod(times, length, diffusivity, loss, left, right, *, velocity=0.0, source=None, cells=290):
    """The nodes, and u - ambient at them from rest, at even times from 0.

    `left(t)` is the value there, and `right(t)` too. `source(x)` is switched on at the start.
    Each step is exact for ends that are linear over it.
    """
    x, h = np.linspace(0, length, cells + 1, retstep=True)
    between, steps = diffusivity(x[:-1] + h / 2), np.eye(cells + 1)
    flux = -between[:, None] * np.diff(steps, axis=0) / h + velocity * (steps[1:] + steps[:-1]) / 2
    rates = np.zeros((cells + 4, cells + 4))  # of the nodes, the slopes of the two ends, and 1
    rates[1:cells, : cells + 1] = -np.diff(flux, axis=0) / h - loss * steps[1:-1]
    rates[0, -3] = rates[cells, -2] = 1
    rates[1:cells, -1] = 0 if source is None else source(x[1:-1])
    step, u = expm(rates * times[1])[: cells + 1], [np.zeros(cells + 1)]
    for slopes in np.diff([left(times), right(times)]).T / times[1]:
        u.append(step @ np.r_[u[-1], slopes, 1])
    return x, np.array(u)


def lagged(u, interval, lags):
    """What sensors with these first-order response times show, from rest."""
    shown = np.empty_like(u)
    for sensor, lag in enumerate(lags):
        kept = np.exp(-interval / lag)
        mean = lag / interval * (1 - kept)
        shown[:, sensor] = lfilter([1 - mean, mean - kept], [1, -kept], u[:, sensor])
    return shown


def autoregression(rng, correlation, count):
    """A stationary series of sd 1."""
    shocks = rng.standard_normal(count)
    shocks[1:] *= np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], shocks)


def flash(times, thickness, diffusivity, rise, pulse, biot=1e-9, loss=0.0):
    """The rear face. The flux is rise thickness/pulse, and the transfer is biot D/thickness."""

    def balance(b):
        return (b * b - biot**2) * np.sin(b) - 2 * biot * b * np.cos(b)

    lows = [1e-12, *(np.pi * np.arange(1, 200) - 1e-6)]
    b = np.array([brentq(balance, low, (n + 0.999) * np.pi) for n, low in enumerate(lows)])
    weights = 2 * b * (b * np.cos(b) + biot * np.sin(b)) / (b * b + biot**2 + 2 * biot)
    rates = b * b * diffusivity / thickness**2 + loss
    during = weights * -np.expm1(-rates * pulse) / (rates * pulse)
    after = np.exp(-np.outer(np.maximum(times - pulse, 0), rates)) @ during
    return rise * after * (times > pulse + thickness**2 / diffusivity / 200)


def quench(times, radii, radius, diffusivity):
    """A long cylinder at 1 whose surface is held at 0, for positive times."""
    zeros = jn_zeros(0, 400)
    shapes = 2 * j0(np.outer(zeros, radii) / radius) / (zeros * j1(zeros))[:, None]
    return np.exp(-np.outer(times, diffusivity * (zeros / radius) ** 2)) @ shapes


def bleach(pixels, size, interval, frames, D, *, immobile=0.0, along=1.0, spot=0.08, cell=True):
    """A cell's mask, its image before a bleach pulse, and those after, by (frame, row, column).

    The diffusivity along x is `along` times that along y. `spot` is the pulse's distance from the
    centre, as a share of the frame. Without a `cell`, the sample fills the frame.
    """
    h = size / 2
    x, y = np.meshgrid(*[(np.arange(2 * pixels) + 0.5) / (2 * pixels) - 0.5] * 2)
    angle = np.arctan2(y, x)
    outline = 0.36 * (1 + 0.2 * np.cos(2 * angle) + 0.1 * np.sin(3 * angle))
    inside = np.hypot(x, y) < (outline if cell else 1)
    start = inside * np.exp(-1.5 * np.exp(-((x - spot) ** 2 + y**2) / 0.009))
    steps = int(6 * max(along, 1) * D * interval / h**2) + 1
    rate, u, stack = D * interval / steps / h**2, start.copy(), []
    open_x, open_y = (
        along * rate * (inside[:, 1:] & inside[:, :-1]),
        rate * (inside[1:] & inside[:-1]),
    )
    for _ in range(frames):
        stack.append((1 - immobile) * u + immobile * start)
        for _ in range(steps):
            across, down = open_x * np.diff(u, axis=1), open_y * np.diff(u, axis=0)
            u[:, :-1] += across
            u[:, 1:] -= across
            u[:-1] += down
            u[1:] -= down

    def binned(a):
        return a.reshape(*a.shape[:-2], pixels, 2, pixels, 2).mean(axis=(-3, -1))

    return binned(inside) == 1, binned(inside), binned(np.array(stack))


def spot(pixels, size, interval, frames, D, sd, *, immobile=0.0):
    """As `bleach`, for a Gaussian spot in an endless sheet. `sd` is a share of the frame."""
    x, y = np.meshgrid(*[(np.arange(pixels) + 0.5) / pixels - 0.5] * 2)
    variance = sd**2 + 2 * D * interval * np.arange(frames)[:, None, None] / (pixels * size) ** 2
    u = 1 - 0.7 * sd**2 / variance * np.exp(-((x - 0.05) ** 2 + (y + 0.03) ** 2) / (2 * variance))
    return np.ones_like(x, bool), np.ones_like(x), (1 - immobile) * u + immobile * u[0]
