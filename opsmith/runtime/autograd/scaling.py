"""What a gradient records of loss scaling, so that it is unscaled once, and by the scale that it was multiplied by."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from typing import TypeVar, cast

from opsmith.runtime.autograd.node import GradNode
from opsmith.runtime.core.roles import roles
from opsmith.runtime.tensor import Tensor, TensorBase

G = TypeVar("G", bound=TensorBase)
K = TypeVar("K", bound=Hashable)


class Scaled:
    """The gradient is `factor` times too large."""

    __slots__ = ("factor",)

    def __init__(self, factor: TensorBase) -> None:
        self.factor = factor


class Unscaled:
    """The gradient has been unscaled for an optimizer, whose step `is_pending` until the scaler's next update."""

    __slots__ = ("is_pending", "overflowed")

    def __init__(self, overflowed: Tensor, is_pending: Callable[[], bool]) -> None:
        self.overflowed, self.is_pending = overflowed, is_pending


def scaling_of(grad: TensorBase) -> Scaled | Unscaled | None:
    """None if it is not known, as for a gradient that has been written in place since its step."""
    scaling = grad._scaling
    is_settled = isinstance(scaling, Unscaled) and isinstance(grad, Tensor) and not scaling.is_pending()
    return None if is_settled and grad._writes_at_update != grad.inplace_version else scaling


def with_scaling(result: Tensor, scaling: Scaled | Unscaled | None, *, is_loss: bool) -> Tensor:
    """The result of a trace, with what its value knew of loss scaling."""
    if is_loss and isinstance(scaling, Scaled):
        return as_scaled_loss(result, scaling)
    result._scaling, result._writes_at_update = scaling, result._storage.writes
    return result


def at_scale(grad: G, wanted: Scaled) -> G:
    """A gradient that one of the `wanted` scale can be added to."""
    scaling = scaling_of(grad)
    if scaling is None or scaling is wanted:
        return grad
    factor = wanted.factor.divide(scaling.factor) if isinstance(scaling, Scaled) else wanted.factor

    def multiplied(values: Tensor) -> Tensor:
        product = values.multiply(factor)
        return product if product.dtype is values.dtype else cast(Tensor, roles.cast(product, values.dtype))

    return cast(G, grad._map_values(multiplied))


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


class ScalingNode(ScaledLossNode):
    """Stands for the product with the scale as well, which spares an eager step the nodes of its ops."""

    __slots__ = ()

    def apply(self, grads: list[Tensor], wanted: tuple[bool, ...], create_graph: bool) -> Sequence[Tensor]:
        return [grads[0].multiply(self.scaling.factor)]


scaled_losses: set[weakref.ref[ScaledLossNode]] = set()  # while it is empty, no graph needs to be searched


def as_scaled_loss(product: Tensor, scaling: Scaled) -> Tensor:
    if not product._tracked:
        return product
    loss = product.detach()
    ScaledLossNode(product, loss, scaling)
    return loss


def scalings_behind(tensors: Iterable[Tensor], targets: Iterable[K]) -> dict[K, Scaled]:
    """The scale of the gradient that these tensors send to each leaf or edge, if it comes through a scaled loss."""
    roots = [tensor._edge or tensor for tensor in tensors]
    if len(roots) == 1 and isinstance(roots[0], tuple) and isinstance(roots[0][0], ScaledLossNode):
        return dict.fromkeys(targets, roots[0][0].scaling)
    edges = _edges_behind(roots, past_losses=False)
    losses = {edge[0] for edge in edges if isinstance(edge, tuple) and isinstance(edge[0], ScaledLossNode)}
    scalings = {loss.scaling for loss in losses}
    if len(scalings) == 1 and all(isinstance(edge, tuple) for edge in edges):
        return dict.fromkeys(targets, scalings.pop())
    reached = [(loss.scaling, _edges_behind(loss.edges, past_losses=True)) for loss in losses]
    return scalings_of(targets, reached, lambda a, b: float(a.factor) == float(b.factor))


def scalings_of(
    targets: Iterable[K],
    reached: Sequence[tuple[Scaled, Container[object]]],
    are_equal: Callable[[Scaled, Scaled], bool] = operator.is_,
) -> dict[K, Scaled]:
    """For each target, the one scale of the losses whose gradients reach it."""
    found: dict[K, Scaled] = {}
    for target in targets if reached else ():
        for scaling in (scaling for scaling, behind in reached if target in behind):
            if found.setdefault(target, scaling) is not scaling and not are_equal(found[target], scaling):
                raise RuntimeError(
                    "one backward pass would add up gradients of different loss scales, which could not be unscaled; "
                    "scale the losses with one GradScaler and no update() between, or call backward() on each"
                )
    return found


def _edges_behind(edges: Iterable[object], *, past_losses: bool) -> set[object]:
    stack = list(seen := set(edges) - {None})
    while stack:
        edge = stack.pop()
        if isinstance(edge, tuple) and (past_losses or not isinstance(edge[0], ScaledLossNode)):
            earlier = set(edge[0].edges) - seen - {None}
            seen |= earlier
            stack += earlier
    return seen
