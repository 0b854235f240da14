"""The prior of every unknown in a plan, with its scales taken from the experiment."""

from dataclasses import replace

import numpy as np

from fempde.bayes.links import Linear, Link, Softplus
from fempde.bayes.numbers import Number
from fempde.bayes.priors import Block, Scale
from fempde.errors import InputError
from fempde.inputs.unknowns import Uniform
from fempde.model.experiment import Experiment
from fempde.model.own_prior import variances
from fempde.model.plan import Plan
from fempde.pde.modes import laplace_modes

type Laws = dict[str, Number | float]

# It reaches below zero so that a sample with none is not at the edge of its prior.
IMMOBILE = Number(Uniform(-0.6, 0.98))
BROAD = 10  # times the readings' size, for the level of an inferred input


def laws_of(experiments: list[Experiment]) -> Laws:
    """Of each open number, by its name. Runs that use the same name must agree on it."""
    unit = [each.diameter**2 / each.duration for each in experiments]
    quickest = max(each.diameter**2 / each.early for each in experiments)
    default = experiments[0].prior.default_diffusivity(min(unit), max(unit), quickest)
    laws: Laws = {}
    for experiment in experiments:
        stated: Laws = {name: Number(law) for name, law in experiment.problem.unknowns.items()}
        if (own := experiment.prior.diffusivity) is not None:
            if "D" in stated or "D" not in experiment.equation.names:
                cause = "[unknowns] gives it too" if "D" in stated else "the equation has no D"
                raise InputError(f"the prior cannot give theta or D: {cause}")
            stated["D"] = own
        for name, law in stated.items():
            if not np.allclose(_quartiles(laws.setdefault(name, law)), _quartiles(law), atol=0):
                raise InputError(f"the runs share {name}, but give it different priors")
    names = dict.fromkeys(name for each in experiments for name in each.equation.names)
    return {name: laws.get(name, default) for name in names}


def _quartiles(law: Number | float) -> np.ndarray:
    return law(np.array([-0.67, 0, 0.67])) if isinstance(law, Number) else np.full(3, law)


def link(experiment: Experiment, plan: Plan) -> Link:
    prior = experiment.prior
    if prior.kind != "learned":
        return prior.own_link or Softplus(prior.f_min, 1 / experiment.duration)
    if prior.own_link and not plan.first_look:
        return prior.own_link.centred(prior.f_min + plan.rate, plan.rate, plan.sharpness)
    return (Linear if plan.first_look else Softplus)(
        prior.f_min - plan.margin, plan.rate / plan.sharpness
    )


def field_blocks(experiment: Experiment, plan: Plan) -> dict[str, Block]:
    """Of u0, the boundary values and F, as far as they are inferred."""
    blocks, domain, broad = {}, experiment.domain, BROAD * experiment.scale
    if plan.initial_modes:
        blocks["initial"] = Block.matern(
            laplace_modes(domain, plan.initial_modes).eigenvalues,
            level=(0.0, broad),
            amplitude=Scale(experiment.spread / 2, 1.2),
            length=Scale(0.1 * experiment.diameter, 1.2),
            alpha=Scale(2 + domain.dimension / 2, 0.5),
        )
    for shape in range(plan.shapes if plan.waves else 0):
        # Were fine shapes as free as a level, few sensors would call for ever more of them.
        order = shape * (domain.dimension > 1)
        level = Scale(experiment.spread / order, 2) if order else Scale(broad)
        first = Scale(0.1 * experiment.spread / max(order, 1), 3.5)
        blocks[f"boundary {shape}"] = Block.spectrum(plan.waves, level, first)
    if plan.modes:
        absorption = _absorption(experiment, plan)
        blocks["absorption"] = replace(absorption, integrated=len(absorption.guess) > 0)
    if plan.freed:
        blocks["absorption freed"] = Block.fixed(np.zeros(len(plan.freed)), 1.0)
    return blocks


def _absorption(experiment: Experiment, plan: Plan) -> Block:
    d, prior = experiment.domain.dimension, experiment.prior
    eigenvalues = laplace_modes(experiment.domain, plan.modes).eigenvalues
    if own := prior.own_law:
        measure = experiment.domain.mesh().measure
        sd = np.sqrt(variances(own, eigenvalues, d, measure, experiment.diameter))
        return Block.fixed(np.zeros(len(sd)), sd)
    alpha = prior.smoothness(d)
    if prior.kind == "rescaled":
        shrinkage = (prior.n or experiment.equivalent_n) ** (-d / (4 * alpha + 2 * d + 8))
        decay = (1 + (prior.length or 1) ** 2 * eigenvalues) ** (-alpha / 2)
        # The theorem's modes have a norm of one, and ours a mean square of one.
        unit = (prior.amplitude or 1) / np.sqrt(experiment.domain.mesh().measure)
        return Block.fixed(np.zeros(len(decay)), unit * shrinkage * decay)
    amplitude, length = Scale(0.15 * plan.sharpness, 1.5), Scale(0.15 * experiment.diameter, 1)
    if prior.amplitude:
        amplitude = Scale(prior.amplitude * plan.sharpness / plan.rate)
    if prior.length:
        length = Scale(prior.length)
    level = (
        plan.sharpness * (1 + plan.margin / plan.rate),
        plan.sharpness * (1000 if plan.first_look else 1),
    )
    return Block.matern(eigenvalues, level, amplitude, length, Scale(alpha))
