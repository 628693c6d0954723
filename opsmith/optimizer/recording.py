"""Repeats an optimizer's step without calling its hooks, for as long as nothing that they read has changed."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from opsmith.nn.clip import Scratch
from opsmith.optimizer.gradients import ready_for_update
from opsmith.runtime.autograd.selected_rows import SelectedRows, stored_parts
from opsmith.runtime.core.mode import casting, no_grad
from opsmith.runtime.eager.group import BoundLaunch
from opsmith.runtime.eager.group_matcher import GroupMatcher
from opsmith.runtime.options import CountedDict, edits
from opsmith.runtime.tensor import ZEROED


class Answer(NamedTuple):
    """What a user's function, such as the one that exempts a parameter from decay, said when an update was made."""

    option: str
    ask: Callable[[], object]
    given: bool

    def holds(self) -> bool:
        return bool(self.ask()) is self.given

    def require(self) -> None:
        if not self.holds():
            raise RuntimeError(f"{self.option} has changed its answer since minimize(); build the program again")


class RecordedStep:
    """The launch that updated `active`, some of `parameters`, and the settings that it was made from."""

    skip: Any = None

    def __init__(
        self,
        launch: BoundLaunch,
        parameters: Sequence[Any],
        active: list[Any],
        settings: Iterable[object],
        rates: object,
        answers: list[Answer],
    ) -> None:
        self.active, self._answers = active, answers
        updated = set(active)
        self._idle = [param for param in parameters if param not in updated]
        self._launch, self._rates = launch, rates  # a rate is kept up to date only while something holds it
        self._attributes = [param.optimize_attr for param in active]
        # A plain dict that a user assigned does not announce its changes, so it is compared at every step.
        self._settings = [*settings, *(own for own in self._attributes if not isinstance(own, CountedDict))]
        self._seen_attributes, self._seen_settings = _copied(self._attributes), _copied(self._settings)
        self._options, self._edits = self._read_options(), edits[0]

    def __call__(self) -> bool:
        """Do the step and return True, or do nothing and return False."""
        if self._edits != edits[0]:
            if not all(map(operator.is_, self._read_options(), self._options)):
                return False
            if self._attributes != self._seen_attributes:
                return False
            self._edits = edits[0]
        try:
            if self._settings != self._seen_settings:
                return False
        except (TypeError, ValueError):  # a tensor has been replaced, and the two have no plain answer
            return False
        if self._answers and not all(map(Answer.holds, self._answers)):
            return False
        if self._idle and any(p._tracked and p._grad is not None for p in self._idle):
            return False
        if SelectedRows.have_been_made:
            with no_grad(), casting(None):
                grads = [
                    p.grad if p._grad is ZEROED else p._grad for p in self.active if p._tracked and p._grad is not None
                ]
                return self._launch(stored_parts(map(ready_for_update, grads)))
        # Only `grad` makes the zeros that a cleared gradient stands for, and it is slower.
        return self._launch([p._grad for p in self.active if p._tracked]) or self._launch(
            [p.grad for p in self.active if p._tracked]
        )

    def _read_options(self) -> list[object]:
        return [option for p in self.active for option in (p.optimize_attr, p.regularizer, p.need_clip)]


class Recorder:
    """What one step leaves for the next. Two recordings serve training that alternates between sets of parameters."""

    def __init__(self) -> None:
        self.scratch = Scratch()
        self.matcher: GroupMatcher | None = None  # for steps that cannot skip the hooks
        self.skip: Any = None  # the flag that turns the present step off
        self.answers: list[Answer] = []  # of the latest update
        self._recordings: list[RecordedStep] = []
        self._misses = 0
        self.rebinds = -1  # as of when the state was last seen to be beside its parameters

    def __reduce__(self) -> tuple[Any, ...]:
        return Recorder, ()

    def replay(self) -> bool:
        for recording in self._recordings:
            if recording.skip is self.skip and recording():
                self._misses = 0
                return True
        self._misses += 1
        return False

    def is_worth_recording(self) -> bool:
        """Recording costs many steps, so it gets rarer while settings change at every step."""
        return self._misses & (self._misses - 1) == 0 or self._misses % 128 == 0

    def keep(self, recording: RecordedStep) -> None:
        recording.skip = self.skip
        others = [old for old in self._recordings if list(map(id, old.active)) != list(map(id, recording.active))]
        self._recordings = [recording, *others[:1]]

    def forget(self) -> None:
        self._recordings = []


def _copied(value: Any) -> Any:
    """A copy of the containers, holding the same other objects."""
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    return type(value)(map(_copied, value)) if type(value) in (list, tuple, set) else value
