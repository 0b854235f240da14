"""Groups of arrays in a NetCDF file, and the groups that hold a mesh and readings."""

from __future__ import annotations

import io
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fempde.arrays import Indices
from fempde.domain.mesh import Mesh
from fempde.inputs.camera import Camera
from fempde.inputs.observations import Observations
from fempde.inputs.units import Units
from fempde.report.layout import Layout
from fempde.runtime.files import write_bytes

if TYPE_CHECKING:
    from fempde.pde.space import Space

_NO_VARIABLE = "This is a netCDF dimension but not a netCDF variable."


@dataclass(frozen=True)
class Group:
    """Each array comes with the names of its axes, in one string. `record` holds JSON values."""

    arrays: Mapping[str, tuple[str, Any]] = field(default_factory=dict)
    record: Mapping[str, Any] = field(default_factory=dict)


def write_groups(path: Path, groups: Mapping[str, Group]) -> None:
    """Arrays that are None are left out. An axis is a dimension scale, as NetCDF-4 has it."""
    import h5py  # h5netcdf takes four times as long to write

    # Made in memory, because HDF5 does not recover from a full disk.
    stream = io.BytesIO()
    with h5py.File(stream, "w", track_order=True) as file:
        for title, content in groups.items():
            group = file.create_group(title, track_order=True)
            if content.record:
                group.attrs["record"] = json.dumps(content.record, default=_python_value)
            arrays = {name: each for name, each in content.arrays.items() if each[1] is not None}
            _write_arrays(group, arrays)
    write_bytes(path, stream.getbuffer())


def _write_arrays(group: Any, arrays: Mapping[str, tuple[str, Any]]) -> None:
    variables, scales = {}, {}
    for name, (_, values) in arrays.items():
        flags = values.dtype == bool  # NetCDF has none, so they go as xarray's do
        variables[name] = group.create_dataset(name, data=values.view("i1") if flags else values)
        if flags:
            variables[name].attrs["dtype"] = "bool"
    for name, (axes, values) in arrays.items():
        for k, (axis, size) in enumerate(zip(axes.split(), values.shape, strict=True)):
            if axis not in scales:
                named = axis in variables
                scales[axis] = variables[axis] if named else group.create_dataset(axis, size, "f4")
                scales[axis].make_scale(axis if named else f"{_NO_VARIABLE}{size:10}")
            if axis != name:
                variables[name].dims[k].attach_scale(scales[axis])


def read_groups(path: Path) -> dict[str, dict[str, Any]]:
    """Each group's arrays and record, together by name."""
    import h5netcdf

    with h5netcdf.File(path, "r") as file:
        return {
            title: json.loads(group.attrs.get("record", "{}"))
            | {name: _values(variable) for name, variable in group.variables.items()}
            for title, group in file.groups.items()
        }


def _values(variable: Any) -> NDArray[Any]:
    return variable[...].astype(bool) if variable.attrs.get("dtype") == "bool" else variable[...]


def _python_value(value: NDArray[Any] | np.generic) -> Any:
    return value.tolist()


def layout_group(layout: Layout) -> Group:
    mesh = layout.mesh
    facets = np.vstack(list(mesh.boundaries.values())) if mesh.boundaries else None
    arrays = {
        "points": ("point coordinate", mesh.points),
        "cells": ("cell cell_point", mesh.cells.astype(np.int32)),
        "joined": ("point", mesh.joined),
        "facets": ("facet cell_and_number", facets),
        "regions": (
            "region_cell",
            np.concatenate([*mesh.regions.values()]) if mesh.regions else None,
        ),
        "dofs": ("cell cell_dof", layout.dofs.astype(np.int32)),
    }
    record = {
        "dimension": mesh.dimension,
        "order": mesh.order,
        "degree": layout.element.degree,
        "boundaries": {name: len(each) for name, each in mesh.boundaries.items()},
        "region_sizes": {name: len(each) for name, each in mesh.regions.items()},
        "tolerance": mesh.tolerance,
    }
    return Group(arrays, record)


def read_space(group: Mapping[str, Any]) -> tuple[Space, Indices]:
    """The space on this rank alone, and the stored number of each of its dofs."""
    from fempde.pde.space import Space

    def parts(array: str, counts: dict[str, int]) -> dict[str, Indices]:
        ends = np.cumsum(list(counts.values()))
        return dict(zip(counts, np.split(group[array], ends))) if counts else {}

    mesh = Mesh(
        points=group["points"],
        cells=group["cells"].astype(np.int64),
        dimension=group["dimension"],
        order=group["order"],
        joined=group.get("joined"),
        boundaries=parts("facets", group["boundaries"]),
        regions=parts("regions", group.get("region_sizes", {})),
        tolerance=group.get("tolerance", 0.0),
    )
    space = Space(mesh, group["degree"])
    stored = np.zeros(space.size, dtype=int)
    stored[space.dofs] = group["dofs"][space.cells]
    return space, stored


_READINGS = {
    "sensors": "sensor coordinate",
    "times": "time",
    "sensor_index": "reading",
    "time_index": "reading",
    "values": "reading",
    "sd": "reading",
    "first_rows": "sensor",
}


def observations_group(observations: Observations) -> Group:
    record = vars(observations) | {"units": vars(observations.units)}
    arrays = {name: (axes, record.pop(name)) for name, axes in _READINGS.items()}
    if observations.camera is not None:
        camera = record["camera"] = dict(vars(observations.camera))
        frame = " ".join(["pixel_z", "pixel_y", "pixel_x"][-len(camera["shape"]) :])
        mask = camera.pop("mask")
        arrays["mask"] = frame, None if mask is None else mask.astype(np.uint8)
        arrays["brightness"] = "sensor", camera.pop("brightness")
        if np.ndim(camera["dark"]):
            arrays["dark"] = frame, camera.pop("dark")
    return Group(arrays, record)


def read_observations(group: Mapping[str, Any]) -> Observations:
    fields = _with_tuples(group)
    fields["units"] = Units(**fields.get("units", {}))
    if fields.get("camera"):
        camera = _with_tuples(fields["camera"])
        camera |= {name: fields.pop(name) for name in ("brightness", "dark") if name in fields}
        mask = fields.pop("mask", None)
        fields["camera"] = Camera(**camera, mask=None if mask is None else mask.astype(bool))
    return Observations(**fields)


def _with_tuples(record: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tuple(each) if isinstance(each, list) else each for name, each in record.items()}
