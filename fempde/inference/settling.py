"""The mode for one plan, found in turn with the hyperparameters and the noise."""

from dataclasses import replace

import numpy as np

from fempde.arrays import Array
from fempde.bayes.descent import descend
from fempde.bayes.diffusivity import Diffusivity
from fempde.bayes.evidence import learn
from fempde.inference.mode import Mode
from fempde.model.likelihood import Jacobian, ReadingsLikelihood
from fempde.model.model import Model
from fempde.model.noise import Noise, correlation_time, offset_sd, typical_gap

MOST_JACOBIANS = 25
STEPS_PER_JACOBIAN = 4


def settle(
    model: Model, x: Array, hyper: Array, noise: Noise, jacobian: Jacobian | None = None
) -> Mode:
    """Alternate between the mode and what is learned, with as few Jacobians as will do."""
    likelihood, experiment = model.likelihood(noise), model.experiment
    damp_hyper, damp_time = Damper(len(hyper)), Damper(1)
    visited, wander = [], np.inf
    for _ in range(MOST_JACOBIANS):
        mode = anchor = Mode.linearised(model, likelihood, x, hyper, jacobian)
        jacobian = None
        for _ in range(STEPS_PER_JACOBIAN):
            # Learning needs a slope and a gram from the same point, so it stays at the anchor.
            learned, _ = learn(anchor.quadratic, model.prior, mode.hyper, 6)
            before, mode = mode, _descended(replace(mode, hyper=damp_hyper(mode.hyper, learned)))
            if experiment.learns_noise:
                mode = mode.with_noise(_sizes_of_noise(mode))
                anchor = anchor.with_noise(mode.noise)
            if _alike(mode, before) or not _near(mode, 4):
                break
        x, hyper, likelihood = mode.x, mode.hyper, mode.likelihood
        if experiment.learns_noise and experiment.has_series:
            likelihood = _with_correlation(mode, damp_time)
        if likelihood is mode.likelihood and _alike(mode, before) and _near(mode, 1):
            return mode
        # What is learned may circle for ever among choices that theta cannot tell apart.
        visited.append(x[0])
        wander = np.ptp(visited[-4:]) / np.sqrt(mode.law.variance[0])
        if len(visited) >= 10 and wander < 0.1:
            break
    return replace(Mode.linearised(model, likelihood, x, hyper), settled=bool(wander < 0.5))


class Damper:
    """Ends the cycles of a fixed-point iteration: a value that turns back goes at most half way."""

    def __init__(self, size: int) -> None:
        self._last, self._limit = np.zeros(size), np.full(size, np.inf)

    def __call__(self, old: Array, new: Array) -> Array:
        turned = (new - old) * self._last < 0
        self._limit = np.where(turned, np.abs(self._last) / 2 + 0.01, 1.5 * self._limit)
        step = np.clip(new - old, -self._limit, self._limit)
        self._last = np.where(step != 0, step, self._last)
        return old + step


def _descended(mode: Mode) -> Mode:
    prior, theta = mode.model.prior, mode.model.theta
    reach = np.full(len(mode.x), np.inf)
    if isinstance(theta, Diffusivity):  # at most a factor of e^1.5: far off, the misfit is flat
        reach[0] = 1.5 / max(theta.slope(mode.x[0]) / theta(mode.x[0]), 1)
    misfit = mode.likelihood.misfit
    moved = descend(misfit, mode.quadratic, prior.mean, mode.variance, mode.law.solve, reach=reach)
    return replace(mode, quadratic=moved)


def _alike(mode: Mode, before: Mode) -> bool:
    """Whether a step changed nothing that matters."""
    new, old = mode.noise, before.noise
    length = np.median(mode.likelihood.lengths, keepdims=True)
    weights = np.r_[new.mean_precision(length) / old.mean_precision(length), (old.sd / new.sd) ** 2]
    return mode.law.distance(mode.x - before.x) < 0.1 and np.abs(np.log(weights)).max() < 0.05


def _near(mode: Mode, slack: float) -> bool:
    """Whether the Jacobian still serves: as well as at a typical draw, or to a few %."""
    first = mode.jacobian.point
    step, places = mode.x - first, mode.model.places
    if mode.law.distance(step) < slack**2 * max(1, mode.fitted_numbers / 4):
        return True
    theta = mode.model.theta
    changes = [np.linalg.norm(step[places["absorption"]]) / 0.1]
    if isinstance(theta, Diffusivity):
        changes.append(abs(np.log(theta(mode.x[0]) / theta(first[0]))) / 0.02)
    for place in (places["initial"], places["boundary"]):
        changes.append(
            np.linalg.norm(step[place]) / (0.02 * np.linalg.norm(mode.x[place][1:]) + 1e-300)
        )
    return bool(max(changes) < slack)


def _sizes_of_noise(mode: Mode, likelihood: ReadingsLikelihood | None = None) -> Noise:
    """The sd of the noise and of the offsets, allowing for how much of them the fit absorbs."""
    likelihood, experiment = likelihood or mode.likelihood, mode.model.experiment
    residuals = likelihood.residuals(mode.model.forward(mode.x))
    means = np.concatenate([rows[0] for rows in residuals])
    squares = sum(np.square(rows[1:]).sum() for rows in residuals) + likelihood.rest
    free = len(experiment.readings) - mode.fitted_numbers
    if not experiment.has_series:
        return Noise(max(np.sqrt((squares + means @ means) / max(free, 1)), experiment.least_noise))
    spread = np.square(mode.law.root.T @ mode.jacobian.means).sum(axis=0)
    leverages = spread * mode.noise.mean_precision(mode.likelihood.lengths)
    free -= len(means) - float(leverages.sum())
    sd = max(float(np.sqrt(squares / max(free, 1))), experiment.least_noise)
    offsets = offset_sd(means, leverages, likelihood.lengths, sd) if len(means) > 1 else 0.0
    return Noise(sd, likelihood.noise.correlation_time, offsets)


def _with_correlation(mode: Mode, damp: Damper) -> ReadingsLikelihood:
    """The likelihood with the correlation time learned anew, or as it is if that hardly moved."""
    experiment, likelihood, forward = mode.model.experiment, mode.likelihood, mode.model.forward
    signs = np.random.default_rng(0).choice([-1, 1], (3, len(mode.x))) / np.sqrt(3)
    source = mode.jacobian.source
    errors = source.series(source.model(mode.jacobian.point).tangent(signs @ mode.law.root.T))
    fitted = likelihood.series(forward(mode.x).amplitudes[None])
    series = [np.vstack(both) for both in zip(fitted, errors)]
    for panel, own in zip(experiment.panels, series):
        own[0] -= panel.values
    old, new = (
        mode.noise.correlation_time,
        correlation_time(experiment.panels, series, experiment.span),
    )
    step = typical_gap(experiment.panels)
    logs = np.log1p(np.array([[old], [new]]) / step)
    if abs((damped := damp(*logs)[0]) - logs[0, 0]) <= 0.05:
        return likelihood
    time = float(step * np.expm1(damped)) if damped > 0.01 else 0.0
    likelihood = likelihood.with_noise(replace(mode.noise, correlation_time=time))
    return likelihood.with_noise(_sizes_of_noise(mode, likelihood))
