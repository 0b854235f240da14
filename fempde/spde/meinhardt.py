"""Meinhardt's activator and inhibitor on a circle, driven by noise: a cell that repolarises."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, optimize

from fempde.arrays import Array
from fempde.domain.domain import Domain
from fempde.errors import InputError
from fempde.pde.space import Space
from fempde.spde.checks import require_positive
from fempde.spde.discretisation import Discretisation
from fempde.spde.equation import HeatEquation
from fempde.spde.loops import fill_normal
from fempde.spde.measurements import Measurements
from fempde.spde.probes import Design
from fempde.spde.stepping import Stepper

MOST_STEPS = 10**7
REPOLARISED = 1.2  # the mean over the new front, relative to that over the other half


@dataclass(frozen=True)
class Meinhardt:
    """The default values are illustrative: they are fitted to no cell.

    dX = (D_A X'' + r_A zeta (b_A + X^2) / ((zeta_I + |Z|) (1 + zeta_A X^2)) - r_A X) dt + noise
    dZ = (D_I Z'' + b_I X - r_I Z) dt + noise,   zeta(x) = 1 - a cos(2 pi x / L)
    """

    activator_noise: float = 0.05
    inhibitor_noise: float = 0.0
    activator_diffusivity: float = 0.04415  # D_A
    inhibitor_diffusivity: float = 0.09768  # D_I
    activator_decay: float = 0.2393  # r_A
    inhibitor_decay: float = 0.2378  # r_I
    basal_production: float = 0.2776  # b_A
    inhibitor_production: float = 0.2076  # b_I
    saturation: float = 0.005647  # zeta_A
    basal_inhibition: float = 0.3397  # zeta_I
    signal: float = 0.0128  # a
    length: float = 20.0  # L

    def __post_init__(self) -> None:
        may_vanish = ("activator_noise", "inhibitor_noise", "saturation", "signal")
        require_positive(
            **{name: v for name, v in vars(self).items() if not (name in may_vanish and v == 0)}
        )

    def rates(self, x: Array, z: Array, zeta: Array | float) -> tuple[Array, Array]:
        brake = (self.basal_inhibition + np.abs(z)) * (1 + self.saturation * x**2)
        activation = self.activator_decay * (zeta * (self.basal_production + x**2) / brake - x)
        return activation, self.inhibitor_production * x - self.inhibitor_decay * z

    @property
    def uniform_state(self) -> float:
        """The activator's equilibrium without a signal."""
        ratio = self.inhibitor_production / self.inhibitor_decay
        return float(optimize.brentq(lambda x: self.rates(x, ratio * x, 1.0)[0], 0, 1e9))


class Membrane:
    """The model on a mesh of degree 1 with lumped mass. It starts with one front, at x = 0.

    Args:
        model: the parameters.
        cells: of the circle.
        dt: the time step.
        implicitness: of diffusion in a step. The reactions are explicit.
    """

    def __init__(
        self, model: Meinhardt, cells: int = 128, dt: float = 0.05, implicitness: float = 1.0
    ) -> None:
        require_positive(dt=dt)
        self.model, self.dt = model, dt
        domain = Domain.box([0, model.length], periodic=True, cells=cells)
        space = Space(domain.mesh(), 1)
        self._activator, self._inhibitor = (
            Stepper(
                Discretisation(HeatEquation(domain, theta, sigma), space, True), dt, implicitness
            )
            for theta, sigma in (
                (model.activator_diffusivity, model.activator_noise),
                (model.inhibitor_diffusivity, model.inhibitor_noise),
            )
        )
        self._nodes = space.nodes[:, 0] % model.length
        self._order = np.argsort(self._nodes)
        self.positions = self._nodes[self._order]

    def activator(
        self, generators: Sequence[np.random.Generator], horizon: float
    ) -> Iterator[Array]:
        """X by (run, position) at t = 0, dt, ..., with one run for each generator."""
        return (x[:, self._order] for x in self._run(generators, horizon))

    def repolarisation(
        self, generators: Sequence[np.random.Generator], horizon: float
    ) -> tuple[Array, Array]:
        """For each run, the time to repolarisation, and the number of fronts at that time.

        A run that has not repolarised by the horizon has an infinite time and no fronts.
        """
        away = np.abs(self.positions / self.model.length - 0.5)
        front = np.clip(0.5 + (0.25 - away) * len(away), 0, 1)  # the trapezoidal rule
        lead = front / front.sum() - REPOLARISED * (1 - front) / (1 - front).sum()
        times, fronts = np.full(len(generators), np.inf), np.zeros(len(generators), dtype=int)
        for step, x in enumerate(self.activator(generators, horizon)):
            if (now := (x @ lead >= 0) & np.isinf(times)).any():
                times[now], fronts[now] = step * self.dt, self.fronts(x[now])
                if np.isfinite(times).all():
                    break
        return times, fronts

    def fronts(self, x: Array) -> Array:
        """The pieces of the new front: the arcs in it where X, smoothed, is above mid-range."""
        reach = np.sqrt(self.model.inhibitor_diffusivity / self.model.inhibitor_decay)
        smooth = ndimage.gaussian_filter1d(
            x, reach / 2 * x.shape[1] / self.model.length, mode="wrap"
        )
        high = smooth > (smooth.min(axis=1) + smooth.max(axis=1))[:, None] / 2
        high &= np.abs(self.positions / self.model.length - 0.5) <= 0.25
        return np.count_nonzero(high & ~np.roll(high, 1, axis=1), axis=1)

    def measure(
        self, generator: np.random.Generator, horizon: float, design: Design
    ) -> Measurements:
        """Local measurements of the activator alone."""
        system = self._activator.system
        probes = design.place(system.equation.domain.bounds, (True,))
        readout = system.readout(probes)
        series = np.array([readout.rows @ x[0] for x in self._run([generator], horizon)])
        spacing, implicitness = (
            self.model.length / len(self.positions),
            self._activator.implicitness,
        )
        values, laplacians = np.hsplit(series, 2)
        return Measurements(probes, self.dt, values, laplacians, implicitness, spacing, True)

    def _run(self, generators: Sequence[np.random.Generator], horizon: float) -> Iterator[Array]:
        require_positive(horizon=horizon)
        if self.dt > horizon:
            raise InputError(f"dt = {self.dt:g} is beyond the horizon, {horizon:g}.")
        if horizon / self.dt > MOST_STEPS:
            raise InputError(
                f"a run needs {horizon / self.dt:.2g} steps, and the limit is {MOST_STEPS:.0e}. "
                "Shorten the horizon, or give a longer dt."
            )
        model, wave = self.model, np.cos(2 * np.pi * self._nodes / self.model.length)
        x = np.tile(model.uniform_state * (1 + 0.5 * wave), (len(generators), 1))
        z, zeta = x * model.inhibitor_production / model.inhibitor_decay, 1 - model.signal * wave
        # Each run draws for many steps at once, since a call costs more than its numbers.
        ahead, kinds = 32, 2 if model.inhibitor_noise else 1
        normals = np.zeros((len(generators), kinds * ahead, len(wave)))
        yield x
        for step in range(round(horizon / self.dt)):
            if step % ahead == 0:
                if not np.isfinite(x).all():
                    raise InputError(f"the activator blew up: dt = {self.dt:g} is too long.")
                for generator, own in zip(generators, normals):
                    fill_normal(generator, own)
            activation, inhibition = model.rates(x, z, zeta)
            first, second = normals[:, step % ahead].copy(), normals[:, step % ahead - ahead].copy()
            self._activator.step(x, first, activation, x)
            self._inhibitor.step(z, second, inhibition, z)
            yield x
