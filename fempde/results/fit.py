"""The result of a fit."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from fempde.errors import InputError
from fempde.inputs.readings import real
from fempde.report.report import Section
from fempde.results import fit_files, fit_report, fit_summary, fit_words
from fempde.results.findings import Prediction
from fempde.results.fit_figures import FitFigures

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, kw_only=True)
class FitResult(FitFigures):
    """The posterior of a fit. `FitValues` lists its fields."""

    command, title = "fit", "Diffusivity and absorption from readings"
    optional_files = ("absorption.vtu", "prediction.csv")

    def predict(self, points: ArrayLike, times: ArrayLike, level: float = 0.95) -> Prediction:
        """u by (time, point), with a band that holds `level` of its posterior.

        Args:
            points: Places in the domain, one a row. Of several runs, in the first's.
            times: From the start on, in the readings' own unit.
            level: The probability within the pointwise band.
        """
        return self._predict(points, times, level, paired=False)

    def predict_at(self, points: ArrayLike, times: ArrayLike, level: float = 0.95) -> Prediction:
        """Like `predict`, with one time for each point."""
        return self._predict(points, times, level, paired=True)

    def _predict(
        self, points: ArrayLike, times: ArrayLike, level: float, paired: bool
    ) -> Prediction:
        if self.predictor is None:
            raise InputError(
                "This result cannot predict: format 1 does not hold the equation's data. "
                "Fit again, or solve the problem at its theta.mean and absorption.mean."
            )
        if not 0 < level < 1:
            raise InputError(f"level must be between 0 and 1, such as 0.95, not {level}.")
        return self.predictor(real(points, "points"), real(times, "times").ravel(), level, paired)

    @property
    def headline(self) -> str:
        return fit_words.headline(self)

    def _facts(self) -> dict[str, Any]:
        return fit_summary.facts(self)

    def _overview(self) -> dict[str, str]:
        return fit_words.overview(self)

    def _sections(self, figures: dict[str, Figure]) -> list[Section]:
        return fit_report.sections(self, figures)

    def _write(self, folder: Path) -> None:
        fit_files.write(self, folder)
