"""The shape of a long record's noise: its memory, rough ends, and what the sensors share.

The residuals cannot tell these apart one at a time, so they take a step of scoring together, on the
likelihood with the ends integrated out.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fempde.arrays import Array
from fempde.model.kalman import Error
from fempde.model.likelihood import RunLikelihood
from fempde.model.long_record import LongRecord

EVIDENT = 3.5  # in sd: a new component enters from here
SAME_SIZE = 0.4  # a change of variance that changes little: by this share, or within 2 sd
SAME_MEMORY = 0.15  # and the same for one less the correlation of neighbouring readings
STEEPEST_FALL = 0.15  # of either, in one step
OWN, MEMORY = 0, 1  # among the unknowns: the variance of the own noise's shocks, and their memory


def scored_noise(part: RunLikelihood, x: Array) -> dict[str, Any]:
    """The fields of the noise that have changed."""
    record, noise, ends = part.record, part.noise, part.run.ends
    if record is None or ends is None:
        return {}
    experiment = part.run.experiment
    memory = np.exp(-experiment.step / noise.correlation_time) if noise.correlation_time else 0.0
    residual = part.residual(x, part.evaluate(x)) / noise.sd
    scores, information = _scores(record, residual, memory)
    old = np.array([1, memory, *(noise.components.get(name, 0.0) ** 2 for name in record.names)])
    noticed = 2 / np.sqrt(np.diagonal(information))
    least, most = np.where(old > noticed, STEEPEST_FALL * old, 0), np.full(len(old), np.inf)
    most[MEMORY] = 1 - max(STEEPEST_FALL * (1 - memory), experiment.step / experiment.span)
    # An end is no rougher between its knots than it is from one to the next.
    strides = np.diff(ends.powers[:, 0], axis=0).var(axis=0) / (noise.sd * record.unit) ** 2
    most[2 : 2 + len(strides)] = strides
    free = np.ones(len(old), bool)
    free[OWN] = experiment.learns_noise
    exact = noise.sd < 3 * experiment.least_noise
    free[MEMORY] = experiment.learns_noise and not exact
    new = _bounded_step(old, scores, information, free, least, most)

    variance = new[OWN] * (1 - memory**2) / (1 - new[MEMORY] ** 2)
    same = np.maximum(SAME_SIZE * np.maximum(old, new), noticed)
    same[MEMORY] = max(SAME_MEMORY * (1 - memory), noticed[MEMORY])
    drifted = abs(np.log(noise.sd / (noise.scored_sd or experiment.first_noise.sd))) > SAME_SIZE
    if (np.abs(new - old) <= same)[MEMORY:].all() and not drifted:
        return {}
    sizes = zip(record.names, np.sqrt(new[2:] / variance).tolist())
    sd = max(noise.sd * float(np.sqrt(variance)), experiment.least_noise * experiment.learns_noise)
    return {
        "sd": sd,
        "scored_sd": sd,
        "correlation_time": _time(new[MEMORY], experiment.step),
        "components": {name: size for name, size in sizes if size},
    }


def _time(memory: float, step: float) -> float:
    return float(-step / np.log(memory)) if memory else 0.0


def _bounded_step(
    old: Array, scores: Array, information: Array, free: Array, least: Array, most: Array
) -> Array:
    """Newton's step, in which the unknown that is farthest out of bounds is held, until none is."""
    new, free = old.copy(), free.copy()
    while free.any():
        covariance, sd = np.linalg.inv(information[np.ix_(free, free)]), np.ones(len(old))
        sd[free] = np.sqrt(np.diagonal(covariance))
        new[free] = old[free] + covariance @ (scores - information @ (~free * (new - old)))[free]
        lack = np.where(old > 0, least, EVIDENT * sd) - new
        excess = np.where(free, np.maximum(lack, new - most) / sd, 0)
        if excess[worst := excess.argmax()] <= 0:
            break
        free[worst], new[worst] = False, most[worst]
        if lack[worst] > 0:
            new[worst] = min(least[worst], most[worst])
    return new


def _scores(record: LongRecord, residual: Array, memory: float) -> tuple[Array, Array]:
    """With the information: the mean of the expected one and the residual's own, which is the
    larger in a wrong model.
    """
    whiten, own, nudge = record.whiten, record.own, 1e-3 * (1 - memory)
    nudged = record.own_with(_time(memory + nudge, record.run.experiment.step))

    def covariance(error: Error, series: Array) -> Array:
        return error(error.transposed(series))

    def by_memory(series: Array) -> Array:
        growth = (1 - memory**2) / (1 - (memory + nudge) ** 2)
        return (growth * covariance(nudged, series) - covariance(own, series)) / nudge

    derivatives: list[Callable[[Array], Array]] = [partial(covariance, own), by_memory]
    derivatives += [partial(covariance, record.component(name)) for name in record.names]
    pulls = whiten.transposed(np.vstack([residual, record.probes()]))
    pulls[1:] /= np.sqrt(len(pulls) - 1)
    changes = np.array([each(pulls) for each in derivatives])
    squares = np.einsum("kci,ci->kc", changes, pulls)
    white = whiten(changes.reshape(-1, len(residual))).reshape(len(changes), -1)
    information = white @ white.T / 4
    information += np.diag(1e-9 * np.diagonal(information) + 1e-100)
    return (squares[:, 0] - squares[:, 1:].sum(axis=1)) / 2, information
