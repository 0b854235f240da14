"""Paths have the laws that the equation and the scheme give them."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from spde.monte_carlo import assert_mean

from fempde.domain.domain import Domain
from fempde.errors import InputError
from fempde.pde.space import Space
from fempde.runtime.ranks import generator
from fempde.spde import Design, HeatEquation, Scheme, Simulator, stepping
from fempde.spde.discretisation import Discretisation
from fempde.spde.resolution import place_probes
from fempde.workflows.spde.simulate import simulate_path

LINE, SQUARE = Domain.box([0, 1]), Domain.box([[0, 1]] * 2)


def box(dimension, cells, degree=1, periodic=False):
    return Domain.box([[0, 1]] * dimension, cells=cells, degree=degree, periodic=periodic)


def last_states(simulator, count):
    return np.array([simulator.run(generator(0, k), 1).snapshots[0] for k in range(count)])


@pytest.mark.parametrize("scheme", [Scheme(0.02, 0.5), Scheme(1.0, exact=True)])
def test_the_nodal_variance_is_that_of_a_brownian_bridge(scheme):
    equation = HeatEquation(box(1, 8), 0.5, sigma=2, horizon=2, initial=0)
    simulator = Simulator(equation, scheme=scheme)
    states, x = last_states(simulator, 4000), simulator.space.nodes[:, 0]
    for node in np.flatnonzero(np.isin(x, (0.125, 0.5))):
        assert_mean(states[:, node] ** 2 / (4 * x[node] * (1 - x[node])), 1, "variance over exact")


@pytest.mark.parametrize(
    ("domain", "scheme", "initial"),
    [
        (box(1, 8), Scheme(0.05, 1.0), 0),
        (box(1, 8), Scheme(0.05, 1.0, lumped=True), 0),
        (box(1, 4, 3), Scheme(0.02, 0.7), 0),
        (box(2, 3, 2), Scheme(0.01, 0.5), 0),
        (box(3, 4), Scheme(0.02, 0.5), 0),
        (box(2, 5), Scheme(1.0, 0.5), "stationary"),
    ],
)
def test_the_stationary_covariance_is_the_schemes(domain, scheme, initial):
    # Under the right covariance C, U^T C^-1 U has the number of dofs as its mean.
    theta, s = 0.5, scheme.implicitness
    simulator = Simulator(HeatEquation(domain, theta, 3, initial=initial), scheme=scheme)
    space, free = simulator.space, simulator.system.free
    mass, stiffness = (space.pattern.matrix(e).toarray() for e in (space.mass, space.stiffness()))
    mass = np.diag(mass.sum(axis=1)) if scheme.lumped else mass
    mass, a = mass[free][:, free], theta * stiffness[free][:, free]
    precision = (2 * a + (2 * s - 1) * scheme.dt * a @ np.linalg.solve(mass, a)) / 9
    states = last_states(simulator, 1500)[:, free]
    assert_mean(((states @ precision) * states).mean(axis=1), 1, "variance over exact")


@pytest.mark.parametrize(
    ("domain", "degree"),
    [
        (box(1, 5, periodic=True), 2),
        (SQUARE, 1),
        (box(3, 2), 2),
        (Domain.shape("disk", cells=4), 3),
    ],
)
def test_the_noise_has_the_mass_matrix_as_its_covariance(domain, degree):
    space = Space(domain.mesh(), degree)
    noise = Discretisation(HeatEquation(domain, 1, boundary="no-flux"), space).noise
    assert abs(noise @ noise.T - space.pattern.matrix(space.mass)).max() < 1e-12 * space.mass.max()


@pytest.mark.parametrize("exact", [True, False])
def test_the_mean_on_a_torus_is_a_brownian_motion(exact):
    equation = HeatEquation(box(2, 4, periodic=True), 1, sigma=2, horizon=3)
    states = last_states(Simulator(equation, scheme=Scheme(0.5, exact=exact)), 1500)
    assert_mean(states.mean(axis=1) ** 2, 12)


@pytest.mark.parametrize("exact", [True, False])
def test_without_noise_an_affine_reaction_follows_its_closed_form(exact):
    equation = HeatEquation(
        box(2, 6, 3), 0.1, 0, reaction="3 - 2*u", initial="cos(pi*x)", boundary="no-flux"
    )
    path = Simulator(equation, scheme=Scheme(1e-3, exact=exact)).run(generator(0), 1)
    wave = np.cos(np.pi * path.space.nodes[:, 0]) * np.exp(-2 - 0.1 * np.pi**2)
    expected = 1.5 * (1 - np.exp(-2)) + wave
    assert path.snapshots[0] == pytest.approx(expected, abs=1e-5 if exact else 1e-3)


def test_without_noise_a_nonlinear_reaction_follows_its_closed_form():
    equation = HeatEquation(LINE, 1, 0, 2, "u*(1 - u)", initial=0.1, boundary="no-flux")
    path = Simulator(equation).run(generator(0), 3)
    assert path.snapshots[:, 5] == pytest.approx(1 / (1 + 9 * np.exp(-path.times)), rel=0.005)


def test_the_default_step_leaves_no_ringing_from_a_rough_start():
    equation = HeatEquation(box(1, 200), 1, 0, 5, initial="x < 0.5")
    assert np.abs(last_states(Simulator(equation, scheme=Scheme(exact=False)), 1)).max() < 1e-3


def test_a_varying_diffusivity_gives_the_variance_of_its_greens_function():
    equation = HeatEquation(box(1, 4, 3), "1 + 3*x", initial=0)
    simulator = Simulator(equation, scheme=Scheme(exact=True, dt=1))
    middle = np.abs(simulator.space.nodes[:, 0] - 0.5).argmin()
    left, right = np.log(2.5) / 3, np.log(4 / 2.5) / 3
    assert_mean(last_states(simulator, 3000)[:, middle] ** 2, left * right / (left + right) / 2)


def test_large_problems_take_the_same_steps_through_the_packages_solver(monkeypatch):
    equation, scheme = HeatEquation(box(3, 4), 1, reaction="1 - u"), Scheme(0.1, 0.5)
    compiled = last_states(Simulator(equation, scheme=scheme), 1)
    monkeypatch.setattr(stepping, "LARGEST_COMPILED_3D", 0)
    assert last_states(Simulator(equation, scheme=scheme), 1) == pytest.approx(compiled, abs=1e-7)


@pytest.mark.parametrize(
    ("domain", "theta", "kernel"),
    [
        (box(1, 200, 2), 0.1, "polynomial"),
        (box(1, 200, 2, periodic=True), "0.1 + 0.05*sin(2*pi*x)", "bump"),
        (box(2, 12, 2), 0.1, "laplacian"),
    ],
)
def test_the_reduced_modes_give_the_measurements_the_law_of_all_modes(domain, theta, kernel):
    equation, design = HeatEquation(domain, theta, horizon=5), Design(0.2, 2, kernel)
    whole, reduced = (
        Simulator(equation, design, Scheme(exact=True), fields=fields).engine
        for fields in (True, False)
    )

    def variogram(modes, lag):
        rates = np.maximum(modes.rates, 1e-12)
        return modes.readout.T * (-np.expm1(-rates * lag) / rates) @ modes.readout

    assert reduced.size < whole.size / 4
    for lag in (5e-4, 0.01, 0.3, 5):
        sd = np.sqrt(np.diag(variogram(whole, lag)))
        error = (variogram(reduced, lag) - variogram(whole, lag)) / np.outer(sd, sd)
        assert np.abs(error).max() < 1e-4


def test_a_measurement_is_the_integral_against_the_kernel_even_across_a_seam():
    equation = HeatEquation(box(1, 300, 2, periodic=True), 1, 0, 1e-3, initial="cos(2*pi*x)")
    found = Simulator(equation, Design(0.2, [0.05], "polynomial")).run(generator(0)).measurements
    z = np.linspace(-1, 1, 2001)
    kernel = (1 - z**2) ** 6 / np.sqrt(np.trapezoid((1 - z**2) ** 12, z))
    expected = np.sqrt(0.2) * np.trapezoid(kernel * np.cos(2 * np.pi * (0.05 + 0.2 * z)), z)
    assert found.values[0, 0] == pytest.approx(expected, rel=1e-6)
    assert found.laplacians[0, 0] == pytest.approx(-4 * np.pi**2 * expected, rel=1e-4)


def test_the_measured_mesh_error_is_kappa_h_squared_over_twelve():
    simulator = Simulator(HeatEquation(box(1, 400), 1, horizon=1e-3), Design(0.1), fields=False)
    assert simulator.run(generator(0)).measurements.spacing == pytest.approx(1 / 400, rel=0.01)


@pytest.mark.parametrize("exact", [True, False])
def test_memory_does_not_grow_with_the_steps(exact):
    def peak(steps):
        equation = HeatEquation(box(1, 100), 1)
        simulator = Simulator(equation, Design(0.2), Scheme(1 / steps, exact=exact))
        next(simulator.stream(generator(0)))
        tracemalloc.start()
        taken = sum(len(values) - 1 for values, _ in simulator.stream(generator(0)))
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert taken == steps
        return most

    # The interpreter's own tables grow now and then. A leak would show both times.
    few, many = (min(peak(steps), peak(steps)) for steps in (2000, 200_000))
    print(f"peak bytes: {few} and {many}")
    assert many < 1.1 * few


def test_counted_locations_lie_inside_a_curved_domain():
    annulus = Domain.shape("annulus", cells=8)
    radii = np.hypot(*place_probes(Design(0.1, 6), annulus).centres.T)
    inner, outer = np.hypot(*annulus.mesh().points.T).min(), annulus.bounds.max()
    assert len(radii) == 6
    assert np.all((inner + 0.099 < radii) & (radii < outer - 0.099))


@pytest.mark.parametrize(
    ("changes", "design", "scheme", "cause"),
    [
        ({}, Design(0.1, [0.3, 0.45]), None, "overlap: they are 0.15 apart"),
        ({"domain": box(1, 9, periodic=True)}, Design(0.1, [0.05, 0.95]), None, "overlap"),
        ({}, Design(0.1, 6), None, "would overlap or leave"),
        ({}, Design(0.1, [0.95]), None, "leaves the domain.*room for 0.05"),
        ({}, Design(0.1, [2.0]), None, "not inside"),
        ({"domain": Domain.shape("disk", cells=8)}, Design(0.2, [[0.65, 0.65]]), None, "leaves"),
        ({"domain": SQUARE}, Design(0.1, [[0.5]]), None, "2 finite coordinate"),
        ({"domain": SQUARE, "reaction": "u - u^3"}, None, None, "nonlinear, and the domain is 2D"),
        ({"domain": box(3, 3), "reaction": np.abs}, None, None, "nonlinear, and the domain is 3D"),
        ({"domain": SQUARE}, Design(1e-3), None, "limit in 2D"),
        ({"domain": box(1, 4)}, Design(0.01), None, "cannot resolve"),
        ({"diffusivity": "x - 0.5"}, None, None, "must be positive"),
        ({"reaction": "u^2"}, None, Scheme(exact=True), "need a linear equation"),
        ({"reaction": "u^2", "initial": 50}, None, None, "no longer finite"),
        ({"reaction": "-u", "initial": "stationary"}, None, None, "cannot be 'stationary'"),
        ({}, None, Scheme(0.01, 0.0), "unstable.*dt below"),
    ],
)
def test_what_cannot_be_simulated_is_refused(changes, design, scheme, cause):
    with pytest.raises(InputError, match=cause):
        Simulator(replace(HeatEquation(LINE, 0.1), **changes), design, scheme).run(generator(0))


@pytest.mark.parametrize(
    ("terms", "design", "horizon"),
    [((0.1, 1.0), Design(0.2, 2), 0.25), ((1e-3, 0.2), None, 6)],
)
def test_the_work_of_a_path_is_in_proportion_to_its_horizon(terms, design, horizon):
    def work(horizon):
        reaction = None if design else "u - u^3"
        equation = HeatEquation(Domain.box([0, 1]), *terms, horizon, reaction)
        facts = simulate_path(equation, design, snapshots=1).resolution
        return facts["unknowns"] * facts["steps"]

    assert work(10 * horizon) < 10.5 * work(horizon)
