"""The commands `fit`, `information` and `study`."""

from functools import partial
from math import isfinite
from pathlib import Path
from typing import Annotated, Any, Literal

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

app = Typer()

STUDY_ESS = 400


@app.command()
def fit(
    paths: Annotated[
        list[Path],
        Argument(
            metavar="PROBLEM...", help="A problem file for each run. `fempde init` starts one."
        ),
    ],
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

    Several problem files give one posterior. [sampler] and --at go with the first.
    Run again, it resumes, extends to a larger --ess, or shows the finished result.
    """
    source = ("truth", "design") if simulated else ("data",)
    files = problems.read_several(paths, "fit", *source)
    if at:
        require_file(at)
    ess, chains = ess or files[0].sampler.ess, files[0].sampler.chains
    request = Request(
        "fit",
        sections=("equation", "prior", *source, *(["data"] if simulated else [])),
        choices={"the seed": seed, "the method": method, "the number of chains": chains},
        goal=(ess, files[0].truth),
        goal_files=(at,) if at else (),
        writes=("report.html", "posterior.nc", *(["prediction.csv"] if at else [])),
        resumable=True,
    )
    request, domains = problems.with_domains(request, *files)
    from fempde.workflows import commands

    sampling: dict[str, Any] = {"method": method, "ess": ess, "chains": chains, "seed": seed}
    work = partial(commands.fit, files, domains, simulated=simulated, at=at, **sampling)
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
    request, (domain,) = problems.with_domains(request, file)
    from fempde.workflows import commands

    work = partial(commands.information, file, domain)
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
    request, (domain,) = problems.with_domains(request, file)
    from fempde.workflows import commands

    sampling: dict[str, Any] = {"method": method, "ess": ess, "chains": chains, "seed": seed}
    work = partial(commands.study, kind, file, domain, n=levels, replicates=replicates, **sampling)
    run(request, work, out, as_json, force, ranks_per_chain, max_time)
