"""A Python number that a tensor decides behaves as Python's does."""

import contextlib
import math

import pytest

import opsmith
from opsmith import jit, static, to_tensor
from opsmith.jit import to_static


def outcome(function, *values):
    try:
        result = function(to_tensor(values, "float64"))
    except (ArithmeticError, ValueError, TypeError) as error:
        return type(error)
    return (result.dtype, result.tolist()) if isinstance(result, opsmith.Tensor) else (type(result), result)


def assert_repeated_or_refused(function, good, bad, words=r"test_numbers.py:\d+"):
    """The program cannot follow the `bad` run. That is repeated in eager mode, unless it has had an effect."""
    traced, runs = to_static(function), to_tensor(0)
    assert [outcome(traced, *values) for values in (good, bad)] == [outcome(function, *good), outcome(function, *bad)]
    counted = to_static(lambda x: (runs.add_(1), function(x))[1])
    assert outcome(counted, *good) == outcome(function, *good)
    with pytest.raises(jit.ConversionError, match=words):
        outcome(counted, *bad)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: 1 / int(x[0]),
        lambda x: 7.0 // float(x[0]) + 7 % int(x[0]),
        lambda x: float(x[0]) ** -1,
        lambda x: 2.0 ** (float(x[0]) * 1000),
        lambda x: -8 >> int(x[0]) * 50,
        lambda x: int(x[0] / 0),
        lambda x: divmod(7, int(x[0]))[1] + pow(int(x[0]), 2),
        lambda x: opsmith.ones([1], "uint8") > int(x[0]) * 128,
        lambda x: math.sqrt(x[0]),
        lambda x: math.log(abs(x[0]) / 2),
        lambda x: math.exp(x[0] * 1000),
        lambda x: math.floor(int(x[0]) + 2**60 + 1),
    ],
)
def test_arithmetic_raises_where_pythons_does(function):
    traced = to_static(function)
    for value in (2, 0, -2):
        got, want = outcome(traced, value), outcome(function, value)
        assert got == want or (got[0] is want[0] is float and got[1] == pytest.approx(want[1]))


@pytest.mark.parametrize(
    ("function", "bad"),
    [
        (lambda x: int(x[0]), 1e30),
        (lambda x: int(x[0]) * int(x[0]), 2**40),
        (lambda x: 3 ** int(x[0]), 50),
        (lambda x: 1 << int(x[0]), 70),
        (lambda x: x[0].astype("int32") if x[0] > 0 else 2**40, -1),
        (lambda x: 2 ** int(x[0]), -1),
        (lambda x: float(x[0]) ** 0.5, -1),
    ],
)
def test_a_number_that_the_program_cannot_hold(function, bad):
    assert_repeated_or_refused(function, [4], [bad])


def weight(x):
    return x if x.sum() > 0 else 2


def accumulated(x):
    total = 0
    for _ in range(int(x[0])):
        total += x
    return total / 2


@pytest.mark.parametrize(
    "function",
    [
        *(weight, accumulated),
        lambda x: weight(x) * x,
        lambda x: -weight(x) * x.sum(),
        lambda x: weight(x) * x.sum() + x,
        lambda x: isinstance(weight(x), int),
        lambda x: (0.5 if x[0] > 0 else 3) * 2,
        lambda x: x[0].item() > 0 or 5,
        lambda x: (x[0].item() > 0 or 1) is True,
    ],
)
def test_a_type_that_a_tensor_decides_is_kept(function):
    traced = to_static(function)
    for values in ((2, 3), (-2, -3)):
        assert outcome(traced, *values) == outcome(function, *values)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (weight(x) * x.sum()).sum(),
        lambda x: weight(x) * x.reshape([2, 1]),
        lambda x: to_tensor(weight(x)),
        lambda x: len(weight(x)),
        lambda x: sum(weight(x)),
        lambda x: to_tensor(0.5 if x[0] > 0 else 3),
        lambda x: x.astype("int64") * (0.5 if x[0] > 0 else 3),
    ],
)
def test_a_run_in_which_that_type_would_change_a_tensors(function):
    assert_repeated_or_refused(function, [2, 3], [-2, -3])


def reciprocal(x):
    try:
        return 1 / int(x[0] - 5)
    except (KeyError, ZeroDivisionError):
        return 0.0


def is_in_range(x):
    try:
        x[x.astype("int64")]
    except LookupError:
        return False
    return True


def suppressed(x):
    with contextlib.suppress(IndexError):
        x = x[x.astype("int64")]
    return x


@pytest.mark.parametrize("function", [reciprocal, is_in_range, suppressed])
def test_a_failure_that_a_handler_would_catch(function):
    assert_repeated_or_refused(function, [0], [5], r"(?s)cannot catch.*(try:|suppress)")


def test_a_saved_model_fails_too(tmp_path):
    jit.save(lambda x: x * (1 / int(x[0])), tmp_path / "model", [static.InputSpec([1], "float64")])
    loaded = jit.load(tmp_path / "model")
    assert (outcome(loaded, 2), outcome(loaded, 0)) == ((opsmith.float64, [1]), ZeroDivisionError)


@pytest.mark.parametrize(
    ("dtype", "number", "factor"),
    [("float16", 1e-8, 1), ("float16", 1e5, 1), ("bfloat16", 0.1, 1), ("float32", 1e-60, 1), ("float16", 2.0, 1e5)],
)
def test_a_float_is_not_rounded_to_the_dtype_of_another_path(dtype, number, factor):
    def function(x):
        return (x.sum().astype(dtype) if x.sum() > 0 else number) * factor

    assert_repeated_or_refused(function, [0.25], [-1.0], "does not fit in that dtype")


def test_a_float_that_fits_the_dtype_of_another_path_needs_no_eager_mode():
    runs = to_tensor(0)
    traced = to_static(lambda x: (runs.add_(1), (x.sum().astype("float16") if x.sum() > 0 else 0.5) * 3)[1])
    assert outcome(traced, -1.0) == (float, 1.5)
