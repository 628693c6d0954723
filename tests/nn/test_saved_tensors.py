import collections
import itertools
import sys

import numpy as np
import pytest

import opsmith
from opsmith import nn
from opsmith.autograd import saved_tensors_hooks
from opsmith.distributed.fleet.utils import recompute
from opsmith.runtime.eager.journal import Journal


def leaf(*values):
    return opsmith.to_tensor(list(values), stop_gradient=False)


def test_gradients_of_both_orders_use_what_is_unpacked():
    x = leaf(0.5)
    with saved_tensors_hooks(opsmith.Tensor.numpy, opsmith.to_tensor):
        y = (x * x).exp() * x
    (slope,) = opsmith.grad(y, x, create_graph=True)
    expected = np.exp(0.25) * np.array([1.5, 3.5])
    np.testing.assert_allclose([slope.item(), opsmith.grad(slope, x)[0].item()], expected, rtol=1e-6)
    with saved_tensors_hooks(lambda tensor: None, lambda _: opsmith.to_tensor([9.0])):
        y = x.exp()
    assert opsmith.grad(y, x)[0].item() == 9
    with pytest.raises(RuntimeError, match="retain_graph"):
        y.backward()


def test_a_wrong_or_overwritten_tensor_is_refused():
    with saved_tensors_hooks(lambda tensor: None, lambda _: opsmith.ones([3])):
        y = leaf(1.0).exp()
    with pytest.raises(ValueError, match="unpack_hook must give exp"):
        y.backward()
    with saved_tensors_hooks(lambda tensor: tensor, lambda tensor: tensor):
        y = leaf(1.0).exp()
    y.detach().zero_()
    with pytest.raises(RuntimeError, match="changed in place"):
        y.backward()


def test_recompute_frees_the_middle_and_repeats_the_dropout():
    layer, x, middles, seen = nn.Linear(8, 8), opsmith.ones([4, 8]), [], []

    def block(x, p):
        middle = nn.functional.dropout(layer(x), p).tanh()
        middles.append(middle._storage)
        return layer(middle)

    for run in (block, lambda x, p: recompute(block, x, p=p)):
        opsmith.seed(1)
        layer.clear_gradients()
        loss = run(x, 0.5).sum()
        holders = sys.getrefcount(middles[-1]) - 2  # besides the list and this call
        assert bool(holders) == (run is block)
        opsmith.rand([3])
        loss.backward()
        seen.append([layer.weight.grad.tolist(), opsmith.rand([3]).tolist()])
    assert seen[0] == seen[1]


@pytest.mark.parametrize("changed", ["argument", "parameter"])
def test_recompute_refuses_what_has_changed_since(changed):
    layer, x = nn.Linear(1, 1), opsmith.ones([1, 1])
    y = recompute(lambda x: layer(x + 1).tanh(), x)
    (x if changed == "argument" else layer.weight).detach().zero_()
    with pytest.raises(RuntimeError, match="changed in place"):
        y.backward()


class Stateful(nn.Layer):
    """It moves its state by an op, by a hook, by a write through a view and by assignment."""

    def __init__(self):
        super().__init__()
        self.linear, self.norm = nn.utils.spectral_norm(nn.Linear(8, 8)), nn.BatchNorm1D(8)
        self.register_buffer("gain", opsmith.ones([8]))
        self.register_buffer("calls", opsmith.zeros([]))

    def forward(self, x):
        self.gain[:4] += 1
        self.calls = self.calls + 1
        return (self.norm(self.linear(x)) * self.gain.clone() / self.calls).tanh()


def test_recompute_moves_state_once_and_repeats_with_the_old_one():
    seen = []
    for run in (Stateful.__call__, recompute):
        opsmith.seed(1)
        layer, x = Stateful(), opsmith.randn([4, 8])
        run(layer, run(layer, x)).sum().backward()
        seen.append([x.tolist() for x in (*layer.state_dict().values(), layer.linear.weight_orig.grad)])
    assert seen[0] == seen[1]


