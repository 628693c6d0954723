"""Builds the YAML tree from parser events, which lets limits apply before anything recurses or expands."""

from __future__ import annotations

import re
from typing import Any

import yaml

from opsmith.codegen.findings import Findings
from opsmith.codegen.parsing.nodes import Broken, FoldedScalar, Mapping, Node, Scalar, Sequence, describe
from opsmith.codegen.parsing.source import MAX_BYTES
from opsmith.codegen.specs import Location

MAX_DEPTH = 32
_TOO_DEEP = f"this nesting is deeper than the limit of {MAX_DEPTH} levels"
_NODE_SIZE = 16  # what a value counts for besides its text, so that empty lists cannot explode either
_LOADER: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAGS = {
    None,
    "!",
    *(f"tag:yaml.org,2002:{n}" for n in ("str", "seq", "map", "bool", "int", "float", "null")),
}
_FIRST_ITEM = re.compile(r"^( *)-(?: |$)", re.MULTILINE)


class _Problem(Exception):
    def __init__(self, location: Location, message: str) -> None:
        self.location = location
        self.message = message


class _OverLimit(_Problem):
    """Ends the reading of the whole file, whereas another problem costs only its entry."""


def read_entries(path: str, text: str, findings: Findings) -> list[Node] | None:
    """The items of the list that the file holds, or None after reporting that it holds none."""
    try:
        try:
            documents = _Reader(path, text).read(text, 0)
        except _OverLimit:
            raise
        except _Problem as problem:
            return _read_one_by_one(path, text, findings, problem)
    except _OverLimit as problem:
        findings.error(problem.location, problem.message)
        return None
    return _entries(documents, findings)


def _entries(documents: list[Node], findings: Findings) -> list[Node] | None:
    entries: list[Node] = []
    for document in documents:
        if isinstance(document, Sequence):
            entries += document.items
        elif not (isinstance(document, Scalar) and document.is_null):
            problem = f"a spec file is a list of entries that each start with '- ', not {describe(document)}"
            findings.error(document.location, problem)
            return None
    return entries


def _read_one_by_one(path: str, text: str, findings: Findings, first: _Problem) -> list[Node] | None:
    """YAML stops at its first error. Reading each entry alone finds the others and saves the sound ones."""
    item = _FIRST_ITEM.search(text)
    starts = [m.start() for m in re.finditer(rf"^{item[1]}-(?: |$)", text, re.MULTILINE)] if item else []
    starts[:1] = [0]
    reader = _Reader(path, text)
    documents: list[Node] = []
    line, failed = 0, False
    for start, end in zip(starts, [*starts[1:], len(text)], strict=True):
        chunk = text[start:end]
        try:
            documents += reader.read(chunk, line)
        except _OverLimit:
            raise
        except _Problem as problem:
            if problem.message:
                findings.error(problem.location, problem.message)
            reader.lost.update(re.findall(r"&([\w-]+)", chunk))
            place = Location(path, line + 1, 1)
            documents.append(Sequence(place, [Broken(place, chunk)]))
            failed = True
        line += chunk.count("\n")
    if not failed:
        findings.error(first.location, first.message)
        return None
    return _entries(documents, findings)


