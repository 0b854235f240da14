"""The ends of a long record: a cubic spline in time, and what it misses between its knots.

An end's state in one piece is six weights, of the four B-splines and two bumps that live there,
and what the sample remembers of g at the piece's start. That is one low-pass filter for each rate
of the expansion, cut down to a dozen states by balanced truncation.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from fempde.arrays import Array, Indices
from fempde.model.kalman import Driven, StateSpace
from fempde.pde.expansion import Expansion
from fempde.pde.signals import Signals

# By (power, function). The bumps have the sizes of a Brownian bridge's first two modes.
CUBICS = np.column_stack(
    [
        np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6,
        [0, 4, -4, 0],
        [0, 5, -15, 10],
    ]
)
WEIGHTS = CUBICS.shape[1]
BUMP_AREA = 2 / 3  # of the first, over a piece of width one
NEGLIGIBLE = 1e-7  # a state that passes on less of g than this is left out
PHASES = 2048  # to which a reading's place in its piece is rounded


@dataclass(frozen=True, eq=False)
class Spline:
    space: StateSpace
    breaks: Array
    ends: int

    @staticmethod
    def of(
        breaks: Array,
        times: Array,
        sensors: Indices,
        expansion: Expansion,
        seen: Array,
        delay: float,
        settled: float,
    ) -> Spline:
        """For readings at these sorted times and sensors.

        `seen` is by (k, term, end, sensor): what a sensor shows of each history k delays ago.
        Before the time `settled` there is no delay.
        """
        (pieces, width), (_, _, ends, count) = (len(breaks) - 1, breaks[1]), seen.shape
        piece = np.clip(np.ceil(times / width - 0.5 / PHASES).astype(int) - 1, 0, pieces - 1)
        phase = np.rint((times / width - piece) * PHASES).astype(int)
        sizes = PHASES + 1, count, 2
        kinds = np.ravel_multi_index((phase, sensors, times >= settled), sizes, mode="clip")
        kinds, row = np.unique(kinds, return_inverse=True)
        phase, sensor, late = np.unravel_index(kinds, sizes)
        phases, which = np.unique(phase, return_inverse=True)
        rates, cubics = expansion.rates, Signals(breaks[:2], CUBICS[None])

        def gained(ages: Array) -> Array:
            """What the filters make of each weight, by (age, weight, filter)."""
            return cubics.convolved(ages, rates) * (rates + 1 / expansion.tau)

        def shown(ages: Array, by_term: Array) -> Array:
            """By (kind of reading, end, state)."""
            gains = np.tensordot(expansion.to_series, by_term, 1).T[sensor]
            left, each = np.exp(-np.outer(ages, rates))[which, None], gained(ages)
            return np.concatenate([gains @ each[which].mT, gains * left], axis=-1)

        ages = phases * width / PHASES
        later = np.maximum(ages, len(seen) * delay)  # a piece's state cannot look back past it
        rows = shown(ages, seen.sum(axis=0))
        if seen[1:].any():
            past = sum(shown(later - k * delay, seen[k]) for k in range(1, len(seen)))
            rows += late[:, None, None] * (past - shown(later, seen[1:].sum(axis=0)))
        rows[phase == 0] = 0  # at the start a sensor sees u0

        kept, inputs = np.exp(-rates * width), gained(breaks[1:2])[0].T
        discounted = kept * np.exp(-1 / pieces - expansion.growth * width)
        bases = [_balanced(discounted, inputs, rows[:, end, WEIGHTS:]) for end in range(ends)]
        size, steps, parts = max(rank for *_, rank in bases), [], []
        for end, (left, right, _) in enumerate(bases):
            left, right, step = left[:size], right[:, :size], np.zeros((WEIGHTS + size,) * 2)
            step[[0, 1, 2, 3], [1, 2, 3, 3]] = 1
            step[WEIGHTS:] = np.hstack([left @ inputs, left * kept @ right])
            steps.append(step)
            parts += [rows[:, end, :WEIGHTS], rows[:, end, WEIGHTS:] @ right]
        firsts = np.searchsorted(piece, np.arange(pieces + 1))
        rows = np.ascontiguousarray(np.hstack(parts))
        return Spline(
            StateSpace(block_diag(*steps), rows, row.astype(np.uint32), firsts), breaks, ends
        )

    def walk(self, level: float, stride: float) -> Driven:
        """The B-splines' weights as a random walk, with these sds of its start and its steps."""
        first, later = np.zeros((2, self._states, 4))
        first[:4], later[3, 0] = np.tri(4) * [level, stride, stride, stride], stride
        return Driven(self.space, *(block_diag(*[each] * self.ends) for each in (first, later)))

    def bumps(self, end: int, sd: float) -> Driven:
        kick = sd * np.eye(len(self.space.step), 2, -(end * self._states + 4))
        return Driven(self.space, kick, kick)

    def weights(self, kicks: Array) -> Array:
        """By (copy, B-spline, end), from the kicks to the state by (copy, piece, state)."""
        own = kicks.reshape(*kicks.shape[:2], self.ends, -1)
        return np.concatenate([own[:, 0, :, :3].mT, np.cumsum(own[..., 3], axis=1)], axis=1)

    def through(self, weights: Array) -> Signals:
        """g at each end, from the weights by (B-spline, end)."""
        windows = np.lib.stride_tricks.sliding_window_view(weights, 4, axis=0)
        return Signals(self.breaks, CUBICS[:, :4] @ windows.mT)

    def signals(self, kicks: Array) -> Signals:
        """g at each end with its bumps, from one copy of the kicks."""
        bumps = kicks.reshape(len(self.breaks) - 1, self.ends, -1)[..., 4:WEIGHTS].mT
        smooth = self.through(self.weights(kicks)[0])
        return Signals(self.breaks, smooth.powers + CUBICS[:, 4:] @ bumps)

    @property
    def _states(self) -> int:
        return len(self.space.step) // self.ends


def _balanced(kept: Array, inputs: Array, outputs: Array) -> tuple[Array, Array, int]:
    """To and from the balanced states of z' = kept z + inputs w, and how many of them matter."""

    def root(products: Array) -> Array:
        gramian = products / (1 - np.outer(kept, kept))
        unit = np.sqrt(np.diagonal(gramian)) + 1e-150
        strengths, axes = np.linalg.eigh(gramian / np.outer(unit, unit))
        return unit[:, None] * axes * np.sqrt(np.maximum(strengths, 0))

    reached, observed = root(inputs @ inputs.T), root(outputs.T @ outputs / len(outputs))
    left, strengths, right = np.linalg.svd(observed.T @ reached)
    used = strengths > NEGLIGIBLE
    scale = used / np.sqrt(np.maximum(strengths, NEGLIGIBLE))
    return (observed @ left * scale).T, reached @ right.T * scale, int(used.sum())
