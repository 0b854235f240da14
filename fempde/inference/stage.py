"""Where the search stands: all that a checkpoint needs to go on from there."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from fempde.arrays import Array
from fempde.inference.estimate import MapEstimate
from fempde.model.experiment import Experiment
from fempde.model.instrument import frame_basis
from fempde.model.likelihood import Frozen
from fempde.model.model import Model
from fempde.model.noise import Noise
from fempde.model.plan import Plan
from fempde.model.priors import Laws
from fempde.model.run import Run
from fempde.pde.modes import laplace_modes
from fempde.pde.resolution import Level
from fempde.results.findings import Challenge
from fempde.runtime.ranks import Groups

FIRST_SCALE = 0.3  # of a slab's top. Too small a start would leave its effect to pass for noise


@dataclass(frozen=True, eq=False)
class RunState:
    """Coordinates and hyperparameters by block. What is missing starts at its prior."""

    plan: Plan
    noise: Noise
    values: dict[str, Array] = field(default_factory=dict)
    hypers: dict[str, Array] = field(default_factory=dict)
    frozen: Frozen | None = None  # the likelihood's, for this plan alone

    @staticmethod
    def of(estimate: MapEstimate, run: int) -> RunState:
        own, x = estimate.runs[run], estimate.own(run)
        hyper = estimate.hyper[estimate.model.hyper_indices[run]]
        values = {name: x[place] for name, place in own.prior.places.items()}
        hypers = {name: hyper[place] for name, place in own.prior.hyper_places.items()}
        return RunState(
            own.plan, estimate.noises[run], values, hypers, estimate.likelihood.parts[run].frozen
        )

    def under(self, plan: Plan, experiment: Experiment) -> RunState:
        """The same fields, as a start for another plan."""
        values, hypers, old = dict(self.values), dict(self.hypers), self.plan
        if "absorption freed" in values and plan.freed != old.freed:
            freed = values.pop("absorption freed") @ np.array(old.freed)
            values["absorption"] = values["absorption"] + freed
        counts = {
            "initial": (old.initial_modes, plan.initial_modes),
            "absorption": (old.modes, plan.modes),
        }
        for name, pair in counts.items():
            if name in values and pair[0] != pair[1]:
                before, after = (laplace_modes(experiment.domain, count) for count in pair)
                values[name] = after.carry(values[name], before)
        if plan.margin != old.margin:
            level = np.arange(len(values["absorption"])) == 0
            lowered = old.sharpness * (plan.margin - old.margin) / old.rate
            values["absorption"] = values["absorption"] + lowered * level
        if (ratio := plan.sharpness / old.sharpness) != 1:  # the same f under the new link
            values["absorption"] = values["absorption"] * ratio
            learned = hypers["absorption"]
            hypers["absorption"] = learned + np.log(ratio) * (np.arange(len(learned)) == 0)
        return RunState(plan, self.noise, values, hypers)


@dataclass(frozen=True, eq=False)
class Stage:
    runs: tuple[RunState, ...]
    separate: tuple[str, ...] = ()  # the numbers of which each run has its own
    rounds: int = 0
    trials: int = 0  # rounds of challenges
    mesh_suffices: bool = False  # for choosing the modes on
    first: RunState | None = None  # where the first look ended, with ideal sensors
    nested_evidence: float = -np.inf  # the first look's, which a larger model must not fall below
    nested_absorption: float | None = None  # its constant f, which no link held up
    rival: float | None = None  # another D that the first look found to fit about as well
    # Once the search is over:
    bias: Array | None = None  # from the mesh, in sd of each target
    settled: bool = True
    challenges: tuple[Challenge, ...] = ()
    sensitivities: dict[str, float] = field(default_factory=dict)

    def start(
        self, experiments: list[Experiment], laws: Laws, groups: Groups
    ) -> tuple[Model, Array, Array, list[Noise]]:
        """The model, with its coordinates, its hyperparameters and its noise."""
        runs = [Run(each, laws, state.plan, groups) for each, state in zip(experiments, self.runs)]
        model = Model(runs, self.separate)
        prior = model.prior
        x, hyper = prior.mean.copy(), prior.whole.guess.copy()
        for r, (run, state) in enumerate(zip(runs, self.runs)):
            for name, block in run.prior.blocks.items():
                values, learned = (own.get(name, x[:0]) for own in (state.values, state.hypers))
                if block.levels is not None and not len(learned):
                    learned = np.log(FIRST_SCALE * block.levels.scales[-1:])
                if name == "frame gains" and (gains := state.noise.frame_gains) is not None:
                    values = values if len(values) else np.log(gains) @ frame_basis(run.experiment)
                x[prior.places[model.key(r, name)]][: len(values)] = values
                hyper[prior.hyper_places[model.key(r, name)]][: len(learned)] = learned
        return model, x, prior.whole.clip(hyper), [state.noise for state in self.runs]

    def at(self, estimate: MapEstimate, plans: list[Plan] | None = None, **changes: Any) -> Stage:
        """Moved to an estimate, perhaps as the start for other plans."""
        states = [RunState.of(estimate, r) for r in range(len(estimate.runs))]
        if plans is not None:
            states = [s.under(p, run.experiment) for s, p, run in zip(states, plans, estimate.runs)]
        return replace(self, runs=tuple(states), **changes)

    def to_plain(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def from_plain(plain: dict[str, Any]) -> Stage:
        def state(run: dict[str, Any]) -> RunState:
            plan = Plan(**run["plan"] | {"level": Level(**run["plan"]["level"])})
            return RunState(
                plan, Noise(**run["noise"]), run["values"], run["hypers"], run["frozen"]
            )

        challenges = tuple(Challenge(**each) for each in plain["challenges"])
        runs, first = tuple(map(state, plain["runs"])), plain["first"] and state(plain["first"])
        rebuilt: dict[str, Any] = {"runs": runs, "first": first, "challenges": challenges}
        return Stage(**plain | rebuilt)

    @staticmethod
    def from_format_1(plain: dict[str, Any], experiment: Experiment, laws: Laws) -> Stage:
        """The mode that release 0.1.0 stored. Its x had theta first and F last."""
        old, x = dict(plain["plan"]), plain["x"]
        old["level"], old["sharpness"] = Level(**old["level"]), old.pop("bend")
        del old["linear"]
        plan, domain, values, first = Plan(**old), experiment.domain, {}, 0
        sizes = {"number D": int(not isinstance(laws["D"], float))}
        if plan.initial_modes:
            sizes["initial"] = len(laplace_modes(domain, plan.initial_modes).eigenvalues)
        sizes |= {f"boundary {shape}": plan.waves for shape in range(plan.shapes)}
        for name, size in sizes.items():
            values[name], first = x[first : first + size], first + size
        if plan.modes:
            values["absorption"] = x[-len(laplace_modes(domain, plan.modes).eigenvalues) :]
        if not domain.is_box:  # a mesh's modes are no longer the same, but for the constant
            values |= {name: values[name][:1] for name in values.keys() & {"initial", "absorption"}}
        noise = Noise(plain["noise"]["sd"], plain["noise"]["correlation_time"])
        return Stage((RunState(plan, noise, values),))
