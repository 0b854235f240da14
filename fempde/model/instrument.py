"""The effects of real sensors and cameras. White noise has none."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from fempde.arrays import Array
from fempde.bayes.priors import Block, Scale
from fempde.model.effects import Anchor, Effect, Limit
from fempde.model.experiment import Experiment
from fempde.model.sensors import Sensors
from fempde.pde.space import Space

GREATEST_GAIN = 0.1  # public student rods show gains this far apart
GREATEST_SHIFT = 0.02  # of the sensors' extent
GREATEST_LAG = 0.005  # of the record, or one step in time if that is under four times as much
SLAB = 500  # the ratio of the greatest scale of each kind to the least
BEYOND = 4  # how far past those limits a challenge looks
SELDOM = 0.999  # the prior's spike, for what the user has ruled out or is out of range
DRIFT_TERMS = 8
MOST_DRIFTING = 24  # one drifting sensor among few looks like a wild f; among many it is noise
FEWEST_FOR_DRIFTS = 40  # readings a sensor
SMOOTH_FRAME_GAINS = 24
MOST_SHARED_TERMS = 360
LIGHTING_DEGREE = 4

KEYS = {"gains": "gain_sd", "lags": "lag_sd", "positions": "position_sd"}


def instrument(experiment: Experiment, shared: bool) -> Iterator[Effect]:
    """`shared` asks for errors that the sensors share, which cost too much to carry unasked."""
    if experiment.raw.n:
        return
    yield from _slow_errors(experiment)
    yield from _calibration(experiment)
    if experiment.raw.camera is not None and experiment.has_series:
        yield _frame_gains(experiment)
        if experiment.raw.camera.brightness is None:
            yield _lighting(experiment)
    elif shared:
        yield _shared_errors(experiment)


def frame_basis(experiment: Experiment) -> Array:
    """Orthonormal smooth functions of the frames, by (time, function), finest at the start."""
    count = min(len(experiment.times), SMOOTH_FRAME_GAINS)
    if count == len(experiment.times):
        return np.eye(count)
    warped = np.linspace(0, 1, len(experiment.times)) ** 0.7
    return np.linalg.qr(np.cos(np.pi * np.outer(warped, np.arange(count))))[0]


def _slow_errors(experiment: Experiment) -> Iterator[Effect]:
    """Each sensor's offset and drift. Stated noise rules them out, until the readings insist."""
    count, noise, times = len(experiment.readings.sensors), experiment.noise_size, experiment.times

    def effect(name: str, series: Array, prior: Block, standing: bool = True) -> Effect:
        def columns(anchor: Anchor) -> Array:
            return anchor.everywhere(series)

        return Effect(name, prior, columns, standing, per_sensor=True, series=series, hides=False)

    level, ones = np.ones((len(times), 1)), np.ones(count)
    if stated := experiment.stated_sd("offset_sd"):
        yield effect("offsets", level, Block.fixed(0 * ones, stated))
    elif experiment.has_series and experiment.learns_noise:
        yield effect("offsets", level, Block.scaled(ones, Scale(noise, 3.5)))
    elif experiment.has_series and stated is None:
        prior = Block.spike_and_slab(ones, noise / 10, max(experiment.spread, 10 * noise), SELDOM)
        yield effect("offsets", level, prior, standing=False)
    long = len(experiment.readings) >= FEWEST_FOR_DRIFTS * count
    if experiment.learns_noise and long and count <= MOST_DRIFTING:
        # Like a random walk. The guess is so low that drifts count only when the data insist.
        k = np.arange(1, DRIFT_TERMS + 1)
        cosines = np.sqrt(2) * np.cos(np.pi * np.outer(times / experiment.span, k))
        yield effect("drifts", cosines, Block.scaled(np.repeat(1 / k, count), Scale(noise / 30, 3)))


def _calibration(experiment: Experiment) -> Iterator[Effect]:
    """Gains, lags and positions: each as stated or learned, and then tried beyond that."""
    # A record whose readings crowd at its start has the time scale of those.
    sensors, span = experiment.readings.sensors, min(experiment.span, 6.5 * experiment.early)
    count, dimension = sensors.shape
    extent = float(np.linalg.norm(np.ptp(sensors, axis=0)))
    longest = float(np.clip(experiment.step, GREATEST_LAG * span, 4 * GREATEST_LAG * span))
    at_points = experiment.raw.camera is None and not experiment.has_regions
    kinds: list[tuple[str, Callable[[Anchor], Array], int, float]] = [
        ("gains", lambda anchor: anchor.solution[None], 1, GREATEST_GAIN * (count > 1)),
        ("lags", _lag_columns, 1, longest * at_points),
        ("positions", _shift_columns(experiment), dimension, GREATEST_SHIFT * extent * at_points),
    ]
    if count == 1 and at_points and experiment.stated_sd("position_sd") is None:
        yield _lone_position(experiment)
    # Fewer sensors can rule less out, so less of their prior is at zero.
    at_zero = float(np.clip(count**2 / 72, 1 / 8, 1 / 2)) if count > 1 else 0.5
    for name, columns, width, greatest in kinds:
        ones, stated = np.ones(width * count), experiment.stated_sd(KEYS[name])
        gains = np.ones((1, count)) if name == "gains" else None
        effect = Effect(name, Block.fixed(0 * ones, stated or 1), columns, True, True, gains)
        testable = experiment.has_series and greatest > 0
        if stated:
            yield effect
        elif testable and stated is None:
            yield replace(
                effect, prior=Block.spike_and_slab(ones, greatest / SLAB, greatest, at_zero)
            )
        if testable and count > 1:
            allowed = 2 * greatest if stated is None else max(2 * stated, greatest / SLAB)
            most, spike = max(BEYOND * greatest, 2 * allowed), SELDOM if stated is None else 0.98
            prior = Block.spike_and_slab(ones, allowed, most, spike)
            limit = Limit(0, _too_large(name, count, stated))
            yield replace(effect, name=f"larger {name}", prior=prior, standing=False, limit=limit)


