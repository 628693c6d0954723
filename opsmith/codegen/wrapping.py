"""Breaks long lines of generated code at their brackets, so that templates need not know about widths."""

from __future__ import annotations

import re
from collections.abc import Iterator

from opsmith.codegen.views.text import WIDTH

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|\(|\)|\[|\]|,| or | = ')


def wrap(code: str) -> str:
    """`code` with each statement that is too long spread over several lines. Docstrings are left alone."""
    lines = []
    in_docstring = False
    for line in code.split("\n"):
        if '"""' in line:  # strings and docstrings are escaped so that only a docstring's ends have this
            in_docstring ^= line.count('"""') == 1
        elif len(line) > WIDTH and not in_docstring:
            line = "\n".join(_split(line))
        lines.append(line)
    return "\n".join(lines)


def _split(line: str) -> list[str]:
    if len(line) <= WIDTH:
        return [line]
    text = line.lstrip()
    margin = line[: -len(text)]
    tokens = list(_outer_tokens(text))
    groups = [(start, end) for token, start, end in tokens if token == "()" and end > start + 2]
    if not groups:
        return [line]
    start, end = groups[0] if text.startswith("def ") else groups[-1]
    assignment = next((position for token, position, _ in tokens if token == " = "), 0)
    if len(margin) + start >= WIDTH and 0 < assignment < start and not text.startswith(")"):
        target, value = text[:assignment], text[assignment + len(" = ") :]
        if "," in target:
            return _spread(margin, "(", target, f") = {value}")
        if any(token == " or " for token, _, _ in tokens):
            return _spread(margin, f"{target} = (", value, ")")
    return _spread(margin, text[: start + 1], text[start + 1 : end - 1], text[end - 1 :])


def _spread(margin: str, head: str, body: str, tail: str) -> list[str]:
    """Put `body` on a line of its own, or each of its items if that is still too long."""
    inner = margin + "    "
    items = [body]
    if len(inner) + len(body) > WIDTH:
        tokens = list(_outer_tokens(body))
        if commas := [end for token, _, end in tokens if token == ","]:
            items = [item if item.endswith(",") else f"{item}," for item in _cut(body, commas)]
        else:
            items = _cut(body, [start for token, start, _ in tokens if token == " or "])
    return [margin + head, *(line for item in items for line in _split(inner + item)), *_split(margin + tail)]


def _cut(text: str, positions: list[int]) -> list[str]:
    pieces = (text[start:end].strip() for start, end in zip([0, *positions], [*positions, None], strict=True))
    return [piece for piece in pieces if piece]


def _outer_tokens(text: str) -> Iterator[tuple[str, int, int]]:
    """The separators outside all brackets, and each outermost pair of brackets as "()", with their spans."""
    depth = opened = 0
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token in ("(", "["):
            opened = opened if depth else match.start()
            depth += 1
        elif token in (")", "]"):
            if depth == 1:
                yield "()", opened, match.end()
            depth = max(depth - 1, 0)  # the tail of a split line starts by closing a bracket
        elif not depth:
            yield token, match.start(), match.end()
