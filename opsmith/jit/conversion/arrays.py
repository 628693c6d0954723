"""NumPy arguments. What the function does to them is recorded, and NumPy does it again before each run.

An array that meets a tensor or an op is fed to the program. Whatever else Python learns from one is guarded.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import hashlib
import operator
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from opsmith.jit.conversion import numbers
from opsmith.jit.conversion.errors import refusal
from opsmith.jit.conversion.guards import PLAIN
from opsmith.jit.conversion.state import TraceState, current
from opsmith.runtime.core.nesting import Nesting, flatten_nest, rebuild_nest
from opsmith.runtime.core.user_lines import is_library_file
from opsmith.runtime.ir.builder import all_or_nothing, default_main_program
from opsmith.runtime.ir.core import Value
from opsmith.runtime.tensor import TensorBase

Array = np.ndarray[Any, Any]
_CONSTANTS = (*PLAIN, type, np.dtype, type(...))
_PACKAGE = __name__.rpartition(".conversion")[0]


class _Step(NamedTuple):
    function: Callable[..., Any]
    nesting: Nesting
    leaves: list[Any]  # constants, and the numbers of earlier values at `slots`
    slots: list[int]
    outcome: object

    def run(self, values: Sequence[object]) -> Any:
        leaves = list(self.leaves)
        for at in self.slots:
            leaves[at] = values[leaves[at]]
        args, kwargs = rebuild_nest(self.nesting, leaves)
        return self.function(*args, **kwargs)


class ArraySteps:
    """The NumPy calls of one trace. Its values are the arguments, and then the result of each call."""

    def __init__(self) -> None:
        self.steps: list[_Step] = []
        self.fed: list[int] = []  # the values that the program takes, after its tensor arguments
        self.needs_arrays = False  # whether the function asks for their type, or tries to change them
        self.is_shared = False  # whether one is given to `from_numpy`

    def replay(self, arrays: Sequence[Array]) -> list[Any] | None:
        """The values for other arguments, unless the trace does not hold for those."""
        values = list(arrays)
        for step in self.steps:
            try:
                values.append(step.run(values))
            except Exception:  # a new trace raises it at the user's line
                return None
            if _outcome(values[-1]) != step.outcome:
                return None
        return values


class ArrayTracer:
    """Makes the stand-ins for a trace's arrays. `feed` adds an input to the program, given an array and its number."""

    def __init__(
        self, trace: TraceState, arrays: Sequence[Array], record: ArraySteps, feed: Callable[[Array, int], Value]
    ) -> None:
        self.trace, self.record, self._feed = trace, record, feed
        trace.has_arrays = bool(arrays)
        self._values: list[Any] = list(map(_read_only, arrays))
        self._arrays, self._feeds = arrays, dict[int, Value]()
        self.stand_ins = [ArrayArgument(self, number) for number in range(len(arrays))]

    def example(self, number: int) -> Any:
        return self._values[number]

    def apply(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        leaves = flatten_nest((args, kwargs))[0]
        try:
            if all(map(_is_recordable, leaves)):
                return self._wrapped(self._step(function, args, kwargs))
        except ValueError as error:
            if "read-only" not in str(error):
                raise
        try:  # it writes to some other array, or takes an object that later calls could not rely on
            return function(*with_elements(args), **with_elements(kwargs))
        except ValueError as error:
            if "read-only" not in str(error):
                raise
            self.record.needs_arrays = True
            why = "it belongs to the caller, or a tensor condition is open"
            raise refusal(f"this array cannot be changed: {why}; change a copy") from None

    def _step(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> int:
        leaves, nesting = flatten_nest((args, kwargs))
        slots = [at for at, leaf in enumerate(leaves) if is_array(leaf)]
        leaves = [leaf._number if is_array(leaf) else _frozen(leaf) for leaf in leaves]
        step = _Step(function, nesting, leaves, slots, None)
        result = step.run(list(map(_read_only, self._values)) if self.trace.regions else self._values)
        self.record.steps.append(step._replace(outcome=_outcome(result)))
        self._values.append(result)
        return len(self._values) - 1

    def _wrapped(self, number: int) -> Any:
        result = self._values[number]
        if isinstance(result, (np.ndarray, np.generic)):
            return ArrayArgument(self, number)
        if _holds_arrays(result):
            items = [self.apply(operator.getitem, ArrayArgument(self, number), at) for at in range(len(result))]
            return type(result)(*items) if hasattr(result, "_fields") else type(result)(items)
        return result

    def is_same(self, array: ArrayArgument, other: object) -> bool:
        if is_array(other):
            return self.apply(operator.is_, array, other)  # type: ignore[no-any-return]
        found = array._number < len(self._arrays) and self._arrays[array._number] is other
        nesting = flatten_nest(((array,), {}))[1]
        self.record.steps.append(
            _Step(functools.partial(operator.is_, other), nesting, [array._number], [0], _digest(found))
        )
        self._values.append(found)
        return found

    def elements(self, array: ArrayArgument) -> Any:
        """The array itself, for which alone the trace then holds."""
        self._step(_digest, (array,), {})
        return _read_only(self._values[array._number])

    def tensor(self, array: ArrayArgument) -> Value:
        number = array._number
        if number >= len(self._arrays):  # a later step may write to it
            number = self._step(np.array, (array,), {})
        if number not in self._feeds:
            self._feeds[number] = self._feed(self._values[number], number)
            self.record.fed.append(number)
        self.restore_feeds()
        return self._feeds[number]

    def restore_feeds(self) -> None:
        """Building a loop anew takes back the feeds that its body added."""
        for value in self._feeds.values():
            if value.block is None:
                default_main_program().global_block().append(value.get_defining_op())


class ArrayArgument:
    """Stands for an array argument, or for what NumPy computes from one."""

    __slots__ = ("_number", "_tracer")
    __array_priority__ = 100.0

    def __init__(self, tracer: ArrayTracer, number: int) -> None:
        self._tracer, self._number = tracer, number
        tracer.trace.made[id(self)] = self

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` takes it for an array, except in this package, which would then guard its elements."""
        caller = sys._getframe(1)
        example = self._tracer.example(self._number)
        if caller.f_globals.get("__name__", "").startswith(_PACKAGE) or isinstance(example, (list, tuple)):
            return ArrayArgument
        return type(example) if is_library_file(caller.f_code.co_filename) else type_of(self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__array") or name == "__dict__":
            raise AttributeError(name)
        found = getattr(self._tracer.example(self._number), name)
        if callable(found):
            return functools.partial(call_method, self, name)
        if name in ("flat", "data", "ctypes", "flags", "base"):
            return getattr(self._tracer.elements(self), name)
        return self._tracer.apply(getattr, self, name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._tracer.elements(self), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return self._tracer.apply(getattr(ufunc, method), *args, **kwargs)

    def __array_function__(self, function: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
        return self._tracer.apply(function, *args, **kwargs)

    def __iter__(self) -> Iterator[Any]:
        return iter([self[at] for at in range(len(self))])

    def __len__(self) -> int:
        return self._tracer.apply(len, self)  # type: ignore[no-any-return]

    def __getitem__(self, key: Any) -> Any:
        if any(isinstance(leaf, TensorBase) for leaf in flatten_nest(key)[0]):
            self._tracer.trace.left_numpy = True
            return as_tensor(self)[as_tensors(key)]
        return self._tracer.apply(operator.getitem, self, key)

    def __hash__(self) -> int:
        return hash(self._tracer.elements(self))


def call_method(array: ArrayArgument, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return array._tracer.apply(_method, array, name, *args, **kwargs)


def _method(array: Array, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(array, name)(*args, **kwargs)


def _special(function: Callable[..., Any], *, reflected: bool = False) -> Callable[..., Any]:
    def method(self: ArrayArgument, *others: Any) -> Any:
        operands = (*others, self) if reflected else (self, *others)
        if len(others) == 1 and isinstance(others[0], TensorBase):
            return function(*as_operands(*operands))
        return self._tracer.apply(function, *operands)

    return method


for _name in "add sub mul truediv floordiv mod pow matmul lshift rshift and or xor".split():  # noqa: SIM905
    setattr(ArrayArgument, f"__{_name}__", _special(getattr(operator, f"__{_name}__")))
    setattr(ArrayArgument, f"__r{_name}__", _special(getattr(operator, f"__{_name}__"), reflected=True))
    setattr(ArrayArgument, f"__i{_name}__", _special(getattr(operator, f"__i{_name}__")))
for _name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "pos", "abs", "invert", "index", "contains", "setitem"):
    setattr(ArrayArgument, f"__{_name}__", _special(getattr(operator, _name)))
for _function in (bool, int, float, complex, str, repr, format, round, divmod, copy.copy):
    setattr(ArrayArgument, f"__{_function.__name__}__", _special(_function))


def is_array(thing: object) -> bool:
    return type(thing) is ArrayArgument


def holds_arrays(thing: object) -> bool:
    return current().has_arrays and any(map(is_array, flatten_nest(thing)[0]))


def type_of(array: ArrayArgument) -> type:
    array._tracer.record.needs_arrays = True
    return type(array._tracer.example(array._number))


def is_same(array: ArrayArgument, other: object) -> bool:
    return array._tracer.is_same(array, other)


def number_of(array: ArrayArgument) -> int:
    """Its place among the values that `ArraySteps.replay` gives."""
    return array._number


def as_tensor(array: ArrayArgument, *, is_shared: bool = False) -> Value:
    array._tracer.record.is_shared |= is_shared
    return array._tracer.tensor(array)


def as_operands(*operands: Any) -> list[Any]:
    """For an operator that has a tensor among its operands. There a NumPy scalar counts as a Python number."""
    converted = list(operands)
    for at, operand in enumerate(operands):
        if is_array(operand):
            operand._tracer.trace.left_numpy |= any(map(numbers.is_symbolic, operands))
            converted[at] = numbers.item(as_tensor(operand)) if _is_scalar(operand) else as_tensor(operand)
    return converted


def as_tensors(nest: Any) -> Any:
    """For an op. A NumPy scalar may be an attribute there, which has to be known."""
    return _replaced(nest, lambda array: array._tracer.elements(array) if _is_scalar(array) else as_tensor(array))


def with_elements(nest: Any) -> Any:
    return _replaced(nest, lambda array: array._tracer.elements(array))


def call_op(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Call one of opsmith's functions, some of whose arguments are arrays."""
    with contextlib.suppress(TypeError), all_or_nothing():  # it may take one as an attribute, which must be known
        return function(*as_tensors(args), **as_tensors(kwargs))
    return function(*with_elements(args), **with_elements(kwargs))


def deferred(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A substitute for a function that NumPy does not hand to `__array_function__`."""
    array = next(filter(is_array, flatten_nest(args)[0]), None) if current().has_arrays else None
    return NotImplemented if array is None else array._tracer.apply(function, *args, **kwargs)


def _replaced(nest: Any, convert: Callable[[ArrayArgument], Any]) -> Any:
    if not current().has_arrays:
        return nest
    leaves, nesting = flatten_nest(nest)
    if not any(map(is_array, leaves)):
        return nest
    return rebuild_nest(nesting, [convert(leaf) if is_array(leaf) else leaf for leaf in leaves])


def _is_scalar(array: ArrayArgument) -> bool:
    return isinstance(array._tracer.example(array._number), np.generic)


def _is_recordable(leaf: object) -> bool:
    if isinstance(leaf, slice):
        return all(isinstance(part, PLAIN) for part in (leaf.start, leaf.stop, leaf.step))
    return is_array(leaf) or isinstance(leaf, (*_CONSTANTS, np.ndarray))


def _read_only(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value


def _frozen(constant: Any) -> Any:
    return _read_only(constant.copy()) if isinstance(constant, np.ndarray) else constant


def _holds_arrays(result: object) -> bool:
    return isinstance(result, (list, tuple)) and any(isinstance(item, np.ndarray) for item in result)


def _digest(value: object) -> bytes:
    return hashlib.sha256(pickle.dumps(value, 4)).digest()


def _outcome(result: Any) -> object:
    """What the trace knows of a step's result."""
    if isinstance(result, (np.ndarray, np.generic)):
        return type(result), result.shape, result.dtype
    if _holds_arrays(result):
        return type(result), len(result)
    return object() if isinstance(result, Iterator) else _digest(result)
