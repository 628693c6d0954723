"""Cuts an op's part out of its spec file and out of generated code."""

from __future__ import annotations

import ast
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

from opsmith.codegen.findings import Findings
from opsmith.codegen.parsing.source import read_source
from opsmith.codegen.specs import OpSpec
from opsmith.codegen.views.entries import Entry
from opsmith.codegen.writer import FAMILY_FOLDER

_DASH = re.compile(r"( *)-(?: |$)")
_MODULES = ("definitions", "_C_ops", "eager", "ir_ops", "grouped")


def spec_text(spec: OpSpec) -> str:
    """The entry as its author wrote it."""
    lines = (read_source(spec.location.path, Findings()) or "").split("\n")
    # The first dash of a file has the indent of every entry's.
    dash = next(filter(None, map(_DASH.match, lines)), None)
    at = spec.location.line - 1
    if dash is None:  # the file is one list in brackets
        return lines[at].strip()
    margin = len(dash[1]) + 1
    start = next((index for index in range(at, -1, -1) if lines[index].startswith(f"{dash[1]}-")), at)
    end = start + 1
    for index in range(start + 1, len(lines)):
        line = lines[index]
        if line[:margin].strip() and not line.lstrip().startswith("#"):
            break
        if line.strip() and not line[:margin].strip():
            end = index + 1
    return textwrap.dedent("\n".join(lines[start:end]))


def generated_code(folder: Path, entry: Entry) -> Iterator[tuple[Path, str]]:
    """What each generated module has for the entry."""
    forms = {name for form in entry.forms for name in (form.name, form.ir_class)}
    names = {entry.spec.name, entry.functional, entry.node_class, *forms}
    public = {"methods": entry.spec.methods + entry.spec.functions, "functional": entry.spec.functionals}
    modules = dict.fromkeys(_MODULES, names)
    modules |= {module: {name.text for name in claimed} for module, claimed in public.items() if claimed}
    for module, wanted in modules.items():
        in_family = entry.family and module in ("definitions", "eager", "ir_ops")
        path = folder / (f"{FAMILY_FOLDER}/{entry.family}/{module}.py" if in_family else f"{module}.py")
        text = path.read_text(encoding="utf-8")
        lines = text.split("\n")
        nodes = [node for node in ast.parse(text).body if _defined(node) in wanted]
        if nodes:
            yield path, "\n\n\n".join("\n".join(lines[_first_line(node) - 1 : node.end_lineno]) for node in nodes)


def _defined(node: ast.stmt) -> str:
    match node:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.Assign(targets=[ast.Name(id=name)]):
            return name
    return ""


def _first_line(node: ast.stmt) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
