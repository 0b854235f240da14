"""Kernels on the unit ball: the built-in ones, or a formula."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import ndimage

from fempde.arrays import Array
from fempde.errors import InputError
from fempde.inputs.formula import Formula
from fempde.inputs.messages import listed, shown
from fempde.spde.checks import require_count
from fempde.spde.law import SpectralLaw, law_of

DEFAULT_KERNEL = "laplacian"
BUILT_IN = {
    "polynomial": "(1 - r^2)^6",
    "laplacian": "(1 - r^2)^4 * ((10 + {d})*r^2 - {d})",
    "bump": "x * exp(-12/(1 - x^2)) * (6*(1 + 3*x^2)*(1 - x^2) - (1 + x^2)*(1 - x^2)^2 - 48*x^2)"
    " / (1 - x^2)^6",
}
_SYMBOLS = {"P": "polynomial", "P''": "laplacian", "Lap P": "laplacian", "B'''": "bump"}
_GRID_CELLS = {1: 4096, 2: 256, 3: 80}
_ROUGHENING = 1.2  # ||Lap K||^2 on a grid over that on one twice as coarse; a kink gives 2
_NEGLIGIBLE_MOMENT = 1e-4  # of Int |K|


@dataclass(frozen=True, eq=False)
class Kernel:
    """K, of L2 norm 1 and zero outside the unit ball. Make one with `Kernel.of`."""

    name: str
    dimension: int
    formula: Formula
    scale: float
    law: SpectralLaw
    has_mass: bool  # Int K is not zero
    is_laplacian: bool  # K = Lap K0 with K0 of compact support, as the proxy estimator needs

    @staticmethod
    def of(
        given: str | Kernel = DEFAULT_KERNEL, dimension: int = 1, where: str = "kernel"
    ) -> Kernel:
        """A normalised kernel.

        Args:
            given: a built-in name, or a formula in x, y, z and r = |x|.
            dimension: of the space.
            where: what messages call it.
        """
        require_count(1, 3, dimension=dimension)
        if not isinstance(given, Kernel):
            return _make(given.strip(), dimension, where)
        if given.dimension != dimension:
            raise InputError(f"{where}: it is made for {given.dimension}D, not {dimension}D.")
        return given

    def __call__(self, points: Array) -> Array:
        """The values at points of shape (n, dimension)."""
        return self.scale * _evaluate(self.formula, points)

    def laplacian(self, points: Array) -> Array:
        step = 1e-4  # balances the differences' truncation against rounding
        shifts = step * np.eye(self.dimension)
        around = sum(self(points + shift) + self(points - shift) for shift in shifts)
        return (around - 2 * self.dimension * self(points)) / step**2


def without_moments(values: Array, points: Array, weights: Array | float, linear: bool) -> Array:
    """The nearest values in the unit ball whose sums against 1, and x if `linear`, are zero."""
    powers = np.column_stack([np.ones(len(points)), points])[:, : None if linear else 1]
    bumps = powers * np.maximum(1 - (points**2).sum(axis=1), 0)[:, None] ** 4
    tests = powers.T * weights
    return values - bumps @ np.linalg.lstsq(tests @ bumps, tests @ values)[0]


@lru_cache(maxsize=32)
def _make(text: str, dimension: int, where: str) -> Kernel:
    name = _SYMBOLS.get(text, text)
    formula = _parse(name, dimension, where)
    axis, spacing = np.linspace(-1, 1, _GRID_CELLS[dimension] + 1, retstep=True)
    shape = (len(axis),) * dimension
    points = np.stack(np.meshgrid(*[axis] * dimension, indexing="ij"), -1).reshape(-1, dimension)
    values = _evaluate(formula, points)
    peak = np.abs(values).max()
    if not 1e-300 < peak < np.inf:
        raise InputError(f"{where}: {shown(text)} must be finite, and not zero, where r < 1.")
    values = values / peak
    roughness = _roughness(values.reshape(shape), spacing)
    coarse = values.reshape(shape)[(slice(None, None, 2),) * dimension]
    if not coarse.any() or roughness > _ROUGHENING * _roughness(coarse, 2 * spacing):
        raise InputError(
            f"{where}: {shown(text)} is not smooth enough. A kernel needs two derivatives, with no "
            f"jump, kink or detail under {8 * spacing:.1g} wide, and it and its slope must vanish "
            "at r = 1. Multiplying by (1 - r^2)^4 sees to the edge."
        )
    moments = np.abs(values @ _harmonics(points)) / np.abs(values).sum()
    has_mass = bool(moments[0] > _NEGLIGIBLE_MOMENT)
    is_laplacian = bool(moments.max() <= _NEGLIGIBLE_MOMENT)
    if not has_mass:
        values = without_moments(values, points, 1.0, is_laplacian)
    highest = min(max(200, 30 * roughness**0.25), np.pi / spacing)
    law = law_of(values.reshape(shape), spacing, highest)
    scale = 1 / (peak * np.sqrt(values @ values * spacing**dimension))
    return Kernel(name, dimension, formula, scale, law, has_mass, is_laplacian)


def _parse(name: str, dimension: int, where: str) -> Formula:
    if name == "bump" and dimension > 1:
        raise InputError(f"{where}: the bump kernel is for 1D. Use 'laplacian' or a formula.")
    if name.isalpha() and len(name) > 2 and name not in BUILT_IN:
        raise InputError(
            f"{where}: {shown(name)} is unknown. Give a formula, or one of {listed(BUILT_IN)}."
        )
    text = BUILT_IN[name].format(d=dimension) if name in BUILT_IN else name
    formula = Formula(text, ("x", "y", "z", "r"), where)
    formula.require_only([*"xyz"[:dimension], "r"])
    return formula


def _evaluate(formula: Formula, points: Array) -> Array:
    radius = np.linalg.norm(points, axis=1)
    inside = radius < 1 - 1e-12
    values = np.zeros(len(points))
    values[inside] = formula(r=radius[inside], **dict(zip("xyz", points[inside].T)))
    return values


def _roughness(samples: Array, spacing: float) -> float:
    """||Lap K||^2 / ||K||^2 by differences. It grows on finer grids unless K is in H^2."""
    second = ndimage.laplace(np.pad(samples, 1), mode="constant") / spacing**2
    return float((second**2).sum() / (samples**2).sum())


def _harmonics(points: Array) -> Array:
    """1, x and some generic harmonic functions. Only a Laplacian is orthogonal to them all."""
    columns = [np.ones(len(points)), *points.T]
    dimension = points.shape[1]
    for angle in (0.4, 1.3, 2.9) if dimension > 1 else ():
        frame = np.linalg.qr(np.cos(angle * np.arange(dimension**2) ** 2).reshape(dimension, -1))[0]
        columns.append(np.exp(points @ (2 * frame[0] + 2j * frame[1])))
    return np.column_stack(columns)
