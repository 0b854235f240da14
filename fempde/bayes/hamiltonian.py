"""Split Hamiltonian Monte Carlo about a mixture of Gaussians.

The posterior is the mixture times exp(-remainder), where the remainder is the misfit less its
quadratic model. In whitened coordinates the mixture's flow is a rotation, which is done exactly.
A change of node keeps the whitened position, so the mixture is blind to it as well. Only the
remainder kicks, and only it can make the Metropolis test fail.
"""

from dataclasses import dataclass

import numpy as np

from fempde.arrays import Array
from fempde.bayes.gaussian import Likelihood, Potential, remainder
from fempde.bayes.mixture import Mixture

HARDEST_KICK = 2.0


@dataclass(frozen=True, eq=False)
class State:
    node: int
    z: Array
    x: Array
    remainder: float
    gradient: Array  # of the remainder, in x
    force: Array  # minus that gradient, in z


@dataclass(frozen=True)
class Outcome:
    acceptance: float
    gradients: int
    kinetic: float  # the momentum's energy at the state that is kept
    moved: bool = False
    diverged: bool = False
    failed: bool = False


@dataclass(frozen=True, eq=False)
class SplitHamiltonian:
    misfit: Potential
    mixture: Mixture

    def state(self, node: int, z: Array) -> State:
        x = self.mixture.position(node, z)
        quadratic, marginal = self.mixture.quadratic, self.mixture.marginals[node]
        value, gradient = remainder(self.misfit, quadratic, x, marginal)
        return State(node, z, x, value, gradient, -self.mixture.pull(node, gradient))

    def excess(self, likelihood: Likelihood, state: State) -> float:
        """Of another misfit over this one."""
        marginal = self.mixture.marginals[state.node]
        own = state.remainder + self.mixture.quadratic(state.x, marginal)[0]
        return likelihood.value(state.x, marginal) - own

    def log_density(self, state: State) -> float:
        """Of the node and the whitened position, up to a constant."""
        weight = self.mixture.weights[state.node]
        return float(np.log(weight) - state.remainder - state.z @ state.z / 2)

    def step(self, state: State, momentum: Array, angle: float, node: int) -> tuple[State, Array]:
        """Kick, rotate and kick. With tan(angle/2) for angle/2, a constant force is exact."""
        kick, cos, sin = np.tan(angle / 2), np.cos(angle), np.sin(angle)
        momentum = momentum + _tamed(kick * state.force)
        z, momentum = cos * state.z + sin * momentum, cos * momentum - sin * state.z
        state = self.state(node, z)
        return state, momentum + _tamed(kick * state.force)

    def transition(
        self, state: State, rng: np.random.Generator, steps: int, angle: float, *, hop: bool
    ) -> tuple[State, Outcome]:
        """One Metropolis step along `angle`. With `hop`, the node changes somewhere on the way."""
        momentum: Array = rng.standard_normal(len(state.z))
        cumulative, log_totals = self.mixture.moves
        target = int(np.searchsorted(cumulative[state.node], rng.random())) if hop else state.node
        hop_at, chance = rng.integers(steps), rng.random()

        def energy(at: State, p: Array) -> float:
            return float(at.remainder + (at.z @ at.z + p @ p) / 2 + log_totals[at.node])

        before, proposal, kinetic = energy(state, momentum), state, float(momentum @ momentum) / 2
        for done in range(steps):
            node = target if done >= hop_at else state.node
            proposal, momentum = self.step(proposal, momentum, angle / steps, node)
            error = energy(proposal, momentum) - before
            if not error < 1e4:  # also NaN
                return state, Outcome(0.0, done + 1, kinetic, False, True, not np.isfinite(error))
        acceptance = float(np.exp(-max(error, 0)))
        if chance < acceptance:
            return proposal, Outcome(acceptance, steps, float(momentum @ momentum) / 2, True)
        return state, Outcome(acceptance, steps, kinetic)


def _tamed(kick: Array) -> Array:
    """A kick that is too hard for the step fades out. It would only trap a chain in a stiff corner,
    which the rotation alone leaves. Any function of the position keeps a move reversible.
    """
    return kick / (1 + min(float(kick @ kick) / HARDEST_KICK**2, 1e30) ** 4)
