"""Experiments as real instruments would record them. Each gives the arguments of a fit."""

from dataclasses import dataclass, replace
from functools import cache
from io import BytesIO

import apparatus
import numpy as np
from mpi4py import MPI
from PIL import Image
from scipy.interpolate import CubicSpline

from fempde import Design, Domain, Flux, Observations, Prior, Problem, Transfer, fit
from fempde.workflows.simulate import noiseless

D, LOSS, ROOM, NOISE = 1.1e-4, 1e-3, 20.0, 0.03
LENGTH, SENSORS, EVERY = 0.29, np.linspace(0.02, 0.27, 6), 8  # the rod goes on past its sensors
SECONDS = np.arange(2400.0)
LEFT, RIGHT = "12*(1 - exp(-t/600)) + 4*sin(2*pi*t/240)*(1 - exp(-t/100))", "4*(1 - exp(-t/1200))"


@dataclass(frozen=True)
class Case:
    """`truth` has the values that the intervals should hold. `causes` may explain a doubt."""

    problem: object
    readings: object
    truth: dict
    prior: Prior | None = None
    causes: tuple = ()
    halves: tuple = (1.0, 1.0)  # D in each half of the domain, over its mean

    def named_mean(self, result):
        """The true harmonic mean, weighted as the budget says unless the fit lets D vary."""
        weights = [
            w for k, w in result.uncertainty.sensitivities.items() if k.startswith("D where")
        ]
        return (
            self.truth["D"] * np.average(np.reciprocal(self.halves), weights=weights or None) ** -1
        )

    def fit(self, method="laplace", **options):
        return fit(self.problem, self.readings, prior=self.prior, method=method, **options)


def _left(t):
    return 12 * (1 - np.exp(-t / 600)) + 4 * np.sin(2 * np.pi * t / 240) * (1 - np.exp(-t / 100))


def _right(t):
    return 4 * (1 - np.exp(-t / 1200))


@cache
def heated(contrast=0.0, peclet=0.0, heater=0.0, scale=1.0):
    """u - ambient as a function of x, for layers that meet in the middle."""
    x, u = apparatus.rod(
        SECONDS,
        LENGTH,
        lambda x: scale * D * (1 + contrast / 2 * np.sign(x - LENGTH / 2)),
        LOSS,
        _left,
        _right,
        velocity=peclet * D / 0.25,
        source=lambda x: heater * np.exp(-(((x - 0.15) / 0.03) ** 2)),
    )
    return CubicSpline(x, u.T)


@cache
def _rod_problem(stated=False, heater=0.0, ambient=ROOM):
    """Made once, so that replicates share its matrices."""
    if not stated:
        return Problem(
            Domain.box(SENSORS[[0, -1]]), initial="data", boundary="data", ambient=ambient
        )
    ends = {"left": f"{ROOM} + {LEFT}", "right": f"{ROOM} + {RIGHT}"}
    source = f"{heater}*exp(-((x - 0.15)/0.03)^2)" if heater else None
    domain = Domain.box([0, LENGTH])
    return Problem(domain, initial=ROOM, boundary=ends, source=source, ambient=ambient)


