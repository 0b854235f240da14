"""Starting MPI, and refusing a launcher that cannot join the processes into one job."""

import os
import shutil
import sys
from pathlib import Path
from typing import Any

from fempde.errors import InputError

# Set by MPICH and Intel MPI, by Open MPI, and by srun with PMI-2 or PMIx.
_LAUNCHER_VARIABLES = ("PMI_RANK", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "PMIX_RANK")


def launched_world() -> Any:
    """MPI's world if a launcher made one. Without a launcher, MPI is not started for this."""
    if not any(name in os.environ for name in _LAUNCHER_VARIABLES):
        _require_joined(_slurm_tasks())
        return None
    import mpi4py

    mpi4py.rc.initialize, mpi4py.rc.finalize = False, True  # a foreign launcher would abort it
    from mpi4py import MPI

    is_open_mpi = MPI.get_vendor()[0] == "Open MPI"
    if "OMPI_COMM_WORLD_SIZE" in os.environ and not is_open_mpi:
        raise _refusal(f"Open MPI's mpirun cannot start fempde, which uses {MPI.get_vendor()[0]}.")
    speaks_pmix = is_open_mpi or "pmix" in MPI.Get_library_version().lower()
    if "PMIX_RANK" in os.environ and "PMI_RANK" not in os.environ and not speaks_pmix:
        raise _refusal(f"this launcher speaks PMIx, and fempde's {MPI.get_vendor()[0]} does not.")
    if not MPI.Is_initialized():
        MPI.Init_thread()
    if MPI.COMM_WORLD.size == 1:
        _require_joined(_number("PMI_SIZE"))
    return MPI.COMM_WORLD


def _slurm_tasks() -> int:
    """How many copies srun started. A batch script, or a shell with --pty, is one of one."""
    if "SLURM_PTY_PORT" in os.environ:
        return 1
    in_a_step = "SLURM_STEP_ID" in os.environ or _number("SLURM_PROCID") > 0
    return _number("SLURM_STEP_NUM_TASKS") or (_number("SLURM_NTASKS") if in_a_step else 1)


def _number(name: str) -> int:
    text = os.environ.get(name, "")
    return int(text) if text.isdecimal() else 0


def _require_joined(tasks: int) -> None:
    if tasks > 1:
        raise _refusal(
            f"this is one of {tasks} tasks that MPI has not joined, so each would do all the work. "
            "Start separate runs with `srun -n 1` each, or as a job array."
        )


def _refusal(cause: str) -> InputError:
    own = shutil.which("mpirun", path=Path(sys.executable).parent) or "mpirun"
    return InputError(
        f"{cause} To share one run among P ranks, use `{own} -n P fempde ...`, "
        "or under Slurm `srun --mpi=pmi2 fempde ...`."
    )
