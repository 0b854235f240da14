"""From readings to the posterior of theta and f."""

import time
from contextlib import suppress
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fempde.bayes.sampler import Sampler
from fempde.errors import InputError, Stopped
from fempde.inference.conclusion import conclude
from fempde.inference.posterior import Posterior
from fempde.inference.search import Stage, first_stage, search
from fempde.inputs.observations import Observations
from fempde.model.experiment import Experiment
from fempde.model.prior import Prior
from fempde.model.problem import Problem
from fempde.results.fit import FitResult
from fempde.runtime.job import Job
from fempde.runtime.limits import MOST_CHAINS, MOST_ESS
from fempde.runtime.ranks import Comm
from fempde.workflows.digests import digests

if TYPE_CHECKING:
    import pandas as pd


def fit(
    problem: Problem,
    observations: "Observations | pd.DataFrame | str | Path",
    *,
    prior: Prior | None = None,
    method: str = "hmc",
    ess: int = 1000,
    chains: int = 4,
    seed: int = 0,
    job: Job | None = None,
    comm: Comm | None = None,
) -> FitResult:
    """Infer theta and f, and whatever else the problem leaves to the data.

    "hmc" samples until theta has `ess` effective draws and the chains agree. "laplace" is a normal
    approximation that checks itself. The ranks of `comm`, or of `job`, share the work, and each
    gets the result.
    """
    began, prior = time.perf_counter(), prior or Prior()
    check_sampling(method, ess, chains, seed)
    for name, given, kind in (("problem", problem, Problem), ("prior", prior, Prior)):
        if not isinstance(given, kind):
            raise InputError(f"{name} must be a fempde.{kind.__name__}, not {type(given).__name__}")
    if isinstance(observations, str | Path):
        observations = Observations.read(observations)
    elif not isinstance(observations, Observations):
        observations = Observations.from_frame(observations)
    experiment = Experiment(problem, observations)
    if prior.form == "known" and problem.known and isinstance(prior.diffusivity(), float):
        raise InputError("theta is fixed and f is known, so there is nothing to infer")
    settings = {"method": method, "ess": ess, "chains": chains, "prior": prior.settings()}
    with job or Job(comm) as job:
        same = {"seed": seed, "method": method, "number of chains": chains, "prior": prior}
        saved = job.restore(digests(job, problem, readings=observations, **same)) or {}

        def pause_search(stage: Stage) -> None:
            job.report("Finding the mode, the mesh and the prior")
            job.pause(lambda: {"stage": stage.to_plain()})

        job.report("Finding the scales")
        groups = job.groups
        if saved:
            stage = Stage.from_plain(saved["stage"])
        else:
            pause_search(stage := first_stage(experiment, prior, groups))
        stage, mode = search(experiment, prior, groups, stage, pause_search)

        posterior = Posterior(mode, saved.get("sampler"), many=method == "hmc")

        def state(sampler: Sampler) -> dict[str, Any]:
            return {"stage": stage.to_plain(), "sampler": posterior.to_plain(sampler)}

        def pause_sampler(sampler: Sampler) -> None:
            doing = "Sampling" if sampler.tuning.warm else "Warming up"
            job.report(doing, sampler.drawn, chains * sampler.tuning.goal)
            job.pause(lambda: state(sampler))

        if method == "laplace":
            draws = posterior.approximate(ess, chains, seed)
        else:
            sampler = posterior.sampler(chains, seed)
            draws = posterior.sample(sampler, ess, pause_sampler)
            with suppress(Stopped):  # the work is done, and is kept only to be extended
                job.pause(lambda: state(sampler), save=True)
        job.report("Checking the fit")
        return conclude(mode, stage, draws, began=began, seed=seed, settings=settings)


def check_sampling(method: str, ess: int, chains: int, seed: int) -> None:
    if method not in ("hmc", "laplace"):
        raise InputError(f'the method is "hmc" or "laplace", not {method!r}')
    limits = {
        "ess": (ess, 1, MOST_ESS),
        "chains": (chains, 1, MOST_CHAINS),
        "seed": (seed, 0, 2**63),
    }
    for name, (value, least, most) in limits.items():
        if not isinstance(value, Integral) or not least <= value <= most:
            raise InputError(
                f"{name} must be a whole number from {least} to {most:,}, not {value!r}"
            )
