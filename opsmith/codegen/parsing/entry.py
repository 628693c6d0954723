"""One forward or backward entry, with every check that needs no other entry."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from opsmith.codegen.findings import Findings, nearest
from opsmith.codegen.parsing import scope as wanted
from opsmith.codegen.parsing.adjoint import adjoint_entry
from opsmith.codegen.parsing.calls import parse_aliases, parse_call
from opsmith.codegen.parsing.fields import Fields
from opsmith.codegen.parsing.kernel import parse_infer_meta, parse_kernel
from opsmith.codegen.parsing.keys import AMP_CLASSES, TRAITS, Section
from opsmith.codegen.parsing.lengths import references
from opsmith.codegen.parsing.nodes import Mapping, Scalar
from opsmith.codegen.parsing.public import check_name, with_public_names
from opsmith.codegen.parsing.requirements import parse_requirements
from opsmith.codegen.parsing.samples import parse_samples
from opsmith.codegen.parsing.scope import Scope
from opsmith.codegen.parsing.signature import Signature, parse_forward, parse_signature
from opsmith.codegen.parsing.syntax import QUALIFIED, Reporter, is_identifier
from opsmith.codegen.specs import Forward, InferMeta, Kernel, Name, OpSpec, Size

# Each name list, what it may name, and the flag that it sets on an input or output.
_FLAGS = {
    "optional": (wanted.TENSOR, "optional"),
    "intermediate": (wanted.OUTPUT, "intermediate"),
    "no_need_buffer": (wanted.INPUT, "no_need_buffer"),
    "no_gradient": (wanted.INPUT, "no_gradient"),
    "promote": (wanted.INPUT, "promote"),
    "scalars": (wanted.INPUT, "scalar"),
    "amp_keep": (wanted.INPUT, "amp_keep"),
    "skip_transform": (wanted.INPUT, "skip_transform"),
    "support_trans_dtype": (wanted.INPUT, "support_trans_dtype"),
}


@dataclass(slots=True)
class Draft:
    """An entry as far as it could be read. A faulty one still takes part in the checks across entries."""

    spec: OpSpec
    is_backward: bool
    signature: Signature
    forward_signature: Signature | None = None
    sound: bool = True
    backward_unread: bool = False  # it has, or may have, a `backward` that could not be read
    adjoint: Draft | None = None  # the backward entry that its `adjoint` stands for
    call_key: str = "invoke"  # the key under which the author wrote `spec.invoke`

    @classmethod
    def unreadable(cls, name: Name, is_backward: bool) -> Draft:
        spec = OpSpec(name.text, name.location, (), (), ())
        return cls(spec, is_backward, Signature(complete=False, absent=True), None, False, True)


def parse_entry(node: Mapping, name: Name | None, is_backward: bool, findings: Findings) -> Draft | None:
    """Reports the entry's mistakes. Gives None only if it has no name."""
    report = Reporter(findings, name.text if name else None)
    fields = Fields(node, Section.BACKWARD if is_backward else Section.FORWARD, report)
    texts, sections = fields.texts, fields.sections
    if name:
        check_name(name, "op", report)
    signature = parse_signature(texts.get("args"), texts.get("output"), report)
    scope = Scope(signature, report)
    _set_flags(fields, scope)
    _check_body(fields, report)

    kernel = parse_kernel(sections["kernel"], scope) if "kernel" in sections else None
    infer_meta = _infer_meta(fields, kernel, scope)
    forward = forward_signature = None
    if "forward" in texts:
        op, forward_signature = parse_forward(texts["forward"], report)
        parts = forward_signature
        forward = Forward(op, tuple(parts.inputs), tuple(parts.attributes), tuple(parts.outputs)) if op else None
    _check_lengths(fields, scope, forward_signature)
    backward = fields.name("backward")
    auto = backward is not None and backward.text == "auto"
    role = fields.name("role")
    if role and not is_identifier(role.text):
        report.error(role.location, f"'role' must be one identifier, not '{role.text}'")
    support_tensor = _distinct(fields, "support_tensor", report)
    for attribute in support_tensor:
        scope.find(attribute, "support_tensor", wanted.ATTRIBUTE)
    interfaces = _class_names(fields, "interfaces", report)

    spec = OpSpec(
        name=name.text if name else "",
        location=name.location if name else node.location,
        inputs=tuple(signature.inputs),
        attributes=tuple(signature.attributes),
        outputs=tuple(signature.outputs),
        infer_meta=infer_meta,
        kernel=kernel,
        invoke=parse_call(texts["invoke"], "invoke", scope) if "invoke" in texts else None,
        composite=parse_call(texts["composite"], "composite", scope) if "composite" in texts else None,
        inplace=parse_aliases(texts.get("inplace"), "inplace", scope),
        view=parse_aliases(texts.get("view"), "view", scope),
        forward=forward,
        backward=None if auto else backward,
        auto_backward=auto,
        doc=(texts["doc"].value.strip() or None) if "doc" in texts else None,
        requirements=parse_requirements(texts.get("require"), scope),
        role=role,
        skip_if=_skip_if(fields, name, scope),
        amp=_amp_class(fields, name, report),
        traits=_class_names(fields, "traits", report) + tuple(name for name in interfaces if name.endswith("Trait")),
        interfaces=interfaces,
        support_tensor=tuple(attribute.text for attribute in support_tensor),
        support_dygraph_mode=fields.flags.get("support_dygraph_mode"),
        samples=parse_samples(fields.raw.get("samples"), scope),
    )
    spec = with_public_names(spec, fields, scope)
    if name is None:
        return None
    if spec.inplace_only and not is_backward and "inplace" not in fields.written:
        report.warning(name.location, "a final '_' marks an in-place op, but there is no 'inplace'")
    backward_unread = backward is None and "backward" in fields.written
    draft = Draft(spec, is_backward, signature, forward_signature, backward_unread=backward_unread)
    if "adjoint" in texts:
        _add_adjoint(draft, texts["adjoint"], report)
    draft.sound = not report.failed
    return draft


