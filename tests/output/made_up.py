"""Results with known contents, made without solving anything."""

from dataclasses import replace

import numpy as np

from fempde.bayes.estimate import Estimate
from fempde.bayes.links import Softplus
from fempde.domain.domain import Domain
from fempde.domain.mesh import Mesh
from fempde.domain.simplex import node_weights
from fempde.domain.topology import number_nodes
from fempde.inputs.observations import Observations
from fempde.pde.space import Space
from fempde.results.absorption import AbsorptionPosterior
from fempde.results.findings import Challenge, ErrorBudget, NoiseEstimate, SensorErrors, Uncertainty
from fempde.results.fit import FitResult
from fempde.results.information import InformationResult
from fempde.results.study import StudyResult


def box(dimension, cells, periodic=False):
    return Domain.box([[0, 1]] * dimension, periodic=periodic).mesh(cells)


def bent(mesh, bend):
    """The image of a straight mesh, with quadratic cells."""
    weights = node_weights(mesh.dimension, 2)
    first, cells = number_nodes(mesh.vertices, weights)
    points = mesh.map(weights[:, 1:] / 2)[0].reshape(-1, mesh.dimension)[first]
    return Mesh(np.column_stack(bend(*points.T)), cells, mesh.dimension, 2, None, mesh.boundaries)


MESHES = {
    "line": lambda: box(1, 6),
    "ring": lambda: box(1, 6, periodic=True),
    "square": lambda: box(2, 4),
    "torus": lambda: box(2, 4, periodic=True),
    "arch": lambda: bent(
        box(2, 6), lambda r, a: [(1 + r) * np.cos(3 * a), (1 + r) * np.sin(3 * a)]
    ),
    "helix": lambda: bent(box(1, 16), lambda s: [np.cos(9 * s), np.sin(9 * s), 2 * s]),
    "tube": lambda: bent(box(2, 8), lambda a, z: [np.cos(5 * a), np.sin(5 * a), 2 * z]),
    "cube": lambda: box(3, 3),
}


def waves(points, modes):
    """Fields of period 1, the first of them constant."""
    numbers = np.random.default_rng(1).integers(-1, 2, (modes, 3))[:, : points.shape[1]]
    numbers[0] = 0
    return np.cos(2 * np.pi * numbers @ points.T + np.arange(modes)[:, None])


