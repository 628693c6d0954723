"""Fused plans give what their launches give one by one, in fewer launches."""

import math
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith
from opsmith.kernels.elementwise.arithmetic import add, multiply, subtract
from opsmith.kernels.reduction.reduce import reduce
from opsmith.runtime import ALL_DTYPES, Context, elementwise, kernel, watch_compiles
from opsmith.runtime.backend import get_backend
from opsmith.runtime.dtypes import as_dtype
from opsmith.runtime.fusion import fuse, recorded_notes
from opsmith.runtime.plans.plan import Loop, pack_scratch
from tests.cpu.harness import before_a_guard_page
from tests.fusion.random_plans import RandomPlan

CPU = get_backend("cpu")
TABLE = (10.0, 20.0, 30.0)


@elementwise
def positive(x):
    if x <= 0:
        raise ValueError(f"{x} is not positive")
    return x


@elementwise(dtypes=["int64"])
def looked_up(index):
    return TABLE[index]


@elementwise
def halvings(x):
    count = 0.0
    while x != 1:
        x, count = x / 2, count + 1
    return count


def normal(*shape, dtype="float32"):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(as_dtype(dtype).numpy)


def mapped(ctx, body, *inputs, dtype=None):
    lanes = [x for x in inputs if hasattr(x, "shape")]
    out = ctx.scratch(np.broadcast_shapes(*(x.shape for x in lanes)), dtype or lanes[0].dtype)
    ctx.map(body, *inputs, out=out)
    return out


def reduced(ctx, how, x, axes, **options):
    out = ctx.scratch([1 if axis in axes else size for axis, size in enumerate(x.shape)], x.dtype)
    return reduce(ctx, how, x, axes, out=out, **options)


def run(lower, *arrays, fused=True, apart=True):
    """The results of `lower(ctx, *buffers)` on the arrays' own memory, and its plan."""
    ctx = Context()
    tensors = [CPU.from_host(x, share=True) if isinstance(x, np.ndarray) else x for x in arrays]
    plan = ctx.finish(lower(ctx, *map(ctx.parameter, tensors)) or [])
    plan = fuse(plan, are_parameters_apart=apart) if fused else plan
    return [result.numpy() for result in CPU.prepare(plan)(*tensors)], plan


def launches(plan):
    return [launch for step in plan.steps for launch in step]


def centred(ctx, x, weight):
    """Two reductions of each row and one down the columns."""
    deviation = mapped(ctx, subtract, x, reduced(ctx, "sum", x, [1], mean=True))
    scaled = mapped(ctx, multiply, deviation, weight)
    return mapped(ctx, subtract, scaled, reduced(ctx, "max", scaled, [1])), reduced(ctx, "sum", deviation, [0])


@pytest.mark.parametrize("seed", [*range(12), *(pytest.param(n, marks=pytest.mark.slow) for n in range(12, 150))])
def test_random_plans(seed):
    plan = RandomPlan(seed)
    for got, expected in zip(plan.run(fused=True), plan.run(fused=False), strict=True):
        assert_allclose(got, expected, rtol=1e-12)


@pytest.mark.parametrize("shape", [(2, 2), (1, 70), (37, 16), (33, 65), (3000, 7), (130, 1030), (3, 40000)])
def test_rows_of_any_length_take_one_kernel_and_one_for_the_partial_sums(shape):
    x, weight = before_a_guard_page(normal(*shape)), before_a_guard_page(normal(shape[1]))
    (out, totals), plan = run(centred, x, weight)
    deviation = x - x.mean(1, keepdims=True, dtype="float64")
    assert_allclose(out, deviation * weight - (deviation * weight).max(1, keepdims=True), atol=1e-5)
    assert_allclose(totals[0], deviation.sum(0), atol=1e-4)
    assert len(launches(plan)) == 2


def test_a_new_size_or_number_compiles_nothing():
    def lower(ctx, x, weight, factor):
        return centred(ctx, mapped(ctx, multiply, x, factor), weight)

    run(lower, normal(4, 8), normal(8), 2.0)
    compiled = []
    with watch_compiles(compiled.append):
        for rows, columns in [(1, 9), (7, 3), (64, 64), (2000, 768)]:
            run(lower, normal(rows, columns), normal(columns), 0.5 * rows)
    assert compiled == []


def test_results_do_not_depend_on_the_thread_count():
    before, results = opsmith.get_num_threads(), []
    try:
        for threads in (1, 3):
            opsmith.set_num_threads(threads)
            results.append(run(centred, normal(2001, 300), normal(300))[0])
    finally:
        opsmith.set_num_threads(before)
    for alone, shared in zip(*results, strict=True):
        assert_array_equal(alone, shared)


