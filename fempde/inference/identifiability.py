"""Whether the readings, and not the priors, set each number's interval."""

import numpy as np
from scipy.special import ndtr, ndtri

from fempde.arrays import Array
from fempde.inference.estimate import MapEstimate
from fempde.inputs.messages import listed

EDGE = 3.3  # of a coordinate: under a thousandth of the prior lies beyond
WIDEST = 0.5  # the sd of the log of a diffusivity, and its share of a stated prior's
PRIOR_SHARE = 0.9  # of its variance, that the priors may hold in check
UNDETERMINED = 0.2  # a number's variance in its coordinate, in which the prior's is one
SHARE_OF_RANGE = 0.06  # and its sd, as a share of its range
ENTANGLED = 0.85  # a correlation
REMEDY = (
    "theta shows in how the shape of u changes, so start from a state that is not one decaying "
    "mode, drive a boundary in time, read earlier or at more places, or state f if it is known."
)
_SHARES = (np.arange(1000) + 0.5) / 1000


def identifiability(estimate: MapEstimate, coordinates: list[Array] | None = None) -> list[str]:
    """By the linearised model, and by the posterior of each target's coordinate if it is given."""
    targets, found = estimate.model.targets, _inseparable(estimate)
    for k, target in enumerate(targets):
        z = estimate.x[target.index]
        lowest = target.number.law.ppf(0.0)
        if (
            abs(z) > EDGE
            and not (z < 0 and lowest == 0)
            and np.isfinite(target.number.law.ppf(1.0 * (z > 0)))
        ):
            name = "theta" if target.name == "D" and target.number.unit != 1 else target.name
            found.append(f"The data push {name} to the edge of its prior. Give it a wider range.")
        elif not found and any(
            target.name in run.experiment.diffusivities for run in estimate.runs
        ):
            own = z + estimate.sd[k] * ndtri(_SHARES) if coordinates is None else coordinates[k]
            found += _diffusivity(estimate, k, target.number(own))
    return found


def prior_share(estimate: MapEstimate, k: int) -> float:
    """Of a target's variance, what its own prior and those of f hold in check."""
    model, column = estimate.model, estimate.columns[:, k]
    shares = column**2 / estimate.variance / estimate.sd[k] ** 2
    fields = [model.mask(r, run.places["absorption"]) for r, run in enumerate(model.runs)]
    return float(shares[np.any(fields, axis=0)].sum() + shares[model.watched[k]])


def sd_with_f_known(estimate: MapEstimate, k: int) -> float:
    """Of a target's coordinate."""
    model = estimate.model
    fields = np.any(
        [model.mask(r, run.places["absorption"]) for r, run in enumerate(model.runs)], 0
    )
    index = np.count_nonzero(~fields[: model.watched[k]])
    return float(estimate.without(fields, estimate.x).sd(np.array([index]))[0])


def _diffusivity(estimate: MapEstimate, k: int, values: Array) -> list[str]:
    target = estimate.model.targets[k]
    name = "theta" if target.name == "D" else target.name
    prior, z = target.number(ndtri(_SHARES)), estimate.x[target.index]
    values, prior = np.maximum(values, 1e-300), np.maximum(prior, 1e-300)
    spread = max(np.log(values).std(), estimate.sd[k] * target.number.elasticity(z))
    experiments = [run.experiment for run in estimate.runs]
    stated = target.name != "D" or any(each.prior.diffusivity for each in experiments)
    if stated and (values.std() > WIDEST * prior.std() or spread > WIDEST * np.log(prior).std()):
        return [f"The prior on {name}, and not the data, sets its interval. {REMEDY}"]
    if all(
        e.relaxes and e.equation.initial is None and len(e.readings.sensors) == 1
        for e in experiments
    ):
        return [
            f"One sensor cannot tell {name} from an unknown initial state: a quarter of it, from "
            "a finer start, gives the same readings. State `initial`, or the pulse as a flux."
        ]
    if spread <= WIDEST and prior_share(estimate, k) <= PRIOR_SHARE:
        return []
    if all(len(run.experiment.readings.sensors) == run.plan.shapes == 2 for run in estimate.runs):
        return [
            f"Two sensors cannot give {name} as well as two inferred ends. If the sample goes on "
            "past the second, let the domain go on too, and infer only the driven end."
        ]
    if sd_with_f_known(estimate, k) < estimate.sd[k] / 3:
        cause = f"{name} cannot be told from f in these readings"
    else:
        cause = f"These readings say almost nothing about {name}"
    return [f"{cause}: the prior, and not the data, sets its interval. {REMEDY}"]


def _inseparable(estimate: MapEstimate) -> list[str]:
    """Numbers that only their ranges keep from sliding along a ridge together."""
    targets, sd = estimate.model.targets, estimate.sd
    correlations = estimate.columns[estimate.model.watched] / np.outer(sd, sd)
    named = set[str]()
    for k, target in enumerate(targets):
        if target.number.is_range and sd[k] ** 2 > UNDETERMINED:
            z = estimate.x[target.index]
            partners = np.flatnonzero(np.abs(correlations[k]) > ENTANGLED)
            if ndtr(z + sd[k]) - ndtr(z - sd[k]) > 2 * SHARE_OF_RANGE and len(partners) > 1:
                named |= {targets[each].name for each in partners}
    if not named:
        return []
    return [
        f"These readings cannot separate {listed(sorted(named))}: only a combination of them is "
        "determined. Fix one, give it a mean and an sd, or add a run that tells them apart."
    ]
