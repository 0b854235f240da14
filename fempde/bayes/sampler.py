"""Chains that tune themselves, and run until the targets are known well enough.

Every decision is taken from all the chains' draws at fixed counts, so the draws depend on the seed
alone: not on the number of ranks, nor on where a run was stopped.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from fempde.arrays import Array, Indices
from fempde.bayes.chain import NOTED, STATISTICS, Chain
from fempde.bayes.diagnostics import Diagnostics
from fempde.bayes.gaussian import Likelihood, Potential, Quadratic
from fempde.bayes.hamiltonian import SplitHamiltonian
from fempde.bayes.mixture import Mixture
from fempde.bayes.priors import BlockPrior
from fempde.runtime.ranks import Groups, generator

MOST_STEPS = 64
MOST_WINDOWS = 12
MOST_REPAIRS = 2
MOST_DRAWS_PER_EFFECTIVE = 40
SECONDS_BETWEEN_PAUSES = 0.5
# The share of a guide's moves that the true misfit must accept. Below it, true gradients cost less.
FAIR_GUIDE, GOOD_GUIDE = 0.45, 0.8

type Pause = Callable[["Sampler"], None]


@dataclass
class Tuning:
    patient: bool = True  # False when the answer will not be trusted whatever the chains do
    guided: bool = False
    steps: int = 1
    windows: int = 0  # of warm-up, so far
    repairs: int = 0
    shortened: bool = False
    warm: bool = False
    goal: int = 0  # draws a chain, at which the next decision is taken


class Sampler:
    def __init__(
        self,
        likelihood: Likelihood,
        prior: BlockPrior,
        groups: Groups,
        quadratic: Quadratic,
        hyper: Array,
        targets: Indices,
        guide: Potential | None = None,
    ) -> None:
        """Paths follow `guide`, a cheap likeness of the misfit, for as long as it serves."""
        self.guide, self.hyper = guide, hyper
        self.likelihood, self.prior, self.groups = likelihood, prior, groups
        self.targets, self.tuning, self.chains = targets, Tuning(guided=bool(guide)), list[Chain]()
        self._rows: list[list[Array]] = []
        self._refer_to(quadratic)

    def start(self, chains: int, seed: int) -> None:
        def begin(index: int) -> Chain:
            return Chain.start(self.kernel, self._exact, generator(seed, 0, index))

        self.chains, self._rows = self.groups.map(begin, range(chains)), [[] for _ in range(chains)]

    def run(
        self,
        ess: float,
        pause: Pause = lambda sampler: None,
        position: Callable[[Array], Array] = lambda draws: draws,
    ) -> Diagnostics:
        tuning, count = self.tuning, len(self.chains)
        least = max(50, int(np.ceil(ess / count)))
        most = max(2000, MOST_DRAWS_PER_EFFECTIVE * least) if tuning.patient else least
        while True:
            while not tuning.warm:
                # Longer paths are tuned on longer windows, since a repair rests on their average.
                tuning.goal = max(8, (40 if tuning.steps <= 2 else 100) // count)
                self._advance(pause)
                self._tune()
            tuning.goal = max(tuning.goal, least)
            self._advance(pause)
            found = Diagnostics.of(position(self.draws)[..., self.targets])
            if found.reach(ess) or tuning.goal >= most:
                return found
            if self._noted["path_acceptance"].mean() < 0.4 and tuning.windows < MOST_WINDOWS:
                tuning.warm = False  # the chains have left the place where they were tuned
                self._tune()
                continue
            if found.ess < self.drawn / 8:  # warm-up missed a stiff corner
                tuning.steps = max(tuning.steps, 2)
                if tuning.guided and self._agreement < GOOD_GUIDE:
                    self._drop_guide()
            growth = np.clip(1.02 * ess / max(found.ess, 1), 1.06 if found.ess < ess else 1.2, 2)
            tuning.goal = min(int(np.ceil(growth * tuning.goal)), most)

    @property
    def kernel(self) -> SplitHamiltonian:
        guide = self.guide if self.tuning.guided else None
        return SplitHamiltonian(guide or self.likelihood.misfit, self.mixture)

    @property
    def draws(self) -> Array:
        """By (chain, draw, coordinate)."""
        return np.array(self._rows)[..., : -len(NOTED)]

    @property
    def hypers(self) -> Array:
        """The hyperparameters at each draw."""
        return self.mixture.nodes.hypers[self._noted["node"]]

    @property
    def acceptance(self) -> Array:
        """The mean for each chain."""
        return self._noted["acceptance_rate"].mean(axis=1)

    @property
    def statistics(self) -> dict[str, Array]:
        """ArviZ's sample_stats, each by (chain, draw)."""
        return {name: values for name, values in self._noted.items() if name in STATISTICS}

    @property
    def drawn(self) -> int:
        return sum(map(len, self._rows))

    def to_plain(self) -> dict[str, Any]:
        return {
            "quadratic": vars(self.mixture.quadratic),
            "hyper": self.hyper,
            "targets": self.targets,
            "tuning": vars(self.tuning),
            "chains": [chain.to_plain() for chain in self.chains],
            "rows": [np.array(rows) for rows in self._rows],
        }

    @staticmethod
    def from_plain(
        likelihood: Likelihood,
        prior: BlockPrior,
        groups: Groups,
        plain: dict[str, Any],
        guide: Potential | None = None,
    ) -> Sampler:
        about = Quadratic(**plain["quadratic"]), plain["hyper"], plain["targets"]
        sampler = Sampler(likelihood, prior, groups, *about, guide)
        sampler.tuning = Tuning(**plain["tuning"])
        sampler.chains = [Chain.from_plain(chain) for chain in plain["chains"]]
        sampler._rows = [list(rows) for rows in plain["rows"]]
        return sampler

    @property
    def _noted(self) -> dict[str, Any]:
        table = np.array([[row[-len(NOTED) :] for row in rows] for rows in self._rows])
        return {name: table[..., k].astype(kind) for k, (name, kind) in enumerate(NOTED.items())}

    @property
    def _exact(self) -> Likelihood | None:
        return self.likelihood if self.tuning.guided else None

    @property
    def _agreement(self) -> float:
        """The share of the paths' moves that were kept, as if two more had been."""
        noted = self._noted
        return float((noted["acceptance_rate"].sum() + 2) / (noted["path_acceptance"].sum() + 2))

    def _refer_to(self, quadratic: Quadratic) -> None:
        fixed = self.prior, self.hyper, self.targets, self.likelihood.linear
        self.mixture = Mixture.about(quadratic, *fixed)

    def _advance(self, pause: Pause) -> None:
        goal, within = self.tuning.goal, self.groups.within
        per_group = -(-len(self.chains) // self.groups.across.size)

        def advance(index: int) -> Chain:
            chain, left = self.chains[index], goal - len(self._rows[index])
            if within.size > 1:  # the ranks of a group must stop together, and clocks differ
                left, seconds = min(left, max(1, 8 // self.tuning.steps)), np.inf
            else:
                seconds = SECONDS_BETWEEN_PAUSES / per_group
            chain.advance(self.kernel, self._exact, self.tuning.steps, left, seconds)
            return chain

        while any(len(rows) < goal for rows in self._rows):
            self.chains = self.groups.map(advance, range(len(self.chains)))
            for rows, chain in zip(self._rows, self.chains):
                rows += chain.take()
            pause(self)

    def _tune(self) -> None:
        tuning, acceptance = self.tuning, self._noted["path_acceptance"].mean(axis=1)
        tuning.windows += 1
        # A guide's steps are cheap, so more of them pay.
        wanted, aim = (0.8, 0.9) if tuning.guided else (0.55 if tuning.steps == 1 else 0.7, 0.8)
        good = acceptance.mean() >= wanted and acceptance.min() >= wanted / 2
        moving = acceptance.mean() > 0.4 and acceptance.min() > 0.1
        # The acceptance is 2 Phi(-s/2) for an energy error of sd s, and s falls like steps^-2.
        error = ndtri(np.clip(acceptance.mean(), 1e-6, 0.99) / 2) / ndtri(aim / 2)
        better = int(np.ceil(tuning.steps * np.sqrt(error)))
        # A repair can do harm, so it is not risked where cheap steps already serve.
        dear = tuning.steps > 3 and not (tuning.guided and good)
        if tuning.guided and self._agreement < FAIR_GUIDE:
            self._drop_guide()
            tuning.windows -= 1
        elif dear and moving and tuning.repairs < MOST_REPAIRS:
            self._repair()
            tuning.repairs, tuning.steps = tuning.repairs + 1, max(2, round(0.7 * tuning.steps))
        elif not good and tuning.steps < MOST_STEPS:
            tuning.steps = min(max(better, tuning.steps + 1), 2 * tuning.steps, MOST_STEPS)
        elif better < tuning.steps and acceptance.min() > 0.85 and not tuning.shortened:
            tuning.steps, tuning.shortened = max(better, tuning.steps // 2), True
        else:
            tuning.warm = tuning.windows > 1
        tuning.warm |= tuning.windows >= (MOST_WINDOWS if tuning.patient else 3)
        tuning.goal, self._rows = 0, [[] for _ in self.chains]
        for chain in self.chains:
            chain.tilt = 0.0

    def _repair(self) -> None:
        """Replace the quadratic by the one that fits the misfit on average over the draws."""
        x = self.draws.reshape(self.drawn, -1)
        centre, old = x.mean(axis=0), self.mixture
        value, gradient = old.quadratic(centre)
        gradient = gradient + sum(chain.tilt for chain in self.chains) / len(x)
        picks = x[np.linspace(len(x) - 1, 0, 8, endpoint=False).astype(int)]
        hessian = np.mean([self.likelihood.hessian(point) for point in picks], axis=0)
        self._refer_to(Quadratic(centre, value, gradient, hessian))
        self._restate(old)

    def _drop_guide(self) -> None:
        self.tuning.guided = False
        self._restate(self.mixture)

    def _restate(self, old: Mixture) -> None:
        """The chains where they stand, under a new kernel."""
        kernel, exact, new = self.kernel, self._exact, self.mixture

        def moved(chain: Chain) -> Chain:
            apart = np.square(new.nodes.hypers - old.nodes.hypers[chain.state.node]).sum(axis=1)
            node = int(apart.argmin())
            state = kernel.state(node, new.whiten(node, chain.state.x))
            excess = kernel.excess(exact, state) if exact else 0.0
            return replace(chain, state=state, excess=excess, gradients=chain.gradients + 1)

        self.chains = self.groups.map(moved, self.chains)
