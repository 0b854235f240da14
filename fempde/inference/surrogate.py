"""A cheap stand-in for the likelihood on a fine mesh, checked against it.

It has the full model's value, gradient and Gauss-Newton Hessian at the mode. A Galerkin
projection supplies only what lies beyond those, which is small, so a small basis is enough.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fempde.arrays import Array, Indices
from fempde.bayes.gaussian import Likelihood, Marginal, Quadratic, remainder
from fempde.inference.estimate import MapEstimate
from fempde.inference.growth import Bias
from fempde.model.likelihood import RunLikelihood
from fempde.model.model import JointLikelihood
from fempde.model.unknowns import AbsorptionField, KnownAbsorption
from fempde.pde.reduced import ReducedSystem, extended
from fempde.runtime.ranks import generator

FEWEST_UNKNOWNS = 1500  # below this the full model costs little more
MOST_PROJECTED = 500_000  # a rank; above it the basis takes too much memory
MOST_INITIAL_MODES = 300
MOST_RESPONSES = 80
PAIRS = 4  # of opposite draws, at which it is compared with the full model
GREATEST_MISS = 0.5  # the sd over draws of the error in the log-likelihood


@dataclass(frozen=True, eq=False)
class Surrogate:
    """`full` and `own` are the quadratic models of the full likelihood and of the reduced one."""

    reduced: JointLikelihood
    full: Quadratic
    own: Quadratic

    @staticmethod
    def about(estimate: MapEstimate, full: Quadratic | None = None) -> Surrogate:
        parts = [
            _reduced(part, estimate.own(r)) for r, part in enumerate(estimate.likelihood.parts)
        ]
        reduced = replace(estimate.likelihood, parts=parts)
        hessian = reduced.hessian(estimate.tangent_point)
        own = Quadratic(estimate.x, *reduced.misfit(estimate.x), hessian)
        return Surrogate(reduced, full or estimate.quadratic, own)

    @property
    def linear(self) -> Indices:
        return self.reduced.linear

    def misfit(self, x: Array, marginal: Marginal | None = None) -> tuple[float, Array]:
        value, gradient = remainder(self.reduced.misfit, self.own, x, marginal)
        model = self.full(x, marginal)
        return value + model[0], gradient + model[1]

    def value(self, x: Array, marginal: Marginal | None = None) -> float:
        correction = self.full(x, marginal)[0] - self.own(x, marginal)[0]
        return self.reduced.value(x, marginal) + correction

    def hessian(self, x: Array) -> Array:
        hessian = self.reduced.hessian(x) + self.full.hessian - self.own.hessian
        scale = np.sqrt(np.abs(np.diagonal(hessian)) + 1e-300)
        strengths, axes = np.linalg.eigh(hessian / np.outer(scale, scale))
        root = scale[:, None] * axes * np.sqrt(np.maximum(strengths, 0))
        return root @ root.T

    def calibrated(
        self, estimate: MapEstimate, draws: Array, full: Array
    ) -> tuple[Surrogate, Array | None]:
        """With the full model's mean gradient over some draws, and so nearly its mean. Also the
        bias that may be left, in sd of each target, or None if it is not to serve.

        `draws` is by (pair, side, coordinate), and `full` has the value and gradient at each.
        """
        misses = full - _at_each(self, draws, estimate)
        by_pair = misses[..., 1:].mean(axis=1)
        tilt = by_pair.mean(axis=0)
        tilted = replace(self, full=replace(self.full, gradient=self.full.gradient + tilt))
        if not (misses[..., 0] - (draws - estimate.x) @ tilt).std() < GREATEST_MISS:
            return tilted, None
        # Each of these varies as much as the mean of the pairs does.
        errors = [Bias.of(estimate, 0, each) for each in (by_pair - tilt) / np.sqrt(len(draws) - 1)]
        targets = np.sqrt(np.mean([each.targets**2 for each in errors], axis=0))
        bias = Bias(targets, float(np.mean([each.overall for each in errors])))
        return tilted, targets if bias.within(0.4) else None


def _at_each(likelihood: Likelihood, draws: Array, estimate: MapEstimate) -> Array:
    """The misfit and then its gradient, along the last axis."""
    flat = draws.reshape(-1, draws.shape[-1])
    found = estimate.model.groups.map(lambda x: np.r_[likelihood.misfit(x)], flat)
    return np.reshape(found, (*draws.shape[:-1], -1))


def worth_reducing(estimate: MapEstimate, *, many: bool) -> bool:
    fewest = FEWEST_UNKNOWNS * (1 if many else 10)
    return all(
        fewest <= run.space.unknowns <= MOST_PROJECTED * run.space.comm.size
        and run.plan.initial_modes <= min(MOST_INITIAL_MODES, run.space.unknowns / 8)
        for run in estimate.runs
    )


def checked_surrogate(
    estimate: MapEstimate, position: Callable[[Array], Array]
) -> tuple[Surrogate | None, Array, MapEstimate]:
    """A surrogate that agrees with the full model at `position` of some draws, its bias, and the
    estimate, whose Jacobians may have been taken again.
    """
    steps = generator(0).standard_normal((PAIRS, len(estimate.x))) @ estimate.law.root.T
    draws = position(estimate.x + np.stack([steps, -steps], axis=1))
    full = _at_each(estimate.likelihood, draws, estimate)
    while True:
        surrogate, bias = Surrogate.about(estimate).calibrated(estimate, draws, full)
        if bias is not None:
            return surrogate, bias, estimate
        pairs = zip(estimate.jacobians, estimate.runs)
        if all(jacobian.source.run.plan == run.plan for jacobian, run in pairs):
            return None, 0 * estimate.sd, estimate
        # The curvature came from a coarser mesh, and may be what is at fault.
        at = estimate.model, estimate.x, estimate.hyper, estimate.noises
        frozen = [part.frozen for part in estimate.likelihood.parts]
        estimate = MapEstimate.at(*at, like=estimate.likelihood, frozen=frozen)


def _reduced(part: RunLikelihood, x: Array) -> RunLikelihood:
    full, forward, at_mode = part.run.system, part.forward, part.evaluate(x)
    trajectory, propagator, count = at_mode.trajectory, at_mode.propagator, len(at_mode.numbers)
    basis = extended(full, np.zeros((0, full.size)), trajectory.vectors, 1e-5)
    for direction in np.eye(count):
        by_number = trajectory.tangent(direction[None], np.zeros((1, len(at_mode.absorption))))
        basis = extended(full, basis, by_number, 1e-2)
    if len(forward.initial.projected):
        basis = extended(full, basis, forward.initial.projected, 1e-2)
    absorption = forward.absorption
    if isinstance(absorption, AbsorptionField):
        # A change h in f acts like the source -h u, which then diffuses.
        times = part.run.experiment.times
        states = at_mode.states(forward.histories(times[:: 1 + len(times) // 8]))
        size = np.sqrt(np.square(states).mean(axis=0))
        sources = full.weigh(absorption.modes[:MOST_RESPONSES] * size)
        basis = extended(full, basis, propagator.solve(sources), 3e-2)

    system = ReducedSystem(full, basis, forward.forcing.values, at_mode.absorption)
    if isinstance(absorption, AbsorptionField):
        absorption = replace(absorption, modes=system.sampled(absorption.modes))
    else:
        absorption = KnownAbsorption(system.kept(absorption.values))
    small = replace(
        forward,
        system=system,
        forcing=system.forcing(forward.forcing),
        sensors=forward.sensors.on(system.basis),
        absorption=absorption,
        initial=replace(forward.initial, projected=system.coefficients(forward.initial.projected)),
    )
    return replace(part, forward=small)
