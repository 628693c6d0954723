import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith
from opsmith.incubate.nn.memory_efficient_attention import memory_efficient_attention
from opsmith.nn import functional as F
from opsmith.nn.functional import flash_attention as flash
from opsmith.static import InputSpec

t = opsmith.to_tensor
Q, K, V = np.random.default_rng(0).normal(size=(3, 2, 9, 2, 4)).astype("float32")


def test_the_last_queries_alone_give_the_last_results():
    whole = F.scaled_dot_product_attention(t(Q), t(K), t(V), is_causal=True).numpy()
    specs = [InputSpec([2, None, 2, 4])] * 3
    last = opsmith.jit.to_static(lambda q, k, v: flash.flash_attention(q, k, v, causal=True)[0], specs)
    assert_allclose(last(t(Q[:, -2:]), t(K), t(V)).numpy(), whole[:, -2:], atol=1e-6)


def test_dropout_repeats_with_its_seed_and_shows_in_the_weights():
    out, seed_offset = F.flashmask_attention(t(Q), t(K), t(V), dropout=0.5, return_seed_offset=True)
    again, weights = flash.flash_attention(t(Q), t(K), t(V), 0.5, return_softmax=True, fixed_seed_offset=seed_offset)
    assert_array_equal(again.numpy(), out.numpy())
    assert 0.35 < (weights.numpy() == 0).mean() < 0.65
    assert_allclose(np.einsum("bhqk,bkhd->bqhd", weights.numpy(), V), out.numpy(), atol=1e-5)


@pytest.mark.parametrize("causal", [False, True])
def test_a_window(causal):
    seen = np.tri(9, k=0 if causal else 1, dtype=bool) & ~np.tri(9, k=-3, dtype=bool)
    expected = memory_efficient_attention(t(Q), t(K), t(V), t(np.where(seen, 0, -np.inf).astype("float32")))
    out = F.flashmask_attention(t(Q), t(K), t(V), causal=causal, window_size=(2, 1))
    assert_allclose(out.numpy(), expected.numpy(), atol=1e-6)


def test_a_nan_stays_in_its_own_sequence():
    tokens, bounds = V[0].copy(), t([0, 6, 9], "int32")
    tokens[0] = np.nan
    out, _ = flash.flash_attn_unpadded(t(tokens), t(tokens), t(tokens), bounds, bounds, 6, 6, 0.5)
    assert_array_equal(np.isnan(out.numpy()).any((1, 2)), np.arange(9) < 6)


@pytest.mark.parametrize("bounds", [[0, 7, 9], [0, 5, 10], [0, 5, 4]], ids=["too long", "past the end", "backwards"])
def test_sequences_that_do_not_fit_are_refused(bounds):
    with pytest.raises(IndexError, match="flash_attn_unpadded"):
        flash.flash_attn_unpadded(t(Q[0]), t(K[0]), t(V[0]), t([0, 5, 9]), t(bounds), 6, 6, 0.5)
