"""Use lists, the verifier, and memory that values share."""

import numpy as np
import pytest

import opsmith
from opsmith import static
from opsmith.runtime.ir.core import VerifyError

X = np.array([1, 2, 3], "float32")


def test_use_lists_follow_edits(main):
    x, y = static.data("x", [3]), static.data("y", [3])
    square, executor = x * x, static.Executor()
    op = square.get_defining_op()
    assert x.all_used_ops() == [op, op] and y.use_empty()
    assert executor.run(main, {"x": X}, [square])[0].tolist() == [1, 4, 9]
    op.operand(1).set_source(y)
    assert x.all_used_ops() == y.all_used_ops() == [op]
    assert executor.run(main, {"x": X, "y": -X}, [square])[0].tolist() == [-1, -4, -9]
    x.replace_all_uses_with(y)
    assert x.use_empty() and op.operands_source() == [y, y]
    main.global_block().replace_ops(main.global_block().ops[:2])
    assert y.use_empty()


def test_the_verifier_finds_each_kind_of_damage(main):
    x, flag, inner = static.data("x", [3]), static.data("flag", [], "bool"), []
    out = opsmith.tanh(static.nn.cond(flag, lambda: inner.append(x * x) or inner[0], lambda: x))
    main.verify()
    branch, last = main.global_block().ops[-2:]
    for operand, wrong, message in [
        (last.operand(0), out, "tanh: operand 0 is not defined before"),
        (last.operand(0), inner[0], "tanh: operand 0 is not defined before"),
        (last.operand(0), flag, "tanh: the results are"),
        (branch.operand(0), x, "a condition must have one element"),
        (branch.blocks()[1].ops[-1].operand(0), flag, "what a region yields must be"),
    ]:
        right = operand.source()
        operand.set_source(wrong)
        with pytest.raises(VerifyError, match=message):
            main.verify()
        operand.set_source(right)
    x.uses.clear()
    with pytest.raises(VerifyError, match="missing from its value's use list"):
        main.verify()


def test_captured_tensors_on_one_memory_keep_their_order():
    base, program = opsmith.to_tensor(X), static.Program()
    tail, head = base[1:], base[:2]
    with static.program_guard(program):
        before = opsmith.tanh(tail)
        tail.add_(head)
        out = opsmith.tanh(base[:2] - head) + before * head
    np.testing.assert_allclose(static.Executor().run(program, {}, [out])[0], np.tanh(X[1:]) * [1, 3], rtol=1e-6)
    assert base.tolist() == [1, 3, 5]


def test_a_write_to_one_gradient_leaves_the_others(main):
    a, b, seed = (static.data(name, [3]) for name in ("a", "b", "seed"))
    a.stop_gradient = b.stop_gradient = False
    first, second = static.gradients(a + b, [a, b], seed)
    first.scale_(2)
    found = static.Executor().run(main, {"seed": X}, [first, second, seed])
    assert [got.tolist() for got in found] == [[2, 4, 6], [1, 2, 3], [1, 2, 3]]


def test_a_gradient_passes_through_a_value_whose_own_is_wanted(main):
    x = static.data("x", [3])
    x.stop_gradient = False
    y = x * 3
    y.scale_(2)
    found = static.Executor().run(main, {"x": X}, static.gradients(y * y + x, [x, y]))
    assert [got.tolist() for got in found] == [[73, 145, 217], [12, 24, 36]]


def test_a_write_whose_reach_depends_on_an_unknown_size_is_refused_only_if_that_matters(main):
    x = static.data("x", [-1, 3])
    x.stop_gradient = False
    y = x * 1
    flat = y.T.reshape([-1]).scale_(2)  # a view of one row, and a copy of more
    assert static.Executor().run(main, {"x": X[None]}, static.gradients(flat, x))[0].tolist() == [[2, 2, 2]]
    with pytest.raises(NotImplementedError, match=r"scale_.*whether that is a view or a copy"):
        static.gradients(y, x)


def test_an_in_place_reshape_holds_for_every_name_of_the_tensor(main):
    first = static.data("x", [3]) * 1
    second, third = first.scale_(2), first.tanh_()
    second.reshape_([3, 1])
    assert first.shape == second.shape == third.shape == [3, 1]


def test_a_gradient_passes_through_a_write_to_a_view(main):
    x = static.data("x", [3])
    x.stop_gradient = False
    y = x * 1
    y[1:].multiply_(y[:2])
    (grad,) = static.gradients(y * y, x)
    assert static.Executor().run(main, {"x": X}, [grad])[0].tolist() == [10, 40, 24]
