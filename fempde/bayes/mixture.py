"""The posterior of a linearised model, with the uncertainty of its prior's hyperparameters."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import ndtr, softmax

from fempde.arrays import Array, Indices
from fempde.bayes.evidence import score_and_information
from fempde.bayes.gaussian import Gaussian, Marginal, Quadratic
from fempde.bayes.priors import BlockPrior
from fempde.bayes.scales import integrate_prior, thin

SPACING = 1.2  # of a grid of hyperparameters, in their posterior sd
DEPTH = 4.0  # the grid grows from every node whose log weight is within this of the best
MOST_IN_GRID = 60
MOST_NODES = 128
MOST_NUMBERS = 4e7  # in the factors of all the nodes


@dataclass(frozen=True, eq=False)
class Nodes:
    """Weighted values of the hyperparameters."""

    hypers: Array  # (node, hyperparameter)
    weights: Array
    grid: Indices  # (node, axis): where each stands among its neighbours
    widths: Array  # how wide each leaves the targets, since a rare wide node matters

    def times(self, other: Nodes, centre: Array, count: int) -> Nodes:
        """With independent ones, which move other hyperparameters from `centre`."""
        mine, theirs = np.divmod(np.arange(len(self.weights) * len(other.weights)), len(other.grid))
        widths = self.widths[mine] * other.widths[theirs]
        kept, weights = thin(self.weights[mine] * other.weights[theirs], count, widths)
        mine, theirs = mine[kept], theirs[kept]
        hypers = self.hypers[mine] + other.hypers[theirs] - centre
        return Nodes(
            hypers, weights, np.hstack([self.grid[mine], other.grid[theirs]]), widths[kept]
        )


@dataclass(frozen=True, eq=False)
class Mixture:
    """One Gaussian for each node in the hyperparameters that the prior integrates over.

    Call the coordinates whose prior they set the tail, and the others the head. Node j takes white
    noise z = (a, b) to means[j] + (head a + cross y, y) with y = tails[j] b, put back in `order`.
    """

    quadratic: Quadratic
    nodes: Nodes
    order: Indices  # the head's coordinates, then the tail's
    means: Array
    head: Array
    cross: Array
    tails: list[Array]
    marginals: list[Marginal | None]

    @staticmethod
    def about(
        quadratic: Quadratic, prior: BlockPrior, hyper: Array, targets: Indices, linear: Indices
    ) -> Mixture:
        """`linear` are the coordinates for each node's `Marginal`."""
        varying = [name for name, block in prior.blocks.items() if block.integrated]
        in_tail, variance = prior.mask(varying), prior.variance(hyper)
        order, split = np.argsort(in_tail, kind="stable"), np.count_nonzero(~in_tail)
        ordered = quadratic.reordered(order)
        centre = Gaussian.posterior(ordered, prior.mean[order], variance[order])
        head, coupling = centre.root[:split, :split], centre.cholesky[:split, split:]
        cross, point, mean = -head @ coupling, centre.mean[split:], prior.mean[in_tail]
        hessian = ordered.hessian[split:, split:] - coupling.T @ coupling
        reduced = Quadratic(point, 0, (mean - point) / variance[in_tail], hessian)
        known: dict[bytes, tuple[float, Array, Array]] = {}

        def tail(at: Array) -> tuple[float, Array, Array]:
            """With the head integrated out: the log evidence, the mean and the root."""
            if (key := at.round(9).tobytes()) not in known:
                law = Gaussian.posterior(reduced, mean, prior.variance(at)[in_tail])
                known[key] = law.log_evidence, law.mean, law.root
            return known[key]

        plugged = Gaussian.posterior(quadratic, prior.mean, variance)
        count = int(np.clip(MOST_NUMBERS / (len(point) ** 2 + 1), 16, MOST_NODES))
        nodes = _scales(plugged, prior, hyper, targets)
        information = score_and_information(plugged, prior, hyper)[1]
        for name in varying:
            if prior.blocks[name].levels is None:
                grid = _grid(lambda at: tail(at)[0], prior, name, hyper, information, count)
                nodes = nodes.times(grid, hyper, count)
        _, centres, tails = zip(*map(tail, nodes.hypers))
        shifts, means = np.array(centres) - point, np.empty((len(tails), len(order)))
        means[:, order] = centre.mean + np.hstack([shifts @ cross.T, shifts])
        distinct: dict[bytes, Marginal | None] = {}
        variances = [prior.variance(at) for at in nodes.hypers]
        for each in variances:
            if (key := each[linear].tobytes()) not in distinct:
                distinct[key] = Marginal.of(linear, each)
        marginals = [distinct[each[linear].tobytes()] for each in variances]
        return Mixture(quadratic, nodes, order, means, head, cross, [*tails], marginals)

    @property
    def weights(self) -> Array:
        return self.nodes.weights

    def position(self, node: int, z: Array) -> Array:
        """x, for white noise along the last axis of z."""
        split = len(self.head)
        tail = z[..., split:] @ self.tails[node].T
        front = z[..., :split] @ self.head.T + tail @ self.cross.T
        return self.means[node] + np.concatenate([front, tail], axis=-1)[..., self._rank]

    def pull(self, node: int, gradient: Array) -> Array:
        """A gradient in x as a gradient in z."""
        ordered = gradient[self.order]
        front, tail = ordered[: len(self.head)], ordered[len(self.head) :]
        return np.concatenate([front @ self.head, (tail + front @ self.cross) @ self.tails[node]])

    def whiten(self, node: int, x: Array) -> Array:
        front, tail = np.split((x - self.means[node])[self.order], [len(self.head)])
        parts = (self.head, front - self.cross @ tail), (self.tails[node], tail)
        return np.concatenate([solve_triangular(*part) for part in parts])

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Indices, Array]:
        """Independent draws: their nodes and their positions."""
        nodes = rng.choice(len(self.weights), count, p=self.weights)
        x = rng.standard_normal((count, self.means.shape[1]))
        for node in np.unique(nodes):
            x[nodes == node] = self.position(node, x[nodes == node])
        return nodes, x

    def quantiles(self, index: int, count: int) -> Array:
        """Evenly spaced quantiles of one coordinate, free of Monte Carlo error."""
        unit = 1.0 * (np.arange(len(self.order)) == index)
        sds = np.array([np.linalg.norm(self.pull(node, unit)) for node in range(len(self.tails))])
        centres, each = self.means[:, index], max(9, 600 // len(sds))
        x = np.sort((centres + np.outer(np.linspace(-4.5, 4.5, each), sds)).ravel())
        cumulative = ndtr((x[:, None] - centres) / sds) @ self.weights
        return np.interp((np.arange(count) + 0.5) / count, cumulative, x)

    @cached_property
    def moves(self) -> tuple[Array, Array]:
        """Proposals between nodes, as cumulative probabilities, and the log of each row's total.

        A node proposes its neighbours by their weights, so a move is reversible for the weights
        but for the ratio of the totals.
        """
        grid = self.nodes.grid
        apart = np.square(grid[:, None] - grid).sum(axis=-1) / max(grid.shape[1], 2) ** 2
        cumulative = np.cumsum(np.exp(-apart) * self.weights, axis=1) + 1e-300
        return cumulative / cumulative[:, -1:], np.log(cumulative[:, -1])

    @cached_property
    def _rank(self) -> Indices:
        return np.argsort(self.order)


def _scales(posterior: Gaussian, prior: BlockPrior, hyper: Array, targets: Indices) -> Nodes:
    """The combinations of the scales that have levels, from the narrowest to the widest."""
    names, found = integrate_prior(posterior, prior, hyper, targets)
    hypers = np.tile(hyper, (len(found.weights), 1))
    hypers[:, [prior.hyper_places[name].start for name in names]] = np.log(found.scales)
    errors = (found.variances + (found.means - found.mean) ** 2) / found.variance
    order = np.argsort(widths := np.sqrt(errors.mean(axis=1)), kind="stable")
    return Nodes(hypers[order], found.weights[order], np.zeros((len(order), 0), int), widths[order])


def _grid(
    log_evidence: Callable[[Array], float],
    prior: BlockPrior,
    name: str,
    hyper: Array,
    information: Array,
    most: int,
) -> Nodes:
    """A grid in one block's hyperparameters, grown outwards from the best nodes."""
    block, own = prior.blocks[name], prior.hyper_places[name]
    axes = SPACING * np.linalg.cholesky(np.linalg.inv(information[own, own]))
    moves = np.vstack([np.eye(len(axes), dtype=int), -np.eye(len(axes), dtype=int)])
    found: dict[tuple[int, ...], tuple[float, Array]] = {}
    waiting = {(0,) * len(axes): 0.0}
    while waiting and len(found) < min(most, MOST_IN_GRID):
        node = max(waiting, key=waiting.__getitem__)
        del waiting[node]
        here = hyper.copy()
        here[own] += axes @ node
        if (block.clip(here[own]) != here[own]).any():
            continue
        height = log_evidence(here) + block.log_hyperprior(here[own])
        found[node] = height, here
        if height > max(each[0] for each in found.values()) - DEPTH:
            for near in map(tuple, (node + moves).tolist()):
                if near not in found:
                    waiting[near] = max(height, waiting.get(near, -np.inf))
    heights, hypers = zip(*found.values())
    grid = np.array(list(found), dtype=int).reshape(len(found), len(axes))
    return Nodes(np.array(hypers), softmax(heights), grid, np.ones(len(grid)))
