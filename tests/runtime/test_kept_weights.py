"""Inference on packed weights: its results, and that no copy outlives a change to its weight."""

import gc
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opsmith
import opsmith.nn.functional as F
from opsmith import nn, static
from opsmith.runtime.planning import kept


def normal(*shape, seed=0):
    return opsmith.to_tensor(np.random.default_rng(seed).standard_normal(shape, dtype="float32"))


def traced(function):
    return opsmith.no_grad()(opsmith.jit.to_static(function))


def assert_close(found, expected):
    found, expected = (x if isinstance(x, np.ndarray) else x.numpy() for x in (found, expected))
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=0, atol=2e-5 * np.abs(expected[np.isfinite(expected)]).max())


def norm(channels, **options):
    layer = nn.BatchNorm2D(channels, **options)
    for seed, tensor in enumerate(layer.state_dict().values()):
        tensor.set_value(normal(channels, seed=seed).abs() + 0.5)
    layer.eval()
    return layer


def convolved(x, weight, stride=1, padding=(0, 0, 0, 0), dilation=1, groups=1):
    """In float64, a tap at a time."""
    x = np.pad(x.numpy().astype("float64"), ((0, 0), (0, 0), padding[:2], padding[2:]))
    count, channels, *window = weight.shape
    spans = [(taps - 1) * dilation + 1 for taps in window]
    patches = np.lib.stride_tricks.sliding_window_view(x, spans, (2, 3))[
        :, :, ::stride, ::stride, ::dilation, ::dilation
    ]
    patches = patches.reshape(len(x), groups, channels, *patches.shape[2:])
    out = np.einsum("ngchwij,gfcij->ngfhw", patches, weight.numpy().reshape(groups, -1, channels, *window))
    return out.reshape(len(x), count, *out.shape[3:])


@pytest.fixture
def copies():
    """The kept copies that the test has made."""
    gc.collect()
    before = set(kept._copies.values())
    return lambda: set(kept._copies.values()) - before


@pytest.mark.parametrize(
    ("image", "filter", "options"),
    [
        ((2, 3, 17, 14), (24, 3, 7, 7), {"stride": 2, "padding": [3, 3, 3, 3]}),
        ((1, 1, 9, 1), (9, 1, 3, 1), {}),
        ((1, 20, 1, 1), (70, 20, 1, 1), {}),
        ((3, 19, 11, 13), (150, 19, 1, 1), {"stride": 2}),
        ((1, 800, 7, 7), (33, 800, 1, 1), {}),
        ((1, 130, 7, 7), (16, 130, 3, 3), {"padding": [1, 1, 1, 1]}),
        ((2, 18, 9, 8), (27, 6, 2, 3), {"groups": 3, "dilation": 2, "padding": [0, 3, 2, 1]}),
        ((2, 32, 11, 9), (80, 32, 3, 3), {"padding": [1, 1, 1, 1]}),  # by squares, which overhang
        ((1, 48, 20, 22), (32, 48, 3, 3), {"padding": [4, 0, 0, 2]}),
        ((2, 90, 9, 10), (90, 1, 3, 3), {"groups": 90, "stride": 2, "padding": [1, 1, 1, 1]}),
        ((1, 40, 4, 2), (40, 1, 3, 3), {"groups": 40, "padding": [5, 0, 4, 3]}),
        ((1, 9, 4, 7), (9, 1, 2, 5), {"groups": 9, "stride": 2, "padding": [0, 3, 1, 5]}),
    ],
)
def test_a_convolution_with_its_whole_epilogue(image, filter, options, copies):
    x, weight, bias, layer = normal(*image), normal(*filter, seed=1), normal(filter[0], seed=2), norm(filter[0])
    sums = convolved(x, weight, **options) + bias.numpy()[:, None, None]
    residual = normal(*sums.shape, seed=3)
    scale, shift, mean, variance = (
        v.numpy()[:, None, None] for v in (layer.weight, layer.bias, layer._mean, layer._variance)
    )
    expected = np.clip((sums - mean) / np.sqrt(variance + 1e-5) * scale + shift + residual.numpy(), -9, 11)
    picks = opsmith.eye(filter[0])[:, :, None, None]  # a lone light convolution would be left as it is

    @traced
    def run(x, residual):
        return F.conv2d(F.hardtanh(layer(F.conv2d(x, weight, bias, **options)) + residual, -9, 11), picks)

    found = run(x, residual)
    assert_close(found, expected)
    assert found.is_contiguous()
    assert len(copies()) == 3


@pytest.mark.parametrize(("rows", "depth", "columns"), [(16, 200, 170), (49, 1000, 130), (600, 130, 256)])
def test_a_linear_layer(rows, depth, columns, copies):
    x, weight, bias = normal(2, rows, depth), normal(columns, depth, seed=1), normal(columns, seed=2)
    run = traced(lambda x: F.relu(opsmith.matmul(x, weight, transpose_y=True) + bias))
    assert_close(run(x), np.maximum(x.numpy().astype("float64") @ weight.numpy().T + bias.numpy(), 0))
    assert len(copies()) == 1


