"""How the types, defaults and signatures of specs are written in generated code."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from opsmith.codegen.specs import Attribute, AttrType, Input, Output, Value, python_name
from opsmith.codegen.views.text import literal

TENSOR_LIKE = "_rt.TensorLike"
TENSOR = "_rt.Tensor"
OPERAND = "_rt.Operand"

PYTHON_TYPES = {
    AttrType.BOOL: "bool",
    AttrType.INT: "int",
    AttrType.INT64: "int",
    AttrType.FLOAT: "float",
    AttrType.DOUBLE: "float",
    AttrType.STR: "str",
}
_ALIASES = {
    AttrType.SCALAR: "_rt.Scalar",
    AttrType.INT_ARRAY: "_rt.IntArray",
    AttrType.DATA_TYPE: "_rt.DTypeLike | None",
    AttrType.PLACE: "_rt.PlaceLike | None",
}
_RUNTIME_DTYPES = {"bool": "_rt.bool_"} | {
    name: f"_rt.{name}"
    for name in (
        "uint8",
        "int8",
        "int16",
        "int32",
        "int64",
        "float16",
        "bfloat16",
        "float32",
        "float64",
        "complex64",
        "complex128",
    )
}


def dtype(name: str) -> str:
    """A dtype that the runtime lacks stays a name, which is refused when it is used."""
    return _RUNTIME_DTYPES.get(name) or literal(name)


def default(attribute: Attribute) -> str | None:
    return None if attribute.default is None else value(attribute.default.value, attribute.type)


def value(constant: Value, kind: AttrType | None) -> str:
    if kind is AttrType.DATA_TYPE and isinstance(constant, str):
        return dtype(constant)
    if kind in (AttrType.FLOAT, AttrType.DOUBLE) and isinstance(constant, int):
        return literal(float(constant))
    return literal(constant)


def with_defaults(parameters: Sequence[tuple[str, str | None]]) -> list[str]:
    """Each parameter with its default, unless one after it has none."""
    required = max((at for at, (_, default) in enumerate(parameters) if default is None), default=-1)
    return [text if at <= required else f"{text} = {default}" for at, (text, default) in enumerate(parameters)]


class Speller:
    """Writes annotations for one package, in which ops and arguments may hide Python's own names."""

    def __init__(self, hidden: Collection[str]) -> None:
        self.hidden = hidden
        self._attribute_types = {kind: self._attribute_type(kind) for kind in AttrType}

    def builtin(self, name: str) -> str:
        return f"_builtins.{name}" if name in self.hidden else name

    def parameters(self, inputs: Sequence[Input], attributes: Sequence[Attribute], tensor: str) -> list[str]:
        """The parameters of a binding, with their defaults."""
        tensors = [(self.parameter(item, tensor), "None" if item.optional else None) for item in inputs]
        return with_defaults([*tensors, *((self.parameter(item, tensor), default(item)) for item in attributes)])

    def parameter(self, argument: Input | Attribute, tensor: str) -> str:
        return f"{python_name(argument.name)}: {self.annotation(argument, tensor)}"

    def annotation(self, argument: Input | Attribute, tensor: str) -> str:
        if isinstance(argument, Attribute):
            return self._attribute_types[argument.type]
        return (f"_rt.Sequence[{tensor}]" if argument.is_list else tensor) + (" | None" if argument.optional else "")

    def returns(self, outputs: Sequence[Output], tensor: str) -> str:
        results = [
            (f"{self.builtin('list')}[{tensor}]" if output.is_list else tensor) + (" | None" if output.optional else "")
            for output in outputs
            if not output.intermediate
        ]
        if len(results) > 1:
            return f"{self.builtin('tuple')}[{', '.join(results)}]"
        return results[0] if results else "None"

    def _attribute_type(self, kind: AttrType) -> str:
        if kind in _ALIASES:
            return _ALIASES[kind]
        if kind.item is not None:
            return f"_rt.Sequence[{self._attribute_type(kind.item)}]"
        return self.builtin(PYTHON_TYPES.get(kind, "str"))
