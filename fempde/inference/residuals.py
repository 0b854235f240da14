"""The noise of one run, learned from what its fit leaves over."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import chdtri

from fempde.arrays import Array
from fempde.bayes.priors import Block
from fempde.inference import noise_shapes
from fempde.inference.components import scored_noise
from fempde.inference.estimate import MapEstimate
from fempde.model.compression import Statistic
from fempde.model.instrument import frame_basis
from fempde.model.likelihood import RunLikelihood
from fempde.model.noise import Noise
from fempde.model.series import Panel

PROBES = 3  # draws of the fit's own error, which make up for the noise that it has absorbed
GROSS_MISFIT = 4.0  # in variance, over the readings' own roughness
SAME_SHAPE = 0.05  # in the log of a correlation time, a profile or a weight


@dataclass(frozen=True, eq=False)
class Residuals:
    """`copies` is by (copy, reading): the readings less the fit, and then the probes.

    The readings are over their frames' gains, and `fitted` is less the ambient level.
    """

    panels: list[Panel]
    fitted: Array
    copies: Array
    sensor_scales: dict[str, float]  # learned anew, of the effects that are in the noise
    sensor_values: dict[str, Array]  # their posterior means, by (column, sensor)

    @staticmethod
    def of(estimate: MapEstimate, run: int, directions: Array | None = None) -> Residuals:
        """`directions` of the model's coordinates take the place of the probes."""
        part, own = estimate.likelihood.parts[run], estimate.model.indices[run]
        probing = directions is None
        if directions is None:
            signs = np.random.default_rng(0).choice([-1, 1], (PROBES, len(estimate.x)))
            directions = signs / np.sqrt(PROBES) @ estimate.law.root.T
        both = np.concatenate(
            [part.coefficients(estimate.x[own])[None], part.tangent(directions[:, own])]
        )
        scales, values = _take_off_sensor_effects(part, both)
        panels = part.plain.panels
        series = np.empty((len(both), len(part.run.experiment.readings)))
        fitted = np.empty(series.shape[1])
        for panel in panels:
            own_series = panel.predict(part.run.basis.vectors, both)
            fitted[panel.readings] = own_series[0]
            own_series[0] = panel.values - own_series[0]
            series[:, panel.readings] = own_series
        if part.record:
            fitted += part.record.keep_own_noise(series, part.noise.sd * probing)
        return Residuals(panels, fitted, series, scales, values)

    def whitened(self, correlation_time: float) -> Array:
        """The copies as they would be for independent noise of sd one."""
        white = np.empty_like(self.copies)
        for panel in self.panels:
            real = np.broadcast_to(panel.weights > 0, panel.readings.shape)
            own = panel.scales * panel.whiten(self.copies[:, panel.readings], correlation_time)
            white[:, panel.readings[real]] = own[:, real]
        return white


def noise_sd(estimate: MapEstimate, run: int) -> float:
    """Allowing for how much of the noise the fit absorbs."""
    part, experiment = estimate.likelihood.parts[run], estimate.runs[run].experiment
    if not experiment.learns_noise:
        return part.noise.sd
    return max(
        part.noise.sd * np.sqrt(reduced_chi_square(estimate, run)[0]), experiment.least_noise
    )


def reduced_chi_square(estimate: MapEstimate, run: int) -> tuple[float, float]:
    """And its degrees of freedom."""
    part, x = estimate.likelihood.parts[run], estimate.own(run)
    squares: Any = 2 * estimate.quadratic.value
    if len(estimate.runs) > 1:
        residual = part.residual(x, part.evaluate(x))
        squares = (residual @ residual + part.statistic.rest) / part.noise.sd**2
    free = len(part.run.experiment.readings) - estimate.fitted_numbers(run)
    free -= part.record.absorbed if part.record else 0
    return squares / max(free, 1), free


def reshaped_noise(estimate: MapEstimate, run: int, damp: Callable[[Array, Array], Array]) -> Noise:
    """The noise with its shape learned anew. It is the same object if that has hardly changed."""
    part = estimate.likelihood.parts[run]
    noise, experiment, first_look = part.noise, part.run.experiment, part.run.plan.first_look
    learns = experiment.learns_noise and not first_look
    further = scored_noise(part, estimate.own(run))
    if not (learns or part.run.in_noise or "frame gains" in part.columns):
        return replace(noise, **further) if further else noise
    found, changes = Residuals.of(estimate, run), dict[str, Any]()
    if "frame gains" in part.columns and (gains := _frame_gains(estimate, run, found)) is not None:
        changes["frame_gains"] = gains
    sd = noise.sd
    if learns and noise.sd > 3 * experiment.least_noise:
        changes |= noise_shapes.profile_and_discounts(experiment, noise, found.fitted, found.copies)
        if experiment.has_series and not part.record:
            series = [found.copies[:, panel.readings] for panel in found.panels]
            time = noise_shapes.correlation_time(found.panels, series, experiment.span)
            logs = np.log1p(np.array([[noise.correlation_time], [time]]) / experiment.step)
            if abs((damped := damp(*logs)[0]) - logs[0, 0]) > SAME_SHAPE:
                changes["correlation_time"] = float(experiment.step * np.expm1(damped)) * bool(
                    damped > 0.01
                )
        if changes:
            shaped = replace(noise, **changes)
            own = shaped.applied(experiment.readings).sd
            sd = float(np.sqrt(np.square(found.copies / (1 if own is None else own)).sum(0).mean()))
    if _weights_differ(part, found.sensor_scales):
        changes["sensor_scales"] = found.sensor_scales
    changes |= further
    return replace(replace(noise, sd=sd), **changes) if changes else noise


