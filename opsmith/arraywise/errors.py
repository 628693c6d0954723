"""What tracing a body raises."""

from __future__ import annotations

import dis
import traceback
from types import CodeType, FrameType
from typing import cast

from opsmith.runtime.compiler.source import point_at
from opsmith.runtime.core.user_lines import is_generated, is_library_file
from opsmith.runtime.tensor import TensorBase


class TraceError(TypeError):
    """A body does something that works in NumPy, but cannot be part of an op."""


class NeedsValue(BaseException):
    """A body looks at a run-time float, and so has to be traced again with the number itself.

    It is no `Exception`, so that neither the body nor NumPy takes it for a failure that it can handle.
    """

    def __init__(self, tensor: TensorBase) -> None:
        self.tensor = tensor  # the float, or what was computed from it


def unsupported(name: str) -> TraceError:
    return TraceError(f"{name} is not supported in an @arraywise body; docs/arraywise.md lists what is")


def at_author_line(error: Exception, body: CodeType | None) -> Exception:
    """The error with the innermost line of the author's code in its message, unless that line raised it itself."""
    frames = list(traceback.walk_tb(error.__traceback__))
    own = [(f, line) for f, line in frames if not (is_library_file(f.f_code.co_filename) or is_generated(f.f_globals))]
    if own:
        filename, line = own[-1][0].f_code.co_filename, own[-1][1]
    elif body is not None and not is_library_file(body.co_filename):  # it came from a result
        filename, line = body.co_filename, body.co_firstlineno
    else:
        return error
    if own and own[-1] == frames[-1] and _is_at_raise(own[-1][0]):
        return error
    message = point_at(filename, line, str(error))
    if type(error).__module__.startswith("numpy"):  # those make their own text, to which nothing can be added
        kind = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
        return cast(Exception, kind(message)).with_traceback(error.__traceback__)
    error.args = (message,)
    return error


def _is_at_raise(frame: FrameType) -> bool:
    return dis.opname[frame.f_code.co_code[frame.f_lasti]] in ("RAISE_VARARGS", "RERAISE")
