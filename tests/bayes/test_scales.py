"""Integration over the scales of blocks, against a sum over every combination."""

from itertools import product

import numpy as np
import pytest
from scipy.linalg import block_diag

from fempde.bayes.gaussian import Gaussian, Quadratic
from fempde.bayes.priors import Levels
from fempde.bayes.scales import Scaled, integrate

LEVELS, SIZES = Levels(np.array([1e-3, 0.3, 2]), np.array([0.5, 0.3, 0.2])), (2, 3, 3, 2)


@pytest.mark.parametrize("scales", [(0.5, 0.7, 1.0, 0.2), (1e-3, 2.0, 1e-3, 1e-3)])
@pytest.mark.parametrize("runs", [1, 2])
def test_the_evidence_and_the_target(runs, scales):
    rng = np.random.default_rng(0)
    own = block_diag(*rng.standard_normal((runs, 16 // runs, 10 // runs)))
    matrix, data = np.c_[own, rng.standard_normal(16)], 2 * rng.standard_normal(16)
    at = Quadratic(np.zeros(11), data @ data / 2, -data @ matrix, matrix.T @ matrix)

    def posterior(scales):
        return Gaussian.posterior(at, np.zeros(11), np.repeat([*scales, 9.0], [*SIZES, 1]) ** 2)

    now, every = posterior(scales), np.array(list(product(range(3), repeat=4)))
    laws = [posterior(each) for each in LEVELS.scales[every]]
    weights = np.exp([law.log_evidence - now.log_evidence for law in laws])
    weights *= LEVELS.probabilities[every].prod(axis=1)
    means, variances = np.array([(law.mean[-1], law.variance[-1]) for law in laws]).T
    mean = np.average(means, weights=weights)

    blocks = [Scaled(np.full(size, scale), scale, LEVELS) for size, scale in zip(SIZES, scales)]
    found = integrate(now.mean, now.root @ now.root.T, blocks)
    assert found.log_evidence == pytest.approx(np.log(weights.sum()))
    assert found.mean == pytest.approx(mean)
    expected = np.average(variances + (means - mean) ** 2, weights=weights)
    assert found.variance == pytest.approx(expected)
