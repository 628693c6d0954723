"""Arrays of half precision that a kernel sees as float32: an element is widened when read and rounded when written.

Their elements have a Numba type on which nothing computes. So a use that this misses fails to compile, and cannot take
bits for a number. `planning/half_uses.py` decides which arrays come this way.
"""

from __future__ import annotations

import ast
import dataclasses
import functools
from types import FunctionType
from typing import Any

import numpy as np

from opsmith.runtime import dtypes
from opsmith.runtime.compiler.intrinsics import Intrinsic, ir, types
from opsmith.runtime.compiler.translate import Bound, Flavour
from opsmith.runtime.cuda import memory
from opsmith.runtime.dtypes import DType

_HALVES = (dtypes.float16, dtypes.bfloat16)


@functools.cache
def _element_type(dtype: DType) -> Any:
    from opsmith.runtime.cuda import toolkit

    def narrow(context: Any, builder: Any, source: Any, _: Any, value: Any) -> Any:
        return memory.narrow(context, builder, value, source, dtype)

    return toolkit.storage_type(f"stored_{dtype.name}", ir.IntType(16), narrow)


def _half_of(kind: Any) -> DType | None:
    return next((dtype for dtype in _HALVES if kind == _element_type(dtype)), None)


def array(dtype: DType, rank: int) -> Intrinsic:
    return memory.array(dtype, rank, _element_type)


def _widened(typing: Any, value: Any) -> Any:
    """An element or a dtype of half precision as float32, and anything else as it is."""
    if isinstance(value, types.DType) and _half_of(value.dtype):
        return types.DType(types.float32)(value), lambda context, *_: context.get_dummy_value()
    if half := _half_of(value):
        return types.float32(value), lambda context, builder, _, values: memory.widen(
            context, builder, values[0], half, dtypes.float32
        )
    return value(value), lambda context, builder, _, values: values[0]


def _simulated_widened(value: Any) -> Any:
    if isinstance(value, np.dtype):
        return dtypes.float32.numpy if any(value == dtype.numpy for dtype in _HALVES) else value
    return np.float32(value) if any(type(value) is dtype.numpy.type for dtype in _HALVES) else value


widened = Intrinsic(_widened, _simulated_widened)


class _Widener(ast.NodeTransformer):
    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        is_size = isinstance(node.value, ast.Attribute) and node.value.attr == "shape"
        return self.visited(node, isinstance(node.ctx, ast.Load) and not is_size)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        return self.visited(node, node.attr == "dtype")

    def visited(self, node: ast.expr, may_be_half: bool) -> ast.AST:
        self.generic_visit(node)
        return ast.copy_location(ast.Call(Bound.to(widened), [node], []), node) if may_be_half else node


def with_widening(flavour: Flavour) -> Flavour:
    """The flavour in which to translate a kernel that takes such arrays."""

    def prepare(function: FunctionType, tree: ast.FunctionDef) -> None:
        tree.body = [ast.fix_missing_locations(_Widener().visit(statement)) for statement in tree.body]
        if flavour.prepare:
            flavour.prepare(function, tree)

    return dataclasses.replace(flavour, name=f"{flavour.name} with halves", prepare=prepare)
