"""DLPack and the CUDA array interface, for tensors on the GPU."""

import ctypes
import gc
import sys
import weakref

import numpy as np
import pytest

import opsmith
from opsmith.runtime.backend import gpu_backend
from opsmith.tensor import capsules
from tests.conformance.devices import ON_HARDWARE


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


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[::-1, 1:], lambda x: x[1, 1], lambda x: x[:1, :1]])
@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_no_array_points_at_the_device(view, max_version):
    """A traceback that prints its locals would read such an array, which ends the process."""
    x, addresses = matrix(), []
    part = view(x)

    def note_arrays(frame, event, result):
        arrays = [value for value in (result, *frame.f_locals.values()) if isinstance(value, np.ndarray)]
        addresses.extend(array.__array_interface__["data"][0] for array in arrays)

    sys.setprofile(note_arrays)
    try:
        back = opsmith.from_dlpack(part.__dlpack__(max_version=max_version, copy=False))
    finally:
        sys.setprofile(None)
    assert addresses and not [address for address in addresses if 0 <= address - x.data_ptr() < 24]
    assert back.data_ptr() == part.data_ptr() and back.tolist() == part.tolist()


def header(capsule):
    return capsules._Versioned.from_address(capsules._pointer(capsule, b"dltensor_versioned"))


@pytest.mark.parametrize(
    ("step", "options", "flags"),
    [(1, {}, 0), (1, {"copy": True}, 2), (1, {"dl_device": (1, 0)}, 2), (-1, {}, 3), (-1, {"copy": False}, 0)],
)
def test_a_capsule_says_whether_it_is_a_copy(step, options, flags):
    """DLPack's flag 1 is READ_ONLY, and 2 is IS_COPIED."""
    capsule = matrix()[::step].__dlpack__(max_version=(1, 0), **options)
    assert header(capsule).flags == flags


def test_another_librarys_offset_and_flags_are_heeded():
    def foreign(offset, flags=0):
        capsule = matrix()[0, :2].__dlpack__(max_version=(1, 0))
        managed = header(capsule)
        managed.flags, managed.tensor.byte_offset = flags, offset
        managed.tensor.strides = ctypes.POINTER(ctypes.c_int64)()
        return capsule

    assert opsmith.from_dlpack(foreign(8)).tolist() == opsmith.from_dlpack(foreign(8, 1), copy=True).tolist() == [3, 4]
    with pytest.raises(BufferError, match="read-only"):
        opsmith.from_dlpack(foreign(0, 1))
    with pytest.raises(BufferError, match="misaligned"):
        opsmith.from_dlpack(foreign(1), copy=True)


def test_a_capsule_keeps_the_memory_for_as_long_as_it_lives():
    x = matrix()
    x._storage.block = holder = type("Holder", (), {"block": x._storage.block})()
    is_held, capsule = weakref.ref(holder), opsmith.to_dlpack(x)
    del x, holder
    gc.collect()
    assert is_held()
    del capsule
    gc.collect()
    assert not is_held()


def test_reading_a_tensor_waits_once(monkeypatch):
    x, device, waits = matrix(), gpu_backend().device, []
    download = device.download
    monkeypatch.setattr(device, "download", lambda *arguments: waits.append(arguments) or download(*arguments))
    assert x.numpy().sum() == 21 and len(waits) == 1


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


@pytest.mark.skipif(not ON_HARDWARE, reason="CuPy needs a real GPU")
def test_cupy_shares_memory_both_ways():
    import cupy

    theirs, ours = cupy.arange(3.0), matrix()
    opsmith.from_dlpack(theirs).scale_(2.0)
    cupy.from_dlpack(ours)[0] = 0
    assert theirs.tolist() == [0, 2, 4] and ours.tolist() == cupy.asarray(ours).tolist() == [[0, 0, 0], [4, 5, 6]]
