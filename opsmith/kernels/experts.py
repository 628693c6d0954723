# NumPy's stubs give most results no type.
# mypy: no-warn-return-any
"""Routing tokens in a mixture of experts."""

from __future__ import annotations

import numpy as np

from opsmith.kernels.host import from_host
from opsmith.kernels.indexing.gathering import require_integers
from opsmith.kernels.meta import Array, check_integers, check_shape, require_shape
from opsmith.runtime import FLOATS, Buffer, Context, Meta, arraywise, infer_meta, lowering

_IDS = ("int32", "int64")


@arraywise(dtypes=_IDS)
def number_count(numbers: Array, upper_range: int) -> Array:
    counts, is_dropped = np.zeros(upper_range, numbers.dtype), numbers < 0
    np.add.at(counts, np.maximum(numbers, 0), np.where(is_dropped, 0, 1).astype(numbers.dtype))
    return counts


@infer_meta
def AssignPosInferMeta(x: Meta, cum_count: Meta, eff_num_len: Meta) -> Meta:
    require_integers(cum_count, "cum_count")
    require_shape("cum_count", cum_count, -1)
    if eff_num_len.size not in (1, -1):
        raise ValueError("eff_num_len must have one element")
    return Meta([-1], x.dtype)


def _positions(x: Array, cum_count: Array, eff_num_len: Array) -> list[Array]:
    experts = x.ravel()
    order = np.argsort(-experts.astype(np.int64), kind="stable")[::-1]
    order = order[experts[order] >= 0]
    ends = np.searchsorted(experts[order], np.arange(len(cum_count)), "right")
    if (ends != cum_count).any() or not len(order) == eff_num_len.item() == ends.max(initial=0):
        raise ValueError("cum_count must hold the running sums of the experts' counts in x, and eff_num_len the total")
    return [order]


@lowering(dtypes=_IDS)
def assign_pos(ctx: Context, x: Buffer, cum_count: Buffer, eff_num_len: Buffer, out: Meta) -> Buffer:
    return from_host(ctx, _positions, x, cum_count, eff_num_len, out=[out])[0]


@arraywise(dtypes=_IDS)
def limit_by_capacity(expert_count: Array, capacity: Array, n_worker: int) -> Array:
    check_shape("capacity", capacity, "experts")
    check_integers("capacity", capacity)
    counts = expert_count.reshape(n_worker, capacity.shape[0])
    room = np.maximum(capacity - (counts.cumsum(0) - counts), 0)
    return np.minimum(counts, room).astype(counts.dtype).reshape(expert_count.shape)


@arraywise(dtypes=_IDS)
def prune_gate_by_capacity(gate_idx: Array, expert_count: Array, n_expert: int, n_worker: int) -> Array:
    check_integers("expert_count", expert_count)
    if (n_expert or n_worker) and expert_count.size != n_expert * n_worker:
        raise ValueError("expert_count needs a number for each expert of each worker")
    experts = gate_idx.ravel()
    order = np.argsort(experts, kind="stable")
    earlier = np.zeros(experts.size, np.int64)  # tokens of the same expert
    earlier[order] = np.arange(experts.size) - np.searchsorted(experts[order], experts[order])
    is_kept = (experts >= 0) & (earlier < expert_count.ravel()[np.maximum(experts, 0)])
    return np.where(is_kept, experts, -1).reshape(gate_idx.shape)


@arraywise(dtypes=FLOATS)
def random_routing(prob: Array, topk_value: Array, topk_idx: Array) -> Array:
    check_shape("prob", prob, "tokens")
    check_shape("topk_value", topk_value, prob.shape[0], 2)
    check_shape("topk_idx", topk_idx, prob.shape[0], 2)
    check_integers("topk_idx", topk_idx)
    return np.stack([topk_idx[:, 0], np.where(2 * topk_value[:, 1] < prob, -1, topk_idx[:, 1])], 1)
