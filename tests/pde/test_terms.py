"""Materials, geometries, flow, growth and measured inputs, against closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from numpy import cos, exp, pi, sin
from oracles import lattice
from scipy.optimize import brentq
from scipy.special import j0, j1, jn_zeros

from fempde import Domain, Flux, InputError, Problem, Transfer

ROD = Domain.box([0, 1], cells=16, degree=4)
SQUARE = Domain.box([[0, 1]] * 2, cells=5, degree=4)
X, TIMES = np.linspace(0, 1, 23), np.array([0.05, 0.5, 2.0])
T = TIMES[:, None]


def test_a_flash_agrees_with_its_series():
    """The rear face, with the Biot number 0.3 at both faces."""
    L, D, rise, pulse, biot = 2e-3, 4e-6, 2.3, 5e-4, 0.3
    sides = {"left": Transfer("h", flux="energy*(t < 5e-4)"), "right": Transfer("h")}
    unknowns = {"energy": (1e-2, 1e5), "h": (0, 5)}
    problem = Problem(Domain.box([0, L]), initial=0, boundary=sides, unknowns=unknowns, horizon=1)
    u = problem.solve(D=D, unknowns={"energy": rise * L / pulse, "h": biot * D / L})

    def balance(b):
        return (b * b - biot**2) * sin(b) - 2 * biot * b * cos(b)

    b = np.array([brentq(balance, n * pi + 1e-9, (n + 0.999) * pi) for n in range(60)])
    rates, times = b * b * D / L**2, np.linspace(0.02, 1, 30)
    shares = 2 * b * (b * cos(b) + biot * sin(b)) / (b * b + biot**2 + 2 * biot)
    exact = exp(-np.outer(times, rates)) @ (rise * shares * np.expm1(rates * pulse) / rates / pulse)
    assert u([L], times)[:, 0] == pytest.approx(exact, abs=1e-6)


def layered_mode(capacities, diffusivities, depth):
    """The slowest decaying mode of two layers between insulated ends, and its rate."""
    (c, C), (d, D) = capacities, diffusivities

    def balance(root):
        a, b = root * depth / d**0.5, root * (1 - depth) / D**0.5
        return c * d**0.5 * sin(a) * cos(b) + C * D**0.5 * sin(b) * cos(a)

    roots = np.linspace(1e-3, 5, 500)
    first = np.flatnonzero(np.diff(np.sign(balance(roots))))[0]
    root = brentq(balance, *roots[first : first + 2], xtol=1e-15)
    k, K = root / d**0.5, root / D**0.5
    ratio = cos(k * depth) / cos(K * (1 - depth))
    return lambda x: np.where(x < depth, cos(k * x), ratio * cos(K * (1 - x))), root**2


@pytest.mark.parametrize("degree", [1, 2, 4])
def test_layers_converge_at_the_full_order(degree):
    mode, rate = layered_mode((3, 1), (0.02, 0.11), 1 / 3)
    x, errors = np.linspace(0, 1, 997), []
    for cells in (12, 24):
        problem = Problem(
            Domain.box([0, 1], cells=cells, degree=degree),
            initial=lambda x: mode(x[0]),
            diffusivity="where(3*x < 1, top, D)",
            capacity="1 + 2*(x < 1/3)",
            unknowns={"top": (1e-9, 1e3)},
        )
        u = problem.solve(D=0.11, unknowns={"top": 0.02}, tolerance=1e-12)(x, [1])
        errors.append(np.linalg.norm(u - mode(x) * exp(-rate)))
    assert np.log2(errors[0] / errors[1]) == pytest.approx(degree + 1, abs=0.15)


def two_regions():
    mesh = Domain.box([[0, 1], [0, 0.2]]).mesh(10)
    near = mesh.points[mesh.vertices, 0].mean(axis=1) < 0.3
    regions = {"glue": np.flatnonzero(near), "7": np.flatnonzero(~near)}
    return Domain("plate", 2, mesh.bounds, degree=4, supplied=replace(mesh, regions=regions))


def test_regions_take_their_own_diffusivity_and_capacity():
    mode, rate = layered_mode((3e6, 1e6), (0.02, 0.11), 0.3)
    materials = {"diffusivity": {"glue": [0.02, 9], 7: "D"}, "capacity": {"glue": 3e6, 7: 1e6}}
    u = Problem(two_regions(), initial=lambda x: mode(x[0]), **materials).solve(D=0.11)
    assert u(np.c_[X, X / 5], TIMES) == pytest.approx(mode(X) * exp(-rate * T), abs=2e-6)


def test_a_constant_stays_so_where_the_capacity_jumps_inside_cells():
    problem = Problem(SQUARE, initial=1, capacity="1 + 9*(hypot(x, y) < 0.6)")
    assert problem.solve(D=0.1)(lattice(X, 2), [1e-3]) == pytest.approx(1, abs=1e-8)


def test_the_capacity_divides_sources_and_fluxes_but_not_the_absorption():
    problem = Problem(
        ROD, initial="x^2", capacity=4, source="4*(2*x^2 - 0.2)", boundary={"right": Flux(0.8)}
    )
    assert problem.solve(D=0.1, absorption=2)(X, TIMES) == pytest.approx(X**2 + 0 * T, abs=1e-8)


def test_each_axis_has_its_own_diffusivity():
    problem = Problem(
        SQUARE, initial="cos(pi*x) + cos(pi*y)", diffusivity=["a", 0.2], unknowns={"a": (0, 1)}
    )
    x, y = (points := lattice(X, 2)).T
    exact = cos(pi * x) * exp(-0.03 * pi**2 * T) + cos(pi * y) * exp(-0.2 * pi**2 * T)
    assert problem.solve(unknowns={"a": 0.03})(points, TIMES) == pytest.approx(exact, abs=2e-5)


def test_a_quenched_cylinder_agrees_with_its_bessel_series():
    problem = Problem(Domain.box([0, 1]), initial=1, boundary=0, geometry="cylinder", horizon=2)
    zeros = jn_zeros(0, 100)
    exact = exp(-0.1 * T * zeros**2) @ (2 * j0(np.outer(zeros, X)) / (zeros * j1(zeros))[:, None])
    assert problem.solve(D=0.1)(X, TIMES) == pytest.approx(exact, abs=1e-5)


def test_a_sphere_cools_by_transfer():
    k = brentq(lambda k: 0.1 * (1 - k / np.tan(k)) - 0.3, 1, 3)
    problem = Problem(ROD, initial=f"sin({k}*x)/x", boundary=Transfer(0.3), geometry="sphere")
    exact = k * np.sinc(k * X / pi) * exp(-0.1 * k**2 * T)
    assert problem.solve(D=0.1)(X, TIMES) == pytest.approx(exact, abs=1e-7)


def test_a_cylinder_of_finite_length_takes_a_flux_at_its_end():
    k = jn_zeros(0, 1)[0]
    sides = {"right": 0, "top": Flux(f"0.1*j0({k}*x)*sinh(1)*exp(0.1*(1 - {k}^2)*t)")}
    problem = Problem(SQUARE, initial=f"j0({k}*x)*cosh(y)", boundary=sides, geometry="cylinder")
    r, z = (points := lattice(X, 2)).T
    exact = j0(k * r) * np.cosh(z) * exp(0.1 * (1 - k**2) * T)
    assert problem.solve(D=0.1)(points, TIMES) == pytest.approx(exact, abs=2e-5)


def flowing(peclet, times):
    """A step at the inlet of a rod with D = 1/peclet and v = 1, and its series."""
    domain = Domain.box([0, 1], cells=48, degree=4)
    problem = Problem(domain, initial=0, boundary={"left": 1, "right": 0}, velocity=1)
    k = pi * np.arange(1, 400)
    decays = exp(-np.outer(times, k**2 / peclet + peclet / 4)) * 2 * k / (k**2 + peclet**2 / 4)
    steady = np.expm1(peclet * (X - 1)) / np.expm1(-peclet)
    exact = steady - exp(peclet * X / 2) * (decays @ sin(np.outer(k, X)))
    return problem.solve(D=1 / peclet)(X, times), exact


@pytest.mark.parametrize("peclet", [0.2, 10, 30])
def test_a_flow_agrees_with_its_series(peclet):
    found, exact = flowing(peclet, np.linspace(0.1, 2, 20))
    assert found == pytest.approx(exact, abs=2e-6)


def test_a_flow_that_is_too_fast_is_refused_with_the_limit():
    with pytest.raises(InputError, match=r"too fast.* is 150, and the limit"):
        flowing(150, np.linspace(0.1, 2, 20))


def test_a_wave_drifts_round_a_torus():
    torus = Domain.box([[0, 1]] * 2, periodic=True, cells=8, degree=4)
    problem = Problem(torus, initial="sin(2*pi*(x + y))", velocity=[0.3, -0.1], capacity=5)
    x, y = (points := lattice(X, 2)).T
    exact = sin(2 * pi * (x + y - 0.2 * T)) * exp(-0.16 * pi**2 * T)
    assert problem.solve(D=0.02)(points, TIMES) == pytest.approx(exact, abs=1e-3)


@pytest.mark.slow
def test_a_block_takes_axes_a_flow_and_both_exchanges():
    """u = (1 + x y + z^2) exp(-t), which the elements hold exactly."""
    u = "(1 + x*y + z^2)*exp(-t)"
    sides = dict.fromkeys(("left", "right", "bottom", "top"), u)
    problem = Problem(
        Domain.box([[0, 1]] * 3, cells=2, degree=2),
        initial="1 + x*y + z^2",
        boundary=sides | {"front": Transfer("h", flux=f"2*3*D*exp(-t) + h*{u}")},
        source=f"3*((v*y + 2*z - 2*D)*exp(-t) - {u})",
        diffusivity=[1, 2, "D"],
        capacity=3,
        velocity=["v", 0, 1],
        unknowns={"h": (0, 5), "v": (-1, 1)},
    )
    x, y, z = (points := lattice(X[::4], 3)).T
    found = problem.solve(D=0.3, unknowns={"h": 2, "v": 0.4})(points, TIMES)
    assert found == pytest.approx((1 + x * y + z**2) * exp(-T), abs=1e-7)


@pytest.mark.parametrize("f", [-0.3, -3.0, -10.0])
def test_a_negative_absorption_gives_growth(f):
    problem = Problem(
        ROD, initial="sin(pi*x)", boundary="x*sin(t)", source=f"x*(cos(t) + {f}*sin(t))"
    )
    exact = sin(pi * X) * exp(-(f + 0.1 * pi**2) * T) + X * sin(T)
    u = problem.solve(D=0.1, absorption=f)(X, TIMES)
    assert (np.abs(u - exact).max(axis=1) < 1e-7 * np.abs(exact).max(axis=1)).all()


def test_a_series_is_followed_exactly_between_its_times():
    rng = np.random.default_rng(0)
    times, power = np.r_[0, np.sort(rng.uniform(0, 2, 3000)), 2], rng.random(3002)
    problem = Problem(ROD, initial=0, source="2*power", series={"power": (times, power)})
    gained = np.cumsum(np.diff(times) * (power[1:] + power[:-1]))
    assert problem.solve(D=0.1)([0.4], times[1::100])[:, 0] == pytest.approx(
        gained[::100], abs=1e-7
    )
    with pytest.raises(
        InputError, match="power runs from t = 0 to 2, but it is needed from 0 to 3"
    ):
        problem.solve(D=0.1)([0.4], [3])


@pytest.mark.parametrize(
    ("stated", "cause"),
    [
        ({"diffusivity": {"glue": "D"}}, "diffusivity has no value for the region 7"),
        ({"diffusivity": {"gleu": "D", 7: 1}}, 'diffusivity: no region .* "glue"'),
        ({"diffusivity": ["D"]}, "one value for each axis: 2"),
        ({"diffusivity": "D*(x - 0.5)"}, "diffusivity .* not positive everywhere at D = 0.1"),
        ({"diffusivity": ["D", 0]}, "diffusivity is 0 at .* must be positive"),
        ({"capacity": "x - 0.5"}, "capacity .* must be positive"),
        ({"capacity": "D"}, "capacity must be known"),
        ({"velocity": 1}, "velocity needs one value for each axis"),
        ({"velocity": ["t", 0]}, "velocity: .*'t' is unknown"),
        ({"geometry": "sphere"}, "a sphere has only the radius"),
        ({"geometry": "tube"}, 'must be "cylinder" or "sphere"'),
        ({"geometry": "cylinder", "boundary": {"left": 1}}, "boundary.left lies at the radius"),
    ],
)
def test_a_bad_material_is_refused_with_its_place(stated, cause):
    with pytest.raises(InputError, match=cause):
        Problem(two_regions(), initial=1, **stated).solve(D=0.1)
