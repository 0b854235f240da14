"""Opening a problem file for a command: first the checks that need no mesh, then the domain."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from fempde.cli.request import Request
from fempde.errors import InputError

if TYPE_CHECKING:
    from fempde.domain.domain import Domain
    from fempde.inputs.problem_file import ProblemFile

_EXAMPLES = {
    "data": 'file = "readings.csv"',
    "truth": 'theta = 0.1 and absorption = "0.5 + x"',
    "design": "n = 1e6 for white noise, or sensors, times and noise",
}


def read(path: Path, command: str, *needed: str) -> ProblemFile:
    from fempde.inputs.problem_file import read_problem_file
    from fempde.inputs.toml_file import leaves

    file = read_problem_file(path, data_must_exist="data" in needed)
    for section in needed:
        if getattr(file, section) is None:
            raise InputError(
                f"{path.name}: {command} needs a [{section}] section, "
                f"with for example {_EXAMPLES[section]}."
            )
    for key in ("initial", "boundary") if "truth" in needed else ():
        inferred = any(value == "data" for _, value in leaves(getattr(file.equation, key)))
        if inferred and getattr(file.truth, key) is None:
            raise InputError(
                f'{path.name}: [equation] {key} is "data", so {command} needs the true one: '
                f"give {key} in [truth]."
            )
    return file


def with_domain(request: Request, file: ProblemFile) -> tuple[Request, Domain]:
    """The domain, and the request with all that defines it: a mesh may bring files of its own."""
    from fempde.workflows.from_file import domain_of

    request = replace(request, problem=file, sections=("domain", *request.sections))
    with request.naming_the_problem():
        domain = domain_of(file.domain)
    return replace(request, files=request.files + domain.files), domain
