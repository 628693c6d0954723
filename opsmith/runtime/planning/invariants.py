"""Lets a lowering inside a loop do once, ahead of it, what would be the same in every turn."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from opsmith.runtime.planning.context import Context
from opsmith.runtime.planning.turns import Turn
from opsmith.runtime.plans.buffer import Buffer


@contextlib.contextmanager
def recurrence(ctx: Context, count: int, states: Sequence[Buffer]) -> Iterator[Turn]:
    """An ordered loop whose body, of the outer memory that it reads, writes only `states`."""
    preceding = ctx._steps
    with ctx.loop(count) as turn:
        turn.states, turn.preceding = {state.slot for state in states}, preceding
        yield turn


def is_invariant(ctx: Context, x: Buffer) -> bool:
    """Whether `x` is sure to be the same in all turns of the loop that is being planned, and there are several."""
    if not ctx._turns or (turn := ctx._turns[-1]).states is None or turn.count < 2:
        return False
    return not any(x.slot in slots for slots in (turn.states, turn.private, turn.bindings))


def copy_ahead(ctx: Context, x: Buffer) -> Buffer:
    """A contiguous copy of an invariant buffer, which is made before the loop starts."""
    turn = ctx._turns[-1]
    copy, body = turn.lasting(ctx.scratch(x.shape, x.dtype)), ctx._steps
    ctx._steps = turn.preceding
    try:
        ctx.copy(x, copy)
    finally:
        ctx._steps = body
    return copy
