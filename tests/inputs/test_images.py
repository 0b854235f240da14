import re

import h5py
import numpy as np
import pytest
import scipy.io
import tifffile
import xarray
from PIL import Image

from fempde.errors import InputError
from fempde.inputs.data_section import DataSection
from fempde.inputs.observations import Observations
from fempde.inputs.stack import read_mask
from fempde.inputs.units import Units

STACK = np.random.default_rng(0).integers(1, 200, (11, 6, 7)).astype(np.uint8)
UNIT = {"pixel_size": 1, "frame_interval": 1}


def frames_of(data):
    """The readings as [frame, row, column], with NaN for those that were left out."""
    camera = data.camera
    pixels = np.rint((data.sensors - camera.origin) / camera.pixel_size - 0.5).astype(int)
    frames = np.full((len(data.times), *camera.shape[::-1]), np.nan)
    frames[(data.time_index, *pixels[data.sensor_index].T[::-1])] = data.values
    return frames


def noted(data, pattern):
    return any(re.search(pattern, note) for note in data.notes)


def pillow_tiff(path, stack, **how):
    first, *others = map(Image.fromarray, stack)
    first.save(path, save_all=True, append_images=others, **how)


def imagej(path, stack, axes="TYX", resolution=None, **metadata):
    tifffile.imwrite(
        path, stack, imagej=True, resolution=resolution, metadata={"axes": axes, **metadata}
    )


def hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file[f"run/{name}"] = array


def netcdf(path, stack, engine="h5netcdf"):
    array = xarray.DataArray(stack.T.astype("i2"), dims=["x", "y", "time"])
    array.to_dataset(name="u").to_netcdf(path, engine=engine)


