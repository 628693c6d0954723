"""Errors that depend on a tensor, and so are raised when the program runs."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

from opsmith import _C_ops
from opsmith.jit.conversion.errors import ConversionError, Line, refusal, user_line
from opsmith.jit.conversion.state import current
from opsmith.runtime import dtypes
from opsmith.runtime.ir import control
from opsmith.runtime.ir.builder import appending_to, emit
from opsmith.runtime.ir.builtin import HostOp
from opsmith.runtime.ir.core import Operation, Program, Value
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.tensor import TensorBase

_EFFECTS = frozenset(["SideEffectTrait", "RandomTrait"])


class Handler(NamedTuple):
    """A try statement, or `contextlib.suppress`, around some of the program's ops."""

    line: Line
    catches: tuple[type[BaseException], ...]


def checked(value: Any, fails: TensorBase, error: Exception) -> Any:
    """`value`, for use after the program has raised `error` if `fails` is set."""
    if not current().calls_python:  # a saved model has only ops, of which this one raises ZeroDivisionError
        one = 1 // _C_ops.cast(_C_ops.logical_not(fails), dtypes.int64)
        return _C_ops.where(one == 1, value, value)
    if isinstance(error, ConversionError):
        current().can_refuse = True
    else:
        error.add_note(str(user_line().error("raised here")))
    failing, passing = control.new_region(), control.new_region()
    with appending_to(failing):
        emit(HostOp(_Check(error), []))
    control.build_if(cast(Value, fails), failing, [], passing, [])
    return value


def refused(value: Any, fails: TensorBase, message: str) -> Any:
    return checked(value, fails, refusal(message))


class _Check(NamedTuple):
    error: Exception | None

    def __call__(self, *_: object) -> None:
        if self.error is not None:
            raise copy.copy(self.error)


def has_effects(program: Program) -> bool:
    """Whether it prints, draws random numbers or the like."""
    return any(
        not isinstance(op.function, _Check) if isinstance(op, HostOp) else not _EFFECTS.isdisjoint(op.definition.traits)
        for op in program.global_block().walk()
        if isinstance(op, (HostOp, SpecOp))
    )


def note_handler(handler: Handler, ops: Sequence[Operation]) -> None:
    """A program cannot resume at an except clause. So `ops` must run, and a failure that it catches is refused."""
    trace = current()
    if not (ops and trace.calls_python):
        return
    trace.passed_handlers.append(handler)
    trace.can_refuse = True
    if any(issubclass(kind, handler.catches) for kind in (IndexError, ZeroDivisionError, ValueError)):
        results = [value for op in ops if isinstance(op, SpecOp) for value in op._results]
        unused = [value for value in results if value.use_empty() and hasattr(value.type, "dtype")]
        if unused:
            emit(HostOp(_Check(None), unused))


def uncaught(handlers: Sequence[Handler], error: Exception) -> ConversionError | None:
    """The refusal for a run's error, if the eager function might have caught it."""
    for line, catches in handlers:
        if isinstance(error, catches) and not isinstance(error, ConversionError):
            return line.error(f"the program raised {error!r}, which this statement cannot catch; test for it with if")
    return None
