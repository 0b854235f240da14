"""The posterior of a linearised model, with the uncertainty of its prior's hyperparameters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from fempde.arrays import Array, Indices
from fempde.bayes.evidence import score_and_information
from fempde.bayes.gaussian import Gaussian, Quadratic
from fempde.bayes.priors import BlockPrior

SPACING = 1.2  # of the grid of hyperparameters, in their posterior sd
DEPTH = 4.0  # the grid grows from every node whose log weight is within this of the best
MOST_NODES = 60


@dataclass(frozen=True, eq=False)
class Mixture:
    """One Gaussian for each node of a grid in the hyperparameters of the prior's last block.

    Node j takes white noise z = (a, b) to means[j] + (head a + cross y, y) with y = tails[j] b.
    Only the last block's factor differs between nodes.
    """

    quadratic: Quadratic
    hypers: Array  # (node, hyperparameter)
    grid: Indices  # (node, hyperparameter)
    weights: Array
    means: Array
    head: Array
    cross: Array
    tails: list[Array]

    @staticmethod
    def about(quadratic: Quadratic, prior: BlockPrior, hyper: Array) -> "Mixture":
        name, block = list(prior.blocks.items())[-1]
        last, own = prior.places[name], prior.hyper_places[name]
        variance = prior.variance(hyper)
        centre = Gaussian.posterior(quadratic, prior.mean, variance)
        head, first = centre.root[: last.start, : last.start], slice(last.start)
        coupling = centre.upper[first, last]
        cross = -head @ coupling

        # The quadratic in the last block, with the others integrated out.
        point, pull = centre.mean[last], (centre.mean - prior.mean) / variance
        reduced = Quadratic(
            point, 0, -pull[last], quadratic.gram[last, last] - coupling.T @ coupling
        )
        information = score_and_information(centre, prior, hyper)[1][own, own]
        axes = SPACING * np.linalg.cholesky(np.linalg.inv(information))

        found: dict[tuple[int, ...], tuple[float, Array, Array, Array]] = {}
        waiting = {(0,) * len(axes): 0.0}
        while waiting and len(found) < MOST_NODES:
            node = max(waiting, key=waiting.__getitem__)
            del waiting[node]
            here = hyper[own] + axes @ node
            if (block.clip(here) != here).any():
                continue
            law = Gaussian.posterior(reduced, block.mean, np.exp(block.log_variance(here)))
            height = law.log_evidence + block.log_hyperprior(here)
            found[node] = height, here, law.mean - point, law.root
            if height > max(each[0] for each in found.values()) - DEPTH:
                for move in np.vstack(
                    [np.eye(len(axes), dtype=int), -np.eye(len(axes), dtype=int)]
                ):
                    if (near := tuple((node + move).tolist())) not in found:
                        waiting[near] = max(height, waiting.get(near, -np.inf))

        heights, hypers, shifts, tails = zip(*found.values())
        weights = np.exp(np.array(heights) - max(heights))
        means = centre.mean + np.hstack([np.array(shifts) @ cross.T, shifts])
        grid = np.array(list(found), dtype=int).reshape(len(found), len(axes))
        return Mixture(
            quadratic, np.array(hypers), grid, weights / weights.sum(), means, head, cross, [*tails]
        )

    def position(self, node: int, z: Array) -> Array:
        """x, for white noise along the last axis of z."""
        split = len(self.head)
        tail = z[..., split:] @ self.tails[node].T
        front = z[..., :split] @ self.head.T + tail @ self.cross.T
        return self.means[node] + np.concatenate([front, tail], axis=-1)

    def pull(self, node: int, gradient: Array) -> Array:
        """A gradient in x as a gradient in z."""
        front, tail = gradient[: len(self.head)], gradient[len(self.head) :]
        return np.concatenate([front @ self.head, (tail + front @ self.cross) @ self.tails[node]])

    def whiten(self, node: int, x: Array) -> Array:
        from scipy.linalg import solve_triangular

        front, tail = np.split(x - self.means[node], [len(self.head)])
        parts = (self.head, front - self.cross @ tail), (self.tails[node], tail)
        return np.concatenate([solve_triangular(*part) for part in parts])

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Indices, Array]:
        """Independent draws: their nodes and their positions."""
        nodes = rng.choice(len(self.weights), count, p=self.weights)
        x = rng.standard_normal((count, self.means.shape[1]))
        for node in np.unique(nodes):
            x[nodes == node] = self.position(node, x[nodes == node])
        return nodes, x

    def first_quantiles(self, count: int) -> Array:
        """Evenly spaced quantiles of the first coordinate, free of Monte Carlo error."""
        first = np.eye(1, self.means.shape[1])[0]
        sds = np.array([np.linalg.norm(self.pull(node, first)) for node in range(len(self.tails))])
        centres = self.means[:, 0]
        x = np.linspace((centres - 5 * sds).min(), (centres + 5 * sds).max(), 600)
        cumulative = ndtr((x[:, None] - centres) / sds) @ self.weights
        return np.interp((np.arange(count) + 0.5) / count, cumulative, x)

    @cached_property
    def moves(self) -> tuple[Array, Array]:
        """Proposals between nodes, as cumulative probabilities, and the log of each row's total.

        A node proposes its neighbours by their weights, so a move is reversible for the weights
        but for the ratio of the totals.
        """
        nearness = np.exp(-np.square(self.grid[:, None] - self.grid).sum(axis=-1) / 4)
        cumulative = np.cumsum(nearness * self.weights, axis=1) + 1e-300
        return cumulative / cumulative[:, -1:], np.log(cumulative[:, -1])
