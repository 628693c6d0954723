"""The types that layers and their functions share, beside those of `runtime.ops.argument_types`."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from opsmith.runtime.tensor import Tensor

# The order of the axes: N is the batch, C the channels, and the other letters are spatial.
Format1D: TypeAlias = Literal["NCL", "NLC"]
Format2D: TypeAlias = Literal["NCHW", "NHWC"]
Format3D: TypeAlias = Literal["NCDHW", "NDHWC"]
DataFormat: TypeAlias = Format1D | Format2D | Format3D

# The forms that `conv2d` lists.
Padding: TypeAlias = int | Sequence[int] | Sequence[Sequence[int]] | Literal["SAME", "VALID", "same", "valid"]
PadMode: TypeAlias = Literal["constant", "reflect", "replicate", "circular"]
# For adaptive pooling. None keeps the size of that axis.
OutputSize: TypeAlias = int | Sequence[int | Tensor | None] | Tensor | None

DropoutMode: TypeAlias = Literal["upscale_in_train", "downscale_in_infer"]
Reduction: TypeAlias = Literal["mean", "sum", "none"]

# A Tensor, or a tuple if an option asks for more. With `Any` for the tuple, the usual call needs no type check.
TensorOrTuple: TypeAlias = Tensor | Any
