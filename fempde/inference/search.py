"""The smallest model that is large enough: modes, mesh and accuracy grow until theta stays put."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from fempde.arrays import Array
from fempde.bayes.diffusivity import Diffusivity
from fempde.inference.growth import Bias, discretisation, more_modes, near_floor
from fempde.inference.mode import Mode
from fempde.inference.settling import settle
from fempde.model.experiment import Experiment
from fempde.model.model import Model
from fempde.model.noise import Noise
from fempde.model.plan import (
    FIRST_MODES,
    FIRST_SHAPES,
    GENTLE_LINK,
    MOST_BOUNDARY_COEFFICIENTS,
    Plan,
    first_digits,
    first_waves,
)
from fempde.model.prior import Prior
from fempde.pde.modes import laplace_modes
from fempde.pde.resolution import Level, ladder
from fempde.runtime.ranks import Groups

MOST_ROUNDS = 20
SERVICEABLE = 5  # times the tolerable bias


@dataclass(frozen=True, eq=False)
class Stage:
    """Where the search stands. It is all that a checkpoint needs to go on from here."""

    plan: Plan
    x: Array
    hyper: Array
    noise: Noise
    rounds: int = 0
    serviceable: bool = False  # whether the mesh is known to be good enough to choose the modes on
    bias: float | None = None  # in sd of theta, once the search is over
    settled: bool = True

    def to_plain(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def from_plain(plain: dict[str, Any]) -> "Stage":
        plan, rest = dict(plain["plan"]), dict(plain)
        plan["level"] = Level(**plan["level"])
        rest["plan"], rest["noise"] = Plan(**plan), Noise(**plain["noise"])
        return Stage(**rest)


def first_stage(experiment: Experiment, prior: Prior, groups: Groups) -> Stage:
    """Fit a constant f, to find the scales of theta, f and the noise."""
    model = Model(experiment, prior, _first_plan(experiment, prior), groups)
    x, hyper = _scan(model), model.prior.whole.guess
    if not model.plan.linear:
        return Stage(model.plan, x, hyper, experiment.first_noise)
    mode = settle(model, x, hyper, experiment.first_noise)
    f, sd = model.link.scale * mode.x[-1], model.link.scale * np.sqrt(mode.law.variance[-1])
    # Where the data allow f = 0, the link bends no more sharply than they can see.
    rate = max(f, min(8 * sd, 3 / experiment.duration), 1e-6 / experiment.duration)
    rate = prior.typical or rate
    plan = replace(
        model.plan, linear=False, rate=float(rate), modes=_first_modes(experiment, prior)
    )
    model = model.under(plan)
    stage, place = _carried(mode, model), model.places["absorption"]
    stage.x[place] = 0
    stage.x[place.start] = model.link.inverse(prior.f_min + max(f, rate / 8))
    return stage


def search(
    experiment: Experiment,
    prior: Prior,
    groups: Groups,
    stage: Stage,
    pause: Callable[[Stage], None],
) -> tuple[Stage, Mode]:
    """The last stage and its mode."""
    if stage.bias is not None:
        model = Model(experiment, prior, stage.plan, groups)
        return stage, Mode.linearised(model, model.likelihood(stage.noise), stage.x, stage.hyper)
    jacobian = None
    while True:
        model = Model(experiment, prior, stage.plan, groups)
        mode = settle(model, stage.x, stage.hyper, stage.noise, jacobian)
        last = stage.rounds >= MOST_ROUNDS
        plan, bias = _next_plan(mode, serviceable=stage.serviceable and not last)
        if bias is not None and (plan == stage.plan or last):
            stage = replace(stage, x=mode.x, hyper=mode.hyper, noise=mode.noise)
            return replace(stage, bias=bias.theta, settled=mode.settled), mode
        serviceable = bias is None or bias.within(SERVICEABLE)
        same_unknowns = (
            replace(plan, level=stage.plan.level, digits=stage.plan.digits) == stage.plan
        )
        stage = replace(
            _carried(mode, model.under(plan)), rounds=stage.rounds + 1, serviceable=serviceable
        )
        # A finer mesh moves the mode, but hardly the Jacobian, which is what costs.
        jacobian = mode.jacobian if same_unknowns and serviceable else None
        if jacobian is None:  # no checkpoint holds a Jacobian
            pause(stage)


def _next_plan(mode: Mode, *, serviceable: bool) -> tuple[Plan, Bias | None]:
    """First the modes, on a cheap mesh as long as it is serviceable, and then the mesh."""
    now, levels = mode.model.plan, ladder(mode.model.experiment.domain)
    grown = more_modes(mode, now)
    if near_floor(mode):
        grown = replace(grown, bend=GENTLE_LINK)
    room = [level for level in levels[levels.index(now.level) :] if _has_room(mode, level, grown)]
    grown = replace(grown, level=room[0]) if room else replace(now, bend=grown.bend)
    if serviceable and grown != now:
        return grown, None
    finer, bias = discretisation(mode)
    if grown != now and (bias.within(SERVICEABLE) or (finer == now and abs(bias.theta) < 2)):
        return replace(grown, digits=finer.digits), bias
    return finer, bias  # on a mesh that is far too coarse, more modes would only chase its error


def _has_room(mode: Mode, level: Level, plan: Plan) -> bool:
    pinned = level == ladder(mode.model.experiment.domain)[-1]
    modes = max(plan.modes * (mode.model.stated.modes is None), plan.initial_modes)
    return level.size(mode.model.experiment.domain) >= (1 if pinned else 1.4) * modes


def _first_modes(experiment: Experiment, prior: Prior) -> int:
    chosen = prior.modes or FIRST_MODES[experiment.domain.dimension]
    return {"field": chosen, "constant": 1, "known": 0}[prior.form]


def _first_plan(experiment: Experiment, prior: Prior) -> Plan:
    domain, equation = experiment.domain, experiment.equation
    inferred = sum(len(each.facets(domain.mesh())) for each in equation.of_kind("inferred"))
    shapes = min(FIRST_SHAPES[domain.dimension], inferred)
    waves = min(first_waves(experiment), MOST_BOUNDARY_COEFFICIENTS // shapes) if shapes else 0
    linear = prior.kind == "learned" and prior.form != "known"
    return Plan(
        level=ladder(domain)[0],
        digits=first_digits(experiment),
        modes=1 if linear else _first_modes(experiment, prior),
        initial_modes=FIRST_MODES[domain.dimension] * (equation.initial is None),
        shapes=shapes,
        waves=waves,
        rate=1 / experiment.duration,
        linear=linear,
    )


def _scan(model: Model) -> Array:
    """The best start among values of theta a decade apart, with the linear unknowns fitted."""
    experiment, prior = model.experiment, model.prior
    likelihood, starts = model.likelihood(experiment.first_noise), np.zeros(1)
    if isinstance(model.theta, Diffusivity):
        highest = max(2, np.log10(experiment.duration / experiment.early))
        thetas = experiment.diameter**2 / experiment.duration * 10 ** np.arange(-4, highest + 0.5)
        starts = np.unique(model.theta.coordinate(thetas))
    held = np.arange(len(prior.mean)) < model.free_theta
    linear = np.zeros(len(held), bool)
    linear[model.places["initial"]] = linear[model.places["boundary"]] = True

    def attempt(start: float) -> tuple[float, Array]:
        x = np.where(held, start, prior.mean)
        if not linear.any():
            return -likelihood.misfit(x)[0], x
        law = Mode.linearised(model, likelihood, x, prior.whole.guess).without(~linear, x)
        x[linear] = law.mean
        return law.log_evidence, x

    return max(map(attempt, starts), key=lambda found: found[0])[1]


def _carried(mode: Mode, new: Model) -> Stage:
    """The mode as a start for a larger model."""
    old, domain = mode.model, new.experiment.domain
    x, hyper = new.prior.mean.copy(), new.prior.whole.guess.copy()
    counts = {
        "initial": (old.plan.initial_modes, new.plan.initial_modes),
        "absorption": (old.plan.modes, new.plan.modes),
    }
    for name, place in old.prior.places.items():
        values, learned = mode.x[place], mode.hyper[old.prior.hyper_places[name]]
        if name in counts and len(set(counts[name])) > 1:
            before, after = (laplace_modes(domain, count) for count in counts[name])
            values = after.carry(values, before)
        x[new.prior.places[name]][: len(values)] = values
        hyper[new.prior.hyper_places[name]][: len(learned)] = learned
    if (ratio := new.plan.bend / old.plan.bend) != 1:  # the same f under the new link
        x[new.places["absorption"]] *= ratio
        hyper[new.prior.hyper_places["absorption"]][:1] += np.log(ratio)
    return Stage(new.plan, x, new.prior.whole.clip(hyper), mode.noise)
