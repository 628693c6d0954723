"""Finds the memory that a kernel reads and writes, by running its syntax tree on symbolic values.

Helpers are followed into. Whatever is not understood counts as an access to all that it could reach.
"""

from __future__ import annotations

import ast
import contextlib
import enum
import random
import types
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from opsmith.runtime.compiler.gpu_intrinsics import atomic_add, atomic_max
from opsmith.runtime.compiler.names import MISSING, helper_function, is_prange, look_up
from opsmith.runtime.compiler.safety import effects
from opsmith.runtime.compiler.safety.polynomial import ONE, ZERO, Arithmetic, Polynomial, Signs, Symbol, counter
from opsmith.runtime.compiler.safety.regions import (
    Region,
    Slice,
    Static,
    Value,
    View,
    is_static,
    rank_of,
    regions_of,
    relabel,
    subscript,
)
from opsmith.runtime.compiler.source import syntax_tree

_CARRIED = Static(object())  # what a name holds that an earlier turn may have set
_NONE = Static(None)


class Use(enum.Enum):
    READ = enum.auto()
    WRITE = enum.auto()
    UNKNOWN = enum.auto()  # may be either
    ATOMIC_ADD = enum.auto()
    ATOMIC_MAX = enum.auto()


@dataclass(frozen=True)
class Access:
    region: Region
    use: Use
    text: str
    in_loop: bool
    is_conditional: bool


@dataclass(frozen=True)
class Local:
    """The root of the arrays that a statement allocates outside the parallel loop."""

    statement: tuple[int, int]


@dataclass(eq=False)
class _Scope:
    function: types.FunctionType
    names: dict[str, Value]
    outer: _Scope | None = None
    history: list[tuple[str, Value]] = field(default_factory=list)  # every assignment
    results: list[Value] = field(default_factory=list)


@dataclass(eq=False)
class _Closure:
    node: ast.FunctionDef | ast.Lambda
    scope: _Scope


