"""The stochastic heat equation: simulation, and inference on its diffusivity and reaction.

    dX = (theta Lap X + f(X)) dt + sigma dW

Here theta is the diffusion coefficient D itself, with no factor 1/2.
"""

from importlib import import_module
from typing import Any

_MODULES = {
    "equation": ["HeatEquation", "Scheme"],
    "estimators": ["Diffusivity", "augmented_mle", "efficient_mle", "proxy_mle"],
    "information": ["VarianceConstants", "spectral_information", "variance_constants"],
    "joint": ["JointFit", "joint_fit"],
    "kernel": ["Kernel"],
    "likelihood": ["Likelihood"],
    "measurements": ["Measurements", "measure"],
    "meinhardt": ["Meinhardt", "Membrane"],
    "pointwise": ["Profile", "ProfilePosterior", "diffusivity_by_location", "diffusivity_profile"],
    "probes": ["Design", "Probes"],
    "reaction": ["ReactionPosterior", "path_distance", "reaction_posterior"],
    "recorded": ["recorded_reaction_posterior"],
    "simulation": ["SamplePath", "Simulator"],
    "wavelets": ["WaveletPrior"],
    "wiener_hopf": ["WienerHopfFilter", "wiener_hopf_filter"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    # On demand, so that the constants of a kernel do not wait for dolfinx.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
