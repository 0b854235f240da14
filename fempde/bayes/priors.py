"""Independent normal priors on blocks of coordinates, whose variances have hyperparameters."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

import numpy as np

from fempde.arrays import Array

REACH = 2.5


@dataclass(frozen=True, eq=False)
class Block:
    """Coordinates N(mean, exp(log_variance(hyper))), with hyper ~ N(guess, spread^2).

    The hyperparameters stay within REACH spreads of the guess. Where a model is a little wrong,
    its linearisation can gain without end from absurd variances in directions it barely sees.
    """

    mean: Array
    log_variance: Callable[[Array], Array]
    guess: Array = field(default_factory=lambda: np.zeros(0))
    spread: Array = field(default_factory=lambda: np.zeros(0))

    @staticmethod
    def fixed(mean: Array, sd: Array | float) -> "Block":
        log_variance = 2 * np.log(sd) + np.zeros(len(mean))
        return Block(mean, lambda hyper: log_variance)

    @staticmethod
    def scaled(sd: Array, guess: float, spread: float) -> "Block":
        """Centred coordinates with these sds times one factor, whose log is learned."""
        hyperprior = np.array([guess]), np.array([spread])
        return Block(0 * sd, lambda hyper: 2 * (hyper[0] + np.log(sd)), *hyperprior)

    @staticmethod
    def matern(
        eigenvalues: Array, level: tuple[float, float], guess: Array, spread: Array
    ) -> "Block":
        """A constant of mean and sd `level`, and modes of variance ~ (1 + length^2 lam)^-alpha.

        `guess` and `spread` are for the logs of the amplitude (the root mean square of the
        field about its mean), the length and alpha. One whose spread is 0 is not learned.
        """
        mean, first = np.r_[level[0], np.zeros(len(eigenvalues) - 1)], 2 * np.log(level[1])
        learned = (spread > 0) & (len(eigenvalues) > 1)

        def log_variance(hyper: Array) -> Array:
            logs, values = guess.copy(), np.empty(len(eigenvalues))
            logs[learned] = hyper
            values[0] = first
            if len(values) > 1:
                shape = -np.exp(logs[2]) * np.log1p(np.exp(2 * logs[1]) * eigenvalues[1:])
                shape = np.maximum(shape - shape[0], -200)
                values[1:] = 2 * logs[0] + shape - np.log(np.exp(shape).sum())
            return values

        return Block(mean, log_variance, guess[learned], spread[learned])

    def clip(self, hyper: Array) -> Array:
        return np.clip(hyper, self.guess - REACH * self.spread, self.guess + REACH * self.spread)

    def log_hyperprior(self, hyper: Array) -> float:
        return float(-np.square((hyper - self.guess) / self.spread).sum() / 2)

    def slopes(self, hyper: Array) -> Array:
        """The derivatives of `log_variance`, by (coordinate, hyperparameter)."""
        centre, step = self.log_variance(hyper), 1e-6
        moved = [self.log_variance(hyper + shift) for shift in step * np.eye(len(hyper))]
        return (np.reshape(moved, (len(hyper), len(centre))) - centre).T / step


@dataclass(frozen=True, eq=False)
class BlockPrior:
    """Named blocks, end to end. A sampler carries the hyperparameters of the last."""

    blocks: dict[str, Block]

    @cached_property
    def places(self) -> dict[str, slice]:
        return _places({name: len(block.mean) for name, block in self.blocks.items()})

    @cached_property
    def hyper_places(self) -> dict[str, slice]:
        return _places({name: len(block.guess) for name, block in self.blocks.items()})

    @cached_property
    def whole(self) -> Block:
        """All the blocks as one."""
        parts = [(block, self.hyper_places[name]) for name, block in self.blocks.items()]
        return Block(
            np.concatenate([block.mean for block, _ in parts]),
            lambda hyper: np.concatenate([block.log_variance(hyper[own]) for block, own in parts]),
            np.concatenate([block.guess for block, _ in parts]),
            np.concatenate([block.spread for block, _ in parts]),
        )

    @property
    def mean(self) -> Array:
        return self.whole.mean

    def variance(self, hyper: Array) -> Array:
        return np.exp(self.whole.log_variance(hyper))

    def slopes(self, hyper: Array) -> Array:
        slopes = np.zeros((len(self.mean), len(hyper)))
        for name, block in self.blocks.items():
            own = self.hyper_places[name]
            slopes[self.places[name], own] = block.slopes(hyper[own])
        return slopes


def _places(sizes: dict[str, int]) -> dict[str, slice]:
    ends = accumulate(sizes.values())
    return {name: slice(end - size, end) for (name, size), end in zip(sizes.items(), ends)}
