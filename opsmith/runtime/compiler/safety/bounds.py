"""Adds a check to every subscript of a kernel and of its helpers.

An exit from a loop would keep LLVM from vectorising it. So on a CPU an innermost loop is compiled twice: the indices
that move evenly with its variable are tested beforehand, at its first and last turn, and if they pass then a copy
runs that does not check them.
"""

from __future__ import annotations

import ast
import copy
import dataclasses
import functools
import itertools
import operator
import types
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from opsmith.runtime.compiler.fingerprint import fingerprint
from opsmith.runtime.compiler.gpu_intrinsics import atomic_add, atomic_max
from opsmith.runtime.compiler.intrinsics import Intrinsic
from opsmith.runtime.compiler.names import MISSING, is_cuda_module, is_prange
from opsmith.runtime.compiler.safety.accesses import assigned_names
from opsmith.runtime.compiler.safety.index_checks import assume_nonnegative, checker, is_in_range
from opsmith.runtime.compiler.safety.taint import Taint, taint_of
from opsmith.runtime.compiler.translate import Bound, Flavour, local_names, resolve
from opsmith.runtime.plans.marks import Kernel, Marked

Node = TypeVar("Node", bound=ast.AST)
_SCOPES = (ast.FunctionDef, ast.Lambda, ast.ListComp, ast.GeneratorExp, ast.SetComp, ast.DictComp)


def with_bounds_checks(flavour: Flavour, marked: Marked) -> Flavour:
    """The flavour in which to translate a marked function."""
    if not marked.check_bounds:
        return flavour
    taint, doubles_loops = taint_of(marked.function), isinstance(marked, Kernel) and flavour.prange is None

    def prepare(function: types.FunctionType, tree: ast.FunctionDef) -> None:
        _Checker(function, tree, flavour.fail, taint, doubles_loops).generic_visit(tree)

    name = f"{flavour.name} {fingerprint(taint.summary, doubles_loops)}"  # helpers are kept by it
    return dataclasses.replace(flavour, name=name, prepare=prepare)


def _checked_along(array: NDArray[np.generic], indices: NDArray[np.int64], axis: int | None) -> NDArray[np.int64]:
    size = array.size if axis is None else array.shape[axis]
    for index in np.asarray(indices).flat:
        if not -size <= index < size:
            raise IndexError(f"index {index} is out of range for an axis of size {size}")
    return indices


def _call(function: object, *arguments: ast.expr) -> ast.Call:
    return ast.Call(Bound.to(function), list(arguments), [])


def _load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _as_value(index: ast.expr) -> ast.expr:
    """An index that can stand outside brackets."""
    if isinstance(index, ast.Slice):
        bounds = [index.lower, index.upper, *([index.step] if index.step else [])]
        return _call(slice, *(bound or ast.Constant(None) for bound in bounds))
    return ast.Tuple(list(map(_as_value, index.elts)), ast.Load()) if isinstance(index, ast.Tuple) else index


def _copy(node: Node) -> Node:
    """A deep copy, apart from the values that are bound in it."""
    return copy.deepcopy(node, {id(inner): inner for inner in ast.walk(node) if isinstance(inner, Bound)})


