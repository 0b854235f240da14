"""What every result has, and how it is shown and saved."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from fempde.report.digits import shown
from fempde.report.report import Report, Section
from fempde.results.captions import CAPTIONS
from fempde.results.versions import installed
from fempde.runtime.files import move_in, plain, staging, write_json, write_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT = 2  # of everything that `save` writes

type Plot = Callable[[], Figure]


def both_names(theta: float | None) -> dict[str, str]:
    """Lines of an overview for a theta that is known."""
    return {} if theta is None else {"D": shown(theta / 2, 6), "theta = 2D": shown(theta, 6)}


@contextmanager
def _collector_paused() -> Iterator[None]:
    """matplotlib's many small objects set off sweeps of the whole heap, which double its time."""
    running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if running:
            gc.enable()


@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """A subclass names its `command` and `title`, and fills in `headline` and the hooks below it.

    Nothing here communicates, so any one rank may show or save a result.
    """

    command: ClassVar[str] = "result"
    title: ClassVar[str] = "Result"
    has_report: ClassVar[bool] = True  # whether `save` writes report.html
    optional_files: ClassVar[tuple[str, ...]] = ()  # that `save` removes if it does not write them

    seconds: float
    seed: int | None = None
    doubts: tuple[str, ...] = ()  # reasons not to trust the result
    notes: tuple[str, ...] = ()  # worth knowing, but no reason for doubt
    settings: dict[str, Any] = field(default_factory=dict)  # JSON values that repeat the run
    made_with: dict[str, str] | None = None  # the versions, if the result was loaded

    def __init_subclass__(cls) -> None:
        # dataclass keeps a __repr__ that the class itself holds, and would hide an inherited one.
        cls.__repr__ = Result.__repr__  # type: ignore[method-assign]

    @property
    def trusted(self) -> bool:
        return not self.doubts

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.doubts + self.notes

    @property
    def versions(self) -> dict[str, str]:
        return self.made_with or installed()

    def summary(self) -> dict[str, Any]:
        """The content of summary.json."""
        return plain(
            {
                "format": FORMAT,
                "version": self.versions["fempde"],
                "command": self.command,
                "headline": self.headline,
                "trusted": self.trusted,
                "warnings": self.warnings,
                **self._facts(),
                "seconds": self.seconds,
                "seed": self.seed,
                "doubts": self.doubts,
                "overview": self._overview(),
                "settings": self.settings,
                "versions": self.versions,
            }
        )

    def figures(self) -> dict[str, Figure]:
        """Every figure that applies. The one named NAME is also `plot_NAME(ax)`."""
        return {plot.__name__.removeprefix("plot_"): plot() for plot in self._plots()}

    @_collector_paused()
    def report(self, path: str | Path) -> Path:
        """Writes one self-contained HTML file at `path`."""
        page = replace(
            self._opening(),
            sections=self._sections(self.figures()),
            settings={**self.settings, "seed": self.seed},
            versions={**self.versions, "computed in": f"{shown(float(self.seconds), 2)} s"},
        )
        write_text(path, page.html())
        return Path(path)

    @_collector_paused()
    def save(self, folder: str | Path) -> Path:
        """Writes every file of the result. A folder that has summary.json has all the others.

        An earlier result in `folder` stays as it is until this one is whole.
        """
        folder = Path(folder)
        with staging(folder) as staged:
            self._write(staged)
            if self.has_report:
                self.report(staged / "report.html")
            write_json(staged / "summary.json", self.summary())
            outdated = [name for name in self.optional_files if not (staged / name).exists()]
            move_in(staged, folder, voucher="summary.json")
        for name in outdated:
            (folder / name).unlink(missing_ok=True)
        return folder

    def __repr__(self) -> str:
        return self._opening().text()

    def _repr_html_(self) -> str:
        return self._opening().card()

    def _opening(self) -> Report:
        return Report(
            title=self.title,
            headline=self.headline,
            doubts=self.doubts,
            notes=self.notes,
            overview=self._overview(),
        )

    @property
    def headline(self) -> str:
        """The answer in a sentence."""
        return f"{self.title}."

    def _facts(self) -> dict[str, Any]:
        """This command's keys of summary.json."""
        return {}

    def _overview(self) -> dict[str, str]:
        """The few labelled lines under the headline."""
        return {}

    def _plots(self) -> list[Plot]:
        """The `plot_` methods that apply."""
        return []

    def _sections(self, figures: dict[str, Figure]) -> list[Section]:
        """The body of the report."""
        captioned = {CAPTIONS.get(name, name): each for name, each in figures.items()}
        return [Section("Figures", figures=captioned)] if figures else []

    def _write(self, folder: Path) -> None:
        """Writes the files other than report.html and summary.json."""
