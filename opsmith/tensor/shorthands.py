"""Methods that only tensors have: short forms of casts, new tensors beside an old one, and the like."""

from __future__ import annotations

from collections.abc import Callable

from opsmith.generated import _C_ops
from opsmith.generated.methods import stack
from opsmith.runtime.eager.methods import method
from opsmith.runtime.eager.placement import place_of
from opsmith.runtime.ops.argument_types import DTypeLike, IntArray, PlaceLike, Scalar
from opsmith.runtime.tensor import Tensor
from opsmith.tensor.creation import is_tensor
from opsmith.tensor.manipulation import concat
from opsmith.tensor.math import add_n
from opsmith.tensor.reduction import cast_if
from opsmith.tensor.views import detach_

__all__: list[str] = []

_C_NAMES = {"byte": "uint8", "char": "int8", "short": "int16", "int": "int32", "long": "int64"}
_C_NAMES |= {"half": "float16", "float": "float32", "double": "float64"}


def _add_cast(name: str, dtype: str) -> None:
    def cast(x: Tensor) -> Tensor:
        return cast_if(x, dtype)

    cast.__name__ = cast.__qualname__ = name
    cast.__doc__ = f"The tensor as {dtype}: itself if it is that already."
    method(cast)


for _name in (*_C_NAMES, *_C_NAMES.values(), "bfloat16", "bool"):
    _add_cast(_name, _C_NAMES.get(_name, _name))
for _function in (add_n, concat, is_tensor, stack):
    method(_function)


@method
def type_as(x: Tensor, other: Tensor) -> Tensor:
    """The tensor in the dtype of `other`."""
    return cast_if(x, other.dtype)


@method
def requires_grad_(x: Tensor, requires_grad: bool = True) -> Tensor:
    """Set `stop_gradient` to the opposite, and return the tensor."""
    if not isinstance(requires_grad, bool):
        raise TypeError(f"requires_grad_: requires_grad must be a bool, got {type(requires_grad).__name__}")
    x.stop_gradient = not requires_grad
    return x


@method
def new_full(
    x: Tensor,
    size: IntArray,
    fill_value: Scalar,
    *,
    dtype: DTypeLike | None = None,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor filled with one value, by default in this one's dtype and on its device."""
    return requires_grad_(_C_ops.full(size, fill_value, dtype or x.dtype, device or place_of(x)), requires_grad)


def _add_filler(name: str, value: int) -> None:
    def new(
        x: Tensor,
        size: IntArray,
        *sizes: int,
        dtype: DTypeLike | None = None,
        device: PlaceLike | None = None,
        requires_grad: bool = False,
    ) -> Tensor:
        shape = [size, *sizes] if sizes else size
        return new_full(x, shape, value, dtype=dtype, device=device, requires_grad=requires_grad)  # type: ignore[arg-type]

    new.__name__ = new.__qualname__ = name
    new.__doc__ = f"`new_full` with the value {value}."
    method(new)


_add_filler("new_zeros", 0)
_add_filler("new_ones", 1)
_add_filler("new_empty", 0)


@method
def repeat(input: Tensor, repeats: IntArray, *more: int) -> Tensor:
    """The same as `tile`, whose counts may also be given one by one."""
    return _C_ops.tile(input, [repeats, *more] if more else repeats)  # type: ignore[list-item]


@method
def apply(x: Tensor, func: Callable[[Tensor], Tensor]) -> Tensor:
    """`func` of a copy of the tensor, which must need no gradient."""
    if not x.stop_gradient:
        raise RuntimeError("apply: the tensor needs a gradient; call the function on it yourself, or on its detach()")
    return func(x.clone())


@method
def apply_(x: Tensor, func: Callable[[Tensor], Tensor]) -> Tensor:
    """`apply`, written into the tensor."""
    return _C_ops.assign_out_(apply(x, func), x)


@method
def value(x: Tensor) -> Tensor:
    """The tensor itself."""
    return x


@method
def reconstruct_from_(x: Tensor, other: Tensor) -> None:
    """Point the tensor at the memory of `other`, with no history, and take over its `stop_gradient`."""
    x.data = other
    detach_(x).stop_gradient = other.stop_gradient
