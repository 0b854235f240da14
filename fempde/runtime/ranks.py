"""Groups of ranks that share out independent jobs, and seeds that do not depend on them."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import cast

import numpy as np
from mpi4py import MPI

from fempde.arrays import Array
from fempde.errors import InputError

type Comm = MPI.Intracomm


@dataclass(frozen=True)
class Groups:
    """The world, cut into groups of equal size. Each group holds one copy of the mesh."""

    world: Comm
    within: Comm
    across: Comm

    @staticmethod
    def split(world: Comm | None = None, ranks_per_group: int = 1) -> Groups:
        world = MPI.COMM_WORLD if world is None else world
        if ranks_per_group < 1 or world.size % ranks_per_group:
            raise InputError(
                f"{ranks_per_group} ranks per chain cannot be made from {world.size} rank(s): "
                "give mpirun -n a multiple of it"
            )
        if ranks_per_group == 1:
            return Groups(world, MPI.COMM_SELF, world)
        if ranks_per_group == world.size:
            return Groups(world, world, MPI.COMM_SELF)
        return Groups(world, *_split(world, ranks_per_group))

    @property
    def leads(self) -> bool:
        """Whether this is the one rank that writes and prints."""
        return self.world.rank == 0

    def alone(self) -> Groups:
        """This group as a world of its own, for a job that it runs without the others."""
        return Groups(self.within, self.within, MPI.COMM_SELF)

    def map[Task, Result](
        self, work: Callable[[Task], Result], tasks: Iterable[Task]
    ) -> list[Result]:
        """`work` of every task, in order and on every rank. The groups take them in turn."""
        tasks, count = list(tasks), self.across.size
        mine = [work(task) for task in tasks[self.across.rank :: count]]
        if count == 1:
            return mine
        shares = self.across.allgather(mine)
        return [shares[index % count][index // count] for index in range(len(tasks))]


class _Attached:
    """What fempde keeps with a communicator, until that is freed."""

    def __init__(self) -> None:
        self.splits: dict[int, tuple[Comm, Comm]] = {}


def _free_splits(comm: MPI.Comm, keyval: int, attached: _Attached) -> None:
    for within, across in attached.splits.values():
        within.Free()
        across.Free()


_KEYVAL = MPI.Comm.Create_keyval(delete_fn=_free_splits)


def _attached(comm: MPI.Comm) -> _Attached:
    if comm.Get_attr(_KEYVAL) is None:
        comm.Set_attr(_KEYVAL, _Attached())
    return cast(_Attached, comm.Get_attr(_KEYVAL))


def cache_key(comm: MPI.Comm) -> Hashable:
    """Stands for one communicator only. Its handle does not: MPI reuses those of freed ones."""
    return _attached(comm)


def _split(world: Comm, size: int) -> tuple[Comm, Comm]:
    # MPI has only a few thousand communicators to give, so each split is made once.
    splits = _attached(world).splits
    if size not in splits:
        group, place = divmod(world.rank, size)
        within, across = world.Split(group, place), world.Split(place, group)
        splits[size] = MPI.Intracomm(within), MPI.Intracomm(across)
    return splits[size]


def total(comm: Comm, part: Array) -> Array:
    """The sum of every rank's part."""
    if comm.size == 1:
        return part
    whole = np.array(part, dtype=float, order="C")
    comm.Allreduce(MPI.IN_PLACE, whole)
    return whole


def generator(seed: int, *index: int) -> np.random.Generator:
    """The random stream of one chain or replicate, whichever rank runs it."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=index))
