"""The builder that is active while a function is traced. It notes how the function meets eager tensors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from opsmith.jit.conversion import Recording
from opsmith.runtime.ir import builder
from opsmith.runtime.ir.backward import append_gradients
from opsmith.runtime.ir.builtin import TensorOp
from opsmith.runtime.ir.core import Operation, Program, Value
from opsmith.runtime.mode import no_grad
from opsmith.runtime.roles import roles
from opsmith.runtime.tensor import ZEROED, Tensor


class Tracer(builder.Builder):
    """While it is active, the `grad` of an eager tensor that the function touches is a value of the program."""

    makes_variables = False

    def __init__(self) -> None:
        self.program, self.recording = Program(), Recording()
        self.outer: dict[Value, Tensor] = {}  # the tensor behind each feed and each captured value
        self.initial_grads: dict[Tensor, Any] = {}
        self.grad_feeds: dict[Tensor, Value] = {}
        self.ran_backward = False

    def capture(self, tensor: Tensor) -> Operation:
        op = TensorOp(tensor)
        self.outer[op.result(0)] = tensor
        return op

    def before_host_access(self) -> None:
        raise TypeError(
            "inside to_static, Python cannot read or write a tensor's elements, since later calls would not repeat it"
        )

    def before_gradient_access(self, tensors: Iterable[Tensor], owner: object = None) -> None:
        if builder.current_block().parent is not None:
            raise NotImplementedError("to_static: gradients cannot be used or updated under a tensor condition")
        if owner is not None:
            self.recording.watch(owner)
        for tensor in (tensor for tensor in tensors if tensor not in self.initial_grads):
            self.initial_grads[tensor] = tensor._grad
            if isinstance(tensor._grad, Tensor):  # it is another tensor at each call
                name = f"grad_{len(self.grad_feeds)}"
                tensor._grad = self.grad_feeds[tensor] = builder.feed(name, tensor._grad.meta)

    def gradient_of(self, value: Value) -> Any:
        return self.outer[value].grad if value in self.outer else None

    def backward(self, loss: Value, seed: Any) -> None:
        if not loss._tracked:
            raise RuntimeError("backward: this tensor does not depend on any tensor with stop_gradient=False")
        self.before_gradient_access(())
        sources = [value for value, tensor in self.outer.items() if tensor._tracked]
        grads = append_gradients([loss], sources, [None if seed is None else builder.adopt(seed)])
        self.ran_backward = True
        for tensor, grad in ((self.outer[value], grad) for value, grad in zip(sources, grads, strict=True)):
            if grad is None:
                continue
            if not tensor.is_leaf or tensor._hooks:
                why = "has a hook" if tensor._hooks else "was computed outside"
                raise NotImplementedError(f"to_static: backward() inside the function reaches a tensor that {why}")
            self.before_gradient_access([tensor])
            with no_grad():
                is_first = tensor._grad is None or tensor._grad is ZEROED
                tensor._grad = roles.copy(grad) if is_first else roles.add(tensor._grad, grad)

    def restore_gradients(self) -> dict[Tensor, Any]:
        """Put the gradients back as they were, and return what the function left in them."""
        final = {tensor: tensor._grad for tensor in self.initial_grads}
        for tensor, grad in self.initial_grads.items():
            tensor._grad = grad
        return final
