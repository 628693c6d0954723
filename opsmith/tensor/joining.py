"""NumPy's ways to join and split tensors, and matrices that are built from vectors and blocks."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from opsmith.generated import _C_ops
from opsmith.runtime import normalize_axis
from opsmith.runtime.eager.methods import method, named
from opsmith.runtime.eager.placement import place_of
from opsmith.runtime.ops.argument_types import Ints, TensorData
from opsmith.runtime.tensor import Tensor, TensorBase
from opsmith.tensor.creation import to_tensor
from opsmith.tensor.manipulation import rank_of, size_along

__all__ = [
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "block_diag",
    "cartesian_prod",
    "column_stack",
    "combinations",
    "diagflat",
    "dsplit",
    "dstack",
    "hsplit",
    "hstack",
    "row_stack",
    "tensor_split",
    "vander",
    "vsplit",
    "vstack",
]

# The axes that a tensor gains, by the rank that it is to reach and then by its own.
_NEW_AXES = {1: [[0]], 2: [[0, 1], [0]], 3: [[0, 1, 2], [0, 2], [2]]}


def _raised(inputs: Sequence[TensorData], rank: int) -> list[Tensor]:
    tensors = [x if isinstance(x, TensorBase) else to_tensor(x) for x in inputs]
    return [_C_ops.unsqueeze(x, _NEW_AXES[rank][x.ndim]) if x.ndim < rank else x for x in tensors]


def _at_least(inputs: Sequence[TensorData], rank: int, name: str | None) -> Tensor | list[Tensor]:
    if len(inputs) == 1 and isinstance(inputs[0], (list, tuple)) and any(isinstance(x, TensorBase) for x in inputs[0]):
        inputs = inputs[0]
    tensors = named(_raised(inputs, rank), name)
    return tensors[0] if len(tensors) == 1 else tensors


@method
def atleast_1d(*inputs: TensorData, name: str | None = None) -> Tensor | list[Tensor]:
    """Each input with at least one axis. Several give a list."""
    return _at_least(inputs, 1, name)


@method
def atleast_2d(*inputs: TensorData, name: str | None = None) -> Tensor | list[Tensor]:
    """Each input with at least two axes. A vector becomes a row."""
    return _at_least(inputs, 2, name)


@method
def atleast_3d(*inputs: TensorData, name: str | None = None) -> Tensor | list[Tensor]:
    """Each input with at least three axes. A vector gets the shape [1, n, 1], and a matrix [m, n, 1]."""
    return _at_least(inputs, 3, name)


def hstack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Tensors joined along their second axis, or vectors end to end."""
    tensors = _raised(x, 1)
    return named(_C_ops.concat(tensors, int(any(item.ndim > 1 for item in tensors))), name)


def vstack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Tensors joined along their first axis. A vector is a row."""
    return named(_C_ops.concat(_raised(x, 2), 0), name)


def row_stack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """The same as `vstack`."""
    return vstack(x, name)


def dstack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Tensors joined along their third axis, after `atleast_3d`."""
    return named(_C_ops.concat(_raised(x, 3), 2), name)


