"""Rewrites a function's operators into those of `unsigned.py`."""

from __future__ import annotations

import ast
import collections
import contextlib
import copy
import functools
import itertools
import operator
from collections.abc import Callable

import numpy as np

from opsmith.runtime.compiler import unsigned
from opsmith.runtime.compiler.unsigned import Operation

_OPERATORS: dict[type, tuple[Operation, Operation]] = {
    ast.Add: (operator.add, operator.iadd),
    ast.Sub: (operator.sub, operator.isub),
    ast.Mult: (operator.mul, operator.imul),
    ast.FloorDiv: (operator.floordiv, operator.ifloordiv),
    ast.Mod: (operator.mod, operator.imod),
    ast.Pow: (operator.pow, operator.ipow),
    ast.LShift: (operator.lshift, operator.ilshift),
    ast.RShift: (operator.rshift, operator.irshift),
    ast.BitAnd: (operator.and_, operator.iand),
    ast.BitOr: (operator.or_, operator.ior),
    ast.BitXor: (operator.xor, operator.ixor),
}
_COMPARISONS: dict[type, Operation] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


def as_load(target: ast.Name | ast.Attribute | ast.Subscript) -> ast.expr:
    loaded = copy.deepcopy(target)
    loaded.ctx = ast.Load()
    return loaded


