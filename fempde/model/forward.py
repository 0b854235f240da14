"""From the unknowns to what each sensor sees, with the tangent and the adjoint.

A sensor's series is `histories @ amplitudes[:, sensor]`. The histories are fixed functions of
time: the Chebyshev coefficients of each known input, the waves of an inferred boundary, the slow
cosines of the sensors' drifts, and last the indicator of t = 0, when a sensor sees u0 itself.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fempde.arrays import Array
from fempde.bayes.diffusivity import Diffusivity
from fempde.bayes.links import Link
from fempde.model.sensors import Sensors
from fempde.pde.boundary_modes import WaveResponse
from fempde.pde.expansion import Expansion
from fempde.pde.forcing import Forcing
from fempde.pde.propagator import Propagator, Trajectory
from fempde.pde.solvers import SolverFailure
from fempde.pde.system import System
from fempde.runtime.ranks import total


@dataclass(frozen=True, eq=False)
class AbsorptionField:
    """f = link(coefficients @ modes)."""

    modes: Array  # (mode, node)
    link: Link


@dataclass(frozen=True, eq=False)
class InitialState:
    """The known part of u0 at the sensors, and the modes of an inferred part."""

    known: Array  # (sensor,)
    projected: Array  # (mode, dof)
    seen: Array  # (mode, sensor)


@dataclass(frozen=True, eq=False)
class ForwardMap:
    """`places` says where theta, initial, boundary, positions, drifts and absorption stand in x."""

    system: System
    forcing: Forcing
    expansion: Expansion
    sensors: Sensors
    places: dict[str, slice]
    theta: Diffusivity | float
    absorption: AbsorptionField | Array  # a known f is given at the quadrature points
    initial: InitialState
    boundary: WaveResponse | None
    drifts: Array  # the frequencies of those cosines

    def histories(self, times: Array) -> Array:
        """By (time, function), for sorted times since the start."""
        known = self.expansion.coefficients(self.forcing.response, times).reshape(len(times), -1)
        waves = [self.boundary.histories(times)] if self.boundary else []
        at_start = (times == 0)[:, None]
        later = np.hstack([known, *waves]) * ~at_start
        return np.hstack([later, np.sqrt(2) * np.cos(np.outer(times, self.drifts)), at_start])

    @property
    def absorption_modes(self) -> Array:
        assert isinstance(self.absorption, AbsorptionField)
        return self.absorption.modes

    def __call__(self, x: Array) -> "Evaluation":
        return Evaluation(self, x)


class Evaluation:
    """The forward map at one x. `amplitudes` is by (function, sensor)."""

    def __init__(self, model: ForwardMap, x: Array) -> None:
        self.model, self.x = model, x
        self._parts = {name: x[place] for name, place in model.places.items()}
        theta, absorption, initial = model.theta, model.absorption, self._parts["initial"]
        self._theta_slope = 0.0
        if isinstance(theta, Diffusivity):
            self._theta_slope = theta.slope(x[0])
            theta = float(theta(x[0]))
        if isinstance(absorption, AbsorptionField):
            self._F = model.system.sample(self._parts["absorption"] @ absorption.modes)
            absorption = absorption.link(self._F)
            # Without a link, a step may ask for growth faster than the series can follow.
            if model.system.comm.allreduce(model.expansion.tau * absorption.min(initial=0) < -0.5):
                raise SolverFailure("f is too far below zero")
        self.absorption: Array = absorption
        self.sensors = model.sensors
        if len(shifts := self._parts["positions"]):
            self.sensors = self.sensors.moved(shifts.reshape(-1, self.sensors.count))
        self._known = len(model.forcing.sizes)  # the inputs after these are the boundary's shapes
        if model.boundary:
            self._mixing = model.boundary.mixing(self._parts["boundary"][None])[0]

        self.propagator = Propagator(
            model.system, model.expansion, np.array([theta / 2]), absorption
        )
        state = np.dot(initial, model.initial.projected)
        self.trajectory = Trajectory(self.propagator, model.forcing, state)
        self._seen = self.sensors(self.trajectory.vectors)
        self.amplitudes = self._amplitudes(self._seen[None])[0]
        self.amplitudes[self._drifts] = self._parts["drifts"].reshape(-1, self.sensors.count)
        self.amplitudes[-1] = model.initial.known + initial @ model.initial.seen

    def states(self, histories: Array) -> Array:
        """u less the ambient level, by (time, dof), for these rows of the histories."""
        return histories @ self._amplitudes(self.trajectory.vectors[None])[0]

    def tangent(self, directions: Array) -> Array:
        """The change in the amplitudes, by (direction, function, sensor)."""
        model, count = self.model, len(directions)
        d = {name: directions[:, place] for name, place in model.places.items()}
        if d["theta"].any() or d["absorption"].any():
            dtheta = self._theta_slope * d["theta"].sum(axis=1)
            seen = self._seen_changing(dtheta, self._dabsorption(d["absorption"]))
        else:
            seen = np.zeros((count, *self._seen.shape))
        if d["initial"].any():
            vectors = self.propagator.expand(d["initial"] @ model.initial.projected)
            seen[:, :, 0] += self.sensors(vectors).swapaxes(0, 1)
        if d["positions"].any():
            shifts = d["positions"].reshape(count, -1, self.sensors.count)
            seen += np.einsum("das,ajis->djis", shifts, self._gradients)
        change = self._amplitudes(seen)
        change[:, self._drifts] = d["drifts"].reshape(count, len(model.drifts), self.sensors.count)
        change[:, -1] = d["initial"] @ model.initial.seen
        if model.boundary and d["boundary"].any():
            change[:, self._waves] += model.boundary.mixing(d["boundary"]) @ self._seen_shapes
        return change

    def tangent_in_absorption(self, fields: Array) -> Array:
        """As `tangent`, for changes of f itself that are given at the nodes."""
        changes = self.model.system.sample(fields)
        return self._amplitudes(self._seen_changing(np.zeros(len(fields)), changes))

    def adjoint(self, weights: Array) -> Array:
        """The gradient in x of Sum weights * amplitudes."""
        model, places, gradient = self.model, self.model.places, np.zeros_like(self.x)
        terms, _, count = self._seen.shape
        seen = weights[: self._waves.start].reshape(terms, self._known, count)
        if model.boundary:
            by_waves = weights[self._waves]
            shapes = (self._mixing.T @ by_waves).reshape(terms, -1, count)
            seen = np.concatenate([seen, shapes], axis=1)
        derivatives = self.trajectory.adjoint(self.sensors.transposed(seen))
        gradient[places["theta"]] = self._theta_slope * derivatives.numbers[0] / 2
        gradient[places["initial"]] = model.initial.projected @ derivatives.initial
        if isinstance(model.absorption, AbsorptionField):
            nodal = model.system.sample_transposed(derivatives.absorption * self._link_slope)
            gradient[places["absorption"]] = model.absorption.modes @ nodal
        gradient = total(model.system.comm, gradient)
        gradient[places["drifts"]] = weights[self._drifts].ravel()
        gradient[places["initial"]] += model.initial.seen @ weights[-1]
        if model.boundary:
            by_mixing = by_waves @ self._seen_shapes.T
            gradient[places["boundary"]] = model.boundary.mixing_transposed(by_mixing)
        if len(self._parts["positions"]):
            gradient[places["positions"]] = np.einsum("jis,ajis->as", seen, self._gradients).ravel()
        return gradient

    def _amplitudes(self, seen: Array) -> Array:
        """From the vectors at the sensors, by (direction, term, input, sensor)."""
        count, sensors = len(seen), seen.shape[-1]
        parts = [seen[:, :, : self._known].reshape(count, -1, sensors)]
        if self.model.boundary:
            parts.append(self._mixing @ seen[:, :, self._known :].reshape(count, -1, sensors))
        parts.append(np.zeros((count, len(self.model.drifts) + 1, sensors)))
        return np.concatenate(parts, axis=1)

    def _seen_changing(self, dtheta: Array, dabsorption: Array) -> Array:
        return self.sensors(self.trajectory.tangent(dtheta[:, None] / 2, dabsorption)).swapaxes(
            0, 1
        )

    def _dabsorption(self, coefficients: Array) -> Array:
        absorption = self.model.absorption
        if not isinstance(absorption, AbsorptionField):
            return np.zeros((len(coefficients), len(absorption)))
        return self._link_slope * self.model.system.sample(coefficients @ absorption.modes)

    @cached_property
    def _link_slope(self) -> Array:
        assert isinstance(self.model.absorption, AbsorptionField)
        return self.model.absorption.link.slope(self._F)

    @cached_property
    def _gradients(self) -> Array:
        return self.model.sensors.gradients(self.trajectory.vectors)

    @property
    def _seen_shapes(self) -> Array:
        return self._seen[:, self._known :].reshape(-1, self.sensors.count)

    @property
    def _waves(self) -> slice:
        return slice(len(self._seen) * self._known, self._drifts.start)

    @property
    def _drifts(self) -> slice:
        return slice(-1 - len(self.model.drifts), -1)
