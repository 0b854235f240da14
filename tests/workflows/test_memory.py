import gc
import os
from pathlib import Path

import pytest
from workflows.experiments import X, on_rod, read

import fempde
from fempde import Domain, Problem
from fempde.model.likelihood import RunLikelihood
from fempde.model.model import JointLikelihood, Model

STATM = Path("/proc/self/statm")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not STATM.exists(), reason="needs Linux")]


def megabytes():
    gc.collect()
    return int(STATM.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def growth(work, count):
    """After a tenth as many calls, which fill the caches."""
    for index in range(count // 10):
        work(index)
    before = megabytes()
    for index in range(count):
        work(index)
    return megabytes() - before


@pytest.mark.parametrize("options", ["", "-ksp_type preonly"], ids=["cholmod", "petsc"])
def test_memory_is_flat_over_10_000_gradients(options, monkeypatch):
    monkeypatch.setenv("PETSC_OPTIONS", options)
    problem = Problem(Domain.box([0, 1], cells=12, degree=3), initial=1, boundary="1 + x*t")
    run = fempde.fit(problem, read(on_rod()), method="laplace").predictor.run
    model = Model([run])
    part = RunLikelihood.at(run, model.prior.mean, run.experiment.first_noise)
    misfit = JointLikelihood(model, [part]).misfit
    assert growth(lambda index: misfit(model.prior.mean + 1e-5 * index), 10_000) < 3


def test_memory_is_flat_over_3_000_models():
    def solve(index):
        domain = Domain.box([0, 1 + index / 1000], cells=40, degree=2)
        Problem(domain, initial="1 + x", boundary=1).solve(theta=0.1, absorption=1)(X, [1])

    assert growth(solve, 3000) < 5
