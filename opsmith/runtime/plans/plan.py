"""A plan: the launches that compute one op, a group of ops or a program, for known shapes."""

from __future__ import annotations

import bisect
import collections
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

from opsmith.runtime.dtypes import DType
from opsmith.runtime.plans.buffer import Buffer, Number, Pointer, Slot
from opsmith.runtime.plans.marks import Elementwise, Kernel

WORKSPACE_BYTES = 4 << 20  # of the `workspace` that a CPU kernel may ask for
L = TypeVar("L", bound="Launch")
_size = operator.itemgetter(0)


@dataclass(frozen=True, slots=True)
class PerTensor:
    """A one-element operand of a sweep: read before the first element, and written after the last."""

    buffer: Buffer


class Normalization(NamedTuple):
    """`(x - mean) / sqrt(variance + epsilon) * scale + shift`, with a number for each channel."""

    mean: Buffer
    variance: Buffer
    scale: Buffer | None
    shift: Buffer | None
    epsilon: float


class Epilogue(NamedTuple):
    """What a program does next to a product's result, in this order."""

    bias: Buffer | None = None
    norm: Normalization | None = None
    residual: Buffer | None = None
    bounds: tuple[float, float] | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Origin:
    """The call that a launch is part of. A profile shows `label`, and Ctrl-C stops a plan only between calls."""

    label: str


@dataclass(frozen=True, slots=True, eq=False)
class StructuredOp:
    """What some launches compute together, in a form that can be planned again for a part of each operand.

    `lower(ctx, *inputs, *outputs)` plans it. `axes` numbers the axes of each operand, as the letters of an einsum do.
    It may be cut along any number, and None marks an axis that it needs whole. A product has the inputs `a`, `b` and
    `bias`, and its `lower` also takes `accumulate=True`. `in_parts` plans the same as sweeps and reductions, which
    the fuser can see into. `contents` are those of its one output, if they are known.
    """

    lower: Callable[..., None]
    inputs: tuple[Buffer | None, ...]
    outputs: tuple[Buffer | None, ...]
    axes: tuple[tuple[int | None, ...], ...]
    is_product: bool = False
    in_parts: Callable[..., None] | None = None
    contents: range | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Launch:
    inputs: tuple[Any, ...]
    outputs: tuple[Any, ...]
    skips: tuple[Buffer, ...]  # it does nothing if one of these flags is set
    op_name: str
    origin: Origin
    part_of: StructuredOp | None = None

    def slots(self) -> Iterator[Slot]:
        return slots_in((self.inputs, self.outputs, self.skips))

    def writes_elementwise(self, out: Buffer) -> bool:
        """Whether it reads all of its inputs at one position before it writes there."""
        return isinstance(self, Sweep)


@dataclass(frozen=True, slots=True, kw_only=True)
class Copy(Launch):
    """From one buffer to another of the same shape, converting the dtype."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Sweep(Launch):
    """An elementwise body over buffers that all have `shape`, computing in the float type `real`."""

    body: Elementwise
    shape: tuple[int, ...]
    real: DType


@dataclass(frozen=True, slots=True, kw_only=True)
class Reduce(Launch):
    """The "sum", "prod", "max" or "min" of a buffer over `axes`, into one of its rank that has size 1 there.

    Long sums and products are kept in 64 bits, and divided by `divisor` before they are rounded. A NaN wins.
    """

    how: str
    axes: tuple[int, ...]
    divisor: int
    alone: Callable[[Any, Reduce], None]  # plans it in a Context, if it is fused with nothing


@dataclass(frozen=True, slots=True, kw_only=True)
class Call(Launch):
    """A `@kernel`, whose float attributes have the type `real`."""

    kernel: Kernel
    real: DType
    work: int
    blocks: int | None = None  # on a GPU
    is_pure: bool = False  # it cannot fail and writes only its outputs, so it need not run if nothing reads them


@dataclass(frozen=True, slots=True, kw_only=True)
class LibraryCall(Launch):
    """A Python function of NumPy arrays that fills the outputs, which are contiguous. `on_gpu` takes CuPy's arrays."""

    function: Callable[..., object]
    on_gpu: Callable[..., object] | None = None
    is_batched: bool = False  # threads may each call it on a part of every buffer's first axis
    work: int = 1

    def operands(self) -> list[Buffer | Number]:
        return [x for x in (*self.inputs, *self.outputs, *self.skips) if isinstance(x, (Buffer, Number))]


@dataclass(frozen=True, slots=True, kw_only=True)
class Product(Launch):
    """A batch of matrix products by a GPU's BLAS."""

    accumulate: bool


@dataclass(frozen=True, slots=True)
class Binding:
    """A parameter of a loop's body. On each turn it holds the address or the number in `outer`, or 0, plus a shift."""

    slot: Slot
    outer: Slot | None
    stride: int = 0
    table: tuple[int, ...] = ()

    @property
    def moves(self) -> bool:
        return bool(self.stride or self.table)

    def shift(self, turn: int) -> int:
        return turn * self.stride + (self.table[turn] if self.table else 0)


