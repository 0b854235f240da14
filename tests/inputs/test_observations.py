from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

from fempde.errors import InputError
from fempde.inputs.observations import Observations
from fempde.inputs.units import Units
from fempde.results.netcdf import observations_group, read_groups, read_observations, write_groups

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
        ({"noise": 1e-200}, "noise must be between 1e-60 and 1e.60"),
        ({"noise": 1e-30}, "below the rounding of readings as large as 2"),
        ({"sd": [1, 1e-200]}, "row 1: sd is 1e-200"),
        ({"values": [1, 1e200]}, "row 1: u is 1e.200"),
        ({"times": [0, 1e300]}, "row 1: t is 1e.300"),
        ({"gain_sd": -0.1}, "gain_sd must not be negative"),
        ({"lag_sd": np.inf}, "lag_sd must be a finite number"),
        ({"position_sd": 1e200}, "position_sd must be between"),
        ({"points": ["x + 1", 0]}, "or a condition"),
        ({"points": ["y < 1", 0]}, "uses y"),
        ({"units": {"lenght": "m"}}, "Did you mean 'length'"),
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
        ({"pixel_size": 0}, "pixel_size must be positive"),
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
    tifffile.imwrite(tmp_path / "colour.tif", np.stack([STACK, STACK]), photometric="rgb")
    np.save(tmp_path / "objects.npy", np.array([{}]))
    (tmp_path / "text.tif").write_text("t,x,u")
    for name, message in {
        "colour.tif": "colours",
        "objects.npy": "NumPy",
        "text.tif": "TIFF",
    }.items():
        with pytest.raises(InputError, match=f"{name} .*{message}"):
            Observations.read(tmp_path / name, pixel_size=1, frame_interval=1)


def test_every_constructor_takes_the_sensors_errors_and_units(tmp_path):
    stated = {"gain_sd": np.float32(0.5), "lag_sd": 0, "units": {"length": "um"}}
    frame = pd.DataFrame({"t": [0, 1], "x": [0, 0], "u": [1, 2]})
    frame.to_csv(tmp_path / "a.csv", index=False)
    for data in (
        Observations.from_arrays([0, 1], [0, 1], [1, 2], **stated),
        Observations.from_frame(frame, **stated),
        Observations.read(tmp_path / "a.csv", **stated),
        Observations.from_images(STACK, pixel_size=1, frame_interval=1, **stated),
    ):
        assert (data.gain_sd, data.lag_sd, data.position_sd) == (0.5, 0, None)
        assert data.units == Units(length="um")


def test_a_label_cannot_contradict_the_file():
    frame = pd.DataFrame({"t (min)": [0, 1], "x [\u00b5m]": [0, 0], "u (degC)": [1, 2]})
    data = Observations.from_frame(frame)
    assert data.units == Units("um", "min", "\u00b0C")
    assert data.with_units({"length": "micron", "value": "K"}).units == Units("micron", "min", "K")
    with pytest.raises(InputError, match=r"has its time in min.* convert nothing"):
        data.with_units({"time": "s"})


def test_regions_are_sensors_of_their_own():
    spot = "x^2 + y^2 < 1"
    frame = pd.DataFrame({"t": [0, 1], "a": [1, 2], "b": [3, 4], "c": [5, 6]})
    for data in (
        Observations.from_frame(frame, sensors={"a": spot, "b": [0.5, "1/2"], "c": spot}),
        Observations.from_arrays([0, 1], [spot, (0.5, 0.5), spot], [[1, 3, 5], [2, 4, 6]]),
    ):
        assert data.regions == (None, spot, spot)
        assert data.values.tolist() == [3, 4, 1, 2, 5, 6]
        assert data.sensors[0].tolist() == [0.5, 0.5]
        assert len(np.unique(data.sensors, axis=0)) == 3
    for points in ([spot], [spot] * 3):
        curve = Observations.from_arrays([0, 1, 2], points, [4, 5, 6])
        assert (curve.regions, curve.values.tolist()) == ((spot,), [4, 5, 6])


def test_a_start_after_the_first_readings_asks_for_a_window():
    data = Observations.from_images(STACK, pixel_size=1, frame_interval=1)
    with pytest.raises(InputError, match=r"t = 0, before .* t = 2.*`window`"):
        data.require_from(2)


@pytest.mark.parametrize("dark", [3, np.full((2, 3), 3.0)])
def test_readings_are_stored_whole(tmp_path, dark):
    frame = pd.DataFrame({"time": pd.to_datetime(["2024-05-01", "2024-05-02"]), "a": 1, "b": 2})
    stack = np.broadcast_to(STACK[1] + 10, STACK.shape)
    options = {"pixel_size": [1, 2], "frame_interval": 1, "mask": STACK[0], "prebleach": 2}
    for data in (
        Observations.from_frame(frame, sensors={"a": "x < 1", "b": 2}, lag_sd=0.5),
        Observations.from_images(stack, dark=dark, units={"length": "um"}, **options),
    ):
        write_groups(tmp_path / "a.nc", {"readings": observations_group(data)})
        loaded = read_observations(read_groups(tmp_path / "a.nc")["readings"])
        np.testing.assert_equal(asdict(loaded), asdict(data))
        assert loaded.units == data.units and loaded.regions == data.regions
    assert loaded.camera.mask.dtype == bool and loaded.camera.bounds == ((0, 3), (0, 4))
