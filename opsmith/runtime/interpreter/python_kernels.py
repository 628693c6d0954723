"""Copies of an author's functions that run as plain Python, and compute what the compiled ones do.

A copy keeps the file name, line numbers and variables of the original, so pdb and tracebacks show the author's code.
"""

from __future__ import annotations

import ast
import types
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from opsmith.runtime.compiler.intrinsics import Intrinsic
from opsmith.runtime.compiler.names import helper_function, is_prange, look_up
from opsmith.runtime.compiler.safety.index_checks import SliceEnds, faults
from opsmith.runtime.compiler.safety.taint import Taint
from opsmith.runtime.compiler.source import syntax_tree
from opsmith.runtime.compiler.translate import local_names, resolve
from opsmith.runtime.interpreter import ieee_math

_OPERATORS = {
    ast.Div: ieee_math.divide,
    ast.FloorDiv: ieee_math.floor_divide,
    ast.Mod: ieee_math.remainder,
    ast.Pow: ieee_math.power,
}


class NeedsCompiler(Exception):
    """A function calls something that exists only in compiled code."""


class Elements:
    """An array under a subscript. It gives Python's numbers, and stores any number as compiled code would.

    `negated` says, for each axis, which of its start and stop are written with a minus sign. `ends` are the bounds
    of slices that come from data, which are checked and not cut short.
    """

    ends: SliceEnds = frozenset()

    def __init__(self, array: np.ndarray[Any, Any], negated: tuple[tuple[bool, bool], ...]) -> None:
        self.array, self.negated = array, negated

    def __getitem__(self, index: Any) -> Any:
        self._check_slices(index)
        value = self.array[index]
        wraps = isinstance(value, np.unsignedinteger) and value.itemsize > 1  # as no tensor's element does
        return value.item() if isinstance(value, np.generic) and not wraps else value

    def __setitem__(self, index: Any, value: Any) -> None:
        self._check_slices(index)
        self.array[index] = storable(value, self.array.dtype)

    def _check_slices(self, index: Any) -> None:
        for text, values in faults(self.array.shape, index, self.ends, wraps=True) if self.ends else ():
            raise IndexError(text.partition(" ")[2].format(*values))


def _with_ends(value: object, ends: SliceEnds) -> object:
    if isinstance(value, Elements):
        value.ends = ends
    return value


def storable(value: Any, dtype: np.dtype[Any]) -> Any:
    """NumPy refuses a Python number that does not fit, where a compiled store wraps it."""
    if value is None:
        raise TypeError("None cannot be stored in a tensor; a number is needed on every path")
    if isinstance(value, int) and not -(1 << 63) <= value < 1 << 63:
        value = (value + (1 << 63)) % (1 << 64) - (1 << 63)
    return np.asarray(value).astype(dtype, copy=False)


class Copier:
    """Makes the copies, in which arrays are subscripted through `elements`."""

    def __init__(self, elements: type[Elements] = Elements) -> None:
        self._elements = elements
        self._copies: dict[tuple[types.FunctionType, bool, Taint | None], types.FunctionType | None] = {}

    def copy(self, function: types.FunctionType, *, is_scalar: bool, taint: Taint | None = None) -> types.FunctionType:
        """Raises NeedsCompiler if the function, or a helper of it, uses an intrinsic."""
        key = function, is_scalar, taint
        if key not in self._copies:
            tree = syntax_tree(function)
            rewriter = _Rewriter(function, tree, is_scalar, self._subscripted, taint)
            module = ast.fix_missing_locations(ast.Module([rewriter.visit(tree)], []))
            cells = {name: look_up(function, name) for name in function.__code__.co_freevars}
            namespace, defined = function.__globals__ | cells, dict[str, Any]()
            exec(compile(module, function.__code__.co_filename, "exec"), namespace, defined)
            copy = self._copies[key] = defined[tree.name]  # before its helpers are copied, so that recursion ends
            copy.__defaults__, copy.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
            try:
                namespace |= rewriter.bound
                namespace |= {name: self._callee(value, is_scalar, taint) for name, value in rewriter.callees.items()}
            except NeedsCompiler:
                self._copies[key] = None
            except BaseException:
                del self._copies[key]
                raise
        if (found := self._copies[key]) is None:
            raise NeedsCompiler
        return found

    def _callee(self, value: Any, is_scalar: bool, taint: Taint | None) -> types.FunctionType:
        if (helper := helper_function(value)) is None:
            raise NeedsCompiler
        return self.copy(helper, is_scalar=is_scalar, taint=taint)

    def _subscripted(self, value: Any, negated: tuple[tuple[bool, bool], ...]) -> Any:
        return self._elements(value, negated) if isinstance(value, np.ndarray) else value


