"""Parses and checks spec files as one set."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from dataclasses import replace

from opsmith.codegen.checks.compat import apply_entries, legacy_names, match_entries
from opsmith.codegen.checks.gradients import check_gradients
from opsmith.codegen.checks.index import Index, check_claims
from opsmith.codegen.checks.invokes import check_invokes
from opsmith.codegen.checks.prune import sound_ops
from opsmith.codegen.findings import Findings
from opsmith.codegen.parsing.files import Parsed, parse_file
from opsmith.codegen.specs import SpecSet
from opsmith.collector import collector_paused


def load_specs(paths: Iterable[str | os.PathLike[str]], extra_ops: Collection[str] = ()) -> tuple[SpecSet, Findings]:
    """The sound entries of the files, and every mistake in them. No mistake in a file raises.

    `extra_ops` names ops outside the set that an `invoke` may call, such as the built-in ones. If it maps
    every name that they can be called by to a spec, the calls are checked too.
    """
    findings = Findings()
    with collector_paused():
        parsed = Parsed()
        for path in _distinct(paths):
            parse_file(path, parsed, findings)
        return _resolve(parsed, extra_ops, findings), findings


def _resolve(parsed: Parsed, extra_ops: Collection[str], findings: Findings) -> SpecSet:
    index = Index(parsed, findings)
    check_claims(index)
    check_invokes(index, extra_ops)
    wirings = check_gradients(index)
    matched = match_entries(parsed.compat, index)

    ops = sound_ops(index, extra_ops)
    gradients = {
        name: replace(wirings[op.backward.text], spec=ops[op.backward.text]) for name, op in ops.items() if op.backward
    }
    compat = apply_entries(matched, ops, gradients)
    left_out = tuple(name for name in index.drafts if name not in ops)
    return SpecSet(ops, gradients, compat, legacy_names(compat, index), left_out)


def _distinct(paths: Iterable[str | os.PathLike[str]]) -> Iterable[str]:
    """Overlapping globs name a file twice, which must not make each of its ops a duplicate."""
    files: dict[str, str] = {}
    for path in paths:
        files.setdefault(os.path.realpath(path), os.fspath(path))
    return files.values()
