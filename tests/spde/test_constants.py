"""A kernel's constants, against tabulated values, closed forms and an independent quadrature."""

import numpy as np
import pytest
from scipy import integrate, special

from fempde.errors import InputError
from fempde.spde import Kernel, spectral_information, variance_constants, wiener_hopf_filter
from fempde.spde.sampling import Sampled

# From the kernels' Fourier transforms in closed form: kappa, V_aug, 1/I, V_proxy, 1/I(0.01).
TABLE = {
    ("polynomial", 1): (19.167, 0.29333, 2.8750, None, 2.9013),
    ("laplacian", 1): (39.900, 0.066667, 0.12174, 0.15030, 0.12504),
    ("bump", 1): (100.38, 0.024988, 0.037465, 0.040195, 0.042816),
    ("laplacian", 2): (48.000, 0.053030, 0.085967, 0.096385, 0.089338),
}
OTHERS = [("(1 - x^2)^2", 1), ("x*(1 - x^2)^3", 1), ("exp(-1/(1 - x^2))", 1), ("laplacian", 3)]


@pytest.mark.parametrize(("name", "dimension"), TABLE)
def test_the_constants_match_the_table(name, dimension):
    kernel = Kernel.of(name, dimension)
    constants, sampled = variance_constants(kernel), Sampled(kernel.law, 0.01)
    found = (kernel.law.kappa, *vars(constants).values(), sampled.efficient_variance())
    assert found == tuple(each and pytest.approx(each, rel=2e-4) for each in TABLE[name, dimension])


@pytest.mark.parametrize(("name", "dimension"), [*TABLE, *OTHERS])
def test_the_filter_has_the_information_of_the_spectrum(name, dimension):
    kernel = Kernel.of(name, dimension)
    by_filter = wiener_hopf_filter(kernel, theta=0.3).information
    assert by_filter == pytest.approx(spectral_information(kernel), rel=1e-3)


def test_the_filter_solves_the_wiener_hopf_equation():
    kernel, theta = Kernel.of(), 0.5
    g, rates = wiener_hopf_filter(kernel, theta), theta * kernel.law.rates
    lags = (np.arange(10_000) + 0.5) * 1e-3
    for lag in (0.02, 0.1, 0.5):
        c = (
            np.exp(-np.outer(np.abs(np.r_[0, lags] - lag), rates))
            @ (kernel.law.weights * rates)
            / 2
        )
        assert g(lag) - 1e-3 * c[1:] @ g(lags) == pytest.approx(-c[0], abs=0.01 * abs(g(0.0)))


def test_a_formula_with_few_derivatives_matches_its_bessel_transform():
    xi = np.r_[np.geomspace(1e-5, 1, 400, endpoint=False), np.linspace(1, 150, 3000)]
    density = (special.jv(2.5, xi) / xi**2.5) ** 2
    w = np.geomspace(1e-7, 1e5, 200)
    response = 1 / (xi**4 + w[:, None] ** 2)
    score = np.trapezoid(density * (xi**2 * response) ** 2, xi) / np.trapezoid(
        density * response, xi
    )
    information = 2 / np.pi * integrate.simpson(score**2 * w, x=np.log(w))
    constants = variance_constants(Kernel.of("7*(1 - x^2)^2"))
    assert constants.augmented == pytest.approx(2 / 3, rel=1e-5)
    assert constants.efficient == pytest.approx(1 / information, rel=1e-3)


def test_a_kernel_need_not_be_radial():
    # x y (1 - r^2)^4 is a mixed derivative of (1 - r^2)^6, so |xi| has the law of its Laplacian.
    constants = variance_constants(Kernel.of("x*y*(1 - r^2)^4", 2))
    assert constants.efficient == pytest.approx(0.085967, rel=2e-4)
    assert constants.proxy is None


def test_short_steps_give_the_constants_of_continuous_time():
    sampled = Sampled(Kernel.of().law, 1e-6)
    found = sampled.augmented_variance(), sampled.efficient_variance(), sampled.proxy_variance()
    assert found == pytest.approx(TABLE["laplacian", 1][1:4], rel=2e-4)


@pytest.mark.parametrize("implicitness", [None, 0.5])
def test_the_step_adds_theta_tau_kappa_to_the_augmented_variance(implicitness):
    found = Sampled(Kernel.of().law, 5e-4, implicitness).augmented_variance()
    assert 15 * found - 1 == pytest.approx(5e-4 * 39.9, rel=0.02)


@pytest.mark.parametrize(
    ("text", "dimension", "cause"),
    [
        ("1 - x^2", 1, "not smooth enough"),
        ("exp(-x^2)", 1, "not smooth enough"),
        ("abs(x)*(1 - x^2)^4", 1, "not smooth enough"),
        ("1 - r^2", 2, "not smooth enough"),
        ("0*x", 1, "not zero"),
        ("log(x)", 1, "must be finite"),
        ("y*(1 - r^2)^4", 1, "uses y"),
        ("gaussian", 1, "is unknown"),
        ("bump", 2, "for 1D"),
    ],
)
def test_a_bad_kernel_is_refused(text, dimension, cause):
    with pytest.raises(InputError, match=cause):
        Kernel.of(text, dimension)
