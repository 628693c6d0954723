"""Looks up the names that the keys of an entry use, among its arguments and outputs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from opsmith.codegen.parsing.signature import Signature
from opsmith.codegen.parsing.syntax import Reporter
from opsmith.codegen.specs import Attribute, AttrType, Input, Name, Output

Member: TypeAlias = Input | Attribute | Output


@dataclass(frozen=True, slots=True)
class Wanted:
    """What a key may name."""

    description: str
    accepts: Callable[[Member], bool]


def _typed(member: Member, *types: AttrType) -> bool:
    return isinstance(member, Attribute) and member.type in types


ANYTHING = Wanted("an argument or output", lambda m: True)
ARGUMENT = Wanted("an argument", lambda m: not isinstance(m, Output))
ATTRIBUTE = Wanted("an attribute", lambda m: isinstance(m, Attribute))
INPUT = Wanted("a tensor input", lambda m: isinstance(m, Input))
ONE_INPUT = Wanted("a Tensor input", lambda m: isinstance(m, Input) and not m.is_list)
OUTPUT = Wanted("an output", lambda m: isinstance(m, Output))
TENSOR = Wanted("a tensor input or output", lambda m: not isinstance(m, Attribute))
FLAG = Wanted("a bool attribute", lambda m: _typed(m, AttrType.BOOL))
PLAIN_ATTRIBUTE = Wanted(
    "a bool, int, float or str attribute",
    lambda m: _typed(m, AttrType.BOOL, AttrType.INT, AttrType.INT64, AttrType.FLOAT, AttrType.DOUBLE, AttrType.STR),
)
INTEGER = Wanted(
    "an integer attribute", lambda m: _typed(m, AttrType.INT, AttrType.INT64, AttrType.SCALAR, AttrType.BOOL)
)
LIST = Wanted(
    "a list argument",
    lambda m: m.type.item is not None if isinstance(m, Attribute) else isinstance(m, Input) and m.is_list,
)
DTYPE_SOURCE = Wanted(
    "a tensor input or DataType attribute", lambda m: isinstance(m, Input) or _typed(m, AttrType.DATA_TYPE)
)
PLACE_SOURCE = Wanted("a tensor input or Place attribute", lambda m: isinstance(m, Input) or _typed(m, AttrType.PLACE))
LAYOUT_SOURCE = Wanted(
    "a tensor input or DataLayout attribute", lambda m: isinstance(m, Input) or _typed(m, AttrType.DATA_LAYOUT)
)


def type_name(member: Member) -> str:
    if isinstance(member, Attribute):
        return member.type.value
    return "Tensor[]" if member.is_list else "Tensor"


def describe(member: Member) -> str:
    role = "attribute" if isinstance(member, Attribute) else "input" if isinstance(member, Input) else "output"
    return f"an {role} of type {type_name(member)}"


class Scope:
    def __init__(self, signature: Signature, report: Reporter) -> None:
        self.signature = signature
        self.report = report
        self.arguments: dict[str, Member] = {a.name: a for a in signature.inputs}
        self.arguments.update((a.name, a) for a in signature.attributes)
        self.outputs: dict[str, Member] = {output.name: output for output in signature.outputs}
        self._accepted: dict[Wanted, list[str]] = {}

    def find(self, name: Name, key: str, wanted: Wanted) -> Member | None:
        """What `name` refers to. If that is not what `key` needs, report it and give None."""
        # An output may have the name of an argument.
        argument, output = self.arguments.get(name.text), self.outputs.get(name.text)
        for member in (argument, output):
            if member is not None and wanted.accepts(member):
                return member
        if self.signature.might_have(name.text):
            return None
        if wanted not in self._accepted:
            members = (*self.arguments.values(), *self.outputs.values())
            self._accepted[wanted] = [member.name for member in members if wanted.accepts(member)]
        accepted = self._accepted[wanted]
        message = f"'{name.text}' in '{key}' is not {wanted.description}"
        if other := argument or output:
            message += f" but {describe(other)}"
        elif 0 < len(accepted) <= 8 and self.signature.complete:
            message += f"; the choices are {', '.join(accepted)}"
        self.report.error(name.location, message, name.text, accepted)
        return None
