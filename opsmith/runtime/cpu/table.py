"""Encodes a plan's launches as the table that the runner reads, compiling their kernels on the way."""

from __future__ import annotations

import contextlib
import itertools
import math
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from opsmith.runtime.compiler.operands import describe_arguments, describe_operand
from opsmith.runtime.compiler.progress import for_op
from opsmith.runtime.core import timeline
from opsmith.runtime.core.tape import traceable
from opsmith.runtime.cpu import callback, native, runner, sweep, thread_choice, turns
from opsmith.runtime.cpu.entry import SHARES, compiled_kernel
from opsmith.runtime.cpu.loops import compiled_loop
from opsmith.runtime.cpu.native_helpers import native_address
from opsmith.runtime.cpu.pool import POOL
from opsmith.runtime.cpu.shared_weights import updated_weights
from opsmith.runtime.cpu.strided_copy import mover
from opsmith.runtime.dtypes import DType
from opsmith.runtime.plans.buffer import Buffer, Number, Pointer, Slot
from opsmith.runtime.plans.plan import (
    Call,
    Copy,
    Launch,
    LibraryCall,
    Loop,
    Origin,
    PerTensor,
    Plan,
    Sweep,
    buffers_in,
    pack_scratch,
)
from opsmith.runtime.plans.rows import RowKernel

Locate = Callable[[Slot], tuple[int, int]]
ALIGNMENT = 64  # of scratch memory
_MAX_WORK = 1 << 48
_LEAST_SHARE = 2048  # elements of a weight for each thread


@dataclass(frozen=True, slots=True)
class Task:
    function: int
    arguments: list[int]
    size: int  # in the function's own units; 1 if it cannot be split
    work: int
    launch: Launch
    is_flat: bool = False  # its units are the elements of contiguous tensors

    @property
    def cost(self) -> int:
        return min(max(self.work, 1), _MAX_WORK)


@dataclass(frozen=True, slots=True)
class Table:
    words: list[int]
    op_names: list[str]
    work: int
    is_parallel: bool
    callbacks: list[object]  # the words hold their addresses


def encode(plan: Plan, locate: Locate) -> Table:
    """`locate` gives a slot's place in the frame, and an offset to add to what is there."""
    encoder = _Encoder(locate, _Common())
    words, work = encoder.table(plan)
    return Table(words, list(encoder.common.names), work, encoder.common.is_parallel, encoder.common.callbacks)


def ask_for_kernels(plan: Plan) -> None:
    """Go through every launch, also past those that `native.not_compiling` stops."""
    encoder = _Encoder(lambda _: (0, 0), _Common())
    for launch in itertools.chain.from_iterable(plan.steps):
        if isinstance(launch, Loop):
            ask_for_kernels(launch.body)
        with contextlib.suppress(native.NotCompiledError):
            encoder.tasks(launch)


@traceable
def _bits(value: float) -> int:
    return int(struct.unpack("q", struct.pack("d", value))[0])


def as_word(value: float) -> int:
    """A number as it travels: an int64, or the bits of a double."""
    if isinstance(value, float):
        return _bits(value)
    if not -(1 << 63) <= value < 1 << 63:
        raise OverflowError(f"{value} does not fit in 64 bits")
    return value if value.__class__ is int else int(value)


def _lane_type(buffer: Buffer, real: DType, is_input: bool) -> DType:
    if buffer.dtype.is_half and real.itemsize == 4:
        return buffer.dtype  # the loop converts it in registers
    return real if is_input and buffer.dtype.kind == "float" else buffer.dtype.compute


def _needs_own_step(launch: Launch) -> bool:
    """Python functions are called in order, and an ordered loop hands out steps of its own."""
    return isinstance(launch, LibraryCall) or (isinstance(launch, Loop) and not launch.shared)


@dataclass
class _Common:
    """What a table has in common with those of its loops."""

    names: dict[str, int] = field(default_factory=dict)
    callbacks: list[object] = field(default_factory=list)
    is_parallel: bool = False


