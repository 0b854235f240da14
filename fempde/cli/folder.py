"""The folder of results, which one run at a time may use.

A file is fempde's to replace only while its hash is the recorded one. Every other is the user's.
Nothing is removed until what replaces it is whole, with or without --force.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from fempde.cli import format_1
from fempde.cli.record import Record, Written
from fempde.cli.request import Request, members
from fempde.errors import InputError
from fempde.runtime.checkpoint import Checkpoint, State
from fempde.runtime.files import files_under, keep_copy, move_in, require_writable, staging
from fempde.runtime.fingerprint import differences
from fempde.runtime.lock import exclusive

if TYPE_CHECKING:
    from fempde.results.base import Result


class Folder:
    """For the lead rank alone. `notes` gathers what the user should hear about its files."""

    def __init__(self, path: Path, request: Request, *, force: bool) -> None:
        self.path, self.request, self.force = path, request, force
        self.checkpoint = _FolderCheckpoint(self)
        self.inputs: dict[str, str] = {}
        self.notes: list[str] = []
        self.record = Record()
        self.committed = False  # whether the record, and any checkpoint, are this run's
        self._goal = ""
        self._record_file = path / ".fempde.json"

    @contextmanager
    def claim(self, hashes: dict[Path, str]) -> Iterator[bool]:
        """Holds the folder for the request, or refuses. Gives whether its result is here."""
        self.inputs, self._goal = self.request.digests(hashes), self.request.aim(hashes)
        with ExitStack() as stack:
            if not os.path.lexists(self.path):
                stack.callback(self._remove_if_empty)
            unwritable = None
            try:
                require_writable(self.path)
            except InputError as error:
                unwritable = error  # and so no run can be at work here, but a result can be shown
            else:
                busy = f"{self.path} is in use by another run. Wait for it, or give another --out."
                stack.enter_context(exclusive(self.checkpoint.path, busy))
            self.record = Record.read(self._record_file)
            changed, same_goal = self._compare(hashes)
            if same_goal and not (changed or self.force) and self._is_finished():
                yield True
                return
            if unwritable:
                raise unwritable
            self._require_usable(changed)
            self._clear_partial_files()
            if not (self.force and self.record.inputs):
                self._commit_if_unfinished()
            stack.callback(self._forget_if_fruitless)
            yield False

    def commit(self) -> None:
        """Makes the folder this run's. Files that it does not replace are still known as ours."""
        if not self.committed:
            self.record = Record(self.inputs, self._goal, self.record.written)
            self.record.write(self._record_file)
            self.committed = True

    def publish(self, result: Result) -> None:
        """Saves the result aside and then moves it in, so that a failure spoils nothing."""
        with staging(self.path) as staged:
            written = [Written.of(staged, name) for name in files_under(result.save(staged))]
            names, conditions = [each.name for each in written], self._conditions()
            self._require_free(names, conditions)
            for name in names:
                if conditions.get(name) == "damaged":
                    self._keep_remains(self.path / name)
            if not self.checkpoint.holds_work:
                self._remove([self.checkpoint.path])  # that of the work which --force replaces
            self.commit()
            self.record.written += written
            self.record.write(self._record_file)
            move_in(staged, self.path, voucher="summary.json")
        outdated = {name for name, each in conditions.items() if each == "whole"} - set(names)
        self._remove(self.path / name for name in outdated)
        self.record.written, self.record.text = written, str(result)
        self.record.write(self._record_file)

    def _commit_if_unfinished(self) -> None:
        # A finished result stays finished until the run that goes on from it has saved something.
        if self.record.text is None:
            self.commit()

    def _compare(self, hashes: dict[Path, str]) -> tuple[str, bool]:
        """What differs from the recorded inputs, as a phrase, and whether the goal is the same."""
        inputs, goal = self.inputs, self._goal
        if self.record.format == 1:
            inputs = format_1.digests(self.request, hashes, self.record.inputs)
            goal = format_1.aim(self.request, hashes)
        return differences(self.record.inputs, inputs), goal == self.record.goal

    def _conditions(self) -> dict[str, str]:
        """That of each recorded file. After a kill a name may have an old entry and a new one."""
        conditions: dict[str, str] = {}
        for each in self.record.written:
            if conditions.get(each.name) != "whole":
                conditions[each.name] = each.condition(self.path)
        return conditions

    def _is_finished(self) -> bool:
        conditions = {} if self.record.text is None else self._conditions()
        lost = {"gone", "damaged"} & set(conditions.values())
        if lost or conditions.get("summary.json") != "whole":
            return False
        edited = [name for name, each in conditions.items() if each == "edited"]
        self.notes += [f"{self.path / name} has changed since fempde wrote it." for name in edited]
        return True

    def _require_usable(self, changed: str) -> None:
        has_checkpoint, conditions = self.checkpoint.path.exists(), self._conditions()
        if has_checkpoint and not self.record.inputs:
            raise self._in_the_way(self.checkpoint.path)
        self._require_free(["summary.json", *self.request.writes], conditions)
        if changed and not self.force and (has_checkpoint or "whole" in conditions.values()):
            if (command := self.record.inputs.get("the command")) != self.request.command:
                reason = f"the work of `fempde {command}`"
            else:
                reason = f"work from other inputs: {changed} changed"
            raise InputError(
                f"{self.path} holds {reason}. Give another --out, or --force to replace it."
            )

    def _require_free(self, names: Iterable[str], conditions: dict[str, str]) -> None:
        read = _resolved(self.request.read_files)
        for name in names:
            if (path := self.path / name).resolve() in read:
                raise InputError(
                    f"{path} is an input, and would be overwritten. Give another --out."
                )
            if os.path.lexists(path) and conditions.get(name) not in ("whole", "damaged"):
                raise self._in_the_way(path)

    def _in_the_way(self, path: Path) -> InputError:
        return InputError(
            f"{path} is in the way. This command did not write it, or it has been edited since, "
            "so not even --force replaces it. Move it, or give another --out."
        )

    def _keep_remains(self, path: Path) -> None:
        # Rows that the user deleted on purpose would look the same.
        copy = keep_copy(path, path.with_name(f"{path.name}.damaged"))
        self.notes.append(
            f"{path} was cut short, and is written again. The old one is {copy.name}."
        )

    def _remove(self, paths: Iterable[Path]) -> None:
        named = [path for problem in self.request.problems for path in problem.files]
        spared = _resolved([*self.request.read_files, *named])
        for path in paths:
            if path.resolve() not in spared:
                path.unlink(missing_ok=True)

    def _clear_partial_files(self) -> None:
        """Those that a kill left."""
        self._remove(self.path.glob(f".partial-*-{self.checkpoint.path.name}"))
        for path in self.path.glob(".partial-results*"):
            shutil.rmtree(path, ignore_errors=True)

    def _forget_if_fruitless(self) -> None:
        with suppress(OSError):
            if not (self.record.written or self.checkpoint.path.exists()):
                self._record_file.unlink()

    def _remove_if_empty(self) -> None:
        with suppress(OSError):
            self.path.rmdir()


class _FolderCheckpoint(Checkpoint):
    """It goes by the folder's lock, and by the folder's digests of the files as they were given.

    Those hold from version to version, where a workflow's digests of simulated readings would not.
    """

    def __init__(self, folder: Folder) -> None:
        super().__init__(folder.path / "checkpoint.npz")
        self._folder = folder

    @property
    def holds_work(self) -> bool:
        return self.path.exists() and (self._folder.committed or not self._folder.force)

    @contextmanager
    def held(self) -> Iterator[None]:
        yield

    def read(self, inputs: Mapping[str, str]) -> State | None:
        return super().read(self._folder.inputs)

    def write(self, state: State) -> None:
        self._inputs = self._folder.inputs
        super().write(state)
        self._folder.commit()

    def _changed(self, before: dict[str, str], found_format: int) -> str:
        # In format 1 only the record has these digests, and it has been checked.
        return "" if found_format == 1 else super()._changed(before, found_format)


def _resolved(paths: Iterable[Path]) -> set[Path]:
    return {each.resolve() for path in paths for each in members(path)}
