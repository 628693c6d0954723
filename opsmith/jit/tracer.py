"""The builder that is active while a function is traced. It notes how the function meets eager tensors."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, cast

from opsmith.jit.conversion import Recording
from opsmith.jit.conversion.errors import refusal
from opsmith.jit.sharing import Sharing
from opsmith.jit.tracking import is_doubtful
from opsmith.runtime.autograd.engine import reduce_gradients
from opsmith.runtime.autograd.scaling import Scaled, Unscaled, at_scale, scaling_of
from opsmith.runtime.autograd.selected_rows import Rows, add_gradients
from opsmith.runtime.core.gradient_lock import gradient_lock
from opsmith.runtime.core.meta import Meta
from opsmith.runtime.core.mode import mode, no_grad
from opsmith.runtime.core.roles import roles
from opsmith.runtime.ir import builder
from opsmith.runtime.ir.aliases import nested
from opsmith.runtime.ir.builtin import CombineOp, TensorOp
from opsmith.runtime.ir.core import Operation, Program, Value
from opsmith.runtime.ir.gradients.backward import append_gradients
from opsmith.runtime.ir.gradients.history import inputs_of, outputs_of
from opsmith.runtime.ir.gradients.presence import Flags, any_of, either
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.tensor import ZEROED, Tensor, TensorBase, as_gradient_of


class Tracer(builder.Builder):
    """While it is active, the `grad` of an eager tensor that the function touches is a value of the program."""

    makes_variables = False

    def __init__(self) -> None:
        self.program, self.recording = Program(), Recording()
        self.outer: dict[Value, Tensor] = {}  # the tensor behind each feed and each captured value
        self.tracks: dict[Value, bool] = {}  # whether each of those needs a gradient, as the function last had it
        self.initial_grads: dict[Tensor, Any] = {}
        self.named: set[Tensor] = set()  # those of them that the function has reached other than through a value
        self.differentiated_for: set[Value] = set()  # the outer values that `opsmith.grad` was asked about
        self.grad_feeds: dict[Tensor, list[Value]] = {}  # a gradient, or its indices and values
        # What stands for each scale that a gradient comes in with, and for each scaler's present one.
        self.scalings: dict[object, Scaled] = {}
        self.ran_backward = False
        self.receivers: dict[Value, Tensor] = {}  # the outer leaves that a backward() has given a gradient
        self.needs_eager_mode = False  # whether Python has got a gradient that no value of a program can stand for
        self.required: list[tuple[Value, str]] = []  # flags that must be true, and the error if one is not
        self._presence_when_cleared: dict[Tensor, Flags] = {}
        self._leaf_grads: dict[Value, Value] = {}  # of the leaves that the function made itself
        self._spent: set[Operation] = set()  # those that a backward() has passed through for good

    def capture(self, tensor: Tensor) -> Operation:
        op = TensorOp(tensor)
        if not tensor._follows:
            self.program._bind_to(tensor._layout.backend, op.describe())
        self.stand_in(op.result(0), tensor)
        return op

    def stand_in(self, value: Value, tensor: Tensor) -> None:
        self.outer[value] = tensor
        self.tracks[value] = value._tracked = tensor._tracked

    def reuse(self, tensor: Tensor, value: Value) -> None:
        if mode.grad_enabled and self.tracks.get(value, tensor._tracked) != tensor._tracked:
            value._tracked = tensor._tracked
            self.flag_changed(value)

    def after_rollback(self) -> None:
        for value in [value for value in self.outer if value.program is None]:
            del self.outer[value], self.tracks[value]

    def flag_changed(self, value: Value) -> None:
        """A value has one `stop_gradient` for all its uses, while in eager mode each use keeps the one that it met."""
        for op in value.all_used_ops():
            for user in op.result(0).all_used_ops() if isinstance(op, CombineOp) else [op]:
                is_open = user not in self._spent and getattr(user, "_records", True)
                if is_open and any(x is not None and x._tracked for x in outputs_of(user)):
                    raise refusal(
                        "stop_gradient of a tensor has changed since an earlier use, whose gradient is still to come; "
                        "use detach() instead"
                    )
        if value in self.tracks:
            self.tracks[value] = value._tracked

    def before_flag_access(self, value: Value) -> None:
        """Python code is about to read a value's `stop_gradient`, or to clear it."""
        self.needs_eager_mode |= value not in self.outer and is_doubtful(value)

    def sources(self) -> list[Value]:
        return [value for value, tracked in self.tracks.items() if tracked]

    def before_host_access(self) -> None:
        raise TypeError(
            "inside to_static, Python cannot read or write a tensor's elements, since later calls would not repeat it"
        )

    def before_gradient_access(self, tensors: Iterable[Tensor], owner: object = None) -> None:
        if builder.current_block().parent is not None:
            raise NotImplementedError("to_static: gradients cannot be used or updated under a tensor condition")
        if owner is not None:
            self.recording.watch(owner)
        for tensor in tensors:
            self.named.add(tensor)
            self._presence_when_cleared[tensor] = self.presence_of(tensor)  # clearing makes zeros only of a gradient
            if tensor in self.initial_grads:
                continue
            if not self.initial_grads:
                gradient_lock.acquire()  # until `restore_gradients`, since no other thread may see a value in a `grad`
            self.initial_grads[tensor] = tensor._grad
            if isinstance(tensor._grad, Tensor):  # it is another tensor at each call
                fed = self._feed_gradient(tensor)
                fed._scaling, tensor._grad = self._fed(scaling_of(tensor._grad)), fed

    def _feed_gradient(self, tensor: Tensor) -> TensorBase:
        name, grad = f"grad_{len(self.grad_feeds)}", tensor._grad
        if grad._rows is None:
            self.grad_feeds[tensor] = [builder.feed(name, grad.meta)]
            return self.grad_feeds[tensor][0]
        indices = builder.feed(f"{name}_indices", Meta([-1], "int64"))
        values = builder.feed(name, Meta([-1, *grad.shape[1:]], grad.dtype))
        self.grad_feeds[tensor] = [indices, values]
        return Rows(cast(Tensor, indices), cast(Tensor, values), grad.shape[0]).as_tensor()

    def _fed(self, scaling: Scaled | Unscaled | None) -> Scaled | Unscaled | None:
        if not isinstance(scaling, Scaled):
            return scaling
        if scaling not in self.scalings:
            self.scalings[scaling] = Scaled(builder.feed(f"grad_scale_{len(self.grad_feeds)}", scaling.factor.meta))
        return self.scalings[scaling]

    @contextlib.contextmanager
    def _through(self, value: Value) -> Iterator[Tensor]:
        """The tensor behind an outer value, for an access that does not make it one of `named`."""
        was_named = (tensor := self.outer[value]) in self.named
        yield tensor
        if not was_named:
            self.named.discard(tensor)

    def presence_of(self, tensor: Tensor) -> Flags:
        """The flags without which the tensor's `grad` is None."""
        if tensor._grad is ZEROED:
            return self._presence_when_cleared.get(tensor, ())
        return tensor._grad.presence if isinstance(tensor._grad, Value) else ()

    def before_gradient_read(self, tensor: Tensor) -> None:
        self.before_presence_test(self.gradient_for_update(tensor))

    def gradient_for_update(self, tensor: Tensor) -> Tensor | Value | None:
        self.before_gradient_access([tensor])
        if tensor._grad is ZEROED:
            with no_grad():
                zeros = as_gradient_of(tensor, roles.full_like(tensor, 0.0))
            zeros.presence, tensor._grad = self.presence_of(tensor), zeros
        grad: Tensor | Value | None = tensor._grad
        return grad

    def before_presence_test(self, grad: Tensor | Value | None) -> None:
        self.needs_eager_mode |= isinstance(grad, Value) and bool(grad.presence)

    def before_grad(self, outputs: Sequence[Value], inputs: Sequence[Value]) -> None:
        self.differentiated_for.update(value for value in inputs if value in self.outer)
        if results := [value for value in inputs if value.op is not None and value.op._blocks]:
            sharing = Sharing(self.program.global_block())
            self.needs_eager_mode |= any(sharing.is_bypassed(value, outputs) for value in results)

    def require_presence(self, grad: Value, message: str) -> None:
        if grad.presence:
            self.required.append((any_of(grad.presence), message))
            grad.presence = ()

    def gradient_of(self, value: Value) -> Any:
        if value in self.outer:
            with self._through(value) as tensor:
                return tensor.grad
        self.before_presence_test(grad := self._leaf_grads.get(value))
        return grad

    def clear_gradient(self, value: Value, set_to_zero: bool) -> None:
        if value in self.outer:
            with self._through(value) as tensor:
                tensor.clear_gradient(set_to_zero)
        elif (grad := self._leaf_grads.pop(value, None)) is not None and set_to_zero:
            self._leaf_grads[value] = roles.full_like(grad, 0.0)

    def backward(self, loss: Value, seed: Any, retain_graph: bool = False) -> None:
        if not loss._tracked:
            raise RuntimeError("backward: this tensor does not depend on any tensor with stop_gradient=False")
        self.before_gradient_access(())
        ops = self.program.global_block().ops
        sources = self.sources() + own_leaves(ops)
        grads = append_gradients([loss], sources, [None if seed is None else builder.adopt(seed)])
        self.ran_backward = True
        if not retain_graph:
            self._spent.update(_behind(loss, ops))
        scalings: dict[Tensor, Scaled | Unscaled | None] = {}
        for value, grad in zip(sources, grads, strict=True):
            if grad is None:
                continue
            if (tensor := self.outer.get(value)) is None:
                with no_grad():
                    old = self._leaf_grads.get(value)
                    total = grad._map_values(roles.copy) if old is None else add_gradients(old, grad)
                    self._leaf_grads[value] = cast(Value, total)
                continue
            if not tensor.is_leaf or tensor._hooks:
                why = "has a hook" if tensor._hooks else "was computed outside"
                raise refusal(f"backward() inside a to_static function reaches a tensor that {why}")
            self.receivers[value] = tensor
            with self._through(value):
                self.before_gradient_access([tensor])
            with no_grad():
                scaling, grad = grad._scaling, as_gradient_of(tensor, grad)
                old, presence = tensor._grad, self.presence_of(tensor)
                if isinstance(scaling, Scaled) and isinstance(old, Value):
                    old = at_scale(old, scaling)
                scalings[tensor] = scaling
                is_first = old is None or old is ZEROED
                tensor._grad = grad._map_values(roles.copy) if is_first else add_gradients(old, grad)
                tensor._grad.presence = grad.presence if old is None else either([presence, grad.presence])
        reached = (value for value, grad in zip(sources, grads, strict=True) if grad is not None)
        reduce_gradients(self.outer[value] for value in reached if value in self.outer)
        for tensor, scaling in scalings.items():
            tensor._grad._scaling = scaling

    def restore_gradients(self) -> dict[Tensor, Any]:
        """Put the gradients back as they were, and return what the function left in them."""
        final = {tensor: tensor._grad for tensor in self.initial_grads}
        for tensor, grad in self.initial_grads.items():
            tensor._grad = grad
        if self.initial_grads:
            gradient_lock.release()
        return final


def own_leaves(ops: list[Operation]) -> list[Value]:
    """The results that were given stop_gradient=False."""
    return [
        value
        for op in ops
        if isinstance(op, SpecOp) and not op.inplace
        if not (op._records and any(x is not None and x._tracked for x in inputs_of(op)))
        for value in outputs_of(op)
        if value is not None and value._tracked
    ]


def _behind(loss: Value, ops: list[Operation]) -> Iterator[Operation]:
    """The operations that the gradient of `loss` passes through."""
    reached = {loss}
    for op in reversed(ops):
        if not reached.isdisjoint(outputs_of(op)):
            reached.update(x for x in inputs_of(op) if x is not None and x._tracked)
            yield from nested(op)
