"""A long record's inferred ends, integrated out at a cost that is linear in its length.

An estimate of g is held as a known input. Its error joins the noise, under a prior so broad that
whatever a change of g could explain is projected out of the residuals. docs/records.md says why
that is unbiased. Both are frozen at the search's latest point, as the effects' columns are.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.fft import dct, idct
from scipy.ndimage import uniform_filter1d

from fempde.arrays import Array, Indices
from fempde.model.basis import TimeBasis
from fempde.model.effects import Anchor
from fempde.model.kalman import Autoregressive, Error, Filter
from fempde.model.noise import Noise
from fempde.model.plan import piece_width
from fempde.model.priors import BROAD
from fempde.model.run import Run
from fempde.model.series import Panel, panels
from fempde.model.spline import Spline
from fempde.pde.signals import Signals

LOOSER = 100.0  # the broad prior's steps, over the readings' own. What it leaves is 1/LOOSER^2
# The correlation times of the errors that the sensors may share, in steps between readings.
SHARED = {"shared by a scan": 0.5, "shared briefly": 5.0, "shared for long": 50.0}
BAND = 11  # cosines, over which the power of g is averaged
MARGIN = 1.5  # times the noise's power, which a band of noise alone seldom reaches
WALK_BUMP = 0.1  # a random walk's first bump, over the sd of its fourth differences
PROBES = 4  # white series that stand for all, in a trace
NUMBERS_AT_ONCE = 2_000_000


@dataclass(frozen=True, eq=False)
class LongRecord:
    """The errors of the readings, for noise of sd one. Series are in the order of their times."""

    run: Run
    noise: Noise
    spline: Spline
    order: Indices  # of the readings

    @staticmethod
    def at(run: Run, x: Array, noise: Noise) -> tuple[LongRecord, Signals]:
        """With the estimate of g that goes with these coordinates."""
        experiment, readings, forward = run.experiment, run.experiment.readings, run.forward
        evaluation, values = forward(x[: run.split]), run.effect_values(x)
        # In this basis the effects' columns are changes of the amplitudes.
        basis = TimeBasis.of_delays(experiment.times, evaluation.functions, run.settled)
        anchor, count = Anchor(evaluation, basis, values), len(readings.sensors)
        amplitudes, shown, lagging = anchor.solution.copy(), np.zeros(1), np.zeros(1)
        for effect in run.effects:
            own = values[effect.name].reshape(-1, count if effect.per_sensor else 1)
            if effect.series is not None:
                shown = shown + effect.series @ own
            elif own.any():
                amplitudes += (change := (own[:, None] * effect.columns(anchor)).sum(axis=0))
                lagging = lagging + change * effect.name.endswith("lags")
        amplitudes = amplitudes.reshape(3, -1, count)
        seen = amplitudes[:, evaluation.boundary_functions].copy()
        amplitudes[:, evaluation.boundary_functions] = 0
        for k, each in enumerate(amplitudes):
            if each.any():
                shown = shown + forward.histories(basis.ago(k)) @ each

        order = np.argsort(readings.time_index, kind="stable")
        frame, sensor = readings.time_index[order], readings.sensor_index[order]
        breaks = piece_width(experiment, run.plan.pieces) * np.arange(run.plan.pieces + 1)

        def record(seen: Array) -> LongRecord:
            times, seen = (
                experiment.times[frame],
                seen.reshape(len(seen), -1, run.plan.shapes, count),
            )
            spline = Spline.of(
                breaks, times, sensor, forward.expansion, seen, basis.delay, run.settled
            )
            return LongRecord(run, noise, spline, order)

        # The effects' columns are frozen, so only gains and lags apply to a change of g. Else what
        # all sensors share, which g hides, would gain a hold on the readings through the others.
        gains = 1 + sum(each.gain(values[each.name]) for each in run.effects)
        whole = record(seen)
        ends = whole._estimate(whole.values - shown[frame, sensor])
        if run.plan.first_look:
            return whole, ends
        plain = (gains * anchor.solution + lagging).reshape(3, -1, count)
        return record(plain[:, evaluation.boundary_functions]), ends

    def _estimate(self, driven: Array) -> Signals:
        """g, from the part of the readings that it drives.

        Noise left in it would pass for a signal that tells of D. So the same estimate is made from
        noise alone, and each band of frequencies is shrunk by how little it stands above that.
        """
        likely, rng = self.filter(1.0), np.random.default_rng(2)
        walk, *errors = likely.errors
        noise = sum(each(rng.standard_normal((2, *each.shocks))) for each in errors)
        sd = self.noise.scored_sd or self.run.experiment.first_noise.sd
        shocks = walk.transposed(likely.solve(np.vstack([driven, sd * noise])))
        modes = dct(self.spline.weights(likely.driven[0].kicks(shocks)), axis=1)
        power = uniform_filter1d(np.square(modes[0]), BAND, axis=0)
        floor = uniform_filter1d(np.square(modes[1:]).mean(axis=0), 4 * BAND, axis=0)
        shrinkage = np.maximum(1 - MARGIN * np.abs(floor) / (np.abs(power) + 1e-300), 0)
        return self.spline.through(idct(shrinkage * modes[0], axis=0))

    @cached_property
    def values(self) -> Array:
        return (
            self.run.experiment.readings.values[self.order] - self.run.experiment.equation.ambient
        )

    @cached_property
    def panels(self) -> list[Panel]:
        experiment = self.run.experiment
        readings = self.noise.applied(experiment.readings)
        plain = readings is experiment.readings
        return experiment.panels if plain else panels(readings, experiment.equation.ambient)

    @cached_property
    def own(self) -> Autoregressive:
        """Each sensor's own noise."""
        return self.own_with(self.noise.correlation_time)

    def own_with(self, time: float) -> Autoregressive:
        """The same, with this correlation time."""
        readings = self.noise.applied(self.run.experiment.readings)
        gaps = np.diff(readings.times[readings.time_index], prepend=np.inf)
        gaps[(gaps <= 0) | (np.diff(readings.sensor_index, prepend=-1) != 0)] = np.inf
        memory = np.exp(-gaps / time) if time else np.zeros(len(gaps))
        sd = np.ones(len(gaps)) if readings.sd is None else readings.sd
        series = readings.sensor_index.astype(int)
        return Autoregressive(series[self.order], memory[self.order], sd[self.order])

    @property
    def names(self) -> list[str]:
        """Of the further errors, whose sizes `Noise.components` has."""
        several = len(self.run.experiment.readings.sensors) > 1
        return [*(f"rough {end}" for end in range(self.spline.ends)), *list(SHARED) * several]

    @property
    def unit(self) -> float:
        """A typical reading's sd."""
        return self.run.experiment.noise_size / self.run.experiment.first_noise.sd

    def component(self, name: str, size: float = 1.0) -> Error:
        experiment = self.run.experiment
        size *= self.unit
        if name not in SHARED:
            return self.spline.bumps(self.names.index(name), size)
        times = experiment.times[experiment.readings.time_index[self.order]]
        memory = np.exp(-np.diff(times, prepend=-np.inf) / (SHARED[name] * experiment.step))
        return Autoregressive(np.zeros(len(times), int), memory, np.full(len(times), size))

    @property
    def shared(self) -> tuple[float, float]:
        """The sd of what the sensors share, and the correlation time of most of it, in steps."""
        sizes = {steps: self.noise.components.get(name, 0.0) for name, steps in SHARED.items()}
        size = self.unit * float(np.linalg.norm([*sizes.values()]))
        return size, max(sizes, key=sizes.__getitem__) * bool(size)

    def filter(self, looser: float) -> Filter:
        """With a random walk for g whose steps are this many times the liveliest sensor's."""
        experiment, unit = self.run.experiment, self.run.experiment.first_noise.sd
        apart = max(round(self.spline.breaks[1] / experiment.step), 1)
        strides = [
            (each.values[:, apart:] - each.values[:, :-apart]).std(axis=1).max()
            for each in experiment.panels
            if each.values.shape[1] > apart
        ]
        level = BROAD * (experiment.spread if looser > 1 else experiment.scale)
        walk = self.spline.walk(level / unit, looser * max(strides) / unit)
        errors = [self.component(*each) for each in sorted(self.noise.components.items())]
        return Filter(
            [walk, *(each for each in errors if not isinstance(each, Autoregressive))],
            [self.own, *(each for each in errors if isinstance(each, Autoregressive))],
        )

    @cached_property
    def whiten(self) -> Filter:
        return self.filter(LOOSER)

    @cached_property
    def absorbed(self) -> float:
        """How many degrees of freedom g takes from the noise: the trace of W B V B^T W^T."""
        whiten = self.whiten
        shocks = whiten.driven[0].transposed(whiten.transposed(self.probes()))
        return float(np.square(shocks).sum() / PROBES)

    def probes(self) -> Array:
        return np.random.default_rng(0).choice([-1.0, 1.0], (PROBES, len(self.order)))

    def keep_own_noise(self, copies: Array, sd: float) -> Array:
        """Takes what the other errors explain off series in the readings' order, and returns that
        of the first. The others gain draws of how wrong this may be, for noise of this sd.
        """
        series, own, count = copies[:, self.order], self.own, len(copies) - 1
        drawn = np.zeros_like(series)
        if sd:
            rng = np.random.default_rng(1)
            for error in self.whiten.errors:
                shocks = rng.standard_normal((count, *error.shocks))
                draws = error(shocks) * sd / np.sqrt(count)
                series[1:] -= draws
                drawn[1:] += draws * (error is own)
        before = copies[0].copy()
        copies[:, self.order] = drawn + own(own.transposed(self.whiten.solve(series)))
        return before - copies[0]

    def with_rough_ends(self, ends: Signals, sd: float) -> LongRecord:
        """At least as rough between the knots as a random walk with the same finest detail.

        The sensors may be too far in to show that, but a prediction near an end must allow for it.
        """
        least = WALK_BUMP * np.diff(ends.powers[:, 0], 4, axis=0).std(axis=0) / (sd * self.unit)
        sizes = dict(self.noise.components)
        sizes |= {name: max(sizes.get(name, 0), each) for name, each in zip(self.names, least)}
        return replace(self, noise=replace(self.noise, components=sizes))

    def change_of_ends(
        self, likely: Filter, residual: Array, sd: float, rng: np.random.Generator
    ) -> Signals:
        """A draw of g less its held estimate, given what that leaves of the readings."""
        errors = likely.errors
        shocks = [sd * rng.standard_normal((1, *each.shocks)) for each in errors]
        pull = likely.solve(residual - sum(each(own) for each, own in zip(errors, shocks)))
        kicks = [
            each.kicks(own + each.transposed(pull)) for each, own in zip(likely.driven, shocks)
        ]
        return self.spline.signals(np.sum(kicks, axis=0))


