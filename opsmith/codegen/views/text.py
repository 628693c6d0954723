"""Spells values and prose as Python source, so that text from a spec stays text."""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Iterable

from opsmith.codegen.specs import Value

WIDTH = 110

# Fixed ranges, since `str.isprintable` varies with the interpreter's Unicode tables.
_INVISIBLE = re.compile(
    r"[\\\x00-\x09\x0b-\x1f\x7f-\xa0\xad\u061c\u1680\u2000-\u200f\u2028-\u202f\u205f-\u206f\u3000"
    r"\ud800-\udfff\ufeff\ufffe\uffff]"
)
_QUOTE_RUN = re.compile(r'"{3,}|"$')


def string(text: str) -> str:
    """A string literal, in ASCII."""
    return '"' + _escape(text).replace('"', '\\"') + '"'


def tuple_of(items: Iterable[str]) -> str:
    listed = list(items)
    return f"({listed[0]},)" if len(listed) == 1 else f"({', '.join(listed)})"


def literal(value: Value) -> str:
    if isinstance(value, str):
        return string(value)
    if isinstance(value, tuple):
        return tuple_of(map(literal, value))
    if isinstance(value, float) and not math.isfinite(value):
        return "_math.nan" if math.isnan(value) else "_math.inf" if value > 0 else "-_math.inf"
    return repr(value)


def docstring(paragraphs: Iterable[str | None], indent: int = 4) -> str:
    """A docstring whose first line starts at column `indent`. The author's line breaks are kept."""
    text = "\n\n".join(paragraph.strip() for paragraph in paragraphs if paragraph and paragraph.strip())
    text = _INVISIBLE.sub(lambda match: _escape(match[0]), text)
    text = _QUOTE_RUN.sub(lambda match: '\\"' * len(match[0]), text)
    room = WIDTH - indent
    if "\n" not in text and len(text) + 6 <= room:
        return f'"""{text}"""'
    lines = []
    for line in f'"""{text}'.split("\n"):
        if len(line) <= room:
            lines.append(line.rstrip())
        else:
            margin = " " * min(len(line) - len(line.lstrip()), room // 2)
            lines += textwrap.wrap(line, room, subsequent_indent=margin, break_long_words=False, break_on_hyphens=False)
    margin = " " * indent
    return "\n".join([lines[0], *(margin + line if line else "" for line in lines[1:]), margin + '"""'])


def _escape(text: str) -> str:
    return text.encode("unicode_escape").decode("ascii")