def rod(
    rng,
    *,
    gains=0.0,
    lags=0.0,
    positions=0.0,
    shared=0.0,
    proportion=0.0,
    tails=None,
    rounding=None,
    contrast=0.0,
    peclet=0.0,
    source=None,
    ambient=ROOM,
    stated=False,
    scale=1.0,
    sensors=SENSORS,
):
    """Six thermocouples read every 8 s. The start and the ends are inferred unless `stated`.

    `source` is how much stronger a heater is stated to be than it is.
    """
    count, heater = len(sensors), 0.0 if source is None else 0.05
    u = heated(contrast, peclet, heater, scale)(sensors + positions * rng.standard_normal(count)).T
    if lags:
        u = apparatus.lagged(u, 1.0, lags * rng.uniform(0.05, 1.75, count))
    u = u[::EVERY] * (1 + gains * rng.standard_normal(count))
    errors = rng.standard_normal(u.shape) if tails is None else rng.standard_t(tails, u.shape)
    y = ROOM + u + errors * (np.hypot(NOISE / 10, proportion * u) if proportion else NOISE)
    y += shared * apparatus.autoregression(rng, 0.9, len(u))[:, None]
    y = y if rounding is None else rounding * np.round(y / rounding)
    problem = _rod_problem(stated or source is not None, heater * (1 + (source or 0)), ambient)
    causes = {
        "D by place": contrast,
        "flow": peclet,
        "size of source": source,
        "ambient": ambient != ROOM,
    }
    readings = Observations.from_arrays(SECONDS[::EVERY], sensors, y)
    named, halves = tuple(k for k, v in causes.items() if v), (1 - contrast / 2, 1 + contrast / 2)
    return Case(problem, readings, {"D": scale * D}, causes=named, halves=halves)


FLASH_TIMES = np.arange(1, 1001) / 1000


@cache
def _flash(stated):
    pulse = Flux(f"{stated}*2.3*2/5e-4*(t < 5e-4)")
    return Problem(Domain.box([0, 2]), initial=0, boundary={"left": pulse})


def flash(rng, *, absorption="field", noise=0.01, stated=1.0):
    """One sensor behind 2 mm, with a pulse that is `stated` to be this many times its size."""
    u = apparatus.flash(FLASH_TIMES, 2, 4, 2.3, 5e-4, loss=0.25)
    y = u + 0.01 * rng.standard_normal(len(u))
    readings = Observations.from_arrays(FLASH_TIMES, [2.0], y[:, None], noise=noise)
    return Case(
        _flash(stated), readings, {"D": 4.0}, Prior(absorption=absorption), ("size of boundary",)
    )


@cache
def _thin_box():
    domain = Domain.box([[0, 1], [0, 0.1], [0, 0.1]])
    return Problem(domain, initial="2 + cos(2*pi*x) + cos(pi*x)", horizon=1)


def thin_box(rng):
    side, t = (np.arange(4) + 0.5) / 4, np.arange(1, 11)[:, None] / 10
    x = np.stack(np.meshgrid(side, side / 10, side / 10, indexing="ij"), -1).reshape(-1, 3)
    waves = sum(np.cos(k * x[:, 0]) * np.exp(-0.05 * k * k * t) for k in (np.pi, 2 * np.pi))
    y = np.exp(-t) * (2 + waves) + 0.01 * rng.standard_normal(waves.shape)
    return Case(_thin_box(), Observations.from_arrays(t[:, 0], x, y, noise=0.01), {"D": 0.05})


@cache
def _open_flash():
    faces = {"left": Transfer("h", flux="energy/5e-4*(t < 5e-4)"), "right": Transfer("h")}
    unknowns = {"energy": (0.1, 100), "h": (0, 5)}
    return Problem(Domain.box([0, 2]), initial=0, boundary=faces, unknowns=unknowns)


def open_flash(rng, *, absorption=0.0):
    """The pulse's energy and the faces' transfer are unknown too."""
    u = apparatus.flash(FLASH_TIMES, 2, 4, 2.3, 5e-4, biot=0.1)
    y = u + 0.01 * rng.standard_normal(len(u))
    readings = Observations.from_arrays(FLASH_TIMES, [2.0], y[:, None])
    truth = {"D": 4.0, "energy": 4.6, "h": 0.2}
    return Case(_open_flash(), readings, truth, Prior(absorption=absorption))


DEPTHS, HOURS = np.array([0.05, 0.1, 0.15, 0.2, 0.3, 0.5]), 1800.0 * np.arange(144)


