"""Counts of op calls by dtype."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterable, Iterator
from typing import Any

from opsmith.runtime.core.mode import Call, Forward, mode, set_watchers
from opsmith.runtime.dtypes import DType
from opsmith.runtime.ir.composite_calls import parts_of
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.ops.definition import OpDefinition
from opsmith.runtime.ops.inference import kernel_dtype

COLUMNS = ("float16", "bfloat16", "float32", "other")


class Counts:
    """Calls of each op in each of `COLUMNS`. All the ops that make up the gradient of one call count as `NAME_grad`."""

    def __init__(self) -> None:
        self.rows: dict[str, list[int]] = {}
        self._gradient: Forward | None = None
        self._seen: set[SpecOp] = set()  # of that gradient; meeting one again means another run of it

    def __call__(self, call: Call) -> None:
        op: OpDefinition = call.op_class.definition
        if call.operation is not None:
            self.add_operations([call.operation])
        elif call.gradient_of is not None:
            forward = call.gradient_of
            if forward is not self._gradient and op.inputs:
                self._gradient = forward
                self._add(
                    f"{(forward.op and forward.op.legacy_name) or forward.name}_grad", _dtype_of(op, call.arguments)
                )
        elif op.composite is not None and op.amp is None and not call.op_class.inplace:
            for part in parts_of(op, call.arguments):
                self._add(_eager_name(type(part)), part.kernel_dtype())
        else:
            self._add(_eager_name(call.op_class), _dtype_of(op, call.arguments))

    def add_operations(self, operations: Iterable[object]) -> None:
        for operation in operations:
            if not isinstance(operation, SpecOp):
                continue
            if (forward := operation._gradient_of) is None:
                self._add(operation.name(), operation.kernel_dtype())
            elif operation.definition.inputs:
                if forward is not self._gradient or operation in self._seen:
                    self._gradient, self._seen = forward, set()
                    self._add(f"pd_op.{forward.name}_grad", operation.kernel_dtype())
                self._seen.add(operation)

    def include(self, other: Counts) -> None:
        for name, counts in other.rows.items():
            self.rows[name] = [a + b for a, b in zip(self.rows.get(name, [0] * len(COLUMNS)), counts, strict=True)]

    def _add(self, name: str, dtype: DType) -> None:
        self.rows.setdefault(name, [0] * len(COLUMNS))[COLUMNS.index(dtype if dtype in COLUMNS else "other")] += 1

    def show(self, title: str = "Op calls by dtype") -> None:
        from rich import box
        from rich.console import Console
        from rich.table import Column, Table

        table = Table(Column("op", overflow="fold"), title=title, box=box.SIMPLE_HEAD)
        for name in COLUMNS:
            table.add_column(name, justify="right")
        for name, counts in sorted(self.rows.items()):
            table.add_row(name, *map(str, counts))
        Console().print(table)


def _eager_name(op_class: Any) -> str:
    """As in Paddle, an in-place form keeps its own name."""
    name: str = op_class.op_name.partition(".")[2]
    return name if op_class.inplace else op_class.definition.legacy_name or name


def _dtype_of(op: OpDefinition, arguments: Any) -> DType:
    checked, count = op.check(*arguments), len(op.inputs)
    metas = [
        x and [item.meta for item in x] if isinstance(x, (list, tuple)) else None if x is None else x.meta
        for x in checked[:count]
    ]
    return kernel_dtype(op, [*metas, *checked[count:]])


class _Latest(threading.local):
    def __init__(self) -> None:
        self.counts = Counts()
        self.in_block = False


latest = _Latest()


def set_counting(enabled: bool) -> None:
    others = [watcher for watcher in mode.watchers if not isinstance(watcher, Counts)]
    if enabled:
        latest.counts = Counts()
    set_watchers([latest.counts, *others] if enabled else others)


def is_counting() -> bool:
    return latest.counts in mode.watchers


def enable_operator_stats_collection() -> None:
    """Start counting this thread's op calls afresh, those of programs included."""
    set_counting(True)


def disable_operator_stats_collection() -> None:
    """Stop counting, and print the table. `base.core.get_low_precision_op_list()` still gives it."""
    if is_counting():
        set_counting(False)
        latest.counts.show()


@contextlib.contextmanager
def collect_operator_stats() -> Iterator[None]:
    """Count the op calls in a `with` block, and print the table at its end. An outer block counts them too."""
    was_in_block = latest.in_block
    outer = latest.counts if was_in_block and is_counting() else None
    enable_operator_stats_collection()
    latest.in_block = True
    try:
        yield
    finally:
        latest.in_block = was_in_block
        disable_operator_stats_collection()
        if outer is not None:
            outer.include(latest.counts)
            latest.counts = outer
            set_watchers([outer, *mode.watchers])
