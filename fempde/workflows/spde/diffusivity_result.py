"""Estimates of the diffusivity, and how they are shown."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from fempde.arrays import Array
from fempde.inputs.messages import counted
from fempde.report.digits import plus_minus, shown
from fempde.report.report import Section, Table
from fempde.results.base import Plot, Result
from fempde.runtime.files import write_table
from fempde.runtime.ranks import generator
from fempde.spde.estimators import Diffusivity
from fempde.spde.joint import Fitted, JointFit
from fempde.spde.measurements import Measurements
from fempde.spde.pointwise import Profile, ProfilePosterior
from fempde.workflows.spde.common import CONVENTION, resolution_lines, with_interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Replicates:
    """`values` and their `sd`, by (replicate, name). NaN marks a refusal, which does not cover."""

    names: list[str]
    truths: Array
    values: Array
    sd: Array

    @property
    def errors(self) -> Array:
        return (self.values - self.truths) / self.sd

    def rows(self) -> list[dict[str, Any]]:
        theory = np.sqrt(np.nanmean(self.sd**2, axis=0))
        columns = {
            "estimator": self.names,
            "coverage": np.mean(np.abs(self.errors) <= special.ndtri(0.975), axis=0),
            "bias_over_sd": (np.nanmean(self.values, axis=0) - self.truths) / theory,
            "variance_over_theory": np.nanvar(self.values, axis=0, ddof=1) / theory**2,
            "refused": np.isnan(self.values).sum(axis=0),
        }
        return [dict(zip(columns, row)) for row in zip(*columns.values())]


@dataclass(frozen=True, eq=False, kw_only=True)
class DiffusivityResult(Result):
    """A constant diffusivity has `estimates`. A varying one has `by_location` and a `profile`.

    `fit.nuisance()` gives what was fitted beside it.
    """

    command, title = "spde diffusivity", "Diffusivity from local measurements"

    measurements: Measurements
    fit: JointFit
    estimates: dict[str, Diffusivity]
    by_location: Profile | None = None
    profile: ProfilePosterior | None = None
    truth: Callable[[Array], Array] | None = None
    replicates: Replicates | None = None
    resolution: dict[str, Any] = field(default_factory=dict)

    @property
    def best(self) -> Diffusivity | None:
        """The estimate that would have the least error, were they all equal."""
        return min(self.estimates.values(), key=lambda each: each.sd**2 / each.value, default=None)

    @cached_property
    def band(self) -> tuple[Array, Array]:
        """The ends of the band that holds the whole profile with the probability 0.95."""
        assert self.profile is not None
        return self.profile.band(generator(self.seed or 0))

    def plot_estimates(self, ax: Axes | None = None) -> Figure:
        from fempde.report import spde_figures

        truth = self._truth_at(self.measurements.probes.centres)
        if (local := self.by_location) is not None:
            return spde_figures.by_location(ax, local.values, local.interval(), truth)
        ranges = {name: (each.value, *each.interval()) for name, each in self.estimates.items()}
        return spde_figures.intervals(ax, ranges, None if truth is None else float(truth.mean()))

    def plot_profile(self, ax: Axes | None = None) -> Figure:
        from fempde.report import spde_figures

        smooth, local = self.profile, self.by_location
        assert smooth is not None and local is not None
        marks, truth = (local.points[:, 0], local.values), self._truth_at(smooth.points)
        x, bands = smooth.points[:, 0], {"95% at once": self.band, "pointwise": smooth.interval()}
        return spde_figures.banded(ax, ("x", "D"), x, smooth.values, bands, truth, marks)

    def plot_posterior(self, ax: Axes | None = None) -> Figure:
        from fempde.report.plot_estimates import posterior

        efficient, truth = (
            self.estimates["efficient"],
            self._truth_at(self.measurements.probes.centres),
        )
        assert efficient.posterior is not None
        mark = None if truth is None else float(truth.mean())
        return posterior(ax, efficient.posterior, "D", normal_sd=efficient.sd, truth=mark)

    def plot_spectrum(self, ax: Axes | None = None) -> Figure:
        from fempde.report import spde_figures

        likelihood = self.fit.likelihood
        frequencies = likelihood.periodogram.angles / self.measurements.dt
        power, fitted = (
            each.mean(axis=0)[:, 0, 0] for each in (likelihood.power, self.fit.expected)
        )
        return spde_figures.spectrum(ax, frequencies, power, fitted)

    def plot_replicates(self, ax: Axes | None = None) -> Figure:
        from fempde.report import spde_figures

        assert self.replicates is not None
        errors = self.replicates.errors
        named = dict(zip(self.estimates, errors.T)) or {"all locations": errors.ravel()}
        return spde_figures.standardised(ax, named)

    @property
    def headline(self) -> str:
        if (best := self.best) is not None:
            return f"D = {plus_minus(best.value, best.sd)}, by the {best.method} estimator."
        assert self.by_location is not None
        values = self.by_location.values
        return f"At the locations, D runs from {shown(values.min())} to {shown(values.max())}."

    @property
    def _nuisance(self) -> dict[str, Fitted]:
        return self.fit.nuisance() if self.measurements.has_nuisance else {}

    def _truth_at(self, points: Array) -> Array | None:
        return None if self.truth is None else self.truth(points)

    def _facts(self) -> dict[str, Any]:
        probes, local = self.measurements.probes, self.by_location
        return {
            "D": self.best and _described(self.best),
            "estimators": {name: _described(each) for name, each in self.estimates.items()},
            "by_location": local and {"values": local.values, "sd": local.sd},
            "bandwidth": self.profile and self.profile.bandwidth,
            "mean_D": self.profile and self.profile.average().summary(),
            "fitted": {
                name: {"value": value, "interval": (low, high)}
                for name, (value, low, high) in self._nuisance.items()
            },
            "kernel": probes.kernel.name,
            "delta": probes.delta,
            "locations": probes.centres,
            "horizon": self.measurements.horizon,
            **self.resolution,
            "rows": self.replicates.rows() if self.replicates else [],
        }

    def _overview(self) -> dict[str, str]:
        lines, probes = {"D": CONVENTION}, self.measurements.probes
        for name, each in self.estimates.items():
            lines[name] = with_interval(each)
        if self.profile is not None:
            lines["mean of D"] = with_interval(self.profile.average())
        for name, fitted in self._nuisance.items():
            value, low, high = (shown(each) for each in fitted)
            lines[f"fitted {name}"] = f"{value} (95%: {low} to {high})"
        if self.replicates is not None:
            label = f"coverage in {len(self.replicates.values):,} replicates"
            shares = {row["estimator"]: row["coverage"] for row in self.replicates.rows()}
            shares = shares if self.estimates else {"on average": np.mean(list(shares.values()))}
            lines[label] = ", ".join(f"{name} {share:.1%}" for name, share in shares.items())
        lines["measured"] = (
            f"{counted(len(probes), 'location')} with delta = {shown(probes.delta)}, "
            f"at {len(self.measurements.values):,} times"
        )
        return lines | resolution_lines(self.resolution)

    def _plots(self) -> list[Plot]:
        applies = {
            self.plot_estimates: True,
            self.plot_profile: self.profile and self.profile.points.shape[1] == 1,
            self.plot_posterior: "efficient" in self.estimates,
            self.plot_spectrum: True,
            self.plot_replicates: self.replicates,
        }
        return [plot for plot, wanted in applies.items() if wanted]

    def _sections(self, figures: dict[str, Figure]) -> list[Section]:
        if self.replicates is None:
            return super()._sections(figures)
        rows, count = self.replicates.rows(), len(self.replicates.values)
        table = Table(
            [list(row.values()) for row in rows], [key.replace("_", " ") for key in rows[0]]
        )
        text = (
            f"By chance alone, coverage varies by {np.sqrt(0.95 * 0.05 / count):.3f}, bias over sd "
            f"by {count**-0.5:.2f} and variance over theory by {np.sqrt(2 / count):.2f}."
        )
        return [*super()._sections(figures), Section("Replicates", text, tables=[table])]

    def _write(self, folder: Path) -> None:
        for name, each in (("locations", self.by_location), ("profile", self.profile)):
            if each is not None:
                table = dict(zip("xyz", each.points.T)) | {"D": each.values, "sd": each.sd}
                table |= zip(("low", "high"), each.interval())
                if each is self.profile:
                    table |= zip(("band_low", "band_high"), self.band)
                write_table(folder / f"{name}.csv", table)
        if (study := self.replicates) is not None:
            replicate, column = np.indices(study.values.shape).reshape(2, -1)
            columns = {"replicate": replicate, "estimator": np.array(study.names)[column]}
            numbers = {"D": study.values.ravel(), "sd": study.sd.ravel()}
            write_table(
                folder / "replicates.csv", columns | numbers | {"truth": study.truths[column]}
            )


def _described(estimate: Diffusivity) -> dict[str, Any]:
    described = {name: value for name, value in vars(estimate).items() if name != "posterior"}
    described["interval"] = estimate.interval()
    if (law := estimate.posterior) is not None:
        described["posterior"] = {"mean": law.mean, "sd": law.sd, "interval": law.interval()}
    return described
