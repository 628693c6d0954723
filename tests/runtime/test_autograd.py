import gc
import itertools
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opsmith
from opsmith import _C_ops, to_tensor


def leaf(values):
    return to_tensor(np.array(values, "float64"), stop_gradient=False)


def finite_differences(function, arrays, step=1e-6):
    grads = [np.zeros_like(array) for array in arrays]
    for array, grad in zip(arrays, grads, strict=True):
        for index in np.ndindex(array.shape):
            for sign in (1, -1):
                array[index] += sign * step
                grad[index] += sign * float(function(*map(leaf, arrays))) / (2 * step)
                array[index] -= sign * step
    return grads


def check_gradients(function, *shapes):
    arrays = [np.random.default_rng(seed).uniform(-1, 1, shape) for seed, shape in enumerate(shapes)]
    tensors = list(map(leaf, arrays))
    function(*tensors).backward()
    for tensor, want in zip(tensors, finite_differences(function, arrays), strict=True):
        assert_allclose(tensor.grad.numpy(), want, rtol=1e-5, atol=1e-7)


def test_a_written_gradient(ops):
    check_gradients(lambda x: (ops.squash(x, 0.5) * x).sum(), (2, 3))


def test_a_derived_gradient_follows_branches_helpers_and_broadcasts(ops):
    def loss(x, y, gate):
        mixed, gap = ops.blend(x, y, gate)
        return (mixed * gap).sum() + ops.blend(y, x, edge="hard")[1].sum()

    check_gradients(loss, (4, 3), (3,), (4, 1))


def test_a_derived_gradient_can_be_differentiated_again(ops):
    def penalty(x, y):
        (slope,) = opsmith.grad(ops.blend(x, y)[1].sum(), x, create_graph=True)
        return (slope * slope).sum()

    check_gradients(penalty, (5,), (5,))


def test_gradients_of_lists(ops):
    def loss(a, b, by):
        first, second = ops.shift_all([a, b], by, [2, 3])
        return (first * first).sum() + second.sum()

    check_gradients(loss, (2,), (3, 1), ())


def test_a_missing_gradient_is_an_error_and_never_zero(ops):
    x = leaf([1, 2])
    with pytest.raises(RuntimeError, match="mirror has no gradient"):
        (ops.mirror(x) + x).sum().backward()
    assert x.grad is None
    (slope,) = opsmith.grad(ops.squash(x).sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="squash_grad has no gradient"):
        slope.sum().backward()


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.add_(1),
        lambda x: x.reshape([2, 1]).scale_(2),
        lambda x: x.detach().scale_(2),
        lambda x: x.set_value([5.0, 6.0]),
        lambda x: x.reshape_([2, 1]),
        lambda x: _C_ops.sgd_(x, to_tensor([1.0]), opsmith.ones_like(x)),
    ],
)
def test_changing_a_saved_tensor_is_an_error_that_names_the_op(change):
    x, w = to_tensor(np.array([1.0, 2.0])), leaf([3, 4])
    y = x * w
    change(x)
    with pytest.raises(RuntimeError, match=r"gradient of multiply .* changed in place"):
        y.sum().backward()


def test_an_optimizer_step_counts_as_a_change_when_it_is_replayed_too():
    w = leaf([3, 4])
    optimizer = opsmith.optimizer.SGD(0.1, [w])
    for _ in range(3):
        (w * w).sum().backward()
        stale = (w * w).sum()
        optimizer.step()
        with pytest.raises(RuntimeError, match="changed in place"):
            stale.backward()


def test_changing_a_saved_output_is_an_error():
    y = _C_ops.relu(leaf([1, -2]))
    y.detach().scale_(-1)
    with pytest.raises(RuntimeError, match="gradient of relu"):
        y.sum().backward()


def test_in_place_ops_have_gradients(ops):
    def loss(x, w):
        y = x * 1
        return ops.double_(ops.squash_(y.multiply_(w).multiply_(y))).sum()

    check_gradients(loss, (3,), (3,))


