"""Encodes a plan as one table of int64 words, and the launches that read their parts of it.

A word is a constant plus one entry of the frame, which holds the addresses and numbers of one run.
"""

from __future__ import annotations

import functools
import itertools
import math
import struct
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from opsmith.runtime import dtypes
from opsmith.runtime.compiler.narrow_indices import has_narrow_indices
from opsmith.runtime.compiler.operands import Operand, describe_arguments, describe_operand
from opsmith.runtime.compiler.safety.parallel import can_split
from opsmith.runtime.compiler.safety.parameters import USUAL, launch_facts
from opsmith.runtime.core import timeline
from opsmith.runtime.cuda import entry, failure, sweeps
from opsmith.runtime.cuda.code import Source
from opsmith.runtime.cuda.device import Gemm
from opsmith.runtime.cuda.rows import launching
from opsmith.runtime.dtypes import DType
from opsmith.runtime.planning.complex_parts import identity
from opsmith.runtime.plans.buffer import Buffer, Number, Slot
from opsmith.runtime.plans.plan import (
    Call,
    Copy,
    Launch,
    LibraryCall,
    Loop,
    PerTensor,
    Plan,
    Product,
    Sweep,
    pack_scratch,
)
from opsmith.runtime.plans.rows import RowKernel

Word = tuple[int, int]  # a position in the frame, and what to add to the entry there
Locate = Callable[[Slot, DType], Word]  # the dtype is the one that a float is wanted in
ZERO, STATUS, FRAME_SLOTS = range(3)
ALIGNMENT = 256  # of scratch memory, which cuBLAS's fastest kernels ask for
_MAX_BLOCKS = 1 << 16  # of a kernel that strides over its work


class KernelLaunch(NamedTuple):
    source: Source
    blocks: int
    start: int  # of its words
    op_name: str


class ProductLaunch(NamedTuple):
    gemm: Gemm
    start: int  # of three words: the addresses of its operands, in cuBLAS's order


class LibraryLaunch(NamedTuple):
    call: LibraryCall
    start: int  # of a word for each of its operands


@dataclass
class Table:
    words: list[Word] = field(default_factory=list)
    launches: list[KernelLaunch | ProductLaunch | LibraryLaunch] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)  # of the launches, in a profile


def as_word(value: float, real: DType) -> int:
    """A number as it travels. A float has the width of the kernel, which then needs no float64 instruction."""
    if isinstance(value, float):
        narrow = real is dtypes.float32
        value = math.copysign(math.inf, value) if narrow and abs(value) >= 2.0**128 * (1 - 2.0**-25) else value
        return int(struct.unpack("q", struct.pack("f4x" if narrow else "d", value))[0])
    if not -(1 << 63) <= value < 1 << 63:
        raise OverflowError(f"{value} does not fit in 64 bits")
    return int(value)


def encode(plan: Plan, locate: Locate) -> Table:
    table = Table()
    _encode_steps(table, _pieces(plan, None), locate)
    return table


class _Piece(NamedTuple):
    """Launches that are encoded once, however many turns run them. A word's position here is one in `slots`."""

    table: Table
    slots: list[tuple[Slot, DType]]


class _Body(NamedTuple):
    loop: Loop
    pieces: list[_Piece | _Body]
    offsets: dict[Slot, int]  # of its scratch, in the loop's memory


def _pieces(plan: Plan, label: int | None) -> list[_Piece | _Body]:
    """All that is in a loop has the loop's `label` in a profile."""
    pieces: list[_Piece | _Body] = []
    encoder = _Encoder()
    for step in plan.steps:
        own = timeline.label_number(launch.origin.label for launch in step) if label is None else label
        encoder.step([launch for launch in step if not isinstance(launch, Loop)], own)
        for loop in (launch for launch in step if isinstance(launch, Loop)):
            offsets = pack_scratch(loop.body, ALIGNMENT)[0]
            pieces += _Piece(encoder.table, list(encoder.slots)), _Body(loop, _pieces(loop.body, own), offsets)
            encoder = _Encoder()
    return [*pieces, _Piece(encoder.table, list(encoder.slots))]


def _encode_steps(table: Table, pieces: list[_Piece | _Body], locate: Locate) -> None:
    for piece in pieces:
        if isinstance(piece, _Body):
            _encode_turns(table, piece, locate)
            continue
        places = [(ZERO, 0), (STATUS, 0), *itertools.starmap(locate, piece.slots)]
        table.launches += [launch._replace(start=launch.start + len(table.words)) for launch in piece.table.launches]
        table.words += [(places[at][0], places[at][1] + constant) for at, constant in piece.table.words]
        table.labels += piece.table.labels


