"""Small departures from the stated model, which add to the readings linearly.

To first order a sensor's gain, a flow or a source of the wrong size each adds a few known columns,
which come from the solution at hand. The search freezes them at its latest point, the anchor, so
its fixed point has them right.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fempde.arrays import Array
from fempde.bayes.priors import Block
from fempde.model.basis import TimeBasis
from fempde.model.forward import Evaluation
from fempde.pde.system import SparseSystem


@dataclass(frozen=True, eq=False)
class Anchor:
    """The solution from which columns are made, and the effects' coefficients there."""

    evaluation: Evaluation
    basis: TimeBasis
    values: dict[str, Array]

    @cached_property
    def solution(self) -> Array:
        """u less the ambient level, by (vector, sensor)."""
        return self.evaluation.shown(self.basis.reduce)

    def everywhere(self, series: Array) -> Array:
        """Columns that are these series, by (time, series), at every sensor."""
        return self.basis.coefficients(series)[..., None] * np.ones(self.solution.shape[1])

    @property
    def system(self) -> SparseSystem:
        system = self.evaluation.model.system
        assert isinstance(system, SparseSystem)
        return system

    def along(self, matrices: list[Array]) -> Array:
        """Columns, from changes of the operator."""
        return self.of_vectors(self.evaluation.trajectory.tangent_along(np.array(matrices)))

    @cached_property
    def diffusivity(self) -> Array:
        """D at the quadrature points."""
        return self.system.diffusivity(self.evaluation.numbers)

    def of_vectors(self, vectors: Array) -> Array:
        """Columns, from changes of the recurrence's vectors by (term, column, input, dof)."""
        return self.evaluation.tangent_of(vectors, self.basis.reduce)


@dataclass(frozen=True)
class Limit:
    """When an effect that the readings call for is too large to carry, and is a doubt instead."""

    size: float  # the root of the sum of the squares of its coefficients, for each sensor
    sentence: Callable[[Array], str]  # from those coefficients: the cause and what to state
    measure: Callable[[Anchor, Array], float] | None = None  # in place of that root
    alters_target: bool = False  # whether D then loses its meaning, though it may not move


@dataclass(frozen=True, eq=False)
class Effect:
    """`columns` gives an array by (column, vector of the time basis, sensor).

    A `standing` effect is always in the model. Any other is an assumption's alternative: it is
    tried at the mode, and put in the model if it matters.
    """

    name: str
    prior: Block
    columns: Callable[[Anchor], Array]
    standing: bool = False
    per_sensor: bool = False  # each sensor has its own coefficients, by (column, sensor)
    gains: Array | None = None  # (column, sensor): the columns are these times the solution
    series: Array | None = field(default=None, repr=False)  # (time, series): the basis needs them
    hides: bool = True  # whether inferred inputs move with it, as `RunLikelihood` explains
    positive: bool = False  # whether its one coefficient cannot be negative
    limit: Limit | None = None
    note: Callable[[Array], str] | None = None  # what to say when the readings call for it
    # For the budget, from each coefficient's pull on log D and whether the readings can test it.
    sensitivities: Callable[[Array, bool], dict[str, float]] | None = None

    def gain(self, coefficients: Array) -> Array | float:
        """What these coefficients add to each sensor's gain."""
        if self.gains is None:
            return 0.0
        return (coefficients.reshape(len(self.gains), -1) * self.gains).sum(axis=0)
