"""What drives w = u - ambient on one space: the initial state, boundary values and loads."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fempde.arrays import Array, Indices
from fempde.pde.equation import Condition, Equation
from fempde.pde.fields import as_field
from fempde.pde.signals import Signals
from fempde.pde.sources import Input, Sources
from fempde.pde.system import SparseSystem
from fempde.pde.weights import Weights

# With a flow the recurrence's vectors grow, so the series must go on until its terms are this
# much smaller than the tolerance.
FLOW_MARGIN = 1e6


@dataclass(frozen=True, eq=False)
class Forcing:
    """The inputs, one a column of the recurrence: the initial state, then one for each signal.

    A column's space factor is a sum of parts, each with a weight that depends on the numbers.
    """

    initial: Array  # (part, dof), projected onto the free dofs
    values: Array  # (part, dof), on the fixed dofs
    loads: Array  # (part, dof), for the same parts as `values`
    columns: Indices  # of each of those parts, from 1
    rows: Indices  # in `weights`, of the parts of `initial` and then of the others
    weights: Weights
    signals: tuple[Signals, ...]
    sizes: Array  # of each column, relative to the largest of its kind
    labels: tuple[str, ...]  # the stated input that each column comes from

    @staticmethod
    def of(
        system: SparseSystem,
        equation: Equation,
        span: float,
        tolerance: float,
        *,
        apart: bool = False,
    ) -> Forcing:
        """The given inputs from the start to `span` after it, separated to `tolerance`.

        Steady boundary values share a column, and a label, unless they are to be kept `apart`.
        """
        sources = Sources(system, equation, span, tolerance)
        initial, held = sources.initial(), sources.boundary_values(apart=apart)
        driven = [each for each in (*held, *sources.loads()) if len(each.sizes)]
        _share_a_scale([initial, *held])
        initial.sizes += equation.initial is None  # inferred, and so of any size
        for each in driven:
            if not each.held:
                _share_a_scale([each])
        parts = [
            (first + signal, row, each.held, vector)
            for first, each in zip(np.cumsum([1, *(len(each.sizes) for each in driven)]), driven)
            for row, vectors in each.parts.items()
            for signal, vector in enumerate(vectors)
        ]
        vectors = np.reshape([part[3] for part in parts], (len(parts), system.size))
        fixed = np.array([part[2] for part in parts], bool)[:, None]
        return Forcing(
            np.vstack(list(initial.parts.values())),
            vectors * fixed,
            vectors * ~fixed,
            np.array([part[0] for part in parts], int),
            np.array([*initial.parts, *(part[1] for part in parts)]),
            sources.weights,
            tuple(each.signals for each in driven),
            np.concatenate([each.sizes for each in (initial, *driven)])
            * (1 if system.symmetric else FLOW_MARGIN),
            tuple(each.label for each in (initial, *driven) for _ in each.sizes),
        )

    @staticmethod
    def of_ambient(system: SparseSystem, equation: Equation, span: float) -> Forcing:
        """How w changes as the ambient level rises by 1. The change in u is 1 more than that.

        Stated values of u stay as they are. Inferred ones rise with the level.
        """
        fall = as_field(-1.0, "ambient")
        conditions = tuple(
            replace(each, field=fall) if each.kind == "value" else Condition(each.name, "no-flux")
            for each in equation.conditions
        )
        only = replace(equation.unforced, initial=equation.initial and fall, conditions=conditions)
        return Forcing.of(system, only, span, 0.0)

    def response(self, times: Array, rates: Array, tau: float) -> Array:
        """psi(t, lam): how a start vector's part that decays at rate lam shows at time t."""
        values = np.empty((len(times), len(self.sizes), len(rates)))
        np.exp(np.multiply.outer(-times, rates, out=values[:, 0]), out=values[:, 0])
        first = 1
        for each in self.signals:
            own = values[:, first : first + each.powers.shape[2]]
            first += own.shape[1]
            np.multiply(each.convolved(times, rates), rates + 1 / tau, out=own)
        return values

    def with_values(self, values: Array) -> Forcing:
        """Further columns of boundary values, whose time factors the caller supplies."""
        return replace(
            self,
            values=np.vstack([self.values, values]),
            loads=np.vstack([self.loads, 0 * values]),
            columns=np.r_[self.columns, self.columns.max(initial=0) + 1 + np.arange(len(values))],
            rows=np.r_[self.rows, np.zeros(len(values), int)],
        )

    @cached_property
    def has_unknowns(self) -> bool:
        return bool(self.rows.any())

    def at(self, numbers: Array) -> tuple[Array, Array, Array]:
        """The initial state, and the values and the loads by (later column, dof)."""
        if not self.has_unknowns:
            return self.initial[0], self.values, self.loads
        return self.combined(self.weights(numbers)[0])

    def combined(self, weights: Array) -> tuple[Array, Array, Array]:
        """As `at`, for these weights, in which it is linear."""
        shares, first = weights[self.rows], len(self.initial)
        mixing = self._membership * shares[first:]
        return shares[:first] @ self.initial, mixing @ self.values, mixing @ self.loads

    def gradient(self, numbers: Array, initial: Array, values: Array, loads: Array) -> Array:
        """In the numbers, from the gradients in the three results of `at`."""
        later = values @ self.values.T + loads @ self.loads.T
        shares = np.concatenate([self.initial @ initial, (later * self._membership).sum(axis=0)])
        return shares @ self.weights(numbers)[1][self.rows]

    @cached_property
    def _membership(self) -> Array:
        return 1.0 * (self.columns == np.arange(1, self.columns.max(initial=0) + 1)[:, None])


def _share_a_scale(inputs: list[Input]) -> None:
    """Makes their sizes relative to the largest. With unknowns, any may be the largest."""
    scale = max((each.sizes.max(initial=0) for each in inputs if not each.has_unknowns), default=0)
    for each in inputs:
        own = each.sizes.max(initial=0) if each.has_unknowns else scale
        each.sizes = each.sizes / (own or 1)
