import numpy as np
import pytest

import opsmith
from opsmith import _C_ops, nn, static
from opsmith.kernels.conv import blocking, products
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.kernels.windows.geometry import slides
from opsmith.nn import functional as F
from opsmith.runtime import Context
from opsmith.runtime.backend import get_backend
from tests.images.references import convolution, first

RNG = np.random.default_rng(0)
RANDOM_OPTIONS = {"strides": (1, 4, 2), "paddings": (0, 5, 4), "dilations": (1, 4, 2)}


def normal(*shape):
    return RNG.standard_normal(shape).astype("float32")


def tracked(*arrays):
    return [opsmith.to_tensor(array, stop_gradient=False) for array in arrays]


def assert_close(tensor, expected):
    np.testing.assert_allclose(tensor.numpy(), expected, rtol=0, atol=1e-5 * max(np.abs(expected).max(), 1))


def check_with_gradients(x, w, **options):
    b, layout = normal(len(w)), options.get("data_format", "NCHW")
    tensors = tracked(x, w, b)
    out = _C_ops.conv2d_bias(*tensors, **options)
    assert_close(out, convolution(x, w, **options) + (b[:, None, None] if layout == "NCHW" else b))
    grad = normal(*out.shape)
    out.backward(opsmith.to_tensor(grad))
    expected = *convolution(x, w, grad, **options), first(grad, layout).sum((0, 2, 3), dtype="float64")
    for tensor, wanted in zip(tensors, expected, strict=True):
        assert_close(tensor.grad, wanted)


@pytest.fixture
def layouts(monkeypatch):
    """Rules out planes, and lists the layouts that are planned, so that a test can tell which path it reached."""
    made, make = [], products.Layout
    monkeypatch.setattr(products.masked, "vectors_for", lambda *_: None)
    monkeypatch.setattr(products.planar, "planes_for", lambda *_: None)
    monkeypatch.setattr(products, "Layout", lambda *args: made.append(make(*args)) or made[-1])
    return made


@pytest.mark.parametrize(
    ("method", "x", "w", "options"),
    [
        ("winograd", (5, 19, 21, 13), (70, 19, 3, 3), {"paddings": [1, 0, 2, 1]}),
        ("winograd", (30, 4, 4, 32), (34, 16, 3, 3), {"paddings": [1, 1], "groups": 2, "data_format": "NHWC"}),
        ("winograd", (1, 16, 6, 401), (16, 16, 3, 3), {}),
        ("lanewise", (3, 70, 19, 18), (70, 1, 3, 3), {"paddings": [1, 1], "groups": 70}),
        ("lanewise", (2, 9, 9, 20), (20, 1, 5, 5), {"strides": [2, 2], "groups": 20, "data_format": "NHWC"}),
        ("dense", (2, 3, 45, 47), (20, 3, 7, 7), {"strides": [2, 2], "paddings": [3, 3]}),
        ("dense", (7, 80, 5, 5), (67, 80, 3, 3), {"strides": [2, 2], "paddings": [1, 1]}),
        ("dense", (2, 17, 9, 8), (5, 17, 1, 1), {"strides": [3, 2], "paddings": [4, 3]}),
        ("winograd", (4, 150, 4, 4), (140, 150, 3, 3), {"paddings": [1, 1]}),
        ("dense", (5, 610, 3, 4), (150, 610, 1, 1), {}),
        ("dense", (3, 4, 5, 600), (290, 300, 1, 1), {"strides": [2, 2], "groups": 2, "data_format": "NHWC"}),
        ("dense", (2, 19, 15, 40), (66, 19, 15, 37), {}),
        ("dense", (1, 2, 1, 5000), (3, 2, 1, 4), {"strides": [1, 3], "dilations": [1, 5]}),
    ],
)
def test_each_method_across_blocks_and_ragged_panels(layouts, method, x, w, options):
    check_with_gradients(normal(*x), normal(*w), **options)
    assert {layout.method for layout in layouts} == {method}


def test_random_windows_in_small_chunks_and_blocks(monkeypatch, layouts):
    for name, value in {"_DEPTH": 16, "_WINOGRAD_DEPTH": 16, "_LIGHT_BYTES": 8 << 10, "_HEAVY_PIXELS": 50}.items():
        monkeypatch.setattr(blocking, name, value)
    rng = np.random.default_rng(3)
    for turn in range(60):
        groups, channels, filters = rng.choice([1, 1, 2]).item(), *rng.integers(1, 90, 2).tolist()
        options = {name: rng.integers(*span).tolist() for name, span in RANDOM_OPTIONS.items()}
        window = [rng.integers(1, 4, 2), (3, 3), (1, 1)][turn % 3]
        options = [options, {"paddings": options["paddings"]}, {"strides": options["strides"]}][turn % 3]
        x = normal(rng.integers(1, 6), groups * channels, *rng.integers(7, 15, 2))
        if turn % 4 == 0:
            x, options["data_format"] = x.transpose(0, 2, 3, 1).copy(), "NHWC"
        check_with_gradients(x, normal(groups * filters, channels, *window), groups=groups, **options)
    kinds = {(layout.is_gradient, layout.method, layout.keeps_slots) for layout in layouts if layout.chunks > 1}
    assert len(kinds) >= 6 and any(layout.in_place for layout in layouts)


