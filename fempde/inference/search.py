"""The smallest model that is enough: it grows, and takes in effects, until the targets stay put."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from fempde.inference.challenges import challenge
from fempde.inference.estimate import Jacobian, MapEstimate
from fempde.inference.first_look import first_look
from fempde.inference.freeing import least_favourable_directions
from fempde.inference.growth import (
    GRAVE,
    Bias,
    discretisation,
    lacks_detail,
    more_modes,
    near_floor,
)
from fempde.inference.linear_step import sensors_seem_ideal
from fempde.inference.optimiser import descended, optimise
from fempde.inference.residuals import shares_errors
from fempde.inference.stage import Stage
from fempde.model.experiment import Experiment
from fempde.model.likelihood import Pause, RunLikelihood
from fempde.model.model import Model
from fempde.model.plan import GENTLE_LINK, Plan, with_boundary, with_margin
from fempde.model.priors import Laws
from fempde.pde.resolution import Level, ladder
from fempde.runtime.ranks import Groups

MOST_ROUNDS = 20
MOST_TRIALS = 3  # rounds of challenges that may put effects in the model


def search(
    experiments: list[Experiment],
    laws: Laws,
    groups: Groups,
    stage: Stage,
    keep: Callable[[Stage], None] = lambda stage: None,
    pause: Pause = lambda: None,
) -> tuple[Stage, MapEstimate]:
    """The last stage and its estimate. From a stage given to `keep`, a search repeats exactly."""
    if stage.bias is not None:
        frozen = [run.frozen for run in stage.runs if run.frozen]
        start = stage.start(experiments, laws, groups)
        return stage, MapEstimate.at(*start, frozen=frozen, pause=pause)
    jacobians = None
    while True:
        last, now = stage.rounds >= MOST_ROUNDS, [run.plan for run in stage.runs]
        if stage.first and now[0].waves and with_boundary(now[0], experiments[0]).pieces:
            # The ends have turned out rough, which the first look must then allow for too.
            stage, jacobians = first_look(experiments[0], laws, groups, pause, now[0].waves), None
            keep(stage)
            continue
        outgrown = None if last else _is_outgrown
        estimate = optimise(*stage.start(experiments, laws, groups), jacobians, pause, outgrown)
        if outgrown and outgrown(estimate):
            stage = stage.at(estimate, _with_inputs(estimate), rounds=stage.rounds + 1)
            jacobians = None
            del estimate
            keep(stage)
            continue
        steps = [_next_plan(estimate, r, stage.mesh_suffices and not last) for r in range(len(now))]
        plans, biases = [plan for plan, _ in steps], [bias for _, bias in steps if bias is not None]
        if len(biases) == len(now) and (plans == now or last):
            # Unfreed, the prior's own bias would seem to call for some alternative.
            final, freed = _freed(stage, estimate, laws, pause)
            verdict = challenge(freed, stage.challenges, may_include=stage.trials < MOST_TRIALS)
            stage = replace(stage, challenges=verdict.challenges, trials=stage.trials + 1)
            if not any(verdict.included):
                final = replace(
                    _with_first_causes(replace(stage, runs=final.runs), estimate, laws, pause),
                    settled=estimate.settled,
                    sensitivities=verdict.sensitivities,
                    bias=sum(each.targets for each in biases) * estimate.sd / freed.sd,
                )
                return final, freed
            del freed
            plans = [replace(p, included=p.included + new) for p, new in zip(now, verdict.included)]
        suffices = all(bias.within(GRAVE) for bias in biases)
        stage = stage.at(estimate, plans, rounds=stage.rounds + 1, mesh_suffices=suffices)
        # A finer mesh moves the mode, but hardly the Jacobian, which is what costs.
        same = all(replace(p, level=q.level, digits=q.digits) == q for p, q in zip(plans, now))
        jacobians = estimate.jacobians if same and suffices else None
        del estimate  # with its Jacobian, before the next is made
        if jacobians is None:  # no checkpoint holds a Jacobian
            keep(stage)


def _with_inputs(estimate: MapEstimate) -> list[Plan]:
    """Inferred inputs that are far too smooth grow first. Until then, f, the sensors and the test
    of the mesh would all answer to their error.
    """
    return [
        _housed(replace(more_modes(estimate, r), modes=run.plan.modes), run.plan, run.experiment)
        if lacks_detail(estimate, r)
        else run.plan
        for r, run in enumerate(estimate.runs)
    ]


def _is_outgrown(estimate: MapEstimate) -> bool:
    return _with_inputs(estimate) != [run.plan for run in estimate.runs]


def _next_plan(estimate: MapEstimate, run: int, mesh_suffices: bool) -> tuple[Plan, Bias | None]:
    """First the modes, on a cheap mesh as long as it suffices for that, and then the mesh."""
    now, experiment = estimate.runs[run].plan, estimate.runs[run].experiment
    grown = _housed(more_modes(estimate, run), now, experiment)
    if now.margin < now.rate and near_floor(estimate, run):
        lowered = with_margin(grown, experiment)
        grown = replace(grown, sharpness=GENTLE_LINK) if lowered == grown else lowered
    if mesh_suffices and grown != now:
        return grown, None
    finer, bias = discretisation(estimate, run)
    if bias.within(GRAVE) and grown == now and shares_errors(estimate, run):
        grown = replace(grown, included=(*now.included, "shared errors"))
    if grown != now and (bias.within(GRAVE) or (finer == now and bias.worst < 2)):
        return replace(grown, digits=finer.digits), bias
    return finer, bias  # on a mesh that is far too coarse, more modes would only chase its error


def _with_first_causes(stage: Stage, estimate: MapEstimate, laws: Laws, pause: Pause) -> Stage:
    """With the causes of doubt that the first look finds, if the sensors may be hiding one.

    To hide a large fault the sensors' errors and the noise's correlation grow, and a step from
    there may name the wrong cause, or none. A cause that explains more than they do is a doubt.
    """
    doubted = any(each.outcome == "doubt" for each in stage.challenges)
    if stage.first is None or not (doubted or _may_hide(estimate)):
        return stage
    (run,) = estimate.runs
    state = stage.first.under(replace(run.plan, included=()), run.experiment)
    early = MapEstimate.at(*Stage((state,)).start([run.experiment], laws, run.groups), pause=pause)
    verdict = challenge(early, (), may_include=False)
    doubts = [each for each in verdict.challenges if each.outcome == "doubt"]
    gain = early.log_evidence + verdict.log_odds - stage.nested_evidence
    if doubts and run.experiment.learns_noise:  # the noise would fall with the misfit
        half = len(run.experiment.readings) / 2
        gain = -half * np.log(max(1 - gain / half, 0.01))
    if not doubts or not (doubted or stage.nested_evidence + gain > estimate.log_evidence):
        return stage
    names = {each.name for each in doubts}
    others = [
        replace(each, outcome="passed", sentence=None) if each.outcome == "doubt" else each
        for each in stage.challenges
        if each.name not in names
    ]
    return replace(stage, challenges=(*doubts, *others))


def _may_hide(estimate: MapEstimate) -> bool:
    noise = estimate.noises[0]
    return bool(noise.correlation_time) or not sensors_seem_ideal(*estimate.scales)


def _housed(grown: Plan, now: Plan, experiment: Experiment) -> Plan:
    """On the first mesh that has room for its modes. If none has, the plan stays as it is."""
    levels = ladder(experiment.domain)
    later = levels[levels.index(now.level) :]
    room = [each for each in later if _has_room(experiment, each, grown)]
    return replace(grown, level=room[0]) if room else now


def _has_room(experiment: Experiment, level: Level, plan: Plan) -> bool:
    pinned = level == ladder(experiment.domain)[-1]
    modes = max(plan.modes * (experiment.prior.modes is None), plan.initial_modes)
    return level.size(experiment.domain) >= (1 if pinned else 1.4) * modes


def _freed(
    stage: Stage, estimate: MapEstimate, laws: Laws, pause: Pause
) -> tuple[Stage, MapEstimate]:
    """With the least favourable directions freed, wherever the prior on f is fempde's own."""
    plans = []
    for r, run in enumerate(estimate.runs):
        own = [] if run.experiment.prior.is_stated else least_favourable_directions(estimate, r)
        plans.append(replace(run.plan, freed=tuple(tuple(each.tolist()) for each in own)))
    if not any(plan.freed for plan in plans):
        return stage.at(estimate), estimate
    stage = stage.at(estimate, plans)
    experiments = [run.experiment for run in estimate.runs]
    model, x, hyper, noises = stage.start(experiments, laws, estimate.model.groups)
    jacobians = [_extended(old, model, r) for r, old in enumerate(estimate.jacobians)]
    wider = MapEstimate.at(model, x, hyper, noises, jacobians=jacobians, like=estimate.likelihood)
    estimate = descended(wider, pause)
    return stage.at(estimate), estimate


def _extended(old: Jacobian, model: Model, run: int) -> Jacobian:
    """The freed directions are sums of modes, so their rows are sums of rows."""
    own, source = model.runs[run], old.source
    if not own.plan.freed:
        return old
    freed, place = np.array(own.plan.freed), own.prior.places["absorption"]
    at = [place.stop] * len(freed)
    same = np.eye(len(old.gram))
    sums = sp.csr_array(np.insert(same, at, freed @ same[place], axis=0))
    point = np.insert(source.point, at, 0)
    wider = source.run.under(replace(source.run.plan, freed=own.plan.freed))
    source = replace(RunLikelihood.at(wider, point, source.noise, source), hiding=source.hiding)
    return Jacobian(source, old.rows, sums @ (sums @ old.gram).T, sums)