class _Reader:
    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.lines = text.split("\n")
        self.anchors: dict[str, tuple[Node, int, int]] = {}  # the node, its expanded size and its height
        self.lost: set[str] = set()  # anchors inside entries that are not valid YAML
        self.expanded = 0

    def read(self, text: str, first_line: int) -> list[Node]:
        """The documents of `text`, which starts `first_line` lines into the file."""
        loader = _LOADER(text)
        try:
            return self._build(loader.get_event, first_line)
        except yaml.MarkedYAMLError as error:
            raise self._explain(error, first_line, text) from None
        except (yaml.YAMLError, ValueError, OverflowError) as error:
            raise _Problem(Location(self.path, first_line + 1, 1), f"invalid YAML: {error}") from None
        finally:
            loader.dispose()

    def _build(self, next_event: Any, first_line: int) -> list[Node]:
        path = self.path
        items: list[Node] = []
        size = height = 0  # of the collection being read
        stack: list[tuple[Any, Location, list[Node], int, int]] = []
        while (event := next_event()) is not None:
            kind = type(event)
            if kind is yaml.ScalarEvent:
                value, start, end = event.value, event.start_mark, event.end_mark
                if not event.style and start.line == end.line:
                    # Counted back from the end, since the start takes in an anchor or a tag.
                    place = Location(path, first_line + end.line + 1, end.column - len(value) + 1)
                    node: Node = Scalar(value, place, True)
                else:
                    place = Location(path, first_line + start.line + 1, start.column + 1)
                    node = FoldedScalar(value, place, event.style or "", self._raw(start, end, first_line))
                node_size, node_height = _NODE_SIZE + len(value), 0
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                place = Location(path, first_line + event.start_mark.line + 1, event.start_mark.column + 1)
                _limit_depth(len(stack) + 1, place)
                stack.append((event, place, items, size, height))
                items, size, height = [], 0, 0
                continue
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                children, node_size, node_height = items, _NODE_SIZE + size, height + 1
                event, place, items, size, height = stack.pop()
                node = Sequence(place, children) if kind is yaml.SequenceEndEvent else _merged(place, children)
            elif kind is yaml.AliasEvent:
                place = Location(path, first_line + event.start_mark.line + 1, event.start_mark.column + 1)
                node, node_size, node_height = self._follow(event.anchor, place, len(stack))
            else:
                continue
            if kind is not yaml.AliasEvent:
                if event.tag not in _TAGS:
                    raise _Problem(place, f"a spec cannot use the YAML tag '{event.tag}'")
                if event.anchor is not None:
                    self.anchors[event.anchor] = (node, node_size, node_height)
            items.append(node)
            size += node_size
            if node_height > height:
                height = node_height
        return items

    def _follow(self, anchor: str, place: Location, depth: int) -> tuple[Node, int, int]:
        if anchor not in self.anchors:
            problem = f"the alias '*{anchor}' needs a complete '&{anchor}' above it"
            raise _Problem(place, "" if anchor in self.lost else problem)
        _, size, height = target = self.anchors[anchor]
        _limit_depth(depth + height, place)
        self.expanded += size
        if self.expanded > MAX_BYTES:
            raise _OverLimit(place, "the aliases in this file expand to more than the limit of 16 MiB")
        return target

    def _raw(self, start: Any, end: Any, first_line: int) -> str:
        if start.line == end.line:
            line: str = self.lines[first_line + start.line]
            return line[start.column : end.column]
        lines = self.lines[first_line + start.line : first_line + end.line + 1]
        if len(lines) > end.line - start.line:
            lines[-1] = lines[-1][: end.column]
        lines[0] = lines[0][start.column :]
        return "\n".join(lines)

    def _explain(self, error: yaml.MarkedYAMLError, first_line: int, text: str) -> _Problem:
        mark, context = error.problem_mark, error.context_mark
        problem = error.problem or ""
        # These errors show only on a later line; the mistake is where the key, quote or bracket began.
        at_end = mark is None or mark.line >= text.rstrip().count("\n") + 1
        if context is not None and (at_end or "expected ':'" in problem or "flow" in (error.context or "")):
            mark = context
        number = min(first_line + (mark.line if mark else 0), len(self.lines) - 1)
        line = self.lines[number]
        place = Location(self.path, number + 1, mark.column + 1 if mark else 1)
        if "maximum nesting depth" in problem:  # libyaml looks ahead, and may meet its own limit first
            return _OverLimit(place, _TOO_DEEP)
        if line.startswith("```"):
            return _Problem(place, "a Markdown code fence is not YAML; remove this line")
        if tab := re.match(r" *(?:- *)?\t", line):
            return _Problem(place._replace(column=tab.end()), "a tab in the indentation; YAML needs spaces")
        message = " ".join(filter(None, ["invalid YAML:", problem, error.context]))
        if "mapping values are not allowed" in problem:
            message += "; check the indentation, and quote a value that holds ': '"
        elif "cannot start any token" in problem:
            message += f"; quote a value that starts with {line[place.column - 1 : place.column]!r}"
        return _Problem(place, message)


def _limit_depth(depth: int, place: Location) -> None:
    if depth > MAX_DEPTH:
        raise _OverLimit(place, _TOO_DEEP)


def _merged(place: Location, children: list[Node]) -> Mapping:
    """The mapping's own pairs, and then those of its `<<` keys that nothing earlier overrides."""
    pairs: list[tuple[Node, Node]] = []
    bases: list[Node] = []
    for key, value in zip(children[::2], children[1::2], strict=True):
        if isinstance(key, Scalar) and key.value == "<<" and key.plain:
            bases += value.items if isinstance(value, Sequence) else [value]
        else:
            pairs.append((key, value))
    if bases:
        taken = {key.value for key, _ in pairs if isinstance(key, Scalar)}
        for base in bases:
            if not isinstance(base, Mapping):
                raise _Problem(base.location, f"'<<' merges mappings, not {describe(base)}")
            pairs += [(k, v) for k, v in base.pairs if not (isinstance(k, Scalar) and k.value in taken)]
            taken.update(key.value for key, _ in base.pairs if isinstance(key, Scalar))
    return Mapping(place, pairs)
