"""A cheap stand-in for the likelihood on a fine mesh, checked against it.

It has the full model's value, gradient and Gauss-Newton Hessian at the mode. A Galerkin
projection supplies only what lies beyond those, which is small, so a small basis is enough.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fempde.arrays import Array
from fempde.bayes.gaussian import Quadratic
from fempde.inference.growth import Bias
from fempde.inference.mode import Mode
from fempde.model.forward import AbsorptionField
from fempde.model.likelihood import ReadingsLikelihood
from fempde.pde.reduced import ReducedSystem, extended
from fempde.runtime.ranks import generator

FEWEST_UNKNOWNS = 1500  # below this the full model costs little more
MOST_PROJECTED = 500_000  # above it the basis takes too much memory
MOST_INITIAL_MODES = 300
MOST_RESPONSES = 80
GREATEST_MISS = 0.5  # the sd over draws of the error in the log-likelihood


@dataclass(frozen=True, eq=False)
class Surrogate:
    reduced: ReadingsLikelihood
    correction: Quadratic

    @staticmethod
    def about(mode: Mode, correction: Quadratic | None = None) -> "Surrogate":
        reduced = _reduced(mode)
        if correction is None:
            full, (value, slope) = mode.quadratic, reduced.misfit(mode.x)
            gram = full.gram - reduced.gram(mode.jacobian.point)
            correction = Quadratic(mode.x, full.value - value, full.slope - slope, gram)
        return Surrogate(reduced, correction)

    def misfit(self, x: Array) -> tuple[float, Array]:
        (value, slope), (more, tilt) = self.reduced.misfit(x), self.correction(x)
        return value + more, slope + tilt

    def gram(self, x: Array) -> Array:
        gram = self.reduced.gram(x) + self.correction.gram
        scale = np.sqrt(np.abs(np.diagonal(gram)) + 1e-300)
        strengths, axes = np.linalg.eigh(gram / np.outer(scale, scale))
        root = scale[:, None] * axes * np.sqrt(np.maximum(strengths, 0))
        return root @ root.T

    def calibrated(self, mode: Mode, draws: Array) -> "Surrogate":
        """With the full model's mean gradient over these draws, and so nearly its mean."""
        tilt = self._misses(mode, draws)[:, 1:].mean(axis=0)
        return replace(
            self, correction=replace(self.correction, slope=self.correction.slope + tilt)
        )

    def bias(self, mode: Mode, draws: Array) -> float | None:
        """In sd of theta, from the full model at other draws. None if it is not to be trusted."""
        misses = self._misses(mode, draws)
        if not misses[:, 0].std() < GREATEST_MISS:
            return None
        bias = Bias.of(mode, 0, misses[:, 1:].mean(axis=0))
        return bias.theta if bias.within(0.5) else None

    def _misses(self, mode: Mode, draws: Array) -> Array:
        def miss(x: Array) -> Array:
            (value, slope), (own, own_slope) = mode.likelihood.misfit(x), self.misfit(x)
            return np.r_[value - own, slope - own_slope]

        return np.array(mode.model.groups.map(miss, draws))


def worth_reducing(mode: Mode, *, many: bool) -> bool:
    space, plan = mode.model.space, mode.model.plan
    fewest = FEWEST_UNKNOWNS * (1 if many else 10)
    fits = fewest <= space.unknowns <= MOST_PROJECTED and space.comm.size == 1
    return fits and plan.initial_modes <= min(MOST_INITIAL_MODES, space.unknowns / 8)


def checked_surrogate(
    mode: Mode, position: Callable[[Array], Array]
) -> tuple[Surrogate | None, float]:
    """A surrogate that agrees with the full model at `position` of some draws, and its bias."""
    halves = generator(0).standard_normal((2, 4, len(mode.x))) @ mode.law.root.T
    some, others = position(mode.x + np.hstack([halves, -halves]))
    while True:
        surrogate = Surrogate.about(mode).calibrated(mode, some)
        if (bias := surrogate.bias(mode, others)) is not None:
            return surrogate, bias
        if mode.jacobian.source.model is mode.likelihood.model:
            return None, 0.0
        # The curvature came from a coarser mesh, and may be what is at fault.
        mode = Mode.linearised(mode.model, mode.likelihood, mode.x, mode.hyper)


def _reduced(mode: Mode) -> ReadingsLikelihood:
    full, forward = mode.model.system, mode.model.forward
    at_mode = forward(mode.x)
    trajectory, propagator = at_mode.trajectory, at_mode.propagator
    basis = extended(full, np.zeros((0, full.size)), trajectory.vectors, 1e-5)
    by_theta = trajectory.tangent(np.ones((1, 1)), np.zeros((1, len(at_mode.absorption))))
    basis = extended(full, basis, by_theta, 1e-2)
    if len(forward.initial.projected):
        basis = extended(full, basis, forward.initial.projected, 1e-2)
    absorption = forward.absorption
    if isinstance(absorption, AbsorptionField):
        # A change h in f acts like the source -h u, which then diffuses.
        histories = mode.likelihood.histories[:: 1 + len(mode.likelihood.histories) // 8]
        size = np.sqrt(np.square(at_mode.states(histories)).mean(axis=0))
        sources = full.weigh(absorption.modes[:MOST_RESPONSES] * size)
        basis = extended(full, basis, propagator.solve(sources), 3e-2)

    system = ReducedSystem(full, basis, forward.forcing.values, at_mode.absorption)
    if isinstance(absorption, AbsorptionField):
        modes = np.array([full.sample(each)[system.points] for each in absorption.modes])
        absorption = replace(absorption, modes=modes)
    else:
        absorption = absorption[system.points]
    small = replace(
        forward,
        system=system,
        forcing=system.forcing(forward.forcing),
        sensors=forward.sensors.on(system.basis),
        absorption=absorption,
        initial=replace(forward.initial, projected=system.coefficients(forward.initial.projected)),
    )
    return replace(mode.likelihood, model=small)
