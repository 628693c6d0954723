"""Checks each load, store and atomic update that a kernel makes.

A race needs no unlucky order to show: every byte has stamps of who last wrote and read it, and in which epoch.
"""

from tests.cuda.emulator.machine.primitives import EXITED, export, helper, raw_bytes, state, suspend, words
from tests.cuda.emulator.machine.state import ALLOCATIONS, BASE, LARGEST, MAX_THREADS, OFFSET_BITS, STACK_BYTES, Fault

READ, WRITE, ATOMIC = range(3)
# A stamp is an epoch, a flag for an atomic update, and a thread or SEVERAL.
SEVERAL, THREAD_MASK, ATOMIC_FLAG, EPOCH_SHIFT = MAX_THREADS, 2 * MAX_THREADS - 1, 2 * MAX_THREADS, 12


@helper
def stop(fault, address, size, access):
    """Ends the launch: the scheduler resumes no thread after this."""
    s = state()
    s.fault, s.address, s.size, s.is_write = fault.value, address, size, access != READ
    suspend(EXITED, 0)


@helper
def is_on_device(address):
    return BASE <= address < BASE + (ALLOCATIONS << OFFSET_BITS)


@helper
def require_host_access(address, size, access):
    s = state()
    if s.stacks <= address < s.stacks + MAX_THREADS * STACK_BYTES or s.mapped <= address < s.mapped + s.mapped_bytes:
        return
    at = s.constants
    while access == READ and words(at)[0]:
        if words(at)[0] <= address <= words(at)[1] - size:
            return
        at += 16
    stop(Fault.HOST_MEMORY, address, size, access)


@helper
def locate(address, size, alignment, access):
    """The host's address of some device memory, its stamps, and the first epoch whose stamps still count."""
    s = state()
    number, offset = (address - BASE) >> OFFSET_BITS, (address & (2 * LARGEST - 1)) - LARGEST
    allocation = s.allocations[number]
    if not 0 <= offset <= allocation.size - size:
        stop(Fault.OUT_OF_BOUNDS, address, size, access)
    if offset & (alignment - 1):
        stop(Fault.MISALIGNED, address, size, access)
    since = s.block_epoch if number < s.shared_arrays else s.launch_epoch
    return allocation.memory + offset, words(allocation.history + 16 * offset), since


@helper
def is_concurrent(stamp, since):
    """Whether nothing orders the stamped access before the running thread's."""
    s, epoch = state(), stamp >> EPOCH_SHIFT
    if epoch < since:
        return False
    if epoch < s.block_epoch:
        return not s.has_acquired
    return epoch == s.epoch and stamp & THREAD_MASK != s.thread


@helper
def race(stamp, address, size, access):
    s = state()
    s.rival = stamp & THREAD_MASK if stamp >> EPOCH_SHIFT >= s.block_epoch else -1
    stop(Fault.RACE, address, size, access)


@helper
def stamped_bytes(size):
    """Where the stamps of an access lie. A word has those of its first byte, which saves most of the time."""
    return range(0, 2 * size, 2 if size & 3 else 8)


@helper
def own_stamp():
    return state().epoch << EPOCH_SHIFT | state().thread


@export("emulator.load", "int64(int64, int64, int64)")
def load(address, size, alignment):
    """Where to read from."""
    if not is_on_device(address):
        require_host_access(address, size, READ)
        return address
    place, stamps, since = locate(address, size, alignment, READ)
    if size == 8 and words(place)[0] == state().table:  # every thread has noted it here, for when it fails
        return place
    for at in stamped_bytes(size):
        written, read = stamps[at], stamps[at + 1]
        if is_concurrent(written, since) and read != own_stamp():
            race(written, address, size, READ)
        stamps[at + 1] = read & ~THREAD_MASK | SEVERAL if is_concurrent(read, since) else own_stamp()
    return place


@export("emulator.store", "void(int64, int64, int64)")
def store(address, size, alignment):
    """Stores `state().value`. Threads may all store one value, as they do to raise a flag."""
    value, place = state().value, address
    if is_on_device(address):
        place, stamps, since = locate(address, size, alignment, WRITE)
        changes = False
        for at in range(size):
            changes |= raw_bytes(place)[at] != value[at]
        for at in stamped_bytes(size):
            written, read = stamps[at], stamps[at + 1]
            if changes and is_concurrent(written, since):
                race(written, address, size, WRITE)
            if changes and is_concurrent(read, since):
                race(read, address, size, WRITE)
            if is_concurrent(written, since):  # it stores what another has, and so may read that back
                stamps[at], stamps[at + 1] = written & ~THREAD_MASK | SEVERAL, own_stamp()
            else:
                stamps[at] = own_stamp()
    else:
        require_host_access(address, size, WRITE)
    for at in range(size):
        raw_bytes(place)[at] = value[at]


@export("emulator.atomic", "int64(int64, int64)")
def atomic(address, size):
    """Where to make an atomic update. One that follows a fence orders the block after those that have run."""
    s = state()
    if not is_on_device(address):
        stop(Fault.HOST_MEMORY, address, size, ATOMIC)
    place, stamps, since = locate(address, size, size, ATOMIC)
    for at in stamped_bytes(size):
        written, read = stamps[at], stamps[at + 1]
        if is_concurrent(written, since) and not written & ATOMIC_FLAG:
            race(written, address, size, ATOMIC)
        if is_concurrent(read, since):
            race(read, address, size, ATOMIC)
        stamps[at] = written & ~THREAD_MASK | SEVERAL if is_concurrent(written, since) else own_stamp() | ATOMIC_FLAG
    s.has_acquired |= s.has_fenced
    return place


@export("emulator.claim", "int64(int64, int64)")
def claim(address, size):
    """Where to compare and swap. It has no stamp, since every thread reads the error record that one may claim."""
    if not is_on_device(address):
        stop(Fault.HOST_MEMORY, address, size, ATOMIC)
    return locate(address, size, size, ATOMIC)[0]


@export("nvvm.membar.gl", "void()")
def fence():
    state().has_fenced = True
