"""incubate.nn, against NumPy: Paddle runs these on a GPU only."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opsmith
from opsmith.incubate import nn
from opsmith.incubate.nn import functional as fused

t = opsmith.to_tensor
X, R = np.random.default_rng(0).normal(size=(2, 3, 4)).astype("float32")
W, B, C = np.random.default_rng(1).normal(size=(3, 4)).astype("float32")


def check(results, *expected):
    for result, wanted in zip(results if isinstance(results, tuple) else [results], expected, strict=True):
        assert_allclose(result.numpy(), wanted, atol=1e-5)


def standard(x):
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 0.1)


def test_norms():
    total = X + C + R
    inverse = ((total**2).mean(1) + 0.1) ** -0.5
    check(fused.fused_rms_norm(t(X), t(W), t(B), 0.1, 1, t(C), t(R)), total * inverse[:, None] * W + B, total, inverse)
    out = fused.fused_bias_dropout_residual_layer_norm(t(X), t(R), t(C), t(W), t(B), 1.0, 0.1)
    check(out, standard(R) * W + B)
    total = X + C + 2 * R
    results = fused.fused_layer_norm(t(X), t(W), t(B), 0.1, 2.0, 1, t(C), t(R))
    check(results, standard(total) * W + B, total, total.mean(1), total.var(1))
    check(fused.fused_layer_norm(t(X), None, None, 0.1, bias=t(C))[0], X + C)
    with pytest.raises(NotImplementedError, match="quant_scale"):
        fused.fused_rms_norm(t(X), t(W), None, 0.1, quant_scale=0.5)


def test_feed_forward():
    total = X + B
    gelu = total * (1 + np.vectorize(math.erf)(total / 2**0.5)) / 2
    check(fused.fused_bias_act(t(X), t(B)), gelu)
    check(fused.fused_bias_act(t(X), t(B), act_method="geglu"), gelu[:, :2] * total[:, 2:])
    check(fused.fused_bias_act(t(X), act_method="swiglu"), X[:, :2] / (1 + np.exp(-X[:, :2])) * X[:, 2:])
    check(fused.fused_linear_activation(t(X), t(R), t(B), True, activation="relu"), np.maximum(X.T @ R + B, 0))
    layer = nn.FusedLinear(4, 2, transpose_weight=True)
    check(layer(t(X)), X @ layer.weight.numpy().T)
    check(nn.FusedDropoutAdd(0.25, "downscale_in_infer").eval()(t(X), t(R)), 0.75 * X + R)


@pytest.mark.parametrize("neighbours", [True, False])
def test_a_rotary_embedding_multiplies_complex_numbers(neighbours):
    x, ids = np.random.default_rng(2).normal(size=(2, 3, 2, 4)).astype("float32"), np.array([[4, 0, 2], [1, 1, 3]])
    real, imaginary = ([0, 2], [1, 3]) if neighbours else ([0, 1], [2, 3])
    angles = np.empty((5, 4), "float32")
    angles[:, real] = angles[:, imaginary] = np.arange(5)[:, None] / [1, 100]

    def expected(positions):
        turned = (x[..., real] + 1j * x[..., imaginary]) * np.exp(1j * angles[positions][..., None, real])
        return np.concatenate([turned.real, turned.imag], -1)[..., np.argsort(real + imaginary)]

    rotate, tables = fused.fused_rotary_position_embedding, (t(np.sin(angles)), t(np.cos(angles)))
    check(rotate(t(x), t(x), None, *tables, t(ids), neighbours)[:2], *[expected(ids)] * 2)
    out = rotate(t(x.swapaxes(0, 1)), use_neox_rotary_style=neighbours, time_major=True)[0]
    check(out, expected(np.arange(3)).swapaxes(0, 1))
