"""From the unknowns of one run to what ideal sensors see, with the tangent and the adjoint.

A sensor's series is `histories @ amplitudes[:, sensor]`. The histories are fixed functions of
time: the Chebyshev coefficients of each stated input, the waves of an inferred boundary, the
indicator of t = 0, when a sensor sees u0 itself, and last a constant.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from fempde.arrays import Array
from fempde.bayes.numbers import Number
from fempde.model.sensors import Sensors
from fempde.model.unknowns import AbsorptionField, InitialState, KnownAbsorption, Numbers
from fempde.pde.boundary_modes import HeldResponse, WaveResponse
from fempde.pde.expansion import Expansion
from fempde.pde.forcing import Forcing
from fempde.pde.propagator import Propagator, Trajectory
from fempde.pde.solvers import SolverFailure
from fempde.pde.system import System
from fempde.runtime.ranks import total

START, CONSTANT = -2, -1  # among the histories
FEWEST_TO_MERGE = 2  # shapes of an inferred boundary
FAINT = 0.01  # of the strongest pattern of its values. A Jacobian serves to about this


@dataclass(frozen=True, eq=False)
class ForwardMap:
    """`places` says where numbers, immobile, initial, boundary and absorption stand in x."""

    system: System
    forcing: Forcing
    expansion: Expansion
    sensors: Sensors
    places: dict[str, slice]
    numbers: Numbers
    ambient: Callable[[Array], tuple[float, Array]]
    absorption: AbsorptionField | KnownAbsorption
    initial: InitialState
    boundary: WaveResponse | HeldResponse | None
    immobile: Number | None  # the share of u0 that stays where it is

    def histories(self, times: Array) -> Array:
        """By (time, function), for sorted times since the start."""
        known = self.expansion.coefficients(self.forcing.response, times).reshape(len(times), -1)
        waves = [self.boundary.histories(times)] if self.boundary else []
        at_start = (times == 0)[:, None]
        histories = np.hstack([known, *waves, at_start, np.ones((len(times), 1))])
        histories[at_start[:, 0], :START] = 0
        return histories

    @property
    def mixes_first(self) -> bool:
        """Whether vectors are combined in time before the sensors see them, as suits images."""
        return self.sensors.count > self.system.unknowns

    def __call__(self, x: Array) -> Evaluation:
        return Evaluation(self, x)


class Evaluation:
    """The forward map at one x, with its derivatives. Each is of `reduce @ amplitudes`, which is by
    (vector of a time basis, sensor). The amplitudes, by (function, sensor), are far more.
    """

    def __init__(self, model: ForwardMap, x: Array) -> None:
        self.model, self.x = model, x
        parts = {name: x[place] for name, place in model.places.items()}
        self.numbers, self._by_numbers = model.numbers(parts["numbers"])
        self.absorption, self._F = model.absorption(model.system, parts["absorption"])
        # Without a link, a step may ask for growth faster than the series can follow.
        if model.system.comm.allreduce(model.expansion.tau * self.absorption.min(initial=0) < -0.5):
            raise SolverFailure("f is too far below zero")
        self.stated_inputs = len(model.forcing.sizes)  # those after them are the boundary's shapes
        if model.boundary:
            self._mixing = model.boundary.mixing(parts["boundary"])
        self.propagator = Propagator(model.system, model.expansion, self.numbers, self.absorption)
        inferred = np.dot(parts["initial"], model.initial.projected)
        self.trajectory = Trajectory(self.propagator, model.forcing, inferred)
        vectors = self.trajectory.vectors
        self._vectors = vectors if model.mixes_first else model.sensors(vectors)
        stated, self._start_by_numbers = model.initial.stated(self.numbers)
        self.start = stated + parts["initial"] @ model.initial.seen
        self._shift, self._shift_by_numbers = model.ambient(self.numbers)
        self.immobile = float(model.immobile(parts["immobile"][0])) if model.immobile else 0.0
        self._mobile = self.mixed(self._vectors[None])[0]
        self.functions = len(self._mobile)

    def shown(self, reduce: Array) -> Array:
        """u less the ambient level, by (vector, sensor)."""
        start = np.outer(self._of_start(reduce), self.start)
        return self._late(self._mobile, reduce) + start + self._shift * reduce[:, CONSTANT, None]

    def shown_of(self, inputs: Array, reduce: Array) -> Array:
        """As `shown`, for the stated inputs alone, each times its weight."""
        weights = np.r_[inputs, np.zeros(self._vectors.shape[1] - len(inputs))]
        mobile = self.mixed((self._vectors * weights[:, None])[None], shapes=False)[0]
        return self._late(mobile, reduce) + np.outer(self._of_start(reduce), inputs[0] * self.start)

    @property
    def initial_field(self) -> Array:
        """u0 less the ambient level at the nodes. Its projection is zero where u is held."""
        return self.model.initial.at_nodes(self.numbers, self.x[self.model.places["initial"]])

    def states(self, histories: Array) -> Array:
        """u less the ambient level, by (time, dof), for these rows of the histories."""
        vectors = self.trajectory.vectors
        amplitudes = self.with_immobile(self.mixed(vectors[None], self.initial_field)[0])
        amplitudes[CONSTANT] += self._shift
        return histories @ amplitudes

    def tangent(self, directions: Array, reduce: Array) -> Array:
        """By (direction, vector, sensor)."""
        model, count = self.model, len(directions)
        d = {name: directions[:, place] for name, place in model.places.items()}
        dnumbers = d["numbers"] @ self._by_numbers
        if in_operator := bool(dnumbers.any() or d["absorption"].any()):
            dabsorption = model.absorption.tangent(model.system, self._F, d["absorption"])
            seen = self._early_tangent(dnumbers, dabsorption)
        else:
            seen = np.zeros((count, *self._vectors.shape))
        if d["initial"].any():
            vectors = self.propagator.expand(d["initial"] @ model.initial.projected)
            seen[:, :, 0] += self._early(vectors)
        change = self.mixed(seen, shapes=in_operator)
        if isinstance(model.boundary, WaveResponse) and d["boundary"].any():
            shapes = self._vectors[:, self.stated_inputs :]
            change[:, self.boundary_functions] += model.boundary.amplitudes(d["boundary"], shapes)
        change = self._late(change, reduce)
        if (dstart := dnumbers @ self._start_by_numbers + d["initial"] @ model.initial.seen).any():
            change += self._of_start(reduce)[:, None] * dstart[:, None]
        if model.immobile and d["immobile"].any():
            change += d["immobile"][:, :, None] * self._by_immobile(reduce)
        if (dshift := dnumbers @ self._shift_by_numbers).any():
            change += np.outer(dshift, reduce[:, CONSTANT])[..., None]
        return change

    def tangent_in_absorption(self, fields: Array, reduce: Array) -> Array:
        """As `tangent`, for changes of f itself that are given at the nodes."""
        nothing = np.zeros((len(fields), len(self.numbers)))
        seen = self._early_tangent(nothing, self.model.system.sample(fields))
        return self._late(self.mixed(seen), reduce)

    def tangent_of(self, vectors: Array, reduce: Array) -> Array:
        """As `tangent`, from changes of the vectors by (term, direction, input, dof)."""
        return self._late(self.mixed(self._early(vectors)), reduce)

    def _early(self, vectors: Array) -> Array:
        return (vectors if self.model.mixes_first else self.model.sensors(vectors)).swapaxes(0, 1)

    def _late(self, mobile: Array, reduce: Array) -> Array:
        reduced = ((1 - self.immobile) * reduce if self.immobile else reduce) @ mobile
        return self.model.sensors(reduced) if self.model.mixes_first else reduced

    def _of_start(self, reduce: Array) -> Array:
        """The series with which a sensor shows u0 itself."""
        return (1 - self.immobile) * reduce[:, START] + self.immobile * reduce[:, CONSTANT]

    def adjoint(self, weights: Array, reduce: Array) -> Array:
        """The gradient in x of Sum weights * (reduce @ amplitudes)."""
        model, places, gradient = self.model, self.model.places, np.zeros_like(self.x)
        terms, _, count = self._vectors.shape
        at_start, constant = reduce[:, [START, CONSTANT]].T @ weights
        by_start = (1 - self.immobile) * at_start + self.immobile * constant
        spread = model.sensors.transposed(weights) if model.mixes_first else weights
        mobile = reduce.T @ ((1 - self.immobile) * spread)
        parts: list[Array] = [mobile[: self.boundary_functions.start].reshape(terms, -1, count)]
        if model.boundary:
            parts.append(
                (self._mixing.T @ mobile[self.boundary_functions]).reshape(terms, -1, count)
            )
        loads = np.hstack(parts)
        found = self.trajectory.adjoint(
            loads if model.mixes_first else model.sensors.transposed(loads)
        )
        gradient[places["numbers"]] = self._by_numbers @ found.numbers
        gradient[places["initial"]] = model.initial.projected @ found.initial
        gradient[places["absorption"]] = model.absorption.adjoint(
            model.system, self._F, found.absorption
        )
        gradient = total(model.system.comm, gradient)
        gradient[places["numbers"]] += self._by_numbers @ (
            self._start_by_numbers @ by_start + self._shift_by_numbers * constant.sum()
        )
        gradient[places["initial"]] += model.initial.seen @ by_start
        if isinstance(model.boundary, WaveResponse):
            shapes = self._vectors[:, self.stated_inputs :].reshape(-1, count)
            by_mixing = mobile[self.boundary_functions] @ shapes.T
            if model.mixes_first:
                by_mixing = total(model.system.comm, by_mixing)
            gradient[places["boundary"]] = model.boundary.mixing_transposed(by_mixing)
        if model.immobile:
            gradient[places["immobile"]] = np.vdot(weights, self._by_immobile(reduce))
        return gradient

    def mixed(self, seen: Array, start: Array | float = 0.0, shapes: bool = True) -> Array:
        """Amplitudes, from the vectors at the sensors by (direction, term, input, sensor).

        `shapes` is false when the inputs of an inferred boundary are known to be zero.
        """
        count, sensors, waves = len(seen), seen.shape[-1], self.boundary_functions
        functions = waves.start + (len(self._mixing) if self.model.boundary else 0) + 2
        amplitudes = np.zeros((count, functions, sensors))
        amplitudes[:, : waves.start] = seen[:, :, : self.stated_inputs].reshape(count, -1, sensors)
        if self.model.boundary and shapes:
            driven = seen[:, :, self.stated_inputs :].reshape(count, -1, sensors)
            amplitudes[:, waves] = self._mixing @ driven
        amplitudes[:, START] = start
        return amplitudes

    def with_immobile(self, amplitudes: Array) -> Array:
        """(1 - m) u + m u0, in place."""
        if self.immobile:
            amplitudes[..., CONSTANT, :] = amplitudes[..., START, :] * self.immobile
            amplitudes[..., :CONSTANT, :] *= 1 - self.immobile
        return amplitudes

    def _early_tangent(self, dnumbers: Array, dabsorption: Array) -> Array:
        """By (direction, term, input, sensor).

        Each input costs a solve for each direction, and f has many. So for those the shapes of an
        inferred boundary are merged into the few patterns that make up its values.
        """
        model, shapes = self.model, self._vectors.shape[1] - self.stated_inputs
        if dnumbers.any() or shapes <= FEWEST_TO_MERGE:
            return self._early(self.trajectory.tangent(dnumbers, dabsorption))
        values = self.x[model.places["boundary"]].reshape(shapes, -1)
        patterns, strengths, _ = np.linalg.svd(values, full_matrices=False)
        merging = block_diag(
            np.eye(self.stated_inputs), patterns.T[strengths > FAINT * strengths[0]]
        )
        vectors = self.trajectory.merged(merging).tangent(dnumbers, dabsorption)
        return merging.T @ self._early(vectors)

    def _by_immobile(self, reduce: Array) -> Array:
        assert self.model.immobile is not None
        mobile = reduce @ self._mobile
        change = np.outer(reduce[:, CONSTANT] - reduce[:, START], self.start)
        change -= self.model.sensors(mobile) if self.model.mixes_first else mobile
        return change * self.model.immobile.derivative(self.x[self.model.places["immobile"]][0])

    @property
    def boundary_functions(self) -> slice:
        return slice(len(self._vectors) * self.stated_inputs, START)
