"""Runs programs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from opsmith.runtime.backend import as_place, get_backend
from opsmith.runtime.caching import remember
from opsmith.runtime.copying import copy_of
from opsmith.runtime.ir.builder import default_main_program
from opsmith.runtime.ir.builtin import DataOp, SetStateOp, StateOp
from opsmith.runtime.ir.core import Operation, Program, Value
from opsmith.runtime.ir.lower import Step, compile_program, live_ops
from opsmith.runtime.ir.scope import Scope, global_scope
from opsmith.runtime.meta import Meta, shapes_agree
from opsmith.runtime.mode import handled_by, no_grad
from opsmith.runtime.tensor import Tensor, rebinds


@dataclass(slots=True)
class _Prepared:
    """What is the same in every run of a program for one list of fetches, in one scope."""

    ops: list[Operation]
    fetches: list[Value]
    feeds: dict[str, Meta]
    declared: set[str]
    state: tuple[int, int, int]
    steps: dict[Any, Step] = field(default_factory=dict)


class Executor:
    """Lowers a program once for each set of feed shapes, to a table of launches that runs without Python."""

    def __init__(self, place: object = None) -> None:
        self.place = as_place(place)
        self._prepared: dict[Any, _Prepared] = {}

    def run(
        self,
        program: Program | None = None,
        feed: Mapping[str, Any] | None = None,
        fetch_list: Sequence[Any] | Value | str | None = None,
        *,
        scope: Scope | None = None,
        return_numpy: bool = True,
    ) -> list[Any]:
        """Run `program` (the default main one if None), and return the values in `fetch_list`.

        `feed` maps the names of `static.data` values to arrays or tensors. A fetch is a Value or its name, and is
        read when the run ends.
        """
        program = default_main_program() if program is None else program
        feed, scope = {} if feed is None else feed, global_scope() if scope is None else scope
        for name, value, kind in (("program", program, Program), ("feed", feed, Mapping), ("scope", scope, Scope)):
            if not isinstance(value, kind):
                raise TypeError(f"Executor.run: {name} must be a {kind.__name__}, got {type(value).__name__}")
        wanted = (
            [] if fetch_list is None else list(fetch_list) if isinstance(fetch_list, (list, tuple)) else [fetch_list]
        )

        key = (program, scope, *[item if isinstance(item, (str, Value)) else id(item) for item in wanted])
        state = (program.version, scope.version, rebinds[0])
        prepared = self._prepared.get(key)
        if prepared is None or prepared.state != state:
            prepared = remember(self._prepared, key, _prepare(program, wanted, scope, state), 32)
        if not feed.keys() <= prepared.declared:
            unknown = next(name for name in feed if name not in prepared.declared)
            raise ValueError(
                f"Executor.run: the program has no feed called {unknown!r}; it has {sorted(prepared.declared)}"
            )

        with handled_by(None), no_grad():
            tensors = [self._fed(name, meta, feed) for name, meta in prepared.feeds.items()]
            shapes = tuple([tensor._layout for tensor in tensors])
            step = prepared.steps.get(shapes)
            if step is None:
                step = compile_program(
                    prepared.ops, dict(zip(prepared.feeds, tensors, strict=True)), prepared.fetches, scope
                )
                remember(prepared.steps, shapes, step, 16)
            for prepare in program.before_run:
                prepare()
            results = step(tensors)
        return [get_backend(self.place).to_host(tensor) for tensor in results] if return_numpy else list(results)

    def close(self) -> None:
        """Drop the lowered programs."""
        self._prepared.clear()

    def _fed(self, name: str, meta: Meta, feed: Mapping[str, Any]) -> Tensor:
        if name not in feed:
            raise ValueError(f"Executor.run: the feed {name!r} ({meta}) is missing")
        value = feed[name]
        array = np.asarray(value)
        if not isinstance(value, (np.ndarray, np.generic, Tensor)) and np.can_cast(
            array.dtype, meta.dtype.numpy, "same_kind"
        ):
            array = array.astype(meta.dtype.numpy)  # Python numbers have no dtype of their own
        if array.dtype != meta.dtype.numpy or not shapes_agree(array.shape, meta.shape):
            raise ValueError(f"Executor.run: the feed {name!r} must be {meta}, got {array.dtype}{list(array.shape)}")
        return copy_of(value) if isinstance(value, Tensor) else get_backend(self.place).from_host(array)


def _prepare(program: Program, wanted: Sequence[Any], scope: Scope, state: tuple[int, int, int]) -> _Prepared:
    fetches = [_fetched(program, item) for item in wanted]
    ops = live_ops(program, fetches)
    assigned = set()
    for op in ops:
        if isinstance(op, SetStateOp):
            assigned.add(op.variable)
        elif isinstance(op, StateOp) and op.variable not in assigned:
            held, meta = scope.variables.get(op.variable), op.result(0).meta
            if held is None:
                raise RuntimeError(f"Executor.run: {op.variable!r} has no value yet; run the startup program first")
            if held.meta != meta:
                raise RuntimeError(
                    f"Executor.run: {op.variable!r} is {held.meta} in the scope, and {meta} in the program"
                )
    feeds = {op.feed_name: op.result(0).meta for op in ops if isinstance(op, DataOp)}
    declared = {op.feed_name for op in program.global_block().ops if isinstance(op, DataOp)}
    return _Prepared(ops, fetches, feeds, declared, state)


def _fetched(program: Program, item: Any) -> Value:
    if isinstance(item, str):
        named = [value for op in program.global_block().ops for value in op.results() if value._name == item]
        if not named:
            raise ValueError(f"Executor.run: the program has no value called {item!r}")
        return named[-1]
    if isinstance(item, Tensor) and item in program._imports:
        return program._imports[item]
    if not isinstance(item, Value):
        raise TypeError(f"Executor.run: a fetch must be a Value or a name, got {type(item).__name__}")
    if item.program is not program:
        if item.persistable and item.name in program._imports:
            return program._imports[item.name]
        raise ValueError(f"Executor.run: the fetch {item!r} belongs to another program")
    if not isinstance(item.type, Meta):
        raise ValueError(f"Executor.run: the fetch {item!r} is not a tensor")
    return item
