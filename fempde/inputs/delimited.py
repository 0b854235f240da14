"""Delimited text below its header, cut into columns by pandas."""

from __future__ import annotations

import io
import re
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from fempde.errors import InputError
from fempde.inputs.files import require_few_enough
from fempde.inputs.header_line import COMMENT, Header, split
from fempde.inputs.options import TableOptions

if TYPE_CHECKING:
    import pandas as pd


def read_body(text: str, header: Header, options: TableOptions, source: str) -> pd.DataFrame:
    """The rows below the header, indexed by line.

    The columns in use are all numbers if the table is plain, and otherwise all strings.
    """
    require_few_enough(text.count("\n") - header.first_data_line + 1, "rows", source)
    body = "".join(text.split("\n", header.first_data_line - 1)[header.first_data_line - 1 :])
    if any(mark in body for mark in ("#", "%", "//")):
        body = COMMENT.sub("", body)
    if not body or body.isspace():
        raise InputError(f"{source}: there are no readings below the header.")
    # With semicolons, 1.234 may be a thousand and more; with spaces, a gap shifts the cells.
    plain = (options.decimal or ("," if header.separator == ";" else ".")) == "."
    frame = None
    if plain and not options.stamp_pattern:
        frame = _parse(body, header, source, na_values=["", "nan", "NaN", "NA"])
        used = frame[header.layout.used]
        has_gaps = header.separator == " " and (frame.isna().sum(axis=1) > 1).any()
        if has_gaps or any(dtype.kind not in "iuf" for dtype in used.dtypes):
            frame = None
    if frame is None:
        frame = _parse(body, header, source, dtype=object, na_filter=False)
    lines = header.first_data_line + np.arange(len(frame))
    if '"' in body and len(frame) < body.count("\n") + (not body.endswith("\n")):
        breaks = frame.map(lambda cell: str(cell).count("\n")).sum(axis=1).to_numpy()
        lines += np.cumsum(breaks) - breaks
    frame.index = lines
    return frame


def _parse(body: str, header: Header, source: str, **how: Any) -> pd.DataFrame:
    """The cells, in at least one column more than the header has, so that extra ones show."""
    import pandas as pd

    first_row = split(body[: body.find("\n") + 1 or None], header.separator)
    width = max(len(header.names), len(first_row)) + 1
    for _ in range(8):
        try:
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                return pd.read_csv(
                    io.BytesIO(body.encode()),
                    sep=r"\s+" if header.separator == " " else header.separator,
                    names=range(width),
                    index_col=False,
                    skip_blank_lines=False,
                    skipinitialspace=True,
                    keep_default_na=False,
                    **how,
                )
        except pd.errors.ParserError as error:
            cause = str(error)
        if not (longer := re.search(r"saw (\d+)", cause)) or int(longer[1]) > width + 100:
            break
        width = int(longer[1]) + 1
    if found := re.search(r"starting at row (\d+)", cause):
        row = int(found[1]) + header.first_data_line
        raise InputError(f"{source}, row {row}: a quotation mark is never closed.")
    found = re.search(r"in line (\d+)", cause)
    row = header.first_data_line + (int(found[1]) - 1 if found else 0)
    raise InputError(f"{source}, row {row}: this row does not fit the header.")
