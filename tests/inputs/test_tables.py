import contextlib
import datetime

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fempde.errors import InputError
from fempde.inputs import files
from fempde.inputs.observations import Observations, read_points

pytestmark = pytest.mark.filterwarnings("error")

ROWS = "0,0.5,1.25\n10,0.5,-2.125\n"
EXPECTED = [[0, 0.5, 1.25], [10, 0.5, -2.125]]


@pytest.fixture
def read(tmp_path):
    def read_text(text, reader=Observations.read, **options):
        (tmp_path / "a.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        return reader(tmp_path / "a.csv", **options)

    return read_text


def rows_of(data):
    return data.to_frame().to_numpy().tolist()


@pytest.mark.parametrize(
    "text",
    [
        "t,x,u\n" + ROWS,
        "u,t,x\n-2.125,1e1,.5\n+1.25,0,0.50",
        "\ufeffT;X;U\r\n0;0,5;1,25\r\n10;0,5;\u22122,125\r\n",
        "t\tx\tu\r0\t0,5\t1,25\r10\t0,5\t-2,125\r",
        "sep=;\nt;x;u\n0;0.5;1.25\n10;0.5;-2.125\n",
        '"t","x","u"\n"0","0,5","1,25"\n"10", "0,5", "-2,125"\n',
        "  t (s)   x (m)   u\n  0   0.5   1.25\n\n 10   0.5  -2.125D0\n",
        "| t | x | u |\n|---|---|---|\n| 0 | 0.5 | 1.25 |\n| 10 | 0.5 | -2.125 |\n",
        'The 5" rod: u at x and t\nRate,10,Hz\n2024-01-05\n,,\nt,x,u\n' + ROWS,
        "# t x u\n0 0.5 1.25\n10 0.5 -2.125\n",
        "# t, x, u\nt,x,u\n# t in s, x in m, u in K\n0,0.5,1.25\n# paused\n10,0.5,-2.125\n",
        "Time (s),Position [m],Temperature / \u00b0C\n" + ROWS,
        "time_s,x_m,T\n" + ROWS,
        "t,x,u\ns,m,K\n" + ROWS,
        ",t,x,u,,\n7,0,0.5,1.25,,\n,,,,,\n\n8,10,0.5,-2.125,,checked\n",
        "t,x,u\n0,0.5,1.25\n10,0.5,-2.125,,,,,\n",
        "t,x,u,sd\n0,0.5,1.25,\n10,0.5,-2.125,\n",
        "t,x,u\n" + ROWS + "11,0.5,\n12,0.5,NaN\n13,0.6,#N/A\n14,0.5,-\n15,0.5",
        "t,x,u\n0,0.5,1.25\n\ufefft,x,u\n10,0.5,-2.125\n",
        "t,x,u\n" + ROWS + "\nMean,0.5,-0.4\n2 rows written\n",
        "Date,Time,x,u\n31.12.2023,23:59:55,0.5,1.25\n01.01.2024,00:00:05,0.5,-2.125\n",
        "Date,Time,x,u\n2024-01-01,0,0.5,1.25\n2024-01-01,10,0.5,-2.125\n",
    ],
)
def test_a_table_as_people_save_it_gives_the_clean_result(read, text):
    assert rows_of(read(text)) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (ROWS, "has no header"),
        ("t,x,u\n\n", "no readings"),
        ("t,x,u\n0,0.5,\n", "no readings"),
        ("Rod, warm\nt,x,volts\n" + ROWS, "row 2: no column u among 't', 'x', 'volts'"),
        ("t,T1,T2\n" + ROWS, "no column x .* sensors ="),
        ("t,x,z,u\n0,1,2,3\n", "no column y"),
        ("t,x,u,u\n0,1,2,3\n", "more than one column could be u"),
        ("t,x (mm),y (cm),u\n0,1,2,3\n", "units .* differ"),
        ("t,x,u,sd\ns,m,K,%\n0,1,2,3\n", "units .* differ"),
        ("Title\n\nt,x,u\n\n# a\n0,1,2\n1,1,OVER\n", "row 7, column 'u': 'OVER' is not a number"),
        ('t,x,u,remark\n0,1,2,"two\nlines"\n1,,2,\n', "row 4: x is blank"),
        ("t,x,u\n0 s,1 m,2 K\n" + ROWS, "row 2, column 't'"),
        ("t,x,u\n" + ROWS + "#N/A,0.5,1\n", "row 4: t is blank"),
        ("t,x,u\n" + ROWS + "2O,0.5,1\n", "row 4, column 't'"),
        ("t,x,u\n0,1,True\n", "'True' is not a number"),
        ("t,x,u\n0,1,inf\n", "row 2: u is inf"),
        ("t,x,u\n0,0,5,1,25\n", "row 2: .*more cells.* decimal commas"),
        ("t,x,u\n" + ROWS + "20,0,5,1,25\n", "row 4: .*more cells"),
        ("t,x,u,\n0,1,2,5\n", "row 2: .*more cells"),
        ("t x u\n0 1 2\n1 2\n", "row 3: a cell is missing"),
        ('t,x,u\n0,1,2\n1,1,"3\n2,1,3\n', "row 3: a quotation mark"),
        ("t,x,v\n" + ROWS + "t,x,u\n" + ROWS, "row 2: this looks like a reading"),
        ("t;x;u\n0;1;1.234\n1;1;1,234\n", "row 2, .*'1.234' could be 1.234 or 1234.* decimal ="),
        ("t;x;u\n1.200;0,5;1\n", "could be 1.200 or 1200"),
        ('t,x,u\n"1,200",0.5,1\n', "could be 1.200 or 1200"),
        ("t,x,u\n" + ROWS + "20,0.5,-999\n", r"row 4: .*missing = \[-999\]"),
        (bytes(range(256)), "is a binary file"),
        (b"t,x,u\n0,1,2\n\0\0\0", "is a binary file"),
    ],
)
def test_a_fault_is_named_with_its_row(read, text, message):
    with pytest.raises(InputError, match=f"^a.csv.*{message}"):
        read(text)


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1.234", "2"], {"decimal": ","}, [1234, 2]),
        (["1.234", "2"], {"decimal": "."}, [1.234, 2]),
        (["1.234", "2.345,5"], {}, [1234, 2345.5]),
        (["1,234", "2,345.5"], {}, [1234, 2345.5]),
        (["1,234", "2\u00a0345,5"], {}, [1.234, 2345.5]),
        (["0,5", "2.125e0", "1 234.567"], {}, [0.5, 2.125, 1234.567]),
        (["1", "-999", "7"], {"missing": [-999, 7]}, [1]),
        (["1", "-999"], {"missing": []}, [1, -999]),
    ],
)
def test_options_or_neighbours_settle_a_doubtful_number(read, cells, options, expected):
    text = "t;x;u\n" + "".join(f"{t};1;{cell}\n" for t, cell in enumerate(cells))
    assert read(text, **options).values.tolist() == expected


