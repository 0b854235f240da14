"""The coverage table of docs/validation.md. Replicates spread over the ranks.

    ./run mpirun -n 2 python benchmarks/intervals.py         every row, in about half an hour
    ./run mpirun -n 2 python benchmarks/intervals.py ring    the rows whose names start so

It ends with status 1 if a row is over 3 standard errors below its target.
"""

import sys
from dataclasses import dataclass, replace

import numpy as np
from mpi4py import MPI

import fempde
from fempde import Design, Domain, Problem


@dataclass(frozen=True)
class Row:
    name: str
    problem: Problem
    design: Design
    theta: float
    absorption: str
    method: str
    replicates: int
    target: float
    truth: Problem | None = None


def rows():
    circle = Domain.box([[0, 1]], periodic=True)
    ring = Problem(circle, initial="2 + cos(2*pi*x) + 0.5*sin(4*pi*x)", horizon=1)
    smooth = "1 + 0.6*sin(2*pi*x) + 0.2*cos(4*pi*x)"
    for n, method, replicates, target in (
        (1e4, "laplace", 400, 0.9),
        (1e6, "laplace", 400, 0.95),
        (1e8, "laplace", 400, 0.95),
        (1e4, "hmc", 200, 0.9),
        (1e6, "hmc", 200, 0.9),
    ):
        white = Design.white_noise(n)
        yield Row(f"ring, n = {n:.0e}", ring, white, 0.1, smooth, method, replicates, target)

    initial, boundary = "1 + (1 - x^2 - y^2)*(1 + sin(3*x))", "1 + 0.5*x*sin(pi*t)"
    disk = Problem(Domain.shape("disk"), initial=initial, boundary=boundary, horizon=1)
    bump = "0.5 + exp(-((x - 0.3)^2 + y^2)/0.2)"
    yield Row(
        "disk, 37 sensors", disk, Design.grid(7, 20, noise=0.02), 0.2, bump, "laplace", 400, 0.95
    )

    other = Problem(circle, initial="3 + 2*sin(2*pi*x) + cos(6*pi*x)", horizon=1)
    half = "0.005 + 3*max(cos(2*pi*(x - 0.1)), 0)^3"
    for name, n, f, method, replicates in (
        ("f with a jump", 1e8, "0.8 + 2*(x > 0.55)*(x < 0.83)", "laplace", 200),
        ("f nearly 0 on half", 1e6, half, "laplace", 200),
        ("f nearly 0 on half", 1e6, half, "hmc", 100),
        ("f with a narrow peak", 1e7, "0.4 + 6*exp(-((x - 0.4)/0.04)^2)", "laplace", 200),
    ):
        white = Design.white_noise(n)
        yield Row(f"{name}, n = {n:.0e}", other, white, 0.07, f, method, replicates, 0.9)

    bar, record = Domain.box([[0, 0.3]]), {"ambient": 20.0, "horizon": 1500}
    ends = {
        "left": "40 + 8*(1 - exp(-t/900)) + 2*sin(2*pi*t/170)",
        "right": "31.28 + 5*(1 - exp(-t/1200))",
    }
    heated = Problem(bar, initial="40 - 30*x + 2*sin(10*x)", boundary=ends, **record)
    rod = Problem(bar, initial="data", boundary="data", **record)
    sensors, times = [0, 0.02, 0.08, 0.13, 0.18, 0.24, 0.3], np.arange(0, 1500, 5.0)
    logger = Design.grid(sensors, times, noise=0.04, correlation=0.75, offset_sd=0.5)
    constant = Row(
        "rod, offsets and AR(1)", rod, logger, 2.3e-4, "1e-3", "laplace", 100, 0.9, heated
    )
    yield constant
    yield replace(constant, name="rod, f varying too", absorption="3e-4 + 4e-3*x")

    wave = {"left": "40 + 2*sin(2*pi*t/33)", "right": "31.28 + 0.1*sin(2*pi*t/33 + 1)"}
    waving = Problem(bar, initial="40 - 29*x", boundary=wave, **record)
    quick = replace(logger, times=np.arange(0, 1500, 3.0), correlation=0.3)
    yield replace(constant, name="rod, 45 periods", design=quick, theta=4e-3, truth=waving)

    field = Domain.box([[0, 1], [0, 1]])
    frames = Design.grid(24, np.linspace(0, 1, 21), noise=0.05)
    for name, spot, f in (
        ("bleach spot, smooth", "exp(-((x - 0.5)^2 + (y - 0.45)^2)/0.02)", "0.2"),
        ("bleach spot, sharp, f = 0", "((x - 0.5)^2 + (y - 0.45)^2 < 0.04)", "0"),
    ):
        bleached = Problem(field, initial=f"1 - 0.7*{spot}", horizon=1)
        inferred = Problem(field, initial="data", horizon=1)
        yield Row(name, inferred, frames, 0.04, f, "laplace", 100, 0.9, bleached)


def main(prefixes):
    def say(*cells):
        if MPI.COMM_WORLD.rank == 0:
            print("|", " | ".join(cells), "|", flush=True)

    columns = "Problem", "Method", "Replicates", "theta covered", "f covered", "Bias/sd"
    say(*columns, "sd/efficient", "TV", "Doubted")
    say(*["---"] * 9)
    missed = False
    for row in rows():
        if prefixes and not f"{row.name} {row.method}".startswith(tuple(prefixes)):
            continue
        given = {key: value for key, value in vars(row).items() if key not in ("name", "target")}
        (found,) = fempde.study("coverage", **given).rows
        white = row.design.n is not None
        say(
            *(row.name, row.method, str(row.replicates)),
            f"{found['coverage']:.3f} ± {found['coverage_error']:.3f}",
            f"{found['band_coverage']:.2f}" if row.absorption != "0" else "",
            f"{found['bias_over_sd']:+.2f}",
            f"{found['sd_over_efficient']:.3f}" if white else "",
            f"{found['total_variation']:.3f}" if white else "",
            f"{found['doubted']:.1%}",
        )
        error = np.sqrt(row.target * (1 - row.target) / row.replicates)
        missed |= found["coverage"] < row.target - 3 * error
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
