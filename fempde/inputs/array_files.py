"""Arrays in the files of NumPy, HDF5, MATLAB and NetCDF."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fempde.errors import InputError
from fempde.inputs.files import require_few_enough
from fempde.inputs.messages import listed, suggestion
from fempde.inputs.stored_image import Metadata, StoredImage
from fempde.inputs.units import Units, symbol

_DIMENSIONS = {
    **dict.fromkeys(["t", "time", "times", "frame", "frames"], "T"),
    **dict.fromkeys(["x", "col", "column", "columns"], "X"),
    **dict.fromkeys(["y", "row", "rows"], "Y"),
    **dict.fromkeys(["z", "plane"], "Z"),
    **dict.fromkeys(["c", "channel", "band"], "C"),
}
_EVEN = 1e-3  # of a step: coordinates in single precision are no more even than this


def _choose(shapes: Mapping[str, tuple[int, ...]], wanted: str | None, source: str) -> str:
    """The array that is named, or else the only one with the most axes."""
    if wanted is not None:
        if wanted.strip("/") not in shapes:
            raise InputError(f"{source} has no array {wanted!r}. {suggestion(wanted, shapes)}")
        return wanted.strip("/")
    ranks = {name: min(sum(size > 1 for size in shape), 3) for name, shape in shapes.items()}
    names = [name for name, rank in ranks.items() if rank == max(2, *ranks.values())]
    if not names:
        raise InputError(f"{source} holds no image or stack of images.")
    if len(names) > 1:
        raise InputError(
            f"{source} holds the arrays {listed(map(repr, names))}. "
            'Choose one with variable = "..." in [data].'
        )
    return names[0]


@contextmanager
def open_npy(path: Path, variable: str | None) -> Iterator[StoredImage]:
    yield StoredImage.of(np.lib.format.open_memmap(path, mode="r"))


@contextmanager
def open_npz(path: Path, variable: str | None) -> Iterator[StoredImage]:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        shapes = {}
        for name in archive.files:
            with archive.zip.open(f"{name}.npy") as member:  # type: ignore[union-attr]
                is_first = np.lib.format.read_magic(member) == (1, 0)
                read = np.lib.format.read_array_header_1_0
                shapes[name] = (read if is_first else np.lib.format.read_array_header_2_0)(member)[
                    0
                ]
        name = _choose(shapes, variable, path.name)
        require_few_enough(math.prod(shapes[name]), "pixels", path.name)
        yield StoredImage.of(archive[name])


@contextmanager
def open_hdf5(path: Path, variable: str | None) -> Iterator[StoredImage]:
    import h5py

    with h5py.File(path, "r") as file:
        shapes: dict[str, tuple[int, ...]] = {}
        file.visititems(lambda name, item: shapes.update({name: getattr(item, "shape", 0) or ()}))
        yield StoredImage.of(file[_choose(shapes, variable, path.name)])


@contextmanager
def open_matlab(path: Path, variable: str | None) -> Iterator[StoredImage]:
    """MATLAB's users put time last and Python's first, so the order of a stack is left open."""
    import h5py
    from scipy.io import loadmat, whosmat

    if h5py.is_hdf5(path):  # version 7.3, whose axes are stored in reverse
        with open_hdf5(path, variable) as stored:
            require_few_enough(stored.pixels.size, "pixels", path.name)
            array = stored.pixels[...].T
    else:
        shapes = {name: shape for name, shape, _ in whosmat(path)}
        name = _choose(shapes, variable, path.name)
        require_few_enough(math.prod(shapes[name]), "pixels", path.name)
        array = loadmat(path, variable_names=[name])[name]
    yield StoredImage(array, "YX" if array.ndim == 2 else None)


@contextmanager
def open_netcdf(path: Path, variable: str | None) -> Iterator[StoredImage]:
    import h5py
    import xarray

    engine = "h5netcdf" if h5py.is_hdf5(path) else "scipy"
    with xarray.open_dataset(path, engine=engine, decode_timedelta=False) as file:
        shapes = {name: each.shape for name, each in file.data_vars.items()}
        array = file[_choose(shapes, variable, path.name)]
        axes = _axes(array.dims)
        coordinates = {axis: array[name] for axis, name in zip(axes, array.dims) if name in file}
        yield StoredImage(array.variable, axes, _metadata(coordinates, array.attrs.get("units")))


def _axes(dimensions: tuple[str, ...]) -> str:
    """By their names where those are clear, and otherwise in the order [time, z, y, x]."""
    letters = [_DIMENSIONS.get(name.lower(), "Q") for name in dimensions]
    if "T" not in letters and len(letters) - letters.count("C") > 2 and "Q" in letters:
        letters[letters.index("Q")] = "T"
    space = [i for i, letter in enumerate(letters) if letter not in "TC"]
    usual = ("Q" * len(space) + "ZYX")[3:]
    if not {letters[i] for i in space} <= {*usual, "Q"}:
        letters = ["Q" if i in space else letter for i, letter in enumerate(letters)]
    free = iter(letter for letter in usual if letter == "Q" or letter not in letters)
    return "".join(next(free) if letter == "Q" else letter for letter in letters)


def _metadata(coordinates: dict[str, Any], value: str | None) -> Metadata:
    labels = {axis: each.attrs.get("units") for axis, each in coordinates.items()}
    labels = {axis: symbol(label) or label for axis, label in labels.items()}
    sizes, origin, times, epoch = {}, {}, None, None
    for axis, coordinate in coordinates.items():
        centres = coordinate.values
        if axis == "T" and centres.dtype.kind == "M":
            epoch, labels["T"] = centres.min().astype("datetime64[us]").item().isoformat(), "s"
            times = (centres - centres.min()) / np.timedelta64(1, "s")
        elif axis == "T" and centres.dtype.kind in "iuf":
            times = centres.astype(float) if "frame" not in coordinate.name.lower() else None
        elif axis in "XYZ" and centres.dtype.kind in "iuf" and len(centres) > 1:
            step = (float(centres[-1]) - float(centres[0])) / (len(centres) - 1)
            is_even = step > 0 and np.allclose(np.diff(centres), step, rtol=_EVEN, atol=0)
            if is_even and labels[axis] == labels.get("X"):
                sizes[axis], origin[axis] = step, float(centres[0]) - step / 2
    units = Units(labels.get("X"), labels.get("T"), symbol(value) or value)
    return Metadata(sizes, origin, times=times, epoch=epoch, units=units)
