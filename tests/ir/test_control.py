import numpy as np
import pytest
from numpy.testing import assert_allclose

import opsmith
from opsmith import static
from opsmith.static.nn import cond, while_loop

X = np.array([1, 2, 3], "float32")


@pytest.fixture
def x(main):
    value = static.data("x", [-1])
    value.stop_gradient = False
    return value


def run(fetches, **feed):
    return static.Executor().run(feed={"x": X} | feed, fetch_list=fetches)


def test_a_branch_gives_a_nesting_and_the_gradient_of_the_side_taken(main, x):
    out = cond(x.sum() > 0, lambda: {"y": x * x, "n": 1, "k": "same"}, lambda: {"y": -x[:2], "n": 2.5, "k": "same"})
    fetches = [out["y"], out["n"], *static.gradients(out["y"], x)]
    assert out["k"] == "same" and main.num_blocks == 5
    assert [got.tolist() for got in run(fetches)] == [[1, 4, 9], 1, [2, 4, 6]]
    assert [got.tolist() for got in run(fetches, x=-X)] == [[1, 2], 2.5, [-1, -1, 0]]


def test_the_side_not_taken_may_be_invalid(x):
    out = cond(opsmith.shape(x)[0] > 5, lambda: x[5], lambda: x[0])
    assert [run(out, x=array)[0] for array in (X, np.arange(7, dtype="float32"))] == [1, 5]


@pytest.mark.parametrize("turns", [0, 1, 2])
def test_nested_loops_have_gradients(x, turns):
    n = static.data("n", [], "int64")

    def outer(i, y):
        return i + 1, while_loop(lambda j, _: j <= i, lambda j, z: (j + 1, z * x), [0, y])[1]

    y = while_loop(lambda i, _: i < n, outer, [0, x])[1]
    power = 1 + turns * (turns + 1) // 2
    assert_allclose(run([y, *static.gradients(y, x)], n=turns), [X**power, power * X ** (power - 1)])


def test_a_loops_value_may_grow(main):
    x = static.data("x", [3])
    x.stop_gradient = False
    (y,) = while_loop(lambda y: opsmith.shape(y)[0] < 10, lambda y: opsmith.concat([y, y * 2]), [x])
    got, grad = run([y, *static.gradients(y, x)])
    assert y.shape == [-1] and got.tolist() == [*X, *2 * X, *2 * X, *4 * X] and grad.tolist() == [9, 9, 9]


@pytest.mark.parametrize(("start", "want"), [(0, 2 * X), (0.5, 2 * X + 0.5)])
def test_a_number_turns_into_the_tensor_that_a_loop_makes_of_it(x, start, want):
    total = while_loop(lambda i, _: i < 2, lambda i, total: (i + 1, total + x), [0, start])[1]
    assert_allclose(run([total, *static.gradients(total, x)]), [want, [2, 2, 2]])


def test_a_loop_writes_outer_memory_afresh_in_each_run(main, x):
    count, executor = opsmith.zeros([]), static.Executor()

    def body(i):
        count.add_(x.detach().sum())
        return i + 1

    while_loop(lambda i: i < 2, body, [0])
    assert [executor.run(main, {"x": X}, [count])[0] for _ in range(2)] == [12, 12]


def test_a_gradient_sees_what_each_turn_read(x):
    factor = opsmith.ones([])

    def body(i, y):
        factor.add_(opsmith.ones([]))
        return i + 1, y * factor

    y = while_loop(lambda i, _: i < 3, body, [0, x])[1]
    assert run(static.gradients(y, x))[0].tolist() == [24, 24, 24]


BAD = [
    (lambda x: cond(opsmith.ones([2]) > 0, lambda: x, lambda: x), ValueError, "must have one element"),
    (lambda x: cond(x[0] > 0, x, lambda: x), TypeError, "true_fn must be callable"),
    (lambda x: cond(x[0] > 0, lambda: [x, x], lambda: x + 1), ValueError, "the same nesting"),
    (lambda x: cond(x[0] > 0, lambda: x + 1), TypeError, "must give tensors or numbers, got NoneType"),
    (lambda x: cond(x[0] > 0, lambda: x, lambda: x.sum()), ValueError, r"float32\[-1\] on one path and float32\[\]"),
    (lambda x: cond(x[0] > 0, lambda: x, lambda: x > 0), ValueError, r"bool\[-1\] on the other"),
    (lambda x: cond(x[0] > 0, lambda: x.reshape_([-1, 1]), lambda: x), ValueError, "cannot reshape an outer value"),
    (lambda x: while_loop(lambda: True, lambda: (), []), ValueError, "non-empty list"),
    (lambda x: while_loop(lambda y: y[0] > 0, lambda y: (y, y), [x]), ValueError, "the nesting of loop_vars"),
    (lambda x: while_loop(lambda y: y.sum() > 0, lambda y: y.sum(), [x]), ValueError, "on one path"),
    (lambda x: while_loop(lambda y, _: y[0] > 0, lambda *y: y, [x, "a"]), TypeError, "tensors or numbers, got str"),
]


@pytest.mark.parametrize(("build", "kind", "message"), BAD)
def test_bad_control_flow_is_refused_and_leaves_no_region(main, x, build, kind, message):
    with pytest.raises(kind, match=message):
        build(x)
    main.verify()
    assert main.num_blocks == 1 and all(op.block is main.global_block() for op in x.all_used_ops())


def test_a_value_does_not_escape_its_region(x):
    inner = []
    cond(x[0] > 0, lambda: inner.append(x * 2))
    with pytest.raises(ValueError, match="inside a branch or a loop"):
        inner[0] + 1
    with pytest.raises(ValueError, match="outermost block"):
        run(inner)


def test_a_condition_of_unknown_size_is_checked_when_it_runs(x):
    out = cond(x > 0, lambda: x, lambda: -x)
    assert run(out, x=-X[:1])[0] == 1
    with pytest.raises(ValueError, match=r"one-element tensor.*shape \[3\]"):
        run(out)


def test_gradients_that_cannot_be_built_are_refused_and_add_nothing(main, x):
    y = x * 2
    cond(x[0] > 0, lambda: y.tanh_().sum(), lambda: 0)
    before = str(main)
    with pytest.raises(NotImplementedError, match="tanh_: a gradient cannot pass through an in-place write"):
        static.gradients(y, x)
    assert str(main) == before


def test_a_second_order_gradient_through_a_branch_is_refused(x):
    (grad,) = static.gradients(cond(x[0] > 0, lambda: x * x, lambda: x), x)
    saved = grad * 2
    loss = saved * saved
    with opsmith.no_grad():
        saved.scale_(2)
    users = saved.all_used_ops()
    with pytest.raises(NotImplementedError, match="second order"):
        static.gradients(loss, x)
    assert saved.all_used_ops() == users
