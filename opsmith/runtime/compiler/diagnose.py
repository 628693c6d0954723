"""Boils Numba's long errors down to the author's line and the cause."""

from __future__ import annotations

import re
import traceback
import types

from opsmith.runtime.compiler.source import point_at
from opsmith.runtime.core.errors import KernelCompileError

_PLACE = re.compile(r'File "([^"]+)", line (\d+)|During: [^\n]* at (\S+) \((\d+)\)')
_NOISE = re.compile(r"Failed in \w+ mode pipeline|^Internal error|^Pass |^$")
_NO_MATCH = re.compile(r">>> (?:<unknown function>|(\w+))(\(.*\))")


def explain(error: Exception, function: types.FunctionType, label: str) -> KernelCompileError:
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    code = function.__code__
    places = [(m[1] or m[3], int(m[2] or m[4])) for m in _PLACE.finditer(text)] + _places_being_typed(error)
    # The first place is the innermost: in a helper, if that is where the fault lies.
    ours = (place for place in places if not re.search(r"[/\\]numba[/\\]|^<(?!ipython)|^unknown location", place[0]))
    filename, line = next(ours, (code.co_filename, code.co_firstlineno))
    cause = next((s for s in map(str.strip, text.splitlines()) if not _NOISE.search(s)), type(error).__name__)
    if cause.startswith("No implementation") and (call := _NO_MATCH.search(text)):
        cause = f"there is no {call[1] or 'such function for '}{call[2]}"
    return KernelCompileError(point_at(filename, line, f"{label} does not compile: {cause}"))


def _places_being_typed(error: Exception) -> list[tuple[str, int]]:
    """numba-cuda lets some of Numba's errors through with no place, but its frames still know where they were."""
    holders = (frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__))
    places = (getattr(holder, "loc", None) for holder in holders)
    return [(place.filename, place.line) for place in places if place is not None and place.line][::-1]
