"""The arguments and options that commands share."""

import re
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option


def seconds(text: str) -> float:
    """A duration written as 90, 90s, 30m, 1.5h or 01:30:00."""
    if found := re.fullmatch(r"(\d+\.?\d*(?:e-?\d+)?) ?([smh]?)", text):
        return float(found[1]) * {"m": 60, "h": 3600}.get(found[2], 1)
    if found := re.fullmatch(r"(\d+):(\d\d):(\d\d)", text):
        return 3600 * float(found[1]) + 60 * float(found[2]) + float(found[3])
    raise BadParameter(f"{text!r} is not a time such as 90 (seconds), 30m, 1.5h or 01:30:00.")


ProblemPath = Annotated[
    Path, Argument(metavar="PROBLEM", help="The problem file. `fempde init` starts one.")
]
Out = Annotated[
    Path | None,
    Option("--out", metavar="DIR", help="The folder for the results. Default: PROBLEM-COMMAND."),
]
Json = Annotated[bool, Option("--json", help="Print summary.json instead of the short summary.")]
Force = Annotated[
    bool, Option("--force", help="Start afresh, replacing what fempde wrote in the folder.")
]
Seed = Annotated[int, Option("--seed", min=0, metavar="N", help="Fixes all randomness.")]
# So that a script may pass --seed to every command, even to one that draws nothing.
UnusedSeed = Annotated[int, Option("--seed", hidden=True)]
Ess = Annotated[
    int | None,
    Option("--ess", min=1, metavar="N", help="Effective samples of theta to reach."),
]
Method = Annotated[
    Literal["hmc", "laplace"],
    Option("--method", help="Sample the posterior, or approximate it by a normal law."),
]
RanksPerChain = Annotated[
    int,
    Option("--ranks-per-chain", min=1, metavar="K", help="Spread each mesh over K MPI ranks."),
]
MaxTime = Annotated[
    float | None,
    Option(
        "--max-time",
        parser=seconds,
        metavar="TIME",
        help="Stop with a checkpoint after this long: 90 (seconds), 30m, 1.5h or 01:30:00.",
    ),
]
