"""A sufficient statistic of the readings, whose size does not grow with the number of frames.

Each sensor's prediction is a combination of a few fixed functions of time, so only the part of its
series that lies in their span matters.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fempde.arrays import Array, Indices
from fempde.model.basis import triangle
from fempde.model.series import Panel

NUMBERS_AT_ONCE = 4_000_000  # in the whitened basis of some sensors


@dataclass(frozen=True, eq=False)
class Compressed:
    """One panel, whitened for noise of sd one."""

    panel: Panel
    rows: Array  # (sensor or 1, row, vector)
    statistic: Array  # (row, sensor)
    rest: float  # the sum of squares that no prediction can explain
    log_determinant: float  # half that of the readings' covariance
    damping: Array | None = None  # V by (axis, row, sensor), for rows multiplied by I - V V^T

    @staticmethod
    def of(panel: Panel, vectors: Array, correlation_time: float) -> Compressed:
        """`vectors` is the basis, by (time, vector)."""
        data = panel.scales * panel.whiten(panel.values, correlation_time)
        length, size, rest = data.shape[1], vectors.shape[1], 0.0

        def whitened(part: Panel) -> Array:
            basis = part.whiten(np.moveaxis(vectors[part.times], -1, 0), correlation_time)
            return np.moveaxis(basis, 0, -1)

        if length <= 1.2 * size:
            rows = np.ascontiguousarray(whitened(panel))
        elif len(panel.weights) == 1:
            q, upper = np.linalg.qr(whitened(panel)[0])
            inside = data @ q
            rows, data, rest = upper[None], inside, np.square(data - inside @ q.T).sum()
        else:
            step, uppers = max(1, NUMBERS_AT_ONCE // (length * size)), []
            for some in (slice(first, first + step) for first in range(0, len(data), step)):
                both = np.concatenate([whitened(panel.subset(some)), data[some, :, None]], axis=-1)
                uppers.append(
                    triangle(both[0])[None] if step == 1 else np.linalg.qr(both, mode="r")
                )
            upper = np.concatenate(uppers)
            rows, data = np.ascontiguousarray(upper[:, :size, :-1]), upper[:, :size, -1]
            rest = np.square(upper[:, size:, -1]).sum()
        statistic = np.ascontiguousarray(data.T)
        return Compressed(
            panel, rows, statistic, float(rest), panel.log_determinant(correlation_time)
        )

    def integrating(self, columns: Array) -> Compressed:
        """With each sensor's own multiples of some columns integrated out, under N(0, 1) priors.

        `columns` is by (column, vector, sensor). With E = U s W^T a sensor's whitened columns, its
        rows are multiplied by (I + E E^T)^(-1/2) = I - U (1 - (1 + s^2)^(-1/2)) U^T.
        """
        own = self.predict(columns)
        squares, axes = np.linalg.eigh(np.einsum("irs,jrs->sij", own, own))
        root = np.sqrt(1 + np.maximum(squares, 0))
        damping = np.einsum("irs,sij->jrs", own, axes / np.sqrt(root * (root + 1))[:, None])
        damped = replace(self, damping=damping)
        return replace(
            damped,
            statistic=damped._damped(self.statistic[None].copy())[0],
            log_determinant=self.log_determinant + float(np.log(root).sum()),
        )

    def predict(self, coefficients: Array) -> Array:
        """By (direction, row, sensor), from coefficients by (direction, vector, sensor)."""
        own = coefficients[..., self.panel.sensors]
        shared = len(self.rows) == 1
        rows = self.rows[0] @ own if shared else (self.rows @ np.ascontiguousarray(own.T)).T
        return self._damped(rows * self.panel.scales[:, 0])

    def predict_transposed(self, weights: Array) -> Array:
        """By (vector, sensor of this panel), from weights by (row, sensor)."""
        weights = self._damped(weights[None].copy())[0] * self.panel.scales[:, 0]
        if len(self.rows) == 1:
            return self.rows[0].T @ weights
        return (np.ascontiguousarray(weights.T)[:, None] @ self.rows)[:, 0].T

    def _damped(self, rows: Array) -> Array:
        for axis in () if self.damping is None else self.damping:  # they are orthogonal
            rows -= np.einsum("rs,drs->ds", axis, rows)[:, None] * axis
        return rows


@dataclass(frozen=True, eq=False)
class Statistic:
    """All the panels, with their rows end to end."""

    parts: list[Compressed]
    sensors: int

    @cached_property
    def values(self) -> Array:
        return np.concatenate([part.statistic.ravel() for part in self.parts])

    @cached_property
    def rest(self) -> float:
        return sum(part.rest for part in self.parts)

    @property
    def panels(self) -> list[Panel]:
        return [part.panel for part in self.parts]

    @property
    def log_determinant(self) -> float:
        return sum(part.log_determinant for part in self.parts)

    @cached_property
    def sensor_of_row(self) -> Indices:
        every = np.arange(self.sensors)
        return np.concatenate(
            [np.tile(every[part.panel.sensors], len(part.statistic)) for part in self.parts]
        )

    def integrating(self, columns: Array) -> Statistic:
        return Statistic([part.integrating(columns) for part in self.parts], self.sensors)

    def predict(self, coefficients: Array) -> Array:
        """By (direction, row), from coefficients by (direction, vector, sensor)."""
        rows = [part.predict(coefficients).reshape(len(coefficients), -1) for part in self.parts]
        return rows[0] if len(rows) == 1 else np.hstack(rows)

    def predict_transposed(self, weights: Array) -> Array:
        coefficients, first = np.empty((self.parts[0].rows.shape[-1], self.sensors)), 0
        for part in self.parts:
            own = weights[first : (first := first + part.statistic.size)]
            coefficients[:, part.panel.sensors] = part.predict_transposed(
                own.reshape(part.statistic.shape)
            )
        return coefficients
