"""Ending a command under mpirun with one message, whichever ranks failed."""

import os
import sys
import time
from collections.abc import Callable
from importlib import import_module

from fempde.cli.launcher import launched_world


class Ranks:
    """All the processes of a command. Until `join`, this one is alone."""

    def __init__(self) -> None:
        self.rank, self.size = 0, 1

    def join(self) -> None:
        if (world := launched_world()) is not None:
            # A channel of its own, since healthy ranks may be inside any collective call.
            self._world, self._comm = world, world.Dup()
            self.rank, self.size = self._comm.rank, self._comm.size
        if self.size > 1:
            # PETSc starts collectively at import, which would hang if the lead rank came first.
            import_module("petsc4py.PETSc")
        if self.rank:
            discard(sys.stdout.fileno())

    def fail(self, status: int, message: str) -> int:
        """Prints the message once. Returns if every rank failed, and aborts the job if not."""
        if self.size > 1 and not _within(1.0, self._comm.Ibarrier().Test):
            self._abort(status, message)
        if self.rank == 0 and message:
            print(message, file=sys.stderr, flush=True)
        return status

    def _abort(self, status: int, message: str) -> None:
        # Of the ranks that failed, the lowest speaks, and its abort ends the others' wait.
        for higher in range(self.rank + 1, self.size):
            self._comm.Isend(b"", higher).Free()
        if _within(0.3, self._comm.Iprobe):
            time.sleep(3)
        print(f"{message}\n(on rank {self.rank} of {self.size})", file=sys.stderr, flush=True)
        time.sleep(0.1)  # an abort can overtake the output on its way to mpirun
        discard(sys.stderr.fileno())
        # On any other communicator, mpirun may report the signal that ended the other ranks.
        self._world.Abort(status)


def discard(descriptor: int) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


def _within(seconds: float, happened: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + seconds
    while not happened():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.002)
    return True
