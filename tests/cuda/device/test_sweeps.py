"""The elementwise kernel's chunks, vectors, tails and groups, against the CPU."""

import ml_dtypes
import numpy as np
import pytest

import opsmith
from opsmith import _C_ops
from opsmith.generated import grouped
from opsmith.runtime.backend import get_backend
from opsmith.runtime.cuda.sweeps import CHUNK
from tests.conformance.devices import ON_HARDWARE


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int8"])
@pytest.mark.parametrize("start", [0, 1])
def test_several_chunks_from_an_aligned_start_or_not(dtype, start):
    array = (np.arange(2 * CHUNK + 7) % 61).astype(opsmith.to_tensor(0, dtype).numpy().dtype)
    x = opsmith.to_tensor(array)[start:]
    np.testing.assert_array_equal((x + x).numpy(), array[start:] + array[start:])


@pytest.mark.parametrize("other", [(8,), (3, 1), (5, 1, 1), (5, 1, 8), ()])
@pytest.mark.parametrize("width", [8, 6])
def test_broadcasts_with_rows_that_hold_whole_vectors_or_not(other, width):
    rng = np.random.default_rng(0)
    a, b = rng.random((5, 3, 8), "float32"), np.asarray(rng.random(other, "float32"))
    x, y = opsmith.to_tensor(a)[..., :width], opsmith.to_tensor(b)
    y, b = (y[..., :width], b[..., :width]) if other[-1:] == (8,) else (y, b)
    np.testing.assert_array_equal((x * y).numpy(), a[..., :width] * b)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_conversions_round_to_even(dtype):
    """Every step starts from the largest float16, whose neighbour is infinite."""
    values = np.arange(0x7BFF, -1, -1).astype("uint16").view(dtype)
    with np.errstate(over="ignore"):
        ties = (values.astype("float64") + np.nextafter(values, dtype(np.inf)).astype("float64")).astype("float32") / 2
        np.testing.assert_array_equal(opsmith.to_tensor(-ties).astype(values.dtype).numpy(), (-ties).astype(dtype))
    np.testing.assert_array_equal(opsmith.to_tensor(values).astype("float32").numpy(), values.astype("float32"))


def test_a_group_is_one_launch_that_writes_each_power_once_and_can_be_skipped():
    def calls(place):
        def full(size, value):
            return opsmith.to_tensor(np.full(size, value, "float32"), place=place)

        sizes = 1, 0, CHUNK + 3, 6
        state = [[full(n, 1), full(n, n), full(1, 0.1), full(n, 0), full(n, 0), None] for n in sizes]
        return [[*tensors, full(1, 0.9), full(1, 0.999), None, None] for tensors in state]

    ours, theirs, device = calls("gpu"), calls("cpu"), get_backend("cuda").device
    for skip in (False, True, False):
        before = getattr(device, "launches", None)
        grouped.adam_(ours, opsmith.to_tensor(skip))
        assert before is None or device.launches == before + 1
        grouped.adam_(theirs, opsmith.to_tensor(skip, place="cpu"))
    for a, b in zip(ours, theirs, strict=True):
        for at in (0, 3, 4, 6, 7):
            np.testing.assert_allclose(a[at].numpy(), b[at].numpy(), rtol=1e-5)
    assert ours[2][6].item() == pytest.approx(0.9**3)


@pytest.mark.skipif(not ON_HARDWARE, reason="it takes 2 GiB and two billion elements")
def test_indices_have_64_bits():
    x = _C_ops.full([2**31 + 8], 1, "int8")
    x[-3] = 5
    assert (x + x)[-4:].tolist() == [2, 10, 2, 2]


def test_the_profiler_sees_launches_on_the_gpu():
    x = opsmith.ones([4])
    with opsmith.profiler.Profiler() as profile:
        (x + x).exp()
    assert [event.name for event in profile.events() if event.duration > 0] == ["add", "exp"]
