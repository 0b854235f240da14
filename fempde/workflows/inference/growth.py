"""Whether a model is large enough, and what to enlarge if it is not."""

from dataclasses import dataclass, replace

import numpy as np

from fempde.arrays import Array, Mask
from fempde.workflows.inference.mode import Mode
from fempde.workflows.inference.plan import (
    MOST_BOUNDARY_COEFFICIENTS,
    MOST_MODES,
    Plan,
    most_waves,
)
from fempde.workflows.inference.unlinked import probe_table
from fempde.workflows.resolution import ladder

GREATEST_BIAS = 0.1  # in sd of theta
MOST_DIGITS = 11


@dataclass(frozen=True)
class Bias:
    """This model's estimate less a finer model's, from one Newton step with the finer gradient."""

    theta: float  # in its sd
    overall: float  # in all the unknowns and in the misfit, as a share of what is tolerable

    @staticmethod
    def against(mode: Mode, plan: Plan) -> "Bias":
        value, slope = mode.model.under(plan).likelihood(mode.noise).misfit(mode.x)
        return Bias.of(mode, value - mode.quadratic.value, slope - mode.quadratic.slope)

    @staticmethod
    def of(mode: Mode, rise: float, slope: Array) -> "Bias":
        shift = mode.law.solve(slope)
        theta = shift[0] / np.sqrt(mode.law.variance[0]) if mode.model.free_theta else 0.0
        moved = np.sqrt(abs(shift @ slope) / (0.2 * max(mode.fitted_numbers, 5)))
        unexplained = np.sqrt(abs(rise) / (0.02 * len(mode.model.experiment.readings) + 5))
        return Bias(float(theta), float(max(moved, unexplained)))

    def within(self, share: float) -> bool:
        return abs(self.theta) <= share * GREATEST_BIAS and self.overall <= share


def discretisation(mode: Mode) -> tuple[Plan, Bias]:
    """The plan with a better accuracy in time or a finer mesh if its bias calls for one."""
    plan, domain = mode.model.plan, mode.model.experiment.domain
    exact_in_time = replace(plan, digits=min(plan.digits + 2.5, MOST_DIGITS + 1))
    in_time = Bias.against(mode, exact_in_time)
    bias = Bias.against(mode, replace(exact_in_time, level=plan.level.reference(domain)))
    if not in_time.within(0.4) and plan.digits < MOST_DIGITS:
        excess = max(abs(in_time.theta) / GREATEST_BIAS, in_time.overall) / 0.3
        more = float(np.ceil(4 * np.log10(excess))) / 4
        plan = replace(plan, digits=min(plan.digits + more, MOST_DIGITS))
        if abs(bias.theta - in_time.theta) < GREATEST_BIAS:
            return plan, bias
    if not bias.within(0.9):
        levels = ladder(domain)
        jump = 1 + (abs(bias.theta) > 30 * GREATEST_BIAS or bias.overall > 30)
        plan = replace(plan, level=levels[min(levels.index(plan.level) + jump, len(levels) - 1)])
    return plan, bias


def more_modes(mode: Mode, plan: Plan) -> Plan:
    """The plan with more modes for each field whose last modes still matter."""
    model, places = mode.model, mode.model.places
    most = MOST_MODES[model.experiment.domain.dimension]

    def last(place: slice, share: float) -> Mask:
        index = np.arange(len(mode.x))
        return (index >= place.stop - share * (place.stop - place.start)) & (index < place.stop)

    if model.stated.form == "field" and not model.stated.modes and 2 * plan.modes <= most:
        tail, informed = last(places["absorption"], 0.5), mode.informed
        # The bands on f also need the modes that the data no longer decide.
        decided = informed[tail].sum() > np.maximum(2, 0.3 * informed[places["absorption"]].sum())
        if decided or _matter(mode, tail):
            plan = replace(plan, modes=2 * plan.modes)
    if 0 < 2 * plan.initial_modes <= most and _matter(mode, last(places["initial"], 0.5)):
        plan = replace(plan, initial_modes=2 * plan.initial_modes)
    if plan.shapes:
        late = np.zeros(len(mode.x), bool)
        late[places["boundary"]] = np.tile(np.arange(plan.waves) >= 0.7 * plan.waves, plan.shapes)
        rough = last(places["boundary"], (plan.shapes // 3) / plan.shapes)
        room = MOST_BOUNDARY_COEFFICIENTS
        if rough.any() and 1.5 * plan.shapes * plan.waves <= room and _matter(mode, rough):
            plan = replace(plan, shapes=round(1.5 * plan.shapes))
        waves = min(round(1.5 * plan.waves), most_waves(model.experiment), room // plan.shapes)
        if waves > 1.1 * plan.waves and _matter(mode, late):
            plan = replace(plan, waves=waves)
    return plan


def near_floor(mode: Mode) -> bool:
    """Whether F may well reach the link's bend over a fair share of the domain."""
    model, place = mode.model, mode.model.places["absorption"]
    if not model.plan.modes or model.stated.kind != "learned" or model.stated.amplitude:
        return False
    table = probe_table(mode, 200)
    sd = np.linalg.norm(mode.law.root[place].T @ table, axis=0)
    return bool(np.mean(mode.x[place] @ table - sd < 1) > 0.1)


def _matter(mode: Mode, modes: Mask) -> bool:
    """Whether leaving these modes out moves theta or its sd, or leaves signal to pass for noise."""
    full, cut = mode.law, mode.without(modes)
    if full.log_evidence - cut.log_evidence > 10 + 0.01 * len(mode.model.experiment.readings):
        return True
    if not mode.model.free_theta:
        return False
    sd, cut_sd = np.sqrt(full.variance[0]), np.sqrt(cut.first_column[0])
    return bool(abs(cut.mean[0] - full.mean[0]) > 0.3 * sd or cut_sd < 0.93 * sd)
