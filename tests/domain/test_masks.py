import numpy as np
import pytest
import tifffile
from scipy import ndimage

from fempde.domain.domain import Domain
from fempde.domain.validate import least_jacobian
from fempde.errors import InputError
from fempde.pde.modes import laplace_modes

X, Y = np.meshgrid(np.arange(96) + 0.5, np.arange(80) + 0.5)


def disk(x, y, radius):
    return np.hypot(X - x, Y - y) < radius


def centres(mask):
    return np.column_stack([X[mask], Y[mask]])


def test_a_ring_gets_its_circles_in_the_users_units(tmp_path, facet_corners):
    mask = disk(50.3, 39.8, 35) & ~disk(50.3, 39.8, 12)
    tifffile.imwrite(tmp_path / "ring.tif", np.uint8(255) * mask)
    domain = Domain.from_mask(tmp_path / "ring.tif", pixel_size=[2e-6, 3e-6], origin=[1e-3, 0])
    for cells in (6, 30):
        mesh = domain.mesh(cells, order=4)
        assert mesh.measure == pytest.approx(6e-12 * np.pi * (35**2 - 12**2), rel=0.005)
        mesh.locate([1e-3, 0] + centres(mask) * [2e-6, 3e-6])
    for name, radius in {"outline": 35, "holes": 12}.items():
        pixels = (facet_corners(mesh, mesh.boundaries[name]) - [1e-3, 0]) / [2e-6, 3e-6]
        errors = np.linalg.norm(pixels - [50.3, 39.8], axis=2) - radius
        assert np.sqrt(np.mean(errors**2)) < 0.12  # the edges of the pixels miss by 0.3
    assert len(domain.mesh(6).cells) < 150
    with pytest.raises(InputError, match="outside"):
        mesh.locate([[1e-3 + 60e-6 * 2, 39.8 * 3e-6]])


def test_a_disk_has_the_spectrum_of_a_disk():
    eigenvalues = laplace_modes(Domain.from_mask(disk(48, 40, 30), 1 / 30), 6).eigenvalues
    zeros = np.array([0, 1.84118, 1.84118, 3.05424, 3.05424, 3.83171])  # of Bessel's J'
    assert eigenvalues[:6] == pytest.approx(zeros**2, rel=0.01)


def test_a_mask_that_meets_the_frame_has_it_as_a_boundary(exterior_measure):
    mesh = Domain.from_mask(disk(0, 0, 50)).mesh(6, order=3)
    assert list(mesh.boundaries) in (["outline", "frame"], ["frame", "outline"])
    assert exterior_measure(mesh, mesh.boundaries["frame"]) == pytest.approx(100)
    assert mesh.measure == pytest.approx(np.pi * 50**2 / 4, rel=0.005)
    whole = Domain.from_mask(np.ones((8, 12))).mesh()
    assert (list(whole.boundaries), whole.measure) == (["frame"], pytest.approx(96))


def test_a_neck_of_one_pixel_keeps_its_width():
    mask = disk(20, 40, 15) | disk(75, 40, 15) | ((abs(X - 48) < 20) & (Y == 40.5))
    mesh = Domain.from_mask(mask).mesh(6, order=3)
    across = np.column_stack([np.full(400, 48), np.linspace(38.5, 42.5, 400)])
    nearest = mesh.map_each(*mesh.locate(across, strict=False))[0]
    assert np.ptp(nearest[:, 1]) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_ragged_masks_give_sound_meshes_that_hold_every_pixel(seed):
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.normal(size=X.shape), 7)
    pieces = ndimage.label(field / field.std() + 0.05 * rng.normal(size=X.shape) > -0.3)[0]
    mask = pieces == 1 + np.bincount(pieces.ravel())[1:].argmax()
    mesh = Domain.from_mask(mask).mesh(6, order=4)
    assert least_jacobian(mesh).min() > 0.2
    assert mesh.measure == pytest.approx(mask.sum(), rel=0.02)
    assert sum(map(len, mesh.boundaries.values())) == len(mesh.exterior)
    mesh.locate(centres(mask))


def test_specks_and_pinholes_are_noted():
    domain = Domain.from_mask((disk(40, 40, 30) & ~disk(40, 40, 1)) | disk(90, 5, 1))
    assert list(domain.mesh().boundaries) == ["outline"]
    assert domain.outline.pixels.sum() == disk(40, 40, 30).sum() - 4
    assert "1 speck of 4 pixels" in domain.mesh().notes[0]
    assert "1 pinhole" in domain.mesh().notes[1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([X < 0], "is empty"),
        ([disk(20, 40, 15) | disk(75, 40, 10)], "2 separate cells"),
        ([disk(20, 40, 1)], "only specks"),
        ([np.ones((3, 8, 8))], "one image"),
        ([X > 0, -1], "pixel_size must be a positive"),
        ([X > 0, 1, [0, 0, 0]], "origin must"),
    ],
)
def test_a_bad_mask_is_refused_with_its_cause(arguments, cause):
    with pytest.raises(InputError, match=cause):
        Domain.from_mask(*arguments)