def stamped(stamps):
    return "time;x;u\n" + "".join(f"{stamp};1;{u}\n" for u, stamp in enumerate(stamps))


@pytest.mark.parametrize(
    ("stamps", "time_format", "seconds"),
    [
        (["2024-02-28", "2024-03-01 00:00:00.25"], None, 2 * 86400 + 0.25),
        (["2024-03-31T01:59:00+01:00", "2024-03-31T01:00:00Z"], None, 60),
        (["01/02/2024 11:59 AM", "01/02/2024 12:01 PM"], None, 120),
        (["12/02/2024 10:00", "13/02/2024 10:00"], None, 86400),
        (["01.02.2024 10:00:00,5", "02.02.2024 10:00:00"], None, 86399.5),
        (["Feb 1, 2024 10:00", "Feb 2, 2024 10:00"], None, 86400),
        (["01/02/2024", "02/02/2024"], "%m/%d/%Y", 31 * 86400),
        (["9:59:58", "10:00:01"], None, 3),
        (["23:59:58", "00:00:01"], None, 3),
        (["0:00:00", "30:00:00"], None, 30 * 3600),
        (["01:30.5", "02:00.0"], None, 29.5),
        (["01:30", "02:00"], "%M:%S", 30),
        (["23:30", "00:10"], "%H:%M", 2400),
        (["120059", "120100"], "%H%M%S", 1),
        (["45352.5", "45352.75"], "serial", 6 * 3600),
    ],
)
def test_stamps_become_seconds_since_the_first(read, stamps, time_format, seconds):
    assert rows_of(read(stamped(stamps), time_format=time_format)) == [[0, 1, 0], [seconds, 1, 1]]


@pytest.mark.parametrize(
    ("stamps", "message"),
    [
        (["01/02/2024", "02/02/2024"], "row 2.* day or the month first.* time_format"),
        (["01:30", "02:00"], "row 2.* hours or minutes"),
        (["2024-02-28", "2024-02-30"], "row 3.* not a date"),
        (["2024-02-28 10:00Z", "2024-02-28 11:00"], "row 3.* time zone"),
        (["00:00:01", "23:59:58"], "Add the dates"),
        (["08:00:00", "16:00:00", "23:00:00", "07:00:00"], "row 4.* Add the dates"),
        (["10:00:00", "5"], "row 3.* not a date or a time"),
        (["45352.5", "45352.75"], 'row 2.* time_format = "serial"'),
    ],
)
def test_doubtful_stamps_are_refused(read, stamps, message):
    with pytest.raises(InputError, match=message):
        read(stamped(stamps))


