"""Rewrites statements. Each branch and loop body becomes a function that shares the variables, and a `Frame` runs it.

A return, break or continue tells the frame and leaves that function; what it may skip is run through `proceed`.
"""

from __future__ import annotations

import ast
import copy
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from opsmith.jit.conversion import scopes
from opsmith.jit.conversion.expressions import (
    OPERATORS,
    ExpressionRewriter,
    Scope,
    first_parameter,
    invoke,
    load,
    parameters,
    parameters_of,
    reads_its_frame,
    thunk,
)
from opsmith.jit.conversion.scopes import Live, Liveness, Names

_FRAME, _ITEM = "_opsmith_frame", "_opsmith_item"


@dataclass(frozen=True)
class _Function:
    own: Names
    nonlocals: Names
    globals: Names
    liveness: Liveness


def define(name: str, arguments: ast.arguments, body: list[Any]) -> ast.FunctionDef:
    node = ast.parse("def f(): pass").body[0]
    assert isinstance(node, ast.FunctionDef)
    node.name, node.args, node.body = name, arguments, body or [ast.Pass()]
    for field in node._attributes:
        delattr(node, field)
    return node


def _inside(manager: ast.expr, body: list[Any], name: str | None = None) -> ast.With:
    return ast.With([ast.withitem(manager, ast.Name(name, ast.Store()) if name else None)], body)


def _must_stay_native(node: ast.AST) -> bool:
    suspends = isinstance(node, (ast.Yield, ast.YieldFrom))
    return suspends or reads_its_frame(node) or scopes.may_jump(getattr(node, "finalbody", ()))


