"""How a file of readings is laid out: the keys of [data], and the options of the readers."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import PlainValidator, ValidationError, model_validator

from fempde.errors import InputError
from fempde.inputs.fields import Number, Position
from fempde.inputs.messages import shown
from fempde.inputs.toml_file import Section, explain

IMAGE_SUFFIXES = (".tif", ".tiff", ".npy")


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def _one_or_two_names(value: Any) -> tuple[str, ...]:
    names = tuple(value) if isinstance(value, list | tuple) else (value,)
    if len(names) not in (1, 2) or not all(isinstance(name, str) for name in names):
        raise ValueError(f"must name a column, or a date and a time column, not {shown(value)}.")
    return names


class Columns(Section):
    """The headers of the columns, where they are not the usual ones."""

    t: Annotated[tuple[str, ...], PlainValidator(_one_or_two_names)] | None = None
    x: str | None = None
    y: str | None = None
    z: str | None = None
    u: str | None = None
    sd: str | None = None


class TableOptions(Section):
    columns: Columns | None = None
    sensors: dict[str, Position] | None = None
    decimal: Literal[".", ","] | None = None
    time_format: str | None = None
    missing: tuple[Number, ...] | None = None
    sheet: str | None = None

    @model_validator(mode="after")
    def _check_table(self) -> Self:
        if not re.fullmatch("number|serial|.*%.*", self.time_format or "number"):
            raise ValueError('time_format must be "number", "serial", or like "%d/%m/%Y %H:%M".')
        if self.sensors is not None:
            if len({len(position) for position in self.sensors.values()}) != 1:
                raise ValueError("sensors must list positions, all of the same dimension.")
            if self.columns and self.columns.model_fields_set - {"t"}:
                raise ValueError("with sensors, columns can name only t.")
        return self


def table_options(options: dict[str, Any], source: str) -> TableOptions:
    try:
        return TableOptions.model_validate(options)
    except ValidationError as error:
        first = error.errors()[0]
        key = "".join(f", {key}" for key in first["loc"])
        raise InputError(f"Options for {source}{key}: {explain(first)}") from None
