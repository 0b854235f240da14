"""Draws from the posterior: by the sampler, or from the Laplace approximation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fempde.arrays import Array
from fempde.bayes.diagnostics import GREATEST_RHAT, Diagnostics
from fempde.bayes.gaussian import Likelihood, Quadratic
from fempde.bayes.laplace import profile_heights, recentre
from fempde.bayes.mixture import Mixture
from fempde.bayes.sampler import Sampler
from fempde.inference.checks import identifiability
from fempde.inference.jumps import timing_sd
from fempde.inference.mode import Mode
from fempde.inference.surrogate import Surrogate, checked_surrogate, worth_reducing
from fempde.inference.unlinked import shear_response, sheared
from fempde.runtime.ranks import generator

QUANTILES = 4000
PARABOLA = (1.6, 2.5)  # what the profile may reach where a parabola reaches 2


@dataclass(frozen=True, eq=False)
class Draws:
    x: Array  # (chain, draw, coordinate)
    hypers: Array  # (chain, draw, hyperparameter of F)
    first: Array  # the first coordinate: those draws, or its exact quantiles
    gradients: int
    doubts: tuple[str, ...]
    bias: float  # of a surrogate for the full model, in sd of theta
    blur: float  # a further sd of the first coordinate, from the timing of jumps
    diagnostics: Diagnostics | None = None
    acceptance: float | None = None
    failures: int = 0


class Posterior:
    """The posterior about a mode, in the coordinates in which it is nearest to a Gaussian."""

    def __init__(self, mode: Mode, saved: dict[str, Any] | None, *, many: bool) -> None:
        """`many` says that enough gradients are to come to repay a surrogate."""
        self.mode, self.prior, self.groups = mode, mode.model.prior, mode.model.groups
        self._saved = saved
        self._response = shear_response(mode) if saved is None else saved["response"]
        self._blur = timing_sd(mode) if saved is None else saved["blur"]
        self._aim_at(mode.likelihood)
        self._surrogate: Surrogate | None = None
        self._bias = 0.0
        if saved is not None and saved["correction"] is not None:
            self._surrogate = Surrogate.about(mode, Quadratic(**saved["correction"]))
            self._bias = saved["bias"]
        elif saved is None and worth_reducing(mode, many=many):
            self._surrogate, self._bias = checked_surrogate(mode, self._position)
        self._aim_at(self._surrogate or mode.likelihood)

    def approximate(self, draws: int, chains: int, seed: int) -> Draws:
        """The Laplace approximation about the posterior's mean, over the hyperparameters of F."""
        quadratic, gradients = self._recentred(seed)
        mixture, each = Mixture.about(quadratic, self.prior, self.mode.hyper), -(-draws // chains)
        nodes, y = mixture.draw(chains * each, generator(seed, 2))
        x = self._position(y.reshape(chains, each, -1))
        first = mixture.first_quantiles(QUANTILES) + x[..., 0].mean() - y[:, 0].mean()
        hypers = mixture.hypers[nodes].reshape(chains, each, mixture.hypers.shape[1])
        return Draws(x, hypers, first, gradients, self._not_normal(), self._bias, self._blur)

    def sampler(self, chains: int, seed: int) -> Sampler:
        if self._saved is not None:
            return Sampler.from_plain(self._likelihood, self.prior, self.groups, self._saved)
        quadratic, gradients = self._recentred(seed)
        sampler = Sampler(self._likelihood, self.prior, self.groups, quadratic, self.mode.hyper)
        sampler.tuning.patient = not identifiability(self.mode)
        sampler.start(chains, seed)
        sampler.chains[0].gradients += gradients
        return sampler

    def to_plain(self, sampler: Sampler) -> dict[str, Any]:
        correction = vars(self._surrogate.correction) if self._surrogate else None
        own = {
            "response": self._response,
            "correction": correction,
            "bias": self._bias,
            "blur": self._blur,
        }
        return own | sampler.to_plain()

    def sample(self, sampler: Sampler, ess: float, pause: Callable[[Sampler], None]) -> Draws:
        found = sampler.run(ess, pause, lambda y: self._position(y)[..., 0])
        x = self._position(sampler.draws)
        return Draws(
            x,
            sampler.hypers,
            x[..., 0],
            sum(chain.gradients for chain in sampler.chains),
            () if found.reach(ess) else (_not_converged(found, ess, x.shape[1]),),
            self._bias,
            self._blur,
            found,
            float(sampler.acceptance.mean()),
            sum(chain.failures for chain in sampler.chains),
        )

    def _aim_at(self, likelihood: Likelihood) -> None:
        response = self._response
        self._shear = None if response is None else sheared(self.mode, likelihood, response)
        self._likelihood = self._shear or likelihood

    def _position(self, y: Array) -> Array:
        return y if self._shear is None else self._shear.position(y)

    def _recentred(self, seed: int) -> tuple[Quadratic, int]:
        mode, prior, rng = self.mode, self.prior, generator(seed, 1)
        return recentre(
            self._likelihood, mode.quadratic, prior.mean, mode.variance, rng, self.groups
        )

    def _not_normal(self) -> tuple[str, ...]:
        mode = self.mode
        if not mode.model.free_theta:
            return ()
        heights = profile_heights(self._likelihood, mode.quadratic, self.prior.mean, mode.variance)
        if all(PARABOLA[0] < height < PARABOLA[1] for height in heights):
            return ()
        return (
            "The Laplace approximation fails its check: where the posterior of theta should be "
            f"2 sd from its peak, it is {heights[0]:.2g} and {heights[1]:.2g}. Use the sampler.",
        )


def _not_converged(found: Diagnostics, ess: float, draws: int) -> str:
    state = (
        "a chain is stuck"
        if found.stuck
        else f"the effective sample size is {found.ess:.0f} of the {ess:.0f} asked for, and "
        f"R-hat is {found.rhat:.3f} where it should be under {GREATEST_RHAT}"
    )
    return (
        f"The chains did not converge: after {draws:,} draws each, {state}. "
        "The posterior is far from normal. More readings, or a narrower prior, would help."
    )
