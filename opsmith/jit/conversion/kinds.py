"""Values whose Python type a tensor decides, such as `total = 0` after a loop that may add tensors to it.

The program holds such a value in the widest of its types, beside a tag that says which one eager code would have.
"""

from __future__ import annotations

import contextlib
import enum
import functools
import itertools
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from opsmith import _C_ops
from opsmith.jit.conversion import checks, numbers
from opsmith.jit.conversion.state import current, running
from opsmith.runtime import dtypes
from opsmith.runtime.core.mode import no_grad
from opsmith.runtime.core.nesting import flatten_nest, rebuild_nest
from opsmith.runtime.core.roles import roles
from opsmith.runtime.dtypes import DType
from opsmith.runtime.ir.core import Value
from opsmith.runtime.tensor import Tensor, TensorBase


class Kind(enum.IntEnum):
    BOOL = 0
    INT = 1
    FLOAT = 2
    SCALAR = 3  # a 0-d tensor, which the program holds broadcast to the other paths' shape
    TENSOR = 4


class Mixed(NamedTuple):
    tag: Value
    kinds: frozenset[Kind]


_TYPES = {Kind.BOOL: bool, Kind.INT: int, Kind.FLOAT: float, Kind.SCALAR: Tensor, Kind.TENSOR: Tensor}
_MISFIT = (
    "a tensor decides whether this is a Python number or of which type, and the result's shape or dtype would vary"
)
_HALVES = (dtypes.float16, dtypes.bfloat16)
_PRECISION = 2.0**-23  # of float32, in which ops on narrower tensors take their numbers


def is_mixed(thing: object) -> bool:
    return isinstance(thing, Value) and running.trace is not None and thing in running.trace.mixed


def kinds_of(thing: Any) -> frozenset[Kind]:
    if is_mixed(thing):
        return current().mixed[thing].kinds
    return frozenset([Kind[numbers.dtype_of(thing).kind.upper()] if numbers.is_number(thing) else Kind.TENSOR])


def tag_of(thing: Any) -> Any:
    return current().mixed[thing].tag if is_mixed(thing) else _tag(*kinds_of(thing))


def _tag(kind: Kind) -> Any:
    return roles.full((), int(kind), dtypes.int64)


def tagged(value: Value, tag: Value, kinds: frozenset[Kind]) -> Value:
    current().mixed[value] = Mixed(tag, kinds)
    return value


def in_tensors_place(number: Any, dtype: DType) -> Any:
    """A number as a tensor of another path's dtype, refused in a run where that would change it."""
    narrow = numbers.exactly(number, dtype)
    if numbers.dtype_of(number).kind != "float" or dtype is dtypes.float64:
        return narrow
    if numbers.is_symbolic(number):
        return narrow if dtype is dtypes.float32 else _unchanged(narrow, number)
    with np.errstate(all="ignore"):
        error = abs(float(np.float64(number).astype(dtype.numpy)) - float(number))
    if error > _tolerance(dtype) * abs(float(number)):
        return _unchanged(narrow, numbers.as_tensor(number, dtypes.float64))
    return narrow


def _tolerance(dtype: DType) -> float:
    """A saved model has no eager mode to turn to, so there a float only has to be within the dtype's range."""
    return _PRECISION if current().calls_python or dtype is dtypes.float32 else 2.0**-7


def _unchanged(narrow: Value, exact: Any, applies: Value | None = None) -> Any:
    with no_grad():
        error = abs(numbers.as_tensor(narrow, dtypes.float64) - exact)
        differs = (error > abs(exact) * _tolerance(narrow.dtype)).any()
    message = f"a float that is a {narrow.dtype} tensor on another path does not fit in that dtype"
    return checks.refused(narrow, differs if applies is None else applies & differs, message)


def restored(tensor: Tensor, tag: Tensor) -> Any:
    """What the eager function would have returned in a run's place."""
    kind = Kind(tag.item())
    if kind is Kind.TENSOR:
        return tensor
    first = _C_ops.reshape(tensor, [-1])[0]
    return first.clone() if kind is Kind.SCALAR else _TYPES[kind](first.item())


