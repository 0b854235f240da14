"""What a command was asked to do, in a form that shows whether it was asked before."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fempde.errors import InputError

if TYPE_CHECKING:
    from fempde.inputs.toml_file import Document


@dataclass(frozen=True)
class Request:
    """The result depends on `sections` of the problem, on the files that those name, on `files`
    and on `choices`, which are keyed by phrases such as "the seed".

    Another `goal`, or other `goal_files`, continue the work in the folder, where other inputs
    are refused. `writes` names files besides summary.json that must be free before the work
    starts. A `resumable` command calls `Job.pause`, and gets a checkpoint.
    """

    command: str
    problem: Document | None = None
    sections: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    choices: dict[str, Any] = field(default_factory=dict)
    goal: Any = None
    goal_files: tuple[Path, ...] = ()
    writes: tuple[str, ...] = ("report.html",)
    resumable: bool = False

    @property
    def default_folder(self) -> Path:
        subject = [path.stem for path in self.read_files[:1]]
        return Path("-".join([*subject, *self.command.split()]))

    @property
    def read_files(self) -> tuple[Path, ...]:
        """The problem file, then every other file that the command reads."""
        return tuple(dict.fromkeys([*self._inputs, *(path.resolve() for path in self.goal_files)]))

    @property
    def _inputs(self) -> tuple[Path, ...]:
        values = [value for section in self.sections for _, value in self._leaves(section)]
        named = [value for value in values if isinstance(value, Path) and value.exists()]
        paths = [*([self.problem.path] if self.problem else []), *named, *self.files]
        return tuple(dict.fromkeys(path.resolve() for path in paths))

    def digests(self, hashes: dict[Path, str]) -> dict[str, str]:
        """One for each input, given those of the files. Comments and folders play no part."""
        digests = {"the command": self.command}
        for section in self.sections:
            keys = [
                (key, value.name if isinstance(value, Path) else value)
                for key, value in self._leaves(section)
                if value is not None
            ]
            digests[f"[{section}]"] = hashlib.sha256(repr(keys).encode()).hexdigest()
        for path in self._inputs:
            if not (self.problem and path == self.problem.path):
                digests[path.name] = digests.get(path.name, "") + hashes[path]
        return digests | {phrase: repr(choice) for phrase, choice in self.choices.items()}

    def aim(self, hashes: dict[Path, str]) -> str:
        """The goal, as text that changes when it does."""
        return repr((self.goal, [hashes[path.resolve()] for path in self.goal_files]))

    @contextmanager
    def naming_the_problem(self) -> Iterator[None]:
        """Puts the problem file's name before a refusal that names no file."""
        try:
            yield
        except InputError as error:
            if not self.problem or any(path.name in str(error) for path in self.read_files):
                raise
            raise InputError(f"{self.problem.path.name}: {error}") from None

    def _leaves(self, section: str) -> Iterator[tuple[Any, Any]]:
        from fempde.inputs.toml_file import leaves

        return leaves(getattr(self.problem, section))


def file_hash(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
