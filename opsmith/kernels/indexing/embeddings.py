"""Lookups that differ from `embedding` in their gradient or their table."""

from __future__ import annotations

from typing import TYPE_CHECKING

from opsmith.kernels.indexing.gathering import EmbeddingInferMeta
from opsmith.kernels.indexing.take_put import Selection, take
from opsmith.kernels.meta import Integers, Ops
from opsmith.runtime import Buffer, Context, Meta, Rows, composite, infer_meta, kernel, lowering, prange

if TYPE_CHECKING:
    from opsmith.runtime.tensor import Tensor


def _without(ops: Ops, out_grad: Tensor, is_left_out: Tensor) -> Tensor:
    kept: Tensor = ops.where(is_left_out.unsqueeze(-1), ops.full_like(out_grad, 0), out_grad)
    return kept


@composite
def embedding_sparse_grad(ops: Ops, x: Tensor, weight: Tensor, out_grad: Tensor, padding_idx: int) -> Tensor:
    height, width = weight.shape
    if min(height, width) < 1:  # unknown, or empty
        return ops.embedding_grad(x, weight, out_grad, padding_idx)  # type: ignore[no-any-return]
    # Both are copies, since their sources may be written later.
    values = out_grad.clone() if padding_idx == -1 else _without(ops, out_grad, x == padding_idx)
    return Rows(ops.cast(x, "int64").flatten(), values.reshape([-1, width]), height).as_tensor()


@composite
def embedding_with_scaled_gradient_grad(
    ops: Ops, x: Tensor, weight: Tensor, out_grad: Tensor, padding_idx: int
) -> Tensor:
    ones = ops.full_like(x, 1.0, out_grad.dtype.compute).unsqueeze(-1)
    counts = ops.embedding_grad(x, ops.full_like(weight[:, :1].sum(1, keepdim=True), 0.0, ones.dtype), ones, -1)
    scaled = ops.cast(out_grad / ops.embedding(x, counts), out_grad.dtype)
    return ops.embedding_grad(x, weight, scaled, padding_idx)  # type: ignore[no-any-return]


@infer_meta
def PartEmbeddingInferMeta(weight: Meta, x: Meta, start_index: int, vocab_size: int) -> Meta:
    return EmbeddingInferMeta(x, weight, -1)


@lowering
def c_embedding(ctx: Context, weight: Buffer, x: Buffer, start_index: int, vocab_size: int, out: Buffer) -> None:
    ids, rows = ctx.contiguous(x, "int64").reshape(x.size), ctx.scratch([x.size], "int64")
    ctx.launch(_locate_in_part, ids, start_index, weight.shape[0], vocab_size, out=rows)
    take(ctx, weight, Selection(rows, (1, weight.shape[0], weight.shape[1]), out.shape), out)


@kernel(backend="any", check_bounds=False, check_races=False)
def _locate_in_part(ids: Integers, start: int, count: int, total: int, rows: Integers) -> None:
    for i in prange(len(ids)):
        position = ids[i]
        if total >= 0 and not 0 <= position < total:
            raise IndexError(f"index {position} is out of range for a vocabulary of {total}")
        rows[i] = position - start if start <= position and position - start < count else -1


@composite
def c_embedding_grad(ops: Ops, weight: Tensor, x: Tensor, out_grad: Tensor, start_index: int) -> Tensor:
    rows = ops.cast(x, "int64") - start_index
    is_outside = (rows < 0) | (rows >= ops.numel(weight[:, :1]))
    inside = ops.where(is_outside, ops.full_like(rows, 0), rows)
    return ops.embedding_grad(inside, weight, _without(ops, out_grad, is_outside), -1)  # type: ignore[no-any-return]
