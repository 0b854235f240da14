"""The information about theta, and what a design will give."""

from dataclasses import dataclass

from dolfinx import fem

from fempde.workflows.results.base import Result


@dataclass(frozen=True, eq=False, kw_only=True)
class InformationResult(Result):
    theta: float
    ordinary: float  # of the white-noise model, per unit n
    efficient: float
    identifiable: bool
    solution_norm: float  # |u|^2 over space and time
    predicted_sd: float | None  # of theta under the design; None without one
    predicted_sd_known_absorption: float | None
    by_modes: tuple[tuple[int, float], ...]  # the efficient information as gamma gets more modes
    unknowns: int
    absorption: fem.Function  # whole on this rank, as is the next
    least_favourable_direction: fem.Function  # of f itself, so free of the link

    @property
    def lost(self) -> float:
        """The share of the information that not knowing f costs."""
        return 1 - self.efficient / self.ordinary if self.ordinary else 1.0
