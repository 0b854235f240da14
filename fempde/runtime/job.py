"""How a long computation runs: on which ranks, for how long, and where it keeps its work."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

import numpy as np
from mpi4py import MPI
from threadpoolctl import threadpool_limits

from fempde.errors import InputError, Stopped
from fempde.runtime.checkpoint import Checkpoint, State
from fempde.runtime.ranks import Comm, Groups
from fempde.runtime.signals import deferred_sigterm, sigterm_came

type Progress = Callable[[str, float | None, float | None], None]

SECONDS_BETWEEN_CHECKPOINTS = 3.0
SHARE_OF_TIME_FOR_CHECKPOINTS = 0.02


class Job:
    """The ranks, the checkpoint, the time limit and the progress of a workflow.

    comm: the ranks that share the work. By default all.
    ranks_per_chain: how many of them hold one copy of the mesh.
    checkpoint: the .npz file that keeps the work, and from which the same inputs resume.
    max_time: seconds from now, after which the workflow raises `Stopped`.
    progress: called with the name of a stage, the amount done and the total, which may be None.

    A workflow runs inside `with job:`, which may be nested. There each rank has one BLAS thread,
    and if there is a checkpoint, SIGTERM asks for a stop at the next `pause`.
    """

    def __init__(
        self,
        comm: Comm | None = None,
        *,
        ranks_per_chain: int = 1,
        checkpoint: str | Path | Checkpoint | None = None,
        max_time: float | None = None,
        progress: Progress | None = None,
    ) -> None:
        if max_time is not None and not max_time >= 0:
            raise InputError(f"max_time must be a number of seconds, not {max_time}.")
        self.groups = Groups.split(comm, ranks_per_chain)
        self._file = (
            Checkpoint(checkpoint) if isinstance(checkpoint, str | os.PathLike) else checkpoint
        )
        self.checkpoint = None if self._file is None else self._file.path
        self._progress = progress
        self._deadline = time.monotonic() + (np.inf if max_time is None else max_time)
        self._due = time.monotonic() + SECONDS_BETWEEN_CHECKPOINTS
        self._entered: list[ExitStack] = []

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(one_blas_thread())
            if (file := self._file) and not self._entered:
                stack.enter_context(deferred_sigterm())
                self.on_lead(lambda: stack.enter_context(file.held()))
            self._entered.append(stack.pop_all())
        return self

    def __exit__(self, *_: object) -> None:
        self._entered.pop().close()

    @property
    def can_stop(self) -> bool:
        return self._file is not None or self._deadline < np.inf

    def reasons_to_stop(self, not_before: float = 0.0) -> tuple[bool, bool]:
        """On this rank, whether time is up and whether SIGTERM came, from that monotonic time."""
        now = time.monotonic()
        return now >= max(self._deadline, not_before), now >= not_before and sigterm_came()

    def report(self, stage: str, done: float | None = None, total: float | None = None) -> None:
        if self._progress is not None and self.groups.leads:
            self._progress(stage, done, total)

    def restore(self, inputs: Mapping[str, str]) -> State | None:
        """The state last saved, as it was stored by whichever version, or None. Collective.

        `inputs` maps a phrase such as "the readings" to a digest. Later checkpoints carry them.
        """
        file = self._file
        return None if file is None else self.on_lead(lambda: file.read(inputs))

    def set_aside(self) -> Path:
        """Keeps the checkpoint just restored under a name that fempde never replaces or deletes.

        Collective. It must come before the next `pause`.
        """
        assert self._file is not None
        return self.on_lead(self._file.set_aside)

    def pause(
        self, state: Callable[[], State | None], *, save: bool = False, not_before: float = 0.0
    ) -> None:
        """A point where the work can be saved, and stopped. Every rank of the job must call.

        It is cheap enough for every step: `state` is called only when a checkpoint is due, and
        only on the lead rank, so it must not communicate. It gives None if it has nothing new.
        `not_before` is a monotonic time up to which work that cannot be saved may go on.
        """
        if not self.can_stop:
            return
        now = time.monotonic()
        due = save or (self.groups.leads and now >= self._due)
        due, late, signalled = self._on_any_rank(due, *self.reasons_to_stop(not_before))
        if self._file and (due or late or signalled):
            self.on_lead(lambda: self._save(state, stopping=late or signalled))
        if late or signalled:
            cause = "Stopped by SIGTERM." if signalled else "Stopped at the time limit."
            kept = f" The work so far is in {self.checkpoint}." if self.checkpoint else ""
            raise Stopped(cause + kept)

    def stop_if_signalled(self) -> None:
        """Obeys a SIGTERM that came before the work began. Collective."""
        if self._on_any_rank(sigterm_came())[0]:
            self.pause(lambda: None)

    def _on_any_rank(self, *flags: bool) -> tuple[bool, ...]:
        if self.groups.world.size == 1:
            return flags
        shared = np.array(flags)
        self.groups.world.Allreduce(MPI.IN_PLACE, shared, MPI.LOR)
        return tuple(shared.tolist())

    def _save(self, state: Callable[[], State | None], *, stopping: bool) -> None:
        assert self._file is not None
        began, work = time.monotonic(), state()
        # An empty checkpoint makes a stop before any work one like any other.
        if work is not None or (stopping and not self._file.holds_work):
            self._file.write(work or {})
            wait = (time.monotonic() - began) / SHARE_OF_TIME_FOR_CHECKPOINTS
            self._due = time.monotonic() + max(SECONDS_BETWEEN_CHECKPOINTS, wait)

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


class Part(Job):
    """One replicate of a job: silent, and on one group of its ranks.

    It goes on from `state`. When the whole job is to stop, it leaves its work there and stops.
    """

    def __init__(self, whole: Job, state: State | None, not_before: float) -> None:
        super().__init__(whole.groups.within, ranks_per_chain=whole.groups.within.size)
        self._whole, self.state, self._not_before = whole, state, not_before

    def restore(self, inputs: Mapping[str, str]) -> State | None:
        return self.state

    def pause(
        self, state: Callable[[], State | None], *, save: bool = False, not_before: float = 0.0
    ) -> None:
        whole = self._whole
        if whole.can_stop and any(self._on_any_rank(*whole.reasons_to_stop(self._not_before))):
            self.state = state() or self.state
            raise Stopped("The whole job is stopping.")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Ranks that each start a thread for every core slow one another many times over."""
    chosen = any(os.environ.get(f"{name}_NUM_THREADS") for name in ("OMP", "OPENBLAS", "MKL"))
    with ExitStack() as stack:
        if not chosen:
            stack.enter_context(threadpool_limits(1))
        yield
