"""Small experiments, with readings that come from the oracles and not from fempde."""

import numpy as np
import oracles

from fempde import Domain, Observations, Problem

TORUS = Domain.box([0, 1], periodic=True)
RING = Problem(TORUS, initial=oracles.ring_u0, horizon=1)
ROD = Problem(Domain.box([0, 1]), initial=oracles.rod_u0, boundary=oracles.RAMP, horizon=1)
X, TIMES = oracles.midpoints(20), np.arange(1, 51) / 50
RING_TRUTH = {"theta": 0.1, "absorption": oracles.ring_f}


def on_rod(f=oracles.rod_f, x=X, times=TIMES):
    return oracles.on_box(0.1, f, oracles.rod_u0, x, 1, times, 50)


def read(exact, noise=0.02, stated=True, x=X, times=TIMES, seed=0):
    values = exact + noise * np.random.default_rng(seed).standard_normal(exact.shape)
    return Observations.from_arrays(times, x, values, noise=noise if stated else None)


def sds_off(result, theta=0.1):
    return abs(result.theta.mean - theta) / result.theta.sd


def doubts(result):
    return " ".join(result.doubts)
