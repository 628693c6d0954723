"""A kernel takes half precision where it lies if it cannot tell, and else through a float32 copy."""

import ml_dtypes
import numpy as np
import pytest

import opsmith
from opsmith.runtime import Context, gpu, kernel, prange
from opsmith.runtime.backend import get_backend
from opsmith.runtime.plans.plan import Copy

HALVES = [np.float16, ml_dtypes.bfloat16]
cuda = kernel(backend="cuda")


def planned(function, x, *, in_place=False):
    context = Context("cuda")
    given = context.parameter(x)
    out = given if in_place else context.scratch(x.shape, x.dtype)
    context.launch(function, given, out=out)
    return context.finish([out])


def copies(plan):
    """Whether the input is widened first, and whether the output is rounded afterwards."""
    return isinstance(plan.steps[0][0], Copy), isinstance(plan.steps[-1][0], Copy)


def result(plan, x):
    return get_backend("cuda").prepare(plan)(x)[0].numpy()


def _row_total(row, start):
    total = row.dtype.type(start)
    for i in range(len(row)):
        total += row[i]
    return total


@cuda
def shares(x, out):
    flat = out.reshape((out.size,))
    for row in prange(len(x)):
        total = _row_total(x[row], start=4096)
        for i in range(x.shape[1]):
            flat[row * x.shape[1] + i] = (total - 4096) * x.flat[row * x.shape[1] + i] if i else row


@pytest.mark.simulator
@pytest.mark.parametrize("dtype", HALVES)
def test_reads_and_writes_by_index_compute_in_float32_with_no_copy(dtype):
    values = np.random.default_rng(0).integers(-32, 32, (300, 7)) / 8
    x, expected = opsmith.to_tensor(values.astype(dtype)), values * values.sum(1, keepdims=True)
    expected[:, 0] = range(300)
    plan = planned(shares, x)
    assert copies(plan) == (False, False)
    np.testing.assert_array_equal(result(plan, x), expected.astype(dtype))


@cuda
def accumulates(x, out):
    for i in prange(x.size):
        out.flat[i] = 4096
        for _ in range(8):
            out.flat[i] += x.flat[i]


def test_an_output_that_is_read_back_is_rounded_once():
    x = opsmith.ones([2, 3], "float16")
    plan = planned(accumulates, x)
    assert copies(plan) == (False, True)
    assert (result(plan, x) == 4104).all()


def _head(count):
    return slice(0, count)


@cuda
def accumulates_in_a_named_slice(x, out):
    for row in prange(len(x)):
        part = out[row, _head(3)]
        for i in range(3):
            part[i] = 4096
            for _ in range(8):
                part[i] = part[i] + x[row, i]


@cuda
def chooses_an_array(x, out):
    for row in prange(len(x)):
        out[row, 0] = 4096
        source = x if row > 5 else out
        for i in (1, 2, 0):
            out[row, i] = source[row, 0] + 8


@cuda
def replaces_an_array(x, out):
    source = x[0]
    if len(x) > 5:
        source = gpu.shared(3, x[0, 0])
    for i in prange(out.size):
        out.flat[i] = source[0] * 4104


@pytest.mark.parametrize("function", [accumulates_in_a_named_slice, chooses_an_array, replaces_an_array])
def test_an_array_under_another_name_is_still_float32(function):
    x = opsmith.ones([2, 3], "float16")
    assert (result(planned(function, x), x) == 4104).all()


def _first(array):
    return array[0, 0]


def _itself(array):
    return array


@cuda
def reads_back_in_a_helper(x, out):
    alias = out
    out[0, 0] = x[0, 0]
    out[0, 1] = _first(alias)


@cuda
def iterates(x, out):
    for value in x[0]:
        out[0, 0] = value


@cuda
def adds_atomically(x, out):
    gpu.atomic_add(out, 0, x[0, 0])


@cuda
def copies_rows(x, out):
    out[0] = x[0]


@cuda
def passes_through(x, out):
    out[0, 0] = _itself(x)[0, 0]


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (reads_back_in_a_helper, (False, True)),
        (iterates, (True, False)),
        (adds_atomically, (False, True)),
        (copies_rows, (True, True)),
        (passes_through, (True, False)),
    ],
)
def test_any_other_use_keeps_the_copy(function, expected):
    assert copies(planned(function, opsmith.ones([2, 3], "float16"))) == expected


def test_one_array_as_input_and_output_keeps_the_copy():
    assert copies(planned(shares, opsmith.ones([2, 3], "float16"), in_place=True)) == (True, True)


@cuda
def looks_up(x, out):
    for i in prange(len(x)):
        out[i] = x[int(x[i])]


def test_indices_are_still_checked():
    x = opsmith.to_tensor([1, 7], "float16")
    plan = planned(looks_up, x)
    assert copies(plan) == (False, False)
    with pytest.raises(IndexError, match="index 7 is out of range"):
        result(plan, x)


def test_a_double_is_rounded_once():
    """Through float32, the first would become a tie and then 1."""
    values = np.array([1 + 2**-11 + 2**-40, 1 + 2**-11, 1 + 3 * 2**-11 - 2**-40, 2**-25 + 2**-70, -np.inf, np.nan])
    np.testing.assert_array_equal(opsmith.to_tensor(values).astype("float16").numpy(), values.astype("float16"))


@pytest.mark.parametrize("function", [opsmith.sum, opsmith.max, opsmith.nn.functional.softmax])
def test_built_in_ops_make_no_float32_copy(function, monkeypatch):
    device, sizes, x = get_backend("cuda").device, [], opsmith.ones([50, 300], "float16")
    allocate = device.allocate
    monkeypatch.setattr(device, "allocate", lambda nbytes: sizes.append(nbytes) or allocate(nbytes))
    function(x, 1)
    assert 0 < max(sizes) <= 2 * x.size
