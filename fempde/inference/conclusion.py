"""The result of a fit, from its mode and its draws."""

import time
from typing import Any

import numpy as np

from fempde.arrays import Array
from fempde.bayes.diffusivity import Diffusivity
from fempde.bayes.estimate import Estimate
from fempde.bayes.links import Softplus
from fempde.inference import checks
from fempde.inference.growth import GREATEST_BIAS, unresolved
from fempde.inference.mode import Mode
from fempde.inference.posterior import Draws
from fempde.inference.prediction import Predictor
from fempde.inference.search import Stage
from fempde.model.noise import typical_gap
from fempde.pde.modes import laplace_modes
from fempde.pde.space import Space
from fempde.results.absorption import AbsorptionPosterior
from fempde.results.fit import FitResult, NoiseEstimate
from fempde.runtime.ranks import generator

DOUBTFUL_BIAS = 0.5  # in sd of theta


def conclude(
    mode: Mode, stage: Stage, draws: Draws, *, began: float, seed: int, settings: dict[str, Any]
) -> FitResult:
    model, experiment, law = mode.model, mode.model.experiment, mode.model.theta
    assert stage.bias is not None
    bias = stage.bias + draws.bias
    thetas, values = (
        law(z + draws.blur * generator(seed, 3).standard_normal(z.shape))
        if isinstance(law, Diffusivity)
        else np.full(z.shape, law)
        for z in (draws.x[..., 0], draws.first)
    )
    absorption = _absorption(mode, draws)
    fitted, offsets = _fitted(mode)
    residuals = experiment.readings.values - fitted - offsets[experiment.readings.sensor_index]
    unidentified = checks.identifiability(mode, values)
    remarks = _remarks(mode, stage, draws, residuals, unidentified, bias)
    return FitResult(
        method=settings["method"],
        theta=Estimate(values),
        absorption=absorption,
        draws={"theta": thetas, **_hyperparameters(mode, draws)},
        ess=draws.diagnostics.ess if draws.diagnostics else None,
        rhat=draws.diagnostics.rhat if draws.diagnostics else None,
        gradients=draws.gradients,
        acceptance=draws.acceptance,
        failures=draws.failures,
        unknowns=model.space.unknowns,
        degree=model.space.degree,
        cells=len(model.space.mesh.cells),
        modes=0 if absorption is None else len(absorption.basis),
        mesh_bias=bias,
        identifiable=not unidentified,
        noise=_noise(mode),
        budget=checks.error_budget(mode),
        least_favourable_direction=_least_favourable_direction(mode, absorption),
        observations=experiment.readings,
        fitted=fitted,
        offsets=offsets,
        predictor=Predictor(model, draws.x.reshape(-1, len(mode.x))),
        doubts=tuple(sentence for sentence, grave in remarks if grave),
        notes=tuple(sentence for sentence, grave in remarks if not grave),
        seed=seed,
        settings=settings,
        seconds=time.perf_counter() - began,
    )


def _remarks(
    mode: Mode, stage: Stage, draws: Draws, residuals: Array, unidentified: list[str], bias: float
) -> list[tuple[str, bool]]:
    """Each sentence that the user should read, and whether it is a reason for doubt."""
    experiment = mode.model.experiment
    doubts = [*unidentified, *checks.misfit(mode), *draws.doubts]
    notes = [*experiment.readings.notes, *experiment.domain.mesh().notes]
    if abs(bias) > GREATEST_BIAS:
        (doubts if abs(bias) > DOUBTFUL_BIAS else notes).append(_about_mesh(mode, bias))
    if not doubts and (fields := unresolved(mode)):
        doubts.append(
            f"theta still depends on detail in {' and in '.join(fields)}, for which the model has "
            "no more room. Fit a shorter record, state more of the problem, or free the mesh."
        )
    if not stage.settled and draws.diagnostics is None:
        doubts.append("The search for the posterior's mode did not settle. Use the sampler.")
    if draws.blur > 0.3 * np.sqrt(mode.law.variance[0]):
        notes.append(
            "The boundary jumps between two readings. Not knowing just when has widened the "
            "interval: readings closer in time would narrow it."
        )
    if experiment.bins is not None:
        bins, sensors = experiment.bins.shape
        notes.append(f"The {sensors:,} sensors were averaged into {bins:,} bins, as was the model.")
    far = checks.outliers(mode, residuals)  # first, since a wild reading explains all the rest
    return [*([far] if far else []), *((s, True) for s in doubts), *((s, False) for s in notes)]


