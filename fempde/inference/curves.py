"""The known bends of a posterior, from the links and the numbers' ranges, and the maps that
straighten them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from fempde.arrays import Array, Mask
from fempde.bayes.guide import Bend
from fempde.bayes.ranges import Confined, Share
from fempde.bayes.transport import Map, Shear
from fempde.inference.estimate import MapEstimate
from fempde.pde.solvers import SolverFailure

POINTS_PER_MODE = 5  # at which a link's bend is taken
LOOSE = 0.05  # an sd of a number's coordinate, under which Phi is as good as straight


@dataclass(frozen=True, eq=False)
class Curves:
    bends: dict[int, Bend]  # by run, where f is inferred
    responses: dict[int, Array]  # by run, where other unknowns than D follow f
    loose: list[int]  # the coordinates of the numbers that are loose in their ranges
    maps: list[Map]

    @staticmethod
    def of(estimate: MapEstimate, responses: dict[int, Array] | None = None) -> Curves:
        """`responses` may come from a checkpoint."""
        bends, responses = _bends(estimate), responses or _responses(estimate)
        maps: list[Map] = [Shear(bends[r], response) for r, response in responses.items()]
        loose = list(_confined(estimate))
        maps += [number.from_walls() for number, _ in loose]
        for number, held in reversed(loose):
            maps.insert(0, number.to_walls(_bow(estimate, number, held, maps)))
        return Curves(bends, responses, [number.share.index for number, _ in loose], maps)


def _bends(estimate: MapEstimate) -> dict[int, Bend]:
    bends = {}
    for r, run in enumerate(estimate.runs):
        if len(place := estimate.model.indices[r][run.places["absorption"]]):
            modes = len(place) - len(run.plan.freed)
            table = run.probe_table(POINTS_PER_MODE * modes)
            bends[r] = Bend(run.link, place, table, estimate.x[place], modes)
    return bends


def _responses(estimate: MapEstimate) -> dict[int, Array]:
    """How each mode of f moves the other unknowns."""
    model, responses = estimate.model, {}
    fields = np.any(
        [model.mask(r, run.places["absorption"]) for r, run in enumerate(model.runs)], 0
    )
    for r, (run, jacobian) in enumerate(zip(model.runs, estimate.jacobians)):
        place, source = run.prior.places.get("absorption"), jacobian.source
        if place is None or place.start <= 1:
            continue
        modes = source.run.table(run.plan.modes)
        rows = np.empty((len(modes), jacobian.rows.shape[1]))
        source.push(source.anchor.evaluation.tangent_in_absorption, modes, rows)
        cross = np.zeros((len(fields), len(modes)))
        cross[model.indices[r]] = jacobian.times(rows) / estimate.noises[r].sd ** 2
        cross[~fields] = estimate.without(fields, estimate.x).solve(cross[~fields])
        cross[fields] = cross[estimate.likelihood.linear] = 0  # those follow by themselves
        responses[r] = cross
    return responses


def _confined(estimate: MapEstimate) -> Iterator[tuple[Confined, Mask]]:
    """Each with what does not follow it: the earlier ones, and coordinates whose prior varies."""
    model, mixed = estimate.model, estimate.scales[1]
    varying = model.prior.mask(name for name, each in model.prior.blocks.items() if each.integrated)
    held = varying & model.prior.derivatives(estimate.hyper).any(axis=1)
    held[estimate.likelihood.linear] = False
    for k, target in enumerate(model.targets):
        index, sd = target.index, float(np.sqrt(mixed.variance[k]))
        if target.number.is_range and sd > LOOSE:
            held = held | (np.arange(len(held)) == index)
            valley = _following(estimate, held, estimate.quadratic.hessian[index])
            share = Share(index, estimate.x[index], estimate.tangent_point[index])
            yield Confined(share, float(mixed.mean[k]), sd, valley), held


def _bow(estimate: MapEstimate, number: Confined, held: Mask, later: list[Map]) -> Array:
    """What the followers must add to undo the readings' second derivative along the valley."""
    index, nothing = number.share.index, np.zeros(len(held))
    steps = number.mean - estimate.x[index] + number.sd * np.array([-0.5, 0.5, 1.5])
    y = estimate.x + np.outer(steps, number.valley + (np.arange(len(held)) == index))
    v = number.to_walls(nothing)(y)
    x, w = (
        reduce(lambda at, each: each(at), later, v),
        number.share(number.from_walls()(v)[:, index]),
    )
    try:
        pulls = [estimate.score(estimate.residuals_at(each)) for each in x]
    except SolverFailure:
        return nothing
    return _following(estimate, held, np.polyfit(w, pulls, 2)[0])


def _following(estimate: MapEstimate, held: Mask, pull: Array) -> Array:
    """How the other coordinates give way to this gradient. Linear ones do so by themselves."""
    change = np.zeros(len(held))
    change[~held] = -estimate.without(held, estimate.x).solve(pull[~held])
    change[estimate.likelihood.linear] = 0
    return change
