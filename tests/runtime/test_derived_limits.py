"""Derived gradients where a factor is zero or infinite, or where a part of the formula overflows."""

import importlib
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opsmith
from opsmith.cli import generate
from opsmith.runtime import elementwise, interpret
from opsmith.runtime.compiler.differentiate import tangent
from opsmith.runtime.cpu import loops, native
from opsmith.runtime.dtypes import float32
from tests.cpu.harness import run

FAR = [-1000.0, -100.0, -88.5, -44.2, -3.0, 0.5, 44.2, 88.5, 100.0, 1000.0]


def derivative(function, x, order=1, dtype="float32"):
    for _ in range(order):
        function = tangent(function, (function.__code__.co_argcount - 1,))
    x = np.array(x, dtype)
    out = np.empty_like(x)
    run(lambda ctx, x, out: ctx.map(elementwise(function), *[1.0] * order, x, out=out), x, out)
    return out


def logistic(x):
    return np.exp(-np.logaddexp(0, -np.array(x)))


def clamped(x):
    return math.sqrt(max(x, 0.0)) + min(max(x, 0.0), 1.0) ** 0.4 + math.hypot(max(x, 0.0), 0.0)


def swish(x):
    return x / (1 + math.exp(-2 * x))


def softplus(x):
    grown = math.exp(x)
    total = 1 + grown
    return math.log(total) + math.log1p(grown)


def denominator(x, scale):
    return scale + math.exp(x)


def softplus_in_steps(x):
    total, small = math.exp(x), math.exp(-x)
    total += 1
    first = math.log(total)
    if x > 0:
        total = small + 1
        first += x + math.log(total)
    else:
        first += math.log(denominator(x, 1.0))
    return first + math.log(denominator(x, scale=1.0))


def log_cosh(x):
    return math.log(math.cosh(x)) + math.log(math.exp(x) + math.exp(-x))


def test_a_flat_stretch_has_no_slope_of_any_order():
    assert_allclose(derivative(clamped, [-1, 0.25, math.nan]), [0, 2 + 0.4 * 0.25**-0.6, math.nan], rtol=1e-5)
    assert_allclose(derivative(clamped, [-1, 0.25], 2), [0, -2 - 0.24 * 0.25**-1.6], rtol=1e-5)


def test_an_infinite_slope_stays_infinite():
    assert derivative(lambda x: math.sqrt(x), [0.0]) == math.inf


X = np.array(FAR)
UP, DOWN = logistic(2 * X), logistic(-2 * X)
CASES = [
    (swish, 1, UP + 2 * X * UP * DOWN),
    (swish, 2, 4 * UP * DOWN * (1 + X * (DOWN - UP))),
    (softplus, 1, 2 * logistic(X)),
    (softplus, 2, 2 * logistic(X) * logistic(-X)),
    (softplus_in_steps, 1, 3 * logistic(X)),
    (softplus_in_steps, 2, 3 * logistic(X) * logistic(-X)),
    (log_cosh, 1, 2 * np.tanh(X)),
]


@pytest.mark.parametrize(("function", "order", "want"), CASES, ids=[f"{f.__name__}-{n}" for f, n, _ in CASES])
def test_a_saturated_exponential_has_its_true_slope(function, order, want):
    assert_allclose(derivative(function, FAR, order), want, rtol=1e-5, atol=1e-30)
    with interpret():
        assert_allclose(derivative(function, FAR, order, "float64"), want, rtol=1e-9, atol=1e-30)


def test_no_rule_squares_a_large_argument():
    def inverses(x):
        return math.asinh(x) + math.acosh(x) + math.atan2(x, 1e30)

    assert_allclose(derivative(inverses, [1e30]), [2.5e-30], rtol=1e-5)


def test_a_float_with_a_dtype_of_its_own_has_a_gradient(tmp_path, monkeypatch):
    (folder := tmp_path / "fixed_ops").mkdir()
    spec = "- op : weigh\n  args : (Tensor x, Tensor w)\n  output : Tensor(out)\n  backward : auto\n"
    (folder / "ops.yaml").write_text(spec + "  kernel : {func : weigh, data_type : x}\n")
    body = "@elementwise(fixed={'w': 'float64'})\ndef weigh(x, w):\n    return x * w * w\n"
    (folder / "kernels.py").write_text(f"from opsmith.runtime import elementwise\n{body}")
    assert generate.gen([folder]) == 0
    monkeypatch.syspath_prepend(tmp_path)
    x = opsmith.to_tensor([2.0, 3.0], stop_gradient=False)
    w = opsmith.to_tensor([5.0], "float64", stop_gradient=False)
    importlib.import_module("fixed_ops.generated._C_ops").weigh(x, w).sum().backward()
    assert (x.grad.tolist(), w.grad.tolist(), w.grad.dtype) == ([25, 25], [50], w.dtype)


def test_a_derived_gradient_vectorises():
    lane, one = loops.Operand("lane", float32), loops.Operand("number", "float")
    with native.using_numba():
        built = loops._build(elementwise(tangent(swish, (0,))), (one, lane), (lane,), float32, (), "swish")
    text = str(built.module.get_function(built.symbols["loop"]))
    assert " x float>" in text and " x double>" not in text
