"""Non-maximum suppression: of boxes that overlap, those with the lower scores are dropped or lose score."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from opsmith.kernels.host import from_host, owners, run_on_cpu
from opsmith.kernels.indexing.gathering import require_integers
from opsmith.kernels.meta import Array, require_shape
from opsmith.runtime import Buffer, Context, Meta, infer_meta, kernel, lowering, prange
from opsmith.runtime.plans.marks import Kernel

Detections = tuple["Array", "Array", "Array"]
# From the sorted boxes of each class of each image, and their scores: the new scores, with NaN for what is dropped.
Rescoring = Callable[[list["Array"], "Array"], "Array"]
_BLOCK = 128  # kept boxes that are compared in vectors, between two chances to stop


def _iou(boxes: Array, i: int, others: Array, j: int, offset: float) -> float:
    """Both hold a box in each column. Boxes that are apart share nothing, even by their last pixels."""
    wide = min(boxes[2, i], others[2, j]) - max(boxes[0, i], others[0, j])
    high = min(boxes[3, i], others[3, j]) - max(boxes[1, i], others[1, j])
    common = (wide + offset) * (high + offset)
    own = (boxes[2, i] - boxes[0, i] + offset) * (boxes[3, i] - boxes[1, i] + offset)
    other = (others[2, j] - others[0, j] + offset) * (others[3, j] - others[1, j] + offset)
    ratio: float = common / (own + other - common)
    return ratio if (wide >= 0) & (high >= 0) & (common > 0) else boxes.dtype.type(0)


@kernel(check_bounds=False, check_races=False)
def _keep_greedily(
    boxes: Array, starts: Array, offset: int, threshold: float, eta: float, most: int, out: Array
) -> None:
    """Row 4 of `out` flags the kept boxes. The rows above it gather them."""
    real = boxes.dtype.type
    for group in prange(len(starts) - 1):
        start, end, limit = starts[group], starts[group], real(threshold)
        for i in range(start, starts[group + 1]):
            is_dropped, first = 0 < most <= end - start, start
            while first < end and not is_dropped:
                for j in range(np.uint64(first), np.uint64(min(first + _BLOCK, end))):
                    is_dropped |= _iou(boxes, i, out, j, real(offset)) > limit
                first += _BLOCK
            out[4, i] = 0 if is_dropped else 1
            if not is_dropped:
                for side in range(4):
                    out[side, end] = boxes[side, i]
                end += 1
                if eta < 1 and limit > 0.5:
                    limit *= real(eta)


@kernel(check_bounds=False, check_races=False)
def _decay(boxes: Array, starts: Array, offset: int, is_gaussian: bool, sigma: float, out: Array) -> None:
    """Matrix NMS (Wang et al., 2020). Row 4 of `out` has the factors, and row 0 each box's worst overlap."""
    real = boxes.dtype.type
    for group in prange(len(starts) - 1):
        for i in range(starts[group], starts[group + 1]):
            worst, least = real(0), real(0 if is_gaussian else 1)
            for j in range(starts[group], i):
                iou, above = _iou(boxes, i, boxes, j, real(offset)), out[0, j]
                decay = (
                    (above * above - iou * iou) * real(sigma) if is_gaussian else (real(1) - iou) / (real(1) - above)
                )
                worst, least = max(worst, iou), decay if decay < least else least
            out[0, i], out[4, i] = worst, math.exp(least) if is_gaussian else least


def _for_each_box(compare: Kernel, groups: Sequence[Array], *options: object) -> Array:
    sizes, boxes = np.array([0, *map(len, groups)]), np.concatenate(groups)
    out, work = Meta((5, len(boxes)), boxes.dtype), int(sizes @ sizes)
    return run_on_cpu(compare, np.ascontiguousarray(boxes.T), np.cumsum(sizes), *options, out=out, work=work)[4, :]


def survivors(groups: Sequence[Array], offset: int, threshold: float, eta: float = 1.0, most: int = 0) -> Array:
    """Flags, for the groups end to end, the boxes that overlap no earlier survivor of their own group."""
    return _for_each_box(_keep_greedily, groups, offset, threshold, eta, most).astype(bool)


def best_first(scores: Array, most: int) -> Array:
    """The positions of the `most` highest scores, or of all if that is negative. Ties keep their order."""
    if not 0 < most < len(scores):
        return np.argsort(-scores, kind="stable")[: most if most >= 0 else None]
    contenders = np.flatnonzero(~(-scores > np.partition(-scores, most - 1)[most - 1]))
    return contenders[np.argsort(-scores[contenders], kind="stable")[:most]]


@infer_meta
def NMSInferMeta(x: Meta, threshold: float) -> Meta:
    require_shape("x", x, -1, 4)
    return Meta([-1], "int64")


