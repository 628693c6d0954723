"""Runs programs."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from opsmith.collector import collector_paused
from opsmith.runtime.backend import as_place, get_backend, misplaced
from opsmith.runtime.core.caching import remember
from opsmith.runtime.core.meta import Meta, shapes_agree
from opsmith.runtime.core.mode import mode, set_handler
from opsmith.runtime.core.nesting import flatten_nest
from opsmith.runtime.ir.aliases import Aliases
from opsmith.runtime.ir.builder import default_main_program
from opsmith.runtime.ir.builtin import DataOp, SetStateOp, StateOp
from opsmith.runtime.ir.core import Operation, Program, Value
from opsmith.runtime.ir.execution.routine import Routine
from opsmith.runtime.ir.execution.scope import Scope, global_scope
from opsmith.runtime.planning.copying import copy_of
from opsmith.runtime.tensor import Tensor


@dataclass(frozen=True, slots=True)
class _Prepared:
    """What is the same in every run of a program for one list of fetches, in one scope."""

    routine: Routine
    feeds: list[tuple[str, Meta, bool]]  # and whether the program writes it
    declared: set[str]
    assigned: list[str]  # the variables whose new values follow the fetches
    versions: tuple[int, int]


class Executor:
    """Lowers a program once for each set of feed shapes, to a table of launches that runs without Python.

    `optimize=False` runs the ops as they were built, with no fusion or other rewriting. Everything runs on `place`,
    to which arrays that are fed are copied.
    """

    def __init__(self, place: object = None, *, optimize: bool = True) -> None:
        self.place = as_place(place)
        self._backend, self._optimize = get_backend(self.place), optimize
        self._prepared: dict[Any, _Prepared] = {}

    def run(
        self,
        program: Program | None = None,
        feed: Mapping[str, Any] | None = None,
        fetch_list: Sequence[Any] | Value | str | None = None,
        feed_var_name: str = "feed",
        fetch_var_name: str = "fetch",
        scope: Scope | None = None,
        return_numpy: bool = True,
        use_program_cache: bool = False,
        use_prune: bool = False,
    ) -> list[Any]:
        """Run `program` (the default main one if None), and return the values in `fetch_list`.

        `feed` maps the names of `static.data` values to arrays or tensors. A fetch is a Value or its name, and is
        read when the run ends. A list among the fetches stands for its items. Lowered programs are always cached,
        and the two names, which are internal to Paddle, change nothing.
        """
        if use_prune:
            raise NotImplementedError("Executor.run: use_prune is not supported; run static.normalize_program's result")
        program = default_main_program() if program is None else program
        feed, scope = {} if feed is None else feed, global_scope() if scope is None else scope
        if not (isinstance(program, Program) and isinstance(feed, (dict, Mapping)) and isinstance(scope, Scope)):
            got = ", ".join(type(value).__name__ for value in (program, feed, scope))
            raise TypeError(f"Executor.run: program, feed and scope must be a Program, a dict and a Scope, got {got}")
        wanted = fetch_list if isinstance(fetch_list, (list, tuple)) else () if fetch_list is None else (fetch_list,)
        for item in wanted:
            if isinstance(item, (list, tuple)):
                wanted = flatten_nest(wanted)[0]
                break

        key = (program, scope, *[item if isinstance(item, (str, Value, Tensor)) else None for item in wanted])
        prepared = self._prepared.get(key)
        if prepared is None or prepared.versions != (program.version, scope.version):
            prepared = remember(self._prepared, key, _prepare(program, wanted, scope, self.place, self._optimize), 32)
        if not feed.keys() <= prepared.declared:
            name = next(name for name in feed if name not in prepared.declared)
            message = f"Executor.run: the program has no feed called {name!r}; it has {sorted(prepared.declared)}"
            warnings.warn(message, stacklevel=2)

        if (handler := mode.handler) is not None:
            set_handler(None)
        try:
            tensors = [self._fed(feed, *needed) for needed in prepared.feeds]
            for prepare in program.before_run:
                prepare()
            results = prepared.routine(tensors)
        finally:
            if handler is not None:
                set_handler(handler)
        if prepared.assigned:
            scope.variables.update(zip(prepared.assigned, results[len(wanted) :], strict=True))
            scope.version += 1
            del results[len(wanted) :]
        return [self._backend.to_host(tensor) for tensor in results] if return_numpy else results

    def close(self) -> None:
        """Drop the lowered programs."""
        self._prepared.clear()

    def _fed(self, feed: Mapping[str, Any], name: str, meta: Meta, is_written: bool) -> Tensor:
        if name not in feed:
            raise ValueError(f"Executor.run: the feed {name!r} ({meta}) is missing")
        value = feed[name]
        if value.__class__ is np.ndarray and value.dtype is meta.dtype.numpy and shapes_agree(value.shape, meta.shape):
            return self._backend.from_host(value, share=not is_written and value.flags.carray)
        if isinstance(value, Tensor) and value._layout.backend != self.place:
            raise misplaced(f"Executor.run: the feed {name!r}", value._layout.backend, "the executor", self.place)
        if isinstance(value, Tensor) and value.dtype is meta.dtype and shapes_agree(value._layout.shape, meta.shape):
            return copy_of(value) if is_written or value.persistable else value
        array = np.asarray(value)
        if not hasattr(value, "dtype") and np.can_cast(array.dtype, meta.dtype.numpy, "same_kind"):
            array = array.astype(meta.dtype.numpy)  # Python numbers have no dtype of their own
        if array.dtype != meta.dtype.numpy or not shapes_agree(array.shape, meta.shape):
            raise ValueError(f"Executor.run: the feed {name!r} must be {meta}, got {array.dtype}{list(array.shape)}")
        return self._backend.from_host(array, share=not is_written and array.flags.carray)


def live_ops(ops: Sequence[Operation], outputs: Sequence[Value]) -> list[Operation]:
    """The operations that an output or an effect depends on, in order."""
    needed, kept = set(outputs), []
    for op in reversed(ops):
        if not needed.isdisjoint(op._results) or op._has_effect():
            needed.update(op.operands_source(), op._captures())
            kept.append(op)
    return kept[::-1]


@collector_paused()
def _prepare(program: Program, wanted: Sequence[Any], scope: Scope, place: str, optimize: bool) -> _Prepared:
    if program._claim:
        program._bind_to(place, "the executor")
    fetches = [find_value("Executor.run", program, item) for item in wanted]
    ops = live_ops(program.global_block().ops, fetches)
    assigned: dict[str, Value] = {}
    for op in ops:
        if isinstance(op, SetStateOp):
            assigned[op.variable] = op.operand(0).source()
        elif isinstance(op, StateOp) and op.variable not in assigned:
            held, meta = scope.variables.get(op.variable), op.result(0).type
            if held is None:
                raise RuntimeError(f"Executor.run: {op.variable!r} has no value yet; run the startup program first")
            if held.meta != meta:
                raise RuntimeError(f"Executor.run: {op.variable!r} is {held.meta} in the scope, and {meta} here")
    aliases, fed = Aliases(ops), [op for op in ops if isinstance(op, DataOp)]
    inputs, outputs = [op.result(0) for op in fed], [*fetches, *assigned.values()]
    return _Prepared(
        Routine(
            ops, inputs, outputs, scope.variables, backend=str(place), owned=True, optimize=optimize, keeps_copies=True
        ),
        [(op.feed_name, cast("Meta", op.result(0).type), aliases.is_written(op.result(0))) for op in fed],
        {op.feed_name for op in program.global_block().ops if isinstance(op, DataOp)},
        list(assigned),
        (program.version, scope.version),
    )


def find_value(caller: str, program: Program, item: object) -> Value:
    """The program's own value for a name, a tensor that it holds, or a value of it or of its original."""
    if isinstance(item, str):
        named = [value for op in program.global_block().ops for value in op.results() if value._name == item]
        # A name is made when it is first asked for, which may be after the program was cloned.
        named = named or [value for original, value in program._originals.items() if original._name == item]
        if not named:
            raise ValueError(f"{caller}: the program has no value called {item!r}")
        item = named[-1]
        if item.block is program.global_block():
            return item
    if isinstance(item, Tensor) and item in program._imports:
        return program._imports[item]
    if not isinstance(item, Value):
        raise TypeError(f"{caller}: expected a Value or a name, got {type(item).__name__}")
    while item.successor is not None:
        item = item.successor
    value: Value = program._originals.get(item, item)
    if value.program is not program:
        if value.persistable and value.name in program._imports:
            return program._imports[value.name]
        raise ValueError(f"{caller}: {value!r} belongs to another program")
    if not isinstance(value.type, Meta) or value.block is not program.global_block():
        raise ValueError(f"{caller}: {value!r} is not a tensor of the program's outermost block")
    return value
