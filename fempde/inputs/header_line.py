"""Finding the header of delimited text, below any titles, and with it the separator."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from statistics import multimode

from fempde.errors import InputError
from fempde.inputs.column import BLANKS
from fempde.inputs.dates import looks_like_stamp
from fempde.inputs.layout import Layout, clean_header, find_layout
from fempde.inputs.numerals import is_numeral
from fempde.inputs.options import TableOptions

HEADER_WITHIN = 500  # lines
# A spreadsheet's errors, such as #N/A and #DIV/0!, are cells and not comments.
COMMENT = re.compile(r'^[ \t]*"?(?:#(?!N/A|[A-Z/0]+[!?])|//|%).*', re.MULTILINE)
_SEPARATORS = ["\t", ";", ",", "|", " "]


@dataclass(frozen=True)
class Header:
    names: list[str]
    layout: Layout
    separator: str
    first_data_line: int
    is_written: bool = True  # or else the names are the columns' numbers


def find_header(text: str, options: TableOptions, with_values: bool, source: str) -> Header:
    """The line above the first data that names the columns. It may be a comment."""
    lines = list(islice(io.StringIO(text[:2_000_000]), HEADER_WITHIN))
    if options.header is False:
        return _numbered(lines, options, with_values, source)
    headers, faults = [], []
    for separator in _SEPARATORS:
        rows = {number: split(line, separator) for number, line in enumerate(lines, 1)}
        for number, below, width, is_comment in _candidates(lines, rows):
            try:
                layout = find_layout(rows[number], options, with_values, f"{source}, row {number}")
            except InputError as error:
                # Should no line serve, the fault to report is that of the likeliest header.
                faults.append(((width, -below, len(rows[number]), not is_comment), error))
                continue
            _require_no_readings_above(lines, rows, number, layout, source)
            units = rows[number + 1] if number + 1 < below else []
            header = Header(_with_units(rows[number], units), layout, separator, below)
            if width > 1 and not is_comment:
                return header
            headers.append(((width, not is_comment, -below, number), header))
    if headers:
        return max(headers, key=lambda ranked: ranked[0])[1]
    if faults:
        raise max(faults, key=lambda ranked: ranked[0])[1]
    if not text.strip():
        raise InputError(f"{source} is empty.")
    raise InputError(
        f"{source} has no header. Add a line that names the columns, like t,x,u, or give "
        'header = false and their numbers, as in columns = { t = "1", x = "2", u = "3" }.'
    )


def _numbered(lines: list[str], options: TableOptions, with_values: bool, source: str) -> Header:
    """Names the columns 1, 2, ... The table begins at the first line with a time and a reading."""

    def data(separator: str) -> dict[int, list[str]]:
        rows = {n: split(line, separator) for n, line in enumerate(lines, 1)}
        return {
            n: cells
            for n, cells in rows.items()
            if sum(map(is_datum, cells)) > 1 and not COMMENT.match(lines[n - 1])
        }

    separator = max(_SEPARATORS, key=lambda each: len(data(each)))
    rows = data(separator)
    if rows:
        # The commonest width, so that a longer row shows as a fault.
        names = [str(i + 1) for i in range(max(multimode(map(len, rows.values()))))]
        layout = find_layout(names, options, with_values, source)
        for number, cells in rows.items():
            if len(cells) > max(layout.used) and is_datum(cells[layout.time[0]]):
                return Header(names, layout, separator, number, is_written=False)
    raise InputError(f"{source}: no line holds a time and a reading.")


def _candidates(
    lines: list[str], rows: dict[int, list[str]]
) -> Iterator[tuple[int, int, int, bool]]:
    """For each line of words: its number, the first line of data below it, how many of its
    columns those data fill, and whether it is a comment."""
    counts = {number: sum(map(is_datum, cells)) for number, cells in rows.items()}
    data = [
        number
        for number, cells in rows.items()
        if (counts[number] or re.match(r"[-+.]?\d", "".join(cells)))
        and not COMMENT.match(lines[number - 1])
    ]
    for number, cells in rows.items():
        if len(cells) > 1 and not (is_datum(cells[0]) and counts[number] > 1):
            below = list(islice((later for later in data if later > number), 10))
            width = min(max((counts[later] for later in below), default=0), len(cells))
            first = min(below, default=len(lines) + 1)
            yield number, first, width, bool(COMMENT.match(lines[number - 1]))


def is_datum(cell: str) -> bool:
    return is_numeral(cell) or looks_like_stamp(cell)


def split(line: str, separator: str) -> list[str]:
    line = re.sub(r"^\s*(#+|//|%) *", "", line[:100_000]).rstrip("\n")
    if separator == " ":  # "x (m)" is one name
        return clean_header(re.findall(r'"[^"]*"|\S+(?: [(\[][^)\]]*[)\]])?', line))
    return clean_header(next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))


def _require_no_readings_above(
    lines: list[str], rows: dict[int, list[str]], header: int, layout: Layout, source: str
) -> None:
    for number in range(1, header):
        cells = rows[number]
        is_full = all(i < len(cells) and is_datum(cells[i]) for i in layout.used)
        if is_full and not COMMENT.match(lines[number - 1]):
            raise InputError(
                f"{source}, row {number}: this looks like a reading, but the header is in row "
                f"{header}. Move the header up, or begin this line with #."
            )


def _with_units(names: list[str], units: list[str]) -> list[str]:
    """Takes in a row of units below the names."""
    if len(units) != len(names):
        return names
    return [
        name
        if not name or name[-1] in ")]" or unit.lower() in BLANKS
        else f"{name} ({unit.strip('()[]')})"
        for name, unit in zip(names, units)
    ]
