"""The types that public functions give their arguments and results.

They say `Tensor` for a tensor. While a program is being built a `Value` stands in its place, with the same methods.
"""

from collections.abc import Sequence
from types import EllipsisType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from opsmith.runtime.tensor import Tensor, TensorBase

Array: TypeAlias = np.ndarray[Any, Any]
# A DType or its name, a NumPy dtype or scalar type, or Python's bool, int, float or complex.
DTypeLike: TypeAlias = str | np.dtype[Any] | type[np.generic] | type[complex]
# A Place, or a device's name such as "gpu:0".
PlaceLike: TypeAlias = str

# To a type checker, `float` covers int and bool.
Number: TypeAlias = float | np.integer[Any] | np.floating[Any] | np.bool_
# A number, or a tensor with one element.
Scalar: TypeAlias = Number | Tensor
# What arithmetic takes: numbers and arrays are made into tensors.
Operand: TypeAlias = TensorBase | Number | complex | Array
# What `to_tensor` takes. The sequences may nest.
TensorData: TypeAlias = Tensor | Number | complex | Array | Sequence["TensorData"]
# What goes between a tensor's square brackets.
Index: TypeAlias = TensorData | slice | EllipsisType | tuple["Index", ...] | None

# One int, or one for each axis: a kernel's size, a stride.
Ints: TypeAlias = int | Sequence[int]
# Ints that tensors may hold, one each or all in one: a shape, or axes.
IntArray: TypeAlias = int | Sequence[int | Tensor] | Tensor
# The axes of a reduction, where None means all of them.
Axis: TypeAlias = Ints | None
# A slice's starts, ends or strides, one for each axis.
Bounds: TypeAlias = Sequence[int | Tensor] | Tensor


class TopK(NamedTuple):
    values: Tensor
    indices: Tensor
