"""Interpolation and grid_sample."""

import itertools
import math

import numpy as np

from tests.conformance.kit import Domain, N, T, case, given, record

SIZES = 0, 1, 17


def cubic(d, a):
    d = abs(d)
    return (a + 2) * d**3 - (a + 3) * d**2 + 1 if d <= 1 else a * (d**3 - 5 * d**2 + 8 * d - 4) if d < 2 else 0


def matrix(n, m, scale, method, align_corners, align_mode, antialias):
    """The weight of each of n inputs in each of m outputs."""
    step = (n - 1) / max(m - 1, 1) if align_corners else 1 / scale if scale else n / m
    weights = np.zeros((m, n))
    for i in range(m):
        is_centred = not align_corners and (align_mode == 0 or method == "cubic")
        at = (i + 0.5) * step - 0.5 if is_centred else i * step
        if method == "nearest":
            weights[i, int(i * step + align_corners / 2)] = 1
        elif antialias:
            distances = (np.arange(n) - at) / max(step, 1)
            weights[i] = [cubic(d, -0.5) if method == "cubic" else max(1 - abs(d), 0) for d in distances]
            weights[i] /= weights[i].sum()
        elif method == "linear":
            weights[i] = [np.interp(at, np.arange(n), unit) for unit in np.eye(n)]
        else:
            for j in range(-3, n + 3):
                weights[i, min(max(j, 0), n - 1)] += cubic(j - at, -0.75)
    return weights


def matrices(x, size, scale_d, scale_h, scale_w, channels_last, **options):
    for i, scale in enumerate([scale_d, scale_h, scale_w][2 - x.ndim :]):
        axis = i + (1 if channels_last else 2)
        yield axis, matrix(x.shape[axis], size[i] if len(size) else int(x.shape[axis] * scale), scale, **options)


def resample(x, **options):
    out = x
    for axis, weights in matrices(x, **options):
        out = np.moveaxis(np.tensordot(weights, out, (1, axis)), 0, axis)
    return (out + 1e-9).clip(0, 255).astype(x.dtype) if x.dtype == np.uint8 else out.astype(x.dtype)


def resample_transpose(grad, x, **options):
    for axis, weights in matrices(x, **options):
        grad = np.moveaxis(np.tensordot(weights, grad, (0, axis)), 0, axis)
    return grad


def interp(x, out_size, size_tensor, scale_tensor, data_format, out_d, out_h, out_w, scale, interp_method, **options):
    scale = list(scale if scale_tensor is None else scale_tensor)
    size = [n.item() for n in size_tensor] if size_tensor else out_size
    if size is None:
        size = [] if scale else [out_d, out_h, out_w][2 - x.ndim :]
    scales = dict(zip(["scale_d", "scale_h", "scale_w"], ([0] * 3 + scale * 3)[-3:], strict=True))
    method = {"nearest": "nearest", "bicubic": "cubic"}.get(interp_method, "linear")
    return resample(
        x, size=size, method=method, antialias=False, channels_last=data_format == "NHWC", **scales, **options
    )


FLOATS = "float16", "bfloat16", "float32", "float64"
# The shapes of the input and the result, and the attributes.
RESIZES = [
    ((N, 2, 3, 4), (N, 2, 5, 3), {"size": [5, 3], "method": "linear"}),
    (
        (1, 3, 2, N),
        (1, 5, 5, N),
        {"size": [], "scale_h": 1.7, "scale_w": 2.5, "method": "cubic", "channels_last": True},
    ),
    ((1, 2, 7), (1, 2, 3), {"size": [3], "method": "cubic", "antialias": True}),
    ((1, 1, 2, 3, 2), (1, 1, 3, 2, 4), {"size": [3, 2, 4], "method": "linear", "align_corners": True}),
]
record(
    "resample",
    resample,
    *(case(T(*x), **options).only(*FLOATS, "uint8") for x, _, options in RESIZES),
    case(T(2, 2, 3, 5), [7, 2]),
    sizes=SIZES,
)
record(
    "resample_transpose",
    resample_transpose,
    *(case(T(*out), T(*x, grad=False), **options) for x, out, options in RESIZES),
    sizes=SIZES,
)
UNALIGNED = {"align_corners": False}
for name, *cases in [
    (
        "nearest",
        case(T(N, 2, 3, 4), out_h=5, out_w=6, interp_method="nearest"),
        case(T(1, 2, 3, 2), scale=[2.0, 1.5], interp_method="nearest", data_format="NHWC", **UNALIGNED),
    ),
    ("linear", case(T(N, 2, 3), out_w=7, interp_method="linear", **UNALIGNED)),
    (
        "bilinear",
        case(T(N, 1, 3, 2), out_h=2, out_w=5),
        case(T(1, 1, 3, 2), np.array([4, 3], "int32"), align_mode=0, **UNALIGNED),
    ),
    ("bicubic", case(T(N, 1, 3, 2), size_tensor=[np.array(4), np.array([3])], interp_method="bicubic")),
    (
        "trilinear",
        case(
            T(N, 1, 2, 2, 2), scale_tensor=given([1.5], "float32", grad=False), interp_method="trilinear", **UNALIGNED
        ),
    ),
]:
    record(f"{name}_interp", interp, *cases, sizes=(0, 2), dtypes=("float32", "float64"))


def grid_sample(x, grid, mode, padding_mode, align_corners):
    def pixel(point, size):
        low, high = (0, size - 1) if align_corners else (-0.5, size - 0.5)
        at = low + (point + 1) / 2 * (high - low)
        while padding_mode == "reflection" and low < high and not low <= at <= high:
            at = 2 * low - at if at < low else 2 * high - at
        at = at if padding_mode == "zeros" else min(max(at, 0), size - 1)
        return round(at) if mode == "nearest" else at

    out = np.zeros((*x.shape[:2], *grid.shape[1:-1]))
    for image, *point in np.ndindex(grid.shape[:-1]):
        at = list(map(pixel, grid[image, *point][::-1], x.shape[2:]))
        for corner in itertools.product(*((math.floor(a), math.floor(a) + 1) for a in at)):
            if all(0 <= c < size for c, size in zip(corner, x.shape[2:], strict=True)):
                out[image, :, *point] += x[image, :, *corner] * math.prod(1 - abs(np.subtract(at, corner)))
    return out


NEAR, FAR = Domain(-1.4, 1.4), Domain(-4, 4)
record(
    "grid_sample",
    grid_sample,
    case(T(N, 3, 3, 4), T(N, 2, 3, 2, domain=NEAR)),
    case(T(N, 3, 2, 3, 2), T(N, 2, 1, 3, 3, domain=NEAR), align_corners=False),
    case(T(1, 17, 2, 2), T(1, 3, 3, 2, domain=FAR), "bilinear", "reflection", False),
    case(T(2, 1, 3, 4), T(2, 3, 2, 2, domain=NEAR), "nearest", "border"),
    sizes=SIZES,
    second_order=False,
)
