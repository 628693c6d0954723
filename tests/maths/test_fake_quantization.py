"""The straight-through gradient, which finite differences cannot check."""

import pytest

import opsmith
from opsmith import _C_ops

ROUNDINGS = [
    lambda x: _C_ops.fake_quantize_dequantize_abs_max(x, 2)[0],
    lambda x: _C_ops.fake_channel_wise_quantize_dequantize_abs_max(x, 2)[0],
    lambda x: _C_ops.fake_quantize_dequantize_moving_average_abs_max(x, x.max(), None, None, 0.9, 2, True)[0],
]


@pytest.mark.parametrize("rounded", ROUNDINGS)
@pytest.mark.parametrize("wrap", [lambda function: function, opsmith.jit.to_static], ids=["eager", "traced"])
def test_the_gradient_passes_straight_through(rounded, wrap):
    x = opsmith.to_tensor([[-3.0, 1, 2, 4]], stop_gradient=False)
    wrap(lambda x: (rounded(x) ** 2).sum())(x).backward()
    assert x.grad.tolist() == [[-8, 0, 8, 8]]
