"""Interpolation and grid_sample at the sizes that take each path, and with sizes that a program computes."""

import numpy as np
import pytest

import opsmith
from opsmith import _C_ops
from opsmith.nn import functional as F
from opsmith.static import InputSpec
from tests.conformance.records import resampling as reference


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, "float32")


@pytest.mark.parametrize("method", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(
    ("shape", "size", "channels_last"),
    [
        ((2, 3, 37, 70), [74, 140], False),  # several vectors to a row, and a ragged end
        ((1, 5, 40, 133), [5, 19], False),  # inputs that nothing reads
        ((3, 3, 8, 8), [16, 16], False),  # a plane as one row
        ((1, 33, 21, 3), [66, 42], True),
        ((64, 12, 12, 20), [24, 48], True),  # blocks of planes
        ((2, 2, 3, 20, 33), [6, 10, 66], False),
    ],
)
def test_resampling_and_its_transpose(shape, size, channels_last, method):
    options = {"size": size, "method": method, "channels_last": channels_last, "antialias": False}
    options |= {"scale_d": 0, "scale_h": 0, "scale_w": 0, "align_corners": False, "align_mode": 0}
    x = opsmith.to_tensor(normal(*shape), stop_gradient=False)
    out = _C_ops.resample(x, **options)
    out.backward(opsmith.to_tensor(grad := normal(*out.shape)))
    np.testing.assert_allclose(out.numpy(), reference.resample(x.numpy(), **options), atol=1e-5)
    np.testing.assert_allclose(x.grad.numpy(), reference.resample_transpose(grad, x.numpy(), **options), atol=1e-4)


def test_an_infinity_reaches_only_the_samples_that_read_it():
    x = np.zeros((1, 1, 4, 40), "float32")
    x[0, 0, 1, 0] = np.inf
    expected = np.zeros((8, 80))
    expected[1:5, :3] = np.inf
    np.testing.assert_array_equal(F.interpolate(opsmith.to_tensor(x), scale_factor=2, mode="bilinear")[0, 0], expected)
    grid = opsmith.to_tensor([[[[-1.5, -0.3], [float("-inf"), 0], [-1, -0.3], [float("nan"), 0]]]])
    np.testing.assert_array_equal(F.grid_sample(opsmith.to_tensor(x), grid).flatten(), [0, 0, np.inf, np.nan])


def test_sizes_and_scales_that_a_program_computes():
    def resized(x, like, scale):
        return (
            F.interpolate(x, opsmith.shape(like)[2:], mode="bilinear"),
            F.interpolate(x, [like.shape[2], 3], mode="area"),
            F.interpolate(x, scale_factor=scale, mode="bicubic"),
            F.interpolate(x, scale_factor=1.7, recompute_scale_factor=True),
            F.conv2d_transpose(x, opsmith.ones([2, 1, 3, 3]), stride=2, output_size=opsmith.shape(x)[2:] * 2 + 2),
        )

    free = InputSpec([None, 2, None, None])
    traced = opsmith.jit.to_static(resized, [free, free, InputSpec([2])])
    for shape, other in [((1, 2, 4, 5), (1, 2, 7, 3)), ((2, 2, 3, 6), (1, 2, 2, 9))]:
        seen = []
        for function in (resized, traced):
            x = opsmith.to_tensor(normal(*shape), stop_gradient=False)
            results = function(x, opsmith.zeros(other), opsmith.to_tensor([1.5, shape[0]]))
            sum((result * result).sum() for result in results).backward()
            seen.append([*results, x.grad])
        for eager, static in zip(*seen, strict=True):
            np.testing.assert_allclose(static.numpy(), eager.numpy(), 1e-5, 1e-5, strict=True)


@pytest.mark.parametrize("channels", [3, 35])
def test_grid_sample_of_many_points_is_right_with_any_number_of_threads(channels):
    x, grid, grad = normal(3, channels, 9, 21), normal(3, 15, 20, 2), normal(3, channels, 15, 20)
    seen, threads = [], opsmith.get_num_threads()
    try:
        for count in (1, 3):
            opsmith.set_num_threads(count)
            inputs = [opsmith.to_tensor(array, stop_gradient=False) for array in (x, grid)]
            out = F.grid_sample(*inputs)
            seen.append([y.numpy() for y in (out, *opsmith.grad(out, inputs, opsmith.to_tensor(grad)))])
    finally:
        opsmith.set_num_threads(threads)
    np.testing.assert_equal(*seen)
    out, x_grad, grid_grad = seen[0]
    expected, moved = (
        reference.grid_sample(x, grid.astype("float64") + step, "bilinear", "zeros", True) for step in (0, [1e-8, 0])
    )
    np.testing.assert_allclose(out, expected, atol=1e-4)
    np.testing.assert_allclose((x_grad * x).sum((2, 3)), (grad * expected).sum((2, 3)), atol=1e-3)
    np.testing.assert_allclose(grid_grad[..., 0], (grad * (moved - expected)).sum(1) / 1e-8, atol=1e-2)


@pytest.mark.parametrize(
    ("message", "options"),
    [
        ("either size, or scale_factor", {"size": [2, 2], "scale_factor": 2}),
        ("a number for each of 2 spatial axes", {"size": [2]}),
        ("must be positive", {"scale_factor": [1, -1]}),
        (r"cannot be resized to \[0, 0\]", {"scale_factor": 0.1}),
        ("needs x to have 5 axes", {"size": [2, 2], "mode": "trilinear"}),
        ("no corners to align", {"size": [2, 2], "align_corners": True}),
        ("align_mode", {"size": [2, 2], "mode": "bilinear", "align_mode": 2}),
    ],
)
def test_mistakes(message, options):
    with pytest.raises(ValueError, match=message):
        F.interpolate(opsmith.ones([1, 2, 5, 5]), **options)
