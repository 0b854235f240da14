"""The objects of the API, made from the sections of a problem file."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fempde.domain.domain import Domain
from fempde.errors import InputError
from fempde.inputs.cells import read_cell
from fempde.inputs.domain_section import DomainSection
from fempde.inputs.observations import Observations, Points
from fempde.inputs.problem_file import Exchange, ProblemFile
from fempde.inputs.stack import crop_slices
from fempde.model.design import Design
from fempde.model.pictured import domain_in, open_at_the_frame
from fempde.model.prior import Prior
from fempde.model.problem import Problem
from fempde.pde.equation import Flux, Transfer
from fempde.results.frames import Frames
from fempde.results.solve import SolveResult
from fempde.runtime.ranks import Comm
from fempde.workflows.rows import rows_of
from fempde.workflows.simulate import simulate

FRAMES = 21
_PLACES_AND_TIMES = {"points", "sensors", "times", "boundary", "candidates", "spacing"}


def domain_of(section: DomainSection) -> Domain:
    pinned = {"cells": section.cells, "degree": section.degree}
    if section.box is not None:
        return Domain.box(section.box, periodic=section.periodic, **pinned)
    if section.shape is not None:
        return Domain.shape(section.shape, **pinned)
    if section.mesh is not None:
        return Domain.read(section.mesh, tags=section.tags, degree=section.degree)
    assert section.mask is not None and section.pixel_size is not None
    origin = section.origin or 0.0
    return Domain.from_mask(section.mask, section.pixel_size, origin, label=section.label, **pinned)


def domain_for(file: ProblemFile) -> Domain:
    """That of [domain], with whatever the stack in [data] says of it."""
    section = file.domain
    if not file.takes_domain_from_data:
        return domain_of(section)
    camera = file.readings().camera
    assert file.data is not None and camera is not None
    if section.mask is not None:  # [data] may leave out pixels that belong to the sample
        cell = read_cell(section.mask, section.label, file.data.crop)
        if cell.shape != camera.shape[::-1]:
            cell = cell[crop_slices(file.data.crop or (), cell.shape, section.mask.name)]
        camera = replace(camera, mask=cell)
    try:
        return domain_in(camera, cells=section.cells, degree=section.degree)
    except InputError as error:
        name = getattr(section.mask or file.data.mask, "name", "")
        raise InputError(str(error).replace("the mask", f"the mask {name}".strip(), 1)) from None


def problem_of(file: ProblemFile, domain: Domain) -> Problem:
    """The problem as a fit sees it."""
    keys = dict(file.equation)
    if file.domain.is_pictured:
        keys["boundary"] = open_at_the_frame(domain, keys["boundary"])
    return _problem(file, domain, keys)


def true_problem_of(file: ProblemFile, domain: Domain, **changes: Any) -> Problem:
    """The problem that data are drawn from: [truth] stands in wherever [equation] says "data"."""
    assert file.truth is not None
    keys = dict(file.equation) | changes
    if keys["boundary"] is None:
        keys["boundary"] = "no-flux"
    if file.truth.initial is not None:
        keys["initial"] = file.truth.initial
    if isinstance(file.truth.boundary, dict) and isinstance(keys["boundary"], dict):
        keys["boundary"] = keys["boundary"] | file.truth.boundary
    elif file.truth.boundary is not None:
        keys["boundary"] = file.truth.boundary
    return _problem(file, domain, keys)


def truth_of(file: ProblemFile) -> dict[str, Any]:
    """The keywords `theta` and `absorption`, and `unknowns` if any are named."""
    truth = file.truth
    assert truth is not None
    named = {"unknowns": truth.unknowns} if truth.unknowns else {}
    return {"theta": truth.theta, "absorption": truth.absorption, **named}


def parameters_of(file: ProblemFile) -> dict[str, float]:
    """The true value of each open number."""
    assert file.truth is not None
    return ({} if file.truth.theta is None else {"D": file.truth.theta / 2}) | file.truth.unknowns


def readings_of(file: ProblemFile) -> Observations:
    """Those that [data] names, with the labels of [units]."""
    return _labelled(file, file.readings())


def prior_of(file: ProblemFile) -> Prior:
    return Prior(**dict(file.prior))


def design_of(file: ProblemFile) -> Design:
    design = file.design
    assert design is not None
    if design.n is not None:
        return Design.white_noise(design.n)
    noise = {key: getattr(design, key) for key in design.model_fields_set - _PLACES_AND_TIMES}
    if design.points is not None:
        rows = rows_of(file, design.points)
        return Design.readings(rows.times, rows.points, describe=rows.describe, **noise)
    if design.sensors is None or design.times is None:
        raise InputError("[design] needs `sensors`. `fempde design` chooses places for them.")
    return Design.grid(design.sensors, design.times, **noise)


def simulated(file: ProblemFile, domain: Domain, seed: int, comm: Comm) -> Observations:
    problem = true_problem_of(file, domain)
    return _labelled(
        file, simulate(problem, design_of(file), **truth_of(file), seed=seed, comm=comm)
    )


def as_data(file: ProblemFile, readings: Observations) -> Observations:
    """Simulated readings as if [data] named them: their noise is stated only if it says so."""
    if file.data is None:
        return readings
    stated = ("noise", "gain_sd", "lag_sd", "position_sd")
    return replace(readings, **{key: getattr(file.data, key) for key in stated})


def solved(
    file: ProblemFile, domain: Domain, at: Path | None, comm: Comm, scratch: Path
) -> SolveResult:
    """u at [truth]: fields at evenly spaced times, and values at the rows of the table `at`."""
    began = time.perf_counter()
    table = None if at is None else rows_of(file, at)
    horizon = file.equation.horizon
    if horizon is None:
        horizon = _last_time(file, table)
    truth = truth_of(file)
    solution = true_problem_of(file, domain, horizon=horizon).solve(**truth, comm=comm)
    values = None if table is None else solution.at(table.points, table.times, table.describe)
    times = np.linspace(solution.start, horizon, FRAMES)
    change = solution.mesh_change or 0
    unsettled = f"u still changed by {change:.1%} at the last refinement: pin a finer mesh."
    return SolveResult(
        notes=(unsettled,) if change > 3e-3 else (),
        times=times,
        frames=Frames(solution.space, solution.frames(times), scratch),
        table=table,
        values=values,
        parameters=solution.parameters,
        seconds=time.perf_counter() - began,
    )


def _last_time(file: ProblemFile, table: Points | None) -> float:
    if table is not None and table.times.max() > (file.equation.start or 0):
        return float(table.times.max())
    if file.data is not None and file.data.file.exists():
        return float(file.readings().times.max())
    if file.design is not None and isinstance(file.design.times, tuple):
        return max(file.design.times)
    if file.design is not None and file.design.points is not None:
        return float(rows_of(file, file.design.points).times.max())
    raise InputError("[equation] needs a horizon: the time up to which to solve.")


def _labelled(file: ProblemFile, readings: Observations) -> Observations:
    return readings.with_units(file.units.model_dump()) if file.units else readings


def _problem(file: ProblemFile, domain: Domain, keys: dict[str, Any]) -> Problem:
    if isinstance(parts := keys["boundary"], dict):
        keys = keys | {"boundary": {name: _condition(part) for name, part in parts.items()}}
    # The stamps of a series count from the readings' t = 0.
    timed = file.series and file.data is not None and file.data.file.exists()
    origin = readings_of(file) if timed else None
    series = {name: section.read(origin) for name, section in file.series.items()}
    geometry = file.domain.geometry
    return Problem(domain, **keys, geometry=geometry, unknowns=file.unknowns, series=series)


def _condition(part: Any) -> Any:
    if not isinstance(part, Exchange):
        return part
    return Flux(part.flux) if part.transfer is None else Transfer(part.transfer, part.flux)
