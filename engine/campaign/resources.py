"""What this job was given: cores, memory and disk."""

import os
from pathlib import Path

from saltus.errors import SaltusError
from saltus.storage.atomic import free_space, readable_size

# How SLURM, PBS Pro, Torque, Grid Engine and LSF tell a job its cores. Not every site also enforces them.
_CORE_VARIABLES = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NCPUS", "PBS_NUM_PPN", "NSLOTS", "LSB_DJOB_NUMPROC")
# Python and the libraries alone take this much, so a smaller request is not worth the time that the check takes.
_ALWAYS_FITS = 200_000_000


def available_cores() -> int:
    """The fewest that CPU affinity, the control group and the batch system allow."""
    from dask.system import cpu_count

    granted = [int(text) for name in _CORE_VARIABLES if (text := os.environ.get(name, "")).isdigit()]
    return max(1, min([cpu_count(), *granted]))


def available_memory() -> int:
    import psutil
    from distributed.system import memory_limit  # knows control groups and ulimit

    limits = [memory_limit()]
    if (megabytes := os.environ.get("SLURM_MEM_PER_NODE", "")).isdigit() and int(megabytes):
        limits.append(int(megabytes) << 20)
    return max(0, min(psutil.virtual_memory().available, min(limits) - psutil.Process().memory_info().rss))


def check_memory(needed: int, what: str, remedy: str) -> None:
    if needed > _ALWAYS_FITS and needed > (available := available_memory()):
        raise SaltusError(
            f"{what} needs {readable_size(needed)} of memory, and {readable_size(available)} is available. {remedy}"
        )


def check_disk(needed: int, path: Path, remedy: str = "") -> None:
    if needed > (available := free_space(path)):
        raise SaltusError(
            f"{path} needs {readable_size(needed)} more of disk, counting its parts, and {readable_size(available)} is "
            f"free. Free some space, or write elsewhere. {remedy}".rstrip()
        )
