"""How the runner shares a training step among threads."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opsmith
from opsmith.runtime import Context, elementwise, kernel, prange
from opsmith.runtime.backend import get_backend
from opsmith.runtime.cpu import thread_choice
from opsmith.runtime.cpu.runner import PARALLEL_WORK
from opsmith.runtime.cpu.shared_weights import updated_weights
from opsmith.runtime.cpu.thread_choice import ALONE, MODE, POOLED, ROUND, UNTIMED
from opsmith.runtime.plans.plan import pack_scratch
from tests.cpu.harness import before_a_guard_page, prepare


def share_alone(choice, runs, *, pooled, alone):
    modes = []
    for _ in range(runs):
        modes.append(choice[MODE])
        thread_choice.note_run(choice, alone if choice[MODE] == ALONE else pooled)
    return modes.count(ALONE) / runs


def test_a_plan_follows_the_faster_way_as_the_machine_changes():
    choice = thread_choice.first_choice([PARALLEL_WORK] * 8)
    assert share_alone(choice, 10_000, pooled=80_000, alone=110_000) < 0.02
    assert share_alone(choice, 10_000, pooled=200_000, alone=110_000) > 0.96
    assert share_alone(choice, 10_000, pooled=80_000, alone=110_000) < 0.06
    assert share_alone(choice, 10_000, pooled=112_000, alone=110_000) < 0.2


def test_a_run_that_was_held_up_changes_nothing():
    choice = thread_choice.first_choice([PARALLEL_WORK] * 8)
    share_alone(choice, 2 * ROUND, pooled=80_000, alone=110_000)
    thread_choice.note_run(choice, 10**9)
    assert share_alone(choice, 2 * ROUND, pooled=80_000, alone=110_000) == 0


def test_only_a_short_plan_of_many_steps_is_timed():
    plans = [PARALLEL_WORK] * 2, [PARALLEL_WORK] * 8, [10**7] * 8
    assert [thread_choice.first_choice(steps)[MODE] for steps in plans] == [UNTIMED, POOLED, UNTIMED]


@kernel
def slope(weight, out):
    for i in prange(len(out)):
        out[i] = weight[i] % 3 + 1


@elementwise
def descend(weight, grad):
    return weight - grad


def train(ctx, *weights):
    grads = [ctx.scratch(weight.shape, weight.dtype) for weight in weights]
    for weight, grad in zip(weights, grads, strict=True):
        ctx.launch(slope, weight, out=grad, work=PARALLEL_WORK)
    for weight, grad in ctx.each(zip(weights, grads, strict=True)):
        ctx.map(descend, weight, grad, out=weight)


def test_weights_are_what_a_kernel_reads_and_a_sweep_then_writes():
    context = Context()
    weight, other = (context.parameter(get_backend("cpu").from_host(np.zeros(8))) for _ in range(2))
    train(context, weight)
    context.map(descend, other, weight, out=other)
    assert list(updated_weights(context.finish([])).values()) == [weight]


def test_a_sweep_overwrites_the_newest_of_its_spent_inputs():
    context = Context()
    weight = context.parameter(get_backend("cpu").from_host(np.zeros(8)))
    older, newer, result = (context.scratch([8], "float64") for _ in range(3))
    for out in (older, newer):
        context.launch(slope, weight, out=out)
    context.map(descend, older, newer, out=result)
    offsets, _ = pack_scratch(context.finish([]), 64)
    assert offsets[result.slot] == offsets[newer.slot] != offsets[older.slot]


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("sizes", [(3, 20_001, 100, 11_111, 1, 4099), (30_001, 12_345)])
def test_every_element_of_every_weight_is_updated_once(threads, sizes):
    weights = [before_a_guard_page(np.arange(size, dtype="float32")) for size in sizes]
    wanted = np.concatenate(weights)
    before = opsmith.get_num_threads()
    opsmith.set_num_threads(threads)
    try:
        step = prepare(train, *weights)
        for _ in range(3 * ROUND):  # with the pool, alone, and then the faster way
            step()
            wanted -= wanted % 3 + 1
    finally:
        opsmith.set_num_threads(before)
    assert_array_equal(np.concatenate(weights), wanted)
