"""An op's `backward` as a `torch.autograd.Function`, from the same generated rules that opsmith itself uses."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd.forward_ad import _set_fwd_grad_enabled

from opsmith.runtime.autograd.node import arrange_grads, fit_gradient, no_gradient
from opsmith.runtime.core.lists import flatten, flatten_like, lengths, regroup
from opsmith.runtime.ir.derived_op import derived_gradients, gradient_class
from opsmith.runtime.ir.spec_op import AttributeField, OperandField, ResultField
from opsmith.torch.rules import Operand, Router, rule_device, unwrap, wrap

if TYPE_CHECKING:
    from opsmith.torch.export import Export


class Gradient:
    """Records calls of one out-of-place op. A call's *values* are its arguments, and then its outputs."""

    def __init__(self, export: Export) -> None:
        self.export, self.op, self.signature = export, export.op, export.signature
        op_class, count, total = export.op_class, len(self.op.inputs), len(self.op.argument_names)
        self._node, self._derived = op_class.grad_node, op_class.derived
        self._saved = range(total) if self._derived else _saved_positions(op_class)
        unread = _shape_only(op_class)
        names = [*self.op.argument_names, *(output.name for output in self.op.outputs)]
        tensors = [at for at in dict.fromkeys(self._saved) if not count <= at < total]
        self._kept = [at for at in tensors if names[at] not in unread]
        self._measured = [at for at in tensors if names[at] in unread]
        self._is_simple = len(self.op.outputs) == 1 and not self.op.has_lists
        self._is_one_launch = self._derived and self._is_simple and not self.signature.unspelled
        methods = {"forward": staticmethod(self._forward), "backward": staticmethod(self._backward)}
        self._function: Any = type(self.op.name, (torch.autograd.Function,), methods)
        # `Function.apply` only adds checks for torch.func, which a plain call has passed already.
        self._apply_plain = vars(torch._C._FunctionBase)["apply"].__get__(None, self._function)

    def record(self, compute: Callable[[Sequence[Any]], Any], arguments: Sequence[Any], *, plain: bool) -> Any:
        apply, inputs = self._apply_plain if plain else self._function.apply, arguments[: self.signature.count]
        if self._is_simple:
            return apply((compute, arguments), *inputs)
        sizes: list[int | None] = []
        flat = apply((compute, arguments, sizes), *flatten(inputs))
        return self.signature.pack(regroup(flat, sizes))

    def record_in_transform(self, compute: Callable[[Sequence[object]], object], arguments: Sequence[object]) -> object:
        """torch.func sends a call through autograd once for each of its levels, and this records it for one."""

        def for_outer_levels(arguments: Sequence[object]) -> object:
            with torch.enable_grad(), _set_fwd_grad_enabled(True):  # a Function's forward pass turns both off
                return compute(arguments)

        with enable_single_level_autograd_function():
            return self.record(for_outer_levels, arguments, plain=True)

    def _forward(self, ctx: Any, call: tuple[Any, ...], *inputs: Any) -> Any:
        arguments = call[1]
        result = call[0](arguments)
        ctx.set_materialize_grads(False)
        ctx.attributes = arguments[self.signature.count :]
        if self._is_simple:
            values = (*arguments, result)
            ctx.save_for_backward(*[values[at] for at in self._kept])
        else:
            outputs = self.signature.unpack(result)
            values, result = (*arguments, *outputs), tuple(flatten(outputs))
            kept = [values[at] for at in self._kept]
            ctx.save_for_backward(*flatten(kept))
            call[2].extend(lengths(outputs))
            ctx.sizes = lengths(arguments[: self.signature.count]), call[2], lengths(kept)
            ctx.outputs = _measure(result)
        ctx.inputs = _measure(inputs)
        if self._measured:
            ctx.measured = [_measure(flatten([values[at]])) for at in self._measured], lengths(values)
        return result

    def _backward(self, ctx: Any, *grads: Any) -> tuple[Any, ...]:
        if all(grad is None for grad in grads):
            return (None,) * len(ctx.needs_input_grad)
        if self._node is None and not self._derived:
            raise no_gradient(self.op)
        saved = ctx.saved_tensors
        router = self.export.router_for((*saved, *grads))
        if router.direct and self._is_one_launch and (found := self._derive(router, ctx, saved, grads[0])):
            return None, *found
        # A gradient has the dtypes that its forward call chose.
        with torch._C._DisableAutocast():
            return None, *router.run(self._apply_rule, ctx, saved, grads)

    def _derive(self, router: Router, ctx: Any, saved: Sequence[Any], grad: Any) -> Sequence[Any] | None:
        """The short way for `backward : auto` with nothing broadcast: one launch, and no rule."""
        for tensor in saved:
            if tensor is not None and (tensor.shape != grad.shape or tensor.is_complex()):
                return None
        attributes = ctx.attributes[: len(ctx.attributes) - self.op.selective]
        found = router.find(gradient_class(self.op)).run((*saved, grad, *attributes, ctx.needs_input_grad[1:]))
        return found if len(saved) > 1 else (found,)

    def _apply_rule(self, ctx: Any, saved: Sequence[Any], flat_grads: Sequence[Any]) -> list[Any]:
        input_sizes, output_sizes, kept_sizes = (None, None, None) if self._is_simple else ctx.sizes
        values = self._restore(ctx, regroup(saved, kept_sizes))
        needed = ctx.needs_input_grad[1:]
        wanted = tuple([any(flag) if isinstance(flag, list) else flag for flag in regroup(needed, input_sizes)])
        grads = regroup([*map(wrap, flat_grads)], output_sizes)
        if not self._is_simple:
            uses = self._node.grads if self._node else ["optional"] * len(grads)
            grads = arrange_grads(self.op, uses, grads, regroup(ctx.outputs, output_sizes), _zeros)
        if self._node is None:
            found: Sequence[Any] = derived_gradients(self.op, wanted, values, grads)
        else:
            found = self._node.backward(wanted, *values, *grads)
        found = found if input_sizes is None else flatten_like(found, input_sizes)
        triples = zip(found, ctx.inputs, needed, strict=True)
        return [self._fitted(grad, like) if grad is not None and needs else None for grad, like, needs in triples]

    def _restore(self, ctx: Any, kept: Sequence[Any]) -> list[Any]:
        count = self.signature.count
        values = dict(zip(self._kept, map(wrap, kept), strict=True))
        values.update(enumerate(self.signature.attributes((None,) * count + tuple(ctx.attributes)), count))
        for index, at in enumerate(self._measured):
            items = [item and _zeros(item) for item in ctx.measured[0][index]]
            values[at] = items[0] if ctx.measured[1][at] is None else items or None
        return [values[at] for at in self._saved]

    def _fitted(self, grad: Any, like: tuple[Any, torch.dtype]) -> Any:
        tensor = unwrap(grad)
        if _surely_equal(tensor.shape, like[0]):
            return tensor.real if tensor.is_complex() and not like[1].is_complex else tensor  # PyTorch casts it back
        return unwrap(fit_gradient(grad, _zeros(like), self.op.name, may_broadcast=True))


