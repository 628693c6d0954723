import gc
import weakref

import numpy as np
import pytest

import opsmith
from opsmith.runtime import ALL_DTYPES
from opsmith.utils import dlpack

WAYS_BACK = [
    lambda tensor: opsmith.from_numpy(np.asarray(tensor)),
    lambda tensor: opsmith.from_numpy(np.from_dlpack(tensor)),
    lambda tensor: dlpack.from_dlpack(dlpack.to_dlpack(tensor)),
    opsmith.from_dlpack,
]


@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_memory_is_shared_all_the_way_round(dtype):
    base = np.arange(24).reshape(4, 6).astype(dtype.numpy)
    for array in (base, base.T, base[1:, ::2], base[2, 3, ...], base[:0]):
        tensor = opsmith.from_numpy(array)
        for other in (tensor, opsmith.from_dlpack(tensor), opsmith.from_dlpack(opsmith.to_dlpack(tensor))):
            np.testing.assert_array_equal(np.asarray(other), array, strict=True)
            assert not array.size or other.data_ptr() == array.ctypes.data


def test_writes_show_on_both_sides_except_in_a_copy():
    array = np.zeros(3, "float32")
    tensor, copied = opsmith.from_dlpack(array), opsmith.from_dlpack(array, copy=True)
    snapshots = tensor.numpy(), np.from_dlpack(tensor, copy=True)
    tensor.add_(opsmith.ones([3]))
    array[0] = 5
    assert tensor.tolist() == np.from_dlpack(tensor).tolist() == array.tolist() == [5, 1, 1]
    assert not np.any([copied.numpy(), *snapshots])


def test_negative_strides_are_exported_in_place_only_on_demand():
    array = np.arange(4.0)[::-1]
    tensor = opsmith.from_numpy(array)
    assert np.from_dlpack(tensor).strides == (8,) and np.from_dlpack(tensor).tolist() == [3, 2, 1, 0]
    assert np.shares_memory(np.from_dlpack(tensor, copy=False), array)
    assert opsmith.from_dlpack(tensor).data_ptr() == tensor.data_ptr()
    with pytest.raises(ValueError, match="read-only"):
        np.from_dlpack(tensor)[0] = 1


@pytest.mark.parametrize("take", [opsmith.from_numpy, opsmith.from_dlpack])
def test_the_source_lives_exactly_as_long_as_it_is_used(take):
    array = np.ones(5)
    watch, capsule = weakref.ref(array), opsmith.to_dlpack(take(array))
    del array
    gc.collect()
    assert watch() is not None
    del capsule
    assert watch() is None


def test_exported_memory_stays_out_of_the_pool():
    array = np.from_dlpack(opsmith.ones([1 << 16]))
    opsmith.zeros([1 << 16])
    assert array.all()


@pytest.mark.parametrize("take", [opsmith.from_numpy, opsmith.from_dlpack])
def test_two_tensors_on_one_array_know_that_they_overlap(take):
    array = np.ones(100, "float32")
    take(array[1:]).add_(take(array[:-1]))
    assert array.tolist() == [1] + [2] * 99


@pytest.mark.parametrize("way_back", WAYS_BACK)
def test_autograd_sees_a_write_through_a_tensor_that_came_back(way_back):
    x, w = opsmith.ones([3]), opsmith.to_tensor([1.0, 2, 3], stop_gradient=False)
    y = x * w
    way_back(x).add_(opsmith.ones([3]))
    with pytest.raises(RuntimeError, match="changed in place"):
        y.backward()


def product(x):
    w = opsmith.ones(x.shape)
    w.stop_gradient = False
    return w, x * w


@pytest.mark.parametrize("size", [4, 1 << 21])
@pytest.mark.parametrize("take", [opsmith.from_numpy, opsmith.from_dlpack])
def test_autograd_sees_a_write_to_an_array_that_came_in(take, size):
    array = np.arange(size + 1, dtype="float32")
    w, y = product(take(array)[:-1])
    array[-1] = -1  # which is no part of it
    y.backward(retain_graph=True)
    assert np.array_equal(w.grad.numpy(), array[:-1])
    array[:2] = 1, 0
    with pytest.raises(RuntimeError, match="changed in place"):
        y.backward()


