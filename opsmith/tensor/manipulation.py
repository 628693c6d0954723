"""Functions that only move elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opsmith.generated import _C_ops
from opsmith.runtime import normalize_axes, normalize_axis
from opsmith.runtime.methods import method, named
from opsmith.runtime.tensor import TensorBase
from opsmith.tensor.search import plain

__all__ = ["chunk", "concat", "moveaxis", "slice", "split", "stack", "strided_slice", "swapaxes", "t", "unstack"]


def stack(x: Sequence[Any], axis: int = 0, name: str | None = None) -> Any:
    """Tensors of one shape, joined along a new axis."""
    return named(_C_ops.stack(x, axis), name)


def concat(x: Sequence[Any], axis: Any = 0, name: str | None = None) -> Any:
    """Tensors joined along an axis that they have."""
    return named(_C_ops.concat(x, plain(axis)), name)


@method
def split(x: Any, num_or_sections: Any, axis: Any = 0, name: str | None = None) -> Any:
    """Views of consecutive parts along `axis`: so many equal ones, or of the listed sizes, where -1 is the rest."""
    op: Any = _C_ops.split if isinstance(num_or_sections, (list, tuple)) else _C_ops.split_with_num
    return named(op(x, plain(num_or_sections), plain(axis)), name)


@method
def chunk(x: Any, chunks: int, axis: Any = 0, name: str | None = None) -> Any:
    """Views of `chunks` equal parts along `axis`."""
    return split(x, chunks, axis, name)


@method
def unstack(x: Any, axis: int = 0, num: int | None = None) -> Any:
    """Views of each slice along `axis`. `num` is their count, which a program needs if that size is unknown."""
    if num is None:
        return _C_ops.unbind(x, axis)
    return [_C_ops.squeeze(part, axis) for part in _C_ops.split(x, [1] * num, axis)]


@method
def slice(input: Any, axes: Sequence[int], starts: Any, ends: Any) -> Any:
    """The view from `starts` up to `ends` on each of `axes`. Bounds are clipped, as in Python."""
    return _slice("slice", input, axes, starts, ends, [1] * len(axes))


@method
def strided_slice(x: Any, axes: Sequence[int], starts: Any, ends: Any, strides: Any, name: str | None = None) -> Any:
    """The view `start:end:stride` on each of `axes`."""
    return named(_slice("strided_slice", x, axes, starts, ends, strides), name)


def _slice(caller: str, x: Any, axes: Sequence[int], *bounds: Any) -> Any:
    if any(len(numbers) != len(axes) for numbers in bounds):
        raise ValueError(f"{caller}: starts, ends and strides must each be as long as axes, {list(axes)}")
    position = {axis: at for at, axis in enumerate(normalize_axes(axes, _rank(caller, x), f"{caller}: axis"))}
    pattern = "".join("s" if axis in position else ":" for axis in range(max(position, default=-1) + 1))
    return _C_ops.subscript(x, pattern, [numbers[position[axis]] for axis in sorted(position) for numbers in bounds])


def _rank(caller: str, x: Any) -> int:
    if not isinstance(x, TensorBase):
        raise TypeError(f"{caller}: the first argument must be a Tensor, got {type(x).__name__}")
    return x.ndim


def _reverse_axes(x: Any) -> Any:
    """A view with the axes in reverse order."""
    return _C_ops.transpose(x, tuple(range(x.ndim - 1, -1, -1)))


TensorBase.T = property(_reverse_axes)  # type: ignore[attr-defined]


@method
def t(input: Any, name: str | None = None) -> Any:
    """The transposed view of a matrix. A vector or a number stays as it is."""
    if _rank("t", input) > 2:
        raise ValueError(f"t: input must have at most 2 axes, got shape {input.shape}; use transpose")
    return named(_reverse_axes(input), name)


@method
def moveaxis(x: Any, source: Any, destination: Any, name: str | None = None) -> Any:
    """A view in which the axes `source` lie at `destination`, and the others keep their order."""
    rank = _rank("moveaxis", x)
    old, new = (
        normalize_axes(axes if isinstance(axes, (list, tuple)) else [axes], rank, f"moveaxis: {label}")
        for label, axes in (("source", source), ("destination", destination))
    )
    if len(old) != len(new):
        raise ValueError(f"moveaxis: source {source} and destination {destination} must name as many axes")
    moved, others = dict(zip(new, old, strict=True)), (axis for axis in range(rank) if axis not in old)
    return named(_C_ops.transpose(x, [moved[axis] if axis in moved else next(others) for axis in range(rank)]), name)


@method
def swapaxes(x: Any, axis0: int, axis1: int, name: str | None = None) -> Any:
    """A view with two axes exchanged."""
    rank = _rank("swapaxes", x)
    a, b = (normalize_axis(axis, rank, "swapaxes: axis") for axis in (axis0, axis1))
    return named(_C_ops.transpose(x, [b if axis == a else a if axis == b else axis for axis in range(rank)]), name)
