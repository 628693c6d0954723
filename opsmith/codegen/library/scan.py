"""Finds the marked functions of a kernel file. The file is parsed and never run."""

from __future__ import annotations

import ast
import importlib.util
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path

from opsmith.codegen.findings import Findings
from opsmith.codegen.specs import Location, Name

_RUNTIME = "opsmith.runtime"


class Mark(Enum):
    ELEMENTWISE = "elementwise"
    ARRAYWISE = "arraywise"
    KERNEL = "kernel"
    LOWERING = "lowering"
    VIEW = "view"
    INFER_META = "infer_meta"
    COMPOSITE = "composite"

    def __str__(self) -> str:
        return f"@{self.value}"


FORMULAS = (Mark.ELEMENTWISE, Mark.ARRAYWISE)  # these return their results, and give infer_meta and a gradient too
_MARKS = {mark.value: mark for mark in Mark}


@dataclass(frozen=True, slots=True)
class Marked:
    """A function that carries a mark. `name` is what specs call it, and `attribute` what Python does."""

    mark: Mark
    name: str
    attribute: str
    module: str
    location: Location
    parameters: tuple[Name, ...]  # the positional ones
    defaults: int
    variadic: bool
    backend: str | None  # None if it serves every back end
    returned_tuples: tuple[tuple[int, Location], ...]  # the length and place of each `return a, b`
    hidden_by: Location | None = None  # a later definition that takes its name


@dataclass(slots=True)
class Scan:
    """What some kernel files define."""

    marked: list[Marked] = field(default_factory=list)
    unmarked: dict[str, Location] = field(default_factory=dict)
    complete: bool = True  # False if a file could not be read, so that a name may seem to be missing


def scan_files(files: Iterable[tuple[str, Path]], findings: Findings) -> Scan:
    """Scan each (module name, path)."""
    scan = Scan()
    for module, path in files:
        parsed = _parse(path, findings)
        if parsed is None:
            scan.complete = False
        else:
            _Scanner(module, str(path), parsed[0], findings).scan(parsed[1], scan)
    return scan


def _parse(path: Path, findings: Findings) -> tuple[str, ast.Module] | None:
    line, column = 1, 1
    try:
        text = importlib.util.decode_source(path.read_bytes())
        findings.add_source(str(path), text)
        with warnings.catch_warnings(action="ignore"):  # Python will give them when it imports the file
            return text, ast.parse(text)
    except OSError as error:
        message = f"cannot read the file: {error.strerror}"
    except SyntaxError as error:
        line, column, message = error.lineno or 1, error.offset or 1, f"syntax error: {error.msg}"
    except (ValueError, LookupError) as error:
        message = f"cannot read the file as Python: {error}"
    except (RecursionError, MemoryError):
        message = "cannot read the file as Python: it is nested too deeply"
    findings.error(Location(str(path), line, max(column, 1)), message)
    return None


