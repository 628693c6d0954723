"""Long, empty, strided and badly conditioned reductions, and the options of the public functions."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith
from opsmith import to_tensor

STEP = np.float32(1 / 255)
MILLION = 10**6


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype("float32")


def gradient(function, values):
    x = to_tensor(values, "float32", stop_gradient=False)
    return opsmith.grad(function(x).sum(), x)[0].numpy()


@pytest.mark.parametrize(
    ("shape", "view", "axis"),
    [
        ([MILLION], lambda x: x, None),
        ([MILLION, 2], lambda x: x, 0),
        ([MILLION, 2], lambda x: x[:, 1], 0),
        ([MILLION, 2], lambda x: x.transpose([1, 0]), 1),
    ],
)
def test_a_million_small_terms_do_not_drift(shape, view, axis):
    x, step = view(opsmith.full(shape, STEP)), float(STEP)
    assert_allclose(x.sum(axis).numpy(), MILLION * step, rtol=1e-6)
    assert_allclose(x.mean(axis).numpy(), step, rtol=1e-6)
    assert_allclose(x.cumsum(axis).max().numpy(), MILLION * step, rtol=1e-6)
    assert_allclose(x.norm(1, axis).numpy(), MILLION * step, rtol=1e-6)
    assert_allclose(x.norm(2, axis).numpy(), 1000 * step, rtol=1e-6)
    assert_allclose(x.logsumexp(axis).numpy(), np.log(MILLION) + step, rtol=1e-6)
    assert_array_equal(x.var(axis).numpy(), 0)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
@pytest.mark.parametrize("plane", [(1,), (2,), (3,), (7,), (12,), (13,), (3, 3), (12, 7), (2, 2)])
def test_many_short_rows_and_small_planes(dtype, plane):
    values = (normal(1301, *plane) * 9).round().astype(dtype)
    names = ["sum", "max", "min"]
    if dtype != "int64":
        values[::5, -1], values[::7, 0] = np.nan, -np.inf
        names.append("mean")
    for name in names:
        assert_allclose(getattr(to_tensor(values), name)(1).numpy(), getattr(values, name)(1), rtol=1e-6, strict=True)
    assert_array_equal((to_tensor(values) > 0).any(1).numpy(), (values > 0).any(1))


@pytest.mark.parametrize(
    ("dtype", "name"), [("float32", "argmax"), ("float16", "argmin"), ("uint8", "argmax"), ("int64", "argmin")]
)
def test_positions_of_extremes_among_ties_and_nan(dtype, name):
    for shape, axis in [
        ((1500, 3), 1),
        ((77, 255), 1),
        ((17, 261), 1),
        ((5, 61, 19), 1),
        ((900, 9), 0),
        ((5003,), None),
    ]:
        values = np.random.default_rng(0).integers(0, 256, shape).astype(dtype)
        values.flat[-1] = 255 if name == "argmax" else 0
        if "float" in dtype:
            values.flat[np.random.default_rng(1).integers(0, values.size, 40)] = np.nan
        assert_array_equal(getattr(to_tensor(values), name)(axis).numpy(), getattr(values, name)(axis))


def test_a_sum_in_float64_keeps_what_float32_would_drop():
    values = np.tile(np.float32([2**24, 1, 1]), 64)
    assert to_tensor(values).sum(dtype="float64").item() == 64 * (2**24 + 2)


def test_reductions_of_nothing():
    x = opsmith.zeros([2, 0, 4])
    assert x.mean(-1).shape == [2, 0]
    for reduce, expected in [("mean", np.nan), ("var", np.nan), ("prod", 1), ("logsumexp", -np.inf), ("norm", 0)]:
        assert_array_equal(getattr(x, reduce)(axis=1).numpy(), np.full((2, 4), expected, "float32"), strict=True)
        assert_array_equal(getattr(x, reduce)().numpy(), np.float32(expected), strict=True)
    assert (x.all().item(), x.any().item()) == (True, False)
    with pytest.raises(ValueError, match="max: an axis of size 0"):
        x.max(1)


def test_every_order_of_axes_in_memory():
    values = normal(3, 17, 1, 5)
    for order, axes in itertools.product(itertools.permutations(range(4)), [(0,), (1, 3), (0, 2)]):
        x, expected = to_tensor(values).transpose(order), values.transpose(order)
        assert_allclose(x.sum(axes).numpy(), expected.sum(axes), atol=1e-5)
        assert_allclose(x.var(axes, False).numpy(), expected.var(axes), atol=1e-5)


@pytest.mark.parametrize("shape", [(2, 6000, 3), (1, 70001, 10), (2, 9, 2100), (300, 700, 1), (2, 150001, 1)])
def test_work_that_is_cut_into_strips_and_pieces(shape):
    values = normal(*shape)
    x, wide = to_tensor(values), values.astype(float)
    assert_allclose(x.mean(1).numpy(), wide.mean(1), atol=1e-6)
    assert_array_equal(x.min(1).numpy(), wide.min(1))
    assert_allclose(x.std(1).numpy(), wide.std(1, ddof=1), rtol=1e-6)
    assert_allclose(x.logsumexp(1).numpy(), np.log(np.exp(wide).sum(1)), rtol=1e-6)
    assert_allclose(x.cumsum(1).numpy(), wide.cumsum(1), rtol=1e-6, atol=1e-6)


def test_a_nan_wins_wherever_it_lies():
    x = to_tensor(np.where(np.eye(83), np.nan, normal(83, 83)).astype("float32"))
    for reduce, axis in itertools.product([opsmith.max, opsmith.min, opsmith.logsumexp], [0, 1]):
        assert np.isnan(reduce(x, axis).numpy()).all()


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(("dtype", "offset"), [("float32", 1e6), ("float64", 1e10)])
def test_variance_about_a_large_mean(axis, dtype, offset):
    values = normal(50, 70).astype(dtype) + offset
    assert_allclose(to_tensor(values).var(axis).numpy(), (values - offset).var(axis, float, ddof=1), rtol=1e-6)


def test_results_fit_where_their_squares_do_not():
    assert to_tensor([-1000, 1000], "float16").std(unbiased=False).item() == 1000
    for size, order in [(1e30, 2), (1e-30, 2), (1e30, 50)]:
        assert_allclose(to_tensor([size, size]).norm(order).item(), size * 2 ** (1 / order), rtol=1e-6)


def test_gradients_at_ties_and_kinks():
    assert_array_equal(gradient(opsmith.amax, [3, 1, 3]), [0.5, 0, 0.5])
    assert_array_equal(gradient(lambda x: x.norm(np.inf), [-3, 1, 3]), [-0.5, 0, 0.5])
    assert_array_equal(gradient(lambda x: x.prod(1), [[2, 0, 3], [0, 0, 5]]), [[0, 6, 0], [0, 0, 0]])
    assert_allclose(gradient(opsmith.logsumexp, [1e8, 1e8]), [0.5, 0.5])
    for order in (0.5, 1, 2, 3):
        assert_allclose(gradient(lambda x: x.norm(order, 1), [[0, 0], [0, 2]]), [[0, 0], [0, 1]], 2e-7)  # noqa: B023


@pytest.mark.parametrize("order", ["fro", 1, -1, np.inf, -np.inf])
def test_matrix_norms(order):
    values = normal(3, 4, 5)
    for axes, keepdim in [((0, 1), False), ((-1, 0), True)]:
        result = opsmith.linalg.norm(to_tensor(values), order, axes, keepdim).numpy()
        assert_allclose(result, np.linalg.norm(values, order, axes, keepdim), rtol=1e-6, strict=True)


def test_dtype_and_correction():
    x = to_tensor([100, 100], "int8")
    assert (x.cumsum().tolist(), x.cumsum(dtype="int16").dtype) == ([100, 200], opsmith.int16)
    assert x.prod(dtype="int32").item() == 10000
    assert x.mean(dtype="float32").item() == 100
    assert x.norm(1, dtype="float64").item() == 200
    assert to_tensor([0.0, 3, 6]).var(correction=2).item() == 18


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x.norm("nuc", 0), ValueError, "p='nuc' needs two axes"),
        (lambda x: x.norm(3, [0, 1]), ValueError, "for a matrix"),
        (lambda x: x.norm("max"), ValueError, "p must be"),
        (lambda x: x.norm(1, [0, 0]), ValueError, "twice"),
        (lambda x: x.prod(out=x), NotImplementedError, "prod: `out`"),
        (lambda x: x.var(unbiased=True, correction=0), ValueError, "not both"),
        (lambda x: x.cumsum(3), ValueError, "axis 3 is out of range"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call(opsmith.ones([2, 2, 2]))
