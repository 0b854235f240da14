"""Running again into a folder: what is shown, what is refused, and what is never touched."""

import hashlib
import json
import os
from pathlib import Path

import pytest
from cli import ring
from PIL import Image

import fempde
from fempde.results.base import Result
from fempde.runtime.lock import exclusive


@pytest.fixture(autouse=True)
def problem(in_an_empty_folder):
    ring.write()


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_the_same_inputs_show_the_finished_result(command):
    first, before = command("simulate ring.toml"), contents("ring-simulate")
    ring.write(("[truth]", "# a comment\n[sampler]\ness = 5\n[truth]"))
    again = command("simulate ring.toml")
    assert (again.returncode, again.stdout) == (0, first.stdout)
    assert contents("ring-simulate") == before


def test_a_deleted_file_is_made_again(command):
    command("simulate ring.toml --out out")
    before = Path("out/data.csv").read_bytes()
    Path("out/data.csv").unlink()
    assert command("simulate ring.toml --out out").returncode == 0
    assert Path("out/data.csv").read_bytes() == before


def test_the_summary_holds_the_hashes_of_the_inputs(command):
    printed = command("simulate ring.toml --out out --json").stdout
    assert printed == Path("out/summary.json").read_text()
    assert json.loads(printed)["settings"]["sha256"] == {
        name: hashlib.sha256(Path(name).read_bytes()).hexdigest()
        for name in ("ring.toml", "readings.csv")
    }


def test_other_inputs_are_refused_with_the_reason(command):
    command("simulate ring.toml --out out")
    before = contents("out")
    ring.write(("theta = 0.1", "theta = 0.2"))
    with Path("readings.csv").open("a") as table:
        table.write("0.5,0.123,1\n")
    refused = command("simulate ring.toml --out out --seed 1")
    assert refused.returncode == 2
    assert "[truth], readings.csv and the seed changed" in refused.stderr
    assert "work of `fempde simulate`" in command("solve ring.toml --out out").stderr
    assert contents("out") == before


def test_force_replaces_results_and_spares_the_users_files(command):
    Path("notes.txt").write_text("mine")
    mine = contents()
    command("solve ring.toml --out . --at readings.csv")
    assert command("simulate ring.toml --out . --force").returncode == 0
    after = contents()
    assert mine.items() <= after.items()
    assert {str(path) for path in after.keys() - mine.keys()} == {
        ".fempde.json",
        "data.csv",
        "summary.json",
    }


@pytest.mark.parametrize("written_first", [False, True])
def test_force_does_not_overwrite_a_file_that_the_user_wrote_or_edited(command, written_first):
    if written_first:
        command("simulate ring.toml --out .")
    Path("data.csv").write_text("mine")
    refused = command("simulate ring.toml --out . --force")
    assert refused.returncode == 2
    assert "data.csv is in the way" in refused.stderr
    assert Path("data.csv").read_text() == "mine"


def test_an_output_that_became_an_input_is_kept(command):
    ring.write(('file = "readings.csv"', 'file = "out/data.csv"'))
    command("simulate ring.toml --out out")
    before = Path("out/data.csv").read_bytes()
    assert command("solve ring.toml --out out --force --at readings.csv").returncode == 0
    assert Path("out/data.csv").read_bytes() == before
    refused = command("solve ring.toml --out out --force --at out/solution.csv")
    assert "is an input" in refused.stderr


def test_a_refused_run_leaves_nothing_to_block_the_corrected_one(command):
    ring.write(('"2 + cos(2*pi*x)"', '"sqrt(x - 2)"'))
    assert command("simulate ring.toml").returncode == 2
    assert not Path("ring-simulate").exists()
    ring.write()
    assert command("simulate ring.toml").returncode == 0


def test_init_never_replaces_a_file(command):
    Path("problem.toml").write_text("mine")
    before = contents()
    assert command("init coverage --out . --force").returncode == 2
    assert contents() == before


@pytest.mark.parametrize("first", ["--method laplace", "--max-time 0"])
def test_force_with_a_mistyped_box_changes_nothing(command, first):
    assert command(f"fit ring.toml --out out {first}").returncode in (0, 4)
    before = contents("out")
    ring.write(("[[0, 1]]\nperiodic = true", "[[0, 0.1]]"))
    assert command("fit ring.toml --out out --force").returncode == 2
    assert contents("out") == before