def _about_mesh(mode: Mode, bias: float) -> str:
    domain = mode.model.experiment.domain
    remedy = (
        "Leave `cells` and `degree` out, or raise them."
        if domain.cells or domain.degree
        else "Automatic refinement has reached its limit: pin a finer mesh."
    )
    return f"The mesh is too coarse: it moves theta by {bias:.2g} sd. {remedy}"


def _absorption(mode: Mode, draws: Draws) -> AbsorptionPosterior | None:
    model = mode.model
    if not model.plan.modes:
        return None
    assert isinstance(model.link, Softplus)
    space, basis = model.space, model.table(model.plan.modes)
    if space.comm.size > 1:
        space = Space(space.mesh, min(space.degree, 1 if space.unknowns > 100_000 else 4))
        basis = laplace_modes(model.experiment.domain, model.plan.modes)(space.nodes)
    coefficients = np.ascontiguousarray(draws.x[..., model.places["absorption"]])
    return AbsorptionPosterior(
        space, basis, coefficients, model.link, checks.absorption_varies(mode)
    )


def _hyperparameters(mode: Mode, draws: Draws) -> dict[str, Array]:
    stated, model = mode.model.stated, mode.model
    if model.plan.modes < 2 or stated.kind != "learned":
        return {}
    units = {"amplitude": model.link.scale, "length": 1.0}
    learned = [name for name in units if getattr(stated, name) is None]
    return {name: units[name] * np.exp(draws.hypers[..., k]) for k, name in enumerate(learned)}


def _least_favourable_direction(mode: Mode, absorption: AbsorptionPosterior | None) -> Array | None:
    """Along the posterior's ridge f falls by this much for each unit that theta rises."""
    if absorption is None or not isinstance(theta := mode.model.theta, Diffusivity):
        return None
    column, place = mode.law.first_column, mode.model.places["absorption"]
    F, dF = mode.x[place] @ absorption.basis, column[place] @ absorption.basis
    return -absorption.link.slope(F) * dF / (column[0] * theta.slope(mode.x[0]) + 1e-300)


def _noise(mode: Mode) -> NoiseEstimate:
    experiment, noise = mode.model.experiment, mode.noise
    raw, time = experiment.raw, noise.correlation_time
    stated = raw.noise if raw.sd is None else float(np.sqrt(np.mean(raw.sd**2)))
    lag_one = float(np.exp(-typical_gap(experiment.panels) / time)) if time else 0.0
    return NoiseEstimate(
        experiment.learns_noise, stated or noise.sd, time, lag_one, noise.offset_sd
    )


def _fitted(mode: Mode) -> tuple[Array, Array]:
    """The prediction of each reading at the mode, and the posterior mean of each offset."""
    experiment, likelihood, noise = mode.model.experiment, mode.likelihood, mode.noise
    evaluation = mode.model.forward(mode.x)
    fitted, offsets = np.empty(len(experiment.readings)), np.empty(len(experiment.readings.sensors))
    every = (
        likelihood.data,
        likelihood.series(evaluation.amplitudes),
        likelihood.residuals(evaluation),
    )
    for part, series, residual in zip(*every):
        fitted[part.panel.readings] = series + experiment.equation.ambient
        share = noise.offset_sd**2 * np.sqrt(part.lengths) * noise.mean_precision(part.lengths)
        offsets[part.panel.sensors] = -share * residual[0] / part.panel.scales[:, 0]
    return fitted, offsets
