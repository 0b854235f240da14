"""The information, the operators behind it, and identifiability."""

import numpy as np
import oracles
import pytest
from numpy import cos, exp, pi
from scipy.integrate import quad
from scipy.special import gammainc, j0, j1, jn_zeros
from workflows.experiments import RING, RING_TRUTH, ROD, TIMES, TORUS, X, doubts, on_rod, read

import fempde
from fempde import Design, Domain, Problem
from fempde.efficiency.theory import theory
from fempde.pde.modes import laplace_modes


def figures(found):
    return found.solution_norm, found.ordinary, found.efficient


def test_the_ring_has_the_information_of_a_spectral_solver():
    found = fempde.information(RING, Design.white_noise(1e6), **RING_TRUTH)
    assert np.abs(np.divide(figures(found), [1.88152432, 2.28578783, 0.31439812]) - 1).max() < 1e-4
    assert found.predicted_sd == pytest.approx((1e6 * 0.31439812) ** -0.5, rel=1e-4)
    assert found.identifiable
    assert not found.warnings


@pytest.mark.slow
def test_the_torus_has_the_information_of_a_spectral_solver():
    torus = Problem(Domain.box([[0, 1]] * 2, periodic=True), initial=oracles.torus_u0, horizon=1)
    found = fempde.information(torus, theta=0.1, absorption=oracles.torus_f)
    assert np.abs(np.divide(figures(found), [1.83711195, 2.19814356, 0.31111808]) - 1).max() < 1e-4


@pytest.mark.parametrize(
    ("dimension", "tolerance"), [(1, 1e-4), pytest.param(3, 2e-3, marks=pytest.mark.slow)]
)
def test_one_wave_on_a_torus_has_its_closed_form(dimension, tolerance):
    domain = Domain.box([[0, 1]] * dimension, periodic=True)
    problem = Problem(domain, initial="2 + cos(2*pi*x)", horizon=1)
    found = fempde.information(problem, theta=0.1, absorption=1)
    ordinary = 2 * pi**4 * quad(lambda t: t**2 * exp(-2 * (1 + 0.2 * pi**2) * t), 0, 1)[0]
    assert abs(found.ordinary / ordinary - 1) < tolerance
    assert abs(found.efficient / 0.14201624 - 1) < tolerance


@pytest.mark.parametrize("theta", [1e-3, 10, 1e3])
def test_the_ordinary_information_is_right_for_slow_and_fast_diffusion(theta):
    problem, rate = Problem(TORUS, initial="2 + cos(2*pi*x)", horizon=1), 2 + 4 * pi**2 * theta
    found = fempde.information(problem, theta=theta, absorption=1)
    assert found.ordinary == pytest.approx(4 * pi**4 * gammainc(3, rate) / rate**3, rel=1e-4, abs=0)


def test_the_information_under_moving_boundary_values_is_that_of_differences():
    s, weights = np.polynomial.legendre.leggauss(40)
    x, weights = (s + 1) / 2, weights / 2
    above, below = (
        oracles.on_box(0.1 + h, oracles.rod_f, oracles.rod_u0, x, 1, x**2, 60)
        for h in (1e-5, -1e-5)
    )
    ordinary = (2 * x * weights) @ ((above - below) / 2e-5) ** 2 @ weights
    found = fempde.information(ROD, theta=0.1, absorption=oracles.rod_f)
    assert found.ordinary == pytest.approx(ordinary, rel=2e-3)


ZEROS = jn_zeros(0, 2)


def disk(*amplitudes):
    def initial(x):
        return sum(a * j0(zero * np.hypot(x[0], x[1])) for a, zero in zip(amplitudes, ZEROS))

    return Problem(Domain.shape("disk"), initial=initial, boundary=0, horizon=1)


