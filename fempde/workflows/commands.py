"""The work of each command, from its problem files to its result.

Each imports what it needs as it starts, so that no command waits for the libraries of another.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fempde.runtime.ranks import generator
from fempde.workflows import from_file
from fempde.workflows.naming import naming
from fempde.workflows.rows import rows_within

if TYPE_CHECKING:
    from fempde.domain.domain import Domain
    from fempde.inputs.observations import Observations
    from fempde.inputs.problem_file import ProblemFile
    from fempde.results.base import Result
    from fempde.runtime.job import Job


def mesh(domain: Domain, name: str, job: Job) -> Result:
    from fempde.results.mesh import MeshResult

    began, cells = time.perf_counter(), domain.mesh()
    return MeshResult(cells, name, notes=cells.notes, seconds=time.perf_counter() - began)


def solve(file: ProblemFile, domain: Domain, job: Job, *, at: Path | None, scratch: Path) -> Result:
    # There are no chains to share out, so by default the mesh gets every rank.
    comm = job.groups.within if job.groups.within.size > 1 else job.groups.world
    job.report("Solving")
    return from_file.solved(file, domain, at, comm, scratch=scratch)


def simulate(file: ProblemFile, domain: Domain, job: Job, *, seed: int) -> Result:
    from fempde.results.simulate import SimulateResult

    began = time.perf_counter()
    job.report("Simulating the readings")
    readings = from_file.simulated(file, domain, seed, job.groups.within)
    return SimulateResult(
        observations=readings,
        parameters=from_file.parameters_of(file),
        seed=seed,
        notes=readings.notes,
        seconds=time.perf_counter() - began,
    )


def fit(
    files: Sequence[ProblemFile],
    domains: Sequence[Domain],
    job: Job,
    *,
    simulated: bool,
    at: Path | None,
    seed: int,
    **sampling: Any,
) -> Result:
    """One posterior for the runs of all the files. `at` and [truth] go with the first."""
    from fempde.results.findings import Truth
    from fempde.workflows.fit import fit

    first, runs, priors = files[0], [], []
    table = rows_within(first, domains[0], at) if at else None
    for index, (file, domain) in enumerate(zip(files, domains)):
        with naming([file.path], inputs=file.files, always=len(files) > 1):
            readings = (
                _simulated(file, domain, job, seed, index)
                if simulated
                else from_file.readings_of(file)
            )
            runs.append((from_file.problem_of(file, domain), readings))
            priors.append(from_file.prior_of(file))
    data: Any = [runs] if len(runs) > 1 else runs[0]
    prior: Any = priors if len(runs) > 1 else priors[0]
    result = fit(*data, prior=prior, seed=seed, job=job, **sampling)
    if table is not None:
        job.report("Predicting")
        result = replace(result, predicted=(table, result.predict_at(table.points, table.times)))
    return replace(result, truth=Truth(**from_file.truth_of(first))) if first.truth else result


def information(file: ProblemFile, domain: Domain, job: Job) -> Result:
    from fempde.workflows.information import information

    return information(
        from_file.problem_of(file, domain),
        from_file.design_of(file) if file.design else None,
        **from_file.truth_of(file),
        truth=from_file.true_problem_of(file, domain),
        prior=from_file.prior_of(file),
        job=job,
    )


def design(file: ProblemFile, domain: Domain, job: Job, **options: Any) -> Result:
    from fempde.workflows.design import design

    section = file.design
    assert section is not None
    return design(
        from_file.problem_of(file, domain),
        **{key: getattr(section, key) for key in section.model_fields_set - {"sensors"}},
        **from_file.truth_of(file),
        truth=from_file.true_problem_of(file, domain),
        prior=from_file.prior_of(file),
        job=job,
        **options,
    )


def study(
    kind: str, file: ProblemFile, domain: Domain, job: Job, *, n: Sequence[float], **options: Any
) -> Result:
    from fempde.model.design import Design
    from fempde.workflows.study import study

    return study(
        kind,
        from_file.problem_of(file, domain),
        from_file.design_of(file) if file.design else Design.white_noise(n[0]),
        **from_file.truth_of(file),
        n=n,
        truth=from_file.true_problem_of(file, domain),
        prior=from_file.prior_of(file),
        job=job,
        **options,
    )


def _simulated(file: ProblemFile, domain: Domain, job: Job, seed: int, index: int) -> Observations:
    job.report("Simulating the readings")
    # Runs must not share their noise. The first has that of `simulate` with the same seed.
    own_seed = int(generator(seed, index).integers(2**62)) if index else seed
    return from_file.as_data(file, from_file.simulated(file, domain, own_seed, job.groups.within))
