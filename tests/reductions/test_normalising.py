"""Softmax and the normalisations on hard inputs, and the state of their layers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith
from opsmith import nn, static, to_tensor
from opsmith.nn import functional as F

LAYOUTS = [("NCHW", (4, 3, 9, 9)), ("NCHW", (40, 3, 2, 2)), ("NHWC", (4, 9, 9, 3))]


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype("float32")


def across(data_format):
    return (0, 2, 3) if data_format == "NCHW" else (0, 1, 2)


def assert_standardises(layer, values, axes):
    x, upstream, wide = to_tensor(values, stop_gradient=False), np.roll(normal(*values.shape), 1), values.astype(float)
    inverse = 1 / np.sqrt(wide.var(axes, keepdims=True) + 1e-5)
    expected = (wide - wide.mean(axes, keepdims=True)) * inverse
    slope = (upstream * expected).mean(axes, keepdims=True)
    expected_grad = (upstream - upstream.mean(axes, keepdims=True) - expected * slope) * inverse
    for create_graph in (False, True):
        out = layer(x)
        assert_allclose(out.numpy(), expected, atol=1e-5)
        (grad,) = opsmith.grad(out, x, to_tensor(upstream), create_graph=create_graph)
        assert_allclose(grad.numpy(), expected_grad, atol=1e-5)


@pytest.mark.parametrize("shape", [(700, 3), (70, 33), (1, 1 << 18), (2, (1 << 18) + 1)])
def test_softmax_of_short_and_very_long_rows(shape):
    values = normal(*shape) + 1000
    shares = np.exp(values.astype(float) - 1000)
    shares /= shares.sum(1, keepdims=True)
    assert_allclose(nn.Softmax()(to_tensor(values)).numpy(), shares, rtol=1e-6)
    assert_allclose(nn.LogSoftmax(1)(to_tensor(values)).numpy(), np.log(shares), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(("dtype", "depth"), [("float32", 86), ("float64", 707)])
def test_softmax_is_accurate_down_to_the_smallest_shares(dtype, depth):
    values = np.stack([np.zeros(999), -np.linspace(0, depth, 999)], 1).astype(dtype)
    shares = np.exp(values.astype(float))
    result = F.softmax(to_tensor(values)).numpy()
    assert_allclose(result, shares / shares.sum(1, keepdims=True), rtol=4 * np.finfo(dtype).eps)
    assert F.softmax(to_tensor([0, -1000]), dtype=dtype).tolist() == [1, 0]
    assert F.log_softmax(to_tensor([0, -1000]), dtype=dtype).tolist() == [0, -1000]


ROW_FUNCTIONS = {
    "softmax": F.softmax,
    "log_softmax": F.log_softmax,
    "masked_softmax": lambda x: opsmith._C_ops.masked_softmax(x, x < 2),
    "layer_norm": lambda x: F.layer_norm(x, 70),
    "rms_norm": lambda x: F.rms_norm(x, 70),
}


@pytest.mark.parametrize(
    "dtype", ["float32", *(pytest.param(x, marks=pytest.mark.slow) for x in ("float64", "float16"))]
)
@pytest.mark.parametrize("name", ROW_FUNCTIONS)
def test_a_row_has_the_same_result_in_a_large_tensor_as_in_a_small_one(name, dtype):
    """The first goes through a fused body, and the second through a kernel."""
    values, limits, found = normal(500, 70).astype(dtype), np.finfo(dtype), []
    values[0], values[1, :5], values[2, 3], values[3, 3], values[4] = -np.inf, -np.inf, np.nan, np.inf, 3
    values[5] *= np.sqrt(limits.max) / 8 if dtype == "float64" else limits.max / 8
    for rows in 500, 10:
        x = to_tensor(values[:rows], stop_gradient=False)
        out = ROW_FUNCTIONS[name](x)
        out.backward(to_tensor(normal(500, 70)[::-1][:rows].astype(dtype)))
        found.append([out.numpy()[:10], x.grad.numpy()[:10]])
    assert_allclose(*found, rtol=8 * limits.eps, atol=8 * limits.eps)


@pytest.mark.parametrize("shape", [(300, 5), (3, 1500), (30, 1500)])
def test_layer_norm_about_a_large_mean(shape):
    assert_standardises(nn.LayerNorm(shape[1]), normal(*shape) * 4 + 1e6, 1)


@pytest.mark.parametrize(("data_format", "shape"), LAYOUTS)
def test_batch_norm_about_a_large_mean(data_format, shape):
    assert_standardises(nn.BatchNorm2D(3, data_format=data_format), normal(*shape) + 1e6, across(data_format))


@pytest.mark.parametrize("shape", [(37, 3, 5, 7), (11, 5, 70, 71)])
def test_batch_norm_in_uneven_shares_of_the_items(shape):
    values = normal(*shape) + np.arange(shape[0], dtype="float32").reshape(-1, 1, 1, 1)
    assert_standardises(nn.BatchNorm2D(shape[1]), values, across("NCHW"))


def test_batch_norm_of_large_planes_joins_its_activation():
    layer, values, axes = nn.BatchNorm2D(4), normal(5, 4, 120, 121) * 3 + 1, across("NCHW")
    run, wide = opsmith.jit.to_static(lambda x: F.relu(layer(x))), values.astype(float)
    with opsmith.profiler.Profiler() as profile:
        out = run(to_tensor(values))
    expected = (wide - wide.mean(axes, keepdims=True)) / np.sqrt(wide.var(axes, keepdims=True) + 1e-5)
    assert_allclose(out.numpy(), np.maximum(expected, 0), atol=1e-5)
    assert "batch_norm+relu" in [row.name for row in profile.op_times()]


def test_a_program_that_overwrites_a_large_batch_norm_gradient_has_the_eager_result():
    layer, values = nn.BatchNorm2D(4), normal(5, 4, 120, 121)

    def gradient(x):
        hidden = x * 3
        return opsmith.grad((F.relu(layer(hidden)) * x.detach()).sum(), hidden)[0] * 2

    eager, traced = (run(to_tensor(values, stop_gradient=False)) for run in (gradient, opsmith.jit.to_static(gradient)))
    assert_allclose(traced.numpy(), eager.numpy(), atol=1e-5)


@pytest.mark.parametrize("shape", [[10**6, 2], [1000, 2, 1000]])
def test_batch_statistics_of_a_million_equal_values(shape):
    layer = nn.BatchNorm1D(2, momentum=0)
    assert_array_equal(layer(opsmith.full(shape, 1 / 255)).numpy(), 0)
    assert_array_equal([layer._mean.numpy(), layer._variance.numpy()], np.float32([[1 / 255] * 2, [0, 0]]))


def test_the_weight_gradients_of_a_million_rows_do_not_drift():
    layer = nn.LayerNorm(2, 0.0)
    layer(opsmith.zeros([10**6, 2]) + to_tensor([-1.0, 1.0])).backward(opsmith.full([10**6, 2], 1 / 255))
    assert_allclose(layer.weight.grad.numpy(), [-1e6 / 255, 1e6 / 255], rtol=1e-6)
    assert_allclose(layer.bias.grad.numpy(), [1e6 / 255, 1e6 / 255], rtol=1e-6)


@pytest.mark.parametrize(("data_format", "shape"), LAYOUTS)
def test_running_statistics(data_format, shape):
    layer, values, axes = nn.BatchNorm2D(3, 0.75, data_format=data_format), normal(*shape) * 2 + 1, across(data_format)
    x = to_tensor(values, stop_gradient=False)
    (layer(x) + layer(x)).sum().backward()  # the second update leaves the first gradient intact
    mean, variance = values.mean(axes) * (1 - 0.75**2), 0.75**2 + values.var(axes) * (1 - 0.75**2)
    layer(x[:0])
    expected = (values - np.expand_dims(mean, axes)) / np.sqrt(np.expand_dims(variance, axes) + 1e-5)
    assert_allclose(layer.eval()(x).numpy(), expected, atol=1e-5)
    assert_allclose([layer._mean.numpy(), layer._variance.numpy()], [mean, variance], rtol=1e-5)
    assert [(name, value.stop_gradient) for name, value in layer.state_dict().items()][2:] == [
        ("_mean", True),
        ("_variance", True),
    ]


def test_use_global_stats_overrides_the_mode():
    x = to_tensor([[1.0], [3.0]])
    frozen, live = nn.BatchNorm1D(1, 0, 0, use_global_stats=True), nn.BatchNorm1D(1, 0, 0, use_global_stats=False)
    assert (frozen(x).tolist(), frozen._mean.item()) == ([[1], [3]], 0)
    assert (live.eval()(x).tolist(), live._mean.item()) == ([[-1], [1]], 2)


def test_a_program_updates_the_running_statistics():
    main, startup = static.Program(), static.Program()
    with static.program_guard(main, startup):
        layer, x = nn.BatchNorm1D(1, 0.5, 0), static.data("x", [-1, 1], "float32")
        trained, inferred = layer(x), layer.eval()(x)
    executor, feed = static.Executor(), {"x": np.float32([[3], [5]])}
    executor.run(startup)
    for mean in (2, 3):
        results = executor.run(main, feed=feed, fetch_list=[trained, inferred])
        assert_allclose(results, [[[-1], [1]], feed["x"] - mean])


def test_float32_weights_beside_half_precision():
    x = to_tensor([[-600, 600], [600, -600]], "float16", stop_gradient=False)  # the squares overflow float16
    for layer in (nn.LayerNorm(2), nn.RMSNorm(2), nn.BatchNorm1D(2)):
        out = layer(x)
        out.backward(out.detach())
        assert (out.dtype, out.tolist()) == (opsmith.float16, [[-1, 1], [1, -1]])
        assert_allclose(layer.weight.grad.numpy(), np.float32([2, 2]), rtol=1e-6, strict=True)


def test_layers_leave_out_the_parameters_that_are_not_wanted():
    assert list(nn.LayerNorm([2, 3], bias=False).state_dict()) == ["weight"]
    assert nn.LayerNorm(2, elementwise_affine=False).parameters() == nn.RMSNorm(2, weight_attr=False).parameters() == []
    assert list(nn.BatchNorm3D(2, weight_attr=False, bias_attr=False).state_dict()) == ["_mean", "_variance"]


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_normalize_leaves_zeros_alone(dtype):
    x = to_tensor([[3, -4], [0, 0]], dtype)
    assert_allclose(F.normalize(x).numpy(), np.array([[0.6, -0.8], [0, 0]], dtype), rtol=1e-6, strict=True)
    assert F.normalize(x, 1, 0, epsilon=4).tolist() == [[0.75, -1], [0, 0]]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: F.layer_norm(x, [2]), ValueError, r"\[2, 3\] does not end in normalized_shape \[2\]"),
        (lambda x: F.rms_norm(x, []), TypeError, "normalized_shape must be"),
        (lambda x: F.layer_norm(x, 3, x), ValueError, r"scale must be floats of shape \[3\]"),
        (lambda x: F.layer_norm(x, 3, epsilon=-1), ValueError, "epsilon cannot be negative"),
        (lambda x: nn.BatchNorm1D(2)(x), ValueError, r"mean must be floats of shape \[3\]"),
        (lambda x: nn.BatchNorm2D(3)(x), ValueError, "must have 4 axes"),
        (lambda x: nn.BatchNorm2D(3, data_format="NCL"), ValueError, "data_format must be"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call(opsmith.ones([2, 3]))
