"""The diffusivity from local measurements, with the checks that say whether to trust it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import stats

from fempde.arrays import Array
from fempde.errors import InputError
from fempde.inputs.messages import listed
from fempde.inputs.observations import Observations
from fempde.runtime.job import Job
from fempde.runtime.ranks import generator
from fempde.spde.checks import require_count, require_positive
from fempde.spde.equation import HeatEquation, ReactionLike, Scheme
from fempde.spde.estimators import Diffusivity, augmented_mle, efficient_mle, proxy_mle
from fempde.spde.joint import JointFit, joint_fit
from fempde.spde.measurements import Measurements, measure
from fempde.spde.pointwise import diffusivity_by_location, diffusivity_profile, fewest_for_profile
from fempde.spde.probes import Design
from fempde.spde.simulation import Simulator
from fempde.workflows.spde.common import MOST_REPLICATES, replicated
from fempde.workflows.spde.diffusivity_checks import (
    free_fit,
    model_doubts,
    precision_doubts,
    start_doubts,
)
from fempde.workflows.spde.diffusivity_result import DiffusivityResult, Replicates

METHODS = ("augmented", "efficient", "proxy")
PROFILE_POINTS = 101  # in 1D, from the first location to the last


@dataclass(frozen=True)
class Analysis:
    """What to estimate.

    Args:
        estimators: some of "augmented", "efficient" and "proxy". By default, each that the kernel
            and the data allow.
        sigma: the level of the driving noise. By default it is fitted.
        varying: estimate the diffusivity at each location instead, and its posterior between.
        bandwidth: the correlation length of that posterior's prior. By default it is learned.
    """

    estimators: Sequence[str] | None = None
    sigma: float | None = None
    varying: bool = False
    bandwidth: float | None = None

    def __post_init__(self) -> None:
        require_positive(sigma=self.sigma, bandwidth=self.bandwidth)
        if self.estimators is not None and not set() < set(self.estimators) <= set(METHODS):
            raise InputError(f"estimators must be some of {listed(METHODS)}.")

    def estimates(
        self, measurements: Measurements, fit: JointFit | None = None
    ) -> tuple[dict[str, Diffusivity], list[str]]:
        """By method, and the reasons why the others refuse. `fit` is as for `efficient_mle`."""
        estimators: dict[str, Callable[..., Diffusivity]] = {
            "augmented": augmented_mle,
            "efficient": partial(efficient_mle, sigma=self.sigma),
            "proxy": partial(proxy_mle, sigma=self.sigma),
        }
        allowed = METHODS if measurements.probes.kernel.is_laplacian else METHODS[:2]
        found, refusals = {}, []
        for method in self.estimators or allowed:
            try:
                found[method] = estimators[method](measurements, fit=fit)
            except InputError as error:
                refusals.append(str(error))
        return found, refusals


def estimate_diffusivity(
    measurements: Measurements, analysis: Analysis | None = None
) -> DiffusivityResult:
    """The estimates that `analysis` asks for, from `measurements`, with their checks."""
    began, analysis = time.perf_counter(), analysis or Analysis()
    probes, sigma, varying = measurements.probes, analysis.sigma, analysis.varying
    fit = joint_fit(measurements, sigma, varying) if measurements.has_nuisance else None
    estimates: dict[str, Diffusivity] = {}
    refusals: list[str] = []
    by_location = profile = None
    if varying:
        by_location = diffusivity_by_location(measurements, fit=fit)
        if analysis.bandwidth or len(probes) >= fewest_for_profile(probes):
            ends = probes.centres.min(axis=0), probes.centres.max(axis=0)
            points = np.linspace(*ends, PROFILE_POINTS) if probes.kernel.dimension == 1 else None
            profile = diffusivity_profile(measurements, points, analysis.bandwidth, fit=fit)
        relative_sd = float(np.median(by_location.sd / by_location.values))
    else:
        estimates, refusals = analysis.estimates(measurements, fit)
        if not estimates or (refusals and analysis.estimators):
            raise InputError(refusals[0 if not estimates else -1])
        relative_sd = min(each.sd / each.value for each in estimates.values())
    free = free_fit(measurements, sigma, varying, fit)
    return DiffusivityResult(
        measurements=measurements,
        fit=fit or free,
        estimates=estimates,
        by_location=by_location,
        profile=profile,
        doubts=(*model_doubts(measurements, sigma, free), *precision_doubts(relative_sd, free)),
        notes=tuple(text[0].upper() + text[1:] for text in refusals),
        seconds=time.perf_counter() - began,
    )


def recorded_diffusivity(
    observations: Observations,
    design: Design,
    analysis: Analysis | None = None,
    implicitness: float | None = None,
    *,
    reaction: ReactionLike | None = None,
    noise: float | None = None,
    exposure: float | None = None,
) -> DiffusivityResult:
    """The diffusivity from a table or an image stack. A background that stands still is removed.

    Args:
        observations: readings on a regular grid, at equally spaced times.
        design: the kernels.
        analysis: what to estimate.
        implicitness: that of the scheme, if the readings are every step of a simulation.
        reaction: f, as a number, a formula in u or a callable. By default it is fitted.
        noise: the sd of a reading's error. By default that of `observations`, or else fitted.
        exposure: the time over which a frame averages X. By default it is fitted.
    """
    began = time.perf_counter()
    measurements = measure(
        observations, design, implicitness, reaction=reaction, noise=noise, exposure=exposure
    )
    try:
        result = estimate_diffusivity(measurements, analysis)
    except InputError as error:
        raise InputError(f"{observations.source}: {error}") from None
    notes = observations.notes + result.notes
    return replace(result, notes=notes, seconds=time.perf_counter() - began)


def simulated_diffusivity(
    equation: HeatEquation,
    design: Design,
    analysis: Analysis | None = None,
    scheme: Scheme | None = None,
    *,
    replicates: int = 1,
    seed: int = 0,
    job: Job | None = None,
) -> DiffusivityResult:
    """The diffusivity from a simulated path, whose reaction is known and whose readings are exact.

    Args:
        equation: what to simulate.
        design: the kernels.
        analysis: what to estimate. By default sigma is known, and D varies if the equation's does.
        scheme: how to simulate.
        replicates: paths to simulate. More than one add each estimator's variance and coverage.
        seed: of the random numbers.
        job: the ranks that share the replicates, and where progress goes.
    """
    require_count(1, MOST_REPLICATES, replicates=replicates)
    began, job = time.perf_counter(), job or Job()
    if equation.sigma == 0:
        raise InputError("sigma must be positive: the estimators need the noise that drives X.")
    with job:
        job.report("Choosing the mesh")
        simulator = Simulator(equation, design, scheme, fields=False)
        path = simulator.run(generator(seed, 0), progress=partial(job.report, "Simulating"))
        assert path.measurements is not None and simulator.probes is not None
        truth = equation.diffusivity_at(simulator.probes.centres)
        analysis = analysis or Analysis(sigma=equation.sigma, varying=bool(np.ptp(truth)))
        result = estimate_diffusivity(path.measurements, analysis)
    study = None
    if replicates != 1:
        work = partial(_replicate, simulator, analysis, list(result.estimates))
        rows = np.array(replicated(work, replicates, job, "Replicates", seed))
        names = list(result.estimates) or [f"location {k + 1}" for k in range(len(truth))]
        targets = truth if analysis.varying else np.full(len(names), stats.hmean(truth))
        study = Replicates(names, targets, rows[:, 0], rows[:, 1])
    # An estimator that refuses a simulated path shows a mesh or a step that is pinned too coarse.
    doubts = result.doubts + result.notes + start_doubts(simulator)
    return replace(
        result,
        truth=equation.diffusivity_at,
        replicates=study,
        resolution=simulator.facts(),
        doubts=doubts,
        notes=(),
        seed=seed,
        seconds=time.perf_counter() - began,
    )


def _replicate(
    simulator: Simulator, analysis: Analysis, methods: list[str], random: np.random.Generator
) -> Array:
    """Values and standard errors, which are NaN where an estimator refuses the path."""
    measurements = simulator.run(random).measurements
    assert measurements is not None
    if not analysis.varying:
        found, _ = analysis.estimates(measurements)
        pairs = [(found[m].value, found[m].sd) if m in found else (np.nan,) * 2 for m in methods]
        return np.array(pairs).T
    try:
        profile = diffusivity_by_location(measurements)
    except InputError:
        return np.full((2, len(measurements.probes)), np.nan)
    return np.array([profile.values, profile.sd])
