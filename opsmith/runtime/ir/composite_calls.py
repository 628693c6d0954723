"""Routes an op that has both a kernel, for eager mode, and a rule in other ops, for programs.

Mixed precision and operator statistics go by the rule's ops, so that both modes agree whatever is fused.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from opsmith.runtime.core.caching import remember
from opsmith.runtime.core.mode import Call, announce, mode, no_grad
from opsmith.runtime.dtypes import DType
from opsmith.runtime.ir import builder
from opsmith.runtime.ir.core import Program
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.ops import autocast
from opsmith.runtime.ops.definition import OpDefinition

_casts: dict[Any, list[tuple[int, DType]] | None] = {}


def is_decomposable(op_class: type[SpecOp]) -> bool:
    """Whether its rule may stand in for its kernel. That gives it the gradient of the rule's ops, and not its own."""
    traits = op_class.definition.traits
    return "DecomposableTrait" in traits or not (op_class.grad_node or "ForwardOnlyTrait" in traits)


def route_fused(op_class: type[SpecOp], *arguments: Any) -> Any:
    op, policy = op_class.definition, mode.amp
    if not is_decomposable(op_class):
        assert mode.route is not None
        return mode.route(op_class, *arguments)
    if autocast.is_cast_whole(op):
        return autocast.cast_whole(op, functools.partial(route_fused, op_class), *arguments)
    if mode.handler is not None:
        return op.decompose(*arguments)
    if policy is not None and policy.is_on:
        kinds = autocast.input_dtypes(op, arguments)
        key = (policy, op, *kinds)
        if key not in _casts:
            remember(_casts, key, _uniform_casts(op, kinds, parts_of(op, arguments)), 1024)
        if (casts := _casts[key]) is None:
            return op.decompose(*arguments)
        arguments = tuple(autocast.apply_casts(casts, arguments)) if casts else arguments
    result = op_class.run_eagerly(*arguments)
    if mode.watchers:
        announce(Call(op_class, arguments, result, mode.gradient_of))
    return result


def parts_of(op: OpDefinition, arguments: Sequence[Any]) -> list[SpecOp]:
    """The ops that a program would show for this eager call, less the constants that serve as attributes."""
    block = Program().global_block()
    with builder.appending_to(block, builder.Builder()), no_grad():
        op.decompose(*arguments)
    return [part for part in block._ops if isinstance(part, SpecOp) and part.definition.inputs]


def _uniform_casts(op: OpDefinition, kinds: Sequence[Any], parts: Sequence[SpecOp]) -> list[tuple[int, DType]] | None:
    """The casts after which the kernel does what its parts would; None if they do not all run in one dtype."""
    used = {part.kernel_dtype() for part in parts if "IdentityTrait" not in part.definition.traits}
    dtype = used.pop() if len(used) == 1 else None
    return autocast.casts_to(dtype, op, kinds) if dtype in op.implementation()[0].dtypes else None
