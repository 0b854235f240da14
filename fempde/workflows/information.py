"""How well theta can be known, before the experiment is run."""

import time
from dataclasses import replace

import numpy as np

from fempde.efficiency.theory import converge
from fempde.inference.budget import error_budget
from fempde.inference.first_look import first_look
from fempde.inference.identifiability import REMEDY, identifiability
from fempde.inference.search import search
from fempde.model.design import Design
from fempde.model.experiment import Experiment
from fempde.model.prior import Prior
from fempde.model.priors import laws_of
from fempde.model.problem import Problem, positive_theta
from fempde.pde.fields import Field, FieldLike, as_field
from fempde.results.information import InformationResult
from fempde.runtime.job import Job
from fempde.runtime.ranks import Comm, Groups
from fempde.workflows.simulate import noiseless


def information(
    problem: Problem,
    design: Design | None = None,
    *,
    theta: float | None = None,
    D: float | None = None,
    absorption: FieldLike,
    prior: Prior | None = None,
    job: Job | None = None,
    comm: Comm | None = None,
) -> InformationResult:
    """The information of the white-noise model, and the sd of theta that `design` will give."""
    began, prior = time.perf_counter(), prior or Prior()
    theta, f = positive_theta(theta, D), as_field(absorption, "absorption")
    sd = known_sd = None
    doubts, notes = list[str](), list[str]()
    with job or Job(comm) as job:
        job.report("Refining the information")
        found = converge(problem, problem.numbers(theta), f, last_time(problem, design), job.groups)
        knowable = found.identifiable or (prior.form == "known" and found.ordinary > 0)
        if not knowable:
            doubts.append(f"theta cannot be told from f, however many readings there are. {REMEDY}")
        if design is not None and design.n is None:
            job.report("Judging the design")
            sd, known_sd, doubted = _judge_sensors(problem, design, theta, f, prior, job.groups)
            doubts = doubts or doubted
        elif design is not None and design.n is not None and knowable:
            known_sd = float((design.n * found.ordinary) ** -0.5)
            sd = known_sd if prior.form == "known" else float((design.n * found.efficient) ** -0.5)
            if sd > theta / 2:
                doubts.append(
                    "At this n the prior, and not the data, would set the interval. Raise n."
                )
        if found.unsettled:
            notes.append(
                f"The information was still changing, by about {found.unsettled:.1%}, when its "
                "refinement reached a limit."
            )
        operators = found.operators
        space, (gamma,) = operators.space.gathered(found.gamma[None])
        return InformationResult(
            theta=theta,
            ordinary=found.ordinary,
            efficient=found.efficient,
            identifiable=found.identifiable,
            solution_norm=float(
                operators.inner(*[operators.solution + problem.equation.ambient] * 2)
            ),
            predicted_sd=sd if knowable else None,
            predicted_sd_known_absorption=known_sd,
            by_modes=found.by_modes,
            unknowns=space.unknowns,
            absorption=space.function(f(space.nodes), "absorption"),
            least_favourable_direction=space.function(gamma, "least_favourable_direction"),
            doubts=tuple(doubts),
            notes=tuple(notes),
            settings={"prior": prior.settings()},
            seconds=time.perf_counter() - began,
        )


def last_time(problem: Problem, design: Design | None) -> float | None:
    if problem.horizon is None and design is not None and isinstance(design.times, np.ndarray):
        return float(design.times.max())
    return problem.horizon


def _judge_sensors(
    problem: Problem, design: Design, theta: float, f: Field, prior: Prior, groups: Groups
) -> tuple[float | None, float | None, list[str]]:
    """An unrestricted f can explain finitely many sensors, so this is the linearised posterior
    under the prior that the design's noiseless readings would learn."""
    exact = noiseless(problem, design, problem.numbers(theta), f, groups.within)
    if isinstance(prior.diffusivity, float):
        prior = replace(prior, theta=None, D=None)
    experiments = [Experiment(problem, exact, prior, design)]
    laws = laws_of(experiments)
    _, mode = search(
        experiments, laws, groups, first_look(experiments[0], laws, groups, lambda: None)
    )
    budget = error_budget(mode)
    assert budget is not None
    return budget.absorption_unknown, budget.absorption_known, identifiability(mode)