class _Checker(ast.NodeTransformer):
    def __init__(
        self, function: types.FunctionType, tree: ast.FunctionDef, fail: Intrinsic, taint: Taint, doubles_loops: bool
    ) -> None:
        self.function, self.fail, self.taint, self.doubles_loops = function, fail, taint, doubles_loops
        self.resolve = functools.partial(resolve, function, local_names=local_names(tree))
        self.exempt: set[ast.AST] = set()
        self.tested: dict[ast.AST, frozenset[int]] = {}
        self.names = (f"_checked_{number}" for number in itertools.count())

    def is_constant(self, node: ast.AST) -> bool:
        if isinstance(node, (ast.Name, ast.Attribute)):
            return self.resolve(node) is not MISSING
        return not isinstance(node, ast.Call) and all(map(self.is_constant, ast.iter_child_nodes(node)))

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        ends, is_constant = self.taint.slice_ends(self.function, node.slice), self.is_constant(node.slice)
        items = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        is_shape = isinstance(node.value, ast.Attribute) and node.value.attr in ("shape", "strides")
        is_safe = is_constant and (is_shape or isinstance(self.resolve(node.value), (tuple, list)))
        is_safe |= not ends and all(isinstance(item, ast.Slice) for item in items)
        self.generic_visit(node)
        if is_safe or node in self.exempt:
            return node
        if is_constant:  # Numba must still see the constant, to know the type of a tuple's item
            node.value = _call(checker(self.fail, gives="array"), node.value, _as_value(_copy(node.slice)))
        elif isinstance(node.ctx, ast.Load) and not isinstance(node.value, ast.Name):  # so that it is computed once
            both = _call(checker(self.fail, ends, gives="both"), node.value, _as_value(node.slice))
            return ast.copy_location(_call(operator.getitem, ast.Starred(both, ast.Load())), node)
        else:
            check = checker(self.fail, ends, tested=self.tested.get(node, frozenset()))
            node.slice = _call(check, _copy(node.value), _as_value(node.slice))
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        callee, is_plain = self.resolve(node.func), not any(isinstance(x, ast.Starred) for x in node.args)
        is_ours = callee is atomic_add or callee is atomic_max
        match node.func:
            case ast.Attribute(ast.Attribute(module, "atomic")):
                is_numbas = is_cuda_module(self.resolve(module))
            case _:
                is_numbas = False
        self.generic_visit(node)
        if is_plain:
            self.check_take(node, callee)
        if (is_ours or is_numbas) and is_plain and len(node.args) == 3 and "compare" not in ast.unparse(node.func):
            node.args[1] = _call(checker(self.fail, is_atomic=is_ours), _copy(node.args[0]), node.args[1])
        return node

    def check_take(self, node: ast.Call, callee: object) -> None:
        """Numba's own versions of these functions index without a check."""
        given: list[ast.expr] = list(node.args)
        if callee is MISSING and isinstance(node.func, ast.Attribute) and node.func.attr == "take":
            given.insert(0, node.func.value)
        elif not any(callee is function for function in (np.take, np.take_along_axis, np.put_along_axis)):
            return
        axes = [*given[3 if callee is np.put_along_axis else 2 :], *(k.value for k in node.keywords if k.arg == "axis")]
        if len(given) > 1:
            axis = _copy(axes[0]) if axes else ast.Constant(None)
            node.args[len(node.args) - len(given) + 1] = _call(_checked_along, _copy(given[0]), given[1], axis)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        node.annotation = ast.Constant(None)
        return self.generic_visit(node)

    def visit_For(self, loop: ast.For) -> ast.AST | list[ast.stmt]:
        if not (self.doubles_loops and isinstance(loop.target, ast.Name) and self.is_simple(loop)):
            return self.generic_visit(loop)
        assert isinstance(loop.iter, ast.Call)
        quick = ast.copy_location(ast.For(_copy(loop.target), loop.iter, list(map(_copy, loop.body)), []), loop)
        indices = _EvenIndices(loop.target.id, quick.body)
        if not (even := indices.found):
            return self.generic_visit(loop)
        self.exempt |= even.keys() - indices.partly.keys()
        self.tested |= indices.partly
        names = [next(self.names) for _ in loop.iter.args]
        setup: list[ast.stmt] = [
            ast.Assign([ast.Name(name, ast.Store())], self.visit(bound))
            for name, bound in zip(names, loop.iter.args, strict=True)
        ]
        tests: dict[str, ast.expr] = {
            ast.dump(test := _call(is_in_range, _copy(array), _substituted(index, {loop.target.id: turn}))): test
            for array, index in even.values()
            for turn in _first_and_last(names)
        }
        if isinstance(loop.iter.func, Bound):  # a share of a split loop, in which LLVM would wrap every index
            tests["sign"] = ast.Compare(_call(min, *_first_and_last(names)), [ast.GtE()], [ast.Constant(0)])
            quick.body.insert(0, ast.Expr(_call(assume_nonnegative, _load(loop.target.id))))
        for version in (quick, loop):
            version.iter = _call(range, *map(_load, names))
            self.generic_visit(version)
        passes = ast.BoolOp(ast.And(), list(tests.values())) if len(tests) > 1 else tests.popitem()[1]
        return [ast.copy_location(statement, loop) for statement in (*setup, ast.If(passes, [quick], [loop]))]

    def is_simple(self, loop: ast.For) -> bool:
        """Whether it is an innermost loop over a range, whose variable nothing else sets."""
        callee = self.resolve(loop.iter.func) if isinstance(loop.iter, ast.Call) else None
        inner = [*ast.walk(loop.iter), *(node for statement in loop.body for node in ast.walk(statement))]
        return (
            (callee is range or is_prange(callee))
            and not loop.orelse
            and not any(isinstance(node, (ast.For, ast.While, ast.Starred, *_SCOPES)) for node in inner)
            and not assigned_names([loop.target]) & assigned_names(loop.body)
        )


