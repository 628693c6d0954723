"""Ops that every rank of an MPI job calls together. Between several ranks the exchange is a step on the host."""

from __future__ import annotations

from collections.abc import Callable

from opsmith.runtime import ALL_DTYPES, Buffer, Context, Meta, infer_meta, lowering
from opsmith.runtime.core.mpi import Array, ReduceOp, world


def _check_ring(ring_id: int) -> None:
    if ring_id != 0:
        raise ValueError(f"ring_id must be 0, the group of all ranks, not {ring_id}")


def _exchange(ctx: Context, x: Buffer, out: Buffer, exchange: Callable[[Array, Array], None]) -> None:
    if world.size == 1:
        ctx.copy(x, out)
    else:
        ctx.on_host(exchange, x, out=out)


@infer_meta
def AllReduceInferMeta(x: Meta, ring_id: int, reduce_type: int) -> Meta:
    _check_ring(ring_id)
    if not 0 <= reduce_type < len(ReduceOp):
        raise ValueError(f"reduce_type must be from 0 to {len(ReduceOp) - 1}, not {reduce_type}")
    if reduce_type == ReduceOp.AVG and x.dtype.kind != "float":
        raise ValueError("only floats can be averaged")
    return x


@lowering(dtypes=ALL_DTYPES)
def all_reduce(ctx: Context, x: Buffer, reduce_type: int, out: Buffer) -> None:
    _exchange(ctx, x, out, lambda source, target: world.all_reduce(source, target, ReduceOp(reduce_type)))


@infer_meta
def BarrierInferMeta(x: Meta, ring_id: int, purpose: str) -> Meta:
    _check_ring(ring_id)
    return x


@lowering(dtypes=ALL_DTYPES)
def barrier(ctx: Context, x: Buffer, purpose: str, out: Buffer) -> None:
    def wait(source: Array, target: Array) -> None:
        world.meet(purpose)
        target[...] = source

    _exchange(ctx, x, out, wait)


@infer_meta
def DistBroadcastInferMeta(x: Meta, ring_id: int, root: int) -> Meta:
    _check_ring(ring_id)
    if not 0 <= root < world.size:
        raise ValueError(f"the source must be a rank from 0 to {world.size - 1}, not {root}")
    return x


@lowering(dtypes=ALL_DTYPES)
def broadcast(ctx: Context, x: Buffer, root: int, out: Buffer) -> None:
    _exchange(ctx, x, out, lambda source, target: world.broadcast(source, target, root))


@infer_meta
def AllGatherInferMeta(x: Meta, ring_id: int, nranks: int) -> Meta:
    _check_ring(ring_id)
    if nranks not in (0, world.size):
        raise ValueError(f"nranks must be 0 or the number of ranks, which is {world.size}, not {nranks}")
    rows, *rest = x.shape or (1,)
    return Meta((-1 if rows < 0 else rows * world.size, *rest), x.dtype)


@lowering(dtypes=ALL_DTYPES)
def all_gather(ctx: Context, x: Buffer, out: Buffer) -> None:
    _exchange(ctx, x, out, world.all_gather)
