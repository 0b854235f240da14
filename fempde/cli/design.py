"""The command `design`."""

from functools import partial
from typing import Annotated

from typer import Option, Typer

from fempde.cli import problems
from fempde.cli.options import Force, Json, Out, ProblemPath, RanksPerChain, UnusedSeed
from fempde.cli.request import Request
from fempde.cli.runner import run
from fempde.errors import InputError
from fempde.runtime.limits import MOST_PLACED

app = Typer()


@app.command()
def design(
    problem: ProblemPath,
    sensors: Annotated[
        int, Option("--sensors", min=1, max=MOST_PLACED, metavar="K", help="How many to place.")
    ],
    target: Annotated[
        str | None,
        Option("--target", metavar="NAME", help="The unknown to place them for. By default D."),
    ] = None,
    out: Out = None,
    as_json: Json = False,
    seed: UnusedSeed = 0,
    force: Force = False,
    ranks_per_chain: RanksPerChain = 1,
) -> None:
    """Place sensors to make the sd of D least at [truth].

    [design] gives the times and the noise, and perhaps a boundary, candidates or a spacing.
    """
    file = problems.read(problem, "design", "truth", "design")
    assert file.design is not None
    if file.design.times is None:
        raise InputError(
            f"{problem.name}, [design]: to place sensors, give `times` and `noise`, "
            "and neither `n` nor `points`."
        )
    request = Request(
        "design",
        sections=("equation", "prior", "truth", "design"),
        choices={"--sensors": sensors, "--target": target},
        writes=("report.html", "sensors.csv", "sensors.toml"),
    )
    request, (domain,) = problems.with_domains(request, file)
    from fempde.workflows import commands

    work = partial(commands.design, file, domain, sensors=sensors, target=target)
    run(request, work, out, as_json, force, ranks_per_chain)
