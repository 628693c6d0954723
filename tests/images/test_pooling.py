import numpy as np
import pytest

import opsmith
from opsmith import _C_ops, nn
from opsmith.nn import functional as F
from tests.images.references import pooling

RNG = np.random.default_rng(0)
SQUARES = {"kernel_size": [2, 2], "strides": [2, 2]}
STEM = {"kernel_size": [3, 3], "strides": [2, 2], "paddings": [1, 1]}


def check_with_gradient(x, **options):
    tensor = opsmith.to_tensor(x, "float32", stop_gradient=False)
    out = _C_ops.pool2d(tensor, **options)
    grad = RNG.standard_normal(out.shape)
    out.backward(opsmith.to_tensor(grad, "float32"))
    expected, _, x_grad = pooling(x, grad, **options)
    np.testing.assert_allclose(out.numpy(), expected, atol=1e-5)
    np.testing.assert_allclose(tensor.grad.numpy(), x_grad, atol=1e-5)


@pytest.mark.parametrize("pooling_type", ["max", "avg"])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        *(((2, 3, 5, width), SQUARES) for width in (2, 7, 14, 28, 32, 67)),
        ((3, 7, 50, 41), STEM),
        ((2, 45, 40, 19), {**STEM, "data_format": "NHWC"}),
        ((1, 2, 90, 30), {"kernel_size": [1, 2], "strides": [7, 3], "ceil_mode": True}),
        ((1, 17, 3, 2), {"kernel_size": [7, 5], "adaptive": True}),
    ],
)
def test_bands_and_vector_widths_with_ties(shape, options, pooling_type):
    check_with_gradient(RNG.integers(-2, 3, shape).astype(float), pooling_type=pooling_type, **options)


@pytest.mark.parametrize("options", [SQUARES, STEM])
def test_nan_wins_and_padding_never_does(options):
    check_with_gradient(RNG.choice([np.nan, 1, *[-np.inf] * 6], (2, 2, 9, 19)), **options)


def test_ceil_mode_adds_no_window_that_is_all_padding():
    assert nn.MaxPool2D(2, 2, 1, ceil_mode=True)(opsmith.ones([1, 1, 5, 5])).tolist() == [[[[1.0] * 3] * 3]]


@pytest.mark.parametrize(
    ("pool", "expected", "slopes"), [(F.max_pool2d, [-1, -3], [1, 0]), (F.avg_pool2d, [-1.5, -3.5], [0.5, 0.5])]
)
def test_a_window_may_overhang_a_shorter_axis(pool, expected, slopes):
    x = opsmith.to_tensor([[[[-1.0, -2, -3, -4] * 100]] * 2], stop_gradient=False)
    free = opsmith.jit.to_static(lambda x: pool(x, 2), input_spec=[opsmith.static.InputSpec([1, 2, None, None])])
    for out in (pool(x, 2), free(x)):
        assert out.tolist() == [[[expected * 100]] * 2]
        assert opsmith.grad(out.sum(), x)[0].tolist() == [[[slopes * 200]] * 2]


def test_divisor_override_divides_the_sum():
    out = nn.AvgPool2D(3, 2, 1, divisor_override=2)(opsmith.ones([1, 1, 3, 5]))
    assert out.tolist() == [[[[2, 3, 2], [2, 3, 2]]]]


def test_adaptive_layers_keep_a_size_of_none():
    x = opsmith.arange(8, dtype="float32").reshape([1, 1, 2, 4])
    assert nn.AdaptiveAvgPool2D([None, 2])(x).tolist() == [[[[0.5, 2.5], [4.5, 6.5]]]]
    out, mask = nn.AdaptiveMaxPool2D([1, None], return_mask=True)(-x)
    assert (out.tolist(), mask.tolist()) == ([[[[0, -1, -2, -3]]]], [[[[0, 1, 2, 3]]]])


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("does not fit", lambda x: F.max_pool2d(x, 6, 1)),
        ("must be less than kernel_size", lambda x: F.max_pool2d(x, 2, padding=2)),
        ("kernel_size must be an integer or a list of 2", lambda x: F.avg_pool2d(x, [2, 2, 2])),
        ("ceil_mode must be False", lambda x: F.max_pool2d(x, 2, padding="VALID", ceil_mode=True)),
        ("divisor_override must be positive", lambda x: F.avg_pool2d(x, 2, divisor_override=0)),
        ("output_size must be positive", lambda x: F.adaptive_avg_pool2d(x, -1)),
        ("data_format must be", lambda x: F.adaptive_avg_pool2d(x, 1, "NCL")),
    ],
)
def test_mistakes(message, call):
    with pytest.raises(ValueError, match=message):
        call(opsmith.ones([1, 2, 5, 5]))
