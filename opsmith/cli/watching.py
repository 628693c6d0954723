"""Repeats an action whenever a spec or kernel file changes.

It polls: a library has few files, and this works alike on every system and file system.
"""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from opsmith.codegen.errors import UsageError
from opsmith.codegen.library.layout import find_layout

_INTERVAL = 0.15  # seconds
_Snapshot = dict[Path | str, tuple[int, ...]]


def watch(paths: Sequence[Path], action: Callable[[], object]) -> None:
    """Run `action` now and after each change, until Ctrl-C."""
    with contextlib.suppress(KeyboardInterrupt):
        print(f"Watching {', '.join(map(str, paths))}; Ctrl-C stops.", flush=True)
        seen = _snapshot(paths)
        while True:
            action()
            sys.stdout.flush()
            seen = _next_change(paths, seen)


def _next_change(paths: Sequence[Path], seen: _Snapshot) -> _Snapshot:
    """Wait until the files differ from `seen` and are at rest, since an editor may save in several steps."""
    previous = seen
    while True:
        time.sleep(_INTERVAL)
        current = _snapshot(paths)
        if current == previous != seen:
            return current
        previous = current


def _snapshot(paths: Sequence[Path]) -> _Snapshot:
    try:
        return {path: _state(path) for path in _sources(paths)}
    except (UsageError, OSError) as error:  # a state like any other, which the action will report
        return {str(error): ()}


def _sources(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        if path.is_dir():
            layout = find_layout(path)
            yield from (*layout.spec_files(), *layout.kernel_files().values())
        else:
            yield path


def _state(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino
