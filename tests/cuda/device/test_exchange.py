"""DLPack and the CUDA array interface, for tensors on the GPU."""

import numpy as np
import pytest

import opsmith
from opsmith.runtime.backend import gpu_backend
from opsmith.runtime.cuda.device import is_simulated


def matrix(dtype="float32"):
    return opsmith.to_tensor([[1, 2, 3], [4, 5, 6]], dtype, "gpu")


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int8"])
@pytest.mark.parametrize("export", [lambda x: x, opsmith.to_dlpack])
def test_a_round_trip_shares_the_memory(dtype, export):
    opsmith.set_device("cpu")
    x = matrix(dtype)
    back = opsmith.from_dlpack(export(x.t()[1:]))
    assert x.__dlpack_device__() == (2, 0) and (back.place, back.dtype) == (x.place, x.dtype)
    back.zero_()
    assert x.tolist() == [[1, 0, 0], [4, 0, 0]] and x.inplace_version == 1


def test_it_copies_on_request():
    x = matrix()
    assert opsmith.from_dlpack(x, copy=True).data_ptr() != x.data_ptr()
    assert opsmith.from_dlpack(x[::-1]).tolist() == x.tolist()[::-1]
    assert opsmith.from_dlpack(x[:0]).place == opsmith.from_dlpack(np.ones(2), device="gpu").place == x.place
    assert np.asarray(opsmith.from_dlpack(x, device="cpu"), copy=False).tolist() == x.tolist()
    assert np.from_dlpack(x, device="cpu").tolist() == x.tolist()
    with pytest.raises(BufferError, match="copy=False"):
        opsmith.from_dlpack(x, device="cpu", copy=False)
    with pytest.raises(BufferError, match="only as a copy"):
        x.__dlpack__(dl_device=(1, 0), copy=False)
    with pytest.raises((BufferError, RuntimeError), match="device"):
        np.from_dlpack(x)


@pytest.mark.parametrize(("stream", "waits"), [(None, [(0, 0)]), (1, [(0, 0)]), (2, [(0, 2)]), (-1, [])])
def test_the_consumers_stream_waits_for_ours(stream, waits, monkeypatch):
    seen = []
    monkeypatch.setattr(gpu_backend().device, "order_streams", lambda *streams: seen.append(streams))
    matrix().__dlpack__(stream=stream)
    assert seen == waits
    with pytest.raises(ValueError, match="stream must be"):
        matrix().__dlpack__(stream=0)


def test_the_array_interface_describes_only_gpu_tensors():
    x = matrix().t()
    interface = x.__cuda_array_interface__
    assert (interface["data"][0], interface["strides"], interface["typestr"]) == (x.data_ptr(), (4, 12), "<f4")
    assert not hasattr(x.cpu(), "__cuda_array_interface__")


@pytest.mark.skipif(is_simulated(), reason="CuPy needs a real GPU")
def test_cupy_shares_memory_both_ways():
    import cupy

    theirs, ours = cupy.arange(3.0), matrix()
    opsmith.from_dlpack(theirs).scale_(2.0)
    cupy.from_dlpack(ours)[0] = 0
    assert theirs.tolist() == [0, 2, 4] and ours.tolist() == cupy.asarray(ours).tolist() == [[0, 0, 0], [4, 5, 6]]
