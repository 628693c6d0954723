"""Indexing, sorting and random numbers against the CPU, where they take several blocks or passes."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith
from opsmith.kernels.random.counter_hash import BLOCK
from opsmith.runtime.backend import get_backend
from tests.conformance.devices import ON_HARDWARE

LONG = 20_011


def results_on(device, function, arrays):
    opsmith.set_device(device)
    opsmith.seed(7)
    results = function(*map(opsmith.to_tensor, arrays))
    assert {result.place.is_gpu_place() for result in results} == {device == "gpu"}
    return [result.numpy() for result in results]


def assert_as_on_cpu(function, *arrays, check=assert_array_equal):
    wanted = results_on("cpu", function, arrays)
    for pair in zip(results_on("gpu", function, arrays), wanted, strict=True):
        check(*pair, strict=True)


def with_ties(shape, dtype):
    """Floats also get both zeros, infinities, and after the first row NaNs."""
    rng = np.random.default_rng(0)
    if np.dtype(dtype).kind != "f":
        return rng.integers(-2, 3, shape).astype(dtype)
    values = rng.choice([-np.inf, -1.5, -0.0, 0.0, 2, 3, np.inf], shape).astype(dtype)
    values[1:, 11::13] = np.nan
    return values


@pytest.mark.parametrize("dtype", ["float32", "int64", "bool"])
def test_the_first_extreme_of_a_long_row_wins(dtype):
    assert_as_on_cpu(lambda x: [x.argmax(1), x.argmin(1)], with_ties((2, LONG), dtype))


def test_an_extreme_at_the_very_end():
    assert_as_on_cpu(lambda x: [x.argmax(), (-x).argmin()], np.arange(LONG + 1, dtype="float32"))


@pytest.mark.parametrize(("dtype", "descending"), [("float32", False), ("float16", True), ("uint8", True)])
def test_a_long_sort_is_stable(dtype, descending):
    assert_as_on_cpu(lambda x: [x.argsort(1, descending)], with_ties((2, LONG), dtype))


@pytest.mark.parametrize("k", [0, 1, 3, LONG // 3])
def test_topk_cuts_its_runs(k):
    assert_as_on_cpu(lambda x: x.topk(k, 0), with_ties((2, LONG), "float32").T)


@pytest.mark.parametrize("share", [0, 0.4, 1])
def test_a_mask_of_several_chunks(share):
    assert_as_on_cpu(lambda mask: [mask.nonzero()], np.random.default_rng(0).random((LONG, 2)) < share)


@pytest.mark.parametrize("accumulate", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "float16", "int64", "int16", "int8", "uint8", "bool"])
def test_repeated_indices(dtype, accumulate):
    rng = np.random.default_rng(0)
    x, values = (rng.integers(-60, 60, (rows, 3)).astype(dtype) for rows in (9, 300))
    assert_as_on_cpu(lambda x, i, v: [x.index_put([i], v, accumulate)], x, rng.integers(-4, 3, 300), values)


@pytest.mark.parametrize("overwrite", [False, True])
def test_gradients_of_repeated_indices(overwrite):
    def gradients(x, index, updates, weights):
        x.stop_gradient = updates.stop_gradient = False
        return opsmith.grad(opsmith.scatter(x, index, updates, overwrite), [x, updates], weights)

    rng = np.random.default_rng(0)
    assert_as_on_cpu(gradients, rng.random((6, 2)), rng.integers(0, 4, 300), rng.random((300, 2)), rng.random((6, 2)))


def test_an_index_out_of_range_is_reported_and_nothing_is_written():
    x = opsmith.zeros([4])
    x.index_put_([opsmith.to_tensor([1, 1 << 40])], opsmith.ones([2]))
    with pytest.raises(IndexError, match=f"index {1 << 40} is out of range for axis 0 of size 4"):
        x.numpy()
    assert not x.numpy().any()


def test_a_seed_gives_the_cpus_choices():
    def choices(weights):
        return [
            opsmith.randperm(LONG),
            opsmith.nn.functional.dropout(opsmith.ones([BLOCK + 9]), 0.5),
            opsmith.randint(-(2**63), 2**62, [9]),
            opsmith.bernoulli(weights),
            opsmith.multinomial(weights, 20, replacement=True),
            opsmith.multinomial(weights, 20),
        ]

    assert_as_on_cpu(choices, np.random.default_rng(0).random((3, LONG), "float32"))


def test_a_seed_gives_the_cpus_samples():
    def close(actual, wanted, strict):
        assert_allclose(actual, wanted, atol=1e-5, strict=strict)

    assert_as_on_cpu(lambda: [opsmith.randn([BLOCK + 9]), opsmith.uniform([9], min=-1)], check=close)


@pytest.mark.parametrize(("weights", "words"), [([1.0, -2.0], "not negative, got -2"), ([1.0, 0.0], "for sample 1")])
def test_bad_weights_are_reported(weights, words):
    with pytest.raises(ValueError, match=words):
        opsmith.multinomial(opsmith.to_tensor(weights), 2).numpy()


@pytest.mark.parametrize("draws_before", [0, 2])
def test_the_saved_state_covers_both_devices(draws_before):
    def draws():
        return [opsmith.rand_like(opsmith.to_tensor([0.0] * 3, place=place)).tolist() for place in ("cpu", "gpu")]

    opsmith.seed(1)
    opsmith.rand([draws_before])
    state, first = opsmith.get_rng_state(), draws()
    opsmith.seed(2)
    assert draws() != first
    opsmith.set_rng_state(state)
    assert draws() == first


def test_one_devices_state_leaves_the_others():
    opsmith.seed(1)
    opsmith.set_rng_state([np.array([5, 6])], "gpu")
    assert_array_equal(opsmith.get_rng_state(), [[1, 0], [5, 6]])
    assert_array_equal(opsmith.get_rng_state("gpu"), [[5, 6]])


@pytest.mark.skipif(ON_HARDWARE, reason="a real GPU does not count waits")
def test_a_program_advances_the_generator_without_a_wait():
    noisy, x = opsmith.jit.to_static(lambda x: x + opsmith.rand([4])), opsmith.zeros([4])
    device = get_backend("cuda").device
    waits = device.waits
    opsmith.seed(3)
    results = [noisy(x), noisy(x)]
    assert device.waits == waits
    opsmith.seed(3)
    assert_array_equal([result.numpy() for result in results], opsmith.rand([2, 4]).numpy())


def test_seeding_starts_no_gpu():
    script = """
import sys, opsmith
opsmith.seed(1)
opsmith.set_rng_state(opsmith.get_rng_state() * 2)
assert len(opsmith.get_rng_state()) == 1 and "opsmith.runtime.cuda.backend" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