def _encode_turns(table: Table, body: _Body, locate: Locate) -> None:
    """Launches come from the host, so each turn gets its own copy of the words. Its kernels are the same ones."""
    loop, bindings = body.loop, {binding.slot: binding for binding in body.loop.bindings}

    def known(bound: int | Number) -> int:
        position, value = locate(bound.slot, dtypes.int64) if isinstance(bound, Number) else (ZERO, bound)
        if position != ZERO:
            raise ValueError(f"{loop.op_name}: on a GPU, the turns of a loop must be known while planning")
        return value

    def locate_in(turn: int, slot: Slot, real: DType) -> Word:
        outer: Slot | None
        if slot in body.offsets:
            outer, shift = loop.memory, body.offsets[slot]
        elif slot in bindings:
            outer, shift = bindings[slot].outer, bindings[slot].shift(turn)
        else:
            return locate(slot, real)  # a constant
        position, offset = locate(outer, real) if outer else (ZERO, 0)
        return position, offset + shift

    for turn in range(max(known(loop.start), 0), min(known(loop.stop), loop.count)):
        _encode_steps(table, body.pieces, functools.partial(locate_in, turn))


def _as_bits(launch: Launch) -> Launch:
    """A copy within one dtype moves bits, so that one kernel serves every dtype of a width."""
    if not isinstance(launch, Copy) or launch.inputs[0].dtype is not launch.outputs[0].dtype:
        return launch
    source, target = launch.inputs[0].bits(), launch.outputs[0].bits()
    return replace(launch, inputs=(source,), outputs=(target,))


def _sweep_source(launch: Launch) -> Source:
    def operands(values: Sequence[Any]) -> tuple[Operand, ...]:
        return tuple(describe_operand(value, lambda buffer: buffer.dtype) for value in values)

    body, real = (launch.body, launch.real) if isinstance(launch, Sweep) else (None, None)
    is_narrow = all(sweeps.fits_32_bits(x) for x in (*launch.inputs, *launch.outputs) if isinstance(x, Buffer))
    return sweeps.sweep_source(body, operands(launch.inputs), operands(launch.outputs), real, is_narrow)


def _fills_new_memory(launch: Launch) -> bool:
    """Such a launch cannot fail, and runs even after a failure: it may be making state that outlives the step."""
    is_fill = isinstance(launch, Sweep) and launch.body is identity
    return is_fill and all(isinstance(out, Buffer) and out.slot.nbytes is not None for out in launch.outputs)


def _constants(values: Iterable[int]) -> list[Word]:
    return [(ZERO, int(value)) for value in values]


