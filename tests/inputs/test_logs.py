"""Tables as loggers write them: encodings, stamps, time zones, and series beside the readings."""

import datetime
import gzip

import numpy as np
import pandas as pd
import pytest

from fempde.errors import InputError
from fempde.inputs.data_section import DataSection
from fempde.inputs.observations import Observations
from fempde.inputs.series import Series, SeriesSection, read_series
from fempde.inputs.toml_file import read_toml

pytestmark = pytest.mark.filterwarnings("error")

A = {"sensors": {"A": 0}}


@pytest.fixture
def write(tmp_path):
    def write_file(content, name="a.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write_file


def log(stamps):
    return "time,A\n" + "".join(f"{stamp},{u}\n" for u, stamp in enumerate(stamps))


def rows_of(data):
    return data.to_frame().to_numpy().tolist()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("name", ["F\u00fchler", "Temp\u00e9rature \u00e0 5 \u00b5m", "T\u00b0"])
def test_text_is_read_in_the_usual_encodings_and_compressed(write, encoding, name):
    content = f"t\t{name} (\u00b0C)\r\n0\t1.5\r\n2\t2.5\r\n".encode(encoding)
    for path in (write(content), write(gzip.compress(content), "a.csv.gz")):
        data = Observations.read(path, sensors={name: 1})
        assert (rows_of(data), data.units.value) == ([[0, 1, 1.5], [2, 1, 2.5]], "\u00b0C")


@pytest.mark.parametrize("name", ["\u0394T", "\u03bcm", "\u22121"])
def test_utf8_is_never_taken_for_another_encoding(write, name):
    assert len(Observations.read(write(f"t,{name}\n0,1\n"), sensors={name: 0})) == 1


@pytest.mark.parametrize(
    "text",
    [
        "0,9,1.5\n2,9,2.5\n",
        "Logger 7\n# 1 2 3\n\n0;9;1,5\n2;9;2,5\n",
        "  0  9  1.5\n  2  9  2.5\n",
        "t,u,u\n2024-05-13 10:00:00,9,1.5\n2024-05-13 10:00:02,9,2.5\n",
    ],
)
def test_columns_go_by_number_without_a_header(write, text):
    for layout in (
        {"columns": {"t": "1"}, "sensors": {"3": 9}},
        {"columns": {"t": 1, "x": 2, "u": 3}},
    ):
        data = Observations.read(write(text), header=False, **layout)
        assert rows_of(data) == [[0, 9, 1.5], [2, 9, 2.5]]


def labview(names, *segments):
    text = "LabVIEW Measurement\t\nSeparator\tTab\nDecimal_Separator\t,\n***End_of_Header***\t\n"
    for start, rows in segments:
        text += (
            "\t\nChannels\t2\t\nDate\t2024/05/13\t2024/05/13\nTime\t09:51:40,7\t09:51:40,7\n"
            f"X0\t{start}\t{start}\nDelta_X\t0,500000\t0,500000\n***End_of_Header***\n"
            f"X_Value\t{names}\tComment\n{rows}\n"
        )
    return text


@pytest.mark.parametrize(
    ("text", "lag"),
    [
        (labview("A\tB", ("1,0E+0", "\t1,125\t3\n\t2,125\t4")), 0),
        (labview("A\tB", ("1,0E+0", "\t1,125\t3"), ("1,5E+0", "\t2,125\t4")), 0),
        (labview("A\tB", ("0", "1,0\t1,125\t3\n1,5\t2,125\t4")), 0),
        (labview("A\tX_Value\tB", ("0", "1,0\t1,125\t1,25\t3\n1,5\t2,125\t1,75\t4")), 0.25),
        ("Time,A,Time,B\n1,1.125,1.25,3\n1.5,2.125,1.75,4\n", 0.25),
    ],
)
def test_a_time_column_may_be_blank_or_repeated_as_labview_writes_it(write, text, lag):
    data = Observations.read(write(text, "a.lvm"), sensors={"A": 0, "B": 1})
    assert rows_of(data) == [[1, 0, 1.125], [1.5, 0, 2.125], [1 + lag, 1, 3], [1.5 + lag, 1, 4]]


def test_a_time_column_without_a_name_goes_by_its_number(write):
    path = write(",A\n0.5,1\n")
    with pytest.raises(InputError, match='t = "1"'):
        Observations.read(path, **A)
    assert rows_of(Observations.read(path, columns={"t": "1"}, **A)) == [[0.5, 0, 1]]


@pytest.mark.parametrize(
    ("stamps", "seconds", "epoch"),
    [
        (["20250228", "20250301"], 86400, "2025-02-28T00:00:00"),
        (["2025022823", "2025030100"], 3600, "2025-02-28T23:00:00"),
        (["202502282330", "202503010000"], 1800, "2025-02-28T23:30:00"),
        (["202502282330", "202502282400"], 1800, "2025-02-28T23:30:00"),
        (["20250228235959", "20250301000001.5"], 2.5, "2025-02-28T23:59:59"),
        (["20250228T235959", "20250301T000001"], 2, "2025-02-28T23:59:59"),
        (["20250228_2359", "20250301_0001"], 120, "2025-02-28T23:59:00"),
        (["2025-02-28_23-59-59", "2025-03-01_00-00-01"], 2, "2025-02-28T23:59:59"),
        (["2025-02-28 10:00+01:00", "2025-02-28 10:00Z"], 3600, "2025-02-28T10:00:00+01:00"),
        (["01/02/2025 10:00", "01/02/2025 10:01"], 60, None),
        (["10:00:00", "10:00:01"], 1, None),
    ],
)
def test_stamps_give_seconds_and_their_epoch(write, stamps, seconds, epoch):
    data = Observations.read(write(log(stamps)), **A)
    assert (data.times.tolist(), data.epoch, data.units.time) == ([0, seconds], epoch, "s")


@pytest.mark.parametrize(
    ("stamps", "pattern", "seconds"),
    [
        (["250228235959", "250301000001"], "%y%m%d%H%M%S", 2),
        (["28022025", "1032025"], "%d%m%Y", 86400),
        (["20250228235959500", "20250301000000000"], "%Y%m%d%H%M%S%f", 0.5),
    ],
)
def test_other_compact_stamps_are_asked_about(write, stamps, pattern, seconds):
    path = write(log(stamps))
    with pytest.raises(InputError, match=f'may be a date. Give time_format = "{pattern}"'):
        Observations.read(path, **A)
    assert Observations.read(path, time_format=pattern, **A).times.tolist() == [0, seconds]


def test_counters_stay_numbers(write):
    for times in (1_743_120_000 + 60 * np.arange(50), 19_990_000 + 1013 * np.arange(500)):
        assert Observations.read(write(log(times)), **A).times.tolist() == times.tolist()
    data = Observations.read(write(log([20250228, 20250301])), time_format="number", **A)
    assert data.times.tolist() == [20250228, 20250301]


def test_a_clock_without_colons_beside_dates_is_asked_about(write):
    path = write("Date,Time,A\n20250228,2300,1\n20250228,2330,2\n20250301,0,3\n")
    with pytest.raises(InputError, match="must hold times of day"):
        Observations.read(path, **A)
    data = Observations.read(path, time_format="%Y%m%d %H%M", **A)
    assert data.times.tolist() == [0, 1800, 3600]


@pytest.mark.parametrize("minutes", [10, 60, 180])
@pytest.mark.parametrize(
    ("zone", "day", "change"),
    [
        ("Europe/Berlin", "2024-03-30", "skips"),
        ("Europe/Berlin", "2024-10-26", "repeats"),
        ("America/Denver", "2024-11-02", "repeats"),
    ],
)
def test_summer_time_is_noticed_and_undone(write, zone, day, change, minutes):
    local = pd.date_range(day, periods=2880 // minutes, freq=f"{minutes}min", tz=zone)
    stamps = local.strftime("%Y-%m-%d %H:%M")
    long = "time,x,u\n" + "".join(f"{t},{x},{u}\n" for x in (0, 1) for u, t in enumerate(stamps))
    newest_first = "time,A\n" + "".join(log(stamps).splitlines(True)[:0:-1])
    for text, layout in ((log(stamps), A), (long, {}), (newest_first, A)):
        with pytest.raises(InputError, match=f"row .* {change} an hour.* timezone ="):
            Observations.read(write(text), **layout)
        data = Observations.read(write(text), timezone=zone, **layout)
        assert np.array_equal(data.times[data.time_index], 60 * minutes * data.values)
        assert data.epoch == local[0].isoformat()


def test_an_hours_gap_on_another_day_is_only_a_gap(write):
    stamps = pd.date_range("2024-07-10", periods=12, freq="30min").delete([4, 5])
    assert Observations.read(write(log(stamps)), **A).times[4] == 3 * 3600
    with pytest.raises(InputError, match="Did you mean 'Europe/Berlin'"):
        Observations.read(write(log(stamps)), timezone="Europe/Berln", **A)


DAYS = [f"{day}/05/2024 10:00" for day in (12, 13, 14, 15)]


@pytest.mark.parametrize(
    ("stamps", "window", "times"),
    [
        ([0, 1.5, 3, 4], [1, 3], [1.5, 3]),
        ([20240512, 20240513, 20240514, 20240515], [20240513, "20240514"], [0, 86400]),
        (DAYS, ["13/05/2024", "14/05/2024 10:00"], [0, 86400]),
        (DAYS, [datetime.date(2024, 5, 13), "2024-05-14 12:00"], [0, 86400]),
        (["23:59:00", "23:59:30", "00:00:10", "00:01:00"], ["23:59:10", "00:00:30"], [0, 40]),
    ],
)
def test_a_window_is_spelled_like_the_table_and_hides_faults_outside(write, stamps, window, times):
    data = Observations.read(write(log(stamps).replace(",0\n", ",OVER\n")), window=window, **A)
    assert (data.times.tolist(), data.values.tolist()) == (times, [1, 2])


@pytest.mark.parametrize(
    ("readings", "others", "options"),
    [
        (["202405131000", "202405131100"], ["2024-05-13 10:30", "2024-05-13 12:00"], {}),
        (["23:00:00", "00:10:00"], ["23:30:00", "01:00:00"], {}),
        (["01/02/2024 10:00", "01/02/2024 11:00"], ["01/02/2024 10:30", "01/02/2024 12:00"], {}),
        (
            ["01/02/2024 10:00", "02/02/2024 11:00"],
            ["01/02/2024 10:30", "01/02/2024 12:00"],
            {"time_format": "%d/%m/%Y %H:%M"},
        ),
        (
            ["2024-03-31 01:00", "2024-03-31 05:00"],
            ["2024-03-31 01:30", "2024-03-31 04:00"],
            {"timezone": "Europe/Berlin"},
        ),
    ],
)
def test_other_tables_count_from_the_readings_origin(write, readings, others, options):
    section = DataSection(file=write(log(readings)), **A, **options)
    other = write(log(others).replace("A", "x"), "other.csv")
    assert section.read_points(other).times.tolist() == [1800, 7200]
    data = section.read()
    series = SeriesSection(file=other, column="x", **options)
    assert series.read(data).times.tolist() == series.read(data.first_stamp).times.tolist()
    assert series.read(data).times.tolist() == [1800, 7200]
    assert section.read_points(write("t,x\n5,0\n", "plain.csv")).times.tolist() == [5]


def test_stamps_cannot_be_placed_among_plain_numbers(write):
    section = DataSection(file=write(log([0, 1])), **A)
    with pytest.raises(InputError, match="the readings' times are numbers"):
        section.read_points(write("t,x\n2024-05-13,0\n", "other.csv"))


def test_a_series_is_sorted_and_has_no_blanks(write):
    path = write("t,T bath,other\n2,30,x\n0,10,x\n1,,x\n2,32,x\n")
    for series in (read_series(path, "T bath"), Series([2, 0, 1], [31, 10, np.nan])):
        assert (series.times.tolist(), series.values.tolist()) == ([0, 2], [10, 31])
    with pytest.raises(InputError, match="Did you mean 'T bath'"):
        read_series(path, "T bat")


def test_toml_may_have_non_breaking_spaces_between_its_words(write):
    write("", "a\u00a0b.csv")
    path = write('file\u00a0=\u00a0"a\u00a0b.csv"\ncolumn = "A"\n', "a.toml")
    assert read_toml(path, SeriesSection).file.name == "a\u00a0b.csv"
