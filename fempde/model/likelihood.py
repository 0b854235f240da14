"""The likelihood of one run's readings: its forward map, its effects and its noise."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from fempde.arrays import Array
from fempde.model.compression import Compressed, Statistic
from fempde.model.effects import Anchor, Effect
from fempde.model.forward import Evaluation, ForwardMap
from fempde.model.instrument import frame_basis
from fempde.model.long_record import Innovations, LongRecord
from fempde.model.noise import Noise
from fempde.model.run import Run
from fempde.model.series import panels
from fempde.pde.signals import Signals

NUMBERS_AT_ONCE = 3_000_000  # in the tangent of one block of directions
DENSEST = 300  # entries of a matrix that cost as much as filtering one reading

type Pause = Callable[[], None]
type Frozen = tuple[Array, dict[str, Array]]


@dataclass(frozen=True, eq=False)
class RunLikelihood:
    """Residuals are rows of the compressed readings, whitened for noise of sd one.

    x has the forward map's coordinates and then the effects'. Their columns were frozen at
    `point`, where the sensors had these `gains`. `fixed` is what the rows gain from that.

    Much of an effect can be hidden by a change of the inferred inputs. Their priors favour small,
    simple inputs, and would take that as evidence on the effect: they would move a sensor to where
    the boundary looks quietest. So each coefficient comes with the change in `hiding`, by
    (coefficient, input's coordinate), taken off, and the priors are of the inputs as they appear.
    """

    run: Run
    forward: ForwardMap
    noise: Noise
    point: Array
    anchor: Anchor
    plain: Statistic | Innovations
    statistic: Statistic | Innovations  # with the effects that are integrated out sensor by sensor
    gains: Array
    fixed: Array  # (vector, sensor)
    columns: dict[str, Array]
    hiding: dict[str, Array] = field(default_factory=dict)

    @staticmethod
    def at(run: Run, x: Array, noise: Noise, like: RunLikelihood | None = None) -> RunLikelihood:
        """`like` may spare compressing the readings again."""
        experiment, values = run.experiment, run.effect_values(x)
        like = like if like is not None and _same_shape(like.noise, noise) else None
        plain: Statistic | Innovations
        if run.plan.pieces:
            if like and like.record and like.run.ends and np.array_equal(like.point, x):
                record, ends = like.record, like.run.ends
            else:
                record, ends = LongRecord.at(run, x, noise)
            run = run.holding(ends)
            plain = Innovations.of(record, run.basis.vectors)
        elif like is not None and like.run.basis is run.basis:
            plain = like.plain
        else:
            readings = noise.applied(experiment.readings)
            parts = experiment.panels
            if readings is not experiment.readings:
                parts = panels(readings, experiment.equation.ambient)
            time = noise.correlation_time
            compressed = [Compressed.of(panel, run.basis.vectors, time) for panel in parts]
            plain = Statistic(compressed, len(readings.sensors))
        anchor = Anchor(run.forward(x[: run.split]), run.basis, values)
        in_noise = [effect for effect in run.in_noise if noise.sensor_scales.get(effect.name)]
        columns = {each.name: each.columns(anchor) for each in (*run.effects, *in_noise)}
        statistic = _integrating(plain, run, noise, columns)
        gains = np.ones(plain.sensors) + sum(each.gain(values[each.name]) for each in run.effects)
        fixed = (1 - gains) * anchor.solution
        if noise.frame_gains is not None:  # the readings have been divided by these already
            divided = np.log(noise.frame_gains) @ frame_basis(experiment)
            fixed -= np.tensordot(divided, columns["frame gains"], 1)
        parts_ = anchor, plain, statistic, gains, fixed, columns
        return RunLikelihood(run, run.forward, noise, x, *parts_)

    @property
    def frozen(self) -> Frozen:
        """With the run and the noise, this fixes the likelihood."""
        return self.point, self.hiding

    @property
    def record(self) -> LongRecord | None:
        return self.plain.record if isinstance(self.plain, Innovations) else None

    def condensed(self, x: Array) -> RunLikelihood:
        """The same likelihood in other rows, which repay many evaluations near x."""
        plain = self.plain
        if not isinstance(plain, Innovations) or self.fixed.size**2 > DENSEST * len(plain.values):
            return self
        plain = plain.condensed(self.coefficients(x))
        found = replace(self, plain=plain, statistic=plain)
        vars(found)["_hidden"] = self._hidden
        return found

    def draws_of_ends(self, draws: Array) -> Iterator[Signals]:
        """A long record's inferred ends, to go with each draw of the coordinates."""
        plain, held, rng = self.plain, self.run.ends, np.random.default_rng(0)
        assert isinstance(plain, Innovations)
        assert held is not None
        likely = plain.record.with_rough_ends(held, self.noise.sd).filter(1.0)
        for x in draws:
            left = plain.record.values - plain.series(self.coefficients(x)[None])
            change = plain.record.change_of_ends(likely, left, self.noise.sd, rng)
            yield replace(held, powers=held.powers + change.powers)

    def with_columns_of(self, other: RunLikelihood) -> RunLikelihood:
        """For the same point on another mesh. The columns' own error is of the second order."""
        if self.record is not other.record:
            like = replace(other, point=self.point, noise=self.noise)
            return self.at(self.run, self.point, self.noise, like).with_columns_of(other)
        turn = self.run.basis.vectors.T @ other.run.basis.vectors
        both = self.columns.keys() & other.columns.keys()
        columns = self.columns | {name: turn @ other.columns[name] for name in both}
        statistic = _integrating(self.plain, self.run, self.noise, columns)
        found = replace(self, columns=columns, statistic=statistic, hiding=other.hiding)
        vars(found)["_hidden"] = {name: turn @ each for name, each in other._hidden.items()}
        return found

    def with_sd(self, sd: float) -> RunLikelihood:
        other = replace(self, noise=replace(self.noise, sd=sd))
        vars(other).update({key: vars(self)[key] for key in vars(self).keys() - vars(other).keys()})
        return other

    def evaluate(self, x: Array) -> Evaluation:
        """The search often asks again for its latest point, or for the anchor."""
        x = x[: self.run.split]
        for known in (self.anchor.evaluation, *self._latest):
            if known.model is self.forward and np.array_equal(x, known.x):
                return known
        del known
        self._latest.clear()  # before the next is made
        self._latest.append(self.forward(x.copy()))
        return self._latest[0]

    def residual(self, x: Array, evaluation: Evaluation) -> Array:
        """Predictions less data."""
        rows = self._rows(evaluation.shown(self.run.basis.reduce)[None])[0] - self._target
        return rows + x[self.run.split :] @ self.effect_rows if len(x) > self.run.split else rows

    def adjoint(self, evaluation: Evaluation, weights: Array) -> Array:
        """The gradient of weights . residual in the forward map's coordinates."""
        by_coefficient = self.statistic.predict_transposed(weights) * self.gains
        return evaluation.adjoint(by_coefficient, self.run.basis.reduce)

    def coefficients(self, x: Array) -> Array:
        """What the sensors show, by (vector, sensor), without the effects that are in the noise."""
        solution = self.evaluate(x).shown(self.run.basis.reduce)
        return self.gains * solution + self.fixed + self._effects(x[None])[0]

    def tangent(self, directions: Array) -> Array:
        """The change in `coefficients` at the anchor, by (direction, vector, sensor)."""
        if not len(directions):
            return np.zeros((0, *self.fixed.shape))
        change = self.anchor.evaluation.tangent(
            directions[:, : self.run.split], self.run.basis.reduce
        )
        return self.gains * change + self._effects(directions)

    def jacobian(self, x: Array, pause: Pause = lambda: None) -> Array:
        """By (coordinate, row)."""
        rows = np.empty((len(x), len(self._target)))
        self.push(self.evaluate(x).tangent, np.eye(self.run.split), rows, pause)
        rows[self.run.split :] = dense(self.effect_rows)
        return rows

    def push(
        self,
        tangent: Callable[[Array, Array], Array],
        directions: Array,
        out: Array,
        pause: Pause = lambda: None,
    ) -> Array:
        """The rows of a tangent of the forward map, by (direction, row), written to `out`.

        The groups share the directions out, in blocks that do not depend on their number.
        """
        model, groups, reduce = self.forward, self.run.groups, self.run.basis.reduce
        vectors = (
            math.prod(self.anchor.evaluation.trajectory.vectors.shape[:2]) * model.system.unknowns
        )
        each = max(vectors, reduce.shape[1 - model.mixes_first] * model.sensors.count)
        step = int(np.clip(NUMBERS_AT_ONCE // each // 4 * 4, 4, 64))
        ends = sorted({0, len(directions), *(p.stop for p in model.places.values())})
        blocks = [
            slice(first, min(first + step, end))
            for start, end in zip(ends, ends[1:])  # noqa: RUF007
            if end <= len(directions)
            for first in range(start, end, step)
        ]
        for first in range(0, len(blocks), groups.across.size):
            some = blocks[first : first + groups.across.size]
            found = groups.map(lambda block: self._rows(tangent(directions[block], reduce)), some)
            for block, rows in zip(some, found):
                out[block] = rows
            pause()
        return out

    def rows_of(self, effect: Effect, columns: Array) -> Array | sp.csr_array:
        """An effect's Jacobian, by (coefficient, row)."""
        count = self.statistic.sensors
        if not effect.per_sensor:
            return self.statistic.predict(columns)
        if isinstance(self.statistic, Innovations):  # its rows mix the sensors
            each = columns[:, None] * np.eye(count)[:, None]
            return self.statistic.predict(each.reshape(-1, *columns.shape[1:]))
        rows, sensor = self.statistic.predict(columns), self.statistic.sensor_of_row
        coefficient = count * np.arange(len(rows))[:, None] + sensor
        places = coefficient.ravel(), np.tile(np.arange(len(sensor)), len(rows))
        return sp.csr_array((rows.ravel(), places), shape=(count * len(rows), len(sensor)))

    @cached_property
    def effect_rows(self) -> Array | sp.csr_array:
        parts = [self.rows_of(each, self.columns[each.name]) for each in self.run.effects]
        for k, effect in enumerate(self.run.effects):
            if effect.name in self.hiding:
                parts[k] = dense(parts[k]) - self.statistic.predict(self._hidden[effect.name])
        size = sum(part.shape[0] for part in parts) * len(self._target)
        if size > max(200_000, 4 * sum(part.size for part in parts)):
            return sp.vstack([sp.csr_array(part) for part in parts], format="csr")
        return np.vstack([np.zeros((0, len(self._target))), *map(dense, parts)])

    @property
    def log_normaliser(self) -> float:
        """What the log-likelihood has besides minus the misfit."""
        count = len(self.run.experiment.readings)
        shape = self.statistic.log_determinant
        if self.record:  # the prior on the ends is in units of the first guess of the noise
            shape -= self.record.absorbed * np.log(
                self.noise.sd / self.run.experiment.first_noise.sd
            )
        return float(-shape - count * np.log(self.noise.sd * np.sqrt(2 * np.pi)))

    def _rows(self, coefficients: Array) -> Array:
        return self.statistic.predict(self.gains * coefficients)

    def _effects(self, x: Array) -> Array:
        total = np.zeros((len(x), *self.fixed.shape))
        for effect in self.run.effects:
            own, columns = x[:, self.run.prior.places[effect.name]], self.columns[effect.name]
            if effect.per_sensor:
                total += np.einsum("dks,krs->drs", own.reshape(len(x), len(columns), -1), columns)
            else:
                total += np.tensordot(own, columns, 1)
            if effect.name in self.hiding:
                total -= np.tensordot(own, self._hidden[effect.name], 1)
        return total

    @cached_property
    def _hidden(self) -> dict[str, Array]:
        found = {}
        for name, changes in self.hiding.items():
            directions = np.zeros((len(changes), self.run.split))
            directions[:, self.run.inputs] = changes
            change = self.anchor.evaluation.tangent(directions, self.run.basis.reduce)
            found[name] = self.gains * change
        return found

    @cached_property
    def _latest(self) -> list[Evaluation]:
        return []

    @cached_property
    def _target(self) -> Array:
        return self.statistic.values - self.statistic.predict(self.fixed[None])[0]


def dense(matrix: Array | sp.csr_array) -> Array:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def _integrating(
    plain: Statistic | Innovations, run: Run, noise: Noise, columns: dict[str, Array]
) -> Statistic | Innovations:
    """With the effects that are in the noise."""
    scales = {each.name: noise.sensor_scales.get(each.name) for each in run.in_noise}
    sizes = run.experiment.error_sizes
    scaled = [scale * sizes * columns[name] for name, scale in scales.items() if scale]
    if scaled and isinstance(plain, Statistic):
        return plain.integrating(np.concatenate(scaled))
    return plain


def _same_shape(one: Noise, other: Noise) -> bool:
    arrays = ("profile", "discounts", "frame_gains")
    same = all(getattr(one, name) is getattr(other, name) for name in arrays)
    same = same and (one.components, one.scored_sd) == (other.components, other.scored_sd)
    return same and one.correlation_time == other.correlation_time
