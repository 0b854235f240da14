"""Further variances of the targets' coordinates, from errors that the model does not describe."""

import numpy as np
from scipy.special import chdtri

from fempde.arrays import Array, Indices
from fempde.inference.estimate import MapEstimate
from fempde.inference.residuals import Residuals
from fempde.model.compression import Statistic
from fempde.model.plan import FEW_SENSORS
from fempde.model.spline import BUMP_AREA
from fempde.pde.boundary_modes import HeldResponse

SUDDEN = 10  # times the typical surprise in a step of g
PARTS_OF_RECORD = 10
PARTS_OF_DOMAIN = 32
SIGNIFICANT = 0.005


def widening(estimate: MapEstimate, boundary_bias: Array) -> dict[str, Array]:
    """By their cause. That bias is taken off, but is known no better than its own size."""
    runs, causes = range(len(estimate.runs)), {"timing": _timing, "disagreement": _disagreement}
    if not estimate.model.targets:
        return {}
    return {"boundary": boundary_bias**2} | {
        name: sum(cause(estimate, r) for r in runs) + 0 * estimate.sd
        for name, cause in causes.items()
    }


def _timing(estimate: MapEstimate, run: int) -> Array | float:
    """From an inferred boundary that jumps between two readings.

    The prior on g is smooth, so it puts a jump midway. It may have come anywhere in the gap, and
    the difference is a pulse that the sensors inside feel and those on the boundary never see.
    """
    own, jacobian = estimate.runs[run], estimate.jacobians[run]
    source, experiment = jacobian.source, own.experiment
    forward, sd = source.forward, estimate.noises[run].sd
    if forward.boundary is None or not experiment.has_series:
        return 0.0
    columns = estimate.columns[estimate.model.indices[run]]
    influence = jacobian.folded(columns.T) @ jacobian.rows / sd**2
    if isinstance(forward.boundary, HeldResponse):
        assert source.record is not None
        spline, pulls = source.record.spline, source.record.whiten.transposed(influence)
        jumps, surprises = _jumps(forward.boundary.signals(spline.breaks).T, sd)
        moved = sum(
            spline.bumps(end, 1 / BUMP_AREA).transposed(pulls)[:, jumps, 0] * each
            for end, each in enumerate(surprises)
        )
        return np.square(moved).sum(axis=1) / 12
    times = np.unique(experiment.times[experiment.panels[-1].times[0]])
    place, waves = own.places["boundary"], forward.boundary.waves
    values = estimate.own(run)[place].reshape(own.plan.shapes, -1) @ waves(times).T
    jumps, surprises = _jumps(values, sd)
    if not len(jumps):
        return 0.0
    gaps, middles = np.diff(times)[jumps], (times[jumps] + times[jumps + 1]) / 2
    heights = (surprises * gaps / np.sqrt(12)).T[..., None]
    pulses = (heights * waves.pulses(middles)[:, None]).reshape(len(jumps), -1)
    shapes = forward.forcing.values[-own.plan.shapes :]
    assert isinstance(source.statistic, Statistic)
    inside = (forward.sensors(1.0 * shapes.any(axis=0)) < 0.9)[source.statistic.sensor_of_row]
    return np.square(pulses @ jacobian.times(influence * inside)[place]).sum(axis=0)


def _jumps(values: Array, sd: float) -> tuple[Indices, Array]:
    """The steps of series by (shape, time) that stand out from the rest, and by how much."""
    steps = np.diff(values)
    if steps.shape[1] < 8:
        return np.zeros(0, int), steps[:, :0]
    padded = np.pad(steps, ((0, 0), (2, 2)), mode="reflect")
    surprises = steps - np.median(np.lib.stride_tricks.sliding_window_view(padded, 5, 1), axis=-1)
    sizes = np.linalg.norm(surprises, axis=0)
    jumps = np.flatnonzero(sizes > SUDDEN * max(float(np.median(sizes)), sd / 3))
    return jumps, surprises[:, jumps]


def _disagreement(estimate: MapEstimate, run: int) -> Array | float:
    """From parts of the record, or of the domain, that pull the targets apart more than their noise
    allows. Their scatter then takes the place of the noise's, as in a sandwich estimate.
    """
    experiment, noise = estimate.runs[run].experiment, estimate.noises[run]
    if experiment.raw.n or experiment.design or not experiment.has_series:
        return 0.0
    found = Residuals.of(estimate, run, estimate.columns.T)
    residuals, *influences = found.whitened(noise.correlation_time) / noise.sd
    readings, variances = experiment.readings, np.zeros(len(influences))
    for k, influence in enumerate(influences):
        if (weights := influence**2).sum() < 1e-6 * estimate.sd[k] ** 2:  # another run's target
            continue
        if len(readings.sensors) > FEW_SENSORS:
            by_sensor = np.bincount(readings.sensor_index, weights)
            parts = _patches(readings.sensors, by_sensor)[readings.sensor_index]
        else:
            gathered = np.cumsum(np.bincount(readings.time_index, weights)) / weights.sum()
            parts = (gathered * PARTS_OF_RECORD - 1e-9).astype(int)[readings.time_index]
        pulls, expected = np.bincount(parts, influence * residuals), np.bincount(parts, weights)
        free = expected.sum() ** 2 / (expected @ expected) - 1
        ratio = pulls @ pulls / (expected.sum() * free / (free + 1) + 1e-300)
        if free > 1 and ratio * free > chdtri(free, SIGNIFICANT):
            variances[k] = (ratio - 1) * expected.sum()
    return variances


def _patches(points: Array, weights: Array) -> Indices:
    """Compact groups of points of about equal weight, by halving along the longest axis."""
    parts = np.zeros(len(points), int)
    for _ in range(PARTS_OF_DOMAIN.bit_length() - 1):
        parts *= 2
        for members in [np.flatnonzero(parts == each) for each in np.unique(parts)]:
            own, share = points[members], weights[members] + 1e-300
            centre = share @ own / share.sum()
            order = np.argsort(own[:, (share @ (own - centre) ** 2).argmax()], kind="stable")
            parts[members[order]] += np.cumsum(share[order]) - share[order] / 2 > share.sum() / 2
    return parts
