"""A sufficient statistic of the readings, whose size does not grow with the number of frames.

Each sensor's prediction is a combination of a few fixed histories, so only the part of its series
that lies in their span matters. The series' mean is kept as a row of its own: an offset changes
nothing but that row's weight.
"""

from dataclasses import dataclass

import numpy as np

from fempde.arrays import Array
from fempde.model.series import Panel


@dataclass(frozen=True, eq=False)
class Compressed:
    """One panel, whitened for noise of sd one. Row 0 is the mean, and the others are contrasts."""

    panel: Panel
    rows: Array  # (sensor or 1, row, function)
    statistic: Array  # (row, sensor)
    rest: float  # the sum of squares that no prediction can explain
    lengths: Array  # (sensor,): how many independent readings each mean is worth

    @staticmethod
    def of(panel: Panel, histories: Array, correlation_time: float) -> "Compressed":
        direction, lengths = panel.offset(correlation_time)
        basis = panel.whiten(np.moveaxis(histories[panel.times], -1, 0), correlation_time)
        data = panel.scales * panel.whiten(panel.values, correlation_time)
        basis_mean, data_mean = (basis * direction).sum(axis=-1), (data * direction).sum(axis=-1)
        contrasts = np.moveaxis(basis - basis_mean[..., None] * direction, 0, -1)
        data, rest = data - data_mean[:, None] * direction, 0.0
        if contrasts.shape[1] == 1:
            contrasts, data = contrasts[:, :0], data[:, :0]
        elif len(contrasts) == 1:
            # Histories are nearly dependent, and for a single series their rank is cheap to find.
            q, strengths, _ = np.linalg.svd(contrasts[0], full_matrices=False)
            q = q[:, strengths > 1e-9 * strengths[0]]
            inside = data @ q
            contrasts, data, rest = q.T @ contrasts, inside, np.square(data - inside @ q.T).sum()
        elif contrasts.shape[1] > 1.5 * contrasts.shape[2]:
            upper = np.linalg.qr(np.concatenate([contrasts, data[..., None]], axis=-1), mode="r")
            contrasts, data = upper[:, :-1, :-1], upper[:, :-1, -1]
            rest = np.square(upper[:, -1, -1]).sum()
        rows = np.concatenate([basis_mean.T[:, None], contrasts], axis=1)
        statistic = np.vstack([data_mean, data.T])
        return Compressed(panel, rows, statistic, float(rest), lengths[:, 0] + 0 * data_mean)

    def predict(self, amplitudes: Array) -> Array:
        """By (direction, row, sensor), from amplitudes by (direction, function, sensor)."""
        own = amplitudes[..., self.panel.sensors]
        shared = len(self.rows) == 1
        rows = self.rows[0] @ own if shared else (self.rows @ np.ascontiguousarray(own.T)).T
        return rows * self.panel.scales[:, 0]

    def predict_transposed(self, weights: Array) -> Array:
        """By (function, sensor of this panel), from weights by (row, sensor)."""
        weights = weights * self.panel.scales[:, 0]
        if len(self.rows) == 1:
            return self.rows[0].T @ weights
        return (np.ascontiguousarray(weights.T)[:, None] @ self.rows)[:, 0].T
