"""Python's built-in functions, for arguments that depend on tensors."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Callable, Iterator, Sized
from typing import Any

import numpy as np

from opsmith import _C_ops
from opsmith.jit.conversion import arrays, facts, host, kinds, numbers
from opsmith.jit.conversion.branches import choose, negation, truth
from opsmith.jit.conversion.calls import call, substitutes
from opsmith.jit.conversion.errors import refusal
from opsmith.jit.conversion.guards import CONTAINERS, MISSING
from opsmith.jit.conversion.library import is_library_class
from opsmith.jit.conversion.protocols import TensorRange, binary, iterable, special, unary
from opsmith.jit.conversion.references import Attribute
from opsmith.jit.conversion.sources import is_users
from opsmith.jit.conversion.state import current
from opsmith.jit.conversion.watching import Depth, watch
from opsmith.nn.parameter import Parameter
from opsmith.runtime import dtypes
from opsmith.runtime.core.mode import handled_by
from opsmith.runtime.dtypes import DType
from opsmith.runtime.ir.core import Value
from opsmith.runtime.tensor import Tensor, TensorBase
from opsmith.tensor.creation import is_tensor, to_tensor
from opsmith.tensor.interop import from_numpy

_PYTHON_TYPES = {"bool": bool, "int": int, "float": float}


def _number(dtype: DType, value: Any = None, *more: Any, **options: Any) -> Any:
    return numbers.item(value, dtype) if isinstance(value, TensorBase) else NotImplemented


def _math(convert: Callable[[Any, Any], Any], op: Callable[[Any], Any], value: Any, *more: Any) -> Any:
    return NotImplemented if more or not isinstance(value, TensorBase) else convert(op, value)


def _pow(*operands: Any, **options: Any) -> Any:
    return binary("pow", *operands) if len(operands) == 2 and not options else NotImplemented


def _divmod(a: Any, b: Any) -> Any:
    if numbers.is_symbolic(a) or numbers.is_symbolic(b):
        return binary("floordiv", a, b), binary("mod", a, b)
    return NotImplemented


def _to_tensor(data: Any, dtype: Any = None, *more: Any, **options: Any) -> Any:
    if arrays.is_array(data):
        value: Any = arrays.as_tensor(data)
        return to_tensor(value, dtype, *more, **options)
    if kinds.is_mixed(data) and dtype is None:
        copy = _C_ops.assign(kinds.widest(data))
        return call(to_tensor, numbers.marked(copy) if numbers.is_symbolic(data) else copy, None, *more, **options)
    return NotImplemented


def _from_numpy(ndarray: Any) -> Any:
    return arrays.as_tensor(ndarray, is_shared=True) if arrays.is_array(ndarray) else NotImplemented


def _round(number: Any, ndigits: int | None = None) -> Any:
    """To the nearest integer, and a tie to the even one."""
    if not numbers.is_symbolic(number):
        return NotImplemented
    if ndigits is not None:
        raise refusal("round() to digits needs a tensor's elements; format the number inside print instead")
    low = call(math.floor, number)
    rest = binary("sub", number, low)
    tie = binary("and", binary("eq", rest, 0.5), binary("eq", binary("mod", low, 2), 1))
    return binary("add", low, binary("or", binary("gt", rest, 0.5), tie))


def _len(thing: Any) -> Any:
    trace = current()
    if isinstance(thing, Tensor):
        trace.guard_tensor(thing)
    if isinstance(thing, TensorBase) and thing.ndim:
        return numbers.size_of(kinds.with_own_shapes(thing), 0)
    if is_users(getattr(type(thing), "__len__", None)):
        return special(thing, "__len__")
    if isinstance(thing, np.ndarray) and trace.is_outer(thing):
        trace.measure(thing)
    elif trace.is_outer(thing) and not isinstance(thing, (*CONTAINERS, tuple)) and trace.is_new(thing, "len()"):
        trace.guard_result(functools.partial(_eager_len, thing))
    return _eager_len(thing)


def _eager_len(thing: Sized) -> int:
    """Whatever a loader, say, reads to find its length, only the length has to be guarded."""
    with handled_by(None):
        return len(thing)


def _range(*bounds: Any) -> Any:
    tensors = [bound for bound in bounds if isinstance(bound, TensorBase)]
    if not tensors:
        return NotImplemented
    for tensor in tensors:
        if tensor.dtype.is_inexact or tensor.size not in (1, -1):
            raise TypeError(f"only a one-element integer tensor can be an index, got {tensor.meta}")
    range(*(1 if isinstance(bound, TensorBase) else bound for bound in bounds))  # Python's own checks
    items = [numbers.item(bound, dtypes.int64) if isinstance(bound, TensorBase) else bound for bound in bounds]
    start, stop, step = [0, *items, 1] if len(items) == 1 else [*items, 1][:3]
    choose(step, lambda: None, _refuse_zero_step)
    return TensorRange(start, stop, step)


def _refuse_zero_step() -> None:
    raise host.raising(ValueError("range() arg 3 must not be zero"))


def _extreme(original: Callable[..., Any], beats: str, *args: Any, **options: Any) -> Any:
    if options:
        return NotImplemented
    items = list(iterable(args[0]) if len(args) == 1 else args)
    if not any(isinstance(item, TensorBase) for item in items):
        watch(current(), items, Depth.ALL)
        return original(items)
    return functools.reduce(lambda best, item: choose(binary(beats, item, best), lambda: item, lambda: best), items)


def _sum(items: Any, /, start: Any = 0) -> Any:
    items = list(iterable(items))
    if not any(isinstance(item, TensorBase) for item in (start, *items)):
        watch(current(), (start, items), Depth.ALL)
        return sum(items, start)
    return functools.reduce(functools.partial(binary, "add"), items, start)


def _any(items: Any, test: Callable[[Any], Any] = truth) -> Any:
    remaining: Iterator[Any] = iter(iterable(items))
    found: Any = False
    for item in remaining:
        if (passes := test(item)) is True:
            return True
        found = binary("or", found, passes)
    return found


def _type(thing: Any, *more: Any) -> Any:
    if arrays.is_array(thing):
        return arrays.type_of(thing)
    if kinds.is_mixed(thing):
        thing = kinds.widest(thing)
    if facts.is_argument(thing):
        return facts.ask(thing, type)
    if more or not isinstance(thing, Value):
        return NotImplemented if more else type(_with_class_guarded(thing))
    return _PYTHON_TYPES[thing.dtype.kind] if numbers.is_symbolic(thing) else Tensor


def _isinstance(thing: Any, classes: Any) -> Any:
    if kinds.is_mixed(thing):
        return kinds.is_instance(thing, classes)
    if facts.is_argument(thing) and issubclass(Parameter, classes) == issubclass(Tensor, classes):
        return issubclass(Tensor, classes)
    stands_in = isinstance(thing, Value) or arrays.is_array(thing)
    return issubclass(_type(thing), classes) if stands_in else isinstance(_with_class_guarded(thing), classes)


def _with_class_guarded(thing: object) -> object:
    if id(thing) in current().outer and not is_library_class(type(thing)):
        current().guard_attribute(thing, "__class__")
    return thing


def _getattr(owner: Any, name: str, default: Any = MISSING) -> Any:
    try:
        return Attribute(owner, name).get()
    except AttributeError:
        if default is MISSING:
            raise
        return default


def _text(value: Any = "", *more: Any, **options: Any) -> Any:
    host.printable(value)
    return NotImplemented


substitutes.update(
    {
        bool: lambda value=False: truth(value),
        int: functools.partial(_number, dtypes.int64),
        float: functools.partial(_number, dtypes.float64),
        abs: lambda value: unary("abs", value),
        len: _len,
        range: _range,
        min: functools.partial(_extreme, min, "lt"),
        max: functools.partial(_extreme, max, "gt"),
        sum: _sum,
        any: _any,
        all: lambda items: negation(_any(items, negation)),
        print: functools.partial(host.call_later, print),
        type: _type,
        isinstance: _isinstance,
        pow: _pow,
        divmod: _divmod,
        to_tensor: _to_tensor,
        from_numpy: _from_numpy,
        is_tensor: lambda x: _isinstance(x, Tensor),
        callable: callable,
        id: lambda thing: facts.ask(thing, id) if facts.is_argument(thing) else id(thing),
        super: super,
        getattr: _getattr,
        hasattr: lambda owner, name: _getattr(owner, name, Attribute) is not Attribute,
        setattr: lambda owner, name, value: Attribute(owner, name).set(value),
        delattr: lambda owner, name: Attribute(owner, name).set(MISSING),
        vars: lambda owner: Attribute(owner, "__dict__").get(),
        os.getenv: functools.partial(call, os.environ.get),
        round: _round,
        math.floor: functools.partial(_math, numbers.rounded, _C_ops.floor),
        math.ceil: functools.partial(_math, numbers.rounded, _C_ops.ceil),
    }
)
substitutes[arrays.call_method] = arrays.call_method
for _function in (np.array, np.asarray, np.asanyarray, np.ascontiguousarray):
    substitutes[_function] = functools.partial(arrays.deferred, _function)
substitutes.update(dict.fromkeys((str, repr, format), _text))
for _name in ("sqrt", "exp", "log", "sin", "cos", "tanh"):
    substitutes[getattr(math, _name)] = functools.partial(_math, numbers.real_function, getattr(_C_ops, _name))
