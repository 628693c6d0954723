"""Object detection and optical flow. The references go a box and a sample at a time."""

import io
import itertools
import math
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.special import expit

from tests.conformance.kit import DISTINCT, POSITIVE, PROBABILITY, Domain, N, T, case, given, index, record

FEW = {"dtypes": ("float32", "float64"), "sizes": (0, 1, 17)}
TRAINED = {**FEW, "dtypes": ("float32", "float64", "float16"), "second_order": False}
ONE = {**FEW, "dtypes": ("float32",)}


def boxes_of(*shape, low=0, high=8, longest=6):
    def draw(rng, shape):
        corners = rng.uniform(low, high, (*shape[:-1], 2))
        return np.concatenate([corners, corners + rng.uniform(0.5, longest, corners.shape)], -1)

    return T(*shape, 4, domain=draw, grad=False)


def counts(*numbers):
    return np.array(numbers, "int32")


def regions(x, boxes, boxes_num):
    return zip(x[[0] * len(boxes) if boxes_num is None else np.repeat(range(len(x)), boxes_num)], boxes, strict=True)


def bilinear(image, y, x):
    """The channels at a position. There are zeros all round the image."""
    total = np.zeros(len(image))
    for i, j in itertools.product((math.floor(y), math.floor(y) + 1), (math.floor(x), math.floor(x) + 1)):
        if 0 <= i < image.shape[1] and 0 <= j < image.shape[2]:
            total += (1 - abs(y - i)) * (1 - abs(x - j)) * image[:, i, j]
    return total


def roi_align(x, boxes, boxes_num, pooled_height, pooled_width, spatial_scale, sampling_ratio, aligned):
    out, (height, width) = np.zeros((len(boxes), x.shape[1], pooled_height, pooled_width)), x.shape[2:]
    for pooled, (image, box) in zip(out, regions(x, boxes, boxes_num), strict=True):
        x1, y1, x2, y2 = box * spatial_scale - aligned / 2
        high, wide = (size if aligned else max(size, 1) for size in (y2 - y1, x2 - x1))
        high, wide = high / pooled_height, wide / pooled_width
        rows, columns = (sampling_ratio if sampling_ratio > 0 else max(math.ceil(size), 0) for size in (high, wide))
        for i, j, a, b in np.ndindex(pooled_height, pooled_width, rows, columns):
            down, across = y1 + high * (i + (a + 0.5) / rows), x1 + wide * (j + (b + 0.5) / columns)
            if -1 <= down <= height and -1 <= across <= width:
                position = np.clip([down, across], 0, [height - 1, width - 1])
                pooled[:, i, j] += bilinear(image, *position) / (rows * columns)
    return out


def window(start, extent, at, count):
    return slice(max(math.floor(start + at * extent / count), 0), max(math.ceil(start + (at + 1) * extent / count), 0))


def roi_pool(x, boxes, boxes_num, pooled_height, pooled_width, spatial_scale):
    out = np.zeros((len(boxes), x.shape[1], pooled_height, pooled_width))
    for pooled, (image, box) in zip(out, regions(x, boxes, boxes_num), strict=True):
        x1, y1, x2, y2 = np.sign(box) * np.floor(abs(box) * spatial_scale + 0.5)
        for c, i, j in np.ndindex(pooled.shape):
            rows, columns = window(y1, y2 - y1 + 1, i, pooled_height), window(x1, x2 - x1 + 1, j, pooled_width)
            pooled[c, i, j] = max(image[c, rows, columns].flat, default=0)
    return out


def psroi_pool(x, boxes, boxes_num, pooled_height, pooled_width, output_channels, spatial_scale):
    out = np.zeros((len(boxes), output_channels, pooled_height, pooled_width))
    for pooled, (image, box) in zip(out, regions(x, boxes, boxes_num), strict=True):
        x1, y1, x2, y2 = (np.sign(box) * np.floor(abs(box) + 0.5) + [0, 0, 1, 1]) * spatial_scale
        for plane, (c, i, j) in zip(image, np.ndindex(pooled.shape), strict=True):
            part = plane[window(y1, y2 - y1, i, pooled_height), window(x1, x2 - x1, j, pooled_width)]
            pooled[c, i, j] = part.mean() if part.size else 0
    return out