@dataclass(frozen=True, slots=True, kw_only=True)
class Loop(Launch):
    """A body that runs for the turns from `start` to `stop`, out of `count`.

    The body is closed: it reaches outer memory only through `bindings`, and what it allocates lasts for one turn.
    `inputs` and `outputs` are the outer windows that it reads and writes in all turns together.
    """

    body: Plan
    bindings: tuple[Binding, ...]
    count: int
    start: int | Number
    stop: int | Number
    shared: bool  # the turns are independent, and `workers` threads take them
    workers: int
    threads: int  # how many share a launch of the body
    memory: Slot  # holds each worker's bookkeeping and scratch; `pack_scratch` finds its size

    @property
    def bookkeeping_bytes(self) -> int:
        return (2 + len(self.bindings) // 32) * 256


@dataclass(frozen=True, slots=True)
class Plan:
    """Steps run in order; the launches of one step are independent, and go to the device together."""

    backend: str
    parameters: tuple[Slot, ...]
    steps: tuple[tuple[Launch, ...], ...]
    results: tuple[Buffer | None, ...]


def slots_in(values: Iterable[Any]) -> Iterator[Slot]:
    for value in values:
        if value.__class__ is int:  # as most of a kernel's arguments are
            continue
        if isinstance(value, (Buffer, Number)):
            yield value.slot
        elif isinstance(value, (PerTensor, Pointer)):
            yield value.buffer.slot
        elif isinstance(value, (tuple, list)):
            yield from slots_in(value)


def buffers_in(values: Iterable[object]) -> Iterator[Buffer]:
    for value in values:
        if value.__class__ is int:
            continue
        if isinstance(value, (Buffer, PerTensor, Pointer)):
            yield value if isinstance(value, Buffer) else value.buffer
        elif isinstance(value, (tuple, list)):
            yield from buffers_in(value)


def with_operands(launch: L, change: Callable[[Any], Any]) -> L:
    """The launch, with `change` applied to each of its Buffers and Numbers."""

    def changed(value: Any) -> Any:
        if isinstance(value, (Buffer, Number)):
            return change(value)
        if isinstance(value, (PerTensor, Pointer)):
            return type(value)(change(value.buffer))
        return tuple(map(changed, value)) if isinstance(value, tuple) else value

    inputs, outputs, skips = changed(launch.inputs), changed(launch.outputs), changed(launch.skips)
    return replace(launch, inputs=inputs, outputs=outputs, skips=skips, part_of=None)


def with_slots(launch: L, slots: Mapping[Slot, Slot]) -> L:
    """The launch, with each of these slots in place of its key."""

    def moved(value: Any) -> Any:
        return replace(value, slot=slots[value.slot]) if getattr(value, "slot", None) in slots else value

    launch = with_operands(launch, moved)
    if isinstance(launch, Loop):
        bindings = tuple(replace(x, outer=slots.get(x.outer, x.outer)) if x.outer else x for x in launch.bindings)
        return replace(launch, bindings=bindings, start=moved(launch.start), stop=moved(launch.stop))
    return launch


def pack_scratch(plan: Plan, alignment: int) -> tuple[dict[Slot, int], int]:
    """Offsets in one arena for the memory that the plan allocates and does not return, and the arena's size.

    A block is reused once the last step that touches it is over, or in that step by a sweep that can work in place.
    """
    kept = set(slots_in(plan.results))
    spans: dict[Slot, list[int]] = {}
    loop_bytes: dict[Slot, int] = {}
    for index, step in enumerate(plan.steps):
        for loop in (launch for launch in step if isinstance(launch, Loop)):
            needed = loop.workers * (loop.bookkeeping_bytes + pack_scratch(loop.body, alignment)[1])
            loop_bytes[loop.memory] = max(needed, loop_bytes.get(loop.memory, 0))
            spans.setdefault(loop.memory, [index, index])[1] = index
        for slot in (slot for launch in step for slot in launch.slots()):
            if slot.nbytes is not None and slot not in kept:
                spans.setdefault(slot, [index, index])[1] = index
    offsets: dict[Slot, int] = {}
    free: list[tuple[int, int]] = []  # (size, offset), by size
    ending: dict[int, dict[Slot, tuple[int, int]]] = {}
    total = released = 0
    for slot, (first, last) in spans.items():
        while released < first:
            for block in ending.pop(released, {}).values():
                bisect.insort_left(free, block, key=_size)
            released += 1
        size = -(-loop_bytes.get(slot, slot.nbytes or 0) // alignment) * alignment
        fit = bisect.bisect_left(free, size, key=_size)  # of equal blocks the latest freed, which is still in cache
        spent = ending.get(first, {})
        donors = [other for other in _overwritable(plan.steps[first], slot) if other in spent] if spent else []
        if donors:
            donor = max(donors, key=lambda other: spans[other][0])  # the newest, which other cores have not yet read
            size, offsets[slot] = spent.pop(donor)
        elif fit < len(free) and free[fit][0] <= 2 * size:
            size, offsets[slot] = free.pop(fit)
        else:
            offsets[slot], total = total, total + size
        ending.setdefault(last, {})[slot] = size, offsets[slot]
    return offsets, total


def _overwritable(step: tuple[Launch, ...], slot: Slot) -> Iterator[Slot]:
    """The slots that a lone sweep only reads, each element just where it writes the same one of `slot`."""
    sweep = step[0]
    if len(step) > 1 or sweep.skips:
        return
    uses = collections.Counter(sweep.slots())
    out = next((x for x in sweep.outputs if isinstance(x, Buffer) and x.slot is slot), None)
    if out is None or not sweep.writes_elementwise(out) or uses[slot] > 1:
        return
    for x in sweep.inputs:
        is_alike = isinstance(x, Buffer) and x.dtype is out.dtype and (x.strides, x.offset) == (out.strides, out.offset)
        if is_alike and x.shape == out.shape and x.slot.nbytes == slot.nbytes and uses[x.slot] == 1:
            yield x.slot
