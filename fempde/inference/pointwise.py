"""The log-likelihood of each block of readings at each draw, for cross-validation.

It is that of the model linearised at the mode, so no draw costs a solve. A piece is some readings
of one sensor, spread over the whole record, or else some whole sensors, spread over the domain.
A block is a few pieces. So none carries much of the fit, or much of one sensor's own errors, and
the blocks depend on the readings alone.
"""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from fempde.arrays import Array, Indices
from fempde.inference.estimate import MapEstimate
from fempde.model.compression import Statistic
from fempde.model.likelihood import RunLikelihood
from fempde.results.findings import PointwiseLikelihood

PIECES, PIECES_A_BLOCK, FEWEST_BLOCKS = 1000, 4, 100  # more would hardly lower Pareto's k
NUMBERS_AT_ONCE = 500_000
# Draws from a bent posterior leave the tangent plane. They show it by a linearised misfit that is
# this many times its expected excess, and draws of the linear model then stand in for them.
BENT = 1.5


def pointwise_likelihood(
    estimate: MapEstimate, x: Array, rng: np.random.Generator
) -> PointwiseLikelihood:
    """`x` is by (chain, draw, coordinate)."""
    law, draws = estimate.linear.law, x.reshape(-1, x.shape[-1])
    about = (draws - law.mean)[:: 1 + len(draws) // 200]
    excess = np.mean(np.sum(about @ estimate.quadratic.hessian * about, axis=1))
    if excess > BENT * estimate.informed.sum() + 1:
        draws = law.mean + rng.standard_normal(draws.shape) @ law.root.T
    values, blocks = list[Array](), list[Indices]()
    for r, own in enumerate(estimate.model.indices):
        steps = estimate.jacobians[r].folded((draws - estimate.x)[:, own]).astype(np.float32)
        found, block = _of_run(estimate, r, steps, max(PIECES // len(estimate.runs), 1))
        blocks.append(block + sum(map(len, values)))
        values.append(found)
    by_draw = np.vstack(values).T.astype(np.float32, order="C")
    return PointwiseLikelihood(by_draw.reshape(*x.shape[:2], -1), np.concatenate(blocks))


def _of_run(estimate: MapEstimate, run: int, steps: Array, most: int) -> tuple[Array, Indices]:
    """By (block, draw), and the block of each reading. There are about `most` pieces, or fewer."""
    part, jacobian = estimate.likelihood.parts[run], estimate.jacobians[run]
    readings, sd = part.run.experiment.readings, part.noise.sd
    counts = np.bincount(readings.sensor_index)
    shares = np.clip(counts * most // counts.sum(), 1, counts)
    whole = len(counts) > most // PIECES_A_BLOCK and not part.record
    if whole:
        first = _dealt(
            len(counts), max(min(len(counts) // PIECES_A_BLOCK, most), most // PIECES_A_BLOCK, 1)
        )
        block = first[readings.sensor_index]
    else:
        first = np.cumsum(shares) - shares
        block = np.concatenate(
            [a + _dealt(int(n), int(k)) for a, n, k in zip(first, counts, shares)]
        )
    squares = np.zeros((block.max() + 1, len(steps)))
    shown = part.statistic.predict(part.coefficients(estimate.own(run))[None])[0]
    misfit = shown - part.statistic.values
    if part.record:  # each row is one reading's innovation
        pieces = block[part.record.order]
        ends = np.cumsum(np.bincount(pieces))[:-1]
        for piece, rows in enumerate(np.split(np.argsort(pieces), ends)):
            series = np.column_stack([misfit[rows], jacobian.rows[:, rows].T])
            squares[piece] = _squares(series, 1, steps.T)[0]
    else:
        now, then = _Series(part), _Series(jacobian.source)
        for sensor, change in _changes(jacobian.rows, then, steps):
            if whole:  # sums of squares survive the compression
                left, old = misfit[now.rows[sensor]], estimate.residuals[run][then.rows[sensor]]
                moved = np.einsum("rd,rd->d", change, change) + 2 * old.astype(np.float32) @ change
                squares[first[sensor]] += left @ left + now.rest(sensor) + moved
            else:
                series = np.column_stack([now.residual(sensor, misfit), then.basis(sensor)])
                own = slice(first[sensor], first[sensor] + shares[sensor])
                squares[own] = _squares(series, shares[sensor], change)
    if not whole:
        merged = _dealt(len(squares), max(len(squares) // PIECES_A_BLOCK, FEWEST_BLOCKS))
        block = merged[block]
        squares = _summed(squares, merged)

    applied, gains = part.noise.applied(readings), part.noise.frame_gains
    constants = np.zeros(len(readings)) if applied.sd is None else -np.log(applied.sd)
    constants += (part.log_normaliser - constants.sum()) / len(readings)
    constants -= 0 if gains is None else np.log(gains)[readings.time_index]
    return np.bincount(block, constants)[:, None] - squares / (2 * sd**2), block


def _squares(series: Array, pieces: int, change: Array) -> Array:
    """Of series[:, 0] + series[:, 1:] @ change, summed over the rows dealt to each piece."""
    dealt, size = _dealt(len(series), pieces), series.shape[1]
    if len(series) > 2 * size * pieces:  # a triangle has the same sums of squares
        series = np.vstack([np.linalg.qr(series[dealt == k], mode="r") for k in range(pieces)])
        dealt = np.arange(pieces).repeat(size)
    series = series.astype(np.float32)
    residuals = series[:, 1:] @ change
    residuals += series[:, :1]
    return _summed(np.square(residuals, out=residuals), dealt)


def _summed(rows: Array, into: Indices) -> Array:
    count = len(into)
    return sp.csc_array((np.ones(count, rows.dtype), into, np.arange(count + 1))) @ rows


def _dealt(count: int, hands: int) -> Indices:
    """Into equal hands, in the order of the golden ratio, which falls in step with no period."""
    order = np.argsort(np.arange(count) * 0.6180339887498949 % 1)
    return np.argsort(order) * min(hands, count) // count


class _Series:
    """Each sensor's compressed rows, and the way back from them to its whitened readings."""

    def __init__(self, part: RunLikelihood) -> None:
        assert isinstance(part.plain, Statistic)
        self._vectors, self._time = part.run.basis.vectors, part.noise.correlation_time
        sensor_of_row, sensors = part.plain.sensor_of_row, np.arange(part.plain.sensors)
        ends = np.cumsum(np.bincount(sensor_of_row))[:-1]
        self.rows = np.split(np.argsort(sensor_of_row, kind="stable"), ends)
        self._parts, self._bases = part.plain.parts, dict[int, Array]()
        self._homes = {
            sensor: (p, j)
            for p, each in enumerate(self._parts)
            for j, sensor in enumerate(sensors[each.panel.sensors])
        }

    def basis(self, sensor: int) -> Array:
        """By (reading, row). Its columns are orthonormal."""
        p, j = self._homes[sensor]
        panel, rows = self._parts[p].panel, self._parts[p].rows
        if len(rows) > 1 or p not in self._bases:
            one = panel.subset(slice(j, j + 1))
            white = one.whiten(self._vectors[one.times[0]].T, self._time).T[one.weights[0] > 0]
            own = rows[min(j, len(rows) - 1)]
            compressed = len(own) < one.weights.shape[1]
            self._bases[p] = (
                white @ np.linalg.pinv(own) if compressed else np.eye(len(white), len(own))
            )
        return self._bases[p]

    def residual(self, sensor: int, misfit: Array) -> Array:
        """Predictions less data, from the same in the compressed rows."""
        data, statistic = self._data(sensor)
        return self.basis(sensor) @ (misfit[self.rows[sensor]] + statistic) - data

    def rest(self, sensor: int) -> float:
        """The sum of squares that no prediction can explain."""
        data, statistic = self._data(sensor)
        return float(data @ data - statistic @ statistic)

    def _data(self, sensor: int) -> tuple[Array, Array]:
        p, j = self._homes[sensor]
        one = self._parts[p].panel.subset(slice(j, j + 1))
        white = one.scales * one.whiten(one.values, self._time)
        return white[one.weights > 0], self._parts[p].statistic[:, j]


def _changes(jacobian: Array, series: _Series, steps: Array) -> Iterator[tuple[int, Array]]:
    """Each sensor, with the change of its rows by (row, draw)."""
    some = max(NUMBERS_AT_ONCE // (max(steps.shape) * max(map(len, series.rows))), 1)
    for first in range(0, len(series.rows), some):
        rows = series.rows[first : first + some]
        changes = jacobian[:, np.concatenate(rows)].T.astype(np.float32) @ steps.T
        yield from enumerate(
            np.split(changes, np.cumsum([len(each) for each in rows[:-1]], dtype=int)), first
        )
