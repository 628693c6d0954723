"""Finds out whether a view op shares memory or copies, by planning it on stand-ins."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opsmith.runtime.core.lists import flatten
from opsmith.runtime.ir.core import Value
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.ops.definition import is_symbolic
from opsmith.runtime.ops.lowering import lower_call
from opsmith.runtime.planning.context import Context, NeedsData
from opsmith.runtime.plans.buffer import Buffer


def stays_a_view(base: Value, chain: Sequence[tuple[SpecOp, Value]], size: int) -> bool | None:
    """Whether the last of a chain of views, from a contiguous `base`, is on the memory of the one before it.

    Each link is an op and one of its results. Unknown sizes are taken to be `size`. None: only a run can tell.
    """
    context = Context()

    def stand_in(value: Any) -> Any:
        return None if value is None else context.scratch([size if n < 0 else n for n in value.shape], value.dtype)

    def planned(op: SpecOp, view: Value, buffer: Buffer) -> Buffer | None:
        source = next(old for new, old, _ in op._shared() if new is view)
        arguments, count = op.arguments(), len(op.definition.inputs)
        if any(map(is_symbolic, arguments[count:])):
            return None
        buffers = [buffer if value is source else stand_in(value) for value in arguments[:count]]
        try:
            made = lower_call(context, op.definition, buffers + arguments[count:], inplace=False)
        except (ValueError, TypeError, IndexError, AttributeError, NeedsData):  # the guessed sizes do not fit
            return None
        return next((b for b, x in zip(flatten(made), flatten(op._outputs()), strict=True) if x is view), None)

    buffer: Buffer | None = stand_in(base)
    shares: bool | None = True
    for op, view in chain:
        if buffer and (following := planned(op, view, buffer)):
            buffer, shares = following, following.slot is buffer.slot
        elif "IdentityTrait" not in op.definition.traits:  # it picks or permutes, which strides can always express
            buffer, shares = None, True
        elif buffer and buffer.is_contiguous:
            buffer, shares = stand_in(view), True
        else:
            buffer, shares = None, None
    return shares
