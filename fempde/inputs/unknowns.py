"""Named unknowns: the names that they may have, and their priors."""

import keyword
import math
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from fempde.errors import InputError
from fempde.inputs import fields
from fempde.inputs.algebra import require_no_jump_in
from fempde.inputs.formula import Formula
from fempde.inputs.functions import CONSTANTS, FUNCTIONS
from fempde.inputs.messages import listed, shown, suggestion

MOST_UNKNOWNS = 100
_TAKEN = {
    **dict.fromkeys(("x", "y", "z", "t"), "a coordinate"),
    **dict.fromkeys(CONSTANTS, "a constant"),
    **dict.fromkeys(FUNCTIONS, "a function"),
    **dict.fromkeys(keyword.kwlist, "a reserved word"),
    **dict.fromkeys(("absorption", "initial", "boundary", "data", "unknowns"), "a reserved word"),
    "theta": "2 D",
}


class Law(Protocol):
    """What is used of a frozen SciPy distribution. Those below cost far less to call."""

    def ppf(self, q: Any) -> Any: ...
    def cdf(self, x: Any) -> Any: ...
    def pdf(self, x: Any) -> Any: ...


@dataclass(frozen=True)
class LogUniform:
    low: float
    high: float

    def ppf(self, q: Any) -> Any:
        return self.low * (self.high / self.low) ** q

    def cdf(self, x: Any) -> Any:
        return np.log(np.clip(x, self.low, self.high) / self.low) / math.log(self.high / self.low)

    def pdf(self, x: Any) -> Any:
        """For x in the range."""
        return 1 / (x * math.log(self.high / self.low))


@dataclass(frozen=True)
class Uniform:
    low: float
    high: float

    def ppf(self, q: Any) -> Any:
        return self.low + (self.high - self.low) * q

    def cdf(self, x: Any) -> Any:
        return np.clip((x - self.low) / (self.high - self.low), 0, 1)

    def pdf(self, x: Any) -> Any:
        """For x in the range."""
        return 0 * x + 1 / (self.high - self.low)


@dataclass(frozen=True)
class Normal:
    mean: float
    sd: float

    def ppf(self, q: Any) -> Any:
        from scipy.special import ndtri

        return self.mean + self.sd * ndtri(q)

    def cdf(self, x: Any) -> Any:
        from scipy.special import ndtr

        return ndtr((x - self.mean) / self.sd)

    def pdf(self, x: Any) -> Any:
        return np.exp(-(((x - self.mean) / self.sd) ** 2) / 2) / (self.sd * math.sqrt(2 * math.pi))


def law_of(given: Any) -> Law:
    """The prior that a range, a mean and an sd, or a distribution states. Raises ValueError."""
    if all(hasattr(given, method) for method in ("ppf", "cdf", "pdf")):
        return given
    if isinstance(given, Mapping) and set(given) == {"mean", "sd"}:
        mean, sd = (fields.number(np.asarray(given[key]).tolist()) for key in ("mean", "sd"))
        if sd <= 0:
            raise ValueError(f"sd must be positive, not {sd:g}.")
        return Normal(mean, sd)
    if isinstance(given, list | tuple | np.ndarray):
        low, high = fields.interval([np.asarray(end).tolist() for end in given])
        return LogUniform(low, high) if low > 0 else Uniform(low, high)
    raise ValueError(
        f"must be a range [low, high], or {{ mean = ..., sd = ... }}, not {shown(given)}. "
        "Write a known number into the formulas themselves."
    )


def require_free_names(unknowns: Collection[Any], series: Collection[Any]) -> None:
    """Refuses names that a formula could not tell from something else."""
    if len(unknowns) > MOST_UNKNOWNS:
        raise InputError(f"[unknowns]: there may be at most {MOST_UNKNOWNS}.")
    taken = _TAKEN | dict.fromkeys([*unknowns, "D"], "an unknown")
    for section, names, meanings in (("unknowns", unknowns, _TAKEN), ("series", series, taken)):
        for name in names:
            if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                raise InputError(
                    f"[{section}] {shown(name)}: a name has only the letters a to z, digits "
                    "and _, and no digit first."
                )
            if name in meanings:
                raise InputError(f"[{section}] {name}: that is {meanings[name]}. Rename it.")


def open_names(
    formulas: Iterable[Formula], unknowns: Collection[str], series: Collection[str], *, D: bool
) -> tuple[str, ...]:
    """The numbers that these formulas leave open, D first. `D` is whether it is used anyway."""
    used = {"D"} if D else set()
    for formula in formulas:
        require_no_jump_in(formula, {"D", *unknowns})
        used |= formula.names
    for section, names in (("unknowns", unknowns), ("series", series)):
        if unused := [name for name in names if name not in used]:
            raise InputError(
                f"[{section}] {unused[0]}: it is never used. Put it in a formula of [equation], "
                "or remove it."
            )
    return tuple(dict.fromkeys(name for name in ("D", *unknowns) if name in used))


def require_each_value(names: Collection[str], given: Collection[str]) -> None:
    """Refuses true values that are not those of the open numbers."""
    for name in given:
        if name == "D" and name not in names:
            raise InputError("the equation has no unknown called D, so leave theta and D out.")
        if name not in names:
            raise InputError(f"no unknown is called {shown(name)}. {suggestion(name, names)}")
    if "D" in names and "D" not in given:
        raise InputError("give one of theta and D, which is theta/2.")
    if missing := [name for name in names if name not in given]:
        raise InputError(f"give a value for each unknown. There is none for {listed(missing)}.")
