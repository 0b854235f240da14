"""The size of a model: its mesh, its accuracy in time, and how many modes each field has."""

from dataclasses import dataclass, replace

import numpy as np

from fempde.arrays import Array
from fempde.model.experiment import Experiment
from fempde.pde.resolution import Level

FIRST_MODES = {1: 17, 2: 64, 3: 100}
MOST_MODES = {1: 280, 2: 1100, 3: 900}
FIRST_SHAPES = {1: 2, 2: 8, 3: 14}
MOST_BOUNDARY_COEFFICIENTS = 2400
FEW_SENSORS = 24  # more can tell the scales of their own errors, which then join the noise
# Of a long record. With fewer of either, waves are quick enough, and their search is steadier.
FEWEST_PIECES, FEWEST_WAVES = 100, 200
ROUGH = 5.0  # the mean power at the highest frequencies, over that of a typical sensor
SPLINE_MISS = 0.1  # the share of the noise's variance that a spline may leave of any series
# F at the typical f. A sharp link is straight there, which keeps the posterior nearly Gaussian.
# Where f comes near its floor the sharp bend would be a wall, and a gentle one samples better.
SHARP_LINK, GENTLE_LINK = 4.0, 1.5
# A floor at the true f would let f err upwards only, and D with it. So where f comes near f_min the
# floor is lowered by the typical f, or by this many e-foldings over the record if that is less.
GREATEST_MARGIN = 3.0


@dataclass(frozen=True)
class Plan:
    """With the experiment, this fixes the model bit for bit."""

    level: Level
    digits: float  # the tolerance in time is 10^-digits of the inputs
    modes: int  # of F; 0 when f is known
    initial_modes: int  # 0 when u0 is known
    shapes: int  # of an inferred boundary, in space
    waves: int  # and in time
    rate: float  # the typical f - f_min, which scales the link and the prior
    sharpness: float = SHARP_LINK  # F at that f, and so how far below it the link bends
    margin: float = 0.0  # how far below f_min the link's floor is
    pieces: int = 0  # of the spline that takes the place of a long record's waves
    first_look: bool = False  # a constant f without a link, independent noise and ideal sensors
    included: tuple[str, ...] = ()  # the effects that a challenge has put in the model
    freed: tuple[tuple[float, ...], ...] = ()  # further directions of F, in its modes

    @property
    def tolerance(self) -> float:
        return 10**-self.digits


def with_margin(plan: Plan, experiment: Experiment) -> Plan:
    """Unless the user has shaped the prior, which then stands."""
    if experiment.prior.is_stated or experiment.prior.typical:
        return plan
    return replace(plan, margin=min(plan.rate, GREATEST_MARGIN / experiment.duration))


def first_digits(experiment: Experiment) -> float:
    """A guess. The tolerance bounds the worst error, and the typical one is far smaller."""
    signal = experiment.scale * np.sqrt(experiment.precision) / experiment.first_noise.sd
    # The errors of many sensors differ in sign, and largely cancel in the targets.
    slack = np.clip(np.sqrt(len(experiment.readings.sensors)) - 4, 3, 20)
    return float(np.clip(np.ceil(4 * np.log10(signal / slack)) / 4, 2.5, 10))


def first_waves(experiment: Experiment) -> int:
    """Enough for every frequency at which the readings stand well above their noise."""
    if experiment.panels[-1].values.shape[1] < 16:
        # No spectrum to go by, and more waves would not show that they are needed.
        return min(max(4, len(experiment.times)), 64)
    spectra = _spectra(experiment.panels[-1].values)
    power, floors = spectra.mean(axis=0), np.median(spectra[:, spectra.shape[1] // 2 :], axis=1)
    if floors.mean() > ROUGH * np.quantile(floors, 0.5, method="lower"):
        return most_waves(experiment)  # at some end the signal never falls to the noise
    loud = np.flatnonzero(power > 100 * np.median(power[len(power) // 2 :]))
    return min(max(12, 4 * (int(loud.max(initial=0)) + 1)), most_waves(experiment))


def most_waves(experiment: Experiment) -> int:
    frames = (
        experiment.panels[-1].values.shape[1] if experiment.has_series else len(experiment.times)
    )
    return round(2.4 * frames)


def with_boundary(plan: Plan, experiment: Experiment) -> Plan:
    """With the time factors of an inferred boundary: no fewer waves than it has, or a spline."""
    if not plan.shapes:
        return plan
    waves = max(plan.waves, first_waves(experiment))
    if waves >= FEWEST_WAVES and (pieces := _pieces(experiment)) >= FEWEST_PIECES:
        return replace(plan, waves=0, pieces=pieces)
    return replace(plan, waves=min(waves, MOST_BOUNDARY_COEFFICIENTS // plan.shapes))


def piece_width(experiment: Experiment, pieces: int) -> float:
    """A whole number of steps, so that a regular log meets every piece alike."""
    return experiment.step * float(np.ceil(experiment.span / experiment.step / pieces - 1e-6))


def _pieces(experiment: Experiment) -> int:
    """As few as follow every series to within its noise. None, if a spline is not to serve."""
    raw, frames = experiment.raw, experiment.panels[-1].values.shape[1]
    few = len(experiment.readings.sensors) <= FEW_SENSORS and raw.camera is None
    if experiment.domain.dimension > 1 or not few or raw.n or experiment.design:
        return 0
    steps, apart = experiment.span / experiment.step, frames
    for panel in (each for each in experiment.panels if 2 * each.values.shape[1] > frames):
        power = _spectra(panel.values)
        floor = power[:, 3 * power.shape[1] // 4 :].mean(axis=1, keepdims=True) + 1e-300
        cycles = np.arange(1, power.shape[1] + 1) / panel.values.shape[1]
        for width in np.unique(np.geomspace(2, frames, 40).astype(int)):
            turn = np.minimum(width * cycles, 0.5)
            if ((power / floor - 1) * (turn / (1 - turn)) ** 8).mean(axis=1).max() > SPLINE_MISS:
                apart = min(apart, max(int(width / 1.3), 1))
                break
    # Bursts of readings with long waits between them must not make the pieces countless.
    return int(np.ceil(steps / max(apart, np.ceil(steps / (20 * frames))) - 1e-6))


def _spectra(series: Array) -> Array:
    """Of some of the series, by (series, frequency), up to a factor and without the mean."""
    steps, count = np.diff(series[:: 1 + len(series) // 256]), series.shape[1]
    steps -= steps.mean(axis=1, keepdims=True)
    power = np.square(np.abs(np.fft.rfft(steps * np.hanning(count - 1))))[:, 1:]
    return power / np.sin(np.pi * np.arange(1, power.shape[1] + 1) / count) ** 2
