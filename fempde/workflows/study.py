"""Simulate and fit, many times: how often intervals cover, and how fast the errors fall."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Integral

import numpy as np

from fempde.efficiency.replicate import Row, Truth
from fempde.efficiency.theory import converge
from fempde.errors import InputError, Stopped
from fempde.inference.identifiability import REMEDY
from fempde.inputs.observations import Observations
from fempde.model.design import Design
from fempde.model.prior import Prior
from fempde.model.problem import Problem, positive_theta
from fempde.pde.fields import FieldLike, as_field
from fempde.results.study import StudyResult
from fempde.runtime.job import Job
from fempde.runtime.ranks import Comm, generator
from fempde.workflows.digests import digests
from fempde.workflows.fit import check_sampling, fit
from fempde.workflows.information import last_time
from fempde.workflows.simulate import noiseless

MOST_REPLICATES = 1_000_000


def study(
    kind: str,
    problem: Problem,
    design: Design,
    *,
    theta: float | None = None,
    D: float | None = None,
    absorption: FieldLike,
    replicates: int,
    n: Sequence[float] = (),
    truth: Problem | None = None,
    prior: Prior | None = None,
    method: str = "hmc",
    ess: int = 400,
    chains: int = 4,
    seed: int = 0,
    job: Job | None = None,
    comm: Comm | None = None,
) -> StudyResult:
    """A "coverage" or "contraction" study, at each precision in `n` or else at the design's own.

    For sensors, n sets the noise. Data are simulated from `truth` if `problem` infers its inputs.
    """
    began, prior, source = time.perf_counter(), prior or Prior(), truth or problem
    theta, f = positive_theta(theta, D), as_field(absorption, "absorption")
    check_sampling(method, ess, chains, seed)
    if kind not in ("coverage", "contraction"):
        raise InputError(f'a study is of "coverage" or "contraction", not {kind!r}')
    if not isinstance(replicates, Integral) or not 1 <= replicates <= MOST_REPLICATES:
        raise InputError(f"replicates must be from 1 to {MOST_REPLICATES:,}, not {replicates!r}")
    if not all(0 < each < np.inf for each in n):
        raise InputError(f"every n must be a positive number, not {list(n)}")
    with job or Job(comm) as job:
        same = {"truth": [theta, f, source], "design": design, "prior": prior, "seed": seed}
        saved = job.restore(digests(job, problem, **same, sampling=[method, ess, chains])) or {}
        done: dict[str, Row] = saved.get("replicates", {})
        blank = design.blank(problem.domain, source.equation.start, source.horizon)
        horizon = last_time(source, design) or 0
        known = Truth.of(problem.domain, theta, f, prior.f_min, horizon - source.equation.start)
        volume = known.weights.sum() * known.duration
        own_n = design.n or len(blank) / (design.noise or 1) ** 2 / volume
        precisions = sorted({float(each) for each in n or [own_n]})
        job.report("Refining the information")
        limit = converge(source, source.numbers(theta), f, horizon, job.groups)
        worth = limit.ordinary if prior.form == "known" else limit.efficient * limit.identifiable

        def replicate(at: Design, exact: Observations, precision: float, index: int) -> Row:
            # Seeded by n and not by its place in the list, so that a study can be added to.
            rng = generator(seed, int(np.float64(precision).view(np.int64)), index)
            readings = at.corrupt(exact, rng)
            options = {"ess": ess, "chains": chains, "seed": int(rng.integers(2**62))}
            result = fit(problem, readings, prior=prior, method=method, job=alone, **options)
            normal = None
            if at.n and limit.identifiable and prior.form != "known" and result.theta.sd:
                centre = theta + limit.centring(readings, exact) / np.sqrt(precision)
                normal = float(centre), float((precision * worth) ** -0.5)
            return {"n": precision, "replicate": index, **known.score(result, exact, normal)}

        alone, rows, every = job.alone(), [], []
        for precision in precisions:
            noise = design.noise and design.noise * np.sqrt(own_n / precision)
            at = replace(design, n=design.n and precision, noise=noise)
            keys = [f"{precision!r} {index}" for index in range(replicates)]
            left = [index for index, key in enumerate(keys) if key not in done]
            exact = (
                noiseless(source, at, source.numbers(theta), f, job.groups.within)
                if left
                else blank
            )
            batch = job.groups.across.size * (4 if method == "laplace" else 1)
            for first in range(0, len(left), batch):
                job.report(f"n = {precision:.3g}", replicates - len(left) + first, replicates)
                indices = left[first : first + batch]
                scores = job.groups.map(partial(replicate, at, exact, precision), indices)
                done.update(zip((keys[index] for index in indices), scores))
                job.pause(lambda: {"replicates": done})
            every += [done[key] for key in keys]
            rates = _rates(prior, problem.domain.dimension, precision)
            rows.append(_summary(every[-replicates:], theta, precision, worth) | rates)
        with suppress(Stopped):  # the work is done, and is kept only to be extended
            job.pause(lambda: {"replicates": done}, save=True)
    return StudyResult(
        kind=kind,
        method=method,
        theta=theta,
        rows=tuple(rows),
        replicates=tuple(every),
        doubts=() if worth else (f"theta cannot be told from f in this problem. {REMEDY}",),
        seed=seed,
        settings={"method": method, "ess": ess, "chains": chains, "prior": prior.settings()},
        seconds=time.perf_counter() - began,
    )


def _summary(replicates: list[Row], theta: float, n: float, information: float) -> Row:
    def mean(key: str, power: int = 1) -> float | None:
        values = [value for row in replicates if (value := row[key]) is not None]
        return float(np.mean(np.power(values, power)) ** (1 / power)) if values else None

    coverage, sd, bias = mean("covered") or 0.0, mean("sd"), (mean("mean") or 0) - theta
    tempered = (coverage * len(replicates) + 0.5) / (len(replicates) + 1)  # never an error of 0
    efficient = float((n * information) ** -0.5) if information else None
    return {
        "n": n,
        "replicates": len(replicates),
        "coverage": coverage,
        "coverage_error": float(np.sqrt(tempered * (1 - tempered) / (len(replicates) + 1))),
        "band_coverage": mean("band_coverage"),
        "bias": bias,
        "bias_over_sd": bias / sd if sd else None,
        "sd": sd,
        "efficient_sd": efficient,
        "sd_over_efficient": sd / efficient if sd and efficient else None,
        "total_variation": mean("total_variation"),
        "doubted": 1 - (mean("trusted") or 0),
        **{key: mean(key, 2) for key in ("error_u", "error_theta", "error_F")},
    }


def _rates(prior: Prior, d: int, n: float) -> Row:
    """The theorem's, for its own prior or else for the least smoothness that it allows."""
    alpha = (prior if prior.kind == "rescaled" else Prior(kind="rescaled")).smoothness(d)
    beta = np.ceil(alpha - d / 2) - 1
    delta = n ** (-(2 + alpha) / (2 * alpha + 4 + d))
    return {"rate_u": float(delta), "rate_parameters": float(delta ** (beta / (2 + beta)))}
