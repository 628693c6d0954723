"""The `samples` key: calls that `opsmith test` and `opsmith compile` can rely on being valid."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from opsmith.codegen.parsing import scope as wanted
from opsmith.codegen.parsing.fields import Fields
from opsmith.codegen.parsing.keys import SAMPLE_DTYPES, Section
from opsmith.codegen.parsing.nodes import Mapping, Node, Scalar, Sequence, describe
from opsmith.codegen.parsing.scope import Scope
from opsmith.codegen.specs import Attribute, AttrType, Input, Location, Sample, TensorSample, Value

_MAX_ELEMENTS = 1 << 20


class _Mistake(Exception):
    def __init__(self, location: Location, message: str) -> None:
        self.location, self.message = location, message


def parse_samples(node: Node | None, scope: Scope) -> tuple[Sample, ...]:
    if node is None:
        return ()
    if not isinstance(node, Sequence) or not node.items:
        problem = f"'samples' must be a list of calls, such as [{{x : [2, 3]}}], not {describe(node)}"
        scope.report.error(node.location, "'samples' is empty" if isinstance(node, Sequence) else problem)
        return ()
    return tuple(tuple(_arguments(item, scope)) for item in node.items)


def _arguments(node: Node, scope: Scope) -> Iterator[tuple[str, Any]]:
    if not isinstance(node, Mapping):
        scope.report.error(node.location, f"a sample must be a mapping from arguments to values, not {describe(node)}")
        return
    seen = set()
    for key, value in node.pairs:
        try:
            if not isinstance(key, Scalar):
                raise _Mistake(key.location, f"a key must be a name, not {describe(key)}")
            if key.value in seen:
                raise _Mistake(key.location, f"the sample gives '{key.value}' twice")
            seen.add(key.value)
            argument = scope.find(key.name(), "samples", wanted.ARGUMENT)
            if isinstance(argument, Input):
                yield argument.name, _input(argument, value, scope)
            elif isinstance(argument, Attribute):
                yield argument.name, _attribute(argument.type, value, f"'{argument.name}'")
        except _Mistake as mistake:
            scope.report.error(mistake.location, mistake.message)


def _input(spec: Input, node: Node, scope: Scope) -> TensorSample | tuple[TensorSample, ...] | None:
    if isinstance(node, Scalar) and node.is_null:
        if not any(tensor.optional and tensor.name == spec.name for tensor in scope.signature.inputs):
            raise _Mistake(node.location, f"'{spec.name}' is not optional, so a sample cannot leave it out")
        return None
    if not spec.is_list or isinstance(node, Mapping):
        return _tensor(spec.name, node, scope)
    if not isinstance(node, Sequence) or not node.items or any(isinstance(item, Scalar) for item in node.items):
        raise _Mistake(node.location, f"'{spec.name}' is a Tensor[], so give a list of shapes, such as [[2, 3], [4]]")
    return tuple(_tensor(spec.name, item, scope) for item in node.items)


def _tensor(name: str, node: Node, scope: Scope) -> TensorSample:
    if isinstance(node, Sequence):
        return TensorSample(shape=_shape(node))
    if not isinstance(node, Mapping):
        problem = "must be a shape such as [2, 3], or a mapping of shape, range, dtype and values"
        raise _Mistake(node.location, f"the sample of '{name}' {problem}, not {describe(node)}")
    fields = Fields(node, Section.SAMPLE_TENSOR, scope.report)
    nodes = {key.value: value for key, value in node.pairs if isinstance(key, Scalar)}
    shape = _shape(nodes["shape"]) if "shape" in fields.lists else None
    dtype = fields.name("dtype")
    if dtype and dtype.text not in SAMPLE_DTYPES:
        raise _Mistake(dtype.location, f"'dtype' must be one of {', '.join(SAMPLE_DTYPES)}, not '{dtype.text}'")
    bounds = values = None
    if "range" in fields.lists:
        bounds = tuple(_number(item, "a bound") for item in fields.lists["range"])
        if len(bounds) != 2 or not (bounds[0] <= bounds[1] and math.isfinite(bounds[1] - bounds[0])):
            raise _Mistake(nodes["range"].location, "'range' must be [low, high], two finite numbers in that order")
    if "values" in fields.lists:
        values = tuple(_element(item) for item in fields.lists["values"])
        shape = (len(values),) if shape is None else shape
        if bounds:
            raise _Mistake(fields.written["range"], "a tensor has either 'values' or 'range', not both")
        if len(values) != math.prod(shape):
            raise _Mistake(nodes["values"].location, f"{len(values)} values do not fill the shape {list(shape)}")
    return TensorSample(shape, bounds, dtype.text if dtype else None, values)


def _element(node: Node) -> float:
    if isinstance(node, Scalar) and node.value in ("true", "false"):
        return int(node.value == "true")
    return _number(node, "a value")


def _shape(node: Node) -> tuple[int, ...]:
    assert isinstance(node, Sequence)
    sizes = tuple(_integer(item, "a size") for item in node.items)
    if min(sizes, default=0) < 0:
        raise _Mistake(node.location, "a sample's sizes cannot be negative; unknown sizes are tried by themselves")
    if math.prod(sizes) > _MAX_ELEMENTS:
        raise _Mistake(node.location, f"a sample runs as plain Python, so it may have at most {_MAX_ELEMENTS} elements")
    return sizes


def _attribute(kind: AttrType, node: Node, what: str) -> Value:
    if kind.item is not None:
        if not isinstance(node, Sequence):
            raise _Mistake(node.location, f"{what} is of type {kind.value}, so give a list, not {describe(node)}")
        return tuple(_attribute(kind.item, item, f"an item of {what}") for item in node.items)
    if kind in (AttrType.INT, AttrType.INT64):
        return _integer(node, what)
    if kind in (AttrType.FLOAT, AttrType.DOUBLE):
        return float(_number(node, what))
    if not isinstance(node, Scalar):
        raise _Mistake(node.location, f"{what} must be one {kind.value}, not {describe(node)}")
    text = node.value
    if kind is AttrType.SCALAR and text not in ("true", "false"):
        return _number(node, what)
    choices = {AttrType.BOOL: ("true", "false"), AttrType.DATA_TYPE: SAMPLE_DTYPES, AttrType.PLACE: ("cpu",)}.get(kind)
    if choices and text not in choices:
        raise _Mistake(node.location, f"{what} must be one of {', '.join(choices)}, not {describe(node)}")
    return text == "true" if kind in (AttrType.BOOL, AttrType.SCALAR) else text


def _integer(node: Node, what: str) -> int:
    number = _number(node, what, "an integer")
    if not isinstance(number, int):
        raise _Mistake(node.location, f"{what} must be an integer, not {describe(node)}")
    return number


def _number(node: Node, what: str, kind: str = "a number") -> float:
    for convert in (int, float) if isinstance(node, Scalar) else ():
        try:
            number: float = convert(node.value)  # type: ignore[union-attr]
        except ValueError:
            continue
        if isinstance(number, int) and not -(1 << 63) <= number < 1 << 63:
            raise _Mistake(node.location, f"{what} does not fit in 64 bits")
        return number
    raise _Mistake(node.location, f"{what} must be {kind}, not {describe(node)}")
