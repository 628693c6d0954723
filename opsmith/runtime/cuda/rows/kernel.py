"""Writes a schedule as a function for Numba, in which all but the loops and the order are calls of helpers."""

from __future__ import annotations

import ast
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import FunctionType

from opsmith.runtime import dtypes, gpu
from opsmith.runtime.compiler.fingerprint import file_digest
from opsmith.runtime.compiler.narrow_indices import int32
from opsmith.runtime.compiler.synthesis import assign, build_function, call, variable
from opsmith.runtime.compiler.translate import Flavour, bind
from opsmith.runtime.cuda import memory
from opsmith.runtime.cuda.code import Source
from opsmith.runtime.cuda.rows import elements, teams
from opsmith.runtime.cuda.sweeps import compiled_body
from opsmith.runtime.dtypes import DType
from opsmith.runtime.plans.schedule import (
    CARRY_ROWS,
    Apply,
    Combine,
    Convert,
    Divide,
    Fold,
    Instruction,
    Load,
    Neutral,
    Pass,
    Schedule,
    Store,
    Value,
    results_of,
)

_Term = ast.expr | str | float  # text names a variable


def all_passes(schedule: Schedule) -> tuple[Pass, ...]:
    return *schedule.opening, *schedule.passes, *schedule.carrying, *schedule.closing


def _instructions(schedule: Schedule) -> list[Instruction]:
    return [x for each in all_passes(schedule) for x in each.instructions]


def number_types(schedule: Schedule) -> dict[int, DType]:
    """What each of the launch's numbers travels as, by its position."""
    found = {x.divisor: dtypes.int64 for x in _instructions(schedule) if isinstance(x, Divide)}
    for apply in (x for x in _instructions(schedule) if isinstance(x, Apply)):
        given = [x for x in apply.signature if x.role != "constant"]
        kinds = [kind for x in given for kind in (x.detail if x.role == "numbers" else [x.detail])]
        for argument, kind in zip(apply.arguments, kinds, strict=True):
            if isinstance(argument, int):
                found[argument] = {"float": apply.real, "int": dtypes.int64, "bool": dtypes.bool_}[kind]
    return found


@functools.lru_cache(maxsize=4096)
def row_source(schedule: Schedule, lengths: int, numbers: int, has_barriers: bool) -> Source:
    """`has_barriers` says that a pass may touch what another thread touched in an earlier one."""
    bodies = tuple(x.body for x in _instructions(schedule) if isinstance(x, Apply))
    kinds = tuple(dict.fromkeys(value.dtype for x in _instructions(schedule) for value in results_of(x)))
    digests = tuple(map(file_digest, sorted(Path(__file__).parent.glob("*.py"))))
    identity = "rows", bodies, kinds, repr(schedule), lengths, numbers, has_barriers, digests, CARRY_ROWS
    author: FunctionType = bodies[0].function if bodies else teams.join  # type: ignore[assignment]

    def build(flavour: Flavour) -> FunctionType:
        return _Writer(schedule, lengths, numbers, has_barriers, flavour).function()

    return Source(f"row kernel ({schedule.places[0].dtype})", identity, build, author, gpu.MAX_THREADS)


def _expression(term: _Term) -> ast.expr:
    return term if isinstance(term, ast.expr) else variable(term) if isinstance(term, str) else ast.Constant(term)


def _binary(left: _Term, operator: ast.operator, right: _Term) -> ast.expr:
    return ast.BinOp(_expression(left), operator, _expression(right))


def _less(left: _Term, right: _Term) -> ast.expr:
    return ast.Compare(_expression(left), [ast.Lt()], [_expression(right)])


def _when(condition: _Term, body: list[ast.stmt]) -> list[ast.stmt]:
    return [ast.If(_expression(condition), body, [])] if body else []


