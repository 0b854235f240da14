"""The files that `init` writes beside a demo's problem file, as an instrument would save them."""

import tomllib
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tifffile
from mpi4py import MPI
from numpy.typing import NDArray

from fempde.domain.domain import Domain
from fempde.inputs.problem_file import ProblemFile, read_problem_file
from fempde.model.problem import Problem
from fempde.runtime.ranks import generator
from fempde.workflows import from_file

_PIXELS, _FRAMES, _COUNTS, _IMMOBILE = 32, 20, 600, 0.1  # of the bleached cell


def starting_files(path: Path, seed: int, first_stamp: str | None = None) -> dict[str, bytes]:
    """The content of each file that the problem file names, drawn from its [truth]."""
    stated = tomllib.loads(path.read_text())
    if "mask" in stated["domain"]:
        stack, mask = _bleached_cell(stated["data"], stated["truth"], seed)
        return {stated["data"]["file"]: _tiff(stack), stated["domain"]["mask"]: _tiff(mask)}
    table = _table(read_problem_file(path, data_must_exist=False), seed, first_stamp)
    return {"readings.csv": table.to_csv(index=False, lineterminator="\n").encode()}


def _table(file: ProblemFile, seed: int, first_stamp: str | None) -> pd.DataFrame:
    """A logger's column for each sensor if [data] names them, or else a row for each reading."""
    readings = from_file.simulated(file, from_file.domain_for(file), seed, MPI.COMM_SELF)
    if file.data is None or not file.data.sensors:
        return readings.to_frame()
    assert file.design is not None and file.design.noise is not None
    digits = 2 - int(np.floor(np.log10(file.design.noise)))
    by_sensor = readings.values.reshape(len(readings.sensors), -1).round(digits)
    names = sorted(file.data.sensors, key=file.data.sensors.__getitem__)
    times = readings.times.round(9)
    clock: dict[str, Any] = {"Time (s)": times}
    if first_stamp:
        clock = {"Timestamp": pd.Timestamp(first_stamp) + pd.to_timedelta(times - times[0], "s")}
    return pd.DataFrame(clock | dict(zip(names, by_sensor)))


def _bleached_cell(
    data: dict[str, Any], truth: dict[str, Any], seed: int
) -> tuple[NDArray[Any], NDArray[Any]]:
    """A camera's counts under an uneven lamp, and the mask of the cell."""
    rows, columns = np.indices((_PIXELS, _PIXELS)) + 0.5
    x, y = columns / _PIXELS - 0.5, rows / _PIXELS - 0.5
    cell = np.hypot(x, y) < 0.4 * (1 + 0.12 * np.cos(2 * np.arctan2(y, x) - 1))
    times = data["frame_interval"] * np.arange(_FRAMES)
    domain = Domain.from_mask(cell, data["pixel_size"], cells=10, degree=3)
    problem = Problem(domain, initial=truth["initial"], horizon=times[-1])
    solution = problem.solve(D=truth["D"], comm=MPI.COMM_SELF)
    u = solution(data["pixel_size"] * np.column_stack([columns[cell], rows[cell]]), times)
    shown = np.zeros((data["prebleach"] + _FRAMES, *cell.shape))
    fading = np.exp(-truth["absorption"] * times)[:, None]
    after = fading * ((1 - _IMMOBILE) * u + _IMMOBILE * u[0])
    shown[:, cell] = np.vstack([np.ones((data["prebleach"], cell.sum())), after])
    counts = data["dark"] + generator(seed).poisson(_COUNTS * (1 + 0.3 * x) * shown)
    return counts.astype("uint16"), 255 * cell.astype("uint8")


def _tiff(image: NDArray[Any]) -> bytes:
    tifffile.imwrite(content := BytesIO(), image, photometric="minisblack")
    return content.getvalue()
