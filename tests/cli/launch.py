"""Running fempde as a user does, in processes of its own."""

import shutil
import subprocess
import sys
from pathlib import Path

FEMPDE = ("-m", "fempde")
COUNTER = (str(Path(__file__).with_name("counter.py")), "count")


def start(*arguments, ranks=1, **options):
    mpirun = shutil.which("mpirun", path=Path(sys.executable).parent) or "mpirun"
    launcher = [mpirun, "-n", str(ranks)] if ranks > 1 else []
    return subprocess.Popen(
        [*launcher, sys.executable, *map(str, arguments)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def finish(process, timeout=300):
    with process:
        try:
            stdout, stderr = process.communicate(timeout=timeout)
        finally:
            process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def launch(*arguments, timeout=300, **options):
    return finish(start(*arguments, **options), timeout)


def wait_for_stage(process, stage):
    assert any(stage in line for line in process.stderr), f"it ended before {stage!r}"
