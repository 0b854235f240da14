"""The keys of [data], which are also the options of the readers. Each is checked here alone."""

import datetime
import math
import re
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
from pydantic import AfterValidator, PlainValidator, ValidationError, model_validator

from fempde.errors import InputError
from fempde.inputs import fields
from fempde.inputs.fields import Flag, Number, Size, SizeOrZero
from fempde.inputs.messages import shown, suggestion
from fempde.inputs.regions import place, positions
from fempde.inputs.toml_file import Section, explain


def checked[Options: Section](model: type[Options], given: Any, source: str) -> Options:
    """Arguments from Python, under the same checks as the keys of a problem file."""
    try:
        return model.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        key, cause = ".".join(map(str, first["loc"])), explain(first)
        joint = " " if cause.startswith("must") else ": "
        raise InputError(f"{source}: {key}{joint if key else ''}{cause}") from None


class Uncertainty(Section):
    """How well the instrument is known. What is None is learned."""

    noise: Size | None = None
    position_sd: SizeOrZero | None = None
    gain_sd: SizeOrZero | None = None
    lag_sd: SizeOrZero | None = None


def _window(value: Any) -> tuple[float | str, float | str]:
    def end(given: Any) -> float | str:
        if isinstance(given, datetime.date | datetime.time):
            return given.isoformat()
        if isinstance(given, str | np.datetime64):
            return str(given).strip()
        return given if given in (-math.inf, math.inf) else fields.number(given)

    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError(f"must be [first, last], not {shown(value)}.")
    return end(value[0]), end(value[1])


class Windowed(Section):
    window: Annotated[tuple[float | str, float | str], PlainValidator(_window)] | None = None


def _one_or_two_names(value: Any) -> tuple[str, ...]:
    names = tuple(value) if isinstance(value, list | tuple) else (value,)
    if len(names) not in (1, 2) or not all(type(name) in (str, int) for name in names):
        raise ValueError(f"must name a column, or a date and a time column, not {shown(value)}.")
    return tuple(map(str, names))


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except KeyError, ValueError, OSError:
        hint = suggestion(name, sorted(available_timezones()))
        hint = hint if hint.endswith("?") else 'Give one such as "Europe/Berlin" or "UTC".'
        raise ValueError(f"{shown(name)} is not a time zone. {hint}") from None
    return name


def _time_format(text: str) -> str:
    if not re.fullmatch("number|serial|.*%.*", text):
        raise ValueError('must be "number", "serial", or like "%d/%m/%Y %H:%M".')
    return text


class Columns(Section):
    """The headers of the columns, where they are not the usual ones."""

    model_config = Section.model_config | {"coerce_numbers_to_str": True}

    t: Annotated[tuple[str, ...], PlainValidator(_one_or_two_names)] | None = None
    x: str | None = None
    y: str | None = None
    z: str | None = None
    u: str | None = None
    sd: str | None = None


class _Named(Section):
    columns: Columns | None = None


class _Placed(_Named):
    model_config = Section.model_config | {"coerce_numbers_to_str": True}

    sensors: dict[str, Annotated[tuple[float, ...] | str, PlainValidator(place)]] | None = None


class TableFormat(Windowed, _Named):
    """How any table is written."""

    decimal: Literal[".", ","] | None = None
    time_format: Annotated[str, AfterValidator(_time_format)] | None = None
    missing: tuple[Number, ...] | None = None
    sheet: str | None = None
    header: Flag | None = None
    timezone: Annotated[str, AfterValidator(_zone)] | None = None

    @property
    def stamp_pattern(self) -> str | None:
        return self.time_format if "%" in (self.time_format or "") else None


class TableOptions(TableFormat, _Placed):
    """How a table of readings is written, and where its sensors are."""

    radial: bool = False  # whether a column r may stand for x

    @model_validator(mode="after")
    def _check_table(self) -> Self:
        if self.sensors is not None:
            positions(list(self.sensors.values()))
            if self.columns and self.columns.model_fields_set - {"t"}:
                raise ValueError("with a column for each sensor, columns can name only t.")
        return self
