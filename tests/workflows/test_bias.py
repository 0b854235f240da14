"""The bias in D, from pairs of readings with opposite noise, whose first-order errors cancel."""

from dataclasses import replace

import numpy as np
import pytest

import fempde
from fempde import Design, Domain, Prior, Problem


@pytest.mark.slow
@pytest.mark.parametrize("absorption", ["field", "constant"])
def test_an_inferred_start_leaves_none(absorption):
    box, spot = Domain.box([[0, 1], [0, 1]]), "1 - 0.7*exp(-((x - 0.5)^2 + (y - 0.45)^2)/0.02)"
    design = Design.grid(24, np.linspace(0, 1, 21), noise=1e-7)
    exact = fempde.simulate(Problem(box, initial=spot, horizon=1), design, D=0.02, absorption=0.2)
    noise = 0.05 * np.random.default_rng(0).standard_normal((8, len(exact)))
    problem, options = Problem(box, initial="data"), {"method": "laplace"}
    errors = []
    for each in np.vstack([noise, -noise]):
        readings = replace(exact, values=exact.values + each, noise=0.05)
        found = fempde.fit(problem, readings, prior=Prior(absorption=absorption), **options)
        errors.append((found.parameters["D"].mean - 0.02) / found.parameters["D"].sd)
    assert abs(np.mean(errors)) < 0.3
