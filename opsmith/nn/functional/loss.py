"""Loss functions. `reduction` is "mean", "sum" or "none" throughout."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from opsmith import _C_ops
from opsmith.generated import definitions
from opsmith.generated.functional import square_error_cost
from opsmith.nn.argument_types import Reduction, TensorOrTuple
from opsmith.runtime.core.meta import normalize_axis, shapes_agree
from opsmith.runtime.dtypes import DType
from opsmith.runtime.eager.methods import named
from opsmith.runtime.eager.placement import place_of
from opsmith.runtime.tensor import Tensor, TensorBase
from opsmith.tensor.precision import in_float32, widened

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "kl_div",
    "l1_loss",
    "mse_loss",
    "nll_loss",
    "smooth_l1_loss",
    "softmax_with_cross_entropy",
    "square_error_cost",
]

NO_LABEL = -(1 << 63)  # as an `ignore_index`, it ignores none


def cross_entropy(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    soft_label: bool = False,
    axis: int = -1,
    use_softmax: bool = True,
    label_smoothing: float = 0.0,
    name: str | None = None,
) -> Tensor:
    """Cross entropy of softmax(input) along `axis`, or of probabilities if `use_softmax` is False.

    Labels are class numbers, or with `soft_label` a distribution shaped like `input`. `label_smoothing` mixes that
    much of the uniform distribution into them. A sample counts by the mean of `weight` under its label.

    A label equal to `ignore_index` adds no loss and does not count towards the mean.
    """
    fused = use_softmax and not (soft_label or label_smoothing or _is_learned(weight))
    if not soft_label and isinstance(label, TensorBase) and label.dtype.kind == "float" and label.shape != input.shape:
        label = _C_ops.cast(label, "int64")  # class numbers may come as floats
    if fused and axis == -1:
        return named(_C_ops.cross_entropy(input, label, weight, ignore_index, reduction), name)
    check_tensors("cross_entropy", input=input, label=label)
    check_reduction(reduction, "cross_entropy")
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"cross_entropy: label_smoothing must be from 0 to 1, got {label_smoothing}")
    if input.ndim == 0 or label.ndim not in (input.ndim, input.ndim - 1):
        raise ValueError(f"cross_entropy: a label of shape {label.shape} does not fit an input of {input.shape}")
    axis = normalize_axis(axis, input.ndim, "cross_entropy: axis")
    has_axis = label.ndim == input.ndim
    if not has_axis:
        label = _C_ops.unsqueeze(label, [axis])
    input, label = _swap_last(input, axis), _swap_last(label, axis)
    if fused:
        loss = _C_ops.cross_entropy(input, label, weight, ignore_index, reduction)
    else:
        # With smoothing, Paddle reads a label that is shaped like the input as a distribution.
        one_hot = bool(label_smoothing) and has_axis and label.shape[-1] != 1
        soft = one_hot or (soft_label and (not label_smoothing or label.dtype.kind == "float"))
        if soft and ignore_index >= 0:
            raise ValueError(f"cross_entropy: soft labels have no class to ignore, got ignore_index={ignore_index}")
        options = None if soft else ignore_index, reduction, use_softmax, label_smoothing
        loss = in_float32(
            definitions.cross_entropy, lambda x: _composed_cross_entropy(x, label, weight, *options), input
        )
    if reduction == "none":
        loss = _swap_last(loss, axis)
        loss = loss if has_axis else _C_ops.squeeze(loss, [axis])
    return named(loss, name)


def _composed_cross_entropy(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None,
    ignore_index: int | None,
    reduction: Reduction,
    use_softmax: bool,
    smoothing: float,
) -> Tensor:
    """Over the last axis, which the losses keep with size 1. `ignore_index` is None for soft labels."""
    scores = _C_ops.log_softmax(input, -1) if use_softmax else input
    if weight is not None:
        check_tensors("cross_entropy", weight=weight)
        if not shapes_agree(tuple(weight.shape), (input.shape[-1],)):
            raise ValueError(f"cross_entropy: weight must have shape [{input.shape[-1]}], got {weight.shape}")
        weight = _as(weight, input.dtype)

    def terms(scores: Tensor, shares: Tensor) -> Tensor:
        return _C_ops.cross_entropy_terms(scores, shares, use_softmax)

    kept = None
    if ignore_index is None:
        if not shapes_agree(tuple(label.shape), tuple(input.shape)):
            raise ValueError(f"cross_entropy: soft labels must have the shape {input.shape}, got {label.shape}")
        label = _as(label, input.dtype)
        losses = _C_ops.sum(terms(scores, label), [-1], None, True)
        shares = None if weight is None else _C_ops.sum(label * weight, [-1], None, True)
    else:
        kept = (label != ignore_index).astype(input.dtype)
        losses = terms(_pick(scores, label, ignore_index), kept)
        shares = None if weight is None else _pick(_C_ops.expand_as(weight, input), label, ignore_index)
    if smoothing:
        uniform = _C_ops.full((), smoothing, input.dtype, place_of(input)) if kept is None else kept * smoothing
        losses = losses * (1 - smoothing) + _C_ops.mean(terms(scores, uniform), [-1], True)
        if weight is not None and shares is not None:
            shares = shares * (1 - smoothing) + _C_ops.mean(weight) * uniform
    if shares is None:
        return _reduce_weighted(losses, kept, reduction)
    return _reduce_weighted(losses * shares, shares, reduction)


def softmax_with_cross_entropy(
    logits: Tensor,
    label: Tensor,
    soft_label: bool = False,
    ignore_index: int = -100,
    numeric_stable_mode: bool = True,
    return_softmax: bool = False,
    axis: int = -1,
) -> TensorOrTuple:
    """Each sample's `cross_entropy`, with `axis` kept at size 1. It is computed stably in either mode."""
    loss = cross_entropy(logits, label, None, ignore_index, "none", soft_label, axis)
    if loss.ndim < logits.ndim:
        loss = _C_ops.unsqueeze(loss, [axis])
    return (loss, _C_ops.softmax(logits, axis)) if return_softmax else loss