def _first_and_last(bounds: list[str]) -> tuple[ast.expr, ast.expr]:
    """Of the range whose arguments have these names."""
    first: ast.expr = _load(bounds[0]) if len(bounds) > 1 else ast.Constant(0)
    if len(bounds) < 3:
        return first, ast.BinOp(_load(bounds[-1]), ast.Sub(), ast.Constant(1))
    steps = ast.BinOp(_call(len, _call(range, *map(_load, bounds))), ast.Sub(), ast.Constant(1))
    return first, ast.BinOp(_load(bounds[0]), ast.Add(), ast.BinOp(steps, ast.Mult(), _load(bounds[2])))


def _substituted(node: ast.expr, values: dict[str, ast.expr]) -> ast.expr:
    class Substitution(ast.NodeTransformer):
        def visit_Name(self, name: ast.Name) -> ast.AST:
            return _copy(values[name.id]) if name.id in values else name

    result: ast.expr = Substitution().visit(_copy(node))
    return result


class _EvenIndices:
    """The subscripts in a loop whose array stays the same, and whose index is linear in the loop's variable."""

    def __init__(self, variable: str, body: list[ast.stmt]) -> None:
        self.variable, self.changing = variable, assigned_names(body)
        self.known: dict[str, ast.expr] = {}  # as in `k = i * n + j`
        self.found: dict[ast.AST, tuple[ast.expr, ast.expr]] = {}
        self.partly: dict[ast.AST, frozenset[int]] = {}  # the positions that are linear, as in `table[ids[i], j]`
        for statement in body:
            self.known = {name: x for name, x in self.known.items() if name not in assigned_names([statement])}
            for node in reversed(list(ast.walk(statement))):  # inner ones first
                if isinstance(node, ast.Subscript):
                    self.consider(node)
            match statement:
                case ast.Assign([ast.Name(name)], value) if self.degree(x := _substituted(value, self.known)) <= 1:
                    self.known[name] = x

    def consider(self, node: ast.Subscript) -> None:
        array, index = _substituted(node.value, self.known), _substituted(node.slice, self.known)
        if isinstance(node.value, ast.Subscript):  # `x[i][j]`, whose row is tested first
            is_steady = node.value in self.found.keys() - self.partly.keys() and all(
                self.degree(x) == 0 for x in self.found[node.value]
            )
        else:
            owner = array.value if isinstance(array, ast.Attribute) and array.attr in ("flat", "T") else array
            is_steady = isinstance(owner, ast.Name) and self.degree(owner) == 0
        if is_steady and self.degree(index) <= 1:
            self.found[node] = array, index
        elif is_steady and isinstance(index, ast.Tuple) and not any(isinstance(x, ast.Slice) for x in index.elts):
            linear = {at: item for at, item in enumerate(index.elts) if self.degree(item) <= 1}
            if linear:
                items = [linear.get(at, ast.Constant(0)) for at in range(len(index.elts))]
                self.found[node], self.partly[node] = (array, ast.Tuple(items, ast.Load())), frozenset(linear)

    def degree(self, node: ast.expr) -> int:
        """As a polynomial in the loop's variable, or 2 or more for anything else."""
        match node:
            case ast.Constant(int()):
                return 0
            case ast.Name(name):
                return 1 if name == self.variable else 2 if name in self.changing else 0
            case ast.Tuple(items):
                return max(map(self.degree, items), default=2)
            case ast.UnaryOp(ast.USub(), operand):
                return self.degree(operand)
            case ast.BinOp(left, ast.Add() | ast.Sub(), right):
                return max(self.degree(left), self.degree(right))
            case ast.BinOp(left, ast.Mult(), right):
                return self.degree(left) + self.degree(right)
            case ast.BinOp(left, ast.FloorDiv() | ast.Mod(), right):
                return 2 * max(self.degree(left), self.degree(right))
            case ast.Subscript(ast.Attribute(array, "shape"), ast.Constant()) | ast.Call(ast.Name("len"), [array]):
                return 2 * self.degree(array)
        return 2
