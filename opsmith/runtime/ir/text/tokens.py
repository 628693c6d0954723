"""The words, literals and types of a program's text."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any, TypeVar

from opsmith.runtime.core.meta import Meta
from opsmith.runtime.dtypes import ANY_DTYPE
from opsmith.runtime.ir.core import STACK, Type

T = TypeVar("T")
_TOKEN = re.compile(
    r"""[ \t\r]*+(?:\#[^\n]*+)?(?:
        (?P<value>%\w++)
      | (?P<number>-?(?:\d++(?:\.\d*+)?(?:[eE][-+]?\d++)?|(?:inf|nan)\b))
      | (?P<word>\w[\w.]*+)
      | (?P<string>"(?:[^"\\\n]|\\.)*+")
      | (?P<library>@[^\s(]++)
      | (?P<mark>.|\n|\Z))""",
    re.VERBOSE,
)
_DTYPES = {dtype.name: dtype for dtype in ANY_DTYPE}
_WORDS = {"true": True, "false": False, "none": None, **_DTYPES}


class ParseError(ValueError):
    """The text is not a well-formed program. `line` and `column` count from 1."""

    line = column = 0


class Tokens:
    """A cursor on `token`, which is of `kind` and starts at the offset `at`. It is empty at the end of the text."""

    def __init__(self, text: str) -> None:
        self.text, self._matches = text, _TOKEN.finditer(text)
        self.token, self.kind, self.at = "", "mark", 0
        self.advance()

    def advance(self) -> str:
        taken, match = self.token, next(self._matches, None)
        if match is not None:
            self.kind = match.lastgroup or "mark"
            self.token, self.at = match[self.kind], match.start(self.kind)
        return taken

    def error(self, message: str, at: int | None = None) -> ParseError:
        at = self.at if at is None else at
        line, column = self.text.count("\n", 0, at) + 1, at - self.text.rfind("\n", 0, at)
        error = ParseError(f"line {line}, column {column}: {message}")
        error.line, error.column = line, column
        return error

    def expected(self, what: str) -> ParseError:
        found = {"": "the end of the text", "\n": "the end of the line"}.get(self.token, repr(self.token[:40]))
        return self.error(f"expected {what}, got {found}")

    def accept(self, token: str) -> bool:
        if found := self.token == token:
            self.advance()
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.expected(repr(token))

    def take(self, kind: str, what: str) -> str:
        if self.kind != kind:
            raise self.expected(what)
        return self.advance()

    def end_line(self) -> None:
        if self.token not in ("\n", ""):
            raise self.expected("the end of the line")
        while self.accept("\n"):
            pass

    def several(self, item: Callable[[], T]) -> list[T]:
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def enclosed(self, brackets: str, item: Callable[[], T]) -> list[T]:
        self.expect(brackets[0])
        items = [] if self.token == brackets[1] else self.several(item)
        self.expect(brackets[1])
        return items

    def literal(self) -> Any:
        return tuple(self.enclosed("[]", self._scalar)) if self.token == "[" else self._scalar()

    def _scalar(self) -> Any:
        if self.token in _WORDS:
            return _WORDS[self.advance()]
        if self.accept("complex"):
            at, parts = self.at, self.enclosed("()", self.number)
            if len(parts) != 2 or not all(isinstance(part, float) for part in parts):
                raise self.error("a complex number is two floats, as in complex(1.0, -2.0)", at)
            return complex(*parts)
        return self.string() if self.kind == "string" else self.number()

    def number(self) -> int | float:
        if self.kind != "number" or len(self.token) > 400:
            raise self.expected("a number, a string, a dtype, true, false or none")
        token = self.advance()
        return int(token) if token.lstrip("-").isdigit() else float(token)

    def string(self) -> str:
        at, token = self.at, self.take("string", "a string")
        try:
            return str(json.loads(token))
        except json.JSONDecodeError as error:
            raise self.error(f"a bad string: {error.msg}", at + error.pos) from None

    def type(self) -> Type:
        if self.accept("null"):
            return None
        if self.accept(STACK):
            return STACK
        return tuple(self.enclosed("[]", self._meta)) if self.token == "[" else self._meta()

    def _meta(self) -> Meta:
        if self.token not in _DTYPES:
            raise self.expected("a type, such as float32[2, 3]")
        at, dtype, shape = self.at, _DTYPES[self.advance()], self.enclosed("[]", self.number)
        try:
            return Meta(shape, dtype)  # type: ignore[arg-type]
        except (TypeError, ValueError) as error:
            raise self.error(f"a bad shape: {error}", at) from None