@pytest.mark.slow
def test_two_bessel_modes_on_the_disk_identify_theta():
    def integrand(t):
        norms = pi * (j1(ZEROS) * [1, 0.5]) ** 2
        return norms @ (t * ZEROS**2 / 2 * exp(-(1 + 0.05 * ZEROS**2) * t)) ** 2

    found = fempde.information(disk(1, 0.5), theta=0.1, absorption=1)
    assert found.ordinary == pytest.approx(quad(integrand, 0, 1)[0], rel=2e-3)
    assert found.identifiable
    assert 0 < found.efficient < found.ordinary


@pytest.fixture(scope="module")
def ring():
    return theory(RING, **RING_TRUTH)


def test_the_efficient_score_is_orthogonal_to_what_f_can_do(ring):
    operators = ring.operators
    efficient = operators.score - operators.tangent(ring.gamma)
    images = operators.tangent(np.random.default_rng(0).standard_normal((8, len(ring.gamma))))
    lengths = np.sqrt(operators.inner(images, images).diagonal() * ring.efficient)
    assert np.abs(operators.inner(images, efficient) / lengths).max() < 1e-3


def test_the_adjoint_of_the_theory_is_the_transpose_of_its_tangent(ring):
    operators, rng = ring.operators, np.random.default_rng(0)
    h, r = rng.standard_normal(len(ring.gamma)), rng.standard_normal(operators.score.shape)
    backwards = h @ operators.system.multiply(operators.system.mass, operators.adjoint(r)[None])[0]
    assert backwards == pytest.approx(operators.inner(operators.tangent(h), r), rel=1e-9)


def test_the_log_likelihood_ratio_approaches_its_lan_expansion(ring):
    operators, errors = ring.operators, []
    direction = operators.score + operators.tangent(cos(2 * pi * operators.space.nodes[:, 0]))
    rule = operators.space.interior
    root = np.sqrt(np.outer(operators.weights, rule.weights))
    noise = np.random.default_rng(0).standard_normal((30, *root.shape))
    expansion = np.tensordot(noise, root * rule.evaluate(direction))
    expansion -= operators.inner(direction, direction) / 2

    def u(step):
        def f(x):
            return oracles.ring_f(x) + step * cos(2 * pi * x[0])

        return oracles.on_torus(0.1 + step, f, oracles.ring_u0, rule.points, operators.times)

    for n in (1e3, 1e5, 1e7):
        shift = np.sqrt(n) * root * (u(n**-0.5) - u(0))
        misses = np.tensordot(noise, shift) - np.vdot(shift, shift) / 2 - expansion
        errors.append(np.sqrt(np.mean(misses**2)))
    assert oracles.order([1e3, 1e5, 1e7], errors) == pytest.approx(-0.5, abs=0.1)
    assert errors[-1] < 0.01


def test_s_squared_keeps_the_normal_operator_well_conditioned_as_modes_are_added():
    domain = Domain.box([0, 1], periodic=True, cells=96, degree=4)
    operators = theory(Problem(domain, initial=oracles.ring_u0, horizon=1), **RING_TRUTH).operators
    modes = laplace_modes(domain, 65)(operators.space.nodes)
    images = operators.tangent(modes)
    normal = operators.inner(images, images)
    generator = operators.system.inner(modes, operators.generator(modes))
    waves = 2 * pi * np.repeat(np.arange(33), 2)[1:]
    assert generator.diagonal()[3:] == pytest.approx(-(1 + 0.05 * waves[3:] ** 2), rel=1e-4)
    few, many = (np.linalg.cond((generator @ generator @ normal)[:k, :k]) for k in (17, 65))
    assert many < 1.5 * few
    assert np.linalg.cond(normal) > 100 * np.linalg.cond(normal[:17, :17])


def test_the_centring_is_standard_normal_in_units_of_the_efficient_sd(ring):
    design, rng = Design.white_noise(1e6), np.random.default_rng(0)
    blank = design.blank(TORUS, 0, 1)
    deltas = np.array([[ring.centring(design.corrupt(blank, rng), blank) for _ in range(400)]])
    assert oracles.errors_off(deltas**2, 1 / 0.31439812) < 4


