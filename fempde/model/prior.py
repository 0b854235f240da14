"""The prior as users state it."""

from dataclasses import dataclass, fields
from functools import cached_property
from numbers import Real
from typing import Any, Literal

import numpy as np

from fempde.bayes.links import Tabulated
from fempde.bayes.numbers import Number
from fempde.errors import InputError
from fempde.inputs.unknowns import Law, LogUniform
from fempde.model.own_prior import VARIABLES, Function, FunctionLike, tabulated
from fempde.pde.fields import Field, FieldLike, as_field

MOST_STATED_MODES = 4000


@dataclass(frozen=True, eq=False)
class Prior:
    """What is known before the readings. Left empty, every scale is learned from them.

    theta: a range (uniform in log theta), a frozen SciPy distribution, or a number that fixes it.
    D: the same for theta/2, in its place.
    f_min: the lower bound of f. A negative one allows growth.
    absorption: "field", "constant", or f itself when it is known.
    kind: "learned" is a Matern prior whose `amplitude` (the root mean square of f about its mean)
        and `length` are learned unless given, as is the `typical` size of f - f_min.
        "rescaled" is the theorem's, for a precision `n`.
    modes: how many Laplace eigenfunctions make up F. By default as many as matter.
    link: f as an increasing function of F that stays above f_min: a formula in F, or a callable.
    spectrum: the variance of F's coefficient on each orthonormal eigenfunction of -Lap, as a
        formula in the eigenvalue lam, or a callable. Its kind is "own", and nothing is learned.
    covariance: in its place, that of F between two points, as a formula in their distance r, or
        a callable. A boundary reflects it.
    """

    theta: float | tuple[float, float] | Law | None = None
    absorption: FieldLike = "field"
    f_min: float = 0.0
    kind: Literal["learned", "rescaled", "own"] = "learned"
    alpha: float | None = None
    amplitude: float | None = None
    length: float | None = None
    typical: float | None = None
    n: float | None = None
    modes: int | None = None
    D: float | tuple[float, float] | Law | None = None
    link: FunctionLike | Function | None = None
    spectrum: FunctionLike | Function | None = None
    covariance: FunctionLike | Function | None = None

    def __post_init__(self) -> None:
        for key in VARIABLES:
            if (given := getattr(self, key)) is not None:
                object.__setattr__(self, key, Function.of(key, given))
        if own := self.own_law:
            rivals = ("alpha", "amplitude", "length", "typical", "n", "spectrum", "covariance")
            named = [key for key in rivals if key != own.key and getattr(self, key) is not None]
            if named := named + ['kind = "rescaled"'] * (self.kind == "rescaled"):
                raise InputError(f"a {own.key} is the whole prior on F, so leave out {named[0]}")
            object.__setattr__(self, "kind", "own")
        elif self.kind not in ("learned", "rescaled"):
            raise InputError(f'the prior\'s kind is "learned" or "rescaled", not {self.kind!r}')
        if not np.isfinite(self.f_min):
            raise InputError(f"f_min must be a finite number, not {self.f_min}")
        if self.theta is not None and self.D is not None:
            raise InputError("give one of theta and D, which is theta/2")
        for name in ("alpha", "amplitude", "length", "typical", "n", "modes"):
            if (value := getattr(self, name)) is not None and not 0 < value < np.inf:
                raise InputError(f"the prior's {name} must be a positive number, not {value}")
        if self.modes is not None and self.modes > MOST_STATED_MODES:
            raise InputError(
                f"the prior can have at most {MOST_STATED_MODES:,} modes, not {self.modes}"
            )
        if self.n is not None and self.kind != "rescaled":
            raise InputError('the prior\'s n belongs to kind = "rescaled"')
        _ = self.diffusivity, self.own_link

    @cached_property
    def own_link(self) -> Tabulated | None:
        return tabulated(self.link, self.f_min) if isinstance(self.link, Function) else None

    @property
    def own_law(self) -> Function | None:
        """The spectrum or the covariance."""
        given = self.spectrum or self.covariance
        return given if isinstance(given, Function) else None

    @property
    def form(self) -> Literal["field", "constant", "known"]:
        word = self.absorption if isinstance(self.absorption, str) else ""
        return "field" if word == "field" else "constant" if word == "constant" else "known"

    @property
    def known_absorption(self) -> Field:
        return as_field(self.absorption, "prior.absorption")

    @property
    def is_stated(self) -> bool:
        """Whether the user has shaped the prior of the field f, which is then used as it stands."""
        shaped = any((self.alpha, self.amplitude, self.length, self.modes, self.link))
        return self.form == "field" and (shaped or self.kind != "learned")

    @property
    def diffusivity(self) -> Number | float | None:
        """The stated law of D, or its fixed value."""
        name, unit = ("theta", 0.5) if self.D is None else ("D", 1.0)
        given: Any = getattr(self, name)
        if given is None:
            return None
        if isinstance(given, Real):
            if not 0 < float(given) < np.inf:
                raise InputError(f"{name} must be a positive number, not {given!r}")
            return unit * float(given)
        if hasattr(given, "ppf"):
            if not given.ppf(0) >= 0:
                raise InputError(f"the prior on {name} must give no weight to negative values")
            return Number(given, unit)
        if np.shape(given) != (2,) or not 0 < given[0] < given[1] < np.inf:
            raise InputError(f"a range for {name} needs 0 < low < high, not {given!r}")
        return Number(LogUniform(float(given[0]), float(given[1])), unit)

    @staticmethod
    def default_diffusivity(least: float, most: float, quickest: float) -> Number:
        """For runs whose diameter^2/duration is from `least` to `most`. It reaches well past
        `quickest`, which is diameter^2 over the time of the early readings.
        """
        return Number(LogUniform(1e-7 * least, max(1e4 * most, 1e2 * quickest)), 0.5)

    def smoothness(self, dimension: int) -> float:
        """alpha."""
        if self.alpha is None:
            return (
                _theorems_bound(dimension) + 0.5 if self.kind == "rescaled" else dimension / 2 + 1
            )
        if self.alpha <= dimension / 2:
            need = f"alpha > {dimension / 2:g} in {dimension}D"
            raise InputError(f"a continuous f needs {need}, not {self.alpha:g}")
        return self.alpha

    def notes(self, dimension: int) -> tuple[str, ...]:
        bound = _theorems_bound(dimension)
        if self.kind != "rescaled" or self.smoothness(dimension) > bound:
            return ()
        return (
            f"The prior's alpha = {self.alpha:g} is outside the theorem, which needs "
            f"alpha > {bound:g} in {dimension}D.",
        )

    def settings(self) -> dict[str, Any]:
        """As JSON values."""
        given = {each.name: getattr(self, each.name) for each in fields(self)}
        plain = {name: value for name, value in given.items() if value is not None}
        plain |= {key: plain[key].text for key in plain.keys() & VARIABLES}
        if self.form == "known":
            plain["absorption"] = self.known_absorption.name
        for name in plain.keys() & {"theta", "D"}:
            if hasattr(law := plain[name], "ppf"):
                plain[name] = {"quartiles": np.asarray(law.ppf([0.25, 0.5, 0.75])).tolist()}
            else:
                plain[name] = np.asarray(law, dtype=float).tolist()
        return plain


def _theorems_bound(dimension: int) -> float:
    """It needs alpha > beta + d/2 for an integer beta > 2 + d."""
    return 3 + 1.5 * dimension
