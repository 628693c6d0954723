"""The first tests on a new machine. Each needs one more part of the back end than the one before."""

import numpy as np
import pytest

import opsmith

ARRAY = (np.arange(64 * 96, dtype="float32") % 7).reshape(64, 96)


def test_memory_goes_there_and_back():
    np.testing.assert_array_equal(opsmith.to_tensor(ARRAY).numpy(), ARRAY)


def test_a_sweep():
    x = opsmith.to_tensor(ARRAY)
    np.testing.assert_array_equal((x + x).numpy(), ARRAY + ARRAY)


def test_a_reduction():
    np.testing.assert_array_equal(opsmith.to_tensor(ARRAY).sum(1).numpy(), ARRAY.sum(1))


def test_a_product():
    x = opsmith.to_tensor(ARRAY)
    np.testing.assert_array_equal((x @ x.T).numpy(), ARRAY @ ARRAY.T)


def test_a_long_half_precision_product_is_summed_in_float32():
    """Its halves cancel, and a part of either overflows float16."""
    ones = np.ones((8, 1 << 16), "float16")
    signs = np.repeat(np.array([256, -256], "float16"), 1 << 15)[:, None].repeat(8, 1)
    assert not (opsmith.to_tensor(ones) @ opsmith.to_tensor(signs)).numpy().any()


def test_a_kernels_error_reaches_the_next_read():
    with pytest.raises(IndexError, match="64"):
        opsmith.gather(opsmith.to_tensor(ARRAY), opsmith.to_tensor([64])).numpy()
