"""Paths of the stochastic heat equation, made and measured a block of steps at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from fempde.arrays import Array
from fempde.errors import InputError
from fempde.pde.space import Space
from fempde.spde.checks import require_count, require_positive
from fempde.spde.equation import HeatEquation, Scheme
from fempde.spde.linearisation import equivalent_loss, nonlinearity
from fempde.spde.measurements import Measurements
from fempde.spde.modes import MOST_MODES, KrylovSpace, Modes
from fempde.spde.probes import Design
from fempde.spde.resolution import choose_mesh, choose_steps, place_probes, require_short_enough
from fempde.spde.stepping import Stepper

BLOCK_ENTRIES = 2**15  # a block of states stays in the processor's cache
MOST_KEPT = 10**8  # numbers in the measurements, and in the snapshots
MOST_SNAPSHOTS = 10**5
MOST_WORK = 10**12  # steps times unknowns: some hours
BLOWN_UP = 1e100
CHEAP_MODES = 1000  # up to here, all eigenmodes cost under a second


@dataclass(frozen=True, eq=False)
class SamplePath:
    """What was kept of a path: its dofs at some `times`, and its measurements at every step."""

    space: Space
    times: Array
    snapshots: Array
    measurements: Measurements | None


class Simulator:
    """Sets up mesh, step and solver once, for any number of paths.

    Args:
        equation: what to simulate.
        design: the local measurements to take, if any.
        scheme: what is not to be left to fempde.
        fields: False if only the measurements are wanted. A linear equation on a large mesh is
            then reduced to the modes that they see.
        tolerance: the kernels' relative error on the mesh. By default it is a fifth of the
            estimators' least relative standard error, so a longer horizon gets a finer mesh.
    """

    def __init__(
        self,
        equation: HeatEquation,
        design: Design | None = None,
        scheme: Scheme | None = None,
        *,
        fields: bool = True,
        tolerance: float | None = None,
    ) -> None:
        scheme = scheme or Scheme()
        self.equation, self._has_fields = equation, fields or design is None
        self.probes = None if design is None else place_probes(design, equation.domain)
        require_positive(tolerance=tolerance)
        require_short_enough(equation, self.probes, scheme)
        self.system, self._readout = choose_mesh(equation, self.probes, scheme.lumped, tolerance)
        self.steps = choose_steps(self.system, self.probes, scheme)
        self.dt = equation.horizon / self.steps
        self.space = self.system.space
        self.engine = self._engine(scheme)
        if self.steps * self.engine.size > MOST_WORK:
            raise InputError(
                f"the path needs {self.steps:,} steps of {self.engine.size:,} unknowns, and the "
                f"limit of their product is {MOST_WORK:.0e}. Shorten the horizon, or give a longer "
                "dt or fewer cells."
            )

    @property
    def implicitness(self) -> float | None:
        """None if the paths are exact in time."""
        return self.engine.implicitness if isinstance(self.engine, Stepper) else None

    def facts(self) -> dict[str, int | float | None]:
        """The mesh and the step, as chosen."""
        return {
            "unknowns": self.space.size,
            "degree": self.space.degree,
            "cells": len(self.space.mesh.cells),
            "steps": self.steps,
            "dt": self.dt,
            "implicitness": self.implicitness,
        }

    def blocks(self, generator: np.random.Generator) -> Iterator[Array]:
        """The dofs at every step, in constant memory.

        Each block begins with the last row of the one before, and is overwritten by the next.
        """
        self._require_fields()
        return map(self.engine.fields, self._states(generator))

    def stream(self, generator: np.random.Generator) -> Iterator[tuple[Array, Array]]:
        """X_k and <X, Lap K_k> by (step, location), in blocks that overlap likewise."""
        for states in self._states(generator):
            values, laplacians = np.hsplit(self.engine.read(states), 2)
            yield values, laplacians

    def run(
        self,
        generator: np.random.Generator,
        snapshots: int = 0,
        progress: Callable[[int, int], None] | None = None,
    ) -> SamplePath:
        """One path.

        Args:
            generator: of the random numbers.
            snapshots: the most times at which to keep X. They are equally spaced, to the horizon.
            progress: is told the steps done and their total.
        """
        require_count(0, MOST_SNAPSHOTS, snapshots=snapshots)
        snapshots = min(snapshots, self.steps + 1)
        require_count(0, MOST_KEPT // self.space.size, snapshots=snapshots)
        if snapshots:
            self._require_fields()
        count = 0 if self.probes is None else len(self.probes)
        if 2 * count * self.steps > MOST_KEPT:
            raise InputError(
                f"{self.steps:,} steps at {count} location(s) are more measurements than the "
                f"{MOST_KEPT // 2:.0e} that can be kept. Shorten the horizon, or give a longer dt."
            )
        stride = -(-self.steps // max(snapshots - 1, 1))
        wanted = np.arange(self.steps, -1, -stride)[:snapshots][::-1]
        kept, series = (
            np.empty((len(wanted), self.space.size)),
            np.empty((2, self.steps + 1, count)),
        )
        affine = self.equation.affine
        forces = np.empty((self.steps + 1, 0 if affine else count))
        first = 0
        for states in self._states(generator):
            end = first + len(states)
            read = self.engine.read(states)
            series[0, first:end], series[1, first:end] = read[:, :count], read[:, count:]
            if forces.size:
                rates = np.ascontiguousarray(self.equation.f(states))
                forces[first:end] = self.engine.read(rates)[:, :count]
            low, high = np.searchsorted(wanted, (first, end))
            if high > low:
                kept[low:high] = self.engine.fields(states[wanted[low:high] - first])
            first = end - 1
            if progress is not None:
                progress(first, self.steps)
        return SamplePath(self.space, wanted * self.dt, kept, self._measurements(series, forces))

    def _states(self, generator: np.random.Generator) -> Iterator[Array]:
        length = max(BLOCK_ENTRIES // self.engine.size, 7)
        path = np.empty((length + 1, self.engine.size))
        path[-1] = self.engine.start(generator)
        for first in range(0, self.steps, length):
            path[0] = path[-1]
            block = path[: min(length, self.steps - first) + 1]
            self.engine.advance(generator, block)
            if not np.abs(block[-1]).max() < BLOWN_UP:
                raise InputError(
                    f"the path is no longer finite by t = {(first + len(block) - 1) * self.dt:.4g}"
                    ". The reaction blows up or is undefined at a value that X takes, or it needs "
                    f"a step shorter than dt = {self.dt:.3g}."
                )
            yield block

    def _measurements(self, series: Array, forces: Array) -> Measurements | None:
        if self.probes is None or self._readout is None:
            return None
        spacing = self.probes.delta * np.sqrt(
            12 * self._readout.error / self.probes.kernel.law.kappa
        )
        (values, laplacians), affine = series, self.equation.affine
        return Measurements(
            self.probes,
            self.dt,
            values,
            laplacians,
            self.implicitness,
            spacing,
            discrete_laplacian=True,
            loss=-affine[1] if affine else equivalent_loss(values, forces),
            nonlinearity=0.0 if affine else nonlinearity(values, laplacians, forces, self.dt),
        )

    def _engine(self, scheme: Scheme) -> Modes | Stepper:
        system, size = self.system, self.space.size
        rows = None if self._readout is None else self._readout.rows
        linear = self.equation.affine is not None
        if scheme.exact and not linear:
            raise InputError("exact steps need a linear equation, and the reaction is nonlinear.")
        if linear and scheme.exact is not False and scheme.implicitness is None:
            if not self._has_fields and self.probes is not None:
                krylov = KrylovSpace(system, self.probes, rows)
                if krylov.affordable and krylov.size < size:
                    return Modes(system, self.dt, rows, krylov.basis())
            if size <= (MOST_MODES if scheme.exact else CHEAP_MODES):
                return Modes(system, self.dt, rows, None)
            if scheme.exact:
                raise InputError(
                    f"exact steps can follow {MOST_MODES:,} modes, and this mesh has {size:,}. "
                    "Give fewer cells, or leave `exact` out: Crank-Nicolson has the exact "
                    "stationary law too."
                )
        implicitness = 0.5 if scheme.implicitness is None else scheme.implicitness
        return Stepper(system, self.dt, implicitness, rows)

    def _require_fields(self) -> None:
        if not self._has_fields:
            raise InputError("this simulator was made with fields=False, so it only measures.")
