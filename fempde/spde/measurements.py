"""Series of local measurements, from a simulation or from readings on a grid."""

from dataclasses import dataclass

import numpy as np

from fempde.arrays import Array, Indices
from fempde.errors import InputError
from fempde.inputs.observations import Observations
from fempde.spde.checks import require_implicitness, require_positive
from fempde.spde.equation import ReactionLike, as_reaction
from fempde.spde.linearisation import (
    BIAS_SHARE,
    POWERS,
    equivalent_loss,
    fitted_nonlinearity,
    nonlinearity,
)
from fempde.spde.probes import Design, Probes
from fempde.spde.sampling import Sampled

FEWEST_SAMPLES = 32
JITTER = 0.02  # of a step in time or space: what rounding in a file may move a reading by


@dataclass(frozen=True, eq=False)
class Measurements:
    """Local measurements, and what is known of how they came about.

    The estimators fit whichever of `loss`, `noise` and `exposure` is None.

    Args:
        probes: the kernels.
        dt: the time between samples.
        values: X_k = <X, K_k>, by (time, location).
        laplacians: <X, Lap K_k>, likewise.
        implicitness: that of the scheme that made the path, or None for a real or exact one.
        spacing: that of the pixels, or of the P1 mesh that would be as accurate as the one used.
        discrete_laplacian: whether `laplacians` uses the very operator that drove the path.
        loss: the rate c of the reaction -c u that acts on the kernels as the real one does.
        nonlinearity: the variance of what that leaves of the reaction, over the linear drift's.
        noise: the sd of the independent error in one reading.
        exposure: the time over which a frame averages X.
        pixel_volume: the length, area or volume that one reading stands for.
        background: whether the readings may hold a pattern that stands still.
    """

    probes: Probes
    dt: float
    values: Array
    laplacians: Array | None = None
    implicitness: float | None = None
    spacing: float = 0.0
    discrete_laplacian: bool = False
    loss: float | None = 0.0
    nonlinearity: float = 0.0
    noise: float | None = 0.0
    exposure: float | None = 0.0
    pixel_volume: float = 1.0
    background: bool = False

    def __post_init__(self) -> None:
        require_positive(dt=self.dt, noise=self.noise or None, exposure=self.exposure or None)
        require_implicitness(self.implicitness)
        if self.exposure and self.exposure > (1 + JITTER) * self.dt:
            raise InputError(
                f"exposure = {self.exposure:g} is longer than the time between frames, "
                f"{self.dt:g}. Give it in the unit of the times."
            )
        if self.exposure and self.implicitness is not None:
            raise InputError("the steps of a scheme have no exposure: leave one of them out.")
        if self.loss is not None and not np.isfinite(self.loss):
            raise InputError("the reaction is not finite at every reading.")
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

    @property
    def has_nuisance(self) -> bool:
        """Whether the estimators need more fitted than the diffusivity and sigma."""
        return self.loss is None or self.exposure is None or self.noise != 0

    @property
    def reaction_bias(self) -> float:
        """The size of the relative bias that the reaction's nonlinearity may give theta."""
        return BIAS_SHARE * self.nonlinearity

    def sampled(self, theta: float) -> Sampled:
        """The law of one location's series under this diffusivity, without what is unknown."""
        return Sampled(
            self.probes.kernel.law,
            theta * self.tau,
            self.implicitness,
            loss=(self.loss or 0.0) * self.dt,
            exposure=min((self.exposure or 0.0) / self.dt, 1),
            centred=len(self.values) * self.background,
        )

    def fluctuations(self, series: Array) -> Array:
        """`values` or `laplacians`, less any background."""
        return series - series.mean(axis=0) if self.background else series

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
    observations: Observations,
    design: Design,
    implicitness: float | None = None,
    *,
    reaction: ReactionLike | None = None,
    noise: float | None = None,
    exposure: float | None = None,
) -> Measurements:
    """Local measurements of a table or an image stack.

    Args:
        observations: readings on a regular grid, at equally spaced times.
        design: the kernels.
        implicitness: that of the scheme, if the readings are every step of a simulation.
        reaction: f, as a number, a formula in u or a callable. By default it is fitted.
        noise: the sd of a reading's error. By default that of `observations`, or else fitted.
        exposure: the time over which a frame averages X. By default it is fitted.
    """
    try:
        probes, dt, spacing, series = _measure(observations, design, reaction)
        values, laplacians, forces = series[:3]
        if reaction is None:
            loss, share = None, fitted_nonlinearity(values, laplacians, series[2:])
        else:
            loss, share = (
                equivalent_loss(values, forces),
                nonlinearity(values, laplacians, forces, dt),
            )
        return Measurements(
            probes,
            dt,
            values,
            laplacians,
            implicitness,
            float(spacing.max()),
            loss=loss,
            nonlinearity=share,
            noise=observations.noise if noise is None else noise,
            exposure=exposure if implicitness is None else exposure or 0.0,
            pixel_volume=float(spacing.prod()),
            background=True,
        )
    except InputError as error:
        raise InputError(f"{observations.source}: {error}") from None


def frames_of(observations: Observations) -> tuple[float, Array]:
    """The time between frames, and the readings by (sensor, time), with NaN where there is none."""
    times, shape = observations.times, (len(observations.sensors), len(observations.times))
    gaps = np.diff(times)
    if not len(gaps):
        raise InputError("there is one time only, and a path needs many.")
    dt = float(gaps.mean())
    if np.abs(gaps - dt).max() > JITTER * dt:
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
        if (stray := np.abs(scaled - np.round(scaled))).max() > JITTER:
            raise InputError(
                f"the sensors must lie on a regular grid, but {name} = {axis[stray.argmax()]:g} "
                f"is off the one of spacing {np.ptp(axis) / cells:.4g}."
            )
        spacing.append(np.ptp(axis) / cells)
        places.append(np.round(scaled).astype(int))
    return np.array(spacing), np.column_stack(places)


def _measure(
    observations: Observations, design: Design, reaction: ReactionLike | None
) -> tuple[Probes, float, Array, Array]:
    """The probes, dt, the spacing, and the series of <X, K_k>, <X, Lap K_k> and <f(X), K_k>.

    Without a reaction, powers of a bounded function stand for f.
    """
    f = None if reaction is None else as_reaction(reaction)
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
    level, spread = observations.values.mean(), 2 * observations.values.std() or 1.0
    series = np.empty((2 + (POWERS if f is None else 1), frames.shape[1], len(probes)))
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
        series[:2, :, index] = volume * np.array(rules) @ readings
        if f is None:
            bounded, power = np.tanh((readings - level) / spread), np.ones(readings.shape)
            for feature in series[2:]:
                power *= bounded
                feature[:, index] = volume * rules[0] @ power
        else:
            series[2, :, index] = volume * rules[0] @ f(readings)
    return probes, dt, spacing, series


def _lattice_count(centre: Array, spacing: Array, radius: float) -> int:
    """How many points a full grid has within `radius` of `centre`."""
    squares = [
        (np.arange((middle - radius) // step, (middle + radius) // step + 1) * step - middle) ** 2
        for middle, step in zip(centre, spacing)
    ]
    return int(np.count_nonzero(sum(np.ix_(*squares)) < radius**2))
