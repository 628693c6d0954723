"""The names at the top of the package, less those that `__init__.py` finds when they are asked for."""

from typing import TYPE_CHECKING

from opsmith import tensor as _tensor
from opsmith.autograd import enable_grad, grad, is_grad_enabled, no_grad, set_grad_enabled
from opsmith.device import get_device, is_compiled_with_cuda, set_device
from opsmith.nn.parameter import ParamAttr, create_parameter
from opsmith.runtime.backend import CPUPlace, CUDAPlace
from opsmith.runtime.core.mode import in_dynamic_mode
from opsmith.runtime.cpu.pool import get_num_threads, set_num_threads
from opsmith.runtime.dtypes import DType as dtype
from opsmith.runtime.dtypes import (
    bfloat16,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    get_default_dtype,
    int8,
    int16,
    int32,
    int64,
    set_default_dtype,
    uint8,
)
from opsmith.runtime.dtypes import bool_ as bool
from opsmith.runtime.ir.builder import disable_static, enable_static
from opsmith.runtime.tensor import Tensor
from opsmith.tensor import *  # noqa: F403

__all__ = [
    "CPUPlace",
    "CUDAPlace",
    "ParamAttr",
    "Tensor",
    "bfloat16",
    "bool",
    "complex64",
    "complex128",
    "create_parameter",
    "disable_static",
    "dtype",
    "enable_grad",
    "enable_static",
    "float16",
    "float32",
    "float64",
    "get_default_dtype",
    "get_device",
    "get_num_threads",
    "grad",
    "in_dynamic_mode",
    "int8",
    "int16",
    "int32",
    "int64",
    "is_compiled_with_cuda",
    "is_grad_enabled",
    "no_grad",
    "set_default_dtype",
    "set_device",
    "set_grad_enabled",
    "set_num_threads",
    "uint8",
]
if not TYPE_CHECKING:  # __init__.pyi shows these to type checkers
    __all__ += _tensor.__all__
