"""Applies op_compat.yaml to a set. One such file serves many sets, so a name the set lacks is skipped."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from opsmith.codegen.checks.index import Index
from opsmith.codegen.parsing.entry import Draft
from opsmith.codegen.parsing.scope import Member, describe
from opsmith.codegen.parsing.syntax import Reporter
from opsmith.codegen.specs import AttrType, Compat, CompatEntry, Gradient, OpSpec, Renamed, Source, Storage

_SPARSE = frozenset({Storage.SPARSE_COO, Storage.SPARSE_CSR})


def match_entries(entries: Sequence[tuple[CompatEntry, bool]], index: Index) -> dict[str, CompatEntry]:
    """The sound compat entry of each op that has one."""
    first: dict[str, tuple[CompatEntry, bool]] = {}
    for entry, sound in entries:
        earlier = first.setdefault(entry.op.name, (entry, sound))[0]
        if earlier is not entry:
            where = f"{earlier.op.location.path}:{earlier.op.location.line}"
            problem = f"this op already has a compat entry at {where}"
            Reporter(index.findings, entry.op.name).error(entry.op.location, problem)
    matched = {}
    drafts = {_namespace(draft.spec) + name: draft for name, draft in index.drafts.items()}
    for name, (entry, sound) in first.items():
        twin = name[:-1] if name.endswith("_") else f"{name}_"
        draft = drafts.get(name) or (None if twin in first else drafts.get(twin))
        if draft and _fits(entry, draft, index) and sound:
            matched[draft.spec.name] = entry
    return matched


def _namespace(op: OpSpec) -> str:
    """The entry `scale` is about the dense op. The sparse op of that name is `sparse_scale` here."""
    if op.name.startswith(("sparse_", "strings_")):
        return ""
    if any(output.tag == "StringTensor" for output in op.outputs):
        return "strings_"
    funcs = op.kernel.funcs if op.kernel else ()
    sparse = funcs and all(not _SPARSE.isdisjoint(func.inputs + func.outputs) for func in funcs)
    return "sparse_" if sparse else ""


def _fits(entry: CompatEntry, draft: Draft, index: Index) -> bool:
    report = Reporter(index.findings, entry.op.name)
    # Only dense ops are run, so a misfit in another namespace costs nothing but the entry.
    complain = report.warning if _namespace(draft.spec) else report.error
    fits = True
    attributes = {attribute.name: attribute for attribute in draft.spec.attributes}
    for key, type, listed in (
        ("scalar", AttrType.SCALAR, entry.scalar),
        ("int_array", AttrType.INT_ARRAY, entry.int_array),
    ):
        for item in listed:
            attribute = attributes.get(item.name)
            if attribute and attribute.type is not type:
                problem = f"'{key}' is for {type.value} attributes, but '{item.name}' is {describe(attribute)}"
                complain(item.location, problem)
                fits = False
    return fits


def apply_entries(
    matched: Mapping[str, CompatEntry], ops: Mapping[str, OpSpec], gradients: Mapping[str, Gradient]
) -> dict[str, Compat]:
    """The Compat of each op with an entry, and of its gradients of every order."""
    applied = {name: _apply(entry, ops[name]) for name, entry in matched.items() if name in ops}
    for name in list(applied):
        while (gradient := gradients.get(name)) and gradient.spec.name not in applied:
            applied[gradient.spec.name] = _inherit(applied[name], ops[name], gradient)
            name = gradient.spec.name
    return {name: applied[name] for name in ops if name in applied}


def legacy_names(compat: Mapping[str, Compat], index: Index) -> dict[str, str]:
    names: dict[str, str] = {}
    for name, applied in compat.items():
        # A name in use today wins: the legacy `matmul` must not hide the current one.
        if applied.legacy_name not in index.drafts and applied.legacy_name not in index.inplace_forms:
            names.setdefault(applied.legacy_name, name)
    return names


def _apply(entry: CompatEntry, op: OpSpec) -> Compat:
    operands = {item.name: item for item in entry.scalar + entry.int_array if item.is_operand}
    return Compat(
        entry,
        op.name if entry.op.legacy == entry.op.name else entry.op.legacy,
        _renames(entry.inputs, op.inputs),
        _renames(entry.attrs, op.attributes),
        _renames(entry.outputs, op.outputs),
        {a.name: operands[a.name] for a in op.attributes if a.name in operands},
    )


def _renames(listed: Sequence[Renamed], members: Sequence[Member]) -> dict[str, str]:
    legacy = {item.name: item.legacy for item in listed}
    return {member.name: legacy[member.name] for member in members if member.name in legacy}


def _inherit(parent: Compat, op: OpSpec, gradient: Gradient) -> Compat:
    """A gradient takes its names and operands from what it is bound to. The old format wrote `X@GRAD`."""
    entry, spec = parent.entry, gradient.spec
    # The entry may name a gradient's own arguments, but a binding knows better: names can be swapped.
    inputs, outputs = _renames(entry.inputs, spec.inputs), _renames(entry.outputs, spec.outputs)
    attributes, operands = {}, {}
    for tensor, binding in zip(spec.inputs, gradient.inputs, strict=True):
        if binding.source is Source.INPUT:
            legacy = parent.inputs.get(op.inputs[binding.index].name)
        else:
            legacy = parent.outputs.get(op.outputs[binding.index].name)
        if legacy:
            inputs[tensor.name] = f"{legacy}@GRAD" if binding.source is Source.OUTPUT_GRAD else legacy
    for attribute, binding in zip(spec.attributes, gradient.attributes, strict=True):
        if binding.source is Source.ATTRIBUTE:
            source = op.attributes[binding.index]
            if source.name in parent.attributes:
                attributes[attribute.name] = parent.attributes[source.name]
            if source.name in parent.operands and source.type is attribute.type:
                operands[attribute.name] = parent.operands[source.name]
    for output, position in zip(spec.outputs, gradient.outputs, strict=True):
        if position is not None and (legacy := parent.inputs.get(op.inputs[position].name)):
            outputs[output.name] = f"{legacy}@GRAD"
    name = next((item.legacy for item in entry.backward if item.name == spec.name), spec.name)
    return Compat(entry, name, inputs, attributes, outputs, operands)
