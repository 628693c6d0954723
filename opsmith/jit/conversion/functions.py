"""Makes the converted twin of a function, which shares its globals, closure and defaults."""

from __future__ import annotations
import __future__

import ast
import importlib
import types
import warnings
import weakref

from opsmith.jit.conversion.expressions import SUPPORT, parameters
from opsmith.jit.conversion.scopes import mangle
from opsmith.jit.conversion.sources import Definition, definition_of, nested_codes
from opsmith.jit.conversion.statements import Rewriter, define

# By id, since code objects from different files can be equal. None stands for code without source.
_twins: dict[int, types.CodeType | None] = {}
_rewritten: dict[int, frozenset[str]] = {}  # with the free variables that are the original function's


def is_rewritten(code: types.CodeType) -> bool:
    return id(code) in _rewritten


def is_converted(function: types.FunctionType) -> bool:
    return is_rewritten(function.__code__)


def outer_variables(function: types.FunctionType) -> frozenset[str]:
    """Those of a converted closure that outlast the call that made it."""
    return _rewritten[id(function.__code__)]


def converted(function: types.FunctionType) -> types.FunctionType | None:
    """None if the source is not available."""
    if is_converted(function):
        return function
    code = function.__code__
    if id(code) not in _twins:
        found = definition_of(function)
        _twins[id(code)] = found and _compile(*found, code)
        weakref.finalize(code, _twins.pop, id(code), None)
    if (new := _twins[id(code)]) is None:
        return None
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    cells[SUPPORT] = types.CellType(importlib.import_module(f"{__package__}.support"))
    return with_parts(function, new, [cells[name] for name in new.co_freevars])


def with_parts(function: types.FunctionType, code: types.CodeType, cells: list[types.CellType]) -> types.FunctionType:
    twin = types.FunctionType(code, function.__globals__, function.__name__, function.__defaults__, tuple(cells))
    twin.__kwdefaults__, twin.__qualname__ = function.__kwdefaults__, function.__qualname__
    return twin


def _compile(node: Definition, owner: str, code: types.CodeType) -> types.CodeType:
    mangle(node, owner)
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    body = [ast.copy_location(ast.Return(node.body), node.body)] if isinstance(node, ast.Lambda) else node.body
    # Under its own name it would hide the global that a recursive call reads.
    function = Rewriter().visit(ast.copy_location(define("_opsmith_function", node.args, body), node))
    module = ast.Module([define("_opsmith_closure", parameters(SUPPORT, *code.co_freevars), [function])], [])
    _locate(module.body[0], node.lineno)
    flags = code.co_flags & __future__.annotations.compiler_flag
    with warnings.catch_warnings(action="ignore"):  # the import has given them already
        outermost = compile(module, code.co_filename, "exec", flags, dont_inherit=True)
    new = _named(next(inner for inner in nested_codes(outermost) if inner.co_name == function.name), code)
    _register(new, frozenset(new.co_freevars))
    return new


def _register(code: types.CodeType, outer: frozenset[str]) -> None:
    _rewritten[id(code)] = outer
    weakref.finalize(code, _rewritten.pop, id(code), None)
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            _register(inner, outer - frozenset(code.co_cellvars))


def _locate(node: ast.AST, line: int) -> None:
    """Put each new node on its parent's line. Columns are dropped, since they no longer mark the original text."""
    if "lineno" in node._attributes:
        line = getattr(node, "lineno", line)
        vars(node).update(lineno=line, end_lineno=line, col_offset=-1, end_col_offset=-1)
    for child in ast.iter_child_nodes(node):
        _locate(child, line)


def _named(code: types.CodeType, original: types.CodeType) -> types.CodeType:
    """Have tracebacks show the function's name for its parts."""
    if code.co_name.startswith("_opsmith_"):
        code = code.replace(co_name=original.co_name, co_qualname=original.co_qualname)
    constants = [_named(item, code) if isinstance(item, types.CodeType) else item for item in code.co_consts]
    return code.replace(co_consts=tuple(constants))