def nll_loss(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    name: str | None = None,
) -> Tensor:
    """Minus the log probability of each label. The classes lie along axis 1, and `weight` has a number for each."""
    if weight is None or not _is_learned(weight):
        return named(_C_ops.nll_loss(input, label, weight, ignore_index, reduction), name)
    check_reduction(reduction, "nll_loss")
    options = label, weight, ignore_index, reduction
    return named(in_float32(definitions.nll_loss, lambda x: _composed_nll_loss(x, *options), input), name)


def _composed_nll_loss(input: Tensor, label: Tensor, weight: Tensor, ignore_index: int, reduction: Reduction) -> Tensor:
    losses = _C_ops.nll_loss(input, label, None, ignore_index, "none")
    if not shapes_agree(tuple(weight.shape), (input.shape[1],)):
        raise ValueError(f"nll_loss: weight must have shape [{input.shape[1]}], got {weight.shape}")
    table = _C_ops.expand_as(_C_ops.reshape(_as(weight, input.dtype), [-1] + [1] * (input.ndim - 2)), input)
    shares = -_C_ops.nll_loss(table, label, None, ignore_index, "none")
    return _reduce_weighted(losses * shares, shares, reduction)


def mse_loss(input: Tensor, label: Tensor, reduction: Reduction = "mean", name: str | None = None) -> Tensor:
    """The squared difference."""

    def loss(input: Tensor, label: Tensor) -> Tensor:
        return _reduce(_C_ops.squared_error(input, label), reduction, "mse_loss")

    return named(in_float32(definitions.squared_error, loss, input, label), name)


def l1_loss(input: Tensor, label: Tensor, reduction: Reduction = "mean", name: str | None = None) -> Tensor:
    """The absolute difference."""

    def loss(input: Tensor, label: Tensor) -> Tensor:
        return _reduce(_C_ops.abs(_C_ops.subtract(input, label)), reduction, "l1_loss")

    return named(in_float32(definitions.abs if reduction == "none" else definitions.mean, loss, input, label), name)


def smooth_l1_loss(
    input: Tensor,
    label: Tensor,
    reduction: Reduction = "mean",
    delta: float = 1.0,
    is_huber: bool = True,
    name: str | None = None,
) -> Tensor:
    """Huber's loss: quadratic up to a difference of `delta`, then linear. Without `is_huber` it is over `delta`."""
    if not delta >= 0:
        raise ValueError(f"smooth_l1_loss: delta cannot be negative, got {delta}")
    if delta == 0 and not is_huber:
        return l1_loss(input, label, reduction, name)

    def loss(input: Tensor, label: Tensor) -> Tensor:
        huber = _reduce(_C_ops.huber_loss(input, label, delta), reduction, "smooth_l1_loss")
        return huber if is_huber else huber / delta

    return named(in_float32(definitions.huber_loss, loss, input, label), name)


