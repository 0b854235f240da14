"""Estimators of the noise's shape. Each gives the plain answer unless the readings insist.

Residuals come in copies whose squares are summed, so that draws of the fit's own error can make up
for the noise that the fit has absorbed.
"""

import numpy as np
from scipy.special import chdtri

from fempde.arrays import Array, Indices, Mask
from fempde.inputs.observations import Observations
from fempde.model.experiment import Experiment
from fempde.model.noise import Noise
from fempde.model.series import Panel, typical_gap

EVIDENCE_FOR_CORRELATION = 9.0  # twice the log-likelihood ratio: three sigma
EVIDENCE_FOR_PROFILE = 20.0  # the same, with a few more numbers learned
EVIDENCE_FOR_SENSOR_SCALE = 4.0
MOST_SWEEPS = 30
SHARED_BY_CHANCE = 2e-4
ENOUGH_READINGS = 100_000  # to know a shape; more only cost time
LEAST_PROFILE = 0.03  # of the typical sd, so that no reading is taken as exact
WINSOR = 9.0  # a squared residual counts for no more than this many variances
SPIKE = 6.0  # times the noise, from the fit and from its neighbours
SAME_PROFILE = 0.05  # the root mean square change in its log
SAME_DISCOUNTS = 0.03  # the change in the mean square of the residuals
MAD = 0.6745  # the median of |z|


def correlation_time(panels: list[Panel], residuals: list[Array], span: float) -> float:
    """The restricted maximum likelihood estimate, from residuals by (copy, sensor, reading)."""
    every = 1 + sum(panel.values.size for panel in panels) // ENOUGH_READINGS
    some = slice(None, None, every)
    parts = [(panel.subset(some), r[:, some]) for panel, r in zip(panels, residuals)]

    def deviance(time: float) -> float:
        squares, volume, count = 0.0, 0.0, 0.0
        for panel, residual in parts:
            white = panel.whiten(residual, time) * panel.scales
            direction, lengths = panel.offset(time)
            squares += np.vdot(white, white) - np.square((white * direction).sum(axis=-1)).sum()
            rows = len(panel.scales) / len(panel.weights)
            shrinkage = np.log1p(-np.exp(-2 * panel.gaps / time)).sum() if time else 0
            volume += rows * (shrinkage + np.log(lengths).sum())
            count += rows * np.count_nonzero(panel.weights) - len(panel.scales)
        return count * np.log(squares) + volume

    step, plain = typical_gap(panels), deviance(0)
    if deviance(step / 3) > plain + EVIDENCE_FOR_CORRELATION / 10:  # it only gets worse from 0
        return 0.0
    from scipy.optimize import minimize_scalar

    bounds = np.log(0.15), np.log(max(span / step, 1))
    best = minimize_scalar(
        lambda log: deviance(step * np.exp(log)), bounds=bounds, options={"xatol": 0.02}
    )
    return float(step * np.exp(best.x)) if plain - best.fun > EVIDENCE_FOR_CORRELATION else 0.0


def profile_and_discounts(
    experiment: Experiment, noise: Noise, fitted: Array, copies: Array
) -> dict[str, Array | None]:
    """Those of the two that have changed. `fitted` is less the ambient level."""
    readings, changes = experiment.readings, dict[str, Array | None]()
    gains = 1 if noise.frame_gains is None else noise.frame_gains[readings.time_index]
    copies = copies * gains / (1 if readings.sd is None else readings.sd)
    old = np.ones(len(readings)) if noise.discounts is None else noise.discounts
    before = np.ones(len(readings)) if noise.profile is None else noise.profile
    squares = np.square(copies * old).sum(axis=0)
    lag_one = np.exp(-experiment.step / noise.correlation_time) if noise.correlation_time else 0
    profile = _profile(
        squares, _features(experiment, fitted, gains), (1 - lag_one**2) / (1 + lag_one**2)
    )
    after = np.ones(len(readings)) if profile is None else profile
    if np.log(after / before).std() > SAME_PROFILE:
        changes["profile"], before = profile, after
    unit = before * max(float(np.median(np.abs(copies[0] / before))) / MAD, experiment.least_noise)
    z = copies[0] / unit
    far = np.abs(z) * (experiment.times[readings.time_index] > 0)
    if experiment.has_series and far.max() > SPIKE:
        from scipy.ndimage import median_filter

        # What a wrong model leaves, or a jump, does not stand out from the readings either side.
        jut = readings.values - median_filter(readings.values, 5, mode="mirror")
        jut = jut / (unit if readings.sd is None else unit * readings.sd)
        far = np.minimum(far, np.abs(z - median_filter(z, 5, mode="mirror"))) * (
            jut * z > 0.3 * z**2
        )
    new = (SPIKE / np.maximum(far, SPIKE)) ** 2
    if np.abs(new**2 - old**2) @ z**2 > SAME_DISCOUNTS * np.square(new * z).sum():
        changes["discounts"] = new if new.min() < 1 else None
    return changes


def _features(experiment: Experiment, fitted: Array, gains: Array | int) -> list[Array]:
    """What the variance may be a sum of: a floor, shot noise, and noise in proportion."""
    camera, ambient, dimness = experiment.raw.camera, experiment.equation.ambient, np.ones(1)
    if camera is not None and camera.brightness is not None:
        own = 1 / camera.brightness
        own = own if experiment.means is None else experiment.means @ own
        dimness = own[experiment.readings.sensor_index]
    signals = [np.abs(gains * each) for each in [fitted, *[fitted + ambient] * bool(ambient)]]
    floor = np.ones(len(fitted)) * dimness**2
    return [floor, *(each * dimness for each in signals), *(each**2 for each in signals)]


