"""The searches of a fit: each run alone, and then all together. They can stop and go on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fempde.errors import InputError
from fempde.inference.conclusion import conclude
from fempde.inference.draws import Drawer
from fempde.inference.estimate import MapEstimate
from fempde.inference.first_look import first_look
from fempde.inference.pooling import Scatter
from fempde.inference.search import search
from fempde.inference.stage import Stage
from fempde.model.experiment import Experiment
from fempde.model.priors import Laws, laws_of
from fempde.results.fit import FitResult
from fempde.runtime.job import Job

MODEL = 2  # chains go on only under the model that began them
OWN_DRAWS = 400


@dataclass(frozen=True, eq=False)
class Found:
    stages: list[Stage]  # each run's, and then that of several together
    estimate: MapEstimate
    alone: list[FitResult]  # of several runs, each one's by Laplace
    scattered: dict[str, Scatter]  # the numbers on which those disagree
    state: Callable[[], dict[str, Any]]  # for a checkpoint


def find(experiments: list[Experiment], job: Job, saved: dict[str, Any], seed: int) -> Found:
    """`saved` is the state of a checkpoint, from this version or an earlier one."""
    laws = laws_of(experiments)
    stages = [Stage.from_plain(each) for each in saved.get("stages", [])]
    if "stage" in saved:
        stages = [Stage.from_format_1(saved["stage"], experiments[0], laws)]

    def state() -> dict[str, Any]:
        plain = [stage.to_plain() for stage in stages]
        return {"model": MODEL, "stages": plain, "notes": saved.get("notes", ())}

    def pause() -> None:
        job.pause(state)

    def searched(index: int, own: list[Experiment], first: Callable[[], Stage]) -> MapEstimate:
        def keep(stage: Stage) -> None:
            stages[index : index + 1] = [stage]
            pause()

        if len(stages) == index:
            job.report("Finding the scales")
            keep(first())
        job.report("Finding the mode, the mesh and the prior")
        stages[index], estimate = search(own, laws, job.groups, stages[index], keep, pause)
        return estimate

    alone = []
    for r, each in enumerate(experiments):
        try:
            estimate = searched(r, [each], partial(first_look, each, laws, job.groups, pause))
        except InputError as error:
            raise InputError(f"run {r + 1}: " * (len(experiments) > 1) + str(error)) from error
        if len(experiments) == 1:
            return Found(stages, estimate, [], {}, state)
        draws = Drawer(estimate, None, many=False).approximate(OWN_DRAWS, 1, seed)
        settings = {"method": "laplace"}
        alone.append(conclude(estimate, stages[r], draws, seed, settings=settings, seconds=0.0))
    scattered = _scattered(alone, laws)
    estimate = searched(
        len(alone), experiments, lambda: _together(stages, experiments, alone, scattered, laws)
    )
    return Found(stages, estimate, alone, scattered, state)


def _scattered(alone: list[FitResult], laws: Laws) -> dict[str, Scatter]:
    found = {}
    for name, law in laws.items():
        own = [
            each.parameters[name] for each in alone if name in each.parameters and each.identifiable
        ]
        if (
            len(own) > 1
            and not isinstance(law, float)
            and (scatter := Scatter.of(own)).is_excessive
        ):
            found[name] = scatter
    return found


def _together(
    stages: list[Stage],
    experiments: list[Experiment],
    alone: list[FitResult],
    scattered: dict[str, Scatter],
    laws: Laws,
) -> Stage:
    """From where each run's search ended, with the shared numbers at their weighted means."""
    states = [
        stage.runs[0].under(replace(stage.runs[0].plan, freed=()), each)
        for stage, each in zip(stages, experiments)
    ]
    for name, law in laws.items():
        sharing = [r for r, state in enumerate(states) if f"number {name}" in state.values]
        if name not in scattered and not isinstance(law, float):
            own = np.array(
                [law.coordinate(alone[r].parameters[name].samples, 1e-9) for r in sharing]
            )
            mean = np.average(own.mean(axis=1), weights=1 / own.var(axis=1), keepdims=True)
            for r in sharing:
                states[r].values[f"number {name}"] = mean
    challenges = tuple(
        replace(each, run=r + 1) for r, stage in enumerate(stages) for each in stage.challenges
    )
    return Stage(tuple(states), tuple(scattered), mesh_suffices=True, challenges=challenges)
