"""Matrix products against NumPy. Operands are small whole numbers, so every sum is exact."""

import functools
import itertools

import numpy as np
import pytest

import opsmith
from opsmith.kernels.gemm import gemm, small
from opsmith.kernels.linalg import matmul
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.runtime.core.meta import Meta
from opsmith.runtime.cpu import entry
from opsmith.runtime.dtypes import as_dtype
from opsmith.runtime.planning.context import Context
from tests.cpu.harness import before_a_guard_page, run

LAYOUTS = ["rows", "columns", "spaced", "reversed"]
# Between them: ragged tiles, several blocks each way, both skinny forms, and K shared among threads.
SHAPES = [
    *[(1, 1, 1), (0, 3, 4), (3, 4, 0), (7, 0, 19), (6, 8, 16), (13, 3, 70), (64, 128, 10), (101, 600, 49)],
    *[
        (9, 300, 530),
        (1, 700, 299),
        (2, 123, 320),
        (5, 90, 2100),
        (203, 70, 1),
        (21, 5003, 3),
        (1, 70_001, 1),
        (9, 4100, 21),
    ],
]


def numbers(rng, shape, dtype="float32", layout="rows"):
    def draw(*sizes):
        return rng.integers(-3, 4, sizes, dtype=np.int8).astype(as_dtype(dtype).numpy)

    if layout == "columns":
        return draw(*shape[:-2], shape[-1], shape[-2]).swapaxes(-1, -2)
    if layout == "spaced":
        return draw(*shape[:-1], 2 * shape[-1] + 1)[..., 1::2]
    return np.flip(draw(*shape)) if layout == "reversed" else draw(*shape)


def check(a, b, out, bias=None, relu=False, accumulate=False):
    exact = a.astype(np.float64) @ b.astype(np.float64)
    exact += out.astype(np.float64) if accumulate else 0
    exact += 0 if bias is None else bias.astype(np.float64)
    expected = exact.astype(np.int64).astype(out.dtype) if out.dtype.kind in "iu" else exact.astype(out.dtype)
    expected = np.maximum(expected, out.dtype.type(0)) if relu else expected
    run(functools.partial(gemm, relu=relu, accumulate=accumulate), a, b, out, bias)
    where = f"{a.shape} {a.strides} by {b.shape} {b.strides} into {out.strides}"
    assert np.array_equal(out.astype(np.float64), expected.astype(np.float64), equal_nan=True), where


def check_shapes(dtype, shapes, layouts):
    rng = np.random.default_rng(0)
    for (m, k, n), (a_layout, b_layout) in itertools.product(shapes, layouts):
        a, b = numbers(rng, (m, k), dtype, a_layout), numbers(rng, (k, n), dtype, b_layout)
        out = numbers(rng, (m, n), dtype, rng.choice(["rows", "rows", *LAYOUTS]))
        bias = numbers(rng, [(n,), (m, 1), (m, n), (1, 1)][rng.integers(4)], dtype, rng.choice(["rows", "spaced"]))
        check(a, b, out, bias if rng.integers(3) else None, bool(rng.integers(2)), bool(rng.integers(2)))


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16", "int64", "int8"])
def test_shapes_layouts_and_epilogues(dtype):
    check_shapes(dtype, SHAPES, [*itertools.product(LAYOUTS[:3], repeat=2), ("reversed", "reversed")])


def test_every_edge_of_the_tile():
    shapes = [(m, 5, n) for m in range(1, 14) for n in range(1, 70, 1 + m % 3)]
    check_shapes("float32", shapes, [("rows", "rows"), ("columns", "columns")])


@pytest.mark.parametrize(("vector_bytes", "vectors"), [(64, 4), (16, 4), (16, 2)], ids=["avx512", "neon", "sse2"])
@pytest.mark.slow
def test_tiles_of_other_processors(monkeypatch, vector_bytes, vectors):
    monkeypatch.setattr(Tile, "for_target", lambda dtype: Tile(dtype, vector_bytes, vectors))
    shapes = SHAPES + [(4 + n % 9, 9, n) for n in range(4, 70, 4)]
    check_shapes("float32", shapes, list(itertools.product(LAYOUTS[:2], repeat=2)))


