"""Runs a grid, and checks each access to memory. Numba compiles all of it.

Blocks run one after another. A block's threads are coroutines, each of which runs until its next barrier or shuffle.
A race needs no unlucky order to show: every byte has stamps of who last wrote and read it, and in which epoch.
"""

from llvmlite import ir
from numba import cfunc, from_dtype, njit, types
from numba.extending import intrinsic

from tests.cuda.emulator.state import ALLOCATIONS, BASE, LARGEST, MAX_THREADS, OFFSET_BITS, STACK_BYTES, STATE, Fault

WARP = 32
NEW, READY, AT_SHUFFLE, AT_BARRIER, EXITED = range(5)
READ, WRITE, ATOMIC = range(3)
# A stamp is an epoch, a flag for an atomic update, and a thread or SEVERAL.
SEVERAL, THREAD_MASK, ATOMIC_FLAG, EPOCH_SHIFT = MAX_THREADS, 2 * MAX_THREADS - 1, 2 * MAX_THREADS, 12

EXPORTS = {}
_switch = types.ExternalFunction("emulator.switch", types.void(types.int64, types.int64))
_start = types.ExternalFunction("emulator.start", types.void(*[types.int64] * 4))
helper = njit(forceinline=True, error_model="numpy", _nrt=False)


def export(symbol, signature):
    """Kernels call the function by this name, once it is compiled."""

    def register(function):
        EXPORTS[symbol] = lambda: cfunc(signature, cache=True, error_model="numpy", _nrt=False)(function)
        return function

    return register


def _pointer_to(element):
    def cast(typing, address):
        def emit(context, builder, signature, values):
            return builder.inttoptr(values[0], context.get_value_type(signature.return_type))

        return types.CPointer(element)(types.int64), emit

    return intrinsic(cast)


words, raw_bytes = _pointer_to(types.int64), _pointer_to(types.uint8)


@intrinsic
def state(typing):
    """The record at the symbol `emulator.state`, whose address must not be compiled into cached code."""
    kind, name = from_dtype(STATE), "emulator.state"

    def emit(context, builder, *_):
        variable = builder.module.globals.get(name) or ir.GlobalVariable(builder.module, ir.IntType(8), name)
        return builder.bitcast(variable, context.get_value_type(kind))

    return kind(), emit


@helper
def suspend(status, site):
    s = state()
    thread = s.thread_states[s.thread]
    thread.status, thread.site = status, site
    _switch(thread.context.ctypes.data, s.scheduler.ctypes.data)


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
    for at in stamped_bytes(size):
        written, read = stamps[at], stamps[at + 1]
        if is_concurrent(written, since) and written & THREAD_MASK != SEVERAL:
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
            stamps[at] = written & ~THREAD_MASK | SEVERAL if is_concurrent(written, since) else own_stamp()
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
        if not is_concurrent(written, since):
            stamps[at] = own_stamp() | ATOMIC_FLAG
    s.has_acquired |= s.has_fenced
    return place


@export("emulator.claim", "int64(int64, int64)")
def claim(address, size):
    """Where to compare and swap. It has no stamp, since every thread reads the error record that one may claim."""
    if not is_on_device(address):
        stop(Fault.HOST_MEMORY, address, size, ATOMIC)
    return locate(address, size, size, ATOMIC)[0]


@export("emulator.register", "int32(int32)")
def register(which):
    s = state()
    return (s.thread, s.threads, s.block, s.blocks, s.thread % WARP, WARP)[which]


@export("nvvm.membar.gl", "void()")
def fence():
    state().has_fenced = True


@export("nvvm.barrier0", "void(int64)")
def barrier(site):
    suspend(AT_BARRIER, site)


@export("emulator.shuffle", "int32(int64, int32, int32, int32)")
def shuffle(site, mode, value, operand):
    s = state()
    thread, lane, operand = s.thread_states[s.thread], s.thread % WARP, operand & (WARP - 1)
    source = (operand, lane - operand, lane + operand, lane ^ operand)[mode]
    thread.offered, thread.source = value, s.thread - lane + (source if 0 <= source < WARP else lane)
    suspend(AT_SHUFFLE, site)
    return thread.received


@helper
def are_together(first, last, status, ignored):
    """Whether these threads all wait in one place, but for those with the status `ignored`."""
    s, site = state(), -1
    for index in range(first, last):
        thread = s.thread_states[index]
        if thread.status == ignored:
            continue
        if thread.status != status or site not in (-1, thread.site):
            s.thread = index
            return False
        site = thread.site
    return True


@helper
def any_has(first, last, status):
    for index in range(first, last):  # noqa: SIM110
        if state().thread_states[index].status == status:
            return True
    return False


@helper
def release(first, last):
    for index in range(first, last):
        if state().thread_states[index].status != EXITED:
            state().thread_states[index].status = READY


@helper
def run_warp(first, last, stacks_taken):
    """Run until each thread has exited or reached a barrier. One that exits at once leaves its stack to the next."""
    s = state()
    while True:
        for turn in range(WARP):
            s.thread = first + (turn ^ (s.order & (WARP - 1)))
            if s.thread >= last:
                continue
            thread = s.thread_states[s.thread]
            status, thread.status = thread.status, EXITED  # unless it comes back to say otherwise
            if status == NEW:
                top = s.stacks + (stacks_taken + 1) * STACK_BYTES - stacks_taken % 64 * 192  # apart in the CPU's cache
                _start(s.scheduler.ctypes.data, top, s.kernel, s.table)
                stacks_taken += thread.status != EXITED
            elif status == READY:
                _switch(s.scheduler.ctypes.data, thread.context.ctypes.data)
            if s.fault:
                return stacks_taken
        if not any_has(first, last, AT_SHUFFLE):
            return stacks_taken
        if not are_together(first, last, AT_SHUFFLE, EXITED):
            s.fault = Fault.SHUFFLE_APART.value
            return stacks_taken
        for index in range(first, last):
            thread = s.thread_states[index]
            is_there = thread.source < last and s.thread_states[thread.source].status == AT_SHUFFLE
            thread.received = s.thread_states[thread.source].offered if is_there else -1
        release(first, last)


@helper
def run_block():
    s, stacks_taken = state(), 0
    s.block_epoch, s.has_fenced, s.has_acquired = s.epoch + 1, False, False
    for number in range(s.shared_arrays):
        for at in range(s.allocations[number].size):
            raw_bytes(s.allocations[number].memory)[at] = 0xFF  # NaN or -1
    for index in range(s.threads):
        s.thread_states[index].status = NEW
    while True:
        s.epoch += 1
        for turn in range(MAX_THREADS // WARP):
            first = (turn ^ (s.order >> 5 & 31)) * WARP
            if first < s.threads and not s.fault:
                stacks_taken = run_warp(first, min(first + WARP, s.threads), stacks_taken)
        if s.fault or not any_has(0, s.threads, AT_BARRIER):
            return
        if not are_together(0, s.threads, AT_BARRIER, NEW):
            s.fault = Fault.BARRIER_APART.value
            return
        release(0, s.threads)


@export("emulator.run", "void()")
def run():
    """The bits of `order` permute the lanes of a warp, the warps of a block, and the blocks."""
    s = state()
    s.fault, s.launch_epoch = 0, s.epoch + 1
    for turn in range(s.blocks):
        s.block = ((s.order >> 11) + (-turn if s.order >> 10 & 1 else turn)) % s.blocks
        run_block()
        if s.fault:
            return
