# NumPy's stubs give most results no type.
# mypy: no-warn-return-any
"""Making, coding and clipping boxes. A box is (x1, y1, x2, y2); unless it is normalized, it includes its last pixel."""

from __future__ import annotations

import math

import numpy as np

from opsmith.kernels.meta import Array, check_shape
from opsmith.runtime import FLOATS, arraywise

Numbers = tuple[float, ...]


def centres_and_sizes(boxes: Array, offset: int) -> tuple[Array, Array]:
    sizes = boxes[..., 2:] - boxes[..., :2] + offset
    return boxes[..., :2] + sizes / 2, sizes


def decoded(priors: Array, deltas: Array, offset: int) -> Array:
    """Deltas move a prior's centre in units of its size, and multiply its size by their exponential."""
    centres, sizes = centres_and_sizes(priors, offset)
    centres, sizes = deltas[..., :2] * sizes + centres, np.exp(deltas[..., 2:]) * sizes
    return np.concatenate([centres - sizes / 2, centres + sizes / 2 - offset], -1)


@arraywise(dtypes=FLOATS)
def box_coder(
    prior: Array, prior_var: Array | None, target: Array, code_type: str, normalized: bool, axis: int, variance: Numbers
) -> Array:
    check_shape("prior_box", prior, "priors", 4)
    if len(variance) not in ((0, 4) if prior_var is None else (0,)):
        raise ValueError("variance must be empty, or four numbers in place of prior_box_var")
    if prior_var is None:
        prior_var = np.array([variance or (1, 1, 1, 1)], prior.dtype)
    else:
        check_shape("prior_box_var", prior_var, *prior.shape)
    offset = 0 if normalized else 1
    if code_type == "decode_center_size":
        check_shape("target_box", target, *((prior.shape[0], "boxes") if axis else ("boxes", prior.shape[0])), 4)
        return decoded(np.expand_dims(prior, axis), target * np.expand_dims(prior_var, axis), offset)
    check_shape("target_box", target, "boxes", 4)
    centres, sizes = centres_and_sizes(prior, offset)
    low, high = target[:, None, :2], target[:, None, 2:]
    deltas = ((low + high) / 2 - centres) / sizes, np.log(abs((high - low + offset) / sizes))
    return np.concatenate(deltas, -1) / prior_var


@arraywise(dtypes=FLOATS)
def box_clip(boxes: Array, im_info: Array) -> Array:
    is_batch = boxes.ndim == 3
    check_shape("input", boxes, *(["images"] if is_batch else []), "boxes", 4)
    check_shape("im_info", im_info, boxes.shape[0] if is_batch else 1, 3)
    last = np.floor(im_info[:, 1::-1] / im_info[:, 2:] + 0.5) - 1
    limits = np.concatenate([last, last], 1)
    return np.maximum(np.minimum(boxes, limits[:, None] if is_batch else limits), 0)


def _prior_sizes(min_sizes: Numbers, max_sizes: Numbers, aspect_ratios: Numbers, flip: bool, max_first: bool) -> Array:
    if not min_sizes or not all(value > 0 for value in (*min_sizes, *aspect_ratios)):
        raise ValueError("min_sizes must not be empty, and it and aspect_ratios must be positive")
    if max_sizes and not (len(max_sizes) == len(min_sizes) and all(map(float.__gt__, max_sizes, min_sizes))):
        raise ValueError("max_sizes must be empty, or have a larger size for each of min_sizes")
    ratios = [1.0]
    for ratio in aspect_ratios:
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if flip else [ratio]
    sizes = []
    for at, size in enumerate(min_sizes):
        shapes = [(size * math.sqrt(ratio), size / math.sqrt(ratio)) for ratio in ratios]
        if max_sizes:
            side = math.sqrt(size * max_sizes[at])
            shapes.insert(1 if max_first else len(shapes), (side, side))
        sizes += shapes
    return np.array(sizes)


@arraywise(dtypes=FLOATS)
def prior_box(
    features: Array,
    image: Array,
    min_sizes: Numbers,
    max_sizes: Numbers,
    aspect_ratios: Numbers,
    variances: Numbers,
    flip: bool,
    clip: bool,
    step_w: float,
    step_h: float,
    offset: float,
    max_first: bool,
) -> tuple[Array, Array]:
    check_shape("input", features, "images", "channels", "height", "width")
    check_shape("image", image, "images", "channels", "height", "width")
    if len(variances) != 4:
        raise ValueError("variances must be four numbers")
    halves = _prior_sizes(min_sizes, max_sizes, aspect_ratios, flip, max_first) / 2
    sides = []
    for axis, step in (3, step_w), (2, step_h):
        count, extent = features.shape[axis], image.shape[axis]
        centres = np.arange(count) + offset
        centres = centres * step / extent if step_w and step_h else centres / count
        sides.append((centres[:, None] if axis == 3 else centres[:, None, None], halves[:, 3 - axis] / extent))
    (x, wide), (y, high) = sides
    boxes = np.stack(np.broadcast_arrays(x - wide, y - high, x + wide, y + high), -1)
    return np.clip(boxes, 0, 1) if clip else boxes, np.broadcast_to(np.array(variances), boxes.shape)
