"""Looking at one tensor for NaNs and infinities."""

from __future__ import annotations

import enum
import functools
import itertools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from opsmith import _C_ops
from opsmith.runtime.compiler.source import point_at
from opsmith.runtime.core.mode import casting, in_dynamic_mode, no_grad, watched_by
from opsmith.runtime.core.user_lines import Location, user_lines
from opsmith.runtime.ir import builder
from opsmith.runtime.ir.builtin import HostOp
from opsmith.runtime.ir.core import Value
from opsmith.runtime.tensor import Tensor, TensorBase

_FLOAT16_MAX = float(np.finfo(np.float16).max)


class NonFiniteError(RuntimeError):
    """A tensor holds a NaN or an infinity. The message names the op and the user's line."""


class DebugMode(enum.Enum):
    CHECK_NAN_INF_AND_ABORT = 0  # raise NonFiniteError
    CHECK_NAN_INF = 1  # report it and go on
    CHECK_ALL_FOR_OVERFLOW = 2  # also report values that float16 could not hold
    CHECK_ALL = 3  # report every tensor


def require_mode(caller: str, debug_mode: object) -> DebugMode:
    if not isinstance(debug_mode, DebugMode):
        raise TypeError(f"{caller}: debug_mode must be a DebugMode, got {debug_mode!r}")
    return debug_mode


def elements(tensor: Tensor) -> np.ndarray[Any, Any]:
    return np.asarray(tensor, tensor.dtype.compute.numpy)


def finding(tensor: Tensor, debug_mode: DebugMode) -> str | None:
    """What there is to say of a tensor in this mode."""
    values = elements(tensor)
    finite = values[np.isfinite(values)]
    span = f"runs from {finite.min():g} to {finite.max():g}" if finite.size else "has no finite value"
    if finite.size < values.size:
        counts = f"{np.isnan(values).sum()} NaN and {np.isinf(values).sum()} inf"
        return f"{tensor.meta} has {counts}" + f", and otherwise {span}" * bool(finite.size)
    if debug_mode is DebugMode.CHECK_ALL_FOR_OVERFLOW and finite.size and np.abs(finite).max() > _FLOAT16_MAX:
        return f"{tensor.meta} {span}, which float16 cannot hold"
    return f"{tensor.meta} {span}" if debug_mode is DebugMode.CHECK_ALL else None


def at_lines(lines: Sequence[Location], message: str) -> str:
    callers = (point_at(*line, "called from here") for line in lines[1:])
    return "\n".join([point_at(*lines[0], message), *callers]) if lines else message


def check_numerics(
    tensor: Any, op_type: str = "", var_name: str = "", debug_mode: DebugMode = DebugMode.CHECK_NAN_INF_AND_ABORT
) -> tuple[Any, Any]:
    """Check a tensor for NaNs and infinities: now, or in a program at each run.

    A report calls it `var_name`, a result of `op_type`, which by default is the op that made it. Returns its counts
    of NaNs, infinities and zeros, and its maximum, minimum and mean in float32.
    """
    if not isinstance(tensor, (Tensor, Value)) or tensor.dtype.kind != "float":
        got = tensor.meta if isinstance(tensor, TensorBase) else type(tensor).__name__
        raise TypeError(f"check_numerics: tensor must be a floating-point Tensor, got {got}")
    maker = op_type or _maker(tensor)
    subject = (repr(var_name) if var_name else "the result") + (f" of {maker}" if maker else "")
    lines = list(itertools.islice(user_lines(), 1))
    report = functools.partial(_report, subject, lines, require_mode("check_numerics", debug_mode))
    if isinstance(tensor, Tensor) and in_dynamic_mode():
        report(tensor)
    else:
        builder.emit(HostOp(report, [builder.adopt(tensor)]))
    with no_grad(), casting(None), watched_by(()):
        return _C_ops.check_numerics(tensor, check_nan_inf_level=-1)


def _maker(tensor: Any) -> str:
    if isinstance(tensor, Tensor):
        return tensor._edge[0].name if tensor._edge else ""
    return tensor.op.name() if tensor.op else ""


def _report(subject: str, lines: list[Location], debug_mode: DebugMode, tensor: Tensor) -> None:
    if (found := finding(tensor, debug_mode)) is not None:
        message = at_lines(lines, f"check_numerics: {subject}: {found}")
        if debug_mode is DebugMode.CHECK_NAN_INF_AND_ABORT:
            raise NonFiniteError(message)
        print(message, file=sys.stderr)
