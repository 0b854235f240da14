"""Links from an unconstrained F to the absorption f."""

from dataclasses import dataclass

import numpy as np

from fempde.arrays import Array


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


type Link = Softplus | Linear
