"""Changes the dtype or the device of a layer's tensors, in place and with their gradients."""

from __future__ import annotations

from typing import TYPE_CHECKING

from opsmith.runtime.dtypes import DType
from opsmith.runtime.eager.placement import copy_to_device
from opsmith.runtime.planning.copying import converted
from opsmith.runtime.tensor import Tensor, TensorBase

if TYPE_CHECKING:
    from opsmith.nn.layer.layers import Layer


def convert_floats(layer: Layer, dtype: DType) -> None:
    if dtype.kind != "float":
        raise TypeError(f"to: a layer's dtype must be a floating-point one, got {dtype}")
    members = [*layer.parameters(), *layer.buffers()]
    tensors = [t for t in members if t.dtype.kind == "float" and t.dtype is not dtype]
    if not all(isinstance(tensor, Tensor) for tensor in tensors):
        raise TypeError("to: the variables of a program keep their dtype; build the layer in the one you want")
    for tensor in tensors:
        tensor._rebind(converted(tensor, dtype))
        if isinstance(tensor._grad, Tensor):
            tensor._grad = converted(tensor._grad, dtype)
    for each in layer.sublayers(include_self=True):
        each._dtype = dtype


def move_with_gradient(tensor: TensorBase, place: str) -> None:
    if not isinstance(tensor, Tensor):
        tensor.program._bind_to(place, f"the variable {tensor.name!r}")
    elif tensor._layout.backend != place:
        tensor._rebind(copy_to_device(tensor, place))
        if isinstance(tensor._grad, Tensor):
            tensor._grad = copy_to_device(tensor._grad, place)
