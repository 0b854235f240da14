"""Paths of the stochastic heat equation that fempde has no part in, and a camera for them.

Each path is on the unit interval or square with X = 0 on the boundary, and is given at the inner
nodes, by (time, node) or (time, row, column).
"""

from itertools import pairwise

import numpy as np
from scipy import fft

from fempde.inputs.observations import Observations


def spectral_path(rng, diffusivity, sigma, cells, dt, steps, loss=0.0, reaction=None, dimension=1):
    """In sine modes. Without `reaction` it is stationary and exact; with one it starts from 0."""
    squares = (np.pi * np.arange(1, cells)) ** 2
    rates = diffusivity * sum(np.ix_(*[squares] * dimension)) + loss
    kept, sd = np.exp(-rates * dt), sigma * cells ** (dimension / 2) / np.sqrt(2 * rates)
    modes = rng.standard_normal((steps + 1, *rates.shape), dtype=np.float32)
    modes[0] *= sd * (reaction is None)
    modes[1:] *= (sd * np.sqrt(1 - kept**2)).astype(np.float32)
    sines = fft.dst(np.eye(cells - 1, dtype=np.float32), 1, norm="ortho")
    gain, kept = ((1 - kept) / rates).astype(np.float32), kept.astype(np.float32)
    for before, after in pairwise(modes):
        after += kept * before
        if reaction is not None:
            after += gain * (sines @ reaction(sines @ before))
    return (modes @ sines if dimension == 1 else sines @ modes @ sines).astype(float)


def difference_path(rng, diffusivity, sigma, cells, dt, steps, reaction=None, substeps=1):
    """By central differences and explicit Euler from 0, keeping one step in `substeps`.

    `diffusivity` is a number or a function of x.
    """
    edges, dt = (np.arange(cells) + 0.5) / cells, dt / substeps
    conductance = (diffusivity(edges) if callable(diffusivity) else diffusivity) * dt * cells**2
    assert np.max(conductance) < 0.5, "the scheme is unstable"
    state, path = np.zeros(cells + 1), np.zeros((steps + 1, cells - 1))
    inner = state[1:-1]
    for frame in path[1:]:
        for change in sigma * np.sqrt(dt * cells) * rng.standard_normal((substeps, cells - 1)):
            flux = conductance * (state[1:] - state[:-1])
            if reaction is not None:
                change += dt * reaction(inner)
            inner += change + flux[1:] - flux[:-1]
        frame[:] = inner
    return path


def filmed(rng, path, substeps=1, exposure=0.0, noise=0.0):
    """One frame for each `substeps` steps, open for the share `exposure` of them.

    `noise` is the sd of a reading's error, as a share of the field's.
    """
    count, span = (len(path) - 1) // substeps, round(exposure * substeps)
    weights = np.convolve(np.ones(span), [0.5, 0.5]) / span if span else [1.0]
    frames = sum(weight * path[k::substeps][:count] for k, weight in enumerate(weights))
    return frames + noise * frames.std() * rng.standard_normal(frames.shape) if noise else frames


def readings(path, dt):
    """A path's frames, `dt` apart, as fempde takes them."""
    cells = path.shape[1] + 1
    if path.ndim == 3:
        return Observations.from_images(path, pixel_size=1 / cells, frame_interval=dt)
    return Observations.from_arrays(dt * np.arange(len(path)), np.arange(1, cells) / cells, path)
