"""Where the time goes: for each op, as a table and as a Chrome trace."""

from __future__ import annotations

import contextlib
import json
import os
import threading
import time
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from opsmith.gaps import late_names
from opsmith.runtime.core import timeline
from opsmith.runtime.cpu.pool import POOL

__all__ = ["Event", "OpTime", "Profiler", "RecordEvent"]

_UNITS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_running: list[Profiler] = []
_lock = threading.Lock()


class Event(NamedTuple):
    """A launch of an op's kernel, or a `RecordEvent`. Times are in seconds from the profiler's start."""

    name: str
    is_op: bool
    thread: int
    start: float
    duration: float


class OpTime(NamedTuple):
    name: str
    launches: int
    seconds: float


class Profiler:
    """Times every launch in the process, from `start()` to `stop()` or in a `with` block.

    The launches are those of an ordinary run, so fused ops are timed as one. On a GPU it waits for each of them.
    """

    def __init__(self) -> None:
        self._began = 0
        self._events: list[Event] = []
        self._seconds: float | None = None

    def start(self) -> None:
        """Begin afresh. One profiler runs at a time."""
        with _lock:
            if _running:
                raise RuntimeError("a profiler is running already; stop it first")
            _running.append(self)
        timeline.drain()
        self._events, self._seconds, self._began = [], None, time.monotonic_ns()
        timeline.recording.set()
        POOL.log_into(timeline.log().ctypes.data)

    def stop(self) -> None:
        if self not in _running:
            raise RuntimeError("this profiler is not running")
        POOL.log_into(0)
        timeline.recording.clear()
        self._seconds = (time.monotonic_ns() - self._began) / 1e9
        rows, dropped = timeline.drain()
        _running.clear()
        for label, thread, start, end in rows.tolist():
            self._add(timeline.labels[label], True, thread, start, end)
        self._events.sort(key=lambda event: event.start)
        if dropped:
            warnings.warn(f"the profile is full, and lacks the last {dropped:,} launches", RuntimeWarning, 2)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _add(self, name: str, is_op: bool, thread: int, start: int, end: int) -> None:
        self._events.append(Event(name, is_op, thread, (start - self._began) / 1e9, (end - start) / 1e9))

    @property
    def seconds(self) -> float:
        """The length of the profile."""
        if self._seconds is None:
            raise RuntimeError("a profiler has results only once it has been started and stopped")
        return self._seconds

    def events(self) -> list[Event]:
        """All that was recorded, in order of time."""
        _ = self.seconds
        return list(self._events)

    def op_times(self) -> list[OpTime]:
        """The total for each op, the largest first."""
        durations: dict[str, list[float]] = {}
        for event in self.events():
            if event.is_op:
                durations.setdefault(event.name, []).append(event.duration)
        return sorted((OpTime(name, len(x), sum(x)) for name, x in durations.items()), key=lambda row: -row.seconds)

    def summary(self, *, time_unit: str = "ms") -> None:
        """Print `op_times()` as a table, with the time in which no kernel ran."""
        from rich import box
        from rich.console import Console
        from rich.table import Column, Table

        if time_unit not in _UNITS:
            raise ValueError(f"summary: time_unit must be one of {', '.join(_UNITS)}, got {time_unit!r}")
        scale, whole = _UNITS[time_unit], self.seconds
        table = Table(Column("op", overflow="fold"), title="Time by op", box=box.SIMPLE_HEAD)
        for heading in ("launches", f"total {time_unit}", f"each {time_unit}", "share"):
            table.add_column(heading, justify="right")
        for name, launches, seconds in self.op_times():
            times = f"{seconds * scale:,.3f}", f"{seconds * scale / launches:,.3f}"
            table.add_row(name, f"{launches:,}", *times, f"{seconds / whole:.1%}")
        idle = whole - self._busy_seconds()
        table.add_row("(outside kernels)", "", f"{idle * scale:,.3f}", "", f"{idle / whole:.1%}")
        Console().print(table)

    def _busy_seconds(self) -> float:
        """Launches on several threads overlap."""
        total = reached = 0.0
        for event in self._events:
            if event.is_op and (end := event.start + event.duration) > reached:
                total, reached = total + end - max(event.start, reached), end
        return total

    def export(self, path: str | os.PathLike[str], format: str = "json") -> None:
        """Write a Chrome trace, which Perfetto and chrome://tracing open."""
        if format != "json":
            raise ValueError(f"export: the only format is 'json', got {format!r}")
        threads: dict[int, int] = {}  # the system's numbers are too large for JavaScript
        events = [
            {
                "name": event.name,
                "cat": "op" if event.is_op else "user",
                "ph": "X",
                "pid": os.getpid(),
                "tid": threads.setdefault(event.thread, len(threads)),
                "ts": round(event.start * 1e6, 3),
                "dur": round(event.duration * 1e6, 3),
            }
            for event in self.events()
        ]
        Path(path).write_text(json.dumps({"traceEvents": events}))


class RecordEvent(contextlib.ContextDecorator):
    """Names a stretch of your own code in the trace: as a `with` block, a decorator, or from `begin()` to `end()`."""

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f"RecordEvent: name must be a str, got {type(name).__name__}")
        self.name = name
        self._starts: dict[int, list[int]] = {}

    def begin(self) -> None:
        self._starts.setdefault(threading.get_ident(), []).append(time.monotonic_ns())

    def end(self) -> None:
        if not (starts := self._starts.get(thread := threading.get_ident())):
            raise RuntimeError(f"the event {self.name!r} has not begun on this thread")
        start = starts.pop()
        for profiler in _running:
            profiler._add(self.name, False, thread, max(start, profiler._began), time.monotonic_ns())

    def __enter__(self) -> Self:
        self.begin()
        return self

    def __exit__(self, *_: object) -> None:
        self.end()


if not TYPE_CHECKING:
    __getattr__ = late_names(globals(), {})
