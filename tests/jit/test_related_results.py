"""Results of a traced function that are unused, that depend on each other, or that share memory."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opsmith
from opsmith import jit, static, to_tensor
from opsmith.jit import to_static


def leaf(values):
    return to_tensor(values, stop_gradient=False)


def chained(x):
    hidden = x.tanh()
    features = hidden * 2
    return features, (features * features + hidden).sum()


def viewed(x):
    y = x * 2
    return y, y[:1]


def overlapping(x):
    y = x * 2
    return y[:2], y[1:]


def detached(x):
    y = x * 2
    return y.detach(), y * 1


def parts(x):
    first, rest = (x * 2).split([1, 2])
    return first, (rest - rest.detach()).sqrt() + first


def passed_through(x):
    y = x * 2
    return y, (y if x.sum() > 0 else y * y)


def passed_or_detached(x):
    y = x * 2
    return y, (y.detach() if x.sum() > 0 else y) * 1


def viewed_by_a_branch(x):
    y = x * 2
    return y, (y[:1] if x.sum() > 0 else x[:1] * 3)


def chained_in_a_branch(x):
    if x.sum() > 0:
        y = x * 2
        return y, (y * y).sum()
    return x * 3, x.sum()


def chained_in_a_loop(x):
    y, total = x * 1, opsmith.zeros([])
    while y.abs().max() < 10:
        y = y * 2
        total = total + (y * y).sum()
    return y, total


FUNCTIONS = [chained, viewed, overlapping, detached, parts, passed_through, passed_or_detached, viewed_by_a_branch]
IN_REGIONS = [chained_in_a_branch, chained_in_a_loop]


def only_the_first(x, first, second):
    (first.sum() + x.sum()).backward()
    return [x.grad]


def gradient_for_a_result(x, first, second):
    return [] if first.stop_gradient else opsmith.grad(first.sum() + second.sum(), first)


def gradient_between_results(x, first, second):
    return [] if first.stop_gradient else opsmith.grad(second.sum() + x.sum(), first, allow_unused=True)


def blocked(x, first, second):
    return opsmith.grad(second.sum() + x.sum(), x, no_grad_vars=first)


def hooked_and_retained(x, first, second):
    if not first.stop_gradient:
        first.register_hook(lambda grad: grad * 3)
        first.retain_grads()
    (first.sum() + second.sum()).backward()
    return [x.grad, first.grad]


def written(x, first, second):
    second.scale_(5.0)
    (first.sum() + x.sum()).backward()
    return [x.grad, first]


def assert_same(function, traced, use, sign):
    outcomes = []
    for each in (traced, function):
        x = leaf([sign, 2 * sign, 3 * sign])
        outcomes.append([None if found is None else found.numpy() for found in use(x, *each(x))])
    for got, want in zip(*outcomes, strict=True):
        assert (got is None) == (want is None)
        if want is not None:
            assert_allclose(got, want, rtol=1e-5)


USES = [only_the_first, gradient_for_a_result, gradient_between_results, blocked, hooked_and_retained, written]


@pytest.mark.parametrize("function", FUNCTIONS + IN_REGIONS)
@pytest.mark.parametrize("way", ["traced", "of any size", "loaded"])
def test_results_are_related_as_in_eager_mode(function, way, tmp_path):
    specs = None if way == "traced" else [static.InputSpec([None])]
    traced = to_static(function, specs)
    if way == "loaded":
        jit.save(function, tmp_path / "model", specs)
        traced = jit.load(tmp_path / "model")
    for use in USES:
        for sign in (1.0, -1.0):
            assert_same(function, traced, use, sign)
    assert way == "loaded" or traced._last.needs_eager_mode == (function in IN_REGIONS)


def test_independent_results_go_backward_one_after_the_other():
    x = leaf([1.0, 2.0])
    for result in to_static(lambda x: ((x * x).sum(), (x * x * x).sum()))(x):
        result.backward()
    assert x.grad.tolist() == [5, 16]


def test_an_unused_result_need_not_have_a_gradient():
    @to_static
    def measured(x):
        y = x * x if x.sum() > 0 else x
        return x * 2, opsmith.grad(y.sum(), x, create_graph=True)[0]

    x = leaf([1.0, 2.0])
    first, second = measured(x)
    first.sum().backward()
    assert x.grad.tolist() == [2, 2]
    with pytest.raises(RuntimeError, match="second order"):
        second.sum().backward()


def test_a_loop_of_no_turns_gives_back_its_argument():
    @to_static
    def shrink(x):
        while x.max() > 1:
            x = x / 2
        return x

    x = leaf([0.5])
    assert shrink(x) is x


def test_a_written_argument_gets_the_gradient_that_comes_from_a_result():
    @to_static
    def doubled(y):
        y.scale_(2.0)
        return (y * y).sum()

    y = leaf([1.0, 2.0]) * 1
    assert np.array_equal(opsmith.grad(doubled(y), y)[0], [4, 8])


def test_a_write_to_a_result_that_a_branch_has_saved_is_noticed():
    x = leaf([1.0, 2.0])
    y = to_static(lambda x: x.exp() if x.sum() > 0 else x * 2)(x)
    y.scale_(2.0)
    with pytest.raises(RuntimeError, match="changed in place"):
        y.sum().backward()


def test_a_write_to_a_result_of_which_only_the_shape_is_saved_does_no_harm():
    def widened(x):
        if x.sum() > 0:
            return (x * 2).reshape([1, -1])
        return x[None] * 3

    x = leaf([1.0, 2.0])
    to_static(widened, [static.InputSpec([None])])(x).scale_(2.0).sum().backward()
    assert x.grad.tolist() == [4, 4]


@pytest.mark.parametrize("is_inside", [False, True])
def test_a_leaf_that_the_function_makes_and_returns_has_its_grad(is_inside):
    @to_static
    def probe(x):
        z = x * 2
        z.stop_gradient = False
        loss = (z * z).sum()
        if is_inside:
            loss.backward()
        return z, loss

    z, loss = probe(to_tensor([1.0, 2.0]))
    if not is_inside:
        loss.backward()
    assert z.grad.tolist() == [4, 8]


def with_a_slope(x, activation):
    first, second = chained_in_a_loop(x)
    y = activation(x) * x if x.sum() > 0 else x * 3
    return first, second + opsmith.grad(y.sum() + second.sum(), x, retain_graph=True)[0].sum()


def test_a_loaded_model_that_takes_a_gradient_has_related_results(tmp_path):
    def function(x):
        return with_a_slope(x, opsmith.tanh)

    jit.save(function, tmp_path / "model", [static.InputSpec([None])])
    loaded = jit.load(tmp_path / "model")
    for sign in (1.0, -1.0):
        for use in [*USES, lambda x, first, second: [first, second]]:
            assert_same(function, loaded, use, sign)


def test_a_loaded_model_refuses_gradients_that_would_miss_a_path(tmp_path):
    def function(x):
        return with_a_slope(x, lambda x: opsmith.nn.functional.layer_norm(x[None], 3)[0])

    jit.save(function, tmp_path / "model", [static.InputSpec([3])])
    loaded, x = jit.load(tmp_path / "model"), leaf([1.0, 2.0, 3.0])
    with pytest.raises(NotImplementedError, match="goes into another inside a branch or a loop"):
        loaded(x)
    assert_allclose(opsmith.no_grad()(loaded)(x)[1].numpy(), function(x)[1].numpy(), rtol=1e-5)


def test_results_of_a_function_that_goes_backward_do_not_seem_unrelated():
    @to_static
    def step(x):
        loss = (y := x * 2).sum()
        loss.backward(retain_graph=True)
        return loss, y

    with pytest.raises(RuntimeError, match="calls backward"):
        opsmith.grad(*step(leaf([1.0])), allow_unused=True)
