"""u at any points and times, with bands, from draws of the posterior."""

from dataclasses import dataclass, replace

import numpy as np

from fempde.arrays import Array, Indices
from fempde.errors import InputError
from fempde.observe.sensors import Sensors
from fempde.pde.spacetime import as_points, entries, since
from fempde.workflows.inference.model import Model
from fempde.workflows.results.fit import Prediction

DRAWS = 400
VALUES_AT_ONCE = 40_000  # each needs all its draws in memory, and each batch solves anew


@dataclass(frozen=True, eq=False)
class Predictor:
    model: Model
    draws: Array  # (draw, coordinate)

    def __call__(self, points: Array, times: Array, level: float, paired: bool) -> Prediction:
        """For each pair of a point and a time, or else by (time, point)."""
        experiment, plan = self.model.experiment, self.model.plan
        x = as_points(points, len(experiment.domain.bounds))
        if paired and len(x) != len(times):
            raise InputError(f"there are {len(x)} points but {len(times)} times")
        if not len(x):
            raise InputError("there must be at least one point")
        self.model.space.mesh.locate(x)  # so that a refusal counts the points in the order given
        x, place = np.unique(x, axis=0, return_inverse=True)
        distinct, which = since(experiment.equation.start, times)
        if plan.shapes and distinct[-1] > experiment.span * (1 + 1e-9):
            raise InputError(
                "the boundary values were inferred, so u cannot be predicted after the last "
                f"reading, t = {experiment.readings.times[-1]:g}"
            )
        model = self.model.under(replace(plan, digits=plan.digits + 2))
        which, place = np.broadcast_arrays(which if paired else which[:, None], place)
        summaries = np.empty((4, place.size))
        # In the order of their places, the values of one batch share most of their points.
        order = np.argsort(place, axis=None, kind="stable")
        for batch in np.array_split(order, 1 + len(order) // VALUES_AT_ONCE):
            u = self._drawn(model, x, distinct, place.flat[batch], which.flat[batch])
            summaries[:2, batch] = u.mean(axis=0), u.std(axis=0)
            tails = [(1 - level) / 2, (1 + level) / 2]
            summaries[2:, batch] = np.quantile(u, tails, axis=0, overwrite_input=True)
        return Prediction(*summaries.reshape(4, *place.shape))

    def _drawn(self, model: Model, x: Array, times: Array, place: Indices, which: Indices) -> Array:
        """u(x[place[k]], times[which[k]]), by (draw, k)."""
        x, place = x[place[0] : place[-1] + 1], place - place[0]
        sensors = Sensors.at(model.space, model.space.mesh.locate(x))
        later = np.union1d(times[times > 0], model.experiment.span)
        forward = model.forward_to(sensors, lambda field: field(x), later)
        # u itself, not a sensor's reading.
        perfect = dict.fromkeys(("positions", "drifts"), slice(0, 0))
        forward = replace(forward, places=forward.places | perfect, drifts=np.zeros(0))
        needed, which = np.unique(which, return_inverse=True)
        histories, ambient = forward.histories(times[needed]), model.experiment.equation.ambient
        some = self.draws[np.unique(np.linspace(0, len(self.draws) - 1, DRAWS).astype(int))]
        u = np.empty((len(some), len(place)))
        for row, draw in zip(u, some):
            row[:] = ambient + entries(histories, forward(draw).amplitudes, which, place)
        return u
