"""u at any points and times, with bands, from draws of the posterior."""

from dataclasses import dataclass, replace

import numpy as np

from fempde.arrays import Array
from fempde.errors import InputError
from fempde.observe.sensors import Sensors
from fempde.pde.spacetime import as_points, since
from fempde.workflows.inference.model import Model
from fempde.workflows.results.fit import Prediction

DRAWS = 400


@dataclass(frozen=True, eq=False)
class Predictor:
    model: Model
    draws: Array  # (draw, coordinate)

    def __call__(self, points: Array, times: Array, level: float) -> Prediction:
        experiment, plan = self.model.experiment, self.model.plan
        x = as_points(points, len(experiment.domain.bounds))
        distinct, which = since(experiment.equation.start, times)
        if plan.shapes and distinct[-1] > experiment.span * (1 + 1e-9):
            raise InputError(
                "the boundary values were inferred, so u cannot be predicted after the last "
                f"reading, t = {experiment.readings.times[-1]:g}"
            )
        model = self.model.under(replace(plan, digits=plan.digits + 2))
        sensors = Sensors.at(model.space, model.space.mesh.locate(x))
        later = np.union1d(distinct[distinct > 0], experiment.span)
        forward = model.forward_to(sensors, lambda field: field(x), later)
        perfect = dict.fromkeys(
            ("positions", "drifts"), slice(0, 0)
        )  # u itself, not a sensor's reading
        forward = replace(forward, places=forward.places | perfect, drifts=np.zeros(0))
        histories = forward.histories(distinct)[which]
        some = self.draws[np.unique(np.linspace(0, len(self.draws) - 1, DRAWS).astype(int))]
        amplitudes = np.array([forward(draw).amplitudes for draw in some])
        tails, rows = [(1 - level) / 2, (1 + level) / 2], []
        for history in histories:
            u = experiment.equation.ambient + history @ amplitudes
            rows.append([u.mean(axis=0), u.std(axis=0), *np.quantile(u, tails, axis=0)])
        return Prediction(*np.swapaxes(rows, 0, 1))
