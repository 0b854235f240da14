"""Opening a problem file for a command: first the checks that need no mesh, then the domain."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from fempde.cli.request import Request
from fempde.errors import InputError
from fempde.workflows.naming import naming

if TYPE_CHECKING:
    from fempde.domain.domain import Domain
    from fempde.inputs.problem_file import ProblemFile

# A request lists those of these that it reads. Every other section belongs to the equation.
_BY_NAME = ("domain", "equation", "data", "prior", "sampler", "truth", "design")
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


def read_several(paths: Sequence[Path], command: str, *needed: str) -> list[ProblemFile]:
    files: list[ProblemFile] = []
    for path in paths:
        with naming([path], always=True) if len(paths) > 1 else nullcontext():
            files.append(read(path, command, *needed))
        if files[-1].path in [each.path for each in files[:-1]]:
            raise InputError(f"{path} is given twice, which would count its readings twice.")
    return files


def with_domains(request: Request, *files: ProblemFile) -> tuple[Request, list[Domain]]:
    """The domains, and the request with all that defines them: a mesh may bring more files."""
    from fempde.workflows.from_file import domain_for

    domains = []
    for file in files:
        with naming([file.path], inputs=file.files, always=len(files) > 1):
            domains.append(domain_for(file))
    sections = ("domain", *request.sections)
    if any(file.takes_domain_from_data for file in files):
        sections = tuple(dict.fromkeys([*sections, "data"]))
    if "equation" in sections:
        sections += tuple(name for name in type(files[0]).model_fields if name not in _BY_NAME)
    meshes = tuple(path for domain in domains for path in domain.files)
    return replace(
        request,
        problem=files[0],
        further=files[1:],
        sections=sections,
        files=request.files + meshes,
    ), domains
