"""A library's specs, side by side with the imported code that was generated from them."""

from __future__ import annotations

import importlib
import importlib.util
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opsmith.codegen.errors import OutputError, UsageError
from opsmith.codegen.findings import nearest
from opsmith.codegen.library.layout import BUILTIN_PACKAGE, Layout, builtin_layout, find_layout
from opsmith.codegen.sources import read_library
from opsmith.codegen.views.entries import Entry, make_entries, make_speller
from opsmith.runtime.ops.definition import Op
from opsmith.runtime.ops.library import Library, libraries
from opsmith.runtime.planning.marks import Marked


@dataclass(frozen=True)
class Opened:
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

    def op(self, entry: Entry) -> Op:
        return self.runtime.ops[entry.spec.name]

    def kernels(self, entry: Entry) -> list[Marked]:
        op = self.op(entry)
        with reported(f"the kernel of {op.name} cannot be loaded"):
            return [self.runtime.load(function, op.name, "kernel") for function in op.kernels]

    def rule(self, entry: Entry) -> Any:
        """The entry's composite function, or None."""
        op = self.op(entry)
        if op.composite is None or op.composite.module is None:
            return None
        with reported(f"the rule of {op.name} cannot be loaded"):
            return self.runtime.load(op.composite, op.name, "composite rule")


def open_library(where: str | None) -> Opened:
    """The library in a folder, or of an installed package, or else the built-in one."""
    layout = _layout(where)
    package, findings = read_library(layout)
    if findings.has_errors:
        sys.stderr.write(findings.render())
        raise OutputError(f"the library in {layout.folder} has errors")
    if not (layout.generated / "__init__.py").is_file():
        raise OutputError(f"{layout.generated} is missing; run `opsmith gen {layout.folder}`")
    name = BUILTIN_PACKAGE if layout.is_builtin else layout.package.resolve().name
    entries = {entry.spec.name: entry for entry in make_entries(package, make_speller(package))}
    runtime = _import(name, layout.package.resolve())
    if entries.keys() - runtime.ops.keys():  # it also holds the gradients that have been derived
        raise OutputError(f"{layout.generated} is older than its specs; run `opsmith gen {layout.folder}`")
    return Opened(name, layout, entries, runtime)


@contextmanager
def reported(problem: str) -> Iterator[None]:
    """An author's code may raise anything. Say what, and where if that is outside opsmith and Python."""
    try:
        yield
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        is_ours = frame.filename.startswith(("<", str(builtin_layout().package)))
        origin = "" if is_ours else f"{frame.filename}:{frame.lineno}: {type(error).__name__}: "
        raise OutputError(f"{problem}: {origin}{error}") from None


def _layout(where: str | None) -> Layout:
    if where is None or where == BUILTIN_PACKAGE:
        return builtin_layout()
    if Path(where).is_dir():
        return find_layout(Path(where))
    spec = importlib.util.find_spec(where) if where.isidentifier() else None
    if spec is None or not spec.submodule_search_locations:
        raise UsageError(f"{where} is neither a folder nor an installed package")
    return find_layout(Path(next(iter(spec.submodule_search_locations))))


def _import(name: str, home: Path) -> Library:
    if not name.replace("-", "_").isidentifier():
        raise UsageError(f"{home} cannot be imported under the name {name!r}; rename it")
    sys.path.insert(0, str(home.parent))
    try:
        with reported(f"{name} cannot be imported"):
            found = [Path(path).resolve() for path in getattr(importlib.import_module(name), "__path__", ())]
        if home not in found:
            raise UsageError(f"{home} cannot be imported, because another module is called {name!r}")
        with reported(f"{name} cannot be imported"):
            importlib.import_module(f"{name}.generated")
    finally:
        sys.path.remove(str(home.parent))
    return libraries[f"{name}.generated"]
