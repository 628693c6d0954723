"""grouped.py: the form of each in-place op that runs many calls as one launch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from opsmith.codegen.views.entries import Entry
from opsmith.codegen.views.text import docstring


@dataclass(frozen=True, slots=True)
class Group:
    name: str
    doc: str


def groups(entries: Sequence[Entry]) -> list[Group]:
    return [
        Group(form.name, _doc(entry, form.name))
        for entry in entries
        for form in entry.forms
        if form.inplace and entry.dispatched and entry.spec.kernel and entry.spec.kernel.dense
    ]


def _doc(entry: Entry, name: str) -> str:
    return docstring(
        [
            f"Run `_C_ops.{name}(*call)` for every call, as one launch.",
            f"A call is `({', '.join(entry.arguments)})`. Nothing is written if `skip` holds true.",
            entry.origin,
        ]
    )
