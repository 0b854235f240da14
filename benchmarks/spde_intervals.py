"""Coverage of the intervals from recorded paths, which simulators of their own make.

Nothing is stated but what a row names. A refusal counts as neither covered nor trusted.

    OMP_NUM_THREADS=1 ./run python benchmarks/spde_intervals.py [REPLICATES] [WORD]

With WORD, only the rows whose names hold it are run.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import ndimage

from fempde import Domain
from fempde.errors import InputError
from fempde.spde import Design, HeatEquation
from fempde.workflows.spde.diffusivity import METHODS, Analysis, recorded_diffusivity
from fempde.workflows.spde.reaction import recorded_reaction

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from spde.monte_carlo import covers
from spde.paths import difference_path, filmed, readings, spectral_path

D, DT, DESIGN = 0.01, 1e-3, Design(0.05, 8)


def cubic(u):
    return 10 * (u - u * u * u)


def profile(x):
    return D * (1 + 0.5 * np.sin(2 * np.pi * x))


def line(rng, substeps=1, **terms):
    return spectral_path(rng, D, 1, 256, DT / substeps, 1000 * substeps, **terms)


def bistable(rng, substeps=1):
    return spectral_path(rng, D, 0.5, 160, DT / substeps, 2000 * substeps, reaction=cubic)


def constant(make, dt=DT, design=DESIGN, truth=D, **stated):
    def run(rng):
        result = recorded_diffusivity(readings(make(rng), dt), design, **stated)
        found = result.estimates
        hits = [name in found and covers(found[name].interval(), truth) for name in METHODS]
        return [*hits, result.trusted, result.best.sd / truth]

    return run


def varying(make):
    def run(rng):
        result = recorded_diffusivity(
            readings(make(rng), DT), Design(0.04, 12), Analysis(varying=True)
        )
        local, smooth = result.by_location, result.profile
        truth = profile(smooth.points[:, 0])
        return [
            covers(local.interval(), profile(local.points[:, 0])).mean(),
            covers(smooth.interval(), truth).mean(),
            covers(result.band, truth).all(),
            covers(smooth.average().interval(), truth.mean()),
            result.trusted,
        ]

    return run


def reaction(make, dt=DT, equation=None):
    def run(rng):
        result = recorded_reaction(readings(make(rng), dt), equation)
        posterior, u, fine = result.posterior, np.linspace(-1.2, 1.2, 49), np.linspace(-1, 1, 2001)
        return [
            covers(posterior.band(u), cubic(u)).mean(),
            covers(posterior.mean_over(0, 1).interval(), 2.5),
            covers(posterior.slope_over(-1, 1).interval(), np.polyfit(fine, cubic(fine), 1)[0]),
            covers(posterior.diffusivity.interval(), D) if equation is None else np.nan,
            result.trusted,
        ]

    return run


TABLES: dict[tuple[str, ...], dict[str, Callable]] = {
    ("D", "Augmented", "Efficient", "Proxy", "Trusted", "sd / D"): {
        "Loss 0": constant(line),
        "Loss 10": constant(lambda rng: line(rng, loss=10)),
        "Loss 40": constant(lambda rng: line(rng, loss=40)),
        "Loss 40, stated": constant(lambda rng: line(rng, loss=40), reaction="-40*u"),
        "Cubic": constant(lambda rng: line(rng, reaction=cubic)),
        "Cubic, stated": constant(lambda rng: line(rng, reaction=cubic), reaction=cubic),
        "Cubic, 6 times as strong": constant(
            lambda rng: line(rng, 2, reaction=lambda u: 6 * cubic(u))[::2]
        ),
        "Noise 2%": constant(lambda rng: filmed(rng, line(rng), noise=0.02)),
        "Noise 10%": constant(lambda rng: filmed(rng, line(rng), noise=0.1)),
        "Exposure 30%": constant(lambda rng: filmed(rng, line(rng, 10), 10, 0.3)),
        "Exposure 100%": constant(lambda rng: filmed(rng, line(rng, 10), 10, 1)),
        "Loss 10, exposure 100%, blur 1 pixel, noise 10%": constant(
            lambda rng: filmed(
                rng,
                ndimage.gaussian_filter1d(filmed(rng, line(rng, 5, loss=10), 5, 1), 1),
                noise=0.1,
            )
        ),
        "Differences, cubic": constant(
            lambda rng: difference_path(rng, D, 1, 200, DT, 1000, cubic)
        ),
        "D = 300, loss 2e5, frames 2e-7 apart": constant(
            lambda rng: spectral_path(rng, 300, 1e5, 200, 2e-7, 1000, loss=2e5),
            2e-7,
            Design(0.08, 5),
            300,
        ),
        "2D, loss 20": constant(
            lambda rng: spectral_path(rng, D, 1, 96, 4e-3, 300, loss=20, dimension=2),
            4e-3,
            Design(0.1, 16),
        ),
    },
    ("Varying D", "By location", "Pointwise", "Band", "Mean of D", "Trusted"): {
        "Differences, loss 20, noise 5%": varying(
            lambda rng: filmed(
                rng,
                difference_path(rng, profile, 1, 256, DT, 1000, lambda u: -20 * u, 3),
                noise=0.05,
            )
        ),
    },
    ("Reaction", "Pointwise", "Mean on (0, 1)", "Slope on (-1, 1)", "D", "Trusted"): {
        "Spectral, D stated": reaction(bistable, equation=HeatEquation(Domain.box([0, 1]), D)),
        "Spectral": reaction(bistable),
        "Differences": reaction(lambda rng: difference_path(rng, D, 0.5, 160, DT, 2000, cubic)),
        "Spectral, exposure 100%, noise 10%": reaction(
            lambda rng: filmed(rng, bistable(rng, 2), 4, 1, 0.1), 2 * DT
        ),
    },
}


def main(replicates: int = 100, word: str = "") -> None:
    for table, (header, rows) in enumerate(TABLES.items()):
        print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
        for row, (name, run) in enumerate(rows.items()):
            if word not in name:
                continue
            outcomes = np.zeros((replicates, len(header) - 1))
            for replicate, outcome in enumerate(outcomes):
                try:
                    outcome[:] = run(np.random.default_rng([table, row, replicate]))
                except InputError as error:
                    print(error, file=sys.stderr)
            shares = ("" if np.isnan(each) else f"{each:.0%}" for each in outcomes.mean(axis=0))
            print(f"| {name} | " + " | ".join(shares) + " |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]), *sys.argv[2:3])
