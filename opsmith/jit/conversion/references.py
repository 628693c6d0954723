"""Variables, attributes and items. Reading an outer one guards it, and writing one is noted, to be done at each run."""

from __future__ import annotations

import contextlib
import functools
import importlib
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from opsmith import _C_ops
from opsmith.jit.conversion import arrays, calls, facts, kinds, numbers, protocols
from opsmith.jit.conversion.frames import set_cell
from opsmith.jit.conversion.guards import MISSING, PLAIN
from opsmith.jit.conversion.merging import Unusable
from opsmith.jit.conversion.sources import is_users
from opsmith.jit.conversion.state import TraceState, active, cell_value, current, is_traced
from opsmith.jit.conversion.watching import Depth, watch
from opsmith.runtime.core.mode import mode
from opsmith.runtime.ir.core import Value
from opsmith.runtime.tensor import Tensor, TensorBase

_METHODS = (types.FunctionType, types.MethodDescriptorType, types.WrapperDescriptorType, functools.cached_property)
_OF_EAGER_TENSORS = ("name", "persistable", "__class__")  # which a value has too, but with its own answers
_FLAGS = ("stop_gradient", "requires_grad")
_ARRAY_FORM = ("shape", "dtype", "ndim", "size")


def local(value: Any) -> Any:
    if isinstance(value, Unusable):
        raise value.error()
    return value


def reached(names: dict[str, Any]) -> dict[str, Any]:
    if trace := active():
        trace.reach(names)
    return names


def imported(here: Callable[[], None], module: str, names: tuple[str, ...]) -> None:
    """Guard what `from module import names` has read, in the module that the function `here` is from."""
    if trace := active():
        source = importlib.import_module(module, here.__globals__.get("__package__"))
        for name in names:
            trace.reach(trace.guard_attribute(source, name))


class Reference:
    def get(self) -> Any:
        raise NotImplementedError

    def set(self, value: Any) -> None:
        """MISSING deletes it."""
        raise NotImplementedError

    def assign(self, value: Any) -> Any:
        self.set(value)
        return value

    value = property(lambda self: self.get(), lambda self, value: self.set(value), lambda self: self.set(MISSING))


def updater(place: Reference, name: str) -> Callable[[Any], None]:
    """An augmented assignment, which reads its target before it evaluates its right side."""
    old = place.get()
    return lambda operand: place.set(protocols.binary(name, old, operand))


@dataclass
class Variable(Reference):
    reader: Any  # `lambda: name`, which shows whether the name is a global or which cell it is in
    is_inner: bool

    def get(self) -> Any:
        if (trace := active()) is None or self.is_inner:
            return local(self.reader())
        code, cells, names = self.reader.__code__, self.reader.__closure__, self.reader.__globals__
        if cells:
            value = self.reader()
            if (id(cells[0]), code.co_freevars[0]) not in trace.writes:
                trace.reach(trace.guard_attribute(cells[0], "cell_contents"))
        else:
            trace.reach(trace.guard_global(names, code.co_names[0]))
            value = self.reader()
        return _not_advanced(value)

    def set(self, value: Any) -> None:
        code, cells, names = self.reader.__code__, self.reader.__closure__, self.reader.__globals__
        if cells:
            holder, name, old = cells[0], code.co_freevars[0], cell_value(cells[0], MISSING)
            setter = functools.partial(set_cell, holder)
        else:
            holder, name, old = names, code.co_names[0], names.get(code.co_names[0], MISSING)
            setter = functools.partial(set_name, names, name)
        if (trace := active()) is None or self.is_inner:
            setter(value)
        else:
            trace.write(holder, name, value, setter, old)


def set_name(names: dict[str, Any], name: str, value: Any) -> None:
    names[name] = value
    if value is MISSING:
        del names[name]


def set_attribute(owner: Any, name: str, value: Any) -> None:
    if value is not MISSING:
        setattr(owner, name, value)
    else:
        with contextlib.suppress(AttributeError):
            delattr(owner, name)


def _not_advanced(value: Any) -> Any:
    if not is_users(getattr(type(value), "__next__", None)):  # the user's own may have other uses
        current().before_advance(value)
    return value


