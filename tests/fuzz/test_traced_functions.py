"""Generated functions give eager mode's values, gradients, missing gradients and NaNs, however they are run."""

import random
import runpy

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opsmith
from opsmith import jit, nn, static, to_tensor
from opsmith.runtime.ir.execution import lower
from tests.fuzz.functions import Writer
from tests.fuzz.kit import ROUNDS

SEEDS = range(12) if ROUNDS == 1 else random.sample(range(1 << 30), 12 * ROUNDS)
SPECS = [static.InputSpec([3], "float64"), static.InputSpec([3], "float64"), static.InputSpec([3], "int64")]


class Model(nn.Layer):
    def __init__(self, file):
        super().__init__()
        self.u, self.v = (
            self.create_parameter([3], dtype="float64", default_initializer=nn.initializer.Assign(np.array(values)))
            for values in ([0.7, -1.3, 0.0], [0.2, 0.0, 1.1])
        )
        self.f = runpy.run_path(str(file), {"opsmith": opsmith, "u": self.u, "v": self.v})["f"]

    def forward(self, x, y, k):
        return self.f(x, y, k)


@pytest.fixture(params=SEEDS)
def seed(request, monkeypatch):
    monkeypatch.setattr(lower, "fuse", lambda plan: plan)  # so that no fused kernel takes time to compile
    return request.param


@pytest.fixture
def file(seed, tmp_path):
    (file := tmp_path / "generated.py").write_text(Writer(seed).function())
    print(file.read_text())
    return file


def calls(seed):
    """Arguments, with zeros among the elements, and a generator for what to do with the results."""
    draw = np.random.default_rng(seed)
    for number in range(6):
        x, y = (draw.standard_normal(3) * (draw.random(3) < draw.choice([0, 0.7, 1, 1])) for _ in range(2))
        k = np.zeros(3, "int64") if number == 0 else draw.integers(0, 3, 3)
        yield [to_tensor(x, stop_gradient=False), to_tensor(y, stop_gradient=False), to_tensor(k)], draw


def arrays(tensors):
    return [None if tensor is None else tensor.numpy() for tensor in tensors]


def assert_same(got, want):
    for number, (a, b) in enumerate(zip(got, want, strict=True)):
        assert [x is None for x in a] == [x is None for x in b], f"record {number}"
        for x, y in zip(a, b, strict=True):
            if x is not None:
                assert_allclose(x, y, rtol=1e-7, atol=1e-9, equal_nan=True, err_msg=f"record {number}")


def differentiate_outside(model, seed):
    """Use some of the results. One of those has its gradient doubled by a hook, and then asked for."""
    records = []
    for arguments, draw in calls(seed):
        results, leaves = model(*arguments), [*arguments[:2], *model.parameters()]
        used = [result for result in results if draw.random() < 0.6] or results[:1]
        anchor = to_tensor([1.0], "float64", stop_gradient=False)  # the results may have no gradient at all
        loss = anchor.sum() + sum((result * result).sum() for result in used)
        records += [arrays(results), arrays(opsmith.grad(loss, leaves, retain_graph=True, allow_unused=True))]
        records.append([None if result.stop_gradient else np.ones(1) for result in results])
        watched = results[draw.integers(len(results))]
        if not watched.stop_gradient:
            hook = watched.register_hook(lambda grad: grad * 2)
        loss.backward()
        if not watched.stop_gradient:
            hook.remove()
        records.append(arrays(leaf.grad for leaf in leaves))
        model.clear_gradients(set_to_zero=False)
    return records


def test_with_backward_outside(file, seed):
    assert_same(differentiate_outside(jit.to_static(Model(file)), seed), differentiate_outside(Model(file), seed))


def test_once_saved_and_loaded(file, seed, tmp_path):
    jit.save(Model(file), tmp_path / "model", SPECS)
    loaded = jit.load(tmp_path / "model")
    assert_same(differentiate_outside(loaded, seed), differentiate_outside(Model(file), seed))


def loss_of(model, arguments):
    result = model(*arguments)[0]
    return (result * result).sum() + arguments[0][0]


def test_with_backward_inside(file, seed):
    def accumulate(wrap):
        model, records = Model(file), []

        @wrap
        def step(*arguments):
            loss = loss_of(model, arguments)
            loss.backward()
            return loss

        for arguments, draw in calls(seed):
            records.append(arrays([step(*arguments), *(x.grad for x in [*arguments[:2], *model.parameters()])]))
            if draw.random() < 0.7:
                model.clear_gradients(set_to_zero=False)
        return records

    assert_same(accumulate(jit.to_static), accumulate(lambda function: function))


def test_with_grad_inside(file, seed):
    """For the last result, through the others. The loss uses it too, so that its gradient is never missing."""

    def between(model, *arguments):
        results = model(*arguments)
        loss = sum((result * result).sum() for result in results) + (arguments[0] * arguments[1]).sum()
        return [result.detach() for result in results], opsmith.grad(loss, results[-1], allow_unused=True)

    traced, model = jit.to_static(between), Model(file)
    for arguments, _ in calls(seed):
        (results, grads), (want_results, want_grads) = (f(model, *arguments) for f in (traced, between))
        assert_same([arrays(results)], [arrays(want_results)])
        if want_grads[0] is not None:  # a branch's result needs a gradient if that of either side does
            assert_same([arrays(grads)], [arrays(want_grads)])


def test_in_a_program_that_trains(file, seed):
    eager, built, main = Model(file), Model(file), static.Program()
    optimizers = [opsmith.optimizer.SGD(1e-3, model.parameters(), weight_decay=20.0) for model in (eager, built)]
    with static.program_guard(main, static.Program()):
        feeds = [static.data(name, spec.shape, spec.dtype) for name, spec in zip("xyk", SPECS, strict=True)]
        optimizers[1].minimize(loss_of(jit.to_static(built), feeds))
    executor = static.Executor()
    for arguments, _ in calls(seed):
        loss_of(eager, arguments).backward()
        optimizers[0].step()
        optimizers[0].clear_grad(set_to_zero=False)
        executor.run(main, dict(zip("xyk", arrays(arguments), strict=True)))
        assert_same([arrays(built.parameters())], [arrays(eager.parameters())])
