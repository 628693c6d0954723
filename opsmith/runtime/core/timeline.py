"""The log in which back ends note their launches while a profiler runs. Native code writes it without the GIL."""

from __future__ import annotations

import functools
import threading
from collections.abc import Iterable
from typing import Any

import numpy as np

CAPACITY = 1 << 21
COUNT, EVENTS = 0, 8  # words of the log
LABEL, THREAD, START, END, EVENT_WORDS = range(5)  # words of an event; times are `time.monotonic_ns()`

labels: list[str] = []
_numbers: dict[str, int] = {}
_lock = threading.Lock()
recording = threading.Event()


def label_number(names: Iterable[str]) -> int:
    """The number of a launch that does the work of these ops."""
    label = ", ".join(dict.fromkeys(names))
    if label not in _numbers:
        labels.append(label)
        _numbers[label] = labels.index(label)
    return _numbers[label]


@functools.cache
def log() -> np.ndarray[Any, Any]:
    """It is never freed, since a launch on another thread may outlast the profiler. Unused pages cost nothing."""
    return np.zeros(EVENTS + CAPACITY * EVENT_WORDS, np.int64)


def note(label: int, start: int, end: int) -> None:
    """For a back end that launches from Python."""
    with _lock:
        index, log()[COUNT] = log()[COUNT], log()[COUNT] + 1
    if index < CAPACITY:
        at = EVENTS + index * EVENT_WORDS
        log()[at : at + EVENT_WORDS] = label, threading.get_ident(), start, end


def drain() -> tuple[np.ndarray[Any, Any], int]:
    """Empty the log. Gives a row for each event, and how many more there was no room for."""
    count, log()[COUNT] = int(log()[COUNT]), 0
    used = log()[EVENTS : EVENTS + min(count, CAPACITY) * EVENT_WORDS].reshape(-1, EVENT_WORDS)
    events, used[...] = used[used[:, END] > 0], 0
    return events, max(count - CAPACITY, 0)
