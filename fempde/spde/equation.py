"""The stochastic heat equation as users state it, and the scheme that they may ask for."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, Literal

import numpy as np

from fempde.arrays import Array
from fempde.domain.domain import Domain
from fempde.errors import InputError
from fempde.inputs.formula import Formula
from fempde.pde.fields import FieldLike, as_field, place
from fempde.spde.checks import require_implicitness, require_positive

type ReactionLike = float | str | Formula | Callable[[Array], Any]
type Reaction = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class HeatEquation:
    """dX = (div(D grad X) + f(X)) dt + sigma dW for t up to `horizon`, with white noise dW.

    Args:
        domain: where X lives. Its cells and degree, if it has them, pin the mesh.
        diffusivity: D, a number or a field. The theory calls it theta: there is no factor 1/2.
        sigma: the level of the driving noise.
        horizon: the time at which a path ends.
        reaction: f, a number, a formula in u or a callable. Beyond 1D it must be a + b u.
        initial: a field, or "stationary". The default is that without a reaction, and else zero.
        boundary: "zero" or "no-flux".
    """

    domain: Domain
    diffusivity: FieldLike
    sigma: float = 1.0
    horizon: float = 1.0
    reaction: ReactionLike | None = None
    initial: FieldLike | None = None
    boundary: Literal["zero", "no-flux"] = "zero"

    def __post_init__(self) -> None:
        require_positive(horizon=self.horizon)
        if self.sigma != 0:
            require_positive(sigma=self.sigma)
        if isinstance(self.diffusivity, Real):
            require_positive(diffusivity=self.diffusivity)
        if self.boundary not in ("zero", "no-flux"):
            raise InputError(f"boundary must be 'zero' or 'no-flux', not {self.boundary!r}.")
        if self.affine is None and self.domain.dimension > 1:
            raise InputError(
                f"the reaction is nonlinear, and the domain is {self.domain.dimension}D. There "
                "white noise makes X a distribution, so f(X) has no limit as the mesh is refined. "
                "Use a 1D domain, or a reaction a + b*u."
            )
        if self.starts_stationary and self.affine != (0, 0):
            raise InputError("initial cannot be 'stationary' with a reaction. Give a field.")

    @property
    def starts_stationary(self) -> bool:
        if self.initial is None:
            return self.affine == (0, 0)
        return isinstance(self.initial, str) and self.initial == "stationary"

    @cached_property
    def f(self) -> Reaction:
        return as_reaction(0.0 if self.reaction is None else self.reaction)

    @cached_property
    def affine(self) -> tuple[float, float] | None:
        """(a, b) if f(u) = a + b u."""
        u = np.r_[0, 1, np.geomspace(1e-9, 1e9, 400), -np.geomspace(1e-9, 1e9, 400)]
        with np.errstate(all="ignore"):
            values = self.f(u)
            a, b = values[0], values[1] - values[0]
            straight = np.abs(values - a - b * u) <= 1e-9 * (abs(a) * (1 + abs(u)) + abs(b * u))
        return (float(a), float(b)) if straight.all() else None

    def diffusivity_at(self, points: Array) -> Array:
        field = as_field(self.diffusivity, "diffusivity")
        values = field(points)
        if values.min() <= 0:
            raise InputError(
                f"{field.name} is {values.min():g} at {place(points[values.argmin()])}: "
                "it must be positive."
            )
        return values

    def initial_at(self, points: Array) -> Array:
        """The mean of X at t = 0."""
        if self.initial is None or self.starts_stationary:
            return np.zeros(len(points))
        return np.array(as_field(self.initial, "initial")(points))


@dataclass(frozen=True)
class Scheme:
    """How a path is made. What is None, fempde chooses; the domain may pin the mesh.

    Args:
        dt: the time step.
        implicitness: 1/2 (Crank-Nicolson, the default) to 1 (implicit Euler), or less if the step
            is short enough.
        exact: move each eigenmode of a linear equation without error in time.
        lumped: use a diagonal mass matrix, as finite differences do.
    """

    dt: float | None = None
    implicitness: float | None = None
    exact: bool | None = None
    lumped: bool = False

    def __post_init__(self) -> None:
        require_positive(dt=self.dt)
        require_implicitness(self.implicitness)
        if self.exact and self.implicitness is not None:
            raise InputError("an exact scheme has no implicitness: give one of them.")


def as_reaction(given: ReactionLike) -> Reaction:
    rule = Formula(given, ("u",), "reaction") if isinstance(given, str) else given
    if isinstance(rule, Formula):
        return lambda u: rule(u=u)
    if callable(rule):
        return lambda u: np.broadcast_to(np.asarray(rule(u), dtype=float), u.shape)
    if not (isinstance(rule, Real) and np.isfinite(rule)):
        raise InputError(f"reaction must be a number, a formula in u or a callable, not {rule!r}.")
    return lambda u: np.full(u.shape, rule, dtype=float)
