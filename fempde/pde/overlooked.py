"""Narrow features of the inputs that fall between the points of a mesh.

Two coarse meshes that both miss one agree with each other, so their change does not show it.
u0, sources and fluxes need no such check: they are integrated by rules far finer than the mesh.
"""

import numpy as np

from fempde.arrays import Array
from fempde.pde.fields import Field
from fempde.pde.space import Facets, Integrator
from fempde.pde.system import SparseSystem
from fempde.runtime.ranks import total

VISIBLE = 0.05  # of a field's variation; a jump inside a coarse cell costs its integral less
MOST_TIMES = 8


def overlooked(
    system: SparseSystem, numbers: Array, absorption: Field | None, times: Array
) -> float:
    """The greatest share of a field's variation that the mesh misses, or 0 if it sees them all."""
    space, equation = system.space, system.terms.equation
    named = equation.numbers.named(numbers)
    times = times[:: 1 + len(times) // MOST_TIMES]

    def share(field: Field, seen: Array, fine: Integrator | Facets) -> float:
        """`seen` is the mesh's own integral of the field, at each time."""
        values, weights = field.over(fine.points, times[: len(seen)]), fine.weights.ravel()
        integrals = total(space.comm, values @ weights)
        means = integrals[:, None] / (total(space.comm, weights.sum(keepdims=True)) + 1e-300)
        variation = total(space.comm, (np.abs(values - means) + 1e-4 * np.abs(values)) @ weights)
        return float(np.abs(total(space.comm, seen) - integrals).max() / (variation.max() + 1e-300))

    def integral(field: Field, rule: Integrator | Facets) -> Array:
        return field(rule.points)[None] @ rule.weights.ravel()

    materials = (*equation.coefficients, *equation.capacity)
    fields = [absorption, *(each.field.given(named) for each in materials if each.region is None)]
    shares = [
        share(each, integral(each, space.interior), space.fine)
        for each in fields
        if each is not None and each.varies_in_space
    ]
    for condition in equation.of_kind("transfer", "value"):
        assert condition.field is not None
        if (field := condition.field.given(named)).varies_in_space:
            facets = condition.facets(space.mesh)
            rule, dofs = space.facet_rule(facets), space.on_facets(facets)
            seen: Array
            if condition.kind == "value":
                seen = (
                    field.over(space.nodes[dofs], times)
                    @ rule.load(np.ones(len(rule.points)))[dofs]
                )
            else:
                seen = integral(field, rule)
            shares.append(share(field, seen, space.fine_facet_rule(facets)))
    return max((each for each in shares if each > VISIBLE), default=0.0)
