"""The reaction's posterior from a user's record of a whole path in 1D."""

from dataclasses import replace

import numpy as np

from fempde.arrays import Array
from fempde.domain.domain import Domain
from fempde.errors import InputError
from fempde.inputs.observations import Observations
from fempde.pde.space import Space
from fempde.spde.discretisation import Discretisation
from fempde.spde.equation import HeatEquation, Scheme
from fempde.spde.measurements import frames_of, grid_of
from fempde.spde.reaction import ReactionPosterior, posterior_from, residuals
from fempde.spde.wavelets import WaveletPrior


def recorded_reaction_posterior(
    observations: Observations,
    equation: HeatEquation,
    prior: WaveletPrior,
    scheme: Scheme | None = None,
) -> ReactionPosterior:
    """The readings are taken as the nodes and steps of `scheme`, with elements of degree 1.

    Of `equation`, the diffusivity, sigma and the boundary count. A scheme that is not the
    record's own biases f without limit, so the residuals must have the variance that it predicts.
    """
    try:
        return _posterior(observations, equation, prior, scheme or Scheme())
    except InputError as error:
        raise InputError(f"{observations.source}: {error}") from None


def _posterior(
    observations: Observations, equation: HeatEquation, prior: WaveletPrior, scheme: Scheme
) -> ReactionPosterior:
    dt, frames = frames_of(observations)
    system, path = _on_mesh(observations.sensors, frames, equation, scheme.lumped)
    implicitness = 0.5 if scheme.implicitness is None else scheme.implicitness
    blocks = [path[first : first + 65] for first in range(0, len(path) - 1, 64)]
    posterior = posterior_from(system, dt, implicitness, blocks, prior)
    solve, squares = system.factorise(0), 0.0
    for block in blocks:
        noise = residuals(system, dt, implicitness, block)
        noise = (noise - dt * posterior.mean(block[:-1]) @ system.mass) * system.free
        squares += np.vdot(noise, solve(noise))
    count = (len(path) - 1) * np.count_nonzero(system.free)
    ratio = squares / (count * dt * equation.sigma**2)
    if abs(ratio - 1) > 5 * np.sqrt(2 / count):
        spacing = system.space.mesh.measure / len(system.space.mesh.cells)
        theta = equation.diffusivity_at(system.space.nodes).max()
        raise InputError(
            f"the steps' residuals have {ratio:.4g} times the variance that sigma = "
            f"{equation.sigma:g} gives. Check sigma and the diffusivity. For a simulated path, "
            "give every step, and its implicitness and lumping (true for finite differences). "
            f"Any other path needs times well under {spacing**2 / (12 * theta):.3g} apart, where "
            f"these are {dt:.3g}."
        )
    return posterior


def _on_mesh(
    sensors: Array, frames: Array, equation: HeatEquation, lumped: bool
) -> tuple[Discretisation, Array]:
    if sensors.shape[1] != 1 or not equation.domain.is_box or equation.domain.dimension != 1:
        raise InputError("the reaction can be inferred on an interval or a circle only.")
    (spacing,), places = grid_of(sensors)
    if np.isnan(frames).any() or places.max() + 1 != len(sensors):
        raise InputError(
            "the reaction's likelihood needs the whole path, but readings are missing."
        )
    (low, high), wraps = equation.domain.bounds[0], equation.domain.periodic[0]
    cells, first, last = round((high - low) / spacing), sensors[0, 0], sensors[-1, 0]
    if wraps:
        spans = len(sensors) - cells in (0, 1) and abs(cells * spacing - high + low) < spacing / 20
        low, high = first, first + high - low
    else:
        spans = max(abs(first - low), abs(last - high)) < spacing / 20
    if not spans:
        raise InputError(
            f"the readings run from x = {first:g} to {last:g}, and must be the nodes of a grid "
            f"on the whole domain, {equation.domain.bounds[0].tolist()}."
        )
    domain = Domain.box([low, high], periodic=wraps, cells=cells)
    system = Discretisation(replace(equation, domain=domain), Space(domain.mesh(), 1), lumped)
    nodes = np.round((system.space.nodes[:, 0] - low) / spacing).astype(int)
    return system, np.ascontiguousarray(frames[nodes % cells if wraps else nodes].T)