def _is_native(value: Any) -> bool:
    if isinstance(value, Intrinsic) or type(value).__module__ == "numba.core.extending":
        return True
    return isinstance(value, types.FunctionType) and value.__module__.startswith("numba.np")


def _is_negated(node: ast.expr | None) -> bool:
    return isinstance(node, ast.UnaryOp) and isinstance(node.op, (ast.USub, ast.Invert))


class _Rewriter(ast.NodeTransformer):
    def __init__(
        self,
        function: types.FunctionType,
        tree: ast.FunctionDef,
        is_scalar: bool,
        subscripted: Callable[..., Any],
        taint: Taint | None,
    ) -> None:
        self.function, self.locals, self.subscripted = function, local_names(tree), subscripted
        self.taint = taint
        self.maths = ieee_math.SCALAR_FUNCTIONS if is_scalar else ieee_math.FUNCTIONS
        self.bound: dict[str, Any] = {}
        self.callees: dict[str, Any] = {}

    def bind(self, value: Any, where: ast.AST, table: dict[str, Any]) -> ast.expr:
        name = f"_plain_{len(self.bound) + len(self.callees)}"
        table[name] = value
        return ast.copy_location(ast.Name(name, ast.Load()), where)

    def call(self, value: Any, arguments: list[ast.expr], where: ast.AST) -> ast.expr:
        return ast.copy_location(ast.Call(self.bind(value, where, self.bound), arguments, []), where)

    def visit_Name(self, node: ast.Name | ast.Attribute) -> ast.AST:
        value = resolve(self.function, node, self.locals)
        if helper_function(value) or _is_native(value):
            return self.bind(value, node, self.callees)
        if is_prange(value):
            return self.bind(range, node, self.bound)
        if callable(value) and isinstance(value, Hashable) and value is not int and value in self.maths:
            return self.bind(self.maths[value], node, self.bound)
        return self.generic_visit(node)

    visit_Attribute = visit_Name

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if resolve(self.function, node.func, self.locals) is int:  # anywhere else it may stand for a dtype
            return self.call(self.maths[int], [self.visit(argument) for argument in node.args], node)
        return self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        operation = _OPERATORS.get(type(node.op))
        return node if operation is None else self.call(operation, [node.left, node.right], node)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return self.call(_invert, [node.operand], node) if isinstance(node.op, ast.Invert) else node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        self.generic_visit(node)
        if (operation := _OPERATORS.get(type(node.op))) is None:
            return node
        if not isinstance(node.target, ast.Name):  # a NumPy scalar on the right makes the operation quiet
            node.value = self.call(_as_numpy, [node.value], node)
            return node
        old = ast.copy_location(ast.Name(node.target.id, ast.Load()), node)
        update = self.call(_update, [self.bind(operation, node, self.bound), old, node.value], node)
        return ast.copy_location(ast.Assign([node.target], update), node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        axes = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        negated: Any = tuple(
            (_is_negated(axis.lower), _is_negated(axis.upper))
            if isinstance(axis, ast.Slice)
            else (_is_negated(axis),) * 2
            for axis in axes
        )
        ends = self.taint.slice_ends(self.function, node.slice) if self.taint else None
        self.generic_visit(node)
        node.value = self.call(self.subscripted, [node.value, ast.Constant(negated)], node)
        if ends:
            node.value = self.call(_with_ends, [node.value, self.bind(ends, node, self.bound)], node)
        return node


def _invert(value: int) -> int:
    """Python's `~True` is -2, where compiled code gives False."""
    return not value if isinstance(value, bool) else ~value


def _update(operation: Callable[[Any, Any], Any], old: Any, value: Any) -> Any:
    """`old /= value` and kin, which change an array where it lies."""
    if not isinstance(old, np.ndarray):
        return operation(old, value)
    old[...] = operation(old, value)
    return old


def _as_numpy(value: Any) -> Any:
    return np.asarray(value)[()]
