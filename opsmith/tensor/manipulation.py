"""Functions that only move elements."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Sequence
from typing import Any, cast

from opsmith.generated import _C_ops
from opsmith.generated.methods import stack as stack
from opsmith.runtime import normalize_axes, normalize_axis
from opsmith.runtime.eager.methods import method, named
from opsmith.runtime.eager.placement import place_of
from opsmith.runtime.ops.argument_types import Bounds, IntArray, Ints
from opsmith.runtime.tensor import Tensor, TensorBase
from opsmith.tensor.creation import to_tensor
from opsmith.tensor.search import plain

__all__ = [
    "broadcast_to",
    "chunk",
    "concat",
    "expand",
    "expand_as",
    "meshgrid",
    "moveaxis",
    "repeat_interleave",
    "slice",
    "split",
    "strided_slice",
    "swapaxes",
    "t",
    "unstack",
]


def concat(x: Sequence[Tensor], axis: int | Tensor = 0, name: str | None = None) -> Tensor:
    """Tensors joined along an axis that they have."""
    return named(_C_ops.concat(x, plain(axis)), name)


# The next six are copies in Paddle, so a write to a result must not reach x. Their ops give views.


@method
def expand(x: Tensor, shape: IntArray, name: str | None = None) -> Tensor:
    """A copy of x broadcast to `shape`, in which -1 keeps x's size."""
    return named(_C_ops.assign(_C_ops.expand(x, shape)), name)


@method
def broadcast_to(x: Tensor, shape: IntArray, name: str | None = None) -> Tensor:
    """The same as `expand`."""
    return expand(x, shape, name)


