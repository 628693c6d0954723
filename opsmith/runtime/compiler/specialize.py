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
    known = {p.arg: constants.get(i, _PRESENT) for i, p in enumerate(parameters)}
    body = _Folder(known).block(tree.body)
    used = {node.id for statement in body for node in ast.walk(statement) if isinstance(node, ast.Name)}
    assignments = [
        ast.copy_location(ast.Assign([ast.Name(p.arg, ast.Store())], ast.Constant(constants[i])), tree)
        for i, p in enumerate(parameters)
        if i in constants and p.arg in used
    ]
    tree.args.args = [p for i, p in enumerate(parameters) if i not in constants]
    tree.body = [*assignments, *body] or [ast.copy_location(ast.Pass(), tree)]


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
        node.test = self.visit(node.test)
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

    def visit_Name(self, node: ast.Name) -> Any:
        if self.known.get(node.id, _PRESENT) is _PRESENT:
            return node
        if isinstance(node.ctx, ast.Store):
            del self.known[node.id]
            return node
        return ast.copy_location(ast.Constant(self.known[node.id]), node)

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        self.generic_visit(node)
        if isinstance(node.test, ast.Constant):
            return node.body if node.test.value else node.orelse
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        self.generic_visit(node)
        if isinstance(node.op, ast.Not) and isinstance(node.operand, ast.Constant):
            return ast.copy_location(ast.Constant(not node.operand.value), node)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        self.generic_visit(node)
        decisive = isinstance(node.op, ast.Or)
        kept = []
        for value in node.values:
            if not (isinstance(value, ast.Constant) and isinstance(value.value, bool)):
                kept.append(value)
            elif value.value is decisive:
                return value
        if len(kept) < 2:
            return kept[0] if kept else node.values[-1]
        node.values = kept
        return node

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
