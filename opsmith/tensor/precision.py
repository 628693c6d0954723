"""Functions that are made of several ops compute half precision in float32 and round once, as one op does."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar, cast

from opsmith.generated import _C_ops
from opsmith.runtime.core.mode import casting, mode
from opsmith.runtime.dtypes import DType, float32
from opsmith.runtime.ops import autocast
from opsmith.runtime.ops.definition import OpDefinition
from opsmith.runtime.tensor import Tensor, TensorBase

T = TypeVar("T")


def in_float32(like: OpDefinition, function: Callable[..., T], *arguments: object) -> T:
    """`function(*arguments)` on float32 for half precision, with no op inside it cast by mixed precision.

    Its result, a tensor or a tuple of them, is rounded to the dtype in which the op `like` would run on the arguments.
    """
    if mode.route is None:
        for x in arguments:
            if isinstance(x, Tensor) and x._layout.dtype.is_half:
                break
        else:
            return function(*arguments)
    dtype = result_dtype(like, [x for x in arguments if isinstance(x, TensorBase) and x.dtype.kind == "float"])
    with casting(autocast.OFF):
        result: object = function(*map(widened, arguments))
        if isinstance(result, tuple):
            return cast(T, tuple(_rounded(x, dtype) for x in result))
        return cast(T, _rounded(result, dtype))


def widened(x: T) -> T:
    return cast(T, _C_ops.cast(x, float32)) if isinstance(x, TensorBase) and x.dtype.is_half else x


def result_dtype(like: OpDefinition, floats: Sequence[TensorBase]) -> DType | None:
    found = {x.dtype for x in floats if x.ndim} or {x.dtype for x in floats}
    if mode.amp is not None and mode.amp.is_on:
        return mode.amp.dtype_for(like, found)
    return found.pop() if len(found) == 1 else None


def _rounded(x: object, dtype: DType | None) -> object:
    if isinstance(x, TensorBase) and x.dtype.kind == "float" and dtype is not None and dtype.is_half:
        return _C_ops.cast(x, dtype)
    return x
