"""One Markov chain, with all that it takes to continue it exactly."""

import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fempde.arrays import Array
from fempde.bayes.gaussian import Likelihood
from fempde.bayes.hamiltonian import SplitHamiltonian, State

# What is kept of each draw after its position: two things for the sampler, and ArviZ's statistics.
OWN = {"node": int, "path_acceptance": float}
STATISTICS = {
    "acceptance_rate": float,
    "lp": float,
    "energy": float,
    "diverging": bool,
    "n_steps": int,
}
NOTED = OWN | STATISTICS


@dataclass
class Chain:
    """The kernel may follow a guide. Then `exact` is given, and a second Metropolis test corrects
    each move by the true misfit's `excess` over the guide's: delayed acceptance.
    """

    state: State
    rng: np.random.Generator
    excess: float = 0.0
    gradients: int = 0  # of the true misfit, whose value alone counts as one too
    failures: int = 0
    # For each draw since the last `take`: its position, then what is NOTED.
    fresh: list[Array] = field(default_factory=list)
    tilt: Array | float = 0.0  # the sum of the remainder's gradients at the draws

    @staticmethod
    def start(
        kernel: SplitHamiltonian, exact: Likelihood | None, rng: np.random.Generator
    ) -> Chain:
        """At a draw from the mixture, drawn in while the posterior there is far below it."""
        weights, size = kernel.mixture.weights, kernel.mixture.means.shape[1]
        node = int(rng.choice(len(weights), p=weights))
        z = rng.standard_normal((size,))
        for tries, shrink in enumerate((1, 0.5, 0.1, 0), 1):  # noqa: B007
            state = kernel.state(node, shrink * z)
            excess = kernel.excess(exact, state) if exact else 0.0
            if state.remainder + excess < 5 + np.sqrt(size):
                break
        return Chain(state, rng, excess, gradients=tries)

    def advance(
        self,
        kernel: SplitHamiltonian,
        exact: Likelihood | None,
        steps: int,
        draws: int,
        seconds: float,
    ) -> None:
        """Make `draws` draws, or as many as `seconds` allow, but at least one."""
        deadline = time.monotonic() + seconds
        for _ in range(draws):
            self._draw(kernel, exact, steps)
            self.tilt = self.tilt + self.state.gradient
            if time.monotonic() > deadline:
                break

    def _draw(self, kernel: SplitHamiltonian, exact: Likelihood | None, steps: int) -> None:
        rng, state = self.rng, self.state
        angle = np.pi / 2 * rng.uniform(0.85, 1.15)
        # Finer steps now and then free a chain from a stiff corner of a bent posterior.
        fine = steps * (3 if steps > 1 and rng.random() < 0.2 else 1)
        # A hop is free inside a short path. It would spoil a long one, so there it goes alone:
        # before or after by chance, since the second test needs a move that is reversible.
        moves = [(fine, angle, fine <= 2)]
        if fine > 2 and len(kernel.mixture.weights) > 1:
            moves.insert(int(rng.integers(2)), (1, 0.0, True))
        for count, length, hop in moves:
            state, outcome = kernel.transition(state, rng, count, length, hop=hop)
            self.gradients += 0 if exact else outcome.gradients
            self.failures += outcome.failed
            if length:
                path = outcome
        acceptance, kinetic = path.acceptance, path.kinetic
        if exact is None:
            self.state = state
        elif state is self.state:
            acceptance = 0.0
        else:
            excess = kernel.excess(exact, state)
            self.gradients += 1
            self.failures += not np.isfinite(excess)
            second = float(np.exp(min(self.excess - excess, 0))) if np.isfinite(excess) else 0.0
            acceptance = second * path.moved
            if rng.random() < second:
                self.state, self.excess = state, excess
        lp = kernel.log_density(self.state) - self.excess
        noted = path.acceptance, acceptance, lp, kinetic - lp, path.diverged, path.gradients
        self.fresh.append(np.append(self.state.x, [self.state.node, *noted]))

    def take(self) -> list[Array]:
        fresh, self.fresh = self.fresh, []
        return fresh

    def to_plain(self) -> dict[str, Any]:
        plain = vars(self) | {"state": vars(self.state), "rng": self.rng.bit_generator.state}
        return {key: value for key, value in plain.items() if key != "fresh"}

    @staticmethod
    def from_plain(plain: dict[str, Any]) -> Chain:
        rng = np.random.default_rng(0)
        rng.bit_generator.state = plain["rng"]
        counts = plain["excess"], plain["gradients"], plain["failures"]
        return Chain(State(**plain["state"]), rng, *counts, tilt=plain["tilt"])