class _Encoder:
    def __init__(self) -> None:
        self.table = Table()
        self.slots: dict[tuple[Slot, DType], int] = {}

    def step(self, launches: Sequence[Launch], label: int) -> None:
        alike: dict[tuple[Source, str], list[Launch]] = {}
        pieced: dict[tuple[Source, str, int], list[tuple[int, list[Word]]]] = {}
        for launch in launches:
            if isinstance(launch, Call):
                source, blocks, words = self.call(launch)
                if entry.takes_pieces(launch.kernel):
                    pieced.setdefault((source, launch.op_name, len(words)), []).append((blocks, words))
                else:
                    self.add(source, launch.op_name, blocks, words)
            elif isinstance(launch, Product):
                self.product(launch)
            elif isinstance(launch, LibraryCall):
                self.table.launches.append(LibraryLaunch(launch, len(self.table.words)))
                self.table.words += map(self.reference, launch.operands())
            elif isinstance(launch, RowKernel):
                source, blocks, words = launching.encode(launch, self.reference)
                self.add(source, launch.op_name, blocks, words)
            else:
                launch = _as_bits(launch)
                alike.setdefault((_sweep_source(launch), launch.op_name), []).append(launch)
        for (source, name), tasks in alike.items():
            self.sweep(source, name, tasks)
        for (source, name, _), calls in pieced.items():
            self.pieces(source, name, calls)
        self.table.labels += [label] * (len(self.table.launches) - len(self.table.labels))

    def reference(self, value: Any, real: DType = dtypes.float64) -> Word:
        value = value.buffer if isinstance(value, PerTensor) else value
        if not isinstance(value, (Buffer, Number)):
            return ZERO, as_word(value, real)
        position = self.slots.setdefault((value.slot, real), FRAME_SLOTS + len(self.slots))
        return position, value.offset if isinstance(value, Buffer) else 0

    def add(self, source: Source, name: str, blocks: int, words: list[Word], *, always: bool = False) -> None:
        blocks = 1 if source.threads == 1 else min(blocks, _MAX_BLOCKS) if source.fits_any_grid else blocks
        self.table.launches.append(KernelLaunch(source, max(blocks, 1), len(self.table.words), name))
        self.table.words += [(STATUS, 8 * failure.ALL_CLEAR if always else 0), (ZERO, failure.op_number(name)), *words]

    def call(self, launch: Call) -> tuple[Source, int, list[Word]]:
        """Its code, its number of blocks, and its words."""
        arguments, flat = describe_arguments((*launch.inputs, *launch.outputs))
        if not all(isinstance(value, (Buffer, Number, int, float)) for value in flat):
            raise TypeError(f"{launch.op_name}: {launch.kernel.name} runs on a GPU, where it cannot take a pointer()")
        kernel, is_serial = launch.kernel, False
        if kernel.backend != "cuda":  # its loop gets the grid only if a CPU would split it too
            is_serial = not can_split(kernel, arguments, launch_facts(launch) if kernel.check_races else USUAL)
        is_narrow = has_narrow_indices(kernel, (*launch.inputs, *launch.outputs))
        source = entry.kernel_source(kernel, arguments, launch.real, is_serial, is_narrow)
        words = _constants([len(launch.skips), entry.ARGUMENTS + len(flat)])
        words += [self.reference(value, launch.real) for value in (*flat, *launch.skips)]
        largest = max((value.size for value in flat if isinstance(value, Buffer)), default=1)
        return source, launch.blocks or -(-largest // source.threads), words

    def pieces(self, source: Source, name: str, calls: Sequence[tuple[int, list[Word]]]) -> None:
        """A record is laid out as one call's table is, with the number of its first piece for a header."""
        records: list[Word] = []
        count = 0
        for blocks, words in calls:
            records += _constants([count] * failure.HEADER_WORDS) + words
            count += blocks
        self.add(source, name, count, _constants([count, len(calls), len(records) // len(calls)]) + records)

    def sweep(self, source: Source, name: str, tasks: Sequence[Launch]) -> None:
        records: list[list[Word]] = []
        extra: list[Word] = []  # the outer axes and the skip flags, which come after the records
        chunks = 0
        for task in tasks:
            operands = (*task.inputs, *task.outputs)
            lanes = [value for value in operands if isinstance(value, Buffer)]
            others = [item for x in operands if not isinstance(x, Buffer) for item in (x if type(x) is tuple else (x,))]
            others = [value for value in others if value is not None and not isinstance(value, str)]
            size = lanes[0].size if any(isinstance(value, Buffer) for value in task.outputs) else 0
            walk = sweeps.plan_walk(lanes)
            end = sweeps.RECORDS + len(tasks) * (sweeps.LANES + 2 * len(lanes) + len(others))
            axes_at = end + len(extra)
            for length, strides in zip(walk.sizes[1:], walk.strides[1:], strict=True):
                extra += _constants([length, *strides])
            fits = walk.fits_vectors(lanes, sum(isinstance(value, Buffer) for value in task.inputs))
            shape = chunks, size, walk.sizes[0], fits, axes_at
            record = _constants([*shape, len(task.skips), end + len(extra), 0])
            extra += map(self.reference, task.skips)
            for lane, stride in zip(lanes, walk.strides[0], strict=True):
                record += [self.reference(lane), (ZERO, stride)]
            records.append(record + [self.reference(value, getattr(task, "real", dtypes.float64)) for value in others])
            chunks += max(-(-size // sweeps.CHUNK), 1)
        header = _constants([chunks, len(tasks), len(records[0])])
        words = [*header, *(word for record in records for word in record), *extra]
        self.add(source, name, chunks, words, always=all(map(_fills_new_memory, tasks)))

    def product(self, launch: Product) -> None:
        """cuBLAS is column-major, so it is asked for the transpose: `out.T = b.T @ a.T`."""
        (a, b), (out,) = launch.inputs, launch.outputs
        batch, m, n = out.shape
        (b_flag, b_lead), (a_flag, a_lead), (_, out_lead) = map(_leading, (b, a, out))
        strides = b.strides[0], a.strides[0], out.strides[0]
        sizes = n, m, a.shape[2], batch
        gemm = Gemm(
            (b_flag, a_flag), *sizes, (b_lead, a_lead, out_lead), strides, a.dtype, out.dtype, launch.accumulate
        )
        self.table.launches.append(ProductLaunch(gemm, len(self.table.words)))
        self.table.words += map(self.reference, (b, a, out))


def _leading(x: Buffer) -> tuple[bool, int]:
    """Whether a matrix lies column by column, and the distance between its rows or else its columns."""
    found = x.leading_dimension()
    assert found is not None, "Context.product has checked it"
    return found
