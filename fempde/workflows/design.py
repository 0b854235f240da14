"""The places for sensors that make the sd of D, or of a named unknown, least."""

import time
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fempde.arrays import Array
from fempde.efficiency import candidates as places
from fempde.efficiency.forecast import Forecast, Planned, forecast, rehearsed
from fempde.efficiency.placement import Survey
from fempde.errors import InputError
from fempde.inference.estimate import MapEstimate
from fempde.inputs.messages import suggestion
from fempde.inputs.observations import Observations
from fempde.model.binning import MOST_SENSORS
from fempde.model.design import Design
from fempde.model.prior import Prior
from fempde.model.problem import Problem
from fempde.pde.fields import FieldLike, as_field
from fempde.pde.spacetime import as_points
from fempde.results.design import DesignResult
from fempde.runtime.job import Job
from fempde.runtime.limits import MOST_PLACED
from fempde.runtime.ranks import Comm
from fempde.workflows.information import learning_notes

SPACING = 1 / 8  # of the regular grid's. With none, sensors would pile up at a few places
FEW = 16  # sensors, for which a quarter of the usual candidates is still a wide choice
BETTER = 3.0  # how many times smaller a good layout's sd is guessed to be than an even one's


def design(
    problem: Problem,
    sensors: int,
    times: ArrayLike,
    *,
    noise: float,
    theta: float | None = None,
    D: float | None = None,
    absorption: FieldLike = 0.0,
    unknowns: Mapping[str, float] | None = None,
    target: str | None = None,
    boundary: str | int | None = None,
    candidates: ArrayLike | None = None,
    spacing: float | None = None,
    truth: Problem | None = None,
    prior: Prior | None = None,
    job: Job | None = None,
    comm: Comm | None = None,
    **errors: Any,
) -> DesignResult:
    """Places sensors so that one unknown is known best, although f and the others are not.

    Args:
        problem: The problem, as it will be fitted.
        sensors: How many to place.
        times: When they are all read: a list, or a count of even steps up to the horizon.
        noise: The sd of one reading.
        theta: Twice the true D. Give one of the two if the equation uses D.
        D: The true diffusivity.
        absorption: The true f, a field.
        unknowns: The true value of each named unknown.
        target: The unknown whose sd is to be least. By default D, or else the first.
        boundary: The name or tag of a boundary to which the sensors are confined.
        candidates: The only places allowed, one a row.
        spacing: The least distance between sensors. By default an eighth of a regular grid's, or
            none among `candidates`.
        truth: The problem with its true inputs, if `problem` leaves some to the data.
        prior: The prior that the fit will use.
        job: For progress, or several ranks for each mesh.
        comm: The ranks that share the work, if there is no `job`.
        errors: The instrument's other errors, which `Design` lists.
    """
    began, prior, source = time.perf_counter(), prior or Prior(), truth or problem
    numbers, f = source.numbers(theta, D, unknowns), as_field(absorption, "absorption")
    values, domain = source.equation.numbers.named(numbers), problem.domain
    name = _target(target, values, prior)
    points = _allowed(problem, sensors, boundary, candidates)
    confined = boundary is not None or candidates is not None
    grid = places.regular_grid(domain, sensors, points if confined else None)
    if spacing is None:
        gaps = places.distances(domain, grid) + np.diag(np.full(sensors, np.inf))
        spacing = SPACING * np.median(gaps.min(axis=1)) if candidates is None and sensors > 1 else 0
    if not (isinstance(spacing, Real) and 0 <= float(spacing) < np.inf):
        raise InputError(f"spacing must be 0 or a positive number, not {spacing!r}")
    clashes = places.distances(domain, points) <= spacing * (1 - 1e-9)
    everywhere = Design.grid(points, times, noise=noise, **errors)

    with job or Job(comm) as job:

        def planned(plan: Design) -> Planned:
            comm = job.groups.within
            return Planned.at_truth(
                problem, plan, prior, truth=source, numbers=numbers, absorption=f, comm=comm
            )

        def fitted(layout: Array) -> MapEstimate:
            return rehearsed(planned(replace(everywhere, sensors=layout)), job.groups)

        job.report("Judging a regular grid")
        regular, grid_doubts = forecast(on_grid := fitted(grid))
        job.report("Surveying the candidates")
        # So loud that all of them together choose the mesh and the prior as the few will.
        louder = max(np.sqrt(len(points) / sensors) / BETTER, 1.0)
        relative = louder * everywhere.relative_noise
        whole = planned(replace(everywhere, noise=louder * noise, relative_noise=relative))
        survey = Survey.of(rehearsed(whole, job.groups), name, louder, on_grid)
        job.report("Placing the sensors")
        chosen = survey.best(
            sensors, clashes, lambda some: Planned(problem, _of(whole.raw, some), prior, everywhere)
        )
        if len(chosen) < sensors:
            raise InputError(
                f"only {len(chosen)} of {sensors} sensors found room at a spacing of {spacing:g}: "
                "give a smaller `spacing`"
            )
        job.report("Judging the layout")
        found, doubts = forecast(fitted(layout := points[chosen]))
    apart = (places.distances(domain, grid) < spacing).sum() <= sensors
    if apart and regular[name].sd < found[name].sd and (doubts or not grid_doubts):
        layout, found, doubts = grid, regular, grid_doubts
    return DesignResult(
        design=replace(everywhere, sensors=layout),
        target=name,
        parameters={each: _figures(values[each], found[each], regular[each]) for each in found},
        grid=grid,
        spacing=float(spacing),
        candidates=whole.raw.sensors,
        sensitivity=survey.sensitivity,
        doubts=tuple(doubts),
        notes=tuple(learning_notes(found)),
        settings={"prior": prior.settings()},
        seconds=time.perf_counter() - began,
    )