def test_recompute_moves_the_state_of_a_traced_function_once():
    calls, x = opsmith.zeros([1]), leaf(1.0)
    count = opsmith.jit.to_static(lambda: calls.add_(opsmith.ones([1])) + 0)
    recompute(lambda x: x * count(), x).backward()
    assert (calls.item(), x.grad.item()) == (1, 1)


def test_recompute_keeps_no_temporary_that_was_written():
    storages = []

    def block(x):
        mask = opsmith.zeros([2])
        mask[0] = 1
        storages.append(mask._storage)
        gone = opsmith.zeros([2]).fill_(1)
        return x * mask * gone

    journal = Journal()
    with journal.recording():
        block(opsmith.ones([2]))
    assert list(journal._overwritten) == storages


class Scheduled(nn.Layer):
    """It moves a Python number, a tensor that is no buffer, and a buffer's `data`."""

    def __init__(self):
        super().__init__()
        self.calls, self.last, self.gain = 0, opsmith.ones([2]), None
        self.register_buffer("mean", opsmith.ones([2]))

    def forward(self, x):
        if self.gain is None:
            self.gain = self.create_parameter([2])
        self.calls += 1
        self.mean.data = self.mean * 0.5 + x.detach()
        self.last = (x * self.calls * self.gain * self.mean.clone() + self.last).tanh()
        return self.last


def test_recompute_moves_the_attributes_of_a_layer_once():
    seen = []
    for run in (Scheduled.__call__, recompute):
        opsmith.seed(1)
        layer, x = Scheduled(), leaf(0.1, 0.2)
        run(layer, run(layer, x)).sum().backward()
        seen.append([layer.calls, *(x.tolist() for x in (layer.last, layer.mean, layer.gain.grad, x.grad))])
    assert seen[0] == seen[1]


@pytest.mark.parametrize(
    "change",
    [
        lambda x, calls: x * (1 + calls / 100),
        lambda x, calls: x.roll(calls),
        lambda x, calls: opsmith.concat([x[:-1], x[-1:] + calls]),
        lambda x, calls: x[: 4 + calls],
    ],
)
@pytest.mark.parametrize("size", [8, 2048])
def test_recompute_refuses_a_second_call_that_computes_something_else(change, size):
    calls = itertools.count()
    y = recompute(lambda x: change(x, next(calls)).sin(), leaf(*np.linspace(0, 1, size).tolist()))
    with pytest.raises(RuntimeError, match="other values the second time"):
        y.sum().backward()


def test_recompute_takes_infinities_and_differences_of_rounding():
    factors, x = iter([1, 1 + 2e-7]), leaf(*np.linspace(0, 1, 2050).tolist(), np.inf, np.nan)
    recompute(lambda x: (x * next(factors)).sin(), x).sum().backward()
    np.testing.assert_allclose(x.grad.numpy()[:-2], np.cos(x.numpy()[:-2]), rtol=1e-5)


class Rotary(nn.Layer):
    """A table that grows in a buffer, a ramp that is kept for the last shape, and a pair of states."""

    def __init__(self):
        super().__init__()
        self.length, self.key, self.ramp, self.states = 0, ([], opsmith.float32), None, (1.0, 2.0)

    def forward(self, x):
        if len(x) > self.length:
            self.length = len(x)
            self.register_buffer("table", opsmith.linspace(1, len(x), len(x)))
        if self.key != (x.shape, x.dtype):
            self.key, self.ramp = (x.shape, x.dtype), opsmith.linspace(1, 2, len(x))
        y = (x * self.table[: len(x)] * self.ramp * self.states[0]).tanh()
        self.states = self.states[1], y.sum()
        self.outputs = collections.defaultdict(list, last=[y])
        return y


def test_recompute_keeps_a_layers_caches_and_their_keys_together():
    seen = []
    for run in (Rotary.__call__, recompute):
        layer, xs = Rotary(), [leaf(0.1), leaf(0.1, 0.2, 0.3), leaf(0.3, 0.2)]
        sum(run(layer, x).sum() for x in xs).backward()
        seen.append([layer.length, layer.key, *(x.tolist() for x in (layer.table, layer.ramp, *(x.grad for x in xs)))])
    assert seen[0] == seen[1]
