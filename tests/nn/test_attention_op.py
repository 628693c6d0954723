"""The op against its formula in other ops, at lengths that take several tiles, spans and chunks."""

import numpy as np
import pytest

import opsmith
from opsmith import _C_ops, to_tensor
from opsmith.kernels.attention import chunked, ops, tiled
from opsmith.kernels.attention.rules import HEADS_FIRST, attention_weights
from opsmith.runtime import Context
from opsmith.runtime.plans.plan import pack_scratch

SEED = np.array([11])


def formula(query, key, value, mask, seed, scale, is_causal, dropout_p):
    key, value = (x.repeat_interleave(query.shape[2] // x.shape[2], 2) for x in (key, value))
    query, key, value = (x.transpose(HEADS_FIRST) for x in (query, key, value))
    weights = attention_weights(_C_ops, query, key, mask, scale, is_causal)
    weights = weights if seed is None else _C_ops.dropout(weights, seed, dropout_p)
    return (weights @ value).transpose(HEADS_FIRST)


def arrays(queries, keys, heads=2, key_heads=1, size=5, width=18, batch=1):
    rng = np.random.default_rng(0)
    shapes = (queries, heads, size), (keys, key_heads, size), (keys, key_heads, width), (queries, heads, width)
    return [rng.normal(size=(batch, *shape)).astype("float32") for shape in shapes]


def run(function, given, mask=None, is_causal=False, dropout_p=0.0, wanted=(0, 1, 2), scale=0.4):
    inputs = [
        None if x is None else to_tensor(x, stop_gradient=i not in wanted) for i, x in enumerate([*given[:3], mask])
    ]
    out = function(*inputs, to_tensor(SEED) if dropout_p else None, scale, is_causal, dropout_p)
    return [x.numpy() for x in (out, *opsmith.grad(out, [inputs[i] for i in wanted], to_tensor(given[3])))]


def compare(*arguments, **options):
    for found, expected in zip(*(run(f, *arguments, **options) for f in (_C_ops.attention, formula)), strict=True):
        assert np.isfinite(found).all()
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=2e-5 * max(abs(expected).max(), 1))


def masks(queries, keys):
    distance = np.arange(queries)[:, None] - np.arange(keys)
    noise = np.random.default_rng(1).normal(size=(2, queries, keys)).astype("float32")
    return {
        "none": None,
        "window": (abs(distance - 70) < 40),  # it hides whole tiles and whole rows
        "padding": np.arange(keys) < keys - 9,
        "bias": np.where(noise > 1, -np.inf, noise).astype("float32"),
        "per query": noise[0, :, :1] > 0,
    }


@pytest.mark.parametrize("mask", masks(1, 1))
@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(("queries", "keys"), [(150, 203), (203, 131)])
def test_tiles(queries, keys, is_causal, mask):
    compare(arrays(queries, keys, batch=2), masks(queries, keys)[mask], is_causal)


@pytest.mark.parametrize("mask", masks(1, 1))
@pytest.mark.parametrize(("queries", "keys", "size", "width"), [(1, 531, 64, 64), (2, 45, 21, 37), (2, 1, 5, 3)])
def test_a_few_queries(monkeypatch, queries, keys, size, width, mask):
    monkeypatch.delattr(chunked, "forward")
    for is_causal in False, True:
        given = arrays(queries, keys, heads=2, size=size, width=width, batch=2)
        compare(given, masks(queries, keys)[mask], is_causal)


def test_a_few_queries_on_views_with_extreme_scores(monkeypatch):
    monkeypatch.delattr(chunked, "forward")
    given = arrays(3, 40, heads=3, key_heads=3)
    views = [to_tensor(x.transpose(2, 0, 1, 3)[::-1]).transpose([1, 2, 0, 3])[:, :, ::-1] for x in given[:3]]
    for mask in None, to_tensor(np.full(40, np.finfo("float32").min)):
        found, expected = (f(*views, mask, None, 50.0, False, 0.0).numpy() for f in (_C_ops.attention, formula))
        np.testing.assert_allclose(found, expected, atol=1e-4)
    given[1][0, 7] = np.nan
    mask = to_tensor(np.arange(40) != np.array([[7], [8], [7]]))
    out = _C_ops.attention(*map(to_tensor, given[:3]), mask, None, 0.4, False, 0.0).numpy()
    assert np.isfinite(out[0, ::2]).all() and np.isnan(out[0, 1]).all()


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("dropout_p", [0, 0.3])
def test_the_largest_heads_over_several_spans_of_keys(is_causal, dropout_p):
    compare(arrays(200, 190, size=512, width=512), None, is_causal, dropout_p, scale=0.05)


@pytest.mark.parametrize("wanted", [(0,), (1,), (2,), (0, 2), (0, 1), (3,)])
def test_only_some_gradients(wanted):
    compare(arrays(70, 80), masks(70, 80)["bias"], True, 0.2, wanted)


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("shape", [(2, 150, 100), (100,), (150, 1)])
def test_chunks(monkeypatch, is_causal, shape):
    monkeypatch.setitem(chunked._CHUNK_SCORES, "cpu", 1)
    monkeypatch.setattr(tiled, "_FEWEST_QUERIES", 1000)
    mask, given = np.random.default_rng(2).normal(size=shape).astype("float32"), arrays(150, 100, size=3)
    compare(given, mask, is_causal, 0.25, (0, 1, 2, 3))
    compare(given, mask > 0, is_causal)


def test_a_row_of_huge_scores_keeps_its_weights_in_the_gradient():
    given = arrays(20, 70)
    compare(given, np.where(np.arange(20)[:, None] % 2, np.float32(-1e30), np.float32(0)))
    compare(given, np.full(70, np.finfo("float32").min))


def test_nan_reaches_only_the_queries_that_see_it():
    given = arrays(100, 100)
    given[1][0, 80] = np.nan
    out = run(_C_ops.attention, given, is_causal=True)[0]
    assert np.isfinite(out[0, :80]).all() and np.isnan(out[0, 80:]).all()


def test_results_do_not_depend_on_the_number_of_threads():
    given, before, found = arrays(330, 330, heads=6, key_heads=3, size=200, width=100), opsmith.get_num_threads(), []
    try:
        for count in (1, 2, 7):  # the gradient takes one pass with the first two, and two with the last
            opsmith.set_num_threads(count)
            found.append(run(_C_ops.attention, given, None, True, 0.1))
    finally:
        opsmith.set_num_threads(before)
    for other in found[1:]:
        assert all(map(np.array_equal, found[0], other))


def test_the_result_may_be_overwritten_before_the_gradient():
    def doubled(*arguments):
        return _C_ops.attention(*arguments).scale_(2.0)

    for found, plain in zip(run(doubled, arrays(20, 20)), run(_C_ops.attention, arrays(20, 20)), strict=True):
        np.testing.assert_array_equal(found, 2 * plain)


def planned(backend, length, is_causal=True, has_mask=False):
    """The forward and the backward pass, on tensors that are all the plan's own."""
    ctx = Context(backend)
    query, key, value, out, out_grad, *grads = (ctx.scratch((1, length, 8, 64), "float32") for _ in range(8))
    saved = ctx.scratch((1, 8, length, 64), "float32"), ctx.scratch((1, 8, 2, length), "float32")
    mask, mask_grad = (ctx.scratch([length], "float32") if has_mask else None for _ in range(2))
    inputs, options = (query, key, value, mask, None), (0.1, is_causal, 0.0)
    ops.attention(ctx, *inputs, *options, out, *saved)
    ops.attention_grad(ctx, *inputs, *saved, out_grad, *options, *grads, mask_grad)
    return ctx.finish([])


@pytest.mark.parametrize("has_mask", [False, True], ids=["tiles", "chunks"])
def test_memory_is_linear_in_the_length(has_mask):
    short, long = (pack_scratch(planned("cpu", length, has_mask=has_mask), 64)[1] for length in (4096, 8192))
    assert long <= 2.1 * short and long < 8 * 8192**2 * 4 / 8


@pytest.mark.parametrize("create_graph", [False, True])
def test_half_precision_is_kept_as_it_is_and_rounded_once(create_graph):
    rng, found = np.random.default_rng(0), []
    arrays = [rng.standard_normal(shape).astype("float16") for shape in [(2, 9, 2, 4)] * 3 + [(9, 9)]]
    for dtype in ("float32", "float16"):
        inputs = [opsmith.to_tensor(x, dtype, stop_gradient=False) for x in arrays]
        out = opsmith.nn.functional.scaled_dot_product_attention(*inputs)
        assert any(x is inputs[0] for x in out._edge[0].saved)
        found.append([out, *opsmith.grad(out, inputs, create_graph=create_graph)])
    for wide, half in zip(*found, strict=True):
        assert half.dtype == "float16" and (half.numpy() == wide.numpy().astype("float16")).all()
