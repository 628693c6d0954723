"""Operators, Python numbers, ties and the far ends of the activations."""

import math
import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith
from opsmith import nn, to_tensor
from opsmith.nn import functional as F

INF, NAN = math.inf, math.nan


def slopes(function, *values, weight=1.0):
    inputs = [to_tensor(value, "float32", stop_gradient=False) for value in values]
    out = function(*inputs)
    return [grad.tolist() for grad in opsmith.grad(out, inputs, opsmith.full_like(out, weight))]


@pytest.mark.parametrize(
    "name", ["pow", "floordiv", "mod", "and_", "or_", "xor", "lshift", "rshift", "eq", "ne", "lt", "le", "gt", "ge"]
)
def test_operators_take_a_number_on_either_side(name):
    apply, values = getattr(operator, name), np.array([1, 3, 7], "int32")
    for ours, theirs in (
        (apply(to_tensor(values), 3), apply(values, 3)),
        (apply(3, to_tensor(values)), apply(3, values)),
    ):
        assert_array_equal(ours.numpy(), theirs, strict=True)


def test_unary_operators():
    x = to_tensor([-2, 3])
    assert [abs(x).tolist(), (~x).tolist(), (+x).tolist()] == [[2, 3], [1, -4], [-2, 3]]
    assert (~to_tensor([True, False])).tolist() == [False, True]


def test_a_tensor_is_hashable_and_unequal_to_other_objects():
    x = to_tensor([1.0, 2.0])
    assert {x: 1}[x] == 1
    assert (x == "x") is False
    with pytest.raises(TypeError, match="unsupported operand"):
        x ** "x"


def test_a_number_beyond_the_dtype_compares_by_value():
    x = to_tensor([44, 255], "uint8")
    assert [(x == 300).tolist(), (x > -1).tolist(), (x > 44.5).tolist()] == [[False] * 2, [True] * 2, [False, True]]


@pytest.mark.parametrize("exponent", [2, 3, 0.5, -0.5, -1, 0, 1.7])
def test_powers_of_a_number(exponent):
    values = np.array([0.25, 3.0], "float32")
    assert_allclose((to_tensor(values) ** exponent).numpy(), values**exponent, rtol=1e-6)
    assert_allclose(to_tensor(values).pow_(exponent).numpy(), values**exponent, rtol=1e-6)
    assert_allclose(slopes(lambda x: x**exponent, values)[0], exponent * values ** (exponent - 1), rtol=1e-6)


def test_integer_powers_are_exact_unless_the_exponent_is_a_float():
    assert (to_tensor([3]) ** 39).item() == 3**39
    assert (to_tensor([2, 1, -1]) ** -1).tolist() == [0, 1, -1]
    assert_array_equal(opsmith.pow(to_tensor([4]), 0.5).numpy(), np.array([2], "float32"), strict=True)


@pytest.mark.parametrize(("apply", "y"), [(operator.floordiv, 0), (operator.mod, 0), (operator.pow, -1)])
@pytest.mark.parametrize("size", [1, 300_000])
def test_integers_cannot_be_divided_by_zero(apply, y, size):
    with pytest.raises(ZeroDivisionError, match=r"floor_divide|remainder|elementwise_pow"):
        apply(opsmith.zeros([size], "int32"), y)


