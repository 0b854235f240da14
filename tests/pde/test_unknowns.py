"""Named unknowns: against the same numbers written out, and by their derivatives."""

import re

import numpy as np
import pytest
import scipy.stats
from mpi4py import MPI
from oracles import taylor_order

from fempde import Domain, Flux, InputError, Observations, Problem, Transfer
from fempde.inputs.unknowns import law_of
from fempde.pde.expansion import Expansion
from fempde.pde.forcing import Forcing
from fempde.pde.propagator import Propagator, Trajectory
from fempde.pde.reduced import ReducedSystem, extended
from fempde.pde.resolution import Level
from fempde.pde.solvers import SolverFailure

ROD = Domain.box([0, 1], cells=6, degree=4)
SQUARE = Domain.box([[0, 1]] * 2, cells=3, degree=2)
TIMES = np.array([0.03, 0.4, 1])
PRIORS = {"a": (0.2, 3), "b": (-1, 1), "c": {"mean": 0.5, "sd": 0.05}}
TRUTH = {"D": 0.1, "a": 0.7, "b": 0.3, "c": 0.55}
CASES = {
    "inputs": {
        "initial": "a*sin(3*x) + c^2",
        "boundary": {"left": "b*sin(3*t) + c", "right": Transfer("a*D", flux="b*(t < 0.2)/a")},
        "source": "where(t > 0.3, a*x, b)",
        "ambient": "2*c + b",
    },
    "materials": {
        "initial": "cos(2*x)",
        "boundary": {"right": "a"},
        "diffusivity": "where(x < 0.5, D, c*(1 + x))",
        "capacity": "1 + x",
        "velocity": "b*x",
        "geometry": "cylinder",
    },
    "no factors": {
        "initial": "exp(-x/a)",
        "boundary": {"left": "sin(4*a*t + b)", "right": Flux("exp(-t/c)")},
        "diffusivity": "D*exp(b*x)",
        "source": "b*cos(c*x - t)",
    },
    "plane": {
        "initial": "1 + c*x*y",
        "boundary": {"left": "b*y", "bottom": 2, "top": Transfer("a*x", flux="c*t")},
        "diffusivity": ["D", "a/5"],
        "velocity": ["b", "c*x"],
        "ambient": "b",
    },
}


def problem_of(case):
    return Problem(SQUARE if case == "plane" else ROD, **CASES[case], unknowns=PRIORS)


def written_out(stated, values):
    if isinstance(stated, Flux | Transfer):
        return type(stated)(**written_out(vars(stated), values))
    if isinstance(stated, dict):
        return {key: written_out(each, values) for key, each in stated.items()}
    if isinstance(stated, list):
        return [written_out(each, values) for each in stated]
    if not isinstance(stated, str):
        return stated
    return re.sub(r"\b[abcD]\b", lambda name: f"({values[name[0]]})", stated)


class Chain:
    """What a sampler calls: one system and one expansion for all that the priors allow."""

    def __init__(self, problem, growth=0.0):
        self.equation, domain = problem.equation, problem.domain
        self.system = problem.system(Level(domain.degree, domain.cells), MPI.COMM_SELF)
        self.forcing = Forcing.of(self.system, self.equation, 1.0, 1e-10)
        self.expansion = Expansion.choose(
            self.forcing.response, self.forcing.sizes, TIMES, 1e-8, growth
        )
        self.f = 1 + self.system.space.interior.points[:, 0] - 2 * growth

    def trajectory(self, numbers, df=0.0):
        return Trajectory(
            Propagator(self.system, self.expansion, numbers, self.f + df), self.forcing
        )

    def fields(self, numbers):
        series = self.expansion.coefficients(self.forcing.response, TIMES)
        level = self.equation.ambient + self.equation.ambient_at(numbers)[0]
        return level + np.tensordot(series, self.trajectory(numbers).vectors)


@pytest.fixture(scope="module", params=CASES)
def case(request):
    return request.param, Chain(problem_of(request.param), growth=1.0)


def test_unknowns_give_what_their_values_written_out_give(case):
    name, chain = case
    for values in (TRUTH, {"D": 0.3, "a": 2.9, "b": -0.95, "c": 0.35}):
        stated = written_out({"diffusivity": "D"} | CASES[name], values)
        plain = Problem(problem_of(name).domain, **stated).solve(absorption="x - 1")
        assert chain.fields(np.array([*values.values()])) == pytest.approx(
            plain.fields(TIMES), abs=1e-6
        )


