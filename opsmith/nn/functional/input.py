"""Turns ids into vectors."""

from __future__ import annotations

from collections.abc import Callable

from opsmith import _C_ops
from opsmith.runtime.core.mode import no_grad
from opsmith.runtime.eager.methods import named
from opsmith.runtime.tensor import Tensor, TensorBase

__all__ = ["embedding", "one_hot"]


def one_hot(x: Tensor, num_classes: int | Tensor = -1, name: str | None = None) -> Tensor:
    """For each label, a float32 row with a one at the label. By default the largest label is the last class."""
    if isinstance(num_classes, int) and num_classes == -1:
        num_classes = x.max().astype("int64") + 1
    return named(_C_ops.one_hot(x, num_classes), name)


def embedding(
    x: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    sparse: bool = False,
    scale_grad_by_freq: bool = False,
    name: str | None = None,
) -> Tensor:
    """The row of `weight` for each id in `x`. The id `padding_idx` gives zeros, and its row no gradient.

    With `max_norm`, rows that are looked up are first scaled down to that `norm_type`-norm, in `weight` itself. With
    `sparse`, the gradient stores only those rows. `scale_grad_by_freq` divides a row's gradient by its count in `x`.
    """
    lookup = lookup_op(sparse, scale_grad_by_freq)
    padding = -1
    if padding_idx is not None and isinstance(weight, TensorBase) and weight.ndim:
        padding = padding_row(padding_idx, weight.shape[0])
    if max_norm is not None:
        _limit_norms(x, weight, max_norm, norm_type)
    return named(lookup(x, weight, padding), name)


def lookup_op(sparse: bool, scale_grad_by_freq: bool) -> Callable[[Tensor, Tensor, int], Tensor]:
    if sparse and scale_grad_by_freq:
        raise ValueError("embedding: sparse and scale_grad_by_freq cannot both be set")
    if sparse:
        return _C_ops.embedding_with_sparse_gradient
    return _C_ops.embedding_with_scaled_gradient if scale_grad_by_freq else _C_ops.embedding


def padding_row(padding_idx: int, rows: int) -> int:
    if not -rows <= padding_idx < rows:
        raise ValueError(f"embedding: padding_idx {padding_idx} is out of range for {rows} rows")
    return padding_idx % rows


def _limit_norms(x: Tensor, weight: Tensor, max_norm: float, norm_type: float) -> None:
    if not (max_norm > 0 and 0 < norm_type < float("inf")):
        raise ValueError(f"embedding: max_norm and norm_type must be positive and finite, got {max_norm}, {norm_type}")
    with no_grad():
        rows = _C_ops.embedding(x, weight)
        norms = (rows.astype(rows.dtype.compute).abs() ** norm_type).sum(-1, keepdim=True) ** (1 / norm_type)
        limited = rows * (max_norm / (norms + 1e-7)).masked_fill(norms <= max_norm, 1.0)
        weight.index_put_([x], limited)
