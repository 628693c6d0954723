# mypy: no-warn-return-any
"""The entry points for a batch of sequences of one length, in terms of the op `attention`."""

from __future__ import annotations

from types import ModuleType
from typing import NamedTuple

from opsmith.kernels.attention.rules import HEADS_FIRST, attention_weights
from opsmith.kernels.indexing.rules import checked_below, positions, size_of
from opsmith.runtime import composite, shapes_agree
from opsmith.runtime.eager.placement import place_of
from opsmith.runtime.tensor import Tensor

_SEEDS = 1 << 31


class Results(NamedTuple):
    out: Tensor
    softmax: Tensor | None
    softmax_lse: Tensor | None
    seed_offset: Tensor


def usual_scale(query: Tensor) -> float:
    if query.shape[-1] < 0:
        raise ValueError("the scale of attention comes from the size of a head, which must be known")
    return max(query.shape[-1], 1) ** -0.5


def restricted(ops: ModuleType, mask: Tensor | None, seen: Tensor) -> Tensor:
    """A mask of bools or of floats that also hides all but `seen`."""
    if mask is None:
        return seen
    return mask & seen if mask.dtype.kind == "bool" else mask + ops.log(ops.cast(seen, mask.dtype))


def _for_each_head(ops: ModuleType, x: Tensor, axis: int, query: Tensor) -> Tensor:
    """x, with each position along `axis` repeated for its run of the query's heads."""
    heads = size_of(ops, query, 2)
    return ops.index_select(x, positions(ops, heads, x) * size_of(ops, x, axis) // heads, axis)


def _require_rank(caller: str, rank: int, *tensors: Tensor) -> None:
    if any(x.ndim != rank for x in tensors):
        raise ValueError(f"{caller}: the inputs must have {rank} axes, got {[x.shape for x in tensors]}")


def attend(
    ops: ModuleType,
    tensors: tuple[Tensor, Tensor, Tensor],
    mask: Tensor | None,
    scale: float,
    is_causal: bool,
    chance: float,
    seed_offset: Tensor | None = None,
    return_softmax: bool = False,
    return_lse: bool = False,
) -> Results:
    (q, k, v), place = tensors, place_of(tensors[0])
    if seed_offset is not None:
        if seed_offset.shape != [2] or seed_offset.dtype.kind != "int":
            raise ValueError(f"fixed_seed_offset must hold two integers, got {seed_offset.meta}")
        seed_offset = ops.cast(seed_offset, "int64")
    else:
        seed_offset = ops.randint(0, _SEEDS, [2], "int64", place) if chance else ops.full([2], 0, "int64", place)
    seed = seed_offset[:1] * _SEEDS + seed_offset[1:] if chance else None
    out, softmax, lse = ops.attention(q, k, v, mask, seed, scale, is_causal, chance), None, None
    if return_softmax or return_lse:
        q, k = (ops.cast(x.detach(), x.dtype.compute) for x in (q, k))
        mask = None if mask is None else ops.cast(mask.detach(), mask.dtype.compute)
    if return_lse:
        lse = ops.attention_logsumexp(q, k, mask, scale, is_causal)
    if return_softmax:
        q, k = (ops.transpose(x, HEADS_FIRST) for x in (q, _for_each_head(ops, k, 2, q)))
        weights = attention_weights(ops, q, k, mask, scale, is_causal)
        softmax = ops.cast(weights if seed is None else ops.dropout(weights, seed, chance), v.dtype)
    return Results(out, softmax, lse, seed_offset)


@composite
def flash_attn(
    ops: ModuleType,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    seed_offset: Tensor | None,
    mask: Tensor | None,
    dropout: float,
    causal: bool,
    return_softmax: bool,
    is_test: bool,
    rng_name: str,
    scale: float,
    return_lse: bool,
) -> tuple[Tensor | None, ...]:
    _require_rank("flash_attn", 4, q, k, v)
    if causal and not q.shape[1] == k.shape[1] >= 0:  # `attention` aligns the first query and the first key
        queries, keys = size_of(ops, q, 1), size_of(ops, k, 1)
        seen = ops.unsqueeze(positions(ops, queries, q) - queries, [1]) >= positions(ops, keys, q) - keys
        mask, causal = restricted(ops, mask, seen), False
    options = scale or usual_scale(q), causal, chance_of(dropout, is_test, rng_name), seed_offset
    return tuple(attend(ops, (q, k, v), mask, *options, return_softmax, return_lse))


def chance_of(dropout: float, is_test: bool, rng_name: str) -> float:
    if rng_name and dropout and not is_test:
        raise NotImplementedError(f"there is no generator named {rng_name!r} for dropout; give fixed_seed_offset")
    return 0.0 if is_test else dropout


def unpacked(ops: ModuleType, qkv: Tensor, rank: int) -> tuple[Tensor, Tensor, Tensor]:
    if qkv.ndim != rank or 0 <= qkv.shape[-3] < 3:
        raise ValueError(f"qkv must have {rank} axes, which end in [3 or more, key heads, size], got {qkv.shape}")
    return ops.flatten(qkv[..., :-2, :, :], -3, -2), qkv[..., -2, :, :], qkv[..., -1, :, :]


@composite
def flash_attn_qkvpacked(
    ops: ModuleType,
    qkv: Tensor,
    seed_offset: Tensor | None,
    mask: Tensor | None,
    dropout: float,
    causal: bool,
    return_softmax: bool,
    is_test: bool,
    rng_name: str,
    return_lse: bool,
) -> tuple[Tensor | None, ...]:
    options = usual_scale(qkv), causal, chance_of(dropout, is_test, rng_name), seed_offset
    return tuple(attend(ops, unpacked(ops, qkv, 5), mask, *options, return_softmax, return_lse))


@composite
def flashmask_attention(
    ops: ModuleType,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    bounds: Tensor,
    seed_offset: Tensor | None,
    dropout: float,
    causal: bool,
    return_softmax: bool,
    is_test: bool,
    rng_name: str,
    scale: float,
    return_lse: bool,
) -> tuple[Tensor | None, ...]:
    _require_rank("flashmask_attention", 4, q, k, v, bounds)
    heads, count, counts = bounds.shape[1], bounds.shape[3], (1, 2) if causal else (2, 4)
    if bounds.dtype.kind != "int" or count not in counts or not shapes_agree((bounds.shape[2],), (k.shape[1],)):
        raise ValueError(f"startend_row_indices must be integers of [batch, heads, keys, {counts[0]} or {counts[1]}]")
    if heads not in (-1, 1, k.shape[2], q.shape[2]) and min(k.shape[2], q.shape[2]) >= 0:
        raise ValueError(f"startend_row_indices must have 1 head, or those of the keys or the queries, not {heads}")
    bounds = ops.cast(bounds if heads == 1 else _for_each_head(ops, bounds, 1, q), "int64")
    rows = ops.unsqueeze(positions(ops, size_of(ops, q, 1), q), [1])
    before = [rows < ops.unsqueeze(bounds[..., at], [2]) for at in range(count)]
    if count == counts[0]:
        seen = before[0] if causal else before[0] & ~before[1]
    else:
        seen = before[0] | ~before[1]
        seen = seen if causal else seen & (before[2] | ~before[3])
    return ops.flash_attn(
        q, k, v, seed_offset, seen, dropout, causal, return_softmax, is_test, rng_name, scale, return_lse
    )


@composite
def sparse_attention(
    ops: ModuleType,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    offset: Tensor,
    columns: Tensor,
    key_padding_mask: Tensor | None,
    attn_mask: Tensor | None,
) -> Tensor:
    _require_rank("sparse_attention", 4, q, k, v)
    wanted = *q.shape[:2], -1 if q.shape[2] < 0 else q.shape[2] + 1
    if not (shapes_agree(tuple(offset.shape), wanted) and shapes_agree(tuple(columns.shape), (*wanted[:2], -1))):
        raise ValueError("sparse_attention: offset must be [batch, heads, length + 1], and columns [batch, heads, any]")
    rows, keys = size_of(ops, q, 2), size_of(ops, k, 2)

    def counted(index: Tensor, size: int | Tensor, dtype: str, how: str) -> Tensor:
        zeros = ops.full([size_of(ops, q, 0), size_of(ops, q, 1), size], 0, dtype, place_of(q))
        return ops.put_along_axis(zeros, index, ops.full_like(index, 1, dtype), 2, how)

    # An entry's row is the number of rows that end at or before it. Those beyond the last go to a spare row.
    entries = size_of(ops, columns, 2) + 1
    row = ops.cumsum(counted(checked_below(ops, offset[..., 1:], entries), entries, "int64", "add"), 2)[..., :-1]
    column = checked_below(ops, ops.where(row < rows, columns, ops.full_like(columns, 0)), keys)
    seen = ops.reshape(counted(row * keys + column, (rows + 1) * keys, "bool", "assign"), [0, 0, rows + 1, keys])
    seen = seen[:, :, :-1]
    if key_padding_mask is not None:
        seen = seen & ops.unsqueeze(key_padding_mask != 0, [1, 2])
    if attn_mask is not None:
        seen = seen & (attn_mask != 0)
    q, k, v = (ops.transpose(x, HEADS_FIRST) for x in (q, k, v))
    return ops.transpose(ops.attention(q, k, v, seen, None, usual_scale(q)), HEADS_FIRST)
