import re
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from matplotlib.figure import Figure
from output import made_up

from fempde.bayes.estimate import Estimate
from fempde.report.canvas import png
from fempde.results.findings import Truth
from fempde.results.mesh import MeshResult

AWKWARD = r"<script>$\nope{$</script>"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def assert_legible(figure):
    """Something is drawn, and no label falls off the edge."""
    png(figure)
    assert figure.axes[0].has_data()
    drawn, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
    assert min(drawn.x0, drawn.y0, width - drawn.x1, height - drawn.y1) > -0.01


@pytest.mark.parametrize("name", made_up.MESHES)
def test_every_geometry_is_drawn(name):
    mesh = made_up.MESHES[name]()
    result = made_up.fit(mesh, truth=Truth(0.1, "1 + x"))
    for figure in (result.plot_absorption(), MeshResult(mesh, name).plot_mesh()):
        assert_legible(figure)


def test_the_colours_of_a_map_are_those_of_the_field_at_that_place():
    from matplotlib import colormaps

    result = made_up.fit(made_up.box(2, 3, periodic=True), truth=Truth(absorption="3*x"))
    png(figure := result.plot_true_absorption())
    pixels = np.asarray(figure.canvas.buffer_rgba())[::-1] / 255
    for x, y in [(0.05, 0.5), (0.5, 0.95), (0.95, 0.1)]:
        column, row = figure.axes[0].transData.transform((x, y)).astype(int)
        assert pixels[row, column] == pytest.approx(colormaps["viridis"](x), abs=0.03)


def test_a_report_is_whole_in_itself_and_shows_names_as_text(tmp_path):
    result = made_up.fit(made_up.box(2, 2), doubts=(AWKWARD,), settings={AWKWARD: AWKWARD})
    readings = replace(result.observations, source=AWKWARD, sensor_names=(r"$\nope$",) * 7)
    result = replace(result, observations=readings)
    page = Page(result.report(tmp_path / "report.html").read_text())
    assert "script" not in page.tags | Page(result._repr_html_()).tags
    assert page.text.count(AWKWARD) == 4
    assert f"D = {result.draws['theta'].mean() / 2:.5f}" in page.text
    assert "not to be trusted" in page.text
    assert len(page.sources) == 9
    assert all(source.startswith("data:image/png") for source in page.sources)


def test_a_boundary_may_have_any_name():
    mesh = made_up.box(2, 2)
    names = dict(zip([r"$\nope{$", "_under", "入口"], mesh.boundaries.values()))
    figure = MeshResult(replace(mesh, boundaries=names), "a").plot_mesh()
    png(figure)
    assert len(figure.axes[0].get_legend().get_texts()) == 3


def test_a_fit_shows_only_the_figures_that_apply(tmp_path):
    def shown(result):
        result.save(tmp_path)
        return set(result.figures()) - {"readings", "residuals", "residual_map"}

    mesh, fixed = made_up.box(1, 4), np.full((4, 100), 0.1)
    without = {"least_favourable_direction": None}
    known = made_up.fit(mesh, absorption=None, method="laplace", ess=None, rhat=None, **without)
    assert shown(known) == {"theta", "budget"}
    result = made_up.fit(mesh, modes=1, times=1, sensors=40, budget=None, **without)
    constant = replace(result.absorption, varies=None)
    result = replace(
        result,
        parameters={"D": Estimate(fixed).scaled(0.5)},
        draws={"theta": fixed},
        absorption=constant,
    )
    assert shown(result) == {"absorption", "trace"}
    assert "D fixed at 0.05 (theta = 0.1)" in str(result)


@pytest.mark.parametrize(("sizes", "figures"), [((1e6,), 2), ((1e4, 1e8), 5)])
def test_a_study_draws_what_it_measured(tmp_path, sizes, figures):
    result = made_up.study("contraction", sizes)
    blanks = dict.fromkeys(["total_variation", "efficient_sd", "error_F", "rate_u"])
    result = replace(result, rows=tuple(row | blanks for row in result.rows))
    assert len(Page(result.report(tmp_path / "r.html").read_text()).sources) == figures


