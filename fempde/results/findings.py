"""The parts of a fit's result besides its estimates: plain values that can be stored."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from fempde.arrays import Array, Indices
from fempde.pde.fields import FieldLike


@dataclass(frozen=True)
class Challenge:
    """One assumption, tried against an alternative.

    Attributes:
        name: What was tried.
        shift: How far the alternative moves the target that it moves most, in sd.
        outcome: "passed" if the targets hardly move or the readings do not call for it,
            "included" if the fit allows for it, and "doubt" if it must be stated.
        sentence: What the user should know of it, if anything.
        run: Which of several runs it concerns, from 1.
    """

    name: str
    shift: float
    outcome: Literal["passed", "included", "doubt"]
    sentence: str | None = None
    run: int | None = None


@dataclass(frozen=True)
class NoiseEstimate:
    learned: bool
    sd: float  # of one reading; the root mean square where each has its own
    correlation_time: float  # 0: independent in time
    lag_one: float  # the correlation at the median time step
    offset_sd: float  # 0: no offsets
    shared_sd: float = 0.0  # of an error that all the sensors share
    shared_correlation_time: float = 0.0
    grows_with_signal: bool = False
    discounted: int = 0  # readings that were spikes, and count for little


@dataclass(frozen=True, eq=False)
class SensorErrors:
    """One kind of the sensors' own errors: gains less one, lags, or shifts in position."""

    scale: float  # the sd of such errors: as stated, or the root mean square of its posterior
    learned: bool
    mean: Array  # by sensor, and for positions by (sensor, axis)
    sd: Array | None = None  # of each, unless the sensors are many


@dataclass(frozen=True)
class ErrorBudget:
    """The sd of theta in the linearised model, as the sources of error are added."""

    absorption_known: float  # noise alone, and whatever else is inferred but f
    absorption_unknown: float  # the sd of the normal law that the theory predicts
    prior_share: float  # of that variance, the part that the prior leaves and not the noise


@dataclass(frozen=True)
class Uncertainty:
    """The uncertainty budget of one target.

    Attributes:
        target: Its name: D, where there is one.
        sources: What each source adds to its sd. They add in quadrature, and all but "mesh",
            which is a bias, make up the posterior's sd.
        sensitivities: For what the readings cannot test, the % by which the target would change
            if that were 1% larger than stated.
    """

    target: str
    sources: dict[str, float]
    sensitivities: dict[str, float]


@dataclass(frozen=True, eq=False)
class PointwiseLikelihood:
    """The log-likelihood in blocks of readings, for cross-validation."""

    values: Array  # (chain, draw, block)
    block: Indices  # of each reading, run after run


@dataclass(frozen=True, eq=False)
class Prediction:
    """u with its pointwise credible band."""

    mean: Array
    sd: Array
    lower: Array
    upper: Array


@dataclass(frozen=True)
class Truth:
    """What the readings were simulated from. It is only drawn."""

    theta: float | None = None
    absorption: FieldLike | None = None  # a callable takes x of shape (3, n), as elsewhere
    unknowns: Mapping[str, float] = field(default_factory=dict)

    @property
    def parameters(self) -> dict[str, float]:
        return ({} if self.theta is None else {"D": self.theta / 2}) | dict(self.unknowns)
