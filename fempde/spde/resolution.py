"""The choice of mesh and step, so that their bias is small beside the standard error."""

import numpy as np
from scipy.spatial import KDTree

from fempde.arrays import Array
from fempde.domain.domain import Domain
from fempde.errors import InputError
from fempde.pde.space import Space
from fempde.spde.discretisation import Discretisation, Readout
from fempde.spde.equation import HeatEquation, Scheme
from fempde.spde.probes import Design, Probes

MOST_UNKNOWNS = {1: 2_000_000, 2: 1_000_000, 3: 400_000}
MOST_STEPS = 10**9
FEWEST_STEPS = 250
STEP_SHARE = 0.05  # theta tau kappa: what the step adds to the augmented estimator's variance
MESH_SHARE = 0.2  # of that estimator's standard error; the others' bias is then near 0.1 of theirs
COARSEST_ERROR = 0.02  # of the kernels on the mesh, however short the record
UNRESOLVED = 0.5  # that error, on a pinned mesh that is refused
STEPS_PER_REACTION_TIME = 50
NODES_PER_LENGTH = 10  # in 1D with a reaction, along sqrt(D t) for a fluctuation's lifetime t
_PICTURE_CELLS = {1: 128, 2: 64, 3: 16}


def place_probes(design: Design, domain: Domain) -> Probes:
    if domain.is_box:
        return design.place(domain.bounds, domain.periodic)
    if len(domain.bounds) != domain.dimension:
        raise InputError("local measurements need a flat domain, not a curve or a surface.")
    mesh = domain.mesh(domain.cells or _PICTURE_CELLS[domain.dimension])
    tree = KDTree(Space(mesh, 1).facet_rule(mesh.exterior).points)

    def room(points: Array) -> Array:
        nearest, _ = mesh.map_each(*mesh.locate(points, strict=False))
        inside = np.linalg.norm(nearest - points, axis=1) < 1e-6 * mesh.diameter
        return np.where(inside, tree.query(points)[0], 0)

    return design.place(domain.bounds, room=room)


def choose_mesh(
    equation: HeatEquation, probes: Probes | None, lumped: bool, tolerance: float | None = None
) -> tuple[Discretisation, Readout | None]:
    """Refines until the kernels' error, as measured on the mesh, is within `tolerance`.

    By default that is a share of the estimators' standard error, and so falls with the horizon.
    """
    domain = equation.domain
    degree = domain.degree or (1 if lumped or probes is None else 2)
    side = np.ptp(domain.bounds, axis=1).max()
    if domain.cells and not domain.meshed:
        _require_affordable(domain, _lattice_size(domain, domain.cells * degree))
    cells = _PICTURE_CELLS[domain.dimension] if probes is None else 4
    if equation.affine != (0, 0) and domain.dimension == 1:
        theta = equation.diffusivity_at(domain.mesh().points).min()
        lifetime = 1 / max(1 / equation.horizon, reaction_rate(equation) / 4)
        cells = max(cells, round(NODES_PER_LENGTH * side / np.sqrt(theta * lifetime) / degree))
    if probes is not None:
        cells = max(
            cells, int(1.5 * side * np.sqrt(probes.kernel.law.kappa) / probes.delta / degree**1.5)
        )
    cells = domain.cells or cells
    mesh = None
    while True:
        if domain.meshed:
            mesh = domain.mesh() if mesh is None else mesh.refined()
            _require_affordable(domain, len(mesh.points) * (degree / mesh.order) ** mesh.dimension)
        else:
            _require_affordable(domain, _lattice_size(domain, cells * degree))
            mesh = domain.mesh(cells)
        system = Discretisation(equation, Space(mesh, degree), lumped)
        if probes is None:
            return system, None
        readout = system.readout(probes)
        tolerance = tolerance or min(MESH_SHARE * relative_error(equation, probes), COARSEST_ERROR)
        excess = readout.error / tolerance
        if domain.cells and readout.error > UNRESOLVED:
            raise InputError(
                f"cells = {cells} cannot resolve kernels of radius delta = {probes.delta:g}. "
                "Leave cells out, and fempde chooses them."
            )
        if excess <= 1 or domain.cells:
            return system, readout
        cells = int(cells * min(1.05 * excess ** (0.5 / degree), 4)) + 1


