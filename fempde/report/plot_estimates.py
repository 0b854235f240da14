"""Figures of the posterior of one number."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fempde.arrays import Array
from fempde.bayes.estimate import Estimate
from fempde.report import canvas
from fempde.report.digits import shown

_TRACE_LENGTH = 300  # draws shown of each chain
_INTERVALS = 100  # shown of a study's data sets


def posterior(
    ax: Axes | None,
    estimate: Estimate,
    label: str,
    *,
    normal_sd: float | None = None,
    truth: float | None = None,
) -> Figure:
    """A histogram, beside a normal law of the same mean."""
    low, high = estimate.interval()
    log = bool(high > 50 * low and estimate.samples.min() > 0)  # a posterior that spans decades
    ax = canvas.panel(ax, label, "posterior density", log="x" * log, box=(0.07, 0.15, 0.88, 0.75))
    bins = int(np.clip(np.sqrt(estimate.samples.size) / 2, 8, 32))
    samples = np.log10(estimate.samples) if log else estimate.samples
    heights, edges = np.histogram(samples, bins, density=True)
    ax.stairs(heights, 10**edges if log else edges, fill=True, color=canvas.PALE, label="posterior")
    ax.plot([low, high], [0, 0], color=canvas.BLUE, lw=4, label="95%", **canvas.ON_AXIS)
    if normal_sd is not None and 0 < normal_sd < np.inf and not log:
        reach = 4 * min(normal_sd, 2 * estimate.sd)
        x = np.linspace(max(estimate.mean - reach, 0), estimate.mean + reach, 200)
        law = np.exp(-(((x - estimate.mean) / normal_sd) ** 2) / 2) / np.sqrt(2 * np.pi)
        ax.plot(x, law / normal_sd, color=canvas.INK, lw=1.2, label="theory")
    if truth is not None:
        ax.axvline(truth, label="truth", **canvas.TRUTH)
    ax.set(ylim=(0, None), yticks=[])  # the height of a density tells nothing
    if estimate.sd < 1e-4 * estimate.mean:  # the labels are long
        ax.xaxis.set_major_locator(canvas.few_ticks(3))
    elif not log:
        ax.xaxis.set_major_locator(canvas.few_ticks(5))
    return canvas.finish(ax)


def trace(ax: Axes | None, draws: Array, label: str, *, log: bool = False) -> Figure:
    """`draws` is by (chain, draw)."""
    ax = canvas.panel(ax, "draw", label, log="y" * log)
    steps = np.arange(0, draws.shape[1], -(-draws.shape[1] // _TRACE_LENGTH))
    for chain, colour in zip(draws[:16], cycle(canvas.COLOURS)):
        ax.plot(steps, chain[steps], color=colour, lw=0.5, alpha=0.8)
    ax.margins(x=0.01)
    return canvas.finish(ax)


def repeated(ax: Axes | None, means: Array, lows: Array, highs: Array, truth: float) -> Figure:
    """The intervals of the first data sets of a study, with those that miss in red."""
    ax = canvas.panel(ax, "data set", "θ = 2D")
    places = np.arange(1, len(means) + 1)
    holds = (lows <= truth) & (truth <= highs)
    for kind, colour, label in ((holds, canvas.BLUE, "holds"), (~holds, canvas.RED, "misses")):
        if len(some := np.flatnonzero(kind[:_INTERVALS])):
            ax.vlines(places[some], lows[some], highs[some], color=colour, lw=0.8, label=label)
            ax.plot(places[some], means[some], ".", ms=2.5, color=colour)
    ax.axhline(truth, label="truth", **canvas.TRUTH)
    ax.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    return canvas.finish(ax)


def intervals(
    ax: Axes | None, own: Mapping[str, Estimate], shared: Estimate, label: str, truth: float | None
) -> Figure:
    """Means and 95% intervals from the top down, over the band of the one that they share."""
    ax = canvas.panel(ax, label, "", box=(0.17, *canvas.BOX[1:]))
    rows = {**own, "together": shared}
    places, colours = -np.arange(len(rows)), [canvas.INK] * len(own) + [canvas.BLUE]
    ax.axvspan(*shared.interval(), color=canvas.PALE, alpha=0.6, lw=0)
    lows, highs = zip(*(each.interval() for each in rows.values()))
    ax.hlines(places, lows, highs, colours, lw=1.6)
    ax.scatter([each.mean for each in rows.values()], places, 18, colours, zorder=3)
    if truth is not None:
        ax.axvline(truth, label="truth", **canvas.TRUTH)
    named = slice(len(own) % (step := 1 + len(rows) // 16), None, step)
    ax.set_yticks(places[named], list(rows)[named])
    ax.set_ylim(0.5 - len(rows), 0.5)
    return canvas.finish(ax)


def bars(ax: Axes | None, sizes: Mapping[str, float], label: str) -> Figure:
    """Labelled bars, from the top down."""
    ax = canvas.panel(ax, label, "", box=(0.06, canvas.BOX[1], 0.88, 0.8))
    rows = -np.arange(len(sizes))
    lengths = np.nan_to_num(list(sizes.values()), posinf=0)
    ax.barh(rows, lengths, height=0.36, color=canvas.BLUE)
    for row, (name, size) in zip(rows, sizes.items()):
        text = canvas.literal(f"{name}: {shown(size)}")
        ax.annotate(text, (0, row + 0.18), (3, 4), textcoords="offset points", **canvas.SMALL)
    ax.set(yticks=[], xlim=(0, 1.05 * lengths.max() or 1), ylim=(0.55 - max(len(sizes), 4), 0.65))
    return canvas.finish(ax)
