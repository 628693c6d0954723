"""Refuses the writes of a lowering that would be lost, or would change what it has no right to."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence

from opsmith.runtime.core.errors import ReadOnlyError
from opsmith.runtime.plans.buffer import Buffer, Pointer, Slot
from opsmith.runtime.plans.marks import Kernel
from opsmith.runtime.plans.plan import buffers_in

_HIDDEN_COPY = (
    "it writes to a copy that ctx.reshape or ctx.contiguous made of a {} buffer, which is left unchanged; "
    "write to ctx.scratch instead, and ctx.copy that into the buffer"
)


class WriteGuard:
    """Follows the launches of one op. An input may be written only if it is among the outputs, as it is in place."""

    def __init__(self, inputs: Mapping[str, object], outputs: Sequence[object]) -> None:
        targets = {buffer.slot for buffer in buffers_in(outputs)}
        named = {x.slot: f"its input {name!r}" for name, value in inputs.items() for x in buffers_in([value])}
        self.read_only = {slot: what for slot, what in named.items() if slot not in targets}
        self._written = set(named)
        self._sources: dict[Slot, Buffer] = {}  # of the copies
        self._ahead: dict[Slot, bool] = {}  # the copies written since their source was, and whether read since then

    def copied(self, source: Buffer, copy: Buffer) -> None:
        """`copy` stands in for `source`, which the lowering may take it to be."""
        self._sources[copy.slot] = self._sources.get(source.slot, source)

    def record(self, inputs: Sequence[object], outputs: Sequence[object]) -> None:
        self.read(buffers_in(inputs))
        for buffer in buffers_in(x for x in outputs if not isinstance(x, Pointer)):
            if buffer.overlaps_itself:
                window = f"shape {list(buffer.shape)} and strides {list(buffer.strides)}"
                raise ValueError(f"it writes to a window of {window}, whose elements share memory")
        self.write(buffers_in(outputs))

    def read(self, buffers: Iterable[Buffer]) -> None:
        for buffer in buffers:
            if buffer.slot not in self.read_only:
                self._require_current(buffer)
            if buffer.slot in self._ahead:
                self._ahead[buffer.slot] = True

    def write(self, buffers: Iterable[Buffer]) -> None:
        for buffer in buffers:
            if buffer.slot in self.read_only:
                raise ReadOnlyError(f"it writes to {self.read_only[buffer.slot]}, which this call must not change")
            self._written.add(buffer.slot)
            for slot, was_read in list(self._ahead.items()):
                if was_read and self._sources[slot].overlaps(buffer):  # it is copied back
                    del self._ahead[slot]
            if buffer.slot in self._sources:
                self._ahead[buffer.slot] = False

    def require_apart(self, staged: Iterable[Buffer], written: Sequence[Buffer]) -> None:
        """A kernel writes to copies of the `staged` buffers, and copying one back would undo its other writes."""
        if any(a != b and a.overlaps(b) for a, b in itertools.product(staged, written)):
            raise ValueError("a kernel writes to two buffers that overlap, and to one of them through a copy")

    def can_write(self, buffer: Buffer) -> bool:
        return not (buffer.slot in self.read_only or buffer.slot in self._sources or buffer.overlaps_itself)

    def has_contents(self, buffer: Buffer) -> bool:
        return buffer.slot.nbytes is None or buffer.slot in self._written

    def finish(self, results: Sequence[object]) -> None:
        self.read(buffers_in(results))
        for slot, was_read in self._ahead.items():
            if not was_read:
                raise ValueError(_HIDDEN_COPY.format(self._sources[slot].meta))

    def _require_current(self, buffer: Buffer) -> None:
        for slot in self._ahead:
            if self._sources[slot].overlaps(buffer):
                raise ValueError(_HIDDEN_COPY.format(self._sources[slot].meta))


def written_inputs(kernel: Kernel, inputs: Sequence[object], outputs: Sequence[object]) -> list[list[Buffer]]:
    """Those of a launch's inputs that the kernel writes to, and those that it may."""
    from opsmith.runtime.compiler.operands import describe_arguments
    from opsmith.runtime.compiler.safety.parameters import leaves, written_leaves

    certain, possible = written_leaves(kernel, describe_arguments((*inputs, *outputs))[0])
    given = list(enumerate(leaves(inputs)))
    return [
        list(buffers_in(x for at, x in given if at in certain)),
        [x for at, x in given if at in possible and isinstance(x, Buffer)],
    ]
