"""Tables of times and places that a problem file or a command names, besides its readings."""

from pathlib import Path

import numpy as np

from fempde.domain.domain import Domain
from fempde.errors import InputError
from fempde.inputs.observations import Points, read_points
from fempde.inputs.problem_file import ProblemFile


def rows_of(file: ProblemFile, path: Path) -> Points:
    """The times and places of a table. Its stamps count from the t = 0 of [data]."""
    if file.data is None:
        return read_points(path, radial=file.domain.geometry is not None)
    return file.data.read_points(path)


def rows_within(file: ProblemFile, domain: Domain, path: Path) -> Points:
    """The rows at which to predict, checked now so that a slip does not wait for a whole fit."""
    table = rows_of(file, path)
    domain.mesh().locate(table.points, table.describe)
    start = file.equation.start or (-np.inf if file.equation.initial == "data" else 0.0)
    if table.times[first := int(table.times.argmin())] < start:
        raise InputError(
            f"{table.describe(first)}: the time {table.times[first]:g} is before the start, "
            f"t = {start:g}"
        )
    return table
