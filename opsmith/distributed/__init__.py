"""Data-parallel training over MPI. Nothing imports mpi4py until `init_parallel_env` is called."""

from typing import TYPE_CHECKING

from opsmith.distributed.collectives import (
    all_gather,
    all_reduce,
    alltoall,
    alltoall_single,
    barrier,
    broadcast,
    reduce,
    reduce_scatter,
    scatter,
)
from opsmith.distributed.job import ParallelEnv, get_rank, get_world_size, init_parallel_env, is_initialized
from opsmith.distributed.parallel import DataParallel
from opsmith.gaps import late_names
from opsmith.runtime.core.mpi import ReduceOp

__all__ = [
    "DataParallel",
    "ParallelEnv",
    "ReduceOp",
    "all_gather",
    "all_reduce",
    "alltoall",
    "alltoall_single",
    "barrier",
    "broadcast",
    "fleet",
    "get_rank",
    "get_world_size",
    "init_parallel_env",
    "is_initialized",
    "reduce",
    "reduce_scatter",
    "scatter",
]

if TYPE_CHECKING:
    from opsmith.distributed import fleet
else:
    __getattr__ = late_names(globals(), {"opsmith.distributed.fleet": "fleet"})
