"""Choosing regions of interest, sharing them among the levels of a feature pyramid, and matching them."""

from __future__ import annotations

import math

import numpy as np

from opsmith.kernels.host import fetched, from_host, owners, stored
from opsmith.kernels.indexing.gathering import require_integers
from opsmith.kernels.meta import Array, require_shape
from opsmith.kernels.vision.boxes import centres_and_sizes, decoded
from opsmith.kernels.vision.suppression import best_first, survivors
from opsmith.runtime import Buffer, Context, Meta, infer_meta, lowering, sizes_agree

_MOST_GROWTH = math.log(1000 / 16)


def _require_counts(name: str, counts: Meta, images: int = -1) -> None:
    require_integers(counts, name)
    require_shape(name, counts, images)


@infer_meta
def GenerateProposalsInferMeta(
    scores: Meta, bbox_deltas: Meta, im_shape: Meta, anchors: Meta, variances: Meta, *options: object
) -> tuple[Meta, Meta, Meta]:
    require_shape("scores", scores, -1, -1, -1, -1)
    images, count, *grid = scores.shape
    require_shape("bbox_deltas", bbox_deltas, images, max(4 * count, -1), *grid)
    require_shape("im_shape", im_shape, images, -1)
    if im_shape.shape[1] not in (-1, 2, 3):
        raise ValueError("im_shape must start with each image's height and width")
    if not all(sizes_agree(x.size, Meta(bbox_deltas.shape[1:], x.dtype).size) for x in (anchors, variances)):
        raise ValueError("anchors and variances need four numbers for each score of an image")
    if any(x.dtype != scores.dtype for x in (bbox_deltas, anchors, variances)):
        raise TypeError("scores, bbox_deltas, anchors and variances must have one dtype")
    return Meta([-1, 4], scores.dtype), Meta([-1, 1], scores.dtype), Meta([images], "int32")


@lowering
def generate_proposals(
    ctx: Context,
    scores: Buffer,
    bbox_deltas: Buffer,
    im_shape: Buffer,
    anchors: Buffer,
    variances: Buffer,
    pre_nms_top_n: int,
    post_nms_top_n: int,
    nms_thresh: float,
    min_size: float,
    eta: float,
    pixel_offset: bool,
    *out: Meta | Buffer,
) -> list[Buffer]:
    offset = int(pixel_offset)

    def in_one_image(scores: Array, deltas: Array, size: Array, anchors: Array, variances: Array) -> Array:
        """Rows of a box and its score. An image with none gets a row of zeros."""
        scores, deltas = scores.ravel(), deltas.reshape(-1, 4)
        best = best_first(scores, pre_nms_top_n or -1)
        deltas = deltas[best] * variances[best]
        deltas[:, 2:] = np.minimum(deltas[:, 2:], _MOST_GROWTH)
        limits = size[1::-1].astype(deltas.dtype)
        boxes = np.maximum(np.minimum(decoded(anchors[best], deltas, offset), np.tile(limits - offset, 2)), 0)
        centres, sizes = centres_and_sizes(boxes, offset)
        rows = np.column_stack([boxes, scores[best]])[((sizes >= max(min_size, 1)) & (centres <= limits)).all(1)]
        if nms_thresh > 0:
            rows = rows[survivors([rows[:, :4]], offset, nms_thresh, eta, post_nms_top_n)]
        return rows if len(rows) else np.zeros((1, 5))

    def propose(scores: Array, deltas: Array, sizes: Array, *priors: Array) -> tuple[Array, Array, Array]:
        images = zip(np.moveaxis(scores, 1, -1), np.moveaxis(deltas, 1, -1), sizes, strict=True)
        found = [in_one_image(*image, *(x.reshape(-1, 4) for x in priors)) for image in images]
        rows = np.concatenate([np.zeros((0, 5)), *found])
        return rows[:, :4], rows[:, 4:], np.array([len(part) for part in found])

    return from_host(ctx, propose, scores, bbox_deltas, im_shape, anchors, variances, out=out)


@infer_meta
def DistributeFpnProposalsInferMeta(
    fpn_rois: Meta, rois_num: Meta | None, min_level: int, max_level: int
) -> tuple[list[Meta], list[Meta], Meta]:
    require_shape("fpn_rois", fpn_rois, -1, 4)
    if rois_num is not None:
        _require_counts("rois_num", rois_num)
    levels, counts = max_level - min_level + 1, Meta(rois_num.shape if rois_num else [1], "int32")
    if not 0 < levels < 100:
        raise ValueError(f"there must be from 1 to 99 levels, got those from {min_level} to {max_level}")
    return [Meta([-1, 4], fpn_rois.dtype)] * levels, [counts] * levels, Meta([fpn_rois.shape[0], 1], "int32")


