"""Writes the passes of a schedule as vector loops, for a block of rows.

Each pass takes all rows of the block before the next begins, so that no short row waits for its own reduction. What is
one number for each row is computed for the whole block at once, with a lane for each row.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from opsmith.runtime import dtypes
from opsmith.runtime.compiler.intrinsics import ir
from opsmith.runtime.cpu.emitter import Emitter, Int
from opsmith.runtime.cpu.rows.bodies import VectorBody
from opsmith.runtime.cpu.rows.vectors import Vectors, lane_count, neutral, vector_type
from opsmith.runtime.plans.schedule import (
    Apply,
    Combine,
    Convert,
    Divide,
    Fold,
    Instruction,
    Load,
    Neutral,
    Pass,
    Place,
    Store,
    Value,
    arguments_of,
    results_of,
)

if TYPE_CHECKING:
    from llvmlite import ir as llvm_ir

Values = dict[Value, "llvm_ir.Value"]


@dataclass(frozen=True)
class Block:
    """`count` rows, no more than a vector has lanes. `addresses` gives those of the places in one of them."""

    count: Int
    addresses: Callable[[Int], Sequence[Int]]
    lengths: Sequence[Int]


class PassEmitter:
    """`numbers` has a word for each of the launch's numbers, and `steps` the bytes between each place's columns."""

    def __init__(self, emitter: Emitter, places: Sequence[Place], numbers: Sequence[Int], steps: Sequence[Int]) -> None:
        self.emitter, self.builder, self.vectors = emitter, emitter.builder, Vectors(emitter.builder)
        self.places, self.numbers, self.steps = places, numbers, steps
        self._by_row: Values = {}  # the stack slot of each value that has one number for each row

    def write(self, passes: Sequence[Pass], block: Block) -> None:
        for each in passes:
            if each.length is None:
                self._across_rows(each, block)
            else:
                with self.emitter.loop(0, block.count) as row:
                    self._along_row(each, block, row)

    def variable(self, initial: llvm_ir.Value) -> llvm_ir.Value:
        slot = self._slot(initial.type)
        self.builder.store(initial, slot)
        return slot

    def _lane(self, value: Value, row: Int) -> llvm_ir.Value:
        if value not in self._by_row:
            self._by_row[value] = self._slot(vector_type(value.dtype))
        slot = self._by_row[value]
        return self.builder.gep(self.builder.bitcast(slot, vector_type(value.dtype).element.as_pointer()), [row.value])

    def _across_rows(self, each: Pass, block: Block) -> None:
        builder, mask, first = self.builder, self.vectors.mask(block.count), self.emitter.constant(0)
        loads = [x for x in each.instructions if isinstance(x, Load)]
        stores = [x for x in each.instructions if isinstance(x, Store)]
        if loads:
            with self.emitter.loop(0, block.count) as row:
                for load in loads:
                    lane = self._lane(load.result, row)
                    builder.store(
                        builder.load(block.addresses(row)[load.place].pointer(lane.type.pointee), align=1), lane
                    )
        values: Values = {}
        for instruction in each.instructions:
            if not isinstance(instruction, (Load, Store)):
                for value in arguments_of(instruction):
                    if value not in values:
                        values[value] = self.vectors.load_some(self._lane(value, first), value.dtype, mask)
                self._compute(instruction, values)
                for value in results_of(instruction):
                    builder.store(
                        values[value], builder.bitcast(self._lane(value, first), values[value].type.as_pointer())
                    )
        if stores:
            with self.emitter.loop(0, block.count) as row:
                for store in stores:
                    number = builder.load(self._lane(store.value, row))
                    builder.store(number, block.addresses(row)[store.place].pointer(number.type), align=1)

    def _along_row(self, each: Pass, block: Block, row: Int) -> None:
        builder, vectors, lanes = self.builder, self.vectors, lane_count()
        addresses, length = block.addresses(row), block.lengths[each.length or 0]
        made = {value for instruction in each.instructions for value in results_of(instruction)}
        needed = dict.fromkeys(
            x for instruction in each.instructions for x in arguments_of(instruction) if x not in made
        )
        given = {value: vectors.splat(builder.load(self._lane(value, row))) for value in needed}
        folds = [x for x in each.instructions if isinstance(x, Fold)]
        totals = {fold: _Total(self, fold) for fold in folds}

        def turn(columns: Sequence[Int], mask: llvm_ir.Value) -> None:
            copies = [(dict(given), column) for column in columns]
            for x in each.instructions:
                if isinstance(x, Fold):
                    totals[x].add([values[x.value] for values, _ in copies], mask)
                    continue
                for values, column in copies:
                    if isinstance(x, Load):
                        values[x.result] = vectors.load(*self._access(x.place, addresses, column, mask))
                    elif isinstance(x, Store):
                        vectors.store(values[x.value], *self._access(x.place, addresses, column, mask))
                    else:
                        self._compute(x, values)

        abreast = self._abreast(each)
        whole = length.round_down(abreast * lanes)
        with self.emitter.loop(0, whole, abreast * lanes) as column:
            turn([column + at * lanes for at in range(abreast)], None)
        with self.emitter.loop(whole, length, lanes) as column:
            turn([column], vectors.mask(length - column))
        for fold, total in totals.items():
            builder.store(total.result(), self._lane(fold.result, row))

    def _abreast(self, each: Pass) -> int:
        """With few streams, a pass is bound by how long it waits for its own results. Several vectors hide that."""
        places = [self.places[x.place] for x in each.instructions if isinstance(x, (Load, Store))]
        is_double = any(isinstance(x, Apply) and x.real is dtypes.float64 for x in each.instructions)
        is_narrow = len(places) <= 3 and all(place.step == 1 for place in places)
        return (4 if is_narrow else 2) // (1 + is_double)

    def _compute(self, instruction: Instruction, values: Values) -> None:
        vectors = self.vectors
        match instruction:
            case Convert(result, value):
                values[result] = vectors.convert(values[value], value.dtype, result.dtype)
            case Neutral(result, how):
                values[result] = neutral(how, result.dtype)
            case Combine(result, how, total, value):
                values[result] = vectors.combine(how, values[total], values[value])
                if how in ("max", "min") and result.dtype.kind == "float":
                    is_nan = self.builder.fcmp_unordered("uno", values[value], values[value])
                    values[result] = self.builder.select(is_nan, values[value], values[result])
            case Divide(result, value, divisor):
                count = vectors.convert(vectors.splat(self.numbers[divisor].value), dtypes.int64, value.dtype)
                values[result] = self.builder.fdiv(values[value], count)
            case Apply():
                self._apply(instruction, values)

    def _access(
        self, index: int, addresses: Sequence[Int], column: Int, mask: llvm_ir.Value
    ) -> tuple[Int, dtypes.DType, int | Int, llvm_ir.Value]:
        """A temporary that is whole has room for the lanes past its end, and masked stores are slow to read back."""
        place = self.places[index]
        step = self.steps[index] if place.step is None else place.step
        address = addresses[index] + column * (step if place.step is None else step * place.dtype.itemsize)
        return address, place.dtype, step, None if place.is_whole else mask

    def _apply(self, apply: Apply, values: Values) -> None:
        builder = self.builder
        given = [self.variable(values[x]) if isinstance(x, Value) else self.numbers[x].value for x in apply.arguments]
        results = {x: self._slot(vector_type(x.dtype)) for x in apply.results if x is not None}
        arguments = [*builder.function.args[:2], *given, *results.values()]
        symbol = VectorBody.of(apply).symbol
        if symbol not in builder.module.globals:
            ir.Function(builder.module, ir.FunctionType(ir.IntType(32), [x.type for x in arguments]), symbol)
        status = builder.call(builder.module.globals[symbol], arguments)
        with builder.if_then(builder.icmp_signed("!=", status, status.type(0)), likely=False):
            builder.ret(status)
        values.update({value: builder.load(slot) for value, slot in results.items()})

    def _slot(self, kind: llvm_ir.Type) -> llvm_ir.Value:
        with self.builder.goto_entry_block():
            return self.builder.alloca(kind)


class _Total:
    """The running result of a fold. NaNs are noted apart from an extreme, which then takes one instruction."""

    def __init__(self, passes: PassEmitter, fold: Fold) -> None:
        self.builder, self.vectors, self.fold = passes.builder, passes.vectors, fold
        self.total = passes.variable(neutral(fold.how, fold.result.dtype))
        is_extreme = fold.how in ("max", "min") and fold.value.dtype.kind == "float"
        self.nans = (
            passes.variable(ir.Constant(ir.VectorType(ir.IntType(1), lane_count()), None)) if is_extreme else None
        )

    def add(self, parts: list[llvm_ir.Value], mask: llvm_ir.Value) -> None:
        """The vectors of one turn are combined in their own type, so that they are widened only once."""
        builder, fold = self.builder, self.fold
        if self.nans is not None:
            pairs = zip(parts[::2], parts[1::2] or parts, strict=True)
            found = functools.reduce(builder.or_, (builder.fcmp_unordered("uno", *pair) for pair in pairs))
            builder.store(builder.or_(builder.load(self.nans), found), self.nans)
        while len(parts) > 1:
            parts = [self.vectors.combine(fold.how, *pair) for pair in zip(parts[::2], parts[1::2], strict=True)]
        part = parts[0] if mask is None else builder.select(mask, parts[0], neutral(fold.how, fold.value.dtype))
        part = self.vectors.convert(part, fold.value.dtype, fold.result.dtype)
        builder.store(self.vectors.combine(fold.how, builder.load(self.total), part), self.total)

    def result(self) -> llvm_ir.Value:
        builder = self.builder
        number = self.vectors.across(self.fold.how, builder.load(self.total))
        if self.nans is None:
            return number
        bits = builder.bitcast(builder.load(self.nans), ir.IntType(lane_count()))
        return builder.select(builder.icmp_unsigned("==", bits, bits.type(0)), number, number.type(math.nan))
