"""Attention in several chunks gives what the CPU's tiles give."""

import numpy as np
import pytest

import opsmith
from opsmith import _C_ops
from opsmith.kernels.attention import chunked


@pytest.mark.parametrize("is_causal", [False, True])
def test_chunks_with_a_mask_and_dropout(monkeypatch, is_causal):
    monkeypatch.setitem(chunked._CHUNK_SCORES, "cuda", 1)
    monkeypatch.setattr(chunked, "_FEWEST_ROWS", 4)
    rng, found = np.random.default_rng(0), []
    shapes = (1, 10, 2, 3), (1, 7, 1, 3), (1, 7, 1, 2), (10, 7), (1, 10, 2, 2)
    arrays = [rng.normal(size=shape).astype("float32") for shape in shapes]
    for place in ("cpu", "gpu"):
        *inputs, out_grad = (opsmith.to_tensor(x, place=place, stop_gradient=False) for x in arrays)
        out = _C_ops.attention(*inputs, opsmith.to_tensor([5], place=place), 0.5, is_causal, 0.25)
        found.append([x.numpy() for x in (out, *opsmith.grad(out, inputs, out_grad))])
    for on_cpu, on_gpu in zip(*found, strict=True):
        np.testing.assert_allclose(on_gpu, on_cpu, atol=1e-5)
