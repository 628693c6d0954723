"""An op's arguments and results as PyTorch declares and passes them."""

from __future__ import annotations

import inspect
import json
import math
from collections.abc import Sequence
from typing import Any

import torch

from opsmith.runtime.backend import Place
from opsmith.runtime.core.lists import flatten
from opsmith.runtime.dtypes import DType
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.torch import bridge

_REQUIRED = inspect.Parameter.empty
_TYPES = {
    "int": "SymInt",
    "int64_t": "SymInt",
    "float": "float",
    "double": "float",
    "bool": "bool",
    "str": "str",
    "DataLayout": "str",
    "Scalar": "Scalar",
    "DataType": "ScalarType?",
    "Place": "Device?",
    "IntArray": "SymInt[]",
    "int[]": "SymInt[]",
    "int64_t[]": "SymInt[]",
    "float[]": "float[]",
    "double[]": "float[]",
    "bool[]": "bool[]",
    "str[]": "str[]",
    "Scalar[]": "Scalar[]",
}


class Signature:
    """`results` are the positions of the outputs that come back: never one that is written in place."""

    def __init__(self, op_class: type[SpecOp], *, intermediates: bool) -> None:
        self.op = op = op_class.definition
        self.inplace, self.count = op_class.inplace, len(op.inputs)
        self.written = op.written_positions if self.inplace else ()
        self.results = [
            index
            for index, output in enumerate(op.outputs)
            if not (self.inplace and output.inplace) and (intermediates or not output.intermediate)
        ]
        build = getattr(op_class, "build", None)  # a derived gradient has no binding
        parameters = inspect.signature(build).parameters.values() if build else ()
        self.names = [parameter.name for parameter in parameters] or list(op.argument_names)
        defaults = [parameter.default for parameter in parameters] or [_REQUIRED] * len(self.names)
        # The defaults that a schema cannot spell, for which None stands.
        self.unspelled = {
            at: defaults[at]
            for at, spec in enumerate(op.attributes, self.count)
            if defaults[at] is not _REQUIRED and _literal(defaults[at], spec.type) is None
        }
        # A list of tensors can have no default in a schema, and so neither can what comes before it.
        required = max((at + 1 for at, spec in enumerate(op.inputs) if spec.is_list), default=0)
        self._declared = [_REQUIRED] * required + defaults[required:]
        self.defaults = tuple(self.to_torch([None if value is _REQUIRED else value for value in defaults]))

    def schema(self, name: str) -> str:
        arguments = ", ".join(map(self._argument, range(len(self.names))))
        outputs = [self.op.outputs[index] for index in self.results]
        kinds = ["Tensor[]" if output.is_list else "Tensor" for output in outputs]
        return f"{name}({arguments}) -> {kinds[0] if len(kinds) == 1 else '(' + ', '.join(kinds) + ')'}"

    def _argument(self, at: int) -> str:
        name, default = self.names[at], self._declared[at]
        if at < self.count:
            spec = self.op.inputs[at]
            kind = f"Tensor(a{at}!)" if at in self.written else "Tensor"
            # torch.compile cannot write to an optional list, so an empty one stands for none.
            kind += "[]" if spec.is_list else "?" * spec.optional
            literal: str | None = "None"
        else:
            declared = self.op.attributes[at - self.count].type
            kind, literal = _TYPES[declared], _literal(default, declared)
            if at in self.unspelled:
                kind, literal = kind.removesuffix("?") + "?", "None"
        return f"{kind} {name}" if default is _REQUIRED else f"{kind} {name}={literal}"

    def complete(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        """PyTorch leaves out the last arguments where they equal their defaults."""
        return arguments + self.defaults[len(arguments) :]

    def describe(self, at: int) -> str:
        return f"{self.op.name}: argument {self.names[at]!r}"

    def device_of(self, arguments: Sequence[Any]) -> torch.device:
        """Where a call runs: with its tensors and at any `place`, which must agree, or else on the CPU.

        Meta tensors give meta results, as with PyTorch's own ops, but only if there are no others.
        """
        found = [(at, x.device) for at in range(self.count) for x in flatten([arguments[at]]) if x is not None]
        if found and all(device.type == "meta" for _, device in found):
            return found[0][1]
        found += [(at, x) for at, x in enumerate(arguments) if isinstance(x, torch.device)]
        for at, device in found:
            bridge.require_device(device, self.describe(at))
            if device.type != found[0][1].type:
                first = f"{self.names[found[0][0]]!r} is on {found[0][1]}"
                raise ValueError(f"{self.describe(at)} is on the device {device}, but {first}; move it with .to()")
        return bridge.CUDA if found and found[0][1].type == "cuda" else bridge.CPU

    def attributes(self, arguments: Sequence[Any]) -> list[Any]:
        """The attributes of a complete call from PyTorch, in opsmith's normal form."""
        return [self._attribute(at, arguments[at]) for at in range(self.count, len(arguments))]

    def _attribute(self, at: int, value: Any) -> Any:
        if value is None:
            value = self.unspelled.get(at)
        elif isinstance(value, torch.dtype):
            value = bridge.dtype_of(value, self.describe(at))
        elif isinstance(value, torch.device):
            bridge.require_device(value, self.describe(at))
            value = None  # `device_of` has made it the device of the whole call
        elif isinstance(value, (torch.SymInt, torch.SymFloat)) and self.op.attributes[at - self.count].type == "Scalar":
            return value
        return self.op.attribute(at - self.count, value)

    def to_torch(self, arguments: Sequence[Any]) -> list[Any]:
        """A call with opsmith's attributes and absent lists, as PyTorch takes it."""
        inputs = [list(x or ()) if spec.is_list else x for spec, x in zip(self.op.inputs, arguments, strict=False)]
        return [*inputs, *map(_torch_attribute, arguments[self.count :])]

    def pack(self, outputs: Sequence[Any]) -> Any:
        """What PyTorch gets back, given a value for each of the op's outputs."""
        results = [(outputs[at] or []) if self.op.outputs[at].is_list else outputs[at] for at in self.results]
        return tuple(results) if len(results) > 1 else results[0] if results else None

    def unpack(self, packed: Any) -> list[Any]:
        """The reverse of `pack`, with None for the outputs that do not come back."""
        outputs: list[Any] = [None] * len(self.op.outputs)
        for at, value in zip(self.results, (packed,) if len(self.results) == 1 else packed or (), strict=True):
            outputs[at] = value
        return outputs


def _torch_attribute(value: Any) -> Any:
    if isinstance(value, DType):
        return bridge.TO_TORCH[value]
    return torch.device(str(value)) if isinstance(value, Place) else list(value) if isinstance(value, tuple) else value


def _literal(value: Any, kind: str) -> str | None:
    if value is None:
        return "None" if _TYPES[kind].endswith("?") else None
    if kind in ("DataType", "Place"):
        return None
    if isinstance(value, (list, tuple)):
        items = [_literal(item, kind) for item in value]
        if None in items or not _TYPES[kind].startswith(("SymInt", "float")):
            return None
        return f"[{', '.join(map(str, items))}]"
    if isinstance(value, str):
        return json.dumps(value) if value.isascii() and value.isprintable() else None
    if not isinstance(value, (int, float)) or not math.isfinite(value):
        return None
    return repr(float(value) if _TYPES[kind].startswith("float") else value)