def test_division_at_the_edges():
    assert (to_tensor([1.0, -1.0]) // 0).tolist() == [INF, -INF]
    assert math.isnan(to_tensor(1.0) % 0)
    assert (to_tensor([-(2**63)]) % -1).tolist() == [0]  # the processor's own instruction traps on this


def test_a_shift_by_a_count_out_of_range_empties_the_number():
    x, counts = to_tensor([[8], [-8]]), to_tensor([-1, 64])
    assert (x << counts).tolist() == [[0, 0], [0, 0]]
    assert x.bitwise_right_shift(counts).tolist() == [[0, 0], [-1, -1]]
    assert x.bitwise_right_shift(counts, is_arithmetic=False).tolist() == [[0, 0], [0, 0]]
    assert (to_tensor([64], "int8") >> 257).tolist() == [0]


def test_gradients_at_ties_and_kinks():
    assert slopes(opsmith.maximum, [1, 2], [1, 0]) == [[0.5, 1], [0.5, 0]]
    assert slopes(opsmith.minimum, [1, 2], [1, 0]) == [[0.5, 0], [0.5, 1]]
    assert slopes(opsmith.fmax, [1, NAN], [1, 0]) == [[1, 0], [0, 1]]
    assert slopes(lambda x: x.clip(0, 1), [0, 1, 2]) == [[1, 1, 0]]
    assert slopes(F.relu6, [0, 6]) == slopes(F.hardtanh, [-1, 1]) == [[0, 0]]
    assert slopes(F.hardswish, [-3, 3]) == [[0, 1]]
    assert slopes(F.leaky_relu, [0]) == [[1]]
    assert slopes(F.softplus, [0]) == slopes(F.log_sigmoid, [0]) == slopes(F.silu, [0]) == [[0.5]]


@pytest.mark.parametrize("other", [np.array([2.0, 1.0]), np.array(1.5), np.array([[2], [1]], "float16")])
def test_maximum_has_a_gradient_across_dtypes(other):
    (expected,) = slopes(lambda x: x.maximum(other.astype("float32")), [0, 3])
    assert slopes(lambda x: x.maximum(other), [0, 3]) == [expected]
    assert slopes(lambda x: x.minimum(to_tensor(1)), [0, 3]) == [[1, 0]]


def test_comparing_in_place_keeps_the_dtype():
    x = to_tensor([1.0, 5.0])
    assert x.less_than_(2) is x
    assert_array_equal(x.numpy(), np.array([1, 0], "float32"), strict=True)
    assert x.logical_not_().logical_or_(to_tensor([0.0, 0.0])).tolist() == [0, 1]


def test_an_infinite_gradient_stays_on_the_chosen_side():
    mask = to_tensor([True, False])
    assert slopes(lambda x, y: opsmith.where(mask, x, y), [1, 1], [1, 1], weight=INF) == [[INF, 0], [0, INF]]


def test_where_takes_numbers_and_finds_indices():
    mask = to_tensor([True, False, True])
    assert opsmith.where(mask, 1, 2.5).tolist() == [1, 2.5, 1]
    assert opsmith.where_(mask, to_tensor([1, 2, 3]), 0).tolist() == [1, 0, 3]
    assert [axis.numpy().ravel().tolist() for axis in opsmith.where(mask)] == [[0, 2]]
    with pytest.raises(TypeError, match="'condition' must be bool"):
        opsmith.where(to_tensor([1]), 1, 2)


def test_clip_bounds():
    assert to_tensor([-INF, INF]).clip(min=0).tolist() == [0, INF]
    assert to_tensor([2**60 + 1, -5]).clip(min=0).tolist() == [2**60 + 1, 0]
    assert to_tensor([0, 5]).clip(0.5, 2.5).tolist() == [0.5, 2.5]
    assert to_tensor([0, 5]).clip_(1, to_tensor([3, 4])).tolist() == [1, 4]
    assert slopes(opsmith.clip, [0, 1, 2], 1) == [[0, 1, 1], 1]
    with pytest.raises(ValueError, match="min must not exceed max"):
        to_tensor([1.0]).clip(2, 1)
    with pytest.raises(ValueError, match="no uint8 lies in"):
        to_tensor([1], "uint8").clip(min=300)


def test_rounding():
    assert to_tensor([2**60 + 1]).round().tolist() == [2**60 + 1]
    assert to_tensor([1.5]).round(400).tolist() == [1.5]
    assert to_tensor([1.5]).round(-400).tolist() == [0]
    with pytest.raises(NotImplementedError, match="decimals"):
        to_tensor([15]).round(-1)


def test_nan_to_num_defaults_to_the_ends_of_the_dtype():
    assert to_tensor([NAN, INF, -INF], "float16").nan_to_num().tolist() == [0, 65504, -65504]


def test_whole_tensor_comparisons():
    x = to_tensor([1.0, NAN])
    assert [bool(x.allclose(x)), bool(x.allclose(x + 1e-6, equal_nan=True))] == [False, True]
    assert not opsmith.equal_all(to_tensor([1]), to_tensor([1, 1]))


@pytest.mark.parametrize(
    ("function", "left", "right"),
    [
        *((function, 0, 1) for function in (F.gelu, nn.GELU("tanh"), F.silu, F.mish, F.softplus, F.elu, F.hardswish)),
        *((function, 0, 0) for function in (F.sigmoid, F.tanh, F.hardsigmoid)),
        (F.log_sigmoid, 1, 0),
    ],
)
def test_activations_flatten_out_at_extreme_inputs(function, left, right):
    far = [200, 1e20, 3e38, INF]
    x = to_tensor([[-value for value in far], far], stop_gradient=False)
    out = function(x)
    (first,) = opsmith.grad(out, x, create_graph=True)
    (second,) = opsmith.grad(first, x)
    assert not np.isnan(out.numpy()).any()
    assert first.tolist() == [[left] * 4, [right] * 4]
    assert not second.numpy().any()


@pytest.mark.parametrize(
    ("layer", "function", "options"),
    [
        (nn.LeakyReLU, F.leaky_relu, {"negative_slope": 0.5}),
        (nn.Hardtanh, F.hardtanh, {"min": -2.0, "max": 0.5}),
        (nn.ELU, F.elu, {"alpha": 3.0}),
        (nn.SELU, F.selu, {"scale": 2.0, "alpha": 3.0}),
        (nn.Softplus, F.softplus, {"beta": 2, "threshold": 1}),
        (nn.GELU, F.gelu, {"approximate": True}),
        (nn.Silu, F.swish, {}),
        (nn.Swish, F.silu, {}),
        (nn.LogSigmoid, F.log_sigmoid, {}),
        *((getattr(nn, name), getattr(F, name.lower()), {}) for name in ("ReLU", "ReLU6", "Sigmoid", "Tanh", "Mish")),
        *((getattr(nn, name), getattr(F, name.lower()), {}) for name in ("Hardsigmoid", "Hardswish")),
    ],
)
def test_a_layer_applies_its_function_with_its_options(layer, function, options):
    x = to_tensor([-4.0, -1.5, 0.8, 7.0])
    assert layer(**options)(x).tolist() == function(x, **options).tolist()


@pytest.mark.slow
def test_index_arithmetic_is_64_bit():
    x = opsmith.ones([2**31 + 8], "uint8")
    np.asarray(x)[-3:] = [2, 3, 4]
    result = np.asarray(x.bitwise_not_())
    assert result[0] == result[2**31 - 1] == 254
    assert result[2**31 :].tolist() == [254] * 5 + [253, 252, 251]
