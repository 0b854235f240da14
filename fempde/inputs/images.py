"""Stacks of images as readings. A stack is already in order, so it is transposed, not sorted."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fempde.arrays import Array, Indices, Mask
from fempde.errors import InputError
from fempde.inputs import exposure
from fempde.inputs.camera import Camera
from fempde.inputs.fields import LARGEST
from fempde.inputs.messages import counted, listed
from fempde.inputs.readings import blanks_note
from fempde.inputs.scales import Scales
from fempde.inputs.stack import Image, Stack, crop_slices, read_mask, read_stack
from fempde.inputs.stack_options import StackOptions
from fempde.inputs.stamps import within
from fempde.inputs.units import Units

_NEVER_ALL_ZERO = 64  # pixels; fewer may all count nothing by chance


def image_fields(image: Image, options: StackOptions, source: str) -> dict[str, Any]:
    """The fields of `Observations` for a stack; see `Observations.from_images`."""
    stack = read_stack(image, options, source)
    before = options.prebleach if isinstance(options.prebleach, int) else 0
    if before >= len(stack.frames):
        raise InputError(
            f"{source} has {counted(len(stack.frames), 'frame')}, so prebleach = {before} leaves "
            "none to fit."
        )
    scales = Scales(stack, options, before, source)
    notes = [*stack.notes, *scales.notes]
    mask = _mask(options, stack, source)
    used = np.ones(stack.frames.shape[1:], dtype=bool) if mask is None else mask.copy()
    dark = _dark(options, stack)
    reference = _reference(options, stack, before)
    stack = replace(stack, frames=stack.frames[before:])

    clipped = exposure.saturated(stack, used)
    frames = _frames_to_use(stack, scales.times, clipped, used, options, source, notes)
    clipped = clipped[frames].any(axis=0)
    if reference is not None:
        clipped |= exposure.saturated(reference, used).any(axis=0)
    if 2 * clipped.sum() > used.sum():
        raise _mostly_saturated(source)
    _leave_out(used, clipped, f"of {source} that the camera saturated", notes)

    brightness, reference_frames = None, 0
    if reference is not None:
        lit = reference.calibrated(reference.frames[~_missing(reference.frames)])
        brightness, reference_frames = exposure.mean_frame(lit) - dark, len(lit)
        later = stack.calibrated(stack.frames[frames[-exposure.NOISE_FRAMES :]])
        unlit = ~(brightness > exposure.CLEARLY_LIT * exposure.reference_noise(lit, later))
        _leave_out(
            used, unlit, f"of {source} whose reference is not clearly above its noise", notes
        )
        if not used.any():
            raise InputError(
                f"{source}: no pixel of the prebleach frames is clearly above `dark` and its noise."
            )

    # Reversing the axes gives [column, row, plane, frame]: by x, y and z, then by time.
    values = stack.calibrated(stack.frames.T[used.T].take(frames, axis=1))
    values -= np.broadcast_to(dark, used.shape).T[used.T][:, None]
    if brightness is not None:
        brightness = brightness.T[used.T]
        values /= brightness[:, None]
    pixels = np.argwhere(used.T)
    fields, live = _entries(values, pixels, scales.times[frames], source)
    camera = Camera(
        scales.pixel_size,
        scales.origin,
        used.shape[::-1],
        mask,
        None if brightness is None else brightness[live],
        reference_frames,
        dark,
    )
    units = Units(**scales.labels)
    return fields | {
        "sensors": camera.origin + (pixels[live] + 0.5) * camera.pixel_size,
        "notes": (*notes, *fields["notes"]),
        "camera": camera,
        "units": units if reference is None else replace(units, value=None),
        "epoch": scales.epoch,
    }


def _name(image: Any, key: str) -> str:
    return image.name if isinstance(image, Path) else key


def _mask(options: StackOptions, stack: Stack, source: str) -> Mask | None:
    if options.mask is None:
        return None
    mask, name = read_mask(options.mask), _name(options.mask, "the mask")
    if mask.shape == (1, *stack.uncropped):
        mask = mask[0]
    if options.crop and mask.shape == stack.uncropped:
        mask = mask[crop_slices(options.crop, mask.shape, source)]
    if mask.shape != stack.frames.shape[1:]:
        raise InputError(
            f"{name} has shape {mask.shape}, but a frame of {source} has {stack.uncropped}."
        )
    if not mask.any():
        raise InputError(f"{name} is empty within the crop, so there are no readings.")
    return mask


def _dark(options: StackOptions, like: Stack) -> float | Array:
    if not isinstance(options.dark, Path | np.ndarray):
        return options.dark or 0.0
    stack = read_stack(options.dark, options, _name(options.dark, "dark"), like)
    return exposure.mean_frame(stack.calibrated(stack.frames))


def _reference(options: StackOptions, stack: Stack, before: int) -> Stack | None:
    if isinstance(options.prebleach, Path | np.ndarray):
        return read_stack(options.prebleach, options, _name(options.prebleach, "prebleach"), stack)
    return replace(stack, frames=stack.frames[:before]) if before else None


def _missing(frames: Array) -> Mask:
    """Frames that are all NaN, and those of zeros with which a recording was padded."""
    by_frame = tuple(range(1, frames.ndim))
    is_zero = ~frames.any(axis=by_frame) & (frames[0].size >= _NEVER_ALL_ZERO)
    return np.isnan(frames).all(axis=by_frame) | (is_zero & np.logical_or.accumulate(~is_zero))


def _frames_to_use(
    stack: Stack,
    times: Array,
    clipped: Mask,
    used: Mask,
    options: StackOptions,
    source: str,
    notes: list[str],
) -> Indices:
    """In the order of time: those in the window that are neither missing nor saturated."""
    wanted = within(times, options.window, source)
    missing = wanted & _missing(stack.frames)
    flooded = wanted & (2 * clipped.reshape(len(times), -1).sum(axis=1) > used.sum())
    if 2 * flooded.sum() > wanted.sum():
        raise _mostly_saturated(source)
    for kind, left_out in (("missing", missing), ("saturated", flooded)):
        if left_out.any():
            when = listed((f"{t:g}" for t in times[left_out] if not np.isnan(t)), 5)
            what = counted(int(left_out.sum()), f"{kind} frame")
            notes.append(f"Left out {what} of {source}{', at t = ' if when else ''}{when}.")
    frames = np.flatnonzero(wanted & ~missing & ~flooded)
    if not len(frames):
        raise InputError(f"{source}: there are no readings: every frame is missing or NaN.")
    if not (np.abs(times[frames]) <= LARGEST).all() or len(set(times[frames])) < len(frames):
        raise InputError(f"{source}: the frames' times must be finite and distinct. Give `times`.")
    return frames[np.argsort(times[frames])]


def _mostly_saturated(source: str) -> InputError:
    return InputError(
        f"{source}: most pixels are saturated, so they do not show the signal. Record with less "
        "light or gain, or choose the rest with mask, crop or window."
    )


def _leave_out(used: Mask, pixels: Mask, why: str, notes: list[str]) -> None:
    """A pixel goes whole. To drop only its high readings would bias those that are left."""
    if count := int(np.count_nonzero(used & pixels)):
        notes.append(f"Left out {counted(count, 'pixel')} {why}.")
        used &= ~pixels


def _entries(
    values: Array, pixels: Indices, times: Array, source: str
) -> tuple[dict[str, Any], Mask]:
    """The readings of values[pixel, frame] that are not NaN, and which pixels have any."""
    if (absurd := (values > LARGEST) | (values < -LARGEST)).any():
        pixel, frame = np.argwhere(absurd)[0]
        size = "infinite" if np.isinf(values[pixel, frame]) else f"{values[pixel, frame]:g}"
        raise InputError(
            f"{source}: pixel {pixels[pixel][::-1].tolist()} is {size} at t = {times[frame]:g}. "
            "Mask it, or make it NaN."
        )
    filled = ~np.isnan(values)
    blanks = filled.size - int(np.count_nonzero(filled))
    if blanks == filled.size:
        raise InputError(f"{source}: there are no readings: every pixel is masked or NaN.")
    counts, live_frames = filled.sum(axis=1), filled.any(axis=0)
    frame_ranks = np.cumsum(live_frames, dtype=np.int32) - 1
    fields = {
        "times": times[live_frames],
        "sensor_index": np.repeat(np.cumsum(counts > 0, dtype=np.int32) - 1, counts),
        "time_index": np.broadcast_to(frame_ranks, filled.shape)[filled],
        "values": values[filled] if blanks else values.ravel(),
        "source": source,
        "notes": blanks_note(blanks, source),
    }
    return fields, counts > 0