@pytest.mark.parametrize(("shape", "axes"), [((3_000_001,), [0]), ((20, 200_000), [1]), ((200_000, 20), [0])])
def test_a_long_sum_stays_accurate(shape, axes):
    x = np.full(shape, 0.3, "float32")
    (total,), _ = run(lambda ctx, x: [reduced(ctx, "sum", mapped(ctx, multiply, x, x), axes)], x)
    assert_allclose(total, float(x.flat[0] * x.flat[0]) * shape[axes[0]], rtol=2.4e-7)


@pytest.mark.parametrize("axes", [[2], [1], [0], [0, 2], [0, 1], [0, 1, 2]])
@pytest.mark.parametrize("how", ["max", "prod"])
def test_any_axes_are_reduced_and_a_nan_wins(how, axes):
    x = 1 + normal(5, 18, 71) / 50
    x[3, 4, 70] = x[1, 2, 20] = math.nan
    (out,), plan = run(lambda ctx, x: [reduced(ctx, how, mapped(ctx, multiply, x, x), axes)], x)
    assert_allclose(out, getattr(np, how)((x * x).astype("float64"), tuple(axes), keepdims=True), rtol=1e-6)
    assert len(launches(plan)[0].members) == 2


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "int8"])
def test_each_result_is_rounded_or_wrapped_as_if_it_were_stored(dtype):
    def lower(ctx, x, y):
        return [mapped(ctx, subtract, mapped(ctx, multiply, mapped(ctx, add, x, y), x), y)]

    x, y = ((normal(*shape) * 30).astype(as_dtype(dtype).numpy) for shape in [(9, 77), (77,)])
    (out,), plan = run(lower, x, y)
    assert_array_equal(out, (x + y) * x - y)
    assert len(launches(plan)) == 1


@pytest.mark.slow
@pytest.mark.parametrize("source", [as_dtype(x) for x in ("float64", "bfloat16", "int32", "uint8", "bool")])
def test_conversions_are_those_of_a_copy(source):
    def lower(ctx, x):
        copy = ctx._copy_of(x)
        return [ctx.contiguous(copy, dtype) for dtype in ALL_DTYPES if dtype is not source]

    numbers = [0, -0.0, 1, -1, 0.5, -2.7, 127, 200, -300, 2049, 65519, 2**24 + 1, 2**31, -(2**40), 1e30]
    with np.errstate(all="ignore"):
        x = np.array([*numbers, 1 + 2**-8 + 2**-40, math.inf, -math.inf, math.nan]).astype(source.numpy)
    (fused, plan), (apart, _) = run(lower, x), run(lower, x, fused=False)
    assert [x.tobytes() for x in fused] == [x.tobytes() for x in apart]
    assert len(launches(plan)) == 1


@pytest.mark.parametrize("halves", [np.s_[:21, 21:], np.s_[::2, 1::2], np.s_[:20:-1, 20::-1]])
def test_slices_are_joined_without_being_stored(halves):
    def lower(ctx, x):
        (a, b), out = (x[:, half] for half in halves), ctx.scratch(x.shape, x.dtype)
        parts = mapped(ctx, multiply, a, b), mapped(ctx, subtract, a, b)
        for part, half in ctx.each(zip(parts, halves, strict=True)):
            ctx.copy(part, out[:, half])
        return [mapped(ctx, add, out, x)]

    x = before_a_guard_page(normal(50, 42))
    (out,), plan = run(lower, x)
    assert_array_equal(out, run(lower, x, fused=False)[0][0])
    ((kernel,),) = plan.steps
    assert {buffer.slot for buffer in kernel.outputs} == {plan.results[0].slot}


def test_the_gradient_of_two_slices_needs_no_memory():
    def lower(ctx, a, b):
        padded = [ctx.scratch((7, 50), a.dtype) for _ in range(2)]
        for whole, part, columns in zip(padded, (a, b), np.s_[:20, 20:], strict=True):
            ctx.fill(whole, 0.0)
            ctx.copy(part, whole[:, columns])
        return [mapped(ctx, add, *padded)]

    (out,), plan = run(lower, a := normal(7, 20), b := normal(7, 30))
    assert_array_equal(out, np.hstack([a, b]))
    assert [kernel.scratch_bytes for kernel in launches(plan)] == [0]


def test_a_body_sees_only_the_callers_numbers():
    """Past the end of a row, a zero would fail the first body and never leave the second."""

    def lower(ctx, x):
        counts = mapped(ctx, halvings, mapped(ctx, positive, x))
        return [mapped(ctx, positive, reduced(ctx, "sum", counts, [1]))]

    assert_array_equal(run(lower, np.full((3, 19), 8, "float32"))[0][0], np.full((3, 1), 57))


def test_a_body_that_does_not_vectorise_compiles_in_silence(capfd):
    offset = time.time_ns() % 10**9  # so that no cache has it

    @elementwise
    def checked(x):
        if x == offset + 0.5:
            raise ValueError("no")
        return x

    (out,), _ = run(lambda ctx, x: [mapped(ctx, checked, mapped(ctx, add, x, x))], np.ones(20))
    assert (out == 2).all() and capfd.readouterr().err == ""


