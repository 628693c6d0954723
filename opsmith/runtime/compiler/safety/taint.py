"""Finds the expressions of a kernel whose values come from the elements of arrays."""

from __future__ import annotations

import ast
import functools
import types

from opsmith.runtime.compiler.names import helper_function, is_prange
from opsmith.runtime.compiler.safety.accesses import assigned_names
from opsmith.runtime.compiler.safety.index_checks import SliceEnds
from opsmith.runtime.compiler.safety.parallel import with_helpers
from opsmith.runtime.compiler.source import syntax_tree
from opsmith.runtime.compiler.translate import local_names, resolve

_RESULT = "return"  # stands among a function's names for what it returns
_METADATA = ("shape", "size", "ndim", "strides", "itemsize")


class Taint:
    """Follows data through the names of a kernel and its helpers, whatever the order of their statements."""

    def __init__(self, kernel: types.FunctionType) -> None:
        trees = dict(with_helpers(kernel, syntax_tree(kernel)))
        self._locals = {function: local_names(tree) for function, tree in trees.items()}
        self._names: set[tuple[types.FunctionType, str]] = set()
        count = -1
        while count < (count := len(self._names)):
            for function, tree in trees.items():
                for node in ast.walk(tree):
                    self._follow(function, node)

    @property
    def summary(self) -> list[tuple[str, str]]:
        return sorted((function.__qualname__, name) for function, name in self._names)

    def slice_ends(self, function: types.FunctionType, index: ast.expr) -> SliceEnds:
        """The bounds of the slices in an index that come from data."""
        items = index.elts if isinstance(index, ast.Tuple) else [index]
        return frozenset(
            (position, end)
            for position, item in enumerate(items)
            if isinstance(item, ast.Slice)
            for end, bound in (("start", item.lower), ("stop", item.upper))
            if bound is not None and self._is_data(function, bound)
        )

    def _callee(self, function: types.FunctionType, call: ast.Call) -> object:
        return resolve(function, call.func, self._locals.get(function, set()))

    def _follow(self, function: types.FunctionType, node: ast.AST) -> None:
        match node:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
                for target, value in zip(targets, values, strict=True):
                    self._assign(function, target, value)
            case ast.Assign(targets, value):
                for target in targets:
                    self._assign(function, target, value)
            case ast.AugAssign(target, _, value) | ast.AnnAssign(target, _, ast.expr() as value):
                self._assign(function, target, value)
            case ast.For(target, items) | ast.comprehension(target, items):
                self._iterate(function, target, items)
            case ast.Return(ast.expr() as value) if self._is_data(function, value):
                self._names.add((function, _RESULT))
            case ast.Call(_, arguments, keywords) if helper := helper_function(self._callee(function, node)):
                given = dict(zip(helper.__code__.co_varnames, arguments, strict=False))
                given |= {keyword.arg: keyword.value for keyword in keywords if keyword.arg}
                self._names |= {(helper, name) for name, value in given.items() if self._is_data(function, value)}

    def _assign(self, function: types.FunctionType, target: ast.expr, value: ast.expr) -> None:
        if self._is_data(function, value):
            self._names |= {(function, name) for name in assigned_names([target])}

    def _iterate(self, function: types.FunctionType, target: ast.expr, items: ast.expr) -> None:
        callee = self._callee(function, items) if isinstance(items, ast.Call) else None
        if callee is enumerate and isinstance(target, ast.Tuple):
            target = target.elts[-1]
        if callee is range or is_prange(callee) or helper_function(callee):
            self._assign(function, target, items)
        else:
            self._names |= {(function, name) for name in assigned_names([target])}

    def _is_data(self, function: types.FunctionType, node: ast.AST) -> bool:
        match node:
            case ast.Name(name):
                return (function, name) in self._names
            case ast.Attribute(_, name) | ast.Subscript(ast.Attribute(_, name)) if name in _METADATA:
                return False
            case ast.Subscript():
                return True
            case ast.Call(called):
                callee = self._callee(function, node)
                if callee is len or helper_function(callee):
                    return (helper_function(callee), _RESULT) in self._names
                if isinstance(called, ast.Attribute) and not callable(callee):  # a method, such as `argmax`
                    return True
        return any(self._is_data(function, child) for child in ast.iter_child_nodes(node))


taint_of = functools.lru_cache(maxsize=1024)(Taint)