def test_columns_can_be_named(read):
    data = read(
        "Zeit (s),t,Ort,Wert\n0,9,0.5,1.25\n", columns={"t": "zeit", "x": "Ort", "u": "Wert"}
    )
    assert rows_of(data) == EXPECTED[:1]
    assert data.notes == ("Columns of a.csv that are not used: 't'.",)
    with pytest.raises(InputError, match=r"no column 'Wret'. Did you mean 'Wert'"):
        read("t,x,Wert\n" + ROWS, columns={"u": "Wret"})
    with pytest.raises(InputError, match="Did you mean 'columns'"):
        read("t,x,u\n" + ROWS, colums={})


def test_each_sensor_may_have_its_own_column(read):
    data = read("Time,T1 (C),T2 (C)\n0,1,2\n5,,4\n", sensors={"T1": [0.3, 1], "T2": [0.1, 2]})
    assert rows_of(data) == [[0, 0.1, 2, 2], [5, 0.1, 2, 4], [0, 0.3, 1, 1]]
    assert data.describe(0) == "a.csv, column 'T2'"
    assert data.notes == ("Left out 1 blank reading of a.csv.",)


def test_sensors_and_points_are_traced_to_their_lines(read):
    text = "Title\nt,x,y,u\n1,0.9,0,1\n\n0,0.2,0,2\n0,0.9,0,3\n"
    assert [read(text).describe(i) for i in (0, 1)] == ["a.csv, row 5", "a.csv, row 3"]
    points = read(text.replace(",u", ",remark"), read_points)
    assert points.times.tolist() == [1, 0, 0]
    assert points.points.tolist() == [[0.9, 0], [0.2, 0], [0.9, 0]]
    assert points.describe(2) == "a.csv, row 6"


def test_a_written_table_is_read_back_exactly(read):
    t, x, y, u = np.random.default_rng(0).normal(size=(4, 200)) * [[1], [1e-9], [1e6], [1]]
    data = Observations.from_arrays(t, np.column_stack([x, y]), u, sd=abs(u))
    for how in ({}, {"sep": ";", "decimal": ","}):
        assert rows_of(read(data.to_frame().to_csv(index=False, **how))) == rows_of(data)


PIECES = [*'\n\n,,;;\t "#.-:01t', "0,1,2\n", "0;1;2\n", "1,234", "NaN", "10:00:00", "2024-01-05"]
HEADERS = ["", "t,x,u\n", "t;x;u\n", "t x u\n", "date,time,x,u\n"]


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.sampled_from(HEADERS), st.lists(st.sampled_from(PIECES), min_size=3))
def test_any_text_is_read_or_refused(tmp_path_factory, header, pieces):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text(header + "".join(pieces))
    with contextlib.suppress(InputError):
        assert np.isfinite(rows_of(Observations.read(path))).all()


def test_too_many_rows_are_refused(read, monkeypatch):
    monkeypatch.setattr(files, "MAX_READINGS", 3)
    with pytest.raises(InputError, match="4 rows are more than the limit of 3"):
        read("t,x,u\n" + ROWS * 2)


@pytest.mark.parametrize(
    "times",
    [
        [0, 10],
        [datetime.datetime(2024, 1, 1, 23, 59, 50), datetime.datetime(2024, 1, 2)],
        [datetime.time(9, 0, 0), datetime.time(9, 0, 10)],
        [datetime.timedelta(hours=24, seconds=-5), datetime.timedelta(hours=24, seconds=5)],
    ],
)
def test_a_workbook_is_read_from_the_sheet_that_has_readings(tmp_path, times):
    book, path = openpyxl.Workbook(), tmp_path / "a.xlsx"
    book.active.append(["Notes", "none"])
    sheet = book.create_sheet("Run 1")
    for row in (
        ["Rod"],
        [],
        ["Time\n(s)", "x", "u"],
        [times[0], "0,5", 1.25],
        [times[1], 0.5, -2.125],
    ):
        sheet.append([None, *row])
    book.save(path)
    assert rows_of(Observations.read(path)) == EXPECTED
    assert Observations.read(path).describe(0) == "a.xlsx, row 4"

    book.copy_worksheet(sheet)
    book.save(path)
    assert rows_of(Observations.read(path, sheet="Run 1")) == EXPECTED
    with pytest.raises(InputError, match="Choose one with sheet"):
        Observations.read(path)
