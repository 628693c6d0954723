"""How one variable's values on several paths become a single one. A form is what those values have in common."""

from __future__ import annotations

import collections
import copy
import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Final

import numpy as np

from opsmith import _C_ops
from opsmith.jit.conversion import kinds, numbers
from opsmith.jit.conversion.errors import ConversionError, Line, refusal
from opsmith.jit.conversion.guards import MISSING, same
from opsmith.jit.conversion.state import current
from opsmith.runtime.core.roles import roles
from opsmith.runtime.dtypes import DType
from opsmith.runtime.ir.core import Block, Value
from opsmith.runtime.ops.autocast import common_dtype
from opsmith.runtime.tensor import TensorBase

DEAD: Final[Any] = object()  # on this path, nothing reads the variable


@dataclass(frozen=True)
class Unusable:
    """Held by a variable that could not be merged. That is an error only if the variable is then read."""

    name: str
    line: Line
    conflict: str | None = None  # or else it may be unset

    def error(self) -> ConversionError:
        if self.conflict:
            return self.line.error(f"{self.name} {self.conflict}, and a tensor decides which")
        return refusal(f"{self.name} may be unset here, depending on the tensor condition at line {self.line.number}")


@dataclass(eq=False)
class Fixed:
    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fixed) and same(self.value, other.value)


@dataclass
class Carried:
    dtype: DType
    ndim: int
    is_number: bool
    kinds: frozenset[kinds.Kind]  # with several, a tag is carried too
    shape: tuple[int, ...] = field(default=(), compare=False)


@dataclass
class Nest:
    kind: type
    keys: tuple[Any, ...]
    items: list[Form]
    sample: Any = field(compare=False)


Form = Fixed | Carried | Nest | Unusable | None  # None where it is dead on every path


class _Conflict(Exception):
    pass


def _parts(value: Any) -> dict[Any, Any] | None:
    if isinstance(value, (list, tuple)):
        return dict(enumerate(value))
    if dataclasses.is_dataclass(value) and id(value) in current().made and hasattr(value, "__dict__"):
        return vars(value)
    return value if isinstance(value, dict) else None


def _opened(value: Any, outside: Block) -> Form:
    """The form of a value that is not the same object on every path."""
    if numbers.is_number(value):
        return Carried(numbers.dtype_of(value), 0, True, kinds.kinds_of(value))
    if isinstance(value, TensorBase):
        return Carried(value.dtype, value.ndim, False, kinds.kinds_of(value), tuple(value.shape))
    if (parts := _parts(value)) is None:
        return Fixed(value)
    return Nest(type(value), tuple(parts), [_form_of(item, outside) for item in parts.values()], value)


def _form_of(value: Any, outside: Block) -> Form:
    held = current().reachable([value])
    if not any(isinstance(item, Value) and not outside.can_use(item) for item in held):
        return Fixed(value)
    if isinstance(form := _opened(value, outside), Fixed):
        raise _Conflict(f"is a {type(value).__name__} that holds tensors made on one path only")
    return form


def _join(form: Form, value: Any, outside: Block) -> Form:
    if form is None:
        return _form_of(value, outside)
    if isinstance(form, Fixed):
        if same(form.value, value):
            return form
        form = _opened(form.value, outside)
    other = _opened(value, outside)
    if isinstance(form, Nest) and isinstance(other, Nest) and (form.kind, form.keys) == (other.kind, other.keys):
        items = [_join(a, b, outside) for a, b in zip(form.items, (_parts(value) or {}).values(), strict=True)]
        return dataclasses.replace(form, items=items)
    if isinstance(form, Carried) and isinstance(other, Carried):
        both = form.kinds | other.kinds
        form, other = dataclasses.replace(form, kinds=both), dataclasses.replace(other, kinds=both)
        if form.is_number and other.is_number:
            return dataclasses.replace(form, dtype=numbers.widest(form.dtype, other.dtype))
        number, tensor = (form, other) if form.is_number else (other, form)
        if form == other or (number.is_number and numbers.beside(number.dtype, tensor.dtype) is tensor.dtype):
            return tensor
        if not number.is_number and form.ndim == other.ndim and (dtype := common_dtype(form.dtype, other.dtype)):
            return dataclasses.replace(form, dtype=dtype)
    raise _Conflict(f"is {_describe(form)} on one path and {_describe(other)} on another")


