"""The figures of a fit. matplotlib is imported when the first is drawn."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fempde.arrays import Array
from fempde.errors import InputError
from fempde.inputs.observations import Observations
from fempde.pde.fields import as_field
from fempde.report.labels import titled
from fempde.results import fit_report, fit_words
from fempde.results.base import Plot
from fempde.results.findings import Truth
from fempde.results.fit_values import FitValues

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_RUNS_DRAWN = 7
# Below these a figure would show nothing.
SLIGHT_SOURCE = 0.02  # of the largest in the budget
SLIGHT_FLICKER = 0.002
SLIGHT_SCORES = 0.5  # learned offsets take up the sensors' mean residuals


@dataclass(frozen=True, eq=False, kw_only=True)
class FitFigures(FitValues):
    def figures(self) -> dict[str, Figure]:
        """Every figure that applies, by the name of its `plot_` method.

        That of an unknown h is "parameter_h", and the readings of run 2 are "run_2".
        """
        others = (name for name in self.inferred if name != "D")
        return {
            **super().figures(),
            **{f"parameter_{name}": self.plot_parameter(name=name) for name in others},
            **{
                f"run_{k}": run.plot_recovery() if run._is_film else run.plot_readings()
                for k, run in enumerate(self.runs[1:MOST_RUNS_DRAWN], 2)
            },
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

    def plot_runs(self, ax: Axes | None = None, name: str | None = None) -> Figure:
        """Each run's own interval beside the shared one: by default, of D."""
        from fempde.report.plot_estimates import intervals

        name = name or next(iter(self._shared), "D")
        if name not in self._shared:
            raise InputError(f"This fit has no runs that share an unknown {name}.")
        own = {
            f"run {k}": run.inferred[name]
            for k, run in enumerate(self.runs, 1)
            if name in run.inferred
        }
        label, truth = titled(fit_words.spelled(name), self.unit(name)), self.truth or Truth()
        return intervals(ax, own, self.parameters[name], label, truth.parameters.get(name))

    def plot_budget(self, ax: Axes | None = None) -> Figure:
        """What each source of error adds to the sd of D, or else of the first unknown."""
        from fempde.report.plot_estimates import bars

        if (budget := self.uncertainty_budget) is None:
            raise InputError("Every number was fixed, so there is no error to account for.")
        ranked = sorted(budget.sources.items(), key=lambda each: -each[1])
        sizes = {
            fit_report.source(name): sd
            for k, (name, sd) in enumerate(ranked)
            if k < 3 or sd > SLIGHT_SOURCE * ranked[0][1]
        }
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
                ax, self.absorption.constant, self._rate("absorption f"), truth=level
            )
        if drawing.on_line:
            mean, _, *band = self._along_line
            extras: Any = {"band": np.array(band), "truth": truth, "sensors": self._sensors}
            return plot_fields.profile(ax, drawing.view, mean, self._rate("absorption f"), **extras)
        return drawing.field(
            ax, self.absorption.summaries[0], self._rate("mean of f"), span=self._span
        )

    def plot_absorption_sd(self, ax: Axes | None = None) -> Figure:
        from fempde.report.plot_fields import field

        drawing = self.drawing
        assert self.absorption is not None
        sd = (
            self._along_line[1] if drawing.on_line else drawing.values(self.absorption.summaries[1])
        )
        return field(
            ax, drawing.view, sd, self._rate("sd of f"), colours="magma", sensors=self._sensors
        )

    def plot_true_absorption(self, ax: Axes | None = None) -> Figure:
        """The true f, in the colours of `plot_absorption`."""
        from fempde.report.plot_fields import field

        if self._true_absorption is None:
            raise InputError("This result has no true f.")
        return field(
            ax, self.drawing.view, self._true_absorption, self._rate("true f"), span=self._span
        )

    def plot_readings(self, ax: Axes | None = None) -> Figure:
        """The readings against the fit."""
        from fempde.report.plot_readings import against_fit

        return against_fit(ax, self.observations, self.shown)

    def plot_recovery(self, ax: Axes | None = None) -> Figure:
        """The recovery curve of a stack of images, corrected for the frames' gains."""
        from fempde.report.plot_images import recovery

        return recovery(ax, self._stack, self.shown, self.frame_gains)

    def plot_frames(self, ax: Axes | None = None) -> Figure:
        """Some frames of a stack: the data, the model and the residual."""
        from fempde.report.plot_images import frames

        return frames(ax, self._stack, self.shown, self.residuals)

    def plot_gains(self, ax: Axes | None = None) -> Figure:
        """Each sensor's error in gain."""
        return self._plot_errors(ax, "gains", "error in gain")

    def plot_lags(self, ax: Axes | None = None) -> Figure:
        """Each sensor's lag."""
        return self._plot_errors(ax, "lags", "lag")

    def plot_positions(self, ax: Axes | None = None) -> Figure:
        """Each sensor's shift from its stated position."""
        return self._plot_errors(ax, "positions", "shift in position")

    def plot_frame_gains(self, ax: Axes | None = None) -> Figure:
        """Each frame's gain."""
        from fempde.report.plot_instrument import frame_gains

        if self.frame_gains is None:
            raise InputError("This fit has no gains of frames.")
        return frame_gains(ax, self.observations, self.frame_gains)

    def plot_residuals(self, ax: Axes | None = None) -> Figure:
        from fempde.report.plot_readings import residuals_in_time

        return residuals_in_time(ax, self.observations, self.residuals)

    def plot_residual_map(self, ax: Axes | None = None) -> Figure:
        from fempde.report.plot_readings import residuals_in_space

        return residuals_in_space(ax, self.observations, self._scores)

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

    def _plot_errors(self, ax: Axes | None, name: str, label: str) -> Figure:
        from fempde.report.plot_instrument import sensor_errors

        if name not in self.instrument:
            raise InputError(f"This fit took the sensors' {name} to be exact.")
        errors, (factor, unit) = self.instrument[name], self.sensor_unit(name)
        sd = None if errors.sd is None else factor * errors.sd
        return sensor_errors(ax, self.observations, factor * errors.mean, sd, titled(label, unit))

    def _shows(self, name: str) -> bool:
        """Whether the readings tell some sensor's error of this kind from zero."""
        if (errors := self.instrument.get(name)) is None or errors.mean.size == 1:
            return False
        if errors.sd is None:  # then most of the errors' variance should have been found
            return bool(np.mean(errors.mean**2) > errors.scale**2 / 2 > 0)
        return bool((np.abs(errors.mean) > 2 * errors.sd).any())

    def _rate(self, name: str) -> str:
        return titled(name, self.labels.rate)

    @property
    def _shared(self) -> list[str]:
        return [name for name in self.inferred if sum(name in r.inferred for r in self.runs) > 1]

    @property
    def _is_film(self) -> bool:
        return self.observations.camera is not None and len(self.observations.times) > 2

    @property
    def _stack(self) -> Observations:
        if self.observations.camera is None:
            raise InputError("These readings are not a stack of images.")
        return self.observations

    @cached_property
    def _scores(self) -> Array:
        """Each sensor's mean residual over its standard error, were the residuals independent."""
        sensor = self.observations.sensor_index
        return np.bincount(sensor, self.residuals) / np.sqrt(np.bincount(sensor).clip(1))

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
        pattern, gains = np.mean(self._scores**2) > SLIGHT_SCORES**2, self.frame_gains
        applies: list[tuple[Plot, bool]] = [
            (self.plot_theta, "D" in self.inferred),
            (self.plot_runs, bool(self._shared)),
            (self.plot_budget, budget),
            (self.plot_direction, self.varying and direction),
            (self.plot_absorption, self.absorption is not None),
            (self.plot_true_absorption, maps and self._true_absorption is not None),
            (self.plot_absorption_sd, self.varying),
            (self.plot_readings, True),
            (self.plot_recovery, self._is_film),
            (self.plot_frames, self.observations.camera is not None),
            (self.plot_residuals, True),
            (self.plot_residual_map, len(self._sensors) > 1 and pattern),
            (self.plot_gains, self._shows("gains")),
            (self.plot_lags, self._shows("lags")),
            (self.plot_positions, self._shows("positions")),
            (self.plot_frame_gains, gains is not None and np.ptp(gains) > SLIGHT_FLICKER),
            (self.plot_trace, self.method == "hmc" and bool(self.inferred or self.absorption)),
        ]
        return [plot for plot, wanted in applies if wanted]
