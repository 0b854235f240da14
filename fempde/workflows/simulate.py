"""Data drawn from the model, solved to a tolerance of its own far below the noise."""

from dataclasses import replace

import numpy as np

from fempde.inputs.observations import Observations
from fempde.model.design import Design
from fempde.model.problem import Problem, positive_theta
from fempde.pde.fields import FieldLike, as_field
from fempde.pde.resolution import simulation_ladder
from fempde.runtime.job import Job
from fempde.runtime.ranks import Comm, generator

# The whitened error's length bounds the bias that it can cause in any estimate, in sd.
SETTLED = 0.3  # between two levels, of which the finer is kept and is several times closer


def simulate(
    problem: Problem,
    design: Design,
    *,
    theta: float | None = None,
    D: float | None = None,
    absorption: FieldLike,
    seed: int = 0,
    comm: Comm | None = None,
) -> Observations:
    with Job(comm) as job:
        exact = noiseless(problem, design, positive_theta(theta, D), absorption, job.groups.within)
    return design.corrupt(exact, generator(seed))


def noiseless(
    problem: Problem, design: Design, theta: float, absorption: FieldLike, comm: Comm
) -> Observations:
    """The design's readings without their noise."""
    f = as_field(absorption, "absorption")
    blank = design.blank(problem.domain, problem.equation.start, problem.horizon)
    sd = blank.noise if blank.sd is None else blank.sd
    values, change = None, np.zeros(1)
    for level in simulation_ladder(problem.domain):
        coarse = values
        values = problem.solution(level, theta, f, 1e-10, comm).readings(blank)
        if coarse is not None and np.linalg.norm(change := (values - coarse) / sd) < SETTLED:
            break
    assert values is not None
    notes = blank.notes
    if (error := np.sqrt(np.mean(change**2))) > 0.1:
        notes += (f"On the finest mesh the simulation still moved by {error:.2g} of the noise.",)
    return replace(blank, values=values, notes=notes)
