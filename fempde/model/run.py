"""One experiment under one plan: its unknowns, their prior, its forward map and its effects."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cached_property, lru_cache, partial

import numpy as np

from fempde.arrays import Array, Indices
from fempde.bayes.links import Link, Softplus
from fempde.bayes.numbers import Number
from fempde.bayes.priors import Block, BlockPrior
from fempde.model.basis import TimeBasis
from fempde.model.effects import Effect
from fempde.model.experiment import Experiment, digest
from fempde.model.forward import ForwardMap
from fempde.model.instrument import instrument
from fempde.model.physics import physics
from fempde.model.plan import FEW_SENSORS, Plan
from fempde.model.priors import IMMOBILE, Laws, field_blocks, link
from fempde.model.sensors import Sensors
from fempde.model.unknowns import AbsorptionField, InitialState, KnownAbsorption, Numbers
from fempde.pde.boundary_modes import HeldResponse, WaveResponse, Waves, boundary_shapes
from fempde.pde.expansion import Expansion
from fempde.pde.forcing import FLOW_MARGIN, Forcing
from fempde.pde.modes import laplace_modes
from fempde.pde.quadrature import over_cells
from fempde.pde.signals import Signals
from fempde.runtime.ranks import Groups, cache_key

EARLIEST = 1e-6  # of the span; to be exact sooner would take thousands of terms
LARGEST_CACHED_TABLE = 4_000_000
SETTLING = 2.5  # steps between readings
LOUD_WAVES = 100  # on a long record this share of the waves, one in so many, may be of full size

type Seen = Callable[[Callable[[Array], Array]], Array]


class Run:
    """The blocks of `prior` are the free numbers, the inferred fields, and from `split` on the
    `effects`. `alternatives` are the effects left out, and `in_noise` those of many sensors.
    """

    def __init__(self, experiment: Experiment, laws: Laws, plan: Plan, groups: Groups) -> None:
        self.experiment, self.laws, self.plan, self.groups = experiment, laws, plan, groups
        self.ends: Signals | None = None  # a long record's estimate of its inferred ends
        self.link = link(experiment, plan)
        self.system = experiment.problem.system(plan.level, groups.within)
        self.space = self.system.space
        names = experiment.equation.names
        self.numbers = {name: law for name in names if isinstance(law := laws[name], Number)}
        self.immobile = IMMOBILE if experiment.is_bleach or "immobile" in plan.included else None
        standard = Block.fixed(np.zeros(1), 1.0)
        blocks = {f"number {name}": standard for name in self.numbers}
        blocks |= {"immobile": standard} if self.immobile else {}
        blocks |= field_blocks(experiment, plan)
        self.split = sum(len(block.mean) for block in blocks.values())

        self.effects, self.in_noise, self.alternatives = list[Effect](), list[Effect](), []
        many = len(experiment.readings.sensors) > FEW_SENSORS
        stated = self._forcing(experiment.span)
        inputs = dict.fromkeys(
            stated.labels[experiment.equation.initial is None or not stated.sizes[0] :]
        )
        shared = "shared errors" in plan.included
        for effect in (*instrument(experiment, shared), *physics(experiment, plan, inputs)):
            if effect.name in blocks or (plan.first_look and effect.name != "offsets"):
                continue
            if experiment.design and not effect.standing:  # its readings are exact
                continue
            if effect.per_sensor and many:
                self.in_noise += [effect] * effect.standing
            elif effect.standing or effect.name in plan.included:
                self.effects.append(effect)
            else:
                self.alternatives.append(effect)
        self.prior = BlockPrior(blocks | {effect.name: effect.prior for effect in self.effects})

    @property
    def reported_link(self) -> Link:
        """What the fit took to be under f_min is reported at it."""
        if self.plan.margin and isinstance(self.link, Softplus):
            return replace(self.link, least=self.experiment.prior.f_min)
        return self.link

    def under(self, plan: Plan) -> Run:
        if plan == self.plan:
            return self
        other = Run(self.experiment, self.laws, plan, self.groups)
        other.ends = self.ends
        return other

    @property
    def settled(self) -> float:
        """When a long record's sensors begin to lag.

        Its ends are as noisy at the start as anywhere, so they do not quite meet u0. The first
        readings' derivatives are of that jump, and would swamp the lags' columns.
        """
        return SETTLING * self.experiment.step

    def holding(self, ends: Signals) -> Run:
        """With these values of a long record's inferred ends."""
        other, forward = copy(self), self.forward
        other.ends = ends
        vars(other).pop("basis", None)
        vars(other)["forward"] = replace(forward, boundary=HeldResponse(ends, forward.expansion))
        return other

    @cached_property
    def places(self) -> dict[str, slice]:
        """Of each kind of the forward map's unknowns. A kind's blocks stand together."""
        kinds = {"numbers": "number "} | {
            kind: kind for kind in ("immobile", "initial", "boundary", "absorption")
        }
        places = {}
        for kind, prefix in kinds.items():
            own = [
                place
                for name, place in self.prior.places.items()
                if name.startswith(prefix) and place.stop <= self.split
            ]
            places[kind] = slice(own[0].start, own[-1].stop) if own else slice(0, 0)
        return places

    @cached_property
    def inputs(self) -> Indices:
        """The coordinates of an inferred u0 and inferred boundary values."""
        return np.r_[self.places["initial"], self.places["boundary"]]

    def effect_values(self, x: Array) -> dict[str, Array]:
        return {effect.name: x[self.prior.places[effect.name]] for effect in self.effects}

    @cached_property
    def forward(self) -> ForwardMap:
        experiment = self.experiment

        def sensors() -> Sensors:
            matrix = self.space.evaluation(*experiment.located(self.space.mesh))
            return Sensors.of(matrix, self.space.comm, experiment.means)

        # Few readings are this early, and they are wrong only in detail that has yet to diffuse.
        earliest = min(experiment.early, experiment.span * np.sqrt(self.plan.tolerance) / 3)
        times = np.unique(np.maximum(experiment.times, earliest))
        own = self._cached(("sensors", experiment.digest), sensors)
        return self.forward_to(own, experiment.seen, times, experiment.digest)

    @cached_property
    def basis(self) -> TimeBasis:
        forward, times = self.forward, self.experiment.times
        series = [each.series for each in self.effects if each.series is not None]
        others = np.hstack([np.zeros((len(times), 0)), *series])
        if self.plan.pieces:
            return replace(TimeBasis.of(forward.histories, times, others), settled=self.settled)
        key = self.experiment.equation.start, self.plan.digits, self.plan.waves, forward.expansion
        return self._cached(
            ("basis", *key, digest(times), digest(others)),
            lambda: TimeBasis.of(forward.histories, times, others),
        )

    def forward_to(self, sensors: Sensors, seen: Seen, times: Array, key: bytes) -> ForwardMap:
        """For these sensors, which see a function of position as `seen` does, at positive times.

        `key` tells these sensors from others.
        """
        plan, equation, span = self.plan, self.experiment.equation, float(times[-1])
        times = np.unique(np.maximum(times, span * EARLIEST))
        forcing, growth = self._forcing(span), max(plan.margin - self.experiment.prior.f_min, 0.0)
        count = plan.waves or round(1.2 * plan.pieces)
        waves = Waves(count, self.experiment.span) if plan.shapes else None
        loud = max(plan.pieces / LOUD_WAVES, 1)
        expansion = self.experiment.problem.cached(
            ("expansion", equation.start, digest(times), plan.digits, waves, loud, growth),
            plan.level,
            lambda: _expansion(
                forcing, waves, loud, times, plan.tolerance, growth, self.system.symmetric
            ),
        )
        boundary: WaveResponse | HeldResponse | None = None
        if plan.pieces:
            nothing = Signals(np.array([0, span]), np.zeros((1, 4, plan.shapes)))
            boundary = HeldResponse(self.ends or nothing, expansion)
        elif waves:
            boundary = WaveResponse(waves, expansion)
        if waves:
            forcing = forcing.with_values(self._cached(("shapes", plan.shapes), self._shapes))
        return ForwardMap(
            system=self.system,
            forcing=forcing,
            expansion=expansion,
            sensors=sensors,
            places=self.places,
            numbers=Numbers(tuple(self.laws[name] for name in equation.names)),
            ambient=equation.ambient_at,
            absorption=self._absorption(),
            initial=self._cached(
                ("initial", plan.initial_modes, key), lambda: self._initial(seen, sensors.count)
            ),
            boundary=boundary,
            immobile=self.immobile,
        )

    def table(self, count: int) -> Array:
        """The first Laplace modes at the nodes."""

        def make() -> Array:
            return laplace_modes(self.experiment.domain, count)(self.space.nodes)

        small = count * self.space.unknowns <= LARGEST_CACHED_TABLE
        return self._cached(("modes", count), make) if small else make()

    def with_freed(self, table: Array) -> Array:
        """A table of F's modes, followed by its freed directions."""
        return np.vstack([table, np.array(self.plan.freed) @ table]) if self.plan.freed else table

    def probe_table(self, count: int) -> Array:
        """The directions of F at up to `count` points spread over the domain."""
        mesh, plan = self.space.mesh, self.plan

        def make() -> Array:
            cells = np.unique(np.linspace(0, len(mesh.cells) - 1, count).astype(int))
            points = over_cells(mesh, cells, 2 * plan.level.degree + 2).points
            some = np.random.default_rng(0).permutation(len(points))[:count]
            return laplace_modes(self.experiment.domain, plan.modes)(points[some])

        return self.with_freed(self._cached(("probes", plan.modes, count), make))

    def _forcing(self, span: float) -> Forcing:
        equation = self.experiment.equation
        return self._cached(
            ("forcing", equation.start, span, self.plan.digits),
            lambda: Forcing.of(self.system, equation, span, self.plan.tolerance / 30),
        )

    def _absorption(self) -> AbsorptionField | KnownAbsorption:
        if self.plan.modes:
            return AbsorptionField(self.with_freed(self.table(self.plan.modes)), self.link)
        prior, points = self.experiment.prior, self.space.interior.points
        return KnownAbsorption(prior.known_absorption.at_least(min(prior.f_min, 0), points))

    def _initial(self, seen: Seen, count: int) -> InitialState:
        equation, numbers = self.experiment.equation, len(self.experiment.equation.names)
        if equation.initial is None:
            modes = laplace_modes(self.experiment.domain, self.plan.initial_modes)
            projected = self.system.project(self.system.weigh(self.table(self.plan.initial_modes)))
            nothing = np.zeros(count), np.zeros((numbers, count))
            return InitialState(
                lambda _: nothing,
                projected,
                seen(modes),
                lambda _, c: c @ self.table(self.plan.initial_modes),
            )

        def excess(numbers: Array, points: Array) -> Array:
            """Over the ambient level, and then its derivatives."""
            (values, jacobian), shift = (
                equation.initial_at(points)(numbers),
                equation.ambient_at(numbers),
            )
            return np.vstack([values - equation.ambient - shift[0], jacobian - shift[1][:, None]])

        @lru_cache(maxsize=1)
        def at_sensors(numbers: tuple[float, ...]) -> tuple[Array, Array]:
            both = seen(partial(excess, np.array(numbers)))
            return both[0], both[1:]

        varies = equation.initial.unknowns or equation.ambient_change is not None
        return InitialState(
            lambda values: at_sensors(tuple(values) if varies else (1.0,) * numbers),
            np.zeros((0, self.space.size)),
            np.zeros((0, count)),
            lambda values, _: excess(values, self.space.nodes)[0],
        )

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
    forcing: Forcing,
    waves: Waves | None,
    loud: float,
    times: Array,
    tolerance: float,
    growth: float,
    symmetric: bool,
) -> Expansion:
    if waves is None:
        return Expansion.choose(forcing.response, forcing.sizes, times, tolerance, growth)

    def response(times: Array, rates: Array, tau: float) -> Array:
        parts = forcing.response(times, rates, tau), waves.probe_responses(times, rates, tau)
        return np.concatenate(parts, axis=1)

    sizes = np.r_[forcing.sizes, (1 if symmetric else FLOW_MARGIN) / (1 + waves.probes / loud)]
    return Expansion.choose(response, sizes, times, tolerance, growth)
