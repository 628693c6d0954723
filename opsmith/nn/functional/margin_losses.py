"""Losses that ask for a margin between scores or distances. `reduction` is "mean", "sum" or "none" throughout."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TypeAlias

from opsmith import _C_ops, tensor
from opsmith.nn.argument_types import Reduction
from opsmith.nn.functional.loss import NO_LABEL, check_same_shape, composed_loss
from opsmith.nn.functional.norm import pairwise_distance
from opsmith.runtime.core.meta import shapes_agree
from opsmith.runtime.eager.placement import place_of
from opsmith.runtime.tensor import Tensor
from opsmith.tensor.reduction import cast_if

__all__ = [
    "cosine_embedding_loss",
    "hinge_embedding_loss",
    "margin_ranking_loss",
    "multi_label_margin_loss",
    "multi_label_soft_margin_loss",
    "multi_margin_loss",
    "soft_margin_loss",
    "triplet_margin_loss",
    "triplet_margin_with_distance_loss",
]

Distance: TypeAlias = Callable[[Tensor, Tensor], Tensor]

_LEAST_SQUARE = 1e-11  # is added to a squared norm that divides


def margin_ranking_loss(
    input: Tensor,
    other: Tensor,
    label: Tensor,
    margin: float = 0.0,
    reduction: Reduction = "mean",
    name: str | None = None,
) -> Tensor:
    """`max(0, margin - label * (input - other))`, for labels of 1 where input should be the larger, and else -1."""

    def losses(input: Tensor, other: Tensor, label: Tensor) -> Tensor:
        return _C_ops.relu((other - input) * label + margin)

    return composed_loss("margin_ranking_loss", losses, reduction, name, input, other, label)


def _by_label(label: Tensor, if_alike: Tensor, if_unlike: Tensor) -> Tensor:
    return _C_ops.where(label == 1, if_alike, _C_ops.where(label == -1, if_unlike, _C_ops.full_like(if_alike, 0)))


def hinge_embedding_loss(
    input: Tensor, label: Tensor, margin: float = 1.0, reduction: Reduction = "mean", name: str | None = None
) -> Tensor:
    """input, a distance, where the label is 1, and `max(0, margin - input)` where it is -1."""

    def losses(input: Tensor) -> Tensor:
        return _by_label(label, input, _C_ops.relu(margin - input))

    return composed_loss("hinge_embedding_loss", losses, reduction, name, input)


def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    label: Tensor,
    margin: float = 0,
    reduction: Reduction = "mean",
    name: str | None = None,
) -> Tensor:
    """With c for the cosine of two rows, `1 - c` where the label is 1, and `max(0, c - margin)` where it is -1."""
    check_same_shape("cosine_embedding_loss", input1=input1, input2=input2)
    if input1.ndim > 2 or input1.dtype.kind != "float" or label.ndim != 1:
        raise ValueError("cosine_embedding_loss: the inputs must be float vectors or matrices, and label a vector")

    def losses(a: Tensor, b: Tensor) -> Tensor:
        a_inverse, b_inverse = (_C_ops.rsqrt((x * x).sum(-1) + _LEAST_SQUARE) for x in (a, b))
        cosine = (a * b).sum(-1) * a_inverse * b_inverse
        return _by_label(label, 1 - cosine, _C_ops.relu(cosine - margin))

    return composed_loss("cosine_embedding_loss", losses, reduction, name, input1, input2)


def triplet_margin_with_distance_loss(
    input: Tensor,
    positive: Tensor,
    negative: Tensor,
    distance_function: Distance | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: Reduction = "mean",
    name: str | None = None,
) -> Tensor:
    """`max(0, d(input, positive) - d(input, negative) + margin)`, where d is `pairwise_distance` by default.

    With `swap`, `d(positive, negative)` stands in for the second distance where it is smaller (Balntas et al., 2016).
    """
    caller, distance = "triplet_margin_with_distance_loss", distance_function or pairwise_distance

    def checked(x: Tensor, y: Tensor) -> Tensor:
        found = distance(x, y)
        if isinstance(found, Tensor) and (found < 0).any():
            raise ValueError(f"{caller}: distance_function has given a negative distance")
        return found

    return _triplet_loss(caller, input, positive, negative, checked, margin, swap, reduction, name)


def triplet_margin_loss(
    input: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    epsilon: float = 1e-06,
    swap: bool = False,
    reduction: Reduction = "mean",
    name: str | None = None,
) -> Tensor:
    """`triplet_margin_with_distance_loss`, with this `p` and `epsilon` for `pairwise_distance`."""
    distance = functools.partial(pairwise_distance, p=p, epsilon=epsilon)
    return _triplet_loss("triplet_margin_loss", input, positive, negative, distance, margin, swap, reduction, name)


def _triplet_loss(
    caller: str,
    input: Tensor,
    positive: Tensor,
    negative: Tensor,
    distance: Distance,
    margin: float,
    swap: bool,
    reduction: Reduction,
    name: str | None,
) -> Tensor:
    check_same_shape(caller, input=input, positive=positive, negative=negative)
    if margin < 0:
        raise ValueError(f"{caller}: margin cannot be negative, got {margin}")
    near, far = distance(input, positive), distance(input, negative)
    if swap:
        far = _C_ops.minimum(far, distance(positive, negative))
    return composed_loss(caller, lambda near, far: _C_ops.relu(near - far + margin), reduction, name, near, far)


def soft_margin_loss(input: Tensor, label: Tensor, reduction: Reduction = "mean", name: str | None = None) -> Tensor:
    """`log(1 + exp(-label * input))`, for labels of 1 and -1."""
    check_same_shape("soft_margin_loss", input=input, label=label)

    def losses(input: Tensor) -> Tensor:
        return -_C_ops.logsigmoid(cast_if(label, input.dtype) * input)

    return composed_loss("soft_margin_loss", losses, reduction, name, input)


def multi_label_soft_margin_loss(
    input: Tensor, label: Tensor, weight: Tensor | None = None, reduction: Reduction = "mean", name: str | None = None
) -> Tensor:
    """A sample's loss is the mean, over the classes on the last axis, of `binary_cross_entropy_with_logits`."""
    check_same_shape("multi_label_soft_margin_loss", input=input, label=label)

    def losses(input: Tensor, weight: Tensor | None) -> Tensor:
        terms = _C_ops.bce_with_logits(input, cast_if(label, input.dtype), None)
        return _C_ops.mean(terms if weight is None else terms * weight, [-1])

    return composed_loss("multi_label_soft_margin_loss", losses, reduction, name, input, weight)


