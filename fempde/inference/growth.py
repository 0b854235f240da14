"""Whether a run's model is large enough, and what to enlarge if it is not."""

from dataclasses import dataclass, replace

import numpy as np

from fempde.arrays import Array, Mask
from fempde.inference.estimate import MapEstimate
from fempde.model.likelihood import RunLikelihood
from fempde.model.plan import MOST_BOUNDARY_COEFFICIENTS, MOST_MODES, Plan, first_waves, most_waves
from fempde.pde.overlooked import overlooked
from fempde.pde.resolution import MOST_UNKNOWNS, ladder

GREATEST_BIAS = 0.1  # in sd of a target
MOST_DIGITS = 11
# Leaving out a field's last modes may move a target by this many sd, and shrink its sd by this.
TOLERABLE_SHIFT, TOLERABLE_NARROWING = 0.3, 0.07
GRAVE = 5  # times what is tolerable


@dataclass(frozen=True, eq=False)
class Bias:
    """This model's estimate less a finer model's, from one Newton step with the finer gradient."""

    targets: Array  # in their sd
    overall: float  # in all the unknowns and in the misfit, as a share of what is tolerable

    @staticmethod
    def against(estimate: MapEstimate, run: int, plan: Plan) -> Bias:
        parts, at = list(estimate.likelihood.parts), estimate.quadratic
        own = parts[run]
        # Without effects any anchor will do, and at x one solution serves twice.
        point = own.point if own.run.effects else estimate.own(run)
        finer = RunLikelihood.at(own.run.under(plan), point, own.noise, own)
        parts[run] = finer.with_columns_of(own)
        value, gradient = replace(estimate.likelihood, parts=parts).misfit(estimate.x)
        return Bias.of(estimate, value - at.value, gradient - at.gradient)

    @staticmethod
    def of(estimate: MapEstimate, rise: float, gradient: Array) -> Bias:
        shift, model = estimate.law.solve(gradient), estimate.model
        targets = shift[model.watched] / estimate.sd * bool(model.targets)
        moved = np.sqrt(abs(shift @ gradient) / (0.2 * max(float(estimate.informed.sum()), 5)))
        readings = sum(len(run.experiment.readings) for run in model.runs)
        return Bias(targets, float(max(moved, np.sqrt(abs(rise) / (0.02 * readings + 5)))))

    @property
    def worst(self) -> float:
        return float(np.abs(self.targets).max())

    def within(self, share: float) -> bool:
        return self.worst <= share * GREATEST_BIAS and self.overall <= share


def discretisation(estimate: MapEstimate, run: int) -> tuple[Plan, Bias]:
    """The plan with a better accuracy in time or a finer mesh if its bias calls for one."""
    plan, domain = estimate.runs[run].plan, estimate.runs[run].experiment.domain
    exact_in_time = replace(plan, digits=min(plan.digits + 2.5, MOST_DIGITS + 1))
    in_time, better = Bias.against(estimate, run, exact_in_time), plan
    if not in_time.within(0.4) and plan.digits < MOST_DIGITS:
        excess = max(in_time.worst / GREATEST_BIAS, in_time.overall) / 0.3
        more = float(np.ceil(4 * np.log10(excess))) / 4
        better = replace(plan, digits=min(plan.digits + more, MOST_DIGITS))
    if better != plan and not plan.level.is_cheap(domain):  # its own test is to be made only once
        return better, in_time
    bias = _bounded_by_degree_1(estimate, run, in_time)
    if bias is None:  # more terms cost most on the finer mesh
        bias = _against_finer(estimate, run, plan if in_time.within(0.1) else exact_in_time)
    if _overlooks(estimate, run):  # the finer mesh may miss it too
        bias = replace(bias, overall=np.inf)
    in_space = np.abs(bias.targets - in_time.targets).max()
    if not bias.within(0.9) and (better == plan or in_space >= GREATEST_BIAS):
        levels = ladder(domain)
        later = levels[levels.index(plan.level) :]
        better = replace(better, level=later[: 2 + (not bias.within(30))][-1])
    return better, bias


def _against_finer(estimate: MapEstimate, run: int, plan: Plan) -> Bias:
    experiment = estimate.runs[run].experiment
    level, domain = plan.level.reference(experiment.domain), experiment.domain
    bias = Bias.against(estimate, run, replace(plan, level=level))
    if level.size(domain) > MOST_UNKNOWNS[domain.dimension]:
        experiment.problem.forget(level)
    return bias


def _bounded_by_degree_1(estimate: MapEstimate, run: int, in_time: Bias) -> Bias | None:
    """A bound on the bias of degree 2, if it is small enough to spare a large mesh its degree 3.

    Even at a crack, degree 2 has at most a quarter of degree 1's error, and so a third of the step.
    """
    plan, domain = estimate.runs[run].plan, estimate.runs[run].experiment.domain
    if plan.level.degree != 2 or plan.level.reference(domain).is_cheap(domain):
        return None
    step = Bias.against(estimate, run, replace(plan, level=replace(plan.level, degree=1)))
    bound = Bias(in_time.targets - step.targets / 3, in_time.overall + step.overall / 3)
    return bound if bound.within(0.9) else None


