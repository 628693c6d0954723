"""Errors and warnings about a user's files, collected over a whole run and shown with their source line."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from opsmith.codegen.specs import Location

# Names compared in one run. Past this a finding gets no suggestion, so many mistakes stay linear in time.
_SUGGESTION_BUDGET = 50_000
_EXCERPT_WIDTH = 160
_MESSAGE_WIDTH = 400
_LINE_END = re.compile(r"\r\n?|\n")


class Severity(Enum):
    ERROR = "error"
    WARNING = "warning"


@dataclass(frozen=True, slots=True)
class Finding:
    severity: Severity
    location: Location
    message: str
    suggestion: str | None = None  # the name that was probably meant

    def __str__(self) -> str:
        return _printable(f"{self.location}: {self.severity.value}: {self.message}")


class Findings:
    """Collects findings. Iteration gives the errors and then the warnings, each by file and line."""

    def __init__(self) -> None:
        self._found: dict[Finding, None] = {}  # an ordered set: a YAML alias can repeat a mistake
        self._sources: dict[str, str] = {}
        self._lines: dict[str, list[str]] = {}
        self._budget = _SUGGESTION_BUDGET
        self.errors_reported = 0  # repeats included, so that a caller can tell whether a step failed

    def error(self, location: Location, message: str, suggestion: str | None = None) -> None:
        self.errors_reported += 1
        self._add(Severity.ERROR, location, message, suggestion)

    def warning(self, location: Location, message: str, suggestion: str | None = None) -> None:
        self._add(Severity.WARNING, location, message, suggestion)

    def _add(self, severity: Severity, location: Location, message: str, suggestion: str | None) -> None:
        if len(message) > _MESSAGE_WIDTH:
            message = f"{message[: _MESSAGE_WIDTH // 2]}...{message[-_MESSAGE_WIDTH // 2 :]}"
        self._found[Finding(severity, location, message, suggestion)] = None

    @property
    def has_errors(self) -> bool:
        return self.errors_reported > 0

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self if finding.severity is Severity.ERROR]

    @property
    def warnings(self) -> list[Finding]:
        return [finding for finding in self if finding.severity is Severity.WARNING]

    def __len__(self) -> int:
        return len(self._found)

    def __iter__(self) -> Iterator[Finding]:
        order = {path: index for index, path in enumerate(self._sources)}

        def rank(finding: Finding) -> tuple[bool, int, Location]:
            at = finding.location
            return finding.severity is Severity.WARNING, order.get(at.path, len(order)), at

        return iter(sorted(self._found, key=rank))

    def nearest(self, word: str, candidates: Collection[str]) -> str | None:
        """The candidate that `word` is probably a slip for, to pass as a suggestion."""
        if len(candidates) > self._budget:
            return None
        self._budget -= len(candidates)
        return nearest(word, candidates)

    def add_source(self, path: str, text: str) -> None:
        """Remember a file's text for excerpts. A file that was not added is read when it is needed."""
        self._sources[path] = text

    def summary(self) -> str:
        """Such as "no errors" or "2 errors, 1 warning"."""
        errors = counted(len(self.errors), "error") if self.errors else "no errors"
        return f"{errors}, {counted(len(self.warnings), 'warning')}" if self.warnings else errors

    def render(self) -> str:
        """Every finding, as it goes to standard error. Empty if there is none."""
        return "".join(self.render_one(finding) for finding in self)

    def render_one(self, finding: Finding) -> str:
        lines = [str(finding), *self._excerpt(finding.location)]
        if finding.suggestion is not None:
            lines.append(_printable(f"    did you mean '{finding.suggestion}'?"))
        return "\n".join(lines) + "\n"

    def _excerpt(self, location: Location) -> list[str]:
        lines = self._source_lines(location.path)
        if not 0 < location.line <= len(lines):
            return []
        line, column = lines[location.line - 1], max(location.column - 1, 0)
        start = 0 if column < _EXCERPT_WIDTH - 20 else column - _EXCERPT_WIDTH // 2
        end = start + _EXCERPT_WIDTH
        before = _printable(("..." if start else "") + line[start:column])
        shown = before + _printable(line[column:end]) + ("..." if len(line) > end else "")
        if not shown.strip():
            return []
        width = sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in before)
        return [f"    {shown.rstrip()}", f"    {' ' * width}^"]

    def _source_lines(self, path: str) -> list[str]:
        if path not in self._lines:
            text = self._sources.get(path)
            if text is None:
                try:
                    text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
                except (OSError, ValueError):
                    text = ""
            self._lines[path] = _LINE_END.split(text)
        return self._lines[path]


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def nearest(word: str, candidates: Iterable[str]) -> str | None:
    """Like `Findings.nearest` but with no budget: for candidates that do not grow with the input."""
    if len(word) > 100:
        return None
    wanted = word.lower()
    letters = set(wanted)
    limit = 1 if len(word) < 6 else 2 if len(word) < 12 else 3
    best = None
    for candidate in candidates:
        if candidate == word or abs(len(candidate) - len(word)) > limit:
            continue
        if len(letters.difference(candidate.lower())) > limit:  # each missing letter costs an edit
            continue
        distance = _edit_distance(wanted, candidate.lower(), limit)
        if distance <= limit and distance < len(word):
            best, limit = candidate, distance - 1
    return best


def _printable(text: str) -> str:
    """Keep a file's control characters away from the terminal, and a finding on one line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else " " if c.isspace() else "?" for c in text)


def _edit_distance(a: str, b: str, limit: int) -> int:
    """Edits from `a` to `b`, a swap of neighbours counting as one. Gives up once `limit` is passed."""
    older: list[int] = []
    previous = list(range(len(b) + 1))
    for i, x in enumerate(a):
        row = [i + 1]
        for j, y in enumerate(b):
            cost = min(previous[j] + (x != y), previous[j + 1] + 1, row[j] + 1)
            if i and j and x == b[j - 1] and y == a[i - 1]:
                cost = min(cost, older[j - 1] + 1)
            row.append(cost)
        if min(row) > limit:
            return limit + 1
        older, previous = previous, row
    return previous[-1]
