"""Tables of readings from text files, workbooks and DataFrames."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from fempde.errors import InputError
from fempde.inputs import labview
from fempde.inputs.body import readings_only
from fempde.inputs.delimited import read_body
from fempde.inputs.entries import entries
from fempde.inputs.files import read_text
from fempde.inputs.header_line import Header, find_header
from fempde.inputs.layout import clean_header, find_layout
from fempde.inputs.messages import listed
from fempde.inputs.options import TableOptions
from fempde.inputs.readings import Readings
from fempde.inputs.stamps import Origin
from fempde.inputs.workbook import read_sheets

if TYPE_CHECKING:
    import pandas as pd

MAX_MEGABYTES = 4000
_NOT_READ = (".xls", ".xlsb", ".ods", ".numbers", ".parquet", ".zip", ".tdms")


def read_table(
    path: Path, options: TableOptions, *, with_values: bool = True, origin: Origin | None = None
) -> Readings:
    """The entries of a text file or a workbook, in its order. Without values, they are zero."""
    source = path.name
    if path.suffix.lower() in _NOT_READ:
        raise InputError(f"{source}: this format is not read. Save the table as .csv or .xlsx.")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        text, header = _only_table(path, options, with_values)
    else:
        text = read_text(path, megabytes=MAX_MEGABYTES)
        if labview.is_labview(text):
            text = labview.plain_table(text, source)
        header = find_header(text, options, with_values, source)
    frame, notes = readings_only(read_body(text, header, options, source), header, source)
    readings = entries(frame, header, options, source, with_values, origin)
    return replace(readings, notes=notes + readings.notes)


def _only_table(path: Path, options: TableOptions, with_values: bool) -> tuple[str, Header]:
    tables, faults = {}, []
    for name, text in read_sheets(path, options.sheet, options.decimal).items():
        try:
            tables[name] = text, find_header(text, options, with_values, path.name)
        except InputError as error:
            faults.append((len(text), error))
    if len(tables) > 1:
        raise InputError(
            f"{path.name} has readings on the sheets {listed(map(repr, tables))}. "
            'Choose one with sheet = "..." in [data].'
        )
    if not tables:
        raise max(faults, key=lambda fault: fault[0])[1]
    return tables.popitem()[1]


def read_frame(frame: pd.DataFrame, options: TableOptions) -> Readings:
    source = "the readings"
    if any(frame.index.names) and not set(frame.index.names) & set(frame.columns):
        frame = frame.reset_index()
    labels = range(1, frame.shape[1] + 1) if options.header is False else frame.columns
    names = clean_header([str(label) for label in labels])
    header = Header(names, find_layout(names, options, True, source), ",", 0)
    frame = frame.set_axis(range(len(names)), axis=1).reset_index(drop=True)
    for i in header.layout.used:
        if frame[i].dtype.kind == "m":
            frame[i] = frame[i].dt.total_seconds()
    return entries(frame, header, options, source, True, None)
