"""Joins this process to an MPI job."""

from __future__ import annotations

import atexit
import importlib
import os
from typing import Any

from opsmith.distributed.failure import end_job_on_exception
from opsmith.runtime.core.caching import forget_plans
from opsmith.runtime.core.mpi import world
from opsmith.runtime.cpu import pool


def init_parallel_env(nccl_config: None = None) -> None:
    """Connect to the other ranks that `mpiexec` started. A process that was started alone is a world of one.

    From here on, ranks on one host share out its cores.
    """
    if nccl_config is not None:
        raise NotImplementedError("init_parallel_env: ranks talk over MPI, so nccl_config must be None")
    if world.is_initialized:
        return
    if (mpi := _load_mpi()) is not None:
        if world.size > 1 and mpi.COMM_WORLD.Get_size() == 1:
            raise RuntimeError("init_parallel_env: this mpiexec belongs to another MPI than the one that mpi4py loads")
        world.join(mpi)
    if world.size > 1:
        end_job_on_exception()
        atexit.register(world.leave)
        _share_cores(mpi)
        forget_plans()  # with an unknown launcher, they were made for a world of one
    world.is_initialized = True


def is_initialized() -> bool:
    """Whether `init_parallel_env` has been called."""
    return world.is_initialized


def get_rank(group: None = None) -> int:
    """This process's number, from 0."""
    require_no_group("get_rank", group)
    return world.rank


def get_world_size(group: None = None) -> int:
    """How many ranks there are."""
    require_no_group("get_world_size", group)
    return world.size


class ParallelEnv:
    """This process's place in the job. Making one does not start MPI."""

    device_id = dev_id = 0  # a process has one GPU

    @property
    def rank(self) -> int:
        return world.rank

    @property
    def world_size(self) -> int:
        return world.size

    # Paddle's former names. Its `local_rank` counts the ranks of all hosts too.
    local_rank, nranks = rank, world_size


def require_no_group(caller: str, group: object) -> None:
    if group is not None:
        raise NotImplementedError(f"{caller}: the only group is that of all ranks, so group must be None")


def _load_mpi() -> Any:
    try:
        return importlib.import_module("mpi4py.MPI")
    except (ImportError, RuntimeError) as error:  # the second if mpi4py finds no MPI library
        if world.size == 1:
            return None
        raise ImportError(
            "init_parallel_env: several ranks need mpi4py and an MPI library: pip install mpi4py mpich"
        ) from error


def _share_cores(mpi: Any) -> None:
    """Ranks that the launcher has bound to separate cores have their shares already."""
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else {0}
    host = mpi.COMM_WORLD.Split_type(mpi.COMM_TYPE_SHARED)
    sharers = sum(not cores.isdisjoint(theirs) for theirs in host.allgather(cores))
    host.Free()
    if "OPSMITH_NUM_THREADS" not in os.environ and pool.get_num_threads() == pool._default_threads():
        pool.set_num_threads(max(1, pool.get_num_threads() // sharers))
