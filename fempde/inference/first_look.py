"""A first fit with a constant f, independent noise and ideal sensors, from a scan of starts.

It gives the scales of D, f and the noise, and a mode that every larger model must improve on.
"""

from dataclasses import replace

import numpy as np

from fempde.arrays import Array
from fempde.errors import InputError
from fempde.inference.estimate import MapEstimate
from fempde.inference.optimiser import optimise, reach
from fempde.inference.residuals import shares_errors
from fempde.inference.stage import RunState, Stage
from fempde.model.experiment import Experiment
from fempde.model.likelihood import Pause
from fempde.model.model import Model
from fempde.model.noise import Noise
from fempde.model.plan import (
    FIRST_MODES,
    FIRST_SHAPES,
    Plan,
    first_digits,
    with_boundary,
    with_margin,
)
from fempde.model.priors import Laws, link
from fempde.pde.resolution import ladder
from fempde.pde.solvers import SolverFailure
from fempde.runtime.ranks import Groups

LONE = 2  # with no more sensors than this, several values of D may each give a mode
STARTS_WHEN_LONE = 3
RIVAL_EVIDENCE = 5.0  # how far behind another mode may be, and still count
TRIES_PER_NUMBER = 24
MOST_UNKNOWNS = 100_000  # a pinned mesh with more is first looked at with elements of degree 1


def first_look(
    experiment: Experiment, laws: Laws, groups: Groups, pause: Pause, waves: int = 0
) -> Stage:
    """The stage from which the search starts. An inferred boundary is known to need these waves."""
    prior, plan = experiment.prior, _first_plan(experiment, waves)
    fixed = all(isinstance(laws[name], float) for name in experiment.equation.names)
    if fixed and prior.form == "known" and experiment.problem.known:
        raise InputError("theta is fixed and f is known, so there is nothing to infer")
    large = plan.level.size(experiment.domain) > MOST_UNKNOWNS
    rough = replace(plan, level=replace(plan.level, degree=1)) if large else plan
    stage = Stage((RunState(rough, experiment.first_noise),))
    model, x, hyper, noises = stage.start([experiment], laws, groups)
    if experiment.is_bleach and plan.modes == 1:  # a loss would start it off as all immobile
        x[model.runs[0].places["absorption"]] = 0
    lone = len(experiment.readings.sensors) <= LONE
    starts = _scan(model, x, hyper, noises, 2 if lone else 1, pause)
    found = [
        optimise(model, start, hyper, noises, pause=pause)
        for start in starts[: STARTS_WHEN_LONE if lone else 1]
    ]
    best, *others = sorted(found, key=lambda each: -each.log_evidence)
    state = RunState.of(best, 0)
    plan = replace(plan, first_look=False, included=("shared errors",) * shares_errors(best, 0))
    if prior.kind == "learned" and plan.modes:
        index, scale = model.runs[0].places["absorption"].start, model.runs[0].link.scale
        f, sd = scale * best.x[index], scale * np.sqrt(best.law.variance[index])
        # Where the data allow f = f_min, the link bends no more sharply than they can see.
        rate = max(f, min(8 * sd, 3 / experiment.duration), 1e-6 / experiment.duration)
        plan = replace(plan, rate=float(prior.typical or rate), modes=_first_modes(experiment))
        plan = with_margin(plan, experiment) if f < plan.rate else plan
        least = plan.rate / 8 - plan.margin
        level = link(experiment, plan).inverse(np.array([prior.f_min + max(f, least)]))
        state.values["absorption"] = level
        stage = replace(stage, nested_absorption=float(prior.f_min + f))
    stage = replace(stage, nested_evidence=best.log_evidence, rival=_rival(best, others))
    state = replace(state, plan=plan)
    return replace(stage, runs=(state,), first=state)


def _rival(best: MapEstimate, others: list[MapEstimate]) -> float | None:
    for other in others:
        for k, target in enumerate(best.model.targets):
            apart = abs(other.x - best.x)[target.index] > 4 * np.hypot(best.sd[k], other.sd[k])
            close = other.log_evidence > best.log_evidence - RIVAL_EVIDENCE
            if target.name == "D" and apart and close and other.settled:
                return float(target.number(other.x[target.index]))
    return None


