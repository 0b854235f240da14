"""The sections of the problem file that say where readings are: [data] and [design]."""

from typing import Annotated, Any, Self

from pydantic import Field, PlainValidator, model_validator

from fempde.inputs import fields
from fempde.inputs.fields import ExistingFile, NotNegative, Number, Position, Positive
from fempde.inputs.messages import listed
from fempde.inputs.observations import Observations
from fempde.inputs.options import TableOptions, is_image
from fempde.inputs.toml_file import Section

_IMAGE_KEYS = {"pixel_size", "frame_interval", "times", "mask", "origin"}


class DataSection(TableOptions):
    file: fields.RelativePath
    noise: Positive | None = None
    position_sd: NotNegative | None = None
    gain_sd: NotNegative | None = None
    lag_sd: NotNegative | None = None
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
    n: Positive | None = None
    points: ExistingFile | None = None
    sensors: Annotated[int | tuple[tuple[float, ...], ...], PlainValidator(_sensors)] | None = None
    times: Annotated[int | tuple[float, ...], PlainValidator(_times)] | None = None
    noise: Positive | None = None
    correlation: Annotated[NotNegative, Field(lt=1)] = 0.0
    offset_sd: NotNegative = 0.0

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
