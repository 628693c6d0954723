"""`backward : auto`: the gradient of an elementwise or arraywise op as another op of its kind, from its body."""

from __future__ import annotations

import ast
import functools
from collections.abc import Sequence
from types import FunctionType
from typing import Any

from opsmith.runtime.autograd.node import GradNode, arrange_grads
from opsmith.runtime.compiler.constants import require_unchanged
from opsmith.runtime.compiler.synthesis import assign, build_function, call, if_not_none, return_variables, variable
from opsmith.runtime.core.lists import flatten, flatten_like, regroup
from opsmith.runtime.core.mode import mode
from opsmith.runtime.core.roles import roles
from opsmith.runtime.dtypes import FLOATS, bool_
from opsmith.runtime.eager.dispatch import Op
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.ops.definition import Attribute, Input, OpDefinition, Output
from opsmith.runtime.ops.library import Constant, Function
from opsmith.runtime.planning.copying import zeros_view
from opsmith.runtime.plans.marks import Arraywise, Elementwise, Marked


class DerivedGradNode(GradNode):
    __slots__ = ("op",)
    has_lists = True

    def __init__(
        self, op: OpDefinition, inputs: Sequence[Any], outputs: Sequence[Any], attributes: Sequence[Any]
    ) -> None:
        self.op = op
        super().__init__(inputs, outputs, (*inputs, *attributes))

    def apply(self, grads: list[Any], wanted: tuple[bool, ...], create_graph: bool) -> Sequence[Any]:
        saved = self.restore(create_graph)
        if not self.op.has_lists:
            return derived_gradients(self.op, wanted, saved, grads)
        views = [None if layout is None else zeros_view(layout) for layout in self.layouts]
        zeros = regroup(views, self.output_lengths)
        given = arrange_grads(
            self.op, ["optional"] * len(zeros), regroup(grads, self.output_lengths), zeros, lambda z: z
        )
        flags = tuple(any(flatten([flag])) for flag in regroup(wanted, self.input_lengths))
        return flatten_like(derived_gradients(self.op, flags, saved, given), self.input_lengths or ())


def derived_gradients(
    op: OpDefinition, wanted: tuple[bool, ...], arguments: Sequence[Any], grads: Sequence[Any]
) -> list[Any]:
    """A gradient or None for each input of `op`. In eager mode or in a program, as the mode says."""
    op_class, count = gradient_class(op), len(op.inputs)
    passed = (*arguments[:count], *grads, *arguments[count : len(arguments) - op.selective], wanted)
    found = op_class.run_eagerly(*passed) if mode.route is None else mode.route(op_class, *passed)
    results = list(found) if count > 1 else [found]
    for index, spec in enumerate(op.inputs if op.has_lists else ()):
        if not spec.is_list and isinstance(results[index], list):  # one tensor served every position of the lists
            results[index] = functools.reduce(roles.add, (roles.reduce_as(g, arguments[index]) for g in results[index]))
    return results


class GradientOp(Op):
    forward: OpDefinition
    body: Marked  # for an arraywise op the forward body, whose trace is differentiated

    def implementation(self, backend: str | None = None) -> tuple[Marked, Function]:
        return self.body, self.kernels[0]


class _GradientOperation(SpecOp):
    derived = True

    @classmethod
    def run_eagerly(cls, *arguments: Any) -> Any:
        op = cls.definition
        outputs, inputs = op.run(arguments), arguments[: len(op.inputs)]
        if mode.grad_enabled and any(tensor is not None and tensor._tracked for tensor in flatten(inputs)):
            DerivedGradNode(op, inputs, outputs, arguments[len(op.inputs) :])
        return op.returned(outputs)


@functools.cache
def gradient_class(op: OpDefinition) -> type[SpecOp]:
    """The op `NAME_grad(inputs, output gradients, attributes, wanted)`, with one result for each input."""
    body, function = op.implementation()
    assert isinstance(body, (Elementwise, Arraywise))
    is_swept = isinstance(body, Elementwise)
    grads = [f"_{op.name}_{index}_grad" for index in range(len(op.outputs))]
    kept = op.attributes[: len(op.attributes) - op.selective]
    swept = [Input(x.name, optional=x.optional, is_list=x.is_list, castable=True) for x in op.inputs]
    gradient = GradientOp(
        op.library,
        f"{op.name}_grad",
        inputs=(
            *(swept if is_swept else op.inputs),
            *(
                Input(name, optional=True, is_list=o.is_list, castable=True)
                for name, o in zip(grads, op.outputs, strict=True)
            ),
        ),
        attributes=(*(Attribute(a.name, a.type, runtime=a.runtime) for a in kept), Attribute("_wanted", "bool[]")),
        outputs=tuple(Output(f"{x.name}_grad", is_list=op.has_lists if is_swept else x.is_list) for x in op.inputs),
        kernels=(Function(None, f"{body.name}_grad", (*function.parameters, *grads)),),
        data_type=tuple(grads) if is_swept else op.data_type,
        selective=True,
        amp="none",
    )
    gradient.forward, gradient.body = op, body
    if isinstance(body, Elementwise):
        gradient.body = _GradientBody(op, body, function)
    fields = {"op_name": f"pd_op.{gradient.name}", "definition": gradient}
    return type(f"{gradient.name}_op", (_GradientOperation,), fields)


