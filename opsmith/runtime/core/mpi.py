"""The processes of an MPI job, and the exchanges of host arrays between them."""

from __future__ import annotations

import enum
import hashlib
import os
import signal
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from opsmith.runtime.dtypes import as_dtype

if TYPE_CHECKING:
    from opsmith.runtime.tensor import Tensor

Array = np.ndarray[Any, Any]
PIECE_BYTES = 2**26  # of one MPI call, whose counts may be 32-bit; it bounds the temporary arrays too
_LAUNCHERS = (("PMI_RANK", "PMI_SIZE"), ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"))


class ReduceOp(enum.IntEnum):
    """How `all_reduce` combines the ranks' elements."""

    SUM = 0
    MAX = 1
    MIN = 2
    PROD = 3
    AVG = 4


def _as_launched() -> tuple[int, int]:
    for names in _LAUNCHERS:
        rank, size = (os.environ.get(name, "") for name in names)
        if rank.isdecimal() and size.isdecimal():
            return int(rank), int(size)
    return 0, 1


@dataclass
class Reducers:
    """What a backward pass knows of `DataParallel`. A trace holds for as long as this stays the same."""

    average: Callable[[set[Tensor]], None] | None = None  # takes the leaves that the pass has reached
    epoch: int = 0


class World:
    """It knows its rank and size from the launcher, and can exchange data once it has joined.

    An exchange fills one C-contiguous array from another, which may be the same.
    """

    def __init__(self) -> None:
        self.rank, self.size = _as_launched()
        self.is_initialized = False
        self.reducers = Reducers()
        self._mpi: Any = None
        self._comm: Any = None
        self._process = 0

    def join(self, mpi: Any) -> None:
        self._mpi, self._process = mpi, os.getpid()
        self._comm = mpi.COMM_WORLD.Dup()  # so that the user's own messages cannot meet ours
        self.rank, self.size = self._comm.Get_rank(), self._comm.Get_size()
        self.reducers.epoch += 1

    @property
    def is_connected(self) -> bool:
        """Whether there are other ranks, and this process can reach them. A forked child cannot."""
        return self.size > 1 and self._process == os.getpid() and not self._mpi.Is_finalized()

    def meet(self, purpose: str) -> None:
        """Wait for the other ranks. MPI would hang or mix up data if they came for something else, so that raises."""
        if not self.is_connected:
            why = "in a forked process, or after MPI has ended" if self._process else "before init_parallel_env()"
            raise RuntimeError(f"{purpose}: the other ranks cannot be reached {why}")
        if purposes := self._disagreement(purpose):
            other = next(rank for rank, theirs in enumerate(purposes) if theirs != purpose)
            raise RuntimeError(
                f"the ranks are out of step: rank {self.rank} is at {purpose}, but rank {other} is at {purposes[other]}"
            )

    def leave(self) -> None:
        """Wait for the other ranks to end too. One that still counts on this rank gets an error."""
        while self.is_connected and self._disagreement("its exit"):
            pass

    def abort(self) -> None:
        """End every rank at once."""
        if self.is_connected:
            self._mpi.COMM_WORLD.Abort(1)
        os.kill(os.getpid(), signal.SIGTERM)  # before MPI has started, a launcher heeds a signal but no exit status

    def _disagreement(self, purpose: str) -> list[str]:
        mine = hashlib.blake2b(purpose.encode(), digest_size=8).digest()
        everyones = bytearray(len(mine) * self.size)
        self._comm.Allgather(mine, everyones)
        return [] if everyones == mine * self.size else list(self._comm.allgather(purpose))

    def all_reduce(self, array: Array, out: Array, how: ReduceOp) -> None:
        self.meet(f"all_reduce({_describe(array)}, {how.name})")
        dtype = as_dtype(array.dtype)
        if dtype.kind == "bool":
            name = "LOR" if how in (ReduceOp.SUM, ReduceOp.MAX) else "LAND"
        else:
            name = "SUM" if how is ReduceOp.AVG else how.name
        gathers = dtype.kind == "float" and name in ("MAX", "MIN")  # MPI's own may lose a NaN, on some ranks only
        source, target = array.reshape(-1), out.reshape(-1)
        for piece in _pieces(array.size, dtype.compute.itemsize * (self.size if gathers else 1)):
            wide = np.empty_like(target[piece], np.float32) if dtype.is_half else target[piece]
            wide[...] = source[piece]
            with np.errstate(all="ignore"):
                if gathers:
                    (np.max if name == "MAX" else np.min)(self._stacked(wide), axis=0, out=wide)
                else:
                    self._comm.Allreduce(self._mpi.IN_PLACE, wide, getattr(self._mpi, name))
                if how is ReduceOp.AVG:
                    wide /= self.size
                target[piece] = wide

    def broadcast(self, array: Array, out: Array, root: int) -> None:
        self.meet(f"broadcast({_describe(array)}, from rank {root})")
        out[...] = array
        for piece in _pieces(out.nbytes, 1):
            self._comm.Bcast(_bytes(out)[piece], root)

    def all_gather(self, array: Array, out: Array) -> None:
        """The ranks' arrays, one after another."""
        self.meet(f"all_gather({_describe(array)})")
        if out.nbytes <= PIECE_BYTES:
            self._comm.Allgather(_bytes(array), _bytes(out))
            return
        rows = _bytes(out).reshape(self.size, -1)
        for piece in _pieces(array.nbytes, self.size):
            rows[:, piece] = self._stacked(_bytes(array)[piece])

    def reduce(self, array: Array, out: Array, how: ReduceOp, root: int) -> None:
        """What `all_reduce` gives on the rank `root`, and the array itself on the others."""
        self.meet(f"reduce(to rank {root})")
        self.all_reduce(array, out if self.rank == root else np.empty_like(array), how)
        if self.rank != root:
            out[...] = array

    def all_to_all(self, array: Array, out: Array) -> None:
        """Share number i of the array goes to rank i, and share number i of `out` comes from there."""
        self.meet(f"all_to_all({_describe(array)})")
        sent, received = (_bytes(x).reshape(self.size, array.nbytes // self.size) for x in (array, out))
        for piece in _pieces(sent.shape[1], self.size):
            shares = np.array(sent[:, piece])
            self._comm.Alltoall(self._mpi.IN_PLACE, shares)
            received[:, piece] = shares

    def scatter(self, array: Array, out: Array, root: int) -> None:
        """This rank's share of the array of the rank `root`."""
        self.meet(f"scatter({_describe(array)}, from rank {root})")
        shares = _bytes(array).reshape(self.size, out.nbytes)
        for piece in _pieces(out.nbytes, self.size):
            sent = np.ascontiguousarray(shares[:, piece]) if self.rank == root else None
            self._comm.Scatter(sent, _bytes(out)[piece], root)

    def _stacked(self, piece: Array) -> Array:
        """A row for each rank."""
        stacked = np.empty((self.size, piece.size), piece.dtype)
        self._comm.Allgather(_bytes(piece), _bytes(stacked))
        return stacked


def _pieces(count: int, itemsize: int) -> Iterator[slice]:
    step = max(1, PIECE_BYTES // itemsize)
    return (slice(start, start + step) for start in range(0, count, step))


def _bytes(array: Array) -> Array:
    """MPI has no type for bfloat16."""
    return array.reshape(-1).view(np.uint8)


def _describe(array: Array) -> str:
    return f"{as_dtype(array.dtype)}{list(array.shape)}"


world = World()
