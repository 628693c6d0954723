"""Fused plans on a GPU, against NumPy and against the same plans unfused."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith
from opsmith.kernels.elementwise.arithmetic import add, multiply, subtract
from opsmith.kernels.reduction.reduce import reduce
from opsmith.runtime import Context, elementwise
from opsmith.runtime.backend import get_backend
from opsmith.runtime.fusion import fuse
from opsmith.runtime.plans.rows import RowKernel
from tests.fusion.random_plans import RandomPlan


def run_fused(build, *arrays):
    """The results of `build(ctx, *buffers)`, which must begin with one row kernel, and how many launches follow it."""
    ctx, tensors = Context("cuda"), [x if isinstance(x, opsmith.Tensor) else opsmith.to_tensor(x) for x in arrays]
    plan = fuse(ctx.finish(build(ctx, *map(ctx.parameter, tensors))), are_parameters_apart=True)
    first, *others = (launch for step in plan.steps for launch in step)
    assert isinstance(first, RowKernel)
    return [result.numpy() for result in get_backend("cuda").prepare(plan)(*tensors)], len(others)


def mapped(ctx, body, x, *others):
    ctx.map(body, x, *others, out=(out := ctx.scratch(x.shape, x.dtype)))
    return out


def reduced(ctx, how, x, axis, **options):
    shape = [1 if at == axis else size for at, size in enumerate(x.shape)]
    return reduce(ctx, how, x, [axis], out=ctx.scratch(shape, x.dtype), **options)


def whole_numbers(shape, dtype="float32"):
    return np.random.default_rng(0).integers(-8, 9, shape).astype(dtype)


def centred_squares(ctx, x):
    """Three passes, of which the last reads what the second has kept."""
    below = mapped(ctx, subtract, x, reduced(ctx, "max", x, 1))
    squares = mapped(ctx, multiply, below, below)
    return [mapped(ctx, subtract, squares, reduced(ctx, "sum", squares, 1))]


def check_centred_squares(x, tensor=None):
    (found,), others = run_fused(centred_squares, x if tensor is None else tensor)
    squares = (x - x.max(1, keepdims=True)).astype("float64") ** 2
    assert_array_equal(
        found, (squares - squares.sum(1, keepdims=True).astype(x.dtype).astype("float64")).astype(x.dtype)
    )
    assert others == 0


@pytest.mark.parametrize("shape", [(700, 7), (70, 33), (9, 128), (5, 131), (3, 1000), (2, 9001), (600, 1024)], ids=str)
def test_teams_of_every_size(shape):
    check_centred_squares(whole_numbers(shape))


@pytest.mark.simulator
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_is_rounded_where_it_would_be_stored(dtype):
    check_centred_squares(whole_numbers((3, 22), dtype))


def test_rows_that_start_anywhere_and_hold_a_nan():
    x = whole_numbers((6, 204))
    x[2, 77] = np.nan
    check_centred_squares(x[:, 1:-3], opsmith.to_tensor(x)[:, 1:-3])


def test_a_workspace_that_teams_use_for_several_rows(monkeypatch):
    monkeypatch.setattr("opsmith.runtime.cuda.rows.launching._MOST_BLOCKS", 2)
    check_centred_squares(whole_numbers((75, 100)))


def sums_of_products(ctx, x, y):
    products = mapped(ctx, multiply, x, y)
    return [reduced(ctx, "sum", products, 0, mean=True), reduced(ctx, "sum", products, 1)]


@pytest.mark.parametrize("shape", [pytest.param((11, 6), marks=pytest.mark.simulator), (1, 9), (37, 300), (20001, 8)])
def test_sums_down_columns_repeat_exactly(shape):
    x, y = np.random.default_rng(0).normal(size=(2, *shape)).astype("float32")
    (means, sums), _ = run_fused(sums_of_products, x, y)
    assert_allclose(means[0], (x * y).mean(0, "float64"), atol=1e-6)
    assert_allclose(sums[:, 0], (x * y).sum(1, "float64"), atol=1e-5)
    assert_array_equal(run_fused(sums_of_products, x, y)[0][0], means)


def test_a_pass_reads_the_columns_of_other_threads():
    def build(ctx, x):
        squares = mapped(ctx, multiply, x, x)
        return [mapped(ctx, subtract, squares, squares[:, ::-1])]

    for shape in [(50, 9), (3, 700)]:
        x = whole_numbers(shape)
        assert_array_equal(run_fused(build, x)[0][0], x * x - (x * x)[:, ::-1])


@elementwise
def refuses_nine(x):
    if x == 9:
        raise ValueError("nine")
    return x


def test_a_body_fails_only_on_elements_that_are_there():
    def build(ctx, x):
        return [reduced(ctx, "sum", mapped(ctx, refuses_nine, mapped(ctx, add, x, 9.0)), 1)]

    x = np.ones((5, 301), "float32")
    assert (run_fused(build, x)[0][0] == 3010).all()
    x[3, 300] = 0
    with pytest.raises(ValueError, match="nine"):
        run_fused(build, x)


@pytest.mark.parametrize("seed", range(16))
def test_random_plans(seed):
    plan = RandomPlan(seed, "float64" if seed % 4 else "int64", "cuda")
    for fused, plain in zip(plan.run(fused=True), plan.run(fused=False), strict=True):
        assert_array_equal(fused, plain)
