"""Which rows below a header are readings, and whether their cells line up with it."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fempde.errors import InputError
from fempde.inputs.column import BLANKS, tidy
from fempde.inputs.header_line import Header, is_datum
from fempde.inputs.messages import shown
from fempde.inputs.units import split_unit

if TYPE_CHECKING:
    import pandas as pd

_SUMMARY = re.compile(
    r"(grand )?(totals?|sum|mean|average|avg|median|min(imum)?|max(imum)?|count|std\w*)\b", re.I
)


def readings_only(
    frame: pd.DataFrame, header: Header, source: str
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """The table without repeats of its header and without a footer, and a note on the latter."""
    time = header.layout.time[0]
    notes: tuple[str, ...] = ()
    if frame[time].dtype == object:
        name = split_unit(header.names[time])[0]
        repeats = [cell for cell in frame[time].unique() if name in cell and header.is_written]
        for line in frame.index[frame[time].isin(repeats)]:
            cells = [split_unit(tidy(cell))[0] for cell in frame.loc[line]]
            if all(cells[i] == split_unit(header.names[i])[0] for i in header.layout.used):
                frame.loc[line] = ""
        footer = _footer(frame, header)
        if footer is not None:
            frame = frame.loc[: footer - 1]
            notes = (f"Left out the footer of {source}, from row {footer} on.",)
    _require_aligned(frame, header, source)
    return frame, notes


def _footer(frame: pd.DataFrame, header: Header) -> int | None:
    """The first of the closing rows that hold words, or totals, in place of a reading."""
    start = None
    for line in frame.index[:-100:-1]:
        row = [tidy(cell) for cell in frame.loc[line]]
        cells = [cell for cell in row if cell.lower() not in BLANKS]
        if not cells:
            continue
        data = sum(is_datum(row[i]) for i in header.layout.used)
        labelled = _SUMMARY.match(cells[0]) and not is_datum(row[header.layout.time[0]])
        if not labelled and (data > 1 or re.match(r"[-+]?[.,]?\d[^a-zA-Z]*$", cells[0])):
            break
        start = line
    return start


def _require_aligned(frame: pd.DataFrame, header: Header, source: str) -> None:
    width = max(i for i, name in enumerate(header.names) if name) + 1
    # Under a header cell that is there but empty, words are remarks. Numbers never belong.
    for i in frame.columns[width:]:
        cells = frame[i].dropna()
        extra = [
            cell
            for cell in cells.unique()
            if is_datum(tidy(str(cell)))
            or (i >= len(header.names) and tidy(str(cell)).lower() not in BLANKS)
        ]
        if extra:
            fix = {
                ",": " If numbers have decimal commas, separate the cells with semicolons.",
                " ": " If cells contain spaces, separate them with commas or tabs.",
            }.get(header.separator, "")
            raise InputError(
                f"{source}, row {cells.index[np.argmax(cells == extra[0])]}: there are more cells "
                f"than the header's {width} names, such as {shown(str(extra[0]))}.{fix}"
            )
    if header.separator == " ":
        short = _empty(frame[width - 1]) & ~_empty(frame[0])
        if short.any():
            raise InputError(
                f"{source}, row {frame.index[short.argmax()]}: a cell is missing, and spaces do "
                "not show which. Write NaN in its place."
            )


def _empty(cells: pd.Series) -> NDArray[Any]:
    return (cells.isna() | (cells == "")).to_numpy()
