"""Traces a formula into a program of its own, once for each set of shapes and attributes."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from opsmith.collector import collector_paused
from opsmith.runtime import dtypes
from opsmith.runtime.core.caching import on_forget, remember
from opsmith.runtime.core.lists import flatten, lengths, regroup
from opsmith.runtime.core.meta import UNKNOWN, Meta, SymbolicSize
from opsmith.runtime.core.mode import differentiating, enable_grad, watched_by
from opsmith.runtime.ir import passes
from opsmith.runtime.ir.arraywise.formulas import Formula, Values
from opsmith.runtime.ir.arraywise.front_end import front_end
from opsmith.runtime.ir.builder import Builder, appending_to, emit, skipping_if
from opsmith.runtime.ir.builtin import ConstantOp, DataOp, FetchOp
from opsmith.runtime.ir.core import Operation, Program, Value
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.ops.definition import is_symbolic
from opsmith.runtime.planning.bodies import Metas
from opsmith.runtime.planning.context import NeedsNumbers
from opsmith.runtime.plans.buffer import Number
from opsmith.runtime.tensor import Tensor

_MAX_TRACES = 1024
# Were a small mask folded, a larger size would fuse into other kernels, and so have to compile.
_fold_vectors = functools.partial(passes.fold_constants, most_axes=1)
_PIPELINE = [_fold_vectors if rewrite is passes.fold_constants else rewrite for rewrite in passes.PIPELINE]


class Trace:
    """`feeds` has the values for each argument that is tensors or a run-time float, by its position."""

    def __init__(self, program: Program, feeds: dict[int, list[Value]], results: list[Values]) -> None:
        self.program, self.feeds = program, feeds
        self.metas = list(map(_metas, results))
        self._present = [value is not None for value in flatten(results)]
        self._lengths = lengths(results)
        self._fetch = FetchOp([value for value in flatten(results) if value is not None])
        program.global_block().append(self._fetch)
        self._is_optimized, self._lock = False, threading.Lock()

    def optimize(self) -> None:
        """Run the passes, which inference alone has no need of."""
        with self._lock:
            if not self._is_optimized:
                for rewrite in _PIPELINE:
                    rewrite(self.program)
                self._is_optimized = True

    @property
    def results(self) -> list[Values]:
        fetched = iter(self._fetch.operands_source())
        return regroup([next(fetched) if is_present else None for is_present in self._present], self._lengths)


def _metas(values: Values) -> Metas:
    return [value.meta for value in values] if isinstance(values, list) else None if values is None else values.meta


@dataclass(frozen=True, slots=True)
class _Needs:
    """The formula looks at the values of the floats at these positions, so each value has a trace of its own."""

    positions: frozenset[int]


_traces: dict[object, list[Trace] | _Needs] = {}
on_forget(_traces.clear)


def traces_of(formula: Formula, arguments: Sequence[object]) -> list[Trace]:
    """One trace for each way that the branches on unknown sizes can go, and so just one if all sizes are known.

    A tensor is given as its Meta. Half precision is traced as float32. A float, or a Number, is an input of the trace
    unless the formula needs its value. NeedsNumbers is raised if that is a Number's.
    """
    arguments = list(map(_widened, arguments))
    known = frozenset(at for at, x in enumerate(arguments) if isinstance(x, Number) and x.kind != "float")
    while True:
        given = _with_values(arguments, known)
        floats = frozenset(at for at, x in enumerate(given) if type(x) in (float, Number)) - known
        key = _key(formula, given, floats)
        found = None if key is None else _traces.get(key)
        if found is None:
            found = _explore(formula, given, floats)
            if key is not None:
                remember(_traces, key, found, _MAX_TRACES)
        if not isinstance(found, _Needs):
            return found
        known |= found.positions


def _widened(argument: object) -> object:
    if isinstance(argument, list):
        return list(map(_widened, argument))
    if isinstance(argument, Meta) and argument.dtype.is_half:
        return Meta(argument.shape, argument.dtype.compute)
    return argument


def _with_values(arguments: Sequence[object], positions: frozenset[int]) -> list[object]:
    numbers = {at: x for at, x in enumerate(arguments) if at in positions and isinstance(x, Number)}
    if missing := [number.slot for number in numbers.values() if number.slot.fixed is None]:
        raise NeedsNumbers(missing)
    return [numbers[at].slot.fixed if at in numbers else x for at, x in enumerate(arguments)]


def _key(formula: Formula, arguments: Sequence[object], floats: frozenset[int]) -> object:
    """None if the trace cannot be kept, as with another framework's symbolic sizes."""

    def frozen(x: object) -> object:
        if isinstance(x, (list, tuple)):
            return (type(x), *map(frozen, x))
        if isinstance(x, SymbolicSize) or (isinstance(x, Meta) and any(type(size) is not int for size in x.shape)):
            raise TypeError
        return (type(x), repr(x) if isinstance(x, float) else x)  # which tells 1 from True, and 0.0 from -0.0

    try:
        key = (formula, *(float if at in floats else frozen(x) for at, x in enumerate(arguments)))
        hash(key)
    except TypeError:
        return None
    return key


