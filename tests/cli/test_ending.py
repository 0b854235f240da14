"""However a job ends, it says so once, hangs no rank and loses no work."""

import json
import time
from pathlib import Path

import pytest
from cli.launch import COUNTER, FEMPDE, finish, launch, start, wait_for_stage


def resumed_from(ranks=1):
    done = launch(*COUNTER, "--steps=3", ranks=ranks)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["settings"]["first"]


def test_a_mistyped_path_ends_every_rank_within_five_seconds():
    done = launch(*FEMPDE, "fit", "absent.toml", ranks=2, timeout=5)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == "Error: absent.toml does not exist.\n"


@pytest.mark.parametrize(
    ("fault", "status", "cause"),
    [
        ("--failing=0", 1, "ZeroDivisionError: a fault in the program"),
        ("--refusing=12", 2, "Error: a fault in the input"),
    ],
)
def test_a_failure_on_some_ranks_ends_them_all_with_one_message(fault, status, cause):
    process = start(*COUNTER, fault, ranks=3)
    wait_for_stage(process, "Counting")
    done = finish(process, timeout=5)
    assert done.returncode == status
    assert (done.stdout + done.stderr).count(cause) == 1
    assert ("Traceback" in done.stderr) == (status == 1)


@pytest.mark.parametrize("ranks", [1, 2])
def test_sigterm_stops_with_a_checkpoint(ranks):
    process = start(*COUNTER, "--steps=100000", ranks=ranks)
    wait_for_stage(process, "Counting")
    time.sleep(0.1)
    process.terminate()
    done = finish(process, timeout=10)
    assert done.returncode == 4
    assert done.stderr.count("Stopped by SIGTERM") == 1
    assert resumed_from() > 0


def test_a_run_with_no_time_at_all_still_gains_a_step():
    done = launch(*COUNTER, "--max-time=0", ranks=2)
    assert done.returncode == 4
    assert done.stderr.count("time limit") == 1
    assert resumed_from(ranks=2) == 1


def test_a_full_disk_leaves_the_last_checkpoint_whole():
    done = launch(*COUNTER, "--disk-full-at=2", ranks=2)
    assert done.returncode == 1
    assert done.stderr.count("Error: ") == 1
    assert "checkpoint.npz" in done.stderr
    assert "Traceback" not in done.stderr
    assert sorted(path.name for path in Path("out").iterdir()) == [".fempde.json", "checkpoint.npz"]
    assert resumed_from() == 2


def test_an_unwritable_folder_is_refused_before_the_work():
    Path("out").touch()
    done = launch(*COUNTER, ranks=2)
    assert done.returncode == 2
    assert done.stderr == "Error: The folder out cannot be written: it is a file.\n"


def test_a_closed_pipe_is_no_error_worth_a_message():
    process = start(*COUNTER)
    process.stdout.close()
    with process:
        assert "Error" not in process.stderr.read()