def _add_adjoint(draft: Draft, call: Scalar, report: Reporter) -> None:
    entry = adjoint_entry(draft.spec, call, report) if draft.signature.complete else None
    if entry is not None and not report.failed:
        draft.spec = replace(draft.spec, backward=Name(entry.name, entry.location))
        signature = Signature(list(entry.inputs), list(entry.attributes), list(entry.outputs))
        draft.adjoint = Draft(entry, True, signature, draft.signature, call_key="adjoint")


def _distinct(fields: Fields, key: str, report: Reporter) -> list[Name]:
    names: dict[str, Name] = {}
    for name in fields.names.get(key, ()):
        if names.setdefault(name.text, name) is not name:
            report.warning(name.location, f"'{name.text}' is in '{key}' twice")
    return list(names.values())


def _set_flags(fields: Fields, scope: Scope) -> None:
    inputs: dict[str, dict[str, Any]] = {}
    outputs: dict[str, dict[str, Any]] = {}
    for section in filter(None, (fields, fields.sections.get("data_transform"))):
        for key in section.names:
            if key not in _FLAGS:
                continue
            accepted, flag = _FLAGS[key]
            for name in _distinct(section, key, scope.report):
                scope.find(name, key, accepted)
                if accepted is not wanted.OUTPUT:
                    inputs.setdefault(name.text, {})[flag] = True
                if accepted is not wanted.INPUT:
                    outputs.setdefault(name.text, {})[flag] = True
    signature = scope.signature
    if inputs:
        signature.inputs = [replace(t, **inputs[t.name]) if t.name in inputs else t for t in signature.inputs]
    if outputs:
        signature.outputs = [replace(t, **outputs[t.name]) if t.name in outputs else t for t in signature.outputs]


