"""Arithmetic that lets a reduction loop vectorise, without the blanket licence of `fastmath`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from opsmith.runtime.compiler.intrinsics import intrinsic, types
from opsmith.runtime.cpu.vector_math.values import call_llvm


@intrinsic
def loose_add(typing_context: Any, a: Any, b: Any) -> Any:
    """`a + b`, in any order with its neighbours: `total = loose_add(total, x[i])` vectorises."""

    def emit(builder: Any, kind: Any, x: Any, y: Any) -> Any:
        return builder.fadd(x, y, flags=("reassoc",)) if isinstance(kind, types.Float) else builder.add(x, y)

    return _in_common_type(typing_context, emit, _counted(a), _counted(b))


@intrinsic
def fused_multiply_add(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, in one instruction and with one rounding where the processor has that."""

    def emit(builder: Any, kind: Any, x: Any, y: Any, z: Any) -> Any:
        if isinstance(kind, types.Float):
            return call_llvm(builder, "fmuladd", x, y, z)
        return builder.add(builder.mul(x, y), z)

    return _in_common_type(typing_context, emit, _counted(a), _counted(b), _counted(c))


def _counted(kind: Any) -> Any:
    return types.int64 if isinstance(kind, types.Boolean) else kind


def _in_common_type(typing_context: Any, emit: Callable[..., Any], *operands: Any) -> Any:
    """Type a call. An integer beside a float takes the float's type, so float32 stays float32."""
    if not all(isinstance(operand, (types.Float, types.Integer, types.Boolean)) for operand in operands):
        return None
    floats = [operand for operand in operands if isinstance(operand, types.Float)]
    kind = typing_context.unify_types(*(floats or map(types.unliteral, operands)))
    return kind(*[kind] * len(operands)), lambda context, builder, signature, args: emit(builder, kind, *args)
