"""Index arithmetic has 32 bits where the sizes allow, which keeps window kernels' registers few."""

import re

import numpy as np
import pytest

import opsmith
from opsmith.kernels.grid import thread_teams
from opsmith.kernels.indexing import take_put_cuda
from opsmith.kernels.reduction import reduce_cuda
from opsmith.nn import functional as F
from opsmith.runtime import Context, elementwise
from opsmith.runtime.backend import get_backend
from opsmith.runtime.compiler.narrow_indices import LIMIT

WIDE_DIVISION = re.compile(r"\b(div|rem)\.[su]64")
NARROW_DIVISION = re.compile(r"\bdiv\.[su]32")


@elementwise
def doubled(x):
    return x + x


def ptx_of(built, build):
    """Planning allocates nothing, so the buffers may have any size."""
    context = Context("cuda")
    build(context)
    get_backend("cuda").prepare(context.finish([]))
    ((binary, _),) = built().values()
    return binary.ptx


@pytest.mark.parametrize(
    ("rows", "step", "is_wide"),
    [(3, 8, False), (2**20, 8, False), (2**29, 8, True), (3, 2**28, True), (3, -(2**28), True), (3, 2**27, False)],
)
def test_a_sweep_is_wide_only_for_many_elements_or_distant_ones(built, rows, step, is_wide):
    def build(ctx):
        x = ctx.scratch([rows, abs(step)], "float32")[:: 1 if step > 0 else -1, :4]
        ctx.map(doubled, x, out=ctx.scratch([rows, 4], "float32"))

    ptx = ptx_of(built, build)
    assert bool(WIDE_DIVISION.search(ptx)) == is_wide and NARROW_DIVISION.search(ptx)


@pytest.mark.parametrize(("rows", "is_wide"), [(2**20, False), (2**29, True)])
def test_a_kernel_is_wide_if_any_of_its_arrays_is_large(built, rows, is_wide):
    def build(ctx):
        x, out = ctx.scratch([1, rows, 4], "float32"), ctx.scratch([1, 2, 4], "float32")
        take_put_cuda.take(ctx, x, ctx.scratch([2], "int64"), out)

    ptx = ptx_of(built, build)
    assert bool(WIDE_DIVISION.search(ptx)) == is_wide and NARROW_DIVISION.search(ptx)


@pytest.mark.parametrize("dtype", ["float32", "float16", "float64"])
def test_window_kernels_take_under_96_registers(built, offline, dtype):
    def ones(*shape):
        return opsmith.to_tensor(np.ones(shape), dtype, stop_gradient=False)

    offline.builds_sweeps = False
    x = ones(2, 4, 8, 8)
    for y in (
        F.conv2d(x, ones(4, 4, 3, 3)),
        F.conv2d(ones(2, 8, 8, 4), ones(4, 4, 3, 3), data_format="NHWC"),
        F.conv2d(x, ones(4, 1, 3, 3), ones(4), groups=4),
        F.max_pool2d(x, 3),
        F.max_pool2d(x, 2),
        F.avg_pool2d(x, 3),
    ):
        y.backward(y.detach())
    windows = [item for item in built().items() if re.search(r"\.(conv|pooling)\.", item[0].author.__module__)]
    assert len({source.author for source, _ in windows}) >= 9
    for source, binaries in windows:
        assert not WIDE_DIVISION.search(binaries[0].ptx), source.label
        assert max(int(re.search(r"(\d+) registers", binary.report)[1]) for binary in binaries) < 96, source.label


@pytest.mark.parametrize("shape", [(1, LIMIT - 1, 1), (3, LIMIT // 3, 1), (1, LIMIT // 40, 39), (1, 2, LIMIT // 2 - 1)])
def test_teams_stay_within_32_bits_up_to_the_limit(shape):
    """NumPy's int32 warns as it overflows. Teams go up to a block's worth of tasks past the end."""
    plan, narrow = thread_teams.arrange(*shape), tuple(map(np.int32, shape))
    team, lines = (plan.size, 1, plan.size - 1, 0), shape[0] * shape[2]
    narrow_team = tuple(map(np.int32, team))
    for line in (lines - 1, lines + 255):
        found = thread_teams.flat_indices(narrow_team, np.int32(line), narrow)
        assert found == thread_teams.flat_indices(team, line, shape) and bool(found) == (line < lines)
    last = reduce_cuda.piece_of(np.int32(lines * plan.pieces - 1), narrow, np.int32(plan.pieces))
    assert last[2:] == (shape[1] * (plan.pieces - 1) // plan.pieces, shape[1])
    assert reduce_cuda._places(narrow_team, last, narrow)[-1] < np.prod(shape)
