"""u at any points and times, with bands, from draws of the posterior."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numba import njit

from fempde.arrays import Array, Indices
from fempde.errors import InputError
from fempde.model.basis import TimeBasis
from fempde.model.effects import Anchor
from fempde.model.experiment import digest
from fempde.model.forward import Evaluation, ForwardMap
from fempde.model.instrument import instrument
from fempde.model.likelihood import RunLikelihood
from fempde.model.noise import Noise
from fempde.model.physics import physics
from fempde.model.run import Run
from fempde.model.sensors import Sensors
from fempde.pde.boundary_modes import HeldResponse
from fempde.pde.spacetime import as_points, since
from fempde.pde.system import SparseSystem
from fempde.results.findings import Prediction
from fempde.runtime.ranks import total

DRAWS = 400
BENCHMARK_POINTS = 20
VALUES_AT_ONCE = 40_000  # each needs all its draws in memory, and each batch solves anew
EARLY = 0.01  # of the record. Such times need a longer series, which the others are spared


@dataclass(frozen=True, eq=False)
class Benchmark:
    """u at one x, by (time, point). A model that is built again must give the same."""

    x: Array
    points: Array
    times: Array
    values: Array

    @staticmethod
    def of(evaluation: Evaluation, points: Array, times: Array) -> Benchmark:
        system = evaluation.model.system
        assert isinstance(system, SparseSystem)
        space = system.space
        states = evaluation.states(evaluation.model.histories(times))
        values = total(space.comm, states @ space.evaluation(*space.mesh.locate(points)).T)
        return Benchmark(evaluation.x, points, times, values)


@dataclass(frozen=True, eq=False)
class Predictor:
    run: Run
    draws: Array  # (draw, coordinate of its forward map)
    effects: dict[str, Array]  # the departures from the equation, by (draw, coefficient)
    benchmark: Benchmark
    # A long record's ends have no coordinates. They are drawn when asked for, from its likelihood
    # at this point with this noise, and these draws of all the coordinates.
    record: tuple[Array, dict[str, Any], Array] | None = None

    @staticmethod
    def of(part: RunLikelihood, x: Array) -> Predictor:
        """From draws of the run's coordinates."""
        run, experiment = part.run, part.run.experiment
        x = x[np.unique(np.linspace(0, len(x) - 1, DRAWS).astype(int))]
        for (
            name,
            changes,
        ) in part.hiding.items():  # the coordinates are of the inputs as they appear
            x[:, run.inputs] -= x[:, run.prior.places[name]] @ changes
        of_sensors = {each.name for each in instrument(experiment, shared=True)}
        names = [each.name for each in run.effects if each.name not in of_sensors]
        points = experiment.points[:: 1 + len(experiment.points) // BENCHMARK_POINTS]
        evaluation, record = part.anchor.evaluation, None
        if part.record:
            run, record = (
                Run(experiment, run.laws, run.plan, run.groups),
                (part.point, vars(part.noise), x),
            )
            evaluation = run.forward(evaluation.x)
        benchmark = Benchmark.of(evaluation, points, experiment.span * np.array([0.3, 1]))
        effects = {name: x[:, run.prior.places[name]] for name in names}
        return Predictor(run, x[:, : run.split], effects, benchmark, record)

    def meets_benchmark(self) -> bool:
        run, known = self.run, self.benchmark
        if len(known.x) != run.split:
            return False
        forward = self._forward(_finer(run), known.points, known.times)
        again = Benchmark.of(forward(known.x), known.points, known.times)
        # The fit's own series in time was only as exact as its noise called for.
        allowed = 1e-3 * run.experiment.scale + run.experiment.noise_size / 4
        return bool(np.abs(again.values - known.values).max() < allowed)

    def __call__(self, points: Array, times: Array, level: float, paired: bool) -> Prediction:
        """For each pair of a point and a time, or else by (time, point)."""
        experiment, plan = self.run.experiment, self.run.plan
        x = as_points(points, len(experiment.domain.bounds))
        if paired and len(x) != len(times):
            raise InputError(f"there are {len(x)} points but {len(times)} times")
        if not len(x):
            raise InputError("there must be at least one point")
        self.run.space.mesh.locate(x)  # so that a refusal counts the points in the order given
        x, place = np.unique(x, axis=0, return_inverse=True)
        distinct, which = since(experiment.equation.start, times)
        if plan.shapes and distinct[-1] > experiment.span * (1 + 1e-9):
            raise InputError(
                "the boundary values were inferred, so u cannot be predicted after the last "
                f"reading, t = {experiment.raw.times[-1]:g}"
            )
        run = _finer(self._likelihood.run if self.record else self.run)
        which, place = np.broadcast_arrays(which if paired else which[:, None], place)
        summaries = np.empty((4, place.size))
        # The start, where only sensors see u0 itself; early times; and the rest.
        age = np.searchsorted([0, EARLY * experiment.span], distinct)
        for batch in _batches(place.ravel(), age[which].ravel()):
            u = self._drawn(run, x, distinct, place.flat[batch], which.flat[batch])
            summaries[:2, batch] = u.mean(axis=0), u.std(axis=0)
            tails = [(1 - level) / 2, (1 + level) / 2]
            summaries[2:, batch] = np.quantile(u, tails, axis=0, overwrite_input=True)
        return Prediction(*summaries.reshape(4, *place.shape))

    def _drawn(self, run: Run, x: Array, times: Array, place: Indices, which: Indices) -> Array:
        """u(x[place[k]], times[which[k]]), by (draw, k)."""
        points, place = np.unique(place, return_inverse=True)
        needed, which = np.unique(which, return_inverse=True)
        x, times, space = x[points], times[needed], run.space
        # Rows with a time and a place each are read from the dofs, and need no sensors.
        scattered = len(times) * len(x) > 10 * len(place)
        seen = x[:1] if scattered else x
        forward = self._forward(run, seen, times)
        u: Array = np.zeros((len(self.draws), len(place)))
        solutions = zip(u, self._histories(forward, times), map(forward, self.draws))
        if scattered:
            shapes = space.evaluation(*space.mesh.locate(x))[place]
            last = None
            for values, histories, solution in solutions:
                if histories is not last:
                    last, rows, each = histories, histories[which], np.eye(histories.shape[1])
                by_dof = np.ascontiguousarray(solution.states(each).T)
                _add_values(shapes.indptr, shapes.indices, shapes.data, rows, by_dof, values)
            u = total(space.comm, u)
        else:
            for values, histories, solution in solutions:
                values[:] = solution.shown(histories)[which, place]
        if self.effects:
            forward = self._forward(run, x, times) if scattered else forward
            basis = TimeBasis.of(forward.histories, times, np.zeros((len(times), 0)))
            for name, columns in self._departures(Anchor(forward(self.benchmark.x), basis, {})):
                changes = [
                    np.einsum("kv,vk->k", basis.vectors[which], c[:, place]) for c in columns
                ]
                u += self.effects[name] @ np.array(changes)
        u += run.experiment.equation.ambient
        return u

    def _histories(self, forward: ForwardMap, times: Array) -> Iterator[Array]:
        """Of each draw."""
        if self.record is None:
            yield from [forward.histories(times)] * len(self.draws)
            return
        for ends in self._likelihood.draws_of_ends(self.record[2]):
            yield replace(forward, boundary=HeldResponse(ends, forward.expansion)).histories(times)

    @cached_property
    def _likelihood(self) -> RunLikelihood:
        assert self.record is not None
        point, noise, _ = self.record
        return RunLikelihood.at(self.run, point, Noise(**noise))

    def _departures(self, anchor: Anchor) -> Iterator[tuple[str, Array]]:
        """Their columns at the anchor's times. They add to u linearly, as to the readings."""
        experiment = copy(self.run.experiment)
        experiment.times = anchor.basis.times
        inputs = dict.fromkeys(anchor.evaluation.model.forcing.labels)
        for effect in physics(experiment, self.run.plan, inputs):
            if effect.name in self.effects:
                yield effect.name, effect.columns(anchor)

    @staticmethod
    def _forward(run: Run, points: Array, times: Array) -> ForwardMap:
        space, later = run.space, np.union1d(times[times > 0], run.experiment.span)
        sensors = Sensors.of(space.evaluation(*space.mesh.locate(points)), space.comm)
        return run.forward_to(sensors, lambda field: field(points), later, digest(points))


def _finer(run: Run) -> Run:
    return run.under(replace(run.plan, digits=run.plan.digits + 2))


def _batches(place: Indices, age: Indices) -> Iterator[Indices]:
    """Of one age each, and in the order of their places, so that they share their points."""
    order = np.argsort(place, kind="stable")
    for each in np.unique(age):
        alike = order[age[order] == each]
        yield from np.array_split(alike, 1 + (len(alike) - 1) // VALUES_AT_ONCE)


@njit(cache=True, fastmath=True)
def _add_values(
    starts: Indices, dofs: Indices, shapes: Array, histories: Array, by_dof: Array, values: Array
) -> None:
    """Adds Sum_i shapes[k, i] histories[k] . by_dof[i] to values[k]; `shapes` is a CSR matrix."""
    for k in range(len(values)):
        for entry in range(starts[k], starts[k + 1]):
            amplitudes, value = by_dof[dofs[entry]], 0.0
            for j in range(len(amplitudes)):
                value += histories[k, j] * amplitudes[j]
            values[k] += shapes[entry] * value