@pytest.mark.parametrize(("stride", "padding"), [(1, [1, 1, 1, 1]), (2, [4, 0, 0, 1])])
def test_a_large_image_between_two_convolutions_is_made_by_lines(stride, padding):
    x, wide, deep = normal(3, 8, 61, 50), normal(90, 8, 3, 3, seed=1), normal(90, 1, 3, 3, seed=2)
    options = {"stride": stride, "padding": padding, "groups": 90}
    run = traced(lambda x: F.conv2d(F.relu6(F.conv2d(x, wide)), deep, **options))
    between = opsmith.to_tensor(np.clip(convolved(x, wide), 0, 6))
    threads, results = opsmith.get_num_threads(), []
    try:
        for count in 1, 4:
            opsmith.set_num_threads(count)
            results.append(run(x).numpy())
    finally:
        opsmith.set_num_threads(threads)
    assert_close(results[0], convolved(between, deep, **options))
    np.testing.assert_array_equal(*results)


def written(y):
    view = y.flatten(1)
    y.scale_(2.0)
    return view


@pytest.mark.parametrize(
    "after",
    [
        lambda y, z: F.max_pool2d(F.relu6(y), 3, 2, 1) * F.sigmoid(F.adaptive_avg_pool2d(z, 1)),
        lambda y, z: F.avg_pool2d(y, 3, 1, 1),
        lambda y, z: F.max_pool2d(y, 2, return_mask=True)[1].astype("float32"),
        lambda y, z: F.silu(y + z[0, 0, 0]) - z[:, :1],
        lambda y, z: F.batch_norm(y + z, *[z[0, :, 0, 0].abs()] * 2),
        lambda y, z: F.batch_norm(y, opsmith.zeros([16]), opsmith.ones([16]), training=True),
        lambda y, z: F.batch_norm(y, z[0, 0, 0].abs(), z[0, 0, 1].abs(), data_format="NHWC"),
        lambda y, z: F.relu(y + z + z * z),
        lambda y, z: F.relu(y + z[0, :, :1, :1].log()),  # NaN stays
        lambda y, z: opsmith.concat([y, F.relu(y)], 1).as_strided([40], [7]) + y.as_strided([40], [7]),
        lambda y, z: static.nn.cond(z.sum() > 0, lambda: y.sum(1), lambda: y.mean(1)),
        lambda y, z: written(y),
    ],
)
def test_what_follows_a_convolution_cannot_tell_its_layout(after):
    conv, x, z = nn.Conv2D(128, 16, 3, padding=1, bias_attr=False), normal(2, 128, 6, 16), normal(2, 16, 6, 16, seed=1)
    with opsmith.no_grad():
        assert_close(traced(lambda x, z: after(conv(x), z))(x, z), after(conv(x), z))


def test_pooling_where_channels_lie_side_by_side_matches_that_of_planes():
    x = normal(2, 40, 37, 35)
    x.stop_gradient = False
    for pool in F.max_pool2d, F.avg_pool2d:
        last = pool(x.transpose([0, 2, 3, 1]), 3, 2, 1, data_format="NHWC").transpose([0, 3, 1, 2])
        first = pool(x, 3, 2, 1)
        assert_close(last, first)
        assert_close(*(opsmith.grad(y.square().sum(), x)[0] for y in (last, first)))


@pytest.fixture
def net():
    layers = nn.Conv2D(32, 32, 3, padding=1), norm(32), nn.ReLU(), nn.Conv2D(32, 32, 3, groups=32), nn.Conv2D(32, 16, 1)
    net = nn.Sequential(*layers, nn.Flatten(2), nn.Linear(100, 400))
    for bias in (x for x in net.parameters() if x.ndim == 1):
        bias.set_value(normal(*bias.shape).abs())
    net.eval()
    return net


def by_an_optimizer(net):
    optimizer = opsmith.optimizer.Adam(0.1, parameters=net.parameters())
    for _ in range(4):  # the later steps are replayed
        net(normal(1, 32, 12, 12)).square().mean().backward()
        optimizer.step()
        optimizer.clear_grad()
        yield


def by_a_traced_step(net):
    optimizer = opsmith.optimizer.SGD(0.01, parameters=net.parameters())

    @opsmith.jit.to_static
    def step(x):
        net(x).square().mean().backward()
        optimizer.step()
        optimizer.clear_grad()

    for _ in range(3):
        step(normal(1, 32, 12, 12))
        yield


def by_training_mode(net):
    net.train()
    net(normal(1, 32, 12, 12))
    net.eval()
    yield


def by_set_state_dict(net):
    net.set_state_dict({name: 2 * value.numpy() for name, value in net.state_dict().items()})
    yield