def _infer_meta(fields: Fields, kernel: Kernel | None, scope: Scope) -> InferMeta | None:
    section = fields.sections.get("infer_meta")
    if section is None:
        return None
    if "invoke" not in fields.written:
        return parse_infer_meta(section, kernel, scope)
    # An op that invokes another never calls it, so a mistake there does no harm.
    aside = Reporter(Findings(), None)
    infer_meta = parse_infer_meta(section, kernel, Scope(scope.signature, aside))
    for mistake in aside.findings.errors:
        scope.report.warning(mistake.location, f"{mistake.message}; beside 'invoke', 'infer_meta' is not used")
    return None if aside.failed else infer_meta


def _check_lengths(fields: Fields, scope: Scope, forward: Signature | None) -> None:
    """A gradient is as long as its input, so a backward entry need not say, and may refer to that input."""
    needed = "infer_meta" in fields.written and "kernel" in fields.written and "forward" not in fields.written
    forward_lists = {tensor.name for tensor in forward.inputs if tensor.is_list} if forward else set()
    for output in scope.signature.outputs:
        if output.length is not None:
            for part in references(output.length):
                if isinstance(part, Size) and part.of.text in forward_lists:
                    continue
                if isinstance(part, Name):
                    scope.find(part, "output", wanted.INTEGER)
                else:
                    scope.find(part.of, "output", wanted.LIST if isinstance(part, Size) else wanted.ONE_INPUT)
        elif output.is_list and needed:
            problem = f"the list output '{output.name}' needs a length, as in Tensor[]({output.name}){{count}}"
            scope.report.error(output.location, problem)


def _check_body(fields: Fields, report: Reporter) -> None:
    written = fields.written
    if "invoke" in written and "kernel" in written:
        report.error(written["invoke"], "an op has either 'invoke' or 'kernel', not both")
    backward = fields.name("backward")
    if backward and backward.text == "auto" and not written.keys() & {"kernel", "invoke", "composite"}:
        report.error(backward.location, "'backward : auto' needs a kernel to derive the gradient from")
    if "adjoint" in written and "backward" in written:
        report.error(written["adjoint"], "an op has either 'adjoint' or 'backward', not both")
    is_stated = "adjoint" in written or ("backward" in written and not (backward and backward.text == "auto"))
    if "no_gradient" in written and not is_stated:
        report.error(written["no_gradient"], "'no_gradient' is only for an op whose 'backward' names an entry")


def _skip_if(fields: Fields, op: Name | None, scope: Scope) -> int | None:
    flag = fields.name("skip_if")
    if flag is None:
        return None
    if op and not op.text.endswith("_"):
        problem = "'skip_if' is only for ops that exist in place only, whose name ends in '_'"
        scope.report.error(fields.written["skip_if"], problem)
    scope.find(flag, "skip_if", wanted.ONE_INPUT)
    return next((i for i, tensor in enumerate(scope.signature.inputs) if tensor.name == flag.text), None)


def _amp_class(fields: Fields, op: Name | None, report: Reporter) -> str | None:
    given = fields.name("amp")
    if given is None:
        return None
    if given.text not in AMP_CLASSES:
        report.error(given.location, f"'amp' must be one of {', '.join(AMP_CLASSES)}, not '{given.text}'")
    elif given.text != "none" and ("view" in fields.written or (op and op.text.endswith("_"))):
        report.error(given.location, f"a view or an in-place op is never cast, so it cannot be '{given.text}'")
    return given.text


def _class_names(fields: Fields, key: str, report: Reporter) -> tuple[str, ...]:
    names = _distinct(fields, key, report)
    for name in names:
        if not QUALIFIED.fullmatch(name.text):
            report.error(name.location, f"'{name.text}' in '{key}' is not a name such as pir::SideEffectTrait")
        elif (last := name.text.rpartition("::")[2]) not in TRAITS and (meant := nearest(last, TRAITS)):
            report.suggest(name.location, f"'{last}' in '{key}' would have no effect", meant)
        elif key == "interfaces" and name.text.endswith("Trait"):
            report.warning(name.location, f"'{name.text}' is under 'interfaces', but is taken as a trait")
    return tuple(name.text for name in names)