def is_instance(value: Value, classes: Any) -> Any:
    matching = [kind for kind in kinds_of(value) if issubclass(_TYPES[kind], classes)]
    if len(matching) in (0, len(kinds_of(value))):
        return bool(matching)
    return numbers.marked(_either(tag_of(value) == int(kind) for kind in matching))


def widest(value: Value) -> Any:
    """The value, where only a run in which it has its widest type can go on."""
    return checks.refused(value, tag_of(value) != int(max(kinds_of(value))), _MISFIT)


def _is_broadcast(thing: Any) -> bool:
    return is_mixed(thing) and thing.ndim > 0


def with_own_shapes(nest: Any) -> Any:
    """For an op or a tensor's attribute. A broadcast number does no harm beside another tensor of that shape."""
    if not current().mixed:
        return nest
    leaves, nesting = flatten_nest(nest)
    shapes = [leaf.shape for leaf in leaves if isinstance(leaf, TensorBase) and not is_mixed(leaf)]
    own = [widest(leaf) if _is_broadcast(leaf) and leaf.shape not in shapes else leaf for leaf in leaves]
    return nest if all(map(operator.is_, own, leaves)) else rebuild_nest(nesting, own)


def apply(function: Callable[..., Any], *operands: Any) -> Any:
    """An operator, with a mixed operand."""
    if not all(numbers.is_number(operand) or isinstance(operand, TensorBase) for operand in operands):
        return function(*operands)
    result = numbers.apply(function, *operands)
    is_number = numbers.is_symbolic(result)
    cases: dict[Kind | None, list[Any]] = {}
    for kinds in itertools.product(*(sorted(kinds_of(operand)) for operand in operands)):
        pairs = list(zip(operands, kinds, strict=True))
        tests = [tag_of(operand) == int(kind) for operand, kind in pairs if is_mixed(operand)]
        applies = functools.reduce(operator.and_, tests)
        outcome = _outcome(function, [_sample(*pair) for pair in pairs], result)
        cases.setdefault(outcome, []).append(applies)
        if function in numbers.DIVISIONS and max(kinds) <= Kind.FLOAT and not is_number:
            result = _nonzero_divisor(result, applies, operands[1])
    if None in cases:
        result = checks.refused(result, _either(cases.pop(None)), _MISFIT)
    if is_number:
        numbers.marked(result)
    elif result.dtype in _HALVES and (plain := [*cases.get(Kind.INT, ()), *cases.get(Kind.FLOAT, ())]):
        with no_grad():
            exact = function(*(numbers.as_tensor(operand, dtypes.float64) for operand in operands))
        result = _unchanged(result, exact, _either(plain))
    outcomes = sorted(kind for kind in cases if kind is not None)
    if len(outcomes) < 2:
        return result
    tag = _tag(outcomes[0])
    for kind in outcomes[1:]:
        tag = _C_ops.where(_either(cases[kind]), _tag(kind), tag)
    return tagged(result, tag, frozenset(outcomes))


def _nonzero_divisor(result: Value, applies: Value, divisor: Any) -> Any:
    if not isinstance(divisor, TensorBase):
        return result
    return checks.checked(result, applies & operator.eq(divisor, 0).any(), ZeroDivisionError("division by zero"))


def _sample(operand: Any, kind: Kind) -> Any:
    if kind is Kind.TENSOR or not isinstance(operand, TensorBase):
        return operand
    return roles.full((), 1, operand.dtype) if kind is Kind.SCALAR else _TYPES[kind](1)


def _outcome(function: Callable[..., Any], samples: list[Any], result: Value) -> Kind | None:
    """The kind that these operands give, if `result` can stand for it."""
    sample: Any = result
    with no_grad(), contextlib.suppress(TypeError, ValueError, ArithmeticError):  # there eager code has no result
        sample = function(*samples)
    if numbers.is_number(sample):
        return max(kinds_of(sample))
    if sample.dtype is not result.dtype and not sample.dtype.kind == result.dtype.kind == "float":
        return None
    return Kind.TENSOR if sample.shape == result.shape else None if sample.ndim else Kind.SCALAR


def _either(tests: Iterable[Value]) -> Any:
    return functools.reduce(operator.or_, tests)
