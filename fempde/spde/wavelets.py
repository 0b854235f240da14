"""A Gaussian prior on functions of one variable, in periodised Daubechies wavelets."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fempde.arrays import Array
from fempde.errors import InputError
from fempde.spde.checks import require_count, require_positive

COARSEST = 8  # scaling functions
KNOTS = 1024  # the functions are linear between so many knots
MOST_LEVELS = 4
TREND_TERMS = 4


@dataclass(frozen=True, eq=False)
class WaveletPrior:
    """f = Sum a_j e_j on `bounds` and zero outside, with wavelets e_j and independent a_j.

    Args:
        bounds: the range of u.
        smoothness: level j has the sd amplitude * 2^(-j (smoothness + 1/2)).
        levels: level j = 1, ..., `levels` adds 8 * 2^(j-1) wavelets of 12 taps.
        amplitude: the sd of the eight scaling functions.
        trend: if not zero, the sd of four more terms, the orthonormal polynomials up to a cubic.
    """

    bounds: tuple[float, float] = (-2.0, 2.0)
    smoothness: float = 4.0
    levels: int = 2
    amplitude: float = 1.0
    trend: float = 0.0

    def __post_init__(self) -> None:
        require_positive(
            smoothness=self.smoothness, amplitude=self.amplitude, trend=self.trend or None
        )
        require_count(0, MOST_LEVELS, levels=self.levels)
        if np.shape(self.bounds) != (2,) or not -np.inf < self.bounds[0] < self.bounds[1] < np.inf:
            raise InputError(f"bounds must be finite and go from low to high, not {self.bounds!r}.")

    @cached_property
    def sd(self) -> Array:
        level = np.ceil(
            np.log2(np.maximum(np.arange(1, COARSEST * 2**self.levels + 1) / COARSEST, 1))
        )
        wavelets = self.amplitude * 2 ** (-level * (self.smoothness + 0.5))
        return np.r_[wavelets, [self.trend] * (TREND_TERMS if self.trend else 0)]

    @cached_property
    def knots(self) -> Array:
        return np.linspace(*self.bounds, KNOTS + 1)

    @cached_property
    def table(self) -> Array:
        """e_j at the knots, by (knot, j): the inverse transform of each unit coefficient."""
        import pywt

        cuts = COARSEST * 2 ** np.arange(int(np.log2(KNOTS // COARSEST)))
        units = np.vsplit(np.eye(KNOTS, COARSEST * 2**self.levels), cuts)
        values = pywt.waverec(units, "db6", mode="periodization", axis=0)
        wavelets = np.vstack([values, values[:1]]) / np.sqrt(self.knots[1] - self.knots[0])
        polynomials = np.polynomial.legendre.legvander(
            np.linspace(-1, 1, KNOTS + 1), TREND_TERMS - 1
        )
        polynomials *= np.sqrt((2 * np.arange(TREND_TERMS) + 1) / np.ptp(self.bounds))
        return np.hstack([wavelets, polynomials]) if self.trend else wavelets

    def basis(self, u: Array) -> Array:
        """e_j(u), with j along the last axis."""
        return np.stack([np.interp(u, self.knots, e, left=0, right=0) for e in self.table.T], -1)

    def function(self, coefficients: Array) -> Tabulated:
        """The f that has these `coefficients`."""
        return Tabulated(self.knots, self.table @ coefficients)

    def draw(self, generator: np.random.Generator) -> Array:
        """Coefficients from the prior, drawn by `generator`."""
        return self.sd * generator.standard_normal(len(self.sd))


@dataclass(frozen=True, eq=False)
class Tabulated:
    """A function that is linear between knots, and zero beyond them."""

    knots: Array
    values: Array

    def __call__(self, u: Array) -> Array:
        return np.interp(u, self.knots, self.values, left=0, right=0)
