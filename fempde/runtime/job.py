"""How a long computation runs: on which ranks, for how long, and where it keeps its work."""

import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

import numpy as np
from mpi4py import MPI
from threadpoolctl import threadpool_limits

from fempde import __version__
from fempde.errors import InputError, Stopped
from fempde.runtime.checkpoint import State, read_checkpoint, write_checkpoint
from fempde.runtime.ranks import Comm, Groups

type Progress = Callable[[str, float | None, float | None], None]

SECONDS_BETWEEN_CHECKPOINTS = 3.0
SHARE_OF_TIME_FOR_CHECKPOINTS = 0.02


class Job:
    """The ranks, the checkpoint file, the time limit (in seconds from now) and the progress.

    A workflow runs inside `with job:`, which may be nested. There each rank has one BLAS thread,
    and SIGTERM asks for a stop at the next `pause` if there is a checkpoint to write.
    """

    def __init__(
        self,
        comm: Comm | None = None,
        *,
        ranks_per_chain: int = 1,
        checkpoint: str | Path | None = None,
        max_time: float | None = None,
        progress: Progress | None = None,
    ) -> None:
        if max_time is not None and not max_time >= 0:
            raise InputError(f"max_time must be a number of seconds, not {max_time}.")
        self.groups = Groups.split(comm, ranks_per_chain)
        self.checkpoint = None if checkpoint is None else Path(checkpoint)
        self._progress = progress
        self._deadline = time.monotonic() + (np.inf if max_time is None else max_time)
        self._due = time.monotonic() + SECONDS_BETWEEN_CHECKPOINTS
        self._inputs: dict[str, str] = {}
        self._signalled = False
        self._entered: list[ExitStack] = []

    def __enter__(self) -> Self:
        stack = ExitStack()
        stack.enter_context(one_blas_thread())
        if self.checkpoint and threading.current_thread() is threading.main_thread():
            previous = signal.signal(signal.SIGTERM, self._note_signal)
            stack.callback(signal.signal, signal.SIGTERM, previous or signal.SIG_DFL)
        self._entered.append(stack)
        return self

    def __exit__(self, *_: object) -> None:
        self._entered.pop().close()

    def alone(self) -> "Job":
        """A silent job without a checkpoint, on this group of ranks only: for one replicate."""
        return Job(self.groups.within, ranks_per_chain=self.groups.within.size)

    def report(self, stage: str, done: float | None = None, total: float | None = None) -> None:
        if self._progress is not None and self.groups.leads:
            self._progress(stage, done, total)

    def restore(self, inputs: dict[str, str]) -> State | None:
        """The state last saved, or None. Collective.

        `inputs` maps a phrase such as "the readings" to a digest. Later checkpoints carry them.
        """
        self._inputs = {"the version of fempde": __version__, **inputs}
        if (path := self.checkpoint) is None:
            return None

        def read() -> State | None:
            require_writable(path.parent)
            return read_checkpoint(path, self._inputs) if path.exists() else None

        return self.on_lead(read)

    def pause(self, state: Callable[[], State], *, save: bool = False) -> None:
        """A point where the work can be saved, and stopped. Collective.

        Only the lead rank calls `state`, so it must not communicate.
        """
        if self.checkpoint is None and self._deadline == np.inf:
            return
        now = time.monotonic()
        due = save or (self.groups.leads and now >= self._due)
        flags = np.array([due, now >= self._deadline, self._signalled], dtype=np.int32)
        if self.groups.world.size > 1:
            self.groups.world.Allreduce(MPI.IN_PLACE, flags, MPI.MAX)
        if (path := self.checkpoint) and flags.any():
            self.on_lead(lambda: write_checkpoint(path, self._inputs, state()))
            writing = time.monotonic() - now
            wait = max(SECONDS_BETWEEN_CHECKPOINTS, writing / SHARE_OF_TIME_FOR_CHECKPOINTS)
            self._due = time.monotonic() + wait
        _, late, signalled = flags
        if late or signalled:
            cause = "Stopped by SIGTERM." if signalled else "Stopped at the time limit."
            raise Stopped(cause + (f" The work so far is in {path}." if path else ""))

    def on_lead[Value](self, work: Callable[[], Value]) -> Value:
        """Does the work on the lead rank. Every rank gets its value, or its refusal. Collective."""
        value, error = None, None
        if self.groups.leads:
            try:
                value = work()
            except (InputError, OSError) as caught:
                error = caught
        if self.groups.world.size > 1:
            value, error = self.groups.world.bcast((value, error))
        if error is not None:
            raise error
        return value  # type: ignore[return-value]

    def _note_signal(self, *_: object) -> None:
        self._signalled = True


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Ranks that each start a thread for every core slow one another many times over."""
    chosen = any(os.environ.get(f"{name}_NUM_THREADS") for name in ("OMP", "OPENBLAS", "MKL"))
    with ExitStack() as stack:
        if not chosen:
            stack.enter_context(threadpool_limits(1))
        yield


def require_writable(folder: Path) -> None:
    """Makes the folder if need be, and tries it before hours of work depend on it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as trial:
            trial.write(b"trial")
    except OSError as error:
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(f"The folder {folder} cannot be written: {cause}.") from None
