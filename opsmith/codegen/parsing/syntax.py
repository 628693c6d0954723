"""What the small grammars inside YAML strings share: errors, splitting at commas, and tokens."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from opsmith.codegen.findings import Findings
from opsmith.codegen.parsing.nodes import Scalar
from opsmith.codegen.specs import Location

IDENTIFIER = r"[A-Za-z_][A-Za-z0-9_]*"
QUALIFIED = re.compile(rf"{IDENTIFIER}(?:::{IDENTIFIER})*")
STRING = r'"(?:[^"\\]|\\.)*+"'

_MAX_NESTING = 32
_MAX_OPERATORS = 100
_PUNCTUATION = re.compile(rf'{STRING}|[,(){{}}"]', re.DOTALL)
_CLOSER = {"(": ")", "{": "}"}
_TOKEN = re.compile(rf"{STRING}|\.?[0-9](?:[eE][-+]|[\w.])*+|\w+(?:::\w+)*|<<|>>|[<>=!]=|\S", re.DOTALL)


class TextError(Exception):
    """A mistake at `offset` in a string. `word` is probably a slip for one of `candidates`."""

    def __init__(self, offset: int, message: str, word: str = "", candidates: Collection[str] = ()) -> None:
        super().__init__(message)
        self.offset = offset
        self.message = message
        self.word = word
        self.candidates = candidates


class Reporter:
    """Reports the findings of one entry under its name."""

    def __init__(self, findings: Findings, subject: str | None) -> None:
        self.findings = findings
        self._prefix = f"{subject}: " if subject else ""
        self._errors_before = findings.errors_reported

    @property
    def failed(self) -> bool:
        """Whether any error was reported since this reporter was made."""
        return self.findings.errors_reported > self._errors_before

    def error(self, at: Location, message: str, word: str = "", candidates: Collection[str] = ()) -> None:
        self.findings.error(at, self._prefix + message, self.findings.nearest(word, candidates))

    def warning(self, at: Location, message: str, word: str = "", candidates: Collection[str] = ()) -> None:
        self.findings.warning(at, self._prefix + message, self.findings.nearest(word, candidates))

    def suggest(self, at: Location, message: str, suggestion: str | None) -> None:
        """An error whose suggestion is already known."""
        self.findings.error(at, self._prefix + message, suggestion)

    def text_error(self, scalar: Scalar, error: TextError, context: str, base: int = 0) -> None:
        self.error(scalar.locate(base + error.offset), f"{context}: {error.message}", error.word, error.candidates)


def is_identifier(text: str) -> bool:
    # ASCII only: Python would fold some distinct Unicode names into one.
    return text.isidentifier() and text.isascii()


def skip_spaces(text: str, start: int) -> int:
    while start < len(text) and text[start].isspace():
        start += 1
    return start


def split(text: str, start: int, closer: str = "") -> tuple[list[tuple[int, int]], int]:
    """Cut at commas outside brackets and quotes, from `start` to the end or to an unmatched `closer`.

    Gives the span of each piece, and the offset after the last. Blank text has no pieces.
    """
    spans: list[tuple[int, int]] = []
    opened: list[int] = []
    begin, end = start, len(text)
    for match in _PUNCTUATION.finditer(text, start):
        mark, at = match[0], match.start()
        if mark == ",":
            if not opened:
                spans.append((begin, at))
                begin = at + 1
        elif mark in _CLOSER:
            opened.append(at)
        elif mark == '"':
            raise TextError(at, "this quote is never closed")
        elif mark[0] == '"':
            continue
        elif opened:
            if _CLOSER[text[opened[-1]]] != mark:
                raise TextError(opened[-1], f"this '{text[opened[-1]]}' is never closed")
            opened.pop()
        elif mark == closer:
            end = at
            break
        else:
            raise TextError(at, f"this '{mark}' closes nothing")
    else:
        if opened or closer:
            at = opened[-1] if opened else start - 1
            raise TextError(at, f"this '{text[at]}' is never closed")
    if spans or text[begin:end].strip():
        spans.append((begin, end))
    return spans, end + len(closer)


def expect_end(text: str, start: int) -> None:
    if rest := text[start:].strip():
        raise TextError(skip_spaces(text, start), f"unexpected '{rest[:40]}'")


class Tokens:
    """A cursor over an expression. `token` is empty at the end."""

    def __init__(self, text: str, start: int = 0, end: int | None = None) -> None:
        self._end = len(text) if end is None else end
        self._matches = _TOKEN.finditer(text, start, self._end)
        self._depth = 0
        self._operators = 0
        self.token = ""
        self.offset = start
        self.take()

    def take(self) -> str:
        taken = self.token
        match = next(self._matches, None)
        self.token, self.offset = (match[0], match.start()) if match else ("", self._end)
        return taken

    def take_operator(self) -> str:
        """Like `take`, for an operator that makes a tree one level deeper."""
        self._operators += 1
        if self._operators > _MAX_OPERATORS:
            raise TextError(self.offset, f"the expression is over the limit of {_MAX_OPERATORS} operators")
        return self.take()

    def accept(self, token: str) -> bool:
        if self.token != token:
            return False
        self.take()
        return True

    def expect(self, *tokens: str) -> None:
        for token in tokens:
            if not self.accept(token):
                raise self.unexpected(f"'{token}'" if token else "nothing more")

    def unexpected(self, wanted: str) -> TextError:
        found = f"'{self.token[:40]}'" if self.token else "nothing"
        return TextError(self.offset, f"expected {wanted}, found {found}")

    @contextmanager
    def nested(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > _MAX_NESTING:
            raise TextError(self.offset, f"the nesting is deeper than the limit of {_MAX_NESTING} levels")
        yield
        self._depth -= 1