record(
    "roi_align",
    roi_align,
    case(T(3, N, 5, 6), boxes_of(5, low=-4, longest=12), counts(2, 0, 3), 2, 3, 0.5, -1, True),
    case(T(1, 2, 5, 6), boxes_of(N, low=-2, high=5), None, 3, 2, 1.0, 2, False),
    # A box that is a point, and one that runs backwards.
    case(T(1, 2, 5, 6), given([[2, 2, 2, 2], [5, 4, 1, 0.5]], grad=False), None, 2, 2, 1.0, 2, True),
    **TRAINED,
)
record(
    "roi_pool",
    roi_pool,
    case(T(3, N, 5, 6, domain=DISTINCT), boxes_of(5, low=-4, longest=12), counts(2, 0, 3), 2, 4, 0.5),
    case(T(1, 2, 5, 6, domain=DISTINCT), boxes_of(N, low=-2), None, 1, 2),
    **{**TRAINED, "dtypes": FEW["dtypes"]},
)
record(
    "psroi_pool",
    psroi_pool,
    case(T(1, 8, 5, 6), boxes_of(N, low=-2), None, 2, 4, 1),
    case(T(3, 8, 5, 6), boxes_of(5, low=-4, longest=12), counts(2, 0, 3), 2, 2, 2, 0.5),
    **TRAINED,
)


