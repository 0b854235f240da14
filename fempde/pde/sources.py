"""Each stated input on one space, as vectors that are weighted by the numbers and by signals."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from fempde.arrays import Array, Indices
from fempde.pde.affine import weighted_fields
from fempde.pde.equation import Equation
from fempde.pde.fields import Field, as_field
from fempde.pde.separation import in_time_and_space, moments, separated
from fempde.pde.signals import Signals, constant
from fempde.pde.space import Facets, Integrator
from fempde.pde.system import SparseSystem
from fempde.pde.weights import Weights
from fempde.runtime.ranks import total

AGREEMENT = 1e-3  # with the finest rule, at which a coarser one serves a source that moves
PROBES = 8  # times at which the two are compared, besides those of pulses

type Rule = Integrator | Facets


@dataclass(eq=False)
class Input:
    """`parts` has vectors by (signal, dof), for each row of the weights."""

    label: str
    parts: dict[int, Array]
    signals: Signals
    sizes: Array  # the greatest value of each signal's space factor
    held: bool = False  # whether the vectors are boundary values, and not loads

    @property
    def has_unknowns(self) -> bool:
        return any(self.parts)


class Sources:
    def __init__(
        self, system: SparseSystem, equation: Equation, span: float, tolerance: float
    ) -> None:
        self.system, self.space, self.comm = system, system.space, system.comm
        self.equation, self.weights = equation, Weights(equation.numbers)
        self._period, self._tolerance = (equation.start, span), tolerance

    def initial(self) -> Input:
        nothing: dict[int, Array] = {0: np.zeros((1, self.space.size))}
        if (field := self.equation.initial) is None:
            return Input("initial", nothing, constant(self._period[1]), np.zeros(1))
        found = self._input("initial", field, self.space.fine.points, self.system.fit, excess=True)
        found.parts = found.parts or nothing
        found.sizes = found.sizes if len(found.sizes) else np.zeros(1)
        return found

    def boundary_values(self, *, apart: bool) -> list[Input]:
        found: list[Input] = []
        steady: Input | None = None
        for index, condition in enumerate(self.equation.conditions):
            if condition.kind != "value" or condition.field is None:
                continue
            dofs = np.flatnonzero(self.system.holder == index)
            spread = partial(_spread, dofs, self.space.size)
            points = self.space.nodes[dofs]
            held = self._input(condition.label, condition.field, points, spread, excess=True)
            held.held = True
            if condition.field.varies_in_time or apart or not held.parts:
                found.append(held)
            elif steady is None:
                found.append(steady := held)
            else:
                steady.label += f" and {held.label}"
                steady.sizes = np.maximum(steady.sizes, held.sizes)
                for row, vectors in held.parts.items():
                    steady.parts[row] = steady.parts.get(row, 0) + vectors
        return found

    def loads(self) -> list[Input]:
        space, found = self.space, []
        for condition in self.equation.of_kind("flux"):
            assert condition.field is not None
            facets = condition.facets(space.mesh)
            rules, finest = partial(space.facet_rule, facets), space.fine_facet_rule(facets)
            found.append(self._load(condition.label, condition.field, rules, finest))
        if (source := self.equation.source) is not None:
            found.append(self._load("source", source, space.integrator, space.fine))
        return found

    def _load(self, label: str, field: Field, rules: Callable[[int], Rule], finest: Rule) -> Input:
        moves = field.varies_in_time and in_time_and_space(field) is None
        rule = self._coarsest(field, rules, finest) if moves else finest
        radial = self.equation.radial(rule.points)
        return self._input(label, field, rule.points, lambda values: rule.load(values * radial))

    def _coarsest(self, field: Field, rules: Callable[[int], Rule], finest: Rule) -> Rule:
        """A source that does not factor is sampled at many times, so it gets few points."""
        (start, span), comm = self._period, self.comm
        parts = weighted_fields(
            field, Weights(self.weights.numbers), comm, finest.points, self._period
        )
        fields = [each for _, each in parts if each.varies_in_time][:PROBES]
        brief = np.concatenate(comm.allgather(moments(field, finest.points, start, span)))
        times = np.r_[span * (np.arange(PROBES) + 0.618) / PROBES, brief[:: 1 + len(brief) // 16]]

        def loads(rule: Rule) -> Array:
            each_time = (start + times).reshape(-1, 1)
            return np.array(
                [rule.load(f.over(rule.points, t)[0]) for f in fields for t in each_time]
            )

        exact, degree = loads(finest), 2 * self.space.degree + 2
        sizes = total(comm, np.abs(exact).sum(axis=1))
        while comm.allreduce(len((rule := rules(degree)).points) - len(finest.points)) < 0:
            misses = total(comm, np.abs(loads(rule) - exact).sum(axis=1))
            if (misses <= AGREEMENT * np.maximum(sizes, AGREEMENT * sizes.max())).all():
                return rule
            degree = 3 * degree // 2
        return finest

    def _input(
        self,
        label: str,
        field: Field,
        points: Array,
        vectors: Callable[[Array], Array],
        *,
        excess: bool = False,
    ) -> Input:
        """`vectors` takes values by (any, point) to vectors. An `excess` is over the ambient."""
        comm, change = self.comm, self.equation.ambient_change
        field = field.less(self.equation.ambient * excess)
        parts = weighted_fields(field, self.weights, comm, points, self._period)
        if excess and change is not None:
            parts.append((self.weights.row(change.steps), as_field(-1.0, "ambient")))
        shares = comm.allgather(points) if field.varies_in_time else []
        if sum(map(len, shares)):
            # Every rank separates the points of all, so that all agree on the signals.
            fields, first = [each for _, each in parts], sum(map(len, shares[: comm.rank]))
            whole, signals = separated(fields, np.vstack(shares), *self._period, self._tolerance)
            factors = whole[..., first : first + len(points)]
        else:
            factors = np.reshape([each(points) for _, each in parts], (len(parts), 1, len(points)))
            signals = constant(self._period[1])
        peaks = np.max(comm.allgather(np.abs(factors).max(axis=2, initial=0)), axis=0)
        sums: dict[int, Array] = {}
        for (row, _), factor, peak in zip(parts, factors, peaks):
            if peak.any():
                sums[row] = sums.get(row, 0) + factor
        if any(sums):  # the weights are not known, so each part counts as if it were the largest
            peaks /= peaks.max(axis=1, keepdims=True) + 1e-300
        sizes = peaks.max(axis=0) if sums else np.zeros(0)
        return Input(label, {row: vectors(each) for row, each in sums.items()}, signals, sizes)


def _spread(dofs: Indices, size: int, values: Array) -> Array:
    vectors = np.zeros((len(values), size))
    vectors[:, dofs] = values
    return vectors
