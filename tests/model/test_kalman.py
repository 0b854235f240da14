import numpy as np
import pytest

from fempde.model.kalman import Autoregressive, Driven, Filter, StateSpace


def test_the_filter_is_the_inverse_cholesky_factor_of_the_errors_covariance():
    rng, count, pieces, size = np.random.default_rng(0), 40, 9, 3
    times, sensors = np.sort(rng.uniform(0, pieces, count)), rng.integers(0, 3, count)
    step, rows = rng.standard_normal((size, size)) / 2, rng.standard_normal((count, size))
    first, later = rng.standard_normal((2, size, 2))
    firsts = np.searchsorted(times, np.arange(pieces + 1))
    driven = Driven(StateSpace(step, rows, np.arange(count, dtype=np.uint32), firsts), first, later)
    gaps, sd = np.empty(count), rng.uniform(0.5, 2, count)
    for sensor in range(3):
        gaps[sensors == sensor] = np.diff(times[sensors == sensor], prepend=-np.inf)
    whiten = Filter([driven], [Autoregressive(sensors, np.exp(-gaps), sd)])

    response = np.zeros((count, pieces, 2))
    for i, now in enumerate(times.astype(int)):
        for then in range(now + 1):
            kick = later if then else first
            response[i, then] = rows[i] @ np.linalg.matrix_power(step, now - then) @ kick
    own = np.exp(-np.abs(times - times[:, None])) * (sensors == sensors[:, None]) * np.outer(sd, sd)
    covariance, units = np.tensordot(response, response, [(1, 2)] * 2) + own, np.eye(count)

    # The gains are stored in single precision.
    lower = np.linalg.cholesky(covariance)
    assert pytest.approx(np.linalg.inv(lower), abs=1e-5) == whiten(units).T
    assert whiten.transposed(units) == pytest.approx(np.linalg.inv(lower), abs=1e-5)
    assert whiten.log_determinant == pytest.approx(np.log(np.diagonal(lower)).sum())
    assert sum(each(each.transposed(units)) for each in whiten.errors) == pytest.approx(covariance)