def by_a_change_of_dtype(net):
    net.to(dtype="bfloat16")
    net.to(dtype="float32")
    yield


def by_an_array_that_is_held(net):
    arrays = [np.asarray(value) for value in net.state_dict().values()]
    for array in arrays:
        array *= 2
        yield
    for array in arrays:
        array *= 2
    del arrays, array
    yield


def each(change):
    def changes(net):
        for value in net.state_dict().values():
            with opsmith.no_grad():
                change(value)
            yield

    return changes


@pytest.mark.parametrize(
    "changes",
    [
        by_an_optimizer,
        by_a_traced_step,
        by_training_mode,
        by_set_state_dict,
        by_a_change_of_dtype,
        by_an_array_that_is_held,
        pytest.param(each(lambda w: w.scale_(2.0)), id="an op"),
        pytest.param(each(lambda w: w.detach()[:9].scale_(3.0)), id="a view"),
        pytest.param(each(lambda w: w.__setitem__(..., 2 * w)), id="an assignment"),
        pytest.param(each(lambda w: w.set_value(2 * w.numpy())), id="set_value"),
        pytest.param(each(lambda w: setattr(w, "data", 2 * w)), id="data"),
        pytest.param(each(nn.initializer.Uniform(0.1, 0.2)), id="an initializer"),
        pytest.param(each(lambda w: np.asarray(w).__imul__(2)), id="a passing array"),
    ],
)
def test_no_copy_goes_stale(net, changes, copies):
    run, x = traced(lambda x: net(x)), normal(1, 32, 12, 12, seed=1)
    before = run(x).numpy()
    assert len(copies()) == 7
    for _ in changes(net):
        found = run(x).numpy()
        assert_close(found, net(x))
        assert not np.array_equal(found, before)
        before = found


@pytest.mark.parametrize("changes", [by_an_optimizer, by_a_traced_step])
def test_no_copy_goes_stale_that_another_thread_makes_just_before_a_write(net, changes):
    run, x, steps = traced(lambda x: net(x)), normal(1, 32, 12, 12, seed=1), changes(net)

    def serve_first(frame, event, function):
        if event == "c_call" and function.__name__ == "run_plan":
            other.submit(run, x).result()

    run(x)
    next(steps)
    with ThreadPoolExecutor(1) as other:
        for _ in range(2):
            sys.setprofile(serve_first)
            try:
                next(steps)
            finally:
                sys.setprofile(None)
            assert_close(run(x), net(x))


def test_borrowed_memory_is_not_copied(copies):
    array, x = normal(200, 200).numpy(), normal(20, 200)
    weight = opsmith.from_dlpack(array)
    run = traced(lambda x: x @ weight)
    before = run(x)
    array *= 2
    assert_close(run(x), 2 * before)
    assert not copies()


def test_a_weight_that_the_program_writes_is_not_copied(copies):
    weight, x = normal(200, 200), normal(20, 200)
    run, expected = traced(lambda x: x @ weight.scale_(2.0) + x @ weight), 2 * x @ weight
    for factor in 2, 4:
        assert_close(run(x), factor * expected)
    assert not copies()


def test_a_program_with_gradients_keeps_no_copies(copies):
    layer = nn.Linear(200, 200)
    opsmith.jit.to_static(lambda x: layer(x).sum().backward())(normal(20, 200))
    assert layer.weight.grad is not None
    assert not copies()


def test_plans_share_copies_and_make_them_once(net, copies):
    run = traced(lambda x: net(x))
    run(normal(1, 32, 12, 12))
    first = copies()
    for copy in first:
        copy.make = pytest.fail
    np.asarray(run(normal(2, 32, 12, 12)))
    run(normal(1, 32, 12, 12))
    assert copies() == first
    del run, first, copy
    gc.collect()
    assert not copies()


def test_a_saved_model(net, tmp_path, copies):
    opsmith.jit.save(net, str(tmp_path / "net"), [static.InputSpec([None, 32, 12, 12])])
    loaded, x = opsmith.jit.load(str(tmp_path / "net")), normal(3, 32, 12, 12)
    with opsmith.no_grad():
        assert_close(loaded(x), net(x))
    assert len(copies()) == 7


def test_an_executor_sees_a_variable_change(copies):
    main, startup, scope, x = static.Program(), static.Program(), static.Scope(), normal(1, 128, 5, 5)
    with static.program_guard(main, startup):
        conv = nn.Conv2D(128, 8, 3, bias_attr=False)
        out = conv(static.data("x", [None, 128, 5, 5]))
    executor = static.Executor()
    executor.run(startup, scope=scope)
    for seed in range(2):
        weight = normal(8, 128, 3, 3, seed=seed)
        scope.find_var(conv.weight.name).get_tensor().set(weight.numpy(), opsmith.CPUPlace())
        assert_close(executor.run(main, {"x": x.numpy()}, [out], scope=scope)[0], convolved(x, weight))
    assert len(copies()) == 1
