"""Describes the ops that follow a product in an EpilogueOp, for the product's lowering."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from opsmith.runtime.ir.core import Value
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.plans.buffer import Buffer
from opsmith.runtime.plans.plan import Epilogue, Normalization


def epilogue_of(product: SpecOp, rest: Sequence[SpecOp], buffer: Callable[[Value], Buffer]) -> Epilogue | None:
    """None if they have to run by themselves."""
    found = Epilogue()
    for op in rest:
        traits, arguments = op.definition.traits, op.arguments()
        if "BiasTrait" in traits:
            other = next(x for x in op._inputs() if x.block is not product.block)
            if -1 in product.result(0).shape and -1 in other.shape:  # it may turn out to be the larger operand
                return None
            addend = buffer(other)
            found = found._replace(residual=addend) if found.bias or found.norm else found._replace(bias=addend)
        elif "BatchNormTrait" in traits:
            mean, variance = map(buffer, arguments[1:3])
            scale, shift = (None if x is None else buffer(x) for x in arguments[3:5])
            found = found._replace(norm=Normalization(mean, variance, scale, shift, op._attributes["epsilon"]))
        elif "RectifierTrait" in traits:
            found = found._replace(bounds=(0, math.inf))
        else:
            body = op.definition.implementation()[0]
            low, high = (body(x, *arguments[1:]) for x in (-math.inf, math.inf))
            if not -math.inf < low <= high < math.inf:  # a bound that is NaN or absent is the op's own business
                return None
            found = found._replace(bounds=(low, high))
    return found
