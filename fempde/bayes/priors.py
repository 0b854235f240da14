"""Independent normal priors on blocks of coordinates, whose variances have hyperparameters."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from fempde.arrays import Array, Mask

REACH = 2.5
BAND = 6  # modes
LEVEL_RATIO = 2.5  # the most between neighbouring levels of a scale
SPIKE = 1e-3  # of the slab's lower end: as good as zero, and yet a variance to divide by


@dataclass(frozen=True)
class Scale:
    """A positive hyperparameter: log-normal, with this sd in its log. With none it is fixed."""

    median: float
    spread: float = 0.0


@dataclass(frozen=True, eq=False)
class Levels:
    """A discrete prior on a scale: a spike at zero, and a slab that is uniform in the log."""

    scales: Array
    probabilities: Array

    @staticmethod
    def of(low: float, high: float, at_zero: float) -> Levels:
        count = int(np.ceil(np.log(high / low) / np.log(LEVEL_RATIO)))
        scales = low * (high / low) ** ((np.arange(count) + 0.5) / count)
        probabilities = np.r_[at_zero, np.full(count, (1 - at_zero) / count)]
        used = probabilities > 0
        return Levels(np.r_[SPIKE * low, scales][used], probabilities[used])

    @property
    def slab(self) -> Levels:
        """Given that the scale is not zero."""
        return Levels(self.scales[1:], self.probabilities[1:] / self.probabilities[1:].sum())


@dataclass(frozen=True, eq=False)
class Block:
    """Coordinates N(mean, exp(log_variance(hyper))), with hyper ~ N(guess, spread^2).

    The hyperparameters stay within REACH spreads of the guess. Where a model is a little wrong,
    its linearisation can gain without end from absurd variances in directions it barely sees.
    They are plugged in, unless the block is `integrated`: over its `levels`, or else on a grid.
    """

    mean: Array
    log_variance: Callable[[Array], Array]
    guess: Array = field(default_factory=lambda: np.zeros(0))
    spread: Array = field(default_factory=lambda: np.zeros(0))
    integrated: bool = False
    levels: Levels | None = None

    @staticmethod
    def fixed(mean: Array, sd: Array | float) -> Block:
        log_variance = 2 * np.log(sd) + np.zeros(len(mean))
        return Block(mean, lambda hyper: log_variance)

    @staticmethod
    def scaled(sd: Array, factor: Scale) -> Block:
        """Centred coordinates with these sds times one factor."""
        return Block(0 * sd, lambda hyper: 2 * (hyper[0] + np.log(sd)), *_hyperprior([factor]))

    @staticmethod
    def spike_and_slab(sd: Array, low: float, high: float, at_zero: float) -> Block:
        """`scaled`, with the factor integrated out. Its log-normal law only guides the search,
        and ends at `high`.
        """
        guide = Scale(low**0.6 * high**0.4, 0.6 * np.log(high / low) / REACH)
        levels = Levels.of(low, high, at_zero)
        return replace(Block.scaled(sd, guide), integrated=True, levels=levels)

    @staticmethod
    def autoregression(count: int, length: int, size: Scale, steps: Scale) -> Block:
        """The first orthonormal cosines of an AR(1) series, by its sd and its correlation time."""
        cosines = np.cos(np.pi * np.arange(count) / length)

        def log_variance(hyper: Array) -> Array:
            kept = np.exp(-np.exp(-hyper[1]))
            spectrum = (1 - kept**2) / (1 - 2 * kept * cosines + kept**2)
            return 2 * hyper[0] - np.log(1 / spectrum + 1 / length)

        return Block(np.zeros(count), log_variance, *_hyperprior([size, steps]))

    @staticmethod
    def matern(
        eigenvalues: Array,
        level: tuple[float, float],
        amplitude: Scale,
        length: Scale,
        alpha: Scale,
    ) -> Block:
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
    def spectrum(count: int, level: Scale, first: Scale) -> Block:
        """A constant, and modes whose sd is learned band by band about first/k.

        A smooth law would not do for a periodic signal. To reach its peak it gives every other
        mode too much variance, and integrating those out then biases what is left.
        """
        knots = np.r_[1, 3, np.arange(BAND, count + BAND - 1, BAND)]
        hats = np.array([np.interp(np.arange(1, count), knots, row) for row in np.eye(len(knots))])
        guesses = [level] * bool(level.spread)
        guesses += [Scale(first.median / knot, first.spread) for knot in knots]

        def log_variance(hyper: Array) -> Array:
            constant = hyper[0] if level.spread else np.log(level.median)
            return 2 * np.concatenate([[constant], hyper[-len(knots) :] @ hats])

        return Block(np.zeros(count), log_variance, *_hyperprior(guesses))

    def clip(self, hyper: Array) -> Array:
        return np.clip(hyper, self.guess - REACH * self.spread, self.guess + REACH * self.spread)

    def log_hyperprior(self, hyper: Array) -> float:
        return float(-np.square((hyper - self.guess) / self.spread).sum() / 2)

    def derivatives(self, hyper: Array) -> Array:
        """The derivatives of `log_variance`, by (coordinate, hyperparameter)."""
        centre, step = self.log_variance(hyper), 1e-6
        moved = [self.log_variance(hyper + shift) for shift in step * np.eye(len(hyper))]
        return (np.reshape(moved, (len(hyper), len(centre))) - centre).T / step


@dataclass(frozen=True, eq=False)
class BlockPrior:
    """Named blocks, end to end."""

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

    def derivatives(self, hyper: Array) -> Array:
        matrix = np.zeros((len(self.mean), len(hyper)))
        for name, block in self.blocks.items():
            if len(block.guess):
                own = self.hyper_places[name]
                matrix[self.places[name], own] = block.derivatives(hyper[own])
        return matrix

    def mask(self, names: Iterable[str]) -> Mask:
        """The coordinates of these blocks."""
        marked = np.zeros(len(self.mean), bool)
        for name in names:
            marked[self.places[name]] = True
        return marked


def _hyperprior(scales: list[Scale]) -> tuple[Array, Array]:
    return np.log([each.median for each in scales]), np.array([each.spread for each in scales])


def _places(sizes: dict[str, int]) -> dict[str, slice]:
    ends = accumulate(sizes.values())
    return {name: slice(end - size, end) for (name, size), end in zip(sizes.items(), ends)}
