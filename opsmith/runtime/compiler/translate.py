"""Rewrites an author's function, and each helper that it calls, into one that Numba compiles well.

The copies keep the author's file name and line numbers, so Numba's errors point at the original.
"""

from __future__ import annotations

import ast
import collections
import contextlib
import functools
import math
import operator
import re
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from opsmith.runtime.compiler import products, scalar, slopes, unsigned
from opsmith.runtime.compiler.constants import reads
from opsmith.runtime.compiler.fingerprint import fingerprint
from opsmith.runtime.compiler.intrinsics import Intrinsic
from opsmith.runtime.compiler.names import MISSING, helper_function, is_cuda_module, is_own, is_prange, look_up
from opsmith.runtime.compiler.source import point_at, syntax_tree
from opsmith.runtime.compiler.specialize import always_raises, fold
from opsmith.runtime.compiler.stand_ins import stand_in
from opsmith.runtime.compiler.unsigned_syntax import UnsignedRewriter, as_load
from opsmith.runtime.core.errors import KernelCompileError

_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_REAL_FUNCTIONS = frozenset(
    getattr(math, name)
    for name in """acos acosh asin asinh atan atan2 atanh copysign cos cosh erf erfc exp expm1 fabs gamma hypot
    lgamma log log10 log1p log2 pow sin sinh sqrt tan tanh""".split()  # noqa: SIM905
)
_FROM_NUMPY: dict[Any, Any] = {getattr(np, f.__name__): f for f in _REAL_FUNCTIONS if hasattr(np, f.__name__)}
_helpers: dict[str, Any] = {}


@dataclass(frozen=True)
class Flavour:
    """What a back end supplies for translation."""

    name: str
    jit: Callable[[types.FunctionType, bool], Any]  # the flag asks for inlining
    maths: Mapping[Any, Intrinsic]
    fail: Intrinsic
    native: Callable[[Any], Any] = operator.attrgetter("for_numba")  # an Intrinsic, or `numba.cuda`, as it is called
    prange: Callable[[int, int, int], range] | None = None  # with none, it is `range`
    roundings: Mapping[Any, str] = field(default_factory=lambda: scalar.ROUNDINGS)
    of_gpus: Mapping[int, Intrinsic | None] = field(default_factory=dict)  # by id, what stands for a `gpu` function
    unsigned: int = 0  # set by `translate`: the bits of the narrowest unsigned type that wraps, or 0 for Numba's rules
    prepare: Callable[[types.FunctionType, ast.FunctionDef], None] | None = None  # edits each definition first


def translate(
    function: types.FunctionType,
    flavour: Flavour,
    real: str | None,
    tree: ast.FunctionDef | None = None,
    *,
    takes_bytes: bool = False,
) -> types.FunctionType:
    """`real` is the float type of an elementwise body, or None to keep Numba's own typing rules.

    `tree` is the function's definition, where the caller has edited it. `takes_bytes` says that it gets a uint8 array.
    """
    namespace: dict[str, Any] = {"__name__": function.__module__}
    tree = tree or syntax_tree(function)
    named = unsigned.names_in([(read.value, read.function.__code__.co_consts) for read in reads(function)])
    if named or (takes_bytes and not is_own(function.__module__)):
        flavour = replace(flavour, unsigned=8 if "uint8" in named else 16)
        for parameter in tree.args.args if real else ():  # an element of a uint8 tensor is an integer like any other
            widened = ast.Call(Bound.to(unsigned.signed(8)), [ast.Name(parameter.arg, ast.Load())], [])
            tree.body.insert(0, ast.copy_location(ast.Assign([ast.Name(parameter.arg, ast.Store())], widened), tree))
    return _define(function, flavour, real, tree, namespace, lambda copy: None)


def _define(
    function: types.FunctionType,
    flavour: Flavour,
    real: str | None,
    tree: ast.FunctionDef,
    namespace: dict[str, Any],
    publish: Callable[[types.FunctionType], None],
) -> types.FunctionType:
    if flavour.prepare:
        flavour.prepare(function, tree)
    rewriter = (_Rewriter if real is None else _ScalarRewriter)(function, flavour, real, tree)
    if flavour.unsigned:
        namespace[unsigned.MARK] = True
        UnsignedRewriter(tree, rewriter.resolve, Bound.to, rewriter.operation, flavour.unsigned == 8).generic_visit(
            tree
        )
        rewriter = type(rewriter)(function, flavour, real, ast.fix_missing_locations(tree))
    module = ast.fix_missing_locations(ast.Module([rewriter.generic_visit(tree)], []))  # type: ignore[list-item]
    exec(compile(module, function.__code__.co_filename, "exec"), namespace)
    copy: types.FunctionType = namespace.pop(tree.name)
    publish(copy)  # before its callees are translated, so that recursion ends
    namespace.update({name: bind(value, flavour, real) for name, value in rewriter.bound.items()})
    return copy