def _target(target: str | None, values: dict[str, float], prior: Prior) -> str:
    fixed = isinstance(prior.diffusivity, float) and len(values) > 1
    names = [name for name in values if not (fixed and name == "D")]
    if not names:
        raise InputError("sensors are placed for D or a named unknown, and the equation has none")
    if target is None or (target == "theta" and names[0] == "D"):
        return names[0]
    if target not in names:
        raise InputError(f"no unknown is called {target!r}. {suggestion(target, names)}")
    return target


def _allowed(
    problem: Problem, count: int, boundary: str | int | None, candidates: ArrayLike | None
) -> Array:
    """Distinct and sorted, as the sensors of readings are."""
    if not isinstance(count, Integral) or not 1 <= count <= MOST_PLACED:
        raise InputError(f"sensors must be a whole number from 1 to {MOST_PLACED}, not {count!r}")
    domain = problem.domain
    if candidates is None:
        # An inferred boundary gives each candidate hundreds of rows and columns more.
        fewer = problem.equation.of_kind("inferred") and count < FEW
        points = places.candidates(domain, boundary, 0.25 if fewer else 1.0)
    elif boundary is not None:
        raise InputError("give a boundary or candidates, not both")
    else:
        points = as_points(candidates, len(domain.bounds))
        domain.mesh().locate(points, lambda index: f"candidate {index + 1}")
        points = np.unique(points, axis=0)
    if not count <= len(points) <= MOST_SENSORS:
        raise InputError(
            f"{count} sensors need from {count} to {MOST_SENSORS:,} distinct places to choose "
            f"from, and there are {len(points):,}"
        )
    return points


def _of(readings: Observations, sensors: list[int]) -> Observations:
    """Some sensors of a full grid of readings."""
    values = readings.values.reshape(len(readings.sensors), -1)[sensors].T
    return Observations.from_arrays(readings.times, readings.sensors[sensors], values, noise=1.0)


def _figures(value: float, chosen: Forecast, regular: Forecast) -> dict[str, float]:
    return {
        "value": value,
        "predicted_sd": chosen.sd,
        "predicted_sd_known_absorption": chosen.absorption_known,
        "predicted_sd_sensors_learned": chosen.sensors_learned,
        "grid_sd": regular.sd,
        "grid_sd_sensors_learned": regular.sensors_learned,
    }
