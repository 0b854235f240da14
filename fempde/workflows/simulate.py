"""Data drawn from the model, solved to a tolerance of its own far below the noise."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fempde.arrays import Array
from fempde.inputs.observations import Observations
from fempde.model.design import Design
from fempde.model.problem import Problem
from fempde.pde.fields import FieldLike, as_field
from fempde.pde.resolution import refine_until_settled, simulation_ladder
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
    absorption: FieldLike = 0.0,
    unknowns: Mapping[str, float] | None = None,
    seed: int = 0,
    comm: Comm | None = None,
) -> Observations:
    """Noisy readings of a problem's solution.

    Args:
        problem: The problem, with its initial and boundary values given.
        design: Where and when u is read, and with what noise.
        theta: Twice D. Give one of the two if the equation uses D.
        D: The diffusivity.
        absorption: f, a field.
        unknowns: The true value of each named unknown.
        seed: Of the noise.
        comm: The ranks that make the call. By default all.
    """
    numbers = problem.numbers(theta, D, unknowns)
    with Job(comm) as job:
        exact = noiseless(problem, design, numbers, absorption, job.groups.within)
    return design.corrupt(exact, generator(seed))


def noiseless(
    problem: Problem, design: Design, numbers: Array, absorption: FieldLike, comm: Comm
) -> Observations:
    """The design's readings without their noise."""
    f = as_field(absorption, "absorption")
    blank = design.blank(problem.domain, problem.equation.start, problem.horizon)
    sd = blank.noise if blank.sd is None else blank.sd
    assert sd is not None
    solutions = (
        problem.solution(level, numbers, f, 1e-10, comm)
        for level in simulation_ladder(problem.domain)
    )
    _, (finest, values), change = refine_until_settled(
        ((each, each.readings(blank)) for each in solutions),
        lambda coarse, fine: float(np.linalg.norm((fine[1] - coarse[1]) / sd)),
        lambda fine, change, _: change < SETTLED and not fine[0].overlooked(blank.times),
    )
    notes = blank.notes
    if (error := (change or 0) / np.sqrt(len(values))) > 0.1:
        notes += (f"On the finest mesh the simulation still moved by {error:.2g} of the noise.",)
    if finest.overlooked(blank.times):
        notes += ("An input has a feature that is narrower than the finest mesh resolves.",)
    return replace(blank, values=values, notes=notes)
