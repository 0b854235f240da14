"""Simulate and fit, many times: how often intervals cover, and how fast the errors fall."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from numbers import Integral
from typing import Any

import numpy as np

from fempde.efficiency.forecast import Planned, forecast, rehearsed
from fempde.efficiency.replicate import Row, Truth, rates
from fempde.efficiency.simulation import Simulation
from fempde.efficiency.theory import Theory, converge
from fempde.errors import InputError, Stopped
from fempde.inference.fitting import MODEL
from fempde.model.binning import binned
from fempde.model.design import Design
from fempde.model.prior import Prior
from fempde.model.problem import Problem
from fempde.pde.fields import FieldLike, as_field
from fempde.results.study import StudyResult
from fempde.runtime.checkpoint import State
from fempde.runtime.job import Job, Part
from fempde.runtime.ranks import Comm, generator
from fempde.workflows.digests import digests
from fempde.workflows.fit import check_sampling, fit

MOST_REPLICATES = 1_000_000
GRACE = 2.0  # seconds in which a step may finish before it is stopped, so that short runs add up


def study(
    kind: str,
    problem: Problem,
    design: Design,
    *,
    theta: float | None = None,
    D: float | None = None,
    absorption: FieldLike = 0.0,
    unknowns: Mapping[str, float] | None = None,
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
    """Draws many sets of readings, fits each, and scores the fits against the truth.

    Args:
        kind: "coverage" or "contraction". It chooses what the report puts first.
        problem: The problem, as it is fitted.
        design: Where and when u is read. The noise and the sensors' errors are new in each set.
        theta: Twice the true D. Give one of the two if the equation uses D.
        D: The true diffusivity.
        absorption: The true f, a field.
        unknowns: The true value of each named unknown.
        replicates: How many sets at each precision.
        n: The precisions. By default the design's own. For sensors, n sets the noise.
        truth: The problem with its true inputs, if `problem` leaves some to the data.
        prior: As for `fit`, like the next three.
        method: "hmc" or "laplace".
        ess: The effective sample size of each fit.
        chains: How many chains each has.
        seed: The same seed gives the same study, on any number of ranks.
        job: For a checkpoint, a time limit, progress, or several ranks for each fit.
        comm: The ranks that share the work, if there is no `job`.
    """
    began, prior, source = time.perf_counter(), prior or Prior(), truth or problem
    numbers, f = source.numbers(theta, D, unknowns), as_field(absorption, "absorption")
    values = source.equation.numbers.named(numbers)
    theta = 2 * values["D"] if "D" in values else None
    check_sampling(method, ess, chains, seed)
    _check(kind, replicates, n, values)
    blank = design.blank(problem.domain, source.equation.start, source.horizon)
    horizon = design.last_time(source.horizon) or 0
    known = Truth.of(problem.domain, values, f, prior.f_min, horizon - source.equation.start)
    own_n = design.n or len(blank) / (design.noise or 1) ** 2 / known.volume
    first = next(iter(values))
    with job or Job(comm) as job:
        others = {name: value for name, value in values.items() if name != "D"}
        stated = [theta, f, source, *[others] * bool(others)]
        same = {"truth": stated, "design": design, "prior": prior, "seed": seed}
        state = _restored(job, digests(job, problem, **same, sampling=[method, ess, chains]))
        done, begun, bounds = state["replicates"], state["begun"], state["bounds"]

        def pause_after_grace() -> partial[None]:
            return partial(job.pause, lambda: state, not_before=time.monotonic() + GRACE)

        @cache
        def limit() -> Theory:
            job.report("Refining the information")
            return converge(source, numbers, f, horizon, job.groups, pause_after_grace())

        def bound(simulation: Simulation) -> tuple[dict[str, float], list[str]]:
            """The least sd of each number, and the doubts of telling them apart."""
            if precision := simulation.design.n:
                worths = {name: limit().worth(name, prior.form) for name in values}
                sds = {name: (precision * each) ** -0.5 for name, each in worths.items() if each}
                return sds, limit().doubts(prior.form)
            job.report("Judging the design")
            planned = Planned(problem, simulation.exact, prior, simulation.design)
            found, doubts = forecast(rehearsed(planned, job.groups, pause_after_grace()))
            return {name: each.sd for name, each in found.items()}, doubts

        def replicate(
            simulation: Simulation, precision: float, not_before: float, index: int
        ) -> tuple[Row | None, State | None]:
            """Its score, or else the work so far."""
            # Seeded by n and not by its place in the list, so that a study can be added to.
            rng = generator(seed, int(np.float64(precision).view(np.int64)), index)
            part = Part(job, begun.get(f"{precision!r} {index}"), not_before)
            try:
                part.pause(lambda: None)
                readings = simulation.design.corrupt(sensed := simulation.sensed(rng), rng)
                options: Any = {"ess": ess, "chains": chains, "seed": int(rng.integers(2**62))}
                result = fit(problem, readings, prior=prior, method=method, job=part, **options)
            except Stopped:
                return None, part.state
            normal, sd = None, bounds[precision][0].get(first)
            if design.n and sd and prior.form == "field":
                shift = limit().centring(readings, sensed, first) / np.sqrt(precision)
                normal = values[first] + float(shift), sd
            scores = known.score(result, binned(sensed, like=readings)[0], normal)
            return {"n": precision, "replicate": index, **scores}, None

        rows, every = [], []
        for precision in sorted({float(each) for each in n or [own_n]}):
            keys = [f"{precision!r} {index}" for index in range(replicates)]
            if any(key not in done for key in keys):
                noise = design.noise and design.noise * np.sqrt(own_n / precision)
                at, comm = replace(design, n=design.n and precision, noise=noise), job.groups.within
                simulation = Simulation.of(source, at, numbers, f, comm, pause_after_grace())
                if design.n or precision not in bounds:  # every group must share in `limit`
                    bounds[precision] = bound(simulation)
            while left := [index for index, key in enumerate(keys) if key not in done]:
                batch = job.groups.across.size * (4 if method == "laplace" else 1)
                for start in range(0, len(left), batch):
                    job.report(f"n = {precision:.3g}", replicates - len(left) + start, replicates)
                    indices = left[start : start + batch]
                    work = partial(replicate, simulation, precision, time.monotonic() + GRACE)
                    for index, (score, rest) in zip(indices, job.groups.map(work, indices)):
                        begun[keys[index]] = rest
                        if score is not None:
                            done[keys[index]] = score
                            del begun[keys[index]]
                    job.pause(lambda: state)
            every += [done[key] for key in keys]
            row = known.summary(every[-replicates:], precision, bounds[precision][0])
            rows.append(row | rates(prior, problem.domain.dimension, precision))
        with suppress(Stopped):  # the work is done, and is kept only to be extended
            job.pause(lambda: state, save=True)
    return StudyResult(
        kind=kind,
        method=method,
        theta=theta,
        rows=tuple(rows),
        replicates=tuple(every),
        doubts=tuple(bounds[rows[-1]["n"]][1]),
        notes=(*state["notes"], *prior.notes(problem.domain.dimension)),
        seed=seed,
        settings={"method": method, "ess": ess, "chains": chains, "prior": prior.settings()},
        seconds=time.perf_counter() - began,
    )


def _check(kind: str, replicates: int, n: Sequence[float], values: dict[str, float]) -> None:
    if kind not in ("coverage", "contraction"):
        raise InputError(f'a study is of "coverage" or "contraction", not {kind!r}')
    if not isinstance(replicates, Integral) or not 1 <= replicates <= MOST_REPLICATES:
        raise InputError(f"replicates must be from 1 to {MOST_REPLICATES:,}, not {replicates!r}")
    if not all(0 < each < np.inf for each in n):
        raise InputError(f"every n must be a positive number, not {list(n)}")
    if not values:
        raise InputError("a study is of D or a named unknown, and the equation has none")


def _restored(job: Job, inputs: Mapping[str, str]) -> dict[str, Any]:
    """The scores so far, the fits that were stopped, and each precision's bounds."""
    saved, notes = job.restore(inputs), []
    if saved and saved.get("model") == MODEL:
        return saved
    if saved:
        notes = [
            "The checkpoint came from an earlier version, whose fits used another model, so every "
            f"replicate was fitted anew. It is kept as {job.set_aside().name}."
        ]
    return {"model": MODEL, "replicates": {}, "begun": {}, "bounds": {}, "notes": notes}
