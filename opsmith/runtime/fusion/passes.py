"""Lays the values of a row kernel out in passes.

A value is computed in the first pass that wants it. A later pass gets it from where it lies in memory anyway, or else
from a temporary row, which stays in the first-level cache.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from opsmith.runtime.dtypes import DType
from opsmith.runtime.fusion.dataflow import Dataflow
from opsmith.runtime.fusion.windows import keep_to_their_rows, row_extent
from opsmith.runtime.plans.buffer import Buffer, Slot
from opsmith.runtime.plans.schedule import (
    Apply,
    Convert,
    Fold,
    Instruction,
    Load,
    Pass,
    Place,
    Store,
    Value,
    arguments_of,
    results_of,
)

_KNOWN_STEPS = (0, 1, 2)  # any other is a run-time value
_GPU_REPEATS = 3  # steps that a GPU repeats, since its temporaries are in device memory
_LINE, _PADDING = 64, 64  # bytes, and the elements to a multiple of which a temporary is rounded up


class Places:
    """Numbers the memory of a kernel. The launch's numbers come first among its inputs."""

    def __init__(self, flow: Dataflow, private: set[Slot], rank: int) -> None:
        self.places: list[Place] = []
        self.buffers: dict[str, list[Any]] = {"input": list(flow.numbers), "output": [], "temporary": []}
        self.scratch_bytes = 0
        self._scratch, self._rank = Slot(), rank
        self._shifts: dict[Slot, int] = {}
        windows: dict[Slot, list[Buffer]] = {}
        for window in (*flow.loaded, *(write.window for write in flow.writes if write.is_loaded)):
            windows.setdefault(window.slot, []).append(window)
        for slot, used in windows.items():
            if slot in private and keep_to_their_rows(used):
                low, high = row_extent(used)
                self._shifts[slot] = self._allocate(high - low) - low // 8 * 8

    def of(self, window: Buffer, role: str) -> int:
        """A slot that only this kernel uses needs room for one row."""
        if window.slot in self._shifts:
            offset = window.offset + self._shifts[window.slot]
            return self._temporary(window.dtype, window.shape[-1], window.strides[-1], offset, is_whole=False)
        return self.add(window, role, window.strides[-1])

    def temporary(self, dtype: DType, length: int) -> int:
        offset = self._allocate(-(-length // _PADDING) * _PADDING * dtype.itemsize)
        return self._temporary(dtype, length, 1, offset, is_whole=True)

    def add(self, buffer: Buffer, role: Any, step: int, *, is_whole: bool = False) -> int:
        known = step if step in _KNOWN_STEPS else None
        self.places.append(Place(role, len(self.buffers[role]), buffer.dtype, known, is_whole))
        self.buffers[role].append(buffer)
        return len(self.places) - 1

    def _temporary(self, dtype: DType, length: int, step: int, offset: int, *, is_whole: bool) -> int:
        buffer = Buffer(self._scratch, (1,) * self._rank + (length,), dtype, (0,) * self._rank + (step,), offset)
        return self.add(buffer, "temporary", step, is_whole=is_whole)

    def _allocate(self, size: int) -> int:
        """A line is left between them, so that rows of a round length do not fall on the same cache sets."""
        offset = self.scratch_bytes
        self.scratch_bytes += (-(-size // _LINE) + 1) * _LINE
        return offset


@dataclass
class Draft:
    """A pass that is being written. A `length` of 1 stands for the pass that runs once for the row."""

    length: int
    instructions: list[Instruction] = field(default_factory=list)
    stores: list[Store] = field(default_factory=list)
    values: set[Value] = field(default_factory=set)

    def finish(self, lengths: list[int]) -> Pass:
        if self.length > 1 and self.length not in lengths:
            lengths.append(self.length)
        return Pass(None if self.length == 1 else lengths.index(self.length), (*self.instructions, *self.stores))


class PassWriter:
    def __init__(self, flow: Dataflow, places: Places, backend: str) -> None:
        self.flow, self.places = flow, places
        self._repeated_depth = _GPU_REPEATS if backend == "cuda" else 0
        self._drafts: dict[int, dict[int, Draft]] = {}  # by level and length
        self._jobs: list[tuple[int, int, Value, Callable[[Draft], object]]] = []
        self._computed: dict[Value, Draft] = {}
        self._homes: dict[Value, int] = {}  # the places from which values can be loaded again

    def want(self, value: Value, level: int, length: int, then: Callable[[Draft], object]) -> None:
        """Have a pass compute the value, and then call `then` to add what uses it."""
        self._jobs.append((level, length, value, then))

    def store(self, value: Value, place: int, level: int, length: int, *, is_last: bool) -> None:
        def then(draft: Draft) -> None:
            draft.stores.append(Store(value, place))
            if is_last and self.places.places[place].step == 1:
                self._homes.setdefault(value, place)

        self.want(value, level, length, then)

    def fold(self, fold: Fold, length: int) -> None:
        def then(draft: Draft) -> None:
            draft.instructions.append(fold)
            self._computed[fold.result] = draft

        self.want(fold.value, self.flow.sources[fold.value].level, length, then)

    def drafts(self) -> list[Draft]:
        for level, length, value, then in sorted(self._jobs, key=lambda job: job[0]):
            drafts = self._drafts.setdefault(level, {1: Draft(1)})
            draft = drafts.setdefault(length, Draft(length))
            self._provide(value, draft, drafts[1])
            then(draft)
        drafts_in_order = (draft for drafts in self._drafts.values() for draft in drafts.values())
        return [draft for draft in drafts_in_order if draft.instructions or draft.stores]

    def _provide(self, value: Value, draft: Draft, once: Draft) -> None:
        source = self.flow.sources[value]
        if source.length == 1:
            if value in self._computed:
                return
            draft = once
        if value in draft.values:
            return
        if value in self._computed and not self._is_cheap_to_repeat(value):
            if value not in self._homes:
                self._homes[value] = self.places.temporary(value.dtype, source.length)
                self._computed[value].stores.append(Store(value, self._homes[value]))
            draft.instructions.append(Load(value, self._homes[value]))
            draft.values.add(value)
            return
        instruction = source.instruction
        for argument in arguments_of(instruction):
            self._provide(argument, draft, once)
        if isinstance(instruction, Load):
            instruction = replace(instruction, place=self.places.of(self.flow.window_of(value), "input"))
            if value not in self.flow.pinned and self.places.places[instruction.place].step == 1:
                self._homes[value] = instruction.place
        draft.instructions.append(instruction)
        draft.values.update(results_of(instruction))
        self._computed.update(dict.fromkeys(results_of(instruction), draft))

    def _is_cheap_to_repeat(self, value: Value) -> bool:
        instruction = self.flow.sources[value].instruction
        if isinstance(instruction, Convert) and instruction.value in self._homes:
            return True
        return value not in self._homes and self._follows_from_homes(value, self._repeated_depth)

    def _follows_from_homes(self, value: Value, depth: int) -> bool:
        """What goes into a maximum is never repeated, as it may be compared with that, and could round otherwise."""
        instruction = self.flow.sources[value].instruction
        is_compared = any(fold.value == value and fold.how in ("max", "min") for fold, _ in self.flow.folds)
        if not depth or is_compared or not isinstance(instruction, (Apply, Convert)):
            return False
        return all(self._is_at_hand(x) or self._follows_from_homes(x, depth - 1) for x in arguments_of(instruction))

    def _is_at_hand(self, value: Value) -> bool:
        source = self.flow.sources[value]
        is_converted = isinstance(source.instruction, Convert) and source.instruction.value in self._homes
        return source.length == 1 or value in self._homes or is_converted