class _Writer:
    """Place `i` has the address `a{i}`. A value is `v{n}` for the row, or `v{n}_{k}` for a thread's column `k`."""

    def __init__(self, schedule: Schedule, lengths: int, numbers: int, has_barriers: bool, flavour: Flavour) -> None:
        self.schedule, self.has_barriers, self.flavour = schedule, has_barriers, flavour
        self.numbers_at = teams.LENGTHS + lengths
        self.places_at = self.numbers_at + numbers
        self.names: dict[object, str] = {}
        self.namespace: dict[str, object] = {}
        self.by_column: set[Value] = set()
        self.spare_names = (f"t{number}" for number in itertools.count())

    def function(self) -> FunctionType:
        schedule, places = self.schedule, list(enumerate(self.schedule.places))
        body = _when(self.call(teams.is_halted, "table"), [ast.Return(None)])
        body.append(assign(["size", "rank", "team"], self.call(teams.join, "table")))
        for at, dtype in number_types(schedule).items():
            address = _binary("table", ast.Add(), 8 * (self.numbers_at + at))
            body.append(assign([f"n{at}"], self.call(memory.load(dtype, dtype), address)))
        for at in (at for at, place in places if place.role == "temporary"):
            body.append(assign([f"a{at}"], self.call(teams.temporary, "table", self.words_of(at), "team")))

        row = self.call(int32, _binary("first", ast.Add(), "turn"))
        rows = [assign(["has_row"], _less(row, "end"))]
        rows += self.addresses(schedule.passes, ast.IfExp(variable("has_row"), row, variable("first")))
        rows += self.passes(schedule.passes, "has_row")
        if schedule.carrying:
            rows += _when(self.call(teams.carries, "table", "turn"), self.passes(schedule.carrying, "has_unit"))
        unit = [assign(["has_unit", "piece", "strip", "first", "end"], self.call(teams.find_unit, "table", "unit"))]
        unit += self.passes(schedule.opening, "has_unit")
        unit += self.loop("turn", 0, self.call(teams.count, "table", teams.HEIGHT), 1, rows)
        unit += self.addresses(schedule.closing, variable("first")) + self.passes(schedule.closing, "has_unit")
        body.append(assign(["units", "teams"], self.call(teams.unit_range, "table", "size")))
        body += self.loop("unit", "team", "units", "teams", unit)
        return build_function("row_kernel", ["table"], body, self.namespace)

    def call(self, helper: object, *arguments: _Term) -> ast.expr:
        if helper not in self.names:
            self.names[helper] = f"f{len(self.names)}"
            self.namespace[self.names[helper]] = bind(helper, self.flavour, None)
        return call(self.names[helper], list(map(_expression, arguments)))

    def loop(self, name: str, start: _Term, stop: _Term, step: _Term, body: list[ast.stmt]) -> list[ast.stmt]:
        """Unlike `range`, this divides nothing to count its turns."""
        advance = assign([name], self.call(int32, _binary(name, ast.Add(), step)))
        return [assign([name], self.call(int32, start)), ast.While(_less(name, stop), [*body, advance], [])]

    def words_of(self, place: int) -> int:
        return self.places_at + teams.PLACE_WORDS * place

    def addresses(self, passes: Sequence[Pass], row: ast.expr) -> list[ast.stmt]:
        """After the places, each axis of the rows has its size and every place's stride, the innermost axis first."""
        places = self.schedule.places
        used = {x.place for each in passes for x in each.instructions if isinstance(x, (Load, Store))}
        moving = [at for at in sorted(used) if places[at].role != "temporary"]
        if not moving:
            return []
        starts = [self.call(teams.origin, "table", self.words_of(at), "piece", "strip") for at in moving]
        axis = [assign(["rest", "index"], self.call(teams.divide, "rest", self.call(teams.count, "table", "axis")))]
        for at in moving:
            stride = _binary("axis", ast.Add(), 1 + at)
            axis.append(assign([f"a{at}"], self.call(teams.moved, f"a{at}", "index", "table", stride)))
        axis.append(assign(["axis"], _binary("axis", ast.Add(), 1 + len(places))))
        return [
            *(assign([f"a{at}"], start) for at, start in zip(moving, starts, strict=True)),
            assign(["rest"], row),
            assign(["axis"], ast.Constant(self.words_of(len(places)))),
            ast.While(variable("rest"), axis, []),
        ]

    def passes(self, passes: Sequence[Pass], is_live: str) -> list[ast.stmt]:
        written = [self.once(x, is_live) if x.length is None else self.along_row(x, x.length, is_live) for x in passes]
        return [statement for each in written for statement in (*each, *self.barrier())]

    def barrier(self) -> list[ast.stmt]:
        return [ast.Expr(self.call(gpu.syncthreads))] if self.has_barriers else []

    def once(self, each: Pass, is_live: str) -> list[ast.stmt]:
        """Every member of the team computes the row's numbers, and the first stores them."""
        computed: list[ast.stmt] = []
        stored: list[ast.stmt] = []
        for x in each.instructions:
            if isinstance(x, Load):
                held = elements.held_as(x.result.dtype)
                computed.append(assign([self.name(x.result)], self.call(memory.load(held, held), f"a{x.place}")))
            elif isinstance(x, Store):
                store = memory.store(elements.held_as(x.value.dtype))
                stored.append(ast.Expr(self.call(store, f"a{x.place}", self.name(x.value))))
            else:
                computed += self.computed(x, 0)
        if not stored:
            return _when(is_live, computed)
        return [*_when(is_live, computed), *self.barrier(), *_when(is_live, _when(_less("rank", 1), stored))]

    def along_row(self, each: Pass, length: int, is_live: str) -> list[ast.stmt]:
        folds = [x for x in each.instructions if isinstance(x, Fold)]
        self.by_column |= {value for x in each.instructions if not isinstance(x, Fold) for value in results_of(x)}
        before = [assign([self.name(x.result)], self.neutral(x.how, x.result.dtype)) for x in folds]
        before.append(assign(["columns"], self.call(teams.columns, "table", length, "strip", is_live)))
        turn = [assign(["count"], self.call(int32, _binary("columns", ast.Sub(), "column")))]
        for x in each.instructions:
            if isinstance(x, Load):
                load = elements.column_loader(elements.held_as(x.result.dtype))
                turn.append(assign(self.columns_of(x.result), self.call(load, *self.access(x.place))))
            elif isinstance(x, Store):
                store = elements.column_storer(elements.held_as(x.value.dtype))
                turn.append(ast.Expr(self.call(store, *self.access(x.place), *self.columns_of(x.value))))
            elif isinstance(x, Fold):
                total = self.name(x.result)
                turn.append(
                    assign([total], self.call(teams.accumulator(x.how), total, "count", *self.columns_of(x.value)))
                )
            else:
                turn += [statement for column in range(teams.COLUMNS) for statement in self.computed(x, column)]
        start, step = (_binary(name, ast.Mult(), teams.COLUMNS) for name in ("rank", "size"))
        totals = [(self.name(x.result), teams.reducer(x.how)) for x in folds]
        after = [assign([total], self.call(reduce, total, "size")) for total, reduce in totals]
        return [*before, *self.loop("column", start, "columns", step, turn), *after]

    def name(self, value: Value, column: int = 0) -> str:
        return f"v{value.number}_{column}" if value in self.by_column else f"v{value.number}"

    def columns_of(self, value: Value) -> list[str]:
        return [self.name(value, column) for column in range(teams.COLUMNS)]

    def access(self, at: int) -> tuple[_Term, ...]:
        place = self.schedule.places[at]
        if place.step is None:
            return f"a{at}", self.call(memory.word, "table", self.words_of(at) + teams.STEP), "column", "count"
        return f"a{at}", place.step * place.dtype.itemsize, "column", "count"

    def neutral(self, how: str, dtype: DType) -> ast.expr:
        least, largest = (-math.inf, math.inf) if dtype.kind == "float" else (-(2**63), 2**63 - 1)
        return self.call(elements.converter(dtype), {"sum": 0, "prod": 1, "max": least, "min": largest}[how])

    def computed(self, instruction: Instruction, column: int) -> Iterator[ast.stmt]:
        name = functools.partial(self.name, column=column)
        match instruction:
            case Convert(result, value):
                converter = elements.converter(result.dtype, value.dtype if value.dtype.is_half else None)
                yield assign([name(result)], self.call(converter, name(value)))
            case Neutral(result, how):
                yield assign([name(result)], self.neutral(how, result.dtype))
            case Combine(result, how, total, value):
                yield assign([name(result)], self.call(teams.COMBINE[how], name(total), name(value)))
            case Divide(result, value, divisor):
                yield assign([name(result)], _binary(name(value), ast.Div(), f"n{divisor}"))
            case Apply(results, body, real, signature, arguments):
                if (key := (body, real, signature)) not in self.names:
                    self.names[key] = f"f{len(self.names)}"
                    self.namespace[self.names[key]] = compiled_body(body, signature, real, self.flavour)[0]
                returned = [next(self.spare_names) for _ in results]
                passed = [name(x) if isinstance(x, Value) else f"n{x}" for x in arguments]
                yield assign(returned, self.call(key, *passed))
                for wanted, number in zip(results, returned, strict=True):
                    if wanted is not None:
                        yield assign([name(wanted)], self.call(elements.converter(wanted.dtype), number))
