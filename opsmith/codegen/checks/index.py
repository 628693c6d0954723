"""The entries of a set by name, and the names that only one entry may have."""

from __future__ import annotations

from collections.abc import Collection

from opsmith.codegen.findings import Findings
from opsmith.codegen.parsing.entry import Draft
from opsmith.codegen.parsing.files import Parsed
from opsmith.codegen.parsing.syntax import Reporter
from opsmith.codegen.specs import Location


class Index:
    """Every entry that has a name, sound or not. Of two with one name, the first."""

    def __init__(self, parsed: Parsed, findings: Findings) -> None:
        self.findings = findings
        self.names_lost = parsed.names_lost
        self.drafts: dict[str, Draft] = {}
        for draft in parsed.drafts:
            first = self.drafts.setdefault(draft.spec.name, draft)
            if first is not draft:
                where = _line(first.spec.location)
                self.error(draft, draft.spec.location, f"this name is already declared at {where}")
        self.inplace_forms = {
            f"{name}_": draft for name, draft in self.drafts.items() if draft.spec.inplace_name == f"{name}_"
        }

    def error(self, draft: Draft, at: Location, message: str, word: str = "", candidates: Collection[str] = ()) -> None:
        """Report a mistake in `draft`, which is left out from here on."""
        draft.sound = False
        Reporter(self.findings, draft.spec.name).error(at, message, word, candidates)

    def warning(
        self, draft: Draft, at: Location, message: str, word: str = "", candidates: Collection[str] = ()
    ) -> None:
        Reporter(self.findings, draft.spec.name).warning(at, message, word, candidates)

    def callee(self, name: str) -> Draft | None:
        """The entry that a call to `name` runs, which may be the in-place form of an op."""
        draft = self.drafts.get(name) or self.inplace_forms.get(name)
        if draft is None and name.endswith("_"):
            # A faulty entry may have lost its `inplace`.
            base = self.drafts.get(name[:-1])
            return base if base and not base.sound else None
        return draft


def check_claims(index: Index) -> None:
    """In-place forms, public names and roles each belong to one op."""
    for name, owner in index.inplace_forms.items():
        if twin := index.drafts.get(name):
            where = _line(owner.spec.location)
            index.error(twin, twin.spec.location, f"this is also the in-place form of '{name[:-1]}' at {where}")
    claimed: dict[tuple[str, str], Draft] = {}
    for draft in index.drafts.values():
        spec = draft.spec
        claims = {
            "method": spec.methods,
            "function": spec.functions,
            "functional": spec.functionals,
            "layer": spec.layers,
            "role": (spec.role,) if spec.role else (),
        }
        for what, names in claims.items():
            for claim in names:
                key = ("function" if what == "method" else what, claim.text)  # a method is a function too
                if first := claimed.get(key):
                    owner_at = f"'{first.spec.name}' at {_line(first.spec.location)}"
                    index.error(draft, claim.location, f"the {what} '{claim.text}' already belongs to {owner_at}")
                claimed.setdefault(key, draft)


def _line(location: Location) -> str:
    return f"{location.path}:{location.line}"
