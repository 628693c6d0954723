"""From a function object back to its syntax tree."""

from __future__ import annotations

import ast
import copy
import functools
import linecache
import types
import warnings
from collections.abc import Iterator
from pathlib import Path

from opsmith.runtime.compiler.fingerprint import fingerprint
from opsmith.runtime.core.errors import KernelCompileError
from opsmith.runtime.plans.source_snapshots import candidate_sources


def syntax_tree(function: types.FunctionType) -> ast.FunctionDef:
    """A private copy of the definition, with its line numbers, and without decorators, types or defaults."""
    code = function.__code__
    texts, where = candidate_sources(function), f"{code.co_filename}:{code.co_firstlineno}"
    if not texts:
        raise KernelCompileError(f"{where}: the source of {code.co_name} is not available; define it in a file")
    text = next((text for text in texts if _holds(text, code)), "")
    found = _definitions(text).get((code.co_name, code.co_firstlineno), [])
    if not found:
        # Compiling the new text would file it in the cache under the old code's hash.
        raise KernelCompileError(f"{where}: {code.co_name} was edited after it was imported; restart Python")
    if len(found) > 1:
        raise KernelCompileError(f"{where}: a kernel cannot tell the lambdas on this line apart; use def")
    return _bare(copy.deepcopy(found[0]))


def point_at(filename: str, line: int, message: str) -> str:
    return f"{filename}:{line}: {message}\n    {linecache.getline(filename, line).strip()}"


def _bare(node: ast.FunctionDef | ast.Lambda) -> ast.FunctionDef:
    arguments = node.args
    for argument in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs, arguments.vararg):
        if argument is not None:
            argument.annotation = None
    arguments.args, arguments.posonlyargs = [*arguments.posonlyargs, *arguments.args], []
    arguments.defaults, arguments.kw_defaults = [], [None] * len(arguments.kwonlyargs)
    bare = ast.parse("def anonymous(): pass").body[0]
    assert isinstance(bare, ast.FunctionDef)
    bare.args = arguments
    if isinstance(node, ast.Lambda):
        bare.body = [ast.copy_location(ast.Return(node.body), node)]
    else:
        bare.name, bare.body = node.name, node.body
    return ast.copy_location(bare, node)


@functools.lru_cache(maxsize=64)
def _definitions(text: str) -> dict[tuple[str, int], list[ast.FunctionDef | ast.Lambda]]:
    found: dict[tuple[str, int], list[ast.FunctionDef | ast.Lambda]] = {}
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.FunctionDef):
            first = node.decorator_list[0] if node.decorator_list else node
            found.setdefault((node.name, first.lineno), []).append(node)
        elif isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), []).append(node)
    return found


def _holds(text: str, code: types.CodeType) -> bool:
    """Whether `text` is still what `code` was compiled from."""
    if not Path(code.co_filename).is_file():
        return True  # a notebook cell, which cannot change and is compiled differently
    here = (code.co_name, code.co_firstlineno)
    candidates = [other for other in _compiled(text) if (other.co_name, other.co_firstlineno) == here]
    return fingerprint(code) in map(fingerprint, candidates)


@functools.lru_cache(maxsize=64)
def _compiled(text: str) -> list[types.CodeType]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(_nested(compile(text, "", "exec", dont_inherit=True)))
    except SyntaxError:
        return []


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield constant
            yield from _nested(constant)
