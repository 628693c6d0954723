"""What the threads of a warp, a team or a block compute together."""

import numpy as np
import pytest

import opsmith
from opsmith.kernels.grid import thread_teams
from opsmith.runtime import Context, gpu, kernel
from opsmith.runtime.backend import get_backend


def run(function, values, *numbers, rows):
    context, x = Context("cuda"), opsmith.to_tensor(values)
    out = context.scratch((rows, len(values)), x.dtype)
    context.launch(function, context.parameter(x), *numbers, out=out, blocks=1)
    return get_backend("cuda").prepare(context.finish([out]))(x)[0].numpy()


def over_the_block(x, out):
    own = gpu.thread_index()
    out[0, own], out[1, own], out[2, own] = gpu.block_sum(x[own]), gpu.block_max(x[own]), gpu.block_min(x[own])
    out[3, own], out[4, own] = gpu.block_scan(x[own])


@pytest.mark.parametrize(
    ("threads", "dtype"),
    [(1, "float32"), (33, "int32"), pytest.param(70, "float64", marks=pytest.mark.simulator), (1024, "int64")],
)
def test_a_block_of_any_size(threads, dtype):
    x = np.random.default_rng(0).integers(-99, 99, threads).astype(dtype)
    x = x * ((1 << 33) + 1) if x.itemsize == 8 else x  # which a shuffle moves in two parts
    expected = np.broadcast_arrays(x.sum(), x.max(), x.min(), x.cumsum(), x.sum())
    np.testing.assert_array_equal(run(kernel(backend="cuda", threads=threads)(over_the_block), x, rows=5), expected)


@kernel(backend="cuda", threads=70)
def counts(x, out):
    own = gpu.thread_index()
    out[0, own], out[1, own] = gpu.block_sum(x[own] > 0), gpu.block_sum(np.int8(x[own]))
    out[2, own], out[3, own] = gpu.block_scan(x[own] > 0)[0], gpu.block_prod(np.int8(1 + own % 2))


@pytest.mark.simulator
def test_bools_and_short_integers_add_up_in_64_bits():
    x = np.arange(70) % 3 * 50
    expected = np.broadcast_arrays((x > 0).sum(), x.sum(), (x > 0).cumsum(), 2**35)
    np.testing.assert_array_equal(run(counts, x, rows=4), expected)


@kernel(backend="cuda", threads=gpu.MAX_THREADS, check_bounds=False)
def over_teams(x, size, inner, out):
    team, own = thread_teams.join(size, inner), gpu.thread_index()
    out[0, own] = team[3]
    out[1, own] = thread_teams.all_reduce("sum", team, x[own])
    out[2, own] = thread_teams.all_reduce("max", team, x[own])


@pytest.mark.parametrize("inner", [1, 2])
@pytest.mark.parametrize("size", [1, 2, 4, 8, 16, 32, 64, 128, 256])
def test_teams_of_every_shape(size, inner):
    x = np.random.default_rng(0).integers(-99, 99, gpu.MAX_THREADS).astype("float32")
    for spoiled in (False, True):
        x[77] = np.nan if spoiled else 1
        teams, sums, maxima = run(over_teams, x, size, inner, rows=3)
        np.testing.assert_array_equal(sums, [x[teams == team].sum() for team in teams])
        np.testing.assert_array_equal(maxima, [x[teams == team].max() for team in teams])