def binary_cross_entropy(
    input: Tensor, label: Tensor, weight: Tensor | None = None, reduction: Reduction = "mean", name: str | None = None
) -> Tensor:
    """`-label * log(input) - (1 - label) * log(1 - input)`, times `weight`."""

    def loss(input: Tensor, label: Tensor, weight: Tensor | None) -> Tensor:
        return _reduce(_C_ops.bce_loss(input, label), reduction, "binary_cross_entropy", weight)

    return named(in_float32(definitions.bce_loss, loss, input, label, weight), name)


def binary_cross_entropy_with_logits(
    logit: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    reduction: Reduction = "mean",
    pos_weight: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """`binary_cross_entropy` of sigmoid(logit), for logits of any size. `pos_weight` multiplies the first term."""

    def loss(logit: Tensor, label: Tensor, weight: Tensor | None) -> Tensor:
        losses = _C_ops.bce_with_logits(logit, label, widened(pos_weight))
        return _reduce(losses, reduction, "binary_cross_entropy_with_logits", weight)

    return named(in_float32(definitions.bce_with_logits, loss, logit, label, weight), name)


def kl_div(
    input: Tensor,
    label: Tensor,
    reduction: Reduction | Literal["batchmean"] = "mean",
    log_target: bool = False,
    name: str | None = None,
) -> Tensor:
    """`label * (log(label) - input)`, for log probabilities. "batchmean" divides the sum by the first size."""
    check_reduction(reduction, "kl_div", "batchmean")

    def loss(input: Tensor, label: Tensor) -> Tensor:
        losses = _C_ops.kl_terms(input, label, log_target)
        if reduction == "batchmean":
            return _C_ops.sum(_C_ops.mean(losses, [0]))
        return _reduce(losses, reduction, "kl_div")

    return named(in_float32(definitions.kl_terms, loss, input, label), name)


def check_reduction(reduction: str, caller: str, *others: str) -> None:
    if reduction not in (choices := ("mean", "sum", "none", *others)):
        raise ValueError(f"{caller}: reduction must be one of {choices}, not {reduction!r}")


def check_tensors(caller: str, **values: object) -> None:
    for name, value in values.items():
        if not isinstance(value, TensorBase):
            raise TypeError(f"{caller}: {name} must be a Tensor, got {type(value).__name__}")


def check_same_shape(caller: str, **tensors: Tensor) -> None:
    check_tensors(caller, **tensors)
    first, *others = shapes = [tuple(x.shape) for x in tensors.values()]
    if not all(shapes_agree(first, shape) for shape in others):
        raise ValueError(f"{caller}: {' and '.join(tensors)} must have one shape, got {[*map(list, shapes)]}")


def composed_loss(
    caller: str, losses: Callable[..., Tensor], reduction: Reduction, name: str | None, *inputs: Tensor | None
) -> Tensor:
    """`losses(*inputs)`, reduced. It treats half and mixed precision as the op of a loss does."""
    check_tensors(caller, input=inputs[0])
    loss = in_float32(definitions.cross_entropy, lambda *wide: _reduce(losses(*wide), reduction, caller), *inputs)
    return named(loss, name)


def _is_learned(weight: Tensor | None) -> bool:
    """The fused ops give class weights no gradient."""
    return isinstance(weight, TensorBase) and not weight.stop_gradient


def _as(x: Tensor, dtype: DType) -> Tensor:
    return x if x.dtype is dtype else _C_ops.cast(x, dtype)


def _swap_last(x: Tensor, axis: int) -> Tensor:
    order = list(range(x.ndim))
    order[axis], order[-1] = order[-1], order[axis]
    return x if axis == x.ndim - 1 else _C_ops.transpose(x, order)


def _pick(table: Tensor, label: Tensor, ignore_index: int) -> Tensor:
    """The element of the last axis at each label, and 0 for one that is ignored."""
    try:
        return -_C_ops.nll_loss(table, label, None, ignore_index, "none", -1)
    except (IndexError, ValueError) as error:
        raise type(error)(f"cross_entropy: {error}") from None


def _reduce(losses: Tensor, reduction: Reduction, caller: str, weight: Tensor | None = None) -> Tensor:
    check_reduction(reduction, caller)
    return _reduce_weighted(losses if weight is None else _C_ops.multiply(losses, weight), None, reduction)


def _reduce_weighted(losses: Tensor, shares: Tensor | None, reduction: Reduction) -> Tensor:
    """The mean divides by the sum of `shares`, where they are given and that is not zero."""
    if reduction == "none":
        return losses
    if reduction == "sum":
        return _C_ops.sum(losses)
    if shares is None:
        return _C_ops.mean(losses)
    total = _C_ops.sum(shares)
    divisor: Tensor = total + (total == 0).astype(total.dtype)
    return _C_ops.sum(losses) / divisor
