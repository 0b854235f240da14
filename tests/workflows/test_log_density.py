"""The public log density: its derivatives, its unknowns and its refusals."""

import numpy as np
import pytest

import fempde


@pytest.fixture(scope="module")
def posterior():
    problem = fempde.Problem(
        fempde.Domain.box([0, 1]),
        initial="2 + cos(2*pi*x)",
        boundary={"right": fempde.Transfer("h")},
        unknowns={"h": (0, 5)},
        horizon=1,
    )
    design = fempde.Design.grid(8, 12, noise=0.01)
    truth = {"D": 0.05, "absorption": "1 + x", "unknowns": {"h": 0.2}}
    prior = fempde.Prior(modes=5)
    return fempde.Posterior(problem, fempde.simulate(problem, design, **truth), prior=prior)


def test_the_gradient_passes_a_taylor_test(posterior):
    z, direction = np.random.default_rng(0).standard_normal((2, len(posterior.start)))
    value, gradient = posterior.log_density_and_gradient(z)
    # The normal part is taken off, since it would hide an error in the rest.
    assert np.linalg.norm(gradient + z) > 0.01
    steps = 0.02 / 2.0 ** np.arange(4)
    direction[0] = 0  # the density has steps along this one
    errors = [
        posterior.log_density_and_gradient(z + step * direction)[0]
        - (value + step * gradient @ direction - step**2 * direction @ direction / 2)
        for step in steps
    ]
    assert np.diff(np.log2(np.abs(errors))) == pytest.approx(-2, abs=0.1)


def test_the_coordinates_are_whitened(posterior):
    eigenvalues = np.linalg.eigvalsh(posterior.hessian(posterior.start))
    assert np.median(eigenvalues) == pytest.approx(1, abs=0.05)


def test_the_start_is_near_the_truth(posterior):
    found = posterior.unpack(posterior.start)
    assert found["theta"] == 2 * found["D"] == pytest.approx(0.1, rel=0.1)
    assert found["h"] == pytest.approx(0.2, rel=0.3)
    f = found["absorption"]
    x = f.function_space.tabulate_dof_coordinates()[:, 0]
    assert np.median(np.abs(f.x.array - 1 - x)) < 0.1


def test_a_z_of_another_shape_is_refused(posterior):
    with pytest.raises(fempde.InputError, match="the shape of `start`"):
        posterior.log_density_and_gradient(posterior.start[1:])
