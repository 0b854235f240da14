"""Progress on stderr: a bar in a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from fempde.runtime.job import Progress

SECONDS_BETWEEN_LINES = 15.0


@contextmanager
def progress(*, leads: bool) -> Iterator[Progress]:
    if not (leads and sys.stderr.isatty()):
        yield _Lines()
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
    )
    with bars.Progress(
        *columns, console=Console(stderr=True), transient=True, refresh_per_second=4
    ) as bar:
        bar.add_task("Starting", total=None)

        def update(stage: str, done: float | None, total: float | None) -> None:
            if (task := bar.tasks[0]).description != stage:
                bar.remove_task(task.id)
                bar.add_task(stage, total=total)
            bar.update(bar.task_ids[0], completed=done, total=total)

        yield update


class _Lines:
    def __init__(self) -> None:
        self._began = time.monotonic()
        self._printed: dict[str, float] = {}

    def __call__(self, stage: str, done: float | None, total: float | None) -> None:
        elapsed = time.monotonic() - self._began
        if stage in self._printed and elapsed < self._printed[stage] + SECONDS_BETWEEN_LINES:
            return
        self._printed[stage] = elapsed
        count = f": {done:,.0f} of {total:,.0f}" if done is not None and total else ""
        print(f"[{elapsed:6.1f} s] {stage}{count}", file=sys.stderr, flush=True)
