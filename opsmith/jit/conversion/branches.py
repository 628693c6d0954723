"""If statements, conditional expressions, the boolean operators and assert."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from opsmith import _C_ops
from opsmith.jit.conversion import checks, host, numbers
from opsmith.jit.conversion.errors import as_refusal, refusal, user_line
from opsmith.jit.conversion.frames import ONWARD, Frame, Live
from opsmith.jit.conversion.protocols import binary, python_truth
from opsmith.jit.conversion.state import active, current, is_traced
from opsmith.runtime import dtypes
from opsmith.runtime.core.nesting import flatten_nest
from opsmith.runtime.ir.builder import current_block

Thunk = Callable[[], Any]


def truth(value: Any) -> Any:
    return numbers.item(value, dtypes.bool_) if is_traced(value) else python_truth(value)


def negation(value: Any) -> Any:
    return numbers.marked(_C_ops.logical_not(truth(value))) if is_traced(value) else not python_truth(value)


def known(value: Any) -> bool:
    """A condition that only Python can act on."""
    if is_traced(value):
        where = "a comprehension, a match, a generator, or a function that uses locals() or jumps out of a finally"
        raise refusal(f"a tensor cannot be a condition in {where}")
    return python_truth(value)


def branch(frame: Frame, condition: Any, then: Thunk, otherwise: Thunk | None, live: Live) -> None:
    if is_traced(condition):
        frame.fork(condition, then, otherwise or (lambda: None), live)
    elif python_truth(condition):
        then()
    elif otherwise is not None:
        otherwise()


def choose(condition: Any, then: Thunk, otherwise: Thunk) -> Any:
    if not is_traced(condition):
        return (then if python_truth(condition) else otherwise)()
    frame, frames = Frame(), current().frames
    frame.cells = frames[-1].cells if frames else {}  # which `:=` may assign
    return frame.fork(condition, then, otherwise, None)


def junction(is_and: bool, first: Thunk, *others: Thunk) -> Any:
    value = first()
    if not others:
        return value
    paths = (lambda: junction(is_and, *others), lambda: value)
    return choose(value, *(paths if is_and else paths[::-1]))


def chain(names: tuple[str, ...], left: Any, following: Thunk, *others: Thunk) -> Any:
    right = following()
    result = binary(names[0], left, right)
    return choose(result, lambda: chain(names[1:], right, *others), lambda: result) if others else result


def check(condition: Any, message: Thunk | None) -> None:
    def fail() -> None:
        raise host.raising(AssertionError(*([message()] if message else [])))

    choose(condition, lambda: None, fail)


@contextmanager
def catching(*clauses: Thunk) -> Iterator[None]:
    """The body of a try statement. Each of `clauses` gives what one except clause catches."""
    if (trace := active()) is None:
        yield
        return
    line, block = user_line(), current_block()
    start = len(block._ops)
    trace.handlers += 1
    try:
        yield
    finally:
        trace.handlers -= 1
    catches: list[Any] = []
    for clause in clauses:
        with suppress(NameError, AttributeError):  # Python would not have evaluated it yet
            catches += flatten_nest(clause())[0]
    checks.note_handler(checks.Handler(line, tuple(catches)), block._ops[start:])


def caught(frame: Frame | None) -> None:
    """Starts an except clause, which must not see what the eager code would not have raised."""
    if active() and (error := as_refusal(sys.exception())):
        raise error
    if frame is not None:
        frame.set_jump(ONWARD)
