"""Builds the functions that opsmith writes itself, such as gradients and fused bodies, from syntax trees."""

from __future__ import annotations

import ast
import itertools
import linecache
from collections.abc import Mapping, Sequence
from types import FunctionType

_numbers = itertools.count()


def variable(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def call(function: str, arguments: Sequence[ast.expr]) -> ast.expr:
    return ast.Call(variable(function), list(arguments), [])


def assign(names: Sequence[str], value: ast.expr) -> ast.stmt:
    """Several names unpack the value."""
    targets: list[ast.expr] = [ast.Name(name, ast.Store()) for name in names]
    return ast.Assign(targets if len(targets) == 1 else [ast.Tuple(targets, ast.Store())], value)


def if_not_none(name: str, body: Sequence[ast.stmt]) -> ast.stmt:
    return ast.If(ast.Compare(variable(name), [ast.IsNot()], [ast.Constant(None)]), list(body), [])


def return_variables(names: Sequence[str]) -> ast.stmt:
    """Several names are returned as a tuple."""
    values = [variable(name) for name in names]
    return ast.Return(values[0] if len(values) == 1 else ast.Tuple(values, ast.Load()))


def build_function(
    name: str, parameters: Sequence[str], body: Sequence[ast.stmt], namespace: Mapping[str, object]
) -> FunctionType:
    tree = ast.parse("def body(): pass").body[0]  # the node's fields differ between versions of Python
    assert isinstance(tree, ast.FunctionDef)
    tree.args.args = [ast.arg(parameter) for parameter in parameters]
    tree.body = list(body)
    return define(tree, namespace, name)


def define(tree: ast.FunctionDef, namespace: Mapping[str, object], name: str) -> FunctionType:
    """The function that `tree` defines, with source that the compiler and tracebacks can read.

    `name` is what messages call it. That may be any text, and is never part of the source.
    """
    text = ast.unparse(ast.fix_missing_locations(tree)) + "\n"
    filename = f"[derived {next(_numbers)}: {name}]"
    linecache.cache[filename] = (len(text), None, text.splitlines(keepends=True), filename)
    defined: dict[str, FunctionType] = {}
    exec(compile(text, filename, "exec"), {"__name__": __name__, **namespace}, defined)
    function = defined[tree.name]
    function.__name__ = function.__qualname__ = name
    return function
