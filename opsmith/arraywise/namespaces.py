"""Gives a body, and the helpers that it calls, a NumPy whose creation functions are traced too.

NumPy hands a call over only if an argument is traced, which `np.arange(n)` has none of. So each function is copied with
other globals, and the author's modules and NumPy itself stay as they are. Code that this does not reach, such as a
class's methods, makes real arrays. Those become constants, and the result is the same.
"""

from __future__ import annotations

import builtins
import copy
import dis
import functools
import math
import operator
import random
import types
from collections.abc import Callable, Iterator, Sized
from typing import NoReturn, cast

import numpy as np

from opsmith.arraywise.array import Array, TracedNumber, as_array, map_nested, traced_in
from opsmith.arraywise.dispatch import dispatch, from_numpy
from opsmith.arraywise.errors import TraceError
from opsmith.arraywise.joining import Joiner
from opsmith.arraywise.table import TABLE
from opsmith.arraywise.terms import Source
from opsmith.runtime.core.user_lines import is_library_file
from opsmith.runtime.plans.marks import Marked

_NO_RANDOM = "np.random is not supported in an @arraywise body, nor is random; pass the random numbers as an input"


def with_traced_numpy(function: Callable[..., object]) -> Callable[..., object]:
    return cast(Callable[..., object], _Translator().translate(function))


class _Translator:
    def __init__(self) -> None:
        self._copies: dict[types.FunctionType, types.FunctionType] = {}
        self._builtins = vars(builtins) | _BUILT_INS | {"__import__": self._import}
        self._containers: dict[int, object] = {}

    def translate(self, value: object) -> object:
        if isinstance(value, np.ndarray):
            return from_numpy(value, "an array from outside the body")
        if _is_random(value):
            return _Random()
        if isinstance(value, types.ModuleType):
            is_ours = value is math or value.__name__.partition(".")[0] in ("numpy", "opsmith")
            is_authors = not is_library_file(getattr(value, "__file__", None) or "<frozen>")
            return _Module(value, self.translate) if is_ours or is_authors else value
        if isinstance(value, (dict, list, tuple)):
            return self._container(value) if _reaches_numpy(value, set()) else value
        if value is np.r_ or value is np.c_:
            return Joiner(as_columns=value is np.c_)
        module = _module_of(value)
        if isinstance(value, Marked):
            return self.translate(value.function)
        if hasattr(value, "cache_clear") and isinstance(
            inner := getattr(value, "__wrapped__", None), types.FunctionType
        ):
            return self.translate(inner) if _is_authors(inner) else value  # a cache would keep traced values
        if isinstance(value, functools.partial):
            keywords = {name: self.translate(item) for name, item in value.keywords.items()}
            return functools.partial(self._callable(value.func), *map(self.translate, value.args), **keywords)
        if isinstance(value, np.ufunc):
            return _ufunc(value)
        for method in _methods_of(value):
            _refuse_random(method)
        if not callable(value) or isinstance(value, type):
            return value
        if isinstance(value, types.FunctionType) and _is_authors(value):
            return self._copies.get(value) or self._copy(value)
        if module.partition(".")[0] == "numpy" or (module.partition(".")[0] in ("math", "opsmith") and value in TABLE):
            return functools.partial(dispatch, value)
        return value

    def _callable(self, function: object) -> Callable[..., object]:
        return cast(Callable[..., object], self.translate(function))

    def _container(self, value: dict[object, object] | list[object] | tuple[object, ...]) -> object:
        """A copy of a table of helpers or arrays, such as activations or codebooks by name."""
        if id(value) not in self._containers:
            self._containers[id(value)] = value  # which is what it finds where it holds itself
            if isinstance(value, dict):
                copied = copy.copy(value)
                copied.update({key: self.translate(item) for key, item in value.items()})
                self._containers[id(value)] = copied
            else:
                self._containers[id(value)] = map_nested(self.translate, value)
        return self._containers[id(value)]

    def _copy(self, function: types.FunctionType) -> types.FunctionType:
        names = _globals_read(function.__code__)
        if names is None:
            _refuse_random(function)
            return function
        namespace = function.__globals__ | {"__builtins__": self._builtins}
        old_cells = function.__closure__ or ()
        cells = tuple(types.CellType() if self._may_change(cell) else cell for cell in old_cells)
        twin = self._copies[function] = types.FunctionType(function.__code__, namespace, None, None, cells)
        vars(twin).update(vars(function))
        # Only now that the copy is known, as helpers may call each other.
        namespace.update({name: self.translate(namespace[name]) for name in names if name in namespace})
        for old, new in zip(old_cells, cells, strict=True):
            if new is not old:
                new.cell_contents = self.translate(old.cell_contents)
        twin.__defaults__ = tuple(map(self.translate, function.__defaults__ or ()))
        twin.__kwdefaults__ = {name: self.translate(item) for name, item in (function.__kwdefaults__ or {}).items()}
        return twin

    @staticmethod
    def _may_change(cell: types.CellType) -> bool:
        """Other cells stay shared, so that `nonlocal` works."""
        try:
            value = cell.cell_contents
        except ValueError:
            return False
        return _reaches_numpy(value, set())

    def _import(self, name: str, *args: object, **kwargs: object) -> object:
        return self.translate(__import__(name, *args, **kwargs))  # type: ignore[arg-type]


