"""Runs that share their numbers by name: one prior, and one likelihood."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from fempde.arrays import Array, Indices, Mask
from fempde.bayes.gaussian import Marginal
from fempde.bayes.numbers import Number
from fempde.bayes.priors import BlockPrior
from fempde.model.likelihood import RunLikelihood, dense
from fempde.model.run import Run
from fempde.pde.solvers import SolverFailure


@dataclass(frozen=True)
class Target:
    """A number that is reported, and for which the mesh, the modes and the chains must suffice."""

    name: str
    run: int | None  # None if the runs share it
    index: int
    number: Number


class Model:
    """`indices[r]` are the coordinates of run r, in its own order. Each run has its own copy of
    the numbers that `separate` names.
    """

    def __init__(self, runs: list[Run], separate: tuple[str, ...] = ()) -> None:
        self.runs, self.separate, self.groups = runs, separate, runs[0].groups
        self.prior = BlockPrior(
            {
                self.key(r, name): block
                for r, run in enumerate(runs)
                for name, block in run.prior.blocks.items()
            }
        )
        self.indices = [self._gathered(r, self.prior.places) for r in range(len(runs))]
        self.hyper_indices = [self._gathered(r, self.prior.hyper_places) for r in range(len(runs))]

    def key(self, run: int, block: str) -> str:
        """The name of a run's block in the whole prior."""
        shared = block.startswith("number ") and block.split(" ", 1)[1] not in self.separate
        return block if shared else f"{block} of run {run + 1}"

    @cached_property
    def targets(self) -> list[Target]:
        found: dict[int, Target] = {}
        for r, run in enumerate(self.runs):
            own = {name: (f"number {name}", number) for name, number in run.numbers.items()}
            own |= {"immobile": ("immobile", run.immobile)} if run.immobile else {}
            for name, (block, number) in own.items():
                key = self.key(r, block)
                index = self.prior.places[key].start
                found[index] = Target(name, None if key == block else r, index, number)
        return list(found.values())

    @cached_property
    def watched(self) -> Indices:
        """The targets' coordinates. Without any, the level of f stands in for them."""
        first = self.indices[0][self.runs[0].places["absorption"].start]
        return np.array([target.index for target in self.targets] or [first])

    def mask(self, run: int, *places: slice | Mask | Indices) -> Mask:
        """Of some coordinates of one run."""
        marked = np.zeros(len(self.prior.mean), bool)
        for place in places:
            marked[self.indices[run][place]] = True
        return marked

    def _gathered(self, run: int, places: dict[str, slice]) -> Indices:
        own = (places[self.key(run, name)] for name in self.runs[run].prior.blocks)
        return np.array([k for place in own for k in range(place.start, place.stop)], dtype=int)


@dataclass(frozen=True, eq=False)
class JointLikelihood:
    model: Model
    parts: list[RunLikelihood]

    @cached_property
    def linear(self) -> Indices:
        return np.concatenate(
            [own[run.split :] for own, run in zip(self.model.indices, self.model.runs)]
        )

    def misfit(self, x: Array, marginal: Marginal | None = None) -> tuple[float, Array]:
        """Half the sum of the squared whitened residuals, and its gradient."""
        try:
            return self._misfit(x, marginal)
        except SolverFailure:
            return np.inf, np.zeros_like(x)

    def value(self, x: Array, marginal: Marginal | None = None) -> float:
        try:
            return self._misfit(x, marginal, adjoint=False)[0]
        except SolverFailure:
            return np.inf

    def condensed(self, x: Array) -> JointLikelihood:
        """The same, made ready for many evaluations near x."""
        pairs = zip(self.parts, self.model.indices)
        return replace(self, parts=[part.condensed(x[own]) for part, own in pairs])

    def hessian(self, x: Array) -> Array:
        rows = (part.jacobian(x[own]) for part, own in zip(self.parts, self.model.indices))
        return self.summed([each @ each.T for each in rows])

    def block(self, indices: Indices) -> Array:
        """The Hessian in `linear`, whose columns are frozen."""
        return block_diag(
            *(
                dense(part.effect_rows @ part.effect_rows.T) / part.noise.sd**2
                for part in self.parts
            )
        )

    def summed(self, grams: list[Array]) -> Array:
        """The Hessian, from each run's J^T J for noise of sd one."""
        if len(grams) == 1:
            return grams[0] / self.parts[0].noise.sd ** 2
        hessian = np.zeros((len(self.model.prior.mean),) * 2)
        for gram, part, own in zip(grams, self.parts, self.model.indices):
            hessian[np.ix_(own, own)] += gram / part.noise.sd**2
        return hessian

    def _misfit(
        self, x: Array, marginal: Marginal | None, *, adjoint: bool = True
    ) -> tuple[float, Array]:
        runs = list(zip(self.parts, self.model.indices))
        evaluations = [part.evaluate(x[own]) for part, own in runs]
        residuals = [part.residual(x[own], at) for (part, own), at in zip(runs, evaluations)]
        value, gradient = 0.0, np.zeros_like(x)
        for (part, own), residual in zip(runs, residuals):
            gradient[own[part.run.split :]] = part.effect_rows @ residual / part.noise.sd**2
        if marginal is not None:
            step = np.zeros_like(x)
            step[marginal.indices], value = marginal.step(self, x, gradient[marginal.indices])
            gradient[:] = 0
            for (part, own), residual in zip(runs, residuals):
                residual += step[own[part.run.split :]] @ part.effect_rows
        for (part, own), at, residual in zip(runs, evaluations, residuals):
            value += float(residual @ residual + part.statistic.rest) / (2 * part.noise.sd**2)
            if not np.isfinite(value):
                raise SolverFailure("the solution is not finite")
            if adjoint:
                gradient[own[: part.run.split]] += part.adjoint(at, residual / part.noise.sd**2)
        return value, gradient