def test_a_failure_is_raised_even_where_its_result_is_not_used():
    def lower(ctx, index, x):
        return [mapped(ctx, add, mapped(ctx, looked_up, index, dtype="float64")[:, :8], x)]

    index, x = np.ones((4, 20), "int64"), np.zeros((4, 8))
    assert_array_equal(run(lower, index, x)[0][0], np.full((4, 8), 20))
    index[2, 19] = 3
    with pytest.raises(IndexError):
        run(lower, index, x)


def update(ctx, param, velocity, grad):
    new = mapped(ctx, add, mapped(ctx, multiply, velocity, 0.5), grad)
    step = mapped(ctx, subtract, velocity, reduced(ctx, "max", new, [1]))
    ctx.copy(new, velocity)
    ctx.copy(mapped(ctx, subtract, param, step), param)


def test_an_update_in_place_is_one_kernel_that_reads_the_old_values():
    arrays, expected = ([normal(6, 40) * scale for scale in (1, 2, 3)] for _ in range(2))
    run(update, *expected, fused=False)
    assert len(launches(run(update, *arrays)[1])) == 1
    assert_array_equal(arrays, expected)


def test_parameters_that_may_share_memory_are_written_in_order():
    results = []
    for fused in (True, False):
        memory = normal(7, 40)
        run(update, memory[1:], memory[:-1], memory[:0:-1], fused=fused, apart=False)
        results.append(memory)
    assert_array_equal(*results)


def test_a_failure_leaves_a_later_update_undone():
    param, grad = np.ones((40, 40), "float32"), np.ones((40, 40), "float32")
    grad[-1, -1] = 0
    with pytest.raises(ValueError, match="is not positive"):
        run(lambda ctx, param, grad: ctx.map(add, param, mapped(ctx, positive, grad), out=param), param, grad)
    assert (param == 1).all()


@pytest.mark.parametrize("skip", [False, True])
def test_a_skip_flag_covers_only_its_own_launches(skip):
    def lower(ctx, x, flag):
        doubled = mapped(ctx, add, x, x)
        with ctx.skipped_if(flag):
            ctx.copy(mapped(ctx, multiply, doubled, doubled), x)
        return [doubled]

    x = np.full((3, 20), 3, "float32")
    (doubled,), plan = run(lower, x, np.array([skip]))
    assert (doubled == 6).all() and (x == (3 if skip else 36)).all() and len(launches(plan)) == 2


def test_the_body_of_a_loop_is_fused():
    def lower(ctx, xs):
        state, out = ctx.scratch(xs.shape[1:], xs.dtype), ctx.scratch((*xs.shape[:2], 1), xs.dtype)
        ctx.fill(state, 0.0)
        with ctx.loop(xs.shape[0]) as turn:
            ctx.copy(mapped(ctx, add, mapped(ctx, multiply, state, 0.5), turn.of(xs)), state)
            ctx.copy(reduced(ctx, "sum", state, [1]), turn.of(out))
        return [out]

    (out,), plan = run(lower, normal(9, 5, 20))
    assert_allclose(out, run(lower, normal(9, 5, 20), fused=False)[0][0], atol=1e-5)
    assert [len(launches(x.body)) for x in launches(plan) if isinstance(x, Loop)] == [1]


def test_the_reason_for_leaving_launches_apart_is_recorded():
    def lower(ctx, x):
        squares = mapped(ctx, multiply, x, x)
        return [mapped(ctx, subtract, squares[1:, 1:], squares[:-1, 1:])]

    with recorded_notes() as notes:
        (out,), plan = run(lower, x := normal(9, 20))
    assert_array_equal(out, np.diff(x * x, axis=0)[:, 1:])
    assert len(launches(plan)) == 2 and "no rows in common" in notes[0].reason


@pytest.mark.parametrize("axis", [0, 1])
def test_a_kernel_that_also_reduces_writes_over_its_spent_input(axis):
    values = np.random.default_rng(0).standard_normal((70, 300), "float32")
    ctx, x = Context(), opsmith.to_tensor(values)
    spent, doubled = (ctx.scratch(values.shape, "float32") for _ in range(2))
    ctx.launch(_copied, ctx.parameter(x), out=spent)
    ctx.map(add, spent, spent, out=doubled)
    total, result = reduce(ctx, "sum", doubled, [axis]), ctx.scratch(values.shape, "float32")
    ctx.launch(_copied, doubled, out=result)
    plan = fuse(ctx.finish([total, result]))
    assert pack_scratch(plan, 64)[1] < 2 * values.nbytes
    total, result = CPU.prepare(plan)(x)
    assert_array_equal(result.numpy(), 2 * values)
    assert_allclose(total.numpy(), 2 * values.sum(axis, "float64", keepdims=True), atol=1e-4)


@kernel
def _copied(x, out):
    for row in range(x.shape[0]):
        for column in range(x.shape[1]):
            out[row, column] = x[row, column]
