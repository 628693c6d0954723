"""Half precision is computed in float32 and rounded once, with Python numbers and across several ops."""

import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith as paddle
from opsmith import amp, nn, static
from opsmith.nn import functional as F

halves = pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
WITH_A_NUMBER = {
    "/": operator.truediv,
    "reflected /": lambda x, number: number / x,
    "//": operator.floordiv,
    "%": operator.mod,
    "reflected **": lambda x, number: number ** x.clip(-2, 0.5),
    "divide": paddle.divide,
    "divide_": lambda x, number: x.clone().divide_(number),
    "multiply": lambda x, number: paddle.multiply(number, x),
    "subtract": paddle.subtract,
    "lerp": lambda x, number: paddle.lerp(x, x * 0, number),
}
COMPARISONS = {
    "==": (operator.eq, operator.eq),
    "<": (operator.lt, operator.lt),
    "reflected <": (lambda x, number: number < x, operator.gt),
    "equal": (lambda x, number: paddle.equal(number, x), operator.eq),
    "less_than_": (lambda x, number: x.clone().less_than_(number) == 1, operator.lt),
    "isclose": (lambda x, number: paddle.isclose(x, number, atol=0.0), operator.eq),
}


def assert_rounded_once(found, wide, dtype):
    expected = wide if wide.dtype == "bool" else wide.astype(dtype)
    assert found.meta == expected.meta
    assert_array_equal(found.astype("float32").numpy(), expected.astype("float32").numpy())


@halves
@pytest.mark.parametrize("name", WITH_A_NUMBER)
def test_a_number_is_not_rounded_first(name, dtype):
    function, x = WITH_A_NUMBER[name], paddle.to_tensor([0.0, 2.0**-10, 256.0, 772.0, 2048.0], dtype)
    for number in (1e-8, 257, 2049, 65536):
        for operand in (x, x[1], x[3]):
            assert_rounded_once(function(operand, number), function(operand.astype("float32"), number), dtype)


@halves
@pytest.mark.parametrize("name", COMPARISONS)
def test_a_comparison_rounds_a_number_but_not_to_zero_or_infinity(name, dtype):
    function, reference = COMPARISONS[name]
    x = paddle.to_tensor([0.0, 0.1, 2049, np.inf], dtype)
    held = x.astype("float64").numpy()
    from_a_tensor = paddle.jit.to_static(lambda x, number: function(x, number.item()))
    for number, meant in ((0.1, held[1]), (2049, held[2]), (1e-42, 1e-42), (3.4e38, 3.4e38)):
        expected = reference(held, meant)
        assert_array_equal(function(x, number).numpy(), expected)
        assert_array_equal([bool(function(item, number)) for item in x], expected)
        assert_array_equal(from_a_tensor(x, paddle.to_tensor(number, "float64")).numpy(), expected)


def test_auto_cast_does_not_round_one_side_of_a_comparison():
    with amp.auto_cast(level="O2", use_promote=False):
        assert paddle.full([1], 0.1) == 0.1


@pytest.mark.parametrize("shape", [[], [1]])
def test_a_number_that_depends_on_a_tensor_is_not_rounded_first(shape):
    divide = paddle.jit.to_static(lambda x, count: x / count.item())
    out = divide(paddle.full(shape, 1024, "float16"), paddle.to_tensor(65536))
    assert (out.dtype, out.item()) == ("float16", 2**-6)


@pytest.mark.parametrize("options", [{"enable": False}, {"level": "O1"}, {"level": "O2", "use_promote": False}])
@pytest.mark.parametrize("convert", [lambda function: function, paddle.jit.to_static])
def test_a_number_under_auto_cast_and_its_gradient(convert, options):
    def divide(x):
        return x / 65536

    x = paddle.full([2], 1000.0, "float16")
    x.stop_gradient = False
    with amp.auto_cast(**options):
        out = convert(divide)(x)
    out.backward(paddle.full([2], 512.0, "float16"))
    assert (out.dtype, out.tolist(), x.grad.tolist()) == ("float16", [1000 / 65536] * 2, [2**-7] * 2)


def random(*shape, dtype, low=-2.0, high=2.0, seed=0):
    return paddle.to_tensor(np.random.default_rng([seed, *shape]).uniform(low, high, shape), "float32").astype(dtype)