@pytest.mark.parametrize(("x", "w"), [((6, 100, 6, 6), (200, 100, 3, 3)), ((7, 400, 3, 3), (330, 400, 1, 1))])
def test_results_do_not_depend_on_the_threads(layouts, x, w):
    tensors, results = tracked(normal(*x), normal(*w)), []
    windows = slides(x[2:], w[2:], (1, 1), (0, 0), "SAME", (1, 1))
    for threads in (1, 3, 8):
        ctx = Context(threads=threads)
        image, filter = map(ctx.parameter, tensors)
        out, image_grad, filter_grad = (ctx.scratch(shape, "float32") for shape in [(x[0], w[0], *x[2:]), x, w])
        products.forward(ctx, image, filter, None, windows, 1, out, False)
        products.transposed(ctx, out, filter, windows, 1, image_grad)
        products.filter_gradient(ctx, image, out, windows, 1, filter_grad)
        run = get_backend("cpu").prepare(ctx.finish([out, image_grad, filter_grad]))
        results.append([result.numpy() for result in run(*tensors)])
    np.testing.assert_equal(results[1:], [results[0]] * 2)
    assert len({layout.division for layout in layouts if layout.is_gradient}) > 1


@pytest.fixture
def planes(monkeypatch):
    """What was found for each product: a layout of planes, or None."""
    found, find = [], products.planar.planes_for
    monkeypatch.setattr(products.masked, "vectors_for", lambda *_: None)
    monkeypatch.setattr(products.planar, "planes_for", lambda *args: found.append(find(*args)) or found[-1])
    return found


@pytest.mark.parametrize(
    ("x", "w", "options"),
    [
        ((3, 70, 7, 7), (70, 1, 3, 3), {"paddings": [1, 1], "groups": 70}),
        ((2, 19, 15, 18), (38, 1, 3, 3), {"strides": [2, 2], "paddings": [1, 1], "groups": 19}),
        ((2, 4, 301, 150), (3, 4, 5, 4), {"strides": [2, 3], "paddings": [7, 0, 2, 5]}),
        ((1, 8, 90, 211), (8, 4, 2, 3), {"dilations": [9, 2], "paddings": [30, 1], "groups": 2}),
        ((2, 3, 30, 37), (1, 3, 1, 1), {"strides": [4, 3]}),
        ((1, 2, 1, 5001), (3, 2, 1, 4), {"strides": [1, 3], "dilations": [1, 5]}),
    ],
)
def test_planes_across_bands_bundles_and_phases(planes, x, w, options):
    check_with_gradients(normal(*x), normal(*w), **options)
    assert len(planes) == 3 and all(planes)


def test_planes_with_random_windows(planes):
    rng = np.random.default_rng(1)
    for _ in range(60):
        groups, channels, filters = rng.choice([1, 3, 17]).item(), *rng.integers(1, 5, 2).tolist()
        options = {name: rng.integers(*span).tolist() for name, span in RANDOM_OPTIONS.items()}
        x, w = (
            normal(2, groups * channels, *rng.integers(13, 50, 2)),
            normal(groups * filters, channels, *rng.integers(1, 5, 2)),
        )
        check_with_gradients(x, w, groups=groups, **options)
    assert sum(map(bool, planes)) > 120


def test_an_infinity_in_one_plane_spares_the_gradients_of_the_others(planes):
    x = normal(2, 64, 7, 7)
    x[:, 1::2] = np.inf
    _, w = tensors = tracked(x, normal(64, 1, 3, 3))
    out = F.conv2d(*tensors, padding=1, groups=64)
    out.sum().backward()
    assert all(planes) and np.isfinite(out.numpy()[:, ::2]).all() and np.isfinite(w.grad.numpy()[::2]).all()


@pytest.fixture
def vectors(monkeypatch):
    """The same for masked vectors, which a processor without AVX-512 gets in slow pieces."""
    found, find = [], products.masked.vectors_for
    monkeypatch.setattr(Tile, "for_target", lambda dtype: Tile(dtype, 64, 4))
    monkeypatch.setattr(products.masked, "vectors_for", lambda *args: found.append(find(*args)) or found[-1])
    return found