def _profile(squares: Array, features: list[Array], independent: float) -> Array | None:
    """The sd of each reading over the typical one, by a gamma regression with positive weights."""
    some = slice(None, None, 1 + len(squares) // ENOUGH_READINGS)
    sizes = [each[some].mean() + 1e-300 for each in features]
    table = np.column_stack([each[some] / size for each, size in zip(features, sizes)])
    y = squares[some] / squares[some].mean()
    ranks = np.argsort(np.argsort(y)) / len(y) - 0.5  # which heavy tails cannot sway
    centred = table - table.mean(axis=0)
    scores = (ranks @ centred) ** 2 * 12 / (np.square(centred).sum(axis=0) + 1e-9)
    if scores.max() * independent < EVIDENCE_FOR_PROFILE / 2:
        return None
    from scipy.optimize import nnls

    variance = np.ones(len(y))
    for _ in range(8):
        ratios = np.minimum(y / variance, max(WINSOR, np.quantile(y / variance, 0.98)))
        weights = nnls(table / variance[:, None], ratios / ratios.mean())[0]
        variance = np.sqrt(variance * (table @ weights + LEAST_PROFILE**2))
    ratios = np.minimum(y / variance, WINSOR * np.mean(ratios))
    variance *= ratios.mean()
    ratios /= ratios.mean()
    gain = (len(y) * np.log(np.mean(ratios * variance)) - np.log(variance).sum()) * 2 / ratios.var()
    if gain * independent < EVIDENCE_FOR_PROFILE:
        return None
    whole = LEAST_PROFILE**2 + sum(w / size * f for w, size, f in zip(weights, sizes, features))
    return np.sqrt(whole / np.mean(whole))


def sensor_scales(
    gram: Array, pulls: Array, kinds: Indices, scales: Array, learned: list[int]
) -> Array:
    """The most likely sd of each kind of sensors' own effects, in units of the noise.

    For each sensor, `gram` has the products of its whitened columns, and `pulls` their products
    with the copies of its whitened residuals. `kinds` has the kind of each column.
    """

    def climbed(scales: Array, order: list[int]) -> Array:
        for _ in range(MOST_SWEEPS):
            before = scales.copy()
            for kind in order:
                scales[kind] = _sensor_scale(gram, pulls, kinds == kind, scales[kinds])
            if np.allclose(scales, before, rtol=0.01, atol=0):
                break
        return scales

    def evidence(scales: Array) -> float:
        unit = scales[kinds][:, None]
        precision = unit * gram * unit.T + np.eye(len(unit))
        fit = np.vdot(unit * pulls, np.linalg.solve(precision, unit * pulls))
        cost = EVIDENCE_FOR_SENSOR_SCALE * np.count_nonzero(scales)
        return float(fit - np.linalg.slogdet(precision)[1].sum() - cost)

    # Where u varies little, gains and offsets imitate each other, and whichever came first stays.
    afresh = np.where(np.isin(np.arange(len(scales)), learned), 0, scales)
    own, other = climbed(scales.copy(), learned), climbed(afresh, learned[::-1])
    return other if evidence(other) > evidence(own) + 1 else own


def _sensor_scale(gram: Array, pulls: Array, own: Mask, scales: Array) -> float:
    """Of some columns, with the others' scales held."""
    unit = np.where(own, 0, scales)[:, None]
    others = np.linalg.solve(unit * gram * unit.T + np.eye(len(unit)), unit * gram[:, :, own])
    explained = (unit * others).mT
    information, axes = np.linalg.eigh(gram[:, own][:, :, own] - explained @ gram[:, :, own])
    scores = np.square(axes.mT @ (pulls[:, own] - explained @ pulls)).sum(axis=-1).ravel()
    information = np.maximum(information.ravel(), 0)
    if not information.any():
        return float(scales[own][0])
    trials = np.geomspace(1e-3, 1e8, 100)[:, None] / information.mean()
    growth = 1 + trials * information
    gains = (trials * scores / growth - np.log(growth)).sum(axis=1)
    return float(np.sqrt(trials[gains.argmax(), 0]) * (gains.max() > EVIDENCE_FOR_SENSOR_SCALE))


def sensors_share_errors(
    readings: Observations, white: Array, step: float, widths: tuple[int, ...]
) -> bool:
    """Whether whitened residuals of different sensors agree, in sums over this many scans."""
    scans = ((readings.times - readings.times[0]) / step + 1e-3).astype(int)[readings.time_index]
    white = np.clip(white / white.std(), -3, 3)
    for width in widths:
        cells, index = np.unique(
            scans // width * len(readings.sensors) + readings.sensor_index, return_inverse=True
        )
        means, when = np.bincount(index, white), cells // len(readings.sensors)
        sums, squares, fourths = (np.bincount(when, means**power) for power in (1, 2, 4))
        variance, count = np.sum(squares**2 - fourths), np.count_nonzero(squares)
        chance = (chdtri(count, SHARED_BY_CHANCE) - count) * np.sqrt(variance / count)
        if np.sum(sums**2 - squares) > chance + 1e-6:
            return True
    return False
