"""What gets traced: a body, an op's body with the casts that its spec asks for, or the gradient of either."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from opsmith.runtime.core.lists import flatten, flatten_like, lengths, regroup
from opsmith.runtime.core.meta import shapes_agree
from opsmith.runtime.core.roles import roles
from opsmith.runtime.ir.arraywise.front_end import run_body
from opsmith.runtime.ir.arraywise.reverse import BodyReverse
from opsmith.runtime.ir.builder import adopt
from opsmith.runtime.ir.core import Value
from opsmith.runtime.ir.derived_op import GradientOp
from opsmith.runtime.ir.gradients.backward import append_gradients
from opsmith.runtime.ops.definition import OpDefinition, Output
from opsmith.runtime.ops.inference import body_dtype
from opsmith.runtime.plans.marks import Arraywise
from opsmith.runtime.tensor import Tensor

Values: TypeAlias = Value | list[Value] | None


class Formula(Protocol):
    """Appends ops to the current program, and returns the results. Equal formulas share their traces."""

    def __call__(self, arguments: Sequence[object]) -> list[Values]: ...


@dataclass(frozen=True, slots=True)
class BodyFormula:
    body: Arraywise

    def __call__(self, arguments: Sequence[object]) -> list[Values]:
        returned = run_body(self.body, arguments)
        return list(map(_adopted, returned if isinstance(returned, tuple) else [returned]))


@dataclass(frozen=True, slots=True)
class OpFormula:
    """It has a result for each of the op's outputs, which is None for one that is not wanted."""

    op: OpDefinition

    def __call__(self, arguments: Sequence[object]) -> list[Values]:
        return _outputs(self.op, dict(zip(self.op.argument_names, arguments, strict=True)), is_differentiated=False)


def _outputs(op: OpDefinition, values: Mapping[str, object], *, is_differentiated: bool) -> list[Values]:
    wanted = values[op.attributes[-1].name] if op.selective else (True,) * len(op.outputs)
    if not isinstance(wanted, tuple) or len(wanted) != len(op.outputs):
        raise ValueError(f"_wanted needs a flag for each of the {len(op.outputs)} outputs, got {wanted}")
    if isinstance(op, GradientOp):
        return _gradients(op, values, wanted, is_differentiated)
    body, function = op.implementation()
    assert isinstance(body, Arraywise)
    returned = run_body(body, function.select({**values, **_converted(op, values)}))
    results = [returned] if len(op.outputs) == 1 else returned
    if not isinstance(results, (tuple, list)) or len(results) != len(op.outputs):
        names = ", ".join(output.name for output in op.outputs)
        raise TypeError(f"{body.name} must return a tuple of {len(op.outputs)} results: ({names})")
    return [
        _checked(op, body, output, _adopted(result), values) if flag else None
        for output, result, flag in zip(op.outputs, results, wanted, strict=True)
    ]


def _adopted(result: object) -> Values:
    if isinstance(result, (tuple, list)):
        return [_tensor(item) for item in result]
    return None if result is None else _tensor(result)


def _tensor(result: object) -> Value:
    if not isinstance(result, (Tensor, Value)):
        raise TypeError(f"a body's result must be an array or a list of arrays, and cannot hold {result!r}")
    return adopt(result)


def _converted(op: OpDefinition, values: Mapping[str, object]) -> dict[str, Values]:
    """The inputs that take on the op's dtype, so that a float64 learning rate does not widen a whole update."""
    dtype, written = body_dtype(op, values).compute, op.written_names

    def cast(value: Value) -> Value:
        return value if value.dtype is dtype else roles.cast(value, dtype)

    converted: dict[str, Values] = {}
    for spec in op.inputs:
        value = values[spec.name]
        items = [item for item in flatten([value]) if item is not None]
        is_rate = spec.scalar and spec.name not in written and all(x.dtype.kind == dtype.kind == "float" for x in items)
        if items and (spec.promote or spec.castable or is_rate):
            converted[spec.name] = list(map(cast, items)) if spec.is_list else cast(items[0])
    return converted


def _checked(op: OpDefinition, body: Arraywise, spec: Output, result: Values, values: Mapping[str, object]) -> Values:
    if spec.inplace and values[spec.inplace] in (None, []):
        return None
    if result is None and (spec.optional or op.selective):
        return None
    if result is None or isinstance(result, list) != spec.is_list:
        wanted = "a list of arrays" if spec.is_list else "an array"
        given = "None" if result is None else "one array" if spec.is_list else f"{len(flatten([result]))} of them"
        raise TypeError(f"{body.name} must return {wanted} for the output {spec.name!r}, not {given}")
    return result


def _gradients(
    op: GradientOp, values: Mapping[str, object], wanted: Sequence[bool], is_differentiated: bool
) -> list[Values]:
    """The forward op is traced again, so its gradient needs nothing kept but the inputs."""
    forward = op.forward
    grads = [values[spec.name] for spec in op.inputs[len(forward.inputs) :]]
    needed = {forward.attributes[-1].name: tuple(grad is not None for grad in grads)} if forward.selective else {}
    results = _outputs(forward, {**values, **needed}, is_differentiated=True)
    targets, seeds = [], []
    for result, grad in zip(flatten(results), flatten_like(grads, lengths(results)), strict=True):
        if result is not None and grad is not None and result._tracked:
            targets.append(result)
            seeds.append(_as_seed(grad, result))
    inputs = [values[spec.name] if flag else None for spec, flag in zip(forward.inputs, wanted, strict=True)]
    sources = [value for value in flatten(inputs) if value is not None and value._tracked]
    found: dict[Value, Value | None] = {}
    if targets and sources:
        appended = append_gradients(targets, sources, seeds, create_graph=is_differentiated, kind=BodyReverse)
        found = dict(zip(sources, appended, strict=True))

    def gradient(value: Value | None) -> Value | None:
        if value is None:
            return None
        return adopt(roles.full_like(value, 0)) if found.get(value) is None else found[value]

    return regroup(list(map(gradient, flatten(inputs))), lengths(inputs))


def _as_seed(grad: Value, result: Value) -> Value:
    if not shapes_agree(grad.meta.shape, result.meta.shape):
        raise ValueError(f"the gradient of a result of shape {result.shape} has the shape {grad.shape}")
    return grad if grad.dtype is result.dtype else roles.cast(grad, result.dtype)
