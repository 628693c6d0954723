# NumPy's stubs give most results no type.
# mypy: no-warn-return-any
"""Losses over very many classes, and the sampling of those."""

from __future__ import annotations

from types import ModuleType

import numpy as np

from opsmith.kernels.indexing.rules import checked_below, positions
from opsmith.kernels.meta import Array, check_integers, check_shape
from opsmith.runtime import FLOATS, arraywise, composite, normalize_axis, shapes_agree, stop_gradient
from opsmith.runtime.eager.placement import place_of
from opsmith.runtime.tensor import Tensor

_LARGEST_LOGIT = 40  # of a choice in a tree


@composite
def identity_loss(ops: ModuleType, x: Tensor, reduction: int) -> Tensor:
    return (ops.sum, ops.mean, ops.assign)[reduction](x)


@composite
def cross_entropy_with_softmax(
    ops: ModuleType, input: Tensor, label: Tensor, soft_label: bool, use_softmax: bool, ignore_index: int, axis: int
) -> tuple[Tensor, Tensor]:
    axis = normalize_axis(axis, input.ndim, "cross_entropy_with_softmax: axis")
    shape = tuple(size if soft_label or at != axis else 1 for at, size in enumerate(input.shape))
    if not shapes_agree(tuple(label.shape), shape):
        raise ValueError(f"cross_entropy_with_softmax: label must have the shape {list(shape)}, got {label.shape}")
    wide = ops.cast(input, "float32") if input.dtype.is_half else input
    scores = ops.log_softmax(wide, axis) if use_softmax else wide
    if soft_label:
        loss = ops.sum(ops.cross_entropy_terms(scores, ops.cast(label, wide.dtype), use_softmax), [axis], None, True)
    else:
        picked = -ops.nll_loss(scores, label, None, ignore_index, "none", axis)
        loss = ops.cross_entropy_terms(picked, ops.cast(label != ignore_index, wide.dtype), use_softmax)
    return ops.softmax(input, axis) if use_softmax else ops.assign(input), ops.cast(loss, input.dtype)


def _class_numbers(label: Array, rows: int, classes: int) -> Array:
    """As a column. The lookup raises IndexError for a label out of range, and so for any negative one."""
    check_integers("label", label)
    if label.size != rows:
        raise ValueError("label needs an element for each row")
    return np.arange(classes)[np.where(label < 0, label - classes, label).reshape(rows, 1)]


@arraywise(dtypes=FLOATS)
def margin_cross_entropy(
    logits: Array, label: Array, margin1: float, margin2: float, margin3: float, scale: float
) -> tuple[Array, Array]:
    check_shape("logits", logits, "samples", "classes")
    label = _class_numbers(label, *logits.shape)
    target = np.take_along_axis(logits, label, 1)
    if margin1 != 1 or margin2 != 0:
        target = np.cos(margin1 * np.arccos(target) + margin2)
    target = (target - margin3) * scale
    scores = np.where(np.arange(logits.shape[1]) == label, target, logits * scale)
    peak = stop_gradient(scores.max(1, keepdims=True))
    shares = np.exp(scores - peak)
    total = shares.sum(1, keepdims=True)
    return shares / total, np.log(total) - (target - peak)


@arraywise(dtypes=FLOATS)
def hsigmoid_loss(
    x: Array, label: Array, w: Array, bias: Array | None, path: Array | None, code: Array | None, num_classes: int
) -> tuple[Array, Array, None]:
    check_shape("x", x, "samples", "features")
    check_shape("w", w, "nodes", x.shape[1])
    if bias is not None and bias.size != w.shape[0]:
        raise ValueError("bias needs an element for each row of w")
    if path is not None and code is not None:
        check_integers("path", path)
        check_shape("path", path, x.shape[0], "steps")
        check_shape("code", code, *path.shape)
        is_taken, is_right = np.cumsum(path < 0, 1) == 0, code != 0
    elif path is None and code is None and num_classes >= 2:
        # Numbered from 1 as in a heap, the leaves come last, and a node's parent has all but its last bit.
        leaf = _class_numbers(label, x.shape[0], num_classes) + num_classes
        below = leaf >> np.arange((num_classes - 1).bit_length())
        path, is_taken, is_right = (below >> 1) - 1, below > 1, below & 1 == 1
    else:
        raise ValueError("give both path and code, or neither and at least 2 classes")
    nodes = np.where(is_taken, path, 0)
    logits = (w[nodes] * x[:, None]).sum(2) + (0 if bias is None else bias.ravel()[nodes])
    logits = np.where(is_taken, np.clip(logits, -_LARGEST_LOGIT, _LARGEST_LOGIT), 0)
    return np.logaddexp(0, np.where(is_right, -logits, logits)).sum(1, keepdims=True), np.logaddexp(0, logits), None


@composite
def class_center_sample(
    ops: ModuleType, label: Tensor, num_classes: int, num_samples: int, fix_seed: bool, seed: int
) -> tuple[Tensor, Tensor]:
    if label.ndim != 1:
        raise ValueError(f"class_center_sample: label must have one axis, got shape {label.shape}")
    classes = checked_below(ops, label, num_classes)
    keys = ops.uniform([num_classes], "float64", 0.0, 1.0, seed if fix_seed else 0, place_of(label))
    keys = ops.scatter(keys, classes, ops.full_like(classes, -1, "float64"))  # a stable sort puts these first, in order
    ranks = ops.cumsum(ops.cast(keys < 0, "int64"))
    is_kept = positions(ops, num_classes, label) < ops.clip(ranks[-1], num_samples, num_classes)
    sampled = ops.masked_select(ops.argsort(keys)[1], is_kept)
    return ops.cast(ops.index_select(ranks, classes) - 1, label.dtype), ops.cast(sampled, label.dtype)
