"""The switch that turns fusion off, and the record of why launches were left apart."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from opsmith.runtime.core.caching import forget_plans
from opsmith.runtime.plans.plan import Launch


class Note(NamedTuple):
    """Why a launch of this op was not fused with its neighbours."""

    op_name: str
    reason: str


_enabled = [True]
_records: list[list[Note]] = []


def is_enabled() -> bool:
    return _enabled[-1]


@contextlib.contextmanager
def unfused() -> Iterator[None]:
    """Inside this context every launch runs by itself, in every thread."""
    _enabled.append(False)
    forget_plans()
    try:
        yield
    finally:
        _enabled.pop()
        forget_plans()


@contextlib.contextmanager
def recorded_notes() -> Iterator[list[Note]]:
    """Collects the notes on the plans that are fused within the block."""
    _records.append([])
    try:
        yield _records[-1]
    finally:
        _records.pop()


def note(launch: Launch, reason: str) -> None:
    for record in _records:
        if (entry := Note(launch.op_name, reason)) not in record:
            record.append(entry)
