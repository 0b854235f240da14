"""The challenges that have no alternative to try: they ask what the fit has left over."""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtri

from fempde.inference.estimate import MapEstimate
from fempde.inference.growth import GREATEST_BIAS, unresolved
from fempde.inference.residuals import Residuals, reduced_chi_square
from fempde.inference.stage import Stage
from fempde.model.physics import growth_sentence
from fempde.pde.fields import place
from fempde.results.findings import Challenge

FAR = 10  # times the noise
WILD_SHARE = 0.25  # of the sum of squares
EXCESS_NOISE = 1.3  # in variance
DOUBTFUL_BIAS = 0.5  # in sd
# A slow error is a sign of a wrong model when it is over both of these.
DRIFT_IN_NOISE, DRIFT_IN_SIGNAL = 2.0, 0.005
SHARED_DRIFT_IN_NOISE, SHARED_DRIFT_IN_SIGNAL = 3.0, 0.02
LASTING = 0.25  # of the record
LOST_EVIDENCE = 20.0  # below a model nested in this one, which has fewer numbers to pay for


def checks(estimate: MapEstimate, stage: Stage, bias: float) -> Iterator[Challenge]:
    for run in range(len(estimate.runs)):
        label = run + 1 if len(estimate.runs) > 1 else None
        sentence, grave = _wild_readings(estimate, run)
        yield Challenge("wild readings", 0.0, "doubt" if grave else "passed", sentence, label)
        for name, check in (("noise", _excess_noise), ("drift", _drift), ("room", _no_room)):
            sentence = check(estimate, run)
            yield Challenge(name, 0.0, "doubt" if sentence else "passed", sentence, label)
    sentence = _about_mesh(estimate, bias) if abs(bias) > GREATEST_BIAS else None
    yield Challenge("mesh", -bias, "doubt" if abs(bias) > DOUBTFUL_BIAS else "passed", sentence)
    for name, ask in (("other modes", _other_modes), ("constant f", _lost_evidence)):
        sentence = ask(estimate, stage)
        yield Challenge(name, 0.0, "doubt" if sentence else "passed", sentence)


def _wild_readings(estimate: MapEstimate, run: int) -> tuple[str | None, bool]:
    """A sentence on readings far from the fit, and whether they still carry enough to matter."""
    experiment, noise = estimate.runs[run].experiment, estimate.noises[run]
    readings, applied = experiment.readings, noise.applied(experiment.readings)
    residuals = Residuals.of(estimate, run, np.zeros((0, len(estimate.x)))).copies[0]
    weighted = np.abs(residuals if applied.sd is None else residuals / applied.sd)
    # An inferred u0 may lack the sharpest detail of the first frame, which is gone by the second.
    weighted[experiment.times[readings.time_index] == 0] = 0
    sizes = weighted if noise.discounts is None else weighted / noise.discounts
    far = sizes > FAR * max(
        float(np.median(sizes)) / 0.6745, min(experiment.first_noise.sd, noise.sd)
    )
    if not far.any():
        return None, False
    worst = sizes.argmax()
    when = readings.times[readings.time_index[worst]]
    where = place(readings.sensors[readings.sensor_index[worst]])
    grave = bool(np.square(weighted[far]).sum() > WILD_SHARE * np.square(weighted).sum())
    sentence = (
        f"{far.sum():,} of the readings missed the fit by over {FAR} times the noise"
        + ("" if grave or noise.discounts is None else ", and count for little")
        + f". The farthest is {readings.values[worst]:g} at t = {when:g}, from the sensor at "
        f"{where}. If it is a fault or a code for a missing value, blank it, or list it in "
        "`missing`."
    )
    return sentence, grave


def _excess_noise(estimate: MapEstimate, run: int) -> str | None:
    ratio, free = reduced_chi_square(estimate, run)
    if estimate.runs[run].experiment.learns_noise or free < 1:
        return None
    if ratio < max(EXCESS_NOISE, chdtri(free, 3e-5) / free):
        return None
    return (
        f"The model does not fit: the residuals are {np.sqrt(ratio):.3g} times the stated noise. "
        "Check the initial and boundary values, or leave the noise out to have it learned."
    )


def _drift(estimate: MapEstimate, run: int) -> str | None:
    """Learned errors that last the whole record, and are too large to be the instrument's."""
    own, noise = estimate.runs[run], estimate.noises[run]
    experiment, values = own.experiment, own.effect_values(estimate.own(run))
    if experiment.learns_noise and noise.sd < 3 * experiment.least_noise:
        return None
    sd, sensors = (
        noise.sd * experiment.noise_size / experiment.first_noise.sd,
        len(experiment.readings.sensors),
    )
    lasting = noise.correlation_time > max(LASTING * experiment.span, 20 * experiment.step)
    drifts = np.linalg.norm(values.get("drifts", 0)) / np.sqrt(sensors)
    # The first cosine is a common offset, and the next four have the trends.
    shared = np.linalg.norm(values.get("shared errors", [0])[1:5])
    shared /= np.sqrt(experiment.span / experiment.step + 1)
    if (
        (lasting and experiment.raw.camera is None and sd > DRIFT_IN_SIGNAL * experiment.spread)
        or drifts > max(DRIFT_IN_NOISE * sd, DRIFT_IN_SIGNAL * experiment.spread)
        or shared > max(SHARED_DRIFT_IN_NOISE * sd, SHARED_DRIFT_IN_SIGNAL * experiment.spread)
    ):
        return (
            "The model does not fit: the residuals drift over the record. Look for a changing "
            "ambient level, a drifting instrument, or initial or boundary values that are not as "
            "stated."
        )
    return None


def _no_room(estimate: MapEstimate, run: int) -> str | None:
    if not (fields := unresolved(estimate, run)):
        return None
    images = estimate.runs[run].experiment.raw.camera is not None
    less = "Put a `crop` around the spot in [data]" if images else "Fit a shorter record"
    return (
        f"The estimate still depends on detail in {' and in '.join(fields)}, for which the model "
        f"has no more room. {less}, state more of the problem, or free the mesh."
    )


def _about_mesh(estimate: MapEstimate, bias: float) -> str:
    domains = [run.experiment.domain for run in estimate.runs]
    remedy = (
        "Leave `cells` and `degree` out, or raise them."
        if any(domain.cells or domain.degree for domain in domains)
        else "Automatic refinement has reached its limit: pin a finer mesh."
    )
    return f"The mesh is too coarse: it moves the estimate by {bias:.2g} sd. {remedy}"


def _other_modes(estimate: MapEstimate, stage: Stage) -> str | None:
    if stage.rival is not None:
        return (
            f"D = {stage.rival:.3g} fits these readings about as well. More sensors would tell "
            "which is right, or a range for D in [prior] that holds only one of them."
        )
    return None


def _lost_evidence(estimate: MapEstimate, stage: Stage) -> str | None:
    """A model must not end with less evidence than the first look's, which is nested in it."""
    experiment = estimate.runs[0].experiment
    lost = stage.nested_evidence - estimate.log_evidence
    if lost < LOST_EVIDENCE + len(experiment.readings) / 1000:
        return None
    if (f := stage.nested_absorption) is not None and f < experiment.prior.f_min:
        return growth_sentence(experiment.prior.f_min, f)
    return (
        "A constant f with independent noise fits these readings better, so the search has missed "
        'the mode. Try `absorption = "constant"` in [prior].'
    )
