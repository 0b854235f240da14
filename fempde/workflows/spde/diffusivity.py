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
from fempde.spde.equation import HeatEquation, Scheme
from fempde.spde.estimators import Diffusivity, augmented_mle, efficient_mle, proxy_mle
from fempde.spde.measurements import Measurements, measure
from fempde.spde.pointwise import diffusivity_by_location, diffusivity_profile
from fempde.spde.probes import Design
from fempde.spde.simulation import Simulator
from fempde.workflows.spde.common import replicated
from fempde.workflows.spde.diffusivity_checks import (
    equation_doubts,
    model_doubts,
    without_background,
)
from fempde.workflows.spde.diffusivity_result import DiffusivityResult, Replicates

METHODS = ("augmented", "efficient", "proxy")


@dataclass(frozen=True)
class Analysis:
    """What to estimate. By default, by each estimator that the kernel and the data allow.

    A `varying` diffusivity is estimated at each location instead, and smoothed.
    """

    estimators: Sequence[str] | None = None
    sigma: float | None = None
    varying: bool = False
    bandwidth: float | None = None

    def __post_init__(self) -> None:
        if self.estimators is not None and not set() < set(self.estimators) <= set(METHODS):
            raise InputError(f"estimators must be some of {listed(METHODS)}.")

    def estimates(self, measurements: Measurements) -> tuple[dict[str, Diffusivity], list[str]]:
        """By method, and the reasons why the others refuse."""
        estimators: dict[str, Callable[[Measurements], Diffusivity]] = {
            "augmented": augmented_mle,
            "efficient": partial(efficient_mle, sigma=self.sigma),
            "proxy": partial(proxy_mle, sigma=self.sigma),
        }
        allowed = METHODS if measurements.probes.kernel.is_laplacian else METHODS[:2]
        found, refusals = {}, []
        for method in self.estimators or allowed:
            try:
                found[method] = estimators[method](measurements)
            except InputError as error:
                refusals.append(str(error))
        return found, refusals


def estimate_diffusivity(
    measurements: Measurements, analysis: Analysis | None = None
) -> DiffusivityResult:
    began, analysis = time.perf_counter(), analysis or Analysis()
    probes = measurements.probes
    estimates: dict[str, Diffusivity] = {}
    refusals: list[str] = []
    by_location = profile = None
    if analysis.varying:
        by_location = diffusivity_by_location(measurements)
        if analysis.bandwidth or len(probes) >= 6 * probes.kernel.dimension:
            ends = probes.centres.min(axis=0), probes.centres.max(axis=0)
            points = np.linspace(*ends, 101) if probes.kernel.dimension == 1 else None
            profile = diffusivity_profile(measurements, points, analysis.bandwidth)
    else:
        estimates, refusals = analysis.estimates(measurements)
        if not estimates or (refusals and analysis.estimators):
            raise InputError(refusals[-1])
    return DiffusivityResult(
        measurements=measurements,
        estimates=estimates,
        by_location=by_location,
        profile=profile,
        doubts=tuple(model_doubts(measurements, estimates, analysis.sigma)),
        notes=tuple(text[0].upper() + text[1:] for text in refusals),
        seconds=time.perf_counter() - began,
    )


def recorded_diffusivity(
    observations: Observations,
    design: Design,
    analysis: Analysis | None = None,
    implicitness: float | None = None,
) -> DiffusivityResult:
    """From a table or an image stack. A background that stands still is taken away."""
    began, notes = time.perf_counter(), observations.notes
    measurements = measure(observations, design, implicitness)
    try:
        if (centred := without_background(measurements)) is not None:
            measurements = centred
            notes += ("The readings have a steady pattern, so each location's mean is removed.",)
        result = estimate_diffusivity(measurements, analysis)
    except InputError as error:
        raise InputError(f"{observations.source}: {error}") from None
    return replace(result, notes=notes + result.notes, seconds=time.perf_counter() - began)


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
    """From a simulated path. More `replicates` add each estimator's variance and coverage."""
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
    doubts = result.doubts + result.notes + equation_doubts(simulator)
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