def two_channels(stack):
    return np.stack([stack // 2, stack], axis=1)


FLOAT_PREDICTOR = {"compression": "tiff_adobe_deflate", "tiffinfo": {317: 3}}


@pytest.mark.parametrize(
    ("name", "write", "options"),
    [
        ("a.tif", lambda p, s: pillow_tiff(p, s, compression="tiff_lzw"), {}),
        ("a.tif", lambda p, s: pillow_tiff(p, s.astype("u2"), compression="tiff_lzw"), {}),
        ("a.tif", lambda p, s: pillow_tiff(p, s.astype("f4"), **FLOAT_PREDICTOR), {}),
        ("a.tif", lambda p, s: tifffile.imwrite(p, s.astype(">u2"), byteorder=">"), {}),
        ("a.tif", lambda p, s: tifffile.imwrite(p, s, compression="zlib"), {}),
        ("a.tif", lambda p, s: tifffile.imwrite(p, np.stack([s] * 3, -1), photometric="rgb"), {}),
        ("a.tif", lambda p, s: imagej(p, s, "CYX"), {}),
        ("a.tif", lambda p, s: imagej(p, s, "ZYX"), {}),
        ("a.tif", lambda p, s: imagej(p, two_channels(s), "TCYX"), {"channel": 1}),
        ("a.npy", lambda p, s: np.save(p, two_channels(s)), {"channel": 1, "axes": "tcyx"}),
        ("a.npz", lambda p, s: np.savez(p, u=s, t=np.arange(11), mask=s[0]), {}),
        ("a.npz", lambda p, s: np.savez(p, u=s, v=0 * s), {"variable": "u"}),
        ("a.h5", lambda p, s: hdf5(p, u=s, gain=2), {}),
        ("a.h5", lambda p, s: hdf5(p, u=s, v=0 * s), {"variable": "/run/u"}),
        ("a.mat", lambda p, s: scipy.io.savemat(p, {"u": s, "dt": 1}), {"axes": "tyx"}),
        ("a.mat", lambda p, s: scipy.io.savemat(p, {"u": s.transpose(1, 2, 0)}), {"axes": "yxt"}),
        ("a.mat", lambda p, s: hdf5(p, u=s.transpose(1, 2, 0).T), {"axes": "yxt"}),
        ("a.nc", netcdf, {}),
        ("a.nc", lambda p, s: netcdf(p, s, "scipy"), {}),
    ],
)
def test_a_stack_is_the_same_in_every_format(tmp_path, name, write, options):
    write(tmp_path / name, STACK)
    data = Observations.read(tmp_path / name, **UNIT, **options)
    np.testing.assert_array_equal(frames_of(data), STACK)
    part = Observations.read(tmp_path / name, crop=[[2, 7], [1, 3]], origin=9, **UNIT, **options)
    np.testing.assert_array_equal(frames_of(part), STACK[:, 1:3, 2:7])
    assert part.camera.bounds == ((9, 14), (9, 11))


def test_matlab_axes_follow_from_square_frames_or_the_times_or_are_asked_for(tmp_path):
    path = tmp_path / "a.mat"
    for order in ((0, 1, 2), (1, 2, 0)):
        scipy.io.savemat(path, {"u": STACK[..., :6].transpose(order)})
        np.testing.assert_array_equal(frames_of(Observations.read(path, **UNIT)), STACK[..., :6])
        scipy.io.savemat(path, {"u": STACK.transpose(order)})
        data = Observations.read(path, pixel_size=1, times=range(11))
        np.testing.assert_array_equal(frames_of(data), STACK)
        with pytest.raises(InputError, match='axes = "yxt" or "tyx"'):
            Observations.read(path, **UNIT)


def test_netcdf_coordinates_give_the_scales(tmp_path):
    coordinates = {
        "time": np.datetime64("2024-05-01T10:00") + np.arange(11) * np.timedelta64(2, "m"),
        "y": ("y", 1 + 0.5 * np.arange(6), {"units": "mm"}),
        "x": ("x", 0.25 * np.arange(7), {"units": "mm"}),
    }
    array = xarray.DataArray(STACK, coordinates, ["time", "y", "x"], "u", {"units": "K"})
    array.to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    data = Observations.read(tmp_path / "a.nc", crop=[[2, 7], [0, 6]])
    assert data.sensors[[0, -1]].tolist() == [[0.5, 1], [1.5, 3.5]]
    assert (data.times[-1], data.epoch) == (1200, "2024-05-01T10:00:00")
    assert data.units == Units("mm", "s", "K")


def save_frames(folder, suffix, stack=STACK, numbers=None):
    folder.mkdir(exist_ok=True)
    for number, frame in zip(numbers or range(len(stack)), stack):
        Image.fromarray(frame).save(folder / f"cell3_t{number}{suffix}", quality=100)


@pytest.mark.parametrize(("suffix", "error"), [(".png", 0), (".bmp", 0), (".JPG", 2)])
def test_frames_of_a_folder_or_a_pattern_come_in_natural_order(tmp_path, suffix, error):
    folder = tmp_path / "frames"
    save_frames(folder, suffix)
    Image.fromarray(STACK[0]).save(folder / "mask.png")
    (folder / f"._cell3_t1{suffix}").write_text("left by a Mac")
    for file, options in ((folder, {"mask": folder / "mask.png"}), (folder / "cell*", {})):
        section = DataSection(file=file, **UNIT, **options)
        assert np.abs(frames_of(section.read()) - STACK).max() <= error
        assert len(section.files) == 11 + len(options)
    with pytest.raises(InputError, match=r"mask.png.*not one numbered series"):
        Observations.read(folder, **UNIT)


def test_a_gap_in_the_numbers_of_frames_needs_their_times(tmp_path):
    for number, frame in zip([1, 2, 4], STACK):
        tifffile.imwrite(tmp_path / f"t{number}.tif", frame)
    with pytest.raises(InputError, match=r"t4.tif follows t2.tif.*`times`"):
        Observations.read(tmp_path, **UNIT)
    data = Observations.read(tmp_path, pixel_size=1, times=[0, 1, 3])
    np.testing.assert_array_equal(frames_of(data), STACK[:3])


def test_colours_need_a_channel(tmp_path):
    save_frames(tmp_path, ".png", np.stack([0 * STACK, STACK, STACK // 2], axis=-1))
    np.testing.assert_array_equal(frames_of(Observations.read(tmp_path, channel=1, **UNIT)), STACK)
    for channel, message in ((None, "3 colours. Choose one"), (3, "no channel 3")):
        with pytest.raises(InputError, match=message):
            Observations.read(tmp_path, channel=channel, **UNIT)
    with pytest.raises(InputError, match="give their folder or a pattern"):
        Observations.read(tmp_path / "cell3_t0.png", **UNIT)


def test_missing_frames_are_left_out_and_the_rest_keep_their_times(tmp_path):
    path = tmp_path / "a.ome.tif"
    tifffile.imwrite(path, STACK[:5], metadata={"axes": "TYX"})
    planes = '<TiffData IFD="0" PlaneCount="2"/><TiffData FirstT="4" IFD="2" PlaneCount="3"/>'
    xml = re.sub("<TiffData[^>]*>", planes, tifffile.tiffcomment(path))
    tifffile.tiffcomment(path, xml.replace('SizeT="5"', 'SizeT="8"'))
    data = Observations.read(path, **UNIT)
    assert data.times.tolist() == [0, 1, 4, 5, 6]
    np.testing.assert_array_equal(frames_of(data), STACK[:5])
    assert noted(data, "3 missing frames of a.ome.tif, at t = 2, 3, 7")

    padded = np.concatenate([np.ones((3, 8, 8)), np.zeros((2, 8, 8))])
    assert Observations.from_images(padded, **UNIT).times.tolist() == [0, 1, 2]


def test_a_tiffs_own_scales_are_the_default_and_a_disagreement_is_noted(tmp_path):
    path = tmp_path / "a.tif"
    scales = {"unit": "micron", "finterval": 40, "tunit": "ms", "cf": 0, "c0": -5, "c1": 0.5}
    imagej(path, STACK, resolution=(4, 2), vunit="K", **scales)
    data = Observations.read(path)
    assert (data.camera.pixel_size, data.times[1]) == ((0.25, 0.5), 40)
    assert data.units == Units("um", "ms", "K")
    np.testing.assert_array_equal(frames_of(data), -5 + 0.5 * STACK)

    assert not Observations.read(
        path, pixel_size=[0.25, 0.5], frame_interval=40, calibration=[-5, 0.5]
    ).notes
    data = Observations.read(path, pixel_size=1, frame_interval=2, calibration=[0, 1])
    assert (data.camera.pixel_size, data.times[1], data.units) == ((1, 1), 2, Units())
    np.testing.assert_array_equal(frames_of(data), STACK)
    for key in (r"pixel_size = \[0.25, 0.5\] um", "frame_interval = 40 ms", "calibration"):
        assert noted(data, f"states {key}.*, but")


def test_ome_gives_the_time_of_each_frame_from_the_bleach(tmp_path):
    planes = {"DeltaT": [7.0, 8.0, 12.0, 12.5, 14.0]}
    metadata = {"axes": "TYX", "PhysicalSizeX": 0.2, "PhysicalSizeY": 0.2, "Plane": planes}
    tifffile.imwrite(tmp_path / "a.ome.tif", 0 * STACK[:5] + 9, metadata=metadata)
    data = Observations.read(tmp_path / "a.ome.tif", prebleach=2)
    assert (data.times.tolist(), data.camera.pixel_size) == ([0, 0.5, 2], (0.2, 0.2))
    assert data.units == Units("um", "s")


def test_a_resolution_for_printing_is_no_pixel_size(tmp_path):
    for resolution, unit in ((72, "inch"), (28.35, "centimeter")):
        tifffile.imwrite(
            tmp_path / "a.tif", STACK, resolution=(resolution,) * 2, resolutionunit=unit
        )
        with pytest.raises(InputError, match="give pixel_size"):
            Observations.read(tmp_path / "a.tif", frame_interval=1)


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA", "LA"])
def test_a_mask_may_be_any_png(tmp_path, mode):
    mask = STACK[0] > 90
    Image.fromarray(mask).convert("L").convert(mode).save(tmp_path / "mask.png")
    np.testing.assert_array_equal(read_mask(tmp_path / "mask.png"), mask, strict=True)
    crop = [[1, 5], [0, 6]]
    data = Observations.from_images(STACK, mask=tmp_path / "mask.png", crop=crop, **UNIT)
    np.testing.assert_array_equal(frames_of(data), np.where(mask, STACK, np.nan)[..., 1:5])
    np.testing.assert_array_equal(data.camera.mask, mask[:, 1:5])


def test_the_ringing_of_a_jpeg_is_not_part_of_a_mask(tmp_path):
    mask = np.hypot(*np.mgrid[-12:12, -12:12]) < 8
    Image.fromarray(mask).convert("L").save(tmp_path / "mask.jpg")
    np.testing.assert_array_equal(read_mask(tmp_path / "mask.jpg"), mask)


def test_frames_are_divided_by_the_reference_above_the_dark_level(tmp_path):
    light, dark = 500.0 + 3 * STACK[0].astype(int), 90.0 + STACK[1] % 20
    u = np.linspace(0.2, 0.9, 4)[:, None, None] * np.ones(light.shape)
    before, after = dark + light + np.array([-2, 0, 2])[:, None, None], dark + light * u
    np.save(tmp_path / "before.npy", before)
    tifffile.imwrite(tmp_path / "dark.tif", dark)
    for stack, options in (
        (np.concatenate([before, after]), {"prebleach": 3, "dark": dark}),
        (after, {"prebleach": tmp_path / "before.npy", "dark": tmp_path / "dark.tif"}),
        (after, {"prebleach": before, "dark": [dark - 1, dark + 1]}),
    ):
        data = Observations.from_images(stack, crop=[[1, 7]], **options, **UNIT)
        np.testing.assert_allclose(frames_of(data), u[..., 1:])
        np.testing.assert_allclose(data.camera.brightness, light[:, 1:].T.ravel())
        assert (data.times.tolist(), data.camera.reference_frames) == ([0, 1, 2, 3], 3)
    plain = Observations.from_images(STACK, dark=100, window=[2, 4], **UNIT)
    np.testing.assert_array_equal(frames_of(plain), STACK[2:5] - 100.0)
    assert (plain.times.tolist(), plain.camera.brightness) == ([2, 3, 4], None)


@pytest.mark.parametrize("prebleach", [1, 5])
def test_pixels_without_light_are_left_out(prebleach):
    generator = np.random.default_rng(0)
    cell = np.hypot(*np.mgrid[-16:16, -16:16]) < 10
    counts = generator.poisson(200 * cell, (20, 32, 32)) + generator.normal(100, 3, (20, 32, 32))
    data = Observations.from_images(counts, dark=100, prebleach=prebleach, **UNIT)
    np.testing.assert_array_equal(np.isfinite(frames_of(data)[0]), cell)
    assert noted(data, f"{np.sum(~cell)} pixels .* not clearly above its noise")


@pytest.mark.parametrize(("dtype", "top"), [("u1", 255), ("u2", 4095), ("u2", 65535)])
def test_saturated_pixels_and_frames_are_left_out(dtype, top):
    stack = STACK.astype(dtype)
    stack[0] = stack[3:5, 1, 2] = top
    data = Observations.from_images(stack, **UNIT)
    expected = STACK[1:].astype(float)
    expected[:, 1, 2] = np.nan
    np.testing.assert_array_equal(frames_of(data), expected)
    assert noted(data, "1 saturated frame") and noted(data, "1 pixel .* saturated")
    stack[:, :4] = top
    with pytest.raises(InputError, match="most pixels are saturated"):
        Observations.from_images(stack, **UNIT)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prebleach": 11}, "11 frames, so prebleach = 11 leaves none"),
        ({"prebleach": 1.5}, "prebleach must be a whole number"),
        ({"prebleach": 2, "dark": 250}, "no pixel of the prebleach frames"),
        ({"prebleach": 2, "frame_interval": None, "times": range(11)}, "9 frames after the 2"),
        ({"dark": np.ones((7, 6))}, r"dark has shape \(7, 6\), but a frame has \(6, 7\)"),
        ({"crop": [[0, 8], [0, 6]]}, r"not within the frame, \[\[0, 7\], \[0, 6\]\]"),
        ({"mask": np.eye(6, 7), "crop": [[6, 7], [0, 6]]}, "empty within the crop"),
        ({"window": [20, 30]}, "no time is in the window. They run from 0 to 10"),
        ({"pixel_size": 1e-200}, "pixel_size must be between"),
        ({"axes": "tzyx"}, "unlike axes"),
    ],
)
def test_options_that_do_not_fit_the_stack_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Observations.from_images(STACK, **UNIT | options)


@pytest.mark.parametrize("suffix", [".tif", ".png", ".npz", ".h5", ".mat", ".nc"])
def test_a_damaged_file_gets_one_message(tmp_path, suffix):
    (tmp_path / f"a{suffix}").write_bytes(bytes(range(256)))
    with pytest.raises(InputError, match=f"^a{suffix} cannot be read as [^\n]*$"):
        Observations.read(tmp_path / f"a{suffix}", **UNIT)
