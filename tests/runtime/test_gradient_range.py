"""Gradients of built-in ops, where the slope alone does not fit in float32."""

import pytest

import opsmith


@pytest.mark.parametrize(
    ("function", "x", "out_grad", "expected"),
    [
        (lambda x: 2 / x, 1e-25, 1e-30, -2e20),
        (lambda x: 1e38 / x, 1e18, 1e20, -1e22),
        (lambda x: 1e-30 / x, 1e-10, 1e30, -1e20),
        (lambda x: x**-1.5, 1e-20, 1e-30, -1.5e20),
        (lambda x: x ** opsmith.full([1], -3.0), -1e-10, 1e-30, -3e10),
    ],
)
def test_a_slope_that_overflows_where_the_gradient_does_not(function, x, out_grad, expected):
    x = opsmith.to_tensor([x], stop_gradient=False)
    function(x).backward(opsmith.to_tensor([out_grad]))
    assert x.grad.item() == pytest.approx(expected, rel=1e-5)