def test_the_tangent_is_of_second_order_and_the_adjoint_is_its_transpose(case):
    chain, rng, numbers = case[1], np.random.default_rng(0), np.array([*TRUTH.values()])
    trajectory = chain.trajectory(numbers)
    directions, df = np.diag(numbers), rng.random((4, len(chain.f)))
    tangents = trajectory.tangent(directions, df)
    sources = rng.standard_normal(trajectory.vectors.shape)
    found = trajectory.adjoint(sources.copy())
    forwards = np.einsum("jdis,jis->d", tangents, sources)
    assert directions @ found.numbers + df @ found.absorption == pytest.approx(forwards, rel=1e-7)
    for k, direction in enumerate(directions):
        order = taylor_order(
            lambda h, k=k, d=direction: chain.trajectory(
                numbers + h * d, h * df[k]
            ).vectors.ravel(),
            tangents[:, k].ravel(),
            (2e-3, 5e-4),
        )
        assert order == pytest.approx(2, abs=0.05)


def test_a_projection_on_a_whole_basis_changes_nothing(case):
    chain, numbers = case[1], np.array([*TRUTH.values()])
    full, rng = chain.system, np.random.default_rng(0)
    basis = extended(full, np.zeros((0, full.size)), np.eye(full.size), 1e-5)
    small = ReducedSystem(full, basis, chain.forcing.values, chain.f)
    propagator = Propagator(small, chain.expansion, numbers, small.kept(chain.f))
    reduced, exact = Trajectory(propagator, small.forcing(chain.forcing)), chain.trajectory(numbers)
    assert reduced.vectors @ small.basis == pytest.approx(exact.vectors, abs=1e-8)
    changes = [
        each.tangent(np.eye(4), np.zeros((4, len(f))))
        for each, f in ((reduced, small.kept(chain.f)), (exact, chain.f))
    ]
    assert changes[0] @ small.basis == pytest.approx(changes[1], abs=1e-5)
    sources = rng.standard_normal(exact.vectors.shape)
    gradient = reduced.adjoint(sources @ small.basis.T).numbers
    assert gradient == pytest.approx(exact.adjoint(sources).numbers, rel=1e-6)


@pytest.mark.parametrize("name", ["inputs", pytest.param("no factors", marks=pytest.mark.slow)])
def test_a_solution_has_derivatives_in_its_unknowns(name):
    problem, rng = problem_of(name), np.random.default_rng(0)
    weights = Observations.from_arrays([0, 0.4, 1], rng.random(5), rng.standard_normal((3, 5)))
    change = {"D": 0.05, "a": 0.5, "b": -1, "c": 0.4}

    def solve(h):
        return problem.solve(absorption=1, unknowns={k: TRUTH[k] + h * change[k] for k in TRUTH})

    u = solve(0)
    slope = u.tangent(dunknowns=change).readings(weights)
    order = taylor_order(lambda h: solve(h).readings(weights), slope, (1e-2, 2e-3))
    assert order == pytest.approx(2, abs=0.03)
    assert u.adjoint(weights).dot(dunknowns=change) == pytest.approx(
        weights.values @ slope, rel=1e-7
    )


def test_further_terms_and_the_ambient_level_can_be_tried_by_a_tangent():
    """Each against the unknown that would state it, at zero."""
    stated = {"initial": "1 + x*y", "capacity": "1 + y", "geometry": "cylinder"}
    sides = {"right": "sin(t)", "bottom": 3}
    plain = Chain(Problem(SQUARE, boundary=sides, **stated))
    wider = Problem(
        SQUARE,
        boundary=sides | {"top": Transfer("h")},
        diffusivity=["D + a*x", "D + a*x + b"],
        velocity=[0, "v"],
        ambient="m",
        unknowns=dict.fromkeys("abvhm", (-1, 1)),
        **stated,
    ).solve(D=0.1, absorption="1 + x", unknowns=dict.fromkeys("abvhm", 0))
    system, trajectory = plain.system, plain.trajectory(np.array([0.1]))
    matrices = [
        system.entries_of("diffusion", lambda points: points[:, 0]),
        system.entries_of("diffusion", constant=[[0, 0], [0, 1]]),
        system.entries_of("advection", axis=1),
        system.entries_of("transfer", facets=system.space.mesh.boundaries["top"]),
    ]
    series = plain.expansion.coefficients(plain.forcing.response, TIMES)
    changes = list(np.einsum("tji,jdis->dts", series, trajectory.tangent_along(matrices)))
    shift = Forcing.of_ambient(system, plain.equation, 1.0)
    series = plain.expansion.coefficients(shift.response, TIMES)
    changes.append(1 + np.tensordot(series, Trajectory(trajectory.propagator, shift).vectors))
    for name, change in zip("abvhm", changes):
        assert change == pytest.approx(wider.tangent(dunknowns={name: 1}).fields(TIMES), abs=1e-4)
    assert plain.forcing.labels == ("initial", "boundary.right", "boundary.bottom")
    assert wider.system.mean_diffusivity(np.r_[0.1, 3, 2, 0, 0, 0]) == pytest.approx(3.1)


