"""The model linearised in f itself, without the link."""

from dataclasses import dataclass

import numpy as np

from fempde.arrays import Array
from fempde.bayes.gaussian import Gaussian, Likelihood, Quadratic
from fempde.bayes.shear import Sheared
from fempde.inference.mode import Mode
from fempde.model.likelihood import ReadingsLikelihood
from fempde.pde.modes import laplace_modes
from fempde.pde.quadrature import over_cells


@dataclass(frozen=True, eq=False)
class Unlinked:
    """The quadratic model of the misfit, extended by changes of f along the first modes."""

    mode: Mode
    slope: Array
    cross: Array  # (coordinate, mode of f)
    own: Array

    @staticmethod
    def at(mode: Mode, count: int) -> "Unlinked":
        rows, means = _rows(mode.jacobian.source, mode.jacobian.point, count)
        cross = mode.products((mode.jacobian.rows, mode.jacobian.means), (rows, means))
        residuals = mode.likelihood.residuals(mode.model.forward(mode.x))
        parts = [
            np.concatenate([each[k].ravel() for each in residuals]) for k in (slice(1, None), 0)
        ]
        slope = mode.products(_rows(mode.likelihood, mode.x, count), (parts[0], parts[1]))
        return Unlinked(mode, slope, cross, mode.products((rows, means), (rows, means)))

    def scores(self, sd: Array) -> tuple[float, float]:
        """After a free step with these prior sds: the mean and the least f - f_min, in their sd."""
        mode, model, count = self.mode, self.mode.model, len(self.slope)
        gram = np.block([[mode.quadratic.gram, self.cross], [self.cross.T, self.own]])
        point, mean = (np.r_[x, np.zeros(count)] for x in (mode.x, model.prior.mean))
        extended = Quadratic(point, 0, np.r_[mode.quadratic.slope, self.slope], gram)
        law = Gaussian.posterior(extended, mean, np.r_[mode.variance, sd**2])
        table, place = probe_table(mode, 300), model.places["absorption"]
        F, change = mode.x[place] @ table, np.zeros((len(point), table.shape[1]))
        change[place], change[-count:] = table * model.link.slope(F), table[:count]
        f, spread = (
            model.link(F) + (law.mean - point) @ change - model.link.floor,
            law.root.T @ change,
        )
        overall = f.mean() / np.linalg.norm(spread.mean(axis=1))
        return float(overall), float((f / np.linalg.norm(spread, axis=0)).min())


def shear_response(mode: Mode) -> Array | None:
    """How each mode of f moves the other unknowns, if there are more of them than theta."""
    place = mode.model.places["absorption"]
    if place.start <= 1:
        return None
    old, others = mode.jacobian, slice(place.start)
    rows = _rows(old.source, old.point, place.stop - place.start)
    cross = mode.products((old.rows[others], old.means[others]), rows)
    return mode.without(np.arange(len(mode.x)) >= place.start, mode.x).solve(cross)


def sheared(mode: Mode, likelihood: Likelihood, response: Array) -> Sheared:
    others, modes = response.shape
    prior = mode.model.prior.mean[:others], mode.variance[:others]
    table = probe_table(mode, 8 * modes)
    return Sheared(likelihood, mode.model.link, table, mode.x[others:], response, *prior)


def _rows(likelihood: ReadingsLikelihood, x: Array, count: int) -> tuple[Array, Array]:
    forward = likelihood.model
    return likelihood.push(forward(x).tangent_in_absorption, forward.absorption_modes[:count])


def probe_table(mode: Mode, count: int) -> Array:
    """The modes of F at up to `count` points spread over the domain."""
    mesh, plan = mode.model.space.mesh, mode.model.plan
    cells = np.unique(np.linspace(0, len(mesh.cells) - 1, count).astype(int))
    points = over_cells(mesh, cells, 2 * plan.level.degree + 2).points
    some = np.random.default_rng(0).permutation(len(points))[:count]
    return laplace_modes(mode.model.experiment.domain, plan.modes)(points[some])
