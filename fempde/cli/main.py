"""The `fempde` program: its commands, and how their failures become exit statuses."""

import gc
import os
import shlex
import sys
import traceback
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Annotated

import typer

from fempde import __version__
from fempde.cli import demos, design, forward, inference, spde
from fempde.cli.ranks import Ranks, discard
from fempde.cli.runner import COMMAND_LINE, Status
from fempde.errors import InputError, Stopped
from fempde.runtime.signals import deferred_sigterm

_RESUMABLE = {"fit", "study"}

# Plain help, because importing Rich would double the time that it takes.
app = typer.Typer(add_completion=False, rich_markup_mode=None, no_args_is_help=True)
app.add_typer(demos.app)
app.add_typer(forward.app)
app.add_typer(inference.app)
app.add_typer(design.app)
app.add_typer(spde.app, name="spde")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"fempde {__version__}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Infer diffusivity and absorption from noisy readings. Start with `fempde demo`.

    Exit status: 0 done; 2 bad input; 3 done, but not to be trusted; 4 stopped with a
    checkpoint; 1 anything else.
    """


def execute(arguments: Sequence[str]) -> int:
    """Runs one command line, and gives its exit status."""
    ranks = Ranks()
    COMMAND_LINE.set(shlex.join(["fempde", *arguments]))
    try:
        # From the start, so that SIGTERM while the libraries load is a stop like any other.
        with deferred_sigterm() if _RESUMABLE.intersection(arguments[:1]) else nullcontext():
            ranks.join()
            command = typer.main.get_command(app)
            with command.make_context("fempde", list(arguments)) as context:
                command.invoke(context)
    except typer.Exit as done:
        return done.exit_code
    except BrokenPipeError:  # as after `| head`
        discard(sys.stdout.fileno())
        return ranks.fail(Status.FAILED, "")
    except BaseException as error:  # whatever it is, the other ranks must not wait for this one
        return ranks.fail(*_explain(error))
    return Status.DONE


def _explain(error: BaseException) -> tuple[Status, str]:
    match error:
        case InputError():
            return Status.BAD_INPUT, f"Error: {error}"
        case typer.TyperException():
            cause = error.format_message()
            if cause.startswith("Usage:"):
                return Status.BAD_INPUT, cause
            command = getattr(getattr(error, "ctx", None), "command_path", "fempde")
            return Status.BAD_INPUT, f"Error: {cause}\nSee `{command} --help`."
        case Stopped():
            return Status.STOPPED, f"{error} The same command, without --force, resumes it."
        case KeyboardInterrupt():
            return Status.FAILED, "Interrupted."
        case MemoryError():
            return Status.FAILED, f"Error: out of memory. {error}"
        case OSError(strerror=str(cause)):
            place = f"{error.filename}: " if error.filename else ""
            return Status.FAILED, f"Error: {place}{cause}."
    return Status.FAILED, "".join(traceback.format_exception(error)).rstrip()


def main() -> None:
    # Both are read when the libraries load. PETSc would turn SIGTERM and SIGPIPE into aborts.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    os.environ["PETSC_OPTIONS"] = f"-no_signal_handler {os.environ.get('PETSC_OPTIONS', '')}"
    # Imports make a million lasting objects, which the collector would scan again and again,
    # and once more at exit.
    gc.set_threshold(100_000)
    status = execute(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
