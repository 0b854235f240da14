"""Numbers written with a decimal point or a decimal comma, and with thousands grouped."""

import re

import numpy as np

from fempde.arrays import Array
from fempde.inputs.column import Column

_OTHER = {".": ",", ",": "."}
_NUMERAL = {
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?\d)\d*(?:[{mark}]\d*)?(?:[eEdD][-+]?\d+)?"
        rf"|[-+]?[1-9]\d?\d?([{group} '\u2019])\d\d\d(?:\1\d\d\d)*(?:[{mark}]\d*)?",
        re.ASCII,
    )
    for mark, group in _OTHER.items()
}
_TO_PYTHON = {
    mark: str.maketrans(f"{mark}dD", ".ee", f"{group} '\u2019") for mark, group in _OTHER.items()
}
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d?\d?[.,]\d\d\d")


def is_numeral(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in _NUMERAL.values())


def read_numbers(column: Column, mark: str, stated: str | None) -> Array:
    """The column as floats, with NaN for blanks. Only a `stated` mark rules the other one out."""
    if not column.is_text:
        return column.cells
    decimal_marks = [stated] if stated else [mark, _OTHER[mark]]

    def value(text: str) -> float:
        for mark in decimal_marks:
            if _NUMERAL[mark].fullmatch(text):
                return float(text.translate(_TO_PYTHON[mark]))
        if text:
            how = f' with decimal = "{decimal_marks[0]}"' if is_numeral(text) else ""
            column.refuse(text, f"is not a number{how}. A missing reading is an empty cell.")
        return np.nan

    texts, codes = column.distinct
    return np.array([value(text) for text in texts], dtype=float)[codes]


def decimal_mark(columns: list[Column], separator: str) -> str:
    """The mark of numerals like 1.234 or 1,234, which the columns' other numerals must settle."""
    doubtful: dict[str, tuple[Column, str]] = {}  # an example for each mark
    certain: set[str] = set()  # marks seen as decimal ones
    grouping: set[str] = set()  # and between thousands
    for column in columns:
        for text in column.distinct[0] if column.is_text else ():
            for mark, other in _OTHER.items():
                if mark not in text:
                    continue
                if _EITHER_WAY.fullmatch(text):
                    doubtful.setdefault(mark, (column, text))
                elif (mark not in certain or other in text) and _NUMERAL[mark].fullmatch(text):
                    certain.add(mark)
                    grouping.update(other if other in text else "")
    if not certain:
        # Spreadsheets separate with semicolons where the comma marks decimals.
        certain = {"," if separator == ";" else "."}
    for mark, (column, text) in doubtful.items():
        if len(certain) > 1 or mark not in certain | grouping:
            column.refuse(
                text,
                f"could be {text.replace(',', '.')} or {text.replace(mark, '')}. "
                'Give decimal = "." or decimal = "," in [data].',
            )
    return min(certain)