def shares_errors(estimate: MapEstimate, run: int) -> bool:
    """Whether the sensors have errors in common that the model lacks."""
    own, noise = estimate.runs[run], estimate.noises[run]
    experiment = own.experiment
    several = experiment.has_series and len(experiment.readings.sensors) > 1
    ruled_out = experiment.raw.n or experiment.raw.camera or experiment.design or own.plan.pieces
    exact = experiment.learns_noise and noise.sd < 3 * experiment.least_noise
    if not several or ruled_out or exact or "shared errors" in own.plan.included:
        return False
    # A first look leaves smooth misfits, so there only the steps between readings count.
    excess = reduced_chi_square(estimate, run)[0] * (noise.sd / experiment.first_noise.sd) ** 2
    if own.plan.first_look and excess > GROSS_MISFIT:
        return False
    time = 10 * experiment.step if own.plan.first_look else noise.correlation_time
    white = Residuals.of(estimate, run, np.zeros((0, len(estimate.x)))).whitened(time)[0]
    widths = (1,) if own.plan.first_look else (1, 8)
    return noise_shapes.sensors_share_errors(experiment.readings, white, experiment.step, widths)


def _frame_gains(estimate: MapEstimate, run: int, found: Residuals) -> Array | None:
    """New gains of the frames, if they have moved. The residuals lose the flicker that is found."""
    part = estimate.likelihood.parts[run]
    experiment, noise = part.run.experiment, part.noise
    readings, smooth = noise.applied(experiment.readings), frame_basis(experiment)
    u = found.fitted + experiment.equation.ambient
    weighted = u / (noise.sd if readings.sd is None else noise.sd * readings.sd) ** 2
    precision = np.bincount(readings.time_index, weighted * u) + 1e-300
    rough = np.bincount(readings.time_index, weighted * found.copies[0]) / precision
    rough -= smooth @ (rough @ smooth)
    free = len(rough) - smooth.shape[1]
    if not free or rough**2 @ precision < chdtri(free, 1e-4):
        rough[:] = 0
    found.copies[0] -= rough[readings.time_index] * u
    old = np.zeros(len(rough)) if noise.frame_gains is None else np.log(noise.frame_gains)
    step = smooth @ (part.run.effect_values(estimate.own(run))["frame gains"] - old @ smooth)
    # A smooth step matters in the second order, and in the part of it that the basis lacks.
    if not rough.any() and np.abs(step).max() < 3e-3:
        return None
    return np.exp(old + step + rough)


def _take_off_sensor_effects(
    part: RunLikelihood, coefficients: Array
) -> tuple[dict[str, float], dict[str, Array]]:
    """Learns the scales of the effects that are in the noise, and adds their fit to `coefficients`.

    Those are the fit's and then the probes'. Returns the scales and the fitted effects.
    """
    effects, plain, sd = part.run.in_noise, part.plain, part.noise.sd
    if not effects or not isinstance(plain, Statistic):
        return {}, {}
    sizes = part.run.experiment.error_sizes
    columns = [
        sizes
        * (part.columns[each.name] if each.name in part.columns else each.columns(part.anchor))
        for each in effects
    ]
    kinds = np.repeat(np.arange(len(effects)), [len(each) for each in columns])
    rows, left = plain.predict(np.concatenate(columns)), -plain.predict(coefficients)
    left[0] += plain.values

    def by_sensor(these: Array) -> Array:
        sums = [
            [np.bincount(plain.sensor_of_row, a * b, plain.sensors) for b in these] for a in rows
        ]
        return np.moveaxis(np.array(sums), -1, 0)

    gram, pulls = by_sensor(rows), by_sensor(left)
    scales = np.array([_first_scale(each.prior, sd, part.noise, each.name) for each in effects])
    learned = [k for k, each in enumerate(effects) if len(each.prior.guess)]
    scales = noise_shapes.sensor_scales(gram, pulls / sd, kinds, scales, learned)
    unit = scales[kinds][:, None]
    values = unit * np.linalg.solve(unit * gram * unit.T + np.eye(len(unit)), unit * pulls)
    coefficients += np.einsum("skd,krs->drs", values, np.concatenate(columns))
    return (
        {each.name: float(scale) for each, scale in zip(effects, scales)},
        {each.name: sizes * values[:, kinds == k, 0].T for k, each in enumerate(effects)},
    )


def _first_scale(prior: Block, sd: float, noise: Noise, name: str) -> float:
    if len(prior.guess):
        return noise.sensor_scales.get(name, 0.0)
    return float(np.exp(prior.log_variance(prior.guess)[0] / 2)) / sd


def _weights_differ(part: RunLikelihood, scales: dict[str, float]) -> bool:
    for name, new in scales.items():
        old = part.noise.sensor_scales.get(name, 0.0)
        if not old or not new:
            if old or new:
                return True
            continue
        size = np.square(part.plain.predict(part.columns[name])).sum() / part.plain.sensors
        if abs(np.log((1 + size * new**2) / (1 + size * old**2))) > 3 * SAME_SHAPE:
            return True
    return False
