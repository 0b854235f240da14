"""A model linearised near its mode, with its hyperparameters and its noise."""

from dataclasses import dataclass, replace
from functools import cached_property

from fempde.arrays import Array, Mask
from fempde.bayes.gaussian import Gaussian, Quadratic
from fempde.model.likelihood import Jacobian, ReadingsLikelihood
from fempde.model.model import Model
from fempde.model.noise import Noise


@dataclass(frozen=True, eq=False)
class Mode:
    model: Model
    likelihood: ReadingsLikelihood
    jacobian: Jacobian
    quadratic: Quadratic
    hyper: Array
    settled: bool = True

    @staticmethod
    def linearised(
        model: Model,
        likelihood: ReadingsLikelihood,
        x: Array,
        hyper: Array,
        jacobian: Jacobian | None = None,
    ) -> "Mode":
        jacobian = jacobian or likelihood.jacobian(model.forward(x))
        return Mode(model, likelihood, jacobian, _quadratic(likelihood, jacobian, x), hyper)

    @property
    def x(self) -> Array:
        return self.quadratic.point

    @property
    def noise(self) -> Noise:
        return self.likelihood.noise

    @cached_property
    def variance(self) -> Array:
        """The prior's."""
        return self.model.prior.variance(self.hyper)

    @cached_property
    def law(self) -> Gaussian:
        return Gaussian.posterior(self.quadratic, self.model.prior.mean, self.variance)

    @property
    def informed(self) -> Array:
        """The share of each coordinate that the data decide."""
        return 1 - self.law.variance / self.variance

    @property
    def fitted_numbers(self) -> float:
        return float(self.informed.sum())

    def with_noise(self, noise: Noise) -> "Mode":
        likelihood = self.likelihood.with_noise(noise)
        quadratic = _quadratic(likelihood, self.jacobian, self.x)
        return replace(self, likelihood=likelihood, quadratic=quadratic)

    def products(self, left: tuple[Array, Array], right: tuple[Array, Array]) -> Array:
        """Under the noise's precision, of two sets of contrast rows and mean rows."""
        weights = self.noise.mean_precision(self.likelihood.lengths)
        return left[0] @ right[0].T / self.noise.sd**2 + left[1] * weights @ right[1].T

    def without(self, held: Mask, values: Array | None = None) -> Gaussian:
        """The posterior with these coordinates held, by default at the prior's mean."""
        mean = self.model.prior.mean
        rest = self.quadratic.holding(held, mean if values is None else values)
        return Gaussian.posterior(rest, mean[~held], self.variance[~held])


def _quadratic(likelihood: ReadingsLikelihood, jacobian: Jacobian, x: Array) -> Quadratic:
    return Quadratic(x, *likelihood.misfit(x), jacobian.gram(likelihood.noise, likelihood.lengths))
