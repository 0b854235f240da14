"""However a job ends, it says so once, hangs no rank and loses no work."""

import json
import os
import signal
import time
from pathlib import Path

import pytest
from cli import ring
from cli.launch import COUNTER, FEMPDE, finish, launch, start, wait_for_stage


def resumed_from(ranks=1):
    done = launch(*COUNTER, "--steps=3", ranks=ranks)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["settings"]["first"]


@pytest.mark.slow
def test_a_mistyped_path_ends_every_rank_within_five_seconds():
    done = launch(*FEMPDE, "fit", "absent.toml", ranks=2, timeout=5)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == "Error: absent.toml does not exist.\n"


@pytest.mark.parametrize(
    ("fault", "status", "cause"),
    [
        pytest.param(
            "--failing=0", 1, "ZeroDivisionError: a fault in the program", marks=pytest.mark.slow
        ),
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


@pytest.mark.parametrize("ranks", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_sigterm_stops_with_a_checkpoint(ranks):
    process = start(*COUNTER, "--steps=100000", ranks=ranks)
    wait_for_stage(process, "Counting")
    time.sleep(0.1)
    process.terminate()
    done = finish(process, timeout=10)
    assert done.returncode == 4
    assert done.stderr.count("Stopped by SIGTERM") == 1
    assert resumed_from() > 0


@pytest.mark.slow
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


@pytest.mark.slow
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


def test_a_running_job_holds_its_folder_and_a_kill_frees_it(command):
    ring.write()
    process = start(*COUNTER, "--steps=100000")
    wait_for_stage(process, "Counting")
    refused = command("simulate ring.toml --out out --force")
    process.kill()
    finish(process)
    assert "in use by another run" in refused.stderr
    assert command("simulate ring.toml --out out --force").returncode == 0


def test_sigterm_before_the_work_begins_is_a_stop_like_any_other(command, monkeypatch):
    ring.write()
    with monkeypatch.context() as early:
        early.setattr("fempde.cli.ranks.Ranks.join", lambda _: signal.raise_signal(signal.SIGTERM))
        stopped = command("fit ring.toml --method laplace")
    assert stopped.returncode == 4
    assert stopped.stderr.startswith("Stopped by SIGTERM")
    assert command("fit ring.toml --method laplace").returncode == 0


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ("OMPI_COMM_WORLD_SIZE=2 PMIX_RANK=0", "Open MPI's mpirun cannot"),
        ("PMIX_RANK=0 SLURM_STEP_NUM_TASKS=2", "speaks PMIx"),
        ("PMI_RANK=1 PMI_SIZE=3", "one of 3 tasks"),
        ("SLURM_NTASKS=4 SLURM_PROCID=0 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=4", "one of 4 tasks"),
    ],
)
def test_a_launcher_that_does_not_join_the_tasks_is_refused(variables, cause):
    given = dict(each.split("=") for each in variables.split())
    done = launch(*COUNTER, env=os.environ | given)
    assert done.returncode == 2
    assert cause in done.stderr
    assert "mpirun -n P fempde" in done.stderr


@pytest.mark.parametrize("step", ["", "SLURM_STEP_NUM_TASKS", "SLURM_PTY_PORT"])
def test_one_process_in_a_slurm_job_of_four_tasks_runs(command, monkeypatch, step):
    monkeypatch.setenv("SLURM_NTASKS", "4")
    if step:
        monkeypatch.setenv("SLURM_STEP_ID", "0")
        monkeypatch.setenv(step, "1")
    assert command("demo --list").returncode == 0