def deformable_conv(x, offset, filter, mask, strides, paddings, dilations, deformable_groups, groups):
    (filters, per_group, height, width), size = filter.shape, offset.shape[2:]
    offset = offset.reshape(len(x), deformable_groups, height, width, 2, *size)
    mask = np.ones_like(offset[:, :, :, :, 0]) if mask is None else mask.reshape(offset[:, :, :, :, 0].shape)
    out = np.zeros((len(x), filters, *size))
    for n, a, b, i, j in np.ndindex(len(x), height, width, *size):
        origin = np.multiply([i, j], strides) - paddings + np.multiply([a, b], dilations)
        parts = enumerate(np.split(x[n], deformable_groups))
        read = [bilinear(part, *origin + offset[n, g, a, b, :, i, j]) * mask[n, g, a, b, i, j] for g, part in parts]
        for f in range(filters):
            out[n, f, i, j] += filter[f, :, a, b] @ np.reshape(read, (groups, per_group))[f * groups // filters]
    return out


MOVES = Domain(-2, 2, avoid=(-2, -1, 0, 1, 2))
record(
    "deformable_conv",
    deformable_conv,
    case(T(N, 6, 4, 5), T(N, 24, 3, 3, domain=MOVES), T(3, 2, 2, 3), T(N, 12, 3, 3), [2, 1], [1, 1], [1, 2], 2, 3, 1),
    case(T(1, 20, 3, 4), T(1, 8, 2, 3, domain=MOVES), T(2, 20, 2, 2), None, [1, 1], [0, 0], [1, 1], 1, 1, 64),
    **TRAINED,
)


def correlation(input1, input2, pad_size, kernel_size, max_displacement, stride1, stride2):
    reach, half = max_displacement // stride2, kernel_size // 2
    size = [math.ceil((n + 2 * (pad_size - half - max_displacement)) / stride1) for n in input1.shape[2:]]
    out = np.zeros((len(input1), 2 * reach + 1, 2 * reach + 1, *size))
    for (n, a, b, i, j), tap in itertools.product(np.ndindex(out.shape), np.ndindex(kernel_size, kernel_size)):
        at = np.multiply([i, j], stride1) + tap + max_displacement - pad_size - half
        moved = at + (np.array([a, b]) - reach) * stride2
        out[n, a, b, i, j] += np.mean(bilinear(input1[n], *at) * bilinear(input2[n], *moved)) / kernel_size**2
    return out.reshape(len(out), (2 * reach + 1) ** 2, *size)


record(
    "correlation",
    correlation,
    case(T(N, 2, 3, 4), T(N, 2, 3, 4), 1, 1, 1, 1, 1),
    case(T(1, 2, 5, 6), T(1, 2, 5, 6), 3, 3, 3, 2, 2),
    case(T(1, 2, 5, 6), T(1, 2, 5, 6), 0, 1, 1, 1, 1),
    **TRAINED,
)


def decode(prior, delta, offset):
    size = prior[2:] - prior[:2] + offset
    centre, half = prior[:2] + size * (0.5 + delta[:2]), size * np.exp(delta[2:]) / 2
    return np.array([*centre - half, *centre + half - offset])


def box_coder(prior_box, prior_box_var, target_box, code_type, box_normalized, axis, variance):
    offset, encodes = 1 - box_normalized, code_type == "encode_center_size"
    out = np.zeros((len(target_box), len(prior_box), 4) if encodes else target_box.shape)
    for i, j in np.ndindex(out.shape[:2]):
        at = i if axis and not encodes else j
        prior, units = prior_box[at], np.array(variance or 1) if prior_box_var is None else prior_box_var[at]
        if encodes:
            (low, high), size = np.split(target_box[i], 2), prior[2:] - prior[:2] + offset
            out[i, j] = [*((low + high) / 2 - prior[:2]) / size - 0.5, *np.log((high - low + offset) / size)] / units
        else:
            out[i, j] = decode(prior, target_box[i, j] * units, offset)
    return out


def box_clip(input, im_info):
    limits = [[round(width / scale) - 1, round(height / scale) - 1] * 2 for height, width, scale in im_info]
    return np.clip(input, 0, np.reshape(limits, (-1, *[1] * (input.ndim - 2), 4)))


def prior_box(input, image, min_sizes, max_sizes, aspect_ratios, variances, flip, clip, step_w, step_h, offset, **rest):
    ratios = list(dict.fromkeys([1, *(r**power for r in aspect_ratios for power in (1, -1)[: 1 + flip])]))
    sizes = []
    for at, size in enumerate(min_sizes):
        own, square = [(size * r**0.5, size / r**0.5) for r in ratios], [[(size * m) ** 0.5] * 2 for m in max_sizes]
        split = 1 if rest["min_max_aspect_ratios_order"] else len(own)
        sizes += own[:split] + square[at : at + 1] + own[split:]
    extent = np.array(image.shape[:1:-1])
    step, out = (step_w, step_h) if step_w else extent / input.shape[:1:-1], np.zeros((*input.shape[2:], len(sizes), 4))
    for i, j, k in np.ndindex(out.shape[:3]):
        centre, half = np.add([j, i], offset) * step, np.divide(sizes[k], 2)
        out[i, j, k] = [*(centre - half) / extent, *(centre + half) / extent]
    return out.clip(0, 1) if clip else out, out * 0 + variances


record(
    "box_coder",
    box_coder,
    case(boxes_of(2), T(2, 4, domain=POSITIVE), boxes_of(N), box_normalized=False),
    case(boxes_of(N), None, T(N, 2, 4), "decode_center_size", False, 1, [0.125, 0.25, 0.5, 1]),
    case(boxes_of(2), None, T(3, 2, 4), "decode_center_size"),
    **ONE,
)
record(
    "box_clip",
    box_clip,
    case(boxes_of(2, N, low=-3), given([[10, 13, 1.5], [5, 4, 1]])),
    case(boxes_of(4, low=-3), given([[5, 7, 1]])),
    **ONE,
)
record(
    "prior_box",
    prior_box,
    case(T(1, 1, 2, 3), T(1, 1, 20, 24), [2, 4], [5, 9], [2, 1, 0.5, 3], [1, 2, 3, 4]),
    case(T(1, 1, 2, 3), T(1, 1, 20, 24), [8], [9], [2], [1, 2, 3, 4], False, False, 4, 6, 0.25, True),
    **ONE,
)


def iou(a, b, offset=0):
    common = np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])
    shared = (common + offset).prod() if (common >= 0).all() else 0
    return shared / ((a[2:] - a[:2] + offset).prod() + (b[2:] - b[:2] + offset).prod() - shared)


def corners(centre, size):
    return np.array([*centre - size / 2, *centre + size / 2])


def yolo_guess(fields, cell, grid, anchor, downsample_ratio, scale_x_y):
    centre = cell + expit(fields[:2]) * scale_x_y - (scale_x_y - 1) / 2
    return corners(centre / grid, np.exp(fields[2:4]) * anchor / (grid * downsample_ratio))


def yolo_box(x, img_size, anchors, class_num, conf_thresh, downsample_ratio, clip_bbox, scale_x_y, iou_aware, **rest):
    count, grid, weight = len(anchors) // 2, np.array(x.shape[:1:-1]), rest["iou_aware_factor"] * iou_aware
    boxes, scores = (np.zeros((len(x), count * grid.prod(), width)) for width in (4, class_num))
    for n, (at, (a, i, j)) in itertools.product(range(len(x)), enumerate(np.ndindex(count, *x.shape[2:]))):
        fields = x[n, count * iou_aware + a * (5 + class_num) :, i, j][: 5 + class_num]
        confidence, size = expit(fields[4]) ** (1 - weight) * expit(x[n, a, i, j]) ** weight, img_size[n, ::-1]
        if confidence >= conf_thresh:
            box = yolo_guess(fields, (j, i), grid, anchors[2 * a : 2 * a + 2], downsample_ratio, scale_x_y)
            box *= [*size, *size]
            boxes[n, at] = [*np.maximum(box[:2], 0), *np.minimum(box[2:], size - 1)] if clip_bbox else box
            scores[n, at] = confidence * expit(fields[5:])
    return boxes, scores


