"""The stochastic workflows, run on the sections of a problem file."""

from collections.abc import Sequence
from dataclasses import replace

from fempde.domain.domain import Domain
from fempde.errors import InputError
from fempde.inputs.formula import Formula
from fempde.inputs.spde_file import SpdeFile
from fempde.pde.fields import as_field
from fempde.runtime.job import Job
from fempde.spde.equation import HeatEquation, Scheme, as_reaction
from fempde.spde.kernel import Kernel
from fempde.spde.meinhardt import Meinhardt
from fempde.spde.probes import Design
from fempde.spde.recorded import LEARNABLE
from fempde.spde.wavelets import WaveletPrior
from fempde.workflows.from_file import domain_of
from fempde.workflows.spde.diffusivity import Analysis, recorded_diffusivity, simulated_diffusivity
from fempde.workflows.spde.diffusivity_result import DiffusivityResult
from fempde.workflows.spde.meinhardt import MeinhardtResult, meinhardt_study
from fempde.workflows.spde.reaction import recorded_reaction, simulated_reaction
from fempde.workflows.spde.reaction_result import ReactionResult
from fempde.workflows.spde.simulate import PathResult, simulate_path


def simulate(file: SpdeFile, snapshots: int | None, seed: int, job: Job) -> PathResult:
    equation = _equation(file)
    design = _design(file, equation.domain.dimension) if file.measure else None
    return simulate_path(equation, design, _scheme(file), snapshots=snapshots, seed=seed, job=job)


def diffusivity(file: SpdeFile, replicates: int, seed: int, job: Job) -> DiffusivityResult:
    wanted, truth = file.measure, file.equation.diffusivity
    if wanted is None:
        raise InputError("a [measure] section is needed, with for example delta = 0.05.")
    varying = wanted.varying
    if varying is None:
        varying = isinstance(truth, Formula) or wanted.bandwidth is not None
    sigma = None if wanted.fit_sigma else file.equation.sigma
    analysis = Analysis(wanted.estimators, sigma, varying, wanted.bandwidth)
    if file.data is None:
        equation = _equation(file)
        design = _design(file, equation.domain.dimension)
        return simulated_diffusivity(
            equation, design, analysis, _scheme(file), replicates=replicates, seed=seed, job=job
        )
    _require_one_path(replicates)
    readings = file.data.read()
    design = _design(file, readings.sensors.shape[1])
    result = recorded_diffusivity(
        readings,
        design,
        analysis,
        file.scheme.implicitness,
        reaction=file.equation.reaction,
        noise=file.data.noise,
        exposure=file.data.exposure,
    )
    return replace(result, truth=None if truth is None else as_field(truth, "diffusivity"))


def reaction(
    file: SpdeFile, sigmas: Sequence[float], replicates: int, seed: int, job: Job
) -> ReactionResult:
    scheme, given, stated = _scheme(file), file.prior, file.equation
    prior = WaveletPrior(given.range, given.smoothness, given.levels, given.amplitude)
    if file.data is None:
        result = simulated_reaction(
            _equation(file), prior, scheme, sigmas=sigmas, replicates=replicates, seed=seed, job=job
        )
    else:
        _require_one_path(replicates + len(sigmas))
        readings, equation = file.data.read(), None
        if stated.diffusivity is not None:
            equation = HeatEquation(Domain.box([0, 1]), stated.diffusivity)  # only D is used
        learn = [key for key in LEARNABLE if key not in given.model_fields_set]
        result = recorded_reaction(readings, equation, prior, scheme, learn=learn, seed=seed)
        result = replace(
            result, truth=None if stated.reaction is None else as_reaction(stated.reaction)
        )
    result = replace(result, ranges=file.functionals.ranges)
    _ = result.functionals  # a range beyond the prior's is refused before anything is written
    return result


def meinhardt(file: SpdeFile, replicates: int, seed: int, job: Job) -> MeinhardtResult:
    given = {key: value for key, value in file.meinhardt if value is not None}
    study = {key: given.pop(key) for key in ("noise_levels", "horizon", "cells", "dt")}
    return meinhardt_study(Meinhardt(**given), **study, replicates=replicates, seed=seed, job=job)


def _equation(file: SpdeFile) -> HeatEquation:
    if file.domain is None:
        raise InputError("a [domain] section is needed, with for example box = [0, 1].")
    for key in ("diffusivity", "sigma"):
        if getattr(file.equation, key) is None:
            raise InputError(f"[equation] needs {key}, for example {key} = 0.1.")
    return HeatEquation(domain_of(file.domain), **dict(file.equation))


def _scheme(file: SpdeFile) -> Scheme:
    return Scheme(**dict(file.scheme))


def _design(file: SpdeFile, dimension: int) -> Design:
    assert file.measure is not None
    kernel = Kernel.of(file.measure.kernel, dimension, f"{file.path.name}, [measure] kernel")
    return Design(file.measure.delta, file.measure.locations, kernel)


def _require_one_path(count: int) -> None:
    if count != 1:
        raise InputError("[data] holds one path, and replicates need a simulation. Remove [data].")