@pytest.mark.parametrize("give", [np.asarray, np.from_dlpack])
@pytest.mark.parametrize("when", ["before", "after", "briefly"])
@pytest.mark.parametrize("wrap", [lambda f: f, opsmith.jit.to_static], ids=["eager", "traced"])
def test_autograd_sees_a_write_to_a_tensor_that_went_out(give, when, wrap):
    x, w = opsmith.ones([3]) * opsmith.ones([3]), opsmith.to_tensor([1.0, 2, 3], stop_gradient=False)
    multiply = wrap(lambda x, w: x * w)
    array = give(x)[1:] if when == "before" else None
    y = multiply(x, w)
    array = give(x)[1:] if array is None else array
    y.backward(retain_graph=True)
    array[0] = 5
    later = multiply(x, w)
    if when == "briefly":
        del array
    with pytest.raises(RuntimeError, match="changed in place"):
        y.backward()
    later.backward()
    assert w.grad.tolist() == [2, 6, 2]


def test_an_import_that_spans_two_others_overlaps_both():
    array = np.ones(100, "float32")
    first, second = opsmith.from_dlpack(array[:10]), opsmith.from_dlpack(array[10:99])
    opsmith.from_dlpack(array)[11:].add_(second)
    assert array.tolist() == [1] * 11 + [2] * 89 and first.tolist() == [1] * 10


def test_what_cannot_be_shared_is_refused_or_copied_on_request():
    frozen = np.broadcast_to(np.arange(2.0), (2, 2))
    misaligned = np.zeros(17, np.uint8)[1:].view(np.float64)
    for array, why in [(frozen, "read-only"), (misaligned, "misaligned")]:
        with pytest.raises(ValueError, match=why):
            opsmith.from_numpy(array)
        with pytest.raises(BufferError, match=why):
            opsmith.from_dlpack(array)
        assert opsmith.from_dlpack(array, copy=True).tolist() == array.tolist()
    with pytest.raises(ValueError, match="byte order"):
        opsmith.from_numpy(np.ones(2, np.dtype("f4").newbyteorder()))
    with pytest.raises(TypeError, match="uint32"):
        opsmith.from_dlpack(np.ones(2, np.uint32))
    with pytest.raises(TypeError, match="list"):
        opsmith.from_dlpack([1.0])
    with pytest.raises(BufferError, match="detach"):
        np.from_dlpack(opsmith.to_tensor([1.0], stop_gradient=False))
    opsmith.from_dlpack(capsule := opsmith.to_dlpack(opsmith.ones([1])))
    with pytest.raises(ValueError, match="only once"):
        opsmith.from_dlpack(capsule)


def test_to_and_devices():
    x = opsmith.ones([2])
    assert x.to("cpu") is x.cpu() is x.to(opsmith.set_device("cpu"), "float32", True) is x
    assert x.to(opsmith.float64).dtype == x.to(opsmith.ones([1], "float64")).dtype == x.to(dtype=np.float64).dtype
    assert x.to("int32").dtype == "int32" and x.to(copy=True) is not x and opsmith.get_device() == "cpu"
    for call in (x.to, opsmith.set_device):
        with pytest.raises(ValueError, match="tpu:0"):
            call("tpu:0")


def test_copy_keeps_a_leaf_a_leaf_and_a_history_true():
    leaf, source = (opsmith.to_tensor(data, stop_gradient=False) for data in ([1.0, 2.0], [5.0]))
    assert leaf.copy_(source).tolist() == [5, 5] and leaf.is_leaf
    (leaf * 2).copy_(source).sum().backward()
    assert leaf.grad.tolist() == [0, 0] and source.grad.tolist() == [2]
    with pytest.raises(ValueError, match="broadcast"):
        source.copy_(leaf)


def test_an_array_on_a_tensor_can_be_made_writable_again():
    tensor = opsmith.zeros([2])
    array = np.asarray(tensor)
    array.setflags(write=False)
    array.setflags(write=True)
    array[0] = 1
    assert tensor.tolist() == [1, 0]
