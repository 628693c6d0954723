"""A YAML tree that keeps repeated keys, leaves scalars as text, and can place every character of one."""

from __future__ import annotations

import re
from bisect import bisect_right
from dataclasses import dataclass
from typing import TypeAlias

from opsmith.codegen.specs import Location, Name

_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_PROPERTIES = re.compile(r"(?:[&!]\S*\s+(?:#.*\s+)*)*")
_HEADER = re.compile(r".*\n?")
_WORDS = re.compile(r"\S+")
_PIECES = {
    '"': re.compile(r"\\(?:x..|u....|U........|.|\n)|[^\s\\]+"),
    "'": re.compile(r"''|[^\s']+"),
}
_BLANK_ESCAPE = re.compile(r"\\(?:[\sntrvf_NLP]|(?:x|u00|U000000)(?:20|09|0[aAdD]))")
_SPACES = re.compile(r"\s*")


class Scalar:
    """Text, and where it stands. It is written exactly as `value` from `location` on."""

    __slots__ = ("location", "plain", "value")

    def __init__(self, value: str, location: Location, plain: bool) -> None:
        self.value = value
        self.location = location
        self.plain = plain

    @property
    def is_null(self) -> bool:
        return self.plain and self.value in _NULLS

    def locate(self, offset: int) -> Location:
        """Where `value[offset]` is in the file."""
        path, line, column = self.location
        return Location(path, line, column + offset)

    def name(self, start: int = 0, end: int | None = None) -> Name:
        """A part of the value, less the spaces round it."""
        part = self.value[start:end]
        return Name(part.strip(), self.locate(start + len(part) - len(part.lstrip())))


class FoldedScalar(Scalar):
    """A scalar that YAML has unquoted or joined, so that offsets must be matched with the `raw` text."""

    __slots__ = ("_offsets", "_places", "_raw", "_style")

    def __init__(self, value: str, location: Location, style: str, raw: str) -> None:
        super().__init__(value, location, not style)
        self._style = style
        self._raw = raw
        self._offsets: list[int] = []
        self._places: list[tuple[int, int]] = []

    def locate(self, offset: int) -> Location:
        if not self._offsets:
            self._align()
        index = max(bisect_right(self._offsets, offset) - 1, 0)
        line, column = self._places[index]
        return Location(self.location.path, line, column + max(offset - self._offsets[index], 0))

    def _align(self) -> None:
        """Folding changes only white space, so the other pieces come in the same order in both texts."""
        raw, value = self._raw, self.value
        start = _skip(_PROPERTIES, raw, 0)
        if self._style in _PIECES:
            pieces = _PIECES[self._style].finditer(raw, start + 1, len(raw) - 1)
        else:
            pieces = _WORDS.finditer(raw, _skip(_HEADER, raw, start) if self._style else start)
        line, line_start = self.location.line, 1 - self.location.column
        seen = offset = 0
        for piece in pieces:
            text = piece[0]
            escape = text[0] == "\\" if self._style == '"' else self._style == "'" and text == "''"
            if escape and _BLANK_ESCAPE.fullmatch(text):
                continue
            if breaks := raw.count("\n", seen, piece.start()):
                line += breaks
                line_start = raw.rfind("\n", seen, piece.start()) + 1
            seen = piece.start()
            offset = _skip(_SPACES, value, offset)
            self._offsets.append(offset)
            self._places.append((line, seen - line_start + 1))
            offset += 1 if escape else len(text)
        if not self._offsets:
            self._offsets.append(0)
            self._places.append(self.location[1:])


def _skip(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start


@dataclass(slots=True)
class Sequence:
    location: Location
    items: list[Node]


@dataclass(slots=True)
class Mapping:
    location: Location
    pairs: list[tuple[Node, Node]]  # with merge keys already applied


@dataclass(slots=True)
class Broken:
    """An entry that is not valid YAML. The error has been reported; `text` may still show its name."""

    location: Location
    text: str


Node: TypeAlias = Scalar | Sequence | Mapping | Broken


def describe(node: Node) -> str:
    if isinstance(node, Scalar):
        return "nothing" if node.is_null else f"the text '{node.value.strip()[:40]}'"
    return "a list" if isinstance(node, Sequence) else "a mapping"