@dataclass
class Attribute(Reference):
    owner: Any
    name: str

    def _declared(self) -> Any:
        """What the owner's class says about the name."""
        classes = type(self.owner).__mro__
        if isinstance(self.owner, super):
            classes = self.owner.__self_class__.__mro__  # type: ignore[attr-defined]
            classes = classes[classes.index(self.owner.__thisclass__) + 1 :]  # type: ignore[attr-defined]
        return next((vars(kind)[self.name] for kind in classes if self.name in vars(kind)), MISSING)

    def get(self) -> Any:
        owner, name = self.owner, self.name
        if (trace := active()) is None:
            return getattr(owner, name)
        if arrays.is_array(owner):
            return arrays.type_of(owner) if name == "__class__" else getattr(owner, name)
        owner = kinds.with_own_shapes(owner) if isinstance(owner, Value) else owner
        self._before_flag_access()
        if isinstance(owner, TensorBase) and name == "item":
            return functools.partial(numbers.element, owner)
        if isinstance(owner, Value) and name in ("shape", "size") and -1 in owner.shape:
            sizes = range(owner.ndim)
            return (
                [numbers.size_of(owner, at) for at in sizes] if name == "shape" else numbers.item(_C_ops.numel(owner))
            )
        declared, attributes = self._declared(), getattr(owner, "__dict__", {})
        if isinstance(owner, TensorBase) and name not in attributes and is_users(own := _tensor_method(trace, name)):
            return types.MethodType(own, owner)
        if (found := self._of_argument(declared)) is not MISSING:
            return found
        if isinstance(declared, property) and is_users(declared.fget):
            self._guard_class(trace)
            return calls.call(declared.fget, self.owner.__self__ if type(owner) is super else owner)
        if isinstance(declared, functools.cached_property) and name not in attributes:
            self._guard_absent(trace)
            return self.assign(calls.call(declared.func, owner))
        fallback = getattr(type(owner), "__getattr__", None)
        if declared is MISSING and name not in attributes and is_users(fallback):
            self._guard_absent(trace)
            trace.guard_attribute(type(owner), "__getattr__")
            return calls.call(fallback, owner, name)
        if isinstance(owner, TensorBase) and declared is not MISSING:
            return self._of_tensor(trace)
        is_stored = not hasattr(type(declared), "__get__") or isinstance(declared, types.MemberDescriptorType)
        if isinstance(owner, super):
            self._guard_class(trace)
            if isinstance(declared, property):
                return self._computed(trace, self.owner.__self__)
        elif name == "__dict__" and trace.is_outer(owner):
            trace.reach(attributes)
        elif isinstance(owner, np.ndarray) and name in _ARRAY_FORM:
            if trace.is_outer(owner):
                trace.measure(owner)
        elif is_stored or isinstance(declared, (*_METHODS, classmethod)) or hasattr(declared, "__wrapped__"):
            if not isinstance(declared, types.MethodDescriptorType):
                self._guard(trace)
        else:
            return self._computed(trace, owner)
        return _not_advanced(getattr(owner, name))

    def _before_flag_access(self) -> None:
        if self.name in _FLAGS and isinstance(self.owner, Value) and hasattr(mode.handler, "flag_changed"):
            mode.handler.before_flag_access(self.owner)  # type: ignore[union-attr]

    def _of_argument(self, declared: object) -> Any:
        """An attribute that a tensor argument has, and that the value which stands for it lacks."""
        owner, name = self.owner, self.name
        if not facts.is_argument(owner) or name in vars(owner) or callable(vars(Tensor).get(name)):
            return MISSING
        if declared is MISSING or name in _OF_EAGER_TENSORS:
            return facts.ask(owner, lambda tensor: getattr(tensor, name, MISSING))
        return MISSING

    def _guard(self, trace: TraceState) -> None:
        if trace.is_outer(self.owner):
            trace.reach(trace.guard_attribute(self.owner, self.name))
        elif id(self.owner) in trace.made and self.name not in getattr(self.owner, "__dict__", ()):
            self._guard_class(trace)

    def _guard_class(self, trace: TraceState) -> None:
        owner = self.owner
        if isinstance(owner, super):
            owner = super(owner.__thisclass__, owner.__self_class__)  # type: ignore[attr-defined]
        trace.reach(trace.guard_attribute(owner if isinstance(owner, super) else type(owner), self.name))

    def _guard_absent(self, trace: TraceState) -> None:
        self._guard_class(trace)
        if trace.is_outer(self.owner) and hasattr(self.owner, "__dict__") and not isinstance(self.owner, type):
            trace.guard_name(vars(self.owner), self.name)

    def _computed(self, trace: TraceState, instance: object) -> Any:
        """The value of a descriptor that is not converted."""
        if self.name not in ("__class__", "__name__", *getattr(type(instance), "_fields", ())):
            watch(trace, (instance, self._declared()), Depth.OPTIONS)
        value = getattr(self.owner, self.name)
        if isinstance(value, PLAIN) and trace.is_outer(instance):  # it may come from state that is not watched
            trace.guard_attribute(self.owner, self.name)
        return _not_advanced(value)

    def _of_tensor(self, trace: TraceState) -> Any:
        tensor, name = self.owner, self.name
        value = getattr(tensor, name)
        if isinstance(tensor, Tensor) and name != "grad":  # which the tracer follows
            trace.guard_tensor(tensor)
            if not isinstance(value, (TensorBase, list, types.MethodType)):
                trace.reach(trace.guard_attribute(tensor, name))
        return value

    def set(self, value: Any) -> None:
        owner, name, declared, trace = self.owner, self.name, self._declared(), active()
        if trace and value is not MISSING and isinstance(declared, property) and is_users(declared.fset):
            calls.call(declared.fset, owner, value)
        elif isinstance(owner, Tensor) and name == "grad" and value is not MISSING:
            owner.grad = value  # the tracer repeats it, in order with whatever else changes the gradient
        elif trace and trace.is_outer(owner):
            if value is MISSING:
                self.get()
            if isinstance(owner, Tensor):
                trace.guard_tensor(owner)
            is_slot = hasattr(type(declared), "__set__")
            old = getattr(owner, name, MISSING) if is_slot else getattr(owner, "__dict__", {}).get(name, MISSING)
            trace.write(owner, name, value, functools.partial(set_attribute, owner, name), old)
        else:
            if trace:
                trace.before_change(owner)
            if value is (name == "requires_grad"):  # it is to need a gradient
                self._before_flag_access()
            tracked = owner._tracked if isinstance(owner, Value) else None
            delattr(owner, name) if value is MISSING else setattr(owner, name, value)
            if tracked is not None and owner._tracked != tracked and hasattr(mode.handler, "flag_changed"):
                mode.handler.flag_changed(owner)  # type: ignore[union-attr]