class UnsignedRewriter(ast.NodeTransformer):
    """`resolve` gives a global's value, `bound` names a value, and `usual` is the operation on other operands.

    Unless `names_bytes`, every uint8 is an element of a tensor.
    """

    def __init__(
        self,
        tree: ast.FunctionDef,
        resolve: Callable[[ast.expr], object],
        bound: Callable[[object], ast.expr],
        usual: Callable[[Operation, ast.expr], Operation | None],
        names_bytes: bool,
    ) -> None:
        self.resolve, self.bound, self.usual, self.names_bytes = resolve, bound, usual, names_bytes
        self.temporaries = itertools.count()
        self.values: dict[str, list[ast.expr]] = collections.defaultdict(list)
        for node in ast.walk(copy.deepcopy(tree)):
            if isinstance(node, (ast.Assign, ast.AnnAssign, ast.AugAssign)) and node.value:
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    if isinstance(target, ast.Name):
                        value = (
                            ast.BinOp(target, node.op, node.value) if isinstance(node, ast.AugAssign) else node.value
                        )
                        self.values[target.id].append(value)
        self.results = [node.value for node in ast.walk(copy.deepcopy(tree)) if isinstance(node, ast.Return)]

    def call(self, function: object, arguments: list[ast.expr], where: ast.AST) -> ast.expr:
        return ast.copy_location(ast.Call(ast.copy_location(self.bound(function), where), arguments, []), where)

    def integer(self, node: ast.expr) -> int | None:
        """The value of an expression of Python's integers, which may pass 64 bits on the way."""
        if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
            a, b = self.integer(node.left), self.integer(node.right)
            is_huge = isinstance(node.op, (ast.Pow, ast.LShift)) and not 0 <= (b or 0) <= 128
            with contextlib.suppress(ArithmeticError, ValueError):
                return None if a is None or b is None or is_huge else int(_OPERATORS[type(node.op)][0](a, b))
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, (ast.USub, ast.Invert)):
            a = self.integer(node.operand)
            return None if a is None else -a if isinstance(node.op, ast.USub) else ~a
        value = node.value if isinstance(node, ast.Constant) else self.resolve(node)
        return value if type(value) is int else None

    def sources(self, node: ast.expr) -> list[ast.expr]:
        return self.values.get(node.id, [node]) if isinstance(node, ast.Name) else [node]

    def cast_of(self, node: ast.expr) -> type | None:
        """The NumPy integer type that a call converts to, or that a global has."""
        kind = self.resolve(node.func) if isinstance(node, ast.Call) else type(self.resolve(node))
        return kind if isinstance(kind, type) and issubclass(kind, np.integer) else None

    def unsigned_types(self, node: ast.expr | None, seen: frozenset[str] = frozenset()) -> set[type]:
        """The unsigned types that an expression is plainly computed from."""
        if node and (kind := self.cast_of(node)):
            return {kind} if issubclass(kind, np.unsignedinteger) else set()
        parts: list[ast.expr] = []
        if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
            parts = [node.left, node.right]
        elif isinstance(node, ast.IfExp):
            parts = [node.body, node.orelse]
        elif isinstance(node, ast.Name) and node.id not in seen:
            parts, seen = self.values.get(node.id, []), seen | {node.id}
        return {kind for part in parts for kind in self.unsigned_types(part, seen)}

    def joining(self, node: ast.expr, kinds: set[type]) -> ast.expr:
        """A constant that meets an unsigned number on another path, as in `h = 0` before a loop, takes its type."""
        value = self.integer(node)
        if value is not None and len(kinds) == 1 and 0 <= value <= np.iinfo(kind := next(iter(kinds))).max:
            return self.call(kind, [ast.copy_location(ast.Constant(value), node)], node)
        visited: ast.expr = self.visit(node)
        return visited

    def operands(self, *nodes: ast.expr) -> list[ast.expr]:
        """An element of a uint8 tensor is signed, and so is a narrow unsigned number beside NumPy's int64 or int32."""
        casts = [[self.cast_of(source) for source in self.sources(node)] for node in nodes]
        has_signed = any(all(kind in (np.int64, np.int32) for kind in kinds) for kinds in casts)
        found = []
        for node in nodes:
            if self.names_bytes:
                is_element = all(isinstance(source, ast.Subscript) for source in self.sources(node))
            else:
                is_element = not isinstance(node, (ast.BinOp, ast.UnaryOp, ast.Constant)) and self.integer(node) is None
            bits, visited = 32 if has_signed else 8 if is_element else 0, self.visit(node)
            found.append(self.call(unsigned.signed(bits), [visited], node) if bits else visited)
        return found

    def apply(self, function: Operation, left: ast.expr, right: ast.expr, plain: Operation | None = None) -> ast.expr:
        operation = unsigned.binary(function, self.usual(function, right) or plain or function)
        reduces = function in (operator.mod, operator.floordiv, operator.rshift, *unsigned.COMPARISONS)
        if reduces and isinstance(left, ast.Call) and self.resolve(left.func) is int:
            self.generic_visit(left)  # `int(h) % n` needs all 64 bits of `h`, so only its result is made signed
            result = self.call(operation, [self.call(unsigned.signed(32), [left], left), self.visit(right)], left)
            return self.call(unsigned.signed(64), [result], left)
        return self.call(operation, self.operands(left, right), left)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if (value := self.integer(node)) is not None:
            return ast.copy_location(ast.Constant(value), node)
        is_float = any(isinstance(side, ast.Constant) and type(side.value) is float for side in (node.left, node.right))
        if is_float or type(node.op) not in _OPERATORS:
            return self.generic_visit(node)
        return self.apply(_OPERATORS[type(node.op)][0], node.left, node.right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if (value := self.integer(node)) is not None:
            return ast.copy_location(ast.Constant(value), node)
        if not isinstance(node.op, (ast.USub, ast.Invert)) or isinstance(node.operand, ast.Constant):
            return self.generic_visit(node)
        function = operator.neg if isinstance(node.op, ast.USub) else operator.invert
        return self.call(unsigned.unary(function), self.operands(node.operand), node)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        # Storing into an element wraps it anyway, so only a division can go wrong there.
        is_exact = not isinstance(node.target, ast.Name) and not isinstance(node.op, (ast.FloorDiv, ast.Mod))
        if is_exact or type(node.op) not in _OPERATORS:
            return self.generic_visit(node)
        function, in_place = _OPERATORS[type(node.op)]
        value = self.apply(function, as_load(node.target), node.value, in_place)
        return ast.copy_location(ast.Assign([self.visit(node.target)], value), node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if not all(type(op) in _COMPARISONS for op in node.ops):
            return self.generic_visit(node)
        tests, left = [], node.left
        for op, right in zip(node.ops, node.comparators, strict=True):
            following = right
            if right is not node.comparators[-1]:  # it is evaluated once
                name = f"_compared_{next(self.temporaries)}"
                following = ast.copy_location(ast.Name(name, ast.Load()), right)
                right = ast.copy_location(ast.NamedExpr(ast.Name(name, ast.Store()), right), right)
            tests.append(self.apply(_COMPARISONS[type(op)], left, right))
            left = following
        return tests[0] if len(tests) == 1 else ast.copy_location(ast.BoolOp(ast.And(), tests), node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        callee, count = self.resolve(node.func), len(node.args)
        if node.keywords or any(isinstance(argument, ast.Starred) for argument in node.args):
            return self.generic_visit(node)
        if (callee is max or callee is min) and count > 1:
            pick = unsigned.binary(callee, self.usual(callee, node) or callee)
            return functools.reduce(lambda a, b: self.call(pick, [a, b], node), self.operands(*node.args))
        if callee is divmod and count == 2:
            a, b = node.args
            parts = [self.apply(f, copy.deepcopy(a), copy.deepcopy(b)) for f in (operator.floordiv, operator.mod)]
            return ast.copy_location(ast.Tuple(parts, ast.Load()), node)
        if callee is pow and count == 2:
            return self.apply(operator.pow, node.args[0], node.args[1])
        self.generic_visit(node)
        return self.call(unsigned.signed(64), [node], node) if callee is int else node

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        node.value = self.joining(node.value, self.unsigned_types(node.targets[0]))
        node.targets = [self.visit(target) for target in node.targets]
        return node

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        kinds = self.unsigned_types(node)
        node.test, node.body = self.visit(node.test), self.joining(node.body, kinds)
        node.orelse = self.joining(node.orelse, kinds)
        return node

    def visit_Return(self, node: ast.Return) -> ast.AST:
        kinds = {kind for result in self.results for kind in self.unsigned_types(result)}
        if node.value is not None:
            node.value = self.joining(node.value, kinds)
        return node
