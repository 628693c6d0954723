"""Losses over very many classes."""

from __future__ import annotations

from collections.abc import Sequence

from opsmith import _C_ops
from opsmith.nn.argument_types import Reduction, TensorOrTuple
from opsmith.nn.functional.loss import NO_LABEL, composed_loss
from opsmith.runtime.core.meta import shapes_agree
from opsmith.runtime.core.mpi import world
from opsmith.runtime.eager.methods import named
from opsmith.runtime.tensor import Tensor

__all__ = ["adaptive_log_softmax_with_loss", "class_center_sample", "hsigmoid_loss", "margin_cross_entropy"]


def _require_all_classes(caller: str, group: object) -> None:
    if not (group is None or group is False or hasattr(group, "nranks")):
        raise ValueError(f"{caller}: group must be None, False or a group of ranks, got {group!r}")
    if group is not False and getattr(group, "nranks", world.size) > 1:
        raise NotImplementedError(f"{caller}: classes cannot be split over ranks; if each has all, give group=False")


def margin_cross_entropy(
    logits: Tensor,
    label: Tensor,
    margin1: float = 1.0,
    margin2: float = 0.5,
    margin3: float = 0.0,
    scale: float = 64.0,
    group: object = None,
    return_softmax: bool = False,
    reduction: Reduction | None = "mean",
) -> TensorOrTuple:
    """Cross entropy of `scale` times the cosines in logits, with a margin (Deng et al., 2019).

    The cosine of the label's angle t becomes `cos(margin1 * t + margin2) - margin3`. With `return_softmax`, the
    probabilities follow the loss.
    """
    _require_all_classes("margin_cross_entropy", group)
    softmax, losses = _C_ops.margin_cross_entropy(logits, label, True, 0, 0, 1, margin1, margin2, margin3, scale)
    loss = composed_loss("margin_cross_entropy", lambda losses: losses, reduction or "none", None, losses)
    return (loss, softmax) if return_softmax else loss


def class_center_sample(
    label: Tensor, num_classes: int, num_samples: int, group: object = None
) -> tuple[Tensor, Tensor]:
    """Each label's position in a sample of the classes, and that sample (An et al., 2021).

    It holds the classes that occur in label, in order, and then random others up to `num_samples` in all.
    """
    _require_all_classes("class_center_sample", group)
    return _C_ops.class_center_sample(label, num_classes, num_samples)


def hsigmoid_loss(
    input: Tensor,
    label: Tensor,
    num_classes: int,
    weight: Tensor,
    bias: Tensor | None = None,
    path_table: Tensor | None = None,
    path_code: Tensor | None = None,
    is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """For each row, the logistic losses of the choices on the way to its label in a binary tree, as [rows, 1].

    The tree's nodes are the rows of weight. It is complete, unless `path_table` gives each row's nodes, up to the first
    negative, and `path_code` its choices. A path adds log(2) for each step that it is short of the longest.
    """
    if num_classes < 2:
        raise ValueError(f"hsigmoid_loss: num_classes must be at least 2, got {num_classes}")
    out = _C_ops.hsigmoid_loss(input, label, weight, bias, path_table, path_code, num_classes, is_sparse)[0]
    return named(out, name)


def adaptive_log_softmax_with_loss(
    input: Tensor,
    label: Tensor,
    head_weight: Tensor,
    tail_weights: Sequence[Sequence[Tensor]],
    cutoffs: Sequence[int],
    head_bias: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The log probability of each label, and minus their mean (Grave et al., 2017).

    The head scores the classes below the first cutoff, and then a cluster for each range between two cutoffs. The
    last cutoff is the number of classes. A cluster's two weights are applied only to the rows whose label is in it.
    """
    caller = "adaptive_log_softmax_with_loss"
    if label.ndim > 1 or not shapes_agree(tuple(input.shape), (*label.shape, -1)):
        raise ValueError(f"{caller}: label {label.shape} needs a class for each row of input {input.shape}")
    if isinstance(label, Tensor) and ((label < 0) | (label >= cutoffs[-1])).any():
        raise ValueError(f"{caller}: a label must be from 0 to {cutoffs[-1] - 1}")
    rows, labels = input if label.ndim else input.unsqueeze(0), label.flatten()

    def log_probabilities(scores: Tensor, classes: Tensor) -> Tensor:
        return -_C_ops.cross_entropy(scores, classes, None, NO_LABEL, "none")

    in_head = labels.clip(max=cutoffs[0])
    for cutoff in cutoffs[1:]:
        in_head = in_head + (labels >= cutoff).astype(labels.dtype)
    out = log_probabilities(_C_ops.linear(rows, head_weight, head_bias), in_head)
    for cluster, start in enumerate(cutoffs[:-1]):
        members = _C_ops.nonzero(in_head == cutoffs[0] + cluster)[:, 0]
        scores = _C_ops.index_select(rows, members) @ tail_weights[cluster][0] @ tail_weights[cluster][1]
        out = _C_ops.index_add(out, members, log_probabilities(scores, _C_ops.index_select(labels, members) - start))
    return named(out if label.ndim else out.squeeze(0), name), -out.mean()
