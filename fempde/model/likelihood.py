"""The likelihood of the readings under a forward map and a model of their noise."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fempde.arrays import Array
from fempde.model.compression import Compressed
from fempde.model.forward import Evaluation, ForwardMap
from fempde.model.noise import Noise
from fempde.model.series import Panel
from fempde.pde.solvers import SolverFailure
from fempde.runtime.ranks import Groups

NUMBERS_AT_ONCE = 3_000_000  # in the tangent of one block of directions


@dataclass(frozen=True, eq=False)
class Jacobian:
    """What a Gauss-Newton Hessian needs, for any sd of the noise and of the offsets."""

    source: "ReadingsLikelihood"  # perhaps on a coarser mesh than the one that it now serves
    point: Array
    contrasts: Array  # J^T J over the contrast rows
    means: Array  # (coordinate, sensor): the mean rows
    rows: Array  # (coordinate, row): the contrast rows, for extending it

    def gram(self, noise: Noise, lengths: Array) -> Array:
        weighted = self.means * np.sqrt(noise.mean_precision(lengths))
        return self.contrasts / noise.sd**2 + weighted @ weighted.T


@dataclass(frozen=True, eq=False)
class ReadingsLikelihood:
    model: ForwardMap
    histories: Array
    data: list[Compressed]
    noise: Noise
    groups: Groups

    @staticmethod
    def of(
        model: ForwardMap, times: Array, panels: list[Panel], noise: Noise, groups: Groups
    ) -> "ReadingsLikelihood":
        histories = model.histories(times)
        data = [Compressed.of(panel, histories, noise.correlation_time) for panel in panels]
        return ReadingsLikelihood(model, histories, data, noise, groups)

    def with_noise(self, noise: Noise) -> "ReadingsLikelihood":
        data, time = self.data, noise.correlation_time
        if time != self.noise.correlation_time:
            data = [Compressed.of(part.panel, self.histories, time) for part in data]
        return replace(self, data=data, noise=noise)

    def misfit(self, x: Array) -> tuple[float, Array]:
        """Half the sum of the squared whitened residuals, and its gradient."""
        try:
            evaluation = self.model(x)
            value = self.rest / self.noise.sd**2
            weights = np.empty_like(evaluation.amplitudes)
            for part, precision, residual in zip(
                self.data, self._precisions, self.residuals(evaluation)
            ):
                pull = precision * residual
                value += float(np.vdot(pull, residual))
                weights[:, part.panel.sensors] = part.predict_transposed(pull)
            if np.isfinite(value):
                return float(value / 2), evaluation.adjoint(weights)
        except SolverFailure:
            pass
        return np.inf, np.zeros_like(x)

    def gram(self, x: Array) -> Array:
        return self.jacobian(self.model(x)).gram(self.noise, self.lengths)

    def residuals(self, evaluation: Evaluation) -> list[Array]:
        """Predictions less data, for each panel by (row, sensor), whitened for an sd of one."""
        amplitudes = evaluation.amplitudes[None]
        return [part.predict(amplitudes)[0] - part.statistic for part in self.data]

    def series(self, amplitudes: Array) -> list[Array]:
        """Each panel's predicted readings."""
        return [part.panel.predict(self.histories, amplitudes) for part in self.data]

    def jacobian(self, evaluation: Evaluation) -> Jacobian:
        contrasts, means = self.push(evaluation.tangent, np.eye(len(evaluation.x)))
        return Jacobian(self, evaluation.x, contrasts @ contrasts.T, means, contrasts)

    def push(self, tangent: Callable[[Array], Array], directions: Array) -> tuple[Array, Array]:
        """The contrast rows and the mean rows of a tangent, each by (direction, row).

        The groups share the directions out, in blocks that do not depend on their number.
        """
        model = self.model
        inputs = 1 + len(model.forcing.values)
        each = max(model.expansion.terms * inputs * model.system.unknowns, self._widest)
        step = int(np.clip(NUMBERS_AT_ONCE // each // 4 * 4, 4, 64))

        def block(first: int) -> tuple[Array, Array]:
            change = tangent(directions[first : first + step])
            rows = [part.predict(change) for part in self.data]
            contrasts = [own[:, 1:].reshape(len(change), -1) for own in rows]
            return np.hstack(contrasts), np.hstack([own[:, 0] for own in rows])

        contrasts, means = zip(*self.groups.map(block, range(0, len(directions), step)))
        return np.vstack(contrasts), np.vstack(means)

    @cached_property
    def lengths(self) -> Array:
        """How many independent readings each sensor's mean is worth, panel by panel."""
        return np.concatenate([part.lengths for part in self.data])

    @property
    def rest(self) -> float:
        """The sum of squares that no prediction can explain, for an sd of one."""
        return sum(part.rest for part in self.data)

    @property
    def _widest(self) -> int:
        return self.histories.shape[1] * self.model.sensors.count

    @cached_property
    def _precisions(self) -> list[Array]:
        precisions = [np.full(part.statistic.shape, self.noise.sd**-2.0) for part in self.data]
        for part, precision in zip(self.data, precisions):
            precision[0] = self.noise.mean_precision(part.lengths)
        return precisions
