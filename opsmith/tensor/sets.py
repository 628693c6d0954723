"""Searching in sorted sequences, and distinct elements."""

from __future__ import annotations

from opsmith.generated import _C_ops
from opsmith.runtime.eager.methods import method, named
from opsmith.runtime.ops.argument_types import DTypeLike
from opsmith.runtime.tensor import Tensor
from opsmith.tensor.manipulation import rank_of

__all__ = ["bucketize", "isin", "searchsorted", "unique", "unique_consecutive"]


def searchsorted(
    sorted_sequence: Tensor,
    values: Tensor,
    out_int32: bool = False,
    right: bool = False,
    name: str | None = None,
    *,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Where each value would go in the sequence: ahead of its equals, or with `right` behind them.

    There is one sequence, or one for each row of values. `sorter` has the positions that sort it, if it is not.
    """
    if side not in (None, "left", "right") or (right and side == "left"):
        raise ValueError(f"searchsorted: side must be 'left' or 'right', and agree with right={right}, got {side!r}")
    table = sorted_sequence if sorter is None else _C_ops.take_along_axis(sorted_sequence, sorter, -1)
    return named(_C_ops.searchsorted(table, values, out_int32, right or side == "right"), name)


@method
def bucketize(
    x: Tensor, sorted_sequence: Tensor, out_int32: bool = False, right: bool = False, name: str | None = None
) -> Tensor:
    """`searchsorted` in one vector of boundaries."""
    if rank_of("bucketize", sorted_sequence) != 1:
        raise ValueError(f"bucketize: sorted_sequence must be a vector, got shape {sorted_sequence.shape}")
    return named(_C_ops.searchsorted(sorted_sequence, x, out_int32, right), name)


@method
def isin(
    x: Tensor, test_x: Tensor, assume_unique: bool = False, invert: bool = False, name: str | None = None
) -> Tensor:
    """Whether each element is among those of test_x. NaN never is, and `assume_unique` changes nothing."""
    rank_of("isin", test_x)
    table = _C_ops.argsort(_C_ops.flatten(test_x.detach()))[0]
    found = (_C_ops.searchsorted(table, x) < _C_ops.searchsorted(table, x, right=True)) & (x == x)
    return named(~found if invert else found, name)


def _wanted(results: tuple[Tensor | None, ...]) -> Tensor | tuple[Tensor, ...]:
    wanted = tuple(result for result in results if result is not None)
    return wanted if len(wanted) > 1 else wanted[0]


@method
def unique(
    x: Tensor,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    dtype: DTypeLike = "int64",
    sorted: bool = True,
    name: str | None = None,
) -> Tensor | tuple[Tensor, ...]:
    """The distinct elements, or slices along `axis`, always in rising order.

    The flags add, as `dtype`: where each first occurs, the place of each original among them, and their counts.
    """
    axes = () if axis is None else (axis,)
    return named(_wanted(_C_ops.unique(x, return_index, return_inverse, return_counts, axes, dtype)), name)


@method
def unique_consecutive(
    x: Tensor,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    dtype: DTypeLike = "int64",
    name: str | None = None,
) -> Tensor | tuple[Tensor, ...]:
    """The first of each run of equal elements, or of equal slices along `axis`.

    The flags add, as `dtype`: the run that each original is in, and the runs' lengths.
    """
    axes = () if axis is None else (axis,)
    return named(_wanted(_C_ops.unique_consecutive(x, return_inverse, return_counts, axes, dtype)), name)