@method
def expand_as(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """A copy of x broadcast to the shape of y."""
    return named(_C_ops.assign(_C_ops.expand_as(x, y)), name)


@method
def split(x: Tensor, num_or_sections: IntArray, axis: int | Tensor = 0, name: str | None = None) -> list[Tensor]:
    """Copies of consecutive parts along `axis`: so many equal ones, or of the listed sizes, where -1 is the rest."""
    if isinstance(num_or_sections, (list, tuple)):
        parts = _C_ops.split(x, num_or_sections, plain(axis))
    else:
        parts = _C_ops.split_with_num(x, plain(cast("int | Tensor", num_or_sections)), plain(axis))
    return named([_C_ops.assign(part) for part in parts], name)


@method
def chunk(x: Tensor, chunks: int, axis: int | Tensor = 0, name: str | None = None) -> list[Tensor]:
    """Copies of `chunks` equal parts along `axis`."""
    return split(x, chunks, axis, name)


@method
def unstack(x: Tensor, axis: int = 0, num: int | None = None) -> list[Tensor]:
    """Copies of each slice along `axis`. `num` is their count, which a program needs if that size is unknown."""
    if num is None:
        return [_C_ops.assign(part) for part in _C_ops.unbind(x, axis)]
    return [_C_ops.squeeze(part, axis) for part in split(x, [1] * num, axis)]


@method
def slice(input: Tensor, axes: Sequence[int], starts: Bounds, ends: Bounds) -> Tensor:
    """The view from `starts` up to `ends` on each of `axes`. Bounds are clipped, as in Python."""
    return _slice("slice", input, axes, starts, ends, [1] * len(axes))


@method
def strided_slice(
    x: Tensor,
    axes: Sequence[int],
    starts: Bounds,
    ends: Bounds,
    strides: Bounds,
    name: str | None = None,
) -> Tensor:
    """The view `start:end:stride` on each of `axes`."""
    return named(_slice("strided_slice", x, axes, starts, ends, strides), name)


def _slice(caller: str, x: Tensor, axes: Sequence[int], *bounds: Bounds) -> Tensor:
    if any(len(bound) != len(axes) for bound in bounds):
        raise ValueError(f"{caller}: starts, ends and strides must each be as long as axes, {list(axes)}")
    position = {axis: at for at, axis in enumerate(normalize_axes(axes, rank_of(caller, x), f"{caller}: axis"))}
    pattern = "".join("s" if axis in position else ":" for axis in range(max(position, default=-1) + 1))
    return _C_ops.subscript(x, pattern, [bound[position[axis]] for axis in sorted(position) for bound in bounds])


def rank_of(caller: str, x: object) -> int:
    if not isinstance(x, TensorBase):
        raise TypeError(f"{caller}: the first argument must be a Tensor, got {type(x).__name__}")
    return x.ndim


def _reverse_axes(x: Tensor) -> Tensor:
    """A view with the axes in reverse order."""
    return _C_ops.transpose(x, tuple(range(x.ndim - 1, -1, -1)))


TensorBase.T = property(_reverse_axes)  # type: ignore[assignment, method-assign]


@method
def t(input: Tensor, name: str | None = None) -> Tensor:
    """The transposed view of a matrix. A vector or a number stays as it is."""
    if rank_of("t", input) > 2:
        raise ValueError(f"t: input must have at most 2 axes, got shape {input.shape}; use transpose")
    return named(_reverse_axes(input), name)


@method
def moveaxis(x: Tensor, source: Ints, destination: Ints, name: str | None = None) -> Tensor:
    """A view in which the axes `source` lie at `destination`, and the others keep their order."""
    rank = rank_of("moveaxis", x)
    old = normalize_axes(_listed(source), rank, "moveaxis: source")
    new = normalize_axes(_listed(destination), rank, "moveaxis: destination")
    if len(old) != len(new):
        raise ValueError(f"moveaxis: source {source} and destination {destination} must name as many axes")
    moved = dict(zip(new, old, strict=True))
    others = (axis for axis in range(rank) if axis not in old)
    return named(_C_ops.transpose(x, [moved[axis] if axis in moved else next(others) for axis in range(rank)]), name)


def _listed(axes: Any) -> Sequence[int]:
    return axes if isinstance(axes, (list, tuple)) else [axes]


@method
def swapaxes(x: Tensor, axis0: int, axis1: int, name: str | None = None) -> Tensor:
    """A view with two axes exchanged."""
    rank = rank_of("swapaxes", x)
    a, b = (normalize_axis(axis, rank, "swapaxes: axis") for axis in (axis0, axis1))
    swapped = {a: b, b: a}
    return named(_C_ops.transpose(x, [swapped.get(axis, axis) for axis in range(rank)]), name)


@method
def repeat_interleave(x: Tensor, repeats: int | Tensor, axis: int | None = None, name: str | None = None) -> Tensor:
    """Each slice along `axis`, or each element, several times in a row. `repeats` is one count, or one for each."""
    if axis is None:
        x, axis = _C_ops.flatten(x, 0, -1), 0
    axis = normalize_axis(axis, rank_of("repeat_interleave", x), "repeat_interleave: axis")
    counts = _C_ops.flatten(repeats, 0, -1).tolist() if isinstance(repeats, Tensor) else [repeats]
    if not all(isinstance(count, numbers.Integral) and int(count) >= 0 for count in counts):
        raise ValueError(f"repeat_interleave: repeats must be an int or an eager Tensor, at least 0, got {counts}")
    if len(counts) == 1:
        times = [counts[0] if at == axis + 1 else 1 for at in range(x.ndim + 1)]
        return named(_C_ops.flatten(_C_ops.tile(_C_ops.unsqueeze(x, axis + 1), times), axis, axis + 1), name)
    if len(counts) != x.shape[axis]:
        raise ValueError(f"repeat_interleave: repeats has {len(counts)} counts for {x.shape[axis]} slices")
    index = to_tensor([at for at, count in enumerate(counts) for _ in range(count)], "int64", place_of(x))
    return named(_C_ops.index_select(x, index, axis), name)


def meshgrid(*args: Tensor | Sequence[Tensor], indexing: str = "ij", name: str | None = None) -> list[Tensor]:
    """For each vector, a grid that it runs through along its own axis. With "xy" the first two axes change places."""
    vectors: Sequence[Any] = args[0] if len(args) == 1 and isinstance(args[0], (list, tuple)) else args
    if indexing not in ("ij", "xy"):
        raise ValueError(f"meshgrid: indexing must be 'ij' or 'xy', got {indexing!r}")
    if any(rank_of("meshgrid", vector) > 1 for vector in vectors):
        raise ValueError(f"meshgrid: the inputs must be vectors, got shapes {[vector.shape for vector in vectors]}")
    axes = range(len(vectors))
    order = [1, 0, *axes[2:]] if indexing == "xy" and len(axes) > 1 else axes
    lines = [_C_ops.reshape(vectors[i], [-1 if at == order[i] else 1 for at in axes]) for i in axes]
    whole = functools.reduce(_C_ops.logical_or, [_C_ops.full_like(line, 0, "bool") for line in lines])
    return named([expand_as(line, whole) for line in lines], name)
