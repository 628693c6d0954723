"""A library's specs, side by side with the imported code that was generated from them."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from types import FunctionType

from opsmith.codegen.errors import OutputError, UsageError
from opsmith.codegen.findings import nearest
from opsmith.codegen.library.layout import BUILTIN_PACKAGE, Layout
from opsmith.codegen.sources import read_library
from opsmith.codegen.views.entries import Entry, make_entries, make_speller
from opsmith.loading import author_errors_reported, layout_of, load_library
from opsmith.runtime.ops.definition import OpDefinition
from opsmith.runtime.ops.library import Library
from opsmith.runtime.plans.marks import Marked


@dataclass(frozen=True)
class DescribedLibrary:
    name: str
    layout: Layout
    entries: dict[str, Entry]
    runtime: Library

    def find(self, name: str) -> Entry:
        """The entry behind a current, in-place, legacy or IR name."""
        entries = self.entries.values()
        known = {entry.legacy_name: entry for entry in entries if entry.legacy_name}
        known |= {form.name: entry for entry in entries for form in entry.forms}
        wanted = name.removeprefix("pd_op.")
        if wanted in known:
            return known[wanted]
        if near := nearest(wanted, known):
            hint = f"; did you mean {near!r}?"
        else:
            hint = "; for an op of your own, give --library" if self.layout.is_builtin else ""
        raise UsageError(f"{self.name} has no op called {name!r}{hint}")

    def op(self, entry: Entry) -> OpDefinition:
        return self.runtime.ops[entry.spec.name]

    def kernels(self, entry: Entry) -> list[Marked]:
        op = self.op(entry)
        with author_errors_reported(f"the kernel of {op.name} cannot be loaded"):
            return [self.runtime.load(function, op.name, "kernel") for function in op.kernels]

    def rule(self, entry: Entry) -> FunctionType | None:
        """The entry's composite function, or None."""
        op = self.op(entry)
        if op.composite is None or op.composite.module is None:
            return None
        with author_errors_reported(f"the rule of {op.name} cannot be loaded"):
            rule: FunctionType = self.runtime.load(op.composite, op.name, "composite rule")
        return rule


def describe_library(where: str | None) -> DescribedLibrary:
    """The library in a folder, or of an installed package, or else the built-in one."""
    source = BUILTIN_PACKAGE if where is None else where
    layout = layout_of(source)
    package, findings = read_library(layout)
    if findings.has_errors:
        sys.stderr.write(findings.render())
        raise OutputError(f"the library in {layout.folder} has errors")
    if not (layout.generated / "__init__.py").is_file():
        raise OutputError(f"{layout.generated} is missing; run `opsmith gen {layout.folder}`")
    name = BUILTIN_PACKAGE if layout.is_builtin else layout.package.resolve().name
    entries = {entry.spec.name: entry for entry in make_entries(package, make_speller(package))}
    runtime = load_library(source, regenerate=False)
    if entries.keys() - {op.name for op in runtime.every_op()}:  # it also holds the gradients that have been derived
        raise OutputError(f"{layout.generated} is older than its specs; run `opsmith gen {layout.folder}`")
    return DescribedLibrary(name, layout, entries, runtime)
