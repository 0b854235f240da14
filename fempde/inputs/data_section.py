"""The sections of the problem file that say where readings are: [data] and [design]."""

import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, PlainValidator, model_validator

from fempde.arrays import Mask
from fempde.errors import InputError
from fempde.inputs import fields
from fempde.inputs.fields import (
    ExistingFile,
    NotNegative,
    Size,
    SizeOrZero,
)
from fempde.inputs.files import require_file
from fempde.inputs.frame_files import frame_files, is_frames, matching_files
from fempde.inputs.messages import listed
from fempde.inputs.observations import Observations, Points, read_points, require_fitting
from fempde.inputs.options import TableOptions, Uncertainty
from fempde.inputs.stack import Image, read_mask
from fempde.inputs.stack_options import StackOptions
from fempde.inputs.toml_file import Section


class _File(Section):
    file: fields.RelativePath


class DataSection(StackOptions, Uncertainty, _File, TableOptions):
    """The keys are the options of `Observations.read`.

    Their order is part of the fingerprint that a result's folder keeps of [data].
    """

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_fitting(self.file, self.model_fields_set)
        return self

    @property
    def files(self) -> tuple[Path, ...]:
        """Each existing file that the readings come from, with every frame of a folder."""
        paths = (self.file, *self.image_paths)
        found = (file for p in paths for file in (matching_files(p) if is_frames(p) else [p]))
        return tuple(dict.fromkeys(file for file in found if file.is_file()))

    def require_files(self) -> None:
        """Refuses a `file` that does not exist, or a folder or a pattern without frames."""
        (frame_files if is_frames(self.file) else require_file)(self.file)

    def read(self, cell: Mask | None = None, source: Path | None = None) -> Observations:
        """The readings. Those of a stack must also lie in `cell`, the mask in the file `source`."""
        options = {key: getattr(self, key) for key in self.model_fields_set - {"file"}}
        if cell is None or source is None:
            return Observations.read(self.file, **options)
        options["mask"] = cell if self.mask is None else _overlap(cell, source, self.mask)
        try:
            return Observations.read(self.file, **options)
        except InputError as error:
            raise InputError(re.sub("^the mask", lambda _: source.name, str(error))) from None

    def read_points(self, path: Path) -> Points:
        """The times and places of another table, or of this one, on the readings' clock."""
        if path.resolve() == self.file:
            return read_points(path, **self.given(TableOptions))
        points = self._spelled_alike(path, None)
        return (
            self._spelled_alike(path, self.read()) if points.has_stamps and self.files else points
        )

    def _spelled_alike(self, path: Path, origin: Observations | None) -> Points:
        """Stamps that are unclear by themselves are taken to be spelled like the readings'."""
        zone = {"timezone": self.timezone}
        faults = []
        for keys in ({}, zone, zone | {"time_format": self.time_format}):
            try:
                return read_points(path, origin=origin, radial=self.radial, **keys)
            except InputError as fault:
                faults.append(fault)
        raise faults[0]


def _overlap(cell: Mask, source: Path, mask: Image) -> Mask:
    other = read_mask(mask)
    if other.shape not in (cell.shape, (1, *cell.shape)):
        raise InputError(f"{source.name} has shape {cell.shape}, the mask of [data] {other.shape}.")
    return cell & other.reshape(cell.shape)


def _sensors(value: Any) -> int | tuple[tuple[float, ...], ...]:
    return _places(value) if isinstance(value, list) else fields.count(value)


def _places(value: Any) -> tuple[tuple[float, ...], ...]:
    positions = tuple(map(fields.position, value if isinstance(value, list) else ()))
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
    # Where `fempde design` may put sensors:
    boundary: str | int | None = None
    candidates: Annotated[tuple[tuple[float, ...], ...] | None, PlainValidator(_places)] = None
    spacing: SizeOrZero | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.sensors is not None and self.times is None:
            raise ValueError("sensors and times go together.")
        self.require_one_of("n", "points", "sensors" if self.sensors or not self.times else "times")
        if self.boundary is not None and self.candidates is not None:
            raise ValueError("give a boundary or candidates, not both.")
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
