"""A wrapper that takes further keywords, and costs a call without them next to nothing.

Python is slow to pack and unpack `*arguments` and `**options`. So the wrapper gets its function's own parameters,
at its first call, since compiling hundreds of them would slow start-up:

    def softmax(x=_ABSENT, axis=_ABSENT, dtype=None, **_others):
        if _others or x is _ABSENT:
            return _fall_back(_wrapper, {"x": x, "axis": axis, "dtype": dtype}, _others)
        return _function(x, -1 if axis is _ABSENT else axis, dtype)
"""

from __future__ import annotations

import ast
import functools
import inspect
from collections.abc import Callable, Collection
from types import CodeType, FunctionType
from typing import cast

from opsmith.runtime.compiler.synthesis import call, variable

Options = dict[str, object]
Fallback = Callable[[FunctionType, tuple[object, ...], Options], object]
_ABSENT = object()
_LITERALS = (type(None), bool, int, float, str)
_FRAME = """
def make(_function, _wrapper):
    def wrapper(**_others): pass
"""


def forwarder(function: FunctionType, fallback: Fallback, watched: Collection[str]) -> Callable[..., object]:
    """Calls `function`, or `fallback` if a keyword is not its own. That sees which of `watched` have been given."""
    code, _function = function.__code__, function

    if code.co_posonlyargcount or code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS):

        def _wrapper(*arguments: object, **options: object) -> object:
            return fallback(function, arguments, options) if options else function(*arguments)

    else:

        def _wrapper(*arguments: object, **options: object) -> object:
            _specialize(cast(FunctionType, _wrapper), _function)
            return _wrapper(*arguments, **options)

    functools.update_wrapper(_wrapper, function)
    vars(_wrapper).update(_fallback=fallback, _watched=watched)
    return _wrapper


def _fall_back(wrapper: FunctionType, own: Options, others: Options) -> object:
    given = {name: value for name, value in own.items() if value is not _ABSENT}
    return vars(wrapper)["_fallback"](vars(wrapper)["__wrapped__"], (), given | others)


def _specialize(wrapper: FunctionType, function: FunctionType) -> None:
    code = function.__code__
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    positional, keyword_only = names[: code.co_argcount], names[code.co_argcount :]
    defaults = dict(zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False))
    defaults |= function.__kwdefaults__ or {}
    filled = {name: x for name, x in defaults.items() if name in vars(wrapper)["_watched"]}
    own_defaults = {name: _ABSENT if name in filled else defaults.get(name, _ABSENT) for name in names}

    def is_absent(name: str) -> ast.expr:
        return ast.Compare(variable(name), [ast.Is()], [variable("_ABSENT")])

    def value(name: str) -> ast.expr:
        if name not in filled:
            return variable(name)
        table = ast.Attribute(variable("_wrapper"), "_filled", ast.Load())
        stored = ast.Subscript(table, ast.Constant(name), ast.Load())
        default = ast.Constant(filled[name]) if type(filled[name]) in _LITERALS else stored
        return ast.IfExp(is_absent(name), default, variable(name))

    tests = [variable("_others"), *(is_absent(name) for name in names if name not in defaults)]
    own = ast.Dict([ast.Constant(name) for name in names], [variable(name) for name in names])
    unusual = call("_fall_back", [variable("_wrapper"), own, variable("_others")])
    keywords = [ast.keyword(name, value(name)) for name in keyword_only]
    usual = ast.Call(variable("_function"), [value(name) for name in positional], keywords)
    is_unusual = ast.BoolOp(ast.Or(), tests) if len(tests) > 1 else tests[0]
    compiled = _compile(positional, keyword_only, [ast.If(is_unusual, [ast.Return(unusual)], []), ast.Return(usual)])
    # The code comes last, so that another thread never finds it without its defaults.
    vars(wrapper)["_filled"] = filled
    wrapper.__defaults__ = tuple(own_defaults[name] for name in positional)
    wrapper.__kwdefaults__ = {name: own_defaults[name] for name in keyword_only}
    wrapper.__code__ = compiled.replace(co_name=code.co_name, co_qualname=code.co_qualname)


def _compile(positional: tuple[str, ...], keyword_only: tuple[str, ...], body: list[ast.stmt]) -> CodeType:
    """Code with the two free variables that a wrapper's first code has."""
    module = ast.parse(_FRAME)
    tree = cast(ast.FunctionDef, cast(ast.FunctionDef, module.body[0]).body[0])
    tree.args.args, tree.args.kwonlyargs = list(map(ast.arg, positional)), list(map(ast.arg, keyword_only))
    tree.args.kw_defaults, tree.body = [None for _ in keyword_only], body
    return _inner(_inner(compile(ast.fix_missing_locations(module), __file__, "exec")))


def _inner(code: CodeType) -> CodeType:
    return next(constant for constant in code.co_consts if isinstance(constant, CodeType))
