"""Finds the half-precision arrays that a CUDA kernel can take as they lie, with no float32 copy.

The kernel must not be able to tell. So it may read an array's elements by index, or write them, but not both, since
what it read back would have been rounded. Any use that is not known here keeps the copy.
"""

from __future__ import annotations

import ast
import collections
import enum
import functools
from collections.abc import Iterable, Mapping, Sequence
from types import FunctionType
from typing import NamedTuple

from opsmith.runtime.compiler.names import helper_function
from opsmith.runtime.compiler.source import syntax_tree
from opsmith.runtime.compiler.specialize import fold
from opsmith.runtime.compiler.translate import local_names, resolve
from opsmith.runtime.plans.buffer import Buffer
from opsmith.runtime.plans.marks import Kernel

_METADATA = ("shape", "size", "ndim", "dtype")


class Use(enum.Flag):
    NONE = 0
    READ = 1
    WRITE = 2
    ANY = READ | WRITE


class _View(NamedTuple):
    parameter: str  # of the kernel
    rank: int


_Views = frozenset[_View]  # all that an expression may be
_Constants = tuple[tuple[str, str | None], ...]


def unstaged_halves(kernel: Kernel, values: Sequence[object], buffers: Iterable[Buffer]) -> list[Buffer]:
    """Of a launch's arguments. `buffers` are all those in them, at any depth."""
    given = dict(zip(kernel.parameters, values, strict=True))
    arrays = {name: x for name, x in given.items() if isinstance(x, Buffer)}
    halves = [x for x in arrays.values() if x.dtype.is_half and x.is_contiguous]
    if not halves or _makes_slices(kernel.function):
        return []
    constants = tuple((name, x) for name, x in given.items() if x is None or isinstance(x, str))
    found = _uses(kernel.function, constants, tuple(_View(name, x.ndim) for name, x in arrays.items()))
    uses = [(x, found.get(name, Use.NONE)) for name, x in arrays.items()]
    uses += [(x, Use.ANY) for x in collections.Counter(buffers) - collections.Counter(arrays.values())]

    def use_of_memory(half: Buffer) -> Use:
        return functools.reduce(Use.__or__, (use for x, use in uses if x == half or x.overlaps(half)))

    return [x for x in halves if use_of_memory(x) != Use.ANY]


@functools.lru_cache(maxsize=1024)
def _makes_slices(kernel: FunctionType) -> bool:
    """Whether it or a helper has a `slice` object, with which an index that looks like a number gives a view."""
    functions = [kernel]
    for function in functions:
        tree = syntax_tree(function)
        names = local_names(tree)
        for node in ast.walk(tree):
            value = resolve(function, node, names) if isinstance(node, ast.expr) else None
            if value is slice or isinstance(value, slice):
                return True
            if (helper := helper_function(value)) and helper not in functions:
                functions.append(helper)
    return False


@functools.lru_cache(maxsize=1024)
def _uses(function: FunctionType, constants: _Constants, arrays: tuple[_View, ...]) -> dict[str, Use]:
    uses: dict[str, Use] = {}
    _Scope(function, uses, ()).run(constants, {view.parameter: frozenset([view]) for view in arrays})
    return uses


