"""Convolution, pooling and padding of volumes, and the rarer kinds of pooling."""

import itertools

import numpy as np

from tests.conformance.kit import DISTINCT, POSITIVE, N, T, case, given, index, record
from tests.conformance.records.images import transposed
from tests.images.references import convolution, first, pooling, restore

FEW = {"sizes": (0, 1, 17)}
# For ops that only call others.
THIN = {"sizes": (0, 2), "dtypes": ("float32", "float64")}


def conv3d(input, filter, bias=None, **options):
    out = convolution(input, filter, **options)
    return out if bias is None else out + (bias if options["data_format"] == "NDHWC" else bias[:, None, None, None])


CONVOLUTIONS = [
    ((N, 2, 3, 3, 2), (2, 2, 3, 2, 2), {"paddings": [1, 0, 1]}),
    (
        (2, 5, 2, 3, 2),
        (2, 1, 2, 1, 2),
        {
            "strides": [2, 1, 2],
            "dilations": [2, 1, 1],
            "paddings": [3, 0, 0, 0, 0, 1],
            "groups": 2,
            "data_format": "NDHWC",
        },
    ),
]
record(
    "conv3d",
    lambda input, filter, **options: conv3d(input, filter, **options),
    *(case(T(*x), T(*w), **options) for x, w, options in CONVOLUTIONS),
    **FEW,
)
record("conv3d_bias", conv3d, *(case(T(*x), T(*w), T(w[0]), **options) for x, w, options in CONVOLUTIONS), **THIN)
record(
    "conv3d_transpose",
    transposed,
    case(T(N, 2, 2, 1, 2), T(2, 2, 3, 2, 2), [2, 1, 1], [1, 0, 0], [1, 0, 0]),
    case(T(1, 2, 2, 1, 2), T(2, 1, 1, 2, 1), [3, 1, 2], output_size=[6, 3, 2], groups=2, data_format="NHWC"),
    **FEW,
)
record(
    "conv2d_transpose_bias",
    lambda x, filter, bias, **options: transposed(x, filter, **options) + bias[:, None, None],
    case(T(N, 2, 2, 3), T(2, 3, 3, 2), T(3), [2, 1], [1, 0]),
    **THIN,
)
record(
    "depthwise_conv2d",
    lambda input, filter, **options: convolution(input, filter, **options),
    case(T(N, 2, 4, 3), T(2, 1, 2, 2), groups=2, dilations=[2, 1]),
    **THIN,
)
record("depthwise_conv2d_transpose", transposed, case(T(N, 2, 2, 3), T(2, 1, 2, 2), [2, 1], groups=2), **THIN)

OVERLAPPING = {"kernel_size": [3, 2, 2], "strides": [1, 2, 1], "paddings": [1, 1, 0]}
WINDOWS = [
    ((N, 2, 3, 3, 3), OVERLAPPING),
    ((1, 3, 2, 3, 2), {"kernel_size": [2, 2, 2], "strides": [2, 2, 2], "ceil_mode": True, "data_format": "NDHWC"}),
    ((1, 1, 5, 3, 2), {"kernel_size": [3, 2, 1], "adaptive": True}),
]
MAXIMA = [case(T(*shape, domain=DISTINCT), **options) for shape, options in WINDOWS]
record(
    "pool3d",
    lambda x, **options: pooling(x, **options)[0],
    *MAXIMA,
    *(case(T(*shape), pooling_type="avg", **options) for shape, options in WINDOWS),
    **FEW,
)
record("max_pool3d_with_index", lambda x, **options: pooling(x, **options)[:2], *MAXIMA, **THIN)


def lp_pool(x, norm_type, pooling_type, **options):
    if norm_type == np.inf:
        return pooling(x, **options)[0]
    return pooling(x**norm_type, pooling_type="avg", divisor=1, **options)[0] ** (1 / norm_type)


record(
    "lp_pool2d",
    lp_pool,
    case(T(N, 2, 4, 3, domain=POSITIVE), [3, 2], [2, 1], [1, 0], norm_type=2.5),
    case(T(1, 3, 3, 2, domain=DISTINCT), [2, 2], data_format="NHWC", norm_type=np.inf),
    **THIN,
)


def fractional(x, u, output_size, kernel_size):
    def spans(size, count, taps):
        step, least = (size - taps) / (count - (taps > 0)), size // count
        shift = u if taps else u * min((least + 2) / step - 1, (size + 1 - least) / step - count + 1)
        edges = [int((i + shift) * step) - int(shift * step) for i in range(count + 1)]
        return [range(a, a + taps if taps else b) for a, b in itertools.pairwise(edges)]

    flat = x.reshape(*x.shape[:2], np.prod(x.shape[2:]))
    mask = np.zeros((*x.shape[:2], np.prod(output_size)), "int32")
    for at, window in enumerate(itertools.product(*map(spans, x.shape[2:], output_size, kernel_size))):
        places = np.ravel_multi_index(np.ix_(*window), x.shape[2:]).ravel()
        mask[..., at] = places[flat[..., places].argmax(-1)]
    return tuple(y.reshape(*x.shape[:2], *output_size) for y in (np.take_along_axis(flat, mask, -1), mask))


U = given(0.3, "float32", grad=False)
IMAGES, VOLUMES = T(N, 2, 7, 5, domain=DISTINCT), T(N, 1, 5, 4, 3, domain=DISTINCT)
record(
    "fractional_max_pool", fractional, case(IMAGES, U, [3, 2], [0, 0]), case(VOLUMES, U, [3, 2, 2], [2, 3, 2]), **FEW
)
for name, x, sizes in [("2d", IMAGES, ([4, 3], [2, 2])), ("3d", VOLUMES, ([2, 3, 2], [0, 0, 0]))]:
    record(
        f"fractional_max_pool{name}",
        lambda x, output_size, kernel_size, random_u: fractional(x, random_u, output_size, kernel_size),
        case(x, *sizes, 0.7),
        **THIN,
    )


def unpool(x, indices, output_size):
    out = np.zeros((*x.shape[:2], *output_size), x.dtype)
    for at in np.ndindex(x.shape):
        out[at[:2]].flat[indices[at]] = x[at]
    return out


record(
    "unpool",
    lambda x, indices, output_size: unpool(x, indices, output_size or (4, 6)),
    case(T(1, 2, 2, 3), index(1, 2, 2, 3, below=24, dtype="int32", unique=True), [2, 2], [2, 2], [0, 0], [], "NCHW"),
    case(T(2, 1, 1, 2), index(2, 1, 1, 2, below=10, unique=True), [3, 3], [2, 2], [1, 0], [2, 5], "NCHW"),
)
record(
    "unpool3d",
    lambda x, indices: unpool(x, indices, (2, 2, 3)),
    case(T(1, 2, 1, 1, 2), index(1, 2, 1, 1, 2, below=12, dtype="int32", unique=True), [2, 2, 2]),
    dtypes=THIN["dtypes"],
)


def pad3d(x, paddings, mode, pad_value, data_format):
    widths = [(0, 0), (0, 0), *np.reshape(paddings, (3, 2))[::-1]]
    options = {"constant_values": pad_value} if mode == "constant" else {"mode": mode}
    return restore(np.pad(first(x, data_format), widths, **options), data_format)


record(
    "pad3d",
    pad3d,
    case(T(N, 1, 2, 1, 2), [1, 0, 0, 2, 1, 1], pad_value=1.5),
    case(T(1, 2, 3, 2, 2), [0, 1, 2, 1, 1, 0], "reflect", data_format="NDHWC"),
    **THIN,
)
