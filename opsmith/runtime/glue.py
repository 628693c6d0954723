"""Everything that generated code uses, and nothing for anyone else.

Users keep generated packages, so what format 1 imports from here has to go on working.
"""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from opsmith.runtime.autograd.aliasing import link_view
from opsmith.runtime.autograd.node import GradNode, MissingGradNode, any_tracked, shape_only
from opsmith.runtime.autograd.selected_rows import call_with_rows, has_rows
from opsmith.runtime.core.deferred import DeferredModule
from opsmith.runtime.core.mode import mode
from opsmith.runtime.core.roles import role
from opsmith.runtime.dtypes import (
    DType,
    bfloat16,
    bool_,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
)
from opsmith.runtime.eager.composites import copy_results, result_metas, with_gradient
from opsmith.runtime.eager.dispatch import Op
from opsmith.runtime.eager.group import run_grouped
from opsmith.runtime.eager.methods import as_operands, method, named, operator, with_compared, with_operands
from opsmith.runtime.ir.composite_calls import route_fused
from opsmith.runtime.ir.derived_op import DerivedGradNode
from opsmith.runtime.ir.spec_op import AttributeField, OperandField, ResultField, SpecOp
from opsmith.runtime.ops import argument_types
from opsmith.runtime.ops.argument_types import DTypeLike, Operand, PlaceLike, Scalar
from opsmith.runtime.ops.autocast import cast_whole, is_cast_whole
from opsmith.runtime.ops.definition import Attribute, Input, Output, layouts
from opsmith.runtime.ops.freshness import require_format, require_spec_files, require_specs
from opsmith.runtime.ops.library import Constant, Function, Library
from opsmith.runtime.ops.requirements import Requirement
from opsmith.runtime.tensor import Tensor, TensorBase

TensorLike: TypeAlias = TensorBase  # a Tensor, or a Value while a program is being built
IntArray: TypeAlias = argument_types.IntArray | None  # to an op, None is an empty list

__all__ = [
    "Attribute",
    "AttributeField",
    "Constant",
    "DType",
    "DTypeLike",
    "DeferredModule",
    "DerivedGradNode",
    "Function",
    "GradNode",
    "Input",
    "IntArray",
    "Iterable",
    "Library",
    "MissingGradNode",
    "Op",
    "Operand",
    "OperandField",
    "Output",
    "PlaceLike",
    "Requirement",
    "ResultField",
    "Scalar",
    "Sequence",
    "SpecOp",
    "Tensor",
    "TensorLike",
    "any_tracked",
    "as_operands",
    "bfloat16",
    "bool_",
    "call_with_rows",
    "cast_whole",
    "complex64",
    "complex128",
    "copy_results",
    "float16",
    "float32",
    "float64",
    "has_rows",
    "int8",
    "int16",
    "int32",
    "int64",
    "is_cast_whole",
    "layouts",
    "link_view",
    "method",
    "mode",
    "named",
    "operator",
    "require_format",
    "require_spec_files",
    "require_specs",
    "result_metas",
    "role",
    "route_fused",
    "run_grouped",
    "shape_only",
    "uint8",
    "with_compared",
    "with_gradient",
    "with_operands",
]  # fmt: skip
