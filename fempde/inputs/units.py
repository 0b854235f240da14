"""Units. They are labels: nothing is ever converted."""

import re
from dataclasses import dataclass
from typing import Annotated

from pydantic import StringConstraints

from fempde.errors import InputError
from fempde.inputs.toml_file import Section

_SPELLINGS = {
    "s": "sec secs second seconds",
    "ms": "msec millisecond milliseconds",
    "us": "\u03bcs usec microsecond microseconds",
    "ns": "",
    "min": "minute minutes",
    "h": "hr hour hours",
    "d": "day days",
    "km": "",
    "m": "metre metres meter meters",
    "cm": "",
    "mm": "",
    "um": "\u03bcm \\u00b5m micron microns micrometre micrometer",
    "nm": "",
    "in": "inch",
    "ft": "",
    "px": "pixel pixels",
    "%": "",
    "mK": "",
    "K": "",
    "\u00b0C": "c degc",
    "\u00b0F": "f degf",
}
_SYMBOLS = {
    spelling.casefold(): symbol
    for symbol, others in _SPELLINGS.items()
    for spelling in (symbol, *others.split())
}


def symbol(label: str | None) -> str | None:
    """The usual symbol of a unit, such as "um" for "micron". None if the unit is unknown."""
    return _SYMBOLS.get((label or "").strip().casefold())


def split_unit(header: str) -> tuple[str, str | None]:
    """("x", "mm") from "x (mm)", "x [mm]", "x / mm" or "x_mm". An unknown unit is None."""
    if found := re.fullmatch(r"([^(\[]+)[(\[](.*)[)\]]", header):
        return found[1].strip(), symbol(found[2])
    found = re.fullmatch(r"(.+?)(?: in |[ _/,]+)([^ _/,]+)", header)
    if found and symbol(found[2]):
        return found[1], symbol(found[2])
    return header, None


_Label = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=40)]


class UnitsSection(Section):
    """The [units] of a problem file."""

    length: _Label | None = None
    time: _Label | None = None
    value: _Label | None = None


@dataclass(frozen=True)
class Units:
    """The labels of positions, of times and of the readings. None where unknown."""

    length: str | None = None
    time: str | None = None
    value: str | None = None

    def relabelled(self, stated: UnitsSection, source: str) -> Units:
        """With the stated labels, unless one would put D in another unit than the file's."""
        labels = stated.model_dump(exclude_none=True)
        for key in ("length", "time"):
            own, given = symbol(getattr(self, key)), symbol(labels.get(key))
            if own and given and own != given:
                raise InputError(
                    f"{source} has its {key} in {own}, but the units say {labels[key]}. Units "
                    f'are labels and convert nothing: give {key} = "{own}", or leave it out.'
                )
        return Units(**vars(self) | labels)
