"""One entry of op_compat.yaml."""

from __future__ import annotations

import re

from opsmith.codegen.parsing.fields import Fields
from opsmith.codegen.parsing.keys import Section
from opsmith.codegen.parsing.nodes import Mapping
from opsmith.codegen.parsing.syntax import IDENTIFIER, Reporter
from opsmith.codegen.specs import AttrType, CompatEntry, Name, Renamed, TensorAttribute

_RENAMED = re.compile(rf"({IDENTIFIER})\s*+(?:\(\s*+({IDENTIFIER})\s*+\))?")
_EXTRA_ATTRIBUTE = re.compile(rf"\s*+[\w:]++(?:\(\w++\))?(?:\[\])?\s++{IDENTIFIER}\s*+=\s*+\S")
_INTEGERS = {"int": AttrType.INT, "int64_t": AttrType.INT64}
_DATA_TYPES = {
    "int_array": _INTEGERS,
    "scalar": {
        **_INTEGERS,
        "float": AttrType.FLOAT,
        "double": AttrType.DOUBLE,
        "bool": AttrType.BOOL,
        "std::string": AttrType.STR,
    },
}


def parse_compat(node: Mapping, report: Reporter) -> CompatEntry | None:
    """Reports the entry's mistakes. Gives None only if it has no name."""
    fields = Fields(node, Section.COMPAT, report)
    name = fields.name("op")
    op = _renamed(name, "op", report) if name else None
    backward = [_renamed(name, "backward", report) for name in fields.names.get("backward", ())]
    if op and (legacy := fields.name("op_name")):
        op = Renamed(op.name, legacy.text, op.location)
    if op and (legacy := fields.name("grad_op_name")):
        backward.insert(0, Renamed(f"{op.name}_grad", legacy.text, legacy.location))
    inputs, outputs, attrs = (
        tuple(Renamed(name.text, old.value.strip(), name.location) for name, old in fields.text_maps.get(key, ()))
        for key in ("inputs", "outputs", "attrs")
    )
    scalar, int_array = (
        tuple(_tensor_attribute(name, inner, key, report) for name, inner in fields.section_maps.get(key, ()))
        for key in ("scalar", "int_array")
    )
    if extra := fields.sections.get("extra"):
        # Only the form is checked: these defaults may be any C++, and opsmith never reads them.
        for item in extra.lists.get("attrs", ()):
            if not _EXTRA_ATTRIBUTE.match(item.value):
                report.error(item.location, f"expected 'type name = default' in 'extra.attrs', found '{item.value}'")
    if op is None:
        return None
    return CompatEntry(op, tuple(filter(None, backward)), inputs, outputs, attrs, scalar, int_array)


def _renamed(name: Name, key: str, report: Reporter) -> Renamed | None:
    match = _RENAMED.fullmatch(name.text)
    if match is None:
        report.error(name.location, f"expected 'name' or 'name (legacy_name)' in '{key}', found '{name.text}'")
        return None
    return Renamed(match[1], match[2] or match[1], name.location)


def _tensor_attribute(name: Name, fields: Fields, key: str, report: Reporter) -> TensorAttribute:
    types = _DATA_TYPES[key]
    data_type, tensor, tensors = (fields.name(key) for key in ("data_type", "tensor_name", "tensors_name"))
    if data_type and data_type.text not in types:
        problem = f"unknown data_type '{data_type.text}' in '{key}'; the choices are {', '.join(types)}"
        report.error(data_type.location, problem, data_type.text, types)
    return TensorAttribute(
        name.text,
        name.location,
        types.get(data_type.text) if data_type else None,
        fields.flags.get("support_tensor", False),
        tensor.text if tensor else None,
        tensors.text if tensors else None,
    )
