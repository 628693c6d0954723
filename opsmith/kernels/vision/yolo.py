# NumPy's stubs give most results no type.
# mypy: no-warn-return-any
"""The boxes and the loss of YOLOv3 (Redmon and Farhadi, 2018).

For each anchor and cell the network predicts x, y, width, height, objectness and a logit for each class.
"""

from __future__ import annotations

import numpy as np

from opsmith.kernels.meta import Array, check_integers, check_shape
from opsmith.runtime import FLOATS, arraywise, stop_gradient

Ints = tuple[int, ...]
Box = tuple["Array", "Array", "Array", "Array"]  # the centre's x and y, the width and the height


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _cross_entropy(logit: Array, target: Array | float) -> Array:
    return np.logaddexp(logit, 0) - logit * target


def _anchor_sizes(anchors: Ints, like: Array) -> Array:
    if not anchors or len(anchors) % 2 or min(anchors) < 1:
        raise ValueError("anchors must be pairs of a positive width and height")
    return np.array(anchors, like.dtype).reshape(-1, 2)


def _predicted(x: Array, anchors: Array, downsample_ratio: int, scale: float) -> Box:
    """From [images, anchors, fields, rows, columns], as fractions of the image."""
    (rows, columns), shift = x.shape[3:], (1 - scale) / 2
    across = np.arange(columns, dtype=x.dtype) + _sigmoid(x[:, :, 0]) * scale + shift
    down = np.arange(rows, dtype=x.dtype)[:, None] + _sigmoid(x[:, :, 1]) * scale + shift
    width, height = (np.exp(x[:, :, 2 + i]) * anchors[:, i, None, None] / downsample_ratio for i in range(2))
    return across / columns, down / rows, width / columns, height / rows


@arraywise(dtypes=FLOATS)
def yolo_box(
    x: Array,
    img_size: Array,
    anchors: Ints,
    class_num: int,
    conf_thresh: float,
    downsample_ratio: int,
    clip_bbox: bool,
    scale_x_y: float,
    iou_aware: bool,
    iou_aware_factor: float,
) -> tuple[Array, Array]:
    sizes, count = _anchor_sizes(anchors, x), len(anchors) // 2
    first = count if iou_aware else 0
    check_shape("x", x, "images", first + count * (5 + class_num), "rows", "columns")
    images, _, rows, columns = x.shape
    check_shape("img_size", img_size, images, 2)
    check_integers("img_size", img_size)
    fields = x[:, first:].reshape(images, count, 5 + class_num, rows, columns)
    confidence = _sigmoid(fields[:, :, 4])
    if iou_aware:
        confidence = confidence ** (1 - iou_aware_factor) * _sigmoid(x[:, :first]) ** iou_aware_factor
    across, down, wide, high = _predicted(fields, sizes, downsample_ratio, scale_x_y)
    height, width = (img_size[:, i, None, None, None].astype(x.dtype) for i in range(2))
    lows = [(across - wide / 2) * width, (down - high / 2) * height]
    highs = [(across + wide / 2) * width, (down + high / 2) * height]
    if clip_bbox:
        lows = [np.maximum(side, 0) for side in lows]
        highs = [np.minimum(highs[0], width - 1), np.minimum(highs[1], height - 1)]
    dropped, cells = confidence < conf_thresh, count * rows * columns
    boxes = np.stack([np.where(dropped, 0, side) for side in lows + highs], -1)
    scores = np.where(dropped[:, :, None], 0, confidence[:, :, None] * _sigmoid(fields[:, :, 5:]))
    return boxes.reshape(images, cells, 4), np.moveaxis(scores, 2, -1).reshape(images, cells, class_num)


def _iou(a: Box, b: Box) -> Array:
    wide, high = (
        np.minimum(a[i] + a[i + 2] / 2, b[i] + b[i + 2] / 2) - np.maximum(a[i] - a[i + 2] / 2, b[i] - b[i + 2] / 2)
        for i in range(2)
    )
    common = np.maximum(wide, 0) * np.maximum(high, 0)
    return common / (a[2] * a[3] + b[2] * b[3] - common)


