"""Excel workbooks, turned into delimited text so that one reader serves both."""

import csv
import io
import warnings
import zipfile
from datetime import date, time, timedelta
from pathlib import Path

from fempde.errors import InputError
from fempde.inputs.files import decoding, require_file
from fempde.inputs.messages import suggestion

MAX_UNPACKED_MEGABYTES = 1000


def read_sheets(path: Path, wanted: str | None, decimal: str | None) -> dict[str, str]:
    """The `wanted` sheet, or each visible one, as tab-separated text with one line a row."""
    import openpyxl

    require_file(path)
    with decoding(path, "an Excel workbook"):
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_MEGABYTES * 10**6:
                raise InputError(
                    f"{path.name} unpacks to more than the limit of {MAX_UNPACKED_MEGABYTES:,} MB."
                )
        # openpyxl warns of styles and extensions that it skips.
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            texts = {}
            for sheet in book.worksheets:
                if sheet.title == wanted or (wanted is None and sheet.sheet_state == "visible"):
                    sheet.reset_dimensions()  # some programs state them wrongly
                    text = io.StringIO()
                    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(
                        [_written(cell, decimal or ".") for cell in row] for row in sheet.values
                    )
                    texts[sheet.title] = text.getvalue()
    if not texts:
        hint = suggestion(wanted or "", book.sheetnames)
        raise InputError(f"{path.name} has no sheet {wanted or 'that is visible'!r}. {hint}")
    return texts


def _written(cell: object, decimal: str) -> str:
    match cell:
        case None:
            return ""
        case float():
            # An exponent marks it as a true number: 1.234e0 is not open to two readings.
            return (repr(cell) if "e" in repr(cell) else f"{cell!r}e0").replace(".", decimal)
        case date() | time():
            return cell.isoformat()
        case timedelta():
            minutes, seconds = divmod(cell // timedelta(seconds=1), 60)
            return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}.{cell.microseconds:06}"
    return " ".join(str(cell).split())
