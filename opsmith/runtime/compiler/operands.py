"""What a back end compiles into a kernel about each of its arguments."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, NamedTuple

from opsmith.runtime.compiler.source import point_at
from opsmith.runtime.compiler.translate import Bound
from opsmith.runtime.core.errors import KernelCompileError
from opsmith.runtime.dtypes import DType
from opsmith.runtime.plans.buffer import Buffer, Number, Pointer
from opsmith.runtime.plans.plan import PerTensor


class Operand(NamedTuple):
    """`role` is "lane" or "scalar" with a dtype, "number" with a kind, or "constant" with its value.

    An input may also be "numbers", with the kind of each.
    """

    role: str
    detail: Any


class Argument(NamedTuple):
    """`role` is "array" (dtype, rank), "pointer" (dtype), "number" (kind), "tuple" (items) or "constant"."""

    role: str
    detail: Any


def _kind(value: Any) -> str:
    if isinstance(value, Number):
        return value.kind
    if not isinstance(value, (int, float)):
        raise TypeError(f"a kernel cannot take a {type(value).__name__}")
    return "bool" if isinstance(value, bool) else "int" if isinstance(value, int) else "float"


def _is_constant(value: Any) -> bool:
    return value is None or isinstance(value, str)


def _is_text(value: tuple[Any, ...]) -> bool:
    return bool(value) and all(isinstance(item, str) for item in value)


def describe_operand(value: Any, lane_type: Callable[[Buffer], DType]) -> Operand:
    """An argument or a result of an elementwise body."""
    if isinstance(value, Buffer):
        return Operand("lane", lane_type(value))
    if isinstance(value, PerTensor):
        return Operand("scalar", value.buffer.dtype)
    if _is_constant(value):
        return Operand("constant", None if value is None else str(value))
    if isinstance(value, tuple):
        return Operand("constant", value) if _is_text(value) else Operand("numbers", tuple(map(_kind, value)))
    return Operand("number", _kind(value))


def describe_arguments(values: Sequence[Any]) -> tuple[tuple[Argument, ...], list[Any]]:
    """The arguments of a `@kernel`, and what each launch passes: in order, with an array's shape after it."""
    flat: list[Any] = []

    def describe(value: Any) -> Argument:
        if _is_constant(value):
            return Argument("constant", None if value is None else str(value))
        if isinstance(value, tuple):
            return Argument("constant", value) if _is_text(value) else Argument("tuple", tuple(map(describe, value)))
        flat.append(value)
        if isinstance(value, Buffer):
            flat.extend(value.shape)
            return Argument("array", (value.dtype, value.ndim))
        if isinstance(value, Pointer):
            return Argument("pointer", value.buffer.dtype)
        return Argument("number", _kind(value))

    return tuple(map(describe, values)), flat


def plain_parameters(tree: ast.FunctionDef, inputs: Sequence[Any], function: FunctionType) -> list[Operand]:
    """Leave the body one positional parameter for each number, and give those parameters' operands."""
    parameters, operands, values = list[ast.arg](), list[Operand](), dict[str, ast.expr]()
    for parameter, operand in zip(tree.args.args, inputs, strict=True):
        if operand.role == "numbers":
            names = [f"_{parameter.arg}_{index}" for index in range(len(operand.detail))]
            parameters += map(ast.arg, names)
            operands += [Operand("number", kind) for kind in operand.detail]
            values[parameter.arg] = ast.Tuple([ast.Name(name, ast.Load()) for name in names], ast.Load())
        else:
            parameters.append(parameter)
            operands.append(operand)
    for parameter in tree.args.kwonlyargs:
        if parameter.arg not in (defaults := function.__kwdefaults__ or {}):
            message = f"nothing is passed for the keyword-only parameter {parameter.arg!r} of {function.__name__}"
            raise KernelCompileError(point_at(function.__code__.co_filename, parameter.lineno, message))
        values[parameter.arg] = Bound.to(defaults[parameter.arg])
    tree.body[:0] = [ast.copy_location(ast.Assign([ast.Name(n, ast.Store())], v), tree) for n, v in values.items()]
    tree.args = ast.arguments([], parameters, None, [], [], None, [])
    return operands