@dataclass(frozen=True)
class _Settled:
    """A helper, for the calls that pass it these strings and Nones."""

    function: types.FunctionType
    constants: dict[str, Any]

    def tree(self) -> ast.FunctionDef:
        tree = syntax_tree(self.function)
        if self.constants:
            fold(tree, self.constants)
        return tree


def bind(value: Any, flavour: Flavour, real: str | None) -> Any:
    """What translated code calls in place of an intrinsic or a helper."""
    if isinstance(value, Intrinsic) or (flavour.prange and is_cuda_module(value)):
        return flavour.native(value)
    if not isinstance(value, _Settled):
        if (helper := helper_function(value)) is None:
            return range if is_prange(value) else value
        value = _Settled(helper, {})
    function = value.function
    key = fingerprint(function, value.constants, function.__code__.co_filename, flavour.name, flavour.unsigned, real)

    def publish(copy: types.FunctionType) -> None:
        named = function.__code__.co_varnames[function.__code__.co_argcount : copy.__code__.co_argcount]
        copy.__defaults__ = (*(function.__defaults__ or ()), *map((function.__kwdefaults__ or {}).get, named))
        _helpers[key] = flavour.jit(copy, real is not None)

    if key not in _helpers:
        tree = value.tree()
        if tree.args.kwarg or (tree.args.vararg and tree.args.kwonlyargs):
            message = f"{function.__name__} is compiled, so it cannot take **keywords, or keywords after *arguments"
            raise KernelCompileError(point_at(function.__code__.co_filename, tree.lineno, message))
        # Numba binds keyword-only parameters to the wrong arguments.
        tree.args.args, tree.args.kwonlyargs, tree.args.kw_defaults = tree.args.args + tree.args.kwonlyargs, [], []
        try:
            _define(function, flavour, real, tree, {"__name__": function.__module__}, publish)
        except BaseException:
            _helpers.clear()
            raise
    return _helpers[key]


class Bound(ast.Name):
    """A name that a back end adds to a definition, with the value that it stands for."""

    value: Any = None

    @classmethod
    def to(cls, value: Any) -> Bound:
        node = cls("", ast.Load())
        node.value = value
        return node

    def __deepcopy__(self, memo: object) -> Bound:
        return ast.copy_location(Bound.to(self.value), self)


def resolve(function: types.FunctionType, node: ast.expr, local_names: set[str]) -> Any:
    """The value of a global, or of an attribute of a module; MISSING for anything else."""
    if isinstance(node, Bound):
        return node.value
    if isinstance(node, ast.Name) and node.id not in local_names:
        return look_up(function, node.id)
    if isinstance(node, ast.Attribute):
        owner = resolve(function, node.value, local_names)
        if isinstance(owner, types.ModuleType):
            return getattr(owner, node.attr, MISSING)
    return MISSING


def local_names(tree: ast.FunctionDef) -> set[str]:
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.FunctionDef) and node is not tree:
            names.add(node.name)
    return names


