"""Differentiates an elementwise body, branches, loops and helpers included, by rewriting its source.

Each statement that changes a variable gains one that changes the variable's tangent. A derivative that is known
to be zero is left out, so that `0 * inf` cannot poison the result. The output is an ordinary function, and can be
differentiated in turn. Its repeated subexpressions are left for LLVM to merge.
"""

from __future__ import annotations

import ast
import copy
import itertools
import linecache
import math
import types
from collections.abc import Sequence
from typing import Any

import numpy as np

from opsmith.runtime.compiler.names import MISSING, helper_function, look_up
from opsmith.runtime.compiler.source import point_at, syntax_tree
from opsmith.runtime.compiler.stand_ins import stand_in
from opsmith.runtime.compiler.translate import local_names, resolve
from opsmith.runtime.errors import KernelCompileError

Expression = ast.expr | None  # None is a tangent of zero
_ROOT_PI = 2 / math.sqrt(math.pi)
# The partial derivatives by each argument, in terms of the arguments `a` and `b`.
_RULES: dict[Any, tuple[str, ...]] = {
    math.exp: ("_math.exp(a)",),
    math.expm1: ("_math.exp(a)",),
    math.log: ("1.0 / a",),
    math.log1p: ("1.0 / (1.0 + a)",),
    math.log2: (f"{1 / math.log(2)} / a",),
    math.log10: (f"{1 / math.log(10)} / a",),
    math.sqrt: ("0.5 / _math.sqrt(a)",),
    math.sin: ("_math.cos(a)",),
    math.cos: ("-_math.sin(a)",),
    math.tan: ("1.0 + _math.tan(a) ** 2",),
    math.asin: ("1.0 / _math.sqrt((1.0 - a) * (1.0 + a))",),
    math.acos: ("-1.0 / _math.sqrt((1.0 - a) * (1.0 + a))",),
    math.atan: ("1.0 / (1.0 + a * a)",),
    math.sinh: ("_math.cosh(a)",),
    math.cosh: ("_math.sinh(a)",),
    math.tanh: ("1.0 - _math.tanh(a) ** 2",),
    math.asinh: ("1.0 / _math.sqrt(a * a + 1.0)",),
    math.acosh: ("1.0 / _math.sqrt((a - 1.0) * (a + 1.0))",),
    math.atanh: ("1.0 / ((1.0 - a) * (1.0 + a))",),
    math.erf: (f"{_ROOT_PI} * _math.exp(-a * a)",),
    math.erfc: (f"{-_ROOT_PI} * _math.exp(-a * a)",),
    math.atan2: ("b / (a * a + b * b)", "-a / (a * a + b * b)"),
    math.hypot: ("a / _math.hypot(a, b)", "b / _math.hypot(a, b)"),
    math.copysign: ("_math.copysign(1.0, a) * _math.copysign(1.0, b)", ""),
    math.pow: ("0.0 if b == 0 else b * a ** (b - 1)", "0.0 if a == 0 and b >= 0 else a**b * _math.log(a)"),
    math.degrees: (f"{math.degrees(1)}",),
    math.radians: (f"{math.radians(1)}",),
    np.exp2: (f"{math.log(2)} * _math.exp2(a)",),
    np.cbrt: ("1.0 / (3.0 * _math.cbrt(a) ** 2)",),
    np.fmod: ("1.0", "-_math.trunc(a / b)"),
    np.logaddexp: ("1.0 / (1.0 + _math.exp(b - a))", "1.0 / (1.0 + _math.exp(a - b))"),
    abs: ("1.0 if a > 0 else -1.0 if a < 0 else 0.0",),
    **dict.fromkeys((float, np.float32, np.float64), ("1.0",)),
    **dict.fromkeys((math.floor, math.ceil, math.trunc, round, int, bool, np.sign, np.rint), ("",)),
    **dict.fromkeys((math.isnan, math.isinf, math.isfinite), ("",)),
}
_RULES |= {pow: _RULES[math.pow], math.fabs: _RULES[abs], np.abs: _RULES[abs]}
_RULES |= {
    getattr(np, f.__name__): rule for f, rule in _RULES.items() if isinstance(getattr(np, f.__name__, 0), np.ufunc)
}
_numbers = itertools.count()
_tangents: dict[tuple[types.FunctionType, tuple[int, ...]], types.FunctionType] = {}


