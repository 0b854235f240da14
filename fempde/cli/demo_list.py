"""The packaged demos. Each is a problem file in demos/, and a command that runs on it."""

from dataclasses import dataclass
from pathlib import Path

from fempde.runtime.packaged import packaged


@dataclass(frozen=True)
class Demo:
    name: str
    about: str
    command: str = "fit"
    options: str = "--simulated"
    first_stamp: str | None = None  # of the log that `init` writes, if that has dates

    @property
    def path(self) -> Path:
        return packaged(f"demos/{self.name}.toml")

    @property
    def fits_files(self) -> bool:
        """Whether it fits what `init` writes, and not readings drawn under [design]."""
        return self.command == "fit" and "--simulated" not in self.options


# The first is the default.
DEMOS = (
    Demo("disk", "theta and f on a curved gmsh mesh, with boundary data that vary in time"),
    Demo("torus", "theta and f on the periodic square, in white noise"),
    Demo("cube", "theta and f in three dimensions"),
    Demo("rod", "a heated rod: measured ends, miscalibrated sensors, correlated noise"),
    Demo("flash", "a laser flash: D, the pulse's energy and the heat loss from one detector"),
    Demo("soil", "the daily heat wave in a soil, from a dated log", first_stamp="2025-06-02"),
    Demo("layers", "a diffusivity for each of two layers of a wall, between measured faces"),
    Demo("bleach", "a bleached cell, from a camera's raw frames and a mask", options=""),
    Demo(
        "coverage",
        "Bernstein-von Mises: 95% intervals cover, and are as narrow as theory allows",
        "study coverage",
        "--replicates 100 --method laplace",
    ),
    Demo(
        "bvm",
        "under the theorem's own prior, the posterior of theta tends to the efficient normal law",
        "study coverage",
        "--replicates 10 --n 1e4 --n 1e6 --n 1e8 --n 1e10 --method laplace",
    ),
    Demo(
        "contraction",
        "the errors in u, theta and f shrink as the data grow",
        "study contraction",
        "--replicates 8 --n 1e4 --n 1e6 --n 1e8 --method laplace",
    ),
    Demo("design", "the best places for nine sensors around a hot spot", "design", "--sensors 9"),
    Demo("spde-path", "a stochastic heat equation with two stable states", "spde simulate", ""),
    Demo(
        "spde-diffusivity",
        "its diffusivity from local measurements: three estimators and their coverage",
        "spde diffusivity",
        "--replicates 200",
    ),
    Demo("spde-plane", "the same in two dimensions, with sigma unknown", "spde diffusivity", ""),
    Demo("spde-varying", "the same for a diffusivity that varies", "spde diffusivity", ""),
    Demo(
        "spde-reaction",
        "the posterior of its reaction contracts as the noise shrinks",
        "spde reaction",
        "--replicates 10 --sigma 0.1 --sigma 0.05 --sigma 0.025",
    ),
    Demo("spde-meinhardt", "noise in a cell that turns towards a signal", "spde meinhardt", ""),
)
