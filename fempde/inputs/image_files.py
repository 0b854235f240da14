"""Opening an image or a stack, whatever its format."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fempde.errors import InputError
from fempde.inputs import array_files
from fempde.inputs.files import decoding, require_few_enough, require_file
from fempde.inputs.frame_files import (
    PICTURES,
    TIFFS,
    frame_files,
    is_frames,
    require_one_series,
    uneven_numbering,
)
from fempde.inputs.stored_image import Planes, StoredImage
from fempde.inputs.tiff import open_tiff

_ARRAYS = {
    ".npy": ("a NumPy array of numbers", array_files.open_npy),
    ".npz": ("NumPy arrays of numbers", array_files.open_npz),
    ".mat": ("a MATLAB file", array_files.open_matlab),
    **dict.fromkeys([".h5", ".hdf5"], ("HDF5", array_files.open_hdf5)),
    **dict.fromkeys([".nc", ".nc4"], ("NetCDF", array_files.open_netcdf)),
}


def is_image(path: Path) -> bool:
    """Whether the path is that of an image, an array, or a folder or a pattern of frames."""
    return path.suffix.lower() in (*TIFFS, *PICTURES, *_ARRAYS) or is_frames(path)


@contextmanager
def open_image(
    path: Path,
    variable: str | None = None,
    channel: int | None = None,
    others: Collection[Path] = (),
) -> Iterator[StoredImage]:
    """The image at a path. In a folder, the files `others` are not frames."""
    suffix = path.suffix.lower()
    opener: AbstractContextManager[StoredImage]
    if is_frames(path):
        kind, opener = "frames", _open_frames(frame_files(path, others), path.name, channel)
    else:
        require_file(path)
        if suffix in _ARRAYS:
            kind, opener = _ARRAYS[suffix][0], _ARRAYS[suffix][1](path, variable)
        elif suffix in TIFFS:
            kind, opener = "a TIFF", open_tiff(path, channel)
        else:
            kind, opener = "an image", _open_picture(path)
    with decoding(path, kind), opener as stored:
        yield stored


@contextmanager
def _open_picture(path: Path) -> Iterator[StoredImage]:
    from PIL import Image

    with Image.open(path) as image:
        require_few_enough(image.width * image.height, "pixels", path.name)
        if image.mode in ("RGB", "RGBA") and ";16" in str(image.tile):  # Pillow keeps only 8 bits
            raise InputError(f"{path.name} has 16-bit colours. Save it in grey, or as a TIFF.")
        has_table = image.mode in ("P", "PA", "LA", "CMYK")
        pixels = np.asarray(image.convert("RGBA") if has_table else image)
    yield StoredImage(pixels, "YXS"[: pixels.ndim])


@contextmanager
def _open_frames(files: list[Path], source: str, channel: int | None) -> Iterator[StoredImage]:
    require_one_series(files, source)
    with open_image(files[0], channel=channel) as first:
        shape, dtype, axes = first.pixels.shape, first.pixels.dtype, first.axes or ""
        if len(files) == 1 or _is_one_ome_series(files):
            yield first
            return

    def read(number: int) -> NDArray[Any]:
        with open_image(files[number]) as frame:
            if (frame.pixels.shape, frame.pixels.dtype) != (shape, dtype):
                raise InputError(
                    f"{files[number].name} has shape {frame.pixels.shape} and type "
                    f"{frame.pixels.dtype}, but {files[0].name} has {shape} and {dtype}."
                )
            return np.asarray(frame.pixels[(slice(None),) * len(shape)])

    # Several images in each file may be planes or times: only the user knows.
    order = "T" + axes if set(axes) <= set("CYXS") else None
    metadata = replace(first.metadata, times=None, uneven=uneven_numbering(files))
    yield StoredImage(Planes((len(files), *shape), dtype, 1, read), order, metadata)


def _is_one_ome_series(files: list[Path]) -> bool:
    """Whether the first file's header lists the others, so that it opens them all."""
    import tifffile

    if files[0].suffix.lower() not in TIFFS:
        return False
    with tifffile.TiffFile(files[0]) as tiff:
        return bool(tiff.is_ome and tiff.series[0].is_multifile)