def yolo_loss(x, gt_box, gt_label, gt_score, anchors, anchor_mask, class_num, ignore_thresh, downsample_ratio, **rest):
    def entropy(logit, target):
        return -np.sum(target * np.log(expit(logit)) + (1 - target) * np.log(expit(-logit)))

    grid, anchors, loss = np.array(x.shape[:1:-1]), np.reshape(anchors, (-1, 2)), np.zeros(len(x))
    smooth = min(1 / class_num, 1 / 40) * rest["use_label_smooth"]
    for n, image in enumerate(x.reshape(len(x), len(anchor_mask), 5 + class_num, *x.shape[2:])):
        truths, objects = [t for t, box in enumerate(gt_box[n]) if box[2:].min() > 0], {}
        for t in truths:
            centre, size = gt_box[n, t, :2] * grid, gt_box[n, t, 2:] * grid * downsample_ratio
            best = np.argmax([iou(corners(0, size), corners(0, anchor)) for anchor in anchors])
            if best in anchor_mask:
                (j, i), a, score = (
                    centre.astype(int),
                    anchor_mask.index(best),
                    1 if gt_score is None else gt_score[n, t],
                )
                fields, objects[a, i, j] = image[a, :, i, j], score
                place = entropy(fields[:2], centre % 1) + abs(fields[2:4] - np.log(size / anchors[best])).sum()
                classes = entropy(fields[5:], np.where(np.arange(class_num) == gt_label[n, t], 1 - smooth, smooth))
                loss[n] += score * (place * (2 - gt_box[n, t, 2:].prod()) + classes)
        for a, i, j in np.ndindex(len(anchor_mask), *x.shape[2:]):
            fields = image[a, :, i, j]
            guess = yolo_guess(fields, (j, i), grid, anchors[anchor_mask[a]], downsample_ratio, rest["scale_x_y"])
            if (a, i, j) in objects:
                loss[n] += objects[a, i, j] * entropy(fields[4], 1)
            elif all(iou(guess, corners(*np.split(gt_box[n, t], 2))) <= ignore_thresh for t in truths):
                loss[n] += entropy(fields[4], 0)
    return loss


def padded_truths(rng, shape):
    return rng.uniform(0.05, 0.95, shape) * (np.arange(shape[1]) != 1)[:, None]


SIZES = T(N, 2, domain=Domain(20, 60), dtype="int32")
record(
    "yolo_box",
    yolo_box,
    case(T(N, 16, 2, 3), SIZES, [5, 9, 12, 7], 2, 0.375, 8, True, 1.25, True, 0.25),
    case(T(N, 6, 2, 2), SIZES, [5, 9], clip_bbox=False),
    **ONE,
)
record(
    "yolo_loss",
    yolo_loss,
    case(
        *(T(N, 14, 2, 3), T(N, 6, 4, domain=padded_truths, grad=False), index(N, 6, below=2, checked=False)),
        *(T(N, 6, domain=PROBABILITY, grad=False), [4, 5, 9, 14, 18, 7], [2, 1], 2, 0.25, 8, True, 1.25),
    ),
    **FEW,
)


def greedy(boxes, order, threshold, offset=0, eta=1):
    kept = []
    for at in order:
        if all(iou(boxes[at], boxes[other], offset) <= threshold for other in kept):
            kept.append(at)
            threshold *= eta if threshold > 0.5 else 1
    return kept


def candidates(scores, threshold, most):
    return sorted((at for at, s in enumerate(scores) if s > threshold), key=lambda at: -scores[at])[:most]


def detections(images):
    """From a list for each image of (label, score, x1, y1, x2, y2, position)."""
    rows = np.reshape([row for image in images for row in image], (-1, 7))
    return rows[:, :6], rows[:, 6:].astype("int32"), counts(*map(len, images))


