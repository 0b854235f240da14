"""The figures of a fit. matplotlib is imported when the first is drawn."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fempde.arrays import Array
from fempde.errors import InputError
from fempde.pde.fields import as_field
from fempde.report.labels import titled
from fempde.results import fit_report, fit_words
from fempde.results.base import Plot
from fempde.results.fit_values import FitValues

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, kw_only=True)
class FitFigures(FitValues):
    def figures(self) -> dict[str, Figure]:
        """Every figure that applies. That of an unknown called h is named "parameter_h"."""
        others = (name for name in self.inferred if name != "D")
        return super().figures() | {
            f"parameter_{name}": self.plot_parameter(name=name) for name in others
        }

    def plot_parameter(self, ax: Axes | None = None, name: str | None = None) -> Figure:
        """The posterior of one of `parameters`: by default, of the first that was inferred."""
        from fempde.report.plot_estimates import posterior

        name = name or next(iter(self.inferred), "D")
        if name not in self.parameters:
            raise InputError(f"There is no {name} among {', '.join(self.parameters)}.")
        if self.parameters[name].sd == 0:
            raise InputError(f"{name} was fixed, so it has no posterior to draw.")
        budget = self.budget if name == "D" and self.identifiable else None
        return posterior(
            ax,
            self.parameters[name],
            titled(fit_words.spelled(name), self.unit(name)),
            normal_sd=budget.absorption_unknown / 2 if budget else None,
            truth=self.truth.parameters.get(name) if self.truth else None,
        )

    def plot_theta(self, ax: Axes | None = None) -> Figure:
        """The posterior of D = theta/2, against the normal law that the theory predicts."""
        return self.plot_parameter(ax, "D")

    def plot_budget(self, ax: Axes | None = None) -> Figure:
        """What each source of error adds to the sd of D, or else of the first unknown."""
        from fempde.report.plot_estimates import bars

        if (budget := self.uncertainty_budget) is None:
            raise InputError("Every number was fixed, so there is no error to account for.")
        sizes = {fit_report.source(name): sd for name, sd in budget.sources.items()}
        label = f"standard uncertainty of {fit_words.spelled(budget.target)}"
        return bars(ax, sizes, titled(label, self.unit(budget.target)))

    def plot_direction(self, ax: Axes | None = None) -> Figure:
        """The least favourable direction."""
        if self.least_favourable_direction is None:
            raise InputError("There is a least favourable direction only if theta and f are free.")
        return self.drawing.direction(ax, self.least_favourable_direction)

    def plot_absorption(self, ax: Axes | None = None) -> Figure:
        """The mean of f; on a line, with its band; if it is a constant, its posterior."""
        from fempde.report import plot_estimates, plot_fields

        drawing, truth = self.drawing, self._true_absorption
        assert self.absorption is not None
        if not self.varying:
            level = None if truth is None or np.ptp(truth) else truth[0]
            return plot_estimates.posterior(
                ax, self.absorption.constant, "absorption f", truth=level
            )
        if drawing.on_line:
            mean, _, *band = self._along_line
            extras: Any = {"band": np.array(band), "truth": truth, "sensors": self._sensors}
            return plot_fields.profile(ax, drawing.view, mean, "absorption f", **extras)
        return drawing.field(ax, self.absorption.summaries[0], "mean of f", span=self._span)

    def plot_absorption_sd(self, ax: Axes | None = None) -> Figure:
        from fempde.report.plot_fields import field

        drawing = self.drawing
        assert self.absorption is not None
        sd = (
            self._along_line[1] if drawing.on_line else drawing.values(self.absorption.summaries[1])
        )
        return field(ax, drawing.view, sd, "sd of f", colours="magma", sensors=self._sensors)

    def plot_true_absorption(self, ax: Axes | None = None) -> Figure:
        """The true f, in the colours of `plot_absorption`."""
        from fempde.report.plot_fields import field

        if self._true_absorption is None:
            raise InputError("This result has no true f.")
        return field(ax, self.drawing.view, self._true_absorption, "true f", span=self._span)

    def plot_readings(self, ax: Axes | None = None) -> Figure:
        """The readings against the fit."""
        from fempde.report.plot_readings import against_fit

        offsets = self.offsets[self.observations.sensor_index]
        return against_fit(ax, self.observations, self.fitted + offsets)

    def plot_residuals(self, ax: Axes | None = None) -> Figure:
        from fempde.report.plot_readings import residuals_in_time

        return residuals_in_time(ax, self.observations, self.residuals)

    def plot_residual_map(self, ax: Axes | None = None) -> Figure:
        from fempde.report.plot_readings import residuals_in_space

        return residuals_in_space(ax, self.observations, self.residuals)

    def plot_trace(self, ax: Axes | None = None, name: str | None = None) -> Figure:
        """The chains of `draws[name]`: by default of the first unknown, or if none, of f."""
        from fempde.report.plot_estimates import trace

        name = name or next(iter(self.inferred), None)
        if name is None:
            if self.absorption is None:
                raise InputError(
                    "Neither a number nor f was inferred, so there is no chain to draw."
                )
            return trace(ax, self.absorption.coefficients[..., 0], "first coefficient of F")
        draws = self.draws["theta"] / 2 if name == "D" else self.draws[name]
        log = bool(0 < 50 * draws.min() < draws.max())
        return trace(ax, draws, titled(fit_words.spelled(name), self.unit(name)), log=log)

    @property
    def _sensors(self) -> Array:
        return self.observations.sensors

    @cached_property
    def _along_line(self) -> Array:
        # On a curve, the kinks of an sd that is interpolated between dofs would show.
        assert self.absorption is not None
        return self.absorption.summarise(self.drawing.values(self.absorption.basis))

    @cached_property
    def _true_absorption(self) -> Array | None:
        if self.truth is None or self.truth.absorption is None:
            return None
        return as_field(self.truth.absorption, "the true f")(self.drawing.view.pieces.points)

    @property
    def _span(self) -> Array:
        assert self.absorption is not None
        mean = self.absorption.summaries[0]
        return mean if self._true_absorption is None else np.r_[mean, self._true_absorption]

    def _plots(self) -> list[Plot]:
        maps = self.varying and not self.drawing.on_line
        # Both come from a linearisation, which means nothing where theta is not determined.
        budget = self.identifiable and self.uncertainty_budget is not None
        direction = self.identifiable and self.least_favourable_direction is not None
        applies: list[tuple[Plot, bool]] = [
            (self.plot_theta, "D" in self.inferred),
            (self.plot_budget, budget),
            (self.plot_direction, self.varying and direction),
            (self.plot_absorption, self.absorption is not None),
            (self.plot_true_absorption, maps and self._true_absorption is not None),
            (self.plot_absorption_sd, self.varying),
            (self.plot_readings, True),
            (self.plot_residuals, True),
            (self.plot_residual_map, len(self._sensors) > 1),
            (self.plot_trace, self.method == "hmc" and bool(self.inferred or self.absorption)),
        ]
        return [plot for plot, wanted in applies if wanted]