def assigned_names(nodes: Sequence[ast.AST]) -> set[str]:
    inner = (node for outer in nodes for node in ast.walk(outer))
    return {node.id for node in inner if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


class Accesses:
    """Runs a kernel whose parameters hold `names`. `loop` is the loop whose turns are to be told apart."""

    def __init__(
        self, function: types.FunctionType, tree: ast.FunctionDef, names: dict[str, Value], loop: ast.For | None
    ) -> None:
        self.found: list[Access] = []
        self.carried: list[str] = []  # names whose value passes from one turn to the next
        self.obscure: list[str] = []  # code whose effects are unknown
        self.turn = Symbol(varies=True)
        self.arithmetic = Arithmetic()
        self._loop, self._in_loop, self._branches = loop, False, 0
        self._scope = _Scope(function, dict(names))
        self._running: list[object] = []
        self._statement_at = (0, 0)
        self._block(tree.body)

    def _note(self, value: Value, use: Use, node: ast.AST) -> None:
        for region in regions_of(value):
            self.found.append(Access(region, use, ast.unparse(node), self._in_loop, self._branches > 0))

    def _number(self, *, lower: tuple[Polynomial, ...] = ()) -> Polynomial:
        return Polynomial.of(Symbol(self._in_loop, is_integer=bool(lower), lower=lower))

    def _fresh(self, rank: int | None) -> Value:
        """A newly computed number or array."""
        return self._number() if rank == 0 else self._allocated(rank)

    def _allocated(self, rank: int | None) -> View:
        if self._in_loop:
            return View.within([], rank)
        root = Local(self._statement_at)
        return View.whole(root, None, [None] * rank) if rank else View.within([Region(root)], rank)

    def _computed(self, operands: Sequence[Value], node: ast.AST) -> Value:
        """The result of an operation on numbers, or on the matching elements of arrays."""
        self._note(tuple(operands), Use.READ, node)
        ranks = [rank for operand in operands if (rank := rank_of(operand)) is not None]
        return self._fresh(max(ranks, default=0) if len(ranks) == len(operands) else None)

    def _join(self, values: Sequence[Value], *, anywhere: bool = False) -> Value:
        """A value that stands for any of these. With `anywhere`, also for other parts of the same memory."""
        first = values[0]
        if any(value is _CARRIED for value in values):
            return _CARRIED
        if all(value is first or (not isinstance(first, Static) and value == first) for value in values):
            return first
        tuples = [value for value in values if isinstance(value, tuple)]
        if len(tuples) == len(values) and len(set(map(len, tuples))) == 1:
            return tuple(self._join(column, anywhere=anywhere) for column in zip(*tuples, strict=True))
        present = [value for value in values if not is_static(value, None)]
        if all(isinstance(value, Polynomial) for value in present):
            return self._number()
        regions, ranks = regions_of(tuple(values)), set(map(rank_of, present))
        regions = [region.anywhere for region in regions] if anywhere else regions
        is_alike = len(ranks) == 1 and all(isinstance(value, View) for value in present)
        return View.within(regions, ranks.pop() if is_alike else None)

    def _block(self, statements: Sequence[ast.stmt]) -> None:
        for node in statements:
            self._statement_at = getattr(node, "lineno", 0), getattr(node, "col_offset", 0)
            self._statement(node)

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign(targets, source):
                value = self._evaluate(source)
                for target in targets:
                    self._assign(target, value)
            case ast.AnnAssign(target, _, source):
                if source is not None:
                    self._assign(target, self._evaluate(source))
            case ast.AugAssign():
                self._update(node)
            case ast.Expr(ast.Call() as call):
                self._call(call, is_dropped=True)
            case ast.Expr(test) | ast.Assert(test) | ast.Raise(ast.Call(_, [test])):
                self._test(test)
            case ast.Return(source):
                self._scope.results.append(_NONE if source is None else self._evaluate(source))
            case ast.If(test, body, orelse):
                self._test(test)
                self._either(body, orelse)
            case ast.For() if node is self._loop:
                self._parallel(node)
            case ast.For() | ast.While():
                self._repeat(node)
                self._either(node.orelse, [])
            case ast.FunctionDef(name):
                self._set(name, Static(_Closure(node, self._scope)))
            case ast.Pass() | ast.Break() | ast.Continue() | ast.Raise():
                pass
            case _:
                self.obscure.append(ast.unparse(node).partition("\n")[0])

    def _test(self, node: ast.expr) -> None:
        self._note(self._evaluate(node), Use.READ, node)

    @contextlib.contextmanager
    def _branch(self) -> Iterator[None]:
        self._branches += 1
        yield
        self._branches -= 1

    def _either(self, *branches: Sequence[ast.stmt]) -> None:
        scope, before, ends = self._scope, self._scope.names, []
        for branch in branches:
            scope.names = dict(before)
            with self._branch():
                self._block(branch)
            if not (branch and isinstance(branch[-1], (ast.Return, ast.Raise, ast.Continue, ast.Break))):
                ends.append(scope.names)
        scope.names = {name: self._join([end[name] for end in ends if name in end]) for name in set().union(*ends)}
        scope.names = before | scope.names

    def _parallel(self, loop: ast.For) -> None:
        assert isinstance(loop.iter, ast.Call)
        self.turn, value = self._counter(loop.iter.args, varies=True)
        self._in_loop = True
        self._scope.names |= dict.fromkeys(assigned_names(loop.body), _CARRIED)
        self._assign(loop.target, value)
        self._block(loop.body)

    def _counter(self, bounds: Sequence[ast.expr], *, varies: bool) -> tuple[Symbol, Polynomial]:
        given = [x if isinstance(x := self._evaluate(node), Polynomial) else self._number() for node in bounds]
        if any(isinstance(node, ast.Starred) for node in bounds) or not given:
            given = [self._number() for _ in range(3)]
        start, stop = (ZERO, given[0]) if len(given) == 1 else given[:2]
        step = given[2] if len(given) > 2 else ONE
        return counter(start, stop, step, varies=varies)

    def _repeat(self, loop: ast.For | ast.While) -> None:
        """Run a serial loop until what its names may hold at the top has stopped growing."""
        scope, is_widened = self._scope, False
        item = self._item(loop.iter) if isinstance(loop, ast.For) else _NONE
        while True:
            before, start = dict(scope.names), len(scope.history)
            if isinstance(loop, ast.For):
                self._assign(loop.target, item)
            else:
                self._test(loop.test)
            self._block(loop.body)
            held: dict[str, list[Value]] = {}
            for name, value in scope.history[start:]:
                held.setdefault(name, [before[name]] if name in before else []).append(value)
            scope.names = before | {name: self._widen(values) for name, values in held.items()}
            if is_widened and all(_outline(before.get(name, _NONE)) == _outline(scope.names[name]) for name in held):
                return
            is_widened = True

    def _widen(self, values: Sequence[Value]) -> Value:
        """What a name that a loop assigns may hold in any pass, even one that has not been run."""
        joined = self._join(values, anywhere=True)
        if isinstance(joined, tuple):
            return tuple(self._widen([item]) for item in joined)
        if isinstance(joined, Slice):
            return View()
        if isinstance(joined, View):
            return View.within([region.anywhere for region in joined.regions], joined.rank)
        return self._number() if isinstance(joined, Polynomial) else joined

    def _item(self, node: ast.expr) -> Value:
        """Any one of the items that iterating gives."""
        if isinstance(node, ast.Call) and not node.keywords and isinstance(node.func, (ast.Name, ast.Attribute)):
            callee = self._global(node.func)
            if callee is range or is_prange(callee):
                return self._counter(node.args, varies=self._in_loop)[1]
            if callee is zip:
                return tuple(map(self._item, node.args))
            if callee is enumerate and len(node.args) == 1:
                return self._number(lower=(ZERO,)), self._item(node.args[0])
        return self._index(self._evaluate(node), self._number(), node)

    def _set(self, name: str, value: Value) -> None:
        self._scope.names[name] = value
        self._scope.history.append((name, value))

    def _assign(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            self._set(target.id, value)
        elif isinstance(target, (ast.Tuple, ast.List)):
            for at, item in enumerate(target.elts):
                self._assign(item, self._index(value, Polynomial.of(at), target))
        elif isinstance(target, ast.Subscript):
            self._note(value, Use.READ, target)
            self._note(self._place(target), Use.WRITE, target)
        else:
            self.obscure.append(ast.unparse(target))

    def _place(self, node: ast.Subscript) -> Value:
        array, index = self._evaluate(node.value), self._evaluate(node.slice)
        self._note(index, Use.READ, node.slice)
        if not isinstance(array, View):
            return self._index(array, index, node)
        return subscript(array, index if isinstance(index, tuple) else [index])

    def _update(self, node: ast.AugAssign) -> None:
        target = node.target
        old = self._place(target) if isinstance(target, ast.Subscript) else self._evaluate(target)
        change = self._evaluate(node.value)
        self._note((old, change), Use.READ, node.value)
        if isinstance(target, ast.Name) and not isinstance(old, View):
            self._set(target.id, self._binary(node.op, old, change, node))
        else:
            is_array = isinstance(target, ast.Subscript) or rank_of(old) is not None
            self._note(old, Use.WRITE if is_array else Use.UNKNOWN, target)

    def _global(self, node: ast.expr) -> object:
        if isinstance(node, ast.Attribute):
            owner = self._global(node.value)
            return getattr(owner, node.attr, MISSING) if isinstance(owner, types.ModuleType) else MISSING
        if isinstance(node, ast.Name) and self._holder(node.id) is None:
            return look_up(self._scope.function, node.id)
        return MISSING

    def _holder(self, name: str) -> _Scope | None:
        scope: _Scope | None = self._scope
        while scope is not None and name not in scope.names:
            scope = scope.outer
        return scope

    def _constant(self, value: object) -> Value:
        if type(value) is int:
            return Polynomial.of(value)
        if isinstance(value, (tuple, list)):
            return tuple(map(self._constant, value))
        if isinstance(value, np.ndarray):
            return View.within([], value.ndim)  # compiled code cannot write to a global
        if value is MISSING:
            return self._allocated(None)
        return self._number() if isinstance(value, (int, float, complex, np.generic)) else Static(value)

    def _evaluate(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(constant):
                return self._constant(constant)
            case ast.Name(name):
                if (scope := self._holder(name)) is None:
                    return self._constant(self._global(node))
                if scope.names[name] is _CARRIED:
                    self.carried.append(name)
                    return self._number()
                return scope.names[name]
            case ast.Tuple(items):
                return tuple(self._arguments(items))
            case ast.Slice(start, stop, step):
                return Slice(*(_NONE if x is None else self._evaluate(x) for x in (start, stop, step)))
            case ast.Subscript(array, index):
                return self._index(self._evaluate(array), self._evaluate(index), node)
            case ast.Attribute(owner):
                return self._attribute(self._evaluate(owner), node)
            case ast.BinOp(left, operator, right):
                return self._binary(operator, self._evaluate(left), self._evaluate(right), node)
            case ast.UnaryOp(ast.USub(), operand):
                return self._binary(ast.Sub(), ZERO, self._evaluate(operand), node)
            case ast.UnaryOp(_, operand) | ast.FormattedValue(operand):
                return self._computed([self._evaluate(operand)], node)
            case ast.Compare(left, _, others):
                return self._computed(self._arguments([left, *others]), node)
            case ast.JoinedStr(items):
                return self._computed(self._arguments(items), node)
            case ast.BoolOp(_, items):
                with self._branch():
                    values = self._arguments(items)
                self._note(tuple(values), Use.READ, node)
                return self._join(values)
            case ast.IfExp(test, body, orelse):
                self._test(test)
                with self._branch():
                    return self._join(self._arguments([body, orelse]))
            case ast.Call():
                return self._call(node)
            case ast.Lambda():
                return Static(_Closure(node, self._scope))
            case ast.List(items):
                return self._list(self._arguments(items), node)
            case ast.ListComp(element, loops):
                return self._list([self._comprehension(element, loops)], node)
        self.obscure.append(ast.unparse(node))
        return self._allocated(None)

    def _arguments(self, nodes: Sequence[ast.expr]) -> list[Value]:
        values: list[Value] = []
        for node in nodes:
            if not isinstance(node, ast.Starred):
                values.append(self._evaluate(node))
            elif isinstance(items := self._evaluate(node.value), tuple):
                values += items
            else:
                self.obscure.append(ast.unparse(node))
        return values

    def _comprehension(self, element: ast.expr, loops: Sequence[ast.comprehension]) -> Value:
        outer = self._scope
        self._scope = _Scope(outer.function, {}, outer)
        for loop in loops:
            self._assign(loop.target, self._item(loop.iter))
            for test in loop.ifs:
                self._test(test)
        value = self._evaluate(element)
        self._scope = outer
        return value

    def _list(self, items: Sequence[Value], node: ast.expr) -> Value:
        if not items or any(rank_of(item) != 0 for item in items):  # it could come to hold any array
            self.obscure.append(ast.unparse(node))
            self._note(tuple(items), Use.UNKNOWN, node)
        return self._allocated(1)

    def _index(self, array: Value, index: Value, node: ast.AST) -> Value:
        self._note(index, Use.READ, node)
        if isinstance(array, tuple) and array:
            if (chosen := _python_index(index)) is not None:
                with contextlib.suppress(IndexError, ValueError):
                    return array[chosen]
            return self._join([*array]) if isinstance(index, Polynomial) else View.within(regions_of(array))
        if not isinstance(array, View):
            return self._allocated(None)
        items = index if isinstance(index, tuple) else [index]
        part = subscript(array, items)
        if not part.rank:
            self._note(part, Use.READ, node)
        if ranks := [item.rank for item in items if isinstance(item, View)]:  # indexing with an array copies
            return self._allocated(None) if any(ranks) else View.view_or_copy(part.regions)
        is_element = part.rank == 0 and not any(is_static(item, ...) for item in items)
        return self._number() if is_element else part

    def _attribute(self, owner: Value, node: ast.Attribute) -> Value:
        if isinstance(owner, Static):
            return self._constant(getattr(owner.value, node.attr, MISSING))
        if node.attr == "dtype":
            return Static(np.dtype(float))
        if isinstance(owner, View) and owner.axes is not None:
            sizes = tuple(size or self._number(lower=(ZERO,)) for size in owner.shape)
            if node.attr == "shape":
                return sizes
            if node.attr in ("size", "ndim"):
                return _product(sizes) if node.attr == "size" else Polynomial.of(len(sizes))
            if node.attr == "flat":
                return relabel(owner, "flat", [_product(sizes)])
            if node.attr == "T":
                return View(owner.regions, owner.axes[::-1], owner.shape[::-1])
        if node.attr in ("size", "ndim", "itemsize", "nbytes"):
            return self._number(lower=(ZERO,))
        if node.attr in ("shape", "strides"):
            return View.within([], 1)
        if node.attr == "ctypes":
            self.obscure.append(ast.unparse(node))
        return View.within(regions_of(owner))

    def _binary(self, operator: ast.operator, a: Value, b: Value, node: ast.AST) -> Value:
        if isinstance(a, tuple) and isinstance(b, tuple):
            return a + b
        if isinstance(operator, ast.MatMult):
            self._note((a, b), Use.READ, node)
            return self._fresh(0 if rank_of(a) == rank_of(b) == 1 else None)
        if not (isinstance(a, Polynomial) and isinstance(b, Polynomial)):
            return self._computed([a, b], node)
        bits = b.constant
        if isinstance(operator, (ast.LShift, ast.RShift)) and bits is not None and 0 <= bits < 32:
            operator, b = ast.Mult() if isinstance(operator, ast.LShift) else ast.FloorDiv(), Polynomial.of(1 << bits)
        elif isinstance(operator, ast.BitAnd) and bits is not None and bits > 0 and not bits & (bits + 1):
            operator, b = ast.Mod(), b + 1
        match operator:
            case ast.Add():
                return a + b
            case ast.Sub():
                return a - b
            case ast.Mult() if len(a.terms) * len(b.terms) <= 64:  # a long formula of floats would grow without end
                return a * b
            case ast.FloorDiv() | ast.Mod() if not b.varies and Signs().is_nonnegative(b - 1):
                divide = self.arithmetic.remainder if isinstance(operator, ast.Mod) else self.arithmetic.quotient
                return divide(a, b)
        return self._number()

    def _call(self, node: ast.Call, *, is_dropped: bool = False) -> Value:
        callee: Value
        if isinstance(node.func, ast.Attribute):
            owner = self._evaluate(node.func.value)
            if not isinstance(owner, Static):
                return self._method(owner, node.func.attr, node)
            callee = self._attribute(owner, node.func)
        else:
            callee = self._evaluate(node.func)
        arguments = self._arguments(node.args)
        keywords = {keyword.arg or "": self._evaluate(keyword.value) for keyword in node.keywords}
        if not isinstance(callee, Static) or _draws_numbers(callee.value):
            self.obscure.append(ast.unparse(node))
            return self._unknown([*arguments, *keywords.values()], node)
        function = callee.value
        if isinstance(function, _Closure) or helper_function(function):
            return self._inline(function, arguments, keywords, node)
        if (function is atomic_add or function is atomic_max) and arguments:
            use = Use.ATOMIC_ADD if function is atomic_add else Use.ATOMIC_MAX
            self._note(arguments[0], use if is_dropped else Use.WRITE, node)  # the old value depends on the order
            return self._number()
        if "out" in keywords:
            self._note(keywords["out"], Use.WRITE, node)
            self._note((*arguments, *keywords.values()), Use.READ, node)
            return keywords["out"]
        return self._library(function, arguments, tuple(keywords.values()), node)

    def _inline(self, callee: object, arguments: list[Value], keywords: dict[str, Value], node: ast.Call) -> Value:
        """Run a helper or an inner function."""
        identity = callee.node if isinstance(callee, _Closure) else callee
        if identity in self._running:
            self.obscure.append(ast.unparse(node))
            return self._allocated(None)
        if isinstance(callee, _Closure):
            tree, scope = callee.node, _Scope(callee.scope.function, {}, callee.scope)
            defaults = [self._constant(x.value if isinstance(x, ast.Constant) else MISSING) for x in tree.args.defaults]
            if not all(isinstance(x, ast.Constant) for x in tree.args.defaults):
                self.obscure.append(ast.unparse(node))
        else:
            function = helper_function(callee)
            assert function is not None
            tree, scope = syntax_tree(function), _Scope(function, {})
            defaults = [self._constant(value) for value in function.__defaults__ or ()]
            scope.names |= {name: self._constant(value) for name, value in (function.__kwdefaults__ or {}).items()}
        names = [parameter.arg for parameter in (*tree.args.posonlyargs, *tree.args.args)]
        scope.names |= dict(zip(reversed(names), reversed(defaults), strict=False))
        scope.names |= dict(zip(names, arguments, strict=False)) | keywords
        if tree.args.vararg:
            scope.names[tree.args.vararg.arg] = tuple(arguments[len(names) :])
        outer, self._scope = self._scope, scope
        self._running.append(identity)
        self._block([ast.Return(tree.body)] if isinstance(tree, ast.Lambda) else tree.body)
        self._running.remove(identity)
        self._scope = outer
        return self._join(scope.results or [_NONE])

    def _method(self, owner: Value, name: str, node: ast.Call) -> Value:
        arguments = self._arguments([*node.args, *(keyword.value for keyword in node.keywords)])
        if name in effects.VIEWING_METHODS:
            return self._reshaped(owner, name, arguments)
        if name in effects.WRITING_METHODS:
            self._note(owner, Use.WRITE, node)
        if name not in effects.READING_METHODS or regions_of(tuple(arguments)):
            return self._unknown([owner, *arguments], node)
        self._note(owner, Use.READ, node)
        if name in ("copy", "astype"):
            return self._allocated(rank_of(owner))
        return self._fresh(0 if name in effects.REDUCTIONS and not arguments else None)

    def _reshaped(self, owner: Value, name: str, arguments: Sequence[Value]) -> View:
        given = arguments[0] if len(arguments) == 1 and isinstance(arguments[0], tuple) else tuple(arguments)
        sizes = [size for size in given if isinstance(size, Polynomial)]
        if not isinstance(owner, View) or name not in ("ravel", "reshape") or len(sizes) < len(given):
            keeps_rank = name in ("asarray", "flip", "swapaxes", "transpose", "view")
            return View.within(regions_of(owner), rank_of(owner) if keeps_rank else None)
        if name == "ravel" and not owner.is_contiguous:
            return View.view_or_copy(owner.regions, 1)
        if name == "ravel" or len(sizes) == 1:
            known = [size for size in owner.shape if size is not None]
            return relabel(owner, "flat", [_product(known) if len(known) == owner.rank else None])
        if any(size.varies for size in sizes):
            return View.within(owner.regions, len(sizes))
        return relabel(owner, tuple(sizes), [size if Signs().is_nonnegative(size) else None for size in sizes])

    def _library(self, function: object, arguments: list[Value], keywords: tuple[Value, ...], node: ast.Call) -> Value:
        """A call of a function of Python, NumPy or Numba."""
        first, given = arguments[0] if arguments else _NONE, (*arguments, *keywords)
        numbers = [value for value in arguments if isinstance(value, Polynomial)]
        if function is len:
            if isinstance(first, tuple):
                return Polynomial.of(len(first))
            return (first.shape[0] if isinstance(first, View) and first.shape else None) or self._number(lower=(ZERO,))
        if numbers and len(numbers) == len(given):
            if function in (int, np.int64, np.intp) and numbers[0].is_integer:
                return numbers[0]
            if function is min or function is max:
                return (self.arithmetic.minimum if function is min else self.arithmetic.maximum)(*numbers)
            if function is divmod:
                return tuple(self._binary(op, numbers[0], numbers[-1], node) for op in (ast.FloorDiv(), ast.Mod()))
        if function is min or function is max:
            self._note(given, Use.READ, node)
            return self._number()
        if function in effects.ALLOCATORS:
            return self._allocated(len(first) if isinstance(first, tuple) else 1 if rank_of(first) == 0 else None)
        if function in effects.ALLOCATORS_LIKE:
            return self._allocated(rank_of(first))
        if function is np.ascontiguousarray:
            is_same = isinstance(first, View) and first.is_contiguous
            return first if is_same else View.view_or_copy(regions_of(first), rank_of(first))
        if function in effects.VIEWERS:
            return self._reshaped(first, getattr(function, "__name__", ""), given[1:])
        if isinstance(function, np.ufunc) and not function.signature:
            result, targets = self._computed(given, node), tuple(arguments[function.nin :])
            self._note(targets, Use.WRITE, node)
            return View.within(regions_of(targets)) if targets else result
        is_cast = isinstance(function, type) and issubclass(function, (int, float, complex, np.generic))
        if is_cast or function in (abs, round, pow) or getattr(function, "__module__", "") in ("math", "cmath"):
            return self._computed(given, node)
        if len(arguments) <= effects.READERS.get(function, -1):
            self._note(given, Use.READ, node)
            is_reduction = getattr(function, "__name__", "") in effects.REDUCTIONS and len(given) == 1
            is_dot = function is np.dot and list(map(rank_of, given)) == [1, 1]
            return self._fresh(0 if is_reduction or is_dot else None)
        if function in effects.WRITERS:
            self._note(first, Use.WRITE, node)
            self._note(given[1:], Use.READ, node)
            return _NONE
        return self._unknown(given, node)

    def _unknown(self, arguments: Sequence[Value], node: ast.Call) -> Value:
        if "as_strided" in ast.unparse(node.func):  # its result can leave its argument
            self.obscure.append(ast.unparse(node))
        self._note(tuple(arguments), Use.UNKNOWN, node)
        return View.view_or_copy([*regions_of(tuple(arguments)), *self._allocated(None).regions])


def _draws_numbers(function: object) -> bool:
    """Each thread has a generator of its own, so what is drawn would depend on the split."""
    return isinstance(getattr(function, "__self__", None), (random.Random, np.random.RandomState))


def _outline(value: Value) -> object:
    """All that can still change about a value that a loop has widened."""
    if isinstance(value, tuple):
        return tuple(map(_outline, value))
    if isinstance(value, View):
        return value.rank, {region.root for region in value.regions}
    return type(value)


def _product(sizes: Sequence[Polynomial]) -> Polynomial:
    result = ONE
    for size in sizes:
        result *= size
    return result


def _python_index(index: Value) -> int | slice | None:
    """The index itself, if it is a constant."""
    if isinstance(index, Polynomial):
        return index.constant
    if not isinstance(index, Slice):
        return None
    parts = index.start, index.stop, index.step
    if all(is_static(part, None) or (isinstance(part, Polynomial) and part.constant is not None) for part in parts):
        return slice(*(part.constant if isinstance(part, Polynomial) else None for part in parts))
    return None
