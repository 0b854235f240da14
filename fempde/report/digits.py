"""Numbers as people read them."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np


def shown(value: Any, digits: int = 3) -> str:
    """Any value as the text of a table's cell."""
    if value is None or (isinstance(value, Real) and math.isnan(value)):
        return "n/a"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{int(value):,}"
    if isinstance(value, Real):
        number = float(value)
        return f"{number:,.0f}" if 100 <= abs(number) < 1e5 else _short(f"{number:.{digits}g}")
    return str(value)


def to_precision(value: float, sd: float, like: float | None = None) -> str:
    """`value` down to the second digit of its `sd`, with an exponent if `like` would have one."""
    if not (0 < sd < math.inf and math.isfinite(value)):
        return shown(value, 6)
    last = math.floor(math.log10(sd)) - 1
    first = math.floor(math.log10(max(abs(value), sd)))
    if 1e-3 <= max(abs(value if like is None else like), sd) < 1e6:
        return f"{value:.{min(max(-last, 0), 15)}f}"
    return _short(f"{value:.{min(first - last, 15)}e}")


def plus_minus(value: float, sd: float) -> str:
    """Such as "0.10033 ± 0.00028"."""
    return f"{to_precision(value, sd)} ± {to_precision(sd, sd, value)}"


def _short(number: str) -> str:
    mantissa, _, exponent = number.partition("e")
    return f"{mantissa}e{int(exponent)}" if exponent else mantissa
