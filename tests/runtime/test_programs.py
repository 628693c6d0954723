import numpy as np
import pytest
from numpy.testing import assert_allclose

import opsmith
from opsmith import _C_ops, nn, static
from opsmith.runtime.core.meta import Meta
from opsmith.runtime.ir.core import VerifyError

X = np.array([[1, -2, 3], [-4, 5, 6]], "float32")


@pytest.fixture
def main():
    program = static.Program()
    with static.program_guard(program, static.Program()), static.scope_guard(static.Scope()):
        yield program


def run(program, fetches, **feed):
    return static.Executor().run(program, feed, fetches)


def names(program):
    return [op.name() for op in program.global_block().ops]


def test_an_op_has_named_operands_attributes_and_results(sample, ops, main):
    x, y = static.data("x", [-1, 3]), static.data("y", [3])
    mixed, gap = ops.blend(x, y, lambda_=0.5)
    op = mixed.get_defining_op()
    assert type(op) is sample.ir_ops.BlendOp and op.name() == "pd_op.blend"
    assert op.x is x and op.gap is gap and op.gate is None and op.lambda_ == 0.5
    assert op.num_operands() == 3 and not op.operand(2).source().initialized()
    assert (gap.shape, gap.dtype) == ([-1, 3], "float32")
    assert type(sample.ir_ops.SquashOp.build(x).get_defining_op()) is sample.ir_ops.SquashOp
    main.verify()


def test_the_verifier_compares_results_with_infer_meta(ops, main):
    ops.squash(static.data("x", [3])).type = Meta([4], "float32")
    with pytest.raises(VerifyError, match=r"pd_op.squash: the results are float32\[4\], but should be float32\[3\]"):
        main.verify()


def test_lists_are_combined_and_split(ops, main):
    x = static.data("x", [2, 3])
    outs = ops.shift_all([x, x], static.data("by", []), [1, 2])
    assert names(main)[2:] == ["builtin.combine", "pd_op.shift_all", "builtin.split"]
    assert_allclose(run(main, outs, x=X, by=2), [X + 4, 2 * X + 4])


def test_compat_makes_an_attribute_an_operand(ops, main):
    x = static.data("x", [-1, 3])
    square, computed = ops.power_of(x, 2), ops.power_of(x, static.data("n", [1], "int64"))
    assert square.get_defining_op().operand(1).source().get_defining_op().name() == "pd_op.full"
    assert square.get_defining_op().attrs() == {}
    assert_allclose(run(main, square, x=X)[0], X**2, rtol=1e-6)
    assert_allclose(run(main, computed, x=X, n=[3])[0], X**3, rtol=1e-6)


def test_a_shape_can_be_fed(main):
    out = _C_ops.reshape(static.data("x", [2, 3]), static.data("shape", [2], "int64"))
    assert out.shape == [-1, -1]
    assert [run(main, out, x=X, shape=shape)[0].shape for shape in ([3, 2], [-1, 6])] == [(3, 2), (1, 6)]


def test_a_shape_may_depend_on_data(ops, main):
    out = ops.positives(static.data("x", [-1, 3])) * 2
    assert [run(main, out, x=x)[0].tolist() for x in (X, -X)] == [[2, 6, 10, 12], [4, 8]]


def test_a_failed_call_appends_nothing(main):
    x = static.data("x", [2, 3])
    with pytest.raises(ValueError, match=r"reshape: shape \[4\]"):
        _C_ops.reshape(x, [4])
    assert names(main) == ["pd_op.data"]


def test_gradients_sum_over_sizes_that_turn_out_to_be_broadcast(ops, main):
    x, y = static.data("x", [-1, 3]), static.data("y", [-1, 3])
    x.stop_gradient = y.stop_gradient = False
    grads = static.gradients(ops.squash(x * y + ops.blend(x, y)[0]), [x, y])
    got = run(main, grads, x=X / 4, y=X[:1] / 4)
    opsmith.disable_static()
    a, b = (opsmith.to_tensor(array / 4, stop_gradient=False) for array in (X, X[:1]))
    for found, want in zip(got, opsmith.grad(ops.squash(a * b + ops.blend(a, b)[0]), [a, b]), strict=True):
        assert_allclose(found, want.numpy(), rtol=1e-6)


def test_feeds_and_fetches_belong_to_the_caller(main):
    x = static.data("x", [2, 3])
    weight = opsmith.create_parameter([2, 3], "float32", attr=nn.initializer.Constant(1))
    _C_ops.add_(weight, _C_ops.scale_(x, 2))
    executor, fed = static.Executor(), X.copy()
    executor.run(static.default_startup_program())
    first, again = executor.run(main, {"x": fed}, [weight, weight.name])
    again[:] = 0
    (second,) = executor.run(main, {"x": fed}, [weight])
    assert_allclose([fed, first, second], [X, 1 + 2 * X, 1 + 4 * X])


@pytest.mark.parametrize("name", ["SGD", "RMSProp", "Adam", "AdamW"])
def test_training_in_a_program_equals_eager_training(name):
    labels = np.array([2, 0])

    def build():
        opsmith.seed(3)
        model = nn.Sequential(nn.Linear(3, 5), nn.ReLU(), nn.Linear(5, 3))
        return model, getattr(opsmith.optimizer, name)(0.05, parameters=model.parameters())

    model, optimizer = build()
    want = []
    for _ in range(5):
        loss = nn.CrossEntropyLoss()(model(opsmith.to_tensor(X)), opsmith.to_tensor(labels))
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        want.append(loss.item())

    main, startup, executor = static.Program(), static.Program(), static.Executor()
    with static.program_guard(main, startup):
        model, optimizer = build()
        loss = nn.CrossEntropyLoss()(model(static.data("x", [-1, 3])), static.data("y", [-1], "int64"))
        optimizer.minimize(loss)
    executor.run(startup)
    assert_allclose([executor.run(main, {"x": X, "y": labels}, [loss])[0] for _ in range(5)], want, rtol=1e-5)
    assert want[-1] < want[0]
    main.verify()


def test_a_bad_run_is_refused_and_changes_no_parameter(main):
    layer = nn.Linear(3, 1)
    loss = layer(static.data("x", [-1, 3])).mean()
    opsmith.optimizer.SGD(0.1).minimize(loss)
    with static.program_guard(static.Program()):
        foreign = static.data("x", [1])
    with pytest.raises(RuntimeError, match="run the startup program first"):
        run(main, [loss], x=X)
    run(static.default_startup_program(), [])
    weight = static.global_scope().find_var(layer.weight.name).get_tensor()
    before = weight.tolist()
    for feed, fetch, message in [
        ({}, loss, r"feed 'x' \(float32\[-1, 3\]\) is missing"),
        ({"x": X.T}, loss, r"'x' must be float32\[-1, 3\], got float32\[3, 2\]"),
        ({"x": X.astype("float64")}, loss, r"got float64\[2, 3\]"),
        ({"x": X}, foreign, "belongs to another program"),
        ({"x": X}, "nothing", "no value called 'nothing'"),
    ]:
        with pytest.raises(ValueError, match=message):
            run(main, [fetch], **feed)
    assert weight.tolist() == before
    with pytest.raises(ValueError, match=r"add: argument 'y'.*another program"):
        loss + foreign