def _classes(input: Tensor) -> Tensor:
    return _C_ops.cumsum(_C_ops.full_like(input.detach().sum(0), 1, "int64")) - 1  # their number may be unknown


def multi_margin_loss(
    input: Tensor,
    label: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    reduction: Reduction = "mean",
    name: str | None = None,
) -> Tensor:
    """For each row x with its label y, the sum of `max(0, margin - x[y] + x[i]) ** p` over the other classes i.

    That is divided by the number of classes, and multiplied by `weight[y]`.
    """
    if input.ndim != 2 or not shapes_agree(tuple(label.shape[:1]), tuple(input.shape[:1])):
        raise ValueError(f"multi_margin_loss: label {label.shape} needs a class for each row of input {input.shape}")
    if weight is not None and not shapes_agree(tuple(weight.shape[:1]), tuple(input.shape[1:])):
        raise ValueError(f"multi_margin_loss: weight must have shape {input.shape[1:]}, got {weight.shape}")

    def losses(input: Tensor, weight: Tensor | None) -> Tensor:
        column = label.flatten().unsqueeze(1)
        hinges = _C_ops.relu(input + (margin + _C_ops.nll_loss(input, column, None, NO_LABEL, "none")))
        is_label = _classes(input).astype(label.dtype) == column
        means = _C_ops.mean(tensor.where(is_label, 0.0, hinges if p == 1 else hinges**p), [1])
        return means if weight is None else means * _C_ops.index_select(weight.flatten(), label.flatten())

    return composed_loss("multi_margin_loss", losses, reduction, name, input, weight)


def multi_label_margin_loss(
    input: Tensor, label: Tensor, reduction: Reduction = "mean", name: str | None = None
) -> Tensor:
    """For each row x, the sum of `max(0, 1 - x[y] + x[i])` over its labels y and the other classes i.

    That is divided by the number of classes. A row of label lists classes up to its first -1.
    """
    if input.ndim != 2 or label.ndim != 2 or not shapes_agree(tuple(input.shape[:1]), tuple(label.shape[:1])):
        raise ValueError(f"multi_label_margin_loss: input {input.shape} and label {label.shape} need the same rows")
    if isinstance(label, Tensor) and ((label < -1) | (label >= input.shape[1])).any():
        raise ValueError(f"multi_label_margin_loss: a label must be from -1 to {input.shape[1] - 1}")

    def losses(input: Tensor) -> Tensor:
        listed = _C_ops.nonzero(_C_ops.cumsum((label == -1).astype("int64"), 1) == 0)
        rows, targets = listed[:, 0], _C_ops.gather_nd(label, listed).astype("int64")
        zero = _C_ops.full((), 0, input.dtype, place_of(input))
        is_other = _C_ops.index_put(_C_ops.full_like(input, 1), [rows, targets], zero) > 0
        scores = _C_ops.index_select(input, rows)
        hinges = _C_ops.relu(scores + (1 - _C_ops.index_sample(scores, targets.unsqueeze(1))))
        means = _C_ops.mean(_C_ops.where(_C_ops.index_select(is_other, rows), hinges, zero), [1])
        return _C_ops.index_add(_C_ops.full_like(input.detach().sum(1), 0), rows, means)

    return composed_loss("multi_label_margin_loss", losses, reduction, name, input)
