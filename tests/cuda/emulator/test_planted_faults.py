"""The emulator catches each kind of fault, and passes the same kernel without it."""

import signal
import subprocess
import sys

import numpy as np
import pytest

import opsmith
from opsmith.runtime import Context, gpu, kernel, prange
from opsmith.runtime.backend import get_backend
from opsmith.runtime.core.meta import Layout
from opsmith.runtime.tensor import new_tensor
from tests.cuda.emulator import is_emulated
from tests.cuda.emulator.device import KernelFault

pytestmark = pytest.mark.skipif(not is_emulated(), reason="it needs --device emulator")
X = np.arange(1024, dtype="float32")
unchecked = kernel(backend="cuda", check_bounds=False)


def run(function, *numbers, x=None, blocks=4):
    """The `out` of `function(x, *numbers, out)`, which starts as zeros."""
    context, x = Context("cuda"), opsmith.to_tensor(X) if x is None else x
    given, out = context.parameter(x), context.scratch(X.shape, X.dtype)
    context.fill(out, 0)
    context.launch(function, given, *numbers, out=out, blocks=blocks)
    return get_backend("cuda").prepare(context.finish([out]))(x)[0].numpy()


@unchecked
def reverse_tiles(x, before_reading, before_writing, shift, out):
    tile, own = gpu.shared(256, x[0]), gpu.thread_index()
    for start in gpu.blocks(len(x) // 256):
        tile[own + shift] = x[start * 256 + own]
        if before_reading:
            gpu.syncthreads()
        out[start * 256 + own] = tile[255 - own]
        if before_writing:
            gpu.syncthreads()


def test_a_missing_barrier():
    assert (run(reverse_tiles, True, True, 0, blocks=2) == X.reshape(4, 256)[:, ::-1].ravel()).all()
    for barriers in ((False, True), (True, False)):
        with pytest.raises(KernelFault, match=r"reverse_tiles .* of a shared array of 1024, in a race with thread"):
            run(reverse_tiles, *barriers, 0, blocks=2)


def test_a_write_beyond_a_shared_array():
    with pytest.raises(KernelFault, match=r"thread 255 .* writes 4 bytes at offset 1024 of a shared array of 1024"):
        run(reverse_tiles, True, True, 1)


@unchecked
def move(x, source, target, out):
    for i in prange(len(x)):
        out[i + target] = x[i + source]


@pytest.mark.parametrize(
    ("source", "target", "deed"),
    [
        (0, 1, "thread 255 of block 3 writes 4 bytes at offset 4096"),
        (0, 1 << 30, "writes 4 bytes at offset 42949"),
        (1, 0, "thread 255 of block 3 reads 4 bytes at offset 4096"),
    ],
)
def test_an_access_out_of_bounds(source, target, deed):
    assert (run(move, 0, 0) == X).all()
    with pytest.raises(KernelFault, match=f"{deed}.* of an allocation of 4096, out of bounds"):
        run(move, source, target)


def test_a_write_from_one_scratch_buffer_into_the_next():
    context = Context("cuda")
    first, second, third = (context.scratch(X.shape, X.dtype) for _ in range(3))
    for buffer in (first, second, third):
        context.fill(buffer, 1)
    context.launch(move, first, 0, 1, out=second)
    context.launch(move, third, 0, 0, out=first)
    context.launch(move, second, 0, 0, out=third)
    with pytest.raises(KernelFault, match="out of bounds"):
        get_backend("cuda").prepare(context.finish([]))()


@unchecked
def total(x, is_atomic, first_only, out):
    for i in prange(len(x)):
        if is_atomic:
            gpu.atomic_add(out, 0, x[i])
        elif gpu.thread_index() == 0 or not first_only:
            out[0] += x[i] + 1


def test_a_race():
    assert run(total, True, False)[0] == X.sum()
    assert run(total, False, True, blocks=1)[0] == (X[::256] + 1).sum()
    with pytest.raises(KernelFault, match="in a race with thread"):
        run(total, False, False, blocks=1)
    with pytest.raises(KernelFault, match="in a race with another block"):
        run(total, False, True)


@unchecked
def tell(x, is_atomic, first, waits, out):
    """Thread 0 reads what the threads from `first` on have written."""
    own = gpu.thread_index()
    if own >= first and is_atomic:
        gpu.atomic_add(out, 1, x[1])
    elif own >= first:
        out[1] = 1
    if waits:
        gpu.syncthreads()
    nothing = gpu.shuffle(x[0], 0)
    if own == 0:
        out[0] = out[1] + nothing


@pytest.mark.parametrize(("is_atomic", "first", "expected"), [(False, 1, 1), (True, 0, 256)])
def test_a_read_of_what_many_threads_write(is_atomic, first, expected):
    assert run(tell, is_atomic, first, True, blocks=1)[0] == expected
    for _ in range(100):  # in any order
        with pytest.raises(KernelFault, match="in a race with"):
            run(tell, is_atomic, first, False, blocks=1)


@unchecked
def meet(x, skip_barrier, other_barrier, other_shuffle, out):
    own = gpu.thread_index()
    if own == other_shuffle:
        out[own] = gpu.shuffle(x[own], 0)
    else:
        out[own] = gpu.shuffle(x[own], own + 1)
    if own == other_barrier:
        gpu.syncthreads()
        out[own] = 0
    elif own != skip_barrier:
        gpu.syncthreads()


def test_threads_that_do_not_meet():
    assert (run(meet, -1, -1, -1, blocks=1)[:256] == np.roll(X[:256].reshape(8, 32), -1, 1).ravel()).all()
    for strays, place in [((70, -1, -1), "barrier"), ((-1, 70, -1), "barrier"), ((-1, -1, 70), "shuffle")]:
        with pytest.raises(KernelFault, match=f"thread 70 of block 0 does not reach the {place}"):
            run(meet, *strays, blocks=1)


@unchecked
def raises_before_a_barrier(x, out):
    if x[gpu.thread_index()] == 70:
        raise ValueError("seventy")
    out[gpu.thread_index()] = gpu.block_sum(x[0])


def test_a_thread_that_raises_is_not_missed_at_the_barrier():
    with pytest.raises(ValueError, match="seventy"):
        run(raises_before_a_barrier, blocks=1)


@unchecked
def arrivals(x, out):
    place = gpu.atomic_add(out, 0, x[1])
    if place < 1023:
        out[int(place) + 1] = gpu.block_index() * 256 + gpu.thread_index()


def test_the_order_of_lanes_warps_and_blocks_varies():
    firsts = [int(run(arrivals)[1]) for _ in range(12)]
    for part in (lambda i: i % 32, lambda i: i % 256 // 32, lambda i: i // 256):
        assert len(set(map(part, firsts))) > 1


def posing_as_device_memory(address):
    return new_tensor(Layout.of(X.shape, opsmith.float32, None, "cuda"), opsmith.ones([1])._storage, address)


def test_a_kernel_that_touches_the_hosts_memory():
    with pytest.raises(KernelFault, match="reads 4 bytes of the host's memory"):
        run(move, 0, 0, x=posing_as_device_memory(X.ctypes.data))


def test_misaligned_and_freed_memory():
    larger = opsmith.ones([2000])
    with pytest.raises(KernelFault, match="misaligned"):
        run(move, 0, 0, x=posing_as_device_memory(larger._address + 2))
    device = get_backend("cuda").device
    with pytest.raises(KernelFault, match="a freed allocation"):
        device.download(device.allocate(8)[1], 1, opsmith.int64)


def test_the_host_crashes_if_it_touches_device_memory():
    script = "import ctypes, opsmith; x = opsmith.to_tensor([1], place='gpu'); print(x.tolist(), flush=True); "
    script += "ctypes.string_at(x._address, 4)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.returncode) == ("[1]\n", -signal.SIGSEGV)
