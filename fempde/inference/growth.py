"""Whether a model is large enough, and what to enlarge if it is not."""

from dataclasses import dataclass, replace

import numpy as np

from fempde.arrays import Array, Mask
from fempde.bayes.gaussian import Gaussian
from fempde.inference.mode import Mode
from fempde.inference.unlinked import probe_table
from fempde.model.plan import (
    MOST_BOUNDARY_COEFFICIENTS,
    MOST_MODES,
    Plan,
    first_waves,
    most_waves,
)
from fempde.pde.resolution import ladder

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
    experiment, tails = mode.model.experiment, _tails(mode)
    most, room = MOST_MODES[experiment.domain.dimension], MOST_BOUNDARY_COEFFICIENTS
    if "f" in tails and 2 * plan.modes <= most:
        # The bands on f also need the modes that the data no longer decide.
        informed = mode.informed[mode.model.places["absorption"]].sum()
        decided = mode.informed[tails["f"]].sum() > np.maximum(2, 0.3 * informed)
        if decided or _matter(mode, tails["f"]):
            plan = replace(plan, modes=2 * plan.modes)
    if 0 < 2 * plan.initial_modes <= most and _matter(mode, tails["the initial state"]):
        plan = replace(plan, initial_modes=2 * plan.initial_modes)
    rough = tails.get("the boundary in space")
    if rough is not None and 1.5 * plan.shapes * plan.waves <= room and _matter(mode, rough):
        plan = replace(plan, shapes=round(1.5 * plan.shapes))
    if plan.shapes:
        waves = min(round(1.5 * plan.waves), most_waves(experiment), room // plan.shapes)
        if waves > 1.1 * plan.waves and _last_waves_carry_signal(mode):
            plan = replace(plan, waves=waves)
    return plan


def unresolved(mode: Mode) -> list[str]:
    """The fields that stopped at a limit on their modes while theta still depends on the last."""
    plan, experiment = mode.model.plan, mode.model.experiment
    found = [
        name for name, tail in _tails(mode).items() if _moves_theta(mode, mode.without(tail)) > 5
    ]
    if 1.1 * plan.shapes * plan.waves > MOST_BOUNDARY_COEFFICIENTS and (
        first_waves(experiment) > 1.6 * plan.waves or _last_waves_carry_signal(mode)
    ):
        found.append("the boundary in time")
    return found


def _last_waves_carry_signal(mode: Mode) -> bool:
    """Frequencies do not mix, so those left out cannot move theta. They can only pass for noise."""
    plan, late = mode.model.plan, np.zeros(len(mode.x), bool)
    late[mode.model.places["boundary"]] = np.tile(
        np.arange(plan.waves) >= 0.7 * plan.waves, plan.shapes
    )
    return _carry_signal(mode, mode.without(late))


def _tails(mode: Mode) -> dict[str, Mask]:
    """The last modes in space of each field that could have more."""
    model, places, plan = mode.model, mode.model.places, mode.model.plan
    index, tails = np.arange(len(mode.x)), {}

    def last(place: slice, share: float) -> Mask:
        return (index >= place.stop - share * (place.stop - place.start)) & (index < place.stop)

    if model.stated.form == "field" and not model.stated.modes:
        tails["f"] = last(places["absorption"], 0.5)
    if plan.initial_modes:
        tails["the initial state"] = last(places["initial"], 0.5)
    if plan.shapes > 2:
        tails["the boundary in space"] = last(places["boundary"], plan.shapes // 3 / plan.shapes)
    return tails


def near_floor(mode: Mode) -> bool:
    """Whether F may well reach the link's bend over a fair share of the domain."""
    model, place = mode.model, mode.model.places["absorption"]
    stated = model.stated
    if not model.plan.modes or stated.kind != "learned" or stated.amplitude or stated.typical:
        return False
    table = probe_table(mode, 200)
    sd = np.linalg.norm(mode.law.root[place].T @ table, axis=0)
    return bool(np.mean(mode.x[place] @ table - sd < 1) > 0.1)


def _matter(mode: Mode, modes: Mask) -> bool:
    """Whether leaving these modes out moves theta or its sd, or leaves signal to pass for noise."""
    cut = mode.without(modes)
    return _carry_signal(mode, cut) or _moves_theta(mode, cut) > 1


def _carry_signal(mode: Mode, cut: Gaussian) -> bool:
    gain = mode.law.log_evidence - cut.log_evidence
    return gain > 10 + 0.01 * len(mode.model.experiment.readings)


def _moves_theta(mode: Mode, cut: Gaussian) -> float:
    """From the full posterior to `cut`, in units of what is tolerable: 0.3 sd, or 7% of the sd."""
    if not mode.model.free_theta:
        return 0.0
    full = mode.law
    sd, cut_sd = np.sqrt(full.variance[0]), np.sqrt(cut.first_column[0])
    return float(np.maximum(abs(cut.mean[0] - full.mean[0]) / (0.3 * sd), (1 - cut_sd / sd) / 0.07))
