"""The weak form of c du/dt = div(c D grad u) - c v . grad u - c f u + source, term by term.

For every test function w, with the flux q and the transfer h on parts of the boundary:

    d/dt mass(c) + diffusion(c D) + advection(c v) + mass(c f) + transfer(h)
        = Int source w dx + Int q w ds

In a cylinder or a sphere every integral has the weight x or x^2 as well.

Each term is linear in a scalar coefficient `a`, which is given at the quadrature points, and its
direction is a constant. So a compiled form serves every problem. f changes at every draw, and the
inputs may be far sharper than the mesh, so those are integrated by `Integrator`'s linear maps.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from ufl import Form, Measure, dot, grad


@dataclass(frozen=True)
class Term:
    """`form(a, constant, u, w, measure)` is the bilinear form."""

    form: Callable[[Any, Any, Any, Any, Measure], Form]
    key: str | None = None  # by which users state its coefficient, in `Problem` and in [equation]
    rank: int = 0  # of its constant: a number, a vector or a matrix
    on_facets: bool = False
    symmetric: bool = True
    sign: Literal["positive", "not negative"] | None = None  # that its coefficient must have


TERMS = {
    "mass": Term(lambda a, k, u, w, dx: a * k * u * w * dx),
    "diffusion": Term(
        lambda a, K, u, w, dx: a * dot(K * grad(u), grad(w)) * dx,
        "diffusivity",
        rank=2,
        sign="positive",
    ),
    "advection": Term(
        lambda a, v, u, w, dx: a * dot(v, grad(u)) * w * dx, "velocity", rank=1, symmetric=False
    ),
    "transfer": Term(
        lambda a, k, u, w, ds: a * k * u * w * ds, on_facets=True, sign="not negative"
    ),
}
