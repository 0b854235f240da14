"""Data drawn from the model."""

from collections.abc import Mapping

from fempde.arrays import Array
from fempde.efficiency.simulation import Simulation
from fempde.inputs.observations import Observations
from fempde.model.design import Design
from fempde.model.problem import Problem
from fempde.pde.fields import FieldLike
from fempde.runtime.job import Job
from fempde.runtime.ranks import Comm, generator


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
        seed: Of the noise, and of the sensors' errors.
        comm: The ranks that make the call. By default all.
    """
    numbers = problem.numbers(theta, D, unknowns)
    with Job(comm) as job:
        simulation = Simulation.of(problem, design, numbers, absorption, job.groups.within)
        rng = generator(seed)
        return design.corrupt(simulation.sensed(rng), rng)


def noiseless(
    problem: Problem, design: Design, numbers: Array, absorption: FieldLike, comm: Comm
) -> Observations:
    """The design's readings without their noise."""
    return Simulation.of(problem, design, numbers, absorption, comm).exact
