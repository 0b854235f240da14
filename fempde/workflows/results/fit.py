"""The result of a fit."""

from collections.abc import Callable
from dataclasses import dataclass

from fempde.arrays import Array
from fempde.bayes.estimate import Estimate
from fempde.inputs.observations import Observations
from fempde.workflows.results.absorption import AbsorptionPosterior
from fempde.workflows.results.base import Result


@dataclass(frozen=True)
class NoiseEstimate:
    learned: bool
    sd: float  # of one reading; the root mean square where each has its own
    correlation_time: float  # 0: independent in time
    lag_one: float  # the correlation at the median time step
    offset_sd: float  # 0: no offsets


@dataclass(frozen=True)
class ErrorBudget:
    """The sd of theta in the linearised model, as the sources of error are added."""

    absorption_known: float  # noise alone, and whatever else is inferred but f
    absorption_unknown: float  # the sd of the normal law that the theory predicts
    prior_share: float  # of that variance, the part that the prior leaves and not the noise


@dataclass(frozen=True, eq=False)
class Prediction:
    """u by (time, point), with its pointwise credible band."""

    mean: Array
    sd: Array
    lower: Array
    upper: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class FitResult(Result):
    method: str  # "hmc" or "laplace"
    theta: Estimate
    absorption: AbsorptionPosterior | None  # None when f is known
    draws: dict[str, Array]  # theta, and amplitude and length if learned, by (chain, draw)
    ess: float | None
    rhat: float | None
    gradients: int  # in warm-up and sampling
    acceptance: float | None
    failures: int  # proposals rejected because the solver failed
    unknowns: int
    degree: int
    cells: int
    modes: int
    mesh_bias: float  # this estimate minus the exact model's, in sd of theta
    identifiable: bool
    noise: NoiseEstimate
    budget: ErrorBudget | None  # None when theta is fixed
    least_favourable_direction: Array | None  # df/dtheta on absorption.space that best mimics theta
    observations: Observations  # as fitted: a large image is binned
    fitted: Array  # one for each of those readings, without the sensors' offsets
    offsets: Array  # one for each sensor
    predictor: Callable[[Array, Array, float], Prediction] | None = None

    @property
    def D(self) -> Estimate:
        """The physical diffusivity, theta/2."""
        return self.theta.scaled(0.5)