class _Module:
    def __init__(self, module: types.ModuleType, translate: Callable[[object], object]) -> None:
        self.__module, self.__translate = module, translate

    def __getattr__(self, name: str) -> object:
        return self.__translate(getattr(self.__module, name))


class _Ufunc:
    """NumPy does not look for traced arrays inside a list, as in `np.maximum.reduce([a, b])`."""

    def __init__(self, ufunc: np.ufunc) -> None:
        self.__ufunc = ufunc

    def __call__(self, *args: object, **kwargs: object) -> object:
        return self.__getattr__("__call__")(*args, **kwargs)  # type: ignore[operator]

    def __getattr__(self, name: str) -> object:
        found = getattr(self.__ufunc, name)

        def call(*args: object, **kwargs: object) -> object:
            is_joined = [isinstance(x, (list, tuple)) and any(True for _ in traced_in(x)) for x in args]
            operands = [as_array(x) if flag and name != "at" else x for x, flag in zip(args, is_joined, strict=True)]
            return map_nested(from_numpy, found(*operands, **kwargs))

        return call if callable(found) else found

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.__ufunc

    def __hash__(self) -> int:
        return hash(self.__ufunc)


_ufunc = functools.cache(_Ufunc)


class _Random:
    """Numbers drawn while tracing would be the same on every call."""

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise TraceError(_NO_RANDOM)

    def __getattr__(self, name: str) -> _Random:
        return self


def _is_random(value: object) -> bool:
    if isinstance(value, types.ModuleType):
        return value is random or value.__name__.startswith("numpy.random")
    owner = getattr(value, "__self__", value) if callable(value) else value
    return isinstance(owner, random.Random) or _module_of(value).startswith("numpy.random")


def _methods_of(value: object) -> Iterator[types.FunctionType]:
    """The author's methods of a class, of an instance, or of the owner of a bound method."""
    owner = value.__self__ if isinstance(value, types.MethodType) else value
    for kind in (owner if isinstance(owner, type) else type(owner)).__mro__:
        for name, member in vars(kind).items():
            method = getattr(member, "__func__", member) if isinstance(member, (staticmethod, classmethod)) else member
            has_run = name in ("__init__", "__post_init__") and not isinstance(owner, type)
            if isinstance(method, types.FunctionType) and _is_authors(method) and not has_run:
                yield method


def _refuse_random(function: types.FunctionType) -> None:
    """For code that runs with its own globals, where a draw could not be noticed."""
    names = {name for code in _nested_code(function.__code__) for name in code.co_names}
    if "random" in names or any(_is_random(function.__globals__.get(name)) for name in names):
        raise TraceError(f"{function.__qualname__} draws random numbers. {_NO_RANDOM}")


def _reaches_numpy(value: object, seen: set[int]) -> bool:
    if not isinstance(value, (dict, list, tuple)):
        return callable(value) or isinstance(value, types.ModuleType) or _module_of(value).startswith("numpy")
    if id(value) in seen:
        return False
    seen.add(id(value))
    items = value.values() if isinstance(value, dict) else value
    return any(_reaches_numpy(item, seen) for item in items if not isinstance(item, (type, np.generic, np.dtype)))


def _module_of(value: object) -> str:
    owner = getattr(value, "__self__", None) if callable(value) else None
    if owner is not None and type(owner).__module__.startswith("numpy.random"):
        return "numpy.random"
    return str(getattr(value, "__module__", None) or type(value).__module__)


def _is_authors(function: types.FunctionType) -> bool:
    is_built_in_body = str(function.__module__).startswith("opsmith.kernels.")
    return is_built_in_body or not is_library_file(function.__code__.co_filename)


@functools.lru_cache(1024)
def _globals_read(code: types.CodeType) -> frozenset[str] | None:
    """None if it assigns to a global, which a copy's caller would not see."""
    steps = [step for part in _nested_code(code) for step in dis.get_instructions(part)]
    if any(step.opname in ("STORE_GLOBAL", "DELETE_GLOBAL") for step in steps):
        return None
    return frozenset(step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))


def _nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested_code(constant)


def _len(value: Sized) -> int:
    """Unlike `len`, it may give a size that is not known yet."""
    return value.shape[0] if isinstance(value, Array) and value.ndim else len(value)


def _isinstance(value: object, kinds: type | tuple[type, ...]) -> bool:
    if isinstance(value, TracedNumber):
        return issubclass(value.python_type, kinds)
    if isinstance(value, Array):
        return issubclass(value.dtype.type if value.is_scalar else np.ndarray, kinds)
    return isinstance(value, kinds)


class _RangeType(type):
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, range)

    def __call__(cls, *bounds: int) -> range:
        """For an unknown length it is the count of turns that is guessed, as small lengths all fit in one chunk."""
        if len(bounds) < 3 or not any(_is_guessed(bound) for bound in bounds[:2]):
            return range(*bounds)
        start, stop, step = bounds
        first, stride = operator.index(start), operator.index(step)
        return range(first, first + stride * operator.index(-((start - stop) // stride)), stride)


def _is_guessed(number: object) -> bool:
    return isinstance(number, TracedNumber) and number.term.source is Source.UNKNOWN_SIZE and number.symbol is None


_BUILT_INS = {"len": _len, "isinstance": _isinstance, "range": _RangeType("range", (), {})}
