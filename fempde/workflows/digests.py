"""The digests of a workflow's inputs, by which a checkpoint from other inputs is refused.

`fingerprint` walks them. This says what it cannot know: which fields are mere labels, and where
a callable is to be evaluated.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from fempde.arrays import Array
from fempde.domain.domain import Domain
from fempde.domain.mesh import Mesh
from fempde.inputs.formula import Formula
from fempde.inputs.observations import Observations
from fempde.model.design import Design
from fempde.model.prior import Prior
from fempde.model.problem import Problem
from fempde.pde.fields import Field, as_field
from fempde.runtime.checkpoint import Digests
from fempde.runtime.fingerprint import fingerprint, stated
from fempde.runtime.job import Job
from fempde.workflows.digests_format_1 import digests_in_format_1

# A callable is known by its values: a change that falls between these samples goes unseen.
POINTS, POINTS_AT_EACH_TIME, TIMES = 20_000, 500, 2000

_LABELS = {
    Observations: ("source", "notes", "first_rows", "sensor_names"),
    Design: ("describe",),
    Mesh: ("notes", "coarser", "original"),
}


def digests(job: Job, problem: Problem | Sequence[Problem], **others: Any) -> dict[str, str]:
    """By the phrase that names each input. Without a checkpoint none is needed.

    For several runs, `problem` is a list, and so is each of `others` that has one value a run.
    """
    if job.checkpoint is None:
        return {}
    if isinstance(problem, Problem):
        return Digests(_of_run(problem, others), lambda: digests_in_format_1(problem, others))
    if len(problem) == 1:
        return digests(job, problem[0], **_share(others, 0, 1))
    return {
        f"{phrase} of run {index + 1}": digest
        for index, each in enumerate(problem)
        for phrase, digest in _of_run(each, _share(others, index, len(problem))).items()
    }


def _share(others: dict[str, Any], index: int, runs: int) -> dict[str, Any]:
    return {
        name: value[index] if isinstance(value, list | tuple) and len(value) == runs else value
        for name, value in others.items()
    }


def _of_run(problem: Problem, others: dict[str, Any]) -> dict[str, str]:
    essence = _Essence(problem, others.get("readings", others.get("design")))
    inputs = {"domain": problem.domain, "equation": stated(problem, without=("domain",)), **others}
    return {f"the {name}": fingerprint(value, essence) for name, value in inputs.items()}


class _Essence:
    """What matters of each input of one run."""

    def __init__(self, problem: Problem, record: Observations | Design | None) -> None:
        self._problem, self._record = problem, record

    def __call__(self, value: Any) -> Any:
        match value:
            case Domain():
                return [value.mesh(), stated(value, without=("name", "files", "supplied"))]
            case Prior() if value.form == "known":
                return stated(value) | {"absorption": value.known_absorption}
            case Field():
                rest = stated(value, without=("name", "rule"))
                return rest if value.formula else [rest, self._values(value)]
            case Formula():
                return value.text
            case _ if type(value) in _LABELS:
                return stated(value, without=_LABELS[type(value)])
            case _ if hasattr(value, "ppf"):
                return _rounded(value.ppf(np.linspace(0.001, 0.999, 999)))
            case _ if callable(value):
                return self(as_field(value, "an input", timed=True))
        return value

    def _values(self, field: Field) -> Array:
        x, times = self._points, self._times
        if field.varies_in_time:
            x = x[:, :POINTS_AT_EACH_TIME]
        else:
            times = times[:1]
        with np.errstate(all="ignore"):  # a boundary value need not be defined inside
            return _rounded(field.rule(x, times[:, None]))

    @cached_property
    def _points(self) -> Array:
        """Of shape (3, POINTS): corners of cells on the boundary, then points all over."""
        mesh = self._problem.domain.mesh()
        outer = np.unique(mesh.vertices[mesh.exterior[:, 0]])
        spread = np.arange(1, POINTS)[:, None] * np.sqrt([2, 3, 5, 7, 11]) % 1  # Weyl's sequence
        corners = mesh.points[mesh.vertices[(spread[:, 0] * len(mesh.cells)).astype(int)]]
        weights = spread[:, 1 : mesh.dimension + 2]
        inside = np.einsum("nk,nki->ni", weights / weights.sum(axis=1, keepdims=True), corners)
        points = np.vstack([mesh.points[_some(outer, POINTS_AT_EACH_TIME // 2)], inside])[:POINTS]
        return np.pad(points, ((0, 0), (0, 3 - points.shape[1]))).T.copy()

    @cached_property
    def _times(self) -> Array:
        """The whole record: evenly from the start to its end, and at its own times."""
        problem, own = self._problem, getattr(self._record, "times", None)
        start = problem.equation.start
        if not isinstance(own, np.ndarray):
            return np.linspace(start, problem.horizon or start + 1, TIMES)
        if problem.equation.initial is None and problem.start is None:
            start = own.min()
        return np.r_[np.linspace(start, own.max(), TIMES), _some(own[own >= start], TIMES)]


def _some(values: np.ndarray, most: int) -> np.ndarray:
    return values[:: len(values) // most + 1]


def _rounded(values: Any) -> Array:
    """To seven digits, since another processor may round a sine another way."""
    mantissa, exponent = np.frexp(np.nan_to_num(np.asarray(values, dtype=float)))
    return np.ldexp(np.round(mantissa * 2**24), exponent - 24) + 0.0
