"""Tables of readings."""

from pathlib import Path
from typing import Any

import numpy as np

from fempde.errors import InputError
from fempde.inputs.files import require_file
from fempde.inputs.options import TableOptions
from fempde.inputs.readings import Readings


def read_table(path: Path, options: TableOptions, *, with_values: bool = True) -> Readings:
    import pandas as pd

    require_file(path)
    return _readings(pd.read_csv(path), path.name, 2, with_values)


def read_frame(frame: Any, options: TableOptions) -> Readings:
    return _readings(frame, "the readings", 0, True)


def _readings(frame: Any, source: str, first_row: int, with_values: bool) -> Readings:
    for name in "txu" if with_values else "tx":
        if name not in frame:
            raise InputError(f"{source} has no column {name}.")
    return Readings(
        frame["t"].to_numpy(float),
        frame[[name for name in "xyz" if name in frame]].to_numpy(float),
        frame["u"].to_numpy(float) if with_values else np.zeros(len(frame)),
        np.arange(len(frame)) + first_row,
        frame["sd"].to_numpy(float) if "sd" in frame else None,
        source,
    )
