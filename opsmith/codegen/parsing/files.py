"""Tells what kind of spec file a file is, and parses its entries accordingly."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import PurePath

from opsmith.codegen.findings import Findings, nearest
from opsmith.codegen.parsing.compat import parse_compat
from opsmith.codegen.parsing.entry import Draft, parse_entry
from opsmith.codegen.parsing.fields import Fields
from opsmith.codegen.parsing.keys import FORMER_KEYS, KEYS_IN, Section
from opsmith.codegen.parsing.nodes import Broken, Mapping, Node, Scalar, describe
from opsmith.codegen.parsing.reader import read_entries
from opsmith.codegen.parsing.signature import parse_attributes
from opsmith.codegen.parsing.source import read_source
from opsmith.codegen.parsing.syntax import Reporter, is_identifier
from opsmith.codegen.specs import CompatEntry, Name

# The kinds of file, with the word in a file name that settles a tie. Ops are last: they are the default.
_HINTS = {
    Section.COMPAT: "compat",
    Section.VERSION: "version",
    Section.ONEDNN: "extra",
    Section.PYTHON_API: "python_api",
    Section.BACKWARD: "backward",
    Section.FORWARD: "",
}
_OP_SECTIONS = (Section.FORWARD, Section.BACKWARD)
_LIBRARY_FILES = ("ops.yaml", "backward.yaml")
_NAME_LINE = re.compile(r"^[-{ \t]*+(op|backward_op|api|backward_api)[ \t]*+:[ \t\"']*+(\w++)", re.MULTILINE)


@dataclass(slots=True)
class Parsed:
    """The entries of a set of files, before any check across entries."""

    drafts: list[Draft] = field(default_factory=list)
    compat: list[tuple[CompatEntry, bool]] = field(default_factory=list)  # each with whether it is sound
    names_lost: bool = False  # something could not be read at all, so a name that is missing proves nothing


def parse_file(path: str, parsed: Parsed, findings: Findings) -> None:
    text = read_source(path, findings)
    entries = None if text is None else read_entries(path, text, findings)
    file_name = PurePath(path).name.lower()
    if entries is None:
        parsed.names_lost |= _HINTS[Section.COMPAT] not in file_name
        return
    if file_name not in _LIBRARY_FILES and all(_is_name(entry) for entry in entries):
        return  # a plain list of names, which excludes ops from a format that opsmith does not write
    entries = list(map(_with_current_keys, entries))
    section = _kind(entries, file_name)
    if file_name in _LIBRARY_FILES and section not in _OP_SECTIONS:
        problem = f"this file declares no ops, since each entry has the keys of {section.value}"
        findings.warning(entries[0].location, problem)
    for entry in entries:
        if isinstance(entry, Broken):
            if section in _OP_SECTIONS:
                _add_broken(entry, parsed)
        elif not isinstance(entry, Mapping):
            findings.error(entry.location, f"an entry is a mapping such as 'op : name', not {describe(entry)}")
        elif section in _OP_SECTIONS:
            _add_op(entry, section, parsed, findings)
        else:
            _add_other(entry, section, parsed, findings)


def _with_current_keys(entry: Node) -> Node:
    def current(key: Node) -> Node:
        if isinstance(key, Scalar) and key.value in FORMER_KEYS:
            return Scalar(FORMER_KEYS[key.value], key.location, plain=True)
        return key

    if not isinstance(entry, Mapping):
        return entry
    return Mapping(entry.location, [(current(key), value) for key, value in entry.pairs])


def _is_name(entry: Node) -> bool:
    return isinstance(entry, Scalar) and is_identifier(entry.value)


def _kind(entries: list[Node], file_name: str) -> Section:
    """The kind of entry that explains most of the file's keys."""
    counts = Counter(
        key.value
        for entry in entries
        if isinstance(entry, Mapping)
        for key, _ in entry.pairs
        if isinstance(key, Scalar)
    )

    def score(section: Section) -> tuple[int, bool]:
        return sum(counts[key] for key in KEYS_IN[section]), _HINTS[section] in file_name

    return max(_HINTS, key=score)


def _add_broken(entry: Broken, parsed: Parsed) -> None:
    matches = list(_NAME_LINE.finditer(entry.text))
    parsed.names_lost |= not matches
    line, seen = entry.location.line, 0
    for match in matches:
        line += entry.text.count("\n", seen, match.start())
        seen = match.start()
        name = Name(match[2], entry.location._replace(line=line, column=match.start(2) - seen + 1))
        parsed.drafts.append(Draft.unreadable(name, match[1].startswith("backward")))


def _add_op(entry: Mapping, section: Section, parsed: Parsed, findings: Findings) -> None:
    # One file may hold both kinds of op, so the entry decides where it can.
    values = {key.value: value for key, value in reversed(entry.pairs) if isinstance(key, Scalar)}
    if "op" not in values and "backward_op" not in values:
        values = {nearest(key, ("op", "backward_op")) or key: value for key, value in values.items()}
    is_backward = "op" not in values and ("backward_op" in values or "forward" in values or section is Section.BACKWARD)
    value = values.get("backward_op" if is_backward else "op")
    name = value.name() if isinstance(value, Scalar) and not value.is_null and value.value.strip() else None
    if draft := parse_entry(entry, name, is_backward, findings):
        parsed.drafts += [draft, draft.adjoint] if draft.adjoint else [draft]
    else:
        parsed.names_lost = True


def _add_other(entry: Mapping, section: Section, parsed: Parsed, findings: Findings) -> None:
    names = (v.value for k, v in entry.pairs if isinstance(k, Scalar) and k.value == "op" and isinstance(v, Scalar))
    report = Reporter(findings, next(names, "").partition("(")[0].strip())
    if section is Section.COMPAT:
        if compat := parse_compat(entry, report):
            parsed.compat.append((compat, not report.failed))
    elif extra_args := Fields(entry, section, report).texts.get("extra_args"):
        parse_attributes(extra_args, "extra_args", report)