def _tensor_method(trace: TraceState, name: str) -> Any:
    """What the Tensor class has under a name. The user may have put a function there, which a program's values lack."""
    if not callable(found := getattr(Tensor, name, None)):
        return None
    trace.guard_attribute(Tensor, name)
    return found


@dataclass
class Item(Reference):
    owner: Any
    key: Any

    def __post_init__(self) -> None:
        if is_traced(self.owner):
            self.owner, self.key = kinds.with_own_shapes(self.owner), arrays.as_tensors(self.key)

    def get(self) -> Any:
        self._check_key()
        if (trace := active()) and type(self.owner) is np.ndarray and trace.is_outer(self.owner) and self._is_basic():
            return self._part_of_array(trace)
        found = protocols.special(self.owner, "__getitem__", self.key)
        return self.owner[self.key] if found is MISSING else found

    def set(self, value: Any) -> None:
        self._check_key()
        name, arguments = ("__delitem__", ()) if value is MISSING else ("__setitem__", (value,))
        if protocols.special(self.owner, name, self.key, *arguments) is not MISSING:
            return
        if (trace := active()) and not isinstance(self.owner, TensorBase):
            trace.before_change(self.owner)
        if value is MISSING:
            del self.owner[self.key]
        else:
            self.owner[self.key] = arrays.as_tensors(value) if is_traced(self.owner) else value

    def _is_basic(self) -> bool:
        parts = self.key if isinstance(self.key, tuple) else (self.key,)
        return all(type(part) in (int, slice, types.NoneType, types.EllipsisType) for part in parts)

    def _part_of_array(self, trace: TraceState) -> Any:
        """Only this part has to be compared at each call."""
        trace.measure(self.owner)
        part = self.owner[self.key]
        if not isinstance(part, np.ndarray) or self.owner.dtype.hasobject:
            trace.guard_contents(self.owner[*np.index_exp[self.key], ...] if np.isscalar(part) else self.owner)
        trace.reach(part)
        return part

    def _check_key(self) -> None:
        if isinstance(self.owner, dict):
            numbers.refuse_as_key(self.key)
            self.key = facts.as_key(self.owner, self.key)
