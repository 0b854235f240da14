"""What the stochastic workflows share."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fempde.inputs.messages import counted
from fempde.report.digits import plus_minus, shown, to_precision
from fempde.runtime.job import Job
from fempde.runtime.ranks import generator
from fempde.spde.checks import require_count
from fempde.spde.gaussian import Normal

MOST_REPLICATES = 10**6
CONVENTION = "the coefficient in dX = D Laplace(X) dt + ..., with no factor 1/2"


def replicated[Value](
    work: Callable[[np.random.Generator], Value],
    count: int,
    job: Job,
    stage: str,
    seed: int,
    *index: int,
) -> list[Value]:
    """`work` of each replicate's own generator, shared out over the ranks."""
    require_count(2, MOST_REPLICATES, replicates=count)

    def one(replicate: int) -> Value:
        job.report(stage, replicate, count)
        return work(generator(seed, *index, replicate))

    with job:
        return job.groups.map(one, range(count))


def resolution_lines(facts: Mapping[str, Any]) -> dict[str, str]:
    """An overview's lines on `Simulator.facts`."""
    if not facts:
        return {}
    names = {None: "exact in time", 0.5: "Crank-Nicolson", 1: "implicit Euler"}
    scheme = names.get(facts["implicitness"], f"implicitness {facts['implicitness']}")
    return {
        "mesh": f"{counted(facts['unknowns'], 'unknown')} of degree {facts['degree']}",
        "steps": f"{facts['steps']:,} of {shown(facts['dt'])}, {scheme}",
    }


def with_interval(estimate: Normal) -> str:
    """An overview's line on one number."""
    low, high = (to_precision(end, estimate.sd) for end in estimate.interval())
    return f"{plus_minus(estimate.value, estimate.sd)} (95%: {low} to {high})"
