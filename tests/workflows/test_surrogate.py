from dataclasses import replace

import numpy as np
import oracles
import pytest
from workflows.experiments import on_rod, read

import fempde
from fempde import Domain, Job, Problem
from fempde.bayes.links import Softplus
from fempde.inference import surrogate

FINE = Problem(
    Domain.box([0, 1], cells=1000, degree=2), initial=oracles.rod_u0, boundary=oracles.RAMP
)


@pytest.fixture
def verdicts(monkeypatch):
    """What each check of a surrogate against the full model found."""
    found, check = [], surrogate.Surrogate.calibrated

    def noted(*given):
        tilted, bias = check(*given)
        found.append(bias)
        return tilted, bias

    monkeypatch.setattr(surrogate.Surrogate, "calibrated", noted)
    return found


def test_a_projection_of_a_fine_mesh_gives_the_posterior_of_a_coarse_exact_one(verdicts, tmp_path):
    readings = read(on_rod())
    projected = fempde.fit(FINE, readings, job=Job(checkpoint=tmp_path / "fit.npz"))
    assert len(verdicts) == 1
    assert abs(verdicts[0][0]) < 0.05
    coarse = Problem(Domain.box([0, 1]), initial=oracles.rod_u0, boundary=oracles.RAMP)
    exact = fempde.fit(coarse, readings, method="laplace").theta
    draws = projected.draws["theta"]
    assert oracles.errors_off(draws, exact.mean) < 4
    assert oracles.errors_off((draws - exact.mean) ** 2, exact.sd**2) < 4

    longer = fempde.fit(FINE, readings, ess=1300, job=Job(checkpoint=tmp_path / "fit.npz"))
    assert np.array_equal(longer.draws["theta"][:, : draws.shape[1]], draws)


def test_a_poor_projection_is_dropped(verdicts, monkeypatch):
    reduced = surrogate._reduced

    def misled(part, x):
        """Its f is thirty times too large."""
        likelihood = reduced(part, x)
        field = replace(likelihood.forward.absorption, link=Softplus(0, 30 * part.run.link.scale))
        return replace(likelihood, forward=replace(likelihood.forward, absorption=field))

    monkeypatch.setattr(surrogate, "_reduced", misled)
    assert fempde.fit(FINE, read(on_rod()), ess=20).trusted
    assert set(verdicts) == {None}
