"""The commands `demo` and `init`."""

import json
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from fempde.cli.demo_list import DEMOS, Demo
from fempde.cli.options import Force, Json, Seed
from fempde.errors import InputError
from fempde.inputs.messages import suggestion

app = typer.Typer()

_Out = Annotated[
    Path | None,
    typer.Option("--out", metavar="DIR", help="The folder to write. Default: NAME-COMMAND."),
]


@app.command(context_settings={"ignore_unknown_options": True})
def demo(
    context: typer.Context,
    words: Annotated[list[str] | None, typer.Argument(metavar="[NAME]", hidden=True)] = None,
    listing: Annotated[bool, typer.Option("--list", help="Name the demos.")] = False,
    out: _Out = None,
    as_json: Json = False,
    seed: Seed = 0,
    force: Force = False,
) -> None:
    """Run a packaged demo on data that it simulates.

    Other options, such as --method or --ess, go to the command that the demo runs.
    """
    if listing:
        width = max(len(each.name) for each in DEMOS)
        lines = "\n".join(f"{each.name:{width}}  {each.about}" for each in DEMOS)
        print(json.dumps({each.name: each.about for each in DEMOS}) if as_json else lines)
        return
    words = list(words or [])
    chosen = _named(words.pop(0)) if words and not words[0].startswith("-") else DEMOS[0]
    words += [f"--out={out or f'{chosen.name}-demo'}", f"--seed={seed}"]
    words += ["--json"] * as_json + ["--force"] * force
    program = context.find_root().command
    with ExitStack() as stack:
        path = chosen.path
        if chosen.fits_files:
            path = Path(_start(chosen, Path(stack.enter_context(TemporaryDirectory())), seed)[0])
        arguments = [*chosen.command.split(), str(path), *chosen.options.split(), *words]
        program.invoke(stack.enter_context(program.make_context("fempde", arguments)))


@app.command()
def init(
    name: Annotated[str, typer.Argument(metavar="[NAME]", help="The demo to start from.")] = DEMOS[
        0
    ].name,
    out: _Out = None,
    as_json: Json = False,
    seed: Seed = 0,
    force: Annotated[bool, typer.Option("--force", hidden=True)] = False,
) -> None:
    """Start a commented problem file from a demo.

    It comes with readings to fit. This never replaces a file.
    """
    from fempde.runtime.job import Job

    chosen = _named(name)
    folder = out or Path(f"{chosen.name}-init")
    files = Job().on_lead(lambda: _start(chosen, folder, seed))
    options = "" if chosen.command == "fit" else chosen.options
    command = f"fempde {chosen.command} {files[0]} {options}".rstrip()
    text = f"Wrote {', '.join(files)}. Next:\n    {command}"
    print(json.dumps({"files": files, "next": command}) if as_json else text)


def _named(name: str) -> Demo:
    by_name = {each.name: each for each in DEMOS}
    if name not in by_name:
        raise InputError(f"There is no demo {name!r}. {suggestion(name, by_name)}")
    return by_name[name]


def _start(chosen: Demo, folder: Path, seed: int) -> list[str]:
    from fempde.runtime.files import require_writable, write_bytes

    require_writable(folder)
    contents = {folder / "problem.toml": chosen.path.read_bytes()}
    if not chosen.command.startswith("spde"):
        from fempde.workflows.starting import starting_files

        files = starting_files(chosen.path, seed, chosen.first_stamp)
        contents |= {folder / name: content for name, content in files.items()}
    for path, content in contents.items():
        if path.exists() and not (path.is_file() and path.read_bytes() == content):
            raise InputError(
                f"{path} exists, and init never replaces a file. Move it, or give another --out."
            )
    for path, content in contents.items():
        write_bytes(path, content)
    return [str(path) for path in contents]
