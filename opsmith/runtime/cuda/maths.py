"""The `math` functions of a CUDA kernel, which keep float32 and never raise: libdevice's, or NumPy's when simulated."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opsmith.runtime.compiler.gpu_intrinsics import call
from opsmith.runtime.compiler.intrinsics import Intrinsic, types
from opsmith.runtime.interpreter import ieee_math

_UNARY = """acos acosh asin asinh atan atanh cos cosh erf erfc exp expm1 fabs lgamma log log10 log1p log2 sin sinh sqrt
tan tanh"""
_BINARY = "atan2 copysign hypot pow"


def _libdevice(name: str, function: Callable[..., Any], arity: int) -> Intrinsic:
    def typed(operands: tuple[Any, ...]) -> Any:
        if not all(isinstance(operand, (types.Float, types.Integer, types.Boolean)) for operand in operands):
            return None
        floats = {operand for operand in operands if isinstance(operand, types.Float)}
        kind = types.float32 if floats == {types.float32} else types.float64

        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            suffix = "f" if kind == types.float32 else ""
            return call(builder, f"__nv_{name}{suffix}", values[0].type, *values)

        return kind(*[kind] * arity), emit

    def unary(typing: Any, x: Any) -> Any:
        return typed((x,))

    def binary(typing: Any, x: Any, y: Any) -> Any:
        return typed((x, y))

    def simulated(*operands: Any) -> Any:
        floats = {type(operand) for operand in operands if isinstance(operand, (float, np.floating))}
        result = ieee_math.FUNCTIONS.get(function, function)(*map(float, operands))
        return np.float32(result) if floats == {np.float32} else np.float64(result)

    definition = unary if arity == 1 else binary
    definition.__name__ = name
    return Intrinsic(definition, simulated)


MATHS: dict[Any, Intrinsic] = {
    **{getattr(math, name): _libdevice(name, getattr(math, name), 1) for name in _UNARY.split()},
    **{getattr(math, name): _libdevice(name, getattr(math, name), 2) for name in _BINARY.split()},
    math.gamma: _libdevice("tgamma", math.gamma, 1),
    np.exp2: _libdevice("exp2", np.exp2, 1),
    np.cbrt: _libdevice("cbrt", np.cbrt, 1),
    np.fmod: _libdevice("fmod", np.fmod, 2),
}
ROUNDINGS = {math.floor: "__nv_floor", math.ceil: "__nv_ceil", math.trunc: "__nv_trunc", round: "__nv_rint"}
