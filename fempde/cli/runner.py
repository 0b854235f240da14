"""What every computing command does around its workflow."""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from fempde.cli.request import Request, file_hash

if TYPE_CHECKING:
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

    folder = Folder(out or request.default_folder, request)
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
    ):
        hashes = job.on_lead(lambda: {path: file_hash(path) for path in request.read_files})
        if job.on_lead(lambda: folder.claim(hashes, force=force)):
            job.report("Finished before; --force starts afresh")
        else:
            try:
                with request.naming_the_problem():
                    result = work(job)
            except BaseException:
                if leads:
                    folder.release()
                raise
            job.report("Writing the results")
            result = replace(result, settings=result.settings | _provenance(request, hashes))
            job.on_lead(lambda: folder.publish(result))
        summary = job.on_lead((folder.path / "summary.json").read_text)
    if leads:
        print(summary.rstrip() if as_json else folder.text, flush=True)
    if not json.loads(summary)["trusted"]:
        raise typer.Exit(Status.DOUBTED)


def _provenance(request: Request, hashes: dict[Path, str]) -> dict[str, Any]:
    """What it takes to repeat the run, and to know the files again."""
    text = {"problem_file": request.problem.path.read_text("utf-8-sig")} if request.problem else {}
    digests = {path.name: digest for path, digest in hashes.items()}
    return {"command": COMMAND_LINE.get(), "sha256": digests, **text}
