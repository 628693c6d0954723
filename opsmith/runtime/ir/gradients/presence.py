"""Gradients that exist on some runs only, such as that of a value which just one side of a branch uses.

Eager mode has None there, and zeros are no stand-in for it: zero times infinity is NaN, and weight decay acts on a
parameter whose gradient is zero. So such a gradient has *flags*: bools of the program, one of which is true whenever it
exists. The backward pass computes it regardless, and clears it before it meets a gradient with other flags.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import cast

from opsmith.runtime import dtypes
from opsmith.runtime.autograd.selected_rows import Rows, add_gradients
from opsmith.runtime.core.mode import skip_flag
from opsmith.runtime.core.roles import roles
from opsmith.runtime.ir.core import Value

Flags = tuple[Value, ...]  # empty for a gradient that always exists


@dataclass(frozen=True, slots=True, eq=False)
class Gradient:
    value: Value
    flags: Flags = ()
    is_cleared: bool = False  # whether it holds zeros, and not just anything, when it does not exist

    def cleared(self) -> Value:
        if self.is_cleared or not self.flags:
            return self.value
        exists, zero, rows = any_of(self.flags), roles.full((), 0, self.value.dtype), self.value._rows
        if rows is None:
            return cast(Value, roles.select(exists, self.value, zero))
        indices = roles.select(exists, rows.indices, roles.full((), -1, dtypes.int64))
        return cast(Value, Rows(indices, roles.select(exists, rows.values, zero), rows.height).as_tensor())

    def __add__(self, other: Gradient) -> Gradient:
        if set(self.flags) == set(other.flags):
            return Gradient(add_gradients(self.value, other.value), self.flags, self.is_cleared and other.is_cleared)
        total = add_gradients(self.cleared(), other.cleared())
        return Gradient(total, either([self.flags, other.flags]), is_cleared=True)


def either(alternatives: Iterable[Flags]) -> Flags:
    """The flags of what exists whenever one of several gradients does."""
    alternatives = list(alternatives)
    return tuple(dict.fromkeys(flag for flags in alternatives for flag in flags)) if all(alternatives) else ()


def any_of(flags: Flags) -> Value:
    return functools.reduce(lambda a, b: roles.select(a, a, b), flags)


def exists(grad: Gradient | None) -> Value:
    """One bool that tells whether there is a gradient."""
    return any_of(grad.flags) if grad is not None and grad.flags else constant_flag(grad is not None)


def constant_flag(truth: bool) -> Value:
    flag: Value = roles.full((), truth, dtypes.bool_)
    return flag


def skip_unless(flags: Flags) -> Value:
    """The present skip flag, which is also set when none of `flags` is true."""
    outer = skip_flag()
    skip: Value = roles.select(any_of(flags), constant_flag(False) if outer is None else outer, constant_flag(True))
    return skip
