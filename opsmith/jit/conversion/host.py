"""What Python does each time the program runs: printing, logging and raising."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from opsmith.jit.conversion import arrays, numbers
from opsmith.jit.conversion.errors import raised_at, refusal
from opsmith.jit.conversion.state import active, current
from opsmith.jit.conversion.watching import Depth, watch
from opsmith.runtime.core.nesting import flatten_nest, rebuild_nest
from opsmith.runtime.ir.builder import adopt, emit
from opsmith.runtime.ir.builtin import HostOp
from opsmith.runtime.tensor import TensorBase

_CONVERSIONS: dict[int, Callable[[Any], Any]] = {-1: lambda x: x, ord("s"): str, ord("r"): repr, ord("a"): ascii}


class Field(tuple[Any, ...]):
    """A value in an f-string, with its conversion and its format."""

    _fields = ("value", "conversion", "spec")  # so that it nests as a named tuple does

    def __new__(cls, *parts: Any) -> Any:
        return super().__new__(cls, parts)

    def __str__(self) -> str:
        value, conversion, spec = self
        return format(_CONVERSIONS[conversion](value), spec)


class Text(list[Any]):
    """An f-string that waits for its tensors."""

    def __str__(self) -> str:
        return "".join(map(str, self))


def holds_tensors(thing: Any) -> bool:
    trace = active()
    return trace is not None and any(isinstance(leaf, TensorBase) for leaf in flatten_nest(thing)[0])


def text(*parts: Any) -> Any:
    return Text(parts) if holds_tensors(parts) else str(Text(printable(parts)))


def printable(value: Any) -> Any:
    if holds_tensors(value):
        raise refusal("a tensor has no text until the program runs; pass it, or an f-string, straight to print")
    if trace := active():
        watch(trace, value, Depth.ALL)
    return value


def call_later(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
    leaves, nesting = flatten_nest(arrays.with_elements((args, kwargs)))
    places = {at: numbers.is_symbolic(leaf) for at, leaf in enumerate(leaves) if isinstance(leaf, TensorBase)}
    tracked = [leaves[at]._tracked for at in places]

    def run(*tensors: Any) -> None:
        filled = list(leaves)
        for (at, is_number), tensor, has_gradient in zip(places.items(), tensors, tracked, strict=True):
            filled[at] = shown = tensor.item() if is_number else tensor.detach()
            if has_gradient:
                shown.stop_gradient = False
        positional, keywords = rebuild_nest(nesting, filled)
        function(*(str(item) if isinstance(item, Text) else item for item in positional), **keywords)

    emit(HostOp(run, [adopt(leaves[at]) for at in places]))


def raising(error: Any) -> Any:
    """Note the exception of a raise statement, to tell it from one that building the program causes."""
    if active() is None:
        return error
    error = error() if isinstance(error, type) and issubclass(error, BaseException) else error
    current().raised[id(error)] = error
    return error


@dataclass
class _Raise:
    error: BaseException
    note: str

    def __call__(self, *args: Any) -> None:
        error = type(self.error).__new__(type(self.error))
        vars(error).update(vars(self.error))
        error.args, error.__notes__ = args, [self.note]
        raise error


def raise_later(error: BaseException) -> None:
    call_later(_Raise(error, str(raised_at(error).error("raised here"))), *error.args)
