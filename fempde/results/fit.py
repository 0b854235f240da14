"""The result of a fit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fempde.arrays import Array
from fempde.bayes.estimate import Estimate
from fempde.errors import InputError
from fempde.inputs.observations import Observations, Points
from fempde.inputs.readings import real
from fempde.pde.fields import FieldLike, as_field
from fempde.report.layout import Layout
from fempde.report.report import Section
from fempde.results import fit_files, fit_words
from fempde.results.absorption import AbsorptionPosterior
from fempde.results.base import Plot, Result
from fempde.results.drawing import Drawing
from fempde.results.findings import Challenge, ErrorBudget, NoiseEstimate, SensorErrors, Uncertainty

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Prediction:
    """u with its pointwise credible band."""

    mean: Array
    sd: Array
    lower: Array
    upper: Array


@dataclass(frozen=True)
class Truth:
    """What the readings were simulated from. It is only drawn."""

    theta: float | None = None
    absorption: FieldLike | None = None  # a callable takes x of shape (3, n), as elsewhere


@dataclass(frozen=True, eq=False, kw_only=True)
class FitResult(Result):
    command, title = "fit", "Diffusivity and absorption from readings"
    optional_files = ("absorption.vtu", "prediction.csv")

    method: str  # "hmc" or "laplace"
    parameters: dict[str, Estimate]  # D and the named unknowns
    absorption: AbsorptionPosterior | None  # None when f is known
    draws: dict[str, Array]  # by (chain, draw): theta, the other unknowns, f's learned scales
    ess: float | None
    rhat: float | None
    gradients: int  # in warm-up and sampling
    acceptance: float | None
    failures: int  # proposals rejected because the solver failed
    unknowns: int
    degree: int
    cells: int
    modes: int
    mesh_bias: float  # this estimate minus the exact model's, in sd of theta
    identifiable: bool
    noise: NoiseEstimate
    budget: ErrorBudget | None  # None when theta is fixed
    least_favourable_direction: Array | None  # df/dtheta on absorption.space that best mimics theta
    observations: Observations  # as fitted: a large image is binned
    fitted: Array  # one for each of those readings, without the sensors' offsets
    offsets: Array  # one for each sensor
    instrument: dict[str, SensorErrors] = field(default_factory=dict)  # gains, lags, positions
    frame_gains: Array | None = None  # one for each frame of a camera
    noise_profile: Array | None = None  # each reading's sd over the typical one, if it was learned
    uncertainty: Uncertainty | None = None
    challenges: tuple[Challenge, ...] = ()
    log_evidence: float | None = None  # the log marginal likelihood, by Laplace
    runs: tuple[FitResult, ...] = ()  # of several, each fitted alone; the rest here is the first's
    between_runs_sd: float | None = None
    predictor: Callable[[Array, Array, float, bool], Prediction] | None = None
    predicted: tuple[Points, Prediction] | None = None  # what `save` writes to prediction.csv
    truth: Truth | None = None

    @property
    def D(self) -> Estimate:
        """The physical diffusivity, theta/2."""
        if "D" not in self.parameters:
            raise InputError(
                f"No unknown is called D. `parameters` has {', '.join(self.parameters)}."
            )
        return self.parameters["D"]

    @property
    def theta(self) -> Estimate:
        return self.D.scaled(2)

    @property
    def varying(self) -> bool:
        """Whether f was inferred as a field, being neither known nor taken as constant."""
        return self.absorption is not None and self.absorption.varies is not None

    @cached_property
    def residuals(self) -> Array:
        """Each reading less the fit and its sensor's offset, in sd of its noise."""
        readings = self.observations
        misfit = readings.values - self.fitted - self.offsets[readings.sensor_index]
        # A learned level of noise rescales the readings' own sd.
        shape = 1 if readings.sd is None else readings.sd / np.sqrt(np.mean(readings.sd**2))
        profile = 1 if self.noise_profile is None else self.noise_profile
        return misfit / ((self.noise.sd or 1) * shape * profile)

    def predict(self, points: ArrayLike, times: ArrayLike, level: float = 0.95) -> Prediction:
        """u by (time, point), with a band that holds `level` of its posterior."""
        return self._predict(points, times, level, paired=False)

    def predict_at(self, points: ArrayLike, times: ArrayLike, level: float = 0.95) -> Prediction:
        """Like `predict`, with one time for each point."""
        return self._predict(points, times, level, paired=True)

    def _predict(
        self, points: ArrayLike, times: ArrayLike, level: float, paired: bool
    ) -> Prediction:
        if self.predictor is None:
            raise InputError(
                "This result cannot predict: a saved result does not hold the equation's data. "
                "Fit again, or solve the problem at its theta.mean and absorption.mean."
            )
        if not 0 < level < 1:
            raise InputError(f"level must be between 0 and 1, such as 0.95, not {level}.")
        return self.predictor(real(points, "points"), real(times, "times").ravel(), level, paired)

    def plot_theta(self, ax: Axes | None = None) -> Figure:
        """The posterior of theta, against the normal law that the theory predicts."""
        from fempde.report.plot_estimates import posterior

        if self.theta.sd == 0:
            raise InputError("theta was fixed, so it has no posterior to draw.")
        return posterior(
            ax,
            self.theta,
            "θ, and under it D = θ/2",
            normal_sd=self.budget.absorption_unknown if self.budget and self.identifiable else None,
            truth=self.truth.theta if self.truth else None,
            halved=True,
        )

    def plot_budget(self, ax: Axes | None = None) -> Figure:
        """What sets the error in theta."""
        from fempde.report.plot_estimates import bars

        if self.budget is None:
            raise InputError("theta was fixed, so it has no error.")
        return bars(ax, fit_words.errors(self), "error in θ (halve it for D)")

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
        """The chains of `draws[name]`: by default of theta, or if that is fixed, of f."""
        from fempde.report.plot_estimates import trace

        if name is None and self.theta.sd == 0 and self.absorption is not None:
            return trace(ax, self.absorption.coefficients[..., 0], "first coefficient of F")
        if name is None or name == "theta":
            return trace(ax, self.draws["theta"], "θ = 2D", log=not self.identifiable)
        return trace(ax, self.draws[name], name, log=True)

    @cached_property
    def drawing(self) -> Drawing:
        """Draws any field of `absorption.space`."""
        if self.absorption is None:
            raise InputError("f was known, so it has no posterior to draw.")
        return Drawing(Layout.of(self.absorption.space))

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
        budget = self.identifiable and self.budget is not None
        direction = self.identifiable and self.least_favourable_direction is not None
        applies: list[tuple[Plot, bool]] = [
            (self.plot_theta, self.theta.sd > 0),
            (self.plot_budget, budget),
            (self.plot_direction, self.varying and direction),
            (self.plot_absorption, self.absorption is not None),
            (self.plot_true_absorption, maps and self._true_absorption is not None),
            (self.plot_absorption_sd, self.varying),
            (self.plot_readings, True),
            (self.plot_residuals, True),
            (self.plot_residual_map, len(self._sensors) > 1),
            (self.plot_trace, self.method == "hmc"),
        ]
        return [plot for plot, wanted in applies if wanted]

    @property
    def headline(self) -> str:
        return fit_words.headline(self)

    def _facts(self) -> dict[str, Any]:
        return fit_files.facts(self)

    def _overview(self) -> dict[str, str]:
        return fit_words.overview(self)

    def _sections(self, figures: dict[str, Figure]) -> list[Section]:
        return fit_words.sections(self, figures)

    def _write(self, folder: Path) -> None:
        fit_files.write(self, folder)
