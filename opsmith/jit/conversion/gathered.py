"""Checks many guards at once, by the words of memory that change with what they guard."""

from __future__ import annotations

import collections
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from opsmith.jit.conversion.fields import Field, Gather

if TYPE_CHECKING:
    from opsmith.jit.conversion.guards import Guard

_FREE_CHANGES, _CHECKS_PER_CHANGE = 3, 64  # a word may change this often, and then once in so many checks


class GatheredGuards:
    """A guard is asked only when one of its words has changed. `give_up` gets those for which that does not pay."""

    def __init__(self, fields: Mapping[Guard, list[Field]], give_up: Callable[[Collection[Guard]], None]) -> None:
        readers: dict[tuple[int, int], tuple[Field, list[Guard]]] = {}
        for guard, found in fields.items():
            for field in found:
                readers.setdefault((field.address, id(field.target)), (field, []))[1].append(guard)
        self._gather = Gather([field for field, _ in readers.values()])
        self._readers = [guards for _, guards in readers.values()]
        self._addresses = {guard: _addresses(found) for guard, found in fields.items()}
        self._accepted = self._gather.targets()
        self._changes = collections.Counter[int]()
        self._checks, self._give_up = 0, give_up

    def hold(self) -> bool:
        self._checks += 1
        words = self._gather.read()  # first, so that a change during the guards' checks is seen by the next call
        return words.tobytes() == self._accepted.tobytes() or self._accept(words)

    def _accept(self, words: NDArray[np.int64]) -> bool:
        has_fields: dict[Guard, bool] = {}
        for at in np.flatnonzero(words != self._accepted).tolist():
            guards = self._readers[at]
            for guard in guards:
                if guard not in has_fields:
                    if not guard.holds():
                        return False
                    # Its class may have gained a property, say.
                    has_fields[guard] = _addresses(guard.fields() or []) == self._addresses[guard]
            self._changes[at] += 1
            is_calm = self._changes[at] <= _FREE_CHANGES + self._checks // _CHECKS_PER_CHANGE
            # A new pointer proves nothing later on, since another object may come to lie at the same address.
            if is_calm and self._gather.fields[at].is_version and all(has_fields[guard] for guard in guards):
                self._accepted[at] = words[at]
            else:
                self._give_up(guards)
        return True


def _addresses(fields: list[Field]) -> list[int]:
    return [field.address for field in fields]
