"""The prior as users state it."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np

from fempde.bayes.diffusivity import Diffusivity, Law, LogUniform
from fempde.errors import InputError
from fempde.model.problem import positive_theta
from fempde.pde.fields import Field, FieldLike, as_field

MOST_STATED_MODES = 4000


@dataclass(frozen=True, eq=False)
class Prior:
    """What is known before the readings. Left empty, every scale is learned from them.

    theta: a range (uniform in log theta), a frozen SciPy distribution, or a number that fixes it.
    absorption: "field", "constant", or f itself when it is known.
    kind: "learned" is a Matern prior whose `amplitude` (the root mean square of f about its mean)
        and `length` are learned unless given, as is the `typical` size of f - f_min.
        "rescaled" is the theorem's, for a precision `n`.
    modes: how many Laplace eigenfunctions make up F. By default as many as matter.
    """

    theta: float | tuple[float, float] | Law | None = None
    absorption: FieldLike = "field"
    f_min: float = 0.0
    kind: Literal["learned", "rescaled"] = "learned"
    alpha: float | None = None
    amplitude: float | None = None
    length: float | None = None
    typical: float | None = None
    n: float | None = None
    modes: int | None = None

    def __post_init__(self) -> None:
        if self.kind not in ("learned", "rescaled"):
            raise InputError(f'the prior\'s kind is "learned" or "rescaled", not {self.kind!r}')
        if not 0 <= self.f_min < np.inf:
            raise InputError(f"f_min must be 0 or positive, not {self.f_min}")
        for name in ("alpha", "amplitude", "length", "typical", "n", "modes"):
            if (value := getattr(self, name)) is not None and not 0 < value < np.inf:
                raise InputError(f"the prior's {name} must be a positive number, not {value}")
        if self.modes is not None and self.modes > MOST_STATED_MODES:
            raise InputError(
                f"the prior can have at most {MOST_STATED_MODES:,} modes, not {self.modes}"
            )
        if self.n is not None and self.kind != "rescaled":
            raise InputError('the prior\'s n belongs to kind = "rescaled"')
        self.diffusivity()

    @property
    def form(self) -> Literal["field", "constant", "known"]:
        word = self.absorption if isinstance(self.absorption, str) else ""
        return "field" if word == "field" else "constant" if word == "constant" else "known"

    @property
    def known_absorption(self) -> Field:
        return as_field(self.absorption, "prior.absorption")

    def diffusivity(self, unit: float = 1.0, quickest: float = 1.0) -> Diffusivity | float:
        """The law of theta, or its fixed value.

        The default range is scaled by `unit`, which is diameter^2/duration, and reaches well past
        `quickest`, which is diameter^2 over the time of the early readings.
        """
        given: Any = self.theta
        if given is None:
            return Diffusivity(LogUniform(1e-7 * unit, max(1e4 * unit, 1e2 * quickest)))
        if isinstance(given, Real):
            return positive_theta(float(given))
        if hasattr(given, "ppf"):
            if not given.ppf(0) >= 0:
                raise InputError("the prior on theta must give no weight to negative values")
            return Diffusivity(given)
        if np.shape(given) != (2,) or not 0 < given[0] < given[1] < np.inf:
            raise InputError(f"a range for theta needs 0 < low < high, not {given!r}")
        return Diffusivity(LogUniform(float(given[0]), float(given[1])))

    def smoothness(self, dimension: int) -> float:
        """alpha. The theorem needs alpha > beta + d/2 for an integer beta > 2 + d."""
        least = dimension / 2 + (3 + dimension if self.kind == "rescaled" else 0)
        if self.alpha is None:
            return least + (0.5 if self.kind == "rescaled" else 1)
        if self.alpha <= least:
            need = "the theorem's prior" if self.kind == "rescaled" else "a continuous f"
            raise InputError(f"{need} needs alpha > {least:g} in {dimension}D, not {self.alpha:g}")
        return self.alpha

    def settings(self) -> dict[str, Any]:
        """As JSON values."""
        plain = {name: value for name, value in vars(self).items() if value is not None}
        if self.form == "known":
            plain["absorption"] = self.known_absorption.name
        theta: Any = self.theta
        if hasattr(theta, "ppf"):
            plain["theta"] = {"quartiles": np.asarray(theta.ppf([0.25, 0.5, 0.75])).tolist()}
        elif theta is not None:
            plain["theta"] = np.asarray(theta, dtype=float).tolist()
        return plain
