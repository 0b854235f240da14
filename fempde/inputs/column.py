"""One column of a table, which can say where each of its cells came from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from fempde.arrays import Indices, Mask
from fempde.errors import InputError
from fempde.inputs.messages import shown

_WORDS_FOR_NOTHING = ("nan", "-nan", "na", "n/a", "n.a.", "#n/a", "<na>", "null", "none", "missing")
BLANKS = frozenset(["", "-", "--", "---", "\u2013", "\u2014", "?", *_WORDS_FOR_NOTHING])


def tidy(cell: str) -> str:
    """A cell without padding, invisible characters, or a spreadsheet's guard around text."""
    cell = cell.strip().strip("\ufeff\u200b\x1a").removeprefix('="').strip("\"' ")
    return cell.replace("\u2212", "-").replace("\u00a0", " ").replace("\u202f", " ")


@dataclass(frozen=True, eq=False)
class Column:
    """`cells` holds floats where the parser has already found numbers, and otherwise strings."""

    name: str
    cells: NDArray[Any]
    rows: Indices
    source: str

    @property
    def is_text(self) -> bool:
        return self.cells.dtype == object

    @cached_property
    def distinct(self) -> tuple[list[str], Indices]:
        """The distinct texts, "" for a blank, and each cell's place among them.

        Times and positions repeat, so each is parsed once.
        """
        import pandas as pd

        codes, cells = pd.factorize(self.cells)
        return ["" if text.lower() in BLANKS else text for text in map(tidy, cells)], codes

    def text(self, row: int | np.integer) -> str:
        texts, codes = self.distinct
        return texts[codes[row]]

    def where(self, kept: Mask) -> Column:
        return self if kept.all() else replace(self, cells=self.cells[kept], rows=self.rows[kept])

    def refuse(self, text: str, cause: str) -> NoReturn:
        texts, codes = self.distinct
        row = self.rows[np.argmax(codes == texts.index(text))]
        raise InputError(f"{self.source}, row {row}, column {self.name!r}: {shown(text)} {cause}")
