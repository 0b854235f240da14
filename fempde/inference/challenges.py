"""Each assumption is tried against an alternative, and is passed, included or doubted.

Learned noise, offsets and f soak up a wrong model, so residuals can look fine while D is far off.
An alternative is a few more directions with a prior whose scale may be zero. One linearised step at
the mode gives the probability that the readings call for it, and what it does to each target. The
scales of the sensors' errors are integrated out on both sides, since they can imitate it.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, log_ndtr, logit, logsumexp

from fempde.arrays import Array
from fempde.bayes.scales import Scaled
from fempde.inference.estimate import MapEstimate
from fempde.inference.freeing import least_favourable_directions
from fempde.inference.linear_step import Setting, Step, largest
from fempde.model.effects import Effect
from fempde.model.likelihood import dense
from fempde.model.physics import FORM_OF_F
from fempde.results.findings import Challenge

CONVINCING = 0.97  # the probability from which an alternative is taken to be so
LIKELY = 0.9
MATTERS = 0.25  # the mean square error that it adds to a target, in its variance: half an sd
SOME_EVIDENCE = 0.4  # a log Bayes factor. With less, an alternative widens nothing
AS_GOOD = 5.0  # explanations whose log odds are this near the best's cannot be told from it
TESTABLE = 0.9  # of the prior's variance that the readings must remove, in some direction
MOST_CAUSES = 2
PRIOR_SHIFT = 0.5  # in sd


@dataclass(frozen=True, eq=False)
class Trial:
    """One alternative, with what it does to the target that it moves most."""

    effect: Effect
    run: int
    log_bayes_factor: float
    shift: float  # in sd
    error: float  # the mean square that it would add, in units of the variance
    coefficients: Array
    too_large: bool
    testable: bool = True
    pull: Array | None = None  # on the first target's coordinate, of each coefficient left out

    @property
    def log_odds(self) -> float:
        assert self.effect.prior.levels is not None
        return self.log_bayes_factor - logit(self.effect.prior.levels.probabilities[0])

    @property
    def probability(self) -> float:
        return float(expit(self.log_odds))

    @property
    def matters(self) -> bool:
        limit = self.effect.limit
        if self.too_large and limit and limit.alters_target and self.probability > CONVINCING:
            return True
        # What is likely and small is cheap to include, and stops the sensors from imitating it.
        least = MATTERS / 5 if self.probability > LIKELY and not self.too_large else MATTERS
        return self.log_bayes_factor > SOME_EVIDENCE and self.probability * self.error > least

    @property
    def is_doubt(self) -> bool:
        return self.matters and self.too_large and self.probability > CONVINCING


@dataclass(frozen=True)
class Verdict:
    challenges: tuple[Challenge, ...]
    included: list[tuple[str, ...]]  # by run: the effects to put in the model
    sensitivities: dict[str, float]
    log_odds: float  # of the likeliest cause of doubt


def challenge(
    estimate: MapEstimate, earlier: tuple[Challenge, ...], *, may_include: bool
) -> Verdict:
    """`earlier` are the challenges that have put effects in the model."""
    estimate, residuals, runs = estimate.linear, estimate.residuals, estimate.runs
    settings = [Setting.of(estimate, r) for r in range(len(runs))]
    outside = [
        _try(estimate, r, each, residuals[r], settings[r])
        for r, run in enumerate(runs)
        for each in run.alternatives
    ]
    inside = [
        _review(estimate, r, each)
        for r, run in enumerate(runs)
        for each in run.effects
        if not each.standing
    ]
    doubts, included, found = list[Trial](), list[tuple[str, ...]](), list[Challenge]()
    for r, run in enumerate(runs):
        trials = sorted((t for t in (*outside, *inside) if t.run == r), key=lambda t: -t.log_odds)
        spare = [t for t in trials if may_include and t in outside and _may_carry(t, estimate)]
        causes, carried = _judge(trials, spare)
        doubts += causes
        included.append(tuple(t.effect.name for t in carried))
        found += _standing(estimate, r)
        if run.experiment.prior.is_stated:
            found.append(_stated_prior(estimate, r, trials, doubts, settings[r]))
    before = {(each.name, each.run): each.shift for each in earlier}
    for trial in (*inside, *outside):
        effect, label = trial.effect, _label(estimate, trial.run)
        record = Challenge(effect.name, trial.probability * trial.shift, "passed", None, label)
        if trial in inside:
            convincing = trial.probability > CONVINCING
            note = effect.note(trial.coefficients) if effect.note and convincing else None
            shift = before.get((effect.name, label), trial.shift)
            record = Challenge(effect.name, shift, "included", note, label)
        if trial in doubts and effect.limit is not None:
            sentence = effect.limit.sentence(trial.coefficients)
            record = replace(record, outcome="doubt", sentence=sentence)
        found.append(record)
    odds = max((each.log_odds for each in doubts), default=-np.inf)
    return Verdict(tuple(found), included, _sensitivities(estimate, outside), odds)


def _judge(trials: list[Trial], spare: list[Trial]) -> tuple[list[Trial], list[Trial]]:
    """The causes of doubt, and the effects to include, of those that are `spare`.

    Trials come best first. One fault can look like several, so the best explanation goes in first,
    even if it is harmless, and may leave nothing for the others. So a doubt waits for any harmless
    explanation that is likely and about as good.
    """
    serious = [t for t in trials if t.matters]
    rivals = [t for t in trials if t.matters or (t in spare and t.probability > CONVINCING)]
    if not serious:
        return [], []
    margin = max(AS_GOOD, rivals[0].log_odds / 10)
    rivals = [t for t in rivals if t.log_odds > rivals[0].log_odds - margin]
    if rivals[0].is_doubt:
        grave = [t for t in rivals if t.too_large]
        least = max(logsumexp([t.log_odds for t in grave]) - AS_GOOD, 0)
        harmless = [t for t in spare if not t.too_large and t.log_odds > least]
        return ([], harmless) if harmless else (grave[:MOST_CAUSES], [])
    if carried := [t for t in rivals if t in spare and not t.is_doubt]:
        return [], carried
    causes = [t for t in serious if t.is_doubt][:MOST_CAUSES]
    return causes, [] if causes else [t for t in serious if t in spare]


def _may_carry(trial: Trial, estimate: MapEstimate) -> bool:
    """A prior that the user has stated is used as it stands."""
    stated = estimate.runs[trial.run].experiment.prior.is_stated
    limit = trial.effect.limit
    linear = not trial.too_large or trial.effect.per_sensor or bool(limit and limit.alters_target)
    return trial.testable and linear and not (stated and trial.effect.name == FORM_OF_F)


def _try(
    estimate: MapEstimate, run: int, effect: Effect, residual: Array, setting: Setting
) -> Trial:
    """An effect that is not in the model, by one Newton step with its columns."""
    jacobian, indices = estimate.jacobians[run], estimate.model.indices[run]
    part, precision = jacobian.source, estimate.noises[run].sd ** -2.0
    rows = part.rows_of(effect, effect.columns(part.anchor))
    products, own = jacobian.times(rows), dense(rows @ rows.T)
    gradient = rows @ residual * precision
    if effect.hides and len(inputs := part.run.inputs):
        changes = jacobian.hiding(products, estimate.variance[indices])
        own = own - changes.T @ products[inputs]
        products = products - jacobian.gram[:, inputs] @ changes
        own -= products[inputs].T @ changes
        gradient -= estimate.quadratic.gradient[indices[inputs]] @ changes
    cross = np.zeros((len(estimate.x), len(own)))
    cross[indices] = products * precision
    prior = effect.prior
    assert prior.levels is not None
    scale = prior.levels.scales[-1]
    sd = np.exp(prior.log_variance(np.log([scale])) / 2)
    step = Step.of(setting, cross, own * precision, gradient, sd)
    slab = Scaled(sd, scale, prior.levels.slab)
    log_bayes_factor, moved, given = step.weighed(slab)
    if effect.positive:
        log_bayes_factor += np.log(2) + log_ndtr(step.mean[0] / np.sqrt(step.covariance[0, 0]))
    coefficients = step.coefficients(given / scale)
    large = _too_large(estimate, run, effect, coefficients)
    found = Trial(effect, run, log_bayes_factor, *moved, coefficients, large)
    return replace(found, testable=step.informed > TESTABLE, pull=step.pull)


def _review(estimate: MapEstimate, run: int, effect: Effect) -> Trial:
    """An effect that a challenge has put in the model, now that the rest has made room for it."""
    (names, every), levels = estimate.scales, effect.prior.levels
    assert levels is not None
    present = every.scales[:, names.index(estimate.model.key(run, effect.name))] > levels.scales[0]
    probability = np.clip(every.weights[present].sum(), 1e-9, 1 - 1e-9)
    coefficients = estimate.runs[run].effect_values(estimate.own(run))[effect.name]
    factor = logit(probability) + logit(levels.probabilities[0])
    shift = -largest(_held(estimate, run, effect))
    large = _too_large(estimate, run, effect, coefficients)
    return Trial(effect, run, factor, shift, shift**2, coefficients, large)


def _standing(estimate: MapEstimate, run: int) -> list[Challenge]:
    label = _label(estimate, run)
    return [
        Challenge(each.name, -largest(_held(estimate, run, each)), "included", None, label)
        for each in estimate.runs[run].effects
        if each.standing
    ]


def _stated_prior(
    estimate: MapEstimate, run: int, trials: list[Trial], doubts: list[Trial], setting: Setting
) -> Challenge:
    """By freeing its least favourable direction, and by letting f depart from it."""
    place = estimate.model.indices[run][estimate.runs[run].prior.places["absorption"]]
    shifts = [t.probability * t.shift for t in trials if t.effect.name == FORM_OF_F]
    if freed := least_favourable_directions(estimate, run):
        directions, at = np.array(freed).T, estimate.quadratic
        cross = at.hessian[:, place] @ directions
        gradient, sd = at.gradient[place] @ directions, np.ones(len(freed))
        step = Step.of(setting, cross, directions.T @ cross[place], gradient, sd)
        moved = step.mean[-len(estimate.sd) :] - estimate.law.mean[estimate.model.watched]
        shifts.append(largest(moved / np.sqrt(estimate.scales[1].variance)))
    shift = largest(np.array([0.0, *shifts])) * bool(estimate.model.targets)
    if abs(shift) <= PRIOR_SHIFT:
        return Challenge("prior", shift, "passed", None, _label(estimate, run))
    doubts[:] = [t for t in doubts if t.run != run or t.effect.name != FORM_OF_F]
    sentence = (
        f"The stated prior on f moves the estimate by {-shift:.2g} sd. To have it learned, leave "
        "its `kind`, `alpha`, `amplitude`, `length`, `modes`, `link`, `spectrum` and `covariance` "
        "out of [prior]."
    )
    return Challenge("prior", shift, "doubt", sentence, _label(estimate, run))


def _held(estimate: MapEstimate, run: int, effect: Effect) -> Array:
    """How the targets move, in their sd, when an effect is taken out."""
    mask = estimate.model.mask(run, estimate.runs[run].prior.places[effect.name])
    return estimate.holding(mask)[0] * estimate.sd / np.sqrt(estimate.scales[1].variance)


def _too_large(estimate: MapEstimate, run: int, effect: Effect, coefficients: Array) -> bool:
    if (limit := effect.limit) is None:
        return False
    if limit.measure is not None:
        return limit.measure(estimate.likelihood.parts[run].anchor, coefficients) > limit.size
    return bool(np.linalg.norm(coefficients) > limit.size)


def _sensitivities(estimate: MapEstimate, trials: list[Trial]) -> dict[str, float]:
    """Of the first target to what is left out of the model, each as a share."""
    if not estimate.model.targets:
        return {}
    first, found = estimate.model.targets[0], dict[str, float]()
    elasticity = first.number.elasticity(estimate.x[first.index])
    for each in trials:
        if each.run == 0 and each.effect.sensitivities and each.pull is not None:
            found |= each.effect.sensitivities(elasticity * each.pull, each.testable)
    return found


def _label(estimate: MapEstimate, run: int) -> int | None:
    return run + 1 if len(estimate.runs) > 1 else None
