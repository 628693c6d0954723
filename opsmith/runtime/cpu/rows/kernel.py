"""Compiles the function that runs the units of a row kernel, and encodes its arguments."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from opsmith.runtime.compiler.intrinsics import ir
from opsmith.runtime.cpu import native
from opsmith.runtime.cpu.emitter import Emitter, Int
from opsmith.runtime.cpu.primitives import resolve_reference
from opsmith.runtime.cpu.rows import modules
from opsmith.runtime.cpu.rows.bodies import VectorBody
from opsmith.runtime.cpu.rows.passes import Block, PassEmitter
from opsmith.runtime.cpu.rows.vectors import lane_count
from opsmith.runtime.plans.buffer import Buffer
from opsmith.runtime.plans.rows import RowKernel
from opsmith.runtime.plans.schedule import CARRY_ROWS, Apply, Schedule, Store

_ENTRY = "row_kernel"
_BLOCK_BYTES = 16 << 10  # half of a small first-level cache


def compiled(launch: RowKernel) -> int:
    return _compiled(launch.schedule, len(_numbers(launch)), len(launch.lengths)).addresses["rows"]


def arguments(launch: RowKernel, references: Callable[[Iterable[Any]], list[int]]) -> list[int]:
    """References to the numbers and the places, the partition, other sizes, and then the places' strides.

    Those from piece to piece, from strip to strip and along the columns come first. Then each axis of the rows, the
    innermost first, has its size and its strides. A temporary's reference is its offset in the workspace.
    """
    places, cut = launch.schedule.places, launch.partition
    buffers = [launch.buffer(place).offset if place.role == "temporary" else launch.buffer(place) for place in places]
    per_piece, per_strip, *per_axis, steps = zip(*map(launch.strides, places), strict=True)
    axes = list(zip(launch.rows, per_axis, strict=True)) or [(1, (0,) * len(places))]
    words = references([*_numbers(launch), *buffers])
    words += cut.span, cut.pieces, cut.strips, cut.width, len(axes), _block_rows(launch), launch.scratch_bytes
    words += *launch.lengths, *per_piece, *per_strip, *steps
    for size, strides in reversed(axes):
        words += size, *strides
    return words


def _block_rows(launch: RowKernel) -> int:
    """As many as stay in the first-level cache from one pass to the next."""
    read = sum(x.shape[-1] * x.dtype.itemsize for x in launch.inputs if isinstance(x, Buffer) and any(x.strides[:-1]))
    count = max(1, min(_BLOCK_BYTES // (read + launch.scratch_bytes + 1), lane_count()))
    return math.gcd(1 << count.bit_length() - 1, CARRY_ROWS) if launch.schedule.carrying else count


def _numbers(launch: RowKernel) -> list[Any]:
    return [x for x in launch.inputs if not isinstance(x, Buffer)]


@functools.lru_cache(maxsize=4096)
def _compiled(schedule: Schedule, numbers: int, lengths: int) -> native.Loaded:
    return native.load(_request, schedule, numbers, lengths)


def _request(schedule: Schedule, numbers: int, lengths: int) -> native.Request:
    applied = [VectorBody.of(x) for each in schedule.passes for x in each.instructions if isinstance(x, Apply)]
    identity = modules.source_digests(), CARRY_ROWS, repr(schedule), numbers, *(body.symbol for body in applied)

    def build() -> native.Built:
        linked = {body.symbol: body.module() for body in applied}
        module = modules.parse(_Writer(schedule, numbers, lengths).module)
        for body in linked.values():
            module.link_in(body)
        modules.optimise(module, _ENTRY, vectorise=False)
        return native.Built(module, modules.machine(), {"rows": _ENTRY})

    return native.Request(f"row kernel ({schedule.places[0].dtype})", identity, build, with_numba=False)


class _Writer:
    def __init__(self, schedule: Schedule, numbers: int, lengths: int) -> None:
        self.schedule, self.module = schedule, ir.Module(_ENTRY)
        word, pointer = ir.IntType(64), ir.IntType(8).as_pointer()
        function = ir.Function(self.module, ir.FunctionType(ir.IntType(32), [pointer] * 2 + [word] * 6), _ENTRY)
        builder = ir.IRBuilder(function.append_basic_block("entry"))
        builder.branch(start := function.append_basic_block("start"))
        builder.position_at_end(start)
        self.emitter, count = Emitter(builder), len(schedule.places)
        table, frame, begin, end, _, workspace = (Int(builder, value) for value in function.args[2:])

        given = [
            Int(builder, resolve_reference(builder, table.value, frame.value, at)) for at in range(numbers + count)
        ]
        places = zip(given[numbers:], schedule.places, strict=True)
        self.bases = [base + workspace if place.role == "temporary" else base for base, place in places]
        self.cursor = table + 16 * len(given)
        self.span, self.pieces, self.strips, self.width, self.rank, self.block, self.scratch = self._take(7)
        self.lengths = self._take(lengths)
        self.per_piece, self.per_strip, steps = (self._take(count) for _ in range(3))
        self.axes = self.cursor
        self.height, *self.per_row = self._take(1 + count)
        self.passes = PassEmitter(self.emitter, schedule.places, given[:numbers], steps)
        with self.emitter.loop(begin, end) as unit:
            self._unit(unit)
        builder.ret(ir.IntType(32)(0))

    def _take(self, count: int) -> list[Int]:
        words, self.cursor = self._words(self.cursor, count), self.cursor + 8 * count
        return words

    def _words(self, address: Int, count: int) -> list[Int]:
        builder = self.emitter.builder
        return [Int(builder, builder.load((address + 8 * at).pointer(ir.IntType(64)))) for at in range(count)]

    def _moved(self, addresses: Sequence[Int], strides: Sequence[Int], count: Int) -> list[Int]:
        """Temporaries stay where they are."""
        moves = zip(self.schedule.places, addresses, strides, strict=True)
        return [address if place.role == "temporary" else address + stride * count for place, address, stride in moves]

    def _unit(self, unit: Int) -> None:
        schedule, height = self.schedule, self.height
        strip, piece, run = unit % self.strips, unit // self.strips % self.pieces, unit // self.strips // self.pieces
        first, end = (run * self.span + self.span * at // self.pieces for at in (piece, piece + 1))
        lengths = [(length - strip * self.width).at_most(self.width) for length in self.lengths]
        origins = self._moved(self._moved(self.bases, self.per_piece, piece), self.per_strip, strip)
        one = self.emitter.constant(1)
        self.passes.write(schedule.opening, Block(one, lambda _: origins, lengths))
        # A plane is the rows that differ only on the innermost axis.
        with self.emitter.loop(first // height, (end + height - 1) // height) as plane:
            addresses, top = self._plane(origins, plane), plane * height
            start, bottom = first - top.at_most(first), (end - top).at_most(height)
            with self.emitter.loop(start, bottom, self.block) as row:
                locate = functools.partial(self._in_block, self._moved(addresses, self.per_row, row))
                self.passes.write(schedule.passes, Block((bottom - row).at_most(self.block), locate, lengths))
                if schedule.carrying:
                    carry_at = (start + (row - start).round_down(CARRY_ROWS) + CARRY_ROWS).at_most(bottom)
                    with self.emitter.when(row + self.block >= carry_at):
                        self.passes.write(schedule.carrying, Block(one, lambda _: origins, lengths))
        if schedule.closing:
            addresses = self._plane(origins, first // height)
            self.passes.write(schedule.closing, Block(one, lambda _: addresses, lengths))

    def _in_block(self, firsts: Sequence[Int], row: Int) -> list[Int]:
        """Each row of a block has its own temporaries, apart from the running totals of the columns."""
        totals = {x.place for each in self.schedule.opening for x in each.instructions if isinstance(x, Store)}
        addresses = self._moved(firsts, self.per_row, row)
        for at, place in enumerate(self.schedule.places):
            if place.role == "temporary" and at not in totals:
                addresses[at] += self.scratch * row
        return addresses

    def _plane(self, origins: Sequence[Int], plane: Int) -> list[Int]:
        builder, count = self.emitter.builder, len(origins)
        slots = [self.passes.variable(x.value) for x in (plane, *origins)]
        with self.emitter.loop(1, self.rank) as axis:
            size, *strides = self._words(self.axes + axis * (8 + 8 * count), 1 + count)
            rest, *addresses = (Int(builder, builder.load(slot)) for slot in slots)
            for slot, x in zip(slots, (rest // size, *self._moved(addresses, strides, rest % size)), strict=True):
                builder.store(x.value, slot)
        return [Int(builder, builder.load(slot)) for slot in slots[1:]]
