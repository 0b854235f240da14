"""A stack's pixel size and times: from the keys, or else from the file."""

from collections.abc import Sequence

import numpy as np

from fempde.arrays import Array
from fempde.errors import InputError
from fempde.inputs.fields import LARGEST
from fempde.inputs.stack import Stack
from fempde.inputs.stack_options import StackOptions

AGREEMENT = 0.002  # scales that are this close differ only by rounding


class Scales:
    """The scales of one stack, with the labels of those that its file states, and notes."""

    def __init__(self, stack: Stack, options: StackOptions, before: int, source: str) -> None:
        """`before` counts the frames that come before t = 0."""
        self._own, self._source = stack.metadata, source
        self.notes: list[str] = []
        self.labels: dict[str, str | None] = {}
        self.epoch: str | None = None
        self.pixel_size, self.origin = self._grid(options, "XYZ"[: stack.frames.ndim - 1])
        self.times = self._times(options, len(stack.frames), before)
        if self._own.calibration:
            self._settle("calibration", options.calibration, self._own.calibration, "value")
        elif not options.calibration:
            self.labels["value"] = self._own.units.value

    def _settle(
        self, key: str, given: Sequence[float] | None, own: Sequence[float], quantity: str
    ) -> bool:
        """Whether the file's own scale holds. Notes that it was used, or that it was overruled."""
        label = getattr(self._own.units, quantity)
        text = f"{_numbers(own)} {label or ''}".rstrip()
        slack = AGREEMENT * np.ptp(own) if key == "times" else 0
        if given is None:
            self.notes.append(f"{self._source} states {key} = {text}, which is used.")
        elif len(given) != len(own) or not np.allclose(given, own, rtol=AGREEMENT, atol=slack):
            self.notes.append(
                f"{self._source} states {key} = {text}, but {_numbers(given)} is given and used."
            )
            return False
        self.labels[quantity] = label
        return True

    def _grid(self, options: StackOptions, axes: str) -> tuple[tuple[float, ...], ...]:
        size, origin = (self._by_axis(options, key, len(axes)) for key in ("pixel_size", "origin"))
        own = tuple(self._own.pixel_size.get(axis, 0) for axis in axes)
        is_stated = all(1 / LARGEST <= each <= LARGEST for each in own)
        if is_stated and self._settle("pixel_size", size, own, "length"):
            size = size or own
            if origin is None and self._own.origin:
                first = [low for low, _ in options.crop or ()] + [0] * len(axes)
                origin = tuple(self._own.origin[a] + i * h for a, i, h in zip(axes, first, own))
        if size is None:
            raise InputError(
                f"{self._source} does not state an even pixel size for each axis: give pixel_size."
            )
        return size, origin or (0.0,) * len(axes)

    def _by_axis(self, options: StackOptions, key: str, count: int) -> tuple[float, ...] | None:
        given = getattr(options, key)
        if given is not None and len(given) not in (1, count):
            raise InputError(f"{self._source}: {key} must be one number, or {count} of them.")
        return given and given * (count // len(given))

    def _times(self, options: StackOptions, frames: int, before: int) -> Array:
        count, own, interval = frames - before, self._own, options.frame_interval
        if options.times is not None and len(options.times) != count:
            after = f" after the {before} of prebleach" if before else ""
            raise InputError(
                f"{self._source} has {count} frames{after}, but there are "
                f"{len(options.times)} times."
            )
        if options.times is None and own.uneven:
            raise InputError(
                f"{self._source}: {own.uneven}. Give the time of each with `times`, or choose "
                "the frames with a pattern."
            )
        given = np.array(options.times) if options.times else None
        if interval:
            given = interval * np.arange(count)
        stated = None
        if own.times is not None and len(own.times) == frames:
            stated = own.times[before:] - (np.nanmin(own.times[before:]) if before else 0)
        elif own.frame_interval:
            stated = own.frame_interval * np.arange(count)
        if stated is None:
            if given is None:
                raise InputError(
                    f"{self._source} does not state its times: give one of times, frame_interval."
                )
            return given
        if own.frame_interval and not options.times:
            self._settle(
                "frame_interval", [interval] if interval else None, [own.frame_interval], "time"
            )
        else:
            known = ~np.isnan(stated)
            # Only the spacing is compared: the user may know better when the clock started.
            shifted = None if given is None else given[known] - given[known][0] + stated[known][0]
            self._settle("times", None if shifted is None else [*shifted], [*stated[known]], "time")
        self.epoch = own.epoch if given is None and not before else None
        return stated if given is None else given


def _numbers(values: Sequence[float]) -> str:
    texts = [f"{value:.6g}" for value in values]
    if len(set(texts)) == 1:
        return texts[0]
    return f"[{', '.join(texts if len(texts) < 6 else [*texts[:3], '...', texts[-1]])}]"
