"""Calling a body."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from opsmith.arraywise.array import Array, Traced, TracedNumber, as_array, map_nested
from opsmith.arraywise.errors import at_author_line
from opsmith.arraywise.namespaces import with_traced_numpy
from opsmith.arraywise.terms import is_tracing, partner
from opsmith.runtime.core.lists import flatten
from opsmith.runtime.core.meta import SymbolicSize
from opsmith.runtime.core.mode import casting
from opsmith.runtime.tensor import TensorBase


def call_body(function: Callable[..., object], arguments: Sequence[object]) -> object:
    """Run a NumPy function on tensors, or on a program's values, and give its results as the same.

    Arguments may be lists of tensors, and whatever is no tensor is passed as it is. The results have NumPy's dtypes,
    and may be views of the arguments.
    """
    code = getattr(function, "__code__", None)
    names = code.co_varnames[: code.co_argcount] if code else ()
    given = [
        _argument(x, f"the argument {names[at]!r}" if at < len(names) else "an argument")
        for at, x in enumerate(arguments)
    ]
    token = partner.set(next((x for x in flatten(arguments) if isinstance(x, TensorBase)), None))
    tracing = is_tracing.set(True)
    try:
        with casting(None), np.errstate(all="ignore"):
            return map_nested(_result, with_traced_numpy(function)(*given))
    except (TypeError, ValueError, IndexError, ArithmeticError, AttributeError) as error:
        raise at_author_line(error, code) from error.__cause__
    finally:
        partner.reset(token)
        is_tracing.reset(tracing)


def _argument(value: object, description: str) -> object:
    def convert(item: object) -> object:
        if isinstance(item, SymbolicSize):
            return TracedNumber.symbolic(item)
        return Array.of(item, read_only=description) if isinstance(item, TensorBase) else item

    return map_nested(convert, value)


def _result(value: object) -> object:
    is_array = isinstance(value, (Traced, np.ndarray, np.generic, int, float))
    return as_array(value).tensor if is_array else value
