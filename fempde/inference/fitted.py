"""The first run's absorption and instrument, as the result holds them."""

from typing import Any

import numpy as np

from fempde.arrays import Array
from fempde.inference.draws import Draws
from fempde.inference.estimate import MapEstimate
from fempde.inference.residuals import Residuals
from fempde.model.instrument import KEYS, frame_basis
from fempde.pde.modes import laplace_modes
from fempde.pde.space import Space
from fempde.results.absorption import AbsorptionPosterior
from fempde.results.findings import NoiseEstimate, SensorErrors

EVIDENCE_FOR_VARIATION = 4.0  # with room for the two numbers that a field's prior learns


def fitted_absorption(
    estimate: MapEstimate, draws: Draws
) -> tuple[AbsorptionPosterior | None, Array | None, dict[str, Array]]:
    """With its least favourable direction, and the draws of its prior's learned scales."""
    run, model = estimate.runs[0], estimate.model
    if not run.plan.modes:
        return None, None, {}
    link = run.reported_link
    space, basis, prior = run.space, run.table(run.plan.modes), run.experiment.prior
    if space.comm.size > 1:
        space = Space(space.mesh, min(space.degree, 1 if space.unknowns > 100_000 else 4))
        basis = laplace_modes(run.experiment.domain, run.plan.modes)(space.nodes)
    place, to_modes = model.indices[0][run.places["absorption"]], run.with_freed(np.eye(len(basis)))
    varies = None
    if prior.form == "field":
        own = run.places["absorption"]
        held = model.mask(0, slice(own.start + 1, own.stop))
        varies = bool(-estimate.holding(held)[2] > EVIDENCE_FOR_VARIATION)
    absorption = AbsorptionPosterior(space, basis, draws.x[..., place] @ to_modes, link, varies)

    direction = None
    for k, target in enumerate(model.targets):
        if target.name == "D" and direction is None:
            # Along the posterior's ridge f falls by this much for each unit that theta rises.
            F, dF = np.array([estimate.x, estimate.columns[:, k]])[:, place] @ to_modes @ basis
            unit = 2 * estimate.sd[k] ** 2 * target.number.derivative(estimate.x[target.index])
            direction = -run.link.derivative(F) * dF / (unit + 1e-300)

    hypers = np.exp(draws.hypers[..., model.hyper_indices[0][run.prior.hyper_places["absorption"]]])
    units = {"amplitude": run.link.scale, "length": 1.0}
    learned = [name for name in units if getattr(prior, name) is None][: hypers.shape[-1]]
    free = {name: f"{name} of f" if name in run.laws else name for name in learned}
    scales = {free[name]: units[name] * hypers[..., k] for k, name in enumerate(learned)}
    return absorption, direction, scales


def fitted_instrument(estimate: MapEstimate) -> dict[str, Any]:
    """The result's fields for the fit to each reading, the noise and the sensors."""
    run, noise = estimate.runs[0], estimate.noises[0]
    experiment, readings = run.experiment, run.experiment.readings
    found = Residuals.of(estimate, 0, np.zeros((0, len(estimate.x))))
    values, count = run.effect_values(estimate.own(0)), len(readings.sensors)
    sds = run.effect_values(np.sqrt(estimate.law.variance)[estimate.model.indices[0]])
    hyper = np.exp(estimate.hyper[estimate.model.hyper_indices[0]])
    scales = {name: noise.sd * scale for name, scale in noise.sensor_scales.items()}
    names, combinations = estimate.scales
    for name in values:
        if (key := estimate.model.key(0, name)) in names:
            squares = combinations.scales[:, names.index(key)] ** 2
            scales[name] = float(np.sqrt(combinations.weights @ squares))
        else:
            scales[name] = float(np.r_[hyper[run.prior.hyper_places[name]], 0][0])
    values |= found.sensor_values

    def errors(name: str, key: str) -> SensorErrors:
        stated, shape = experiment.stated_sd(key), (-1, count) if name == "positions" else (count,)
        sd = sds[name].reshape(shape).T if name in sds else None
        return SensorErrors(
            stated or scales.get(name, 0.0), not stated, values[name].reshape(shape).T, sd
        )

    offsets = values.get("offsets", np.zeros(count)).ravel()
    gains = np.ones(len(experiment.times)) if noise.frame_gains is None else noise.frame_gains
    fitted = (found.fitted + experiment.equation.ambient) * gains[readings.time_index]
    if "frame gains" in values:
        smooth = frame_basis(experiment)
        gains = gains * np.exp(smooth @ (values["frame gains"] - np.log(gains) @ smooth))
    raw, time = experiment.raw, noise.correlation_time
    stated = raw.noise if raw.sd is None else float(np.sqrt(np.mean(raw.sd**2)))
    shared_sd, steps = np.r_[hyper[run.prior.hyper_places.get("shared errors", slice(0))], 0, 0][:2]
    if record := estimate.likelihood.parts[0].record:
        shared_sd, steps = np.multiply(record.shared, [noise.sd, 1])
    return {
        "fitted": fitted - offsets[readings.sensor_index],
        "offsets": offsets,
        "noise_profile": noise.profile,
        "frame_gains": gains if "frame gains" in values else None,
        "instrument": {name: errors(name, key) for name, key in KEYS.items() if name in values},
        "noise": NoiseEstimate(
            experiment.learns_noise,
            stated or noise.sd,
            time,
            float(np.exp(-experiment.step / time)) if time else 0.0,
            scales.get("offsets", 0.0),
            float(shared_sd),
            float(steps * experiment.step),
            grows_with_signal=noise.profile is not None,
            discounted=0 if noise.discounts is None else int(np.sum(noise.discounts < 1)),
        ),
    }
