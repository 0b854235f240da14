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
    equation: HeatEquation, probes: Probes | None, lumped: bool
) -> tuple[Discretisation, Readout | None]:
    """Refines until the kernels' error, as measured on the mesh, is within its share."""
    domain = equation.domain
    degree = domain.degree or (1 if lumped or probes is None else 2)
    side = np.ptp(domain.bounds, axis=1).max()
    cells = _PICTURE_CELLS[domain.dimension] if probes is None else 4
    if equation.affine != (0, 0) and domain.dimension == 1:
        theta = equation.diffusivity_at(domain.mesh().points).min()
        lifetime = 1 / max(1 / equation.horizon, reaction_rate(equation) / 4)
        cells = max(cells, round(10 * side / np.sqrt(theta * lifetime) / degree))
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
            _require_affordable(
                domain, np.prod(np.ptp(domain.bounds, axis=1) / side * cells * degree)
            )
            mesh = domain.mesh(cells)
        system = Discretisation(equation, Space(mesh, degree), lumped)
        if probes is None:
            return system, None
        readout = system.readout(probes)
        excess = readout.error / min(MESH_SHARE * relative_error(equation, probes), 0.02)
        if domain.cells and readout.error > 0.5:
            raise InputError(
                f"cells = {cells} cannot resolve kernels of radius delta = {probes.delta:g}. "
                "Leave cells out, and fempde chooses them."
            )
        if excess <= 1 or domain.cells:
            return system, readout
        cells = int(cells * min(1.05 * excess ** (0.5 / degree), 4)) + 1


def choose_steps(system: Discretisation, probes: Probes | None, scheme: Scheme) -> int:
    equation = system.equation
    steps = max(FEWEST_STEPS, 50 * equation.horizon * reaction_rate(equation))
    if not equation.starts_stationary:
        # In n steps Crank-Nicolson damps a fast mode of rate r only by exp(-4 n^2 / (r T)).
        fastest = 4 * float((system.stiffness.diagonal() / system.mass.diagonal()).max())
        steps = max(steps, np.sqrt(2 * fastest * equation.horizon))
    if probes is not None:
        theta = equation.diffusivity_at(probes.centres).max()
        crossings = theta * equation.horizon / probes.delta**2
        steps = max(steps, float(crossings) * probes.kernel.law.kappa / STEP_SHARE)
    steps = FEWEST_STEPS * np.ceil(steps / FEWEST_STEPS - 1e-6)  # snapshots divide them evenly
    if scheme.dt is not None:
        if scheme.dt > equation.horizon:
            raise InputError(f"dt = {scheme.dt:g} is beyond the horizon, {equation.horizon:g}.")
        steps = equation.horizon / scheme.dt
    if not steps <= MOST_STEPS:
        raise InputError(
            f"the path needs {steps:.2g} steps, and the limit is {MOST_STEPS:.0e}. "
            "Shorten the horizon, or give a longer dt."
        )
    return int(np.ceil(steps - 1e-6))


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
    u, spacing = np.linspace(start.min() - reach, start.max() + reach, 201, retstep=True)
    slopes = np.diff(equation.f(u)) / spacing
    return float(np.sqrt(np.mean(np.nan_to_num(slopes, posinf=0, neginf=0) ** 2)))


def _require_affordable(domain: Domain, unknowns: float) -> None:
    if unknowns > (most := MOST_UNKNOWNS[domain.dimension]):
        raise InputError(
            f"the simulation needs about {unknowns:.2g} unknowns, and the limit in "
            f"{domain.dimension}D is {most:,}. Shrink the domain, raise delta or the diffusivity, "
            "or give fewer cells."
        )
