import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fempde.errors import InputError
from fempde.inputs.formula import MAX_LENGTH, Formula

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 + 2*x^2", 1.5),
        ("-x^2", -0.25),
        ("2^3**2", 512),
        ("2^-1", 0.5),
        ("1/2 + 7 % 4", 3.5),
        ("sin(pi*x) + log(e)", 2),
        ("erf(x) + erfc(x) + j0(0) + j1(0)", 2),
        ("atan2(1, 1)", math.pi / 4),
        ("min(3, t, x) + max(x, t)", 2.5),
        ("mod(-x, 2)", 1.5),
        ("step(x - 0.5) + step(-x)", 1),
        ("(0 < x <= 0.5) + (0 < t < 1)", 1),
        ("(x > 0) + (x > 0) - (t > 0)", 1),
        ("3*(x > 0 and t) + (x > 1 or t > 3) + (not x)", 3),
        ("where(x > 1, log(-x), 4)", 4),
        ("  2\u00d7\u03c0\n \u2212 x", 2 * math.pi - 0.5),
        ("9^9^9^9", math.inf),
        ("1/0", math.inf),
        ("(-1)^0.5", math.nan),
        pytest.param("+".join(["x"] * 2000), 1000, id="a long series"),
    ],
)
def test_a_formula_has_its_mathematical_value(text, expected):
    np.testing.assert_allclose(Formula(text)(x=0.5, t=2), expected)


def test_values_are_new_floats_in_the_shape_of_all_arguments():
    x = np.arange(3.0)
    assert Formula("2")(x=x, t=[[0], [1]]).tolist() == [[2.0] * 3] * 2
    assert not np.shares_memory(Formula("x")(x=x), x)


def test_a_formula_knows_its_variables_and_survives_pickling():
    formula = pickle.loads(pickle.dumps(Formula("x*exp(-pi*t)", where="source")))
    assert formula.names == {"x", "t"}
    assert formula(x=3, t=0) == 3
    with pytest.raises(InputError, match=r"source: .* uses t"):
        formula(x=1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x^2 + sinn(x)", "character 7 .* Did you mean 'sin'"),
        ("x^2^2 + Pi", "character 9 .* Did you mean 'pi'"),
        ("2x", r"products with \*"),
        ("2(x + 1)", r"products with \*"),
        ("sin(x", "character 4 .* no partner"),
        ("x +", "ends too early"),
        ("0,5*x", "decimals with a point"),
        ("sin(x, x)", "takes 1 argument, not 2"),
        ("max(x)", "2 or more"),
        ("sin", "is a function"),
        ("x # + 1", "no meaning"),
        ("1e999", "too large"),
        (" ", "empty"),
        ("x.real", "not allowed"),
        ("print(1)", "unknown function"),
        ("sin(x=1)", "not allowed"),
        ("(x for x in t)", "not allowed"),
        ("True + 1j", "not allowed"),
        pytest.param("-" * 60 + "x", "nested", id="deep"),
        pytest.param("-" * 9000 + "x", "nested", id="too deep for the parser"),
        pytest.param("(" * 500 + "x" + ")" * 500, "nested", id="brackets"),
        pytest.param("x" + "+x" * MAX_LENGTH, "at most 10,000", id="long"),
    ],
)
def test_a_fault_is_named(text, message):
    with pytest.raises(InputError, match=f"^initial: .*{message}"):
        Formula(text, where="initial")


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from([*"xt019.e+-*/^%(),<= ", "sin(", "max(", " and ", "not "])))
def test_any_text_is_evaluated_or_refused(pieces):
    try:
        formula = Formula("".join(pieces))
    except InputError:
        return
    assert formula(x=[0, -1], t=2).shape == (2,)
