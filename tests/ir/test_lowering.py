"""What a lowered program costs: launches, memory, compiles, and depth of recursion."""

import inspect
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opsmith
from opsmith import nn, static
from opsmith.runtime import watch_compiles
from opsmith.runtime.cpu.backend import CpuBackend
from opsmith.runtime.plans.plan import pack_scratch


@pytest.fixture
def plans(monkeypatch):
    """The plans that are prepared from now on."""
    found, prepare = [], CpuBackend.prepare
    monkeypatch.setattr(CpuBackend, "prepare", lambda self, plan, **kw: found.append(plan) or prepare(self, plan, **kw))
    return found


@pytest.fixture
def step(main):
    """step(feed) trains a small network, and gives the loss."""
    model = nn.Sequential(nn.Linear(8, 256), nn.ReLU(), nn.Linear(256, 3))
    loss, executor = model(static.data("x", [-1, 8])).square().mean(), static.Executor()
    opsmith.optimizer.Adam(0.01).minimize(loss)
    executor.run(static.default_startup_program())
    return lambda x: executor.run(main, {"x": x}, [loss])[0]


def batch(rows):
    return np.ones((rows, 8), "float32")


def test_running_leaves_the_program_as_it_was_built(main, step):
    def state():
        return str(main), [(op, [x.all_used_ops() for x in op.results()]) for op in main.global_block().ops]

    before = state()
    step(batch(4))
    assert state() == before


def test_all_updates_of_a_step_are_one_launch(step, plans):
    step(batch(4))
    updates = [[launch.op_name for launch in stage if launch.op_name == "adam_"] for stage in plans[-1].steps]
    assert list(filter(None, updates)) == [["adam_"] * 4]


def test_a_users_op_and_built_in_ones_become_one_kernel(ops, main, plans):
    x = static.data("x", [-1, 8])
    out = opsmith.tanh(ops.squash(x * x))
    (plain,) = static.Executor(optimize=False).run(main, {"x": batch(2)}, [out])
    (fused,) = static.Executor().run(main, {"x": batch(2)}, [out])
    assert [launch.op_name for stage in plans[-1].steps for launch in stage] == ["multiply + squash + tanh"]
    assert_allclose(fused, plain, rtol=1e-6)


@pytest.mark.parametrize(
    ("link", "values", "buffers"),
    [
        (lambda x, tanh: tanh(x), 19, 1),
        (lambda x, tanh: tanh(x.T), 19, 2),
        (lambda x, tanh: x - x.T, 19, 2),
        (lambda x, tanh: x - x[1], 19, 2),
        (lambda x, tanh: tanh(x) - x, 39, 2),
    ],
    ids=["in place", "transposed", "read both ways", "broadcast", "read later"],
)
def test_a_chain_needs_few_buffers_however_long_it_is(main, plans, link, values, buffers):
    x, expected = static.data("x", [64, 64]), (fed := np.random.default_rng(0).normal(size=(64, 64)).astype("float32"))
    for _ in range(20):
        x, expected = link(x, opsmith.tanh), link(expected, np.tanh)
    assert_allclose(static.Executor(optimize=False).run(main, {"x": fed}, [x])[0], expected, rtol=1e-4, atol=1e-5)
    offsets, size = pack_scratch(plans[-1], 64)
    assert len(offsets) == values and size == buffers * fed.nbytes


def test_a_new_batch_size_compiles_nothing(step):
    step(batch(4)), step(batch(300))  # a long sum has a second pass, which is another kernel
    compiled = []
    with watch_compiles(compiled.append):
        for rows in (1, 7, 301, 2000):
            step(batch(rows))
    assert compiled == []


def test_a_steady_step_plans_nothing_and_takes_no_tensor_memory(step, plans):
    x = batch(2048)  # each activation takes 2 MB
    step(x)
    plans.clear()
    tracemalloc.start()
    try:
        step(x)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert not plans and peak < 16_000


@pytest.mark.parametrize(
    "link",
    [lambda x: x.reshape([-1]).roll(2), lambda x: x[x > 0], lambda x: static.nn.cond(x[0] > 0, lambda: x, lambda: -x)],
    ids=["plain", "shapes from data", "branches"],
)
def test_recursion_does_not_grow_with_a_programs_length(main, link):
    def build_and_run(length):
        x = y = static.data(f"x{length}", [-1])
        x.stop_gradient = False
        for _ in range(length):
            y = link(y)
        return static.Executor().run(main, {"x2": [1, 2], x.name: [1, 2]}, [y, *static.gradients(y, x)])

    build_and_run(2)  # compiling does recurse
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(len(inspect.stack(0)) + 80)
    try:
        found = build_and_run(120)
    finally:
        sys.setrecursionlimit(limit)
    assert [got.tolist() for got in found] == [[1, 2], [1, 1]]
