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