class _Looked(BaseException):
    def __init__(self, positions: frozenset[int]) -> None:
        self.positions = positions


@collector_paused()
def _explore(formula: Formula, arguments: Sequence[object], floats: frozenset[int]) -> list[Trace] | _Needs:
    trace = functools.partial(_trace, formula, arguments, floats)
    try:
        traces: list[Trace] = front_end().explore(trace) if any(map(_is_unknown, flatten(arguments))) else [trace()]
    except _Looked as looked:
        return _Needs(looked.positions)
    return traces


def _is_unknown(x: object) -> bool:
    return x is UNKNOWN or (isinstance(x, Meta) and any(isinstance(size, int) and size == -1 for size in x.shape))


class _Builder(Builder):
    makes_variables = False

    def capture(self, tensor: Tensor) -> Operation:
        return ConstantOp(tensor)  # it is a copy of one of the body's tables, which nothing else can write


@contextlib.contextmanager
def _building(program: Program) -> Iterator[None]:
    """None of the caller's modes reaches into a trace, since other callers will share it."""
    with (
        appending_to(program.global_block(), _Builder()),
        watched_by(()),
        differentiating(None),
        skipping_if(None),
        enable_grad(),
    ):
        yield


def _trace(formula: Formula, arguments: Sequence[object], floats: frozenset[int]) -> Trace:
    program, feeds, numpy = Program(), dict[int, list[Value]](), front_end()
    program._bind_to("cpu", "a body")  # constants are folded on the host, and a plan takes them to its device

    def feed(at: int, meta: Meta) -> Value:
        feeds.setdefault(at, [])
        feeds[at].append(value := emit(DataOp(f"{at}.{len(feeds[at])}", meta)).result(0))
        return value

    def stand_in(at: int, x: object) -> object:
        if isinstance(x, (list, tuple)) and any(isinstance(item, Meta) or item is UNKNOWN for item in x):
            return type(x)(stand_in(at, item) for item in x)
        if at in floats or x is UNKNOWN:
            return numpy.TracedNumber.of(feed(at, Meta((), dtypes.int64 if x is UNKNOWN else dtypes.float64)))
        if isinstance(x, Meta):
            x = feed(at, x)
            x.stop_gradient = False
        return x

    def floats_behind(values: Sequence[Value]) -> frozenset[int]:
        sources = _sources(values)
        return frozenset(at for at in floats if feeds[at][0] in sources)

    with _building(program):
        try:
            results = formula([stand_in(at, x) for at, x in enumerate(arguments)])
        except numpy.NeedsValue as need:
            if positions := floats_behind([need.tensor]):
                raise _Looked(positions) from None
            raise ValueError("its body needs a number that is not known until the program runs") from None
    # An op's attribute is part of its plan, so a float that becomes one has to be known.
    if floats and (positions := floats_behind(_computed_attributes(program))):
        raise _Looked(positions)
    return Trace(program, feeds, results)


def _computed_attributes(program: Program) -> list[Value]:
    calls = (op for op in program.global_block().walk() if isinstance(op, SpecOp) and op.definition.attributes)
    symbolic = (x for op in calls for x in op.arguments()[len(op.definition.inputs) :] if is_symbolic(x))
    return [value for value in flatten(symbolic) if isinstance(value, Value)]


def _sources(values: Sequence[Value]) -> set[Value]:
    """These values, and all that they are computed from."""
    pending, seen = list(values), set(values)
    while pending:
        if (op := pending.pop().op) is not None:
            earlier = {*op.operands_source(), *op._captures()} - seen
            seen |= earlier
            pending += earlier
    return seen