class _GradientBody(Elementwise):
    def __init__(self, op: OpDefinition, body: Elementwise, function: Function) -> None:
        masks = {f"p{at}": bool_ for at, name in enumerate(body.parameters) if body.fixed.get(name) is bool_}
        fixed = masks if body.on_complex else {}
        super().__init__(_gradient_body(op, body, function), body.dtypes, fixed, body.check_bounds, body.on_complex)
        self._forward = op, body, function

    @functools.cached_property
    def on_parts(self) -> Elementwise:
        """It is derived only once a call is complex."""
        return Elementwise(_complex_gradient_body(*self._forward), FLOATS, {}, self.check_bounds)


def _gradient_body(op: OpDefinition, body: Elementwise, function: Function) -> FunctionType:
    parameters = [f"p{position}" for position in range(len(function.parameters))]
    grads = [f"g{index}" for index in range(len(op.outputs))]
    return _differentiated(body, parameters, grads, _positions(op, body, function))


def _complex_gradient_body(op: OpDefinition, body: Elementwise, function: Function) -> FunctionType:
    """The parts of a complex gradient are the gradients of the parts. That is the conjugate convention."""
    parameters: list[str] = []
    for position, name in enumerate(body.parameters):
        parameters += [f"p{position}_re", f"p{position}_im"] if body.splits(name) else [f"p{position}"]
    grads = [f"g{index}_{part}" for index in range(len(op.outputs)) for part in ("re", "im")]
    inputs = [
        tuple(at for at, name in enumerate(parameters) if any(name in (f"p{i}{end}" for end in ends) for i in active))
        for active in _positions(op, body, function)
        for ends in (("", "_re"), ("_im",))
    ]
    return _differentiated(body.on_parts, parameters, grads, inputs)


def _positions(op: OpDefinition, body: Elementwise, function: Function) -> list[tuple[int, ...]]:
    """For each input, the parameters through which it has a gradient."""
    found = []
    for spec in op.inputs:
        active = tuple(i for i, p in enumerate(function.parameters) if not isinstance(p, Constant) and p == spec.name)
        fixed = body.fixed.get(body.parameters[active[0]]) if active else None
        found.append(() if fixed and not fixed.is_inexact else active)
    return found


def _differentiated(
    body: Elementwise, parameters: list[str], grads: list[str], inputs: Sequence[tuple[int, ...]]
) -> FunctionType:
    from opsmith.runtime.compiler.differentiate import tangent
    from opsmith.runtime.compiler.slopes import times

    require_unchanged(body.function)
    results = [f"r{index}" for index in range(len(inputs))]
    arguments = [variable(name) for name in parameters]
    namespace: dict[str, object] = {"times": times}
    statements: list[ast.stmt] = []
    for index, (active, result) in enumerate(zip(inputs, results, strict=True)):
        statements.append(assign([result], ast.Constant(-0.0)))  # which, unlike 0.0, vanishes from a sum
        if not active:
            continue
        derivative, slopes = f"by_{index}", f"slopes{index}"
        if len(active) == 1 and active[0] in body._gradients:
            namespace[derivative] = body._gradients[active[0]]
            stated = call(derivative, [*arguments, variable(grads[0])])
            block = [if_not_none(grads[0], [assign([result], stated)])]
        else:
            namespace[derivative] = tangent(body.function, active)
            seeds = [ast.Constant(1.0) for _ in active]
            block = [assign([slopes], call(derivative, [*seeds, *arguments])), *_chain_rule(result, slopes, grads)]
        statements.append(if_not_none(parameters[active[0]], block))
    statements.append(return_variables(results))
    return build_function(f"{body.name}_grad", parameters + grads, statements, namespace)


def _chain_rule(result: str, slopes: str, grads: Sequence[str]) -> list[ast.stmt]:
    """Statements that add each output's slope, times its gradient if it has one, to `result`."""
    statements = []
    for position, grad in enumerate(grads):
        slope = variable(slopes)
        if len(grads) > 1:
            slope = ast.Subscript(slope, ast.Constant(position), ast.Load())
        total = ast.BinOp(variable(result), ast.Add(), call("times", [slope, variable(grad)]))
        statements.append(if_not_none(grad, [assign([result], total)]))
    return statements
