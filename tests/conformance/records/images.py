"""Convolution and pooling."""

import numpy as np

from tests.conformance.kit import DISTINCT, N, T, case, index, record
from tests.images.references import convolution, first, pooling, restore

SIZES = 0, 1, 17, 300

# The shapes of the input, the filter and the result, and the attributes.
CONVOLUTIONS = [
    ((N, 2, 4, 3), (3, 2, 3, 2), (N, 3, 4, 2), {"paddings": [1, 0]}),
    ((1, N, 3, 5), (2, N, 2, 2), (1, 2, 2, 2), {"strides": [2, 3], "paddings": [0, 1, 1, 0]}),
    ((1, 4, 5, 4), (2, 2, 2, 2), (1, 2, 3, 3), {"dilations": [2, 1], "groups": 2}),
    ((1, 3, 4, 3), (3, 1, 3, 3), (1, 3, 2, 2), {"strides": [2, 2], "padding_algorithm": "SAME", "groups": 3}),
    ((1, 3, 4, 2), (3, 2, 2, 3), (1, 2, 2, 3), {"padding_algorithm": "VALID", "data_format": "NHWC"}),
]


def with_bias(input, filter, bias, **options):
    return convolution(input, filter, **options) + (bias[:, None, None] if options["data_format"] == "NCHW" else bias)


def transposed(x, filter, output_padding, output_size, **options):
    batch, _, *sizes = first(x, options["data_format"]).shape
    axes = sizes, filter.shape[2:], options["strides"], options["dilations"], options["paddings"]
    least = [(n - 1) * s + (k - 1) * d + 1 - 2 * p for n, k, s, d, p in zip(*axes, strict=True)]
    shape = batch, filter.shape[1] * options["groups"], *(output_size or np.add(least, output_padding or 0))
    return convolution(restore(np.zeros(shape), options["data_format"]), filter, x, **options)[0]


record(
    "conv2d",
    lambda input, filter, **options: convolution(input, filter, **options),
    *(case(T(*x), T(*w), **options) for x, w, _, options in CONVOLUTIONS),
    sizes=SIZES,
)
record(
    "conv2d_bias",
    with_bias,
    *(case(T(*x), T(*w), T(w[0]), **options) for x, w, _, options in CONVOLUTIONS),
    sizes=SIZES,
)
for position, name in enumerate(["conv2d_backward_input", "conv2d_backward_filter"]):
    record(
        name,
        lambda input, filter, grad, _at=position, **options: convolution(input, filter, grad, **options)[_at],
        *(
            case(T(*x, grad=position == 1), T(*w, grad=position == 0), T(*y), **options)
            for x, w, y, options in CONVOLUTIONS
        ),
        sizes=SIZES,
    )
record(
    "conv2d_transpose",
    transposed,
    case(T(N, 2, 2, 3), T(2, 3, 3, 2), [2, 1], [1, 0], [1, 0]),
    case(T(1, 4, 2, 2), T(4, 1, 2, 2), [3, 2], output_size=[7, 6], groups=2, dilations=[1, 2]),
    case(T(1, 2, 2, 3), T(3, 2, 2, 2), data_format="NHWC"),
    sizes=SIZES,
)

SQUARES = {"kernel_size": [2, 2], "strides": [2, 2]}
OVERLAPPING = {"kernel_size": [3, 2], "strides": [2, 1], "paddings": [1, 0, 0, 1]}
WINDOWS = [
    ((N, 2, 5, 4), SQUARES),
    ((1, N, 4, 3), OVERLAPPING),
    ((1, 4, 3, 2), {**SQUARES, "ceil_mode": True, "data_format": "NHWC"}),
    ((1, 2, 5, 3), {"kernel_size": [3, 2], "adaptive": True}),
    ((2, 2, 3, 3), {"kernel_size": [1, 1], "global_pooling": True}),
    ((1, 1, 3, 5), {**SQUARES, "padding_algorithm": "SAME"}),
]
MEANS = [*WINDOWS, ((1, 2, 4, 3), {**OVERLAPPING, "exclusive": False}), ((1, 2, 4, 3), {**SQUARES, "divisor": 3.0})]


def pick(x, mask, **options):
    if mask is None:
        return pooling(x, **options)[0]
    planes = x.reshape(*x.shape[:2], x.shape[2] * x.shape[3])
    return np.take_along_axis(planes[:, :, None], mask, -1)


def spread(x, mask, grad, **options):
    if mask is None:
        return pooling(x, grad, **options)[2]
    chosen = mask[..., None] == np.arange(x.shape[2] * x.shape[3])
    return (chosen * grad[..., None]).sum((2, 3)).reshape(x.shape)


record(
    "pool2d",
    lambda x, **options: pooling(x, **options)[0],
    *(case(T(*shape, domain=DISTINCT), **options) for shape, options in WINDOWS),
    *(case(T(*shape), pooling_type="avg", **options) for shape, options in MEANS),
    sizes=SIZES,
)
record(
    "max_pool2d_with_index",
    lambda x, **options: pooling(x, **options)[:2],
    *(case(T(*shape, domain=DISTINCT), **options) for shape, options in WINDOWS),
    sizes=SIZES,
)
MASK = index(N, 2, 2, 3, below=12, dtype="int32")
record(
    "pool2d_pick",
    pick,
    case(T(N, 2, 4, 3), MASK, **OVERLAPPING),
    case(T(N, 2, 4, 3), None, pooling_type="avg", **OVERLAPPING),
    sizes=SIZES,
)
record(
    "pool2d_spread",
    spread,
    case(T(N, 2, 4, 3, grad=False), MASK, T(N, 2, 2, 3), **OVERLAPPING),
    case(T(N, 2, 4, 3, grad=False), None, T(N, 2, 2, 3), pooling_type="avg", **OVERLAPPING),
    sizes=SIZES,
)
