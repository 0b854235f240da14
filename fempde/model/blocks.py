"""The Gaussian prior of every unknown in a plan, with its scales taken from the experiment."""

import numpy as np

from fempde.bayes.links import Linear, Link, Softplus
from fempde.bayes.priors import Block, BlockPrior, Scale
from fempde.model.experiment import Experiment
from fempde.model.plan import Plan
from fempde.model.prior import Prior
from fempde.pde.modes import laplace_modes


def link(experiment: Experiment, prior: Prior, plan: Plan) -> Link:
    if prior.kind == "rescaled":
        return Softplus(prior.f_min, 1 / experiment.duration)
    return (Linear if plan.linear else Softplus)(prior.f_min, plan.rate / plan.bend)


def block_prior(
    experiment: Experiment, prior: Prior, plan: Plan, *, free_theta: bool
) -> BlockPrior:
    """theta comes first, since results read it there, and F last, for the sampler."""
    blocks = {"theta": Block.fixed(np.zeros(int(free_theta)), 1.0)}
    domain, broad = experiment.domain, 10 * experiment.scale
    if plan.initial_modes:
        blocks["initial"] = Block.matern(
            laplace_modes(domain, plan.initial_modes).eigenvalues,
            level=(0.0, broad),
            amplitude=Scale(experiment.spread / 2, 1.2),
            length=Scale(0.1 * experiment.diameter, 1.2),
            alpha=Scale(2 + domain.dimension / 2, 0.5),
        )
    for shape in range(plan.shapes):
        first = Scale(0.1 * experiment.spread, 3.5)
        blocks[f"boundary {shape}"] = Block.spectrum(plan.waves, broad, first)
    if sd := experiment.raw.position_sd:
        count = len(experiment.raw.sensors) * len(experiment.domain.bounds)
        blocks["positions"] = Block.fixed(np.zeros(count), sd)
    if experiment.drifts:
        # Like a random walk. The guess is so low that drifts count only when the data insist.
        sds = np.repeat(1 / np.arange(1, experiment.drifts + 1), len(experiment.readings.sensors))
        blocks["drifts"] = Block.scaled(sds, Scale(0.03 * experiment.first_noise.sd, 3))
    if plan.modes:
        blocks["absorption"] = _absorption(experiment, prior, plan)
    return BlockPrior(blocks)


def _absorption(experiment: Experiment, prior: Prior, plan: Plan) -> Block:
    d = experiment.domain.dimension
    eigenvalues = laplace_modes(experiment.domain, plan.modes).eigenvalues
    alpha = prior.smoothness(d)
    if prior.kind == "rescaled":
        shrinkage = (prior.n or experiment.equivalent_n) ** (-d / (4 * alpha + 2 * d + 8))
        decay = (1 + (prior.length or 1) ** 2 * eigenvalues) ** (-alpha / 2)
        # The theorem's modes have a norm of one, and ours a mean square of one.
        unit = (prior.amplitude or 1) / np.sqrt(experiment.domain.mesh().measure)
        return Block.fixed(np.zeros(len(decay)), unit * shrinkage * decay)
    amplitude, length = Scale(0.15 * plan.bend, 1.5), Scale(0.15 * experiment.diameter, 1)
    if prior.amplitude:
        amplitude = Scale(prior.amplitude * plan.bend / plan.rate)
    if prior.length:
        length = Scale(prior.length)
    level = (plan.bend, plan.bend * (1000 if plan.linear else 1))
    return Block.matern(eigenvalues, level, amplitude, length, Scale(alpha))
