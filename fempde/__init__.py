"""Infer diffusivity and absorption from noisy readings, with intervals that cover."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fempde.runtime.caches import provide_caches

__version__ = "0.2.0"

provide_caches()

if TYPE_CHECKING:
    from fempde import spde as spde
    from fempde.domain.domain import Domain as Domain
    from fempde.efficiency.theory import theory as theory
    from fempde.errors import InputError as InputError
    from fempde.errors import Stopped as Stopped
    from fempde.inputs.observations import Observations as Observations
    from fempde.inputs.series import Series as Series
    from fempde.inputs.series import read_series as read_series
    from fempde.model.design import Design as Design
    from fempde.model.prior import Prior as Prior
    from fempde.model.problem import Problem as Problem
    from fempde.pde.equation import Flux as Flux
    from fempde.pde.equation import Transfer as Transfer
    from fempde.results.stored import load as load
    from fempde.runtime.job import Job as Job
    from fempde.workflows.design import design as design
    from fempde.workflows.fit import fit as fit
    from fempde.workflows.information import information as information
    from fempde.workflows.posterior import Posterior as Posterior
    from fempde.workflows.simulate import simulate as simulate
    from fempde.workflows.study import study as study

# Each name is imported at its first use, so that `fempde --help` does not wait for dolfinx.
_HOMES = {
    "Design": "model.design",
    "Domain": "domain.domain",
    "Flux": "pde.equation",
    "InputError": "errors",
    "Job": "runtime.job",
    "Observations": "inputs.observations",
    "Posterior": "workflows.posterior",
    "Prior": "model.prior",
    "Problem": "model.problem",
    "Series": "inputs.series",
    "Stopped": "errors",
    "Transfer": "pde.equation",
    "design": "workflows.design",
    "fit": "workflows.fit",
    "information": "workflows.information",
    "load": "results.stored",
    "read_series": "inputs.series",
    "simulate": "workflows.simulate",
    "study": "workflows.study",
    "theory": "efficiency.theory",
}

__all__ = [*_HOMES, "spde"]


def __getattr__(name: str) -> Any:
    if name == "spde":
        return import_module("fempde.spde")
    if name not in _HOMES:
        raise AttributeError(f"module 'fempde' has no attribute {name!r}")
    return getattr(import_module(f"fempde.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
