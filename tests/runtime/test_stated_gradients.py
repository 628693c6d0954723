"""The gradient that a spec states holds in every mode: for inputs that it leaves out, and for ops made of others."""

import importlib
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import opsmith
from opsmith import static
from opsmith.cli import generate
from opsmith.loading import forward_ops
from opsmith.nn.initializer import Constant
from opsmith.runtime import glue
from opsmith.runtime.eager.group import Group


@pytest.fixture(scope="module")
def ops(tmp_path_factory):
    root = tmp_path_factory.mktemp("libraries")
    shutil.copytree(Path(__file__).with_name("stated"), root / "stated_ops")
    assert generate.gen([root / "stated_ops"]) == 0
    sys.path.append(str(root))
    return importlib.import_module("stated_ops.generated._C_ops")


def leaf(values):
    return opsmith.to_tensor(values, stop_gradient=False)


def eagerly(function, *values):
    inputs = list(map(leaf, values))
    out = function(*inputs)
    out.sum().backward()
    return [out.tolist(), *(x.grad if x.grad is None else x.grad.tolist() for x in inputs)]


def traced(function, *values):
    return eagerly(opsmith.jit.to_static(function), *values)


def in_a_program(function, *values):
    with static.program_guard(program := static.Program()):
        inputs = [static.data(f"x{i}", [-1]) for i in range(len(values))]
        for x in inputs:
            x.stop_gradient = False
        out = function(*inputs)
        wanted = [out, *static.gradients([out.sum()], inputs)]
    feeds = {f"x{i}": np.float32(value) for i, value in enumerate(values)}
    found = iter(static.Executor().run(program, feeds, [x for x in wanted if x is not None]))
    return [x if x is None else next(found).tolist() for x in wanted]


modes = pytest.mark.parametrize("run", [eagerly, traced, in_a_program])


@modes
def test_an_input_that_the_entry_leaves_out(ops, run):
    with pytest.raises(RuntimeError, match="times has no gradient for its input 'w'"):
        run(lambda x, w: ops.times(x, w, x.detach()) + w, [3.0], [2.0])
    assert run(lambda x, gain: ops.times(x, gain.detach(), gain), [3.0], [2.0]) == [[12], [4], None]


def test_a_left_out_input_is_no_error_until_it_is_wanted(ops):
    x, w = leaf([3.0]), leaf([2.0])
    assert opsmith.grad(ops.times(x, w, w).sum(), [x])[0].tolist() == [4]


def test_generated_code_that_does_not_list_what_is_left_out(ops):
    class Node(glue.GradNode):
        op, grads = ops._ops.times, ("required",)

        @staticmethod
        def backward(_wanted, out_grad):
            x_grad = out_grad
            return x_grad, None, None

    assert Node.backward((True, False, False), 5) == (5, None, None)
    with pytest.raises(RuntimeError, match="times has no gradient for its input 'w'"):
        Node.backward((True, True, False), 5)


def test_built_in_ops_refuse_what_they_leave_out():
    x, weight, label = leaf([[1.0, 2.0], [0.0, 4.0]]), leaf([1.0, 2.0]), opsmith.to_tensor([0, 1])
    with pytest.raises(RuntimeError, match="cross_entropy has no gradient for its input 'weight'"):
        opsmith._C_ops.cross_entropy(x, label, weight).backward()
    with pytest.raises(RuntimeError, match="batch_norm has no gradient for its input 'mean'"):
        opsmith.nn.functional.batch_norm(x, weight, weight.detach(), data_format="NC").sum().backward()
    layer = opsmith.nn.BatchNorm1D(2)
    for parameter in layer.parameters():
        parameter.stop_gradient = False
    layer(x).sum().backward()
    assert layer._mean.grad is None
    assert layer._mean.tolist() == pytest.approx([0.05, 0.3])


@modes
def test_an_op_made_of_others_has_its_own_gradient(ops, run):
    assert run(lambda x: ops.snap(x, 0.5), [0.2, 1.7]) == [[0, 2], [0.5, 2.5]]
    assert run(lambda x: ops.snap_(x * 1, 0.5), [0.2, 1.7]) == [[0, 2], [0.5, 2.5]]
    assert run(lambda x: ops.floored(x), [0.5, 1.5]) == [[0, 1], [0.5, 1.5]]
    assert run(lambda x: ops.fused_snap(x), [0.2, 1.7]) == [[0, 2], [1, 1]]
    assert run(lambda x: ops.frozen(x) * x, [3.0]) == [[-9], [-3]]