def test_a_write_through_a_view_reaches_the_base_and_its_other_views():
    def loss(x, w):
        base = x * 1
        other, rows = base.transpose([1, 0]), base.unbind()
        rows[1].multiply_(w)
        return (other * other).sum() + (rows[0] * rows[1]).sum()

    check_gradients(loss, (2, 3), (3,))


def test_a_write_into_a_view_of_a_constant_gives_it_a_history():
    def loss(w):
        base = opsmith.ones([2, 3], "float64")
        flat = base.reshape([6])
        base.unbind()[0].multiply_(w)
        return (flat * flat).sum()

    check_gradients(loss, (3,))


def test_a_leaf_changes_in_place_only_under_no_grad():
    x = leaf([1, 2])
    for target in (x, x.reshape([2, 1])):
        with pytest.raises(ValueError, match=r"scale.*leaf"):
            target.scale_(2)
    with opsmith.no_grad():
        x.scale_(2)
    assert x.tolist() == [2, 4] and x.is_leaf and not x.stop_gradient


def test_each_leaf_owns_its_gradient():
    x, y, seed = leaf([1, 2]), leaf([3, 4]), to_tensor(np.ones(2))
    (x + y).backward(seed)
    x.grad.scale_(5)
    assert y.grad.tolist() == seed.tolist() == [1, 1]


def test_a_gradient_has_its_input_dtype():
    x, y = to_tensor([1.0], stop_gradient=False), leaf([3, 4])
    (x * y).sum().backward()
    assert (x.grad.dtype, x.grad.tolist()) == ("float32", [7])


def test_cleared_gradients_read_as_zeros_or_none():
    x = leaf([1, 2])
    (x * x).sum().backward()
    x.clear_grad()
    assert x.grad.tolist() == [0, 0]
    x.clear_grad(set_to_zero=False)
    assert x.grad is None


def test_a_freed_graph_says_how_to_keep_it():
    x = leaf([1, 2])
    loss = (x * x).sum()
    loss.backward(retain_graph=True)
    loss.backward()
    assert x.grad.tolist() == [4, 8]
    with pytest.raises(RuntimeError, match="retain_graph=True"):
        loss.backward()


def test_hooks_see_the_total_and_can_be_removed():
    x, seen = leaf([1, 2]), []
    hidden = x * 2
    hidden.retain_grads()
    hidden.register_hook(lambda grad: grad.scale_(10))
    handle = x.register_hook(lambda grad: seen.append(grad.tolist()))
    (hidden + hidden + x).sum().backward(retain_graph=True)
    assert (seen, hidden.grad.tolist()) == ([[41, 41]], [20, 20])
    assert handle.remove()
    hidden.sum().backward()
    assert len(seen) == 1


def test_grad_stops_at_its_inputs_and_writes_nothing(ops):
    x = leaf([1, 2])
    hidden = ops.mirror(x)
    assert opsmith.grad((hidden * hidden).sum(), hidden)[0].tolist() == [4, 2]
    assert x.grad is None
    with pytest.raises(ValueError, match="input 0; pass allow_unused"):
        opsmith.grad((x * 2).sum(), leaf([1]))


def test_a_graph_is_freed_without_the_cycle_collector():
    gc.disable()
    try:
        hidden = leaf([1, 2]) * 2
        alive, out = weakref.ref(hidden), _C_ops.relu(hidden * hidden)
        del hidden, out
        assert alive() is None
    finally:
        gc.enable()


def test_a_long_chain_needs_no_recursion():
    x = y = leaf([1])
    for _ in range(50_000):
        y = y + 1
    y.backward()
    del y
    assert x.grad.tolist() == [1]


def test_no_result_of_grad_shares_memory_with_another_or_with_the_seed():
    x, y = (opsmith.to_tensor([1.0, 2.0], stop_gradient=False) for _ in range(2))
    seed = opsmith.ones([2])
    for out in (x + y, (x + y) * 2):
        results = [*opsmith.grad(out, [x, y, x], seed), seed]
        assert not any(np.shares_memory(*map(np.asarray, pair)) for pair in itertools.combinations(results, 2))
