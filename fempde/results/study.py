"""The result of repeating simulate and fit."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fempde.arrays import Array
from fempde.report.digits import shown
from fempde.report.report import Section, Table
from fempde.results.base import Plot, Result, both_names
from fempde.runtime.files import write_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLUMNS = {
    "coverage": {
        "replicates": "data sets",
        "coverage": "coverage",
        "coverage_error": "its error",
        "trusted_and_wrong": "trusted and wrong",
        "band_coverage": "coverage of f",
        "bias_over_sd": "bias / sd",
        "sd": "sd of θ",
        "sd_over_efficient": "sd / efficient",
        "total_variation": "total variation",
        "doubted": "share in doubt",
    },
    "contraction": {
        "error_u": "error in u",
        "error_theta": "error in θ",
        "error_F": "error in F",
        "rate_u": "rate for u",
        "rate_parameters": "rate for θ and F",
    },
}
_IN_OVERVIEW = {
    "bias_over_sd": "bias/sd",
    "sd_over_efficient": "sd/efficient",
    "total_variation": "total variation",
}
_OF_EACH = {
    "value": "true value",
    "coverage": "coverage",
    "trusted_and_wrong": "trusted and wrong",
    "bias_over_sd": "bias / sd",
    "sd": "sd",
    "sd_over_efficient": "sd / efficient",
}
_CAPTIONS = {
    "intervals": "The 95% interval of θ from each data set, of up to 100 at the largest n.",
    "standardised": "The errors in θ over their posterior sd. The theorem says they are normal.",
    "coverage": "How often the 95% interval held the true θ, with two binomial standard errors, "
    "and how much of the true f lay in its 95% band.",
    "sd": "The posterior sd of θ, and the least that the information allows. Halve both for D.",
    "total_variation": "The distance from the posterior of θ to the theorem's normal law.",
    "error_u": "The error in u. The theorem's rate is drawn through the first point.",
    "error_parameters": "The errors in θ and F. The theorem says that they fall at least as "
    "fast as its rate, which is drawn through the highest first point.",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class StudyResult(Result):
    """`rows` has one entry for each n, and `replicates` one for each data set.

    A row: n, replicates, coverage, coverage_error, band_coverage, bias, bias_over_sd, sd,
    efficient_sd, sd_over_efficient, total_variation, the shares trusted, doubted and
    trusted_and_wrong, error_u, error_theta, error_F, rate_u and rate_parameters (the theorem's
    delta_n and its power). Its `parameters` has the true value, coverage and sd of each unknown.
    A replicate: n, replicate, mean, sd, lower, upper, covered, band_coverage, centre (of the
    theorem's normal law), total_variation, error_u, error_theta, error_F, trusted. Each unknown
    has the five from mean to covered too, as in mean_D.
    Without a name, a figure is of theta, or of the first unknown if there is no D.
    What does not apply, such as the theorem's law under a design of sensors, is None.
    """

    command, title = "study", "Repeated simulation and fit"

    kind: str  # "coverage" or "contraction"
    method: str
    theta: float | None
    rows: tuple[dict[str, Any], ...]
    replicates: tuple[dict[str, float | None], ...]

    def column(self, name: str) -> list[float | None]:
        """One entry for each n."""
        return [row.get(name) for row in self.rows]

    @property
    def _subject(self) -> tuple[str, float]:
        """The symbol and the true value of the number that the figures are of."""
        if self.theta is not None:
            return "θ", self.theta
        name, own = next(iter(self.rows[0]["parameters"].items()))
        return name, own["value"]

    def _said(self, text: str) -> str:
        if self.theta is not None:
            return text
        return text.replace("θ", self._subject[0]).replace(" Halve both for D.", "")

    def plot_coverage(self, ax: Axes | None = None) -> Figure:
        from fempde.report.canvas import GREEN, INK
        from fempde.report.plot_curves import Curve

        errors = [error and 2 * error for error in self.column("coverage_error")]
        series = [
            Curve(self._subject[0], self.column("coverage"), errors),
            Curve("f", self.column("band_coverage"), colour=GREEN),
            Curve("95%", [0.95] * len(self.rows), reference=True, colour=INK),
        ]
        figure = self._against_n(ax, series, "coverage", log="x")
        drawn = ax or figure.axes[0]
        low = min(drawn.get_ylim()[0], 0.88)
        drawn.set_ylim(low, 1 + (1 - low) / 25)
        return figure

    def plot_intervals(self, ax: Axes | None = None) -> Figure:
        """The 95% interval from each data set at the largest n."""
        from fempde.report.plot_estimates import repeated

        means, lows, highs = self._at_largest_n("mean", "lower", "upper")
        figure = repeated(ax, means, lows, highs, self._subject[1])
        if self.theta is None:
            (ax or figure.axes[0]).set_ylabel(self._subject[0])
        return figure

    def plot_standardised(self, ax: Axes | None = None) -> Figure:
        """The errors in theta at the largest n, each over its posterior sd."""
        from fempde.report.spde_figures import standardised

        means, sds = self._at_largest_n("mean", "sd")
        name, value = self._subject
        return standardised(ax, {name: (means - value) / sds})

    def _at_largest_n(self, *keys: str) -> Array:
        last = [each for each in self.replicates if each["n"] == self.rows[-1]["n"]]
        return np.array([[each[key] for each in last] for key in keys], dtype=float)

    def plot_sd(self, ax: Axes | None = None) -> Figure:
        from fempde.report.canvas import INK
        from fempde.report.plot_curves import Curve

        bound = Curve("efficient", self.column("efficient_sd"), reference=True, colour=INK)
        series = [Curve("posterior", self.column("sd")), *[bound] * any(bound.values)]
        return self._against_n(ax, series, self._said("sd of θ"))

    def plot_total_variation(self, ax: Axes | None = None) -> Figure:
        from fempde.report.plot_curves import Curve

        return self._against_n(ax, [Curve("", self.column("total_variation"))], "total variation")

    def plot_error_u(self, ax: Axes | None = None) -> Figure:
        return self._errors(ax, {"error_u": "u"}, "rate_u")

    def plot_error_parameters(self, ax: Axes | None = None) -> Figure:
        return self._errors(
            ax, {"error_theta": self._subject[0], "error_F": "F"}, "rate_parameters"
        )

    def _errors(self, ax: Axes | None, labels: dict[str, str], rate: str) -> Figure:
        from fempde.report.canvas import COLOURS, INK
        from fempde.report.plot_curves import Curve

        series = [Curve(labels[key], self.column(key), colour=c) for key, c in zip(labels, COLOURS)]
        # A rate says nothing of the constant in front of it.
        start, rates = max(each.values[0] or 0 for each in series), self.column(rate)
        if first := rates[0]:
            scaled = [each and each * start / first for each in rates]
            series.append(Curve("theorem's rate", scaled, reference=True, colour=INK))
        return self._against_n(ax, series, "error")

    def _against_n(self, ax: Axes | None, series: list[Any], label: str, log: str = "xy") -> Figure:
        from fempde.report.plot_curves import curves

        return curves(ax, self.column("n"), series, ("n", label), log=log)

    @property
    def headline(self) -> str:
        first, last = self.rows[0], self.rows[-1]
        other = self._subject[0] if self.theta is None else None
        if self.kind == "contraction" and len(self.rows) > 1:
            keys = {"u": "error_u", other or "theta": "error_theta", "F": "error_F"}
            changes = [
                f"in {name} from {shown(first[key], 2)} to {shown(last[key], 2)}"
                for name, key in keys.items()
                if first.get(key) is not None
            ]
            span = f"From n = {_size(first)} to {_size(last)}"
            return f"{span} the error went {', '.join(changes)}."
        shares = [f"{_percent(row['coverage'])} of fits at n = {_size(row)}" for row in self.rows]
        return f"The 95% interval held the true {other or 'diffusivity'} in {', '.join(shares)}."

    def _facts(self) -> dict[str, Any]:
        known = {"theta": self.theta, "D": self.theta and self.theta / 2}
        return {"kind": self.kind, "method": self.method, **known, "rows": self.rows}

    def _overview(self) -> dict[str, str]:
        lines = {f"true {name}": value for name, value in both_names(self.theta).items()}
        lines["fits"] = f"{len(self.replicates):,} by {self.method}"
        for row in self.rows:
            line = f"coverage {_percent(row['coverage'])} ± {_percent(row.get('coverage_error'))}"
            for key, label in _IN_OVERVIEW.items():
                line += "" if row.get(key) is None else f", {label} {row[key]:.2f}"
            if row.get("trusted") is not None:
                line += f", trusted {_percent(row['trusted'])}"
                line += f", trusted and wrong {_percent(row['trusted_and_wrong'])}"
            lines[f"n = {_size(row)}"] = line
            for name, own in _several(row).items():
                lines[f"{name} at n = {_size(row)}"] = (
                    f"coverage {_percent(own['coverage'])}, sd {shown(own['sd'], 2)}"
                )
        return lines

    def _plots(self) -> list[Plot]:
        needs: dict[str, Plot] = {
            "coverage": self.plot_coverage,
            "sd": self.plot_sd,
            "total_variation": self.plot_total_variation,
            "error_u": self.plot_error_u,
            "error_theta": self.plot_error_parameters,
        }
        trends = [plot for key, plot in needs.items() if key == "coverage" or any(self.column(key))]
        spread = [self.plot_standardised] if self.rows[-1].get("sd") else []
        # At a single n, a trend would be one dot.
        return [self.plot_intervals, *(trends if len(self.rows) > 1 else spread)]

    def _sections(self, figures: dict[str, Figure]) -> list[Section]:
        sections = []
        for kind in sorted(_COLUMNS, key=lambda kind: kind != self.kind):
            keys = [key for key in _COLUMNS[kind] if set(self.column(key)) != {None}]
            table = Table(
                [[_size(row), *(row.get(key) for key in keys)] for row in self.rows],
                ["n", *(self._said(_COLUMNS[kind][key]) for key in keys)],
            )
            own = {
                self._said(_CAPTIONS[name]): figure
                for name, figure in figures.items()
                if name.startswith("error") == (kind == "contraction")
            }
            if own or keys:
                sections.append(Section(kind.capitalize(), figures=own, tables=[table]))
        each = [
            [_size(row), name, *(own[key] for key in _OF_EACH)]
            for row in self.rows
            for name, own in _several(row).items()
        ]
        table = Table(each, ["n", "unknown", *_OF_EACH.values()])
        return sections + [Section("Each unknown", tables=[table])] * bool(each)

    def _write(self, folder: Path) -> None:
        names = dict.fromkeys(name for each in self.replicates for name in each)
        columns: Any = {name: [each.get(name) for each in self.replicates] for name in names}
        write_table(folder / "replicates.csv", columns)


def _several(row: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Each unknown's figures, unless the row's own say it all."""
    return row["parameters"] if len(row.get("parameters", ())) > 1 else {}


def _size(row: dict[str, float | None]) -> str:
    return shown(row["n"] and float(row["n"]))


def _percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}"
