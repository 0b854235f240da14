"""Every demo finds what it was simulated from."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from cli.launch import FEMPDE, launch

from fempde.cli.demo_list import DEMOS

SCRIPTS = Path(__file__).parents[2] / "demos"


def summary_of(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_the_list_names_every_packaged_problem_file(command):
    listed = {line.split()[0] for line in command("demo --list").stdout.splitlines()}
    assert listed == {path.stem for path in DEMOS[0].path.parent.glob("*.toml")}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "theta", "share"),
    [
        ("", 0.2, 0.02),
        ("torus", 0.1, 0.02),
        ("cube", 0.2, 0.02),
        ("rod", 2e-4, 0.02),
        ("flash", 8, 0.02),
        ("soil", 1.2e-6, 0.02),
        ("bleach", 1.6, 0.05),
    ],
)
def test_a_fit_finds_the_true_theta(command, name, theta, share):
    found = summary_of(command(f"demo {name} --out out --json"))["theta"]
    assert abs(found["mean"] - theta) < 3 * found["sd"]
    assert found["sd"] < share * theta
    assert Path("out/report.html").exists()


@pytest.mark.slow
def test_each_layer_gets_its_own_diffusivity(command):
    found = summary_of(command("demo layers --json"))["parameters"]
    for name, D in {"D_brick": 5e-7, "D_concrete": 2.5e-7}.items():
        assert abs(found[name]["mean"] - D) < 3 * found[name]["sd"] < 0.06 * D


@pytest.mark.slow
def test_the_intervals_cover_and_are_efficient(command):
    (row,) = summary_of(command("demo coverage --json"))["rows"]
    assert row["coverage"] > 0.95 - 3 * np.sqrt(0.95 * 0.05 / row["replicates"])
    assert abs(row["bias_over_sd"]) < 3 / np.sqrt(row["replicates"])
    assert row["sd_over_efficient"] == pytest.approx(1, abs=0.05)


@pytest.mark.slow
def test_the_posterior_tends_to_the_theorems_normal_law(command):
    distances = [row["total_variation"] for row in summary_of(command("demo bvm --json"))["rows"]]
    assert distances == sorted(distances, reverse=True)
    assert distances[-1] < 0.05 < 0.2 < distances[0]


@pytest.mark.slow
def test_the_errors_contract(command):
    rows = summary_of(command("demo contraction --json"))["rows"]

    def slope(key):
        return np.polyfit(*np.log([[row["n"], row[key]] for row in rows]).T, 1)[0]

    assert slope("sd") == pytest.approx(-0.5, abs=0.03)
    assert -0.5 < slope("error_u") < -0.4
    assert slope("error_F") < -0.15


@pytest.mark.slow
def test_init_writes_the_problem_and_the_readings_that_its_demo_fits(command):
    assert launch(*FEMPDE, "init", "rod", "--seed=2", ranks=2).returncode == 0
    fitted = summary_of(command("fit rod-init/problem.toml --method laplace --seed 2 --json"))
    shown = summary_of(command("demo rod --method laplace --seed 2 --json"))
    # The file's readings are rounded, by 0.06% of the noise's sd.
    assert abs(fitted["D"]["mean"] - shown["D"]["mean"]) < 0.01 * shown["D"]["sd"]
    assert abs(fitted["D"]["mean"] - 1e-4) < 3 * fitted["D"]["sd"]


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 2])
def test_the_solvers_work_on_a_users_own_mesh(ranks):
    done = launch(SCRIPTS / "own_mesh.py", ranks=ranks)
    assert done.returncode == 0, done.stderr
    forward, tangent, adjoint = map(float, re.findall(r"against .*: (.*)", done.stdout))
    assert max(forward, tangent) < 1e-5
    assert adjoint < 1e-9


@pytest.mark.parametrize(("status", "requeued"), [(0, ""), (2, ""), (4, "requeue 7\n")])
def test_the_slurm_script_queues_itself_again_only_after_a_stop(status, requeued):
    for name, body in {"mpirun": f"exit {status}", "scontrol": 'echo "$@"'}.items():
        Path(name).write_text(f"#!/bin/sh\n{body}\n")
        Path(name).chmod(0o755)
    job = {"PATH": f"{Path.cwd()}:{os.defpath}", "SLURM_JOB_ID": "7", "SLURM_NTASKS": "4"}
    done = subprocess.run(["bash", SCRIPTS / "fit.slurm"], env=job, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (status, requeued)


@pytest.mark.parametrize(("restarts", "ending"), [("", "a b.toml|--force|"), ("1", "|a b.toml|")])
def test_the_slurm_script_forces_only_its_first_start(restarts, ending):
    Path("mpirun").write_text('#!/bin/sh\nprintf "%s|" "$@"\n')
    Path("mpirun").chmod(0o755)
    job = {"PATH": f"{Path.cwd()}:{os.defpath}", "SLURM_RESTART_COUNT": restarts}
    line = ["bash", SCRIPTS / "fit.slurm", "a b.toml", "--force"]
    assert subprocess.run(line, env=job, capture_output=True, text=True).stdout.endswith(ending)
