"""A reduction that must convert its input does so a slab at a time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith
from opsmith.kernels.reduction import slabs
from opsmith.runtime.cpu import memory
from opsmith.tensor import reduction

REDUCTIONS = {
    "sum": (lambda x, axis: x.sum(axis), np.sum),
    "sum as floats": (lambda x, axis: x.sum(axis, "float32"), np.sum),
    "mean as floats": (lambda x, axis: x.mean(axis, dtype="float32"), np.mean),
    "norm as floats": (lambda x, axis: x.norm(2, axis, dtype="float32"), lambda x, axis: (x * x).sum(axis) ** 0.5),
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
CASES = [(name, "uint8") for name in list(REDUCTIONS)[:6]] + [(name, "float16") for name in list(REDUCTIONS)[2:]]


@pytest.fixture
def small_slabs(monkeypatch):
    monkeypatch.setitem(slabs.SMALLEST, "cpu", 1000)
    monkeypatch.setattr(reduction, "_LARGE", 1000)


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
def test_no_copy_of_the_input_is_made(sizes, name, dtype):
    x = opsmith.from_numpy(np.ones([2048, 1024], dtype))
    for axis in (None, 1):
        REDUCTIONS[name][0](x, axis)
    assert max(sizes) < x.size * x.element_size() / 2


@pytest.fixture
def sizes(monkeypatch):
    """Of the blocks that are allocated, with every threshold lowered."""
    monkeypatch.setitem(slabs.SMALLEST, "cpu", 1 << 14)
    monkeypatch.setattr(reduction, "_LARGE", 1 << 14)
    sizes, take = [0], memory._POOL.take
    monkeypatch.setattr(memory._POOL, "take", lambda size: sizes.append(size) or take(size))
    return sizes


@pytest.mark.parametrize("axis", [None, 0, -1])
def test_a_product_in_a_wider_dtype(sizes, axis):
    array = np.ones((600, 1000), "uint8")
    array[5, [0, 500, 999]] = array[[1, 599], 7] = 200
    found = opsmith.from_numpy(array).prod(axis, dtype="int64")
    assert_array_equal(found.numpy(), array.prod(axis, "int64"), strict=True)
    assert max(sizes) < array.nbytes / 2


def test_sums_under_auto_cast(sizes):
    x = opsmith.from_numpy(np.full((600, 1000), 2, "float16"))
    x.stop_gradient = False
    with opsmith.amp.auto_cast():
        total, mean = x.sum(), x.mean()
    assert (total.item(), total.dtype, mean.item(), mean.dtype) == (1_200_000, "float32", 2, "float32")
    assert max(sizes) < x.size
    (total + mean * x.size).backward()
    assert_array_equal(x.grad.numpy(), x.numpy(), strict=True)


def test_running_sums_need_only_their_own_memory(sizes):
    array = np.random.default_rng(0).integers(0, 256, (100, 700), "uint8").T
    assert_array_equal(opsmith.from_numpy(array).cumsum(0).numpy(), array.cumsum(0))
    assert sum(sizes) < array.size * 8 * 1.5


def test_a_global_norm_of_half_precision(sizes):
    arrays = [np.random.default_rng(size).normal(size=size).astype("float16") for size in (7, 600_001, 40_000)]
    pairs = [(opsmith.create_parameter([1], "float16"), opsmith.from_numpy(array)) for array in arrays]
    norm = np.linalg.norm(np.concatenate(arrays).astype("float64"))
    clipped = opsmith.nn.ClipGradByGlobalNorm(100.0)(pairs)
    assert_allclose(clipped[0][1].numpy(), arrays[0].astype("float64") * 100 / norm, rtol=1e-3)
    assert max(sizes) < arrays[1].nbytes * 1.5


@pytest.mark.parametrize(
    ("shape", "axes"),
    [((150_000, 4), (0,)), ((24, 500, 7, 7), (0, 2, 3)), ((3, 200_000), (1,)), ((5, 40_000, 3), (1,))],
)
def test_squares_are_never_all_held(sizes, shape, axes):
    array = np.random.default_rng(0).normal(100, 1, shape).astype("float32")
    for view in (array, array[..., ::-1]):
        found = opsmith.from_numpy(view).var(axes, unbiased=False)
        assert_allclose(found.numpy(), view.astype("float64").var(axes), rtol=1e-6)
    assert max(sizes) < array.nbytes / 2
