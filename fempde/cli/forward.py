"""The commands that infer nothing: `mesh`, `solve` and `simulate`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from fempde.cli import problems
from fempde.cli.options import Force, Json, Out, ProblemPath, RanksPerChain, Seed, UnusedSeed
from fempde.cli.request import Request
from fempde.cli.runner import run
from fempde.inputs.files import require_file

if TYPE_CHECKING:
    from fempde.results.base import Result
    from fempde.runtime.job import Job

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
    began = time.perf_counter()
    if path.suffix.lower() == ".toml":
        request = Request("mesh", writes=("mesh.png",))
        request, domain = problems.with_domain(request, problems.read(path, "mesh"))
    else:
        require_file(path)
        from fempde.domain.domain import Domain

        domain = Domain.read(path)
        request = Request("mesh", files=(path, *domain.files), writes=("mesh.png",))

    def work(job: "Job") -> "Result":
        from fempde.results.mesh import MeshResult

        cells = domain.mesh()
        return MeshResult(cells, path.name, notes=cells.notes, seconds=time.perf_counter() - began)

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
    request = Request(
        "solve",
        sections=("equation", "truth"),
        files=(at,) if at else (),
        choices={"--at": at and at.name},
        writes=("solution.pvd", *(["solution.csv"] if at else [])),
    )
    request, domain = problems.with_domain(request, file)

    def work(job: "Job") -> "Result":
        from fempde.workflows.from_file import solved

        # There are no chains to share out, so by default the mesh gets every rank.
        comm = job.groups.within if ranks_per_chain > 1 else job.groups.world
        job.report("Solving")
        return solved(file, domain, at, comm, scratch=out or request.default_folder)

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
    request, domain = problems.with_domain(request, file)

    def work(job: "Job") -> "Result":
        from fempde.results.simulate import SimulateResult
        from fempde.workflows import from_file

        began = time.perf_counter()
        job.report("Simulating the readings")
        readings = from_file.simulated(file, domain, seed, job.groups.within)
        return SimulateResult(
            observations=readings,
            theta=from_file.truth_of(file)["theta"],
            seed=seed,
            notes=readings.notes,
            seconds=time.perf_counter() - began,
        )

    run(request, work, out, as_json, force, ranks_per_chain)
