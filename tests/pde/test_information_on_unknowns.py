"""The information on each of several unknowns, against closed forms."""

import numpy as np
import pytest
from numpy import pi
from scipy.integrate import quad

from fempde import Domain, Problem, theory

RING = Domain.box([0, 1], periodic=True)
RATE = 1 + 0.2 * pi**2  # of the wave, with D = 0.05 and f = 1


def moment(power):
    """The integral over Q of t^power times the square of a wave of size 1."""
    return quad(lambda t: t**power * np.exp(-2 * RATE * t) / 2, 0, 1)[0]


def test_each_number_has_the_others_as_nuisances():
    unknowns = {"a": (0.1, 9), "v": (-1, 1)}
    problem = Problem(RING, initial="2 + a*cos(2*pi*x)", velocity="v", unknowns=unknowns, horizon=1)
    limit = theory(problem, D=0.05, absorption=1, unknowns={"a": 1, "v": 0})
    D, a, v = limit.parameters.values()
    ordinary = 16 * pi**4 * moment(2), moment(0), 4 * pi**2 * moment(2)
    assert (D.ordinary, a.ordinary, v.ordinary) == pytest.approx(ordinary, rel=1e-4)
    kept = 1 - moment(1) ** 2 / moment(0) / moment(2)
    assert D.absorption_known == pytest.approx(kept * ordinary[0], rel=1e-4)
    assert v.absorption_known == pytest.approx(v.ordinary, rel=1e-6)
    assert limit.efficient == pytest.approx(D.efficient / 4)
    assert 0 < limit.efficient < 0.14201624  # which it is when a and v are known
    operators = limit.operators
    rest = np.tensordot(D.direction, operators.scores, 1) - operators.tangent(D.gamma)
    others = np.array([*operators.scores[1:], operators.tangent(operators.space.nodes[:, 0] ** 0)])
    lengths = np.sqrt(operators.inner(others, others).diagonal() * D.efficient)
    assert np.abs(operators.inner(others, rest) / lengths).max() < 3e-3


def test_numbers_that_act_only_through_their_product_are_not_identifiable():
    unknowns = dict.fromkeys("ab", (0.1, 9))
    problem = Problem(RING, initial="2 + a*b*cos(2*pi*x)", unknowns=unknowns, horizon=1)
    limit = theory(problem, D=0.05, absorption=1, unknowns={"a": 2, "b": 0.5})
    assert [each.identifiable for each in limit.parameters.values()] == [True, False, False]


def test_a_fast_wave_on_a_ring_has_the_information_of_a_spectral_solver():
    problem = Problem(RING, initial="3 + sin(2*pi*x) - cos(6*pi*x)", horizon=2)
    limit = theory(problem, theta=0.04, absorption="0.8 + 0.7*exp(cos(2*pi*x) - 1)")
    assert limit.efficient == pytest.approx(4.6007004, rel=3e-5)


@pytest.mark.parametrize("waves", [3, 12])
def test_the_information_of_a_wave_that_dies_at_once_is_right(waves):
    problem = Problem(RING, initial=f"2 + cos({2 * waves}*pi*x)", horizon=2)
    k = 2 * pi * waves
    exact = k**4 / 4 / (2 * (1 + 0.02 * k**2)) ** 3
    assert theory(problem, D=0.02, absorption=1).ordinary == pytest.approx(exact, rel=1e-4)
