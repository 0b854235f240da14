"""One self-contained HTML page, from plain values. Every string in it stays text."""

from __future__ import annotations

import json
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fempde.report.digits import shown
from fempde.runtime.files import plain

if TYPE_CHECKING:
    from jinja2 import Environment
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Table:
    """Without a `header`, the first cell of each row is its label."""

    rows: Sequence[Sequence[Any]]
    header: Sequence[str] = ()


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    figures: Mapping[str, Figure] = field(default_factory=dict)  # by caption
    tables: Sequence[Table] = ()


@dataclass(frozen=True, kw_only=True)
class Report:
    title: str
    headline: str  # the answer, in a sentence
    doubts: Sequence[str] = ()
    notes: Sequence[str] = ()
    overview: Mapping[str, str] = field(default_factory=dict)
    sections: Sequence[Section] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    versions: Mapping[str, str] = field(default_factory=dict)

    def html(self) -> str:
        return _templates().get_template("report.html").render(vars(self))

    def card(self) -> str:
        """The opening alone, as a fragment for a notebook."""
        return _templates().get_template("card.html").render(vars(self))

    def text(self) -> str:
        """The opening alone, for a terminal."""
        width = max(map(len, self.overview), default=0)
        lines = [self.headline]
        lines += [f"  {label:<{width}}  {value}" for label, value in self.overview.items()]
        lines += [f"Warning: {doubt}" for doubt in self.doubts]
        lines += [f"Note: {note}" for note in self.notes]
        # A name from a file must not carry escape codes to the terminal.
        return "\n".join("".join(c if c.isprintable() else " " for c in line) for line in lines)


@cache
def _templates() -> Environment:
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(shown=shown, source=_source, flattened=_flattened)
    return environment


def _source(figure: Figure) -> str:
    from markupsafe import Markup

    from fempde.report.canvas import png

    return Markup("data:image/png;base64," + b64encode(png(figure)).decode())


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> list[tuple[str, str]]:
    """Nested settings by dotted name, at full precision."""
    rows = []
    for name, value in plain(settings).items():
        if isinstance(value, dict) and value:
            rows += _flattened(value, f"{prefix}{name}.")
        elif value is not None:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            rows.append((prefix + name, text))
    return rows
