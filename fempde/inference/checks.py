"""Whether theta is identified and the model explains the readings, in plain words."""

import numpy as np
from scipy.special import ndtri

from fempde.arrays import Array
from fempde.bayes.diffusivity import Diffusivity
from fempde.inference.mode import Mode
from fempde.inference.unlinked import Unlinked
from fempde.model.noise import typical_gap
from fempde.pde.fields import place
from fempde.results.fit import ErrorBudget

FAR = 10
_SHARES = (np.arange(1000) + 0.5) / 1000
REMEDY = (
    "theta shows in how the shape of u changes, so start from a state that is not one decaying "
    "mode, drive a boundary in time, read earlier or at more places, or state f if it is known."
)


def error_budget(mode: Mode) -> ErrorBudget | None:
    if not isinstance(theta := mode.model.theta, Diffusivity):
        return None
    column, slope = mode.law.first_column, theta.slope(mode.x[0])
    absorption = np.zeros(len(column), bool)
    absorption[mode.model.places["absorption"]] = True
    known = mode.without(absorption, mode.x).first_column[0]
    from_prior = column**2 / mode.variance / column[0]
    share = from_prior[absorption].sum() + from_prior[0]
    return ErrorBudget(
        float(slope * np.sqrt(known)), float(slope * np.sqrt(column[0])), float(share)
    )


def identifiability(mode: Mode, thetas: Array | None = None) -> list[str]:
    """By the linearised model, and by the posterior's draws `thetas` where there are some."""
    budget = error_budget(mode)
    if budget is None or not isinstance(theta := mode.model.theta, Diffusivity):
        return []
    if thetas is None:
        thetas = theta(mode.x[0] + np.sqrt(mode.law.variance[0]) * ndtri(_SHARES))
    prior = theta.law.ppf(_SHARES)
    spread = max(np.log(thetas).std(), budget.absorption_unknown / theta(mode.x[0]))
    stated = mode.model.stated.theta is not None
    if abs(mode.x[0]) > 3.3:
        return ["The data push theta to the edge of its prior. Give `theta` a wider range."]
    if stated and (thetas.std() > prior.std() / 2 or spread > np.log(prior).std() / 2):
        return [f"The prior on theta, and not the data, sets its interval. {REMEDY}"]
    if spread > 0.5 or budget.prior_share > 0.9:
        if mode.model.plan.modes and budget.absorption_known < budget.absorption_unknown / 3:
            cause = "theta cannot be told from f in these readings"
        else:
            cause = "These readings say almost nothing about theta"
        return [f"{cause}: the prior, and not the data, sets its interval. {REMEDY}"]
    return []


def misfit(mode: Mode) -> list[str]:
    return [found for check in (_growth, _excess_noise, _drift) if (found := check(mode))]


def outliers(mode: Mode, residuals: Array) -> tuple[str, bool] | None:
    """A sentence on readings far from the fit, and whether they carry enough weight to matter."""
    readings = mode.model.experiment.readings
    sizes = np.abs(residuals if readings.sd is None else residuals / readings.sd)
    # An inferred u0 may lack the sharpest detail of the first frame, which is gone by the second.
    sizes[mode.model.experiment.times[readings.time_index] == 0] = 0
    far = sizes > FAR * max(float(np.median(sizes)) / 0.6745, mode.model.experiment.first_noise.sd)
    if not far.any():
        return None
    worst = sizes.argmax()
    when = readings.times[readings.time_index[worst]]
    where = place(readings.sensors[readings.sensor_index[worst]])
    sentence = (
        f"{far.sum():,} of the readings missed the fit by over {FAR} times the noise. The "
        f"farthest is {readings.values[worst]:g} at t = {when:g}, "
        f"from the sensor at {where}. "
        "If it is a fault or a code for a missing value, blank it, or list it in `missing`."
    )
    return sentence, bool(np.square(sizes[far]).sum() > 0.25 * np.square(sizes).sum())


def absorption_varies(mode: Mode) -> bool | None:
    """By the marginal likelihood against a constant f, with room for the two numbers learned."""
    if mode.model.stated.form != "field":
        return None
    own, modes = mode.model.places["absorption"], np.zeros(len(mode.x), bool)
    modes[own.start + 1 : own.stop] = True
    return bool(mode.law.log_evidence - mode.without(modes).log_evidence > 4)


def _growth(mode: Mode) -> str | None:
    """Learned noise hides a wrong model, so let f itself take one free step, without the link."""
    model = mode.model
    if not model.plan.modes:
        return None
    free = Unlinked.at(mode, 10)
    typical = max(model.plan.rate, 1 / model.experiment.duration)
    mean_alone, with_shape = (
        free.scores(typical * np.r_[100, np.full(len(free.slope) - 1, sd)]) for sd in (1e-9, 2)
    )
    if min(mean_alone[0], with_shape[0]) > -3.5 and with_shape[1] > -4.5:
        return None
    return (
        f"The model does not fit: the readings call for an absorption below {model.link.floor:g}, "
        "that is for growth instead of loss. Look for a source, a drift or a wrong ambient level."
    )


def _excess_noise(mode: Mode) -> str | None:
    experiment = mode.model.experiment
    free = len(experiment.readings) - mode.fitted_numbers
    if experiment.learns_noise or free < 1:
        return None
    ratio = 2 * mode.quadratic.value / free
    if ratio < max(1.3, (1 + 4 * np.sqrt(2 / (9 * free))) ** 3):
        return None
    return (
        f"The model does not fit: the residuals are {np.sqrt(ratio):.3g} times the stated noise. "
        "Check the initial and boundary values, or leave the noise out to have it learned."
    )


def _drift(mode: Mode) -> str | None:
    """A trend that the sensors share, errors that last the whole record, or large drifts."""
    experiment, noise = mode.model.experiment, mode.noise
    if not experiment.has_series or (
        experiment.learns_noise and noise.sd < 3 * experiment.least_noise
    ):
        return None
    trends = np.polynomial.legendre.legvander(2 * experiment.times / experiment.span - 1, 3).T[1:]
    scores, gram = np.zeros(len(trends)), np.zeros((len(trends),) * 2)
    series = mode.likelihood.series(mode.model.forward(mode.x).amplitudes)
    for panel, predicted in zip(experiment.panels, series):
        direction, _ = panel.offset(noise.correlation_time)
        shapes = panel.whiten(trends[:, panel.times], noise.correlation_time)
        shapes = (
            shapes - (shapes * direction).sum(axis=-1, keepdims=True) * direction
        ) * panel.scales
        residual = panel.scales * panel.whiten(panel.values - predicted, noise.correlation_time)
        scores += np.tensordot(shapes, residual) / noise.sd**2
        gram += np.tensordot(shapes, shapes, ((1, 2), (1, 2))) / noise.sd**2
    shared = scores @ np.linalg.pinv(gram) @ scores > 50
    lasting = noise.correlation_time > max(experiment.span / 4, 20 * typical_gap(experiment.panels))
    drifts = mode.x[mode.model.places["drifts"]]
    size = np.sqrt(drifts @ drifts / len(experiment.readings.sensors))
    if not (shared or lasting or size > max(2 * noise.sd, 0.005 * experiment.spread)):
        return None
    return (
        "The model does not fit: the residuals drift over the record. Look for a changing ambient "
        "level, a drifting instrument, or initial or boundary values that are not as stated."
    )
