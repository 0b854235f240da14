"""The sd that a design of sensors will give: a fit of its noiseless readings, linearised.

An unrestricted f can explain finitely many sensors, so they have no information that is free of
the prior. The prior here is the one that a fit of these readings would learn.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_banded

from fempde.arrays import Array, Indices, Mask
from fempde.bayes.gaussian import Gaussian
from fempde.bayes.priors import BlockPrior
from fempde.bayes.scales import integrate, scaled_blocks
from fempde.efficiency.simulation import Simulation
from fempde.inference.estimate import MapEstimate
from fempde.inference.first_look import first_look
from fempde.inference.identifiability import identifiability
from fempde.inference.search import search
from fempde.inputs.observations import Observations
from fempde.model.design import Design
from fempde.model.experiment import Experiment
from fempde.model.instrument import KEYS
from fempde.model.likelihood import Pause
from fempde.model.prior import Prior
from fempde.model.priors import laws_of
from fempde.model.problem import Problem
from fempde.pde.fields import FieldLike
from fempde.runtime.ranks import Comm, Groups

ROUGH = 5.0  # the simulation's tolerance. An error of a few sd moves the mode, but not its width
NOISE_DRAWS = 6  # over which the sd is averaged where a fit learns the sensors' errors


class Planned(Experiment):
    """Noiseless readings with a design's errors. Those that it leaves at zero are learned."""

    def __init__(self, problem: Problem, exact: Observations, prior: Prior, design: Design) -> None:
        if design.relative_noise:
            exact = replace(exact, sd=design.sd_of(exact), noise=None)
        if isinstance(prior.diffusivity, float) and len(problem.equation.names) == 1:
            prior = replace(prior, theta=None, D=None)
        super().__init__(problem, exact, prior, design)

    @staticmethod
    def at_truth(
        problem: Problem,
        design: Design,
        prior: Prior,
        *,
        truth: Problem,
        numbers: Array,
        absorption: FieldLike,
        comm: Comm,
    ) -> Planned:
        rough = Simulation.of(truth, design, numbers, absorption, comm, settled=ROUGH)
        return Planned(problem, rough.exact, prior, design)

    def stated_sd(self, key: str) -> float | None:
        stated = getattr(self.design, key)
        return (stated or None) if key in KEYS.values() else stated


@dataclass(frozen=True)
class Forecast:
    """The sd of one open number."""

    sd: float  # with the sensors' errors as the design states them
    absorption_known: float  # the same if f were known
    sensors_learned: float  # if the fit has to learn that the other errors are zero


def forecast(estimate: MapEstimate) -> tuple[dict[str, Forecast], list[str]]:
    """By the name of each number, and the doubts that a fit would have of telling them apart."""
    estimate = _with_shared_errors(estimate)
    model, (run,) = estimate.model, estimate.runs
    learned = [name for name, key in KEYS.items() if not getattr(run.experiment.design, key)]
    exact = model.mask(0, *(run.prior.places[name] for name in learned & run.prior.places.keys()))

    def sd_holding(held: Mask) -> Array:
        return estimate.without(held, estimate.x).sd(np.cumsum(~held)[model.watched] - 1)

    sd, known = sd_holding(exact), sd_holding(exact | model.mask(0, run.places["absorption"]))
    typical = typical_sd(estimate.law, model.prior, estimate.hyper, model.watched)
    table = np.transpose([sd, known, np.maximum(typical, sd)])
    found = {
        target.name: Forecast(*(row * target.number.derivative(estimate.x[target.index])).tolist())
        for target, row in zip(model.targets, table)
    }
    return found, identifiability(estimate)


def rehearsed(experiment: Planned, groups: Groups, pause: Pause = lambda: None) -> MapEstimate:
    """Where a fit's search would end."""
    laws = laws_of([experiment])
    first = first_look(experiment, laws, groups, pause)
    return search([experiment], laws, groups, first, pause=pause)[1]


def typical_sd(posterior: Gaussian, prior: BlockPrior, hyper: Array, targets: Indices) -> Array:
    """With the scales of the sensors' errors integrated out.

    Readings without noise speak too clearly for small scales. Noise would move the posterior's
    mean by a normal vector of covariance C - C V^-1 C, where V is the prior's.
    """
    blocks, indices = scaled_blocks(prior, hyper)
    indices = np.r_[indices, targets]
    columns = posterior.columns(indices)
    covariance, unit = columns[indices], np.sqrt(np.diagonal(columns[indices]))
    scatter = (covariance - columns.T / prior.variance(hyper) @ columns) / np.outer(unit, unit)
    squares, axes = np.linalg.eigh(scatter)
    root = unit[:, None] * (axes * np.sqrt(np.maximum(squares, 0))) @ axes.T
    shifts = np.random.default_rng(0).standard_normal((NOISE_DRAWS, len(root))) @ root.T
    means = posterior.mean[indices] + shifts
    found = [integrate(mean, covariance, list(blocks.values())).variance for mean in means]
    return np.sqrt(found).mean(axis=0)


def shared_series(experiment: Experiment, vectors: Array) -> Array:
    """Series whose standard normal multiples sum to the design's shared error, by (series, vector).

    `vectors` is a basis in time. The error is W^-1 times white noise, where W is bidiagonal.
    """
    design = experiment.design
    assert design is not None
    memory = design.shared_memory(experiment.readings)
    fresh = np.sqrt(1 - memory**2)
    transposed = np.array([-memory / fresh, 1 / fresh])
    return design.shared_sd * np.linalg.qr(solve_banded((0, 1), transposed, vectors), mode="r")


def _with_shared_errors(estimate: MapEstimate) -> MapEstimate:
    """With them integrated out of the Hessian."""
    (jacobian,), (noise,) = estimate.jacobians, estimate.noises
    run, statistic = jacobian.source.run, jacobian.source.statistic
    if not (run.experiment.design and run.experiment.design.shared_sd):
        return estimate
    series = shared_series(run.experiment, run.basis.vectors)
    rows = statistic.predict(series[..., None] * np.ones(statistic.sensors)) / noise.sd
    axes, roots, _ = np.linalg.svd(rows.T, full_matrices=False)
    damped = jacobian.rows - (jacobian.rows @ axes) * (1 - (1 + roots**2) ** -0.5) @ axes.T
    at, hessian = estimate.quadratic, damped @ damped.T / noise.sd**2
    return replace(estimate, quadratic=replace(at, hessian=hessian))
