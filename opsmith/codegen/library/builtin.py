"""What any library may use of the built-in one. That is far larger than most, so it is read on demand."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import cached_property

from opsmith.codegen.findings import Findings
from opsmith.codegen.library.layout import Layout
from opsmith.codegen.library.scan import Mark, Marked, scan_files
from opsmith.codegen.load import load_specs
from opsmith.codegen.package import by_binding
from opsmith.codegen.specs import OpSpec


class BuiltinOps(Mapping[str, OpSpec]):
    """The ops that any library may invoke, by each name that they can be called by."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def __getitem__(self, name: str) -> OpSpec:
        return self._ops[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._ops)

    def __len__(self) -> int:
        return len(self._ops)

    @cached_property
    def _ops(self) -> dict[str, OpSpec]:
        return by_binding(load_specs(self._layout.spec_files())[0].ops.values())


class BuiltinInferMetas:
    """The infer_meta functions that any library may name. Only the files that matter are parsed."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._scans: dict[str, list[Marked]] = {}

    def find(self, name: str) -> Marked | None:
        definition = re.compile(rf"def {re.escape(name)}\b")
        modules = [module for module, text in self._texts.items() if definition.search(text)]
        return next((f for module in modules for f in self._functions(module) if f.name == name), None)

    def names(self) -> list[str]:
        return [function.name for module in self._texts for function in self._functions(module)]

    @cached_property
    def _texts(self) -> dict[str, str]:
        files = self._layout.kernel_files()
        return {module: path.read_text(encoding="utf-8", errors="replace") for module, path in files.items()}

    def _functions(self, module: str) -> list[Marked]:
        if module not in self._scans:
            # A mistake in these files is not the user's, and shows when the built-in library is checked.
            scan = scan_files([(module, self._layout.kernel_files()[module])], Findings())
            self._scans[module] = [function for function in scan.marked if function.mark is Mark.INFER_META]
        return self._scans[module]
