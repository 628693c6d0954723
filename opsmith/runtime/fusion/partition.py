"""Cuts the work of a row kernel into units for the threads."""

from __future__ import annotations

from opsmith.runtime.plans.rows import Partition

FEW_ROWS, LONG_ROW = 16, 1 << 16  # fewer rows that are longer than this would leave threads idle
_UNIT = 4096  # elements, which repay the cost of finding a unit's addresses
_TOTALS = 2048  # columns whose running totals stay in the first-level cache
_PARTIALS, _PARTIAL_ROWS = 32, 32  # the most units that reduce down columns, and the fewest rows in one
_GPU_STRIP, _GPU_LONG_ROW = 4096, 1 << 15  # columns for a block, and the most that one block reduces
_GPU_TOTALS = 128  # columns of running totals, which one warp keeps
_GPU_COLUMNS = 1 << 19  # in all the units together, which fill a device
_GPU_PARTIALS, _GPU_PARTIAL_ROWS = 2048, 4


def partition(
    backend: str, count: int, length: int, span: int | None, *, has_free_columns: bool, has_folds: bool, is_alone: bool
) -> Partition:
    """For `count` rows of up to `length`. `span` is how many of them each reduction down the columns covers."""
    if backend == "cuda":
        return _for_gpu(count, length, span, has_free_columns, has_folds)
    width = length
    if has_free_columns and not has_folds:
        width = min(length, _UNIT if span is None else _TOTALS)
    elif has_free_columns and length > LONG_ROW and (count < FEW_ROWS or span is not None):
        width = 2 * _UNIT
    strips = -(-length // width)
    if span is None:
        return Partition(count, -(-count // max(_UNIT // width, 1)), strips, width)
    if is_alone:  # it combines the pieces of another kernel
        return Partition(span, 1, strips, width)
    pieces = min(span // _PARTIAL_ROWS, span * width // _UNIT, _PARTIALS // (count // span * strips))
    # A small tensor gets partial results too, so that a large one finds the same kernels compiled.
    fewest = 1 if count // span >= FEW_ROWS else 2
    return Partition(span, max(pieces, fewest), strips, width)


def _for_gpu(count: int, length: int, span: int | None, has_free_columns: bool, has_folds: bool) -> Partition:
    """A team of threads takes a unit, and a device needs thousands. So a unit is one row, unless columns are summed."""
    width = length
    if has_free_columns and not has_folds:
        width = min(length, _GPU_STRIP if span is None else _GPU_TOTALS)
    elif has_free_columns and length > (_GPU_STRIP if count < FEW_ROWS else _GPU_LONG_ROW):
        width = _GPU_STRIP
    strips = -(-length // width)
    if span is None:
        return Partition(1, 1, strips, width)
    pieces = min(span // _GPU_PARTIAL_ROWS, _GPU_COLUMNS // (count // span * length), _GPU_PARTIALS)
    return Partition(span, max(pieces, 1 if count // span >= FEW_ROWS else 2), strips, width)