def test_layers_that_differ_by_twelve_decades_keep_their_digits():
    layers = "where(x < 0.5, a, b)*(1 + x)"
    problem = Problem(ROD, initial=1, diffusivity=layers, unknowns=dict.fromkeys("ab", (1e-15, 1)))
    system = problem.system(Level(4, 6), MPI.COMM_SELF)
    x = system.space.interior.points[:, 0]
    exact = system.space.stiffness(np.where(x < 0.5, 1e-14, 1e-2) * (1 + x))
    assert system.operator(np.array([1e-14, 1e-2]), 0 * x) == pytest.approx(exact, rel=1e-12, abs=0)
    with pytest.raises(SolverFailure, match="not positive"):
        system.operator(np.array([-1e-14, 1e-2]), 0 * x)


@pytest.mark.parametrize(
    ("given", "law"),
    [
        ((2, 500), scipy.stats.loguniform(2, 500)),
        ([0, 5], scipy.stats.uniform(0, 5)),
        ({"mean": 3, "sd": 0.5}, scipy.stats.norm(3, 0.5)),
    ],
)
def test_the_priors_equal_scipys(given, law):
    own, q = law_of(given), np.linspace(0.01, 0.99, 9)
    x = law.ppf(q)
    assert np.c_[own.ppf(q), own.cdf(x), own.pdf(x)] == pytest.approx(np.c_[x, q, law.pdf(x)])


@pytest.mark.parametrize(
    ("stated", "cause"),
    [
        ({"source": "x"}, r"\[unknowns\] a: it is never used"),
        ({"source": "a*k"}, r"source: .*'k' is unknown.*declared in \[unknowns\]"),
        ({"source": "x < a"}, "source: .* a stands inside a comparison"),
        ({"source": "step(t - a)"}, "a stands inside a comparison"),
        ({"source": "where(a, 1, 2)"}, "a stands inside a comparison"),
        ({"source": "a*sin(1000*a*t)"}, "source = .* prior of a: narrow the range"),
        ({"source": "sqrt(x + a - 1)"}, "no value somewhere in the prior of a"),
        ({"source": "a*exp(-x/D)"}, r"give its range in \[unknowns\]"),
        ({"ambient": "a*x"}, "ambient: .* uses x"),
        ({"unknowns": {"t": (0, 1)}}, "t: that is a coordinate"),
        ({"unknowns": {"a": (2, 1)}}, "a: a range goes from low to high"),
        ({"unknowns": {"a": 2}}, "a: must be a range"),
        ({"unknowns": {"a": {"mean": 1, "sd": 0}}}, "a: sd must be positive"),
    ],
)
def test_a_bad_unknown_is_refused_with_its_place(stated, cause):
    with pytest.raises(InputError, match=cause):
        Chain(Problem(ROD, **{"initial": 1, "unknowns": {"a": (0.2, 3)}} | stated))


def test_a_solution_needs_a_value_for_each_unknown_and_no_other():
    problem = Problem(ROD, initial=1, diffusivity="a", unknowns={"a": (0, 1)})
    for given, cause in [
        ({}, "none for a"),
        ({"D": 1, "unknowns": {"a": 1}}, "no unknown called D"),
        ({"unknowns": {"a": 1, "b": 1}}, "no unknown is called"),
    ]:
        with pytest.raises(InputError, match=cause):
            problem.solve(**given)