@cache
def _soil(two_layers):
    def weather(t):
        return 6 * np.sin(2 * np.pi * t / 86400) + 2 * np.sin(2 * np.pi * t / 43200) + t / 1e5

    def layers(x):
        return np.where(x < 0.17, 3e-7, 7e-7)

    x, u = apparatus.rod(np.arange(4320) * 120.0, 1.0, layers, 0, weather, np.zeros_like, cells=400)
    unknowns = dict.fromkeys(("D_top", "D_deep"), (1e-8, 1e-5))
    stated = {"diffusivity": "where(x < 0.17, D_top, D_deep)", "unknowns": unknowns}
    domain, keys = Domain.box(DEPTHS[[0, -1]]), stated if two_layers else {}
    problem = Problem(domain, initial="data", boundary="data", **keys)
    return problem, u[2160::15, np.rint(DEPTHS / x[1]).astype(int)]


def soil(rng, *, two_layers=True):
    """Three days in two layers, which the problem may or may not know of."""
    problem, u = _soil(two_layers)
    readings = Observations.from_arrays(HOURS, DEPTHS, 12 + u + 0.02 * rng.standard_normal(u.shape))
    truth = {"D_top": 3e-7, "D_deep": 7e-7} if two_layers else {"D": 5.9e-7}
    return Case(problem, readings, truth, Prior(absorption=0), ("D by place",))


@cache
def _flowing():
    domain, unknowns = Domain.box(SENSORS[[0, -1]]), {"v": (-2e-3, 2e-3)}
    return Problem(
        domain, initial="data", boundary="data", ambient=ROOM, velocity=["v"], unknowns=unknowns
    )


def flow(rng):
    return Case(_flowing(), rod(rng, peclet=2).readings, {"D": D, "v": 2 * D / 0.25})


@cache
def _cylinder():
    return Problem(Domain.box([0, 1]), initial=1, boundary={"right": 0}, geometry="cylinder")


def quench(rng, *, radial=True):
    times, radii = np.arange(1, 101) / 250, np.array([0, 0.3, 0.55, 0.8])
    y = apparatus.quench(times, radii, 1, 1) + 0.005 * rng.standard_normal((100, 4))
    slab = Problem(Domain.box([0, 1]), initial=1, boundary={"right": 0})
    readings = Observations.from_arrays(times, radii, y)
    return Case(_cylinder() if radial else slab, readings, {"D": 1.0}, causes=("radial geometry",))


def three_rods(rng, *, apart=0.0):
    runs = [rod(rng, stated=True, scale=1 + k * apart) for k in (-1, 0, 1)]
    return Case([(each.problem, each.readings) for each in runs], None, {"D": D})


PIXELS, PIXEL, INTERVAL, FRAMES, BLEACH_D, DARK = 40, 0.5, 0.25, 16, 1.5, 100


@cache
def _cell(immobile, along, spot):
    mask, before, after = apparatus.bleach(
        PIXELS, PIXEL, INTERVAL, FRAMES, BLEACH_D, immobile=immobile, along=along, spot=spot
    )
    problem = Problem(Domain.from_mask(mask, pixel_size=PIXEL), initial="data")
    return problem, mask, np.concatenate([np.repeat(before[None], 5, axis=0), after])


def bleach(
    rng,
    *,
    immobile=0.0,
    uneven=0.0,
    flicker=0.0,
    along=1.0,
    spot=0.08,
    absorption="field",
    reference=True,
    counts=600,
):
    """A cell's raw frames, with five before the pulse, a dark level and Poisson counts."""
    problem, mask, frames = _cell(immobile, along, spot)
    light = counts * (1 + uneven * np.linspace(-0.5, 0.5, PIXELS))
    lamp = 1 + flicker * rng.standard_normal((len(frames), 1, 1))
    stack = DARK + rng.poisson(frames * light * lamp)
    before = {"prebleach": 5} if reference else {}
    readings = Observations.from_images(
        stack[0 if reference else 5 :],
        pixel_size=PIXEL,
        frame_interval=INTERVAL,
        mask=mask,
        dark=DARK,
        **before,
    )
    truth = {"D": BLEACH_D * (1 + along) / 2, "immobile": immobile}
    return Case(problem, readings, truth, Prior(absorption=absorption), ("D by direction",))


