"""The commands that infer nothing: `mesh`, `solve` and `simulate`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from fempde.cli import problems
from fempde.cli.options import Force, Json, Out, ProblemPath, RanksPerChain, Seed, UnusedSeed
from fempde.cli.request import Request
from fempde.cli.runner import run
from fempde.inputs.files import require_file

app = Typer()


@app.command()
def mesh(
    path: Annotated[Path, Argument(metavar="FILE", help="A mesh, or a problem file.")],
    out: Out = None,
    as_json: Json = False,
    seed: UnusedSeed = 0,
    force: Force = False,
) -> None:
    """Describe and draw a mesh, with its boundaries' names."""
    if path.suffix.lower() == ".toml":
        request = Request("mesh", writes=("mesh.png",))
        request, (domain,) = problems.with_domains(request, problems.read(path, "mesh"))
    else:
        require_file(path)
        from fempde.domain.domain import Domain

        domain = Domain.read(path)
        request = Request("mesh", files=(path, *domain.files), writes=("mesh.png",))
    from fempde.workflows import commands

    work = partial(commands.mesh, domain, path.name)
    run(request, work, out, as_json, force)


@app.command()
def solve(
    problem: ProblemPath,
    at: Annotated[
        Path | None,
        Option("--at", metavar="TABLE", help="Write u at this table's t, x, y, z to solution.csv."),
    ] = None,
    out: Out = None,
    as_json: Json = False,
    seed: UnusedSeed = 0,
    force: Force = False,
    ranks_per_chain: RanksPerChain = 1,
) -> None:
    """Solve the equation at [truth]."""
    file = problems.read(problem, "solve", "truth")
    if at:
        require_file(at)
    # These give the last time where there is no horizon, and the origin of a table's dates.
    timing = ("data", "design") if at or file.equation.horizon is None else ()
    request = Request(
        "solve",
        sections=("equation", "truth", *timing),
        files=(at,) if at else (),
        choices={"--at": at and at.name},
        writes=("solution.pvd", *(["solution.csv"] if at else [])),
    )
    request, (domain,) = problems.with_domains(request, file)
    from fempde.workflows import commands

    work = partial(commands.solve, file, domain, at=at, scratch=out or request.default_folder)
    run(request, work, out, as_json, force, ranks_per_chain)


@app.command()
def simulate(
    problem: ProblemPath,
    out: Out = None,
    as_json: Json = False,
    seed: Seed = 0,
    force: Force = False,
    ranks_per_chain: RanksPerChain = 1,
) -> None:
    """Draw readings from [truth] under [design]."""
    file = problems.read(problem, "simulate", "truth", "design")
    request = Request(
        "simulate",
        sections=("equation", "truth", "design"),
        choices={"the seed": seed},
        writes=("data.csv",),
    )
    request, (domain,) = problems.with_domains(request, file)
    from fempde.workflows import commands

    work = partial(commands.simulate, file, domain, seed=seed)
    run(request, work, out, as_json, force, ranks_per_chain)
