"""Writes the passes of a schedule as vector loops. A value that is one number for the row fills a vector too."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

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
)

Values = dict[Value, Any]


class PassEmitter:
    """`numbers` has a word for each of the launch's numbers, and `steps` the bytes between each place's columns."""

    def __init__(self, emitter: Emitter, places: Sequence[Place], numbers: Sequence[Int], steps: Sequence[Int]) -> None:
        self.emitter, self.builder, self.vectors = emitter, emitter.builder, Vectors(emitter.builder)
        self.places, self.numbers, self.steps = places, numbers, steps

    def row(self, passes: Sequence[Pass], addresses: Sequence[Int], lengths: Sequence[Int]) -> None:
        values: Values = {}
        for each in passes:
            if each.length is None:
                for instruction in each.instructions:
                    self._emit(instruction, values, addresses, None)
            else:
                self._columns(each, values, addresses, lengths[each.length])

    def variable(self, initial: Any) -> Any:
        slot = self._slot(initial.type)
        self.builder.store(initial, slot)
        return slot

    def _columns(self, each: Pass, row_values: Values, addresses: Sequence[Int], length: Int) -> None:
        """Whole vectors go several abreast, which hides how long each waits for its own results."""
        builder, lanes = self.builder, lane_count()
        folds = [x for x in each.instructions if isinstance(x, Fold)]
        totals = {fold: self.variable(neutral(fold.how, fold.result.dtype)) for fold in folds}
        abreast = 2
        whole = length.round_down(abreast * lanes)
        with self.emitter.loop(0, whole, abreast * lanes) as column:
            columns = [column + at * lanes for at in range(abreast)]
            self._turn(each, row_values, totals, addresses, columns, None)
        with self.emitter.loop(whole, length, lanes) as column:
            self._turn(each, row_values, totals, addresses, [column], self.vectors.mask(length - column))
        for fold, total in totals.items():
            row_values[fold.result] = self.vectors.across(fold.how, builder.load(total))

    def _turn(
        self,
        each: Pass,
        row_values: Values,
        totals: Mapping[Fold, Any],
        addresses: Sequence[Int],
        columns: Sequence[Int],
        mask: Any,
    ) -> None:
        copies = [(dict(row_values), column) for column in columns]
        for instruction in each.instructions:
            if isinstance(instruction, Fold):
                self._fold(instruction, totals[instruction], [values[instruction.value] for values, _ in copies], mask)
            else:
                for values, column in copies:
                    self._emit(instruction, values, addresses, column, mask)

    def _fold(self, fold: Fold, total: Any, parts: list[Any], mask: Any) -> None:
        """The vectors of one turn are combined in their own type, so that they are widened only once."""
        vectors, builder = self.vectors, self.builder
        part = functools.reduce(functools.partial(vectors.combine, fold.how), parts)
        if mask is not None:
            part = builder.select(mask, part, neutral(fold.how, fold.value.dtype))
        part = vectors.convert(part, fold.value.dtype, fold.result.dtype)
        builder.store(vectors.combine(fold.how, builder.load(total), part), total)

    def _emit(
        self, instruction: Instruction, values: Values, addresses: Sequence[Int], column: Int | None, mask: Any = None
    ) -> None:
        vectors, builder = self.vectors, self.builder
        match instruction:
            case Load(result, place):
                values[result] = vectors.load(*self._access(place, addresses, column, mask))
            case Store(value, place):
                vectors.store(values[value], *self._access(place, addresses, column, mask))
            case Convert(result, value):
                values[result] = vectors.convert(values[value], value.dtype, result.dtype)
            case Neutral(result, how):
                values[result] = neutral(how, result.dtype)
            case Combine(result, how, total, value):
                values[result] = vectors.combine(how, values[total], values[value])
            case Divide(result, value, divisor):
                count = vectors.convert(vectors.splat(self.numbers[divisor].value), dtypes.int64, value.dtype)
                values[result] = builder.fdiv(values[value], count)
            case Apply():
                self._apply(instruction, values)

    def _access(
        self, index: int, addresses: Sequence[Int], column: Int | None, mask: Any
    ) -> tuple[Int, dtypes.DType, int | Int, Any]:
        """A temporary that is whole has room for the lanes past its end, and masked stores are slow to read back."""
        place, address = self.places[index], addresses[index]
        if column is not None:
            address += column * (self.steps[index] if place.step is None else place.step * place.dtype.itemsize)
        step = self.steps[index] if place.step is None else place.step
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

    def _slot(self, kind: Any) -> Any:
        with self.builder.goto_entry_block():
            return self.builder.alloca(kind)
