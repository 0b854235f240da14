"""What every computing command does around its workflow."""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import replace
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from fempde import __version__
from fempde.cli.request import Request, short_names

if TYPE_CHECKING:
    from fempde.cli.folder import Folder
    from fempde.results.base import Result
    from fempde.runtime.job import Job

_STARTED = time.monotonic()
COMMAND_LINE = ContextVar("command_line", default="")  # as typed, to be recorded


class Status(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    DOUBTED = 3
    STOPPED = 4


def run(
    request: Request,
    work: Callable[[Job], Result],
    out: Path | None,
    as_json: bool,
    force: bool,
    ranks_per_chain: int = 1,
    max_time: float | None = None,
) -> None:
    """Does the work on every rank, unless the folder has its result. Saves it, and prints it."""
    from fempde.cli.folder import Folder
    from fempde.cli.progress import progress
    from fempde.runtime.job import Job
    from fempde.runtime.ranks import Groups
    from fempde.workflows.naming import naming

    folder = Folder(out or request.default_folder, request, force=force)
    leads = Groups.split().leads
    if max_time is not None:
        max_time = max(0.0, max_time - (time.monotonic() - _STARTED))
    with (
        progress(leads=leads) as report,
        Job(
            ranks_per_chain=ranks_per_chain,
            checkpoint=folder.checkpoint if request.resumable else None,
            max_time=max_time,
            progress=report,
        ) as job,
        ExitStack() as claimed,
    ):
        hashes = job.on_lead(request.hashes)
        if job.on_lead(lambda: claimed.enter_context(folder.claim(hashes))):
            job.report("Finished before; --force starts afresh")
        else:
            job.stop_if_signalled()
            provenance = _provenance(request, hashes)
            with naming([each.path for each in request.problems], inputs=request.read_files):
                result = work(job)
            job.report("Writing the results")
            result = replace(result, settings=result.settings | provenance)
            job.on_lead(lambda: folder.publish(result))
        text = job.on_lead((folder.path / "summary.json").read_text)
    summary = json.loads(text)
    if leads:
        for note in _notes(folder, summary["version"]):
            typer.echo(note, err=as_json)
        print(text.rstrip() if as_json else _short_summary(folder), flush=True)
    if not summary["trusted"]:
        raise typer.Exit(Status.DOUBTED)


def _notes(folder: Folder, version: str) -> list[str]:
    if version == __version__ and folder.record.format > 1:
        return folder.notes
    return [f"Made by fempde {version}. --force makes it again with this version.", *folder.notes]


def _short_summary(folder: Folder) -> str:
    report = folder.path / "report.html"
    where = f"Report: {report}" if report.name in folder.request.writes else ""
    return f"{folder.record.text}\n\nResults: {folder.path}\n{where}".rstrip()


def _provenance(request: Request, hashes: dict[Path, str]) -> dict[str, Any]:
    """What it takes to repeat the run, and to know the files again."""
    from fempde.inputs.files import read_text

    names = dict(zip(hashes, short_names(list(hashes))))
    texts = {names[each.path]: read_text(each.path, megabytes=1) for each in request.problems}
    found: dict[str, Any] = {
        "command": COMMAND_LINE.get(),
        "sha256": {names[path]: digest for path, digest in hashes.items()},
    }
    if request.problem:
        found["problem_file"] = texts[names[request.problem.path]]
    return found | ({"problem_files": texts} if request.further else {})
