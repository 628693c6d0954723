"""`gpu.atomic_add` and `gpu.atomic_max` for a CPU kernel, whose `prange` loop runs on several threads."""

from __future__ import annotations

from typing import Any

from opsmith.runtime.compiler.intrinsics import Intrinsic, types


def _atomic(name: str) -> Intrinsic:
    def atomic(typing: Any, array: Any, index: Any, value: Any) -> Any:
        if not (isinstance(array, types.Array) and array.layout == "C" and array.mutable):
            return None
        if not (isinstance(index, types.Integer) and isinstance(value, (types.Float, types.Integer, types.Boolean))):
            return None
        if isinstance(array.dtype, types.Integer):
            operation = "umax" if name == "max" and not array.dtype.signed else name
        elif isinstance(array.dtype, types.Float) and name == "add":
            operation = "fadd"
        else:
            return None

        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            target = context.make_array(array)(context, builder, values[0])
            with builder.if_then(builder.icmp_unsigned(">=", values[1], target.nitems), likely=False):
                context.call_conv.return_user_exc(builder, IndexError, (f"the index of atomic_{name} is out of range",))
            return builder.atomic_rmw(operation, builder.gep(target.data, [values[1]]), values[2], "monotonic")

        return array.dtype(array, types.int64, array.dtype), emit

    atomic.__name__ = f"atomic_{name}"
    return Intrinsic(atomic)


atomic_add, atomic_max = _atomic("add"), _atomic("max")
