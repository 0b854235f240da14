import numpy as np
import pandas as pd
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

from fempde.errors import InputError
from fempde.inputs.observations import Observations

STACK = np.arange(30, dtype=np.uint16).reshape(5, 2, 3)
SMALL = st.sampled_from([-1.5, -0.0, 0.0, 2.0])


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(st.lists(st.tuples(SMALL, SMALL, SMALL, SMALL, st.sampled_from([1, 2])), min_size=1))
def test_readings_are_sorted_by_sensor_then_time_and_repeats_are_kept(rows):
    x, y, t, u, sd = np.transpose(rows)
    data = Observations.from_arrays(t, np.column_stack([x, y]), u, sd=sd)
    assert list(data.to_frame()[["x", "y", "t", "u", "sd"]].itertuples(False)) == sorted(rows)
    assert list(map(tuple, data.sensors)) == sorted(set(zip(x, y)))
    assert data.times.tolist() == sorted(set(t))
    assert data.sensor_index.dtype == data.time_index.dtype == np.int32


def test_a_matrix_has_one_row_a_time_and_may_have_gaps():
    values = np.ma.masked_equal([[1, 2, 0], [np.nan, 4, 0]], 0)
    data = Observations.from_arrays([0, 1], [0.7, 0.2, 0.9], values, sd=[0.1, 0.3, 1], noise=2)
    expected = [[0, 0.2, 2, 0.3], [1, 0.2, 4, 0.3], [0, 0.7, 1, 0.1]]
    assert data.to_frame().to_numpy().tolist() == expected
    assert (len(data), data.noise) == (3, 2)
    assert "3 blank readings" in data.notes[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"values": [1, 2, 3]}, "shape"),
        ({"values": [1, np.inf]}, "row 1: u is inf"),
        ({"values": [np.nan, np.nan]}, "no readings"),
        ({"values": ["a", "b"]}, "real numbers"),
        ({"times": [0, np.nan]}, "row 1: t is blank"),
        ({"sd": [1, 0]}, "row 1: sd is 0"),
        ({"noise": -1}, "noise must be positive"),
    ],
)
def test_bad_arrays_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        Observations.from_arrays(**{"times": [0, 1], "points": [0, 1], "values": [1, 2]} | change)


@pytest.mark.parametrize("start", [pd.Timestamp("2024-02-01"), pd.Timedelta(0)])
def test_a_frame_may_be_indexed_by_time(start):
    index = (start + pd.to_timedelta([0, 90.5], unit="s")).rename("time")
    frame = pd.DataFrame({"A": [1, None], "B": [3, 4]}, index=index, dtype="Float64")
    data = Observations.from_frame(frame, sensors={"A": 0.1, "B": 0.2})
    assert data.to_frame().to_numpy().tolist() == [[0, 0.1, 1], [0, 0.2, 3], [90.5, 0.2, 4]]


@pytest.mark.parametrize("shape", [(3, 2, 4), (3, 2, 4, 5)])
def test_a_stack_is_the_table_of_its_pixel_centres(shape):
    generator = np.random.default_rng(0)
    stack, mask = generator.normal(size=shape), generator.random(shape[1:]) < 0.8
    stack[stack > 0.5] = stack[1] = stack[..., 0] = np.nan
    times, size = np.array([5.0, 1.0, 2.0]), np.array([0.5, 2, 3])[: len(shape) - 1]
    data = Observations.from_images(stack, pixel_size=size, times=times, mask=mask, origin=-1)

    used = np.argwhere(np.broadcast_to(mask, shape))
    centres = -1 + (used[:, :0:-1] + 0.5) * size
    table = Observations.from_arrays(times[used[:, 0]], centres, stack[tuple(used.T)])
    for name in ("sensors", "times", "sensor_index", "time_index", "values"):
        np.testing.assert_array_equal(getattr(data, name), getattr(table, name), strict=True)


def append_frames(path, stack):
    for frame in stack:
        tifffile.imwrite(path, frame, append=True)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.npy", np.save),
        ("a.TIF", lambda path, stack: tifffile.imwrite(path, stack, photometric="minisblack")),
        ("a.tif", lambda path, s: tifffile.imwrite(path, s, imagej=True, metadata={"axes": "TYX"})),
        ("a.tiff", append_frames),
    ],
)
def test_stacks_and_masks_are_read_from_files(tmp_path, name, write):
    write(tmp_path / name, STACK)
    np.save(tmp_path / "mask.npy", [[0, 0, 255], [0, 0, 0]])
    data = Observations.read(
        tmp_path / name, pixel_size=2, frame_interval=0.5, mask=tmp_path / "mask.npy"
    )
    assert data.values.tolist() == [2, 8, 14, 20, 26]
    assert data.times.tolist() == [0, 0.5, 1, 1.5, 2]
    assert data.describe(0) == f"{name}, the sensor at (5, 1)"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"stack": STACK[0]}, r"shape \(2, 3\)"),
        ({"stack": np.broadcast_to(0, (1000, 1000, 1000))}, "limit of 50,000,000"),
        ({"stack": np.where(STACK == 11, np.inf, 1)}, r"pixel \[1, 2\] is infinite at t = 1"),
        ({"pixel_size": 0}, "positive pixel_size"),
        ({"times": [0, 1]}, "5 frames, but there are 2 times"),
        ({"times": [0, 1, 1, 2, 3]}, "distinct"),
        ({"frame_interval": 1}, "one of"),
        ({"mask": np.ones((3, 2))}, "mask has shape"),
        ({"mask": np.zeros((2, 3))}, "no readings"),
    ],
)
def test_bad_stacks_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        Observations.from_images(**{"stack": STACK, "pixel_size": 1, "times": range(5)} | change)


def test_colour_and_damaged_images_are_refused(tmp_path):
    tifffile.imwrite(tmp_path / "colour.tif", STACK, photometric="rgb")
    np.save(tmp_path / "objects.npy", np.array([{}]))
    (tmp_path / "text.tif").write_text("t,x,u")
    for name, message in {
        "colour.tif": "colours",
        "objects.npy": "NumPy",
        "text.tif": "TIFF",
    }.items():
        with pytest.raises(InputError, match=f"{name} .*{message}"):
            Observations.read(tmp_path / name, pixel_size=1, frame_interval=1)
