"""One run or several, as `fit` and `Posterior` take them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fempde.errors import InputError
from fempde.inputs.cells import within
from fempde.inputs.image_files import is_image
from fempde.inputs.observations import Observations
from fempde.model.experiment import Experiment
from fempde.model.prior import Prior
from fempde.model.problem import Problem
from fempde.pde.separation import knots

if TYPE_CHECKING:
    import pandas as pd

MOST_RUNS = 100

type Readings = Observations | pd.DataFrame | str | Path
type Runs = Sequence[tuple[Problem, Readings]]


def experiments_of(
    problem: Problem | Runs, observations: Readings | None, prior: Prior | Sequence[Prior] | None
) -> list[Experiment]:
    several = isinstance(problem, list | tuple)
    if several == (observations is not None):
        raise InputError("give a problem and its readings, or one list of (problem, readings)")
    runs: Any = problem if isinstance(problem, list | tuple) else [(problem, observations)]
    if not 0 < len(runs) <= MOST_RUNS:
        raise InputError(f"a fit takes from 1 to {MOST_RUNS} runs, not {len(runs)}")
    priors: Any = prior if isinstance(prior, list | tuple) else [prior or Prior()] * len(runs)
    if len(priors) != len(runs):
        raise InputError(f"there are {len(runs)} runs but {len(priors)} priors")
    if len(runs) == 1:
        return [_experiment(runs[0], priors[0])]
    experiments: list[Experiment] = []
    for number, (run, own) in enumerate(zip(runs, priors), 1):
        try:
            experiments.append(_experiment(run, own))
            _require_usable(experiments[-1])
            _require_new(experiments[-1].raw, [each.raw for each in experiments[:-1]])
        except InputError as error:
            raise InputError(f"run {number}: {error}") from None
    return experiments


def _require_usable(experiment: Experiment) -> None:
    """A run's slips, found before the earlier runs are searched and while it is known whose."""
    mesh, equation = experiment.domain.mesh(), experiment.equation
    experiment.located(mesh)
    for condition in equation.conditions:
        condition.facets(mesh)
    for field in equation.fields:
        knots(field, equation.start, experiment.span)
    if equation.initial is not None and not equation.initial.unknowns:
        equation.initial(mesh.points[mesh.vertices].mean(axis=1))
    if experiment.prior.form == "field":
        experiment.prior.smoothness(mesh.dimension)


def _require_new(readings: Observations, earlier: list[Observations]) -> None:
    for number, other in enumerate(earlier, 1):
        if np.array_equal(readings.values, other.values):
            raise InputError(
                f"it has the same readings as run {number}, which would count them twice. Does it "
                "still name that run's file?"
            )


def _experiment(run: tuple[Problem, Readings], prior: Prior) -> Experiment:
    if not isinstance(run, list | tuple) or len(run) != 2:
        raise InputError("each run must be a pair: (problem, readings)")
    problem, readings = run
    for name, given, kind in (("problem", problem, Problem), ("prior", prior, Prior)):
        if not isinstance(given, kind):
            raise InputError(f"{name} must be a fempde.{kind.__name__}, not {type(given).__name__}")
    radii = {} if problem.equation.geometry is None else {"radial": True}
    if isinstance(readings, str | Path):
        readings = Observations.read(readings, **({} if is_image(Path(readings)) else radii))
    elif not isinstance(readings, Observations):
        readings = Observations.from_frame(readings, **radii)
    return Experiment(problem, on_the_domain(readings, problem), prior)


def on_the_domain(readings: Observations, problem: Problem) -> Observations:
    """A stack without the pixels that its domain's mask leaves out, such as specks."""
    outline, camera = problem.domain.outline, readings.camera
    if outline is None or camera is None or outline.pixels.shape != camera.shape[::-1]:
        return readings
    same = np.allclose(
        np.subtract([*outline.origin, outline.unit], [*camera.origin, max(camera.pixel_size)]),
        0,
        atol=1e-4 * outline.unit,
    )
    return within(readings, outline.pixels) if same else readings
