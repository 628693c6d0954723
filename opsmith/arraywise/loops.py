"""`scan` in a body: one op of the program, whose region is the step."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import numpy as np

from opsmith.arraywise.array import Array, Traced, TracedNumber, as_array
from opsmith.arraywise.dispatch import dispatch
from opsmith.arraywise.table import Section
from opsmith.arraywise.terms import Term
from opsmith.runtime.core import scanning
from opsmith.runtime.core.mode import in_dynamic_mode
from opsmith.runtime.core.scanning import NUMBERS, Turns, leaves, rebuilt
from opsmith.runtime.ir.builder import adopt, appending_to
from opsmith.runtime.ir.control import discard
from opsmith.runtime.ir.core import Value
from opsmith.runtime.ir.scan import build_scan, may_be_alike, scan_region
from opsmith.runtime.tensor import Tensor

implements = Section("From opsmith.runtime")
_MOST_KEPT_BYTES, _FEWEST_NESTED = 64 << 20, 16


@implements(scanning.scan, effect="creates")
def scan(
    step: Callable[..., object], state: object, *inputs: object, axis: int = 0, reverse: bool = False
) -> tuple[object, object]:
    """Turns that change the state's type are traced ahead of the loop. On eager tensors, every turn is."""
    arrays = list(map(as_array, inputs))
    length = scanning.scanned_length([x.sizes for x in arrays], axis)
    arrays = [_moved(x, axis, 0) for x in arrays]
    turns, pieces = Turns(step, _describe), list[list[Array]]()
    turns.type_of(state)
    if length == 0:
        zeros = [as_array(dispatch(np.zeros, x.shape[1:], x.dtype)) for x in arrays]
        _, outputs = turns.call(_own(state), [_slice(x.term) for x in zeros])
        pieces.append([as_array(x)[None][:0] for x in outputs])
    done = 0
    while done != length:
        if not in_dynamic_mode() and (found := _loop(turns, state, [_rest(x, done, reverse) for x in arrays], reverse)):
            state, done = found.state, length - found.turns_left
            pieces.append(found.stacks)
            continue
        at = -1 - done if reverse else done
        after, outputs = turns.call(_own(state), [_slice(as_array(x[at]).term) for x in arrays])
        turns.count_change(state, after)
        pieces.append([Array(as_array(x).term)[None] for x in outputs])
        state, done = after, done + 1
    for piece in pieces:
        turns.require_shapes([x.sizes[1:] for x in pieces[0]], [x.sizes[1:] for x in piece])
    columns = zip(*(pieces[::-1] if reverse else pieces), strict=True)
    stacks = [as_array(dispatch(np.concatenate, parts)) if len(parts) > 1 else parts[0] for parts in columns]
    return state, rebuilt(turns.output, [_moved(x, 0, scanning.stacked_axis(x.ndim, axis)) for x in stacks])


def _rest(x: Array, done: int, reverse: bool) -> Array:
    if not done:
        return x
    return as_array(x[:-done] if reverse else x[done:])


class _Looped(NamedTuple):
    state: object
    stacks: list[Array]
    turns_left: int = 0


def _loop(
    turns: Turns, state: object, arrays: Sequence[Array], reverse: bool, *, may_nest: bool = True
) -> _Looped | None:
    """None, with nothing built, if the step changes the type of this state."""
    parts = leaves(state)
    first, inputs = list(map(_value, parts)), list(map(_value, arrays))
    body = scan_region(first, inputs)
    try:
        with appending_to(body):
            before = rebuilt(state, map(_like, parts, body.args()))
            after, outputs = turns.call(before, [_slice(Term.of(x)) for x in body.args()[len(parts) :]])
            ends = list(map(_value, [*leaves(after), *outputs]))
        if turns.type_of(state) != turns.type_of(after):
            # A size that is unknown on one side may turn out to be the same.
            is_alike = len(leaves(after)) == len(first) and all(map(_may_be_alike, first, ends))
            is_doubtful = is_alike and any(-1 in x.meta.shape for x in (*first, *ends[: len(first)]))
            if turns.may_change(after) or not is_doubtful:
                discard(body)
                return None
        if may_nest and _needs_checkpoints(first, inputs, ends[len(first) :]):
            discard(body)
            return _nested_loops(turns, state, arrays, reverse)
        results = build_scan(first, inputs, body, ends, reverse=reverse)
    except BaseException:
        discard(body)
        raise
    return _Looped(rebuilt(after, map(_like, parts, results)), list(map(Array.of, results[len(parts) :])))


