"""From readings to the posterior of D, f and whatever else is unknown."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from typing import Any

from fempde.bayes.sampler import Sampler
from fempde.errors import InputError, Stopped
from fempde.inference.conclusion import conclude, pooled
from fempde.inference.draws import Drawer, Draws
from fempde.inference.fitting import MODEL, Found, find
from fempde.model.prior import Prior
from fempde.model.problem import Problem
from fempde.results.fit import FitResult
from fempde.runtime.job import Job
from fempde.runtime.limits import MOST_CHAINS, MOST_ESS
from fempde.runtime.ranks import Comm
from fempde.workflows.digests import digests
from fempde.workflows.runs import Readings, Runs, experiments_of


def fit(
    problem: Problem | Runs,
    observations: Readings | None = None,
    *,
    prior: Prior | Sequence[Prior] | None = None,
    method: str = "hmc",
    ess: int = 1000,
    chains: int = 4,
    seed: int = 0,
    job: Job | None = None,
    comm: Comm | None = None,
) -> FitResult:
    """Infer D and f, and whatever else the problem leaves to the data.

    Args:
        problem: The equation. For several runs, a list of (problem, readings): they share D and
            the unknowns of the same name, and each has its own f, inputs and sensors.
        observations: The readings of one run: `Observations`, a path or a DataFrame.
        prior: What is known beforehand; for several runs, one for all or one for each.
        method: "hmc" samples until every number has `ess` effective draws and the chains agree.
            "laplace" is a normal approximation that checks itself.
        ess: The effective sample size to reach, or the number of draws by Laplace.
        chains: How many chains to run.
        seed: The same seed gives the same draws, on any number of ranks.
        job: For a checkpoint, a time limit, progress, or several ranks for each chain.
        comm: The ranks that share the work, if there is no `job`. Each gets the result.
    """
    began = time.perf_counter()
    check_sampling(method, ess, chains, seed)
    experiments = experiments_of(problem, observations, prior)
    priors = [each.prior for each in experiments]
    settings = {"method": method, "ess": ess, "chains": chains, "prior": priors[0].settings()}
    with job or Job(comm) as job:
        same = {"seed": seed, "method": method, "number of chains": chains, "prior": priors}
        problems, readings = zip(*((each.problem, each.raw) for each in experiments))
        saved = job.restore(digests(job, problems, readings=readings, **same)) or {}
        notes = tuple(saved.get("notes", ()))
        if saved and saved.get("model") != MODEL:
            saved.pop("sampler", None)
            notes = (
                "The checkpoint came from an earlier version, whose chains this model cannot "
                f"continue. The run went on from its mode. It is kept as {job.set_aside().name}.",
            )
        found = find(experiments, job, saved | {"notes": notes}, seed)
        drawer = Drawer(found.estimate, saved.get("sampler"), many=method == "hmc")
        if method == "laplace":
            draws = drawer.approximate(ess, chains, seed)
        else:
            draws = _sampled(drawer, found, job, ess, chains, seed)
        job.report("Checking the fit")
        result = conclude(
            found.estimate, found.stages[-1], draws, seed, settings=settings, seconds=0.0
        )
    if found.alone:
        result = pooled(result, found.alone, found.scattered)
    notes += tuple(dict.fromkeys(n for e in experiments for n in e.prior.notes(e.domain.dimension)))
    return replace(result, notes=result.notes + notes, seconds=time.perf_counter() - began)


def _sampled(drawer: Drawer, found: Found, job: Job, ess: int, chains: int, seed: int) -> Draws:
    def state() -> dict[str, Any]:
        return found.state() | {"sampler": drawer.to_plain(sampler)}

    def pause(sampler: Sampler) -> None:
        doing = "Sampling" if sampler.tuning.warm else "Warming up"
        job.report(doing, sampler.drawn, chains * sampler.tuning.goal)
        job.pause(state)

    job.pause(found.state)
    sampler = drawer.sampler(chains, seed)
    sampler.tuning.patient &= all(each.outcome != "doubt" for each in found.stages[-1].challenges)
    draws = drawer.sample(sampler, ess, pause)
    with suppress(Stopped):  # the work is done, and is kept only to be extended
        job.pause(state, save=True)
    return draws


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
