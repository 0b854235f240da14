"""The folder of results, with a record of which files fempde wrote there, and from what.

A file is fempde's to replace only while its hash is the recorded one. Every other is the user's.
"""

import json
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from fempde import __version__
from fempde.cli.request import Request, file_hash
from fempde.errors import InputError
from fempde.results.base import Result
from fempde.runtime.checkpoint import differences
from fempde.runtime.files import write_json
from fempde.runtime.job import require_writable


@dataclass
class Record:
    inputs: dict[str, str] = field(default_factory=dict)
    goal: str = ""
    written: list[list[str]] = field(default_factory=list)  # pairs of a name and a hash
    text: str | None = None  # the short summary, once the run has finished


class Folder:
    """For the lead rank alone."""

    def __init__(self, path: Path, request: Request) -> None:
        self.path, self.request = path, request
        self.checkpoint = path / "checkpoint.npz"
        self._record_file = path / ".fempde.json"
        self._staging = path / ".partial-results"
        self._record = Record()
        self._is_new = False

    def claim(self, hashes: dict[Path, str], *, force: bool) -> bool:
        """Prepares for the request, or refuses it. Gives whether its result is here already."""
        inputs = {"the version of fempde": __version__, **self.request.digests(hashes)}
        goal = self.request.aim(hashes)
        with suppress(OSError, ValueError, TypeError):
            self._record = Record(**json.loads(self._record_file.read_text()))
        before, ours = self._record, self._ours()
        finished = before.text is not None and self.path / "summary.json" in ours
        whole = finished and all((self.path / name).exists() for name, _ in before.written)
        if whole and not force and (before.inputs, before.goal) == (inputs, goal):
            return True

        self._is_new = not os.path.lexists(self.path)
        require_writable(self.path)
        if self.checkpoint.exists() and not before.inputs:
            raise self._in_the_way(self.checkpoint)
        self._require_free(["summary.json", *self.request.writes], ours)
        if force:
            self._remove([self.checkpoint, *ours])
        elif before.inputs != inputs and (ours or self.checkpoint.exists()):
            if (command := before.inputs["the command"]) != self.request.command:
                reason = f"the work of `fempde {command}`"
            else:
                reason = f"work from other inputs: {differences(before.inputs, inputs)} changed"
            raise InputError(
                f"{self.path} holds {reason}. Give another --out, or --force to replace it."
            )
        self._remove(self.path.glob(f".partial-*-{self.checkpoint.name}"))  # left by a kill
        self._record = Record(inputs, goal, before.written)
        self._save_record()
        return False

    def publish(self, result: Result) -> None:
        """Saves the result aside and then moves it in, so that a failure spoils nothing."""
        shutil.rmtree(self._staging, ignore_errors=True)
        try:
            result.save(self._staging)
            files = [path for path in self._staging.rglob("*") if path.is_file()]
            # summary.json comes last, because it vouches for the others.
            files.sort(key=lambda path: path.name == "summary.json")
            written = [[str(path.relative_to(self._staging)), file_hash(path)] for path in files]
            ours = self._ours()
            self._require_free([name for name, _ in written], ours)
            self._record.written += written
            self._save_record()
            self._remove(ours)
            for name, _ in written:
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                (self._staging / name).replace(self.path / name)
        finally:
            shutil.rmtree(self._staging, ignore_errors=True)
        self._record.written, self._record.text = written, str(result)
        self._save_record()

    def release(self) -> None:
        """Leaves no trace of a run that ended with nothing to keep."""
        with suppress(OSError):
            if not (self._record.written or self.checkpoint.exists()):
                self._record_file.unlink()
                if self._is_new:
                    self.path.rmdir()

    @property
    def text(self) -> str:
        report = self.path / "report.html"
        where = f"Report: {report}" if report.name in self.request.writes else ""
        return f"{self._record.text}\n\nResults: {self.path}\n{where}".rstrip()

    def _ours(self) -> list[Path]:
        """Recorded files that are unchanged, and lie inside the folder."""
        recorded = [(self.path / name, digest) for name, digest in self._record.written]
        return [
            path
            for path, digest in recorded
            if path.resolve().is_relative_to(self.path.resolve())
            and path.is_file()
            and file_hash(path) == digest
        ]

    def _require_free(self, names: Iterable[str], ours: list[Path]) -> None:
        for path in (self.path / name for name in names):
            if path.resolve() in self.request.read_files:
                raise InputError(
                    f"{path} is an input, and would be overwritten. Give another --out."
                )
            if path.exists(follow_symlinks=False) and path not in ours:
                raise self._in_the_way(path)

    def _in_the_way(self, path: Path) -> InputError:
        return InputError(
            f"{path} is in the way. This command did not write it, or it has been edited since, "
            "so not even --force replaces it. Move it, or give another --out."
        )

    def _remove(self, paths: Iterable[Path]) -> None:
        problem = self.request.problem
        spared = {*self.request.read_files, *(problem.files if problem else ())}
        for path in paths:
            if path.resolve() not in spared:
                path.unlink(missing_ok=True)

    def _save_record(self) -> None:
        write_json(self._record_file, asdict(self._record))
