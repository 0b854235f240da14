"""Readings that are the mean of u over a region, such as a plain recovery curve."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from fempde.arrays import Array
from fempde.domain.domain import Domain
from fempde.errors import InputError
from fempde.inputs.observations import Observations
from fempde.model.problem import Problem
from fempde.pde.fields import as_field

SCAN = 1_000_000  # points with which a region is looked for
POINTS = 20_000  # in the box about it


def over_regions(
    readings: Observations, problem: Problem
) -> tuple[Observations, Array, sp.csr_array]:
    """The readings with each region's sensor at its centre, some points, and the means of them."""
    domain = problem.domain
    parts = [
        place[None, : len(domain.bounds)] if text is None else _inside(text, readings, k, domain)
        for k, (place, text) in enumerate(zip(readings.sensors, readings.regions))
    ]
    volumes = [problem.equation.radial(part)[None] + 1e-300 for part in parts]
    weights = [sp.csr_array(each / each.sum()) for each in volumes]
    means, points = sp.csr_array(sp.block_diag(weights)), np.vstack(parts)
    return replace(readings, sensors=means @ points), points, means


def _inside(text: str, readings: Observations, sensor: int, domain: Domain) -> Array:
    condition, bounds, mesh = (
        as_field(text, readings.describe(sensor)),
        domain.bounds,
        domain.mesh(),
    )
    for count in (SCAN, POINTS):
        points = _spread_evenly(bounds, count)
        points = points[condition(points) != 0]
        if not len(points):
            break
        margin = 2 * np.ptp(bounds, axis=1) / count ** (1 / len(bounds))
        low, high = points.min(axis=0) - margin, points.max(axis=0) + margin
        bounds = np.column_stack([np.maximum(low, bounds[:, 0]), np.minimum(high, bounds[:, 1])])
    if len(points) and not domain.is_box:
        nearest, _ = mesh.map_each(*mesh.locate(points, strict=False))
        points = points[np.linalg.norm(nearest - points, axis=1) < 1e-9 * mesh.diameter]
    if not len(points):
        raise InputError(f'{readings.describe(sensor)}: no part of the domain has "{text}"')
    return points


def _spread_evenly(bounds: Array, count: int) -> Array:
    """A lattice that no edge runs along, by the golden ratio and its kin."""
    steps = np.array([1 / count, 0.6180339887498949, 0.4142135623730951])[: len(bounds)]
    shares = np.outer(np.arange(count) + 0.5, steps) % 1
    return bounds[:, 0] + np.ptp(bounds, axis=1) * shares