def test_a_forced_run_that_stops_keeps_the_old_results_and_resumes_without_force(command):
    command("simulate ring.toml --out out")
    before = Path("out/data.csv").read_bytes()
    assert command("fit ring.toml --out out --method laplace --force --max-time 0").returncode == 4
    assert Path("out/data.csv").read_bytes() == before
    assert fempde.load("out").summary()["command"] == "simulate"
    assert command("fit ring.toml --out out --method laplace").returncode == 0
    assert not Path("out/data.csv").exists()

    os.truncate("out/posterior.nc", 5000)
    assert command("fit ring.toml --out out --method laplace").returncode == 0
    assert fempde.load("out").trusted


def test_force_drops_the_checkpoint_of_the_work_that_it_replaces(command):
    assert command("fit ring.toml --out out --max-time 0").returncode == 4
    assert command("simulate ring.toml --out out --force").returncode == 0
    assert not Path("out/checkpoint.npz").exists()


@pytest.mark.parametrize(
    ("name", "size", "options"),
    [
        ("data.csv", 0, ""),
        ("data.csv", 5, "--force"),
        ("data.csv", 999, ""),
        ("summary.json", 99, ""),
    ],
)
def test_a_file_cut_short_is_written_again_and_its_remains_are_kept(command, name, size, options):
    command("simulate ring.toml --out out")
    table, remains = Path("out/data.csv").read_bytes(), Path("out", name).read_bytes()[:size]
    os.truncate(f"out/{name}", size)
    assert "was cut short" in command(f"simulate ring.toml --out out {options}").stdout
    assert Path("out/data.csv").read_bytes() == table
    assert fempde.load("out").trusted
    assert Path(f"out/{name}.damaged").read_bytes() == remains


def test_a_second_run_into_a_folder_is_refused(command):
    command("simulate ring.toml --out out")
    with exclusive(Path("out/checkpoint.npz"), ""):
        before = contents("out")
        refused = command("simulate ring.toml --out out --force")
        assert contents("out") == before
    assert refused.returncode == 2
    assert "in use by another run" in refused.stderr


def test_a_later_version_shows_the_result_and_says_which_made_it(command, monkeypatch):
    command("simulate ring.toml")
    monkeypatch.setattr("fempde.cli.runner.__version__", "9.0")
    assert f"Made by fempde {fempde.__version__}." in command("simulate ring.toml").stdout


@pytest.mark.parametrize("file", ["frames", "frames/*.png"])
def test_every_frame_of_a_folder_is_an_input_and_its_other_files_are_not(
    command, monkeypatch, file
):
    monkeypatch.setattr("fempde.workflows.commands.fit", lambda *_, **__: Result(seconds=0))
    Path("frames").mkdir()
    for index in range(3):
        Image.new("L", (4, 4), index).save(f"frames/{index}.png")
    keys = f'file = "{file}"\npixel_size = 1\nframe_interval = 1'
    ring.write(('file = "readings.csv"', keys), (ring.TEXT[ring.TEXT.index("[truth]") :], ""))
    assert command("fit ring.toml").returncode == 0
    Path("frames/notes.txt").touch()
    assert "Finished before" in command("fit ring.toml").stderr
    Image.new("L", (4, 4), 9).save("frames/1.png")
    assert f"{Path(file).name} changed" in command("fit ring.toml").stderr


def test_unknowns_and_measured_series_are_inputs(command, monkeypatch):
    monkeypatch.setattr("fempde.workflows.commands.fit", lambda *_, **__: Result(seconds=0))
    source = ("horizon", 'source = "h*bath"\nhorizon')
    named = '[series]\nbath = { file = "bath.csv", column = "u" }\n[unknowns]\nh = '
    truth = ring.TEXT[ring.TEXT.index("[truth]") :]
    Path("bath.csv").write_text("t,u\n0,1\n1,2\n")
    ring.write(source, (truth, named + "{ mean = 1, sd = 2 }"))
    assert command("fit ring.toml").returncode == 0
    assert "Finished before" in command("fit ring.toml").stderr
    Path("bath.csv").write_text("t,u\n0,1\n1,3\n")
    ring.write(source, (truth, named + "[1, 2]"))
    assert "[unknowns] and bath.csv changed" in command("fit ring.toml").stderr
