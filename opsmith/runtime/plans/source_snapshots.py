"""The text of kernel files as they were imported. Kernels compile on first use, and the file may have changed."""

from __future__ import annotations

import linecache
import time
import types
import weakref

_lines: dict[str, list[str]] = {}
marked_at: weakref.WeakKeyDictionary[types.FunctionType, int] = weakref.WeakKeyDictionary()


def remember_source(function: types.FunctionType) -> None:
    _lines[function.__code__.co_filename] = _current(function)
    marked_at[function] = time.monotonic_ns()


def candidate_sources(function: types.FunctionType) -> list[str]:
    """The texts that the function may have been compiled from."""
    texts = ("".join(lines) for lines in (_lines.get(function.__code__.co_filename, []), _current(function)))
    return [text for text in texts if text]


def _current(function: types.FunctionType) -> list[str]:
    linecache.checkcache(function.__code__.co_filename)
    return linecache.getlines(function.__code__.co_filename, function.__globals__)
