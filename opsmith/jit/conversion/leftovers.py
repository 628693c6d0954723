"""Finds the values of a program that unconverted code has left in the caller's objects and variables."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from opsmith.jit.conversion.errors import refusal, user_line
from opsmith.jit.conversion.guards import MISSING, AttributeGuard, GlobalGuard
from opsmith.jit.conversion.references import set_attribute, set_name
from opsmith.jit.conversion.state import TraceState, Write
from opsmith.runtime.ir.core import Value


def take_back(trace: TraceState) -> list[Write]:
    """Undo those assignments, so that they can be made with the tensors of a run."""
    writes = [write for write in _assignments(trace) if _holds_values(trace, write.value)]
    for write in writes:
        write.undo()
    sequences = [snapshot for snapshot in trace.exposed if not isinstance(snapshot.container, dict)]
    spoiled = [x for x in sequences if x.changed() and _holds_values(trace, list(x.container))]
    for snapshot in spoiled:
        snapshot.restore()
    if spoiled:
        kind = type(spoiled[0].container).__name__
        raise refusal(f"code that is not converted puts a tensor into a {kind} that belongs to the caller")
    return writes


def _assignments(trace: TraceState) -> Iterator[Write]:
    line = user_line()
    for guard in trace.guards.broken():
        if isinstance(guard, AttributeGuard):
            setter = functools.partial(set_attribute, guard.owner, guard.attribute)
            yield Write(setter, guard.value, guard.read(), line)
        elif isinstance(guard, GlobalGuard):
            setter = functools.partial(set_name, guard.names, guard.key)
            yield Write(setter, guard.value, guard.names.get(guard.key), line)
    for snapshot in trace.exposed:
        if isinstance(names := snapshot.container, dict) and snapshot.changed():
            old = snapshot.items()
            for key, value in names.items():
                if value is not old.get(key, MISSING):
                    yield Write(functools.partial(set_name, names, key), old.get(key, MISSING), value, line)


def _holds_values(trace: TraceState, thing: object) -> bool:
    return any(isinstance(part, Value) for part in trace.reachable([thing]))
