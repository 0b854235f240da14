"""The alternatives to what the equation assumes. Each is tried at the mode of every fit."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from fempde.arrays import Array, Indices
from fempde.bayes.priors import Block
from fempde.domain.mesh import Mesh
from fempde.model.effects import Anchor, Effect, Limit
from fempde.model.experiment import Experiment
from fempde.model.forward import CONSTANT
from fempde.model.outline import outline
from fempde.model.plan import Plan
from fempde.pde.equation import Equation
from fempde.pde.fields import place
from fempde.pde.modes import BoxModes

FORM_OF_F = "form of f"
AS_STATED = 0.9  # the prior probability of each assumption
SHAPES = {1: 9, 2: 11, 3: 10}  # how many smooth shapes a field's departure has
SENTENCE_CELLS = {1: 50, 2: 12, 3: 5}  # of the mesh on which a place is named
# Past these sizes an effect is no longer small, or changes what D means.
GREATEST_VARIATION = 0.05  # of D, as a root mean square
GREATEST_PECLET = 0.5
GREATEST_BIOT = 0.3
GREATEST_TAPER = 0.3  # k, where the cross-section grows as x^k
GREATEST_RATE = 0.1  # of the typical f
GREATEST_MISSTATEMENT = 0.15  # of an input's size


def physics(experiment: Experiment, plan: Plan, inputs: Iterable[str]) -> Iterator[Effect]:
    """`inputs` are the labels of the stated inputs."""
    domain, equation = experiment.domain, experiment.equation
    yield _variation(experiment)
    if len(domain.bounds) == domain.dimension:  # a surface has no fixed axes
        yield _flow(experiment)
        if domain.dimension > 1:
            yield _direction(experiment)
        elif domain.bounds[0, 0] >= 0 and not any(domain.periodic) and not equation.geometry:
            yield _curvature()
    if len(walls := _walls(equation, domain.mesh())):
        yield _leaks(experiment, 1 + len(domain.bounds) * (len(walls) > 1))
        if (camera := experiment.raw.camera) and not domain.is_box and domain.dimension > 1:
            yield outline(partial(_walls, equation), max(camera.pixel_size))
    yield _absorption(experiment, plan)
    if equation.ambient_change is None:
        yield _ambient(experiment)
    yield from map(_size, inputs)
    if experiment.relaxes and domain.dimension > 1:
        yield Effect("immobile", _slab(1, 5e-3, 0.5), _immobile_columns, positive=True)


def _slab(sd: Array | int, low: float, high: float) -> Block:
    """The scale is the root of the sum of the squares of the coefficients."""
    shape = np.ones(sd) if isinstance(sd, int) else sd
    return Block.spike_and_slab(shape / np.linalg.norm(shape), low, high, AS_STATED)


def _shapes(experiment: Experiment) -> BoxModes:
    domain = experiment.domain
    periodic = domain.periodic if domain.is_box else (False,) * len(domain.bounds)
    return BoxModes.of(domain.bounds, periodic, SHAPES[len(domain.bounds)])


def _variation(experiment: Experiment) -> Effect:
    """D is its mean over the domain, times one plus some smooth shapes."""
    shapes = _shapes(experiment)

    def columns(anchor: Anchor) -> Array:
        system, values = anchor.system, shapes(anchor.system.space.interior.points)[1:]
        centred = (anchor.diffusivity * (each - system.mean(each)) for each in values)
        return anchor.along([system.entries_of("diffusion", each) for each in centred])

    def spread() -> Array:
        mesh = experiment.domain.mesh(SENTENCE_CELLS[experiment.domain.dimension])
        return mesh.points[mesh.cells[:: 1 + len(mesh.cells) // 2000]].mean(axis=1)

    def sentence(coefficients: Array) -> str:
        x = spread()
        factor = coefficients @ shapes(x)[1:]
        axis = int(np.abs((x - x.mean(axis=0)).T @ factor / (x.std(axis=0) + 1e-300)).argmax())
        order = np.argsort(x[:, axis])
        cut = x[order[np.abs(np.cumsum(factor[order] - factor.mean())).argmax()], axis]
        return (
            f"D varies from place to place: it is highest near {place(x[factor.argmax()])}, and "
            f"lowest near {place(x[factor.argmin()])}. For two layers, put `diffusivity = "
            f'"where({"xyz"[axis]} < {cut:.2g}, D_1, D_2)"` in [equation], with their ranges in '
            "[unknowns]."
        )

    def note(coefficients: Array) -> str:
        return (
            f"D seems to vary from place to place, by about {np.linalg.norm(coefficients):.1%}. "
            f"The estimate is of its {'harmonic ' * (experiment.domain.dimension == 1)}mean."
        )

    def halves(pull: Array, testable: bool) -> dict[str, float]:
        """A variation too slight to detect makes the estimate a mean with these weights."""
        if "D" not in experiment.equation.names:
            return {}
        x, bounds = spread(), experiment.domain.bounds
        axis = int(np.ptp(bounds, axis=1).argmax())
        below = x[:, axis] < (middle := bounds[axis].mean())
        share = float(below.mean() + pull @ np.linalg.lstsq(shapes(x).T, 1.0 * below)[0][1:])
        where = f"D where {'xyz'[axis]}"
        return {f"{where} < {middle:.3g}": share, f"{where} > {middle:.3g}": 1 - share}

    limit = Limit(GREATEST_VARIATION, sentence, alters_target=True)
    prior = _slab(shapes.eigenvalues[1:] ** -0.5, 5e-3, 0.5)
    return Effect("D by place", prior, columns, limit=limit, note=note, sensitivities=halves)


def _direction(experiment: Experiment) -> Effect:
    """D is its mean over the axes, times the identity plus a tensor without trace."""
    d = experiment.domain.dimension
    diagonals = np.sqrt(d) * np.linalg.qr(np.ones((d, 1)), "complete")[0].T[1:]
    pairs = [np.outer(*np.eye(d)[[i, j]]) for i in range(d) for j in range(i)]
    tensors = np.array([*map(np.diag, diagonals), *(np.sqrt(d / 2) * (p + p.T) for p in pairs)])

    def ratio(coefficients: Array) -> float:
        along = np.linalg.eigvalsh(np.tensordot(coefficients, tensors, 1))
        return float(np.expm1(np.ptp(along)))

    def sentence(coefficients: Array) -> str:
        names = ", ".join(f'"D_{axis}"' for axis in "xyz"[:d])
        return (
            f"D depends on the direction, by about {ratio(coefficients):.0%}. Put `diffusivity = "
            f"[{names}]` in [equation], with their ranges in [unknowns]."
        )

    def note(coefficients: Array) -> str:
        return (
            f"D seems to depend on the direction, by about {ratio(coefficients):.1%}. The estimate "
            "is of its mean over the axes."
        )

    def columns(anchor: Anchor) -> Array:
        term = partial(anchor.system.entries_of, "diffusion", anchor.diffusivity)
        return anchor.along([term(constant=each) for each in tensors])

    limit = Limit(GREATEST_VARIATION, sentence, alters_target=True)
    return Effect("D by direction", _slab(len(tensors), 5e-3, 0.5), columns, limit=limit, note=note)


def _flow(experiment: Experiment) -> Effect:
    """A uniform velocity, by its Peclet number across the domain."""
    axes = range(experiment.domain.dimension)

    def columns(anchor: Anchor) -> Array:
        speed = anchor.system.mean(anchor.diffusivity) / experiment.diameter
        return anchor.along([anchor.system.entries_of("advection", speed, axis=k) for k in axes])

    def about(peclet: Array) -> str:
        axis = int(np.abs(peclet).argmax())
        towards = f"{'larger' if peclet[axis] > 0 else 'smaller'} {'xyz'[axis]}"
        return f"a flow towards {towards}, with a Peclet number near {np.linalg.norm(peclet):.2g}"

    def sentence(peclet: Array) -> str:
        names = ", ".join(f'"v_{axis}"' for axis in "xyz"[: len(axes)])
        return (
            f"The readings call for {about(peclet)}. Put `velocity = [{names}]` in [equation], "
            "with a range for each in [unknowns]."
        )

    return Effect(
        "flow",
        _slab(len(axes), 0.01, 5),
        columns,
        limit=Limit(GREATEST_PECLET, sentence),
        note=lambda peclet: f"The readings suggest {about(peclet)}. The fit allows for it.",
    )


def _curvature() -> Effect:
    """x is a radius: the Laplacian gains (k/x) du/dx, with k = 1 or 2."""

    def columns(anchor: Anchor) -> Array:
        speed = -anchor.diffusivity / anchor.system.space.interior.points[:, 0]
        return anchor.along([anchor.system.entries_of("advection", speed, axis=0)])

    def sentence(k: Array) -> str:
        return (
            "The readings spread as if x were a radius. If it is, put `geometry = "
            f'"{"sphere" if k[0] > 1.5 else "cylinder"}"` in [domain].'
        )

    prior = Block.spike_and_slab(np.ones(1), 0.5, 2, 0.99)
    return Effect("radial geometry", prior, columns, limit=Limit(GREATEST_TAPER, sentence))


def _walls(equation: Equation, mesh: Mesh) -> Indices:
    """The facets that are taken to let nothing through."""
    kinds = ("value", "flux", "transfer", "inferred")
    used = np.vstack([mesh.exterior[:0], *(each.facets(mesh) for each in equation.of_kind(*kinds))])
    return mesh.exterior[~np.isin(mesh.exterior @ [4, 1], used @ [4, 1])]


def _leaks(experiment: Experiment, count: int) -> Effect:
    """A transfer of either sign through the walls, which may vary linearly along them."""
    centre, diameter = experiment.domain.bounds.mean(axis=1), experiment.diameter

    def columns(anchor: Anchor) -> Array:
        system, rule = anchor.system, anchor.system.space.interior
        capacity = system.terms.density / np.maximum(
            experiment.equation.radial(rule.points), 1e-300
        )
        unit = system.mean(capacity * anchor.diffusivity) / diameter
        term = partial(
            system.entries_of, "transfer", facets=_walls(experiment.equation, system.space.mesh)
        )

        def shape(k: int, x: Array) -> Array:
            return unit * (2 * (x - centre)[:, k - 1] / diameter if k else np.ones(len(x)))

        return anchor.along([term(partial(shape, k)) for k in range(count)])

    def sentence(biot: Array) -> str:
        return (
            "Something passes through a boundary that is taken to have no flux. If the sample goes "
            'on beyond it, put `boundary = "data"` in [equation]. If it is lost there, give that '
            'boundary `{ transfer = "h" }`, with a range for h in [unknowns].'
        )

    def note(biot: Array) -> str:
        return "A little seems to pass through a boundary without flux. The fit allows for it."

    limit = Limit(GREATEST_BIOT, sentence)
    return Effect("leaking walls", _slab(count, 1e-3, 3), columns, limit=limit, note=note)


def _absorption(experiment: Experiment, plan: Plan) -> Effect:
    """f moves freely, without its link: from what is stated, or below its floor."""
    shapes, prior = _shapes(experiment), experiment.prior
    typical = max(plan.rate, 1 / experiment.duration)
    bounded = prior.form == "field" and not prior.is_stated

    def columns(anchor: Anchor) -> Array:
        values, evaluation = (
            typical * shapes(anchor.system.space.interior.points),
            anchor.evaluation,
        )
        nothing = np.zeros((len(values), len(evaluation.numbers)))
        return anchor.of_vectors(evaluation.trajectory.tangent(nothing, values))

    def depth(anchor: Anchor, coefficients: Array) -> float:
        """How far below its floor f goes, in the root mean square."""
        f = (anchor.evaluation.absorption - prior.f_min) / typical
        f += coefficients @ shapes(anchor.system.space.interior.points)
        return float(np.sqrt(anchor.system.mean(np.minimum(f, 0) ** 2)))

    def sentence(coefficients: Array) -> str:
        if bounded or (plan.modes and -coefficients[0] > np.linalg.norm(coefficients[1:])):
            return growth_sentence(
                prior.f_min, prior.f_min - typical * float(np.linalg.norm(coefficients))
            )
        stated = {"constant": "constant", "known": "as stated", "field": "as its prior has it"}
        return (
            f"The model does not fit: the absorption is not {stated[prior.form]}. Put "
            '`absorption = "field"` in [prior], and nothing else about f.'
        )

    sd = (1 + shapes.eigenvalues * (experiment.diameter / 6) ** 2) ** -0.5
    limit = Limit(GREATEST_RATE, sentence, depth if bounded else None)
    return Effect(FORM_OF_F, _slab(sd, 2e-3, 3), columns, limit=limit)


def growth_sentence(floor: float, wanted: float) -> str:
    return (
        f"The model does not fit: the readings call for an absorption below {floor:g}, that is for "
        "growth instead of loss. Look for a source or a wrong ambient level, or allow growth with "
        f"`f_min = {floor + 3 * (wanted - floor):.1g}` in [prior]."
    )


def _ambient(experiment: Experiment) -> Effect:
    """A rise of the level acts as a steady load, from f and from any transfer."""

    def response(times: Array, rates: Array, tau: float) -> Array:
        return ((rates + 1 / tau) * -np.expm1(-np.outer(times, rates)) / rates)[:, None]

    def columns(anchor: Anchor) -> Array:
        evaluation, system = anchor.evaluation, anchor.system
        propagator, forward = evaluation.propagator, evaluation.model
        operator = system.operator(evaluation.numbers, evaluation.absorption)
        load = system.multiply(operator, np.ones((1, system.size)))
        seen = forward.sensors(propagator.expand(propagator.solve(propagator.tau * load)))
        histories = forward.expansion.coefficients(response, experiment.times)[..., 0]
        return (anchor.basis.coefficients(histories).T @ seen[:, 0])[None]

    def about(rise: Array) -> str:
        return f"an ambient level near {experiment.equation.ambient + rise[0]:.3g}"

    def sentence(rise: Array) -> str:
        return (
            f'The readings call for {about(rise)}. Correct `ambient`, or put `ambient = "level"` '
            "in [equation], with a range for level in [unknowns]."
        )

    return Effect(
        "ambient",
        _slab(1, experiment.spread / 300, 3 * experiment.spread),
        columns,
        limit=Limit(experiment.spread, sentence),
        note=lambda rise: f"The readings suggest {about(rise)}. The fit allows for it.",
    )


def _size(label: str) -> Effect:
    """One stated input, less the ambient level, is larger by some share."""

    def columns(anchor: Anchor) -> Array:
        own = 1.0 * (np.array(anchor.evaluation.model.forcing.labels) == label)
        return anchor.evaluation.shown_of(own, anchor.basis.reduce)[None]

    def about(share: Array) -> str:
        way = "larger" if share[0] > 0 else "smaller"
        return f"`{label}` is {abs(share[0]):.1%} {way} than stated"

    def sentence(share: Array) -> str:
        return (
            f"The readings say that {about(share)}. Correct it, or multiply it by `size`, with "
            "`size = [0.1, 10]` in [unknowns]."
        )

    return Effect(
        f"size of {label}",
        _slab(1, 3e-3, 0.3),
        columns,
        limit=Limit(GREATEST_MISSTATEMENT, sentence),
        note=lambda share: f"The readings suggest that {about(share)}. The fit allows for it.",
        sensitivities=lambda pull, testable: {} if testable else {f"size of {label}": -pull[0]},
    )


def _immobile_columns(anchor: Anchor) -> Array:
    """Once this is included, the forward map takes the fraction over."""
    return anchor.basis.reduce[:, CONSTANT, None] * anchor.evaluation.start - anchor.solution[None]
