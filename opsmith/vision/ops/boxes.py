"""Prior boxes, the coding of boxes against them, and YOLOv3's head."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from opsmith.generated import _C_ops
from opsmith.runtime.eager.methods import named
from opsmith.runtime.tensor import Tensor


def _listed(value: float | Sequence[float] | None) -> Sequence[float]:
    return [] if value is None else [value] if isinstance(value, (int, float)) else value


def prior_box(
    input: Tensor,
    image: Tensor,
    min_sizes: float | Sequence[float],
    max_sizes: float | Sequence[float] | None = None,
    aspect_ratios: float | Sequence[float] = (1.0,),
    variance: Sequence[float] = (0.1, 0.1, 0.2, 0.2),
    flip: bool = False,
    clip: bool = False,
    steps: Sequence[float] = (0.0, 0.0),
    offset: float = 0.5,
    min_max_aspect_ratios_order: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The prior boxes of SSD as fractions of `image`, and their variances. Both are [height, width, priors, 4].

    Each cell of `input` gets a box for each of `min_sizes` and each ratio, with `flip` its inverse too, and a square of
    the geometric mean of each min and max size. `steps` is a cell's width and height, or zeros to fill the image.
    """
    if len(_listed(steps)) != 2:
        raise ValueError(f"prior_box: steps must be a width and a height, got {steps!r}")
    shapes = _listed(min_sizes), _listed(max_sizes), _listed(aspect_ratios)
    options = *shapes, variance, flip, clip, steps[0], steps[1], offset, min_max_aspect_ratios_order
    return named(_C_ops.prior_box(input, image, *options), name)


def box_coder(
    prior_box: Tensor,
    prior_box_var: Tensor | Sequence[float] | None,
    target_box: Tensor,
    code_type: Literal["encode_center_size", "decode_center_size"] = "encode_center_size",
    box_normalized: bool = True,
    axis: int = 0,
    name: str | None = None,
) -> Tensor:
    """Encode [boxes, 4] against [priors, 4] as [boxes, priors, 4], or decode deltas whose priors repeat along `axis`.

    A delta is the move of the centre in units of the prior's size, and the logarithm of the growth, each over
    `prior_box_var`. Unless boxes are normalized, they include their last pixel.
    """
    tensor, numbers = (None, prior_box_var) if isinstance(prior_box_var, Sequence) else (prior_box_var, ())
    return named(_C_ops.box_coder(prior_box, tensor, target_box, code_type, box_normalized, axis, numbers), name)


def yolo_box(
    x: Tensor,
    img_size: Tensor,
    anchors: Sequence[int],
    class_num: int,
    conf_thresh: float,
    downsample_ratio: int,
    clip_bbox: bool = True,
    name: str | None = None,
    scale_x_y: float = 1.0,
    iou_aware: bool = False,
    iou_aware_factor: float = 0.5,
) -> tuple[Tensor, Tensor]:
    """The boxes in pixels that YOLOv3 predicts, and their classes' scores. Those below `conf_thresh` are zeros.

    `x` has 5 + `class_num` channels for each anchor, which with `iou_aware` follow one more for each. `anchors` lists
    widths and heights in turn, and a row of `img_size` is a height and a width.
    """
    options = conf_thresh, downsample_ratio, clip_bbox, scale_x_y, iou_aware, iou_aware_factor
    return named(_C_ops.yolo_box(x, img_size, anchors, class_num, *options), name)


def yolo_loss(
    x: Tensor,
    gt_box: Tensor,
    gt_label: Tensor,
    anchors: Sequence[int],
    anchor_mask: Sequence[int],
    class_num: int,
    ignore_thresh: float,
    downsample_ratio: int,
    gt_score: Tensor | None = None,
    use_label_smooth: bool = True,
    name: str | None = None,
    scale_x_y: float = 1.0,
) -> Tensor:
    """YOLOv3's loss for each image, where `x` holds the predictions for the anchors that `anchor_mask` names.

    `gt_box` is [images, boxes, 4]: centres and sizes as fractions of the image, padded with zeros. A prediction that
    overlaps a true box by more than `ignore_thresh` does not count as background.
    """
    options = class_num, ignore_thresh, downsample_ratio, use_label_smooth, scale_x_y
    return named(_C_ops.yolo_loss(x, gt_box, gt_label, gt_score, anchors, anchor_mask, *options), name)
