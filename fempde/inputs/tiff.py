"""TIFF files, with the scales that ImageJ and OME store in them."""

import logging
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from fempde.errors import InputError
from fempde.inputs.files import require_few_enough
from fempde.inputs.stored_image import Metadata, Planes, StoredImage
from fempde.inputs.units import Units, symbol

# Resolutions that programs write for printing, in dots per inch. They say nothing of the sample.
_PRINTED = (2.54, 72, 96, 100, 120, 144, 150, 200, 300, 600)
_CENTIMETRE = 3  # the code of that ResolutionUnit
_LAST_POLYNOMIAL = 3  # ImageJ numbers its calibration curves from 0, a straight line

# Its warnings are about missing frames, which get a note of their own.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


@contextmanager
def open_tiff(path: Path, channel: int | None) -> Iterator[StoredImage]:
    """The file's one series. `channel` is the one whose times are wanted."""
    import tifffile

    with tifffile.TiffFile(path) as tiff, ExitStack() as opened:
        first, *others = [s for s in tiff.series if not s.keyframe.is_reduced] or tiff.series
        shape, axes, page = first.shape, first.axes, first.keyframe
        # Programs that append one frame at a time leave each as a series of its own.
        if others and (
            len(first) > 1 or any((s.shape, s.dtype) != (shape, first.dtype) for s in others)
        ):
            raise InputError(f"{path.name} holds several series of images. Save one alone.")
        if others:
            shape, axes = (len(others) + 1, *shape), "I" + axes
        promised = (tiff.imagej_metadata or {}).get("images", 0)
        if math.prod(shape) < promised * page.imagelength * page.imagewidth:
            raise InputError(f"{path.name} is cut short: it should hold {promised} images.")
        if not others and first.dataoffset is not None:
            dtype = first.dtype.newbyteorder(tiff.byteorder)
            pixels: Any = np.memmap(path, dtype, "r", first.dataoffset, shape)
        else:
            require_few_enough(page.size, "pixels", path.name)
            pages = [each for series in (first, *others) for each in series]
            leading = next(k for k in range(len(shape)) if math.prod(shape[k:]) == page.size)
            decoder = _Decoder(opened)
            pixels = Planes(shape, first.dtype, leading, lambda number: decoder.read(pages[number]))
        if tiff.is_ome:
            metadata = _ome_metadata(tiff.ome_metadata, channel or 0)
        else:
            metadata = _imagej_metadata(tiff.imagej_metadata or {}, page)
        yield StoredImage(pixels, axes, metadata)


class _Decoder:
    """tifffile, or Pillow for what that cannot unpack alone: LZW, JPEG and a float predictor."""

    def __init__(self, opened: ExitStack) -> None:
        self._opened = opened
        self._path: str | None = None
        self._image: Any = None

    def read(self, page: Any) -> NDArray[Any] | None:
        from PIL import Image
        from tifffile import TIFF

        if page is None or not any(page.databytecounts):
            return None
        key, handle = page.keyframe, page.parent.filehandle
        if key.compression in TIFF.DECOMPRESSORS and key.predictor in TIFF.UNPREDICTORS:
            if not handle.closed:
                return page.asarray()
            handle.open()  # another file of an OME series
            with handle:
                return page.asarray()
        # Pillow cannot open some of the other kinds, and silently garbles the rest.
        is_plain = key.samplesperpixel == 1 and key.photometric != 0
        kinds = {"u1", "b1"} | ({"u2"} if is_plain else set())
        kinds |= (
            {"i1", "i2", "i4", "u4", "f4"} if is_plain and page.parent.byteorder == "<" else set()
        )
        if key.dtype.str[1:] not in kinds or key.tags.valueof("Orientation", 1) != 1:
            raise InputError(
                f"{handle.name}: pixels of this kind ({key.dtype}) cannot be unpacked from this "
                "compression. Save the stack uncompressed, or with Deflate and no predictor."
            )
        if handle.path != self._path:
            self._opened.close()
            self._path = handle.path
            self._image = self._opened.enter_context(Image.open(handle.path))
        self._image.seek(page.index)
        plane = np.asarray(self._image).astype(key.dtype)
        return np.moveaxis(plane, -1, 0) if key.axes[0] == "S" else plane


def _label(unit: object) -> str:
    return symbol(str(unit)) or str(unit)


def _positive(value: Any) -> float | None:
    return float(value) if value is not None and 0 < float(value) < math.inf else None


def _imagej_metadata(stated: dict[str, Any], page: Any) -> Metadata:
    """ImageJ's scales, and those of a plain TIFF whose resolution is by the centimetre."""
    resolutions = page.get_resolution() if "XResolution" in page.tags else (0, 0)
    unit = _label(stated["unit"]) if stated.get("unit") else None
    is_printed = np.isclose(2.54 * resolutions[0], _PRINTED, rtol=0.02).any()
    if unit is None and page.resolutionunit == _CENTIMETRE and not is_printed:
        unit = "cm"
    sizes = {axis: 1 / each for axis, each in zip("XY", resolutions) if _positive(each)}
    if spacing := _positive(stated.get("spacing")):
        sizes["Z"] = spacing
    sizes = {
        axis: size
        for axis, size in sizes.items()
        if unit not in (None, "px", "in")
        and _label(stated.get(f"{axis.lower()}unit", unit)) == unit
    }
    calibration = None
    if "cf" in stated and "c0" in stated:
        count = stated["cf"] + 2 if stated["cf"] <= _LAST_POLYNOMIAL else 0
        calibration = tuple(float(stated.get(f"c{i}", 0)) for i in range(count))
    value = stated.get("vunit") if calibration and stated.get("vunit") != "Gray Value" else None
    return Metadata(
        sizes,
        frame_interval=_positive(stated.get("finterval")),
        calibration=calibration,
        units=Units(unit, _label(stated.get("tunit", "s")), value and _label(value)),
    )


def _ome_metadata(xml: str, channel: int) -> Metadata:
    pixels = ElementTree.fromstring(xml).find(".//{*}Pixels")
    if pixels is None:
        return Metadata()
    length, *_ = units = [_label(pixels.get(f"PhysicalSize{axis}Unit", "um")) for axis in "XYZ"]
    sizes = {
        axis: size
        for axis, unit in zip("XYZ", units)
        if (size := _positive(pixels.get(f"PhysicalSize{axis}"))) and unit == length != "px"
    }
    interval, time = _positive(pixels.get("TimeIncrement")), pixels.get("TimeIncrementUnit", "s")
    planes = {
        int(plane.get("TheT", 0)): plane
        for plane in pixels.findall("{*}Plane[@DeltaT]")
        if (int(plane.get("TheC", 0)), int(plane.get("TheZ", 0))) == (channel, 0)
    }
    times, frames = None, int(pixels.get("SizeT", 0))
    measured = {number: float(plane.attrib["DeltaT"]) for number, plane in planes.items()}
    if len(set(measured.values())) == len(planes) > 1 and (len(planes) == frames or not interval):
        require_few_enough(frames, "frames", "the stack")
        times = np.array([measured.get(number, np.nan) for number in range(frames)])
        times -= np.nanmin(times)
        interval, time = None, next(iter(planes.values())).get("DeltaTUnit", "s")
    return Metadata(sizes, frame_interval=interval, times=times, units=Units(length, _label(time)))
