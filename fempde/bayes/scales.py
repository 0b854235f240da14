"""Exact integration over the scales of blocks of a linear Gaussian model.

With few sensors the readings can seldom rule a scale out, so a plugged-in value would be
overconfident. The blocks are taken in turn. Each combination of scales so far branches at every
level of the next block, and is weighted by its marginal likelihood, with the later blocks at their
present scales. When the combinations grow too many they are thinned without bias.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from fempde.arrays import Array, Indices
from fempde.bayes.gaussian import Gaussian
from fempde.bayes.priors import BlockPrior, Levels

MOST_COMBINATIONS = 160
ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Scaled:
    """A block whose prior is now at `scale`, and has these sds."""

    sd: Array
    scale: float
    levels: Levels


@dataclass(frozen=True, eq=False)
class Combinations:
    """The posterior over the blocks' scales, and under each combination that of the targets."""

    log_evidence: float  # less that at the present scales
    weights: Array
    scales: Array  # (combination, block)
    means: Array  # (combination, target)
    variances: Array

    @property
    def mean(self) -> Array:
        return self.weights @ self.means

    @property
    def variance(self) -> Array:
        return self.weights @ (self.variances + (self.means - self.mean) ** 2)


def scaled_blocks(prior: BlockPrior, hyper: Array) -> tuple[dict[str, Scaled], Indices]:
    """The blocks of a prior that have levels, and their coordinates end to end."""
    sd, index = np.sqrt(prior.variance(hyper)), np.arange(len(prior.mean))
    blocks = {
        name: Scaled(sd[prior.places[name]], np.exp(hyper[prior.hyper_places[name]][0]), levels)
        for name, block in prior.blocks.items()
        if (levels := block.levels) is not None
    }
    # The first blocks are factorised for the fewest combinations.
    blocks = dict(sorted(blocks.items(), key=lambda each: -len(each[1].sd)))
    return blocks, np.concatenate([index[:0], *(index[prior.places[name]] for name in blocks)])


def integrate_prior(
    posterior: Gaussian, prior: BlockPrior, hyper: Array, targets: Indices
) -> tuple[list[str], Combinations]:
    """Over every block of `prior` that has levels. `posterior` is the one under `hyper`."""
    blocks, indices = scaled_blocks(prior, hyper)
    indices = np.r_[indices, targets]
    covariance = posterior.columns(indices)[indices]
    return list(blocks), integrate(posterior.mean[indices], covariance, list(blocks.values()))


def integrate(mean: Array, covariance: Array, blocks: list[Scaled]) -> Combinations:
    """`mean` and `covariance` are the posterior's: of the blocks in turn, and then the targets.

    In units of the present prior, let a block's covariance have the eigenvalues e and its mean the
    parts m. Multiplying its scale by r adds -Sum (log d + w m^2)/2 to the log evidence, with
    d = r^2 + (1 - r^2) e and w = (1 - r^2)/d, and conditions the rest with the weights w.

    Runs meet only in their shared numbers, so the blocks that are done reach the rest along a few
    directions. Along those, each combination has `moves` of the mean and `falls` of the covariance.
    """
    unit = np.concatenate([*(block.sd for block in blocks), np.ones(len(mean))])[: len(mean)]
    mean, covariance = mean / unit, covariance / np.outer(unit, unit)
    directions, moves, falls = np.zeros((len(mean), 0)), np.zeros((1, 0)), np.zeros((1, 0, 0))
    weights: Array = np.ones(1)
    scales, log_evidence = np.zeros((1, 0)), 0.0
    for block in blocks:
        size, square = len(block.sd), (block.levels.scales[:, None] / block.scale) ** 2
        own, links = directions[:size], np.hstack([directions[size:], covariance[size:, :size]])
        e, axes = np.linalg.eigh(covariance[:size, :size] - own @ (fallen := falls @ own.T))
        m = np.vecmat(mean[:size] + moves @ own.T, axes)
        mean, covariance = mean[size:], covariance[size:, size:]
        directions, parts = _factorised(links, np.sqrt(np.abs(np.diagonal(covariance))) + 1e-300)
        old, new = np.hsplit(parts, [own.shape[1]])
        cross = (new - old @ fallen) @ axes
        d = square + (1 - square) * np.clip(e, 0, 1)[:, None]  # (combination, level, axis)
        w = (1 - square) / d
        logs = -(np.log(d) + w * m[:, None] ** 2).sum(axis=-1) / 2
        logs += np.log(weights[:, None] * block.levels.probabilities)
        log_evidence += float(total := logsumexp(logs))
        kept, weights = thin(np.exp(logs.T - total).ravel(), MOST_COMBINATIONS)
        level, parent = np.divmod(kept, len(moves))
        gain = cross[parent] * w[parent, level][:, None]
        moves = (moves @ old.T)[parent] - np.matvec(gain, m[parent])
        falls = (old @ falls @ old.T)[parent] + gain @ cross[parent].mT
        scales = np.column_stack([scales[parent], block.levels.scales[level]])
    variances = np.maximum(np.diagonal(covariance) - np.vecdot(directions @ falls, directions), 0)
    return Combinations(log_evidence, weights, scales, mean + moves @ directions.T, variances)


def _factorised(matrix: Array, units: Array) -> tuple[Array, Array]:
    """Two factors of the least rank, whatever the sizes of the columns and the rows' units."""
    matrix = matrix / units[:, None]
    sizes = np.linalg.norm(matrix, axis=0) + 1e-300
    left, strengths, right = np.linalg.svd(matrix / sizes, full_matrices=False)
    rank = np.count_nonzero(strengths > ROUNDING)
    return units[:, None] * left[:, :rank], strengths[:rank, None] * right[:rank] * sizes


def thin(weights: Array, count: int, importance: Array | float = 1.0) -> tuple[Indices, Array]:
    """At most `count` of some weighted nodes, and their new weights, by Fearnhead and Clifford.

    Heavy nodes are all kept, and light ones are sampled systematically in the order given.
    """
    sizes = weights * importance
    sizes = np.where(weights > 1e-9 * weights.max(), sizes / sizes.max(), 0)
    ranked = np.sort(sizes)[::-1]
    chances = 1.0 * (sizes > 0)
    if np.count_nonzero(sizes) > count:
        thresholds = np.cumsum(ranked[::-1])[::-1][:count] / (count - np.arange(count))
        chances = np.minimum(sizes / thresholds[np.argmax(ranked[:count] <= thresholds)], 1)
    kept = np.flatnonzero(np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0))
    weights = weights[kept] / chances[kept]
    return kept, weights / weights.sum()
