"""Differentiates an elementwise body, branches, loops and helpers included, by rewriting its source.

Each statement that changes a variable gains one that changes the variable's tangent. A derivative that is known
to be zero is left out, and one that is zero at run time beats an infinite factor. Where an exponential is divided by
or has its logarithm taken, its relative tangent `da / a` is used, which stays finite when `a` overflows.

The output is an ordinary function, and can be differentiated in turn. Its repeated subexpressions are left for LLVM
to merge.
"""

from __future__ import annotations

import ast
import copy
import itertools
import math
import types
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opsmith.runtime.compiler import slopes
from opsmith.runtime.compiler.constants import derived_from
from opsmith.runtime.compiler.fingerprint import fingerprint
from opsmith.runtime.compiler.names import MISSING, helper_function, is_own, look_up
from opsmith.runtime.compiler.safety.accesses import assigned_names
from opsmith.runtime.compiler.source import point_at, syntax_tree
from opsmith.runtime.compiler.stand_ins import stand_in
from opsmith.runtime.compiler.synthesis import assign, define
from opsmith.runtime.compiler.translate import local_names, resolve
from opsmith.runtime.core.errors import KernelCompileError

Expression = ast.expr | None  # None is a tangent of zero
_ROOT_PI = 2 / math.sqrt(math.pi)
# The partial derivatives by each argument, in terms of the arguments `a` and `b`.
_RULES: dict[Any, tuple[str, ...]] = {
    math.exp: ("_math.exp(a)",),
    math.expm1: ("_math.exp(a)",),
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
    math.asinh: ("1.0 / (_math.sqrt(a * a + 1.0) if _math.fabs(a) < 1e8 else _math.fabs(a))",),
    math.acosh: ("1.0 / (_math.sqrt(a - 1.0) * _math.sqrt(a + 1.0))",),
    math.atanh: ("1.0 / ((1.0 - a) * (1.0 + a))",),
    math.erf: (f"{_ROOT_PI} * _math.exp(-a * a)",),
    math.erfc: (f"{-_ROOT_PI} * _math.exp(-a * a)",),
    math.atan2: ("_slopes.by_squares(b, a)", "-_slopes.by_squares(a, b)"),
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
_LOGARITHMS: dict[object, float] = {
    getattr(home, name): factor
    for home in (math, np)
    for name, factor in {"log": 1.0, "log1p": 1.0, "log2": 1 / math.log(2), "log10": 1 / math.log(10)}.items()
}
# The derivative over the value, for what grows like an exponential. Those of the second table pass through zero.
_RATES: dict[object, str] = {
    **dict.fromkeys((math.exp, np.exp), "1.0"),
    **dict.fromkeys((math.cosh, np.cosh), "_math.tanh(a)"),
    np.exp2: f"{math.log(2)}",
}
_SINGULAR_RATES: dict[object, str] = {
    **dict.fromkeys((math.expm1, np.expm1), "-1.0 / _math.expm1(-a)"),
    **dict.fromkeys((math.sinh, np.sinh), "1.0 / _math.tanh(a)"),
}
_MODULES = {"_math": math, "_slopes": slopes}
_tangents: dict[object, _Derived] = {}


@dataclass(frozen=True)
class _Derived:
    function: types.FunctionType
    results: list[tuple[bool, bool]]  # for each `return` of the original, whether it grows and is exponential


def tangent(function: types.FunctionType, active: tuple[int, ...]) -> types.FunctionType:
    """A function of the tangents of the `active` parameters and then of all parameters, giving the result's."""
    return _derived(function, active, is_relative=False).function


def _derived(function: types.FunctionType, active: tuple[int, ...], *, is_relative: bool) -> _Derived:
    # A helper may outlive the kernel that first used it, and its globals may have changed since.
    key = function, active, is_relative, fingerprint(function)
    if key not in _tangents:
        differentiator = _Differentiator(function, active, is_relative)
        _tangents[key] = _Derived(differentiator.build(), differentiator.results)
        derived_from[_tangents[key].function] = function
    return _tangents[key]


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
    for term in terms:
        if term is not None:
            total = term if total is None else _fill("a + b", total, term)
    return total


def _is_finite_number(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, (int, float)) and 0 < abs(node.value) < 1e30


def _times(slope: ast.expr, tangent: Expression) -> Expression:
    if tangent is None or (isinstance(slope, ast.Constant) and slope.value == 1):
        return tangent
    return _fill("a * b" if _is_finite_number(slope) else "_slopes.times(a, b)", slope, tangent)


def _chained(slope: Expression, tangent: Expression) -> Expression:
    if slope is None or tangent is None:
        return None
    if _is_finite_number(slope):
        return _times(slope, tangent)
    return _fill("_slopes.chained(a, b)", slope, tangent)


def _over(tangent: Expression, divisor: ast.expr) -> Expression:
    if tangent is None:
        return None
    return _fill("a / b" if _is_finite_number(divisor) else "_slopes.over(a, b)", tangent, divisor)


def _negated(tangent: Expression) -> Expression:
    return None if tangent is None else _fill("-a", tangent)


def _terms(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, (ast.Add, ast.Sub)):
        right = _terms(node.right)
        return _terms(node.left) + (right if isinstance(node.op, ast.Add) else [_fill("-a", term) for term in right])
    return [node]


class _Differentiator:
    def __init__(self, function: types.FunctionType, active: tuple[int, ...], is_relative: bool) -> None:
        self.function, self.tree, self.is_relative = function, syntax_tree(function), is_relative
        self.locals = local_names(self.tree)
        self.parameters = [argument.arg for argument in self.tree.args.args + self.tree.args.kwonlyargs]
        self.seeds = [self.parameters[position] for position in active]
        self.prefix = next(
            p for p in (f"d{n}_" for n in itertools.count()) if not any(x.startswith(p) for x in self.locals)
        )
        self.namespace: dict[str, Any] = dict(_MODULES)
        self.active = set(self.seeds)
        assignments = [n for n in ast.walk(self.tree) if isinstance(n, (ast.Assign, ast.AugAssign, ast.AnnAssign))]
        for _ in assignments:  # enough rounds to follow the longest chain
            for node in (node for node in assignments if self.is_active(node)):
                self.active |= {
                    n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
                }
        # The variables that have a relative tangent here, whether it is finite even at a zero, and those in use.
        self.relatives: dict[str, bool] = {}
        self.wanted_relatives: set[str] = set()
        self.results: list[tuple[bool, bool]] = []

    def resolve(self, node: ast.expr) -> object:
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id in _MODULES:
            return getattr(_MODULES[node.value.id], node.attr, MISSING)
        return resolve(self.function, node, self.locals)

    def callee(self, node: ast.Call) -> object:
        callee = self.resolve(node.func)
        return callee if node.keywords else stand_in(callee, len(node.args))

    def build(self) -> types.FunctionType:
        for node in ast.walk(self.tree):
            if isinstance(node, ast.NamedExpr) and self.is_active(node):
                raise self.refuse(node)
        tree = copy.copy(self.tree)
        late = [name for name in self.parameters if name in self.active and name not in self.seeds]
        wanted = None
        while wanted != self.wanted_relatives:  # each round finds the relative tangents that the last one lacked
            wanted, self.relatives, self.results = set(self.wanted_relatives), {}, []
            body = self.block(self.tree.body)
        tree.body = [*(assign([self.prefix + name], ast.Constant(0.0)) for name in late), *body]
        tree.args = copy.copy(tree.args)
        tree.args.args = [ast.arg(self.prefix + name) for name in self.seeds] + tree.args.args
        tree.name += "_tangent"
        free = {n.id for n in ast.walk(tree) if isinstance(n, ast.Name)} - self.locals - self.namespace.keys()
        known = {name: value for name in free if (value := look_up(self.function, name)) is not MISSING}
        result = define(tree, known | self.namespace, f"{self.function.__name__}_tangent")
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
            changed.body, changed.orelse = self.branches(node, [node.body, node.orelse])
            return [changed]
        if isinstance(node, ast.Match):
            captures = any(isinstance(n, (ast.MatchAs, ast.MatchStar)) and n.name for n in ast.walk(node))
            if captures and self.is_active(node):
                raise self.refuse(node)
            bodies = self.branches(node, [case.body for case in node.cases])
            cases = [ast.match_case(x.pattern, x.guard, body) for x, body in zip(node.cases, bodies, strict=True)]
            return [ast.Match(node.subject, cases)]
        if isinstance(node, ast.Return) and node.value:
            grows = self.grows(node.value)
            self.results.append((grows, grows and self.is_exponential(node.value)))
            return [ast.Return(_or_zero(self.relative(node.value)) if self.is_relative else self.shaped(node.value))]
        if isinstance(node, (ast.Assign, ast.AugAssign, ast.AnnAssign)) and node.value and self.is_active(node):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            value = node.value
            if isinstance(node, ast.AugAssign):
                value = ast.copy_location(ast.BinOp(node.target, node.op, node.value), node)
            if not all(isinstance(n, (ast.Name, ast.Tuple, ast.Store)) for t in targets for n in ast.walk(t)):
                raise self.refuse(node)
            tangents, relatives = self.shaped(value), self.assign_relatives(node, targets[0], value)
            if isinstance(tangents, ast.Constant):  # which cannot be unpacked
                names = [n for target in targets for n in ast.walk(target) if isinstance(n, ast.Name)]
                return [ast.Assign(list(map(self.renamed, names)), tangents), node]
            update = ast.Assign([self.renamed(target) for target in targets], tangents)
            return [*relatives, update, node]
        if hasattr(node, "body") or (isinstance(node, ast.Expr) and self.changes_a_container(node)):
            raise self.refuse(node)
        return [node]

    def branches(self, node: ast.stmt, blocks: Sequence[Sequence[ast.stmt]]) -> list[list[ast.stmt]]:
        """A variable that one of the blocks assigns has no relative tangent after them, nor at the top of a loop."""
        after = {name: kind for name, kind in self.relatives.items() if name not in assigned_names([node])}
        before, found = after if isinstance(node, (ast.For, ast.While)) else self.relatives, []
        for block in blocks:
            self.relatives = dict(before)
            found.append(self.block(block))
        self.relatives = after
        return found

    def assign_relatives(self, node: ast.stmt, target: ast.expr, value: ast.expr) -> list[ast.stmt]:
        pairs = [(target, value)]
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            pairs = list(zip(target.elts, value.elts, strict=False))
        growing = {name.id: x for name, x in pairs if isinstance(name, ast.Name) and self.grows(x)}
        wanted = {name: _or_zero(self.relative(x)) for name, x in growing.items() if name in self.wanted_relatives}
        kept = {name: kind for name, kind in self.relatives.items() if name not in assigned_names([node])}
        self.relatives = kept | {name: self.is_exponential(x) for name, x in growing.items()}
        if not wanted:
            return []
        names: list[ast.expr] = [ast.Name(f"{self.prefix}0{name}", ast.Store()) for name in wanted]
        return [ast.Assign([ast.Tuple(names, ast.Store())], ast.Tuple([*wanted.values()], ast.Load()))]

    def helper_results(self, node: ast.expr) -> list[tuple[bool, bool]]:
        """The `results` of the helper that `node` calls, if it calls one."""
        helper = helper_function(self.callee(node)) if isinstance(node, ast.Call) else None
        if helper is None or is_own(helper.__module__):  # the slopes have rules, and the stand-ins do not grow
            return []
        assert isinstance(node, ast.Call)
        return _derived(helper, tuple(self.helper_seeds(helper, node)), is_relative=False).results

    def factors(self, node: ast.expr) -> list[tuple[ast.expr, ast.expr]] | None:
        """The active factors of a product, a quotient or a fixed power, each with its exponent."""
        found: list[tuple[ast.expr, ast.expr]]
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, (ast.USub, ast.UAdd)):
            found = [(node.operand, ast.Constant(1.0))]
        elif isinstance(node, ast.BinOp) and isinstance(node.op, (ast.Mult, ast.Div)):
            found = [
                (node.left, ast.Constant(1.0)),
                (node.right, _fill("1.0" if type(node.op) is ast.Mult else "-1.0")),
            ]
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow) and not self.is_active(node.right):
            found = [(node.left, node.right)]
        elif isinstance(node, ast.Call) and self.callee(node) in (math.sqrt, np.sqrt):
            found = [(node.args[0], ast.Constant(0.5))]
        else:
            return None
        return [pair for pair in found if self.is_active(pair[0])]

    def rate(self, node: ast.expr, rates: dict[object, str]) -> tuple[ast.expr, ast.expr] | None:
        """For a function that grows like an exponential: its derivative over its value, and its argument."""
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow) and not self.is_active(node.left):
            return _fill("0.0 if a == 0 else _math.log(a)", node.left), node.right
        if isinstance(node, ast.Call) and len(node.args) == 1 and (rule := rates.get(self.callee(node))):
            return _fill(rule, node.args[0]), node.args[0]
        return None

    def is_exponential(self, node: ast.expr) -> bool:
        """Whether its relative tangent is finite everywhere."""
        if (factors := self.factors(node)) is not None:
            return bool(factors) and all(self.is_exponential(factor) for factor, _ in factors)
        if results := self.helper_results(node):
            return all(is_exponential for _, is_exponential in results)
        return self.relatives.get(node.id, False) if isinstance(node, ast.Name) else bool(self.rate(node, _RATES))

    def grows(self, node: ast.expr) -> bool:
        """Whether `relative` has a better way than to divide the tangent by the value."""
        if not self.is_active(node):
            return False
        if (factors := self.factors(node)) is not None:
            return any(self.grows(factor) for factor, _ in factors)
        if len(terms := _terms(node)) > 1:
            return any(self.is_active(term) and self.is_exponential(term) for term in terms)
        if results := self.helper_results(node):
            return any(grows for grows, _ in results)
        return (
            node.id in self.relatives if isinstance(node, ast.Name) else bool(self.rate(node, _RATES | _SINGULAR_RATES))
        )

    def relative(self, node: ast.expr) -> Expression:
        """The tangent divided by the value."""
        if not self.grows(node):
            return _over(self.derive(node), node)
        if isinstance(node, ast.Name):
            self.wanted_relatives.add(node.id)
            return ast.Name(f"{self.prefix}0{node.id}", ast.Load())
        if (factors := self.factors(node)) is not None:
            return _sum(*(_times(exponent, self.relative(factor)) for factor, exponent in factors))
        if rate := self.rate(node, _RATES | _SINGULAR_RATES):
            return _times(rate[0], self.derive(rate[1]))
        if isinstance(node, ast.Call) and (helper := helper_function(self.callee(node))):
            return self.call_helper(helper, node, is_relative=True)
        terms = _terms(node)
        return _sum(*(self.part(term, _or_zero(_sum(*terms[:i], *terms[i + 1 :]))) for i, term in enumerate(terms)))

    def part(self, term: ast.expr, rest: ast.expr) -> Expression:
        """The tangent of `term`, divided by `term + rest`."""
        if self.is_active(term) and self.is_exponential(term):
            return _times(_fill("_slopes.share(a, b)", term, rest), self.relative(term))
        return _over(self.derive(term), _fill("a + b", term, rest))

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
        if isinstance(node, ast.Call) and helper_function(self.resolve(node.func)):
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
            whole = self.derive(node.value)
            return None if whole is None else ast.Subscript(whole, node.slice, ast.Load())
        if isinstance(node, ast.BoolOp) and not any(map(self.derive, node.values)):
            return None
        if isinstance(node, ast.BoolOp):
            rest = node.values[1] if len(node.values) == 2 else ast.BoolOp(node.op, node.values[1:])
            template = "b if a else a" if isinstance(node.op, ast.And) else "a if a else b"
            return self.derive(_fill(template, node.values[0], rest))
        if isinstance(node, ast.UnaryOp):
            inner = self.derive(node.operand) if isinstance(node.op, (ast.USub, ast.UAdd)) else None
            return None if inner is None else ast.UnaryOp(node.op, inner)
        if isinstance(node, ast.BinOp):
            return self.binary(node)
        if isinstance(node, ast.Call):
            return self.call(node)
        raise self.refuse(node)

    def binary(self, node: ast.BinOp) -> Expression:
        a, b = node.left, node.right
        if isinstance(node.op, ast.Div):
            return self.quotient(a, b, node)
        da, db = self.derive(a), self.derive(b)
        if isinstance(node.op, ast.Add):
            return _sum(da, db)
        if isinstance(node.op, ast.Sub):
            return _sum(da, _negated(db))
        if isinstance(node.op, ast.Mult):
            return _sum(_times(b, da), _times(a, db))
        if isinstance(node.op, ast.Mod):
            return _sum(da, _times(_fill("-(a // b)", a, b), db))
        if not isinstance(node.op, ast.Pow):
            return None  # floor division and bit operations are piecewise constant
        if isinstance(b, ast.Constant) and isinstance(b.value, (int, float)):
            return _times(_fill("b * a ** c", a, b, ast.Constant(b.value - 1)), da) if b.value else None
        return self.chain(_RULES[math.pow], [a, b])

    def quotient(self, a: ast.expr, b: ast.expr, value: ast.expr) -> Expression:
        if not self.grows(b):
            return _over(_sum(self.derive(a), _negated(_times(value, self.derive(b)))), b)
        if self.is_active(a) and self.is_exponential(a):
            return _times(value, _sum(self.relative(a), _negated(self.relative(b))))
        return _sum(_over(self.derive(a), b), _negated(_times(value, self.relative(b))))

    def chain(self, partials: Sequence[str], arguments: Sequence[ast.expr]) -> Expression:
        inner = [
            self.derive(argument) if partial else None for partial, argument in zip(partials, arguments, strict=True)
        ]
        return _sum(*(_chained(_fill(p, *arguments), d) for p, d in zip(partials, inner, strict=True) if d is not None))

    def helper_seeds(self, helper: types.FunctionType, node: ast.Call) -> dict[int, ast.expr]:
        """The tangents of a call's arguments, by the position of their parameters."""
        code = helper.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        given = dict(enumerate(node.args)) | {names.index(k.arg): k.value for k in node.keywords if k.arg in names}
        unnamed = [*node.args[code.co_argcount :], *(k for k in node.keywords if k.arg not in names)]
        if helper is self.function or any(map(self.is_active, unnamed)):
            raise self.refuse(node)
        return {position: d for position, value in sorted(given.items()) if (d := self.derive(value))}

    def call_helper(self, helper: types.FunctionType, node: ast.Call, *, is_relative: bool) -> ast.expr:
        seeds = self.helper_seeds(helper, node)
        name = f"{self.prefix}{len(self.namespace)}_{helper.__code__.co_name.strip('<>')}"
        self.namespace[name] = _derived(helper, tuple(seeds), is_relative=is_relative).function
        return ast.Call(ast.Name(name, ast.Load()), [*seeds.values(), *node.args], node.keywords)

    def call(self, node: ast.Call) -> Expression:
        callee, arguments = self.callee(node), node.args
        if any(isinstance(argument, ast.Starred) for argument in arguments):
            raise self.refuse(node)
        if callee is slopes.times:
            return self.binary(ast.BinOp(arguments[0], ast.Mult(), arguments[1]))
        if callee is slopes.chained:
            a, b = arguments
            return _sum(_chained(self.derive(a), b), _chained(a, self.derive(b)))
        if callee is slopes.over:
            return self.quotient(arguments[0], arguments[1], node)
        if callee is slopes.share:
            a, b = arguments
            return _sum(
                _times(_fill("_slopes.share(b, a)", a, b), self.part(a, b)), _negated(_times(node, self.part(b, a)))
            )
        if helper := helper_function(callee):
            return self.call_helper(helper, node, is_relative=False)
        if callee in (max, min) and len(arguments) > 1:
            first = arguments[0] if len(arguments) == 2 else ast.Call(node.func, arguments[:-1], [])
            return self.derive(
                _fill("b if b > a else a" if callee is max else "b if b < a else a", first, arguments[-1])
            )
        if callee is round:
            return None
        if callee is math.log and len(arguments) == 2:
            return self.derive(_fill("a(b) / a(c)", node.func, *arguments))
        if callee in _LOGARITHMS and len(arguments) == 1:
            argument = _fill("1.0 + a", *arguments) if callee in (math.log1p, np.log1p) else arguments[0]
            return _times(ast.Constant(_LOGARITHMS[callee]), self.relative(argument))
        if callee is not MISSING and callee in _RULES and len(_RULES[callee]) == len(arguments):
            return self.chain(_RULES[callee], arguments)
        raise self.refuse(node)