class _Rewriter(ast.NodeTransformer):
    """Binds free names, swaps in the vector maths, and turns `raise` into an error record."""

    def __init__(self, function: types.FunctionType, flavour: Flavour, real: str | None, tree: ast.FunctionDef):
        self.function, self.flavour = function, flavour
        self.locals = local_names(tree)
        self.bound: dict[str, Any] = {}
        asks_for_double = any(self.resolve(n.func) is np.float64 for n in ast.walk(tree) if isinstance(n, ast.Call))
        self.real = "widest" if asks_for_double else str(real)

    def resolve(self, node: ast.expr) -> Any:
        return resolve(self.function, node, self.locals)

    def bind(self, value: Any, where: ast.AST, hint: str = "") -> ast.expr:
        name = hint or f"_{len(self.bound)}"
        while name in self.locals or self.bound.get(name, value) is not value:
            name += "_"
        self.bound[name] = value
        return ast.copy_location(ast.Name(name, ast.Load()), where)

    def call(self, value: Any, arguments: list[ast.expr], where: ast.AST) -> ast.expr:
        return ast.copy_location(ast.Call(self.bind(value, where), arguments, []), where)

    def visit_Name(self, node: ast.Name | ast.Attribute) -> ast.AST:
        if isinstance(node, ast.Attribute) and is_cuda_module(self.resolve(node.value)):
            return self.generic_visit(node)  # Numba knows `cuda.threadIdx` only as an attribute of that module
        value = self.resolve(node)
        if (value := self.flavour.of_gpus.get(id(value), value)) is None and self.resolve(node) is not None:
            raise self.refuse(node, f"runs on the CPU, and {ast.unparse(node)} is only for backend='cuda'")
        if value is not MISSING:
            return self.constant(value, node)
        is_global = isinstance(node, ast.Name) and node.id not in self.locals
        if is_global or (isinstance(node, ast.Attribute) and isinstance(self.resolve(node.value), types.ModuleType)):
            raise self.refuse(node, f"uses the name {ast.unparse(node)!r}, which is not defined")
        return self.generic_visit(node)

    visit_Attribute = visit_Bound = visit_Name

    def constant(self, value: Any, node: ast.Name | ast.Attribute) -> ast.expr:
        value = tuple(value) if isinstance(value, list) else value  # Numba takes no global lists
        return self.bind(value, node, "" if isinstance(node, Bound) else re.sub(r"\W", "_", ast.unparse(node)))

    def refuse(self, node: ast.stmt | ast.expr, problem: str) -> KernelCompileError:
        message = f"{self.function.__name__} {problem}"
        return KernelCompileError(point_at(self.function.__code__.co_filename, node.lineno, message))

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> ast.AST:
        raise self.refuse(node, "is compiled, so its imports must be at the top of the file")

    visit_ImportFrom = visit_Import

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        plain = ast.Pass() if node.value is None else ast.Assign([node.target], node.value)
        return self.generic_visit(ast.copy_location(plain, node))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        callee = self.resolve(node.func)
        if callee is print or type(callee).__name__ == "_ObjModeContextType":
            advice = "to debug it, run kernels as plain Python with OPSMITH_INTERPRET=1"
            raise self.refuse(node, f"is compiled, and {ast.unparse(node.func)} needs the interpreter; {advice}")
        if any(isinstance(argument, ast.Starred) for argument in node.args):
            return self.generic_visit(node)
        if id(callee) in self.flavour.of_gpus:
            return self.generic_visit(node)
        if product := self.product(callee, node):
            return product
        if not node.keywords and (other := self.stand_in(callee, node)) is not callee:
            callee, node.func = other, ast.copy_location(Bound.to(other), node)
        if helper := helper_function(callee):
            self.settle(helper, node)
        elif not node.keywords and isinstance(callee, (types.BuiltinFunctionType, np.ufunc, type)):
            return self.replace(callee, node) or self.generic_visit(node)
        return self.generic_visit(node)

    def stand_in(self, callee: Any, node: ast.Call) -> Any:
        return callee

    def operation(self, function: unsigned.Operation, right: ast.expr) -> unsigned.Operation | None:
        """What computes `function` for operands that are not unsigned, if Numba's own rules do not."""
        return None

    def product(self, callee: object, node: ast.Call) -> ast.expr | None:
        arguments = [*node.args, *(keyword.value for keyword in node.keywords if keyword.arg == "out")]
        if len(arguments) != len(node.args) + len(node.keywords):
            return None
        if isinstance(node.func, ast.Attribute) and node.func.attr == "dot" and callee is MISSING:
            callee, arguments = np.dot, [node.func.value, *arguments]
        forms = {2: products.product, 3: products.product_into} if callee is np.dot or callee is np.matmul else {}
        form = products.flat_product if callee is np.vdot else forms.get(len(arguments))
        if form is None:
            return None
        return self.call(form, [self.visit(argument) for argument in arguments], node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        return self.call(products.product, [node.left, node.right], node) if isinstance(node.op, ast.MatMult) else node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        if not isinstance(node.op, ast.MatMult):
            return self.generic_visit(node)
        operands = [as_load(node.target), node.value, as_load(node.target)]
        return ast.copy_location(
            ast.Expr(self.call(products.product_into, list(map(self.visit, operands)), node)), node
        )

    def settle(self, helper: types.FunctionType, call: ast.Call) -> None:
        """Have `call` use a copy of the helper in which the strings and Nones that it passes are constants."""
        names = helper.__code__.co_varnames[: helper.__code__.co_argcount]
        given = dict(zip(names, call.args, strict=False)) | {k.arg: k.value for k in call.keywords if k.arg}
        constants = {
            name: node
            for name, node in given.items()
            if isinstance(node, ast.Constant) and (node.value is None or isinstance(node.value, str))
        }
        settled = _Settled(helper, {name: node.value for name, node in constants.items()})
        if constants and not always_raises(settled.tree()):  # then its result would have no type
            call.func = ast.copy_location(Bound.to(settled), call)
            for node in constants.values():
                node.value = None

    def replace(self, callee: Any, node: ast.Call) -> ast.expr | None:
        if callee is math.log and len(node.args) == 2:
            top, bottom = (ast.copy_location(ast.Call(node.func, [a], []), node) for a in node.args)
            return self.visit(ast.copy_location(ast.BinOp(top, ast.Div(), bottom), node))  # type: ignore[no-any-return]
        if self.flavour.prange and is_prange(callee):
            given: list[ast.expr] = [self.visit(argument) for argument in node.args]
            if len(given) == 1:
                given.insert(0, ast.Constant(0))
            return self.call(self.flavour.prange, [*given, ast.Constant(1)][:3], node)
        if callee in self.flavour.maths:
            return self.call(self.flavour.maths[callee], [self.visit(a) for a in node.args], node)
        return None

    def visit_Raise(self, node: ast.Raise) -> Any:
        error = node.exc if isinstance(node.exc, ast.Call) else None
        kind: Any = self.resolve(error.func) if error and len(error.args) == 1 else None
        if not error or not isinstance(kind, type) or "<locals>" in kind.__qualname__:
            return self.generic_visit(node)
        pieces = error.args[0].values if isinstance(error.args[0], ast.JoinedStr) else error.args
        text, values = "", []
        for piece in pieces:
            piece = piece.value if isinstance(piece, ast.FormattedValue) else piece
            if isinstance(piece, ast.Constant):
                text += str(piece.value).replace("{", "{{").replace("}", "}}")
            elif piece is error.args[0]:
                return self.generic_visit(node)
            else:
                text += "{}"
                values.append(self.visit(piece))
        arguments = [ast.Constant(f"{kind.__module__}:{kind.__qualname__} {text}"), ast.Tuple(values, ast.Load())]
        report = ast.Expr(self.call(self.flavour.fail, arguments, node))
        # The report returns from the function; the bare raise only tells Numba so.
        return [ast.copy_location(s, node) for s in (report, ast.Raise(self.bind(kind, node), None))]


def _joining_values(tree: ast.FunctionDef) -> set[ast.AST]:
    """The expressions whose value meets another: arms of a conditional, one of several results, or assignments."""
    nodes = list(ast.walk(tree))
    stored = [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
    counts = collections.Counter(stored + [node.arg for node in nodes if isinstance(node, ast.arg)])
    results = [node.value for node in nodes if isinstance(node, ast.Return) and node.value]
    values = results if len(results) > 1 else []
    for node in nodes:
        if isinstance(node, ast.IfExp):
            values += [node.body, node.orelse]
        elif isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value:
            names = [n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
            if any(counts[name] > 1 for name in names):
                values.append(node.value)
    return {item for value in values for item in (value.elts if isinstance(value, ast.Tuple) else [value])}


class _ScalarRewriter(_Rewriter):
    """Also keeps all arithmetic in the kernel's float type."""

    def __init__(self, function: types.FunctionType, flavour: Flavour, real: str | None, tree: ast.FunctionDef):
        super().__init__(function, flavour, real, tree)
        self.joining = _joining_values(tree)

    def visit(self, node: ast.AST) -> Any:
        if node in self.joining and isinstance(node, ast.expr):
            operand = node.operand if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub) else node
            value = operand.value if isinstance(operand, ast.Constant) else self.resolve(operand)
            if type(value) is int and abs(value) < 1 << 15:
                return self.call(scalar.short, [super().visit(node)], node)
        return super().visit(node)

    def to_real(self, node: ast.expr) -> ast.expr:
        return self.call(scalar.to_real(self.real), [node], node)

    def constant(self, value: Any, node: ast.Name | ast.Attribute) -> ast.expr:
        if type(value) is int:
            return ast.copy_location(ast.Constant(value), node)
        name = super().constant(value, node)
        return self.to_real(name) if isinstance(value, float) else name

    def stand_in(self, callee: Any, node: ast.Call) -> Any:
        other = stand_in(callee, len(node.args))
        # A helper would narrow the float64 that this function asked for.
        return callee if self.real == "widest" and isinstance(other, types.FunctionType) else other

    def operation(self, function: unsigned.Operation, right: ast.expr) -> unsigned.Operation | None:
        if function is operator.pow:
            is_negated = isinstance(right, ast.UnaryOp) and isinstance(right.op, ast.USub)
            return scalar.power(self.flavour.maths[math.pow], self.real, is_negated)
        if function in (max, min):
            return scalar.extreme(function, self.real)
        return scalar.binary(function, self.real) if function in _OPERATORS.values() else None

    def visit_Call(self, node: ast.Call) -> ast.AST:
        callee = self.resolve(node.func)
        if any(callee is function for function in (slopes.times, slopes.chained, slopes.over)):
            return self.call(scalar.zero_first(callee, self.real), [self.visit(a) for a in node.args], node)
        return super().visit_Call(node)

    def visit_arguments(self, node: ast.arguments) -> ast.AST:
        """Numba needs the defaults of an inner function to stay literals."""
        node.defaults = [item if isinstance(item, ast.Constant) else self.visit(item) for item in node.defaults]
        return node

    def visit_For(self, node: ast.For) -> ast.AST:
        """Numba loops only over items of one type, and coefficients are written like (1, 0.5)."""
        items = self.resolve(node.iter)
        if items is MISSING:
            with contextlib.suppress(ValueError):
                items = ast.literal_eval(node.iter)
        if isinstance(items, (tuple, list)) and set(map(type, items)) == {int, float}:
            node.iter = ast.copy_location(Bound.to(tuple(map(float, items))), node.iter)
        return self.generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return self.to_real(node) if type(node.value) is float else node

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        if not isinstance(node.target, ast.Name):
            return super().visit_AugAssign(node)
        old = ast.copy_location(ast.Name(node.target.id, ast.Load()), node)
        new = ast.copy_location(ast.BinOp(old, node.op, node.value), node)
        return self.visit(ast.copy_location(ast.Assign([node.target], new), node))

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if isinstance(node.op, ast.Pow):
            return self.power(node.left, node.right, node)
        if type(node.op) not in _OPERATORS:
            return super().visit_BinOp(node)
        operation = scalar.binary(_OPERATORS[type(node.op)], self.real)
        return self.call(operation, [self.visit(node.left), self.visit(node.right)], node)

    def power(self, base: ast.expr, exponent: ast.expr, where: ast.AST) -> ast.expr:
        if isinstance(exponent, ast.Constant) and exponent.value == 0.5:
            return self.call(self.flavour.maths.get(math.sqrt, math.sqrt), [self.to_real(self.visit(base))], where)
        is_negated = isinstance(exponent, ast.UnaryOp) and isinstance(exponent.op, ast.USub)
        operation = scalar.power(self.flavour.maths[math.pow], self.real, is_negated)
        return self.call(operation, [self.visit(base), self.visit(exponent)], where)

    def replace(self, callee: Any, node: ast.Call) -> ast.expr | None:
        callee, count = _FROM_NUMPY.get(callee, callee), len(node.args)
        if callee is math.log and count == 2:
            return super().replace(callee, node)
        if callee is pow and count == 2:
            return self.power(node.args[0], node.args[1], node)
        if callee in _REAL_FUNCTIONS:
            arguments = [self.to_real(self.visit(argument)) for argument in node.args]
            return self.call(self.flavour.maths.get(callee, callee), arguments, node)
        if callee in (max, min) and count > 1:
            pick = scalar.extreme(callee, self.real)
            return functools.reduce(lambda a, b: self.call(pick, [a, b], node), map(self.visit, node.args))  # type: ignore[no-any-return]
        if callee is float and count == 1:
            (argument,) = node.args
            if isinstance(argument, ast.Constant) and isinstance(argument.value, str):
                argument = ast.copy_location(ast.Constant(float(argument.value)), node)
            return self.to_real(self.visit(argument))
        if callee in scalar.ROUNDINGS and count == 1:
            return self.call(scalar.rounding(callee, self.flavour.roundings[callee]), [self.visit(node.args[0])], node)
        return super().replace(callee, node) if callee in self.flavour.maths else None
