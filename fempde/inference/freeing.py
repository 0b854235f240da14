"""How the priors on f and on an inferred boundary bias the targets.

The prior shrinks f, and the part of that error along the least favourable direction goes straight
into D: the theorem's no-bias condition, failing at a finite n. With C the posterior's covariance
and V the prior's, that direction is g = C[F, D], and V gains FREEDOM^2 g g^T/(g^T V^-1 g).
"""

import numpy as np

from fempde.arrays import Array, Mask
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
    # The many coefficients of inferred inputs bias the mode, and averaging over them undoes that.
    inputs = np.any([model.mask(r, run.inputs) for r, run in enumerate(model.runs)], axis=0)
    shift -= _shift_from(inputs, estimate, misfit, generator(seed, 7))
    return SMOOTH_SHARE * np.clip(shift[model.watched], -estimate.sd, estimate.sd)


def boundary_bias(estimate: MapEstimate) -> Array:
    """What the prior on an inferred boundary in 2D or 3D adds to the targets' coordinates.

    It pulls the mode off, and if the truth is like the prior, averaging over the boundary pulls as
    much back. Between few sensors the prior is mostly a guess, and the two need not cancel.
    """
    model, law = estimate.model, estimate.linear.law
    shaped = np.zeros(len(estimate.x), bool)
    for r, run in enumerate(model.runs):
        if run.experiment.domain.dimension > 1:
            shaped |= model.mask(r, run.places["boundary"])
    pull = ((model.prior.mean - law.mean) / estimate.variance * shaped) @ estimate.columns
    back = _shift_from(shaped, estimate, estimate.likelihood.misfit, generator(0, 7))
    return np.clip(pull + back[model.watched], -estimate.sd, estimate.sd)


def _shift_from(
    some: Mask, estimate: MapEstimate, misfit: Misfit, rng: np.random.Generator
) -> Array:
    """From the mode, on averaging over some coordinates."""
    model, x = estimate.model, estimate.x
    if not some.any():
        return 0 * x
    steps = np.zeros((PAIRS, len(x)))
    steps[:, some] = rng.standard_normal((PAIRS, some.sum())) @ estimate.without(~some, x).root.T
    centre, *around = model.groups.map(lambda at: misfit(at)[1], [x, *(x + steps), *(x - steps)])
    return estimate.law.solve(centre - np.mean(around, axis=0))
