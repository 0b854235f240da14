"""The one look of every figure. It needs no display and changes no setting of matplotlib.

A figure is one panel, so that a page can reflow them. Margins are fixed and ticks are few because
measuring text is most of what matplotlib spends.
"""

import io
import re
import warnings
import zlib
from typing import Any, cast

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator, ScalarFormatter
from matplotlib.transforms import ScaledTranslation, Transform

from fempde.report.digits import shown

BLUE, ORANGE, GREEN, RED, PURPLE = "#1f63a8", "#d9730d", "#27875f", "#c23b3b", "#7b56b3"
INK, GREY, PALE = "#23292f", "#8b949e", "#c9dcf0"
COLOURS = (
    *(BLUE, ORANGE, GREEN, RED, PURPLE, "#1597a8"),
    *("#8a5a2b", "#d963b0", "#94b328", "#1b2f66", "#e6c229", "#6e1435"),
)
SIZE, DPI, FONT = (4.2, 3.0), 170, 9
BOX = (0.18, 0.15, 0.77, 0.75)
BESIDE_BAR = (0.16, 0.15, 0.61, 0.75)
BAR = (0.795, 0.15, 0.028, 0.75)
SIGNED = "RdBu_r"  # the colours of values that take either sign
SMALL: dict[str, Any] = {"fontsize": FONT - 0.5, "color": INK}
TRUTH: dict[str, Any] = {"color": ORANGE, "ls": "--", "lw": 1.4}
ON_AXIS: dict[str, Any] = {"clip_on": False, "zorder": 3, "solid_capstyle": "butt"}
_RAISED = str.maketrans("0123456789-\u2212", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁻")


class Panel(Figure):
    """A figure that a notebook shows, though pyplot does not know of it."""

    def _repr_png_(self) -> bytes:
        return png(self)


def panel(
    ax: Axes | None,
    x: str,
    y: str,
    *,
    log: str = "",
    box: tuple[float, float, float, float] = BOX,
    size: tuple[float, float] = SIZE,
) -> Axes:
    """Labels `ax`, or the axes of a new figure. `log` holds "x", "y" or both."""
    if ax is None:
        figure = Panel(figsize=size, dpi=DPI, facecolor="white")
        figure.set_layout_engine("none")
        ax = figure.add_axes(box)
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[["left", "bottom"]].set_color(GREY)
        quiet_ticks(ax)
        # Placed by hand, labels and titles need no second pass over the ticks.
        ax.xaxis.set_label_coords(0, 0.2 - box[1] * size[1], inches_from(ax, 0.5, 0))
        ax.yaxis.set_label_coords(0.19 - box[0] * size[0], 0, inches_from(ax, 0, 0.5))
        ax.set_title("", y=1)
    for name, axis, label in (("x", ax.xaxis, x), ("y", ax.yaxis, y)):
        axis.set_label_text(literal(label), fontsize=FONT, color=INK)
        if name in log:
            ax.set(**{f"{name}scale": "log"})
            axis.set_major_locator(_Decades(numticks=6))
            axis.set_major_formatter(FuncFormatter(lambda value, _: _logarithmic(value)))
            axis.set_minor_locator(NullLocator())
        else:
            axis.set_major_locator(few_ticks())
    return ax


def inches_from(ax: Axes, x: float, y: float) -> Transform:
    """Inches from a place given as shares of the axes, which may yet shrink to keep their scale."""
    return ax.figure.dpi_scale_trans + ScaledTranslation(x, y, cast(Any, ax.transAxes))


def quiet_ticks(ax: Axes) -> None:
    ax.tick_params(labelsize=FONT - 0.5, color=GREY, labelcolor=INK, length=2.5, pad=2)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(_Plain())
        axis.offsetText.set(**SMALL)


def few_ticks(count: int = 4) -> MaxNLocator:
    return MaxNLocator(count, steps=[1, 2, 2.5, 5, 10], min_n_ticks=3)


class _Plain(ScalarFormatter):
    """With its common power of ten as a journal prints it."""

    def __init__(self) -> None:
        super().__init__()
        self.set_powerlimits((-3, 5))

    def get_offset(self) -> str:
        def raised(found: re.Match[str]) -> str:
            return f"\u00d710{found[1].translate(_RAISED)} "

        return re.sub("^1e([-\u2212]?[0-9]+)", raised, super().get_offset()).strip()


class _Decades(LogLocator):
    def tick_values(self, vmin: float, vmax: float) -> Any:
        if vmax > 100 * vmin:
            return super().tick_values(vmin, vmax)
        if vmax > 5 * vmin:
            return LogLocator(subs=(1, 2, 5), numticks=9).tick_values(vmin, vmax)
        return few_ticks().tick_values(vmin, vmax)


def _logarithmic(value: float) -> str:
    """A tick's label, without the mathematical typesetting that is so slow to start."""
    return re.sub(r"\.?0*e\+?(-?)0?", r"e\1", f"{value:.2e}") if value >= 1e3 else shown(value)


def clipped(name: str, most: int) -> str:
    return name if len(name) <= most else name[: most - 1] + "…"


def literal(text: str) -> str:
    """Text that matplotlib will not read as mathematics."""
    printable = "".join(each if each.isprintable() or each == "\n" else "?" for each in text)
    return printable.replace("$", r"\$")


def finish(ax: Axes, *, columns: int = 4) -> Figure:
    """Puts the legend, if anything has a label, above the axes, where it hides nothing."""
    handles, labels = ax.get_legend_handles_labels()
    if handles:
        legend(ax, handles, labels, columns=columns)
    return cast(Figure, ax.get_figure(root=True))


def legend(ax: Axes, handles: list[Any], labels: list[str], *, columns: int = 4) -> None:
    ax.legend(
        handles,
        [literal(label) for label in labels],
        loc="lower right",
        bbox_to_anchor=(1.02, 1.0),
        ncols=columns,
        frameon=False,
        fontsize=FONT - 1,
        labelcolor=INK,
        handlelength=1.3,
        handletextpad=0.4,
        columnspacing=1.0,
        labelspacing=0.2,
        borderaxespad=0.1,
    )


def png(figure: Figure) -> bytes:
    from PIL import Image

    canvas = FigureCanvasAgg(figure)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in another script
        canvas.draw()
    image = Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba())
    stream = io.BytesIO()
    image.convert("RGB").save(stream, "png", compress_level=1, compress_type=zlib.Z_RLE)
    return stream.getvalue()
