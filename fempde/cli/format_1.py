"""A request's digests as fempde 0.1.0 made them, to know the folders that it wrote.

It hashed the text of every value in a section, in a fixed order and with the defaults filled in.
Those orders and defaults are frozen here. A key that it did not have makes a digest differ.
"""

from hashlib import sha256
from pathlib import Path
from typing import Any

from fempde.cli.request import Request
from fempde.inputs.toml_file import Section, leaves
from fempde.runtime.fingerprint import stated


def _keys(names: str, **defaults: Any) -> dict[str, Any]:
    return dict.fromkeys(names.split()) | defaults


_SECTIONS = {
    "domain": _keys("box periodic shape mesh cells degree", periodic=False),
    "equation": _keys(
        "initial boundary source ambient horizon start", boundary="no-flux", ambient=0.0
    ),
    "data": _keys(
        "columns sensors decimal time_format missing sheet file noise position_sd gain_sd lag_sd "
        "pixel_size frame_interval times mask origin"
    ),
    "prior": _keys(
        "theta absorption f_min kind alpha amplitude typical length n modes",
        absorption="field",
        f_min=0.0,
        kind="learned",
    ),
    "truth": _keys("theta absorption initial boundary"),
    "design": _keys(
        "n points sensors times noise correlation offset_sd", correlation=0.0, offset_sd=0.0
    ),
}
_STOCHASTIC_SECTIONS = _SECTIONS | {
    "equation": _keys(
        "diffusivity sigma horizon reaction initial boundary", horizon=1.0, boundary="zero"
    ),
    "scheme": _keys("dt implicitness exact lumped", lumped=False),
    "measure": _keys(
        "delta locations kernel estimators fit_sigma varying bandwidth",
        locations=1,
        kernel="laplacian",
        fit_sigma=False,
    ),
    "prior": {"range": (-2.0, 2.0), "smoothness": 4.0, "levels": 2, "amplitude": 1.0},
    "meinhardt": _keys(
        "noise_levels horizon cells dt activator_noise inhibitor_noise activator_diffusivity "
        "inhibitor_diffusivity activator_decay inhibitor_decay basal_production "
        "inhibitor_production saturation basal_inhibition signal length",
        noise_levels=(0.02, 0.05, 0.1),
        horizon=150.0,
        cells=128,
        dt=0.05,
    ),
}


def digests(request: Request, hashes: dict[Path, str], recorded: dict[str, str]) -> dict[str, str]:
    """What to compare with `recorded`. An input that 0.1.0 read and did not record is left out."""
    if request.further or not request.problem:
        made, given = {}, {}
    else:
        made, given = _section_digests(request), stated(request.problem)
    for path in request.named_files:
        made[path.name] = made.get(path.name, "") + hashes[path]
    made |= {phrase: repr(choice) for phrase, choice in request.choices.items()}
    new = [name for name in request.sections if name in given and name not in _STOCHASTIC_SECTIONS]
    return {
        "the command": request.command,
        **{name: digest for name, digest in made.items() if name in recorded},
        **{f"[{name}]": "new" for name in new},
    }


def aim(request: Request, hashes: dict[Path, str]) -> str:
    files = [hashes[path.resolve()] for path in request.goal_files]
    match request.goal:
        case (ess, Section() as truth):
            values = _values(truth, _SECTIONS["truth"])
            text = ", ".join(f"{key}={value!r}" for key, value in values.items())
            return f"(({ess}, TruthSection({text})), {files})"
    return repr((request.goal, files))


def _section_digests(request: Request) -> dict[str, str]:
    known = _STOCHASTIC_SECTIONS if request.command.startswith("spde") else _SECTIONS
    made = {}
    for name in filter(known.__contains__, request.sections):
        section = getattr(request.problem, name)
        values = [
            (place, value.name if isinstance(value, Path) else value)
            for place, value in leaves(section and _values(section, known[name]))
            if value is not None
        ]
        made[f"[{name}]"] = sha256(repr(values).encode()).hexdigest()
    return made


def _values(section: Section, defaults: dict[str, Any]) -> dict[str, Any]:
    given = section.model_fields_set
    old = {key: getattr(section, key) if key in given else each for key, each in defaults.items()}
    return old | stated(section, without=tuple(defaults))
