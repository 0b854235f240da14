"""Series of local measurements, from a simulation or from readings on a grid."""

from dataclasses import dataclass

import numpy as np

from fempde.arrays import Array, Indices
from fempde.errors import InputError
from fempde.inputs.observations import Observations
from fempde.spde.checks import require_implicitness, require_positive
from fempde.spde.probes import Design, Probes
from fempde.spde.sampling import Sampled

FEWEST_SAMPLES = 32


@dataclass(frozen=True, eq=False)
class Measurements:
    """X_k = <X, K_k> in `values` and <X, Lap K_k> in `laplacians`, by (time, location).

    `implicitness` is that of the scheme that made the path, or None for a real or exact one.
    `spacing` is that of the pixels, or of the P1 mesh that would be as accurate as the one used.
    `discrete_laplacian` says that `laplacians` uses the very operator that drove the path.
    """

    probes: Probes
    dt: float
    values: Array
    laplacians: Array | None = None
    implicitness: float | None = None
    spacing: float = 0.0
    discrete_laplacian: bool = False

    def __post_init__(self) -> None:
        require_positive(dt=self.dt)
        require_implicitness(self.implicitness)
        for series in (self.values, self.laplacians):
            if series is not None and series.shape != (len(self.values), len(self.probes)):
                raise InputError(
                    f"measurements need the shape (times, {len(self.probes)} locations), "
                    f"not {series.shape}."
                )
            if series is not None and not np.isfinite(series).all():
                raise InputError("measurements must be finite.")

    @property
    def steps(self) -> int:
        return len(self.values) - 1

    @property
    def horizon(self) -> float:
        return self.steps * self.dt

    @property
    def tau(self) -> float:
        """dt / delta^2."""
        return self.dt / self.probes.delta**2

    def sampled(self, theta: float) -> Sampled:
        """The law of one location's series under this diffusivity."""
        return Sampled(self.probes.kernel.law, theta * self.tau, self.implicitness)

    def require_usable(self) -> None:
        if len(self.values) < FEWEST_SAMPLES:
            raise InputError(
                f"there are {len(self.values)} times, and an estimate needs {FEWEST_SAMPLES}."
            )
        still = np.flatnonzero(np.ptp(self.values, axis=0) == 0)
        if len(still):
            raise InputError(
                f"the measurement of {self.probes.describe(still[0])} never changes. "
                "The estimators need the fluctuations that noise drives."
            )


def measure(
    observations: Observations, design: Design, implicitness: float | None = None
) -> Measurements:
    """From a table or an image stack whose sensors form a regular grid, at equally spaced times.

    Give `implicitness` if the readings are the steps of a simulation.
    """
    try:
        return _measure(observations, design, implicitness)
    except InputError as error:
        raise InputError(f"{observations.source}: {error}") from None


def frames_of(observations: Observations) -> tuple[float, Array]:
    """The time between frames, and the readings by (sensor, time), with NaN where there is none."""
    times, shape = observations.times, (len(observations.sensors), len(observations.times))
    gaps = np.diff(times)
    if not len(gaps):
        raise InputError("there is one time only, and a path needs many.")
    dt = float(gaps.mean())
    if np.abs(gaps - dt).max() > 0.02 * dt:
        worst = np.abs(gaps - dt).argmax()
        raise InputError(
            f"the times must be equally spaced, but t = {times[worst]:g} is followed by "
            f"{times[worst + 1]:g}, where most are {np.median(gaps):g} apart."
        )
    if len(observations) == shape[0] * shape[1]:
        return dt, observations.values.reshape(shape)
    frames = np.full(shape, np.nan)
    frames[observations.sensor_index, observations.time_index] = observations.values
    return dt, frames


def grid_of(sensors: Array) -> tuple[Array, Indices]:
    """The spacing along each axis, and each sensor's whole coordinates."""
    spacing, places = [], []
    for name, axis in zip("xyz", sensors.T):
        gaps = np.diff(np.unique(axis))
        gaps = gaps[gaps > 1e-9 * np.ptp(axis)]
        if not len(gaps):
            raise InputError(f"all sensors have the same {name}, and a kernel needs a grid.")
        cells = np.round(gaps / np.quantile(gaps, 0.25, method="lower")).sum()
        scaled = (axis - axis.min()) * cells / np.ptp(axis)
        if (stray := np.abs(scaled - np.round(scaled))).max() > 0.02:
            raise InputError(
                f"the sensors must lie on a regular grid, but {name} = {axis[stray.argmax()]:g} "
                f"is off the one of spacing {np.ptp(axis) / cells:.4g}."
            )
        spacing.append(np.ptp(axis) / cells)
        places.append(np.round(scaled).astype(int))
    return np.array(spacing), np.column_stack(places)


def _measure(observations: Observations, design: Design, scheme: float | None) -> Measurements:
    dt, frames = frames_of(observations)
    spacing, places = grid_of(observations.sensors)
    origin = observations.sensors.min(axis=0)
    points, volume = origin + places * spacing, float(spacing.prod())
    bounds = np.column_stack([origin - spacing / 2, points.max(axis=0) + spacing / 2])
    probes = design.place(bounds)
    # Below this the sums are no longer near the integrals, whatever the estimator.
    coarsest = probes.delta / np.sqrt(probes.kernel.law.kappa)
    if spacing.max() > coarsest:
        raise InputError(
            f"the sensors are {spacing.max():.4g} apart, too coarse for delta = {probes.delta:g}, "
            f"which needs {coarsest:.3g} or finer. Or raise delta to at least "
            f"{probes.delta * spacing.max() / coarsest:.3g}."
        )
    series = np.empty((2, frames.shape[1], len(probes)))
    for index, near in enumerate(probes.near(points)):
        inside = np.linalg.norm(points[near] - probes.centres[index], axis=1) < 0.999 * probes.delta
        readings = frames[near]
        wanted = _lattice_count(probes.centres[index] - origin, spacing, 0.999 * probes.delta)
        if inside.sum() < wanted or np.isnan(readings).any():
            raise InputError(
                f"the kernel of {probes.describe(index)} covers masked or missing readings. "
                "List locations that avoid them, or lower delta."
            )
        rules = [rule(index, points[near], volume) for rule in (probes.values, probes.laplacians)]
        series[:, :, index] = volume * np.array(rules) @ readings
    return Measurements(probes, dt, series[0], series[1], scheme, float(spacing.max()))


def _lattice_count(centre: Array, spacing: Array, radius: float) -> int:
    """How many points a full grid has within `radius` of `centre`."""
    squares = [
        (np.arange((middle - radius) // step, (middle + radius) // step + 1) * step - middle) ** 2
        for middle, step in zip(centre, spacing)
    ]
    return int(np.count_nonzero(sum(np.ix_(*squares)) < radius**2))
