"""Shows what is being compiled, or lets a program do so."""

from __future__ import annotations

import contextlib
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar

QUIET_SECONDS = 1.0  # of compiling, before anything is shown
_PAUSE_SECONDS = 5.0  # without a compile, after which the next is a new wait

Listener = Callable[[str | None], object]
_listeners: list[Listener] = []
_op_name = ContextVar("op_name", default="")


@contextlib.contextmanager
def watch_compiles(listener: Listener) -> Iterator[None]:
    """Call `listener(name)` when a kernel starts compiling, and `listener(None)` when it is done.

    The name is that of the op which needs the kernel, with the dtypes, as in `layer_norm_grad (float32)`.
    Meanwhile opsmith shows no progress of its own.
    """
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@contextlib.contextmanager
def for_op(op_name: str) -> Iterator[None]:
    """Report what the block compiles under this op's name, or under its own if the name is empty."""
    token = _op_name.set(op_name)
    try:
        yield
    finally:
        _op_name.reset(token)


@contextlib.contextmanager
def compiling(label: str) -> Iterator[None]:
    """`label` is a kernel's name, and then its dtypes in brackets."""
    kernel, bracket, details = label.partition(" (")
    name = (_op_name.get() or kernel) + bracket + details
    for listener in _listeners:
        listener(name)
    try:
        with _status.showing(name) if not _listeners and _has_audience() else contextlib.nullcontext():
            yield
    finally:
        for listener in _listeners:
            listener(None)


def _has_audience() -> bool:
    """A person sees a terminal or a notebook. Worker processes leave it to their parent."""
    workers = sys.modules.get("multiprocessing")
    if sys.stderr is None or (workers and workers.parent_process()):
        return False
    if hasattr(sys.stderr, "rich_proxied_file"):  # another display holds the terminal
        return False
    try:
        return "ipykernel" in sys.modules or sys.stderr.isatty()
    except (AttributeError, ValueError):  # it is closed, or is no file
        return False


class _StatusLine:
    """A line on stderr during a long wait. It is wiped after each kernel, so the program's own output stays whole."""

    def __init__(self) -> None:
        self.count, self.waited, self.ended = 0, 0.0, 0.0

    @contextlib.contextmanager
    def showing(self, name: str) -> Iterator[None]:
        started = time.monotonic()
        if started - self.ended > _PAUSE_SECONDS:
            self.count, self.waited = 0, 0.0
        self.count += 1
        text = f"opsmith: compiling kernel {self.count} for the cache: {name}"[: shutil.get_terminal_size().columns - 1]
        shown = threading.Event()

        def show() -> None:
            shown.set()
            _write(f"\r{text}")

        timer = threading.Timer(QUIET_SECONDS - self.waited, show)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()
            if shown.is_set():
                _write(f"\r{' ' * len(text)}\r")
            self.ended = time.monotonic()
            self.waited += self.ended - started


def _write(text: str) -> None:
    with contextlib.suppress(OSError, ValueError):
        print(text, end="", file=sys.stderr, flush=True)


_status = _StatusLine()