def _needs_checkpoints(states: Sequence[Value], inputs: Sequence[Value], outputs: Sequence[Value]) -> bool:
    """Whether the states of all turns, which a gradient keeps, would be most of a large amount of memory."""
    if not all(type(size) is int and size >= 0 for x in (*states, *inputs, *outputs) for size in x.shape):
        return False
    state_bytes, input_bytes, output_bytes = (
        sum(x.size * x.dtype.itemsize for x in values) for values in (states, inputs, outputs)
    )
    length = inputs[0].shape[0]
    kept, needed = length * state_bytes, input_bytes + length * output_bytes
    return length >= _FEWEST_NESTED and kept > max(_MOST_KEPT_BYTES, 2 * needed)


def _nested_loops(turns: Turns, state: object, arrays: Sequence[Array], reverse: bool) -> _Looped:
    """A scan over chunks of about sqrt(length) turns. Its gradient keeps a state for each, and repeats the rest."""

    def whole(turns: Turns, state: object, *arrays: Array) -> tuple[object, list[Array]]:
        found = _loop(turns, state, arrays, reverse, may_nest=False)
        if found is None:
            raise ValueError("scan: step must do the same each time that it is called")
        return found.state, found.stacks

    def reshaped(x: Array, leading: tuple[int, ...], replaced: int) -> Array:
        return as_array(dispatch(np.reshape, x, (*leading, *x.sizes[replaced:])))

    length = arrays[0].sizes[0]
    root = math.isqrt(length)
    size = min(range(root, root // 2, -1), key=lambda size: length % size > 0)  # a divisor saves joining the outputs
    count, left = divmod(length, size)
    chunks = [reshaped(_rest(x, left, not reverse), (count, size), 1) for x in arrays]
    state, stacks = whole(Turns(functools.partial(whole, turns), _describe), state, *chunks)
    return _Looped(state, [reshaped(x, (count * size,), 2) for x in stacks], left)


def _may_be_alike(a: Value, b: Value) -> bool:
    return may_be_alike(a.meta, b.meta)


def _describe(leaf: object) -> str:
    if isinstance(leaf, TracedNumber):
        return leaf.python_type.__name__
    if type(leaf) in NUMBERS:
        return type(leaf).__name__
    if not isinstance(leaf, (Traced, np.ndarray, np.generic)):
        raise scanning.not_an_array(leaf)
    return str(as_array(leaf).term.meta)


def _value(leaf: object) -> Value:
    return adopt(cast(Tensor | Value, as_array(leaf).tensor))


def _like(leaf: object, value: Value) -> Traced:
    """A Python number stays one, so that it does not widen the arrays that it meets."""
    if isinstance(leaf, TracedNumber) or type(leaf) in NUMBERS:
        return TracedNumber(Term.of(value))
    return Array.of(value)


def _own(state: object) -> object:
    """A step may write to its state."""
    return rebuilt(state, (Array(as_array(x).term) if isinstance(x, (Array, np.ndarray)) else x for x in leaves(state)))


def _slice(term: Term) -> Array:
    return Array(term, read_only="a slice of a scan's input", is_scalar=not term.meta.ndim)


def _moved(x: Array, source: int, target: int) -> Array:
    return x if (source - target) % x.ndim == 0 else as_array(dispatch(np.moveaxis, x, source, target))
