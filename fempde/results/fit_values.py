"""What a fit has found. Its words, figures and files are made from this."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from fempde.arrays import Array
from fempde.bayes.estimate import Estimate
from fempde.errors import InputError
from fempde.inputs.observations import Observations, Points
from fempde.report.labels import Labels
from fempde.report.layout import Layout
from fempde.results.absorption import AbsorptionPosterior
from fempde.results.base import Result
from fempde.results.drawing import Drawing
from fempde.results.findings import (
    Challenge,
    ErrorBudget,
    NoiseEstimate,
    PointwiseLikelihood,
    Prediction,
    SensorErrors,
    Truth,
    Uncertainty,
)


@dataclass(frozen=True, eq=False, kw_only=True)
class FitValues(Result):
    method: str  # "hmc" or "laplace"
    parameters: dict[str, Estimate]  # D and the named unknowns
    absorption: AbsorptionPosterior | None  # None when f is known
    draws: dict[str, Array]  # by (chain, draw): theta, the other unknowns, f's learned scales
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
    diffusivities: tuple[str, ...] = ("D",)  # the parameters that are in length^2/time
    instrument: dict[str, SensorErrors] = field(default_factory=dict)  # gains, lags, positions
    frame_gains: Array | None = None  # one for each frame of a camera
    noise_profile: Array | None = None  # each reading's sd over the typical one, if it was learned
    uncertainty: Uncertainty | None = None
    challenges: tuple[Challenge, ...] = ()
    log_evidence: float | None = None  # the log marginal likelihood, by Laplace
    pointwise: PointwiseLikelihood | None = None
    statistics: dict[str, Array] = field(default_factory=dict)  # the sampler's, by (chain, draw)
    runs: tuple[Self, ...] = ()  # of several, each fitted alone; the rest here is the first's
    between_runs_sd: float | None = None
    predictor: Callable[[Array, Array, float, bool], Prediction] | None = None
    predicted: tuple[Points, Prediction] | None = None  # what `save` writes to prediction.csv
    truth: Truth | None = None

    @property
    def D(self) -> Estimate:
        """The physical diffusivity, theta/2."""
        if "D" not in self.parameters:
            raise InputError(
                "This fit has no D and no theta, because no unknown is called D. "
                f"`parameters` has {', '.join(self.parameters) or 'nothing'}."
            )
        return self.parameters["D"]

    @property
    def theta(self) -> Estimate:
        return self.D.scaled(2)

    @property
    def inferred(self) -> dict[str, Estimate]:
        """The parameters that were not fixed, without the runs' own values of a shared one."""
        return {
            name: each
            for name, each in self.parameters.items()
            if each.sd > 0 and not any(name.startswith(f"{n} of run ") for n in self.parameters)
        }

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of chains, and of draws in each."""
        if self.absorption is not None:
            return self.absorption.coefficients.shape[:2]
        return next((each.shape for each in self.draws.values()), (0, 0))

    @property
    def varying(self) -> bool:
        """Whether f was inferred as a field, being neither known nor taken as constant."""
        return self.absorption is not None and self.absorption.varies is not None

    @cached_property
    def residuals(self) -> Array:
        """Each reading less the fit and its sensor's offset, in sd of its noise."""
        readings = self.observations
        misfit = readings.values - self.shown
        # A learned level of noise rescales the readings' own sd.
        shape = 1 if readings.sd is None else readings.sd / np.sqrt(np.mean(readings.sd**2))
        profile = 1 if self.noise_profile is None else self.noise_profile
        return misfit / ((self.noise.sd or 1) * shape * profile)

    @property
    def uncertainty_budget(self) -> Uncertainty | None:
        """`uncertainty`, or for a result in format 1 as much of it as `budget` tells."""
        if self.uncertainty is not None or self.budget is None:
            return self.uncertainty
        share = min(self.budget.absorption_known / self.budget.absorption_unknown, 1)
        sizes = {"all but f": share, "f": (1 - share**2) ** 0.5, "mesh": abs(self.mesh_bias)}
        return Uncertainty("D", {name: self.D.sd * size for name, size in sizes.items()}, {})

    @property
    def shown(self) -> Array:
        """What the fit says that each reading shows."""
        return self.fitted + self.offsets[self.observations.sensor_index]

    @cached_property
    def labels(self) -> Labels:
        return Labels.of(self.observations)

    def unit(self, name: str) -> str:
        """Of a parameter. It is empty where it is not known."""
        is_diffusivity = name.partition(" of run ")[0] in self.diffusivities
        return self.labels.diffusivity if is_diffusivity else ""

    def sensor_unit(self, name: str) -> tuple[float, str]:
        """The factor and the unit in which an entry of `instrument` is shown."""
        units = {"lags": self.labels.time, "positions": self.labels.length}
        return (100, "%") if name == "gains" else (1, units.get(name, ""))

    @cached_property
    def drawing(self) -> Drawing:
        """Draws any field of `absorption.space`."""
        if self.absorption is None:
            raise InputError("f was known, so it has no posterior to draw.")
        return Drawing(Layout.of(self.absorption.space), self.labels.length)
