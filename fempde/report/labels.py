"""The names of axes, with their units."""

from dataclasses import dataclass

from fempde.inputs.observations import Observations
from fempde.inputs.units import symbol

_MICRO = {"um": "\u00b5m", "us": "\u00b5s"}


@dataclass(frozen=True)
class Labels:
    """A unit that is not known is empty."""

    length: str = ""
    time: str = ""
    value: str = ""
    reading: str = "u"  # what is read

    @staticmethod
    def of(readings: Observations) -> Labels:
        units = readings.units
        length, time = (symbol(each) or each or "" for each in (units.length, units.time))
        relative = readings.camera is not None and readings.camera.brightness is not None
        value = "" if relative else units.value or ""
        reading = "u" if readings.camera is None else "relative " * relative + "intensity"
        return Labels(_MICRO.get(length, length), _MICRO.get(time, time), value, reading)

    @property
    def diffusivity(self) -> str:
        if not (self.length and self.time):
            return ""
        return f"{_grouped(self.length)}²/{_grouped(self.time)}"

    @property
    def rate(self) -> str:
        return self.time and f"1/{_grouped(self.time)}"


def titled(name: str, unit: str) -> str:
    """Such as "x (mm)"."""
    return f"{name} ({unit})" if unit else name


def with_unit(number: str, unit: str) -> str:
    return f"{number} {unit}" if unit else number


def _grouped(unit: str) -> str:
    return unit if unit.isalpha() else f"({unit})"
