"""How much `design` gains on a regular grid, and whether fits at its layout bear that out.

python benchmarks/placement.py [--replicates R] [NAME ...]
"""

import argparse
import time

import fempde
from fempde import Domain, Problem

# The domain, u0, f, theta and the number of sensors
CASES = {
    "rod": ([[0, 1]], "5*exp(-(x - 0.33)^2/0.004)", "1 + 0.5*sin(3*x)", 0.004, 6),
    "plate": (
        [[0, 1]] * 2,
        "5*exp(-((x - 0.35)^2 + (y - 0.3)^2)/0.02)",
        "1 + 0.5*x*y",
        0.02,
        9,
    ),
    "block": (
        [[0, 1]] * 3,
        "5*exp(-((x - 0.5)^2 + (y - 0.4)^2 + (z - 0.5)^2)/0.06)",
        "1 + 0.5*x*z",
        0.03,
        8,
    ),
}
TIMES, NOISE = 40, 0.02


def measure(name: str, replicates: int) -> None:
    box, initial, f, theta, count = CASES[name]
    problem, began = Problem(Domain.box(box), initial=initial, horizon=1), time.process_time()
    found = fempde.design(problem, count, TIMES, noise=NOISE, theta=theta, absorption=f)
    own = found.parameters["D"]
    exact = own["grid_sd"] / own["predicted_sd"]
    learned = own["grid_sd_sensors_learned"] / own["predicted_sd_sensors_learned"]
    print(
        f"{name}: {time.process_time() - began:.1f} CPU s. sd of D {own['predicted_sd']:.3g}, or "
        f"{own['predicted_sd_sensors_learned']:.3g} with the sensors' errors learned. "
        f"The grid's are {exact:.1f} and {learned:.1f} times those."
    )
    if replicates:
        options = {"theta": theta, "absorption": f, "replicates": replicates, "method": "laplace"}
        (row,) = fempde.study("coverage", problem, found.design, **options).rows
        print(
            f"  {replicates} fits: sd {row['sd'] / 2:.3g}, bias/sd {row['bias_over_sd']:.2f}, "
            f"coverage {row['coverage']:.0%}, trusted {row['trusted']:.0%}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES), metavar="NAME")
    parser.add_argument("--replicates", type=int, default=0)
    arguments = parser.parse_args()
    for each in arguments.names:
        measure(each, arguments.replicates)
