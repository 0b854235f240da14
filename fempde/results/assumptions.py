"""The challenges of a fit in plain words."""

from collections.abc import Sequence

from fempde.report.report import Table
from fempde.results.findings import Challenge

_ASSUMPTIONS = {
    "D by place": "D varies from place to place only as stated",
    "D by direction": "D depends on direction only as stated",
    "flow": "Nothing flows but what is stated",
    "radial geometry": "x is not a radius",
    "leaking walls": "Nothing passes through the closed boundaries",
    "form of f": "f has the form that its prior allows",
    "ambient": "The ambient level is as stated",
    "immobile": "Nothing is immobile",
    "offsets": "The sensors have no offsets",
    "drifts": "The sensors do not drift",
    "shared errors": "The sensors share no error",
    "frame gains": "Every frame is equally bright",
    "outline": "The mask's outline is exact",
    "lighting": "The lighting is known",
    "gains": "The sensors have equal gains",
    "lags": "The sensors respond at once",
    "positions": "The sensors are where they are stated to be",
    "larger gains": "The errors in gain are no larger than expected",
    "larger lags": "The lags are no longer than expected",
    "larger positions": "The errors in position are no larger than expected",
    "prior": "The stated prior on f does not move the estimate",
    "wild readings": "No wild reading sways the fit",
    "noise": "The residuals are no larger than the noise",
    "drift": "The residuals do not drift",
    "room": "The inferred fields have enough detail",
    "mesh": "The mesh is fine enough",
    "other modes": "No other value fits as well",
    "constant f": "No simpler model fits better",
}
_OUTCOMES = {"doubt": "in doubt", "included": "allowed for", "passed": "passed"}
_NEGLIGIBLE = 0.005  # in sd


def challenge_tables(challenges: Sequence[Challenge]) -> list[Table]:
    """One row for each assumption, the gravest first. Of several runs, the gravest is shown."""
    order = list(_OUTCOMES)
    rows = {}
    for each in sorted(challenges, key=lambda c: (order.index(c.outcome), -abs(c.shift))):
        if each.name not in rows:
            alike = [c for c in challenges if c.name == each.name]
            runs = sorted({c.run for c in alike if c.run and c.outcome == each.outcome})
            some = f" (run {', '.join(map(str, runs))})" * (0 < len(runs) < len(alike))
            shift = f"{each.shift:+.2f}" if abs(each.shift) >= _NEGLIGIBLE else ""
            rows[each.name] = [_assumption(each.name), _OUTCOMES[each.outcome] + some, shift]
    listed, half = list(rows.values()), (len(rows) + 1) // 2
    header = ["Assumption", "Outcome", "Shift"]
    return [Table(part, header) for part in (listed[:half], listed[half:]) if part]


def _assumption(name: str) -> str:
    if name.startswith("size of "):
        return f"The {name} is as stated"
    return _ASSUMPTIONS.get(name, name)
