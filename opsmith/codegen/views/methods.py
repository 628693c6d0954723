"""methods.py: the functions, Tensor methods, operators and roles that ops claim."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from opsmith.codegen.views.entries import Entry
from opsmith.codegen.views.public import Function, function
from opsmith.codegen.views.spelling import Speller


@dataclass(slots=True)
class Claims:
    functions: list[Function] = field(default_factory=list)
    operators: list[tuple[str, str, bool]] = field(default_factory=list)  # with the binding, and whether it compares
    roles: list[tuple[str, str]] = field(default_factory=list)  # with the binding


def claims(entries: Sequence[Entry], speller: Speller) -> Claims:
    found = Claims()
    explicit = {public.text for entry in entries for public in entry.spec.methods + entry.spec.functions}
    for entry in entries:
        op = entry.spec
        for method in op.methods:
            name = method.text
            if name.startswith("__") and name.endswith("__"):
                found.operators.append((name, op.name, "ComparisonTrait" in op.trait_names))
                continue
            found.functions.append(function(entry, method, speller, is_method=True))
            if len(entry.forms) > 1 and not method.inplace and f"{name}_" not in explicit:
                found.functions.append(function(entry, method.in_place(f"{name}_"), speller, is_method=True))
        found.functions += [function(entry, public, speller) for public in op.functions]
        if op.role is not None:
            found.roles.append((op.role.text, entry.forms[-1].name if op.role.text.endswith("_") else op.name))
    return found