class _Scanner:
    def __init__(self, module: str, path: str, text: str, findings: Findings) -> None:
        self._module, self._path, self._findings = module, path, findings
        self._lines = text.split("\n")
        self._imports: dict[str, str] = {}  # local name -> dotted name
        self._presets: dict[str, ast.Call] = {}  # as in `on_cpu = kernel(backend="cpu")`

    def scan(self, tree: ast.Module, scan: Scan) -> None:
        latest: dict[str, int] = {}  # attribute -> position in scan.marked
        unconditional = set(tree.body)
        for node in _statements(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._note_import(node)
            elif isinstance(node, ast.Assign):
                self._note_alias(node)
            elif isinstance(node, ast.FunctionDef):
                location = self._name_location(node)
                earlier = latest.pop(node.name, None)
                if earlier is not None and node in unconditional:
                    scan.marked[earlier] = replace(scan.marked[earlier], hidden_by=location)
                elif earlier is not None:  # the other branch of an `if` or `try`
                    continue
                function = self._marked(node, location)
                if function is None:
                    scan.unmarked.setdefault(node.name, location)
                else:
                    latest[node.name] = len(scan.marked)
                    scan.marked.append(function)

    def _note_import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            if isinstance(node, ast.Import):
                root = alias.name.partition(".")[0]
                self._imports[alias.asname or root] = alias.name if alias.asname else root
                continue
            # A relative import reaches the runtime from a built-in file, or a module that passes marks on.
            source = _RUNTIME if node.level else node.module
            for name in _MARKS if alias.name == "*" else (alias.name,):
                if alias.name != "*" or _in_runtime(f"{source}."):
                    self._imports[alias.asname or name] = f"{source}.{name}"

    def _note_alias(self, node: ast.Assign) -> None:
        found = self._mark(node.value)
        for target in node.targets:
            if found is not None and isinstance(target, ast.Name):
                self._imports[target.id] = f"{_RUNTIME}.{found[0].value}"
                if found[1] is not None:
                    self._presets[target.id] = found[1]

    def _mark(self, node: ast.expr) -> tuple[Mark, ast.Call | None] | None:
        call = node if isinstance(node, ast.Call) else None
        node = call.func if call else node
        parts = []
        while isinstance(node, ast.Attribute):
            parts.append(node.attr)
            node = node.value
        if not isinstance(node, ast.Name) or node.id not in self._imports:
            return None
        dotted = ".".join([self._imports[node.id], *reversed(parts)])
        mark = _MARKS.get(dotted.rpartition(".")[2]) if _in_runtime(dotted) else None
        return None if mark is None else (mark, call or self._presets.get(node.id))

    def _marked(self, node: ast.FunctionDef, location: Location) -> Marked | None:
        marks = [found for found in map(self._mark, node.decorator_list) if found is not None]
        if not marks:
            return None
        mark, call = marks[0]
        if len(marks) > 1:
            self._findings.error(location, f"'{node.name}' is marked both {mark} and {marks[1][0]}; keep one")
        name, backend = node.name, None
        if mark is Mark.KERNEL:
            given = _keyword(call, "backend")
            backend = "cpu" if given is None else _string(given) or ast.unparse(given)
            backend = None if backend == "any" else backend
        given = _first_argument(call, "name") if mark is Mark.COMPOSITE else _keyword(call, "name")
        if given is not None:
            name = _string(given) or name
            if not _string(given):
                self._findings.error(self._location(given), f"the name given to {mark} must be a string literal")
        positional = node.args.posonlyargs + node.args.args
        return Marked(
            mark=mark,
            name=name,
            attribute=node.name,
            module=self._module,
            location=location,
            parameters=tuple(Name(parameter.arg, self._location(parameter)) for parameter in positional),
            defaults=len(node.args.defaults),
            variadic=node.args.vararg is not None,
            backend=backend,
            returned_tuples=tuple(self._returned_tuples(node)) if mark in FORMULAS else (),
        )

    def _returned_tuples(self, function: ast.FunctionDef) -> Iterator[tuple[int, Location]]:
        for node in _statements(function):
            value = node.value if isinstance(node, ast.Return) else None
            if isinstance(value, ast.Tuple) and not any(isinstance(item, ast.Starred) for item in value.elts):
                yield len(value.elts), self._location(value)

    def _location(self, node: ast.expr | ast.arg | ast.stmt) -> Location:
        # The tree counts columns in UTF-8 bytes.
        before = self._lines[node.lineno - 1].encode()[: node.col_offset].decode(errors="ignore")
        return Location(self._path, node.lineno, len(before) + 1)

    def _name_location(self, node: ast.FunctionDef) -> Location:
        start = self._location(node)
        column = self._lines[node.lineno - 1].find(node.name, start.column + len("def") - 1)
        return start if column < 0 else start._replace(column=column + 1)


def _statements(scope: ast.AST) -> Iterator[ast.AST]:
    """The statements of a scope in order, with those in its branches but none of a nested scope."""
    pending = [*ast.iter_child_nodes(scope)][::-1]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.stmt | ast.ExceptHandler | ast.match_case):
            yield node
            if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                pending += [*ast.iter_child_nodes(node)][::-1]


def _in_runtime(dotted: str) -> bool:
    return dotted.startswith(f"{_RUNTIME}.")


def _first_argument(call: ast.Call | None, keyword: str) -> ast.expr | None:
    return call.args[0] if call and call.args else _keyword(call, keyword)


def _keyword(call: ast.Call | None, keyword: str) -> ast.expr | None:
    return next((k.value for k in call.keywords if k.arg == keyword), None) if call else None


def _string(node: ast.expr) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None