def define(tree: ast.FunctionDef, namespace: dict[str, Any]) -> types.FunctionType:
    """A function from a definition made here, with source that the compiler and tracebacks can read."""
    text, filename = ast.unparse(ast.fix_missing_locations(tree)) + "\n", f"[derived {next(_numbers)}: {tree.name}]"
    linecache.cache[filename] = (len(text), None, text.splitlines(keepends=True), filename)
    scratch: dict[str, types.FunctionType] = {}
    exec(compile(text, filename, "exec"), {"__name__": __name__, **namespace}, scratch)
    return scratch[tree.name]


def tangent(function: types.FunctionType, active: tuple[int, ...]) -> types.FunctionType:
    """A function of the tangents of the `active` parameters and then of all parameters, giving the result's."""
    if (function, active) not in _tangents:
        _tangents[function, active] = _Differentiator(function, active).build()
    return _tangents[function, active]


def _fill(template: str, *arguments: Expression) -> ast.expr:
    given = dict(zip("abcd", arguments, strict=False))

    class Substitute(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return _or_zero(given[node.id]) if node.id in given else node

    return Substitute().visit(ast.parse(template, mode="eval").body)  # type: ignore[no-any-return]


def _or_zero(expression: Expression) -> ast.expr:
    return expression or ast.Constant(0.0)


def _sum(*terms: Expression) -> Expression:
    total = None
    for term in filter(None, terms):
        total = term if total is None else _fill("a + b", total, term)
    return total


class _Differentiator:
    def __init__(self, function: types.FunctionType, active: tuple[int, ...]) -> None:
        self.function, self.tree = function, syntax_tree(function)
        self.locals = local_names(self.tree)
        self.parameters = [argument.arg for argument in self.tree.args.args + self.tree.args.kwonlyargs]
        self.seeds = [self.parameters[position] for position in active]
        self.prefix = next(
            p for p in (f"d{n}_" for n in itertools.count()) if not any(x.startswith(p) for x in self.locals)
        )
        self.namespace: dict[str, Any] = {"_math": math}
        self.active = set(self.seeds)
        assignments = [n for n in ast.walk(self.tree) if isinstance(n, (ast.Assign, ast.AugAssign, ast.AnnAssign))]
        for _ in assignments:  # enough rounds to follow the longest chain
            for node in (node for node in assignments if self.is_active(node)):
                self.active |= {
                    n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
                }

    def build(self) -> types.FunctionType:
        for node in ast.walk(self.tree):
            if isinstance(node, ast.NamedExpr) and self.is_active(node):
                raise self.refuse(node)
        tree = copy.copy(self.tree)
        late = [name for name in self.parameters if name in self.active and name not in self.seeds]
        tree.body = [*(ast.parse(f"{self.prefix}{name} = 0.0").body[0] for name in late), *self.block(tree.body)]
        tree.args = copy.copy(tree.args)
        tree.args.args = [ast.arg(self.prefix + name) for name in self.seeds] + tree.args.args
        tree.name += "_tangent"
        free = {n.id for n in ast.walk(tree) if isinstance(n, ast.Name)} - self.locals - self.namespace.keys()
        known = {name: value for name in free if (value := look_up(self.function, name)) is not MISSING}
        result = define(tree, known | self.namespace)
        result.__defaults__, result.__kwdefaults__ = self.function.__defaults__, self.function.__kwdefaults__
        return result

    def is_active(self, node: ast.AST) -> bool:
        return any(isinstance(n, ast.Name) and n.id in self.active for n in ast.walk(node))

    def refuse(self, node: ast.AST) -> KernelCompileError:
        message = f"`backward : auto` cannot differentiate `{ast.unparse(node).splitlines()[0]}`; write the gradient"
        return KernelCompileError(point_at(self.function.__code__.co_filename, getattr(node, "lineno", 1), message))

    def block(self, statements: Sequence[ast.stmt]) -> list[ast.stmt]:
        return [new for statement in statements for new in self.statement(statement)]

    def statement(self, node: ast.stmt) -> list[ast.stmt]:
        if isinstance(node, (ast.If, ast.For, ast.While)):
            if isinstance(node, ast.For) and (self.is_active(node.iter) or self.is_active(node.target)):
                raise self.refuse(node)
            changed = copy.copy(node)
            changed.body, changed.orelse = self.block(node.body), self.block(node.orelse)
            return [changed]
        if isinstance(node, ast.Match):
            captures = any(isinstance(n, (ast.MatchAs, ast.MatchStar)) and n.name for n in ast.walk(node))
            if captures and self.is_active(node):
                raise self.refuse(node)
            cases = [ast.match_case(case.pattern, case.guard, self.block(case.body)) for case in node.cases]
            return [ast.Match(node.subject, cases)]
        if isinstance(node, ast.Return) and node.value:
            return [ast.Return(self.shaped(node.value))]
        if isinstance(node, (ast.Assign, ast.AugAssign, ast.AnnAssign)) and node.value and self.is_active(node):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            value = node.value
            if isinstance(node, ast.AugAssign):
                value = ast.copy_location(ast.BinOp(node.target, node.op, node.value), node)
            if not all(isinstance(n, (ast.Name, ast.Tuple, ast.Store)) for t in targets for n in ast.walk(t)):
                raise self.refuse(node)
            slopes = self.shaped(value)
            if isinstance(slopes, ast.Constant):  # which cannot be unpacked
                names = [n for target in targets for n in ast.walk(target) if isinstance(n, ast.Name)]
                return [ast.Assign(list(map(self.renamed, names)), slopes), node]
            return [ast.Assign([self.renamed(target) for target in targets], slopes), node]
        if hasattr(node, "body") or (isinstance(node, ast.Expr) and self.changes_a_container(node)):
            raise self.refuse(node)
        return [node]

    def changes_a_container(self, node: ast.Expr) -> bool:
        """As `terms.append(x)` does, which would hide `x` from the search for what depends on it."""
        owners = (n.value for n in ast.walk(node) if isinstance(n, ast.Attribute))
        return self.is_active(node) and any(isinstance(n, ast.Name) and n.id in self.locals for n in owners)

    def renamed(self, target: ast.expr) -> ast.expr:
        if isinstance(target, ast.Tuple):
            return ast.Tuple([self.renamed(item) for item in target.elts], ast.Store())
        return ast.Name(self.prefix + ast.unparse(target), ast.Store())

    def shaped(self, node: ast.expr) -> ast.expr:
        """The tangent, with explicit zeros, and a tuple wherever the value is one."""
        if isinstance(node, ast.Tuple):
            return ast.Tuple([self.shaped(item) for item in node.elts], ast.Load())
        if isinstance(node, ast.IfExp):
            return ast.IfExp(node.test, self.shaped(node.body), self.shaped(node.orelse))
        if isinstance(node, ast.Call) and helper_function(resolve(self.function, node.func, self.locals)):
            return _or_zero(self.call(node))
        return _or_zero(self.derive(node))

    def derive(self, node: ast.expr) -> Expression:
        if not self.is_active(node) or isinstance(node, ast.Compare):
            return None
        if isinstance(node, ast.Name):
            return ast.Name(self.prefix + node.id, ast.Load())
        if isinstance(node, (ast.Tuple, ast.IfExp)):
            return self.shaped(node)
        if isinstance(node, ast.Subscript):
            return (whole := self.derive(node.value)) and ast.Subscript(whole, node.slice, ast.Load())
        if isinstance(node, ast.BoolOp) and not any(map(self.derive, node.values)):
            return None
        if isinstance(node, ast.BoolOp):
            rest = node.values[1] if len(node.values) == 2 else ast.BoolOp(node.op, node.values[1:])
            template = "b if a else a" if isinstance(node.op, ast.And) else "a if a else b"
            return self.derive(_fill(template, node.values[0], rest))
        if isinstance(node, ast.UnaryOp):
            inner = self.derive(node.operand) if isinstance(node.op, (ast.USub, ast.UAdd)) else None
            return inner and ast.UnaryOp(node.op, inner)
        if isinstance(node, ast.BinOp):
            return self.binary(node)
        if isinstance(node, ast.Call):
            return self.call(node)
        raise self.refuse(node)

    def binary(self, node: ast.BinOp) -> Expression:
        a, b = node.left, node.right
        da, db = self.derive(a), self.derive(b)
        if isinstance(node.op, ast.Add):
            return _sum(da, db)
        if isinstance(node.op, ast.Sub):
            return _sum(da, db and _fill("-a", db))
        if isinstance(node.op, ast.Mult):
            return _sum(da and _fill("a * b", da, b), db and _fill("a * b", a, db))
        if isinstance(node.op, ast.Div):
            return _sum(da and _fill("a / b", da, b), db and _fill("-(a / b) * c / b", a, b, db))
        if isinstance(node.op, ast.Mod):
            return _sum(da, db and _fill("-(a // b) * c", a, b, db))
        if not isinstance(node.op, ast.Pow):
            return None  # floor division and bit operations are piecewise constant
        if isinstance(b, ast.Constant) and isinstance(b.value, (int, float)):
            return da and _fill(f"{b.value} * a ** {b.value - 1} * b", a, da) if b.value else None
        return self.chain(_RULES[math.pow], [a, b])

    def chain(self, partials: Sequence[str], arguments: Sequence[ast.expr]) -> Expression:
        inner = [
            self.derive(argument) if partial else None for partial, argument in zip(partials, arguments, strict=True)
        ]
        return _sum(*(d and _fill("a * b", _fill(p, *arguments), d) for p, d in zip(partials, inner, strict=True)))

    def call(self, node: ast.Call) -> Expression:
        callee, arguments = resolve(self.function, node.func, self.locals), node.args
        if any(isinstance(argument, ast.Starred) for argument in arguments):
            raise self.refuse(node)
        callee = callee if node.keywords else stand_in(callee, len(arguments))
        if helper := helper_function(callee):
            names = helper.__code__.co_varnames[: helper.__code__.co_argcount + helper.__code__.co_kwonlyargcount]
            given = dict(enumerate(arguments)) | {names.index(k.arg): k.value for k in node.keywords if k.arg in names}
            seeds = {position: d for position, value in sorted(given.items()) if (d := self.derive(value))}
            unnamed = [*arguments[helper.__code__.co_argcount :], *(k for k in node.keywords if k.arg not in names)]
            if helper is self.function or any(map(self.is_active, unnamed)):
                raise self.refuse(node)
            name = f"{self.prefix}{len(self.namespace)}_{helper.__code__.co_name.strip('<>')}"
            self.namespace[name] = tangent(helper, tuple(seeds))
            return ast.Call(ast.Name(name, ast.Load()), [*seeds.values(), *arguments], node.keywords)
        if callee in (max, min) and len(arguments) > 1:
            first = arguments[0] if len(arguments) == 2 else ast.Call(node.func, arguments[:-1], [])
            return self.derive(
                _fill("b if b > a else a" if callee is max else "b if b < a else a", first, arguments[-1])
            )
        if callee is round:
            return None
        if callee is math.log and len(arguments) == 2:
            return self.derive(_fill("a(b) / a(c)", node.func, *arguments))
        if callee is not MISSING and callee in _RULES and len(_RULES[callee]) == len(arguments):
            return self.chain(_RULES[callee], arguments)
        raise self.refuse(node)