def test_masked_vectors_with_random_sizes_and_paddings(vectors):
    rng = np.random.default_rng(2)
    for _ in range(80):
        batch, groups, stride = rng.choice([1, 3, 19]).item(), *rng.integers(1, (6, 3)).tolist()
        paddings = [1, 1] if rng.random() < 0.3 else rng.integers(0, 4, 4).tolist()
        x, w = normal(batch, groups, *rng.integers(7, 66, 2)), normal(groups, 1, 3, 3)
        check_with_gradients(x, w, groups=groups, strides=[stride, stride], paddings=paddings)
    assert sum(map(bool, vectors)) > 220
    assert {layout.across.form for layout in vectors if layout} == {"unit", "strided", "spread"}


@pytest.mark.parametrize("options", [{"strides": [1, 2]}, {"strides": [3, 3]}, {"dilations": [2, 2]}])
def test_masked_vectors_leave_other_windows_alone(monkeypatch, options):
    monkeypatch.setattr(Tile, "has_masks", True)
    check_with_gradients(normal(2, 3, 23, 29), normal(3, 1, 3, 3), groups=3, **options)


@pytest.mark.parametrize("method", ["planes", "vectors"])
@pytest.mark.parametrize(("size", "stride"), [(9, 1), (16, 2), (300, 1), (302, 2)])
def test_an_infinity_reaches_only_the_taps_that_read_it(request, method, size, stride):
    found, batch = request.getfixturevalue(method), 2 + (method == "vectors")  # so that each is planned anew
    x, w = normal(batch, 8, size, size), normal(8, 1, 3, 3)
    for channel, place in enumerate([(5, 0), (0, 5), (-1, 4), (4, -1), (-1, -1), (size // 2, 1)]):
        x[1, channel][place] = np.inf
    tensors = tracked(x, w)
    F.conv2d(*tensors, stride=stride, groups=8).sum().backward()
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))[:, :, ::stride, ::stride]
    assert found and all(found)
    np.testing.assert_allclose(tensors[1].grad.numpy()[:, 0], windows.sum((0, 2, 3), "float64"), atol=0.01)


@pytest.mark.parametrize(("vector_bytes", "vectors"), [(16, 4), (32, 2)])
@pytest.mark.slow
def test_planes_on_other_processors(monkeypatch, planes, vector_bytes, vectors):
    monkeypatch.setattr(Tile, "for_target", lambda dtype: Tile(dtype, vector_bytes, vectors))
    check_with_gradients(normal(2, 6, 17, vector_bytes), normal(6, 2, 3, 2), strides=[2, 1], groups=3)
    assert {layout.tile.vector_bytes for layout in planes} == {vector_bytes}


@pytest.mark.parametrize(("size", "options"), [(17, {"groups": 3}), (17, {"data_format": "NHWC"}), (5, {})])
def test_pointwise_on_large_and_small_planes(monkeypatch, size, options):
    products_planned, gemm = [], products.pointwise.gemm
    monkeypatch.setattr(products.pointwise, "gemm", lambda *args: products_planned.append(gemm(*args)))
    x = normal(2, size, size, 18) if "data_format" in options else normal(2, 18, size, size)
    check_with_gradients(x, normal(21, 18 // options.get("groups", 1), 1, 1), **options)
    assert len(products_planned) == 2 * ("groups" in options)


def test_a_block_too_large_for_the_workspace(layouts):
    check_with_gradients(normal(1, 32, 195, 195), normal(32, 32, 2, 2), dilations=[192, 192])
    assert not any(layout.fits_workspace for layout in layouts)


@pytest.mark.parametrize(("vector_bytes", "vectors"), [(16, 4), (32, 2)])
@pytest.mark.slow
def test_the_tiles_of_other_processors(monkeypatch, layouts, vector_bytes, vectors):
    monkeypatch.setattr(Tile, "for_target", lambda dtype: Tile(dtype, vector_bytes, vectors))
    check_with_gradients(normal(2, 11, 7, vector_bytes), normal(27, 11, 3, 2), strides=[2, 1])
    assert {layout.tile.vector_bytes for layout in layouts} == {vector_bytes}


def test_nan_reaches_only_the_windows_that_hold_it(layouts):
    x, w = normal(2, 16, 14, 14), normal(16, 16, 3, 3)
    x[0, 3, 4, 7] = np.nan
    out = F.conv2d(*tracked(x, w), padding=1).numpy()
    assert layouts[0].method == "winograd"
    np.testing.assert_array_equal(np.isnan(out), np.isnan(convolution(x, w, paddings=[1, 1])))


@pytest.mark.parametrize("wanted", range(3))
def test_one_gradient_alone(wanted):
    arrays = normal(2, 3, 4, 4), normal(2, 3, 2, 2), normal(2)
    tensors = [opsmith.to_tensor(array, stop_gradient=i != wanted) for i, array in enumerate(arrays)]
    F.conv2d(*tensors).sum().backward()
    assert_close(tensors[wanted].grad, (*convolution(*arrays[:2], np.ones((2, 2, 3, 3))), [18, 18])[wanted])


@pytest.mark.parametrize(
    ("padding", "sides"),
    [
        (2, [2, 2, 2, 2]),
        ((1, 2), [1, 1, 2, 2]),
        ([0, 1, 2, 3], [0, 1, 2, 3]),
        ([[0, 0], [0, 0], [3, 0], [1, 2]], [3, 0, 1, 2]),
        ("valid", [0, 0, 0, 0]),
        ("SAME", [1, 1, 2, 2]),
    ],
)
def test_forms_of_padding(padding, sides):
    x, w = normal(1, 2, 5, 6), normal(3, 2, 2, 3)
    out = F.conv2d(*tracked(x, w), padding=padding, dilation=2)
    assert_close(out, convolution(x, w, paddings=sides, dilations=[2, 2]))


@pytest.mark.parametrize(("mode", "numpy_mode"), [("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap")])
def test_padding_modes(mode, numpy_mode):
    layer, x = nn.Conv2D(2, 3, 3, padding=[1, 0, 2, 1], padding_mode=mode, bias=False), normal(2, 2, 4, 5)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 0), (2, 1)], numpy_mode)
    assert_close(layer(*tracked(x)), convolution(padded, layer.weight.numpy()))


