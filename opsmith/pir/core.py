"""Default programs and parameters, as Paddle's IR spells them."""

from __future__ import annotations

from collections.abc import Sequence

from opsmith.nn import parameter
from opsmith.nn.initializer import Initializer
from opsmith.runtime.dtypes import as_dtype as convert_np_dtype_to_dtype_
from opsmith.runtime.ir.builder import default_main_program, default_startup_program, program_guard
from opsmith.runtime.ops.argument_types import DTypeLike
from opsmith.runtime.tensor import Tensor

__all__ = [
    "convert_np_dtype_to_dtype_",
    "create_parameter",
    "default_main_program",
    "default_startup_program",
    "program_guard",
]


def create_parameter(
    dtype: DTypeLike, shape: Sequence[int], name: str | None = None, *, initializer: Initializer, trainable: bool = True
) -> Tensor:
    """`static.create_parameter`, with the dtype first."""
    return parameter.create_parameter(shape, dtype, attr=parameter.ParamAttr(name, initializer, trainable=trainable))
