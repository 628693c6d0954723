"""`scan` on NumPy's arrays, and the rules for states and outputs that its traced form follows too."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from opsmith.runtime.core.array_functions import first_traced

State = TypeVar("State")
Output = TypeVar("Output")
NUMBERS = (bool, int, float)


def scan(
    step: Callable[..., tuple[State, Output]], state: State, *inputs: ArrayLike, axis: int = 0, reverse: bool = False
) -> tuple[State, Output]:
    """Call `step(state, *slices) -> (state, output)` along `axis` of the inputs.

    Returns the last state, and the outputs stacked on `axis`. States and outputs may be tuples, and may hold None. The
    first step may give the state another shape or dtype, so that a scan can start from 0.0; then it has to keep them.
    With `reverse` the turns run from last to first, and each output still lies where its slices do.
    """
    if (traced := first_traced([state, *inputs])) is not None:
        options: dict[str, object] = {"axis": axis, "reverse": reverse}
        return cast(tuple[State, Output], traced.__array_function__(scan, (), (step, state, *inputs), options))
    arrays = list(map(np.asarray, inputs))
    length = scanned_length([x.shape for x in arrays], axis)
    order = slice(None, None, -1 if reverse else 1)
    arrays = [np.moveaxis(x, axis, 0)[order] for x in arrays]
    for x in arrays:
        x.flags.writeable = False
    turns, stacks = Turns(step, _describe), list[list[np.ndarray[tuple[int, ...], np.dtype[np.generic]]]]()
    for index in range(length):
        before = rebuilt(state, map(_own, leaves(state)))
        after, outputs = turns.call(before, [x[index] for x in arrays])
        turns.count_change(before, after)
        state = cast(State, after)
        stacks.append(list(map(np.array, outputs)))
    if length:
        for turn in stacks:
            turns.require_shapes([x.shape for x in stacks[0]], [x.shape for x in turn])
        stacked = [np.stack(column) for column in zip(*stacks[order], strict=True)]
    else:
        with np.errstate(all="ignore"):  # one step on zeros shows what the outputs are
            slices = [np.zeros(x.shape[1:], x.dtype)[()] for x in arrays]
            _, outputs = turns.call(rebuilt(state, map(_own, leaves(state))), slices)
        stacked = [np.array(x)[None][:0] for x in outputs]
    moved = [np.moveaxis(x, 0, stacked_axis(x.ndim, axis)) for x in stacked]
    return state, cast(Output, rebuilt(turns.output, moved))


class Turns:
    """Calls a step, and checks what it returns. `describe` gives the type of an array or a number, as text."""

    def __init__(self, step: Callable[..., object], describe: Callable[[object], str]) -> None:
        if not callable(step):
            raise TypeError(f"scan: step must be a function, got {type(step).__name__}")
        self._step, self._describe = step, describe
        self._changes_left: int | None = None
        self._has_run = False
        self.output: object = None  # of the latest call

    def call(self, state: object, slices: Sequence[object]) -> tuple[object, list[object]]:
        """The next state, and the arrays of the output."""
        returned = self._step(state, *slices)
        if not isinstance(returned, (tuple, list)) or len(returned) != 2:
            given = f"{len(returned)} results" if isinstance(returned, (tuple, list)) else "one result"
            raise TypeError(f"scan: step must return (state, output), got {given}")
        state, output = returned
        if self._has_run and _outline(output, lambda _: "") != _outline(self.output, lambda _: ""):
            forms = " and then ".join(map(self.type_of, (self.output, output)))
            raise ValueError(f"scan: step must give the same outputs on every turn, got {forms}")
        self.type_of(returned)  # which refuses what is no array
        self.output, self._has_run = output, True
        return state, leaves(output)

    def type_of(self, tree: object) -> str:
        return _outline(tree, self._describe)

    def may_change(self, after: object) -> bool:
        """Each array of a state may take its type from another, one turn later than that one."""
        if self._changes_left is None:
            self._changes_left = max(len(leaves(after)), 1)
        return self._changes_left > 0

    def count_change(self, before: object, after: object) -> None:
        if (old := self.type_of(before)) != (new := self.type_of(after)):
            if not self.may_change(after):
                raise ValueError(f"scan: a state must keep its shape and dtype, but {old} becomes {new}")
            self._changes_left = cast(int, self._changes_left) - 1

    @staticmethod
    def require_shapes(first: Sequence[Sequence[int]], later: Sequence[Sequence[int]]) -> None:
        for a, b in zip(first, later, strict=True):
            if len(a) != len(b) or any(m != n and -1 not in (m, n) for m, n in zip(a, b, strict=True)):
                raise ValueError(f"scan: an output must keep its shape, but changes from {list(a)} to {list(b)}")


def scanned_length(shapes: Sequence[Sequence[int]], axis: int) -> int:
    """-1 if it is not known."""
    if not shapes:
        raise TypeError("scan: it needs at least one input to run along; for n turns, pass np.arange(n)")
    axis = operator.index(axis)
    for shape in shapes:
        if not -len(shape) <= axis < len(shape):
            raise ValueError(f"scan: axis {axis} is out of range for an input of shape {list(shape)}")
    known = [shape[axis] for shape in shapes if shape[axis] != -1]
    if any(length != known[0] for length in known):
        raise ValueError(f"scan: the inputs must be equally long on axis {axis}, got the lengths {known}")
    return known[0] if known else -1


def stacked_axis(rank: int, axis: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"scan: outputs with {rank - 1} axes cannot be stacked on axis {axis}")
    return axis


def leaves(tree: object) -> list[object]:
    """The arrays and numbers in nested tuples and lists."""
    if isinstance(tree, (tuple, list)):
        return [leaf for item in tree for leaf in leaves(item)]
    return [] if tree is None else [tree]


def rebuilt(tree: object, items: Iterable[object]) -> object:
    """`tree` with other leaves."""

    def build(part: object, rest: Iterator[object]) -> object:
        if isinstance(part, (tuple, list)):
            return getattr(type(part), "_make", type(part))([build(item, rest) for item in part])
        return None if part is None else next(rest)

    return build(tree, iter(items))


def not_an_array(leaf: object) -> TypeError:
    return TypeError(f"scan: states and outputs are arrays, numbers, None or tuples of them, got {type(leaf).__name__}")


def _outline(tree: object, describe: Callable[[object], str]) -> str:
    if isinstance(tree, (tuple, list)):
        return f"({', '.join(_outline(item, describe) for item in tree)})"
    return "None" if tree is None else describe(tree)


def _describe(leaf: object) -> str:
    if isinstance(leaf, (np.ndarray, np.generic)):
        return f"{leaf.dtype}{list(leaf.shape)}"
    if type(leaf) not in NUMBERS:
        raise not_an_array(leaf)
    return type(leaf).__name__


def _own(leaf: object) -> object:
    """A step may write to its state."""
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf
