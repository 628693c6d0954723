"""Rewrites expressions into calls of `support`. What may not be evaluated is passed as a lambda."""

from __future__ import annotations

import ast
import copy
from dataclasses import dataclass, replace
from typing import Any

from opsmith.jit.conversion.scopes import Names, bound_names, own_nodes

SUPPORT = "_opsmith_"
OPERATORS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod",
    ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "lshift", ast.RShift: "rshift", ast.BitAnd: "and",
    ast.BitOr: "or", ast.BitXor: "xor", ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt",
    ast.GtE: "ge", ast.Is: "is", ast.IsNot: "is not", ast.In: "in", ast.NotIn: "not in", ast.USub: "neg",
    ast.UAdd: "pos", ast.Invert: "invert",
}  # fmt: skip


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def invoke(name: str, *arguments: Any, on: str | ast.expr = SUPPORT) -> ast.Call:
    nodes = [item if isinstance(item, ast.expr) else ast.Constant(item) for item in arguments]
    return ast.Call(ast.Attribute(load(on) if isinstance(on, str) else on, name, ast.Load()), nodes, [])


def parameters(*names: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def thunk(body: ast.expr) -> ast.Lambda:
    return ast.copy_location(ast.Lambda(parameters(), body), body)


@dataclass(frozen=True)
class Scope:
    inner: Names = frozenset()  # bound by this function, or by a converted one around it
    first: str | None = None  # the parameter that super() takes
    native: bool = False  # whether its control flow has to stay Python's own, as a generator's does


class ExpressionRewriter(ast.NodeTransformer):
    scope = Scope()

    def visit(self, node: ast.AST) -> Any:
        result = super().visit(node)
        for new in result if isinstance(result, list) else [result]:
            if not hasattr(new, "lineno") and hasattr(node, "lineno"):
                ast.copy_location(new, node)
        return result

    def within(self, scope: Scope, node: ast.AST) -> Any:
        before, self.scope = self.scope, scope
        try:
            return self.visit(node)
        finally:
            self.scope = before

    def test(self, node: ast.expr) -> Any:
        """An expression of which only the truth matters."""
        if self.scope.native:
            return ast.copy_location(invoke("known", self.visit(node)), node)
        if isinstance(node, ast.BoolOp):
            return ast.copy_location(self._junction(node, [invoke("truth", self.test(x)) for x in node.values]), node)
        return self.visit(node)

    def place(self, node: ast.Name | ast.Attribute | ast.Subscript) -> ast.expr:
        """An object whose `value` stands for the target of an assignment."""
        if isinstance(node, ast.Name):
            return invoke("Variable", thunk(load(node.id)), node.id in self.scope.inner)
        if isinstance(node, ast.Attribute):
            return invoke("Attribute", self.visit(node.value), node.attr)
        return invoke("Item", self.visit(node.value), self.visit(node.slice))

    def visit_Name(self, node: ast.Name) -> Any:
        if node.id not in self.scope.inner:
            return ast.Attribute(self.place(node), "value", node.ctx)
        return invoke("local", node) if isinstance(node.ctx, ast.Load) else node

    def visit_Attribute(self, node: ast.Attribute | ast.Subscript) -> Any:
        return ast.Attribute(self.place(node), "value", node.ctx)

    visit_Subscript = visit_Attribute

    def visit_Slice(self, node: ast.Slice) -> Any:
        return invoke("Slice", *(part and self.visit(part) for part in (node.lower, node.upper, node.step)))

    def visit_Starred(self, node: ast.Starred) -> Any:
        value = self.visit(node.value)
        return ast.Starred(invoke("iterable", value) if isinstance(node.ctx, ast.Load) else value, node.ctx)

    def visit_keyword(self, node: ast.keyword) -> ast.keyword:
        value = self.visit(node.value)
        return ast.keyword(node.arg, value if node.arg else invoke("unpacked", value))

    def visit_Dict(self, node: ast.Dict) -> ast.Dict:
        self.generic_visit(node)
        node.values = [x if key else invoke("unpacked", x) for key, x in zip(node.keys, node.values, strict=True)]
        return node

    def visit_NamedExpr(self, node: ast.NamedExpr) -> Any:
        if self.scope.native:
            return ast.NamedExpr(node.target, self.visit(node.value))
        return invoke("assign", self.visit(node.value), on=self.place(node.target))

    def visit_Call(self, node: ast.Call) -> Any:
        name = getattr(node.func, "id", None)
        if reads_its_frame(node):
            plain = ast.Call(node.func, list(map(self.visit, node.args)), node.keywords)
            return invoke("reached", plain) if name == "globals" else plain
        if name == "super" and not node.args and self.scope.first:
            return ast.Call(node.func, [load("__class__"), load(self.scope.first)], [])
        call = invoke("call", self.visit(node.func), *map(self.message if name == "print" else self.visit, node.args))
        call.keywords = list(map(self.visit, node.keywords))
        return call

    def message(self, node: ast.expr) -> Any:
        """Text for a print or an exception, which can wait until the tensors in it have elements."""
        return invoke("text", *map(self._field, node.values)) if isinstance(node, ast.JoinedStr) else self.visit(node)

    def _field(self, node: ast.expr) -> ast.expr:
        if not isinstance(node, ast.FormattedValue):
            return node
        spec = self.visit(node.format_spec) if node.format_spec else ""
        return invoke("Field", self.visit(node.value), node.conversion, spec)

    def visit_FormattedValue(self, node: ast.FormattedValue) -> Any:
        spec = node.format_spec and self.visit(node.format_spec)
        return ast.FormattedValue(invoke("printable", self.visit(node.value)), node.conversion, spec)

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        return invoke("binary", OPERATORS[type(node.op)], self.visit(node.left), self.visit(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return invoke("negation", self.test(node.operand))
        return invoke("unary", OPERATORS[type(node.op)], self.visit(node.operand))

    def visit_Compare(self, node: ast.Compare) -> Any:
        names = tuple(OPERATORS[type(op)] for op in node.ops)
        if len(names) == 1:
            return invoke("binary", names[0], self.visit(node.left), self.visit(node.comparators[0]))
        if self.scope.native:
            left, *others = (invoke("unpacked", self.visit(x)) for x in (node.left, *node.comparators))
            return ast.Compare(left, node.ops, list(others))
        return invoke("chain", names, self.visit(node.left), *(thunk(self.visit(x)) for x in node.comparators))

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        if self.scope.native:
            return self.generic_visit(node)
        return self._junction(node, list(map(self.visit, node.values)))

    def _junction(self, node: ast.BoolOp, values: list[Any]) -> ast.expr:
        return invoke("junction", isinstance(node.op, ast.And), *map(thunk, values))

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        test, then, otherwise = self.test(node.test), self.visit(node.body), self.visit(node.orelse)
        if self.scope.native:
            return ast.IfExp(test, then, otherwise)
        return invoke("choose", test, thunk(then), thunk(otherwise))

    def visit_ListComp(self, node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp) -> Any:
        scope = self.scope
        for clause in node.generators:
            clause.iter = invoke("iterable", self.within(scope, clause.iter))
            scope = replace(scope, inner=scope.inner | bound_names([clause.target]))
            clause.ifs = [invoke("known", self.within(scope, test)) for test in clause.ifs]
        for field in ("key", "value") if isinstance(node, ast.DictComp) else ("elt",):
            setattr(node, field, self.within(scope, getattr(node, field)))
        return node

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp

    def visit_Lambda(self, node: ast.Lambda) -> Any:
        names = bound_names([*parameters_of(node.args), node.body])
        native = any(isinstance(inner, (ast.NamedExpr, ast.Yield, ast.YieldFrom)) for inner in own_nodes([node.body]))
        body = self.within(Scope(self.scope.inner | names, first_parameter(node.args), native), node.body)
        return ast.Lambda(self.signature(node.args), body)

    def signature(self, node: ast.arguments) -> ast.arguments:
        node = copy.copy(node)
        node.defaults = list(map(self.visit, node.defaults))
        node.kw_defaults = [default and self.visit(default) for default in node.kw_defaults]
        return node


def parameters_of(node: ast.arguments) -> list[ast.arg]:
    return [*node.posonlyargs, *node.args, *node.kwonlyargs, *filter(None, (node.vararg, node.kwarg))]


def first_parameter(node: ast.arguments) -> str | None:
    return next((argument.arg for argument in (*node.posonlyargs, *node.args)), None)


def reads_its_frame(node: ast.AST) -> bool:
    counts = {"locals": 0, "vars": 0, "globals": 0, "dir": 0, "eval": 1, "exec": 1}
    return isinstance(node, ast.Call) and counts.get(getattr(node.func, "id", "")) == len(node.args)