def test_figures_go_on_the_users_own_axes():
    result, figure = made_up.information(made_up.box(2, 2)), Figure()
    names = ["information", "absorption", "direction", "convergence"]
    for name, ax in zip(names, figure.subplots(2, 2).ravel()):
        assert getattr(result, f"plot_{name}")(ax) is figure
        assert ax.has_data()


def test_a_summary_needs_no_heavy_library():
    code = (
        "import sys; from fempde.results.base import Result;"
        "assert Result(seconds=1).summary()['versions']['dolfinx'];"
        "assert not {'matplotlib', 'dolfinx', 'pandas', 'jinja2'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_posterior_that_spans_decades_is_not_passed_off_as_an_answer():
    theta = Estimate(np.geomspace(1e-4, 1e4, 401))
    result = made_up.fit(
        made_up.box(1, 4),
        parameters={"D": theta.scaled(0.5)},
        identifiable=False,
        doubts=("Vague.",),
    )
    assert "do not determine" in result.headline
    ends = re.search(r"(\S+) to (\S+) for theta", result.headline.replace(",", "")).groups()
    assert np.log10([float(end) for end in ends]) == pytest.approx([-3.8, 3.8], abs=0.02)
    assert result.plot_theta().axes[0].get_xscale() == "log"
    assert not {"budget", "direction"} & set(result.figures())


def test_named_unknowns_runs_and_sensors_are_drawn_where_they_show_something(tmp_path):
    result = made_up.named(runs=(made_up.named(1), made_up.named(2)), method="laplace")
    # As learned offsets would, these leave no mean residual to draw.
    result = replace(result, noise_profile=None, absorption=None)
    means = np.bincount(result.observations.sensor_index, result.residuals) / 20
    result = replace(result, offsets=0.02 * means, truth=Truth(unknowns={"D_top": 2e-7}))
    figures = result.figures()
    assert {"runs", "gains", "positions", "parameter_D_deep", "run_2"} <= figures.keys()
    assert not {"theta", "lags", "residual_map"} & figures.keys()
    ax = figures["parameter_D_top"].axes[0]
    assert ax.get_xlabel() == "D_top (µm²/s)"
    assert ax.lines[-1].get_xdata()[0] == 2e-7
    for name in ("runs", "positions"):
        assert_legible(figures[name])
    tables = [table for section in result._sections(figures) for table in section.tables]
    rows = {row[0]: list(row[1:]) for table in tables for row in table.rows}
    assert rows["Sensors' gains"][-1] == "64%"
    assert rows["All lengths"] == ["1% here is 2% in D_top"]
    assert rows["The sensors have equal gains"] == ["allowed for", "-2.00"]


def test_a_stack_gets_its_recovery_curve_and_its_frames():
    result = made_up.film()
    spot, _, rest, _ = result.plot_recovery().axes[0].lines
    assert spot.get_ydata() == pytest.approx(1 - 0.8 * np.exp(-np.arange(9) / 3))
    assert rest.get_ydata() == pytest.approx(1)
    assert_legible(figure := result.plot_frames())
    first = np.asarray(figure.axes[0].images[0].get_array())
    assert first.shape[:2] == (24, 12)
    dark = np.argwhere(first[..., 1] < 10).mean(axis=0)
    assert (dark + 0.5) * [0.5, 1] == pytest.approx([4, 8])


def test_dated_readings_are_drawn_against_their_own_dates():
    result = made_up.fit(made_up.box(1, 3))
    times = np.arange(20) * 6 * 3600.0
    readings = replace(result.observations, times=times, epoch="2025-04-01T00:00:00+02:00")
    assert_legible(figure := replace(result, observations=readings).plot_readings())
    ticks = {each.get_text(): each.get_position()[0] for each in figure.axes[0].get_xticklabels()}
    assert ticks["03 Apr"] == figure.axes[0].lines[0].get_xdata()[8]
    assert figure.axes[0].get_xlabel() == "date (UTC+02:00)"
