"""The coverage tables of docs/validation.md. Replicates spread over the ranks.

    ./run mpirun -n 2 python benchmarks/intervals.py             every row, in about an hour
    ./run mpirun -n 2 python benchmarks/intervals.py ring        the rows whose names start so
    ./run mpirun -n 2 python benchmarks/intervals.py --most 20   at most 20 replicates of each

The first table is of fempde's own model. The second is of real instruments and of samples that
break the model, with readings from the independent solvers of tests/apparatus.py. It ends with
status 1 if a row is over 3 standard errors short of a target.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from mpi4py import MPI

import fempde
from fempde import Design, Domain, Problem
from fempde.runtime.ranks import Groups, generator

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import instruments
import long_records

MOST_WRONG, LEAST_TRUSTED, REPLICATES = 0.1, 0.85, 100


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


@dataclass(frozen=True)
class Trial:
    """`trusted` is the share that must be, and `wrong` the most that may be trusted and miss."""

    name: str
    case: Callable
    trusted: float = LEAST_TRUSTED
    wrong: float = MOST_WRONG
    method: str = "laplace"


def trials():
    rod, flash, bleach = instruments.rod, instruments.flash, instruments.bleach
    yield Trial("clean rod", rod, trusted=0.95)
    every = {"gains": 0.01, "lags": 1.0, "positions": 0.001}
    for name, errors in {
        "gains of 1%": {"gains": 0.01},
        "lags of 1 s": {"lags": 1.0},
        "positions off by 1 mm": {"positions": 0.001},
        "gains, lags and positions": every,
        "shared errors": {"shared": 0.05},
        "noise in proportion": {"proportion": 0.01},
        "heavy tails": {"tails": 3},
        "rounding": {"rounding": 0.1},
    }.items():
        yield Trial(name, partial(rod, **errors))
    for size in (0.1, 0.3, 1, 3):
        yield Trial(f"flow, Pe = {size}", partial(rod, peclet=size), trusted=0)
    for size in (0.05, 0.1, 0.2, 0.4):
        yield Trial(f"layers {size:.0%} apart", partial(rod, contrast=size), trusted=0)
    for size in (0.05, 0.4):
        directed = partial(bleach, along=1 + size, absorption="constant")
        yield Trial(f"directions {size:.0%} apart", directed, trusted=0)
    yield Trial("source stated 5% off", partial(rod, source=0.05), trusted=0)
    yield Trial("flux stated 5% off", partial(flash, stated=1.05), trusted=0)
    yield Trial("ambient level 3 K off", partial(rod, ambient=17), trusted=0)
    for method in ("laplace", "hmc"):
        truths = {"disk": instruments.DISK_TRUTHS, "annulus": instruments.ANNULUS_TRUTHS}
        for shape, each in truths.items():
            for truth in each:
                case = partial(instruments.smooth, truth=truth, shape=shape)
                yield Trial(f"{shape}, f = {truth}", case, wrong=0.05, method=method)
    yield Trial("flash, one sensor", flash)
    yield Trial("thin box", instruments.thin_box)
    yield Trial("unknowns of a flash", instruments.open_flash, wrong=0.05)
    yield Trial("unknowns of two soil layers", instruments.soil, wrong=0.05)
    yield Trial("unknowns D and a flow", instruments.flow, wrong=0.05)
    yield Trial("quenched cylinder", instruments.quench, wrong=0.05)
    for absorption in ("constant", "field"):
        for name, keys in {
            "none immobile": {},
            "10% immobile": {"immobile": 0.1},
            "30% immobile": {"immobile": 0.3},
            "30% uneven lighting": {"immobile": 0.1, "uneven": 0.3},
            "2% flicker": {"immobile": 0.1, "flicker": 0.02},
            "spot at the edge": {"immobile": 0.1, "spot": 0.36},
        }.items():
            yield Trial(
                f"cell, {absorption} f, {name}", partial(bleach, absorption=absorption, **keys)
            )
    yield Trial("crop of a sheet, binned", instruments.crop)
    yield Trial(
        "9 x 9 sensors on a sheet", partial(long_records.film, rows=9, columns=9, frames=12)
    )


def scored(trial, index):
    """Each number's error in sd, its relative sd and whether it is covered; then the verdict."""
    case = trial.case(generator(0, index))
    result = case.fit(trial.method, ess=100, seed=index, comm=MPI.COMM_SELF)
    scores = {}
    for name, truth in case.truth.items():
        found = result.parameters[name]
        low, high = found.interval()
        truth = case.named_mean(result) if name == "D" else truth
        scores[name] = (
            (found.mean - truth) / found.sd,
            found.sd / (truth or 1),
            low <= truth <= high,
        )
    causes = [each.name for each in result.challenges if each.outcome == "doubt"]
    named = any(cause.startswith(case.causes) for cause in causes)
    return scores, result.trusted, named


def say(*cells):
    if MPI.COMM_WORLD.rank == 0:
        print("|", " | ".join(cells), "|", flush=True)


def short_of(found, target, replicates):
    return found < target - 3 * np.sqrt(target * (1 - target) / replicates)


def own_model(chosen, most):
    columns = "Problem", "Method", "Replicates", "theta covered", "f covered", "Bias/sd"
    say(*columns, "sd/efficient", "TV", "Doubted")
    say(*["---"] * 9)
    for whole in filter(chosen, rows()):
        row = replace(whole, replicates=min(whole.replicates, most))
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
        yield short_of(found["coverage"], row.target, row.replicates)


def real_instruments(chosen, count):
    columns = "Readings", "Method", "Replicates", "Trusted", "Wrong", "Cause named", "Covered"
    say(*columns, "Bias/sd", "sd")
    say(*["---"] * 9)
    for trial in filter(chosen, trials()):
        scores, trusted, named = zip(*Groups.split().map(partial(scored, trial), range(count)))
        trusted, table = np.array(trusted), np.array([list(each.values()) for each in scores])
        errors, sds, covered = table.T  # each by (number, replicate)
        wrong, doubts = np.mean(trusted & (covered[0] == 0)), Counter(np.array(named)[~trusted])
        say(
            *(trial.name, trial.method, str(count), f"{trusted.mean():.2f}", f"{wrong:.2f}"),
            f"{doubts[True]} of {doubts.total()}" if doubts and not trial.trusted else "",
            ", ".join(f"{name} {each.mean():.2f}" for name, each in zip(scores[0], covered)),
            f"{errors[0, trusted].mean():+.2f}" if trusted.any() else "",
            f"{np.median(sds[0, trusted]):.2%}" if trusted.any() else "",
        )
        yield short_of(1 - wrong, 1 - trial.wrong, count)
        yield short_of(trusted.mean(), trial.trusted, count)


def main(prefixes, most):
    def chosen(row):
        return not prefixes or f"{row.name} {row.method}".startswith(tuple(prefixes))

    return int(any([*own_model(chosen, most), *real_instruments(chosen, min(most, REPLICATES))]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("prefixes", nargs="*")
    parser.add_argument("--most", type=int, default=sys.maxsize)
    sys.exit(main(**vars(parser.parse_args())))
