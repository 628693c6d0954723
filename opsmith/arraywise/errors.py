"""What tracing a body raises."""

from __future__ import annotations

import traceback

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


def add_author_line(error: Exception) -> None:
    """Put the innermost line of the author's code in the message, unless that line raised the error itself."""
    frames = list(traceback.walk_tb(error.__traceback__))
    own = [(f, line) for f, line in frames if not (is_library_file(f.f_code.co_filename) or is_generated(f.f_globals))]
    if not own or (own[-1] == frames[-1] and not isinstance(error, TraceError)) or len(error.args) != 1:
        return
    frame, line = own[-1]
    if f"{frame.f_code.co_filename}:{line}" not in str(error):
        error.args = (point_at(frame.f_code.co_filename, line, str(error)),)
