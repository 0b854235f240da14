"""The commands of `fempde spde`."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option, Typer

from fempde.cli.options import Force, Json, Out, ProblemPath, Seed, UnusedSeed
from fempde.cli.request import Request
from fempde.cli.runner import run

if TYPE_CHECKING:
    from fempde.results.base import Result
    from fempde.runtime.job import Job

app = Typer(
    no_args_is_help=True,
    help="The stochastic heat equation, dX = (D Laplace(X) + f(X)) dt + sigma dW.\n\n"
    "Here the coefficient is D itself, with no factor 1/2.",
)

_Replicates = Annotated[
    int,
    Option(
        "--replicates", min=1, max=10**6, metavar="R", help="Simulate R paths, shared among ranks."
    ),
]


@app.command()
def simulate(
    problem: ProblemPath,
    snapshots: Annotated[
        int | None,
        Option(min=1, max=10**5, metavar="N", help="Times to keep. Default: 251 in 1D, else 11."),
    ] = None,
    out: Out = None,
    as_json: Json = False,
    seed: Seed = 0,
    force: Force = False,
) -> None:
    """Simulate a path, and measure it under [measure]."""
    sections = ("domain", "equation", "scheme", "measure")
    run(
        *_prepare("simulate", problem, sections, snapshots=snapshots, seed=seed),
        out,
        as_json,
        force,
    )


@app.command()
def diffusivity(
    problem: ProblemPath,
    replicates: _Replicates = 1,
    out: Out = None,
    as_json: Json = False,
    seed: Seed = 0,
    force: Force = False,
) -> None:
    """Estimate D from local measurements of [data], or else of a simulated path."""
    sections = ("domain", "equation", "scheme", "measure", "data")
    prepared = _prepare("diffusivity", problem, sections, replicates=replicates, seed=seed)
    run(*prepared, out, as_json, force)


@app.command()
def reaction(
    problem: ProblemPath,
    replicates: _Replicates = 1,
    sigmas: Annotated[
        list[float] | None,
        Option("--sigma", metavar="S", help="Replicate at this noise, with D = S^4. Repeatable."),
    ] = None,
    out: Out = None,
    as_json: Json = False,
    seed: Seed = 0,
    force: Force = False,
) -> None:
    """Infer f in 1D from the readings in [data], or else from a simulated path."""
    sections = ("domain", "equation", "scheme", "prior", "functionals", "data")
    choices = {"sigmas": sigmas or [], "replicates": replicates, "seed": seed}
    run(*_prepare("reaction", problem, sections, **choices), out, as_json, force)


@app.command()
def meinhardt(
    problem: ProblemPath,
    replicates: _Replicates = 200,
    out: Out = None,
    as_json: Json = False,
    seed: Seed = 0,
    force: Force = False,
) -> None:
    """Study an activator and an inhibitor on a circle, under [meinhardt]."""
    prepared = _prepare("meinhardt", problem, ("meinhardt",), replicates=replicates, seed=seed)
    run(*prepared, out, as_json, force)


@app.command()
def information(
    kernel: Annotated[
        str,
        Option(metavar="FORMULA", help="In x, y, z, r on r < 1; or laplacian, polynomial, bump."),
    ] = "laplacian",
    dimension: Annotated[int, Option(min=1, max=3, metavar="D", help="Of the kernel.")] = 1,
    out: Out = None,
    as_json: Json = False,
    seed: UnusedSeed = 0,
    force: Force = False,
) -> None:
    """The variance constants of a kernel."""

    def work(job: Job) -> Result:
        from fempde.workflows.spde.information import kernel_information

        return kernel_information(kernel, dimension)

    choices = {"the kernel": kernel, "the dimension": dimension}
    # It takes no time and writes only its summary, so by default each kernel replaces the last.
    run(
        Request("spde information", choices=choices, writes=()),
        work,
        out,
        as_json,
        force or not out,
    )


def _prepare(
    command: str, path: Path, sections: tuple[str, ...], **choices: Any
) -> tuple[Request, Callable[[Job], Result]]:
    from fempde.inputs.spde_file import read_spde_file

    file = read_spde_file(path)

    def work(job: Job) -> Result:
        from fempde.workflows.spde import from_file

        return getattr(from_file, command)(file, job=job, **choices)

    phrases = {f"the {name}": value for name, value in choices.items()}
    return Request(f"spde {command}", file, sections, choices=phrases), work
