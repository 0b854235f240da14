"""The digests as fempde 0.1.0 made them, to open the checkpoints that its `Job` wrote.

The fields, and their order, are frozen. One that it did not have makes a digest differ.
"""

from hashlib import sha256
from typing import Any

import numpy as np

from fempde.inputs.observations import Observations
from fempde.model.design import Design
from fempde.model.prior import Prior
from fempde.model.problem import Problem
from fempde.pde.fields import Field
from fempde.runtime.fingerprint import stated

_READINGS = (
    "sensors",
    "times",
    "sensor_index",
    "time_index",
    "values",
    "sd",
    "noise",
    "position_sd",
)
_DESIGN = ("n", "sensors", "times", "paired", "noise", "correlation", "offset_sd")
_PRIOR = (
    "theta",
    "absorption",
    "f_min",
    "kind",
    "alpha",
    "amplitude",
    "length",
    "typical",
    "n",
    "modes",
)
_EQUATION = ("initial", "conditions", "source", "ambient", "start")


def digests_in_format_1(problem: Problem, others: dict[str, Any]) -> dict[str, str]:
    domain, equation, mesh = problem.domain, problem.equation, problem.domain.mesh()
    inputs = {
        "domain": [mesh.points, mesh.cells, mesh.joined, domain.cells, domain.degree],
        "equation": [
            [equation.initial, equation.source, equation.ambient, problem.start, problem.horizon],
            [[each.kind, each.facets(mesh), each.field] for each in equation.conditions],
            *stated(equation, without=_EQUATION),
        ],
        **others,
    }
    return {
        f"the {name}": sha256(_bytes(value, problem)).hexdigest() for name, value in inputs.items()
    }


def _bytes(value: Any, problem: Problem) -> bytes:
    if isinstance(value, Observations):
        value = [getattr(value, name) for name in _READINGS]
    elif isinstance(value, Prior):
        value = [_settings(value), value.known_absorption if value.form == "known" else None]
    elif isinstance(value, Design):
        described = [None] if value.describe is None else []
        new = stated(value, without=(*_DESIGN, "describe"))
        value = [*(getattr(value, name) for name in _DESIGN), *described, *new]
    elif isinstance(value, Problem):
        value = [value.equation.initial, *(each.field for each in value.equation.conditions)]
    elif isinstance(value, Field):
        mesh = problem.domain.mesh()
        x = np.zeros((3, min(len(mesh.points), 500)))
        picks = np.linspace(0, len(mesh.points) - 1, x.shape[1]).astype(int)
        x[: mesh.points.shape[1]] = mesh.points[picks].T
        times = problem.equation.start + (problem.horizon or 1) * np.linspace(0.013, 0.97, 9)
        value = [value.name, np.asarray(value.rule(x, times[:, None]), dtype=float)]
    if isinstance(value, list):
        return b"".join(sha256(_bytes(each, problem)).digest() for each in value)
    return value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode()


def _settings(prior: Prior) -> dict[str, Any]:
    plain = {name: value for name in _PRIOR if (value := getattr(prior, name)) is not None}
    if prior.form == "known":
        plain["absorption"] = prior.known_absorption.name
    theta: Any = prior.theta
    if hasattr(theta, "ppf"):
        plain["theta"] = {"quartiles": np.asarray(theta.ppf([0.25, 0.5, 0.75])).tolist()}
    elif theta is not None:
        plain["theta"] = np.asarray(theta, dtype=float).tolist()
    return plain | stated(prior, without=_PRIOR)
