"""The known parts of du/dt = (theta/2) Lap u - f (u - ambient) + source."""

from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

import numpy as np

from fempde.arrays import Array, Indices
from fempde.domain.mesh import Mesh
from fempde.errors import InputError
from fempde.pde.fields import Field, FieldLike


@dataclass(frozen=True)
class Flux:
    """A boundary with this inward flux: (theta/2) du/dn = value, for the outward normal n."""

    value: FieldLike


@dataclass(frozen=True)
class Transfer:
    """A boundary with an outward flux of coefficient (u - ambient)."""

    coefficient: FieldLike


@dataclass(frozen=True)
class Condition:
    """What holds on the boundary of this name, or on all of it when the name is None."""

    name: str | None
    kind: Literal["value", "flux", "transfer", "inferred", "no-flux"]
    field: Field | None = None

    def facets(self, mesh: Mesh) -> Indices:
        if self.name is None:
            if self.kind != "no-flux" and not len(mesh.exterior):
                raise InputError("the domain has no boundary, so leave `boundary` out")
            return mesh.exterior
        if self.name not in mesh.boundaries:
            near = get_close_matches(self.name, list(mesh.boundaries), 1)
            hint = f' Did you mean "{near[0]}"?' if near else ""
            names = ", ".join(mesh.boundaries) or "none"
            raise InputError(f'no boundary is named "{self.name}".{hint} The mesh has: {names}')
        return mesh.boundaries[self.name]


@dataclass(frozen=True)
class Equation:
    initial: Field | None  # None when it is inferred
    conditions: tuple[Condition, ...]
    source: Field | None = None
    ambient: float = 0.0
    start: float = 0.0  # the time at which `initial` holds

    @property
    def names(self) -> tuple[str, ...]:
        """The numbers that the equation leaves open. Arrays of `numbers` are in this order."""
        return ("D",)

    def ambient_at(self, numbers: Array) -> tuple[float, Array]:
        """The ambient level less `ambient`, and its gradient. The solver's w is u less it."""
        return 0.0, np.zeros(len(numbers))

    def initial_at(self, points: Array) -> Callable[[Array], tuple[Array, Array]]:
        """From numbers to a given u0 at the points, and its derivatives by (number, point)."""
        assert self.initial is not None
        values = self.initial(points)
        return lambda numbers: (values, np.zeros((len(numbers), len(points))))

    def of_kind(self, *kinds: str) -> list[Condition]:
        return [condition for condition in self.conditions if condition.kind in kinds]
