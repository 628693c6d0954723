"""What the device, in Python, shares with the machine, in compiled code."""

import enum

import numpy as np

# A device address is BASE, an allocation's number and an offset. No process has memory there, so the host crashes if
# it follows one, and an offset that strays by gigabytes still names the allocation from which it strayed.
BASE, OFFSET_BITS, ALLOCATIONS = 1 << 54, 36, 1 << 18
LARGEST = 1 << (OFFSET_BITS - 1)  # allocation, in bytes. Offsets count from the middle of their range.
SHARED_ARRAYS, SHARED_BYTES = 32, 48 << 10  # the first allocations are a kernel's arrays in shared memory
MAX_THREADS, STACK_BYTES, CONTEXT_WORDS = 1024, 64 << 10, 64  # a context is the C library's jmp_buf


def address_of(allocation):
    return BASE + (allocation << OFFSET_BITS) + LARGEST


class Fault(enum.IntEnum):
    NONE = 0
    OUT_OF_BOUNDS = 1
    HOST_MEMORY = 2
    MISALIGNED = 3
    RACE = 4
    BARRIER_APART = 5
    SHUFFLE_APART = 6


def _words(names):
    return [(name, np.int64) for name in names.split()]


# `history` has two stamps for each byte: its last write, and a read since then.
ALLOCATION = np.dtype(_words("memory size history"))
THREAD = np.dtype([*_words("status site offered source received"), ("context", np.int64, CONTEXT_WORDS)])
STATE = np.dtype(
    [
        ("value", np.uint8, 256),  # what is about to be stored. It comes first, so that kernels find it.
        *_words("kernel table blocks threads order shared_arrays constants"),  # of the launch
        *_words("stacks mapped mapped_bytes"),  # the host memory that a kernel may touch, beside its constants
        *_words("block thread has_fenced has_acquired"),
        *_words("epoch block_epoch launch_epoch"),  # an epoch is the time between two barriers of one block
        *_words("fault address size is_write rival"),
        ("scheduler", np.int64, CONTEXT_WORDS),
        ("thread_states", THREAD, MAX_THREADS),
        ("allocations", ALLOCATION, ALLOCATIONS),
    ]
)