class _Scope:
    """One call of a function. A name stands for every view that is assigned to it anywhere."""

    def __init__(self, function: FunctionType, uses: dict[str, Use], callers: tuple[FunctionType, ...]) -> None:
        self.function, self.uses, self.callers = function, uses, callers
        self.tree = syntax_tree(function)
        self.locals = local_names(self.tree)
        self.names: dict[str, _Views] = {}  # with no views for a name that is given something else

    def run(self, constants: _Constants, arguments: Mapping[str, _Views]) -> None:
        fold(self.tree, dict(constants))
        self.names, before = dict(arguments), None
        while self.names != before:
            before = dict(self.names)
            for statement in self.tree.body:
                self.views(statement)

    def note(self, views: Iterable[_View], use: Use) -> None:
        for view in views:
            self.uses[view.parameter] = self.uses.get(view.parameter, Use.NONE) | use

    def escape(self, nodes: Iterable[ast.AST]) -> _Views:
        for node in nodes:
            self.note(self.views(node), Use.ANY)
        return frozenset()

    def views(self, node: ast.AST) -> _Views:
        """What the node may give, noting the uses within it."""
        match node:
            case ast.Name(name, ast.Load()):
                return self.names.get(name, frozenset())
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                self.assign(target, value)
            case ast.AugAssign(target, _, value):
                self.escape([_root(target), value, target])
            case ast.IfExp(test, body, otherwise):
                self.escape([test])
                return self.either(self.views(body), self.views(otherwise))
            case ast.Compare(left, [ast.Is() | ast.IsNot()], [ast.Constant(None)]):
                self.views(left)
            case ast.Attribute(owner, name) if name in _METADATA:
                self.views(owner)
            case ast.Attribute(owner, "flat"):
                return self.reshaped(owner, 1)
            case ast.Call(ast.Attribute(owner, "reshape"), [ast.Tuple(sizes)] | ([_, _, *_] as sizes), []):
                return self.escape(sizes) | self.reshaped(owner, len(sizes))
            case ast.Subscript():
                return self.subscript(node)
            case ast.Call():
                self.call(node)
            case _:
                self.escape(ast.iter_child_nodes(node))
        return frozenset()

    def either(self, first: _Views, second: _Views) -> _Views:
        """Arrays that meet in one variable must have one type, and float32 is the only one that all can have."""
        if {view.parameter for view in first} != {view.parameter for view in second}:
            self.note(first | second, Use.ANY)
        return first | second

    def reshaped(self, owner: ast.expr, rank: int) -> _Views:
        return frozenset(view._replace(rank=rank) for view in self.views(owner))

    def assign(self, target: ast.expr, value: ast.expr) -> None:
        match target, value:
            case ast.Name(name), _:
                views = self.views(value)
                self.names[name] = self.either(views, self.names.get(name, views))
            case ast.Tuple(targets), ast.Tuple(values) if len(targets) == len(values):
                for pair in zip(targets, values, strict=True):
                    self.assign(*pair)
            case _:
                self.escape([target, value])

    def subscript(self, node: ast.Subscript) -> _Views:
        items = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        self.escape(items)
        if any(isinstance(x, ast.Starred) or getattr(x, "value", 0) in (None, ...) for x in items):
            return self.escape([node.value])
        dropped = sum(not isinstance(item, ast.Slice) for item in items)
        views = {view._replace(rank=view.rank - dropped) for view in self.views(node.value)}
        elements = {view for view in views if view.rank <= 0}
        self.note(elements, Use.READ if isinstance(node.ctx, ast.Load) else Use.WRITE)
        return frozenset(views - elements)

    def call(self, node: ast.Call) -> None:
        callee = resolve(self.function, node.func, self.locals)
        helper, callers = helper_function(callee), (*self.callers, self.function)
        names = helper.__code__.co_varnames[: helper.__code__.co_argcount] if helper else ()
        is_plain = len(node.args) <= len(names) and not any(isinstance(x, ast.Starred) for x in node.args)
        if callee is len:
            self.views(node.args[0])
        elif helper is None or helper in callers or not is_plain:
            self.escape(ast.iter_child_nodes(node))
        else:
            given = dict(zip(names, node.args, strict=False)) | {str(word.arg): word.value for word in node.keywords}
            arguments = {name: self.views(value) for name, value in given.items()}
            literals = [(name, x.value) for name, x in given.items() if isinstance(x, ast.Constant)]
            if any(arguments.values()):
                constants = tuple((name, x) for name, x in literals if x is None or isinstance(x, str))
                _Scope(helper, self.uses, callers).run(constants, arguments)


def _root(target: ast.expr) -> ast.expr:
    """The array that an augmented assignment updates."""
    if isinstance(target, ast.Name):
        return ast.Name(target.id, ast.Load())
    return target.value if isinstance(target, ast.Subscript) else target
