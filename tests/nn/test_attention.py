import numpy as np
import pytest

import opsmith
from opsmith import nn, static, to_tensor
from opsmith.nn.functional import scaled_dot_product_attention as attention

RNG = np.random.default_rng(0)
Q, K, V = (RNG.normal(size=shape).astype("float32") for shape in [(2, 3, 4, 5), (2, 6, 4, 5), (2, 6, 4, 7)])
SEEN = np.arange(18).reshape(3, 6) % 4 != 1


def reference(q, k, v, bias=0.0, scale=None):
    weights = np.exp(np.einsum("bqhd,bkhd->bhqk", q, k) * (scale or q.shape[-1] ** -0.5) + bias)
    return np.einsum("bhqk,bkhd->bqhd", weights / weights.sum(-1, keepdims=True), v)


def close(tensor, expected):
    assert tensor.shape == list(expected.shape)
    np.testing.assert_allclose(np.asarray(tensor), expected, atol=1e-5)


def test_masks_and_scale():
    q, k, v = map(to_tensor, (Q, K, V))
    hidden, future = np.where(SEEN, 0, -np.inf), np.triu(np.full((3, 6), -np.inf), 1)
    close(attention(q, k, v, scale=0.3), reference(Q, K, V, scale=0.3))
    close(attention(q[0], k[0], v[0], is_causal=True), reference(Q, K, V, future)[0])
    close(attention(q, k, v, to_tensor(SEEN), is_causal=True), reference(Q, K, V, hidden + future))
    for mask in (SEEN, SEEN.astype("int64"), hidden):
        close(attention(q, k, v, to_tensor(mask)), reference(Q, K, V, hidden))


def test_fewer_heads_of_keys():
    q, k, v = map(to_tensor, (Q, K[:, :, :2], V[:, :, :2]))
    close(attention(q, k, v), reference(Q, K[:, :, [0, 0, 1, 1]], V[:, :, [0, 0, 1, 1]]))
    with pytest.raises(ValueError, match="do not fit"):
        attention(q, k, v, enable_gqa=False)
    with pytest.raises(ValueError, match=r"mask \[6, 3\] must broadcast"):
        attention(q, k, v, to_tensor(SEEN.T))


@pytest.mark.parametrize("mask", [np.array([[True], [False], [True]]), np.array([[0], [-np.inf], [0]])])
def test_a_query_that_sees_nothing_gives_zeros_and_finite_gradients(mask):
    inputs = [to_tensor(x, stop_gradient=False) for x in (Q, K, V)]
    out = attention(*inputs, to_tensor(mask))
    grads = [grad.numpy() for grad in opsmith.grad(out.sum(), inputs)]
    assert not out.numpy()[:, 1].any() and not grads[0][:, 1].any() and all(np.isfinite(g).all() for g in grads)


def test_dropout_applies_only_in_training():
    q, k, v = map(to_tensor, (Q, K, V))
    assert not attention(q, k, v, dropout_p=1.0).numpy().any()
    close(attention(q, k, v, dropout_p=1.0, training=False), reference(Q, K, V))


def test_multi_head_attention_with_other_widths():
    layer, inputs = (
        nn.MultiHeadAttention(20, 4, kdim=5, vdim=7, need_weights=True),
        (Q.reshape(2, 3, 20), K[:, :, 0], V[:, :, 0]),
    )
    linears = layer.q_proj, layer.k_proj, layer.v_proj
    heads = [(x @ p.weight.numpy()).reshape(2, -1, 4, 5) for x, p in zip(inputs, linears, strict=True)]
    expected = reference(*heads).reshape(2, 3, 20) @ layer.out_proj.weight.numpy()
    query, key, value = map(to_tensor, inputs)
    out, weights = layer(query, key, value)
    close(out, expected)
    close(weights.sum(-1), np.ones((2, 4, 3)))
    close(layer(query, cache=layer.gen_cache(key, value, layer.StaticCache))[0], expected)


@pytest.mark.parametrize("normalize_before", [False, True])
def test_an_encoder_fed_step_by_step_equals_a_causal_one(normalize_before):
    layer = nn.TransformerEncoderLayer(20, 4, 8, activation="gelu", normalize_before=normalize_before)
    encoder, x = nn.TransformerEncoder(layer, 2, nn.LayerNorm(20)).eval(), to_tensor(Q.reshape(2, 3, 20))
    assert layer.linear1.weight.tolist() != encoder.layers[1].linear1.weight.tolist()
    whole, cache = encoder(x, to_tensor(np.tri(3, dtype=bool))).numpy(), encoder.gen_cache(x)
    for step in range(3):
        out, cache = encoder(x[:, step : step + 1], cache=cache)
        close(out, whole[:, step : step + 1])


def test_attention_in_a_program_with_unknown_sizes():
    program = static.Program()
    with static.program_guard(program, static.Program()):
        q, k, v = (static.data(n, [-1, -1, 4, size], "float32") for n, size in zip("qkv", (5, 5, 7), strict=True))
        out = attention(q, k, v, static.data("mask", [-1, -1], "bool"))
    (result,) = static.Executor().run(program, {"q": Q, "k": K, "v": V, "mask": SEEN}, [out])
    close(to_tensor(result), reference(Q, K, V, np.where(SEEN, 0, -np.inf)))