def fit(mesh, degree=2, *, modes=6, sensors=7, times=20, draws=100, **changes):
    generator, space = np.random.default_rng(0), Space(mesh, degree)
    coefficients = 1 / (1 + np.arange(modes)) + 0.05 * generator.normal(size=(4, draws, modes))
    theta = generator.normal(0.1, 3e-4, (4, draws))
    cells = generator.integers(len(mesh.cells), size=sensors)
    places = mesh.map_each(cells, generator.dirichlet([1] * (mesh.dimension + 1), sensors)[:, 1:])[
        0
    ]
    t = np.linspace(0.05, 1, times)
    noise = 0.02 * generator.normal(size=(times, sensors))
    readings = Observations.from_arrays(t, places, decay(t[:, None], places[:, 0]) + noise)
    basis = waves(space.nodes, modes)
    result = FitResult(
        seconds=1.5,
        seed=3,
        settings={"prior": {"theta": [0.01, 1.0]}},
        method="hmc",
        parameters={"D": Estimate(theta / 2)},
        absorption=AbsorptionPosterior(space, basis, coefficients, Softplus(0.1, 0.7), True),
        draws={"theta": theta, "length": generator.lognormal(-1, 0.2, theta.shape)},
        ess=380.0,
        rhat=1.002,
        gradients=1200,
        acceptance=0.83,
        failures=0,
        unknowns=space.unknowns,
        degree=degree,
        cells=len(mesh.cells),
        modes=modes,
        mesh_bias=-0.04,
        identifiable=True,
        noise=NoiseEstimate(True, 0.02, 0.0, 0.0, 0.0),
        budget=ErrorBudget(1.8e-4, 2.9e-4, 0.07),
        least_favourable_direction=8 * basis[modes // 3],
        observations=readings,
        fitted=decay(
            readings.times[readings.time_index], readings.sensors[readings.sensor_index, 0]
        ),
        offsets=np.zeros(len(readings.sensors)),
    )
    return replace(result, **changes)


def decay(t, x):
    return (2 + np.sin(5 * x) * np.exp(-2 * t)) * np.exp(-t)


def information(mesh, degree=2):
    space = Space(mesh, degree)
    _, first, second = waves(space.nodes, 3)
    return InformationResult(
        seconds=0.4,
        theta=0.1,
        ordinary=8.0,
        efficient=2.0,
        identifiable=True,
        solution_norm=1.7,
        predicted_sd=7e-4,
        predicted_sd_known_absorption=3.5e-4,
        by_modes=((5, 2.6), (9, 2.1), (17, 2.01), (33, 2.0)),
        unknowns=space.unknowns,
        absorption=space.function(2 + first),
        least_favourable_direction=space.function(second),
    )


def study(kind="coverage", sizes=(1e4, 1e6, 1e8)):
    rows = [
        {"n": n, "replicates": 2, "coverage": 0.95 - 0.5 * n**-0.25, "coverage_error": 0.015}
        | {"band_coverage": 0.97, "bias_over_sd": 0.1, "sd": 0.69 / n**0.5, "doubted": 0.0}
        | {"efficient_sd": 0.7 / n**0.5, "sd_over_efficient": 0.99, "total_variation": n**-0.2}
        | {"error_u": 3 * n**-0.47, "error_theta": n**-0.5, "error_F": 5 * n**-0.35}
        | {"rate_u": n**-0.46, "rate_parameters": n**-0.3}
        for n in sizes
    ]
    replicates = [
        {"n": n, "replicate": k, "mean": 0.1 + k / 3e3, "covered": k == 0, "centre": None}
        | {"sd": 1e-4, "lower": 0.0998 + k / 3e3, "upper": 0.1002 + k / 3e3}
        for n in sizes
        for k in range(2)
    ]
    return StudyResult(
        seconds=9, kind=kind, method="hmc", theta=0.1, rows=(*rows,), replicates=(*replicates,)
    )


def named(seed=0, **changes):
    """Two layers and a transfer, with no D, on sensors with errors of their own."""
    generator, result = np.random.default_rng(seed), fit(box(1, 4), budget=None)
    centres = {"D_top": 2e-7, "D_deep": 5e-7, "draw": 3.0, "immobile": 0.002}
    draws = {
        name: centre
        + (0.01 if name == "immobile" else centre / 50) * generator.normal(size=(4, 100))
        for name, centre in centres.items()
    }
    sd = Estimate(draws["D_top"]).sd
    fields = {
        "parameters": {name: Estimate(each) for name, each in draws.items()},
        "draws": draws,
        "diffusivities": ("D_top", "D_deep"),
        "least_favourable_direction": None,
        "observations": result.observations.with_units({"length": "micron", "time": "s"}),
        "instrument": {
            "gains": SensorErrors(0.01, True, np.linspace(-0.01, 0.01, 7), np.full(7, 1e-3)),
            "lags": SensorErrors(1e-6, True, np.full(7, 1e-8), np.full(7, 1e-6)),
            "positions": SensorErrors(1e-3, False, np.full((7, 1), 2e-3)),
        },
        "noise_profile": np.linspace(0.5, 1.5, 140),
        "uncertainty": Uncertainty(
            "D_top", {"noise": 0.6 * sd, "gains": 0.8 * sd, "mesh": sd / 50}, {"all lengths": 2.0}
        ),
        "challenges": (Challenge("flow", 0.1, "passed"), Challenge("gains", -2.0, "included", "A")),
        "log_evidence": -12.5,
    }
    return replace(result, **fields | changes)


def film():
    """A spot that recovers in a round cell, whose pixels are twice as wide as they are high."""
    x, y = np.meshgrid(np.arange(12) + 0.5, (np.arange(24) + 0.5) / 2)
    t = np.arange(9.0)[:, None, None]
    stack = 1 - 0.8 * np.exp(-t / 3) * (np.hypot(x - 8, y - 4) < 2)
    readings = Observations.from_images(
        stack, pixel_size=(1, 0.5), frame_interval=1, mask=np.hypot(x - 6, y - 6) < 6
    ).with_units({"length": r"$\nope{$", "time": "s"})
    offsets = np.zeros(len(readings.sensors))
    known = {"absorption": None, "least_favourable_direction": None}
    return fit(box(2, 2), observations=readings, fitted=readings.values, offsets=offsets, **known)
