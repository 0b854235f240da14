"""The directions of f along which its prior biases the targets.

The prior shrinks f, and the part of that error along the least favourable direction goes straight
into D: the theorem's no-bias condition, failing at a finite n. With C the posterior's covariance
and V the prior's, that direction is g = C[F, D], and V gains FREEDOM^2 g g^T/(g^T V^-1 g).
"""

import numpy as np

from fempde.arrays import Array
from fempde.bayes.descent import Misfit
from fempde.bayes.gaussian import Quadratic
from fempde.inference.estimate import MapEstimate
from fempde.runtime.ranks import generator

FREEDOM = 10.0
SMOOTH_SHARE = 2 / 3  # of the shift that a rough f brings, taken to be bias
PAIRS = 6  # of opposite draws of the inferred inputs
NEGLIGIBLE_SHARE = 1e-3  # of a target's variance that the prior on f holds in check


def least_favourable_directions(estimate: MapEstimate, run: int) -> list[Array]:
    """In the modes of F, each as long as its prior sd is to be."""
    own = estimate.runs[run]
    if own.experiment.prior.form != "field" or not estimate.model.targets:
        return []
    place = estimate.model.indices[run][own.prior.places["absorption"]]
    sd = np.sqrt(estimate.variance[place])
    axes, roots, _ = np.linalg.svd(estimate.columns[place] / sd[:, None] / estimate.sd, False)
    found = []
    for axis in axes.T[roots**2 > NEGLIGIBLE_SHARE]:
        direction = sd * axis * np.sign(axis[np.abs(axis).argmax()])
        # Far past the link's bend, f would no longer move along this direction.
        longest = own.plan.sharpness / 2 / np.linalg.norm(direction)
        found += [min(FREEDOM, longest) * direction] * bool(longest > 1)
    return found


def roughness_bias(estimate: MapEstimate, recentred: Quadratic, misfit: Misfit, seed: int) -> Array:
    """What averaging over the unseen detail of f adds to the targets' coordinates.

    That shift from the mode is right if f is as rough as its prior, and is all bias if f is smooth.
    The prior is rough on purpose, so most of it is taken off.
    """
    if not any(run.plan.freed for run in estimate.runs):
        return 0 * estimate.sd
    law, model = estimate.linear.law, estimate.model
    shift = law.about(recentred, model.prior.mean, estimate.variance).mean - law.mean
    shift -= _shift_from_inputs(estimate, misfit, generator(seed, 7))
    return SMOOTH_SHARE * np.clip(shift[model.watched], -estimate.sd, estimate.sd)


def _shift_from_inputs(estimate: MapEstimate, misfit: Misfit, rng: np.random.Generator) -> Array:
    """The part that comes of averaging over an inferred start and boundary.

    At the mode their many coefficients fit the noise, and this undoes the bias of that.
    """
    model, x = estimate.model, estimate.x
    inputs = np.any([model.mask(r, run.inputs) for r, run in enumerate(model.runs)], axis=0)
    if not inputs.any():
        return 0 * x
    steps = np.zeros((PAIRS, len(x)))
    steps[:, inputs] = (
        rng.standard_normal((PAIRS, inputs.sum())) @ estimate.without(~inputs, x).root.T
    )
    centre, *around = model.groups.map(lambda at: misfit(at)[1], [x, *(x + steps), *(x - steps)])
    return estimate.law.solve(centre - np.mean(around, axis=0))
