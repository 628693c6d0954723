"""Makes a plan's kept copies again, ahead of a run, if their weights may have changed."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from operator import attrgetter
from typing import TYPE_CHECKING

from opsmith.runtime.autograd.foreign_writes import Watch, loans_of_watched, shared
from opsmith.runtime.backend import Run
from opsmith.runtime.plans.plan import Loop, Plan

if TYPE_CHECKING:
    from opsmith.runtime.planning.kept import KeptCopy

_own_writes, _batch_writes = attrgetter("version"), attrgetter("batch.count")  # `Storage.writes`, with no Python call
_making = [threading.RLock()]
os.register_at_fork(after_in_child=lambda: _making.__setitem__(0, threading.RLock()))


def refreshing(plan: Plan, run: Run) -> Run:
    """`run`, which is the plan's function, with that check before it."""
    watches = {copy: list(map(Watch.of, copy.sources)) for copy in _copies_in(plan)}
    if not watches:
        return run
    storages = list(dict.fromkeys(storage for copy in watches for storage in copy.sources))
    ids = frozenset(map(id, storages))
    checked = None

    def fresh(*arguments: object) -> object:
        nonlocal checked
        # Each count only grows, so their sum stands still only if all do. It is read before any copy is made.
        total = sum(map(_own_writes, storages)) + sum(map(_batch_writes, storages)) + loans_of_watched[0]
        is_lent = bool(shared) and not ids.isdisjoint(shared)
        if is_lent or total != checked:
            with _making[0]:  # or else a slow thread might store old weights over new ones
                for copy, sources in watches.items():
                    _refresh(copy, sources)
            checked = None if is_lent else total
        return run(*arguments)

    return fresh


def _refresh(copy: KeptCopy, sources: list[Watch]) -> None:
    """While another library holds a source, its writes cannot be seen, and so the copy is made for each run."""
    stamp = sum(watch.storage.writes + watch.loans for watch in sources)
    is_lent = any(id(watch.storage) in shared for watch in sources)
    if is_lent or copy.stamp != stamp:
        copy.stamp = None
        copy.make()
        copy.stamp = None if is_lent else stamp


def _copies_in(plan: Plan) -> Iterator[KeptCopy]:
    for launch in (launch for step in plan.steps for launch in step):
        yield from (slot.kept for slot in launch.slots() if slot.kept)
        if isinstance(launch, Loop):
            yield from _copies_in(launch.body)
