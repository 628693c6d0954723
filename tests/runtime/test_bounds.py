"""An index out of range raises IndexError, however a kernel comes by it."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from opsmith.runtime import elementwise, interpret, kernel, prange
from opsmith.runtime.compiler.operands import Argument
from opsmith.runtime.cpu import entry, native
from opsmith.runtime.dtypes import float32
from tests.cpu.harness import run

TABLE = np.arange(10.0, 14.0)


def element(array, index):
    return array[index]


def total(array, start, stop):
    return array[start:stop].sum()


@kernel
def reach(x, ids, form, out):
    """One kernel, so that it is compiled once."""
    k, grid = ids[0], x.reshape(2, 2)
    if form == 0:
        for i in range(len(ids)):
            out[i] = x[ids[i]]
    elif form == 1:
        out[k] += 1
    elif form == 2:
        out[0] = element(x, 2 * k - k)
    elif form == 3:
        for j in range(k, k + 1):
            at = j + 0
            out[0] += x[at]
    elif form == 4:
        out[0] = total(x, 1, k + 1)
    elif form == 5:
        out[:1] = x[ids]
    elif form == 6:
        out[0] = grid[..., k - 2].sum() + grid[k - 2][1]
    elif form == 7:
        out[0] = grid.flat[k]
    elif form == 8:
        out[0] = x[np.arange(k + 1) > 1].sum()
    else:
        out[0] = x[1 : form * 100].sum() + x[: k - k][:1].size + x[: k + 1][3]


FORMS = {"gather": 0, "scatter": 1, "helper": 2, "loop": 3, "slice": 4, "fancy": 5, "axes": 6, "flat": 7, "mask": 8}


def reached(form, index):
    out = np.zeros(4)
    run(lambda ctx, x, ids, out: ctx.launch(reach, x, ids, form, out=out), TABLE, np.array([index]), out)
    return out


def as_python(form, index):
    reach(TABLE, np.array([index]), form, out := np.zeros(4))
    return out


@pytest.mark.parametrize("name", FORMS)
def test_an_index_from_data_is_checked(name):
    assert_array_equal(reached(FORMS[name], 3), as_python(FORMS[name], 3))
    for index in (4, 1000) if name == "mask" else (4, -6, 10**12, -(10**12)):
        with pytest.raises(IndexError, match=r"(out of range for|does not match) axis \d of size [24]"):
            reached(FORMS[name], index)


@pytest.mark.parametrize("name", ["gather", "scatter", "helper", "loop", "fancy", "flat"])
def test_a_negative_index_counts_from_the_end(name):
    assert_array_equal(reached(FORMS[name], -4), as_python(FORMS[name], -4))


def test_a_slice_that_is_not_from_data_is_cut_short_and_a_constant_index_is_checked():
    assert_array_equal(reached(9, 3), as_python(9, 3))
    with pytest.raises(IndexError, match="index 3 is out of range for axis 0 of size 3"):
        reached(9, 2)


def test_plain_python_checks_a_slice_from_data_too():
    with interpret():
        assert_array_equal(reached(FORMS["slice"], 3), as_python(FORMS["slice"], 3))
        with pytest.raises(IndexError, match="slice bound 5 is out of range for axis 0 of size 4"):
            reached(FORMS["slice"], 4)


@kernel
def takes(x, ids, out):
    out[:1] = x.take(ids[:1], axis=0) + np.take_along_axis(x, ids[1:], 0)


def test_numpys_functions_of_indices_are_checked():
    def taken(*ids):
        run(lambda ctx, x, ids, out: ctx.launch(takes, x, ids, out=out), TABLE, np.array(ids), out := np.zeros(1))
        return out[0]

    assert taken(0, -1) == 23
    for ids in ((4, 0), (0, 4)):
        with pytest.raises(IndexError, match="index 4 is out of range"):
            taken(*ids)


@kernel
def gathers_rows(table, ids, out):
    for i in prange(len(ids)):
        for j in range(out.shape[1]):
            out[i, j] = table[ids[i], j - 1]


def test_each_axis_of_a_gather_of_rows_is_checked():
    def rows(index, width):
        arrays = TABLE.reshape(2, 2), np.array([index]), np.zeros((1, width))
        run(lambda ctx, table, ids, out: ctx.launch(gathers_rows, table, ids, out=out), *arrays)
        return arrays[-1].tolist()

    assert rows(-1, 3) == [[13, 12, 13]]
    for index, width, axis in ((2, 3, 0), (1, 4, 1)):
        with pytest.raises(IndexError, match=f"index 2 is out of range for axis {axis}"):
            rows(index, width)


def differences(x, lag, out):
    for row in prange(len(x)):
        for i in range(out.shape[1]):
            out[row, i] = x[row, i] * 2 if x[row][i] > 0 else x[row + lag, i]


def test_an_index_from_an_attribute_is_checked_only_where_it_is_used():
    marked, x, out = kernel(differences), np.ones((3, 40), "float32"), np.zeros((3, 40), "float32")
    run(lambda ctx, x, out: ctx.launch(marked, x, 1, out=out), x, out)
    assert_array_equal(out, 2)
    with pytest.raises(IndexError, match="index 3 is out of range for axis 0 of size 3"):
        run(lambda ctx, x, out: ctx.launch(marked, x, 1, out=out), -x, out)


def scales(x, n, out):
    for i in prange(len(x)):
        for j in range(n):
            out[i, j] = 2 * x[i][j] if x[i, j] > 0 else out[i, j]


@pytest.mark.parametrize("check_bounds", [True, False])
def test_checked_loops_vectorise_and_a_waiver_removes_the_checks(check_bounds):
    matrix, marked = Argument("array", (float32, 2)), kernel(check_bounds=check_bounds)(scales)
    with native.using_numba():
        text = str(entry._build(marked, (matrix, Argument("number", "int"), matrix), float32, "").module)
    assert " x float>" in text
    assert ("out of range" in text) == check_bounds


@elementwise
def looked_up(x):
    return TABLE[int(x)]


def test_a_global_table_is_checked():
    def mapped(*values):
        run(lambda ctx, x: ctx.map(looked_up, x, out=x), x := np.array(values))
        return x.tolist()

    assert mapped(3.0, -4.0) == [13, 10]
    with pytest.raises(IndexError, match="index 4 is out of range"):
        mapped(0.0, 4.0)
