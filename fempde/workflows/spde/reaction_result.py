"""The reaction's posterior, and how it is shown."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fempde.arrays import Array
from fempde.report.digits import shown
from fempde.report.report import Section, Table
from fempde.results.base import Plot, Result
from fempde.runtime.files import write_table
from fempde.runtime.ranks import generator
from fempde.spde.equation import Reaction
from fempde.spde.gaussian import Normal
from fempde.spde.reaction import ReactionPosterior
from fempde.workflows.spde.common import resolution_lines, with_interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, kw_only=True)
class ReactionResult(Result):
    command, title = "spde reaction", "Posterior of the reaction"

    posterior: ReactionPosterior
    truth: Reaction | None = None
    replicates: tuple[dict[str, float], ...] = ()
    resolution: dict[str, Any] = field(default_factory=dict)
    ranges: tuple[tuple[float, float], ...] = ()  # of u; by default, where X spends 95% of its time

    @cached_property
    def functionals(self) -> list[tuple[str, tuple[float, float], Normal]]:
        """The mean and the slope of f over each of `ranges`."""
        kinds = {"mean": self.posterior.mean_over, "slope": self.posterior.slope_over}
        ranges = self.ranges or [self.posterior.visited()]
        return [(kind, ends, of(*ends)) for ends in ranges for kind, of in kinds.items()]

    @cached_property
    def curve(self) -> dict[str, Array]:
        """The mean and the 95% bands, over the values that X takes all but 0.1% of the time."""
        u = np.linspace(*self.posterior.visited(0.999), 201)
        low, high = self.posterior.band(u)
        lowest, highest = self.posterior.band(u, simultaneous=generator(self.seed or 0))
        centre = {"u": u, "mean": self.posterior.mean(u), "sd": self.posterior.sd(u)}
        return centre | {"low": low, "high": high, "band_low": lowest, "band_high": highest}

    @cached_property
    def rows(self) -> list[dict[str, float]]:
        """For each sigma, the root mean square errors, the coverage, and h_sigma(f, 0)^2."""
        rows = []
        for sigma in dict.fromkeys(record["sigma"] for record in self.replicates):
            own = [record for record in self.replicates if record["sigma"] == sigma]
            columns = {key: np.array([record[key] for record in own]) for key in own[0]}
            rows.append(
                {
                    "sigma": sigma,
                    "error": np.sqrt(np.mean(columns["error"] ** 2)),
                    "distance": np.sqrt(np.mean(columns["distance"] ** 2)),
                    "coverage": columns["coverage"].mean(),
                    "squared_size": columns["squared_size"].mean(),
                    "squared_size_sd": columns["squared_size"].std(ddof=1),
                }
            )
        return rows

    def plot_reaction(self, ax: Axes | None = None) -> Figure:
        from fempde.report import spde_figures

        curve, u = self.curve, self.curve["u"]
        bands = {
            "95% at once": (curve["band_low"], curve["band_high"]),
            "pointwise": (curve["low"], curve["high"]),
        }
        truth = None if self.truth is None else self.truth(u)
        return spde_figures.banded(ax, ("u", "f(u)"), u, curve["mean"], bands, truth)

    def plot_contraction(self, ax: Axes | None = None) -> Figure:
        from fempde.report import canvas
        from fempde.report.plot_curves import Curve, curves

        sigma, error, distance = (
            np.array([row[key] for row in self.rows]) for key in ("sigma", "error", "distance")
        )
        power = 2 * self.posterior.prior.smoothness / (2 * self.posterior.prior.smoothness + 1)
        rate = distance[0] * (sigma / sigma[0]) ** power
        series = [
            Curve("L2", error.tolist()),
            Curve("h_sigma", distance.tolist(), colour=canvas.GREEN),
            Curve(f"sigma^{power:.2f}", rate.tolist(), reference=True, colour=canvas.INK),
        ]
        return curves(ax, sigma.tolist(), series, ("sigma", "error of the mean"), log="xy")

    @property
    def headline(self) -> str:
        low, high = self.posterior.visited()
        typical = np.median(self.posterior.sd(np.linspace(low, high, 101)))
        return (
            f"From u = {shown(low, 2)} to {shown(high, 2)}, where X spends 95% of its time, "
            f"the reaction is known to about ±{shown(typical, 2)}."
        )

    @property
    def _distance(self) -> float | None:
        return self.truth and self.posterior.distance(self.posterior.mean, self.truth)

    def _facts(self) -> dict[str, Any]:
        prior, fitted = self.posterior.prior, self.posterior.diffusivity
        return {
            "coefficients": self.posterior.coefficients,
            "coefficient_sd": np.sqrt(np.diag(self.posterior.covariance)),
            "visited": self.posterior.visited(),
            "outside": self.posterior.outside,
            "prior": {
                "range": prior.bounds,
                "amplitude": prior.amplitude,
                "smoothness": prior.smoothness,
            },
            "D": fitted and fitted.summary(),
            "functionals": [
                {"kind": kind, "range": ends, **each.summary()}
                for kind, ends, each in self.functionals
            ],
            "distance": self._distance,
            **self.resolution,
            "rows": self.rows,
        }

    def _overview(self) -> dict[str, str]:
        lines = {} if self.truth is None else {"h_sigma from the truth": shown(self._distance)}
        if self.posterior.diffusivity is not None:
            lines["D"] = with_interval(self.posterior.diffusivity)
        for kind, (low, high), each in self.functionals:
            lines[f"{kind} of f from {shown(low)} to {shown(high)}"] = with_interval(each)
        for row in self.rows:
            lines[f"sigma = {row['sigma']:g}"] = (
                f"L2 error {shown(row['error'], 2)}, h_sigma {shown(row['distance'], 2)}, "
                f"pointwise coverage {row['coverage']:.0%}"
            )
        return lines | resolution_lines(self.resolution)

    def _plots(self) -> list[Plot]:
        return [self.plot_reaction, *([self.plot_contraction] if len(self.rows) > 1 else [])]

    def _sections(self, figures: dict[str, Figure]) -> list[Section]:
        header = ["sigma", "L2 error", "h_sigma error", "coverage", "h_sigma(f, 0)^2", "its sd"]
        table = Table([list(row.values()) for row in self.rows], header)
        text = "The L2 error and the coverage are over the middle half of the prior's range."
        study = [Section("Replicates", text, tables=[table])] if self.rows else []
        return super()._sections(figures) + study

    def _write(self, folder: Path) -> None:
        write_table(folder / "reaction.csv", self.curve)
        if self.replicates:
            columns = {key: [each[key] for each in self.replicates] for key in self.replicates[0]}
            write_table(folder / "replicates.csv", columns)