@dataclass(frozen=True, eq=False)
class Innovations:
    """As `Statistic`, with one row for each reading, or with fewer once it is `condensed`."""

    record: LongRecord
    vectors: Array  # (time, vector)
    values: Array
    rest: float = 0.0
    matrix: Array | None = None  # (row, vector and sensor)

    @staticmethod
    def of(record: LongRecord, vectors: Array) -> Innovations:
        return Innovations(record, vectors, record.whiten(record.values[None])[0])

    @property
    def sensors(self) -> int:
        return len(self.record.run.experiment.readings.sensors)

    @property
    def panels(self) -> list[Panel]:
        return self.record.panels

    @property
    def log_determinant(self) -> float:
        return self.record.whiten.log_determinant

    def series(self, coefficients: Array) -> Array:
        """At the readings, from coefficients by (direction, vector, sensor)."""
        return (self.vectors @ coefficients).reshape(len(coefficients), -1).take(self._cells, 1)

    def predict(self, coefficients: Array) -> Array:
        if self.matrix is not None:
            return coefficients.reshape(len(coefficients), -1) @ self.matrix.T
        rows = np.empty((len(coefficients), len(self.values)))
        step = 1 + NUMBERS_AT_ONCE // (len(self.vectors) * self.sensors)
        for some in (slice(first, first + step) for first in range(0, len(rows), step)):
            rows[some] = self.record.whiten(self.series(coefficients[some]))
        return rows

    def predict_transposed(self, weights: Array) -> Array:
        if self.matrix is not None:
            return (weights @ self.matrix).reshape(-1, self.sensors)
        series = self.record.whiten.transposed(np.ascontiguousarray(weights[None]))[0]
        table = np.bincount(self._cells, series, len(self.vectors) * self.sensors)
        return self.vectors.T @ table.reshape(-1, self.sensors)

    def condensed(self, near: Array) -> Innovations:
        """With a cost that does not depend on the record's length. `near` are coefficients that
        fit the readings, about which no digits are lost.
        """
        units = np.eye(near.size).reshape(-1, 1, *near.shape)
        gram = np.array([self.predict_transposed(self.predict(each)[0]).ravel() for each in units])
        strengths, axes = np.linalg.eigh(gram)
        kept = strengths > 1e-13 * strengths[-1]
        roots, axes = np.sqrt(strengths[kept]), axes.T[kept]
        left = self.values - self.predict(near[None])[0]
        inside, matrix = axes @ self.predict_transposed(left).ravel() / roots, roots[:, None] * axes
        rest = float(left @ left - inside @ inside)
        return replace(self, values=inside + matrix @ near.ravel(), rest=rest, matrix=matrix)

    @cached_property
    def _cells(self) -> Indices:
        readings = self.record.run.experiment.readings
        cells = readings.time_index.astype(int) * self.sensors + readings.sensor_index
        return cells[self.record.order]