def _measure(tensors: Sequence[Any]) -> list[Any]:
    return [None if tensor is None else (tensor.shape, tensor.dtype) for tensor in tensors]


def _zeros(measured: tuple[Any, torch.dtype]) -> Operand:
    """Zeros that take no memory."""
    shape, dtype = measured
    return Operand(torch.zeros((), dtype=dtype, device=rule_device()).expand(shape))


def _surely_equal(a: Sequence[Any], b: Sequence[Any]) -> bool:
    def equal(x: Any, y: Any) -> bool:
        same = x == y
        return same if isinstance(same, bool) else _symbolic_shapes().guard_or_false(same)

    return len(a) == len(b) and all(map(equal, a, b))


@functools.cache
def _symbolic_shapes() -> Any:
    from torch.fx.experimental import symbolic_shapes  # which brings SymPy, and takes a second

    return symbolic_shapes


def _saved_positions(op_class: Any) -> Sequence[int]:
    """Ask the IR class what its gradient takes, with positions standing in for its fields."""
    op = op_class.definition
    count = len(op.inputs)
    operands = [*range(count), *(at for at, spec in enumerate(op.attributes, count) if spec.operand)]
    positions = {}
    for name, field in vars(op_class).items():
        if isinstance(field, OperandField):
            positions[name] = operands[field.index]
        elif isinstance(field, AttributeField):
            positions[name] = op.argument_names.index(field.name)
        elif isinstance(field, ResultField):
            positions[name] = len(op.argument_names) + field.index
    saved: Sequence[int] = op_class.saved(types.SimpleNamespace(**positions))
    return saved


def _shape_only(op_class: Any) -> set[str]:
    """The `no_need_buffer` inputs of the backward entry, which is the one op that the generated node names."""
    ops = op_class.definition.library.ops
    named = inspect.unwrap(op_class.grad_node.backward).__code__.co_names if op_class.grad_node else ()
    return {spec.name for name in named if name in ops for spec in ops[name].inputs if spec.shape_only}
