"""A traced function's gradient keeps few bytes, and computes the rest again."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opsmith
from opsmith.jit import to_static
from opsmith.nn import functional
from opsmith.runtime.ir.gradients import recomputation
from opsmith.runtime.ir.gradients.min_cut import min_vertex_cut


def leaves(*shapes):
    rng = np.random.default_rng(0)
    return [opsmith.to_tensor(rng.standard_normal(shape, "float32"), stop_gradient=False) for shape in shapes]


def kept_shapes(result, *others):
    """Of the tensors that the result's node keeps, apart from the memory of `others`."""
    known = {id(x._storage) for x in (result, *others)}
    saved = [x for x in result._edge[0].saved if isinstance(x, opsmith.Tensor)]
    return sorted(x.shape for x in saved if id(x._storage) not in known)


def assert_gradients_are_eager(function, result, inputs):
    (seed,) = leaves(result.shape)
    expected = opsmith.grad(function(*inputs), inputs, seed)
    for got, wanted in zip(opsmith.grad(result, inputs, seed), expected, strict=True):
        assert_allclose(got.numpy(), wanted.numpy(), rtol=1e-4, atol=1e-5)


def rms_norm(x, weight):
    return x * weight / ((x * x).mean(-1, keepdim=True) + 1e-6).sqrt()


def window_attention(q, k, v):
    behind = opsmith.arange(q.shape[0])[:, None] - opsmith.arange(k.shape[0])
    return functional.softmax(opsmith.where((behind >= 0) & (behind < 5), q @ k.T, -math.inf)) @ v


def best_logit(x, weight, bias):
    return (x @ weight + bias).max(-1)


def test_a_norm_keeps_only_its_inputs_and_row_statistics():
    inputs = leaves((6, 40), (40,))
    result = to_static(rms_norm)(*inputs)
    assert {tuple(shape) for shape in kept_shapes(result, *inputs)} == {(6, 1)}
    assert_gradients_are_eager(rms_norm, result, inputs)


def test_the_parts_of_a_join_are_not_kept_for_their_shapes():
    (x,) = leaves((6, 40))
    result = to_static(lambda x: opsmith.concat([x * 2, x + 1]))(x)
    assert kept_shapes(result) == []


def test_what_a_product_reads_is_kept():
    def layers(x, first, second):
        return (x @ first).tanh() @ second

    inputs = leaves((6, 8), (8, 32), (32, 3))
    assert kept_shapes(to_static(layers)(*inputs), *inputs) == [[6, 32]]


@pytest.mark.parametrize(
    ("function", "shapes"), [(window_attention, [(128, 4)] * 3), (best_logit, [(128, 4), (4, 128), (128,)])]
)
def test_huge_scores_are_not_kept(function, shapes, monkeypatch):
    monkeypatch.setattr(recomputation, "_HUGE_BYTES", 128 * 128 * 4)
    inputs = leaves(*shapes)
    result = to_static(function)(*inputs)
    assert all(math.prod(shape) <= 128 for shape in kept_shapes(result, *inputs))
    assert_gradients_are_eager(function, result, inputs)


@pytest.mark.parametrize("is_argument", [True, False])
def test_an_input_that_eager_mode_does_not_need_may_be_overwritten(is_argument):
    x, shift = leaves((6, 40), (40,))

    def shifted(x, given):
        return (x * x + (given if is_argument else shift)).sin().sum(-1)

    expected = opsmith.grad(shifted(x, shift).sum(), x)[0]
    result = to_static(shifted)(x, shift if is_argument else None)
    assert kept_shapes(result, x) == [[40]]
    with opsmith.no_grad():
        shift.add_(shift)
    assert_allclose(opsmith.grad(result.sum(), x)[0].numpy(), expected.numpy(), rtol=1e-5)


def test_random_numbers_and_overwritten_values_are_not_made_again():
    def noisy(x, count):
        scaled = x * count * opsmith.rand([40])
        count.add_(count)
        return scaled * 2

    (x,) = leaves((6, 40))
    result = to_static(noisy)(x, opsmith.ones([40]))
    assert_allclose((opsmith.grad(result.sum(), x)[0] * x).numpy(), result.numpy(), rtol=1e-5)


@pytest.mark.parametrize("seed", range(30))
def test_the_cut_is_the_cheapest(seed):
    rng, count = np.random.default_rng(seed), 8
    parents = {v: None if v < 2 or rng.random() < 0.2 else rng.choice(v, 2).tolist() for v in range(count)}
    costs, sinks = dict(enumerate(rng.integers(0, 6, count).tolist())), [5, 6, 7]

    def is_cut_off(vertex, cut):
        return vertex in cut or (parents[vertex] is not None and all(is_cut_off(x, cut) for x in parents[vertex]))

    subsets = (cut for size in range(count + 1) for cut in itertools.combinations(range(count), size))
    least = min(sum(costs[v] for v in cut) for cut in subsets if all(is_cut_off(sink, cut) for sink in sinks))
    cut = min_vertex_cut(parents, costs, sinks)
    assert all(is_cut_off(sink, cut) for sink in sinks) and sum(costs[v] for v in cut) == least