@arraywise(dtypes=FLOATS)
def yolo_loss(
    x: Array,
    gt_box: Array,
    gt_label: Array,
    gt_score: Array | None,
    anchors: Ints,
    anchor_mask: Ints,
    class_num: int,
    ignore_thresh: float,
    downsample_ratio: int,
    use_label_smooth: bool,
    scale_x_y: float,
) -> Array:
    sizes, count = _anchor_sizes(anchors, x), len(anchor_mask)
    if not anchor_mask or not all(0 <= at < len(sizes) for at in anchor_mask):
        raise ValueError(f"anchor_mask must name some of the {len(sizes)} anchors")
    check_shape("x", x, "images", count * (5 + class_num), "rows", "columns")
    images, _, rows, columns = x.shape
    check_shape("gt_box", gt_box, images, "boxes", 4)
    check_shape("gt_label", gt_label, *gt_box.shape[:2])
    check_integers("gt_label", gt_label)
    score = np.ones_like(gt_box[..., 0]) if gt_score is None else stop_gradient(gt_score)
    check_shape("gt_score", score, *gt_box.shape[:2])
    fields, gt_box = x.reshape(images, count, 5 + class_num, rows, columns), stop_gradient(gt_box)
    is_box = (gt_box[..., 2] >= 1e-6) & (gt_box[..., 3] >= 1e-6)  # the others are padding
    across, down, wide, high = (np.where(is_box, gt_box[..., i], 1) for i in range(4))

    # A true box belongs to its centre's cell, and to the anchor whose shape fits best, if that is in the mask.
    width, height = wide * columns * downsample_ratio, high * rows * downsample_ratio
    common = np.minimum(width[..., None], sizes[:, 0]) * np.minimum(height[..., None], sizes[:, 1])
    best = (common / ((width * height)[..., None] + sizes[:, 0] * sizes[:, 1] - common)).argmax(-1)
    slot = np.take([anchor_mask.index(at) if at in anchor_mask else -1 for at in range(len(sizes))], best)
    is_ours, image = is_box & (slot >= 0), np.arange(images)[:, None]
    i, j = (np.clip((at * n).astype(np.int64), 0, n - 1) for at, n in ((down, rows), (across, columns)))
    chosen = fields[image, np.maximum(slot, 0), :, i, j]
    place = _cross_entropy(chosen[..., 0], across * columns - j.astype(x.dtype))
    place = place + _cross_entropy(chosen[..., 1], down * rows - i.astype(x.dtype))
    for axis, size in enumerate((width, height)):
        place = place + abs(chosen[..., 2 + axis] - np.log(size / np.take(sizes[:, axis], best)))
    smooth = min(1 / class_num, 1 / 40) if use_label_smooth else 0.0
    label = np.take(np.arange(class_num), np.where(is_ours, gt_label, 0))  # which checks it
    is_label = (label[..., None] == np.arange(class_num)).astype(x.dtype)
    classes = _cross_entropy(chosen[..., 5:], smooth + is_label * (1 - 2 * smooth)).sum(-1)
    loss = np.where(is_ours, (place * (2 - wide * high) + classes) * score, 0).sum(-1)

    # Any other cell should see no object, unless its box overlaps a true one well. -1 marks that.
    guess = _predicted(stop_gradient(fields), sizes[list(anchor_mask)], downsample_ratio, scale_x_y)
    a, b, c, d = (side[:, None] for side in guess)
    e, f, g, h = (side[..., None, None, None] for side in (across, down, wide, high))
    overlap = np.where(is_box[..., None, None, None], _iou((a, b, c, d), (e, f, g, h)), 0).max(1, initial=0)
    marks = np.zeros((images, count + 1, rows, columns), x.dtype)  # with a spare anchor for the boxes of none
    marks[:, :count] = np.where(overlap > ignore_thresh, -1, 0)
    marks[image, np.where(is_ours, slot, count), i, j] = score
    mark, logit = marks[:, :count], fields[:, :, 4]
    background = np.where(mark > -0.5, _cross_entropy(logit, 0), 0)
    return loss + np.where(mark > 1e-5, _cross_entropy(logit, 1) * mark, background).sum((1, 2, 3))
