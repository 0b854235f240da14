"""Results read back from the folders that `save` wrote."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fempde.errors import InputError
from fempde.inputs.files import read_text, require_file
from fempde.results.base import FORMAT, Result
from fempde.runtime.files import plain

type Record = dict[str, Any]


@dataclass(frozen=True, eq=False, kw_only=True)
class StoredSummary(Result):
    """The result of a command whose other files, such as tables, are read by other means."""

    has_report = False

    content: Record

    def summary(self) -> Record:
        return self.content

    @property
    def headline(self) -> str:
        return self.content["headline"]

    def _overview(self) -> dict[str, str]:
        return self.content["overview"]


def load(folder: str | Path) -> Result:
    """The result saved in `folder`, whole on the rank that calls this."""
    folder = Path(folder)
    if not (folder / "summary.json").is_file():
        cause = "it has no summary.json" if folder.is_dir() else "it is not a folder"
        raise InputError(f"{folder} holds no finished result: {cause}.")
    try:
        summary = json.loads(read_text(folder / "summary.json", megabytes=1000))
        if summary["format"] > FORMAT:
            raise InputError(
                f"{folder} is in format {summary['format']}, from fempde {summary.get('version')}. "
                f"This version reads formats up to {FORMAT}: upgrade fempde."
            )
        common = {
            "seconds": summary["seconds"],
            "seed": summary["seed"],
            "doubts": tuple(summary["doubts"]),
            "notes": tuple(summary["warnings"][len(summary["doubts"]) :]),
            "settings": summary["settings"],
            "made_with": summary["versions"],
        }
        if read := _READERS.get(summary["command"]):
            return read(folder, summary, common)
        return StoredSummary(content=summary, **common)
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{folder} is damaged, or not a result of fempde: {cause}") from error


def _groups(path: Path) -> dict[str, Record]:
    from fempde.results.netcdf import read_groups

    require_file(path)
    return read_groups(path)


def _fit(folder: Path, summary: Record, common: Record) -> Result:
    from fempde.results import fit_files
    from fempde.results.fit import FitResult

    groups = _groups(folder / "posterior.nc")
    fields = fit_files.read(groups) | common
    alone: Record = common | {"seconds": 0.0, "settings": {"method": "laplace"}}
    runs = tuple(
        FitResult(**alone | fit_files.read(groups, f"run_{k}_"))
        for k in range(1, groups["fit"].get("runs", 0) + 1)
    )
    fields["runs"] = runs
    return FitResult(**fields)


def _information(folder: Path, summary: Record, common: Record) -> Result:
    from fempde.results.information import FUNCTIONS, InformationResult
    from fempde.results.netcdf import read_space

    groups = _groups(folder / "information.nc")
    (space, dofs), stored = read_space(groups["mesh"]), groups["information"]
    stored |= {name: space.function(stored[name][dofs], name) for name in FUNCTIONS}
    stored["by_modes"] = tuple(map(tuple, stored["by_modes"]))
    return InformationResult(**stored, **common)


def _study(folder: Path, summary: Record, common: Record) -> Result:
    import pandas as pd

    from fempde.results.study import StudyResult

    require_file(folder / "replicates.csv")
    frame = pd.read_csv(folder / "replicates.csv")
    return StudyResult(
        **{name: summary[name] for name in ("kind", "method", "theta")},
        rows=tuple(summary["rows"]),
        replicates=tuple(plain(frame.to_dict("records"))),
        **common,
    )


_READERS: dict[str, Callable[[Path, Record, Record], Result]] = {
    "fit": _fit,
    "information": _information,
    "study": _study,
}
