"""The reaction's posterior from a record of a path in 1D, whatever made it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
import scipy.sparse as sp
from scipy import linalg, special, stats

from fempde.arrays import Array
from fempde.errors import InputError
from fempde.inputs.observations import Observations
from fempde.spde.checks import ALARM, CONTRADICTION
from fempde.spde.equation import HeatEquation, Scheme
from fempde.spde.gaussian import Normal
from fempde.spde.measurements import frames_of, grid_of
from fempde.spde.reaction import ReactionPosterior
from fempde.spde.wavelets import WaveletPrior
from fempde.spde.weak_form import (
    CORRECTED,
    DIFFUSION,
    LINEAR_TERMS,
    SAMPLE,
    VARIED,
    Moments,
    WeakForm,
    blurring,
)

LEARNABLE = ("range", "amplitude", "smoothness")
FEWEST_NODES, FEWEST_FRAMES = 32, 32
RARE = 1e-4  # the share of readings, at each end, that does not count towards a learned range
MARGIN = 0.15  # of that range, added at each end, where the periodic wavelets wrap round
CORRECTION_SD = 1.0  # relative to D. Differences, elements and Euler's schemes need up to 1
COARSE = 0.5  # the variogram of neighbours beyond which the readings are no fine record
LEAST_TESTED = 0.3  # the share of the line that must lie clear of its ends
DECISIVE = 5.0  # the log of a Bayes factor against the stated amplitude and smoothness
SMOOTHNESSES = (1.0, 2.0, 4.0)
AMPLITUDES = 20  # tried, from one that barely moves X in the record to one that moves it at once
RIDGE = 1e-7  # relative; it quiets the equations of wavelets that the path all but misses


def recorded_reaction_posterior(
    observations: Observations,
    equation: HeatEquation | None = None,
    prior: WaveletPrior | None = None,
    scheme: Scheme | None = None,
    *,
    learn: Collection[str] | None = None,
) -> ReactionPosterior:
    """The posterior of f from readings that may be noisy, and from any consistent scheme or none.

    Args:
        observations: readings on a regular grid in 1D, at equally spaced times, with no gaps.
        equation: its diffusivity is used, and nothing else. By default D is fitted with f.
        prior: of f. Unless it has a trend, it is given a wide one.
        scheme: its implicitness, if it is known, makes the equations a little more exact.
        learn: which of the prior's "range", "amplitude" and "smoothness" to take from the
            readings. By default all if no prior is given, and otherwise none.
    """
    if learn is None:
        learn = LEARNABLE if prior is None else ()
    if not set(learn) <= set(LEARNABLE):
        raise InputError(f"learn must list some of {LEARNABLE}, not {learn!r}.")
    implicitness = 0.5 if scheme is None or scheme.implicitness is None else scheme.implicitness
    try:
        return _posterior(observations, equation, prior or WaveletPrior(), implicitness, learn)
    except InputError as error:
        raise InputError(f"{observations.source}: {error}") from None


@dataclass(frozen=True, eq=False)
class _Equations:
    """The moments' Gaussian likelihood. Coefficients are in the units of nodes and frames."""

    moments: Moments
    correction_sd: float

    @cached_property
    def _sides(self) -> dict[bool, Array]:
        return {varied: self._whitened(varied) for varied in (False, True)}

    def _whitened(self, varied: bool) -> Array:
        """The matrix, `later` and the response side by side, with errors of unit variance."""
        moments, kept = self.moments, np.ones(len(self.moments.response), dtype=bool)
        kept[VARIED] = varied
        variances = moments.covariance.diagonal().copy()
        variances[LINEAR_TERMS:] = variances[LINEAR_TERMS:].mean()
        root = np.linalg.cholesky((moments.covariance + RIDGE * np.diag(variances))[kept][:, kept])
        sides = np.column_stack([moments.matrix, moments.later, moments.response])[kept]
        return linalg.solve_triangular(root, sides, lower=True)

    def solve(
        self, sd: Array, diffusion: float | None, varied: bool = False
    ) -> tuple[Array, Array, float]:
        """The posterior mean, covariance and log evidence, where f's terms have the prior `sd`."""
        size, sides = len(self.moments.response), self._sides[varied]
        matrix, later, response = sides[:, :size], sides[:, size:-1], sides[:, -1]
        # A flat prior is one that is a thousand times wider than the corrections'.
        scales, mean = np.r_[np.full(LINEAR_TERMS, 1e3 * self.correction_sd), sd], np.zeros(size)
        scales[CORRECTED] = self.correction_sd
        scales[VARIED] *= varied
        if diffusion is not None:
            mean[DIFFUSION], scales[DIFFUSION] = diffusion, 0
        left, singular, right = np.linalg.svd(matrix * scales)
        projected = (response - matrix @ mean) @ left
        shrinkage = 1 / (1 + singular**2)
        gain = (scales * right[: len(singular)]).T * (singular * shrinkage)
        mean += gain @ projected
        root = (scales * right).T * np.sqrt(np.r_[shrinkage, np.ones(size - len(singular))])
        # Schemes, and nature, let f act up to half a frame earlier or later.
        shift = gain @ (later @ mean @ left) / 2
        evidence = (np.log(shrinkage).sum() - shrinkage @ projected**2) / 2
        return mean, root @ root.T + np.outer(shift, shift), float(evidence)


