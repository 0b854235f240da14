"""The size of a model: its mesh, its accuracy in time, and how many modes each field has."""

from dataclasses import dataclass, replace

import numpy as np

from fempde.model.experiment import Experiment
from fempde.pde.resolution import Level

FIRST_MODES = {1: 17, 2: 64, 3: 100}
MOST_MODES = {1: 280, 2: 1100, 3: 900}
FIRST_SHAPES = {1: 2, 2: 8, 3: 14}
MOST_BOUNDARY_COEFFICIENTS = 2400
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
    return float(np.clip(np.ceil(4 * np.log10(signal / 3)) / 4, 2.5, 10))


def first_waves(experiment: Experiment) -> int:
    """Enough for every frequency at which the readings stand well above their noise."""
    panel = experiment.panels[-1]  # the longest series
    series = panel.values[:: 1 + len(panel.values) // 256]
    count = series.shape[1]
    if count < 16:  # no spectrum to go by, and more waves would not show that they are needed
        return min(max(4, len(experiment.times)), 64)
    steps = np.diff(series) - np.diff(series).mean(axis=1, keepdims=True)
    power = np.square(np.abs(np.fft.rfft(steps * np.hanning(count - 1)))).mean(axis=0)[1:]
    power /= np.sin(np.pi * np.arange(1, len(power) + 1) / count) ** 2
    loud = np.flatnonzero(power > 100 * np.median(power[len(power) // 2 :]))
    return min(max(12, 4 * (int(loud.max(initial=0)) + 1)), most_waves(experiment))


def most_waves(experiment: Experiment) -> int:
    frames = (
        experiment.panels[-1].values.shape[1] if experiment.has_series else len(experiment.times)
    )
    return round(2.4 * frames)
