"""Matrix products, convolution and pooling give the CPU's results where the conformance records do not reach."""

import math

import numpy as np
import pytest

from opsmith.kernels.conv import im2col_cuda, products
from opsmith.kernels.gemm import gemm
from opsmith.kernels.pooling import ops as pooling
from opsmith.kernels.windows.geometry import slides
from opsmith.runtime import Context
from opsmith.runtime.backend import get_backend
from opsmith.runtime.plans.plan import Call, Product


def numbers(ctx, shape, dtype="float32"):
    """Small whole numbers, so that sums are exact in any order."""
    return ctx.constant(np.random.default_rng(math.prod(shape)).integers(-4, 5, shape), dtype)


def planned(backend, lower):
    ctx = Context(backend)
    return ctx.finish(lower(ctx))


def run(backend, lower):
    return [result.numpy() for result in get_backend(backend).prepare(planned(backend, lower))()]


def check(lower):
    for found, expected in zip(run("cuda", lower), run("cpu", lower), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


def launches(lower):
    return [launch for step in planned("cuda", lower).steps for launch in step]


MATRICES = {
    "dense": lambda make, m, n: make((2, 3, m, n)),
    "transposed": lambda make, m, n: make((2, 3, n, m)).swapaxes(2, 3),
    "wide rows": lambda make, m, n: make((2, 3, m, n + 2))[..., 1:-1],
    "gaps": lambda make, m, n: make((2, 3, m, 2 * n))[..., ::2],
    "reversed": lambda make, m, n: make((2, 3, m, n))[::-1, ::-1, ::-1],
    "heads": lambda make, m, n: make((2, m, 3, n)).swapaxes(1, 2),
}
REPEATED = {
    "one matrix": lambda make, m, n: make((m, n)).broadcast_to((2, 3, m, n)),
    "one for each head": lambda make, m, n: make((3, m, n)).broadcast_to((2, 3, m, n)),
    "one for each item": lambda make, m, n: make((2, 1, m, n)).broadcast_to((2, 3, m, n)),
    "one row": lambda make, m, n: make((n,)).broadcast_to((2, 3, m, n)),
}


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("layout", [*MATRICES, *REPEATED])
def test_operands_may_lie_in_any_way(layout, dtype):
    def lower(ctx):
        def matrix(name, m, n):
            return (MATRICES | REPEATED)[name](lambda shape: numbers(ctx, shape, dtype), m, n)

        results = [MATRICES.get(layout, MATRICES["dense"])(lambda shape: ctx.scratch(shape, dtype), 2, 4)]
        results += [ctx.scratch((2, 3, 2, 4), dtype) for _ in range(2)]
        for left, right, out in zip([layout, layout, "dense"], [layout, "dense", layout], results, strict=True):
            gemm(ctx, matrix(left, 2, 3), matrix(right, 3, 4), out)
        return results

    check(lower)


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
@pytest.mark.parametrize("depth", [0, 5])
def test_epilogues(depth, dtype):
    def lower(ctx):
        a, b, results = numbers(ctx, (3, depth), dtype), numbers(ctx, (depth, 4), dtype), []
        for bias in None, ctx.constant([125, -3, 0, -125], dtype), numbers(ctx, (3, 1), dtype):
            for relu, accumulate in np.ndindex(2, 2):
                results.append(numbers(ctx, (3, 4), dtype))
                gemm(ctx, a, b, results[-1], bias, bool(relu), bool(accumulate))
        return results

    check(lower)


def test_half_precision_is_rounded_once_and_relu_keeps_nan():
    def lower(ctx):
        a, b = ctx.constant([[2048, 1], [np.nan, 1]], "float16"), ctx.constant([[1], [1]], "float16")
        gemm(ctx, a, b, out := ctx.scratch((2, 1), "float16"), ctx.constant([1], "float16"), relu=True)
        return [out]

    np.testing.assert_array_equal(run("cuda", lower)[0], [[2050], [np.nan]])


def test_a_transposed_linear_layer_is_one_product_and_no_copy():
    def lower(ctx):
        weight = numbers(ctx, (4, 3)).swapaxes(0, 1).broadcast_to((2, 3, 4))
        gemm(ctx, numbers(ctx, (2, 5, 3)), weight, out := ctx.scratch((2, 5, 4), "float32"))
        return [out]

    (product,) = launches(lower)
    assert isinstance(product, Product) and product.outputs[0].shape == (1, 10, 4)


def convolution(layout, dtype="float32", groups=1, taps=(2, 3), strides=(1, 1), paddings=(0, 0), dilations=(1, 1)):
    """Plans a convolution with a bias and ReLU, and both gradients."""
    window = slides((4, 5), taps, strides, paddings, "EXPLICIT", dilations)
    image_shape, result_shape = (3, 4, 4, 5), (3, 8, *(slide.count() for slide in window))

    def image(make, shape):
        return make([shape["NCHW".index(axis)] for axis in layout]).transpose(*map(layout.index, "NCHW"))

    def lower(ctx):
        x, grad = (image(lambda s: numbers(ctx, s, dtype), shape) for shape in (image_shape, result_shape))
        x_grad, out = (image(lambda s: ctx.scratch(s, dtype), shape) for shape in (image_shape, result_shape))
        filter = numbers(ctx, (8, 4 // groups, *taps), dtype)
        filter_grad = ctx.scratch(filter.shape, dtype)
        products.forward(ctx, x, filter, numbers(ctx, (8,), dtype), window, groups, out, True)
        products.transposed(ctx, grad, filter, window, groups, x_grad)
        products.filter_gradient(ctx, x, grad, window, groups, filter_grad)
        return [out, x_grad, filter_grad]

    return lower


UNEVEN = {"strides": (2, 1), "paddings": (1, 0, 2, 1), "dilations": (1, 2)}


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize(
    "options",
    [UNEVEN, {**UNEVEN, "groups": 2}, {**UNEVEN, "groups": 4}, {"taps": (1, 1)}, {"taps": (1, 1), "groups": 2}],
    ids=["dense", "grouped", "depthwise", "pointwise", "grouped pointwise"],
)
def test_convolution(options, layout):
    check(convolution(layout, **options))


@pytest.mark.parametrize("taps", [(1, 1), (2, 3)])
def test_a_product_for_each_image(taps, monkeypatch):
    monkeypatch.setattr(im2col_cuda, "FEWEST_WINDOWS", 1)
    lower = convolution("NCHW", taps=taps)
    assert [x.outputs[0].shape[0] for x in launches(lower) if isinstance(x, Product)] == [3, 3, 1]
    check(lower)


@pytest.mark.parametrize(
    ("layout", "dtype", "groups"), [("NCHW", "float32", 2), ("NHWC", "float32", 1), ("NCHW", "float16", 1)]
)
def test_the_batch_is_cut_into_pieces(layout, dtype, groups, monkeypatch):
    monkeypatch.setattr(
        im2col_cuda, "COLUMN_BYTES", 2 * 4 * 6 * 9 * np.dtype(dtype).itemsize
    )  # two images of the three
    lower = convolution(layout, dtype, groups)
    assert sum(isinstance(x, Product) for x in launches(lower)) >= 6
    check(lower)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_a_pointwise_convolution_unfolds_nothing(layout):
    assert not any(isinstance(x, Call) for x in launches(convolution(layout, taps=(1, 1))))


def max_pooling(size, stride, layout="NCHW"):
    return pooling.Options((size, size), (stride, stride), (0, 0), False, True, layout, "max", False, False, "VALID", 0)


@pytest.mark.parametrize(
    ("options", "shape", "mask_dtype"),
    [(max_pooling(2, 2), (1, 5, 2, 2), "uint8"), (max_pooling(3, 1, "NHWC"), (1, 3, 3, 5), "int32")],
)
def test_maxima_with_ties_and_nan(options, shape, mask_dtype):
    image = np.random.default_rng(0).choice([0, 1, -np.inf, np.nan], (1, 5, 5, 5), p=[0.3, 0.3, 0.3, 0.1])

    def lower(ctx):
        x, mask = ctx.constant(image, "float32"), ctx.scratch(shape, mask_dtype)
        out, picked, x_grad = (ctx.scratch(size, "float32") for size in (shape, shape, x.shape))
        pooling.pool2d.function(ctx, x, *options, out, mask)
        pooling.pool2d_pick.function(ctx, x, mask, *options, picked)
        pooling.pool2d_spread.function(ctx, x, mask, numbers(ctx, shape), *options, x_grad)
        return [out, mask, picked, x_grad]

    check(lower)


def following(places, op):
    def lower(ctx):
        x, mask = numbers(ctx, (1, 1, 4, 4)), ctx.constant(np.reshape(places, (1, 1, 2, 2)), "int32")
        if op == "pick":
            pooling.pool2d_pick.function(ctx, x, mask, *max_pooling(2, 2), out := ctx.scratch(mask.shape, x.dtype))
        else:
            grad, out = ctx.constant([[[[1, 2], [4, 8]]]], x.dtype), ctx.scratch(x.shape, x.dtype)
            pooling.pool2d_spread.function(ctx, x, mask, grad, *max_pooling(2, 2), out)
        return [out]

    return lower


@pytest.mark.parametrize("op", ["pick", "spread"])
def test_a_mask_may_point_outside_its_window(op):
    check(following([15, 2, 2, 15], op))


@pytest.mark.parametrize("op", ["pick", "spread"])
@pytest.mark.parametrize("place", [-1, 16])
def test_a_mask_out_of_range_is_reported(place, op):
    with pytest.raises(IndexError, match=f"mask holds {place}, which is out of range for 16 pixels"):
        run("cuda", following([0, 2, place, 15], op))
