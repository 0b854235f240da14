"""fempde with one more command, which counts instead of solving, and fails when told to."""

import resource
import time
from pathlib import Path

from fempde.cli.main import app, main
from fempde.cli.options import MaxTime
from fempde.cli.request import Request
from fempde.cli.runner import run
from fempde.errors import InputError


@app.command()
def count(
    steps: int = 3,
    failing: str = "",
    refusing: str = "",
    disk_full_at: int = -1,
    max_time: MaxTime = None,
):
    def work(job):
        from fempde.results.base import Result

        world = job.groups.world
        first = (job.restore({}) or {"step": 0})["step"]
        for step in range(first, steps):
            job.report("Counting", step, steps)
            if str(world.rank) in failing:
                raise ZeroDivisionError("a fault in the program")
            if str(world.rank) in refusing:
                raise InputError("a fault in the input")
            if step == disk_full_at:
                resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
            time.sleep(0.01)
            job.pause(lambda done=step + 1: {"step": done}, save=True)
        return Result(seconds=0.0, settings={"first": first})

    request = Request("count", goal=steps, resumable=True)
    run(request, work, Path("out"), as_json=True, force=False, max_time=max_time)


main()
