"""Functions that only move elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

from opsmith.generated import _C_ops
from opsmith.generated.methods import stack as stack
from opsmith.runtime import normalize_axes, normalize_axis, sizes_agree
from opsmith.runtime.eager.methods import method, named
from opsmith.runtime.ops.argument_types import IntArray, Ints
from opsmith.runtime.tensor import Tensor, TensorBase
from opsmith.tensor.known import plain

__all__ = [
    "broadcast_to",
    "chunk",
    "concat",
    "expand",
    "expand_as",
    "meshgrid",
    "moveaxis",
    "repeat_interleave",
    "rot90",
    "split",
    "swapaxes",
    "t",
    "unstack",
]

ANOTHER_RANK = "for which the result has another shape; give the program that size in place of a free one"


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
    return _C_ops.unstack(x, axis, num or 0)


def rank_of(caller: str, x: object) -> int:
    if not isinstance(x, TensorBase):
        raise TypeError(f"{caller}: the first argument must be a Tensor, got {type(x).__name__}")
    return x.ndim


def size_along(x: Tensor, axis: int) -> int | Tensor:
    """A size as a number, or as a program's value if it is not known yet."""
    return x.shape[axis] if x.shape[axis] >= 0 else _C_ops.shape(x)[axis]


def requiring(x: Tensor, condition: bool | Tensor, message: str) -> Tensor:
    """x, if the condition holds. One on sizes that are not known yet is checked when the program runs."""
    if isinstance(condition, TensorBase):
        return _C_ops.require(x, [_C_ops.cast(condition, "int64")], message)
    if not condition:
        raise ValueError(message)
    return x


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
def rot90(x: Tensor, k: int = 1, axes: Sequence[int] = (0, 1), name: str | None = None) -> Tensor:
    """A copy that is turned `k` times by a right angle, from the first of two axes towards the second."""
    if rank_of("rot90", x) < 2 or len(axes) != 2:
        raise ValueError(f"rot90: it takes two axes of a tensor, got {list(axes)} for shape {x.shape}")
    a, b = normalize_axes(axes, x.ndim, "rot90: axis")
    return named(_C_ops.flip(swapaxes(x, a, b) if k % 2 else x, ([], [a], [a, b], [b])[k % 4]), name)


@method
def repeat_interleave(
    x: Tensor,
    repeats: int | Tensor,
    axis: int | None = None,
    name: str | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """Each slice along `axis`, or each element, several times in a row. `repeats` is one count, or one for each.

    `output_size` is the number of slices in the result. With a tensor of counts, it spares a wait for the device.
    """
    if axis is None or not rank_of("repeat_interleave", x):
        x, axis = _C_ops.flatten(x), axis or 0
    if isinstance(repeats, TensorBase):
        total = -1 if output_size is None else output_size
        return named(_C_ops.repeat_interleave_with_tensor_index(x, repeats, axis, total), name)
    out = _C_ops.repeat_interleave(x, repeats, axis)
    if output_size is not None and not sizes_agree(output_size, out.shape[axis]):
        raise ValueError(f"repeat_interleave: output_size must be {out.shape[axis]}, got {output_size}")
    return named(out, name)


def meshgrid(*args: Tensor | Sequence[Tensor], indexing: str | None = "ij", name: str | None = None) -> list[Tensor]:
    """For each vector, a grid that it runs through along its own axis. With "xy" the first two axes change places."""
    vectors: Sequence[Any] = args[0] if len(args) == 1 and isinstance(args[0], (list, tuple)) else args
    if indexing not in ("ij", "xy", None):
        raise ValueError(f"meshgrid: indexing must be 'ij' or 'xy', got {indexing!r}")
    if indexing != "xy":
        return named(_C_ops.meshgrid(vectors), name)
    grids = _C_ops.meshgrid([*vectors[1::-1], *vectors[2:]])
    return named([*grids[1::-1], *grids[2:]], name)
