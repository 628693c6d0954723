"""Leaves out the faulty entries and whatever cannot stand without them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from opsmith.codegen.checks.index import Index
from opsmith.codegen.checks.invokes import is_external
from opsmith.codegen.parsing.entry import Draft
from opsmith.codegen.specs import Name, OpSpec


def sound_ops(index: Index, extra_ops: Collection[str]) -> dict[str, OpSpec]:
    needed_by: defaultdict[str, list[tuple[Draft, Name]]] = defaultdict(list)
    for draft in index.drafts.values():
        spec = draft.spec
        if spec.forward:
            op = index.drafts.get(spec.forward.op.text)
            if op and op.spec.backward and op.spec.backward.text == spec.name:
                needed_by[op.spec.name].append((draft, spec.forward.op))
            else:
                _leave_out(draft, spec.forward.op, index)
        if spec.invoke:
            if callee := index.callee(spec.invoke.callee.text):
                needed_by[callee.spec.name].append((draft, spec.invoke.callee))
            elif not is_external(spec.invoke.callee.text, extra_ops):
                _leave_out(draft, spec.invoke.callee, index)

    pending = [name for name, draft in index.drafts.items() if not draft.sound]
    while pending:
        for draft, name in needed_by.pop(pending.pop(), ()):
            _leave_out(draft, name, index)
            pending.append(draft.spec.name)

    ops = {}
    for draft in index.drafts.values():
        if draft.sound:
            ops[draft.spec.name] = _with_sound_gradient(draft, index)
    return ops


def _leave_out(draft: Draft, needed: Name, index: Index) -> None:
    if draft.sound:
        draft.sound = False
        index.warning(draft, needed.location, f"left out until '{needed.text}' is free of errors")


def _with_sound_gradient(draft: Draft, index: Index) -> OpSpec:
    name = draft.spec.backward
    if name is None or (name.text in index.drafts and index.drafts[name.text].sound):
        return draft.spec
    index.warning(draft, name.location, f"has no gradient while '{name.text}' is left out")
    return replace(draft.spec, backward=None)
