"""Names that Paddle programs import from `paddle.framework`. All of them live elsewhere."""

from opsmith.base import core
from opsmith.base.framework import (
    Block,
    Program,
    Variable,
    _current_expected_place,
    convert_np_dtype_to_dtype_,
    get_flags,
    in_dygraph_mode,
    in_dynamic_or_pir_mode,
    in_pir_mode,
    set_flags,
    use_pir_api,
)
from opsmith.nn.parameter import ParamAttr
from opsmith.runtime.backend import CPUPlace, CUDAPlace
from opsmith.runtime.core.mode import in_dynamic_mode, no_grad
from opsmith.runtime.dtypes import get_default_dtype, set_default_dtype

__all__ = [
    "Block",
    "CPUPlace",
    "CUDAPlace",
    "ParamAttr",
    "Program",
    "Variable",
    "_current_expected_place",
    "convert_np_dtype_to_dtype_",
    "core",
    "get_default_dtype",
    "get_flags",
    "in_dygraph_mode",
    "in_dynamic_mode",
    "in_dynamic_or_pir_mode",
    "in_pir_mode",
    "no_grad",
    "set_default_dtype",
    "set_flags",
    "use_pir_api",
]
