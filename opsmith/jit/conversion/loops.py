"""Loops. One runs as Python for as long as it can, and becomes a while op once a tensor decides whether it goes on."""

from __future__ import annotations

import itertools
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from opsmith.jit.conversion import numbers
from opsmith.jit.conversion.branches import Thunk, choose, truth
from opsmith.jit.conversion.errors import refusal
from opsmith.jit.conversion.frames import BREAK, CONTINUE, ONWARD, Frame, Live, Paths
from opsmith.jit.conversion.protocols import TensorRange, binary, iterable
from opsmith.jit.conversion.state import is_traced
from opsmith.runtime.ir import control

_UNROLLED = 100  # a longer range that a tensor can break off becomes a while op
_MOST_TURNS = 2000  # for any other iterable, which may be endless


class _Restart(Exception):
    """A loop's body has to be built again."""


@dataclass
class _Loop:
    frame: Frame
    live: Live  # at the end of a turn
    is_endless: bool = True  # so far as the last test shows

    def turn(self, body: Callable[..., Any], *item: Any) -> None:
        body(*item)
        self.frame.land(CONTINUE)

    def repeat(self, test: Thunk, body: Thunk) -> None:
        def tested() -> Any:
            again = truth(test())
            self.is_endless = again is True
            return again

        def goes_on() -> Any:
            return self.frame.proceed(tested, self.live, lambda: False)

        def step() -> Any:
            self.turn(body)
            return goes_on()

        again = goes_on()
        while again is True:
            again = step()
        if again is not False:
            self._build(again, step)

    def _build(self, condition: Any, step: Thunk) -> None:
        frame, paths, was_endless = self.frame, Paths(self.frame), self.is_endless
        start, possible = paths.state(self.live), frame.possible
        forms, ends = paths.joined({}, start), [start, start]

        def body(arguments: list[Any]) -> tuple[Any, list[Any]]:
            nonlocal forms, possible
            paths.merge(forms, arguments, frozenset([ONWARD]), ends)
            again = paths.follow(step)
            ends[1] = paths.state(self.live)
            possible |= frame.possible
            before, forms = forms, paths.joined(forms, ends[1])
            if forms != before:
                raise _Restart
            return again if frame.possible else False, paths.leaves(forms, ends[1])

        while True:
            try:
                results = control.build_while(condition, paths.leaves(forms, start), body)
            except _Restart:
                continue
            if was_endless and self.is_endless:
                possible = possible - {ONWARD} or possible
            paths.merge(forms, results, possible, ends)
            return

    def count(self, start: Any, stop: Any, step: Any, body: Callable[[Any], Any]) -> None:
        counter, name = types.CellType(start), f"counter {len(self.frame.hidden)}"

        def test() -> Any:
            index = counter.cell_contents
            return choose(binary("gt", step, 0), lambda: binary("lt", index, stop), lambda: binary("gt", index, stop))

        def turn() -> None:
            index = counter.cell_contents
            counter.cell_contents = binary("add", index, step)
            body(index)

        self.frame.hidden[name] = counter
        try:
            self.repeat(test, turn)
        finally:
            del self.frame.hidden[name]

    def unroll(self, items: Any, body: Callable[[Any], Any], is_temporary: bool) -> None:
        frame, guarded = self.frame, itertools.count()
        for index, item in enumerate(iterable(items), 1):
            frame.proceed(lambda: self.turn(body, item), self.live)  # noqa: B023
            if ONWARD not in frame.possible:
                return
            if len(frame.possible) == 1:
                continue
            if isinstance(items, range) and len(rest := items[index:]) > _UNROLLED:
                return self.count(rest.start, rest.stop, rest.step, body)
            if isinstance(items, itertools.count):
                start = next(items)
                return self.count(start, (1 << 62) * (step := next(items) - start) // abs(step), step, body)
            if isinstance(items, Iterator) and not is_temporary:
                raise refusal("a tensor decides how far this iterator is advanced; loop over a list")
            if next(guarded) > _MOST_TURNS:
                raise refusal(f"a tensor ends this loop, which has over {_MOST_TURNS} turns; use range or while")


def while_loop(frame: Frame, test: Thunk, body: Thunk, otherwise: Thunk | None, after: Live, live: Live) -> None:
    _Loop(frame, live).repeat(test, body)
    _finish(frame, otherwise, after)


def for_loop(
    frame: Frame,
    items: Any,
    body: Callable[[Any], Any],
    otherwise: Thunk | None,
    after: Live,
    live: Live,
    is_temporary: bool,
) -> None:
    loop = _Loop(frame, live)
    if isinstance(items, TensorRange):
        loop.count(items.start, items.stop, items.step, body)
    elif is_traced(items) and items.ndim and items.shape[0] < 0:
        loop.count(0, numbers.size_of(items, 0), 1, lambda index: body(items[index]))
    else:
        loop.unroll(items, body, is_temporary)
    _finish(frame, otherwise, after)


def _finish(frame: Frame, otherwise: Thunk | None, live: Live) -> None:
    if otherwise is None:
        frame.land(BREAK)
    else:
        frame.proceed(otherwise, live, lambda: frame.land(BREAK))