class Rewriter(ExpressionRewriter):
    function: _Function

    def __init__(self) -> None:
        self._numbers = itertools.count()

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        node.decorator_list, node.args = list(map(self.visit, node.decorator_list)), self.signature(node.args)
        return self._function(node)

    def visit_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> Any:
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> Any:
        node.body = [self._function(item) if isinstance(item, ast.FunctionDef) else item for item in node.body]
        return node

    def _function(self, node: ast.FunctionDef) -> ast.FunctionDef:
        nodes, arguments = list(scopes.own_nodes(node.body)), parameters_of(node.args)
        for argument in arguments:
            argument.annotation = None
        nonlocals, globals_ = scopes.declared(nodes, ast.Nonlocal), scopes.declared(nodes, ast.Global)
        own = scopes.bound_names([*arguments, *node.body]) - nonlocals - globals_
        captured = own & scopes.captured_names(node.body)
        shared = own & scopes.declared(ast.walk(node), ast.Nonlocal)
        before = self.scope, getattr(self, "function", None)
        native = any(map(_must_stay_native, nodes))
        self.scope = Scope((self.scope.inner - globals_) | own, first_parameter(node.args), native)
        body: list[Any] = [*node.body, ast.copy_location(ast.Return(None), node.body[-1])]
        self.function = _Function(own, nonlocals, globals_, Liveness(body))
        # An annotation makes a name local without binding it, and a lambda that names it exposes its cell.
        head = self._declarations(nonlocals)
        head += [ast.AnnAssign(ast.Name(name, ast.Store()), ast.Constant(0), None, 1) for name in sorted(own)]
        if native:
            body = self._block(body)
        else:
            cells = thunk(ast.Tuple(list(map(load, sorted(own))), ast.Load()))
            whole = self._part(body)
            body = [whole, ast.Expr(ast.Call(load(whole.name), [], []))]
            body = [_inside(invoke("Frame", cells, captured, shared), body, _FRAME)]
            body.append(ast.Return(ast.Attribute(load(_FRAME), "result", ast.Load())))
        node.body, node.returns = head + body, None
        self.scope, self.function = before  # type: ignore[assignment]
        return node

    def _declarations(self, nonlocals: Names) -> list[Any]:
        pairs = ((ast.Nonlocal, nonlocals), (ast.Global, self.function.globals))
        return [kind(sorted(names)) for kind, names in pairs if names]

    def _block(self, body: Sequence[ast.stmt]) -> list[Any]:
        result: list[Any] = []
        for index, node in enumerate(body, 1):
            jumps = not self.scope.native and scopes.may_jump([node])
            new = self.visit(node)
            result += new if isinstance(new, list) else [new]
            if jumps and isinstance(node, (ast.Return, ast.Break, ast.Continue)):
                break
            if jumps and body[index:]:
                return result + self._proceed(body[index:], node)
        return result

    def _proceed(self, rest: Sequence[ast.stmt], cause: ast.stmt) -> list[Any]:
        part = self._part(rest)
        step = ast.Expr(
            invoke("proceed", load(part.name), self._live(self.function.liveness.after[rest[-1]]), on=_FRAME)
        )
        return [ast.copy_location(part, cause), ast.copy_location(step, cause)]

    def _part(self, body: Sequence[ast.stmt], target: ast.expr | None = None) -> ast.FunctionDef:
        head = self._declarations(self.function.own | self.function.nonlocals)
        if target is not None:
            head.append(ast.Assign([self.visit(target)], load(_ITEM)))
        arguments = parameters() if target is None else parameters(_ITEM)
        return define(f"_opsmith_block_{next(self._numbers)}", arguments, head + self._block(body))

    def _live(self, live: Live) -> tuple[Names, ...]:
        return tuple(names & self.function.own for names in live)

    def _steer(self, method: str, subject: ast.expr, node: ast.If | ast.While | ast.For, *more: Any) -> list[Any]:
        parts = [self._part(node.body, getattr(node, "target", None))]
        parts += [self._part(node.orelse)] if node.orelse else []
        paths = [load(parts[0].name), load(parts[1].name) if node.orelse else None]
        liveness = self.function.liveness
        lives = [self._live(table[node]) for table in (liveness.after, liveness.turn) if node in table]
        call = invoke(method, load(_FRAME), subject, *paths, *lives, *more)
        return [*parts, ast.Expr(call)]

    def _blocks(self, node: Any) -> Any:
        for field in ("body", "orelse", "finalbody"):
            if getattr(node, field, None):
                setattr(node, field, self._block(getattr(node, field)))
        return node

    def visit_If(self, node: ast.If | ast.While) -> Any:
        node.test = self.test(node.test)
        if self.scope.native:
            return self._blocks(node)
        if isinstance(node, ast.If):
            return self._steer("branch", node.test, node)
        return self._steer("while_loop", thunk(node.test), node)

    visit_While = visit_If

    def visit_For(self, node: ast.For) -> Any:
        is_temporary = isinstance(node.iter, (ast.Call, ast.GeneratorExp))
        if not self.scope.native:
            return self._steer("for_loop", self.visit(node.iter), node, is_temporary)
        node.iter, node.target = invoke("iterable", self.visit(node.iter)), self.visit(node.target)
        return self._blocks(node)

    def visit_Return(self, node: ast.Return) -> Any:
        value = node.value and self.visit(node.value)
        return ast.Return(value if self.scope.native else invoke("return_", value, on=_FRAME))

    def visit_Break(self, node: ast.Break | ast.Continue) -> Any:
        method = "break_" if isinstance(node, ast.Break) else "continue_"
        return node if self.scope.native else ast.Return(invoke(method, on=_FRAME))

    visit_Continue = visit_Break

    def visit_Global(self, node: ast.Global | ast.Nonlocal) -> Any:
        return ast.Pass()  # each part declares them at its top

    visit_Nonlocal = visit_Global

    def visit_Assign(self, node: ast.Assign) -> ast.Assign:
        self.generic_visit(node)
        if any(isinstance(target, (ast.Tuple, ast.List)) for target in node.targets):
            node.value = invoke("unpacked", node.value)
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> list[ast.stmt]:
        module, names = "." * node.level + (node.module or ""), tuple(alias.name for alias in node.names)
        return [node, ast.Expr(invoke("imported", thunk(ast.Constant(None)), module, names))]

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        return ast.Assign([self.visit(node.target)], self.visit(node.value)) if node.value else ast.Pass()

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        updater = invoke("updater", self.place(node.target), "i" + OPERATORS[type(node.op)])
        return ast.Expr(ast.Call(updater, [self.visit(node.value)], []))

    def visit_Assert(self, node: ast.Assert) -> Any:
        if self.scope.native:
            return ast.Assert(self.test(node.test), node.msg and self.visit(node.msg))
        check = invoke("check", self.test(node.test), node.msg and thunk(self.message(node.msg)))
        return ast.If(load("__debug__"), [ast.Expr(check)], [])

    def visit_Raise(self, node: ast.Raise) -> Any:
        if node.exc is None:
            return node
        if isinstance(node.exc, ast.Call) and not node.exc.keywords:
            error = invoke("call", self.visit(node.exc.func), *map(self.message, node.exc.args))
        else:
            error = self.visit(node.exc)
        return ast.Raise(invoke("raising", error), node.cause and self.visit(node.cause))

    def visit_With(self, node: ast.With) -> Any:
        for item in node.items:
            item.context_expr = invoke("Managed", self.visit(item.context_expr))
            item.optional_vars = item.optional_vars and self.visit(item.optional_vars)
        return self._blocks(node)

    def visit_Match(self, node: ast.Match) -> Any:
        patterns = [part for case in node.cases for part in ast.walk(case.pattern)]
        named = [part.value for part in patterns if isinstance(part, ast.MatchValue)]
        named += [part.cls for part in patterns if isinstance(part, ast.MatchClass)]
        # A pattern has to stay as it is written, so what it names is read once more, to be guarded.
        node.subject = invoke("matched", self.visit(node.subject), *(self.visit(copy.deepcopy(x)) for x in named))
        for case in node.cases:
            case.guard = case.guard and invoke("known", self.visit(case.guard))
            self._blocks(case)
        return node

    def visit_Try(self, node: ast.Try | ast.TryStar) -> Any:
        framed = not self.scope.native
        otherwise, skippable = node.orelse, framed and node.orelse and scopes.may_jump(node.body)
        node.orelse = [] if skippable else otherwise
        self._blocks(node)
        if skippable:
            node.orelse = self._proceed(otherwise, node)
        for handler in node.handlers:
            handler.type = handler.type and self.visit(handler.type)
            handler.body = [ast.Expr(invoke("caught", load(_FRAME) if framed else None)), *self._block(handler.body)]
        if node.handlers and framed:
            clauses = [thunk(copy.deepcopy(handler.type) or load("BaseException")) for handler in node.handlers]
            node.body = [_inside(invoke("catching", *clauses), node.body)]
        if node.finalbody and framed:
            node.finalbody = [_inside(invoke("suspended", on=_FRAME), node.finalbody)]
        return node

    visit_TryStar = visit_Try