def column_stack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Tensors joined along their second axis. A vector is a column."""
    return named(_C_ops.concat([item if item.ndim > 1 else item[:, None] for item in _raised(x, 1)], 1), name)


@method
def tensor_split(x: Tensor, num_or_indices: Ints, axis: int = 0, name: str | None = None) -> list[Tensor]:
    """Copies of so many parts along `axis`, of which the first may be one longer, or views between these indices."""
    if not rank_of("tensor_split", x):
        raise ValueError("tensor_split: x needs an axis to split along")
    axis = normalize_axis(axis, x.ndim, "tensor_split: axis")
    size, before = size_along(x, axis), (slice(None),) * axis
    if isinstance(num_or_indices, (list, tuple)):
        return named([x[*before, start:end] for start, end in itertools.pairwise([0, *num_or_indices, size])], name)
    if not isinstance(num_or_indices, int) or num_or_indices <= 0:
        raise ValueError(f"tensor_split: num_or_indices must be a positive int or a list, got {num_or_indices!r}")
    share, longer = size // num_or_indices, size % num_or_indices
    counts = range(num_or_indices + 1)
    cuts = [share * at + (min(longer, at) if isinstance(longer, int) else longer.clip(0, at)) for at in counts]
    return named([_C_ops.assign(x[*before, start:end]) for start, end in itertools.pairwise(cuts)], name)


@method
def hsplit(x: Tensor, num_or_indices: Ints, name: str | None = None) -> list[Tensor]:
    """`tensor_split` along the second axis, or along a vector."""
    return tensor_split(x, num_or_indices, int(rank_of("hsplit", x) > 1), name)


@method
def vsplit(x: Tensor, num_or_indices: Ints, name: str | None = None) -> list[Tensor]:
    """`tensor_split` along the first of at least two axes."""
    if rank_of("vsplit", x) < 2:
        raise ValueError(f"vsplit: x must have at least 2 axes, got shape {x.shape}")
    return tensor_split(x, num_or_indices, 0, name)


@method
def dsplit(x: Tensor, num_or_indices: Ints, name: str | None = None) -> list[Tensor]:
    """`tensor_split` along the third axis."""
    return tensor_split(x, num_or_indices, 2, name)


@method
def split_with_sizes(x: Tensor, split_sizes: Sequence[int], dim: int = 0) -> list[Tensor]:
    """Views of consecutive parts of these sizes."""
    if any(size < 0 for size in split_sizes):
        raise ValueError(f"split_with_sizes: a size cannot be negative, got {list(split_sizes)}")
    return _C_ops.split(x, split_sizes, dim)


@method
def block_diag(inputs: Sequence[Tensor], name: str | None = None) -> Tensor:
    """The matrix with these blocks along its diagonal, and zeros elsewhere. A vector is a row."""
    blocks = _raised(inputs, 2)
    if any(block.ndim > 2 for block in blocks):
        raise ValueError(f"block_diag: a block has at most 2 axes, got shapes {[block.shape for block in blocks]}")
    lefts = list(itertools.accumulate((size_along(block, 1) for block in blocks), initial=0))
    rows = []
    for block, left, right in zip(blocks, lefts, lefts[1:], strict=False):
        zero, height = _C_ops.zeros((), block.dtype, place_of(block)), size_along(block, 0)
        before, after = (_C_ops.expand(zero, [height, width]) for width in (left, lefts[-1] - right))
        rows.append(_C_ops.concat([before, block, after], 1))
    return named(_C_ops.concat(rows, 0), name)


@method
def diagflat(x: Tensor, offset: int = 0, name: str | None = None) -> Tensor:
    """The matrix that has the elements of x on its diagonal, and zeros elsewhere."""
    return named(_C_ops.diag(_C_ops.flatten(x), offset), name)


def cartesian_prod(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """A row for each way to take one element from each vector. A single vector stays as it is."""
    if any(rank_of("cartesian_prod", vector) != 1 for vector in x):
        raise ValueError(f"cartesian_prod: x must hold vectors, got shapes {[vector.shape for vector in x]}")
    return named(x[0] if len(x) == 1 else _C_ops.flatten(_C_ops.stack(_C_ops.meshgrid(x), -1), 0, -2), name)


@method
def combinations(x: Tensor, r: int = 2, with_replacement: bool = False, name: str | None = None) -> Tensor:
    """A row for each way to choose `r` elements of a vector, in their order."""
    if rank_of("combinations", x) != 1:
        raise TypeError(f"combinations: x must be a vector, got shape {x.shape}")
    if not isinstance(r, int) or r < 0:
        raise ValueError(f"combinations: r must be an int of at least 0, got {r!r}")
    if r == 0:
        return named(_C_ops.assign(x[:0]), name)
    positions = _C_ops.arange(0, size_along(x, 0), 1, "int64", place_of(x))
    chosen, may_follow = positions[:, None], _C_ops.less_equal if with_replacement else _C_ops.less_than
    for _ in range(r - 1):
        pairs = _C_ops.nonzero(may_follow(chosen[:, -1:], positions))
        chosen = _C_ops.concat([chosen[pairs[:, 0]], pairs[:, 1:]], 1)
    return named(x[chosen], name)


@method
def vander(x: Tensor, n: int | None = None, increasing: bool = False, name: str | None = None) -> Tensor:
    """For each element of a vector, a row of its first `n` powers. By default the matrix is square."""
    if rank_of("vander", x) != 1 or (n is not None and n < 0):
        raise ValueError(f"vander: x must be a vector, and n at least 0, got shape {x.shape} and {n}")
    factors = _C_ops.expand(x[:, None], [-1, size_along(x, 0) if n is None else n])
    return named(_C_ops.cumprod(factors, 1, True, not increasing), name)
