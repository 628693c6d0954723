"""Recognises a block of in-place calls that was seen before, so that its launch runs with no new analysis.

Unlike a `BoundLaunch` it sees every call, so it is safe for code that nobody has promised to be the same each time.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

from opsmith.runtime.backend import Run
from opsmith.runtime.core.caching import rebinds
from opsmith.runtime.core.meta import Layout
from opsmith.runtime.core.mode import mode
from opsmith.runtime.core.storage import Storage, WriteBatch
from opsmith.runtime.tensor import Tensor


class GroupMatcher:
    """Calls match if they write the same tensors. What they only read may change, as long as the plan still fits."""

    def __init__(self, calls: Sequence[tuple[Any, Sequence[Any], int]], run: Run, flat: Sequence[Any]) -> None:
        """Each call is its op class, its arguments, and where its share of `flat` starts."""
        self._run, self._rebinds = run, rebinds[0]
        self._first_writer: dict[Storage, int] = {}
        for index, (op_class, arguments, _) in enumerate(calls):
            for position in op_class.definition.written_positions:
                if arguments[position] is not None:
                    self._first_writer.setdefault(arguments[position]._storage, index)

        self._written = WriteBatch(self._first_writer)

        def pattern(value: Any) -> Any:
            """Of a gradient and the like, only the layout is kept."""
            return value._layout if isinstance(value, Tensor) and value._storage not in self._first_writer else value

        self.flat = list(map(pattern, flat))
        self.calls = []
        for op_class, arguments, start in calls:
            places = {at: start + i for i, at in enumerate(op_class.definition.run_arguments(range(len(arguments))))}
            self.calls.append((op_class, tuple(map(pattern, arguments)), places))

    @property
    def is_current(self) -> bool:
        return self._rebinds == rebinds[0]

    def matches(self, index: int, op_class: Any, arguments: Sequence[Any], flat: list[Any]) -> bool:
        """Whether this is the call that came `index`th. What is new in it is put into `flat`."""
        if index == len(self.calls) or mode.grad_enabled:
            return False
        expected, pattern, places = self.calls[index]
        if op_class is not expected:
            return False
        for position in itertools.compress(itertools.count(), map(operator.is_not, arguments, pattern)):
            new, old = arguments[position], pattern[position]
            if old.__class__ is Layout:
                if not isinstance(new, Tensor) or new._layout is not old or new._storage in self._first_writer:
                    return False
            else:
                is_free = old.__class__ is float and position in places  # a run-time attribute
                if isinstance(old, Tensor) or new.__class__ is not old.__class__ or not (is_free or new == old):
                    return False
            if position in places:
                flat[places[position]] = new
        return True

    def has_written(self, storages: Iterable[Storage], count: int) -> bool:
        """Whether one of the first `count` calls writes to any of these."""
        return any(self._first_writer.get(storage, count) < count for storage in storages)

    def run(self, flat: Sequence[Any]) -> None:
        try:
            self._run(*flat)
        finally:
            self._written.record()
