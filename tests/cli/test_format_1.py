"""What fempde 0.1.0 stored still opens. That release made format_1.tar.gz, with these commands."""

import os
import tarfile
from pathlib import Path

import pytest

import fempde

SAMPLE = Path(__file__).with_name("format_1.tar.gz")
RELEASED = Path(__file__).parents[3] / "shared" / "released" / "format_1.tar.gz"
STUDY = "study coverage problem.toml --method laplace --out study"
STOPPED = "fit problem.toml --out stopped --ess 100"


def unpack(archive, monkeypatch):
    with tarfile.open(archive) as sample:
        sample.extractall(filter="data")
    monkeypatch.chdir("format_1")


@pytest.fixture
def sample(in_an_empty_folder, monkeypatch):
    unpack(SAMPLE, monkeypatch)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def require_shown(command, *lines):
    before = contents()
    for line in lines:
        assert "Made by fempde 0.1.0." in command(line).stdout
        assert fempde.load(line.split()[-1]).versions["fempde"] == "0.1.0"
    assert contents() == before


def test_finished_results_are_shown_again_with_their_version(sample, command):
    require_shown(command, f"{STUDY.replace(' --out', ' --replicates 2 --out')}")
    require_shown(command, "simulate problem.toml --out simulate")


def test_a_study_is_added_to(sample, command):
    old = [path.read_bytes() for path in Path("study").rglob("*.npz")]
    assert command(f"{STUDY} --replicates 3").returncode == 0
    study = fempde.load("study")
    assert len(study.replicates) == 3
    assert "fitted anew" in study.notes[0]
    assert [path.read_bytes() for path in Path("study").rglob("*-0.1.0.npz")] == old


def test_a_stopped_fit_goes_on(sample, command):
    assert command(f"{STOPPED} --max-time 0").returncode == 4
    assert command(STOPPED).returncode == 0
    theta = fempde.load("stopped").theta
    assert abs(theta.mean - 0.1) < 3 * theta.sd


@pytest.mark.parametrize(
    ("name", "old", "new", "named"),
    [
        ("problem.toml", "transfer = 0.3", "transfer = 0.4", "[equation] changed"),
        ("problem.toml", "[0.001, 1]", "[0.001, 2]", "[prior] changed"),
        ("problem.toml", "[data]", "[data]\nwindow = [0, 0.5]", "[data] changed"),
        ("problem.toml", "[truth]", "[sampler]\nchains = 2\n[truth]", "number of chains changed"),
        ("readings.csv", "\n", "\r\n", "readings.csv changed"),
    ],
)
def test_changed_inputs_are_still_refused(sample, command, name, old, new, named):
    Path(name).write_text(Path(name).read_text().replace(old, new))
    before = contents()
    assert named in command(STOPPED).stderr
    assert contents() == before


def test_force_spares_a_checkpoint_that_was_set_aside(sample, command):
    kept = Path("stopped/checkpoint-0.1.0.npz")
    kept.write_bytes(original := Path("stopped/checkpoint.npz").read_bytes())
    assert command("simulate problem.toml --out stopped --force").returncode == 0
    assert kept.read_bytes() == original


def resume(name, slope):
    problem = fempde.Problem(
        fempde.Domain.box([0, 1]),
        initial="1 + sin(3*x)^2",
        boundary={"left": lambda x, t: 1 + slope * t + 0 * x[0], "right": fempde.Transfer(0.3)},
        horizon=1,
    )
    prior = fempde.Prior(theta=(0.002, 2), absorption="constant")
    given = {"prior": prior, "job": fempde.Job(checkpoint=f"api-{name}.npz", max_time=0)}
    if name == "fit":
        fempde.fit(problem, fempde.Observations.read("readings.csv", noise=0.01), **given)
    truth = {"theta": 0.1, "absorption": 1}
    design = fempde.Design.grid(3, 10, noise=0.01)
    fempde.study("coverage", problem, design, **truth, replicates=2, method="laplace", **given)


@pytest.mark.parametrize("name", ["fit", "study"])
def test_the_checkpoint_of_a_script_opens_for_the_same_inputs_only(sample, name):
    with pytest.raises(fempde.InputError, match=r"inputs: the equation.* changed"):
        resume(name, slope=0.6)
    with pytest.raises(fempde.Stopped):
        resume(name, slope=0.5)


@pytest.mark.slow
@pytest.mark.skipif(not RELEASED.exists(), reason="the release's own samples are not here")
def test_the_samples_of_the_release(command, monkeypatch):
    unpack(RELEASED, monkeypatch)
    fit = "fit problem.toml --ess 100 --out fit"
    study = STUDY.replace(" --out", " --replicates 4 --out")
    require_shown(command, fit, study, "information problem.toml --out information")
    assert command(STOPPED).returncode == 0
    os.truncate("fit/posterior.nc", 9000)
    assert command(fit).returncode == 0
    assert fempde.load("fit").trusted
