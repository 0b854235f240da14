"""Checks of the numbers that callers pass in, and the levels at which a model is doubted."""

from numbers import Integral, Real

import numpy as np

from fempde.errors import InputError

ALARM = 1e-4  # the p-value under which a check of the model fails
CONTRADICTION = 4.0  # standard errors between a stated value and the fitted one, which is as rare


def require_positive(**values: object) -> None:
    """Each value that is not None must be a finite number above zero."""
    for name, value in values.items():
        if value is not None and not (isinstance(value, Real) and 0 < float(value) < np.inf):
            raise InputError(f"{name} must be a positive number, not {value!r}.")


def require_count(least: int, most: int, **values: object) -> None:
    for name, value in values.items():
        if not (isinstance(value, Integral) and least <= int(value) <= most):
            raise InputError(
                f"{name} must be a whole number from {least} to {most:,}, not {value!r}."
            )


def require_implicitness(implicitness: float | None) -> None:
    if implicitness is not None and not 0 <= implicitness <= 1:
        raise InputError(f"implicitness must lie between 0 and 1, not {implicitness!r}.")
