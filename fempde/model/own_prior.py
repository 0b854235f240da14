"""A user's own link, spectrum or covariance: each a function of one variable."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import j0

from fempde.arrays import Array
from fempde.bayes.links import Tabulated
from fempde.errors import InputError
from fempde.inputs.formula import Formula

VARIABLES = {"link": "F", "spectrum": "lam", "covariance": "r"}
PROBES = np.geomspace(1e-12, 1e12, 97)  # at which a function is known by its values
KNOTS = np.sinh(np.linspace(-10, 10, 4001))  # of a link. They keep a smooth one to about 1e-7
LARGEST = 1e30  # of a link, beyond which its table ends
FARTHEST = 30  # diameters, within which a covariance must have died away
TAIL = 1e-9  # the share of its variance at which it has
NEGATIVE = 1e-5  # the share of the greatest variance of a mode that the quadrature may be out by
LEAST_VARIANCE = 1e-30  # as a share of the greatest. A mode with none is as good as held at zero
MOST_PANELS = 20_000

type FunctionLike = str | Formula | Callable[[Array], Any]


@dataclass(frozen=True)
class Function:
    """A checkpoint knows it by its text, or by some of its values."""

    key: str
    text: str
    samples: tuple[str, ...]
    rule: Callable[[Array], Any] = field(compare=False, repr=False)

    @staticmethod
    def of(key: str, given: Any) -> Function:
        variable = VARIABLES[key]
        if isinstance(given, Function):
            return given
        if isinstance(given, str | Formula):
            formula = Formula(
                given if isinstance(given, str) else given.text, (variable,), f"the prior's {key}"
            )
            return Function(key, formula.text, (), lambda x: formula(**{variable: x}))
        if not callable(given):
            raise InputError(
                f"the prior's {key} must be a formula in {variable} or a function, not {given!r}"
            )
        text = f"a function of {variable}"
        values = Function(key, text, (), given).at(KNOTS[::40] if key == "link" else PROBES)
        return Function(key, text, tuple(f"{value:.6g}" for value in values), given)

    def at(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            values = np.asarray(self.rule(x.copy()), dtype=float)
        if values.shape not in ((), x.shape):
            raise InputError(f"the prior's {self.key} must give one value for each that it gets")
        return values + np.zeros(x.shape)


def tabulated(link: Function, f_min: float) -> Tabulated:
    """As far to either side of F = 0 as the link can be computed."""
    values, middle = link.at(KNOTS), len(KNOTS) // 2
    wild = np.flatnonzero(~(np.abs(values) < LARGEST))
    if len(wild) and np.abs(KNOTS[wild]).min() < 1:
        nearest = KNOTS[wild[np.abs(KNOTS[wild]).argmin()]]
        raise InputError(f"the prior's link must be finite, but is not at F = {nearest:.3g}")
    kept = slice(
        wild[wild < middle].max(initial=-1) + 1, wild[wild > middle].min(initial=len(KNOTS))
    )
    knots, values = KNOTS[kept], values[kept]
    rising = np.maximum.accumulate(values)
    rounding = 1e-9 * (np.abs(rising) + abs(values[middle - kept.start]))
    if (falls := rising - values > rounding).any() or rising[-1] == rising[0]:
        raise InputError(
            f"the prior's link must increase, but does not at F = {knots[falls.argmax()]:.3g}"
        )
    if values[0] < f_min - rounding[0]:
        raise InputError(
            f"the prior's link must stay above f_min = {f_min:g}, but is {values[0]:.3g} at "
            f"F = {knots[0]:.3g}. Bound it below, and give that bound as f_min"
        )
    return Tabulated(tuple(knots.tolist()), tuple(rising.tolist()))


def variances(
    stated: Function, eigenvalues: Array, dimension: int, measure: float, diameter: float
) -> Array:
    """Of the coefficients of modes that have a mean square of one. The first is the constant."""
    if stated.key == "spectrum":
        found, slack = stated.at(eigenvalues) / measure, 0.0
    else:
        level = float(stated.at(np.array([1e9 * diameter]))[0])
        found = _transform(stated, level, np.sqrt(eigenvalues), dimension, diameter) / measure
        found[0] += level
        slack = NEGATIVE * abs(found[0])
    if len(bad := np.flatnonzero(~(np.isfinite(found) & (found >= -slack)))) or not found.any():
        k = bad[0] if len(bad) else 0
        raise InputError(
            f"the prior's {stated.key} must give each mode a finite, positive variance, but gives "
            f"{found[k] * measure:.3g} to the one with lam = {eigenvalues[k]:.3g}"
        )
    return np.maximum(found, LEAST_VARIANCE * found.max())


def _transform(
    covariance: Function, level: float, wavenumbers: Array, dimension: int, diameter: float
) -> Array:
    """The Fourier transform of a function of distance, less its `level` far away."""
    r = FARTHEST * diameter * np.geomspace(1e-9, 1, 400)
    sizes = np.abs(covariance.at(r) - level)
    if not (np.isfinite(sizes).all() and sizes[-1] <= 1e3 * TAIL * sizes[0]):
        raise InputError(
            f"the prior's covariance must be finite, and level off within {FARTHEST} diameters of "
            "the domain. For a longer reach, give its `spectrum`"
        )
    reach = r[np.flatnonzero(sizes >= TAIL * sizes[0])[-1]]
    panels = int(np.clip(reach * wavenumbers.max() / 3, 200, MOST_PANELS))
    nodes, weights = np.polynomial.legendre.leggauss(8)
    r = ((np.arange(panels)[:, None] + (nodes + 1) / 2) * reach / panels).ravel()
    shells = (2, 2 * np.pi * r, 4 * np.pi * r**2)[dimension - 1]
    loads = (covariance.at(r) - level) * shells * np.tile(weights, panels) * reach / panels / 2
    wave: Any = (np.cos, j0, lambda x: np.sinc(x / np.pi))[dimension - 1]
    distinct, which = np.unique(wavenumbers, return_inverse=True)
    return np.array([wave(k * r) @ loads for k in distinct])[which]
