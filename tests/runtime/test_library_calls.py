"""`Context.call_library`, on the device that the suite is given."""

import threading

import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_array_equal

import opsmith
from opsmith.runtime import Context
from opsmith.runtime.backend import default_place, get_backend


def prepared(lower, *examples):
    ctx = Context(str(default_place[0]))
    results = lower(ctx, *map(ctx.parameter, examples))
    return get_backend(ctx.backend).prepare(ctx.finish(results))


def blas_threads():
    return {found["num_threads"] for found in threadpoolctl.threadpool_info() if found["user_api"] == "blas"}


@pytest.fixture
def two_threads():
    before = opsmith.get_num_threads()
    opsmith.set_num_threads(2)
    yield
    opsmith.set_num_threads(before)


def test_a_function_gets_arrays_numbers_and_constants_and_fills_several_outputs():
    def function(x, y, scale, flip, mode, total, unwanted, order):
        assert (mode, unwanted, type(flip), x.flags.writeable) == ("plain", None, bool, False)
        total[...] = scale * x + y
        order[...] = np.argsort(-x if flip else x)

    def lower(ctx, x, y, scale, flip):
        total, order = ctx.scratch([2, 3], x.dtype).transpose(1, 0), ctx.scratch([3, 2], "int64")
        ctx.call_library(function, x.transpose(1, 0), y, scale, flip, "plain", out=(total, None, order))
        return total, order

    x, y = np.array([[1.0, 5, 2], [4, 3, 6]]), np.array([10.0, 20])
    tensors = opsmith.to_tensor(x), opsmith.to_tensor(y)
    run = prepared(lower, *tensors, 1.0, False)
    for scale, flip in ((0.1, False), (-3.0, True)):
        total, order = run(*tensors, scale, flip)
        assert_array_equal(total.numpy(), scale * x.T + y)
        assert_array_equal(order.numpy(), np.argsort(-x.T if flip else x.T))


def test_a_buffer_that_is_input_and_output_is_updated_unless_the_call_is_skipped():
    def lower(ctx, x, flag):
        out = ctx.scratch(x.shape, x.dtype)
        ctx.copy(x, out)
        with ctx.skipped_if(flag):
            ctx.call_library(lambda source, target: target.sort(), out, out=out)
        return [out]

    x = opsmith.to_tensor([3.0, 1.0, 2.0])
    run = prepared(lower, x, opsmith.to_tensor(False))
    assert run(x, opsmith.to_tensor(False))[0].tolist() == [1, 2, 3]
    assert run(x, opsmith.to_tensor(True))[0].tolist() == [3, 1, 2]


def test_threads_share_a_batch_and_the_first_error_is_raised(two_threads):
    on_cpu = str(default_place[0]) == "cpu"
    meeting, seen = threading.Barrier(2 if on_cpu else 1, timeout=60), set()

    def function(x, out):
        meeting.wait()
        seen.update(blas_threads())
        if (x < 0).any():
            raise ArithmeticError(f"{x[x < 0][0]} is negative")
        np.sqrt(x, out=out)

    def lower(ctx, x):
        ctx.op_name, out = "root", ctx.scratch(x.shape, x.dtype)
        ctx.call_library(function, x, out=out, batched=True, work=60_000)
        return [out]

    good, bad = opsmith.to_tensor([1.0, 4.0, 9.0, 16.0]), opsmith.to_tensor([1.0, -2.0, 3.0, -4.0])
    run = prepared(lower, good)
    with threadpoolctl.threadpool_limits(2, "blas"):
        with pytest.raises(ArithmeticError, match=r"^root: -2\.0 is negative"):
            run(bad)
        assert run(good)[0].tolist() == [1, 2, 3, 4]
        assert (seen, blas_threads()) == ({1}, {2})


def test_a_batch_must_have_one_length():
    def lower(ctx, x):
        ctx.call_library(print, x, out=ctx.scratch([3], x.dtype), batched=True)

    with pytest.raises(ValueError, match="first axis"):
        prepared(lower, opsmith.zeros([2]))
