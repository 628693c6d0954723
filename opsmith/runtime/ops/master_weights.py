"""Lets a write to a half-precision `param` reach the float32 `master_param` that an optimizer op reads in its place.

An update leaves the parameter equal to its master weight, rounded. So wherever the two differ the parameter has been
written since, by whatever means, and its element is the one to use. The others keep their extra precision.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from opsmith.runtime.compiler.intrinsics import Intrinsic, ir, types
from opsmith.runtime.compiler.synthesis import build_function, call, variable
from opsmith.runtime.dtypes import DType, bfloat16, float16, float32
from opsmith.runtime.planning.context import Context
from opsmith.runtime.plans.buffer import Buffer
from opsmith.runtime.plans.marks import Elementwise, elementwise

PARAM, MASTER = "param", "master_param"  # as optimizer ops name their inputs


def _emit_rounding(
    context: object, builder: ir.IRBuilder, signature: object, arguments: Sequence[ir.Value]
) -> ir.Value:
    word = ir.IntType(32)
    bits, places = builder.bitcast(arguments[0], word), builder.trunc(arguments[1], word)
    is_odd = builder.and_(builder.lshr(bits, places), word(1))
    low = builder.sub(builder.shl(word(1), places), word(1))
    raised = builder.add(builder.add(bits, builder.lshr(low, word(1))), is_odd)
    return builder.bitcast(builder.and_(raised, builder.not_(low)), ir.FloatType())


def _typed_rounding(typing: object, x: object, places: object) -> tuple[object, Callable[..., object]]:
    """A float32 without its last `places` bits, rounded to the nearest even."""
    return types.float32(types.float32, types.int64), _emit_rounding


def _plain_rounding(x: float, places: int) -> float:
    bits, low = int(np.float32(x).view(np.uint32)), (1 << places) - 1
    raised = (bits + (low >> 1) + (bits >> places & 1)) & 0xFFFF_FFFF
    return float(np.uint32(raised & ~low).view(np.float32))


_without_last_bits = Intrinsic(_typed_rounding, _plain_rounding)


@elementwise
def _current_bfloat16(param: float, master: float) -> float:
    return master if _without_last_bits(master, 16) == param else param


@elementwise
def _current_float16(param: float, master: float) -> float:
    is_subnormal = abs(master) < 2.0**-14
    rounded = round(master * 2.0**24) * 2.0**-24 if is_subnormal else _without_last_bits(master, 13)
    return master if rounded == param else param


@elementwise
def _current_float32(param: float, master: float) -> float:
    return param  # it has been converted back since the master weight was made


_CURRENT = {float16: _current_float16, bfloat16: _current_bfloat16, float32: _current_float32}


def refresh_masters(context: Context, values: Mapping[str, object]) -> None:
    """Plan a pass that brings the master weights among an op's arguments up to date."""
    params, masters = values.get(PARAM), values.get(MASTER)
    pairs = [(params, masters)]
    if isinstance(params, list) and isinstance(masters, list):
        pairs = list(zip(params, masters, strict=True))
    for param, master in context.each(pairs):
        if dtype := _paired_dtype(param, master):
            context.map(_CURRENT[dtype], param, master, out=master)


def with_current_master(
    body: Elementwise, names: Sequence[object], inputs: Sequence[object], values: Mapping[str, object]
) -> tuple[Elementwise, Sequence[object]]:
    """A body and its inputs that do the same on the fly, which costs no further pass over memory."""
    dtype = _paired_dtype(values.get(PARAM), values.get(MASTER))
    if dtype is None or MASTER not in names:
        return body, inputs
    if PARAM not in names:
        names, inputs = [*names, PARAM], [*inputs, values[PARAM]]
    return _wrapped(body, len(names), names.index(PARAM), names.index(MASTER), dtype), inputs


def _paired_dtype(param: object, master: object) -> DType | None:
    if not (isinstance(param, Buffer) and isinstance(master, Buffer)):
        return None
    is_pair = param.dtype in _CURRENT and master.dtype is float32 and master.shape == param.shape
    return param.dtype if is_pair else None


@functools.cache
def _wrapped(body: Elementwise, count: int, param: int, master: int, dtype: DType) -> Elementwise:
    parameters = [f"x{index}" for index in range(count)]
    arguments = [variable(name) for name in parameters[: len(body.parameters)]]
    arguments[master] = call("current", [variable(parameters[param]), variable(parameters[master])])
    statements = [ast.Return(call("update", arguments))]
    namespace = {"update": body, "current": _CURRENT[dtype]}
    function = build_function(f"{body.name}_with_master", parameters, statements, namespace)
    return Elementwise(function, body.dtypes, {}, body.check_bounds)
