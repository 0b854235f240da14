"""What every result has."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    seconds: float
    seed: int | None = None
    doubts: tuple[str, ...] = ()  # reasons not to trust the result
    notes: tuple[str, ...] = ()  # worth knowing, but no reason for doubt
    settings: dict[str, Any] = field(default_factory=dict)  # JSON values that repeat the run

    @property
    def trusted(self) -> bool:
        return not self.doubts

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.doubts + self.notes
