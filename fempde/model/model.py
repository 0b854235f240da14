"""The forward map, likelihood and prior that a plan describes."""

from collections.abc import Callable
from functools import cached_property
from hashlib import sha256

import numpy as np

from fempde.arrays import Array, Indices
from fempde.bayes.diffusivity import Diffusivity
from fempde.model.blocks import block_prior, link
from fempde.model.experiment import Experiment
from fempde.model.forward import AbsorptionField, ForwardMap, InitialState
from fempde.model.likelihood import ReadingsLikelihood
from fempde.model.noise import Noise
from fempde.model.plan import Plan
from fempde.model.prior import Prior
from fempde.model.sensors import Sensors
from fempde.pde.boundary_modes import WaveResponse, Waves, boundary_shapes
from fempde.pde.expansion import Expansion
from fempde.pde.forcing import Forcing
from fempde.pde.modes import laplace_modes
from fempde.runtime.ranks import Groups, cache_key

EARLIEST = 1e-6  # of the span; to be exact sooner would take thousands of terms
LARGEST_CACHED_TABLE = 4_000_000


class Model:
    def __init__(self, experiment: Experiment, stated: Prior, plan: Plan, groups: Groups) -> None:
        self.experiment, self.stated, self.plan, self.groups = experiment, stated, plan, groups
        self.theta = stated.diffusivity(
            experiment.diameter**2 / experiment.duration, experiment.diameter**2 / experiment.early
        )
        self.free_theta = isinstance(self.theta, Diffusivity)
        self.prior = block_prior(experiment, stated, plan, free_theta=self.free_theta)
        self.link = link(experiment, stated, plan)
        self.system = experiment.problem.system(plan.level, groups.within)
        self.space = self.system.space

    def under(self, plan: Plan) -> "Model":
        return Model(self.experiment, self.stated, plan, self.groups)

    @cached_property
    def places(self) -> dict[str, slice]:
        places, none = self.prior.places, slice(0, 0)
        first = places.get("boundary 0", none).start
        named = {
            name: places.get(name, none)
            for name in ("theta", "initial", "positions", "drifts", "absorption")
        }
        return named | {"boundary": slice(first, first + self.plan.shapes * self.plan.waves)}

    def likelihood(self, noise: Noise) -> ReadingsLikelihood:
        experiment = self.experiment
        return ReadingsLikelihood.of(
            self.forward, experiment.times, experiment.panels, noise, self.groups
        )

    @cached_property
    def forward(self) -> ForwardMap:
        experiment, raw = self.experiment, self.experiment.raw
        located = self._cached(
            ("located", _digest(raw.sensors)),
            lambda: self.space.mesh.locate(raw.sensors, raw.describe),
        )
        sensors = Sensors.at(self.space, located, experiment.bins, movable=bool(raw.position_sd))
        # Few readings are this early, and they are wrong only in detail that has yet to diffuse.
        earliest = min(experiment.early, experiment.span * np.sqrt(self.plan.tolerance) / 3)
        times = np.unique(np.maximum(experiment.times, earliest))

        def seen(field: Callable[[Array], Array]) -> Array:
            values = field(raw.sensors)
            return values if experiment.bins is None else values @ experiment.bins.T

        return self.forward_to(sensors, seen, times)

    def forward_to(
        self, sensors: Sensors, seen: Callable[[Callable[[Array], Array]], Array], times: Array
    ) -> ForwardMap:
        """For these sensors, which see a function of position as `seen` does, at positive times."""
        plan, equation, span = self.plan, self.experiment.equation, float(times[-1])
        times = np.unique(np.maximum(times, span * EARLIEST))
        forcing = self._cached(
            ("forcing", equation.start, span, plan.digits),
            lambda: Forcing.of(self.system, equation, span, plan.tolerance / 30),
        )
        waves = Waves(plan.waves, self.experiment.span) if plan.shapes else None
        expansion = self.experiment.problem.cached(
            ("expansion", equation.start, _digest(times), plan.digits, waves),
            plan.level,
            lambda: _expansion(forcing, waves, times, plan.tolerance, equation.initial is None),
        )
        if waves:
            forcing = forcing.with_values(self._shapes())
        if (given := equation.initial) is not None:
            known = seen(given) - equation.ambient
            initial = InitialState(known, np.zeros((0, self.space.size)), np.zeros((0, len(known))))
        else:
            modes = laplace_modes(self.experiment.domain, plan.initial_modes)
            loads = self.system.weigh(self.table(plan.initial_modes))
            initial = InitialState(np.zeros(sensors.count), self.system.project(loads), seen(modes))
        absorption = (
            AbsorptionField(self.table(plan.modes), self.link)
            if plan.modes
            else self.stated.known_absorption.at_least(0, self.space.interior.points)
        )
        drifts = np.pi / self.experiment.span * np.arange(1, self.experiment.drifts + 1)
        boundary = WaveResponse(waves, expansion) if waves else None
        parts = self.places, self.theta, absorption, initial, boundary, drifts
        return ForwardMap(self.system, forcing, expansion, sensors, *parts)

    def table(self, count: int) -> Array:
        """The first Laplace modes at the nodes."""

        def make() -> Array:
            return laplace_modes(self.experiment.domain, count)(self.space.nodes)

        small = count * self.space.unknowns <= LARGEST_CACHED_TABLE
        return self._cached(("modes", count), make) if small else make()

    def _shapes(self) -> Array:
        equation, mesh = self.experiment.equation, self.experiment.domain.mesh()
        inferred = [k for k, each in enumerate(equation.conditions) if each.kind == "inferred"]
        facets: Indices = np.vstack([equation.conditions[k].facets(mesh) for k in inferred])
        dofs = np.flatnonzero(np.isin(self.system.holder, inferred))
        values = np.zeros((self.plan.shapes, self.space.size))
        values[:, dofs] = boundary_shapes(mesh, facets, self.plan.shapes, self.space.nodes[dofs])
        return values

    def _cached[Value](self, key: tuple[object, ...], make: Callable[[], Value]) -> Value:
        key = (*key, cache_key(self.space.comm))
        return self.experiment.problem.cached(key, self.plan.level, make)


def _expansion(
    forcing: Forcing, waves: Waves | None, times: Array, tolerance: float, inferred_start: bool
) -> Expansion:
    sizes = np.r_[1.0 if inferred_start else forcing.sizes[0], forcing.sizes[1:]]
    if waves is None:
        return Expansion.choose(forcing.response, sizes, times, tolerance)

    def response(times: Array, rates: Array, tau: float) -> Array:
        parts = forcing.response(times, rates, tau), waves.probe_responses(times, rates, tau)
        return np.concatenate(parts, axis=1)

    return Expansion.choose(response, np.r_[sizes, 1 / (1 + waves.probes)], times, tolerance)


def _digest(array: Array) -> bytes:
    return sha256(np.ascontiguousarray(array)).digest()