@modes
def test_lists_and_results_that_are_inputs(ops, run):
    def function(x, y):
        (first, _), total = ops.flip_sign([x, y])
        return first + 2 * total

    assert run(function, [1.0], [2.0]) == [[7], [-3], [-2]]
    with pytest.raises(RuntimeError, match=r"flip_sign.* has no gradient for its input 'shift'"):
        run(lambda x, y: ops.flip_sign([x], y)[1], [1.0], [2.0])


def test_a_gradient_made_of_others_has_its_own_gradient(ops):
    x = leaf([1.5])
    (first,) = opsmith.grad(ops.floored(x).sum(), [x], create_graph=True)
    assert opsmith.grad(first.sum(), [x])[0].tolist() == [7]


def test_the_gradient_holds_under_mixed_precision(ops):
    with opsmith.amp.auto_cast(dtype="bfloat16"):
        assert eagerly(ops.fused_snap, [0.2]) == [[0], [1]]
        assert eagerly(ops.snap, [0.2]) == [[0], [1]]


def test_a_saved_model_keeps_the_gradient(ops, tmp_path):
    opsmith.jit.save(lambda x: ops.snap(x), str(tmp_path / "snap"), [static.InputSpec([-1])])
    assert eagerly(opsmith.jit.load(str(tmp_path / "snap")), [0.2, 1.7]) == [[0, 2], [1, 3]]


def test_private_ops_are_not_offered(ops):
    assert not [op for op in forward_ops(ops._ops.snap.library) if op.name.startswith("_")]


@pytest.mark.parametrize("skip", [None, False, True])
@pytest.mark.parametrize("how", ["eager", "traced", "group", "group's flag"])
def test_an_in_place_op_made_of_others(ops, how, skip):
    def step(param, previous, flag):
        ops.step_(param, opsmith.ones([2]), previous, flag)

    run = opsmith.jit.to_static(step) if how == "traced" else step
    param, previous = leaf([3.0, 5.0]), opsmith.zeros([2])
    flag = None if skip is None else opsmith.to_tensor([skip])
    for _ in range(2):
        if how.startswith("group"):
            with Group(flag if how == "group's flag" else None):
                run(param, previous, flag if how == "group" else None)
        else:
            run(param, previous, flag)
    assert [param.tolist(), previous.tolist()] == ([[3, 5], [0, 0]] if skip else [[1, 3], [2, 4]])
    assert param.is_leaf
    assert previous.stop_gradient


def test_an_in_place_result_must_fit_in_a_program(ops):
    with static.program_guard(static.Program()), pytest.raises(ValueError, match="step_: a result of"):
        ops.step_(static.data("p", [1]), static.data("g", [2]), static.data("q", [1]))


@modes
def test_an_in_place_op_with_no_gradient_hides_none(ops, run):
    with pytest.raises(RuntimeError, match="gather_into_ has no gradient"):
        run(lambda x: ops.gather_into_(opsmith.zeros_like(x), x) + x, [1.0])


def test_nor_does_it_in_a_group(ops):
    x, total = leaf([1.0]), opsmith.zeros([1])
    with Group():
        ops.gather_into_(total, x)
    with pytest.raises(RuntimeError, match="gather_into_ has no gradient"):
        (total + x).backward()


def test_a_negated_flag(ops):
    assert eagerly(lambda x: ops.running(x, False), [1.0, 2.0]) == [[1, 3], [2, 1]]
    assert eagerly(lambda x: ops.running(x, True), [1.0, 2.0]) == [[3, 2], [1, 2]]


@pytest.mark.parametrize("is_fixed", [False, True])
@pytest.mark.parametrize("wrap", [lambda step: step, opsmith.jit.to_static])
def test_an_optimizer_whose_op_is_made_of_others(ops, wrap, is_fixed):
    class Descent(opsmith.optimizer.Optimizer):
        _update_is_fixed = is_fixed

        def _create_accumulators(self, block, parameters):
            for param in parameters:
                self._add_accumulator("previous", param)

        def _append_optimize_op(self, block, param_and_grad):
            param, grad = param_and_grad
            ops.step_(param, grad, self._get_accumulator("previous", param))

    weights = [opsmith.create_parameter([2], "float32", default_initializer=Constant(8.0)) for _ in range(2)]
    optimizer, scaler = Descent(1.0, weights), opsmith.amp.GradScaler(init_loss_scaling=4.0)

    @wrap
    def step(factor):
        loss = sum((weight * weight * factor).sum() for weight in weights)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()

    for factor in (0.25, 0.25, np.inf, 0.25):
        step(opsmith.to_tensor(factor, "float32"))
    assert [weight.tolist() for weight in weights] == [[1, 1], [1, 1]]
    for _ in range(3):
        sum(weight.sum() for weight in weights).backward()
        optimizer.step()
        optimizer.clear_grad()
    assert [weight.tolist() for weight in weights] == [[-2, -2], [-2, -2]]
