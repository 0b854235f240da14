"""Running again into a folder: what is shown, what is refused, and what is never touched."""

import hashlib
import json
from pathlib import Path

import pytest
from cli import ring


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
