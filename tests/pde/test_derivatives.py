"""The tangent against differences of solutions, and the adjoint against the tangent."""

import numpy as np
import pytest
import ufl
from dolfinx import fem
from oracles import taylor_order

from fempde import Domain, Flux, Observations, Problem, Transfer

BOX = Domain.box([[0, 1]] * 2, cells=4, degree=2)
TORUS = Domain.box([[0, 1]] * 2, periodic=True, cells=4, degree=3)
CHANGES = {
    "dtheta": 0.05,
    "dabsorption": "0.3*sin(5*x + y)",
    "dinitial": "cos(3*x)*y",
    "dboundary": "y*sin(2*t) + x",
}


def driven(start, g):
    return Problem(BOX, initial=start, boundary=f"1 + x*sin(3*t) + {g}")


def heated(start, g):
    sides = {"left": f"1 + y*t + {g}", "right": Flux("y*cos(t)"), "top": Transfer("0.2 + x")}
    return Problem(BOX, initial=start, boundary=sides, source="sin(4*x - 3*t)", ambient=0.4)


def periodic(start, g):
    return Problem(TORUS, initial=start)


@pytest.fixture(scope="module")
def weights():
    rng = np.random.default_rng(0)
    times = np.r_[0, 1e-5, 0.03, 0.4, 1]
    return Observations.from_arrays(times, rng.random((9, 2)), rng.standard_normal((5, 9)))


def solve(make, theta, f, h=0.0, dtheta=0, dabsorption=0, dinitial=0, dboundary=0):
    problem = make(f"2 + sin(2*pi*x)*y + {h}*({dinitial})", f"{h}*({dboundary})")
    return problem.solve(theta=theta + h * dtheta, absorption=f"{f} + {h}*({dabsorption})")


@pytest.mark.parametrize("make", [driven, heated, periodic])
@pytest.mark.parametrize(("theta", "f"), [(0.1, "1 + x*y"), (0.7, "9 - 2*y")])
def test_the_tangent_leaves_a_remainder_of_second_order(make, theta, f, weights):
    slope = solve(make, theta, f).tangent(**CHANGES).readings(weights)
    found = taylor_order(
        lambda h: solve(make, theta, f, h, **CHANGES).readings(weights), slope, (1e-2, 2e-3)
    )
    assert found == pytest.approx(2, abs=0.02)


@pytest.mark.parametrize("make", [driven, heated, periodic])
@pytest.mark.parametrize(("theta", "f"), [(0.1, "1 + x*y"), (0.7, "9 - 2*y")])
def test_the_adjoint_is_the_transpose_of_the_tangent(make, theta, f, weights):
    u = solve(make, theta, f)
    adjoint = u.adjoint(weights)
    for name, change in CHANGES.items():
        forwards = weights.values @ u.tangent(**{name: change}).readings(weights)
        assert abs(adjoint.dot(**{name: change}) - forwards) <= 1e-9 * abs(forwards)


def test_the_gradient_fields_represent_the_derivatives_in_l2():
    rng = np.random.default_rng(0)
    weights = Observations.from_arrays([0.2, 1], rng.random((6, 2)), rng.standard_normal((2, 6)))
    u = solve(driven, 0.1, "1 + x*y")
    adjoint = u.adjoint(weights)
    for name, gradient in (("dabsorption", adjoint.absorption), ("dinitial", adjoint.initial)):
        change = fem.Function(gradient.function_space)
        change.interpolate(lambda x: 1 + x[0] * x[1])
        product = fem.assemble_scalar(fem.form(gradient * change * ufl.dx))
        forwards = weights.values @ u.tangent(**{name: "1 + x*y"}).readings(weights)
        assert product == pytest.approx(forwards, rel=1e-9)
