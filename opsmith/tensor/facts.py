"""Facts about tensors and shapes, and how tensors are printed."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence

import numpy as np

from opsmith.generated import _C_ops
from opsmith.runtime.backend import as_place
from opsmith.runtime.core import meta
from opsmith.runtime.eager.methods import method
from opsmith.runtime.eager.placement import place_of
from opsmith.runtime.ops.argument_types import Array, IntArray, PlaceLike
from opsmith.runtime.tensor import Tensor, TensorBase, print_options, tensor_from_array
from opsmith.tensor.manipulation import rank_of

__all__ = [
    "broadcast_shape",
    "broadcast_shapes",
    "check_shape",
    "is_floating_point",
    "is_integer",
    "rank",
    "set_printoptions",
    "tolist",
]


class Size(list[int]):
    """A shape. That of a tensor is a plain list, which equals this."""

    def numel(self) -> int:
        return math.prod(self)


class Elements:
    """What Paddle keeps beneath a tensor: its elements, without a history."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    def shape(self) -> list[int]:
        return self._tensor.shape

    def set(self, array: Array, place: PlaceLike) -> None:
        """Give the tensor the array's elements, shape and dtype, at this place."""
        self._tensor.data = tensor_from_array(np.array(array), as_place(place))

    def __array__(self, dtype: np.dtype[np.generic] | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self._tensor.numpy(), dtype)

    def __repr__(self) -> str:
        return repr(self._tensor.detach())


@method
def get_tensor(x: Tensor) -> Elements:
    return Elements(x)


@method
def _grad_ivar(x: Tensor) -> Tensor | None:
    """`grad`, as Paddle's own optimizers and training code ask for it."""
    return x.grad


@method
def _is_initialized(x: Tensor) -> bool:
    """Every eager tensor has its elements."""
    return isinstance(x, Tensor)


@method
def _numel(x: Tensor) -> int:
    return x.size


@method
def gradient(x: Tensor) -> Array | None:
    """A copy of `grad` as a dense NumPy array, or None."""
    return None if x.grad is None else x.grad.to_dense().numpy()


@method
def rank(input: Tensor) -> Tensor:
    """The number of axes, as an int32 tensor."""
    return _C_ops.full((), rank_of("rank", input), "int32", place_of(input))


def is_floating_point(x: Tensor) -> bool:
    rank_of("is_floating_point", x)
    return x.is_floating_point()


@method
def is_integer(x: Tensor) -> bool:
    rank_of("is_integer", x)
    return x.dtype.kind == "int"


def tolist(x: Tensor) -> object:
    """The elements as nested lists of Python numbers."""
    rank_of("tolist", x)
    return x.tolist()


def broadcast_shapes(*shapes: Sequence[int]) -> list[int]:
    """The shape that all of these broadcast to."""
    return list(meta.broadcast_shapes(*map(tuple, shapes)))


def broadcast_shape(x_shape: Sequence[int], y_shape: Sequence[int]) -> list[int]:
    """The shape that both broadcast to."""
    return broadcast_shapes(x_shape, y_shape)


def check_shape(shape: IntArray, op_name: str = "check_shape") -> None:
    """Raise an error, which names op_name, unless this can be the shape of a new tensor."""
    for size in shape if isinstance(shape, (list, tuple)) else [shape]:
        if not (size.dtype.kind == "int" if isinstance(size, TensorBase) else isinstance(size, numbers.Integral)):
            raise TypeError(f"{op_name}: a shape holds integers, got {size!r}")
        if isinstance(size, numbers.Integral) and int(size) < 0:
            raise ValueError(f"{op_name}: a size cannot be negative, got {size}")


def set_printoptions(
    precision: int | None = None,
    threshold: int | None = None,
    edgeitems: int | None = None,
    sci_mode: bool | None = None,
    linewidth: int | None = None,
) -> None:
    """Choose how tensors are printed. An option that is None stays as it is.

    A tensor of more than `threshold` elements shows only `edgeitems` at either end of each axis.
    """
    given = {"precision": precision, "threshold": threshold, "edgeitems": edgeitems, "max_line_width": linewidth}
    if not (all(isinstance(value, int | None) for value in given.values()) and isinstance(sci_mode, bool | None)):
        raise TypeError("set_printoptions: sci_mode must be a bool, and the other options ints")
    print_options.update({name: value for name, value in given.items() if value is not None})
    if sci_mode is not None:
        print_options.update(suppress_small=not sci_mode, formatter={"float_kind": _scientific} if sci_mode else None)


def _scientific(value: float) -> str:
    return np.format_float_scientific(value, print_options.get("precision", 8), unique=False)  # type: ignore[arg-type]


@method
def ndimension(x: Tensor) -> int:
    return x.ndim


@method
def get_strides(x: Tensor) -> list[int]:
    """The steps between neighbours along each axis, in elements."""
    return x.strides


@method
def stride(x: Tensor, dim: int | None = None) -> int | list[int]:
    """The step between neighbours along `dim`, or along each axis, in elements."""
    return x.strides if dim is None else x.strides[meta.normalize_axis(dim, x.ndim, "stride: dim")]


@method
def get_device(x: Tensor) -> int:
    """The number of the tensor's GPU, or -1 on the CPU."""
    return 0 if x.place.is_gpu_place() else -1


@method
def is_same_shape(x: Tensor, y: Tensor) -> bool:
    return x.shape == y.shape


@method
def _is_shared_buffer_with(x: Tensor, other: Tensor) -> bool:
    return x._storage is other._storage


@method
def is_dist(x: Tensor) -> bool:
    """False, as no tensor is spread over several processes."""
    return False


@method
def is_sparse(x: Tensor) -> bool:
    """False, as there are no tensors in COO or CSR form."""
    return False


@method
def is_sparse_coo(x: Tensor) -> bool:
    return False


@method
def is_sparse_csr(x: Tensor) -> bool:
    return False
