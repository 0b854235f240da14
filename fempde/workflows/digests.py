"""Fingerprints of a run's inputs, by which a checkpoint from other inputs is refused."""

from hashlib import sha256
from typing import Any

import numpy as np

from fempde.inputs.observations import Observations
from fempde.model.design import Design
from fempde.model.prior import Prior
from fempde.model.problem import Problem
from fempde.pde.fields import Field
from fempde.runtime.job import Job


def digests(job: Job, problem: Problem, **others: Any) -> dict[str, str]:
    """By the phrase that names each input. Without a checkpoint none is needed."""
    if job.checkpoint is None:
        return {}
    domain, equation, mesh = problem.domain, problem.equation, problem.domain.mesh()
    inputs = {
        "domain": [mesh.points, mesh.cells, mesh.joined, domain.cells, domain.degree],
        "equation": [
            [equation.initial, equation.source, equation.ambient, problem.start, problem.horizon],
            [[each.kind, each.facets(mesh), each.field] for each in equation.conditions],
        ],
        **others,
    }
    return {
        f"the {name}": sha256(_bytes(value, problem)).hexdigest() for name, value in inputs.items()
    }


def _bytes(value: Any, problem: Problem) -> bytes:
    if isinstance(value, Observations):
        arrays = value.sensors, value.times, value.sensor_index, value.time_index, value.values
        value = [*arrays, value.sd, value.noise, value.position_sd]
    elif isinstance(value, Prior):
        value = [value.settings(), value.known_absorption if value.form == "known" else None]
    elif isinstance(value, Design):
        value = [each for each in vars(value).values() if not callable(each)]
    elif isinstance(value, Problem):
        value = [value.equation.initial, *(each.field for each in value.equation.conditions)]
    elif isinstance(value, Field):
        # A callable has no text to compare, so a few of its values speak for it.
        mesh = problem.domain.mesh()
        x = np.zeros((3, min(len(mesh.points), 500)))
        picks = np.linspace(0, len(mesh.points) - 1, x.shape[1]).astype(int)
        x[: mesh.points.shape[1]] = mesh.points[picks].T
        times = problem.equation.start + (problem.horizon or 1) * np.linspace(0.013, 0.97, 9)
        value = [value.name, np.asarray(value.rule(x, times[:, None]), dtype=float)]
    if isinstance(value, list):
        return b"".join(sha256(_bytes(each, problem)).digest() for each in value)
    return value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode()
