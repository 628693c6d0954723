"""The Loop launch: ordered, shared and nested. The tests that take `backend` also run on a GPU."""

import numpy as np
import pytest

import opsmith
from opsmith.kernels.gemm import gemm
from opsmith.runtime import Context, elementwise, interpret, kernel
from opsmith.runtime.backend import get_backend
from opsmith.runtime.planning.context import NeedsData
from opsmith.runtime.plans.plan import Loop, pack_scratch


@elementwise(dtypes=["float32"])
def plus(x, y):
    return x + y


@elementwise(dtypes=["float32"])
def halve_and_add(state, x):
    return state / 2 + x


@kernel
def refuse_from(number, limit, out):
    if number >= limit:
        raise ValueError(f"turn {number} is refused")
    out[0] = number


@pytest.fixture(params=["compiled", "interpreted"])
def backend(request):
    with interpret(request.param == "interpreted"):
        yield "cpu"


@pytest.fixture
def threads():
    before = opsmith.get_num_threads()
    yield opsmith.set_num_threads
    opsmith.set_num_threads(before)


def numbers(*shape):
    return np.random.default_rng(0).integers(-4, 5, shape).astype("float32")


def prepared(ctx, *results):
    run = get_backend(ctx.backend).prepare(ctx.finish(results))
    return lambda *arguments: [result.numpy() for result in run(*arguments)]


def zeros(ctx, *shape):
    ctx.fill(result := ctx.scratch(shape, "float32"), 0.0)
    return result


def test_an_ordered_loop_carries_outer_memory_from_turn_to_turn(backend):
    ctx, data = Context(backend), numbers(6, 3)
    x, state, out = ctx.constant(data), zeros(ctx, 3), ctx.scratch((3, 6), "float32")
    with ctx.loop(6) as turn:
        ctx.map(halve_and_add, state, turn.of(x[::-1]), out=state)
        ctx.copy(state, turn.of(out.transpose(1, 0)))
    expected = [sum(data[5 - j] / 2 ** (i - j) for j in range(i + 1)) for i in range(6)]
    np.testing.assert_array_equal(prepared(ctx, out)()[0].T, expected)


def test_a_nested_loop_takes_its_range_from_the_outer_turn(backend):
    ctx, data, starts, stops = Context(backend), numbers(5, 2), [0, 2, 4, -3], [5, 4, 1, 9]
    x, out, extra = ctx.constant(data), ctx.scratch((4, 2), "float32"), ctx.parameter(0.0)
    with ctx.loop(4, shared=True) as part:
        total = zeros(ctx, 2)
        with ctx.loop(5, start=part.pick(starts), stop=part.pick(stops)) as turn:
            for term in (turn.of(x), turn.number, part.number, extra):
                ctx.map(plus, total, term, out=total)
        ctx.copy(total, part.of(out))
    run, expected = prepared(ctx, out), np.zeros((4, 2))
    for part in range(4):
        for turn in range(max(starts[part], 0), min(stops[part], 5)):
            expected[part] += data[turn] + turn + part + 0.5
    for _ in range(2):
        np.testing.assert_array_equal(run(0.5)[0], expected)


def test_flags_skip_turns(backend):
    ctx = Context(backend)
    flags, out = ctx.constant([False, True, False]), zeros(ctx, 2, 6)
    with ctx.loop(3, shared=True) as turn, ctx.skipped_if(turn.of(flags)):
        ctx.fill(turn.block(out, 2, axis=1), 7.0)
    assert prepared(ctx, out)()[0].tolist() == [[7, 7, 0, 0, 7, 7]] * 2


@pytest.mark.parametrize("shared", [False, True])
def test_an_error_in_a_nested_turn_comes_out(backend, shared):
    ctx = Context(backend)
    out, limit = ctx.scratch((40, 3, 1), "int64"), ctx.parameter(0)
    with ctx.loop(40, shared=shared) as outer, ctx.loop(3) as inner:
        ctx.op_name = "picky"
        ctx.launch(refuse_from, inner.number, limit, out=inner.of(outer.of(out)), work=100_000)
    run = prepared(ctx, out)
    with pytest.raises(ValueError, match="picky: turn 2 is refused"):
        run(2)
    assert run(3)[0].reshape(40, 3).tolist() == [[0, 1, 2]] * 40


@pytest.mark.parametrize(("planned", "running"), [(1, 3), (3, 3), (5, 2), (2, 5)])
def test_each_thread_has_its_own_scratch_memory(threads, planned, running):
    threads(planned)
    ctx, a, b = Context(), numbers(37 * 16 + 5, 64), numbers(64, 96)
    x, weight, out = ctx.constant(a), ctx.constant(b), ctx.scratch((len(a), 96), "float32")
    for first, count, rows in ctx.each([(37 * 16, 1, 5), (0, 37, 16)]):
        with ctx.loop(count, shared=True) as turn:
            assert ctx.threads == 1
            gemm(ctx, turn.block(x[first:], rows), weight, product := ctx.scratch((rows, 96), "float32"))
            ctx.map(plus, product, product, out=turn.block(out[first:], rows))
    run = prepared(ctx, out)
    threads(running)
    for _ in range(20):
        np.testing.assert_array_equal(run()[0], 2 * a @ b)


def test_an_ordered_loop_shares_its_large_steps(threads):
    threads(3)
    ctx, data = Context(), numbers(5, 100_000)
    total = zeros(ctx, 100_000)
    with ctx.loop(5) as turn:
        assert ctx.threads == 3
        ctx.map(plus, total, turn.of(ctx.constant(data)), out=total)
    np.testing.assert_array_equal(prepared(ctx, total)()[0], data.sum(0))


def test_the_memory_of_loops_is_packed():
    ctx = Context()
    out = ctx.scratch((100, 1024), "float32")
    for _ in range(3):
        with ctx.loop(100) as turn:
            value = zeros(ctx, 1024)
            for _ in range(10):
                value = ctx.contiguous(value[::-1])
            ctx.copy(value, turn.of(out))
    plan = ctx.finish([out])
    assert [type(launch) for (launch,) in plan.steps] == [Loop] * 3
    assert [(x.slot, x.shape) for x in plan.steps[0][0].outputs] == [(out.slot, (100, 1024))]
    assert pack_scratch(plan, 64)[1] < 3 * 4096


def test_misuse_is_refused():
    ctx = Context()
    x = ctx.scratch((4, 2), "float32")
    with ctx.loop(4, shared=True) as turn:
        row, own = turn.of(x), zeros(ctx, 4)
        ctx.fill(row, 1.0)
        with pytest.raises(ValueError, match="from outside"):
            turn.of(own)
        with pytest.raises(ValueError, match="does not have 4 blocks of 1"):
            turn.block(x, 1, axis=1)
        with pytest.raises(ValueError, match="not from 3"):
            turn.pick([1, 2, 3])
        with pytest.raises(NeedsData, match="cannot read a buffer"):
            ctx.read(row)
        with pytest.raises(ValueError, match="cannot call Python"):
            ctx.on_host(print, row, out=row)
    for stale in (row, own):
        with pytest.raises(ValueError, match="used after the loop"):
            ctx.fill(stale, 0.0)
