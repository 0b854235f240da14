"""Long records and films, whose boundary values have power at every frequency."""

from functools import cache

import apparatus
import numpy as np
from instruments import Case

from fempde import Domain, Observations, Prior, Problem

SOIL, DAY, NOISE = 6e-7, 86400, 0.02
DEPTHS = np.array([0.05, 0.1, 0.2, 0.3, 0.4, 0.5])


def weather(rng, times):
    """A daily wave of changing size, fronts that last for days, and gusts."""

    def wander(duration):
        return apparatus.autoregression(rng, np.exp(-times[1] / duration), len(times))

    wave = (6 + 2 * wander(2 * DAY)) * np.sin(2 * np.pi * times / DAY)
    return wave + 3 * wander(3 * DAY) + wander(3600)


@cache
def _soil_problem():
    return Problem(Domain.box(DEPTHS[[0, -1]]), initial="data", boundary="data", ambient=10.0)


def soil_series(rng, days, *, rough=False, contrast=0.0, depths=DEPTHS):
    """Every half hour, after ten days. With `rough`, the weather acts at the first sensor."""
    times, top = np.arange(0, (days + 10) * DAY, 225.0), DEPTHS[0] * rough
    x, u = apparatus.rod(
        times,
        1.0,
        lambda x: SOIL * (1 + contrast / 2 * np.sign(x + top - 0.275)),
        0.0,
        lambda t: weather(rng, t) * (t > 0),
        np.zeros_like,
        cells=200,
    )
    kept = slice(10 * 384, None, 8)
    return times[kept] - 10 * DAY, 10 + u[kept, np.abs(x[:, None] + top - depths).argmin(axis=0)]


def soil(rng, days, *, missing=0.0, gains=0.0, shared=0.0, absorption="field", **how):
    times, u = soil_series(rng, days, **how)
    y = 10 + (u - 10) * (1 + gains * rng.standard_normal(len(DEPTHS)))
    y += NOISE * rng.standard_normal(u.shape)
    y += shared * apparatus.autoregression(rng, 0.9, len(u))[:, None]
    y[rng.random(y.shape) < missing] = np.nan
    readings = Observations.from_arrays(times, DEPTHS, y)
    return Case(_soil_problem(), readings, {"D": SOIL}, Prior(absorption=absorption))


def log(rng, seconds=DAY, *, missing=0.0, stated=False):
    """Eight sensors at 1 Hz in a steel bar, with weather at one end unless that is `stated`."""
    times, places, D = np.arange(float(seconds)), np.linspace(0, 0.14, 8), 1.2e-5

    def left(t):
        gusts = 0 if stated else apparatus.autoregression(rng, np.exp(-1 / 1800), len(t))
        return 4 * np.sin(t / 300) + gusts * (t > 0)

    length = 0.14 if stated else 0.21
    x, u = apparatus.rod(times, length, lambda x: D + 0 * x, 0.0, left, np.zeros_like, cells=105)
    y = 20 + u[:, np.abs(x[:, None] - places).argmin(axis=0)]
    y += NOISE * rng.standard_normal(y.shape)
    y[rng.random(y.shape) < missing] = np.nan
    ends = {"left": "20 + 4*sin(t/300)", "right": 20} if stated else "data"
    problem = Problem(
        Domain.box([0, 0.14]), initial=20 if stated else "data", boundary=ends, ambient=20.0
    )
    return Case(problem, Observations.from_arrays(times, places, y), {"D": D})


def film(rng, rows, columns, frames, *, noise=0.01, loss=0.5):
    """A crop of an endless sheet, 1 wide, with hot spots inside it and beyond its edges."""
    D, times = 0.02, np.linspace(0, 1, frames)
    x, y = np.meshgrid((np.arange(columns) + 0.5) / columns, (np.arange(rows) + 0.5) / columns)
    spots = rng.uniform(-0.3, 1.3, (12, 2)) * [1, rows / columns]
    u = np.zeros((frames, rows, columns))
    for (a, b), width in zip([(0.4, y.mean()), *spots], rng.uniform(0.01, 0.03, 13)):
        variance = (width + 2 * D * times)[:, None, None]
        u += width / variance * np.exp(-((x - a) ** 2 + (y - b) ** 2) / (2 * variance))
    u = u * np.exp(-loss * times)[:, None, None] + noise * rng.standard_normal(u.shape)
    readings = Observations.from_arrays(times, np.c_[x.ravel(), y.ravel()], u.reshape(frames, -1))
    domain = Domain.box([[0, 1], [0, rows / columns]])
    return Case(Problem(domain, initial="data", boundary="data"), readings, {"D": D})