def _posterior(
    observations: Observations,
    equation: HeatEquation | None,
    prior: WaveletPrior,
    implicitness: float,
    learn: Collection[str],
) -> ReactionPosterior:
    dt, spacing, path = _path(observations)
    unit, stated, shape = dt / spacing**2, None, np.ones(path.shape[1] - 1)
    if equation is not None:
        x = observations.sensors
        thetas = equation.diffusivity_at((x[1:] + x[:-1]) / 2)
        stated, shape = float(thetas.mean() * unit), thetas / thetas.mean()
    form = WeakForm(path, shape, implicitness)
    if np.mean(form.taper**2) < LEAST_TESTED:
        raise InputError(
            f"times {dt:.3g} apart are too coarse for the reaction: diffusion crosses much of the "
            "line from one to the next. It needs faster frames, or a longer line."
        )
    low, high = np.quantile(path[:: path.size // SAMPLE + 1], [RARE, 1 - RARE])
    low, high = float(low - MARGIN * (high - low)), float(high + MARGIN * (high - low))
    if "range" in learn:
        prior = replace(prior, bounds=(low, high))
    # A reaction of this amplitude would carry X across its range within a block.
    widest = (high - low) * float(np.ptp(prior.bounds)) ** 0.5 / (form.length * dt)
    prior = replace(prior, trend=prior.trend or widest)
    half = (prior.knots[1] - prior.knots[0]) / 2
    edges = prior.bounds[0] - half, prior.bounds[1] + half
    visits = np.histogram(path, len(prior.knots), edges)[0].astype(float)
    if not visits.any():
        raise InputError(f"the path never enters the prior's range, {list(prior.bounds)}.")
    knots, beyond = _beyond(prior, low, high)
    moments = form.moments(knots, np.hstack([prior.basis(knots), beyond]))
    typical = stated or form.spread / form.length
    equations = _Equations(moments, CORRECTION_SD * typical)

    def scales(prior: WaveletPrior) -> Array:
        return dt * np.r_[prior.sd, np.full(beyond.shape[1], widest)]

    amplitudes = np.geomspace(1e-3 * widest / len(form.starts), widest, AMPLITUDES)
    prior, mean, covariance, doubts = _averaged(
        prior, learn, amplitudes, lambda each: equations.solve(scales(each), stated)
    )
    doubts += _grid_doubts(form)
    doubts += _diffusion_doubts(equations, scales(prior), stated, unit)
    if not doubts and form.steadiness(moments, mean) < ALARM:
        doubts.append(
            "The readings hold a steady pattern that diffusion and a reaction in u do not explain, "
            "such as a background or a source. It biases f: subtract a background first."
        )
    fitted = Normal(
        float(mean[DIFFUSION]) / unit, float(covariance[DIFFUSION, DIFFUSION]) ** 0.5 / unit
    )
    own = slice(LINEAR_TERMS, LINEAR_TERMS + len(prior.sd))
    shift = _pixel_shift(prior, mean[own], visits, form.pixel_variance)
    return ReactionPosterior(
        prior,
        mean[own] / dt,
        (covariance[own, own] + np.outer(shift, shift)) / dt**2,
        sp.csr_array(sp.diags_array(dt * spacing * visits)),
        float(1 - visits.sum() / path.size),
        fitted if stated is None else None,
        tuple(doubts),
    )


def _path(observations: Observations) -> tuple[float, float, Array]:
    """dt, the spacing, and the readings by (frame, node)."""
    if observations.sensors.shape[1] != 1:
        raise InputError("the reaction can be inferred in 1D only: beyond it X is no function.")
    dt, frames = frames_of(observations)
    (spacing,), places = grid_of(observations.sensors)
    if np.isnan(frames).any() or places.max() + 1 != len(frames):
        raise InputError("the reaction needs a whole grid at every time, but readings are missing.")
    if len(frames) < FEWEST_NODES or frames.shape[1] < FEWEST_FRAMES:
        raise InputError(
            f"there are {len(frames)} positions and {frames.shape[1]} times, and the reaction "
            f"needs {FEWEST_NODES} and {FEWEST_FRAMES}."
        )
    if not (np.ptp(frames, axis=1).any() and np.ptp(frames, axis=0).any()):
        raise InputError("the readings must vary in time and in space, as noise drives them to.")
    return dt, float(spacing), np.ascontiguousarray(frames.T)


def _beyond(prior: WaveletPrior, low: float, high: float) -> tuple[Array, Array]:
    """Knots from `low` to `high`, and a quadratic on each side that the prior's range leaves out.

    The reaction there is fitted and then forgotten, so that it does not bias the rest.
    """
    knots = np.linspace(low, high, len(prior.knots))
    excesses = (np.array([prior.bounds[0] - knots, knots - prior.bounds[1]]) / (high - low)).clip(0)
    powers = [(each > 0) * each**power for each in excesses if each.any() for power in range(3)]
    return knots, np.reshape(powers, (-1, len(knots))).T / np.sqrt(np.ptp(prior.bounds))


def _averaged(
    prior: WaveletPrior,
    learn: Collection[str],
    amplitudes: Array,
    solve: Callable[[WaveletPrior], tuple[Array, Array, float]],
) -> tuple[WaveletPrior, Array, Array, list[str]]:
    """The typical prior, the mean and covariance over those that `learn` allows, and any doubt."""
    tried = list(product({prior.amplitude, *amplitudes}, {prior.smoothness, *SMOOTHNESSES}))
    solved = [solve(replace(prior, amplitude=a, smoothness=s)) for a, s in tried]
    means, covariances, evidences = map(np.array, zip(*solved))
    amplitude, smoothness = np.array(tried).T
    allowed = np.isin(amplitude, amplitudes if "amplitude" in learn else prior.amplitude)
    allowed &= np.isin(smoothness, SMOOTHNESSES if "smoothness" in learn else prior.smoothness)
    # Flat in the amplitude's square root. Flat in its logarithm would collapse to zero.
    weights = special.softmax(np.where(allowed, evidences + np.log(amplitude) / 2, -np.inf))
    mean = weights @ means
    covariance = np.tensordot(weights, covariances, 1) + (means - mean).T * weights @ (means - mean)
    typical = replace(
        prior, amplitude=float(weights @ amplitude), smoothness=float(weights @ smoothness)
    )
    best, doubts = evidences.argmax(), []
    wider = amplitude[best] > prior.amplitude or smoothness[best] < prior.smoothness
    if wider and evidences[best] > evidences[allowed].max() + DECISIVE:
        doubts.append(
            "The reaction is larger or rougher than the prior allows: the readings call for an "
            f"amplitude of {amplitude[best]:.2g} and a smoothness of {smoothness[best]:g}. "
            "Leave both out to have them learned."
        )
    return typical, mean, covariance, doubts


def _pixel_shift(prior: WaveletPrior, mean: Array, visits: Array, variance: float) -> Array:
    """How the coefficients would differ, were each reading a mean over its pixel."""
    change = blurring(prior.knots, (prior.table @ mean)[:, None], variance)[:, 0]
    weights = np.sqrt(visits)
    scaled = weights[:, None] * prior.table * prior.sd
    return prior.sd * np.linalg.lstsq(scaled, weights * change, rcond=RIDGE)[0]


def _grid_doubts(form: WeakForm) -> list[str]:
    causes = {
        "Successive frames": (form.variogram(1), "faster frames"),
        "Neighbouring readings": (form.variogram(0, 1), "a finer grid"),
    }
    return [
        f"{what} have a correlation of only {1 - variogram:.2f}, so they miss much of what the "
        f"reaction acts on. It needs {remedy}, or less noise."
        for what, (variogram, remedy) in causes.items()
        if variogram > COARSE
    ]


def _diffusion_doubts(
    equations: _Equations, sd: Array, stated: float | None, unit: float
) -> list[str]:
    mean, covariance, _ = equations.solve(sd, None, varied=True)
    square = mean[VARIED] @ np.linalg.solve(covariance[VARIED, VARIED], mean[VARIED])
    if stats.chi2.sf(square, len(mean[VARIED])) < ALARM:
        return [
            "The diffusivity varies along the line in a way that is not stated, which biases f. "
            "Estimate its profile, and state it as a formula in x."
        ]
    mean, covariance, _ = equations.solve(sd, None)
    value, error = mean[DIFFUSION], np.sqrt(covariance[DIFFUSION, DIFFUSION])
    if stated is not None and abs(value - stated) > CONTRADICTION * error:
        return [
            f"The diffusivity is stated as {stated / unit:.3g}, but the readings show "
            f"{value / unit:.3g}. That biases f: leave it out to have it fitted."
        ]
    if stated is None and value < CONTRADICTION * error:
        return ["The readings barely show diffusion. The record is too short, coarse or noisy."]
    return []
