"""Repeats an optimizer's step without calling its hooks, for as long as nothing that they read has changed."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

from opsmith.runtime.group import Replay

PARAMETER_OPTIONS = {"optimize_attr": {}, "regularizer": None, "need_clip": True}
_options_of = operator.attrgetter(*PARAMETER_OPTIONS)


class Recording:
    """The launch that updated `active`, some of `parameters`, and the settings that it was made from."""

    def __init__(
        self,
        replay: Replay,
        parameters: Sequence[Any],
        active: list[Any],
        settings: Iterable[dict[str, Any]],
        rates: object,
    ) -> None:
        self.active = active
        updated = set(active)
        self._idle = [param for param in parameters if param not in updated]
        self._replay, self._rates = replay, rates  # a rate is kept up to date only while something holds it
        self._settings = list(settings)
        self._seen_settings = _copied(self._settings)
        self._seen_options = _copied(list(map(_options_of, active)))

    def __call__(self) -> bool:
        """Do the step and return True, or do nothing and return False."""
        try:
            if self._settings != self._seen_settings or list(map(_options_of, self.active)) != self._seen_options:
                return False
        except (AttributeError, TypeError, ValueError):  # an option was deleted, or compares as a tensor does
            return False
        if self._idle and any(p._tracked and p._grad is not None for p in self._idle):
            return False
        # Only `grad` makes the zeros that a cleared gradient stands for, and it is slower.
        return self._replay([p._grad for p in self.active if p._tracked]) or self._replay(
            [p.grad for p in self.active if p._tracked]
        )


class Recorder:
    """Keeps two recordings, for training that alternates between two sets of parameters."""

    def __init__(self) -> None:
        self._recordings: list[Recording] = []
        self._misses = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Recorder, ()

    def replay(self) -> bool:
        for recording in self._recordings:
            if recording():
                self._misses = 0
                return True
        self._misses += 1
        return False

    def is_worth_recording(self) -> bool:
        """Recording costs many steps, so it gets rarer while settings change at every step."""
        return self._misses & (self._misses - 1) == 0 or self._misses % 128 == 0

    def keep(self, recording: Recording) -> None:
        others = [old for old in self._recordings if list(map(id, old.active)) != list(map(id, recording.active))]
        self._recordings = [recording, *others[:1]]

    def forget(self) -> None:
        self._recordings = []


def _copied(value: Any) -> Any:
    """A copy of the containers, holding the same other objects."""
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    return type(value)(map(_copied, value)) if type(value) in (list, tuple, set) else value