def _lone_position(experiment: Experiment) -> Effect:
    """One sensor's place can seldom be told from D, so it is as stated, with a sensitivity."""
    sides = np.ptp(experiment.domain.bounds, axis=1)

    def sensitivities(pull: Array, testable: bool) -> dict[str, float]:
        names = (f"the sensor's {axis}, as a share of the domain" for axis in "xyz")
        return {name: -float(each) for name, each in zip(names, pull * sides) if abs(each) > 0.005}

    prior = Block.spike_and_slab(sides, GREATEST_SHIFT / SLAB, GREATEST_SHIFT, SELDOM)
    columns = _shift_columns(experiment)
    return Effect("positions", prior, columns, per_sensor=True, sensitivities=sensitivities)


def _too_large(name: str, count: int, stated: float | None) -> Callable[[Array], str]:
    def sentence(errors: Array) -> str:
        size = float(np.sqrt(errors @ errors / count))
        than = "is usual" if stated is None else f"`{KEYS[name]} = {stated:g}` allows"
        return (
            f"The sensors' {name} seem to be off by more than {than}. Check them, or if they are "
            f"known no better, put `{KEYS[name]} = {size:.1g}` in [data]."
        )

    return sentence


def _lag_columns(anchor: Anchor) -> Array:
    """A sensor that lags by s shows u - s du/dt + s^2 d2u/dt2 - ..."""
    first, second = map(anchor.evaluation.shown, anchor.basis.derivatives)
    return (anchor.values.get("lags", 0.0) * second - first)[None]


def _shift_columns(experiment: Experiment) -> Callable[[Anchor], Array]:
    @cache
    def along_axes(space: Space) -> list[Sensors]:
        slopes = space.slopes(*experiment.located(space.mesh))
        return [Sensors.of(slope, space.comm, experiment.means) for slope in slopes]

    def columns(anchor: Anchor) -> Array:
        evaluation = anchor.evaluation
        seen, start = (
            np.array([each(field) for each in along_axes(anchor.system.space)])
            for field in (evaluation.trajectory.vectors, evaluation.initial_field[None])
        )
        return anchor.basis.reduce @ evaluation.with_immobile(evaluation.mixed(seen, start[:, 0]))

    return columns


def _shared_errors(experiment: Experiment) -> Effect:
    """One more series, with its own size and correlation time, in its first cosines."""
    step, sensors = experiment.step, len(experiment.readings.sensors)
    length = round(experiment.span / step) + 1
    k = np.arange(min(length, MOST_SHARED_TERMS, max(8, 100_000 // sensors)))
    angles = np.pi * np.outer(experiment.times + step / 2, k) / (experiment.span + step)
    series = np.cos(angles) * np.sqrt(np.where(k, 2, 1) / length)
    scales = Scale(experiment.noise_size, 2.5), Scale(np.sqrt(length) / 3, 2)
    prior = Block.autoregression(len(k), length, *scales)
    return Effect(
        "shared errors",
        prior,
        lambda anchor: anchor.everywhere(series),
        True,
        series=series,
        hides=False,
    )


def _frame_gains(experiment: Experiment) -> Effect:
    """The part of the frames' log gains that the equation could imitate. `Noise` has the rest."""
    smooth = frame_basis(experiment)

    def columns(anchor: Anchor) -> Array:
        vectors = anchor.basis.vectors
        ambient = experiment.equation.ambient * vectors.sum(axis=0)[:, None]
        return (vectors.T * smooth.T[:, None]) @ vectors @ (anchor.solution + ambient)

    prior = Block.scaled(np.ones(smooth.shape[1]), Scale(1e-3, 2.5))
    return Effect("frame gains", prior, columns, standing=True, hides=False)


def _lighting(experiment: Experiment) -> Effect:
    """A smooth gain over a frame that has no reference image."""
    x = experiment.readings.sensors
    x = 2 * (x - x.min(axis=0)) / np.maximum(np.ptp(x, axis=0), 1e-300) - 1
    tables = np.polynomial.legendre.legvander(x.T, LIGHTING_DEGREE)
    powers = np.array(list(np.ndindex(*[LIGHTING_DEGREE + 1] * x.shape[1])))
    powers = powers[(powers.sum(axis=1) > 0) & (powers.sum(axis=1) <= LIGHTING_DEGREE)]
    gains = np.prod([table[:, own].T for table, own in zip(tables, powers.T)], axis=0)
    prior = Block.scaled(powers.sum(axis=1) ** -1.5, Scale(3e-3, 2.5))
    return Effect(
        "lighting",
        prior,
        lambda anchor: gains[:, None] * anchor.solution,
        True,
        gains=gains,
        hides=False,
    )
