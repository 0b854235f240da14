"""Independent normal priors on blocks of coordinates, whose variances have hyperparameters."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

import numpy as np

from fempde.arrays import Array

REACH = 2.5
BAND = 6  # modes


@dataclass(frozen=True)
class Scale:
    """A positive hyperparameter: log-normal, with this sd in its log. With none it is fixed."""

    median: float
    spread: float = 0.0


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
    def scaled(sd: Array, factor: Scale) -> "Block":
        """Centred coordinates with these sds times one factor."""
        return Block(0 * sd, lambda hyper: 2 * (hyper[0] + np.log(sd)), *_hyperprior([factor]))

    @staticmethod
    def matern(
        eigenvalues: Array,
        level: tuple[float, float],
        amplitude: Scale,
        length: Scale,
        alpha: Scale,
    ) -> "Block":
        """A constant of mean and sd `level`, and modes of variance ~ (1 + length^2 lam)^-alpha.

        The amplitude is the root mean square of the field about its mean.
        """
        mean = np.r_[level[0], np.zeros(len(eigenvalues) - 1)]
        if len(mean) == 1:
            return Block.fixed(mean, level[1])
        guess, spread = _hyperprior([amplitude, length, alpha])
        learned = spread > 0

        def log_variance(hyper: Array) -> Array:
            logs = guess.copy()
            logs[learned] = hyper
            size, reach, power = np.exp(logs)
            shape = -power * np.log1p(reach**2 * eigenvalues[1:])
            shape = np.maximum(shape - shape[0], -200)
            modes = shape + np.log(size**2 / np.exp(shape).sum())
            return np.concatenate([[2 * np.log(level[1])], modes])

        return Block(mean, log_variance, guess[learned], spread[learned])

    @staticmethod
    def spectrum(count: int, level_sd: float, first: Scale) -> "Block":
        """A constant, and modes whose sd is learned band by band about first/k.

        A smooth law would not do for a periodic signal. To reach its peak it gives every other
        mode too much variance, and integrating those out then biases what is left.
        """
        knots = np.r_[1, 3, np.arange(BAND, count + BAND - 1, BAND)]
        hats = np.array([np.interp(np.arange(1, count), knots, row) for row in np.eye(len(knots))])
        guesses = [Scale(first.median / knot, first.spread) for knot in knots]

        def log_variance(hyper: Array) -> Array:
            return 2 * np.concatenate([[np.log(level_sd)], hyper @ hats])

        return Block(np.zeros(count), log_variance, *_hyperprior(guesses))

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


def _hyperprior(scales: list[Scale]) -> tuple[Array, Array]:
    return np.log([each.median for each in scales]), np.array([each.spread for each in scales])


def _places(sizes: dict[str, int]) -> dict[str, slice]:
    ends = accumulate(sizes.values())
    return {name: slice(end - size, end) for (name, size), end in zip(sizes.items(), ends)}
