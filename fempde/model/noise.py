"""The errors of one run's readings, apart from the effects that have coordinates of their own."""

from dataclasses import dataclass, field, replace

import numpy as np

from fempde.arrays import Array
from fempde.inputs.observations import Observations
from fempde.model.series import Panel


@dataclass(frozen=True, eq=False)
class Noise:
    """Reading = frame gain x model + sd x profile x e(t), where e has the correlation
    exp(-|dt|/correlation_time).

    Many sensors' own effects are part of the noise too: `sensor_scales` has the sd of each kind,
    in units of `sd`. So everything but `sd` is a shape, which `sd` only rescales.
    """

    sd: float
    correlation_time: float = 0.0
    profile: Array | None = None  # by reading, where the noise grows with the signal
    discounts: Array | None = None  # by reading: under 1 for a spike that is all but left out
    frame_gains: Array | None = None  # by time
    sensor_scales: dict[str, float] = field(default_factory=dict)
    components: dict[str, float] = field(default_factory=dict)  # a long record's further errors
    scored_sd: float = 0.0  # what `sd` was when those were learned

    def applied(self, readings: Observations) -> Observations:
        """The readings over their frames' gains, with their own sd for noise of sd one."""
        if self.profile is None and self.discounts is None and self.frame_gains is None:
            return readings
        values = readings.values
        sd = np.ones(len(values)) if readings.sd is None else readings.sd
        sd = sd if self.profile is None else sd * self.profile
        sd = sd if self.discounts is None else sd / self.discounts
        if self.frame_gains is not None:
            gains = self.frame_gains[readings.time_index]
            values, sd = values / gains, sd / gains
        return replace(readings, values=values, sd=sd)


def roughness(panels: list[Panel]) -> float:
    """A first guess of the sd, from differences between neighbouring readings."""
    parts = [
        (panel.scales * panel.weights[:, 2:] * np.diff(panel.values, 2))[
            np.broadcast_to(panel.weights[:, 2:] > 0, panel.values[:, 2:].shape)
        ]
        for panel in panels
    ]
    seconds = np.abs(np.concatenate(parts))
    spread = np.concatenate([panel.values.ravel() for panel in panels]).std()
    guess = np.median(seconds) / 0.6745 / np.sqrt(6) if len(seconds) > 10 else 0.1 * spread
    return float(max(guess, 1e-3 * spread))