@pytest.mark.parametrize("threads", [1, 3, 16])
def test_the_result_does_not_depend_on_the_thread_count(monkeypatch, threads):
    rng = np.random.default_rng(0)
    for m, k, n in SHAPES:
        a, b = rng.standard_normal((m, k), np.float32), rng.standard_normal((k, n), np.float32)
        results = np.zeros((2, m, n), np.float32)
        for out, count in zip(results, (2, threads), strict=True):
            monkeypatch.setattr(Context, "threads", count)
            run(gemm, a, b, out)
        np.testing.assert_array_equal(*results)


@pytest.mark.parametrize(("m", "k", "n"), [(7, 9, 20), (2, 40, 1), (5, 4100, 9)])
@pytest.mark.parametrize(("a_batch", "b_batch"), [((2, 3, 2),) * 2, ((2, 3, 2), (1, 1, 1)), ((2, 1, 2), (1, 3, 1))])
def test_batches(m, k, n, a_batch, b_batch):
    rng = np.random.default_rng(0)
    for layout, bias_shape in zip(LAYOUTS, [(n,), (3, 1, m, 1), (2, 1, 1, 1, n), (m, n)], strict=True):
        a, b = numbers(rng, (*a_batch, m, k), layout=layout), numbers(rng, (*b_batch, k, n))
        a, b = repeated(a, (2, 3, 2)), repeated(b, (2, 3, 2))
        check(a, b, numbers(rng, (2, 3, 2, m, n)), numbers(rng, bias_shape), accumulate=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("batch", "m", "k", "n"),
    [((517,), 3, 3, 3), ((30, 21), 8, 7, 5), ((600,), 1, 1, 1), ((), 1001, 3, 2), ((3,), 333, 1, 1)],
)
def test_many_small_products(monkeypatch, dtype, batch, m, k, n):
    rng, listed, make = np.random.default_rng(0), [], small._listed
    monkeypatch.setattr(small, "_listed", lambda *args, **more: listed.append(args) or make(*args, **more))
    for index, (a_layout, b_layout) in enumerate(itertools.product(LAYOUTS, repeat=2)):
        a = numbers(rng, (*batch, m, k), dtype, a_layout)
        is_shared = index % 2 or m > 8
        b = repeated(numbers(rng, (k, n) if is_shared else (*batch, k, n), dtype, b_layout), batch)
        bias = [None, numbers(rng, (n,), dtype), numbers(rng, (*batch, m, n), dtype, "columns")][index % 3]
        a.flat[-1] = np.nan
        check(a, b, before_a_guard_page(numbers(rng, (*batch, m, n), dtype)), bias, relu=index > 7)
    assert listed


def repeated(x, batch):
    strides = np.broadcast_to(x, batch + x.shape[-2:]).strides
    return np.lib.stride_tricks.as_strided(x, batch + x.shape[-2:], strides)


def test_half_precision_sums_outgrow_the_workspace():
    rng = np.random.default_rng(0)
    check(
        numbers(rng, (3000, 3), "float16"),
        numbers(rng, (3, 500), "float16"),
        np.empty((3000, 500), np.float16),
    )


def test_nan_reaches_only_its_own_row_and_column():
    rng = np.random.default_rng(0)
    a, b = numbers(rng, (11, 20)), numbers(rng, (20, 37))
    a[-1, 3] = b[5, -1] = np.nan
    check(a, b, np.full((11, 37), np.nan, np.float32), relu=True)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_nothing_is_touched_past_the_end(dtype):
    rng = np.random.default_rng(0)
    shapes = [shape for shape in SHAPES if 0 not in shape] + [(7, 5, 24), (5, 7, 9)]
    for (m, k, n), layouts in itertools.product(shapes, itertools.product(LAYOUTS[:2], repeat=2)):
        pairs = zip([(m, k), (k, n), (m, n), (n,)], [*layouts, "rows", "rows"], strict=True)
        check(
            *(before_a_guard_page(numbers(rng, shape, dtype, layout)) for shape, layout in pairs),
            accumulate=True,
        )


def test_a_new_shape_compiles_nothing():
    check_shapes("float32", [(2, 2, 2)], [("rows", "rows")])
    before = entry.compiled_kernel.cache_info().misses
    check_shapes("float32", SHAPES, [("rows", "rows"), ("columns", "spaced")])
    assert entry.compiled_kernel.cache_info().misses == before


