"""Plans attention on the CPU, where the scores never leave a thread's caches."""

from __future__ import annotations

import math

import numpy as np

from opsmith.kernels.attention.backward import attend_grad
from opsmith.kernels.attention.forward import attend
from opsmith.kernels.attention.problem import Gradients, Problem
from opsmith.kernels.attention.tiles import BOOL_MASK, FLOAT_MASK, NO_MASK, SIDE, Sizes, whole_vectors
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.runtime import Buffer, Context
from opsmith.runtime.dtypes import uint8
from opsmith.runtime.plans.buffer import Pointer

_FEWEST_QUERIES = 8  # fewer leave most lanes idle
_LARGEST_HEAD = 512  # of which the staged operands still fit the workspace
_SPAN_BYTES = 256 << 10  # of staged keys and values. With their gradients, they stay in the second-level cache


def can_plan(ctx: Context, p: Problem) -> bool:
    fits = all(0 < x.shape[3] <= _LARGEST_HEAD for x in (p.key, p.value))
    return ctx.backend == "cpu" and p.query.shape[2] >= _FEWEST_QUERIES and fits


def forward(ctx: Context, p: Problem, out: Buffer, results: Buffer, statistics: Buffer) -> None:
    sizes = _sizes(p)
    parts = min(_parts(ctx, sizes.batch * sizes.heads), _ceil(sizes.queries, SIDE))
    lowest = float(np.finfo(out.dtype.numpy).min)
    outputs = _operand(out), results.reshape(results.size), statistics.reshape(statistics.size)
    ctx.launch(attend, *_inputs(ctx, p, sizes), lowest, parts, out=outputs, work=_work(sizes))


def backward(ctx: Context, p: Problem, results: Buffer, statistics: Buffer, out_grad: Buffer, grads: Gradients) -> None:
    """One pass gives every gradient, if the heads can keep the threads busy.

    Otherwise one pass shares out the queries and another the keys. Both ways add the same tiles in the same order.
    """
    sizes, wanted = _sizes(p), [x is not None for x in grads[:3]]
    saved = [ctx.reshape(x, [x.size]) for x in (results, statistics)]
    absent = ctx.scratch([1, 1, 1, 1], out_grad.dtype)  # a stand-in, so that every call shares one compiled kernel

    def launch(sizes: Sizes, parts: tuple[int, int], *outputs: Buffer | None) -> None:
        flags = tuple(int(x is not None) for x in outputs)
        inputs = *_inputs(ctx, p, sizes), *saved, _operand(out_grad), parts, flags
        ctx.launch(attend_grad, *inputs, out=tuple(_operand(x or absent) for x in outputs), work=2 * _work(sizes))

    tasks = sizes.batch * sizes.heads // sizes.group
    # Two passes take 7 products to the 5 of one.
    if all(wanted[:2]) and 5 * _ceil(tasks, ctx.threads) * ctx.threads <= 7 * tasks:
        launch(sizes, (1, 1), *grads[:3])
        return
    parts = _parts(ctx, tasks)
    if wanted[0]:
        launch(sizes, (min(parts, sizes.group * _ceil(sizes.queries, SIDE)), 1), grads.query, None, None)
    if wanted[1] or wanted[2]:
        span = min(sizes.span, _ceil(sizes.keys, 2 * parts * SIDE) * SIDE) if parts > 1 else sizes.span
        launch(sizes._replace(span=span), (1, min(parts, _ceil(sizes.keys, span))), None, grads.key, grads.value)


def _parts(ctx: Context, tasks: int) -> int:
    """Into how many parts to cut each task, so that all threads get the same."""
    return 1 if tasks >= 8 * ctx.threads else ctx.threads // math.gcd(tasks, ctx.threads)


def _sizes(p: Problem) -> Sizes:
    (batch, heads, queries, keys), dtype = p.scores_shape, p.query.dtype
    head_sizes = p.key.shape[3], p.value.shape[3]
    key_pitch, value_pitch = map(whole_vectors, head_sizes)
    tiles = max(_SPAN_BYTES // ((key_pitch + value_pitch) * dtype.itemsize * SIDE), 1)
    mask_kind = NO_MASK if p.mask is None else BOOL_MASK if p.mask.dtype.kind == "bool" else FLOAT_MASK
    layout = key_pitch, value_pitch, tiles * SIDE, dtype.itemsize, Tile.for_target(dtype).columns * dtype.itemsize
    return Sizes(batch, heads, p.group, queries, keys, *head_sizes, *layout, int(p.is_causal), mask_kind, p.threshold)


def _inputs(ctx: Context, p: Problem, sizes: Sizes) -> tuple[object, ...]:
    """The arguments with which both kernels start. Without a mask or dropout, they compile sooner."""
    mask = None if p.mask is None else p.mask.broadcast_to(p.scores_shape)
    masking = None if mask is None else (_bytes_of(mask).pointer(), *_operand(mask)[1:])
    ticket = p.ticket(ctx) if p.threshold else None
    upscale = 1 / (1 - p.dropout_p) if p.dropout_p < 1 else 0.0
    operands = *map(_operand, (p.query, p.key, p.value)), masking
    return Tile.for_target(p.query.dtype).key, *operands, ticket, tuple(sizes), p.scale, upscale


def _bytes_of(x: Buffer) -> Buffer:
    """The same memory as bytes, so that one compiled kernel serves every kind of mask."""
    size = x.dtype.itemsize
    return Buffer(x.slot, (*x.shape, size), uint8, (*(size * stride for stride in x.strides), 1), x.offset)


def _operand(x: Buffer) -> tuple[Pointer | int, ...]:
    return x.pointer(), *(stride * x.dtype.itemsize for stride in x.strides)


def _work(sizes: Sizes) -> int:
    scores = sizes.batch * sizes.heads * whole_vectors(sizes.queries) * sizes.keys
    return scores * (sizes.key_pitch + sizes.value_pitch) // 4


def _ceil(size: int, step: int) -> int:
    return -(-size // step)
