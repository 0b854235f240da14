"""One Markov chain, with all that it takes to continue it exactly."""

import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fempde.arrays import Array
from fempde.bayes.hamiltonian import SplitHamiltonian, State

# What is kept of each draw after its position. All but the node have ArviZ's names.
NOTED = {
    "node": int,
    "acceptance_rate": float,
    "lp": float,
    "energy": float,
    "diverging": bool,
    "n_steps": int,
}


@dataclass
class Chain:
    state: State
    rng: np.random.Generator
    gradients: int = 0
    failures: int = 0
    # For each draw since the last `take`: its position, then what is NOTED.
    fresh: list[Array] = field(default_factory=list)
    tilt: Array | float = 0.0  # the sum of the remainder's gradients at the draws

    @staticmethod
    def start(kernel: SplitHamiltonian, rng: np.random.Generator) -> "Chain":
        """At a draw from the mixture, drawn in while the posterior there is far below it."""
        weights, size = kernel.mixture.weights, kernel.mixture.means.shape[1]
        node = int(rng.choice(len(weights), p=weights))
        z = rng.standard_normal((size,))
        for tries, shrink in enumerate((1, 0.5, 0.1, 0), 1):  # noqa: B007
            state = kernel.state(node, shrink * z)
            if state.remainder < 5 + np.sqrt(size):
                break
        return Chain(state, rng, gradients=tries)

    def advance(self, kernel: SplitHamiltonian, steps: int, draws: int, seconds: float) -> None:
        """Make `draws` draws, or as many as `seconds` allow, but at least one."""
        deadline = time.monotonic() + seconds
        for _ in range(draws):
            angle = np.pi / 2 * self.rng.uniform(0.85, 1.15)
            # Finer steps now and then free a chain from a stiff corner of a bent posterior.
            fine = steps * (3 if steps > 1 and self.rng.random() < 0.2 else 1)
            # A hop is free inside a short path. It would spoil a long one, so there it goes alone.
            moves = [(fine, angle, fine <= 2)]
            if fine > 2 and len(kernel.mixture.weights) > 1:
                moves.insert(0, (1, 0.0, True))
            for count, length, hop in moves:
                self.state, outcome = kernel.transition(
                    self.state, self.rng, count, length, hop=hop
                )
                self.gradients += outcome.gradients
                self.failures += outcome.failed
            lp = kernel.log_density(self.state)
            noted = outcome.acceptance, lp, outcome.kinetic - lp, outcome.diverged
            self.fresh.append(np.append(self.state.x, [self.state.node, *noted, outcome.gradients]))
            self.tilt = self.tilt + self.state.gradient
            if time.monotonic() > deadline:
                break

    def take(self) -> list[Array]:
        fresh, self.fresh = self.fresh, []
        return fresh

    def to_plain(self) -> dict[str, Any]:
        plain = vars(self) | {"state": vars(self.state), "rng": self.rng.bit_generator.state}
        return {key: value for key, value in plain.items() if key != "fresh"}

    @staticmethod
    def from_plain(plain: dict[str, Any]) -> "Chain":
        rng = np.random.default_rng(0)
        rng.bit_generator.state = plain["rng"]
        counts = plain["gradients"], plain["failures"]
        return Chain(State(**plain["state"]), rng, *counts, tilt=plain["tilt"])
