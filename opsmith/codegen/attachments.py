"""Gives an op that is made of other ops the gradient that its own entry states.

Its parts run with no history. A private op then copies their results, and has that gradient in the ordinary way, so
eager mode, programs and PyTorch need to know nothing more.
"""

from __future__ import annotations

from dataclasses import replace

from opsmith.codegen.names import unique
from opsmith.codegen.package import Function, Implementation, Package
from opsmith.codegen.specs import Binding, Gradient, InferMeta, Input, Kernel, KernelFunc, Name, OpSpec, Source

_GLUE = "opsmith.runtime.glue"
_IMPLEMENTATION = Implementation((Function(_GLUE, "copy_results"),), Function(_GLUE, "result_metas"))
_OF_OUTPUTS = (Source.OUTPUT, Source.OUTPUT_GRAD)


def attachment_name(op: OpSpec) -> str:
    return f"_{op.name}_result"


def obstacle(op: OpSpec, gradient: Gradient) -> str | None:
    """Why an op without a kernel cannot have this backward entry, if it cannot."""
    if op.view:
        return "a view that is made of other ops has their gradient"
    if op.invoke and op.inplace_only and op.invoke.callee.text.endswith("_"):
        return "an op that invokes an in-place op has that one's gradient"
    for binding in gradient.inputs:
        if binding.source in _OF_OUTPUTS and (output := op.outputs[binding.index]).intermediate:
            return f"only a kernel can keep the intermediate '{output.name}' for it"
    return None


def with_attachments(package: Package) -> Package:
    specs = package.specs
    ops, gradients, implementations = dict(specs.ops), dict(specs.gradients), dict(package.implementations)
    for op in specs.ops.values():
        gradient = specs.gradients.get(op.name)
        if _needs_attachment(op, gradient):
            name = attachment_name(op)
            ops[name], implementations[name] = _attachment(op), _IMPLEMENTATION
            if gradient:
                gradients[name] = replace(gradient, inputs=tuple(_rebound(op, b) for b in gradient.inputs))
    return replace(package, specs=replace(specs, ops=ops, gradients=gradients), implementations=implementations)


def _needs_attachment(op: OpSpec, gradient: Gradient | None) -> bool:
    is_made_of_ops = op.invoke or (op.composite and not (op.kernel and op.kernel.dense))
    if not is_made_of_ops or not op.inputs or all(output.intermediate for output in op.outputs):
        return False
    if gradient:
        return obstacle(op, gradient) is None
    return "ForwardOnlyTrait" in op.trait_names and not (op.inplace_only or op.view)


def _attachment(op: OpSpec) -> OpSpec:
    """It takes the op's inputs, then its results, then its attributes."""
    at, taken = op.location, {member.name for member in (*op.arguments, *op.outputs)}
    # A gradient that is not wanted may be absent.
    outputs = [replace(o, optional=o.optional or op.is_backward) for o in op.outputs if not o.intermediate]
    inputs = [Input(x.name, x.is_list, at, x.optional, no_gradient=x.is_constant) for x in op.inputs]
    results = [Input(unique(f"{o.name}_value", taken), o.is_list, at, o.optional, no_gradient=True) for o in outputs]
    params = tuple(Name(result.name, at) for result in results)
    return OpSpec(
        name=attachment_name(op),
        location=at,
        inputs=(*inputs, *results),
        attributes=op.attributes,
        outputs=tuple(outputs),
        infer_meta=InferMeta(Name("result_metas", at), params, params_given=True),
        kernel=Kernel((KernelFunc("copy_results", at),), params, params_given=True),
        doc=f"A copy of the results of `{op.name}`, with the gradient that its entry states.",
        amp="none",
        traits=() if op.backward else ("ForwardOnlyTrait",),
    )


def _rebound(op: OpSpec, binding: Binding) -> Binding:
    """An attachment has no intermediate outputs, so the others move up."""
    if binding.source not in _OF_OUTPUTS:
        return binding
    return replace(binding, index=sum(not output.intermediate for output in op.outputs[: binding.index]))
