"""32-bit index arithmetic for CUDA kernels.

Numba widens every integer to 64 bits, which a GPU holds in two registers and multiplies in several instructions. A
kernel that is marked `@index_arithmetic` is compiled with 32-bit operators for the launches whose sizes allow it.
"""

from __future__ import annotations

import ast
import dataclasses
import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType

from opsmith.runtime.compiler.intrinsics import Intrinsic, cgutils, ir, types
from opsmith.runtime.compiler.translate import Bound, Flavour, local_names, resolve
from opsmith.runtime.plans.buffer import Buffer, Number
from opsmith.runtime.plans.marks import Kernel

LIMIT = 1 << 30  # half of what fits, which leaves room for an index that has gone a grid's stride past the end
_OPERATORS: dict[type[ast.operator], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_marked: set[Kernel] = set()
_Typed = tuple[object, Callable[..., ir.Value]]


def index_arithmetic(kernel: Kernel) -> Kernel:
    """Promise that the kernel and its helpers compute with no integers but indices, and count none from the end.

    That is, no integer result exceeds the size of its largest array plus its integer arguments. An index from data
    must be compared with its bounds first.
    """
    if kernel.check_bounds:
        raise ValueError(f"{kernel.name}: @index_arithmetic needs check_bounds=False")
    _marked.add(kernel)
    return kernel


def has_narrow_indices(kernel: Kernel, arguments: Iterable[object]) -> bool:
    """Whether a launch on these arguments can compute in 32 bits."""
    if kernel not in _marked:
        return False
    largest = total = 0
    pending = list(arguments)
    while pending:
        value = pending.pop()
        if isinstance(value, tuple):
            pending += value
        elif isinstance(value, Buffer):
            largest = max(largest, value.size, *value.shape)
        elif isinstance(value, int):
            total += abs(value)
        elif isinstance(value, Number) and value.kind == "int":  # it is not known yet
            return False
    return largest + total < LIMIT


def with_narrow_indices(flavour: Flavour) -> Flavour:
    def prepare(function: FunctionType, tree: ast.FunctionDef) -> None:
        if flavour.prepare:
            flavour.prepare(function, tree)
        narrower = _Narrower(function, local_names(tree))
        tree.body = [narrower.visit(statement) for statement in tree.body]
        ast.fix_missing_locations(tree)

    return dataclasses.replace(flavour, name=f"{flavour.name} with 32-bit indices", prepare=prepare)


def _call(function: Intrinsic, *arguments: ast.expr) -> ast.Call:
    return ast.copy_location(ast.Call(Bound.to(function), list(arguments), []), arguments[-1])


class _Narrower(ast.NodeTransformer):
    def __init__(self, function: FunctionType, local_names: set[str]) -> None:
        self.function, self.local_names = function, local_names

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if type(node.op) not in _OPERATORS:
            return node
        return _call(_operator(_OPERATORS[type(node.op)]), node.left, node.right)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        if not isinstance(node.target, ast.Name):
            return self.generic_visit(node)
        value = ast.BinOp(ast.Name(node.target.id, ast.Load()), node.op, node.value)
        return ast.copy_location(ast.Assign([node.target], self.visit(value)), node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if resolve(self.function, node.func, self.local_names) is range:
            node.args = [_call(int32, argument) for argument in node.args]
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        is_computed = not isinstance(node.slice, ast.Constant) and not any(isinstance(x, ast.Slice) for x in parts)
        if isinstance(node.value, ast.Name) and is_computed:
            node.slice = _call(_flat_index, ast.Name(node.value.id, ast.Load()), node.slice)
        return node


def _typed_int32(typing: object, value: types.Type) -> _Typed:
    """`int32(value)`: an index that is known to fit."""
    return types.int32(types.int32), lambda context, builder, signature, values: values[0]


def _checked_int32(value: int) -> int:
    if not -(1 << 31) <= value < 1 << 31:
        raise OverflowError(f"the index {value} does not fit in 32 bits")
    return value


int32 = Intrinsic(_typed_int32, _checked_int32)


@functools.cache
def _operator(function: Callable[[int, int], int]) -> Intrinsic:
    """Numba's own operator, but in 32 bits for two integers."""

    def typed(typing: types.Context, a: types.Type, b: types.Type) -> _Typed:
        if isinstance(a, types.Integer) and isinstance(b, types.Integer):
            signature = types.int32(types.int32, types.int32)
        else:
            signature = typing.resolve_function_type(function, (types.unliteral(a), types.unliteral(b)), {})

        def emit(context: types.Context, builder: ir.IRBuilder, _: object, values: Sequence[ir.Value]) -> ir.Value:
            return context.get_function(function, signature)(builder, values)

        return signature, emit

    return Intrinsic(typed, function)


def _typed_flat_index(typing: object, array: types.Type, index: types.Type) -> _Typed:
    """Another index of the same element of a contiguous array: zeros, and then its offset. Other indices stay."""
    parts = tuple(index) if isinstance(index, types.BaseTuple) else (index,)
    is_element = isinstance(array, types.Array) and array.layout == "C" and array.ndim == len(parts) > 0
    if not (is_element and all(isinstance(part, types.Integer) for part in parts)):
        return index(array, index), lambda context, builder, signature, values: values[1]
    result, word = types.UniTuple(types.uint32, array.ndim), ir.IntType(32)

    def emit(context: types.Context, builder: ir.IRBuilder, _: object, values: Sequence[ir.Value]) -> ir.Value:
        shape = cgutils.unpack_tuple(builder, context.make_array(array)(context, builder, values[0]).shape, array.ndim)
        given = cgutils.unpack_tuple(builder, values[1], len(parts)) if index is not parts[0] else [values[1]]
        offset = word(0)
        for size, value, kind in zip(shape, given, parts, strict=True):
            position = context.cast(builder, value, kind, types.int32)
            offset = builder.add(builder.mul(offset, builder.trunc(size, word)), position)
        return context.make_tuple(builder, result, [word(0)] * (array.ndim - 1) + [offset])

    return result(array, index), emit


_flat_index = Intrinsic(_typed_flat_index, lambda array, index: index)