def _describe(form: Form) -> str:
    if isinstance(form, Carried):
        return f"a Python {form.dtype.kind}" if form.is_number else f"a {form.dtype} tensor of shape {list(form.shape)}"
    if isinstance(form, Nest):
        return f"a {form.kind.__name__} of {list(form.keys) if issubclass(form.kind, dict) else len(form.keys)}"
    assert isinstance(form, Fixed)
    return repr(form.value) if isinstance(form.value, (str, type(None))) else f"one {type(form.value).__name__}"


def join(form: Form, value: Any, outside: Block, name: str, line: Line) -> Form:
    """Widen `form` to cover a further path's value. `outside` is the block where the paths meet."""
    if value is DEAD or isinstance(form, Unusable):
        return form
    if isinstance(value, Unusable):
        return value
    if form is not None and (value is MISSING) != (form == Fixed(MISSING)):
        return Unusable(name, line)
    try:
        return _join(form, value, outside)
    except _Conflict as conflict:
        return Unusable(name, line, str(conflict))


def leaves(form: Form, value: Any) -> Iterator[Any]:
    """The tensors that a region yields for one path's value."""
    if isinstance(form, Nest):
        parts = {} if value is DEAD else _parts(value) or {}
        for key, item in zip(form.keys, form.items, strict=True):
            yield from leaves(item, parts.get(key, DEAD))
    elif isinstance(form, Carried):
        shape = [abs(size) for size in form.shape]
        if value is DEAD:
            yield roles.full(shape, 0, form.dtype)
        elif numbers.is_number(value):
            current().left_numpy |= isinstance(value, np.number) and not isinstance(value, float)
            scalar = kinds.in_tensors_place(value, form.dtype)
            yield _C_ops.assign(_C_ops.expand(scalar, shape)) if shape else scalar
        else:
            yield value if value.dtype is form.dtype else roles.cast(value, form.dtype)
        if len(form.kinds) > 1:
            yield kinds.tag_of(0 if value is DEAD else value)


def rebuild(form: Form, results: Iterator[Any]) -> Any:
    if isinstance(form, Carried):
        value = numbers.marked(next(results)) if form.is_number else next(results)
        return kinds.tagged(value, next(results), form.kinds) if len(form.kinds) > 1 else value
    if not isinstance(form, Nest):
        return form.value if isinstance(form, Fixed) else form
    items, kind = [rebuild(item, results) for item in form.items], form.kind
    if issubclass(kind, (list, tuple)):
        return kind(*items) if hasattr(kind, "_fields") else kind(items)
    twin = copy.copy(form.sample)
    parts: collections.abc.MutableMapping[Any, Any] = twin if isinstance(twin, dict) else vars(twin)
    parts.update(zip(form.keys, items, strict=True))
    current().made[id(twin)] = twin
    return twin


def protect_copies(form: Form, merged: Any, sources: list[Any], older: Any) -> None:
    """A merged container is a copy. If it may stand for one with another name, a change to either would be lost."""
    if not isinstance(form, Nest):
        return
    trace, sources = current(), [source for source in sources if source is not DEAD]
    aliases = [source for source in sources if id(source) in older or id(source) in trace.protected]
    for container in [merged, *aliases] if aliases and isinstance(merged, (list, dict)) else ():
        trace.protect(container, "a tensor condition decides whether another variable holds it too")
    for key, item in zip(form.keys, form.items, strict=True):
        inner = [(_parts(source) or {})[key] for source in (merged, *sources)]
        protect_copies(item, inner[0], inner[1:], older)