def test_operands_that_do_not_fit_are_refused():
    square = np.ones((2, 2), np.float32)
    with pytest.raises(ValueError, match=r"cannot multiply \[2, 2\] by \[3, 2\]"):
        run(gemm, square, np.ones((3, 2), np.float32), square.copy())
    with pytest.raises(TypeError, match="one numeric dtype"):
        run(gemm, square, np.ones((2, 2)), square.copy())


@pytest.mark.parametrize(("transpose_x", "transpose_y"), list(itertools.product([False, True], repeat=2)))
@pytest.mark.parametrize("x_shape", [(5,), (4, 5), (3, 4, 5), (2, 1, 4, 5), (0, 1, 4, 5)])
@pytest.mark.parametrize("y_shape", [(5,), (5, 6), (3, 5, 6)])
def test_matmul(x_shape, y_shape, transpose_x, transpose_y):
    rng = np.random.default_rng(0)
    x, y = numbers(rng, x_shape), numbers(rng, y_shape)
    expected = x @ y
    x, y = (z.mT.copy() if flag and z.ndim > 1 else z for z, flag in ((x, transpose_x), (y, transpose_y)))
    meta = matmul.MatmulInferMeta(Meta(x.shape, x.dtype), Meta(y.shape, y.dtype), transpose_x, transpose_y)
    out = np.full(meta.shape, np.nan, np.float32)
    run(lambda ctx, x, y, out: matmul.matmul(ctx, x, y, transpose_x, transpose_y, out), x, y, out)
    np.testing.assert_array_equal(out, expected, strict=True)


@pytest.mark.parametrize("x_shape", [(5,), (4, 5), (3, 4, 5)])
@pytest.mark.parametrize("bias_shape", [None, (6,), (1,)])
def test_linear(x_shape, bias_shape):
    rng = np.random.default_rng(0)
    x, weight, bias = (shape and numbers(rng, shape) for shape in (x_shape, (5, 6), bias_shape))
    meta = matmul.LinearInferMeta(*(shape and Meta(shape, "float32") for shape in (x_shape, (5, 6), bias_shape)))
    out = np.full(meta.shape, np.nan, np.float32)
    run(matmul.linear, x, weight, bias, out)
    np.testing.assert_array_equal(out, x @ weight + (0 if bias is None else bias), strict=True)


def single(*shape):
    return Meta(shape, "float32")


def test_unknown_sizes():
    assert matmul.MatmulInferMeta(single(-1, -1, -1, 4), single(3, 5, -1), True, True) == single(-1, 3, 4, 5)
    assert matmul.LinearInferMeta(single(-1, 4), single(4, -1), single(6)) == single(-1, -1)


@pytest.mark.parametrize(
    ("infer", "args", "message"),
    [
        (matmul.MatmulInferMeta, (single(), single(2), False, False), "at least one axis"),
        (matmul.MatmulInferMeta, (single(2, 3), single(3, 4), True, False), "inner sizes are 2 and 3"),
        (matmul.MatmulInferMeta, (single(2, 3, 3), single(4, 3, 3), False, False), "batch axes"),
        (matmul.MatmulInferMeta, (single(2), Meta([2], "float64"), False, False), "same dtype"),
        (matmul.LinearInferMeta, (single(2, 3), single(3), None), "two axes"),
        (matmul.LinearInferMeta, (single(2, 3), single(3, 4), single(3)), "does not broadcast"),
        (matmul.LinearInferMeta, (single(2, 3), single(3, 4), Meta([4], "float16")), "same dtype"),
    ],
)
def test_bad_operands(infer, args, message):
    with pytest.raises(ValueError, match=message):
        infer(*args)


@pytest.mark.parametrize("shape", [(801, 400), (2, 390, 385)])
def test_a_matrix_times_its_own_transpose(shape):
    x = np.random.default_rng(0).integers(-3, 4, shape).astype("float32")
    given = opsmith.to_tensor(x)
    gram = opsmith.jit.to_static(lambda x: opsmith.matmul(x, x, transpose_y=True))(given)
    np.testing.assert_array_equal(gram.numpy(), x @ x.mT)
