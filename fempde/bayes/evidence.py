"""Hyperparameters by the marginal likelihood of a linearised model."""

import numpy as np

from fempde.arrays import Array
from fempde.bayes.gaussian import Gaussian, Quadratic
from fempde.bayes.priors import BlockPrior


def learn(
    quadratic: Quadratic, prior: BlockPrior, hyper: Array, most_steps: int = 10
) -> tuple[Array, Gaussian]:
    """The most probable hyperparameters by Fisher scoring, and the posterior under them."""

    def attempt(trial: Array) -> tuple[float, Gaussian]:
        posterior = Gaussian.posterior(quadratic, prior.mean, prior.variance(trial))
        return posterior.log_evidence + prior.whole.log_hyperprior(trial), posterior

    best, posterior = attempt(hyper)
    for _ in range(most_steps if len(hyper) else 0):
        score, information = score_and_information(posterior, prior, hyper)
        free = prior.whole.clip(hyper + 1e-3 * np.sign(score)) != hyper
        step = np.zeros(len(hyper))
        step[free] = np.linalg.solve(information[np.ix_(free, free)], score[free])
        if score @ step < max(0.02, 0.005 * len(hyper)):
            break
        short = np.clip(step, -1.5, 1.5)
        step = short if score @ short > 0 else step * 1.5 / np.abs(step).max()
        for length in (1, 0.4, 0.1):
            value, trial = attempt(moved := prior.whole.clip(hyper + length * step))
            if value > best:
                break
        else:
            break
        hyper, best, posterior = moved, value, trial
    return hyper, posterior


def score_and_information(
    posterior: Gaussian, prior: BlockPrior, hyper: Array
) -> tuple[Array, Array]:
    """With W = I - C in units of the prior sd, the log variances have the score
    (m^2 - diag W)/2 and the information W^2/2, entry by entry."""
    sd, derivatives, whole = np.sqrt(prior.variance(hyper)), prior.derivatives(hyper), prior.whole
    root = posterior.root / sd[:, None]
    informed = np.eye(len(sd)) - root @ root.T
    by_variance = (((posterior.mean - prior.mean) / sd) ** 2 - np.diagonal(informed)) / 2
    score = by_variance @ derivatives - (hyper - whole.guess) / whole.spread**2
    return score, derivatives.T @ informed**2 @ derivatives / 2 + np.diag(whole.spread**-2.0)
