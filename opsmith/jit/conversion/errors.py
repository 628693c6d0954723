"""Errors that point at the user's line."""

from __future__ import annotations

import inspect
import traceback
from typing import Any, NamedTuple

from opsmith.runtime.compiler.source import point_at
from opsmith.runtime.core.mode import Handler
from opsmith.runtime.core.user_lines import is_library_file, user_lines
from opsmith.runtime.ir.core import Value

_DENY_ELEMENTS = (Value._has_no_elements.__name__, Handler.before_host_access.__name__)


class ConversionError(RuntimeError):
    """`to_static` cannot make a program that does what the code does. The message points at the line."""


class Line(NamedTuple):
    file: str
    number: int

    def error(self, message: str) -> ConversionError:
        return ConversionError(point_at(self.file, self.number, message))


def user_line() -> Line:
    """Where the innermost of the user's running functions is."""
    return Line(*next(user_lines(), ("<unknown>", 0)))


def definition_line(function: Any) -> Line:
    """Where a function is defined, or else where the user calls it."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    return (
        user_line()
        if code is None or is_library_file(code.co_filename)
        else Line(code.co_filename, code.co_firstlineno)
    )


def refusal(message: str) -> ConversionError:
    return user_line().error(message)


def raised_at(error: BaseException) -> Line:
    lines = [Line(frame.f_code.co_filename, number) for frame, number in traceback.walk_tb(error.__traceback__)]
    return next((line for line in reversed(lines) if not is_library_file(line.file)), None) or user_line()


def as_refusal(error: BaseException | None) -> ConversionError | None:
    """The ConversionError that an exception amounts to, if the eager code would not have raised it."""
    if error is None or isinstance(error, ConversionError):
        return error
    if any(frame.f_code.co_name in _DENY_ELEMENTS for frame, _ in traceback.walk_tb(error.__traceback__)):
        return raised_at(error).error("Python needs a tensor's elements here, which are unknown until the program runs")
    return None
