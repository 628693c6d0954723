"""Choosing among boxes. The sizes of the results depend on the data, so on a GPU these wait for the host."""

from __future__ import annotations

from collections.abc import Sequence

from opsmith.generated import _C_ops
from opsmith.runtime.eager.methods import named
from opsmith.runtime.tensor import Tensor


def nms(
    boxes: Tensor,
    iou_threshold: float = 0.3,
    scores: Tensor | None = None,
    category_idxs: Tensor | None = None,
    categories: Sequence[int] | None = None,
    top_k: int | None = None,
) -> Tensor:
    """The positions of up to `top_k` boxes that overlap no better kept box by more than `iou_threshold`, best first.

    Without `scores`, earlier boxes are better. With `category_idxs`, only boxes of one category compete, and those
    whose category is not among `categories` are dropped.
    """
    if top_k is not None and top_k < 0:
        raise ValueError(f"nms: top_k must not be negative, got {top_k}")
    if category_idxs is not None and not categories:
        raise ValueError("nms: category_idxs needs categories, the list of their values")
    if any(x is not None and x.ndim != 1 for x in (scores, category_idxs)):
        raise ValueError("nms: scores and category_idxs must be vectors")
    if len({x.shape[0] for x in (boxes, scores, category_idxs) if x is not None} - {-1}) > 1:
        raise ValueError("nms: scores and category_idxs need a number for each box")
    order = None if scores is None else scores.argsort(descending=True)
    if order is not None:
        boxes, category_idxs = boxes[order], None if category_idxs is None else category_idxs[order]
    if category_idxs is None:
        kept = _C_ops.nms(boxes, iou_threshold)
    else:
        groups = [_C_ops.nonzero(category_idxs == category)[:, 0] for category in dict.fromkeys(categories or ())]
        kept = _C_ops.concat([group[_C_ops.nms(boxes[group], iou_threshold)] for group in groups], 0).sort()
    return kept[:top_k] if order is None else order[kept[:top_k]]


def matrix_nms(
    bboxes: Tensor,
    scores: Tensor,
    score_threshold: float,
    post_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    use_gaussian: bool = False,
    gaussian_sigma: float = 2.0,
    background_label: int = 0,
    normalized: bool = True,
    return_index: bool = False,
    return_rois_num: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Lower the scores [images, classes, boxes] of boxes [images, boxes, 4] that overlap better ones of their class.

    `score_threshold` and `nms_top_k` apply before that, and `post_threshold` and `keep_top_k` after it. Returns rows of
    a class, a score and a box, how many each image has, and their positions in `bboxes`.
    """
    options = post_threshold, use_gaussian, gaussian_sigma, background_label, normalized
    out, index, counts = named(
        _C_ops.matrix_nms(bboxes, scores, score_threshold, nms_top_k, keep_top_k, *options), name
    )
    return out, counts if return_rois_num else None, index if return_index else None


def generate_proposals(
    scores: Tensor,
    bbox_deltas: Tensor,
    img_size: Tensor,
    anchors: Tensor,
    variances: Tensor,
    pre_nms_top_n: int = 6000,
    post_nms_top_n: int = 1000,
    nms_thresh: float = 0.5,
    min_size: float = 0.1,
    eta: float = 1.0,
    pixel_offset: bool = False,
    return_rois_num: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor | None]:
    """The regions that Faster R-CNN proposes, their scores, and how many each image has.

    `scores` is [images, anchors, height, width], and `anchors` is [height, width, anchors, 4]. The best are decoded,
    clipped to `img_size`, and thinned by size and by NMS. An image with none left gets one box of zeros.
    """
    options = pre_nms_top_n, post_nms_top_n, nms_thresh, min_size, eta, pixel_offset
    results = _C_ops.generate_proposals(scores, bbox_deltas, img_size, anchors, variances, *options)
    rois, probabilities, counts = named(results, name)
    return rois, probabilities, counts if return_rois_num else None


def distribute_fpn_proposals(
    fpn_rois: Tensor,
    min_level: int,
    max_level: int,
    refer_level: int,
    refer_scale: int,
    pixel_offset: bool = False,
    rois_num: Tensor | None = None,
    name: str | None = None,
) -> tuple[list[Tensor], Tensor, list[Tensor] | None]:
    """Send each box to the level floor(refer_level + log2(sqrt(area) / refer_scale)), or the nearest one.

    Returns each level's boxes, the index that puts them back in order, and with `rois_num` each level's counts.
    """
    options = min_level, max_level, refer_level, refer_scale, pixel_offset
    rois, counts, restore_index = _C_ops.distribute_fpn_proposals(fpn_rois, rois_num, *options)
    return named(rois, name), restore_index, None if rois_num is None else counts
