"""The objects of the API, made from the sections of a problem file."""

from dataclasses import replace
from typing import Any

from fempde.domain.domain import Domain
from fempde.inputs.observations import Observations, read_points
from fempde.inputs.options import TableOptions
from fempde.inputs.problem_file import DomainSection, Exchange, ProblemFile
from fempde.observe.design import Design
from fempde.parallel import Comm
from fempde.pde.equation import Flux, Transfer
from fempde.workflows.prior import Prior
from fempde.workflows.problem import Problem
from fempde.workflows.simulate import simulate


def domain_of(section: DomainSection) -> Domain:
    pinned = {"cells": section.cells, "degree": section.degree}
    if section.box is not None:
        return Domain.box(section.box, periodic=section.periodic, **pinned)
    if section.shape is not None:
        return Domain.shape(section.shape, **pinned)
    assert section.mesh is not None
    return Domain.read(section.mesh, **pinned)


def problem_of(file: ProblemFile, domain: Domain) -> Problem:
    """The problem as a fit sees it."""
    return _problem(domain, dict(file.equation))


def true_problem_of(file: ProblemFile, domain: Domain) -> Problem:
    """The problem that data are drawn from: [truth] stands in wherever [equation] says "data"."""
    assert file.truth is not None
    keys = dict(file.equation)
    if file.truth.initial is not None:
        keys["initial"] = file.truth.initial
    if isinstance(file.truth.boundary, dict) and isinstance(keys["boundary"], dict):
        keys["boundary"] = keys["boundary"] | file.truth.boundary
    elif file.truth.boundary is not None:
        keys["boundary"] = file.truth.boundary
    return _problem(domain, keys)


def truth_of(file: ProblemFile) -> dict[str, Any]:
    """The keywords `theta` and `absorption`."""
    assert file.truth is not None
    return {"theta": file.truth.theta, "absorption": file.truth.absorption}


def prior_of(file: ProblemFile) -> Prior:
    return Prior(**dict(file.prior))


def design_of(file: ProblemFile) -> Design:
    design = file.design
    assert design is not None
    if design.n is not None:
        return Design.white_noise(design.n)
    noise = {key: getattr(design, key) for key in ("noise", "correlation", "offset_sd")}
    if design.points is not None:
        same_table = file.data is not None and file.data.file == design.points
        rows = read_points(design.points, **(_layout(file) if same_table else {}))
        return Design.readings(rows.times, rows.points, describe=rows.describe, **noise)
    assert design.sensors is not None and design.times is not None
    return Design.grid(design.sensors, design.times, **noise)


def simulated_readings(file: ProblemFile, domain: Domain, seed: int, comm: Comm) -> Observations:
    """Readings drawn under [design], with their noise stated only if [data] states it."""
    problem = true_problem_of(file, domain)
    readings = simulate(problem, design_of(file), **truth_of(file), seed=seed, comm=comm)
    if file.data is None or readings.n is not None:
        return readings
    return replace(readings, noise=file.data.noise, position_sd=file.data.position_sd)


def _layout(file: ProblemFile) -> dict[str, Any]:
    assert file.data is not None
    keys = file.data.model_fields_set & set(TableOptions.model_fields)
    return {key: getattr(file.data, key) for key in keys}


def _problem(domain: Domain, keys: dict[str, Any]) -> Problem:
    if isinstance(parts := keys["boundary"], dict):
        keys = keys | {"boundary": {name: _condition(part) for name, part in parts.items()}}
    return Problem(domain, **keys)


def _condition(part: Any) -> Any:
    if not isinstance(part, Exchange):
        return part
    return Flux(part.flux) if part.flux is not None else Transfer(part.transfer)
