"""Functions whose gradient is written in Python."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opsmith.runtime.autograd.node import GradNode, any_tracked
from opsmith.runtime.core.lists import flatten, flatten_like, lengths
from opsmith.runtime.core.mode import in_dynamic_mode, mode, no_grad
from opsmith.runtime.planning.copying import copy_of, zeros_view
from opsmith.runtime.tensor import Tensor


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

    def mark_non_differentiable(self, *args: Tensor) -> None:
        """No gradient flows through these outputs."""
        self._constants = args

    def set_materialize_grads(self, value: bool) -> None:
        """Whether an output that got no gradient gives `backward` zeros, which is the default, or None."""
        self._materialize = value


class PyLayer:
    """Define the static methods `forward(ctx, ...)` and `backward(ctx, *grads)`, and call `apply(...)`.

    `backward` takes a gradient for each tensor that `forward` returned, and returns one for each that it was given.
    """

    @classmethod
    def apply(cls: Any, *args: Any, **kwargs: Any) -> Any:
        if not in_dynamic_mode():
            raise NotImplementedError(f"{cls.__name__}: a PyLayer cannot be part of a program; make it an op")
        context, inputs = PyLayerContext(), [value for value in (*args, *kwargs.values()) if _holds_tensors(value)]
        with no_grad():
            result = cls.forward(context, *args, **kwargs)
        if not (mode.grad_enabled and any_tracked(flatten(inputs))):
            return result
        items = list(result) if isinstance(result, (list, tuple)) else [result]
        if any(isinstance(item, (list, tuple, dict)) for item in items):
            raise TypeError(f"{cls.__name__}.forward must return a tensor or a flat tuple or list")
        # Outputs are new objects on memory that no input has, so that giving them a history disturbs no other.
        taken = {tensor._storage for tensor in flatten(inputs)}
        made = [item for item in items if isinstance(item, Tensor)]
        outputs = [copy_of(item) if item._storage in taken else item.detach() for item in made]
        _Node(cls, context, inputs, made, outputs)
        fresh = iter(outputs)
        items = [next(fresh) if isinstance(item, Tensor) else item for item in items]
        if isinstance(result, tuple):
            return tuple(items)
        return items if isinstance(result, list) else items[0]


def _holds_tensors(value: Any) -> bool:
    items = value if isinstance(value, (list, tuple)) and value else [value]
    return all(isinstance(item, Tensor) for item in items)


class _Node(GradNode):
    __slots__ = ("context", "layer", "sizes")

    def __init__(
        self, layer: Any, context: PyLayerContext, inputs: list[Any], made: list[Tensor], outputs: list[Tensor]
    ) -> None:
        self.layer, self.context, self.sizes = layer, context, lengths(inputs)
        given, constants = set(map(id, flatten(inputs))), set(map(id, context._constants))
        returned = {id(old): new for old, new in zip(made, outputs, strict=True) if id(old) not in given}
        super().__init__(flatten(inputs), outputs, [returned.get(id(value), value) for value in context._saved])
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
        found = list(result) if isinstance(result, (list, tuple)) else [result]
        if len(found) == len(self.sizes):
            found = flatten_like(found, self.sizes)
        if len(found) != len(self.edges) or not all(grad is None or isinstance(grad, Tensor) for grad in found):
            raise ValueError(
                f"{self.name}.backward must return a Tensor or None for each of the {len(self.edges)} tensors "
                f"that forward took, got {', '.join(type(grad).__name__ for grad in found)}"
            )
        return found
