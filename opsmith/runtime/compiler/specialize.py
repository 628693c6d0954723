"""Settles absent inputs and string attributes at compile time."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from typing import Any

_PRESENT: Any = object()


def specialize(tree: ast.FunctionDef, constants: Mapping[int, str | None]) -> None:
    """Turn the parameters at the given positions into constants, and drop the branches that cannot run.

    Every other parameter is known not to be None.
    """
    parameters = tree.args.args
    fold(tree, {p.arg: constants.get(i, _PRESENT) for i, p in enumerate(parameters)})
    tree.args.args = [p for i, p in enumerate(parameters) if i not in constants]


def fold(tree: ast.FunctionDef, known: Mapping[str, Any]) -> None:
    """Give the named parameters these values, whatever is passed, and drop the branches that cannot run."""
    body = _Folder(dict(known)).block(tree.body)
    used = {node.id for statement in body for node in ast.walk(statement) if isinstance(node, ast.Name)}
    assignments = [
        ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], ast.Constant(value)), tree)
        for name, value in known.items()
        if value is not _PRESENT and name in used
    ]
    tree.body = [*assignments, *body] or [ast.copy_location(ast.Pass(), tree)]


def always_raises(tree: ast.FunctionDef) -> bool:
    return isinstance(tree.body[-1], ast.Raise) and not any(isinstance(n, ast.Return) for n in ast.walk(tree))


def _decides(value: ast.expr, operation: ast.BoolOp) -> bool:
    return isinstance(value, ast.Constant) and bool(value.value) is isinstance(operation.op, ast.Or)


def _as_test(node: ast.expr) -> ast.expr:
    """Where only truth matters, `x and False` is settled too. As a value it is not: it may be `x`."""
    if not isinstance(node, ast.BoolOp):
        return node
    values = list(map(_as_test, node.values))
    if decisive := [value for value in values if _decides(value, node)]:
        return decisive[0]
    kept = [value for value in values if not isinstance(value, ast.Constant)] or values[-1:]
    return ast.copy_location(ast.BoolOp(node.op, kept), node) if len(kept) > 1 else kept[0]


class _Folder(ast.NodeTransformer):
    def __init__(self, known: dict[str, Any]) -> None:
        self.known = known

    def block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        live: list[ast.stmt] = []
        for statement in statements:
            result = self.visit(statement)
            live += result if isinstance(result, list) else [result]
            if live and isinstance(live[-1], (ast.Return, ast.Raise)):
                break
        return live

    def visit_If(self, node: ast.If) -> Any:
        node.test = _as_test(self.visit(node.test))
        if isinstance(node.test, ast.Constant):
            return self.block(node.body if node.test.value else node.orelse)
        node.body = self.block(node.body) or [ast.copy_location(ast.Pass(), node)]
        node.orelse = self.block(node.orelse)
        return node

    def visit_For(self, node: ast.For | ast.While) -> Any:
        # An assignment late in a loop reaches the tests early in it.
        for inner in ast.walk(node):
            if isinstance(inner, ast.Name) and isinstance(inner.ctx, ast.Store):
                self.visit_Name(inner)
        self.generic_visit(node)
        node.body = node.body or [ast.copy_location(ast.Pass(), node)]
        return node

    visit_While = visit_For

    def visit_Assign(self, node: ast.Assign) -> Any:
        node.value = self.visit(node.value)
        node.targets = [self.visit(target) for target in node.targets]
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.Lambda) -> Any:
        outer, own = self.known, {n.arg for n in ast.walk(node.args) if isinstance(n, ast.arg)}
        self.known = {name: value for name, value in outer.items() if name not in own}
        self.generic_visit(node)
        self.known = outer
        node.body = node.body or [ast.copy_location(ast.Pass(), node)]
        return node

    visit_Lambda = visit_FunctionDef

    def visit_Name(self, node: ast.Name) -> Any:
        if self.known.get(node.id, _PRESENT) is _PRESENT:
            return node
        if isinstance(node.ctx, ast.Store):
            del self.known[node.id]
            return node
        return ast.copy_location(ast.Constant(self.known[node.id]), node)

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        self.generic_visit(node)
        node.test = _as_test(node.test)
        if isinstance(node.test, ast.Constant):
            return node.body if node.test.value else node.orelse
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        self.generic_visit(node)
        if isinstance(node.op, ast.Not) and isinstance(operand := _as_test(node.operand), ast.Constant):
            return ast.copy_location(ast.Constant(not operand.value), node)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        self.generic_visit(node)
        kept: list[ast.expr] = []
        for value in node.values:
            if _decides(value, node) or value is node.values[-1]:
                kept.append(value)
                break
            if not isinstance(value, ast.Constant):
                kept.append(value)
        node.values = kept
        return node if len(kept) > 1 else kept[0]

    def visit_Compare(self, node: ast.Compare) -> Any:
        self.generic_visit(node)
        if len(node.ops) != 1:
            return node
        outcome = self._outcome(node.left, node.ops[0], node.comparators[0])
        if outcome is None:
            return node
        negated = isinstance(node.ops[0], (ast.IsNot, ast.NotEq, ast.NotIn))
        return ast.copy_location(ast.Constant(outcome != negated), node)

    def _outcome(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> bool | None:
        try:
            other = ast.literal_eval(right)
        except ValueError:
            return None
        if isinstance(left, ast.Name) and left.id in self.known and other is None:
            return False
        if not isinstance(left, ast.Constant):
            return None
        if isinstance(operator, (ast.In, ast.NotIn)):
            return left.value in other
        return bool(left.value == other) if isinstance(operator, (ast.Is, ast.IsNot, ast.Eq, ast.NotEq)) else None
