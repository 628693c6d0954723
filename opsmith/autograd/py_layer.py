"""Functions whose gradient is written in Python."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast

from opsmith import _C_ops
from opsmith.runtime.autograd.node import GradNode, any_tracked
from opsmith.runtime.core.lists import flatten, flatten_like, lengths
from opsmith.runtime.core.mode import in_dynamic_mode, mode, no_grad
from opsmith.runtime.ir.builder import adopt
from opsmith.runtime.planning.copying import copy_of, zeros_view
from opsmith.runtime.tensor import Tensor, TensorBase

if TYPE_CHECKING:
    from opsmith.runtime.ir.core import Value
    from opsmith.runtime.ir.spec_op import SpecOp

    T = TypeVar("T")

    class Definition(Protocol):
        """A subclass of `PyLayer`."""

        __name__: str
        forward: Callable[..., object]
        backward: Callable[..., object]

    class _Call(Protocol):
        def __call__(self, function: Callable[..., T], /, *args: object, **kwargs: object) -> T: ...


class PyLayerContext:
    """Carries tensors, and any attributes that are set on it, from `forward` to `backward`."""

    def __init__(self) -> None:
        self._saved: Sequence[Any] = ()
        self._constants: Sequence[Any] = ()
        self._materialize = True

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep these for `backward`, which then raises if one has been changed in place."""
        self._saved = tensors

    def saved_tensor(self) -> tuple[Any, ...]:
        return tuple(self._saved)

    @property
    def saved_tensors(self) -> tuple[Tensor | None, ...]:
        return self.saved_tensor()

    def mark_not_inplace(self, *args: Tensor) -> None:
        """An input that `forward` returns is copied in any case."""

    def mark_non_differentiable(self, *args: Tensor) -> None:
        """No gradient flows through these outputs."""
        self._constants = args

    def set_materialize_grads(self, value: bool) -> None:
        """Whether an output that got no gradient gives `backward` zeros, which is the default, or None.

        In a program it is always zeros.
        """
        self._materialize = value


class PyLayer:
    """Define the static methods `forward(ctx, ...)` and `backward(ctx, *grads)`, and call `apply(...)`.

    `backward` takes a gradient for each tensor that `forward` returned, and returns one for each that it was given.
    """

    @classmethod
    def apply(cls: Any, *args: Any, **kwargs: Any) -> Any:
        return run(cls, operator.call, holds_tensors, args, kwargs)


def run(
    layer: Definition,
    call: _Call,
    is_input: Callable[[object], bool],
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> object:
    """`to_static` has its own ways to call the user's code, and to tell tensors from the numbers that it traces."""
    context, inputs = call(PyLayerContext), [value for value in (*args, *kwargs.values()) if is_input(value)]
    with no_grad():
        result = call(layer.forward, context, *args, **kwargs)
    if not (mode.grad_enabled and any_tracked(flatten(inputs))):
        return result
    items = list(result) if isinstance(result, (list, tuple)) else [result]
    if any(isinstance(item, (list, tuple, dict)) for item in items):
        raise TypeError(f"{layer.__name__}.forward must return a tensor or a flat tuple or list")
    made = [cast(Tensor, item) for item in items if is_input(item)]
    if in_dynamic_mode():
        # Outputs are new objects on memory that no input has, so that giving them a history disturbs no other.
        taken = {tensor._storage for tensor in flatten(inputs)}
        outputs = [copy_of(item) if item._storage in taken else item.detach() for item in made]
        _Node(layer, context, inputs, made, outputs)
    else:
        outputs = _append(layer, call, context, inputs, made) if made else []
    fresh = iter(outputs)
    items = [next(fresh) if is_input(item) else item for item in items]
    if isinstance(result, tuple):
        return tuple(items)
    return items if isinstance(result, list) else items[0]


def holds_tensors(value: object) -> bool:
    items = value if isinstance(value, (list, tuple)) and value else [value]
    return all(isinstance(item, TensorBase) for item in items)


def _with_outputs(
    saved: Sequence[object], inputs: Sequence[object], made: Sequence[Tensor], outputs: Sequence[TensorBase]
) -> list[object]:
    """A saved result stands for the output, so that a gradient of the second order can follow it."""
    given = set(map(id, flatten(inputs)))
    returned = {id(old): new for old, new in zip(made, outputs, strict=True) if id(old) not in given}
    return [returned.get(id(value), value) for value in saved]


def _input_grads(name: str, result: object, sizes: Sequence[int | None]) -> list[TensorBase | None]:
    found = list(result) if isinstance(result, (list, tuple)) else [result]
    if len(found) == len(sizes):
        found = flatten_like(found, sizes)
    count = sum(1 if size is None else size for size in sizes)
    if len(found) != count or not all(grad is None or isinstance(grad, TensorBase) for grad in found):
        raise ValueError(
            f"{name}.backward must return a Tensor or None for each of the {count} tensors "
            f"that forward took, got {', '.join(type(grad).__name__ for grad in found)}"
        )
    return cast("list[TensorBase | None]", found)


def _append(
    layer: Definition, call: _Call, context: PyLayerContext, inputs: Sequence[object], made: list[Tensor]
) -> list[Tensor]:
    """In a program `forward` has left ordinary ops, which one more joins to the inputs by the stated gradient."""
    from opsmith.runtime.ir.gradients.stated import StatedGradient

    def build(outputs: list[Value], grads: list[Value]) -> list[Value | None]:
        context._saved = _with_outputs(context._saved, inputs, made, outputs)
        result = call(layer.backward, context, *[grad.clone() for grad in grads])
        return cast("list[Value | None]", _input_grads(layer.__name__, result, lengths(inputs)))

    gradient = StatedGradient(list(map(adopt, made)), build)
    outputs = _C_ops.pylayer(made, [*flatten(inputs), *gradient.reads])
    split = adopt(outputs[0]).get_defining_op()
    cast("SpecOp", split.operand(0).source().op)._stated_gradient = gradient
    for old, new in zip(made, outputs, strict=True):
        new.stop_gradient |= any(old is constant for constant in context._constants)
    return outputs


class _Node(GradNode):
    __slots__ = ("context", "layer", "sizes")

    def __init__(
        self,
        layer: Definition,
        context: PyLayerContext,
        inputs: Sequence[object],
        made: list[Tensor],
        outputs: list[Tensor],
    ) -> None:
        self.layer, self.context, self.sizes = layer, context, lengths(inputs)
        constants = set(map(id, context._constants))
        super().__init__(flatten(inputs), outputs, _with_outputs(context._saved, inputs, made, outputs))
        for old, new in zip(made, outputs, strict=True):
            if id(old) in constants:
                new._edge, new._tracked = None, False
        context._saved = context._constants = ()

    @property
    def name(self) -> str:
        return str(self.layer.__name__)

    def apply(self, grads: list[Any], wanted: tuple[bool, ...], create_graph: bool) -> Sequence[Any]:
        if self.context._materialize:
            zeros = [layout and zeros_view(layout) for layout in self.layouts]
            grads = [zero if grad is None else grad for grad, zero in zip(grads, zeros, strict=True)]
        self.context._saved = self.restore(create_graph)
        try:  # a gradient may be shared with other edges, and `backward` may write to it
            result = self.layer.backward(self.context, *[grad if grad is None else grad.clone() for grad in grads])
        finally:
            self.context._saved = ()
        return _input_grads(self.name, result, self.sizes)