@lowering
def nms(ctx: Context, x: Buffer, threshold: float, out: Meta) -> Buffer:
    return from_host(ctx, lambda boxes: [np.flatnonzero(survivors([boxes], 0, threshold))], x, out=[out])[0]


@infer_meta
def DetectionsInferMeta(bboxes: Meta, scores: Meta, rois_num: Meta | None, *options: object) -> tuple[Meta, Meta, Meta]:
    require_shape("bboxes", bboxes, -1, -1, 4)
    if scores.dtype != bboxes.dtype:
        raise TypeError("bboxes and scores must have one dtype")
    if rois_num is None:
        require_shape("without rois_num, scores", scores, bboxes.shape[0], -1, bboxes.shape[1])
    else:
        require_integers(rois_num, "rois_num")
        require_shape("rois_num", rois_num, -1)
        require_shape("with rois_num, scores", scores, *bboxes.shape[:2])
    return Meta([-1, 6], bboxes.dtype), Meta([-1, 1], "int32"), Meta((rois_num or bboxes).shape[:1], "int32")


@infer_meta
def MatrixNMSInferMeta(bboxes: Meta, scores: Meta, *options: object) -> tuple[Meta, Meta, Meta]:
    return DetectionsInferMeta(bboxes, scores, None)


def _classes(scores: Array, rois_num: Array | None) -> Iterator[tuple[int, int, Array, int, int]]:
    """For each image and class: the two, the scores, and the start and the step of their boxes' flat positions."""
    if rois_num is None:
        for image, label in np.ndindex(scores.shape[:2]):
            yield image, label, scores[image, label], image * scores.shape[2], 1
        return
    owners("rois_num", rois_num, len(scores))
    classes, ends = scores.shape[1], np.cumsum(rois_num)
    for image, label in np.ndindex(len(rois_num), classes):
        start = ends[image] - rois_num[image]
        yield image, label, scores[start : ends[image], label], start * classes + label, classes


def _detect(
    bboxes: Array,
    scores: Array,
    rois_num: Array | None,
    *,
    rescore: Rescoring,
    threshold: float,
    tops: tuple[int, int],
    background: int,
    by_class: bool,
) -> Detections:
    """`tops` limits the candidates of a class, and the detections of an image."""
    boxes, empty = bboxes.reshape(-1, 4), np.zeros(0, np.int64)
    found = [(empty, empty, empty, scores.ravel()[:0])]
    for image, label, own, start, step in _classes(scores, rois_num):
        above = empty if label == background else np.flatnonzero(own > threshold)
        above = above[best_first(own[above], tops[0])]
        found.append((np.full_like(above, image), np.full_like(above, label), start + step * above, own[above]))
    images, labels, places, values = map(np.concatenate, zip(*found, strict=True))
    values, chosen = rescore([boxes[group[2]] for group in found], values), [empty]
    for image in range(len(bboxes if rois_num is None else rois_num)):
        alive = np.flatnonzero((images == image) & ~np.isnan(values))
        best = alive[best_first(values[alive], tops[1])]
        if rois_num is not None:
            best = best[np.lexsort((places[best], labels[best]))]  # as Paddle orders them
        elif by_class:
            best = np.sort(best)
        chosen.append(best)
    rows = np.concatenate(chosen)
    out = np.column_stack([labels[rows], values[rows], boxes[places[rows]]])
    return out, places[rows, None], np.array([len(best) for best in chosen[1:]])


@lowering
def multiclass_nms3(
    ctx: Context,
    bboxes: Buffer,
    scores: Buffer,
    rois_num: Buffer | None,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float,
    normalized: bool,
    nms_eta: float,
    background_label: int,
    *out: Meta | Buffer,
) -> list[Buffer]:
    def rescore(groups: list[Array], values: Array) -> Array:
        return np.where(survivors(groups, int(not normalized), nms_threshold, nms_eta), values, np.nan)

    limits = partial(_detect, threshold=score_threshold, tops=(nms_top_k, keep_top_k), background=background_label)
    return from_host(ctx, partial(limits, rescore=rescore, by_class=True), bboxes, scores, rois_num, out=out)


@lowering
def matrix_nms(
    ctx: Context,
    bboxes: Buffer,
    scores: Buffer,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    post_threshold: float,
    use_gaussian: bool,
    gaussian_sigma: float,
    background_label: int,
    normalized: bool,
    *out: Meta | Buffer,
) -> list[Buffer]:
    def rescore(groups: list[Array], values: Array) -> Array:
        decayed = values * _for_each_box(_decay, groups, int(not normalized), use_gaussian, gaussian_sigma)
        return np.where(decayed > post_threshold, decayed, np.nan)

    limits = partial(_detect, threshold=score_threshold, tops=(nms_top_k, keep_top_k), background=background_label)
    return from_host(ctx, partial(limits, rescore=rescore, by_class=False), bboxes, scores, None, out=out)
