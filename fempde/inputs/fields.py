"""Types for the keys of a `Section`: numbers, formulas and paths."""

import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field, PlainValidator, ValidationInfo

from fempde.errors import InputError
from fempde.inputs.files import require_file
from fempde.inputs.formula import Formula
from fempde.inputs.messages import shown, suggestion

# Far beyond any quantity in any unit, while products of four such numbers stay finite.
LARGEST = 1e60


def number(value: Any) -> float:
    """A finite number, which may be written as a formula without variables: "2*pi"."""
    result = (
        value.item() if isinstance(value, np.ndarray | np.generic) and not value.ndim else value
    )
    if isinstance(value, str):
        try:
            result = float(Formula(value, ())())
        except InputError:
            raise ValueError(f"must be a number, not {shown(value)}.") from None
    if isinstance(result, bool) or not isinstance(result, int | float):
        raise ValueError(f"must be a number, not {shown(value)}.")
    if abs(result) > sys.float_info.max or math.isnan(result):
        raise ValueError(f"must be a finite number, not {shown(value)}.")
    return float(result)


def positive(value: Any) -> float:
    if (result := number(value)) <= 0:
        raise ValueError(f"must be positive, not {shown(value)}.")
    return result


def size(value: Any) -> float:
    """A positive number whose square, and the square of whose inverse, can be computed with."""
    if not 1 / LARGEST <= (result := positive(value)) <= LARGEST:
        raise ValueError(f"must be between {1 / LARGEST:g} and {LARGEST:g}, not {shown(value)}.")
    return result


def _size_or_zero(value: Any) -> float:
    return size(value) if not_negative(number(value)) else 0.0


def not_negative[Value](value: Value) -> Value:
    if isinstance(value, float) and value < 0:
        raise ValueError(f"must not be negative, but is {shown(value)}.")
    return value


def count(value: Any) -> int:
    if not (result := positive(value)).is_integer():
        raise ValueError(f"must be a whole number, not {shown(value)}.")
    return int(result)


def interval(value: Any, end: Callable[[Any], float] = number) -> tuple[float, float]:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError(f"a range is written [low, high], not {shown(value)}.")
    low, high = end(value[0]), end(value[1])
    if low >= high:
        raise ValueError(f"a range goes from low to high, unlike {shown(value)}.")
    return low, high


def position(value: Any) -> tuple[float, ...]:
    value = value.tolist() if isinstance(value, np.ndarray) else value
    coordinates = value if isinstance(value, list | tuple) else [value]
    if not 1 <= len(coordinates) <= 3:
        raise ValueError(f"a position has one to three coordinates, unlike {shown(value)}.")
    return tuple(map(number, coordinates))


def formula_in(*variables: str, words: tuple[str, ...] = ()) -> Callable[[Any], Any]:
    """A validator for a number, a formula in `variables`, or one of `words`.

    A formula that uses no variable becomes a number.
    """

    def validate(value: Any) -> float | Formula | str:
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise ValueError(f"must be a number or a formula in quotes, not {shown(value)}.")
        if not isinstance(value, str):
            return number(value)
        if value.strip().lower() in words:
            return value.strip().lower()
        try:
            formula = Formula(value, variables, where="")
        except InputError as error:
            if (hint := suggestion(value, words)).endswith("?"):
                raise ValueError(f"{shown(value)} is unknown. {hint}") from None
            raise ValueError(str(error).removeprefix(": ")) from None
        return formula if formula.names else number(value)

    return validate


def resolved(value: Any, info: ValidationInfo) -> Path:
    if not isinstance(value, str | Path) or not str(value).strip():
        raise ValueError(f"must be the name of a file, in quotes, not {shown(value)}.")
    if any(character < " " for character in str(value)):
        raise ValueError(f"{shown(value)} holds an escape. Write paths with / in place of \\.")
    folder = (info.context or {}).get("folder", Path())
    return (folder / Path(str(value).replace("\\", "/")).expanduser()).resolve()


def _existing(path: Path) -> Path:
    require_file(path)
    return path


Number = Annotated[float, PlainValidator(number)]
Positive = Annotated[float, PlainValidator(positive)]
NotNegative = Annotated[Number, AfterValidator(not_negative)]
Size = Annotated[float, PlainValidator(size)]
SizeOrZero = Annotated[float, PlainValidator(_size_or_zero)]
Count = Annotated[int, PlainValidator(count)]
Flag = Annotated[bool, Field(strict=True)]
Interval = Annotated[tuple[float, float], PlainValidator(interval)]
Position = Annotated[tuple[float, ...], PlainValidator(position)]
InSpace = Annotated[float | Formula, PlainValidator(formula_in("x", "y", "z"))]
InSpaceAndTime = Annotated[float | Formula, PlainValidator(formula_in("x", "y", "z", "t"))]
RelativePath = Annotated[Path, PlainValidator(resolved)]
ExistingFile = Annotated[RelativePath, AfterValidator(_existing)]
