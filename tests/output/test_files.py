import csv
import json
import resource
import signal

import numpy as np
import pytest

from fempde.report.digits import plus_minus
from fempde.runtime.files import atomic, write_bytes, write_json, write_table


def test_a_write_that_runs_out_of_room_leaves_the_old_file_whole(tmp_path):
    path = tmp_path / "kept.bin"
    write_bytes(path, b"old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            write_bytes(path, bytes(5000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler or signal.SIG_DFL)
    assert [(each.name, each.read_bytes()) for each in tmp_path.iterdir()] == [("kept.bin", b"old")]


def test_a_file_appears_only_when_it_is_complete(tmp_path):
    path = tmp_path / "new" / "state.npz"
    with atomic(path) as temporary:
        np.savez(temporary, x=[1, 2])
        assert not path.exists()
    assert np.load(path)["x"].tolist() == [1, 2]


def test_json_is_strict(tmp_path):
    write_json(tmp_path / "a.json", {"a": np.array([1, np.nan]), 7: (np.inf, np.True_)})
    read = json.loads((tmp_path / "a.json").read_text(), parse_constant=pytest.fail)
    assert read == {"a": [1, None], "7": [None, True]}


def test_a_table_keeps_every_digit_and_holds_no_formula(tmp_path):
    numbers = [-1 / 3, 1e-300, 0.1 + 0.2]
    write_table(tmp_path / "a.csv", {"=1+1": numbers, "name": ["@SUM(A1)", " -2+3", "a,b"]})
    header, *rows = csv.reader((tmp_path / "a.csv").read_text().splitlines())
    assert header == ["'=1+1", "name"]
    assert [float(row[0]) for row in rows] == numbers
    assert [row[1] for row in rows] == ["'@SUM(A1)", "' -2+3", "a,b"]


@pytest.mark.parametrize(
    ("value", "sd", "text"),
    [
        (0.1003312, 2.751e-4, "0.10033 ± 0.00028"),
        (1.23456e-9, 3.21e-12, "1.2346e-9 ± 3.2e-12"),
        (1234.56, 12.3, "1235 ± 12"),
    ],
)
def test_a_value_is_shown_to_the_second_digit_of_its_sd(value, sd, text):
    assert plus_minus(value, sd) == text