def choose_steps(system: Discretisation, probes: Probes | None, scheme: Scheme) -> int:
    equation = system.equation
    steps = max(FEWEST_STEPS, STEPS_PER_REACTION_TIME * equation.horizon * reaction_rate(equation))
    if not equation.starts_stationary:
        # In n steps Crank-Nicolson damps a fast mode of rate r only by exp(-4 n^2 / (r T)).
        fastest = 4 * float((system.stiffness.diagonal() / system.mass.diagonal()).max())
        steps = max(steps, np.sqrt(2 * fastest * equation.horizon))
    steps = max(steps, _steps_for_kernels(equation, probes))
    steps = FEWEST_STEPS * np.ceil(steps / FEWEST_STEPS - 1e-6)  # snapshots divide them evenly
    if scheme.dt is not None:
        if scheme.dt > equation.horizon:
            raise InputError(f"dt = {scheme.dt:g} is beyond the horizon, {equation.horizon:g}.")
        steps = equation.horizon / scheme.dt
    _require_steps(steps)
    return int(np.ceil(steps - 1e-6))


def require_short_enough(equation: HeatEquation, probes: Probes | None, scheme: Scheme) -> None:
    """Refuses, before any mesh is refined, a horizon that takes too many steps on every mesh."""
    steps = _steps_for_kernels(equation, probes)
    _require_steps(steps if scheme.dt is None else equation.horizon / scheme.dt)


def _steps_for_kernels(equation: HeatEquation, probes: Probes | None) -> float:
    if probes is None:
        return 0.0
    crossings = equation.diffusivity_at(probes.centres).max() * equation.horizon / probes.delta**2
    return float(crossings) * probes.kernel.law.kappa / STEP_SHARE


def _require_steps(steps: float) -> None:
    if not steps <= MOST_STEPS:
        raise InputError(
            f"the path needs {steps:.2g} steps, and the limit is {MOST_STEPS:.0e}. "
            "Shorten the horizon, or give a longer dt."
        )


def relative_error(equation: HeatEquation, probes: Probes) -> float:
    """The augmented estimator's standard error over theta, which is the least of any."""
    total = equation.diffusivity_at(probes.centres).sum() * equation.horizon / probes.delta**2
    return float(np.sqrt(2 / (probes.kernel.law.moment(1) * total)))


def reaction_rate(equation: HeatEquation) -> float:
    """The root mean square of f' over the values that X is likely to take."""
    if equation.affine is not None:
        return abs(equation.affine[1])
    points = equation.domain.mesh().points
    start, theta = equation.initial_at(points), equation.diffusivity_at(points).mean()
    reach = equation.sigma * float(equation.horizon / theta) ** 0.25  # 1.6 sd, were f zero
    reach = reach or 0.1 * np.abs(start).max() or 1.0
    ends = [
        end + side * _confined(equation, float(theta), float(end), side, reach)
        for end, side in ((start.min(), -1), (start.max(), 1))
    ]
    u, spacing = np.linspace(ends[0], ends[1], 201, retstep=True)
    derivatives = np.diff(equation.f(u)) / spacing
    return float(np.sqrt(np.mean(np.nan_to_num(derivatives, posinf=0, neginf=0) ** 2)))


def _confined(equation: HeatEquation, theta: float, start: float, side: int, reach: float) -> float:
    """How far from `start` the reaction lets X go on one side, or `reach` if it does not hold it.

    Noise carries X a distance d past a stable state in the time theta (d / sigma)^4. It gets no
    further once the reaction brings it back sooner, however long the horizon.
    """
    distances = reach * np.geomspace(1e-3, 4, 1000)
    with np.errstate(all="ignore"):
        inward = -side * equation.f(start + side * distances)
        past = distances - np.maximum.accumulate(np.where(inward > 0, 0, distances))
        held = inward * theta * past**3 > equation.sigma**4
    return float(distances[held.argmax()]) if held.any() else reach


def _lattice_size(domain: Domain, nodes: float) -> float:
    """The unknowns of a lattice with so many along the domain's longest side."""
    sides = np.ptp(domain.bounds, axis=1)
    return float(np.prod(sides / sides.max() * nodes))


def _require_affordable(domain: Domain, unknowns: float) -> None:
    if unknowns > (most := MOST_UNKNOWNS[domain.dimension]):
        raise InputError(
            f"the simulation needs about {unknowns:.2g} unknowns, and the limit in "
            f"{domain.dimension}D is {most:,}. Shrink the domain, raise delta or the diffusivity, "
            "or give fewer cells."
        )
