"""Stand-ins for `math` functions that inline as straight-line code, so that loops over them vectorise.

They are within 3 ulp (tan 4, erf 7), and agree with C at NaN, the infinities, signed zeros and subnormals.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from opsmith.runtime.compiler.intrinsics import Intrinsic, intrinsic, types
from opsmith.runtime.cpu.vector_math import exponential, trigonometric
from opsmith.runtime.cpu.vector_math.values import Real

_Function = Callable[..., float]
_Formula = Callable[..., Real]

_BOTH_PRECISIONS: dict[_Function, _Formula] = {
    math.exp: exponential.exp,
    math.expm1: exponential.expm1,
    math.log: exponential.log,
    math.log1p: exponential.log1p,
    math.log2: exponential.log2,
    math.tanh: exponential.tanh,
}
_SINGLE_PRECISION: dict[_Function, _Formula] = {
    math.log10: exponential.log10,
    math.pow: exponential.power,
    math.erf: exponential.erf,
    math.erfc: exponential.erfc,
    math.sinh: exponential.sinh,
    math.cosh: exponential.cosh,
    math.sin: trigonometric.sin,
    math.cos: trigonometric.cos,
    math.tan: trigonometric.tan,
    math.asin: trigonometric.asin,
    math.acos: trigonometric.acos,
    math.atan: trigonometric.atan,
}


def _replacement(function: _Function, formula: _Formula, single_only: bool) -> Intrinsic:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if single_only and signature.return_type == types.float64:
            return context.get_function(function, signature)(builder, args)
        return formula(*(Real(builder, arg) for arg in args)).value

    def typed(*operands: Any) -> Any:
        if not all(isinstance(operand, (types.Float, types.Integer, types.Boolean)) for operand in operands):
            return None
        real = types.float32 if types.float32 in operands and types.float64 not in operands else types.float64
        return real(*[real] * len(operands)), emit

    def unary(typing_context: Any, x: Any) -> Any:
        return typed(x)

    def binary(typing_context: Any, x: Any, y: Any) -> Any:
        return typed(x, y)

    definition = binary if function is math.pow else unary
    definition.__name__ = definition.__qualname__ = function.__name__
    return intrinsic(definition)


REPLACEMENTS: dict[_Function, Intrinsic] = {
    function: _replacement(function, formula, single_only=function in _SINGLE_PRECISION)
    for function, formula in (_BOTH_PRECISIONS | _SINGLE_PRECISION).items()
}
