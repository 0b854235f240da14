"""What a command was asked to do, in a form that shows whether it was asked before."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fempde.inputs.frame_files import is_frames, matching_files

if TYPE_CHECKING:
    from fempde.inputs.toml_file import Document

MOST_NAMES = 3  # more would make the default folder's name unwieldy


@dataclass(frozen=True)
class Request:
    """The result depends on `sections` of `problem` and of any `further` problem files, on the
    files that those name, on `files`, and on `choices`, keyed by phrases such as "the seed".

    Another `goal`, or other `goal_files`, continue the work in the folder, where other inputs
    are refused. `writes` names files besides summary.json that must be free before the work
    starts. A `resumable` command calls `Job.pause`, and gets a checkpoint.
    """

    command: str
    problem: Document | None = None
    sections: tuple[str, ...] = ()
    further: tuple[Document, ...] = ()
    files: tuple[Path, ...] = ()
    choices: dict[str, Any] = field(default_factory=dict)
    goal: Any = None
    goal_files: tuple[Path, ...] = ()
    writes: tuple[str, ...] = ("report.html",)
    resumable: bool = False

    @property
    def problems(self) -> tuple[Document, ...]:
        return (self.problem, *self.further) if self.problem else ()

    @property
    def default_folder(self) -> Path:
        """Such as rod-fit, or monday+tuesday-fit for two problem files."""
        paths = [each.path for each in self.problems] or self.read_files[:1]
        names = [path.stem for path in paths]
        if len(set(names)) < len(names):
            names = [path.parent.name for path in paths]
        if len(names) > MOST_NAMES:
            names = [names[0], f"{len(names) - 1}-more"]
        return Path("-".join(filter(None, ["+".join(names), *self.command.split()])))

    @property
    def read_files(self) -> tuple[Path, ...]:
        """The problem files, then every other file, folder or pattern that the command reads."""
        paths = [*(each.path for each in self.problems), *self.named_files, *self.goal_files]
        return tuple(dict.fromkeys(path.resolve() for path in paths))

    @property
    def named_files(self) -> tuple[Path, ...]:
        """The inputs that count by their content, which a problem file does not."""
        from fempde.inputs.toml_file import leaves

        values = [
            value
            for problem in self.problems
            for section in self.sections
            for _, value in leaves(getattr(problem, section))
        ]
        named = [value for value in values if isinstance(value, Path) and members(value)]
        return tuple(dict.fromkeys(path.resolve() for path in [*named, *self.files]))

    def hashes(self) -> dict[Path, str]:
        """The SHA-256 of each input. A folder or a pattern has one digest for all its files."""
        from fempde.runtime.fingerprint import file_hash, fingerprint

        return {
            path: file_hash(path)
            if path.is_file()
            else fingerprint({each.name: file_hash(each) for each in members(path)})
            for path in self.read_files
        }

    def digests(self, hashes: dict[Path, str]) -> dict[str, str]:
        """One for each input, given the `hashes`. Comments and folders play no part."""
        from fempde.runtime.fingerprint import fingerprint, stated

        digests = {"the command": self.command}
        names = short_names([each.path for each in self.problems])
        for name, problem in zip(names, self.problems):
            whose, given = f" of {name}" if self.further else "", stated(problem)
            for section in filter(given.__contains__, self.sections):
                digests[f"[{section}]{whose}"] = fingerprint(given[section], _essence)
        if self.further:
            digests["the list of problem files"] = fingerprint(names)
        files = self.named_files
        digests |= {name: hashes[path] for name, path in zip(short_names(files), files)}
        chosen = {phrase: each for phrase, each in self.choices.items() if each is not None}
        return digests | {phrase: fingerprint(each) for phrase, each in chosen.items()}

    def aim(self, hashes: dict[Path, str]) -> str:
        """The digest of the goal."""
        from fempde.runtime.fingerprint import fingerprint

        files = [hashes[path.resolve()] for path in self.goal_files]
        return fingerprint([self.goal, files], _essence)


def members(path: Path) -> list[Path]:
    """The files that a path stands for: itself, or the frames of a folder or a pattern."""
    if is_frames(path):
        return matching_files(path)
    return [path] if path.is_file() else []


def short_names(paths: Sequence[Path]) -> list[str]:
    """The name of each file, with as many folders as tell it from its namesakes."""
    names = []
    for path in paths:
        folders = [other.parent for other in paths if other.name == path.name]
        names.append(str(path.relative_to(os.path.commonpath(folders))))
    return names


def _essence(value: Any) -> Any:
    from fempde.inputs.formula import Formula

    if isinstance(value, Formula):
        return value.text
    return value.name if isinstance(value, Path) else value
