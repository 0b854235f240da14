"""Numbers that the readings place only loosely within their ranges.

Readings are nearly linear in the share of its range, Phi(x), and not in its coordinate x. In that
share its posterior is a normal law cut off at the range's ends, and the other unknowns follow it
along a nearly straight valley. Two slides take a normal y there. Between them the coordinate v is
the share, but for soft walls at the ends, so a `Shear` can move it without leaving the range.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from fempde.arrays import Array
from fempde.bayes.numbers import FARTHEST
from fempde.bayes.transport import Slide

X = np.linspace(-FARTHEST, FARTHEST, 3001)
TAIL = 1e-7  # of the law, past which the first slide only shifts
WALL = 0.25  # its width, in sd


@dataclass(frozen=True)
class Share:
    """Phi of one coordinate, shifted and scaled to stand in for it in a linearised model."""

    index: int
    centre: float  # where the two agree
    tangent: float  # where their slopes agree, which is where the Jacobian was taken

    def __call__(self, x: Array) -> Array:
        rise = np.sqrt(2 * np.pi) * (ndtr(x) - ndtr(self.centre))
        return self.centre + rise * np.exp(self.tangent**2 / 2)


@dataclass(frozen=True, eq=False)
class Confined:
    """`mean` and `sd` are the linearised posterior's, under a standard normal prior.

    The coordinates that follow move by `valley` for a unit change of the share.
    """

    share: Share
    mean: float
    sd: float
    valley: Array

    def to_walls(self, bow: Array) -> Slide:
        """From y to v. The followers gain `bow` times the square of the share's change."""
        below = np.cumsum(self._weights) - self._weights / 2
        kept = (below > TAIL) & (below < 1 - TAIL)
        y, w = self.mean + self.sd * ndtri(below[kept]), self.share(X[kept])
        step = self._v[kept] - y
        return self._slide(y, [step, step, (w - self.share.centre) ** 2], [self.valley, bow])

    def from_walls(self) -> Slide:
        """From v to x."""
        return self._slide(self._v, [X - self._v, self.share(X) - self._v], [self.valley])

    def _slide(self, knots: Array, amounts: list[Array], directions: list[Array]) -> Slide:
        return Slide(self.share.index, knots, np.array(amounts), np.array(directions))

    @cached_property
    def _weights(self) -> Array:
        """Of X: the linearised likelihood in the share, times the prior."""
        w, variance = self.share(X), min(self.sd**2, 1)
        logs = (w**2 - (w - self.mean) ** 2 / variance - X**2) / 2
        weights = np.exp(logs - logs.max())
        return weights / weights.sum()

    @cached_property
    def _v(self) -> Array:
        w = self.share(X)
        width = WALL * np.sqrt(self._weights @ (w - self._weights @ w) ** 2)
        low, high = (np.log(-np.expm1(-np.ptp(w) * ndtr(side * X) / width)) for side in (1, -1))
        v = w + width * (low - high)
        return v + 1e-9 * X  # far from the mode, rounding must not make two knots equal
