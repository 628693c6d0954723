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


def _check_place(rank: int, nranks: int) -> None:
    if (rank, nranks) != (world.rank, world.size):
        raise ValueError(f"this is rank {world.rank} of {world.size}, not rank {rank} of {nranks}")


def _share(x: Meta, axis: int, count: int) -> Meta:
    """One of `count` equal parts of an axis."""
    if not x.ndim or (x.shape[axis] > 0 and x.shape[axis] % count):
        raise ValueError(f"x needs a {'last' if axis else 'first'} axis that divides among {count} ranks")
    shape = list(x.shape)
    shape[axis] = -1 if shape[axis] < 0 else shape[axis] // count
    return Meta(shape, x.dtype)


@infer_meta
def DistReduceInferMeta(x: Meta, ring_id: int, root_id: int, reduce_type: int) -> Meta:
    return AllReduceInferMeta(DistBroadcastInferMeta(x, ring_id, root_id), ring_id, reduce_type)


@lowering(dtypes=ALL_DTYPES)
def reduce_to_root(ctx: Context, x: Buffer, root_id: int, reduce_type: int, out: Buffer) -> None:
    _exchange(ctx, x, out, lambda source, target: world.reduce(source, target, ReduceOp(reduce_type), root_id))


@infer_meta
def ReduceScatterInferMeta(x: Meta, ring_id: int, nranks: int, reduce_type: int) -> Meta:
    _check_place(world.rank, nranks)
    return _share(AllReduceInferMeta(x, ring_id, reduce_type), 0, nranks)


@lowering(dtypes=ALL_DTYPES)
def reduce_scatter(ctx: Context, x: Buffer, reduce_type: int, out: Buffer) -> None:
    whole, rows = ctx.scratch(x.shape, x.dtype), out.shape[0]
    all_reduce(ctx, x, reduce_type, whole)
    ctx.copy(whole[world.rank * rows : (world.rank + 1) * rows], out)


@infer_meta
def AllToAllInferMeta(x: Meta, ring_id: int) -> Meta:
    _check_ring(ring_id)
    _share(x, 0, world.size)
    return x


@lowering(dtypes=ALL_DTYPES)
def all_to_all(ctx: Context, x: Buffer, out: Buffer) -> None:
    _exchange(ctx, x, out, world.all_to_all)


@infer_meta
def DistScatterInferMeta(x: Meta, ring_id: int, root: int, nranks: int) -> Meta:
    _check_place(world.rank, nranks or world.size)
    return _share(DistBroadcastInferMeta(x, ring_id, root), 0, world.size)


@lowering(dtypes=ALL_DTYPES)
def scatter_from_root(ctx: Context, x: Buffer, root: int, out: Buffer) -> None:
    _exchange(ctx, x, out, lambda source, target: world.scatter(source, target, root))


@infer_meta
def PartialAllGatherInferMeta(x: Meta, nranks: int, rank: int, ring_id: int) -> Meta:
    _check_ring(ring_id)
    _check_place(rank, nranks)
    if x.size > 0 and x.size % nranks:
        raise ValueError(f"the elements of x do not divide among {nranks} ranks")
    return x


@lowering(dtypes=ALL_DTYPES)
def partial_allgather(ctx: Context, x: Buffer, out: Buffer) -> None:
    shares = ctx.reshape(x, (world.size, x.size // world.size))
    all_gather(ctx, shares[world.rank], out.reshape(out.size))


@lowering(dtypes=ALL_DTYPES)
def c_identity(ctx: Context, x: Buffer, out: Buffer) -> None:
    ctx.copy(x, out)


@infer_meta
def DistConcatInferMeta(x: Meta, rank: int, nranks: int, ring_id: int) -> Meta:
    _check_ring(ring_id)
    _check_place(rank, nranks)
    *rest, columns = _share(x, -1, 1).shape
    return Meta((*rest, -1 if columns < 0 else columns * nranks), x.dtype)


@lowering(dtypes=ALL_DTYPES)
def c_concat(ctx: Context, x: Buffer, out: Buffer) -> None:
    stacked = ctx.scratch((world.size, *x.shape), x.dtype)
    all_gather(ctx, x[None], stacked)
    ctx.copy(stacked.transpose(*range(1, x.ndim), 0, x.ndim), out.reshape(*x.shape[:-1], world.size, x.shape[-1]))


@infer_meta
def DistSplitInferMeta(x: Meta, nranks: int, ring_id: int) -> Meta:
    _check_ring(ring_id)
    return _share(x, -1, nranks)


@lowering(dtypes=ALL_DTYPES)
def c_split(ctx: Context, x: Buffer, rank: int, out: Buffer) -> None:
    columns = out.shape[-1]
    ctx.copy(x[..., rank * columns : (rank + 1) * columns], out)
