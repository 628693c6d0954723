"""Copies and elementwise sweeps between layouts, at the sizes where one way of moving gives over to the next."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from opsmith.runtime import Context, elementwise
from tests.cpu.harness import before_a_guard_page, run

SIDES = [1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33, 70]


def counted(shape, dtype="int32"):
    return (np.arange(np.prod(shape)) % 251).astype(dtype).reshape(shape)


def spread(x, shape):
    return np.lib.stride_tricks.as_strided(x, shape, np.broadcast_to(x, shape).strides)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
def test_every_small_matrix_in_every_layout(dtype):
    for shape in itertools.product(SIDES, repeat=2):
        rows, columns = shape
        dense, turned, column = (before_a_guard_page(counted(s, dtype)) for s in (shape, shape[::-1], (rows, 1)))
        spaced = before_a_guard_page(counted((rows, 2 * columns), dtype))[:, 1::2]
        for source in (dense, turned.T, spread(column, shape), spaced, spaced[::-1, ::-1]):
            wide = np.full((rows + 1, columns + 1), 255, dtype)
            for target in (before_a_guard_page(wide[1:, 1:].copy()), wide[:-1, :-1], wide[1:, 1:].copy("F")):
                run(Context.copy, source, target)
                assert_array_equal(target, source)
            assert (wide[-1] == 255).all() and (wide[:, -1] == 255).all()


@pytest.mark.parametrize("dtype", ["uint8", "float32", "int64"])
def test_a_short_row_repeated(dtype):
    for shape in itertools.product([63, 64, 65, 211], range(1, 18)):
        source = spread(before_a_guard_page(counted((1, shape[1]), dtype) + 1), shape)
        target = before_a_guard_page(np.zeros(shape, dtype))
        run(Context.copy, source, target)
        assert_array_equal(target, source)


@pytest.mark.parametrize("shape", [(3, 700, 9, 3), (41, 2, 130, 37), (2100, 5, 4, 2), (300, 8, 9, 4)])
def test_every_order_of_four_axes(shape):
    x = counted(shape)
    for order in itertools.permutations(range(4)):
        out = np.zeros(x.transpose(order).shape, x.dtype)
        run(Context.copy, x.transpose(order), out)
        assert_array_equal(out, x.transpose(order))


@elementwise
def mixed(x, y):
    return 1000 * x + y


@pytest.mark.parametrize("shape", [(3, 5, 70, 49), (2, 300, 3, 4), (2, 3, 5, 1100), (7, 33, 9, 300), (5, 41, 7, 101)])
def test_every_way_to_broadcast_four_axes(shape):
    for kept, is_turned in itertools.product(itertools.product([False, True], repeat=4), [False, True]):
        x, y = counted(shape, "float32"), counted(np.where(kept, shape, 1), "float32")
        x = x.swapaxes(2, 3).copy().swapaxes(2, 3) if is_turned else x
        out = np.zeros((*shape[:-1], shape[-1] + kept[0]), "float32")[..., : shape[-1]]
        run(lambda ctx, x, y, out: ctx.map(mixed, x, y, out=out), x, y, out)
        assert_array_equal(out, 1000 * x + y)
