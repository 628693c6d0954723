"""`adjoint`: the backward entry of a linear op, made from one call."""

from __future__ import annotations

from dataclasses import replace

from opsmith.codegen.parsing.calls import parse_call
from opsmith.codegen.parsing.nodes import Scalar
from opsmith.codegen.parsing.scope import Scope
from opsmith.codegen.parsing.signature import Signature
from opsmith.codegen.parsing.syntax import Reporter
from opsmith.codegen.specs import Constant, Forward, Input, Name, OpSpec, Output


def adjoint_entry(op: OpSpec, scalar: Scalar, report: Reporter) -> OpSpec | None:
    """The entry that invokes the call, and takes just what the call names. The op is linear in its first input."""
    at, results = scalar.location, [output for output in op.outputs if not output.intermediate]
    if not op.inputs or not results:
        report.error(at, "'adjoint' needs an op with a tensor input and a result")
        return None
    linear, incoming = op.inputs[0], Input(f"{results[0].name}_grad", results[0].is_list, at)
    if any(argument.name == incoming.name for argument in op.arguments):
        report.error(at, f"'adjoint' calls the result's gradient '{incoming.name}', so no argument can have that name")
        return None
    if len(results) > 1:
        report.error(at, "'adjoint' is for an op with one result; write a backward entry")
        return None
    # The gradient of a linear op cannot depend on the values of its input.
    inputs = [
        Input(x.name, x.is_list, at, x.optional, no_need_buffer=x is linear or x.no_need_buffer) for x in op.inputs
    ]
    signature = Signature([*inputs, incoming], [replace(a, default=None) for a in op.attributes])
    call = parse_call(scalar, "adjoint", Scope(signature, report))
    if call is None:
        return None
    used = {(a if isinstance(a, Name) else a.of).text for a in call.arguments if not isinstance(a, Constant)}
    if incoming.name not in used and not report.failed:
        report.error(call.callee.location, f"'adjoint' must pass '{incoming.name}', the gradient of the result")
    return OpSpec(
        name=f"{op.name.removesuffix('_')}_grad",
        location=at,
        inputs=tuple(tensor for tensor in signature.inputs if tensor.name in used),
        attributes=tuple(attribute for attribute in signature.attributes if attribute.name in used),
        outputs=(Output(f"{linear.name}_grad", linear.is_list, at),),
        invoke=call,
        forward=Forward(Name(op.name, at), op.inputs, op.attributes, op.outputs),
    )