BLIND = {
    "constant": (Problem(TORUS, initial=2, horizon=1), 1),
    "one mode": (Problem(Domain.box([0, 1]), initial="sin(pi*x)", boundary=0, horizon=1), 1),
    "bessel": (disk(1), 1),
}


@pytest.mark.parametrize("name", BLIND)
def test_information_says_when_theta_cannot_be_told_from_f(name):
    problem, f = BLIND[name]
    found = fempde.information(problem, Design.white_noise(1e6), theta=0.1, absorption=f)
    assert not found.identifiable
    assert found.predicted_sd is None
    assert "cannot be told from f" in doubts(found)


@pytest.mark.parametrize(
    "name", ["constant", "one mode", "steady", pytest.param("bessel", marks=pytest.mark.slow)]
)
def test_a_fit_says_when_theta_cannot_be_told_from_f(name):
    steady = Problem(Domain.box([0, 1]), initial="cosh(2*x)", boundary="cosh(2*x)", horizon=1)
    problem, f = BLIND.get(name, (steady, 0.2))
    readings = fempde.simulate(problem, Design.grid(12, 20, noise=0.02), theta=0.1, absorption=f)
    result = fempde.fit(problem, readings, method="laplace")
    assert not result.identifiable
    assert "the prior, and not the data" in doubts(result)


def test_the_sd_predicted_for_sensors_is_the_sd_that_a_fit_gives():
    design = Design.grid(X, TIMES, noise=0.02)
    found = fempde.information(ROD, design, theta=0.1, absorption=oracles.rod_f)
    above, below = (
        oracles.on_box(0.1 + h, oracles.rod_f, oracles.rod_u0, X, 1, TIMES, 50)
        for h in (1e-5, -1e-5)
    )
    known = 0.02 * 2e-5 / np.linalg.norm(above - below)
    assert found.predicted_sd_known_absorption == pytest.approx(known, rel=0.02)
    fitted = fempde.fit(ROD, read(on_rod()), method="laplace").theta.sd
    assert found.predicted_sd == pytest.approx(fitted, rel=0.1)


@pytest.mark.parametrize(("u", "f"), [("cosh(2*x)", 0.2), ("1 + x", 0)])
def test_a_steady_state_is_not_identifiable(u, f):
    problem = Problem(Domain.box([0, 1]), initial=u, boundary=u, horizon=1)
    assert not fempde.information(problem, theta=0.1, absorption=f).identifiable


def test_a_single_mode_is_enough_when_f_is_known():
    problem = Problem(Domain.box([0, 1]), initial="sin(pi*x)", boundary=0, horizon=1)
    known = {"absorption": 1, "prior": fempde.Prior(absorption=1)}
    found = fempde.information(problem, fempde.Design.white_noise(1e6), theta=0.1, **known)
    t, rate = (np.arange(10_000) + 0.5) / 10_000, 1 + 0.05 * np.pi**2
    ordinary = np.mean((np.pi**2 / 2 * t * np.exp(-rate * t)) ** 2) / 2
    assert found.trusted
    assert found.predicted_sd == pytest.approx((1e6 * ordinary) ** -0.5, rel=1e-4)


def test_the_information_of_many_periods_is_that_of_differences():
    problem = Problem(Domain.box([0, 1]), initial=0, boundary={"left": "sin(60*t)"}, horizon=1)
    x, t = (np.arange(200) + 0.5) / 200, (np.arange(2000) + 0.5) / 2000
    above, below = (problem.solve(theta=3 + step, absorption=1)(x, t) for step in (1e-3, -1e-3))
    ordinary = np.mean(((above - below) / 2e-3) ** 2)
    assert fempde.theory(problem, theta=3, absorption=1).ordinary == pytest.approx(ordinary, 2e-3)