SEVERAL_OPS = {
    "attention": lambda x, y: F.scaled_dot_product_attention(x[None], y[None], x[None], y[0, :, 0], is_causal=True),
    "mse": F.mse_loss,
    "l1": F.l1_loss,
    "smooth_l1": lambda x, y: F.smooth_l1_loss(x, y, "sum", 0.3, is_huber=False),
    "bce": lambda x, y: F.binary_cross_entropy(y, y.detach(), x.detach()),
    "bce_with_logits": lambda x, y: F.binary_cross_entropy_with_logits(x, y, y.detach()),
    "kl_div": lambda x, y: F.kl_div(x, y, "batchmean"),
    "soft_labels": lambda x, y: F.cross_entropy(x, y, soft_label=True),
    "addmm": lambda x, y: paddle.addmm(y[1, :3], x[0, :3], y[0], 0.3, 0.7),
    "conv2d_transpose": lambda x, y: F.conv2d_transpose(x[None], y.reshape([4, 4, 2, 2]), y[0, 0]),
    "std": lambda x, y: x.std(1),
    "logsumexp": lambda x, y: x.logsumexp(1),
    "norm": lambda x, y: x.norm(3, 1),
    "prod": lambda x, y: x.prod(1),
    "normalize": lambda x, y: F.normalize(x),
    "cosine_similarity": F.cosine_similarity,
    "group_norm": lambda x, y: F.group_norm(x, 2, weight=y[0, 0], bias=y[0, 1]),
}


@pytest.mark.parametrize("name", SEVERAL_OPS)
def test_several_ops_round_once(name):
    x, y = random(4, 4, 4, dtype="bfloat16"), random(4, 4, 4, dtype="bfloat16", low=0.1, high=0.9, seed=1)
    wide = x.astype("float32")
    x.stop_gradient = wide.stop_gradient = False
    found, expected = SEVERAL_OPS[name](x, y), SEVERAL_OPS[name](wide, y.astype("float32"))
    assert_rounded_once(found, expected, "bfloat16")
    with amp.auto_cast(level="O2", dtype="bfloat16", use_promote=False):
        assert_rounded_once(SEVERAL_OPS[name](x, y), expected, "bfloat16")
    if name not in ("attention", "bce"):  # one uses x twice, and the other gives it no gradient
        assert_rounded_once(paddle.grad(found, x)[0], paddle.grad(expected, wide)[0], "bfloat16")


def test_terms_beyond_the_range_of_float16():
    x = paddle.to_tensor([300.0] + [0.0] * 99, "float16")
    assert F.mse_loss(x, x * 0).item() == 900
    assert paddle.dot(x[:2] + 300, paddle.to_tensor([300.0, -600.0], "float16")).item() == 0


@pytest.mark.parametrize("level", ["O1", "O2"])
def test_attention_scores_beyond_the_range_of_float16(level):
    x, layer = paddle.full([1, 2, 1, 64], 100.0), nn.MultiHeadAttention(64, 1, need_weights=True)
    for projection in (layer.q_proj, layer.k_proj, layer.v_proj, layer.out_proj):
        projection.weight.set_value(paddle.eye(64))
    with amp.auto_cast(level=level):
        out, (projected, weights) = F.scaled_dot_product_attention(x, x, x), layer(x[:, :, 0])
    assert out.dtype == "float16"
    assert {*out.numpy().flat, *projected.numpy().flat} == {100} and set(weights.numpy().flat) == {0.5}


def test_a_program_that_is_cast_after_it_is_built():
    main, startup = static.Program(), static.Program()
    with static.program_guard(main, startup):
        x = static.data("x", [1, 2, 1, 64]) * static.create_parameter([1], "float32", default_initializer=ONE)
        out = F.scaled_dot_product_attention(x, x, x) / 65536
        static.amp.decorate(paddle.optimizer.SGD(0.0), level="O2").minimize(out.mean())
    executor = static.Executor()
    executor.run(startup)
    assert_allclose(executor.run(main, {"x": np.full([1, 2, 1, 64], 100, "float32")}, [out])[0], 100 / 65536)


ONE = nn.initializer.Constant(1.0)


def test_clipping_under_auto_cast():
    w = paddle.zeros([4], "float16")
    w.grad = paddle.full([4], 60000.0, "float16")
    with amp.auto_cast(level="O2", use_promote=False):
        assert nn.utils.clip_grad_norm_(w, 1.0).item() == 120000
    assert w.grad.tolist() == [0.5] * 4


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_covariances_whose_sums_of_products_overflow_half_precision(dtype):
    x = (30 * np.random.default_rng(0).standard_normal((2, 300))).astype(dtype)
    with amp.auto_cast(dtype == "float32"):
        covariances, correlations = (f(paddle.to_tensor(x)) for f in (paddle.linalg.cov, paddle.linalg.corrcoef))
    assert_allclose(covariances.numpy(), np.cov(x).astype(dtype), 1e-3, strict=True)
    assert_allclose(correlations.numpy(), np.corrcoef(x).astype(dtype), 1e-3, strict=True)
