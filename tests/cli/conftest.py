import subprocess

import pytest

from fempde.cli.main import execute


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def command(capsys):
    """Runs a command line in this process, which saves the imports."""

    def run(line):
        status = execute(line.split())
        return subprocess.CompletedProcess(line, status, *capsys.readouterr())

    return run
