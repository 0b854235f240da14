"""Sensors that read the mean of a region, which a condition such as "x^2 + y^2 < 1" describes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fempde.errors import InputError
from fempde.inputs import fields
from fempde.inputs.formula import Formula
from fempde.inputs.messages import shown

type Place = tuple[float, ...] | str

# Regions stand at multiples of this, outside every domain, so that none passes for a point.
PLACEHOLDER = 1e30


def place(value: Any) -> Place:
    """A position, or the text of a condition in x, y and z."""
    if not isinstance(value, str):
        return fields.position(value)
    formula = fields.formula_in("x", "y", "z")(value)
    if not isinstance(formula, Formula):
        return (formula,)
    probe = np.array([-2.3, -0.41, 0.0037, 0.59, 71.3])
    if not np.isin(formula(x=probe, y=probe[::-1], z=np.roll(probe, 1)), [0, 1]).all():
        raise ValueError(f'must be a position, or a condition like "x < 1", not {shown(value)}.')
    return value


def positions(places: Sequence[Place]) -> list[tuple[float, ...]]:
    """The position of each sensor. Each region gets a placeholder of its own."""
    dimensions = {len(each) for each in places if not isinstance(each, str)}
    if len(dimensions) > 1 or not places:
        raise InputError("sensors must list positions, all of the same dimension.")
    axes = {axis for each in places if isinstance(each, str) for axis in Formula(each).names}
    needed = max(("xyz".index(axis) + 1 for axis in axes), default=1)
    dimension = max(dimensions, default=needed)
    if needed > dimension:
        raise InputError(f"a region uses {max(axes)}, which the positions of the sensors lack.")
    return [
        ((i + 1) * PLACEHOLDER,) * dimension if isinstance(each, str) else each
        for i, each in enumerate(places)
    ]


def regions_by_position(places: Sequence[Place]) -> dict[tuple[float, ...], str]:
    return {at: each for at, each in zip(positions(places), places) if isinstance(each, str)}