def _overlooks(estimate: MapEstimate, run: int) -> bool:
    own, numbers = estimate.runs[run], estimate.likelihood.parts[run].anchor.evaluation.numbers
    known = None if own.plan.modes else own.experiment.prior.known_absorption
    return overlooked(own.system, numbers, known, own.experiment.times) > 0


def more_modes(estimate: MapEstimate, run: int) -> Plan:
    """The plan with more modes for each field whose last modes still matter."""
    own, tails = estimate.runs[run], _tails(estimate, run)
    plan, experiment = own.plan, own.experiment
    most, room = MOST_MODES[experiment.domain.dimension], MOST_BOUNDARY_COEFFICIENTS

    def matter(name: str) -> bool:
        return max(_effect(estimate, run, tails[name])) > 1

    if "f" in tails and 2 * plan.modes <= most:
        # The bands on f also need the modes that the data no longer decide.
        informed = float(
            estimate.informed[estimate.model.mask(run, own.places["absorption"])].sum()
        )
        if estimate.informed[tails["f"]].sum() > max(2, 0.3 * informed) or matter("f"):
            plan = replace(plan, modes=2 * plan.modes)
    if 0 < 2 * plan.initial_modes <= most and matter("the initial state"):
        plan = replace(plan, initial_modes=2 * plan.initial_modes)
    fits = 1.5 * plan.shapes * plan.waves <= room
    if "the boundary in space" in tails and fits and matter("the boundary in space"):
        plan = replace(plan, shapes=round(1.5 * plan.shapes))
    if plan.waves:
        waves = min(round(1.5 * plan.waves), most_waves(experiment), room // plan.shapes)
        if waves > 1.1 * plan.waves and _last_waves_carry_signal(estimate, run):
            plan = replace(plan, waves=waves)
    return plan


def lacks_detail(estimate: MapEstimate, run: int) -> bool:
    """Whether the last modes of an inferred input matter so much that it is sure to grow."""
    tails = [modes for name, modes in _tails(estimate, run).items() if name != "f"]
    effects = (_effect(estimate, run, modes) for modes in tails)
    return any(moved > GRAVE**2 or signal > GRAVE for moved, signal in effects)


def unresolved(estimate: MapEstimate, run: int) -> list[str]:
    """The fields that stopped at a limit on their modes while a target depends on the last."""
    plan, experiment = estimate.runs[run].plan, estimate.runs[run].experiment
    tails = _tails(estimate, run)
    found = [name for name in tails if _effect(estimate, run, tails[name])[0] > GRAVE]
    if 1.1 * plan.shapes * plan.waves > MOST_BOUNDARY_COEFFICIENTS and (
        first_waves(experiment) > 1.6 * plan.waves or _last_waves_carry_signal(estimate, run)
    ):
        found.append("the boundary in time")
    return found


def near_floor(estimate: MapEstimate, run: int) -> bool:
    """Whether F may well reach the link's bend over a fair share of the domain."""
    own = estimate.runs[run]
    prior, place = own.experiment.prior, estimate.model.indices[run][own.places["absorption"]]
    if not own.plan.modes or prior.kind != "learned" or prior.amplitude or prior.typical:
        return False
    table = own.probe_table(200)
    sd = np.linalg.norm(estimate.law.root[place].T @ table, axis=0)
    return bool(np.mean(estimate.x[place] @ table - sd < 1) > 0.1)


def _last_waves_carry_signal(estimate: MapEstimate, run: int) -> bool:
    """Frequencies do not mix, so those left out cannot move D. They can only pass for noise."""
    own = estimate.runs[run]
    late = np.zeros(len(own.prior.mean), bool)
    waves = np.arange(own.plan.waves) >= 0.7 * own.plan.waves
    late[own.places["boundary"]] = np.tile(waves, own.plan.shapes)
    return _effect(estimate, run, estimate.model.mask(run, late))[1] > 1


def _tails(estimate: MapEstimate, run: int) -> dict[str, Mask]:
    """The last modes in space of each field that could have more."""
    own, tails = estimate.runs[run], {}
    plan, prior = own.plan, own.experiment.prior

    def last(place: slice, share: float) -> Mask:
        first = place.stop - int(share * (place.stop - place.start) + 1e-9)
        return estimate.model.mask(run, slice(first, place.stop))

    if prior.form == "field" and not prior.modes:
        tails["f"] = last(own.prior.places["absorption"], 0.5)
    if plan.initial_modes:
        tails["the initial state"] = last(own.places["initial"], 0.5)
    if plan.shapes > 2:
        tails["the boundary in space"] = last(
            own.places["boundary"], plan.shapes // 3 / plan.shapes
        )
    return tails


def _effect(estimate: MapEstimate, run: int, modes: Mask) -> tuple[float, float]:
    """What leaving these modes out does to the targets, and how much signal it leaves to pass for
    noise, both in units of what is tolerable.
    """
    shifts, widths, evidence = estimate.holding(modes)
    moved = np.maximum(np.abs(shifts) / TOLERABLE_SHIFT, (1 - widths) / TOLERABLE_NARROWING).max()
    signal = -evidence / (10 + 0.01 * len(estimate.runs[run].experiment.readings))
    return float(moved) * bool(estimate.model.targets), signal
