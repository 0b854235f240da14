from dataclasses import replace

import numpy as np
import oracles
import pytest
from cli.launch import launch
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


ON_TWO_RANKS = """
from mpi4py import MPI
import fempde
from fempde.inference import surrogate

found, check = [], surrogate.Surrogate.calibrated
surrogate.Surrogate.calibrated = lambda *given: found.append(check(*given)) or found[-1]

sides = {"left": "1 + y*sin(3*t)", "right": fempde.Flux("y*t")}
domain = fempde.Domain.box([[0, 1]] * 2, cells=22, degree=2)
problem = fempde.Problem(domain, initial="1 + sin(3*x)", boundary=sides, horizon=1)
design = fempde.Design.grid(6, 15, noise=0.01)
readings = fempde.simulate(problem, design, D=0.05, absorption="1 + x*y", comm=MPI.COMM_SELF)
spread = fempde.fit(problem, readings, ess=300, job=fempde.Job(ranks_per_chain=2)).theta
assert abs(found[-1][1][0]) < 0.05
whole = fempde.fit(problem, readings, method="laplace", comm=MPI.COMM_SELF).theta
assert abs(spread.mean - whole.mean) < 0.25 * whole.sd
assert abs(spread.sd / whole.sd - 1) < 0.2
"""


@pytest.mark.slow
def test_a_mesh_on_two_ranks_is_projected_too():
    done = launch("-m", "mpi4py", "-c", ON_TWO_RANKS, ranks=2, timeout=200)
    assert done.returncode == 0, done.stderr
