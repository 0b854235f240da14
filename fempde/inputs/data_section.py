"""The sections of the problem file that say where readings are: [data] and [design]."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, PlainValidator, model_validator

from fempde.errors import InputError
from fempde.inputs import fields
from fempde.inputs.fields import (
    ExistingFile,
    NotNegative,
    Number,
    Position,
    Positive,
    Size,
    SizeOrZero,
)
from fempde.inputs.images import is_image
from fempde.inputs.messages import listed
from fempde.inputs.observations import Observations, Points, read_points
from fempde.inputs.options import TableOptions, Uncertainty
from fempde.inputs.toml_file import Section

_IMAGE_KEYS = {"pixel_size", "frame_interval", "times", "mask", "origin"}


class _File(Section):
    file: fields.RelativePath


class DataSection(Uncertainty, _File, TableOptions):
    pixel_size: Position | None = None
    frame_interval: Positive | None = None
    times: tuple[Number, ...] | None = None
    mask: ExistingFile | None = None
    origin: Position | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        images = is_image(self.file)
        foreign = set(TableOptions.model_fields) if images else _IMAGE_KEYS
        if misplaced := sorted(self.model_fields_set & foreign):
            kind = "an image stack" if images else "a table"
            raise ValueError(f"{listed(misplaced)} cannot be used: {self.file.name} is {kind}.")
        if images:
            if self.pixel_size is None or min(self.pixel_size) <= 0:
                raise ValueError("an image stack needs a positive pixel_size.")
            self.require_one_of("frame_interval", "times")
        return self

    def read(self) -> Observations:
        options = {key: getattr(self, key) for key in self.model_fields_set - {"file"}}
        return Observations.read(self.file, **options)

    def read_points(self, path: Path) -> Points:
        """The times and places of another table, or of this one, on the readings' clock."""
        if path.resolve() == self.file:
            return read_points(path, **self.given(TableOptions))
        spelling: dict[str, Any] = {}
        try:
            points = read_points(path)
        except InputError:
            # What is unclear by itself is taken to be spelled like the readings.
            spelling = {"time_format": self.time_format, "timezone": self.timezone}
            points = read_points(path, **spelling)
        if not (points.has_stamps and self.files):
            return points
        origin, zone = self.read(), {"timezone": self.timezone}
        try:
            return read_points(path, origin=origin, **spelling | zone)
        except InputError:
            return read_points(path, origin=origin, time_format=self.time_format, **zone)


def _sensors(value: Any) -> int | tuple[tuple[float, ...], ...]:
    if not isinstance(value, list):
        return fields.count(value)
    positions = tuple(map(fields.position, value))
    if len(set(map(len, positions))) != 1:
        raise ValueError("must list positions, all of the same dimension.")
    return positions


def _times(value: Any) -> int | tuple[float, ...]:
    if not isinstance(value, list):
        return fields.count(value)
    if not value:
        raise ValueError("must list at least one time.")
    return tuple(map(fields.number, value))


class DesignSection(Section):
    n: Size | None = None
    points: ExistingFile | None = None
    sensors: Annotated[int | tuple[tuple[float, ...], ...], PlainValidator(_sensors)] | None = None
    times: Annotated[int | tuple[float, ...], PlainValidator(_times)] | None = None
    noise: Size | None = None
    correlation: Annotated[NotNegative, Field(lt=1)] = 0.0
    offset_sd: SizeOrZero = 0.0
    gain_sd: SizeOrZero = 0.0
    lag_sd: SizeOrZero = 0.0
    position_sd: SizeOrZero = 0.0
    shared_sd: SizeOrZero = 0.0
    shared_correlation: Annotated[NotNegative, Field(lt=1)] = 0.0
    relative_noise: SizeOrZero = 0.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.require_one_of("n", "points", "sensors")
        if (self.sensors is None) != (self.times is None):
            raise ValueError("sensors and times go together.")
        if self.n is None and self.noise is None:
            raise ValueError("noise is missing: the sd of one reading.")
        if self.n is not None and (others := sorted(self.model_fields_set - {"n"})):
            raise ValueError(f"n sets the white noise, so {listed(others)} cannot be given too.")
        return self

    def grid_size(self, dimension: int) -> int:
        """The most readings that `sensors` and `times` ask for."""
        sensors, times = self.sensors or (), self.times or ()
        places = sensors**dimension if isinstance(sensors, int) else len(sensors)
        return places * (times if isinstance(times, int) else len(times))
