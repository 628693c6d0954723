"""Turns the launches of a row kernel into values, so that what one stores and another loads stays in registers.

Each value has a level: the first pass over the row that can compute it. It rises past a reduction of the row, and past
a store that is read back in another shape.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from opsmith.runtime import dtypes
from opsmith.runtime.compiler.operands import describe_operand
from opsmith.runtime.dtypes import DType
from opsmith.runtime.fusion.dependence import can_fail
from opsmith.runtime.fusion.windows import meet
from opsmith.runtime.plans.buffer import Buffer, Slot
from opsmith.runtime.plans.plan import Launch, PerTensor, Reduce, Sweep
from opsmith.runtime.plans.schedule import Apply, Convert, Divide, Fold, Instruction, Load, Value, arguments_of


@dataclass(frozen=True, slots=True)
class Source:
    """Where a value comes from. It has `length` columns."""

    instruction: Instruction
    length: int
    level: int


@dataclass(eq=False, slots=True)
class Write:
    window: Buffer
    value: Value
    level: int
    is_loaded: bool = False  # from memory, by this kernel
    is_replaced: bool = False  # wholly, by a later write
    is_last: bool = True  # of the writes that touch it


class Dataflow:
    """A `Load` names a position in `loaded`, and a number is known by its position in `numbers`."""

    def __init__(self, recipes: Mapping[Slot, Launch]) -> None:
        self._recipes = recipes
        self.sources: dict[Value, Source] = {}
        self.loaded: list[Buffer] = []
        self.numbers: list[Any] = []
        self.writes: list[Write] = []
        self.folds: list[tuple[Fold, int]] = []  # each with the length of its row
        self.pinned: dict[Value, None] = {}  # what has to be computed at its own level, wanted or not
        self.read_first: set[Slot] = set()
        self._loads: dict[Slot, list[Value]] = {}
        self._writes: dict[Slot, list[Write]] = {}
        self._known: dict[object, Value] = {}
        self._count = 0

    def value(self, dtype: DType) -> Value:
        self._count += 1
        return Value(self._count, dtype)

    def number(self, number: Any) -> int:
        self.numbers.append(number)
        return len(self.numbers) - 1

    def window_of(self, value: Value) -> Buffer:
        load = self.sources[value].instruction
        assert isinstance(load, Load)
        return self.loaded[load.place]

    def read(self, window: Buffer) -> Value:
        if (recipe := self._recipes.get(window.slot)) and recipe.outputs[0].dtype is window.dtype:
            if window.slot not in self._known:
                lanes = [x.buffer if isinstance(x, PerTensor) else x for x in recipe.inputs]
                (value,) = self.results(recipe, [x for x in lanes if isinstance(x, Buffer)])
                self._known[window.slot] = self.convert(value, window.dtype)
            return self._known[window.slot]
        written = self._writes.get(window.slot, [])
        if not written:
            self.read_first.add(window.slot)
        earlier = [write for write in written if meet(write.window, window)]
        if earlier and earlier[-1].window == window:
            return earlier[-1].value
        if (key := (window, len(earlier))) not in self._known:
            for write in earlier:
                write.is_loaded |= not write.is_replaced
            value = self._known[key] = self.value(window.dtype)
            level = max((write.level + 1 for write in earlier), default=0)
            self.sources[value] = Source(Load(value, len(self.loaded)), window.shape[-1], level)
            self.loaded.append(window)
            self._loads.setdefault(window.slot, []).append(value)
        return self._known[key]

    def write(self, window: Buffer, value: Value) -> None:
        value = self.convert(value, window.dtype)
        level = self.sources[value].level
        for load in self._loads.get(window.slot, []):
            if meet(other := self.window_of(load), window):
                self.pinned[load] = None
                level = max(level, self.sources[load].level + (other != window))
        for write in self._writes.setdefault(window.slot, []):
            if meet(write.window, window):
                write.is_last = False
                write.is_replaced |= write.window == window and not write.is_loaded
                level = level if write.is_replaced else max(level, write.level + 1)
        self.writes.append(Write(window, value, level))
        self._writes[window.slot].append(self.writes[-1])

    def convert(self, value: Value, dtype: DType) -> Value:
        if value.dtype is dtype:
            return value
        if (value, dtype) not in self._known:
            result = self._known[value, dtype] = self.value(dtype)
            self._define([result], Convert(result, value))
        return self._known[value, dtype]

    def results(self, launch: Launch, inputs: list[Buffer]) -> list[Value]:
        """What a sweep or a copy makes of these windows, before it is rounded."""
        return self._applied(launch, inputs) if isinstance(launch, Sweep) else [self.read(inputs[0])]

    def _applied(self, sweep: Sweep, inputs: list[Buffer]) -> list[Value]:
        def lane_type(buffer: Buffer) -> DType:
            return sweep.real if buffer.dtype.kind == "float" else buffer.dtype

        operands = [x.buffer if isinstance(x, PerTensor) else x for x in sweep.inputs]
        signature = tuple(describe_operand(x, lane_type) for x in operands)
        windows, arguments = iter(inputs), list[Value | int]()
        for x, (role, detail) in zip(operands, signature, strict=True):
            if role == "lane":
                arguments.append(self.convert(self.read(next(windows)), detail))
            elif role != "constant":
                arguments += map(self.number, x if isinstance(x, tuple) else [x])
        results = tuple(None if x is None else self.value(x.dtype.compute) for x in sweep.outputs)
        made = [value for value in results if value is not None]
        self._define(made, Apply(results, sweep.body, sweep.real, signature, tuple(arguments)))
        if can_fail(sweep):
            self.pinned[made[0]] = None
        return made

    def fold(self, how: str, value: Value, length: int) -> Value:
        wide = total_type(how, value.dtype)
        value = self.convert(value, value.dtype.compute if value.dtype.kind == "float" and how != "prod" else wide)
        fold = Fold(self.value(wide), how, value)
        self.folds.append((fold, length))
        self.sources[fold.result] = Source(fold, 1, self.sources[value].level + 1)
        return fold.result

    def divided(self, total: Value, reduce: Reduce) -> Value:
        if reduce.divisor == 1:
            return total
        result = self.value(total.dtype)
        self._define([result], Divide(result, total, self.number(reduce.divisor)))
        return result

    def _define(self, results: list[Value], instruction: Instruction) -> None:
        given = [self.sources[value] for value in arguments_of(instruction)]
        length, level = max((x.length for x in given), default=1), max((x.level for x in given), default=0)
        self.sources.update(dict.fromkeys(results, Source(instruction, length, level)))


def total_type(how: str, dtype: DType) -> DType:
    """What a reduction keeps its running totals in."""
    if dtype.kind != "float":
        return dtypes.int64
    return dtype.compute if how in ("max", "min") else dtypes.float64