def multiclass_nms3(bboxes, scores, rois_num, score_threshold, nms_top_k, keep_top_k, nms_threshold, **rest):
    places = np.arange(math.prod(bboxes.shape[:2])).reshape(bboxes.shape[:2])
    if rois_num is None:
        images = [(own, [at] * len(own)) for own, at in zip(scores, places, strict=True)]
    else:
        parts = np.split(np.arange(len(scores)), np.cumsum(rois_num)[:-1])
        images = [(scores[part].T, places[part].T) for part in parts]
    found, boxes = [], bboxes.reshape(-1, 4)
    for image in images:
        rows = []
        for label, (own, at) in enumerate(zip(*image, strict=True)):
            order = [] if label == rest["background_label"] else candidates(own, score_threshold, nms_top_k)
            kept = greedy(boxes[at], order, nms_threshold, 1 - rest["normalized"], rest["nms_eta"])
            rows += [(label, own[k], *boxes[at[k]], at[k]) for k in kept]
        best = sorted(rows, key=lambda row: -row[1])[:keep_top_k]
        is_by_place = rois_num is not None
        found.append(sorted(best, key=lambda row: (row[0], row[6] * is_by_place)))
    return detections(found)


def matrix_nms(bboxes, scores, score_threshold, nms_top_k, keep_top_k, post_threshold, use_gaussian, **rest):
    def decay(overlap):
        return math.exp(-rest["gaussian_sigma"] * overlap**2) if use_gaussian else 1 - overlap

    found, offset = [], 1 - rest["normalized"]
    for n, boxes in enumerate(bboxes):
        rows = []
        for label, own in enumerate(scores[n]):
            order = [] if label == rest["background_label"] else candidates(own, score_threshold, nms_top_k)
            overlaps = [[iou(boxes[at], boxes[other], offset) for other in order[:i]] for i, at in enumerate(order)]
            for at, row in zip(order, overlaps, strict=True):
                factor = min([1, *(decay(o) / decay(max(overlaps[j], default=0)) for j, o in enumerate(row))])
                rows.append((label, own[at] * factor, *boxes[at], n * len(boxes) + at))
        found.append(sorted((row for row in rows if row[1] > post_threshold), key=lambda row: -row[1])[:keep_top_k])
    return detections(found)


def generate_proposals(scores, bbox_deltas, im_shape, anchors, variances, pre_nms_top_n, post_nms_top_n, **rest):
    found, offset = [], int(rest["pixel_offset"])
    for own, deltas, (height, width) in zip(scores, bbox_deltas, im_shape, strict=True):
        own, deltas = own.transpose(1, 2, 0).ravel(), deltas.transpose(1, 2, 0).reshape(-1, 4) * variances
        deltas = np.minimum(deltas, [np.inf, np.inf, math.log(62.5), math.log(62.5)])
        boxes = [decode(*pair, offset) for pair in zip(anchors.reshape(-1, 4), deltas, strict=True)]
        boxes, order = np.clip(boxes, 0, np.subtract([width, height] * 2, offset)), candidates(own, -9, pre_nms_top_n)
        order = [at for at in order if min(boxes[at, 2:] - boxes[at, :2]) + offset >= max(rest["min_size"], 1)]
        kept = greedy(boxes, order, rest["nms_thresh"], offset, rest["eta"])[:post_nms_top_n]
        found.append([(0, own[at], *boxes[at], 0) for at in kept] or [(0,) * 7])
    rows, _, sizes = detections(found)
    return rows[:, 2:], rows[:, 1:2], sizes


def distribute_fpn_proposals(fpn_rois, rois_num, min_level, max_level, refer_level, refer_scale, pixel_offset):
    rois_num = [len(fpn_rois)] if rois_num is None else rois_num
    scales = np.sqrt((fpn_rois[:, 2:] - fpn_rois[:, :2] + pixel_offset).prod(1))
    levels = np.clip(np.floor(refer_level + np.log2(scales / refer_scale)), min_level, max_level)
    every, parts = range(min_level, max_level + 1), np.split(levels, np.cumsum(rois_num)[:-1])
    order = sorted(range(len(levels)), key=levels.__getitem__)
    return (
        [fpn_rois[levels == level] for level in every],
        [counts(*((part == level).sum() for part in parts)) for level in every],
        counts(*map(order.index, range(len(levels))))[:, None],
    )


def collect_fpn_proposals(multi_level_rois, multi_level_scores, multi_level_rois_num, post_nms_topn):
    numbers = multi_level_rois_num or [[len(rois)] for rois in multi_level_rois]
    images = [image for level in numbers for image, count in enumerate(level) for _ in range(count)]
    best = sorted(candidates(np.concatenate(multi_level_scores)[:, 0], -9, post_nms_topn), key=images.__getitem__)
    sizes = [sum(images[at] == image for at in best) for image in range(len(numbers[0]))]
    return np.concatenate(multi_level_rois)[best], counts(*sizes)


