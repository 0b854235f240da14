"""A basis for boundary values that are inferred: g = Sum b_ak G_a(x) cos(omega_k t + phase_k)."""

from dataclasses import dataclass

import numpy as np

from fempde.arrays import Array, Indices
from fempde.domain.mesh import Mesh
from fempde.pde.expansion import Expansion
from fempde.pde.quadrature import over_facet
from fempde.pde.signals import Signals

MOST_LANDMARKS = 600
MARGIN = 0.1  # the cosines run this share of the record past each end, so g's slope there is free


def boundary_shapes(mesh: Mesh, facets: Indices, count: int, points: Array) -> Array:
    """The G_a at the points: 1, and then eigenfunctions of a centred Matern kernel on the facets.

    The kernel's own first is not quite constant, and u is often far from zero all over.
    """
    groups = [(facets[facets[:, 1] == k, 0], k) for k in range(mesh.dimension + 1)]
    rules = [over_facet(mesh, cells, k, 4) for cells, k in groups if len(cells)]
    landmarks = np.unique(np.vstack([rule.points for rule in rules]), axis=0)
    if len(landmarks) > MOST_LANDMARKS:
        landmarks = np.random.default_rng(0).permutation(landmarks)[:MOST_LANDMARKS]

    def distances(x: Array) -> Array:
        return np.linalg.norm(landmarks[:, None] - x, axis=-1) / mesh.diameter

    def kernel(x: Array) -> Array:
        r = 3 * distances(x)
        return (1 + r) * np.exp(-r)

    if mesh.dimension == 1:  # the ends of a rod have nothing to do with each other
        return 1.0 * (distances(points) < 1e-6)
    # A slight tilt parts the equal eigenvalues of a symmetric boundary, the same way in any units.
    tilt = 1 + 1e-3 * (landmarks - landmarks[0]) @ np.sqrt(2 + np.arange(points.shape[1])) / (
        mesh.diameter
    )
    own = kernel(landmarks)
    centring = np.diag(tilt) - tilt / len(tilt)
    strengths, vectors = (
        each[..., :-count:-1] for each in np.linalg.eigh(centring @ own @ centring.T)
    )
    weights = np.sqrt(len(landmarks)) * (vectors / strengths).T @ centring
    shapes = weights @ (kernel(points) - own.mean(axis=1, keepdims=True))
    return np.vstack([np.ones(len(points)), shapes])


@dataclass(frozen=True)
class Waves:
    """The time factors, and the exact response to them.

    The part of G_a that decays at rate lam answers exp(i omega t) with
    (lam + 1/tau)/(lam + i omega) times (exp(i omega t) - exp(-lam t)). So a sensor sees
    a combination of cosines, sines and decays that are the same for every sensor.
    """

    count: int
    span: float

    @property
    def frequencies(self) -> Array:
        return np.pi * np.arange(self.count) / ((1 + 2 * MARGIN) * self.span)

    def __call__(self, times: Array) -> Array:
        """By (time, wave)."""
        return np.cos(np.outer(times + MARGIN * self.span, self.frequencies))

    def pulses(self, times: Array) -> Array:
        """The coefficients of a narrow pulse of unit area at each time."""
        k = np.arange(self.count)
        taper = np.where(k, 2, 1) * np.cos(np.pi / 2 * k / self.count) ** 2
        return self(times) * taper / ((1 + 2 * MARGIN) * self.span)

    def gains(self, rates: Array, tau: float) -> Array:
        """By (wave, rate), with the phase that the margin gives."""
        omega = self.frequencies[:, None]
        return np.exp(1j * omega * MARGIN * self.span) * (rates + 1 / tau) / (rates + 1j * omega)

    @property
    def probes(self) -> Indices:
        """A few of the waves, which stand for all when an expansion is chosen."""
        return np.unique([0, self.count // 16, self.count // 4, self.count - 1])

    def probe_responses(self, times: Array, rates: Array, tau: float) -> Array:
        turning = np.exp(1j * np.outer(times, self.frequencies[self.probes]))[..., None]
        moving = turning - np.exp(-np.outer(times, rates))[:, None]
        return (self.gains(rates, tau)[self.probes] * moving).real


class WaveResponse:
    """How the coefficients b, by (shape, wave), mix the shapes' vectors v_j into amplitudes."""

    def __init__(self, waves: Waves, expansion: Expansion) -> None:
        self.waves, self.expansion = waves, expansion
        gains = waves.gains(expansion.rates, expansion.tau)
        self._steady, self._transient = gains @ expansion.to_series, -gains.real

    def histories(self, times: Array) -> Array:
        """The cosines, the sines and the decays, by (time, function)."""
        angles, ages = (
            np.outer(times, self.waves.frequencies),
            np.outer(times, self.expansion.rates),
        )
        return np.hstack([np.cos(angles), np.sin(angles), np.exp(-ages)])

    def mixing(self, coefficients: Array) -> Array:
        """The matrix from the vectors, by (term, shape), to the amplitude of each function."""
        b = coefficients.reshape(-1, self.waves.count)
        decays = (b @ self._transient).T[:, None] * self.expansion.to_series[..., None]
        steady, by_wave = self._steady[..., None], b.T[:, None]
        mixing = np.concatenate([by_wave * steady.real, by_wave * -steady.imag, decays])
        return mixing.reshape(len(mixing), -1)

    def amplitudes(self, coefficients: Array, seen: Array) -> Array:
        """`mixing` times the vectors by (term, shape, sensor), for many sets of coefficients."""
        b = coefficients.reshape(len(coefficients), -1, self.waves.count)
        used = np.flatnonzero(b.any(axis=(0, 2)))  # few, in a block of a Jacobian
        b, seen = b[:, used], seen[:, used]
        factors = (b, self._steady.real), (b, -self._steady.imag)
        parts = [
            weights.transpose(2, 0, 1) @ np.tensordot(series, seen, 1)
            for weights, series in (*factors, (b @ self._transient, self.expansion.to_series))
        ]
        return np.concatenate(parts).swapaxes(0, 1)

    def mixing_transposed(self, weights: Array) -> Array:
        count = self.waves.count
        by_term = weights.reshape(len(weights), self.expansion.terms, -1)
        cosines, sines, decays = np.split(by_term, [count, 2 * count])
        steady = self._steady[:, None]
        by_wave = (steady.real @ cosines - steady.imag @ sines)[:, 0]
        by_rate = (self.expansion.to_series[:, None] @ decays)[:, 0]
        return (by_wave + self._transient @ by_rate).T.ravel()


@dataclass(frozen=True, eq=False)
class HeldResponse:
    """As `WaveResponse`, for time factors that are given, and so have no coefficients."""

    signals: Signals
    expansion: Expansion

    def histories(self, times: Array) -> Array:
        def response(times: Array, rates: Array, tau: float) -> Array:
            return self.signals.convolved(times, rates) * (rates + 1 / tau)

        return self.expansion.coefficients(response, times).reshape(len(times), -1)

    def mixing(self, coefficients: Array) -> Array:
        return np.eye(self.expansion.terms * self.signals.powers.shape[2])
