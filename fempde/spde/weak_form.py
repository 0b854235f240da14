"""Equations for the reaction and the diffusivity that hold whatever made a recorded path.

Over a block of frames, Y(end) - Y(start) = Sum (div(D grad Y) + f(Y)) dt + noise. This is tested
against functions of a frame from before the block, which are independent of the block's driving
noise, of the errors in its readings and of its exposure. They are smoothed, so that they see only
the scales on which consistent schemes agree, and vanish near the ends, so that no boundary
condition is needed. Lengths are in nodes and times in frames.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft, ndimage, stats

from fempde.arrays import Array, Indices
from fempde.spde.loops import sum_tabulated

BLOCK_VARIOGRAM = 0.08  # the share of the field's variance that may be renewed within a block
FEWEST_BLOCKS = 100  # where there are that many frames
FINEST = 1.2  # nodes: the least smoothing, which keeps 1e-3 of the shortest wave
NEGLIGIBLE = 1e-3  # modes of which the smoothing keeps less are dropped
CORRECTIONS = 4  # higher powers of the Laplacian, which take up the difference between schemes
VARIATIONS = 4  # cosines in x, by which a diffusivity that is taken as constant is tested
SAMPLE = 2**19  # readings from which a variogram or the residuals' spectrum is estimated
CHUNK = 2**14  # nodes times blocks at once, so that all their functions stay in the cache
SPURIOUS = 0.02  # the correlation of successive residuals that a linear fit alone may leave
WITHIN_FRAME = 1.2  # X's variance within a full exposure, over the frames' variogram
BAND = 9  # neighbouring modes whose residuals' variances are pooled

# The terms of the equation, after which come the functions that span f.
DIFFUSION, CORRECTED = 0, slice(1, 1 + CORRECTIONS)
LINEAR_TERMS = 1 + CORRECTIONS + VARIATIONS
VARIED = slice(1 + CORRECTIONS, LINEAR_TERMS)


@dataclass(frozen=True, eq=False)
class Moments:
    """`response` = `matrix` times the terms' coefficients, plus an error of `covariance`.

    `later` is what `matrix` would gain, were f evaluated one frame later. `means` has the mean
    over blocks of each term and then of the response, by mode.
    """

    response: Array
    matrix: Array
    covariance: Array
    later: Array
    means: Array


@dataclass(frozen=True, eq=False)
class WeakForm:
    """For a `path` by (frame, node). `shape` is D over its mean, between the nodes."""

    path: Array
    shape: Array
    implicitness: float

    def variogram(self, frames: int, nodes: int = 0) -> float:
        """Half the mean square difference of readings so far apart, over their variance."""
        stride, width = self.path.size // SAMPLE + 1, self.path.shape[1]
        first = self.path[: len(self.path) - frames : stride, : width - nodes]
        return float(np.mean((self.path[frames::stride, nodes:] - first) ** 2) / 2 / self._variance)

    @cached_property
    def length(self) -> int:
        """Frames in a block: as many as leave the field much as it was."""
        length, most = 1, self.variogram(1) + BLOCK_VARIOGRAM
        while (longer := length * 3 // 2 + 1) * FEWEST_BLOCKS < len(self.path):
            if self.variogram(longer) > most:
                break
            length = longer
        return length

    @cached_property
    def spread(self) -> float:
        """About D times a block's duration. X varies in a time t as over 2 sqrt(D t / pi)."""
        distances = np.unique(np.geomspace(1, self.path.shape[1] / 8, 8).astype(int))
        levels = np.maximum.accumulate([0, *(self.variogram(0, each) for each in distances)])
        reach = np.interp(self.variogram(self.length), levels, [0, *distances])
        return float(max(np.pi * reach**2 / 4, reach / 2))

    @cached_property
    def gap(self) -> int:
        """Frames between a test function and its block, in which waves under a node wide decay."""
        return int(np.clip(self.length / (4 * self.spread), 1, self.length))

    @cached_property
    def smoothing(self) -> float:
        """The sd of the Gaussian that diffusion applies between there and the block's middle."""
        return float(np.sqrt(self.spread * (1 + self.gap / self.length) + FINEST**2))

    @cached_property
    def taper(self) -> Array:
        nodes = np.arange(self.path.shape[1])
        inside = np.minimum(nodes, nodes[::-1]) / (2 * self.smoothing) - 1
        return np.sin(np.pi / 2 * inside.clip(0, 1)) ** 2

    @cached_property
    def starts(self) -> Indices:
        return np.arange(self.gap, len(self.path) - self.length, self.length)

    @cached_property
    def residual_covariances(self) -> Array:
        """By mode: the variance of a block's residual, and its covariance with the next block's."""
        return self._residual_covariances(self.length)

    def _residual_covariances(self, length: int) -> Array:
        """From the end of the path, under the linear equation that fits it best."""
        starts = np.arange(self.gap, len(self.path) - length, length)
        starts = starts[-max(SAMPLE // self.path.shape[1], FEWEST_BLOCKS) :]
        change, total, before = self._fields(starts, length)
        terms = np.array([self._divergence(total, self.shape), total, np.ones(total.shape)])
        tests = np.array([self._divergence(before, self.shape), before, np.ones(total.shape)])
        tests = (self._modes(tests * self.taper) * self._filter).reshape(3, -1)
        matrix = tests @ self._modes(terms).reshape(3, -1).T
        unit = np.array([1, 1, np.sqrt(self._variance)])
        response = unit * (tests @ self._modes(change).ravel())
        coefficients = unit * np.linalg.lstsq(matrix * np.outer(unit, unit), response)[0]
        residuals = self._modes((change - np.tensordot(coefficients, terms, 1)) * self.taper)
        products = [np.mean(residuals**2, axis=0), np.mean(residuals[1:] * residuals[:-1], axis=0)]
        own, crossed = ndimage.uniform_filter1d(products, BAND) / np.mean(self.taper**2)
        return np.array([own, crossed.clip(-own / 2, own / 2)])

    @cached_property
    def excess_variance(self) -> float:
        """Of a reading over X: what noise adds, less what averaging over an exposure takes away.

        Noise makes successive residuals anticorrelated, and a full exposure correlates them by 1/4.
        """
        own, crossed = np.average(self._residual_covariances(1), axis=1, weights=self._filter**2)
        crossed -= np.clip(crossed, -SPURIOUS * own, SPURIOUS * own)
        # Waves that decay within a frame lose only the variance that they have.
        most = WITHIN_FRAME * self.variogram(1) * self._variance * 4 * max(crossed, 0) / own
        return float(-min(crossed, most))

    @property
    def pixel_variance(self) -> float:
        """What X would lose, were each reading its mean over a pixel."""
        return self.variogram(0, 1) * self._variance / 3

    def moments(self, knots: Array, table: Array) -> Moments:
        """The equations for f in the span of the functions in `table`, by (knot, function)."""
        size, step = LINEAR_TERMS + table.shape[1], max(CHUNK // self.path.shape[1], 8)
        own, crossed = self.residual_covariances[:, :, None]
        products, later = np.zeros((size, size + 1)), np.zeros((size, size))
        covariance, means = np.zeros((size, size)), np.zeros((len(own), size + 1))
        # The mean of e(X + error) exceeds e(X) by about half its second difference.
        excess = self.excess_variance
        sharp = table - np.sign(excess) * blurring(knots, table, abs(excess))
        sharp, table = np.ascontiguousarray(sharp), np.ascontiguousarray(table)
        for first in range(0, len(self.starts), step):
            # Each chunk takes one block more, for the products of neighbours.
            starts = self.starts[first : first + step + 1]
            change, total, before = self._fields(starts, self.length)
            functions = sum_tabulated(self.path, starts - self.gap, 1, knots, table)
            tests = self._terms(before, functions, self.taper) * self._filter[:, None]
            functions = sum_tabulated(self.path, starts, self.length, knots, sharp)
            terms = np.dstack([self._terms(total, functions, None), self._modes(change)])
            products += _summed(tests[:step], terms[:step])
            later += _summed(tests[:-1], np.diff(terms[..., :-1], axis=0)) / self.length
            weighted = tests[:step] * (own / 2)
            weighted[: len(tests) - 1] += tests[1:] * crossed
            covariance += _summed(tests[:step], weighted)
            means += terms[:step].sum(axis=0) / len(self.starts)
        later[:, :LINEAR_TERMS] = 0
        return Moments(products[:, -1], products[:, :-1], covariance + covariance.T, later, means)

    def steadiness(self, moments: Moments, coefficients: Array) -> float:
        """The p-value of residuals that have the mean zero at every place."""
        mean = self._filter * (moments.means @ np.r_[-coefficients, 1])
        square = np.sum((self.taper * fft.idct(mean, n=len(self.taper), norm="ortho")) ** 2)
        own, crossed = self.residual_covariances
        variances = self._filter**2 * (own + 2 * crossed.clip(0)) / len(self.starts)
        # Satterthwaite's approximation. The taper makes neighbouring modes count as one.
        freedom = np.mean(self.taper**2) * variances.sum() ** 2 / (variances @ variances) / 2
        expected = variances.sum() * np.mean(self.taper**2)
        return float(stats.chi2.sf(freedom * square / expected, freedom))

    @cached_property
    def _variance(self) -> float:
        return float(self.path[:: self.path.size // SAMPLE + 1].var())

    @cached_property
    def _filter(self) -> Array:
        waves = np.pi * np.arange(self.path.shape[1]) / self.path.shape[1]
        kept = np.exp(-((self.smoothing * waves) ** 2) / 2)
        return kept[kept > NEGLIGIBLE]

    @cached_property
    def _order(self) -> Array:
        """By mode. Schemes differ by its powers, and it is of order one where they part ways."""
        waves = np.sin(np.pi / 2 * np.arange(len(self._filter)) / self.path.shape[1]) ** 2
        return waves * (1 + 2 * self.spread / self.length)

    def _modes(self, fields: Array) -> Array:
        return fft.dct(fields, norm="ortho")[..., : len(self._filter)]

    def _fields(self, starts: Indices, length: int) -> tuple[Array, Array, Array]:
        """By (block, node): the change over a block, the sum over it, and the frame before it."""
        frames = self.path[starts[0] : starts[-1] + length]
        change = self.path[starts + length] - self.path[starts]
        total = frames.reshape(len(starts), length, -1).sum(axis=1)
        return change, total + self.implicitness * change, self.path[starts - self.gap]

    def _terms(self, field: Array, functions: Array, taper: Array | None) -> Array:
        """By (block, mode, term)."""
        width = field.shape[1]
        cosines = np.cos(np.pi * np.outer(np.arange(VARIATIONS + 1), np.arange(1, width) / width))
        linear = self._divergence(field, (self.shape * cosines)[:, None])
        if taper is not None:
            linear *= taper
            functions *= taper[:, None]
        linear = self._modes(linear)
        corrected = [linear[0] * self._order**power for power in range(CORRECTIONS + 1)]
        functions = fft.dct(functions, axis=1, norm="ortho", overwrite_x=True)
        functions = functions[:, : len(self._filter)]
        return np.dstack([*corrected, *linear[1:], functions])

    @staticmethod
    def _divergence(field: Array, conductance: Array) -> Array:
        """div(conductance grad field), by central differences."""
        return np.diff(conductance * np.diff(field), prepend=0, append=0)


def blurring(knots: Array, table: Array, variance: float) -> Array:
    """What an error of this variance in u adds to the mean of each function in `table`."""
    shifts = knots + np.sqrt(variance) * np.array([[1], [-1]])
    return np.transpose([np.interp(shifts, knots, each).mean(axis=0) for each in table.T]) - table


def _summed(left: Array, right: Array) -> Array:
    """The products of terms, summed over blocks and modes."""
    return left.reshape(-1, left.shape[-1]).T @ right.reshape(-1, right.shape[-1])
