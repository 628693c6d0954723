"""Which functions are the user's, and their syntax trees."""

from __future__ import annotations

import ast
import copy
import functools
import gc
import threading
import types
from collections.abc import Iterator

from opsmith.runtime.compiler.source import _holds
from opsmith.runtime.core.user_lines import is_generated, is_library_file
from opsmith.runtime.plans.source_snapshots import candidate_sources

Definition = ast.FunctionDef | ast.Lambda
_parsing = threading.Lock()


def is_users(function: object) -> bool:
    if not isinstance(function, types.FunctionType):
        return False
    return not (is_library_file(function.__code__.co_filename) or is_generated(function.__globals__))


def nested_codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested_codes(constant)


def definition_of(function: types.FunctionType) -> tuple[Definition, str] | None:
    """A private copy of the definition and the name of the class around it, unless the source is gone or edited."""
    code = function.__code__
    has_pytest_asserts = any("@pytest_ar" in inner.co_names for inner in nested_codes(code))
    for text in candidate_sources(function):
        found = _definitions(text).get((code.co_name, code.co_firstlineno), [])
        if len(found) > 1:
            found = sorted((pair for pair in found if _spans(pair[0], code)), key=lambda pair: -pair[0].col_offset)
        if found and (has_pytest_asserts or _holds(text, code)):
            return copy.deepcopy(found[0])
    return None


def _spans(node: Definition, code: types.CodeType) -> bool:
    """Whether some instruction of `code` comes from the body of this lambda."""
    body = node.body
    return isinstance(body, ast.expr) and any(
        (body.lineno, body.col_offset) <= (first, start) and (last, end) <= (body.end_lineno, body.end_col_offset)
        for first, last, start, end in code.co_positions()
        if end and start is not None
    )


def _parsed(text: str) -> ast.Module:
    """Python 3.11 raises SystemError if a finalizer lets another thread in that parses too."""
    with _parsing:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return ast.parse(text)
        finally:
            if was_enabled:
                gc.enable()


@functools.lru_cache(maxsize=64)
def _definitions(text: str) -> dict[tuple[str, int], list[tuple[Definition, str]]]:
    found: dict[tuple[str, int], list[tuple[Definition, str]]] = {}
    try:
        pending: list[tuple[ast.AST, str]] = [(_parsed(text), "")]
    except SyntaxError:
        return found
    while pending:
        node, owner = pending.pop()
        if isinstance(node, ast.FunctionDef):
            first = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            found.setdefault((node.name, first), []).append((node, owner))
        elif isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), []).append((node, owner))
        owner = node.name if isinstance(node, ast.ClassDef) else owner
        pending += [(child, owner) for child in ast.iter_child_nodes(node)]
    return found
