import numpy as np
import pytest
from numpy.testing import assert_allclose

import opsmith
from opsmith import _C_ops, ones, to_tensor, zeros
from opsmith.runtime.cpu.backend import CpuBackend
from opsmith.runtime.eager.group import Group


@pytest.fixture
def plans(monkeypatch):
    """Every plan that is prepared during the test."""
    seen, prepare = [], CpuBackend.prepare
    monkeypatch.setattr(CpuBackend, "prepare", lambda self, plan, **k: seen.append(plan) or prepare(self, plan, **k))
    return seen


def drifts(sizes):
    return [(zeros([size]), ones([size]), to_tensor([float(i)]), zeros([1])) for i, size in enumerate(sizes)]


def test_many_calls_are_one_launch(sample, plans):
    calls = drifts([1, 1, 0, 1, 0, 70_001, 13, 30_000])
    plans.clear()
    sample.grouped.drift_(calls)
    assert [[len(step) for step in plan.steps] for plan in plans] == [[8]]
    for index, (param, _, _, count) in enumerate(calls):
        assert (param.numpy() == -index).all() and count.item() == 1


def test_a_flag_skips_the_whole_group(sample):
    calls = drifts([3, 5])
    sample.grouped.drift_(calls, skip=to_tensor(True))
    assert [call[3].item() for call in calls] == [0, 0]
    sample.grouped.drift_(calls, skip=to_tensor(False))
    assert [call[3].item() for call in calls] == [1, 1]


def test_one_bad_call_leaves_every_tensor_as_it_was(sample):
    calls = [*drifts([3, 5]), (zeros([2]), ones([3]), ones([1]), zeros([1]))]
    with pytest.raises(ValueError, match="drift_"):
        sample.grouped.drift_(calls)
    assert [call[3].item() for call in calls] == [0, 0, 0]


def test_calls_that_depend_on_each_other_keep_their_order():
    x, y = ones([100_000]), ones([100_000])
    with Group():
        _C_ops.add_(x, y)
        _C_ops.scale_(y, 10)
        _C_ops.multiply_(x, y)
        total = _C_ops.sum(x)
        _C_ops.scale_(y, 2)
        assert y.item(0) == 20
    assert total.item() == 2_000_000


class Counting(opsmith.optimizer.Optimizer):
    """Its step depends on Python state that nothing could watch."""

    def _create_accumulators(self, block, parameters):
        self.steps = dict.fromkeys(parameters, 0)

    def _append_optimize_op(self, block, param_and_grad):
        param, grad = param_and_grad
        self.steps[param] += 1
        _C_ops.sgd_(param, self._create_param_lr(param_and_grad), grad / self.steps[param])


def test_an_optimizer_of_ones_own_has_its_hook_called_at_every_step():
    parameters = [to_tensor(np.zeros(size), stop_gradient=False) for size in (2, 3)]
    optimizer = Counting(1.0, parameters)
    for _ in range(4):
        sum(parameter.sum() for parameter in parameters).backward()
        optimizer.step()
        optimizer.clear_grad()
    assert_allclose(parameters[1].numpy(), -(1 + 1 / 2 + 1 / 3 + 1 / 4))


def test_an_matcher_repeats_a_block_with_new_inputs_and_notices_any_other_change(ops):
    (param, _, _, count), other = drifts([3])[0], zeros([3])

    def block(matcher, target, grad, pull, peek=False):
        with opsmith.no_grad(), Group(matcher=matcher) as group:
            ops.drift_(target, opsmith.full([3], grad), ones([1]), count, None, pull)
            seen = (param * 1).tolist() if peek else None
        return group.matcher(), seen

    matcher, _ = block(None, param, 1.0, 0.0)
    assert block(matcher, param, 4.0, 0.5)[0] is matcher
    assert param.tolist() == [-2.5] * 3
    assert block(matcher, other, 3.0, 0.0)[0] is not matcher
    assert (param.tolist(), other.tolist()) == ([-2.5] * 3, [-1] * 3)
    assert block(matcher, param, 4.0, 0.0, peek=True)[1] == [-3.5] * 3
    assert (count.item(), param.inplace_version) == (4, 3)
