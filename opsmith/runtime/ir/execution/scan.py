"""Lowers a scan to an ordered Loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from opsmith.runtime.planning.context import Context, NeedsData
from opsmith.runtime.planning.invariants import recurrence
from opsmith.runtime.plans.buffer import Buffer
from opsmith.runtime.plans.plan import Origin

Step = Callable[[list[Buffer]], list[Buffer]]  # plans a turn: from states and slices to the next states and outputs


def lower_scan(
    context: Context, step: Step, first: Sequence[Buffer], inputs: Sequence[Buffer], *, reverse: bool
) -> list[Buffer]:
    """The last states and the stacked outputs."""
    lengths = list(dict.fromkeys(x.shape[0] for x in inputs))
    if len(lengths) > 1:
        raise ValueError(f"scan: the inputs must be equally long on the scanned axis, got the lengths {lengths}")
    (length,), way = lengths, -1 if reverse else 1
    name = context.op_name = f"{context._whole}: scan" if context._whole else "scan"
    if not context._whole:
        context._origin = Origin(name)
    states = [context.scratch(x.shape, x.dtype) for x in first]
    for source, state in context.each(zip(first, states, strict=True)):
        context.copy(source, state)
    stacks: list[Buffer] = []

    def plan_turn(at: Callable[[Buffer], Buffer], lasting: Callable[[Buffer], Buffer]) -> None:
        ends = step([*states, *(at(x[::way]) for x in inputs)])
        following, outputs = ends[: len(states)], ends[len(states) :]
        stacks[:] = stacks or [lasting(context.scratch((length, *x.shape), x.dtype)) for x in outputs]
        context.op_name = name
        for output, stack in zip(outputs, stacks, strict=True):
            if output.shape != stack.shape[1:]:
                shapes = f"{list(stack.shape[1:])} to {list(output.shape)}"
                raise ValueError(f"scan: an output must keep its shape, but changes from {shapes}")
            context.copy(output, at(stack[::way]))
        _update(context, states, following)

    try:
        with recurrence(context, length, states) as turn:
            plan_turn(turn.of, turn.lasting)
    except NeedsData:
        if not context._live or context._turns:
            raise
        # The step's launches depend on its data, as after `x[mask]`, so each turn is planned and run by itself.
        for index in range(length):
            plan_turn(lambda x: x[index], lambda x: x)  # noqa: B023
        if not length:
            raise ValueError("scan: with no turns, the shapes of outputs that depend on data are unknown") from None
    return [*states, *stacks]


def _update(context: Context, states: Sequence[Buffer], following: Sequence[Buffer]) -> None:
    slots, sources = {state.slot for state in states}, []
    for state, after in zip(states, following, strict=True):
        if after.meta != state.meta:
            raise ValueError(f"scan: a state must keep its shape and dtype, but {state.meta} becomes {after.meta}")
        # A view of a state, as in a swap, has to be read before any state is written.
        sources.append(context._copy_of(after) if after.slot in slots and after != state else after)
    for source, state in zip(sources, states, strict=True):
        context.copy(source, state)
