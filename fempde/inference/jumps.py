"""What theta loses when an inferred boundary jumps between two readings.

The prior on g is smooth, so it puts a jump midway. It may have come anywhere in the gap, and the
difference is a pulse that the sensors inside feel and those on the boundary never see.
"""

import numpy as np

from fempde.inference.mode import Mode

SUDDEN = 10  # times the typical surprise in a step of g


def timing_sd(mode: Mode) -> float:
    """The sd that the unknown moments of jumps add to the first coordinate."""
    model, source = mode.model, mode.jacobian.source
    if source.model.boundary is None or not model.free_theta or not model.experiment.has_series:
        return 0.0
    times = np.unique(model.experiment.times[model.experiment.panels[-1].times[0]])
    place, waves = model.places["boundary"], source.model.boundary.waves
    steps = np.diff(mode.x[place].reshape(model.plan.shapes, -1) @ waves(times).T)
    if steps.shape[1] < 8:
        return 0.0
    padded = np.pad(steps, ((0, 0), (2, 2)), mode="reflect")
    surprises = steps - np.median(np.lib.stride_tricks.sliding_window_view(padded, 5, 1), axis=-1)
    sizes = np.linalg.norm(surprises, axis=0)
    jumps = np.flatnonzero(sizes > SUDDEN * max(float(np.median(sizes)), mode.noise.sd / 3))
    if not len(jumps):
        return 0.0
    gaps, middles = np.diff(times)[jumps], (times[jumps] + times[jumps + 1]) / 2
    directions = np.zeros((len(jumps), len(mode.x)))
    pulses = (surprises[:, jumps] * gaps / np.sqrt(12)).T[..., None] * waves.pulses(middles)[
        :, None
    ]
    directions[:, place] = pulses.reshape(len(jumps), -1)
    evaluation = source.model(mode.jacobian.point)
    inside = source.model.sensors(1.0 * source.model.forcing.values.any(axis=0)) < 0.9
    felt = source.push(lambda changes: evaluation.tangent(changes) * inside, directions)
    pulls = mode.products((mode.jacobian.rows, mode.jacobian.means), felt)
    return float(np.linalg.norm(mode.law.first_column @ pulls))