def test_conv1d_with_channels_last():
    layer, x = nn.Conv1D(1, 1, 3, padding=[2, 0], data_format="NLC"), normal(1, 6, 1)
    layer.bias.set_value(np.ones(1, "float32"))
    expected = np.convolve(x.ravel(), layer.weight.numpy().ravel()[::-1])[:6] + 1
    assert_close(layer(*tracked(x)), expected.reshape(1, 6, 1))


def test_transposed_layer_undoes_the_shape_of_a_convolution():
    layer, x = nn.Conv2DTranspose(3, 2, 3, stride=2, padding=1, output_padding=1), normal(1, 3, 3, 3)
    layer.bias.set_value(np.array([1, 2], "float32"))
    for size, out in [((6, 6), layer(*tracked(x))), ((5, 6), layer(*tracked(x), [5, 6]))]:
        expected, _ = convolution(np.zeros((1, 2, *size)), layer.weight.numpy(), x, [2, 2], [1, 1])
        assert_close(out, expected + np.array([1, 2])[:, None, None])
    assert F.conv2d_transpose(*tracked(x), layer.weight, stride=2, padding="SAME").shape == [1, 2, 6, 6]


def test_weights_start_at_the_scale_of_their_fan_in():
    assert nn.Conv2D(32, 64, 3).weight.numpy().std() == pytest.approx((2 / 288) ** 0.5, rel=0.05)


def test_a_program_shows_the_bias_as_a_sum():
    main = static.Program()
    with static.program_guard(main, static.Program()):
        out = nn.Conv2D(3, 2, 3)(static.data("x", [-1, 3, -1, 5], "float32"))
    names = [op.name() for op in main.global_block().ops]
    assert [name for name in names if "conv" in name or "add" in name] == ["pd_op.conv2d", "pd_op.add"]
    assert out.shape == [-1, 2, -1, 3]


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("has 4 channels .* takes 4 in each of 2 groups", lambda x, w: F.conv2d(x, w, groups=2)),
        ("spans 7 does not fit in a size of 5", lambda x, w: F.conv2d(x, w, dilation=3)),
        ("strides must be two numbers of at least 1", lambda x, w: F.conv2d(x, w, stride=0)),
        ("none negative", lambda x, w: F.conv2d(x, w, padding=-1)),
        ("cannot be padded", lambda x, w: F.conv2d(x, w, padding=[[0, 0], [1, 1], [1, 1], [0, 0]])),
        ("'SAME' or 'VALID'", lambda x, w: F.conv2d(x, w, padding="full")),
        ("a number for each output channel", lambda x, w: F.conv2d(x, w, opsmith.ones([1]))),
        ("four axes", lambda x, w: F.conv2d(x[0], w)),
        ("must be from 11 to 12", lambda x, w: F.conv2d_transpose(x, w, stride=2, output_size=13)),
        ("multiples of groups", lambda x, w: nn.Conv2D(4, 6, 3, groups=4)),
    ],
)
def test_mistakes(message, call):
    with pytest.raises(ValueError, match=message):
        call(opsmith.ones([1, 4, 5, 5]), opsmith.ones([4, 4, 3, 3]))
