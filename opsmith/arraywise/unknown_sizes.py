"""Tracing a body whose `if` and `for` depend on sizes that are not known yet, to find its results' shapes."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeVar

from opsmith.arraywise.errors import TraceError

T = TypeVar("T")
_MOST_OUTCOMES, _MOST_RUNS, _MOST_CHOICES = 24, 256, 512


@dataclass
class Path:
    """One run's answers: those that it was given, and then the first of each further choice."""

    taken: list[int]
    widths: list[int] = field(default_factory=list)

    def choose(self, options: Sequence[T]) -> T:
        if len(self.widths) == _MOST_CHOICES:
            raise TraceError("a loop that depends on an unknown size does not end; give the size")
        if len(self.taken) == len(self.widths):
            self.taken.append(0)
        self.widths.append(len(options))
        return options[self.taken[len(self.widths) - 1]]


current_path: ContextVar[Path | None] = ContextVar("current_path", default=None)


def only_shapes_matter() -> bool:
    """Whether a trace with sizes that are not known is for inference, and so will never run."""
    return current_path.get() is not None


def explore(trace: Callable[[], T]) -> list[T]:
    """What `trace` returns for each way that the body can go. Ways that raise are left out, unless all of them do."""
    outcomes: list[T] = []
    errors: list[Exception] = []
    has_guessed = False
    pending: deque[list[int]] = deque([[]])
    while pending and len(outcomes) < _MOST_OUTCOMES and len(outcomes) + len(errors) < _MOST_RUNS:
        given = pending.popleft()
        path = Path(list(given))
        token = current_path.set(path)
        try:
            outcomes.append(trace())
            has_guessed |= any(width > 2 for width in path.widths)  # a branch has two ways, and a number more
        except Exception as error:
            errors.append(error)
        finally:
            current_path.reset(token)
        for at in range(len(given), len(path.widths)):
            pending += [[*path.taken[:at], other] for other in range(1, path.widths[at])]
    if not outcomes:
        # A refusal of the body's own may only mean that a guess was wrong. A fault in the body is one at any size.
        raise next((error for error in errors if isinstance(error, TraceError)), errors[0])
    if has_guessed and len(outcomes) == 1:  # no other way shows which of its sizes follow from the guess
        raise TraceError("the shapes of its results depend on an unknown size that Python needs; give the size")
    return outcomes
