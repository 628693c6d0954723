"""Distinct elements and slices. Equal ones are brought together by a sort, and then found as runs."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING

from opsmith.runtime import DType, composite, normalize_axis

if TYPE_CHECKING:
    from opsmith.runtime.tensor import Tensor

Ints = tuple[int, ...]


def _lines(ops: ModuleType, op: str, x: Tensor, axis: Ints, dtype: DType | None) -> tuple[Tensor, int, Tensor]:
    """x with an axis to work along, that axis, and a matrix with a column for each slice."""
    if len(axis) > 1 or dtype not in ("int32", "int64"):
        raise ValueError(f"{op}: it takes at most one axis, and int32 or int64 as dtype, got {list(axis)} and {dtype}")
    along = normalize_axis(axis[0], x.ndim, f"{op}: axis") if axis else 0
    x = x.detach() if axis and x.ndim else ops.flatten(x.detach())
    moved = ops.transpose(x, [*(at for at in range(x.ndim) if at != along), along])
    return x, along, ops.flatten(moved[None], 0, -2)


def _starts_run(ops: ModuleType, lines: Tensor) -> Tensor:
    """Whether each element differs from the one before it in its row."""
    return ops.concat([ops.full_like(lines[..., :1], True, "bool"), lines[..., 1:] != lines[..., :-1]], -1)  # type: ignore[no-any-return]


def _run_numbers(ops: ModuleType, is_start: Tensor, order: Tensor) -> Tensor:
    """The run that each element is in, at the place that it was sorted from."""
    return ops.put_along_axis(order, order, ops.cumsum(is_start, -1) - 1, -1)  # type: ignore[no-any-return]


def _run_lengths(ops: ModuleType, is_start: Tensor) -> Tensor:
    starts = ops.nonzero(is_start)[:, 0]
    return ops.concat([starts[1:], ops.expand_as(ops.numel(is_start), starts[:1])]) - starts  # type: ignore[no-any-return]


def _sort_keys(ops: ModuleType, lines: Tensor) -> Tensor:
    """A number for each column, in the columns' lexical order. Each round merges the ranks of pairs of rows."""
    if lines.shape[0] < 0:
        raise ValueError("unique: the size of a slice must be known when the program is built")
    if not lines.shape[0]:
        return ops.sum(lines, 0)  # type: ignore[no-any-return]
    while (rows := lines.shape[0]) > 1:
        ranked, order = ops.argsort(lines, -1)
        ranks = ops.pad(_run_numbers(ops, _starts_run(ops, ranked), order), [0, rows % 2, 0, 0], 0)
        lines = ranks[::2] * ops.numel(ranks[0]) + ranks[1::2]
    return lines[0]


@composite
def unique(
    ops: ModuleType, x: Tensor, has_index: bool, has_inverse: bool, has_counts: bool, axis: Ints, dtype: DType | None
) -> object:
    x, along, lines = _lines(ops, "unique", x, axis, dtype)
    ranked, order = ops.argsort(_sort_keys(ops, lines), 0)
    is_start = _starts_run(ops, ranked)
    firsts = order[is_start] if has_index or x.ndim > 1 else None
    return (
        ops.index_select(x, firsts, along) if x.ndim > 1 else ranked[is_start],
        ops.cast(firsts, dtype) if has_index else None,
        ops.cast(_run_numbers(ops, is_start, order), dtype) if has_inverse else None,
        ops.cast(_run_lengths(ops, is_start), dtype) if has_counts else None,
    )


@composite
def unique_consecutive(
    ops: ModuleType, x: Tensor, has_inverse: bool, has_counts: bool, axis: Ints, dtype: DType | None
) -> object:
    x, along, lines = _lines(ops, "unique_consecutive", x, axis, dtype)
    differs = _starts_run(ops, lines)
    is_start = differs[0] if x.ndim == 1 else ops.any(differs, 0)
    return (
        ops.index_get(x, [is_start], along),
        ops.cast(ops.cumsum(is_start) - 1, dtype) if has_inverse else None,
        ops.cast(_run_lengths(ops, is_start), dtype) if has_counts else None,
    )
