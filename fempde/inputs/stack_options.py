"""The keys of [data] for a stack of images, which are also the options of its readers."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import PlainValidator, ValidationInfo, model_validator

from fempde.inputs import fields
from fempde.inputs.fields import Position, Size
from fempde.inputs.files import require_file
from fempde.inputs.frame_files import frame_files, is_frames
from fempde.inputs.messages import shown
from fempde.inputs.options import Windowed


def _numbers(value: Any) -> tuple[float, ...]:
    if isinstance(value, str | dict) or not isinstance(value, Iterable):
        raise ValueError(f"must be a list of numbers, not {shown(value)}.")
    return tuple(map(fields.number, value))


def _sizes(value: Any) -> tuple[float, ...]:
    return tuple(map(fields.size, fields.position(value)))


def _index(value: Any) -> int:
    if (result := fields.number(value)) < 0 or not result.is_integer():
        raise ValueError(f"must be a whole number from 0, not {shown(value)}.")
    return int(result)


def _crop(value: Any) -> tuple[tuple[float, float], ...]:
    ranges = value.tolist() if isinstance(value, np.ndarray) else value
    if not isinstance(ranges, list | tuple) or not 1 <= len(ranges) <= 3:
        raise ValueError(f"must be [[x0, x1], [y0, y1]], in pixels, not {shown(value)}.")
    return tuple(fields.interval(each, _index) for each in ranges)


def _axes(value: Any) -> str:
    letters = str(value).upper()
    if not re.fullmatch("[TZYXC]+", letters) or len(set(letters)) < len(letters):
        raise ValueError(f'must order t, z, y, x and c, as in "yxt", not {shown(value)}.')
    if set(letters) - {"C"} not in ({*"TX"}, {*"TYX"}, {*"TZYX"}):
        raise ValueError(f"must have t and x, and y before it has z, unlike {shown(value)}.")
    return letters


def _calibration(value: Any) -> tuple[float, ...]:
    if not any((terms := _numbers(value))[1:]):
        raise ValueError(f"must be [offset, slope], with a slope, not {shown(value)}.")
    return terms


def _image_or(scalar: Callable[[Any], float] | None = None) -> PlainValidator:
    """An image as a path or an array, or else a number that `scalar` checks."""

    def validate(value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, list | tuple) or np.ndim(value):
            return np.asanyarray(value)
        is_numeral = isinstance(value, str) and re.fullmatch(r"[-+\d.e]*\d", value)
        if scalar and (is_numeral or not isinstance(value, str | Path)):
            return scalar(value)
        path = fields.resolved(value, info)
        (frame_files if is_frames(path) else require_file)(path)
        return path

    return PlainValidator(validate)


PixelSize = Annotated[tuple[float, ...], PlainValidator(_sizes)]


class StackOptions(Windowed):
    """See `Observations.from_images`."""

    pixel_size: PixelSize | None = None
    frame_interval: Size | None = None
    times: Annotated[tuple[float, ...], PlainValidator(_numbers)] | None = None
    mask: Annotated[Path | np.ndarray, _image_or()] | None = None
    origin: Position | None = None
    channel: Annotated[int, PlainValidator(_index)] | None = None
    variable: str | None = None
    axes: Annotated[str, PlainValidator(_axes)] | None = None
    crop: Annotated[tuple[tuple[int, int], ...], PlainValidator(_crop)] | None = None
    calibration: Annotated[tuple[float, ...], PlainValidator(_calibration)] | None = None
    dark: Annotated[float | Path | np.ndarray, _image_or(fields.number)] | None = None
    prebleach: Annotated[int | Path | np.ndarray, _image_or(_index)] | None = None

    @model_validator(mode="after")
    def _check_stack(self) -> Self:
        if self.times is not None and self.frame_interval is not None:
            raise ValueError("give one of times, frame_interval, not both.")
        return self

    @property
    def image_paths(self) -> tuple[Path, ...]:
        """Those of the mask, the dark image and the reference frames."""
        return tuple(p for p in (self.mask, self.dark, self.prebleach) if isinstance(p, Path))
