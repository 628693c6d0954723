"""What a gradient records of loss scaling, so that it is unscaled once, and by the scale that it was multiplied by."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar, cast

from opsmith.runtime.autograd.node import GradNode
from opsmith.runtime.roles import roles
from opsmith.runtime.tensor import Tensor, TensorBase

G = TypeVar("G", bound=TensorBase)


class Scaled:
    """The gradient is `factor` times too large. `lasting` stands in for this where it enters or leaves a trace."""

    __slots__ = ("factor", "lasting")

    def __init__(self, factor: TensorBase, lasting: Scaled | None = None) -> None:
        self.factor, self.lasting = factor, lasting


class Unscaled:
    """The gradient has been unscaled for an optimizer, whose step `is_pending` until the scaler's next update."""

    __slots__ = ("is_pending", "overflowed")

    def __init__(self, overflowed: Tensor, is_pending: Callable[[], bool]) -> None:
        self.overflowed, self.is_pending = overflowed, is_pending


def scaling_of(grad: TensorBase) -> Scaled | Unscaled | None:
    """None if it is not known, as for a gradient that has been written in place since its step."""
    scaling = grad._scaling
    is_settled = isinstance(scaling, Unscaled) and isinstance(grad, Tensor) and not scaling.is_pending()
    return None if is_settled and grad._writes_at_update != grad._storage.writes else scaling


def lasting_scaling_of(grad: TensorBase) -> Scaled | Unscaled | None:
    """The same, as one of a few objects that a trace can be guarded by."""
    return _lasting(scaling_of(grad))


def _lasting(scaling: Scaled | Unscaled | None) -> Scaled | Unscaled | None:
    return (scaling.lasting or scaling) if isinstance(scaling, Scaled) else scaling


def with_scaling(result: Tensor, as_gradient: Scaled | Unscaled | None, as_loss: Scaled | None) -> Tensor:
    """The result of a trace, with what its value knew of loss scaling."""
    if as_loss is not None:
        return as_scaled_loss(result, as_loss.lasting or as_loss)
    result._scaling, result._writes_at_update = _lasting(as_gradient), result._storage.writes
    return result


def at_scale(grad: G, wanted: Scaled) -> G:
    """A gradient that one of the `wanted` scale can be added to."""
    scaling = scaling_of(grad)
    if scaling is None or scaling is wanted:
        return grad
    factor = wanted.factor.divide(scaling.factor) if isinstance(scaling, Scaled) else wanted.factor
    product = cast(G, grad.multiply(factor))
    return product if product.dtype is grad.dtype else cast(G, roles.cast(product, grad.dtype))


class ScaledLossNode(GradNode):
    """Passes the gradient on, and tells a backward pass that goes through it what its gradients are scaled by."""

    __slots__ = ("__weakref__", "scaling")
    name = "GradScaler.scale"

    def __init__(self, product: Tensor, loss: Tensor, scaling: Scaled) -> None:
        super().__init__([product], [loss], ())
        self.scaling = scaling
        scaled_losses.add(weakref.ref(self, scaled_losses.discard))

    def apply(self, grads: list[Tensor], wanted: tuple[bool, ...], create_graph: bool) -> Sequence[Tensor]:
        return grads


scaled_losses: set[weakref.ref[ScaledLossNode]] = set()  # while it is empty, no graph needs to be searched


def as_scaled_loss(product: Tensor, scaling: Scaled) -> Tensor:
    if not product._tracked:
        return product
    loss = product.detach()
    ScaledLossNode(product, loss, scaling)
    return loss


def scaling_behind(tensors: Iterable[Tensor]) -> Scaled | None:
    """The one scale of the scaled losses that these tensors are computed from."""
    stack = [tensor._edge[0] for tensor in tensors if tensor._edge is not None]
    seen, found = set(stack), set()
    while stack:
        node = stack.pop()
        if isinstance(node, ScaledLossNode):
            found.add(node.scaling)
            continue
        earlier = {edge[0] for edge in node.edges if isinstance(edge, tuple)} - seen
        seen |= earlier
        stack += earlier
    return found.pop() if len(found) == 1 else None