def crop(rng, sd=0.07):
    """A sheet that goes on past the frame, with so many pixels that they are binned."""
    _, before, after = apparatus.spot(96, 0.25, 0.2, 24, BLEACH_D, sd, immobile=0.1)
    stack = DARK + rng.poisson(300 * np.array([*5 * [before], *after]))
    readings = Observations.from_images(
        stack, pixel_size=0.25, frame_interval=0.2, prebleach=5, dark=DARK
    )
    return Case(Problem.from_images(readings), readings, {"D": BLEACH_D, "immobile": 0.1})


DISK_TRUTHS = ["0.5 + exp(-((x - 0.3)^2 + y^2)/0.6)", "0.5 + 0.8*(x^2 + y^2)", "1 + 0.5*x"]
ANNULUS_TRUTHS = [
    "1.2 - 0.6*y",
    "0.3 + x^2 + 0.5*y^2",
    "0.5 + 1.5*exp(-((x - 0.5)^2 + (y + 0.5)^2)/0.4)",
]


@cache
def _smooth(shape, truth):
    if shape == "disk":
        initial, boundary = "1 + (1 - x^2 - y^2)*(1 + sin(3*x))", "1 + 0.5*x*sin(pi*t)"
    else:
        initial, boundary = "2 + x*y + sin(2*x)", {"inner": "2 + x*y + sin(2*x) + sin(4*t)"}
    problem = Problem(Domain.shape(shape), initial=initial, boundary=boundary, horizon=1)
    return problem, noiseless(
        problem, Design.grid(7, 20, noise=0.02), problem.numbers(0.2), truth, MPI.COMM_SELF
    )


def smooth(rng, truth, shape="disk"):
    """A smooth f, which the prior takes to be rougher. fempde simulates it, on its own meshes."""
    problem, exact = _smooth(shape, truth)
    values = exact.values + 0.02 * rng.standard_normal(len(exact))
    return Case(problem, replace(exact, values=values), {"D": 0.1})


def sheet(rng, *, pixels=384):
    """A crop of a larger sheet in 8-bit JPEG frames, unevenly lit by a lamp that fades by 30%."""
    size, times = 40 / pixels, np.array([0, 1, 2, 4, 7, 11, 16, 22.0])
    x = (np.arange(3 * pixels) + 0.5) * size - 60
    start = np.exp(-1.5 * np.exp(-((((x - 3) ** 2 + (x[:, None] + 2) ** 2) / 12**2) ** 2)))
    waves = 2 * np.pi * np.fft.fftfreq(len(x), size)
    rates, spectrum = (
        4.0 * (waves[:, None] ** 2 + waves[: len(x) // 2 + 1] ** 2),
        np.fft.rfft2(start),
    )
    crop = slice(pixels, 2 * pixels)
    u = [np.fft.irfft2(spectrum * np.exp(-rates * t))[crop, crop] for t in times]
    light = 180 * (1 - 0.3 * ((x[crop] + 5) ** 2 + x[crop, None] ** 2) / 30**2)
    frames = []
    for counts in rng.poisson([light, *(light * v * (1 - 0.3 * t / 22) for v, t in zip(u, times))]):
        Image.fromarray((10 + counts).clip(0, 254).astype(np.uint8)).save(file := BytesIO(), "JPEG")
        frames.append(np.asarray(Image.open(file)))
    readings = Observations.from_images(frames, pixel_size=size, times=times, dark=10, prebleach=1)
    return Case(Problem.from_images(readings), readings, {"D": 4.0, "immobile": 0.0})


def bump(x):
    return 0.5 + 2 * np.exp(-((x[0] - 0.65) ** 2) / 0.045)
