"""Links from an unconstrained F to the absorption f."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fempde.arrays import Array

BEND = 3.0  # the F that stands for an f which a link does not reach


@dataclass(frozen=True)
class Softplus:
    """f = floor + scale log(1 + exp F): increasing onto (floor, inf), with bounded derivatives.

    For reporting, values under `least` may be raised to it.
    """

    floor: float
    scale: float
    least: float | None = None

    def __call__(self, F: Array) -> Array:
        f = self.floor + self.scale * (np.maximum(F, 0) + np.log1p(np.exp(-np.abs(F))))
        return f if self.least is None else np.maximum(f, self.least)

    def derivative(self, F: Array) -> Array:
        return self.scale * (1 + np.tanh(F / 2)) / 2

    def inverse(self, f: Array) -> Array:
        excess = np.maximum((f - self.floor) / self.scale, 1e-12)
        return excess + np.log(-np.expm1(-excess))


@dataclass(frozen=True)
class Linear:
    """f = floor + scale F, which lets the data ask for an f below the floor."""

    floor: float
    scale: float

    def __call__(self, F: Array) -> Array:
        return self.floor + self.scale * F

    def derivative(self, F: Array) -> Array:
        return np.full_like(F, self.scale)

    def inverse(self, f: Array) -> Array:
        return (f - self.floor) / self.scale


@dataclass(frozen=True)
class Tabulated:
    """Any increasing link, as the monotone cubic through its values. Beyond them it is level."""

    knots: tuple[float, ...]
    values: tuple[float, ...]
    scale: float = 1.0  # a typical derivative

    def __call__(self, F: Array) -> Array:
        return self._cubic(np.clip(F, self.knots[0], self.knots[-1]))

    def derivative(self, F: Array) -> Array:
        return np.nan_to_num(self._cubic(F, 1))

    def inverse(self, f: Array) -> Array:
        F = np.where(f <= self.values[0], -BEND, np.interp(f, self.values, self.knots))
        return np.where(f >= self.values[-1], BEND, F)

    def centred(self, f: float, rate: float, at: float) -> Tabulated:
        """The same curve, with F shifted and stretched so that it has about this f at `at`, and
        the derivative rate/at there.
        """
        centre = float(self.inverse(np.array(f)))
        slope = float(self.derivative(np.array(centre)))
        width = rate / max(slope, rate / (BEND + abs(centre)))  # where it levels off, go no further
        knots = at * (1 + (np.array(self.knots) - centre) / width)
        return Tabulated(tuple(knots.tolist()), self.values, rate / at)

    @cached_property
    def _cubic(self) -> Any:
        from scipy.interpolate import PchipInterpolator

        with np.errstate(over="ignore"):  # its harmonic mean of slopes that have underflowed
            return PchipInterpolator(self.knots, self.values, extrapolate=False)


type Link = Softplus | Linear | Tabulated


def stored_link(fields: dict[str, Any]) -> Link:
    """From the `asdict` of a fit's link."""
    return Tabulated(**fields) if "knots" in fields else Softplus(**fields)