def _first_modes(experiment: Experiment) -> int:
    chosen = experiment.prior.modes or FIRST_MODES[experiment.domain.dimension]
    return {"field": chosen, "constant": 1, "known": 0}[experiment.prior.form]


def _first_plan(experiment: Experiment, waves: int) -> Plan:
    domain, equation, prior = experiment.domain, experiment.equation, experiment.prior
    inferred = sum(len(each.facets(domain.mesh())) for each in equation.of_kind("inferred"))
    # Lags and shifts imitate missing shapes, which then never grow. A camera has neither.
    more = 2 if domain.dimension > 1 and experiment.raw.camera is None else 1
    shapes = min(more * FIRST_SHAPES[domain.dimension], inferred)
    constant = prior.kind == "learned" and prior.form != "known"
    plan = Plan(
        level=ladder(domain)[0],
        digits=first_digits(experiment),
        modes=1 if constant else _first_modes(experiment),
        initial_modes=FIRST_MODES[domain.dimension] * (equation.initial is None),
        shapes=shapes,
        waves=waves,
        rate=1 / experiment.duration,
        first_look=True,
    )
    return with_boundary(plan, experiment)


def _scan(
    model: Model, x: Array, hyper: Array, noises: list[Noise], per_decade: int, pause: Pause
) -> list[Array]:
    """Starts along a range of diffusivities with the other unknowns fitted, the best first."""
    (run,), experiment = model.runs, model.runs[0].experiment
    numbers = [each for each in model.targets if each.name in run.numbers]
    scanned = [each for each in numbers if each.name in experiment.diffusivities]
    others = [each.index for each in numbers if each not in scanned]
    highest = max(2, np.log10(experiment.duration / experiment.early))
    decades = np.arange(-4, highest + 0.5, 1 / per_decade)
    values = experiment.diameter**2 / experiment.duration / 2 * 10**decades
    starts = np.tile(x, (len(values), 1))
    for target in scanned:
        starts[:, target.index] = target.number.coordinate(values, 0.05 if others else 0.01)
    held = model.mask(0, run.places["absorption"], run.places["immobile"])
    held[[each.index for each in scanned]] = True
    first = MapEstimate.at(model, starts[len(starts) // 2], hyper, noises, pause=pause)
    solves = bool(others) or not experiment.problem.known

    def attempt(start: Array) -> tuple[float, Array]:
        """The log evidence with the scanned numbers held, and the point that has it."""
        if not solves:
            pause()
            return -first.likelihood.value(start), start
        best = -np.inf, start
        for _ in range(8 if others else 1):
            try:
                at = MapEstimate.at(model, start, hyper, noises, like=first.likelihood, pause=pause)
            except SolverFailure:
                break
            law, step = at.without(held, start), np.zeros(len(start))
            step[~held] = law.mean - start[~held]
            shortening = max(1, np.max(np.abs(step) / reach(model, start)))
            if not others:
                return law.log_evidence, start + step
            height = -at.quadratic.value - np.square(start[others]).sum() / 2
            best, start = (
                max(best, (height, start), key=lambda each: each[0]),
                start + step / shortening,
            )
            if law.distance(step[~held]) < 0.02 * at.quadratic.value:
                break
        return best

    found = sorted(map(attempt, np.unique(starts, axis=0)), key=lambda each: -each[0])
    if others:  # a frequency, say, has many modes, of which steps find only the nearest
        tries = np.tile(found[0][1], (TRIES_PER_NUMBER * len(others), 1))
        for k, index in enumerate(others):
            own = slice(k * TRIES_PER_NUMBER, (k + 1) * TRIES_PER_NUMBER)
            tries[own, index] = np.linspace(-1.8, 1.8, TRIES_PER_NUMBER)
        found.append(attempt(min(tries, key=lambda each: first.likelihood.value(each))))
    return [start for _, start in sorted(found, key=lambda each: -each[0])]