def bipartite_match(dist_mat, match_type, dist_threshold):
    rows, values = np.full(dist_mat.shape[1], -1, "int32"), np.zeros(dist_mat.shape[1])
    pairs = sorted(np.ndindex(dist_mat.shape), key=lambda at: -dist_mat[at])
    for i, j in pairs:
        if dist_mat[i, j] > 0 and i not in rows and rows[j] < 0:
            rows[j], values[j] = i, dist_mat[i, j]
    for i, j in pairs if match_type == "per_prediction" else ():
        if dist_mat[i, j] >= dist_threshold and rows[j] < 0:
            rows[j], values[j] = i, dist_mat[i, j]
    return rows[None], values[None]


SCORES = Domain(0, 1, distinct=True)
record(
    "nms",
    lambda x, threshold: np.array(greedy(x, range(len(x)), threshold), "int64"),
    case(boxes_of(N, high=40), 0.125),
    **{**FEW, "sizes": (0, 1, 300)},
)
record(
    "multiclass_nms3",
    multiclass_nms3,
    case(boxes_of(2, N, high=3), T(2, 3, N, domain=SCORES), None, 0.125, 12, 9, 0.625, False, 0.75),
    case(boxes_of(9, 2), T(9, 2, domain=SCORES), counts(7, 0, 2), 0.125, 9, 4, background_label=-1),
    **ONE,
)
record(
    "matrix_nms",
    matrix_nms,
    case(boxes_of(2, N, high=3), T(2, 3, N, domain=SCORES), 0.125, 12, 9, 0.25),
    case(boxes_of(1, 9, high=3), T(1, 2, 9, domain=SCORES), 0.125, 6, 20, 0.25, True, 1.5, -1, False),
    **ONE,
)
GRID = given([[9, 12], [0.5, 9]]), boxes_of(2, 3, 2), T(12, 4, domain=PROBABILITY)
record(
    "generate_proposals",
    generate_proposals,
    *(case(T(2, 2, 2, 3, domain=SCORES), T(2, 8, 2, 3), *GRID, 10, 5, 0.625, 2, 0.75, flag) for flag in (False, True)),
    **ONE,
)
record(
    "distribute_fpn_proposals",
    distribute_fpn_proposals,
    case(boxes_of(N, longest=40), None, 2, 4, 3, 12, False),
    case(boxes_of(9, longest=40), counts(4, 0, 5), 1, 5, 3, 12, True),
    **ONE,
)
record(
    "collect_fpn_proposals",
    collect_fpn_proposals,
    case([boxes_of(N), boxes_of(2)], [T(N, 1), T(2, 1)], None, 4),
    case([boxes_of(5), boxes_of(3)], [T(5, 1), T(3, 1)], [counts(2, 0, 3), counts(2, 0, 1)], 6),
    **ONE,
)
record("bipartite_match", bipartite_match, case(T(N, 5, domain=DISTINCT)), case(T(2, 7), "per_prediction"), **ONE)


def jpeg(pixels):
    Image.fromarray(np.asarray(pixels, "uint8")).save(data := io.BytesIO(), "JPEG", quality=100, subsampling=0)
    return np.frombuffer(data.getvalue(), "uint8")


RAMP = np.add.outer(np.arange(6) * 9, np.arange(10) * 5)
COLOURS = np.stack([RAMP, 200 - RAMP, RAMP * 0 + 60], -1)


def is_the_picture(out, x, mode):
    colours = RAMP[..., None] if x.tobytes() == jpeg(RAMP).tobytes() else COLOURS
    gray = colours @ [[0.299], [0.587], [0.114]] if colours is COLOURS else colours
    expected = {"unchanged": colours, "gray": gray, "rgb": colours * [1, 1, 1]}[mode].transpose(2, 0, 1)
    return out.shape == expected.shape and abs(out - expected).max() <= 4


record("read_file", lambda filename: np.array(list(Path(filename).read_bytes()), "uint8"), case(__file__))
record(
    "decode_jpeg",
    None,
    *(case(jpeg(pixels), mode) for pixels in (COLOURS, RAMP) for mode in ("unchanged", "gray", "rgb")),
    check=is_the_picture,
)
