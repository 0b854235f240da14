"""A problem, its prior and its plan as JSON and arrays. Reading them back runs no stored code."""

from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from fempde.arrays import Array
from fempde.bayes.numbers import Number
from fempde.domain.domain import Domain
from fempde.domain.mesh import Mesh
from fempde.domain.outline import Curve, Outline
from fempde.inputs.formula import Formula
from fempde.inputs.unknowns import LogUniform, Normal, Uniform
from fempde.model.plan import Plan
from fempde.model.prior import Prior
from fempde.model.problem import Problem
from fempde.pde.equation import Coefficient, Condition, Equation
from fempde.pde.fields import Field, Scope, as_field
from fempde.pde.resolution import Level

_CLASSES: dict[str, Any] = {
    each.__name__: each
    for each in (
        *(Domain, Mesh, Outline, Curve, Equation, Condition, Coefficient, Scope),
        *(Prior, Plan, Level, Number, Uniform, LogUniform, Normal),
    )
}
_LEFT_OUT = ("coarser", "original", "files")  # where a mesh came from


class NotStorable(Exception):
    """Its message names the input that is code, and not a formula or a number."""


def encode(value: Any, arrays: list[Array]) -> Any:
    """JSON for a value, whose arrays are added to `arrays`."""

    def tagged(tag: str, *parts: Any) -> dict[str, Any]:
        return {tag: [encode(each, arrays) for each in parts]}

    match value:
        case None | str() | int() | float() | np.generic():
            return value
        case np.ndarray():
            if not any(each is value for each in arrays):
                arrays.append(value)
            return tagged("array", [each is value for each in arrays].index(True), value.shape)
        case tuple() | list():
            return tagged("list" if isinstance(value, list) else "tuple", *value)
        case Mapping():
            return tagged("dict", *value.items())
        case Path():
            return str(value)
        case Formula():
            return tagged("formula", value.text, value.variables, value.where)
        case Field() if value.steps:
            where = value.formula.where if value.formula else value.name
            return tagged("field", value.formula or value.steps[0], where, value.scope)
        case Problem():
            return tagged("problem", {k: v for k, v in vars(value).items() if k[0] != "_"})
    if _CLASSES.get(name := type(value).__name__) is type(value):
        names = [each.name for each in fields(value) if each.name not in _LEFT_OUT]
        return tagged("object", name, {key: getattr(value, key) for key in names})
    if type(getattr(value, "dist", None)).__module__.startswith("scipy.stats._continuous_distns"):
        return tagged("law", value.dist.name, value.args, value.kwds)
    raise NotStorable(value.name if isinstance(value, Field) else f"a {name} in it")


def decode(stored: Any, arrays: list[Array]) -> Any:
    """What `encode` was given. The arrays may have been flattened."""
    if not isinstance(stored, dict):
        return stored
    ((tag, parts),) = stored.items()
    match [tag, *(decode(each, arrays) for each in parts)]:
        case ["array", index, shape]:
            return arrays[index].reshape(shape)
        case ["list", *items]:
            return items
        case ["tuple", *items]:
            return tuple(items)
        case ["dict", *items]:
            return dict(items)
        case ["formula", text, variables, where]:
            return Formula(text, variables, where)
        case ["field", given, name, scope]:
            return as_field(given, name, timed=True, scope=scope)
        case ["object", name, values]:
            return _CLASSES[name](**values)
        case ["law", name, args, keywords]:
            from scipy import stats

            return stats.rv_continuous.freeze(getattr(stats, name), *args, **keywords)
        case ["problem", values]:
            problem, equation = Problem(values["domain"], initial=0.0), values["equation"]
            if (level := equation.ambient_change) is not None:  # its formula is of the whole level
                values["equation"] = replace(equation, ambient_change=level.less(equation.ambient))
            vars(problem).update(values)
            return problem
    raise ValueError(f"{tag} is no part of a stored problem")