@lowering
def distribute_fpn_proposals(
    ctx: Context,
    fpn_rois: Buffer,
    rois_num: Buffer | None,
    min_level: int,
    max_level: int,
    refer_level: int,
    refer_scale: int,
    pixel_offset: bool,
    level_rois: list[Meta],
    level_counts: list[Buffer],
    restore_index: Buffer,
) -> tuple[list[Buffer], list[Buffer], Buffer]:
    rois = fetched(ctx, fpn_rois)
    counts = ctx.read(rois_num) if rois_num else np.array([len(rois)])
    images = owners("rois_num", counts, len(rois))
    with np.errstate(all="ignore"):
        sizes = rois[:, 2:] - rois[:, :2]
        areas = np.where((sizes >= 0).all(1), (sizes + int(pixel_offset)).prod(1), 0)
        levels = np.floor(np.log2(np.sqrt(areas).astype(np.float64) / refer_scale + 1e-6)) + refer_level
    levels = np.fmin(np.fmax(levels, min_level), max_level)
    members = [np.flatnonzero(levels == level) for level in range(min_level, max_level + 1)]
    return (
        [stored(ctx, rois[own], level_rois[0]) for own in members],
        [stored(ctx, np.bincount(images[own], minlength=len(counts)), level_counts[0]) for own in members],
        stored(ctx, np.argsort(np.concatenate(members))[:, None], restore_index),
    )


@infer_meta
def CollectFpnProposalsInferMeta(rois: list[Meta], scores: list[Meta], counts: list[Meta] | None) -> tuple[Meta, Meta]:
    if len(scores) != len(rois) or (counts and len(counts) != len(rois)):
        raise ValueError("every list needs a tensor for each level")
    for boxes, values in zip(rois, scores, strict=True):
        require_shape("a level's rois", boxes, -1, 4)
        require_shape("a level's scores", values, boxes.shape[0], 1)
        if not boxes.dtype == values.dtype == rois[0].dtype:
            raise TypeError("the rois and the scores must have one dtype")
    for level in counts or ():
        _require_counts("a level's rois_num", level, counts[0].size if counts else -1)
    return Meta([-1, 4], rois[0].dtype), Meta(counts[0].shape if counts else [1], "int32")


@lowering
def collect_fpn_proposals(
    ctx: Context,
    rois: list[Buffer],
    scores: list[Buffer],
    counts: list[Buffer] | None,
    post_nms_topn: int,
    out: Meta,
    rois_num: Buffer,
) -> tuple[Buffer, Buffer]:
    sizes = [ctx.read(level) for level in counts] if counts else [np.array(level.shape[:1]) for level in rois]
    images = np.concatenate([owners("rois_num", n, level.shape[0]) for n, level in zip(sizes, rois, strict=True)])
    boxes, values = (np.concatenate([fetched(ctx, level) for level in levels]) for levels in (rois, scores))
    best = best_first(values.ravel(), post_nms_topn)
    best = best[np.argsort(images[best], kind="stable")]
    return stored(ctx, boxes[best], out), stored(ctx, np.bincount(images[best], minlength=rois_num.size), rois_num)


@infer_meta
def BipartiteMatchInferMeta(dist_mat: Meta) -> tuple[Meta, Meta]:
    require_shape("dist_mat", dist_mat, -1, -1)
    return Meta([1, dist_mat.shape[1]], "int32"), Meta([1, dist_mat.shape[1]], dist_mat.dtype)


def _match(dist: Array, fills_in: bool, threshold: float, rows: Array, values: Array) -> None:
    dist = np.where(dist >= 1e-6, dist, 0)
    free, rows[:], values[:] = dist.copy(), -1, 0
    for _ in range(min(dist.shape)):
        row, column = np.unravel_index(free.argmax(), free.shape)
        if not free[row, column]:
            break
        rows[0, column], values[0, column] = row, dist[row, column]
        free[row], free[:, column] = 0, 0
    if fills_in and dist.size:
        best = dist.max(0)
        added = (rows[0] < 0) & (best > 0) & (best >= threshold)
        rows[0, added], values[0, added] = dist.argmax(0)[added], best[added]


@lowering(dtypes=("float32", "float64"))
def bipartite_match(
    ctx: Context, dist: Buffer, match_type: str, threshold: float, rows: Buffer, values: Buffer
) -> None:
    ctx.call_library(_match, dist, match_type == "per_prediction", threshold, out=(rows, values))
