"""Runs a grid, block after block. Each thread is a coroutine, which runs until its next barrier or shuffle."""

from tests.cuda.emulator.machine.primitives import (
    AT_BARRIER,
    AT_SHUFFLE,
    EXITED,
    NEW,
    READY,
    export,
    helper,
    raw_bytes,
    start,
    state,
    suspend,
    switch,
)
from tests.cuda.emulator.machine.state import MAX_THREADS, STACK_BYTES, Fault

WARP = 32


@export("emulator.register", "int32(int32)")
def register(which):
    s = state()
    return (s.thread, s.threads, s.block, s.blocks, s.thread % WARP, WARP)[which]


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
                start(s.scheduler.ctypes.data, top, s.kernel, s.table)
                stacks_taken += thread.status != EXITED
            elif status == READY:
                switch(s.scheduler.ctypes.data, thread.context.ctypes.data)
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
