"""A reduction that must convert its input does so a slab at a time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith
from opsmith.kernels import slabs
from opsmith.runtime.cpu import memory

REDUCTIONS = {
    "sum": (lambda x, axis: x.sum(axis), np.sum),
    "sum as floats": (lambda x, axis: x.sum(axis, "float32"), np.sum),
    "mean as floats": (lambda x, axis: x.mean(axis, dtype="float32"), np.mean),
    "max": (lambda x, axis: x.max(axis), np.max),
    "all": (lambda x, axis: x.all(axis), np.all),
    "mean": (lambda x, axis: x.mean(axis), np.mean),
    "var": (lambda x, axis: x.var(axis, False), np.var),
    "std": (lambda x, axis: x.std(axis, False), np.std),
    "logsumexp": (lambda x, axis: x.logsumexp(axis), np.logaddexp.reduce),
    "norm 1": (lambda x, axis: x.norm(1, axis), lambda x, axis: x.sum(axis)),
    "norm 3": (lambda x, axis: x.norm(3, axis), lambda x, axis: (x**3).sum(axis) ** (1 / 3)),
    "argmax": (lambda x, axis: x.argmax(axis), np.argmax),
}
CASES = [(name, "uint8") for name in list(REDUCTIONS)[:5]] + [(name, "float16") for name in list(REDUCTIONS)[2:]]


@pytest.fixture
def small_slabs(monkeypatch):
    monkeypatch.setitem(slabs.SMALLEST, "cpu", 1000)


@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_values(small_slabs, name, dtype):
    ours, reference = REDUCTIONS[name]
    base = np.random.default_rng(0).integers(0, 20, (3, 701, 2)).astype(dtype)
    for array in (base, base.transpose(1, 2, 0), base[:, ::-1]):
        for axis in (None, 0, 1, 2):
            found = ours(opsmith.from_numpy(array), axis).numpy()
            assert_allclose(found, reference(array.astype("float64"), axis), rtol=1e-3, atol=1e-3)


def test_the_first_nan_wins_across_slabs(small_slabs):
    array = np.zeros((2, 4001), "float16")
    array[0, [2500, 3900]], array[0, 5], array[1, [1500, 3000]] = np.nan, -1, -1
    assert_array_equal(opsmith.to_tensor(array).argmin(1, dtype="int32").numpy(), [2500, 1500])


@pytest.mark.parametrize(("name", "dtype"), [*CASES, ("sum", "bool"), ("max", "bool")])
def test_no_copy_of_the_input_is_made(monkeypatch, name, dtype):
    monkeypatch.setitem(slabs.SMALLEST, "cpu", 1 << 14)
    x, sizes, take = opsmith.ones([2048, 1024], dtype), [0], memory._POOL.take
    monkeypatch.setattr(memory._POOL, "take", lambda size: sizes.append(size) or take(size))
    for axis in (None, 1):
        REDUCTIONS[name][0](x, axis)
    assert max(sizes) < x.size * x.element_size() / 2
