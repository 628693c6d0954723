"""Keeps images channels last from one convolution with steady filters to the next."""

from __future__ import annotations

from collections.abc import Callable

from opsmith.runtime.core.meta import Meta
from opsmith.runtime.core.mode import casting, no_grad
from opsmith.runtime.core.roles import roles
from opsmith.runtime.ir.aliases import Aliases, nested
from opsmith.runtime.ir.builder import Builder, appending_to
from opsmith.runtime.ir.core import Block, Operation, Program, Value
from opsmith.runtime.ir.passes.order import is_plain
from opsmith.runtime.ir.passes.weights import is_steady_convolution
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.plans.marks import Elementwise

_TO_LAST, _TO_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)
_MANY_CHANNELS = 128


def move_channels_last(program: Program) -> None:
    """Such a convolution turns to NHWC. So does what follows it, if it is elementwise or has the DataFormatTrait.

    Any other op gets a contiguous NCHW copy, and so cannot tell.
    """
    block = program.global_block()
    if any(map(is_steady_convolution, block._ops)):
        with appending_to(block, Builder()), no_grad(), casting(None):
            _Rewriter(block).rewrite()


class _Rewriter:
    def __init__(self, block: Block) -> None:
        self.block, self.aliases = block, Aliases(block._ops)
        self.wanted = _reaching_convolutions(block)
        self.order: list[Operation] = []
        self.turned: dict[Value, Value | None] = {}  # the results that are NHWC now, each with its copy if it has one

    def rewrite(self) -> None:
        for op in self.block.ops:
            if isinstance(op, SpecOp) and (images := self.images_of(op)):
                self.turn(op, images)
            else:
                for operand in (x for inner in nested(op) for x in inner._operands if x._source in self.turned):
                    operand.set_source(self.restored(operand._source))
            self.order.append(op)
        self.block.replace_ops(self.order)

    def images_of(self, op: SpecOp) -> list[int]:
        """The operands that turn with the op. There are none if it stays as it is."""
        if not (is_plain(op) and op._results):
            return []
        (result, *others), inputs, definition = op._results, op._inputs(), op.definition
        if not (isinstance(result.type, Meta) and result.ndim == 4) or self.aliases.is_written(result):
            return []
        if any(x.uses for x in others) or any(x in self.turned for x in op.operands_source()[len(inputs) :]):
            return []
        if "DataFormatTrait" in definition.traits:
            gains = inputs[0] in self.turned or (is_steady_convolution(op) and (result in self.wanted or _is_heavy(op)))
            is_alone = not any(x in self.turned for x in inputs[1:])
            return [0] if gains and is_alone and op._attributes["data_format"] == "NCHW" else []
        if not any(x in self.turned and x.meta.shape == _permuted(result.meta).shape for x in inputs):
            return []
        return [at for at, x in enumerate(inputs) if x is not None and x.ndim] if _is_pointwise(op) else []

    def turn(self, op: SpecOp, images: list[int]) -> None:
        for operand in map(op.operand, images):
            if operand._source not in self.turned:
                operand.set_source(self.built(_channels_last, operand._source))
        if "DataFormatTrait" in op.definition.traits:
            op._attributes = op._attributes | {"data_format": "NHWC"}
        for result, kind in zip(op._results, op._result_types(op.operands_source(), op._attributes), strict=True):
            result.type = kind
        self.turned[op.result(0)] = None

    def restored(self, value: Value) -> Value:
        copy = self.turned[value]
        if copy is None:
            copy = self.turned[value] = self.built(_channels_first, value)
        return copy

    def built(self, build: Callable[[Value], Value], value: Value) -> Value:
        count = len(self.block._ops)
        result = build(value)
        self.order += self.block._ops[count:]
        return result


def _is_pointwise(op: SpecOp) -> bool:
    """An infer_meta function of its own may give the axes a meaning."""
    return not op.definition.infer_meta and isinstance(op.definition.implementation("cpu")[0], Elementwise)


def _is_heavy(convolution: SpecOp) -> bool:
    """Whether it alone repays turning its input and its result. A pointwise or depthwise one does not."""
    _, channels, height, width = convolution.operand(1).source().shape
    return channels >= _MANY_CHANNELS and height * width > 1


def _reaching_convolutions(block: Block) -> set[Value]:
    """The values from which a steady convolution is reached, through ops that can turn."""
    found: set[Value] = set()
    for op in reversed(block._ops):
        if is_steady_convolution(op):
            found.add(op.operand(0).source())
        elif isinstance(op, SpecOp) and is_plain(op) and not found.isdisjoint(op._results):
            can_turn = "DataFormatTrait" in op.definition.traits or _is_pointwise(op)
            found.update(op.operands_source() if can_turn else ())
    return found


def _permuted(meta: Meta) -> Meta:
    return Meta(tuple(meta.shape[axis] for axis in _TO_LAST), meta.dtype)


def _channels_last(x: Value) -> Value:
    view: Value = roles.transpose(x if x.ndim == 4 else roles.unsqueeze(x, (0,) * (4 - x.ndim)), _TO_LAST)
    return view


def _channels_first(x: Value) -> Value:
    copy: Value = roles.copy(roles.transpose(x, _TO_FIRST))
    return copy
