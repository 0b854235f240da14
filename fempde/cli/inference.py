"""The commands `fit`, `information` and `study`."""

from dataclasses import replace
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option, Typer

from fempde.cli import problems
from fempde.cli.options import (
    Ess,
    Force,
    Json,
    MaxTime,
    Method,
    Out,
    ProblemPath,
    RanksPerChain,
    Seed,
    UnusedSeed,
)
from fempde.cli.request import Request
from fempde.cli.runner import run
from fempde.errors import InputError
from fempde.inputs.files import require_file

if TYPE_CHECKING:
    from fempde.results.base import Result
    from fempde.runtime.job import Job

app = Typer()

STUDY_ESS = 400


@app.command()
def fit(
    problem: ProblemPath,
    method: Method = "hmc",
    ess: Ess = None,
    simulated: Annotated[
        bool, Option("--simulated", help="Fit readings drawn from [truth] under [design].")
    ] = False,
    at: Annotated[
        Path | None,
        Option(
            "--at", metavar="TABLE", help="Write u at this table's t, x, y, z to prediction.csv."
        ),
    ] = None,
    out: Out = None,
    as_json: Json = False,
    seed: Seed = 0,
    force: Force = False,
    ranks_per_chain: RanksPerChain = 1,
    max_time: MaxTime = None,
) -> None:
    """Infer theta and f from the readings in [data].

    Run again, it resumes, extends to a larger --ess, or shows the finished result.
    """
    source = ("truth", "design") if simulated else ("data",)
    file = problems.read(problem, "fit", *source)
    if at:
        require_file(at)
    ess, chains = ess or file.sampler.ess, file.sampler.chains
    request = Request(
        "fit",
        sections=("equation", "prior", *source, *(["data"] if simulated else [])),
        choices={"the seed": seed, "the method": method, "the number of chains": chains},
        goal=(ess, file.truth),
        goal_files=(at,) if at else (),
        writes=("report.html", "posterior.nc", *(["prediction.csv"] if at else [])),
        resumable=True,
    )
    request, domain = problems.with_domain(request, file)

    def work(job: "Job") -> "Result":
        from fempde.results.fit import Truth
        from fempde.workflows import from_file
        from fempde.workflows.fit import fit
        from fempde.workflows.rows import rows_within

        table = rows_within(file, domain, at) if at else None
        if simulated:
            job.report("Simulating the readings")
            readings = from_file.simulated(file, domain, seed, job.groups.within)
            readings = from_file.as_data(file, readings)
        else:
            assert file.data is not None
            readings = file.data.read()
        result = fit(
            from_file.problem_of(file, domain),
            readings,
            prior=from_file.prior_of(file),
            method=method,
            ess=ess,
            chains=chains,
            seed=seed,
            job=job,
        )
        if table is not None:
            job.report("Predicting")
            prediction = result.predict_at(table.points, table.times)
            result = replace(result, predicted=(table, prediction))
        return replace(result, truth=Truth(**from_file.truth_of(file))) if file.truth else result

    run(request, work, out, as_json, force, ranks_per_chain, max_time)


@app.command()
def information(
    problem: ProblemPath,
    out: Out = None,
    as_json: Json = False,
    seed: UnusedSeed = 0,
    force: Force = False,
    ranks_per_chain: RanksPerChain = 1,
) -> None:
    """Say how well [design] can determine theta at [truth]."""
    file = problems.read(problem, "information", "truth")
    request = Request("information", sections=("equation", "prior", "truth", "design"))
    request, domain = problems.with_domain(request, file)

    def work(job: "Job") -> "Result":
        from fempde.workflows import from_file
        from fempde.workflows.information import information

        return information(
            from_file.true_problem_of(file, domain),
            from_file.design_of(file) if file.design else None,
            **from_file.truth_of(file),
            prior=from_file.prior_of(file),
            job=job,
        )

    run(request, work, out, as_json, force, ranks_per_chain)


@app.command()
def study(
    kind: Annotated[Literal["coverage", "contraction"], Argument(metavar="coverage|contraction")],
    problem: ProblemPath,
    replicates: Annotated[
        int, Option("--replicates", min=1, metavar="R", help="Data sets for each n.")
    ],
    n: Annotated[
        list[float] | None,
        Option("--n", metavar="N", help="A precision of white noise. May be repeated."),
    ] = None,
    method: Method = "hmc",
    ess: Ess = None,
    out: Out = None,
    as_json: Json = False,
    seed: Seed = 0,
    force: Force = False,
    ranks_per_chain: RanksPerChain = 1,
    max_time: MaxTime = None,
) -> None:
    """Repeat simulate and fit, and compare with the theory."""
    levels = tuple(n or ())
    if not all(isfinite(level) and level > 0 for level in levels):
        raise InputError("--n must be a positive number, such as 1e6.")
    file = problems.read(problem, "study", "truth", *([] if levels else ["design"]))
    ess = ess or (file.sampler.ess if "ess" in file.sampler.model_fields_set else STUDY_ESS)
    chains = file.sampler.chains
    request = Request(
        f"study {kind}",
        sections=("equation", "prior", "truth", "design"),
        choices={
            "the seed": seed,
            "the method": method,
            "the number of chains": chains,
            "the effective sample size": ess,
        },
        goal=(replicates, levels),
        writes=("report.html", "replicates.csv"),
        resumable=True,
    )
    request, domain = problems.with_domain(request, file)

    def work(job: "Job") -> "Result":
        from fempde.model.design import Design
        from fempde.workflows import from_file
        from fempde.workflows.study import study

        return study(
            kind,
            from_file.problem_of(file, domain),
            from_file.design_of(file) if file.design else Design.white_noise(levels[0]),
            **from_file.truth_of(file),
            replicates=replicates,
            n=levels,
            truth=from_file.true_problem_of(file, domain),
            prior=from_file.prior_of(file),
            method=method,
            ess=ess,
            chains=chains,
            seed=seed,
            job=job,
        )

    run(request, work, out, as_json, force, ranks_per_chain, max_time)