class _Encoder:
    def __init__(self, locate: Locate, common: _Common) -> None:
        self.locate, self.common = locate, common

    def table(self, plan: Plan) -> tuple[list[int], int]:
        """The words of a plan, and its work."""
        steps: list[list[Task]] = []
        for launches in plan.steps:
            groups = [[launch] for launch in launches if _needs_own_step(launch)]
            for group in (*groups, [launch for launch in launches if not _needs_own_step(launch)]):
                phases = itertools.zip_longest(*map(self.tasks, group))
                steps += [tasks for phase in phases if (tasks := [task for task in phase if task])]
        choice = 1 + runner.STEP_WORDS * len(steps)
        words = [len(steps)] + [0] * (choice - 1 + thread_choice.CHOICE_WORDS)
        weights, total, shared = updated_weights(plan), 0, []
        earlier: dict[Origin, None] = {}
        for index, tasks in enumerate(steps):
            start, work = len(words), sum(task.cost for task in tasks)
            total += work
            if len(tasks) == 1 and tasks[0].size == 1:
                work = 1  # no use waking anyone
            if work >= runner.PARALLEL_WORK:
                shared.append(work)
            origins = dict.fromkeys(task.launch.origin for task in tasks)
            label = timeline.label_number(origin.label for origin in origins)
            opens, earlier = origins.keys().isdisjoint(earlier), origins
            length = self._append_tasks(words, tasks, weights)
            at = 1 + index * runner.STEP_WORDS
            words[at : at + runner.STEP_WORDS] = 8 * start, len(tasks), work, length, label, int(opens)
        words[choice : choice + thread_choice.CHOICE_WORDS] = thread_choice.first_choice(shared)
        self.common.is_parallel |= bool(shared)
        return words, total

    def _append_tasks(self, words: list[int], tasks: list[Task], weights: Mapping[int, Buffer]) -> int:
        """Add the records of a step's tasks, and what they point at. Returns the length of the line that they form."""
        start, records, names = len(words), [], self.common.names
        words += [0] * (runner.TASK_WORDS * len(tasks))
        for task in tasks:
            arguments, skips = 8 * len(words), 8 * (len(words) + len(task.arguments))
            words += task.arguments + self.references(task.launch.skips)
            length, weight = task.cost, 0
            if task.is_flat and (buffer := weights.get(id(task.launch))):
                weight = 8 * len(words)
                words += *self.references([buffer]), buffer.dtype.itemsize
                if task.size >= _LEAST_SHARE * POOL.size:
                    length = 0  # so that a thread updates the rows whose gradient it has made
            name = names.setdefault(task.launch.op_name, len(names))
            records.append((task.function, arguments, task.size, length, skips, len(task.launch.skips), name, weight))
        records.sort(key=lambda record: record[runner.TASK_LENGTH] > 0)
        words[start : start + runner.TASK_WORDS * len(tasks)] = itertools.chain.from_iterable(records)
        return sum(record[runner.TASK_LENGTH] for record in records)

    def _library_call(self, launch: LibraryCall) -> Task:
        self.common.callbacks.append(callback.with_arrays(launch, self.references))
        rows = next(buffers_in(launch.outputs)).shape[0] if launch.is_batched else 1
        return Task(native_address(callback.call_back), [id(self.common.callbacks[-1])], rows, launch.work, launch)

    def tasks(self, launch: Launch) -> list[Task | None]:
        """The phases of a launch, in order."""
        if isinstance(launch, LibraryCall):
            return [self._library_call(launch)]
        if isinstance(launch, Loop):
            return self._loop(launch)
        with for_op(launch.op_name):
            if isinstance(launch, Sweep):
                return self._sweep(launch)
            if isinstance(launch, RowKernel):
                return [self._rows(launch)]
            if isinstance(launch, Call):
                return [self._call(launch)]
            assert isinstance(launch, Copy)
            source, target = lanes = (*launch.inputs, *launch.outputs)
            walk = sweep.plan_walk(lanes, staging=False)
            return [self._walk(launch, walk, lanes, [(0, 0), (mover(source.dtype, target.dtype), 0)], 0, 1, [])]

    def references(self, values: Iterable[Any]) -> list[int]:
        words: list[int] = []
        for value in values:
            value = value.buffer if isinstance(value, (PerTensor, Pointer)) else value
            if isinstance(value, (Buffer, Number)):
                position, offset = self.locate(value.slot)
                words += position, offset + (value.offset if isinstance(value, Buffer) else 0)
            else:
                words += runner.FRAME_ZERO, as_word(value)
        return words

    def _loop(self, loop: Loop) -> list[Task | None]:
        bindings = sorted(loop.bindings, key=lambda binding: not binding.moves)
        offsets, scratch = pack_scratch(loop.body, ALIGNMENT)
        places = {slot: (turns.FRAME_SCRATCH, offset) for slot, offset in offsets.items()}
        places |= {binding.slot: (at, 0) for at, binding in enumerate(bindings, turns.FIRST_BINDING)}

        def locate(slot: Slot) -> tuple[int, int]:
            return places.get(slot) or self.locate(slot)  # a constant, which is the same in every frame

        body, work = _Encoder(locate, self.common).table(loop.body)
        records: list[int] = []
        picks: list[int] = []
        first_pick = turns.HEADER_WORDS + turns.BINDING_WORDS * len(bindings)
        for binding in bindings:
            records += self.locate(binding.outer) if binding.outer else (runner.FRAME_ZERO, 0)
            records += binding.stride, 8 * (first_pick + len(picks)) if binding.table else 0
            picks += binding.table
        reserved = loop.bookkeeping_bytes
        words = [*self.locate(loop.memory), *self.references((loop.start, loop.stop)), loop.count, loop.workers]
        words += reserved + scratch, reserved, 8 * (first_pick + len(picks)), len(bindings)
        words.append(sum(binding.moves for binding in bindings))
        whole, work = words + records + picks + body, loop.count * work
        if not loop.shared:
            return [Task(native_address(turns.run_in_order), whole, 1, work, loop)]
        run = Task(native_address(turns.run_shared), whole, SHARES if loop.workers > 1 else 1, work, loop)
        return [Task(native_address(turns.deal_turns), words, 1, 1, loop), run]

    def _rows(self, launch: RowKernel) -> Task:
        from opsmith.runtime.cpu.rows import kernel  # plain eager calls never need it

        return Task(
            kernel.compiled(launch), kernel.arguments(launch, self.references), launch.units, launch.work, launch
        )

    def _call(self, launch: Call) -> Task:
        arguments, flat = describe_arguments((*launch.inputs, *launch.outputs))
        address, is_parallel = compiled_kernel(launch.kernel, arguments, launch.real)
        if is_parallel and launch.kernel.check_races:
            from opsmith.runtime.compiler.safety.parallel import can_split
            from opsmith.runtime.compiler.safety.parameters import USUAL, launch_facts

            facts = launch_facts(launch)
            is_parallel = facts == USUAL or can_split(launch.kernel, arguments, facts)
        return Task(address, self.references(flat), SHARES if is_parallel else 1, launch.work, launch)

    def _sweep(self, launch: Sweep) -> list[Task | None]:
        inputs = tuple(describe_operand(x, lambda lane: _lane_type(lane, launch.real, True)) for x in launch.inputs)
        outputs = tuple(describe_operand(x, lambda lane: _lane_type(lane, launch.real, False)) for x in launch.outputs)
        code = compiled_loop(launch.body, inputs, outputs, launch.real).addresses
        operands = list(zip((*launch.inputs, *launch.outputs), (*inputs, *outputs), strict=True))
        lanes = [value for value, operand in operands if operand.role == "lane"]
        kinds = [operand.detail for _, operand in operands if operand.role == "lane"]
        uniform = [value for value, operand in operands if operand.role not in ("lane", "constant")]
        others = self.references(item for value in uniform for item in (value if type(value) is tuple else (value,)))
        size, read = math.prod(launch.shape), sum(operand.role == "lane" for operand in inputs)

        main = None
        if size and len(lanes) > read:
            is_typed = all(lane.dtype is kind for lane, kind in zip(lanes, kinds, strict=True))
            walk = None if is_typed and all(x.is_contiguous for x in lanes) else sweep.plan_walk(lanes, staging=True)
            if walk is None:
                arguments = self.references(lanes) + others
                main = Task(code["loop"], arguments, size, size * len(lanes), launch, is_flat=True)
            elif is_typed and (rows := sweep.plan_rows(walk)):
                loop = compiled_loop(launch.body, inputs, outputs, launch.real, rows[1]).addresses["loop"]
                main = self._walk(launch, rows[0], lanes, [(0, 0)] * len(lanes), loop, read, others, sweep.sweep_rows)
            else:
                movers = []
                for index, (lane, kind) in enumerate(zip(lanes, kinds, strict=True)):
                    ends = (lane.dtype, kind) if index < read else (kind, lane.dtype)
                    movers.append((0 if lane.dtype is kind and walk.is_dense(index) else mover(*ends), kind.itemsize))
                main = self._walk(launch, walk, lanes, movers, code["loop"], read, others)
        if "finish" not in code:
            return [main]
        return [main, Task(code["finish"], self.references(lanes) + others, 1, 16, launch)]

    def _walk(
        self,
        launch: Launch,
        walk: sweep.Walk,
        lanes: Sequence[Buffer],
        movers: Sequence[tuple[int, int]],
        loop: int,
        inputs: int,
        others: list[int],
        walker: Callable[..., None] = sweep.sweep,
    ) -> Task:
        if len(lanes) + len(others) // 2 > sweep.MAX_LANES:
            raise ValueError(f"an elementwise kernel has at most {sweep.MAX_LANES} operands")
        order = int(walk.goes_through_planes([index for index, (move, _) in enumerate(movers) if move]))
        words = [loop, len(lanes), inputs, len(others) // 2, len(walk.shape), *walk.block, order, *walk.shape]
        for lane, staging, strides in zip(lanes, movers, walk.strides, strict=True):
            words += *self.references([lane]), *staging, *(stride * lane.dtype.itemsize for stride in strides)
        return Task(native_address(walker), words + others, walk.blocks, lanes[0].size * len(lanes), launch)
