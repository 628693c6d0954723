"""The rules of mixed precision. They read an op's class from its spec, and serve eager mode and programs alike."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from typing import Any

from opsmith.runtime.core.caching import remember
from opsmith.runtime.core.mode import casting, mode
from opsmith.runtime.core.roles import roles
from opsmith.runtime.dtypes import DType, float16, float32, float64
from opsmith.runtime.ops.definition import OpDefinition
from opsmith.runtime.plans.marks import Elementwise
from opsmith.runtime.tensor import TensorBase

LEVELS = ("O0", "OD", "O1", "O2")


class Policy:
    """What one `auto_cast` block asks for. Equal settings are one object, which can therefore key a cache."""

    def __init__(self, level: str, dtype: DType, promote: bool, white: frozenset[str], black: frozenset[str]) -> None:
        self.level, self.dtype, self.promote, self.white, self.black = level, dtype, promote, white, black
        self.is_on = level != "O0"
        self._casts: dict[Any, tuple[tuple[int, DType], ...]] = {}
        self._listed: dict[OpDefinition, str | None] = {}

    def class_of(self, op: OpDefinition) -> str | None:
        """The class that a custom list or the spec gives the op. None means that it follows its inputs."""
        if op not in self._listed:
            is_white, is_black = not self.white.isdisjoint(op.names), not self.black.isdisjoint(op.names)
            self._listed[op] = "white" if is_white else "float32" if is_black else op.amp
        return self._listed[op]

    def cast(self, op: OpDefinition, arguments: Sequence[Any]) -> Sequence[Any]:
        """The arguments with which an out-of-place call runs."""
        kinds = input_dtypes(op, arguments)
        key = (op, *kinds)
        casts = self._casts.get(key)
        if casts is None:
            casts = remember(self._casts, key, tuple(casts_to(self.target(op, kinds), op, kinds)), 4096)
        return apply_casts(casts, arguments) if casts else arguments

    def target(self, op: OpDefinition, kinds: Sequence[Any], wholes: Sequence[OpDefinition] = ()) -> DType | None:
        """The dtype that the op is to run in, given that of each input. None leaves the call alone.

        `wholes` are the ops that it is a part of, outermost first. The first with a class lends it that.
        """
        return self.dtype_for(op, {kind for _, kind in _floats(op, kinds, kept=False)}, wholes)

    def dtype_for(self, op: OpDefinition, found: Set[DType], wholes: Sequence[OpDefinition] = ()) -> DType | None:
        """The same, given the dtypes of the float inputs that have a say."""
        amp_class = self.class_of(op)
        if amp_class != "none":
            amp_class = next((outer for outer in map(self.class_of, wholes) if outer), amp_class)
        if amp_class == "none" or op.has_views or not found or float64 in found:
            return None
        if amp_class == "white":
            dtype = self.dtype
        elif amp_class == "float32" or self.level == "OD" or (amp_class == "black" and self.level == "O1"):
            dtype = float32
        elif self.promote:
            dtype = next(iter(found)) if len(found) == 1 else float32
        else:
            dtype = self.dtype
        return next((choice for choice in (dtype, float32) if _has_kernel(op, choice)), None)


policy = functools.cache(Policy)
OFF = policy("O0", float16, True, frozenset(), frozenset())


def input_dtypes(op: OpDefinition, arguments: Sequence[Any]) -> list[Any]:
    """A dtype for each tensor, a tuple for a list, and None for anything else, which the op itself will judge.

    A tensor that stands for a Python number has None too: it has no say in the op's dtype, and is never rounded.
    """
    return [
        (None if value._is_number else value.dtype) if isinstance(value, TensorBase) else _item_dtypes(value)
        for value in arguments[: len(op.inputs)]
    ]


def _item_dtypes(value: Any) -> tuple[DType, ...] | None:
    is_list = isinstance(value, (list, tuple)) and all(isinstance(item, TensorBase) for item in value)
    return tuple([item.dtype for item in value]) if is_list else None


def _floats(op: OpDefinition, kinds: Sequence[Any], *, kept: bool) -> Iterator[tuple[int, DType]]:
    """The position and dtype of each float input whose elements are read: those that may stay float32, or the rest."""
    pinned = _pinned(op)
    for position, (spec, kind) in enumerate(zip(op.inputs, kinds, strict=True)):
        if not spec.shape_only and spec.name not in pinned and (spec.amp_keep or spec.scalar) == kept:
            items = kind if isinstance(kind, tuple) else () if kind is None else (kind,)
            yield from ((position, item) for item in items if item.kind == "float")


def _pinned(op: OpDefinition) -> set[Any]:
    """The inputs for which an elementwise body demands one dtype."""
    body, function = op.implementation() if op.kernels else (None, None)
    if function is None or not isinstance(body, Elementwise):
        return set()
    return {name for name, own in zip(function.parameters, body.parameters, strict=False) if own in body.fixed}


def _has_kernel(op: OpDefinition, dtype: DType) -> bool:
    return not op.kernels or dtype in op.implementation()[0].dtypes


def casts_to(dtype: DType | None, op: OpDefinition, kinds: Sequence[Any]) -> list[tuple[int, DType]]:
    """The position of each input that needs a cast if the op is to run in `dtype`, with that dtype."""
    if dtype is None:
        return []
    positions = {at for at, kind in _floats(op, kinds, kept=False) if kind is not dtype}
    positions |= {at for at, kind in _floats(op, kinds, kept=True) if kind.is_half and kind is not dtype}
    return [(position, dtype) for position in sorted(positions)]


def apply_casts(casts: Iterable[tuple[int, DType]], arguments: Sequence[Any]) -> list[Any]:
    arguments = list(arguments)
    for position, dtype in casts:
        value = arguments[position]
        if isinstance(value, TensorBase):
            arguments[position] = roles.cast(value, dtype)
        else:
            arguments[position] = [
                x if x.dtype is dtype or x.dtype.kind != "float" else roles.cast(x, dtype) for x in value
            ]
    return arguments


class _Wholes(threading.local):
    ops: tuple[OpDefinition, ...] = ()  # those whose parts are being added to a program, outermost first


wholes = _Wholes()


def is_cast_whole(op: OpDefinition) -> bool:
    """Whether an op that is made of other ops has a class of its own, which then stands in for theirs.

    For a program that is built outside `auto_cast`, a later policy will decide.
    """
    if mode.amp is None:
        return getattr(mode.handler, "makes_variables", False) and op not in wholes.ops
    return mode.amp.is_on and mode.amp.class_of(op) is not None


def cast_whole(op: OpDefinition, binding: Callable[..., Any], *arguments: Any) -> Any:
    if mode.amp is None:
        outer, wholes.ops = wholes.ops, (*wholes.ops, op)
        try:
            return binding(*arguments)
        finally:
            wholes.ops = outer
    fitted = mode.amp.cast(op, arguments)
    with casting(OFF):
        return binding(*fitted)


def common_dtype(a: DType, b: DType) -> DType | None:
    """Where two paths of a program meet, the dtype that holds both exactly, if only AMP can have set them apart."""
    is_amp = mode.amp is not None and mode.amp.is_on and all(x is float32 or x.is_half for x in (a, b))
    return a if a is b else float32 if is_amp else None
